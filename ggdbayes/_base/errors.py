"""The exception and the warning that the package raises."""


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the cure."""


class ConvergenceWarning(UserWarning):
    """A solver or sampler stopped short, so its result may be wrong."""
