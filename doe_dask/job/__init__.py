"""The job file: its schema, and how one is found and read."""

# The command's help reads this module, so it imports nothing slow.
from pathlib import Path
from typing import Literal

CodeSystem = Literal["cow", "gw", "polity", "iso3", "iso-numeric", "vdem", "name"]

_PACKAGE = Path(__file__).parents[1]
# The wheel carries the jobs inside the package; a checkout has them beside it.
_JOBS = _PACKAGE / "jobs" if (_PACKAGE / "jobs").is_dir() else _PACKAGE.parent / "jobs"


def built_in_jobs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_JOBS.glob("*.toml"))}


def is_record(name: str) -> bool:
    """Whether this names an archive or a run.json, which hold a job that has been run."""
    return name.partition("?")[0].lower().endswith((".zip", ".json"))
