from ggdbayes._bounds.split import majority_error

__all__ = ["majority_error"]
