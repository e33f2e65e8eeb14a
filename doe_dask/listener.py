"""What a run tells whoever is watching. Computing code never prints."""


class Listener:
    """Hears nothing; subclass it to show progress."""

    def stage_started(self, stage: str, tasks: int, reused: int, cost: float) -> None:
        """`tasks` remain to be done, at an estimated `cost` in CPU seconds."""

    def task_finished(self, cost: float) -> None: ...

    def stage_finished(self) -> None: ...

    def notice(self, message: str) -> None: ...
