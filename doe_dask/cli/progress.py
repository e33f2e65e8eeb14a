"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from doe_dask.cli.surroundings import record_status
from doe_dask.common.messages import Listener

_FIRST_LOG_SECONDS, _LOG_EVERY_SECONDS = 10, 30


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class _Display(Listener):
    def __init__(self, bar: Progress) -> None:
        self.bar = bar

    def stage_started(self, stage: str, tasks: int, reused: int, cost: float) -> None:
        self.stage, self.tasks, self.cost = stage, tasks, cost
        self.done, self.spent = 0, 0.0
        self.start = time.monotonic()
        self.log_at = self.start + _FIRST_LOG_SECONDS
        self._report(f"{tasks:,} tasks to do, {reused:,} already done")
        self.row = self.bar.add_task(stage, total=cost, state="starting")

    def task_finished(self, cost: float) -> None:
        self.done, self.spent, now = self.done + 1, self.spent + cost, time.monotonic()
        share = min(self.spent / self.cost, 1) if self.spent else self.done / self.tasks
        left = _clock((now - self.start) * (1 / share - 1))
        state = f"{int(100 * share)}% done, {self.done:,}/{self.tasks:,} tasks, about {left} left"
        self.bar.update(self.row, completed=self.spent, state=state)
        if self.bar.disable and now > self.log_at:
            self.log_at = now + _LOG_EVERY_SECONDS
            self._report(state)

    def stage_finished(self) -> None:
        self.bar.remove_task(self.row)
        if self.tasks:
            self._report(f"done in {_clock(time.monotonic() - self.start)}")

    def _report(self, state: str) -> None:
        self.notice(line := f"{self.stage}: {state}")
        record_status(progress=line)

    def notice(self, message: str) -> None:
        self.bar.console.out(message, highlight=False)


@contextmanager
def shown_progress() -> Iterator[Listener]:
    columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[state]}")
    console, in_a_log = Console(stderr=True), not sys.stderr.isatty()
    with Progress(*columns, console=console, transient=True, disable=in_a_log) as bar:
        try:
            yield _Display(bar)
        except KeyboardInterrupt:
            console.out("Interrupted. Finished work is kept; the same command resumes it.")
            raise
