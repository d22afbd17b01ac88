"""A whole analysis, its report, and the command line."""
