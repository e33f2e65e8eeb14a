"""The job that an archive or a run.json records, and whether running it again gave its scores."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from doe_dask.common.messages import InputError, without_credentials
from doe_dask.data.tables.locations import display_name, is_url, read_bytes, split_choices
from doe_dask.job.loading import anchored, file_slots
from doe_dask.job.schema import Job
from doe_dask.scores.sides import probability_names
from doe_dask.store import layout
from doe_dask.store.changes import differences
from doe_dask.store.columns import KEY_COLUMNS
from doe_dask.store.files import Store
from doe_dask.store.manifest import Manifest
from doe_dask.store.run import Run, open_run

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Replayed:
    """`same` is None if there was nothing to compare with."""

    run: Run
    same: bool | None
    largest_difference: float | None  # in a probability, if both have the same dyad-years
    verdict: str
    changes: list[str]  # in the job, its inputs and the software

    def __str__(self) -> str:
        changes = [] if self.same else [f"  Not as in the original: {c}." for c in self.changes]
        return "\n".join([self.verdict, *changes])


@dataclass(frozen=True)
class Original:
    location: str
    manifest: Manifest
    run: Run | None  # a run.json may come without its scores

    @classmethod
    def read(cls, location: str) -> Self:
        name = display_name(location)
        if name.lower().endswith(".zip"):
            run = open_run(location)
            return cls(location, run.manifest, run)
        if (manifest := Manifest.parse(read_bytes(location), name)) is None:
            raise InputError(f"{without_credentials(location)} is not the run.json of a run.")
        with suppress(InputError):
            beside = open_run(_folder(location))
            if beside.manifest == manifest and beside.years:
                return cls(location, manifest, beside)
        return cls(location, manifest, None)

    @property
    def job(self) -> Job:
        """A file that is no longer where it was is looked for by its name."""
        document = Job.model_validate(self.manifest.job).model_dump()
        for table, key in file_slots(document):
            file, choices = split_choices(table[key])
            if Path(file).is_absolute() and not Path(file).exists():
                table[key] = display_name(file) + choices
        for folder in (Path(_folder(self.location)), Path.cwd()):
            anchored(document, folder)
        return Job.model_validate(document)

    def destination(self, out: str | Path | None) -> str | Path:
        is_manifest = display_name(self.location) == layout.MANIFEST
        home = _folder(self.location) if is_manifest else self.location
        out = out or f"runs/{Path(display_name(home)).stem}-replay"
        if Store.at(out).url == Store.at(home).url:
            raise InputError(
                f"{without_credentials(str(out))} is the original, which a replay must leave as it "
                "is. Give another --out."
            )
        return out

    def changes(self, new: Manifest) -> list[str]:
        """Whatever could make the scores differ."""
        old = self.manifest
        versions = [
            f"{name} is {new.versions[name]}, and was {version}"
            for name, version in old.versions.items()
            if new.versions.get(name, version) != version
        ]
        source = ["the source code of doe-dask"] if old.code != new.code else []
        return [*differences(old, new), *source, *versions]

    def compare(self, new: Run, changes: list[str]) -> Replayed:
        old_id = self.run.scores_id if self.run else self.manifest.scores_id
        if not old_id or not new.job.scoring.universe:
            verdict = "There are no scores to compare: the original or the replay has none."
            return Replayed(new, None, None, verdict, changes)
        if new.scores_id == old_id:
            verdict = f"The scores came out the same, to the last digit: {old_id}."
            return Replayed(new, True, 0.0, verdict, changes)
        ids = f"they are {new.scores_id}, and the original's are {old_id}"
        largest = _largest_difference(self.run, new) if self.run else None
        if largest is not None and largest < _ROUNDING:
            verdict = (
                f"The scores came out the same but for rounding (at most {largest:.0e}): {ids}."
            )
            return Replayed(new, True, largest, verdict, changes)
        if largest is not None:
            extent = f"A probability differs by up to {largest:.2g}."
        elif self.run:
            extent = "They cover other dyad-years or outcomes."
        else:
            extent = "A run.json alone cannot tell by how much."
        return Replayed(new, False, largest, f"The scores DIFFER: {ids}. {extent}", changes)


def _folder(location: str) -> str:
    return (
        location.rpartition("/")[0] if is_url(location) else str(Path(location).absolute().parent)
    )


def _largest_difference(old: Run, new: Run) -> float | None:
    if (old.years, old.manifest.outcomes) != (new.years, new.manifest.outcomes):
        return None
    keys, names = [c.name for c in KEY_COLUMNS], probability_names(old.manifest.outcomes)
    years = (run.scores_by_year(directed=True, columns=[*keys, *names]) for run in (old, new))
    largest = 0.0
    for before, after in zip(*years, strict=True):
        if not before[keys].equals(after[keys]):
            return None
        largest = np.abs(before[names] - after[names]).to_numpy().max(initial=largest)
    return float(largest)
