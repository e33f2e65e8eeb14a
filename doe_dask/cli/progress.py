"""Progress on standard error: a line a step, and a bar on a terminal or more lines in a log."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from doe_dask.cli.surroundings import record_status
from doe_dask.common.messages import Listener, Work, counted, stage_title

_FIRST_LOG_SECONDS, _LOG_EVERY_SECONDS = 10, 30
_TRUST = 0.02  # the pace seen over this share of the work counts as much as the expected pace


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"about {5 * round(seconds / 5)} s" if seconds >= 10 else "under 10 s"
    return f"about {seconds / 60:.0f} min" if seconds < 5400 else f"about {seconds / 3600:.1f} h"


class _Display(Listener):
    """
    The time left is the estimated time of the work that is left, times the pace: the seconds that
    have passed for each one that was expected. The pace is taken from the first result onwards, so
    that waiting for workers does not count.
    """

    def __init__(self, bar: Progress) -> None:
        self.bar, self.row = bar, bar.add_task("", visible=False)
        self.ahead, self.steps, self.threads = list[Work](), 0, 0
        self.began = monotonic()
        self.origin: float | None = None  # of the pace
        self.expected = 0.0  # seconds since then, for the stages that are over

    def work_planned(self, stages: Sequence[Work]) -> None:
        self.ahead = list(stages)

    def threads_counted(self, threads: int) -> None:
        self.threads = threads

    def stage_started(self, stage: str, tasks: int, reused: int, cost: float) -> None:
        names = [work.stage for work in self.ahead]
        self.ahead = self.ahead[names.index(stage) + 1 if stage in names else 0 :]
        self.steps += 1
        number = f"[{self.steps}/{self.steps + len(self.ahead)}] " if names else ""
        self.title, self.is_planned = number + stage_title(stage), bool(names)
        self.work, self.done, self.spent = Work(stage, tasks, cost), 0, 0.0
        self.start = monotonic()
        self.log_at = self.start + _FIRST_LOG_SECONDS
        to_do = counted(tasks, "task") if tasks + reused > 1 else ""
        said = (f"{to_do}, {reused:,} reused" if reused else to_do) if tasks else "already done"
        # Before the first result, neither the workers nor their pace are known.
        can_tell = tasks and self.is_planned and self.origin is not None
        self._show(said, self._left() if can_tell else None, in_full=True)

    def task_finished(self, cost: float) -> None:
        self.done, self.spent, now = self.done + 1, self.spent + cost, monotonic()
        if self.origin is None and self.is_planned:
            self.origin = self.start = max(self.start, now - self._expected_so_far())
        if is_due := self.bar.disable and now > self.log_at and self.done < self.work.tasks:
            self.log_at = now + _LOG_EVERY_SECONDS
        self._show(f"{self.done:,} of {self.work.tasks:,} tasks", self._left(), is_due)

    def stage_finished(self) -> None:
        self.expected += self._expected_so_far()
        self.bar.update(self.row, visible=False)

    def notice(self, message: str) -> None:
        self.bar.console.out(message, highlight=False)

    def _width(self, work: Work) -> int:
        """How many of its tasks run at once."""
        return max(min(work.tasks, self.threads), 1)

    def _expected_so_far(self) -> float:
        """Tasks that began together end together, so a round that has begun to end counts whole."""
        width = self._width(self.work)
        ending = min(-self.done % width, self.work.tasks - self.done)
        return self.spent * (1 + ending / max(self.done, 1)) / width

    def _left(self) -> float:
        now, so_far = monotonic(), self._expected_so_far()
        rest = max(self.work.seconds / self._width(self.work) - so_far, 0)
        if not self.is_planned:  # its costs are in no unit
            return rest * (now - self.start) / so_far if so_far else 0
        later = sum(work.seconds / self._width(work) for work in self.ahead)
        trust = _TRUST * (self.expected + so_far + rest + later)
        passed = 0 if self.origin is None else now - self.origin
        pace = (trust + passed) / (trust + self.expected + so_far)
        pace_here = (trust * pace + now - self.start) / (trust + so_far)
        return rest * pace_here + later * pace

    def _show(self, state: str, left: float | None, in_full: bool) -> None:
        passed, scope = monotonic() - self.began, "in all" if self.is_planned else "in this step"
        estimate = "" if left is None else f"{_roughly(left)} left {scope}"
        if in_full:
            details = "; ".join(filter(None, [state, estimate if self.bar.disable else ""]))
            line = f"{self.title}: {details}" if details else self.title
            self.notice(f"{_clock(passed)} {line}")
            record_status(progress=line)
        since = passed if self.is_planned else monotonic() - self.start
        whole = None if left is None else since + left
        text = "; ".join(filter(None, [state * bool(self.done), estimate]))
        self.bar.update(self.row, description=text, completed=since, total=whole, visible=True)


@contextmanager
def shown_progress(*, resumable: bool = False) -> Iterator[Listener]:
    columns = BarColumn(24), TextColumn("{task.description}")
    console, in_a_log = Console(stderr=True), not sys.stderr.isatty()
    with Progress(*columns, console=console, transient=True, disable=in_a_log) as bar:
        try:
            yield (display := _Display(bar))
        except KeyboardInterrupt:
            kept = " Finished work is kept; the same command resumes it."
            console.out("Interrupted." + kept * resumable)
            raise
        if display.steps:
            display.notice(f"{_clock(monotonic() - display.began)} Finished.")
            record_status(progress="")
