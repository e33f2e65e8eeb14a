"""What reaches the user: errors, news of progress, and the phrases that they share."""

import difflib
import errno
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# Starts a line of JSON that `doe status` reads. It is printed only if that variable is set.
STATUS_RECORD = "DOE_STATUS_RECORD"
_NO_ROOM = {
    errno.ENOSPC: "The disk is full. Make room on it, or write to another.",
    errno.EDQUOT: "Your disk quota is used up. Make room, or write to another disk.",
    errno.EFBIG: "The disk, or `ulimit -f`, allows no file so large. Lift that limit.",
}
# By the short names that run.json has.
_STAGE_TITLES = {
    "impute": "Imputing missing values",
    "fit": "Cross-validating the models",
    "fit the other job": "Cross-validating the other job",
    "contests": "Comparing the measures of power",
    "forecast": "Forecasting capabilities",
    "draw": "Resampling for standard errors",
    "score": "Scoring every dyad-year",
    "write Zarr": "Writing the scores",
    "write draws": "Writing the draws",  # this and "check" are in older runs' records
    "check": "Checking the scores' validity",
    "networks": "Training Williamson's networks",
    "report": "Drawing the report",
    "client": "Between the steps",
}


class InputError(ValueError):
    """A mistake in a job, a file or an option. The message names the place and the remedy."""


class RunError(RuntimeError):
    """Valid input whose computation could not be finished."""


class Work(NamedTuple):
    stage: str
    tasks: int
    seconds: float  # of CPU, as estimated

    def times(self, count: int) -> "Work":
        return Work(self.stage, count * self.tasks, count * self.seconds)


class Listener:
    """Hears nothing; subclass it to show progress."""

    def work_planned(self, stages: Sequence[Work]) -> None:
        """All that is still to come, in its order, as if none of it were stored."""

    def threads_counted(self, threads: int) -> None:
        """So many tasks can now run at once."""

    def stage_started(self, stage: str, tasks: int, reused: int, cost: float) -> None:
        """`tasks` remain to be done, at an estimated `cost` in CPU seconds."""

    def task_finished(self, cost: float) -> None: ...

    def stage_finished(self) -> None: ...

    def notice(self, message: str) -> None: ...


def stage_title(stage: str) -> str:
    return _STAGE_TITLES.get(stage, stage)


def lack_of_room(error: BaseException | None) -> str:
    """The cause and its remedy if a full disk lies behind this error, and otherwise nothing."""
    if error is None:
        return ""
    found = _NO_ROOM.get(error.errno or 0) if isinstance(error, OSError) else None
    return found or lack_of_room(error.__cause__ or error.__context__)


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


def counted(count: int, one: str, many: str = "") -> str:
    """As in "1 task" and "2,000 tasks". `many` is for what is not `one` with an s."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last
