"""The exception and the warnings that the package raises."""

import inspect
import warnings


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the cure."""


class InputWarning(UserWarning):
    """Input that was used, but may not mean what was intended. The message names the cure."""


class ConvergenceWarning(UserWarning):
    """A solver or sampler stopped short, so its result may be wrong."""


def warn(message: str, category: type[Warning] = InputWarning) -> None:
    """Issue a warning that points at the first line outside the package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("ggdbayes."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
