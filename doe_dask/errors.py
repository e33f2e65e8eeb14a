"""The two kinds of failure that reach the user as a message and not as a traceback."""


class InputError(ValueError):
    """A mistake in a job, a file or an option. The message names the place and the remedy."""


class RunError(RuntimeError):
    """Valid input whose computation could not be finished."""
