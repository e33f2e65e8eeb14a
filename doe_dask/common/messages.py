"""What reaches the user: errors, news of progress, and the phrases that they share."""

import difflib
import re
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in a job, a file or an option. The message names the place and the remedy."""


class RunError(RuntimeError):
    """Valid input whose computation could not be finished."""


class Listener:
    """Hears nothing; subclass it to show progress."""

    def stage_started(self, stage: str, tasks: int, reused: int, cost: float) -> None:
        """`tasks` remain to be done, at an estimated `cost` in CPU seconds."""

    def task_finished(self, cost: float) -> None: ...

    def stage_finished(self) -> None: ...

    def notice(self, message: str) -> None: ...


def nearest(given: str, allowed: Iterable[str], otherwise: str = "", likeness: float = 0.6) -> str:
    """What the user may have meant, or else the choices."""
    choices = sorted(allowed)
    longer = [choice for choice in choices if choice.startswith(f"{given}_")]
    close = longer or difflib.get_close_matches(given.lower(), choices, n=1, cutoff=likeness)
    if close:
        return f"Did you mean '{close[0]}'?"
    return otherwise or f"Choose from: {', '.join(choices)}."


def without_credentials(text: str) -> str:
    """A location or a message, with the user, password and query taken out of each URL in it."""
    # A password may hold any character, so all up to the last "@" before the query goes.
    text = re.sub(r"(?<=://)(?:[^/:]*:[^/]*|(?:(?!://)[^?\s])*)@", "", text)
    return re.sub(r"(://(?:(?!://)[^?\n])*)\?[^\s#\"']+", r"\1", text)
