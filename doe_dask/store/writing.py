"""Making one part of a run folder, or its drawings, while what is there stays whole."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

import pandas as pd
from pydantic import BaseModel, ValidationError

from doe_dask.common.atomic import PARTIAL
from doe_dask.common.digest import sha256
from doe_dask.common.messages import InputError
from doe_dask.store import format_1, layout
from doe_dask.store.changes import combine, conflicts, is_same_part, upgrades
from doe_dask.store.claim import CLAIMS, Claim, blaming_the_folder, claimed
from doe_dask.store.files import FileIndex, Store, ZippedStore
from doe_dask.store.manifest import SCORES, Manifest
from doe_dask.store.publishing import Publication, Staging, finish_interrupted
from doe_dask.store.run import (
    Run,
    describe_file,
    encoded_index,
    named_like_results,
    open_run,
    read_index,
)

_HARMLESS = {".DS_Store", "Thumbs.db", "desktop.ini", "Desktop.ini", "lost+found"}
_DRAWINGS = layout.index_path("report")
_UNKNOWN = (0, "unknown")  # describes a file that only its name suggests to be ours


class Drawings(BaseModel):
    """The record of the files that are drawn from results, and can be drawn again at any time."""

    report: FileIndex = {}
    fan_charts: list[str] = []

    @classmethod
    def read(cls, store: Store, manifest: Manifest | None) -> Self:
        with suppress(ValidationError):
            return cls.model_validate_json(store.read(_DRAWINGS) or b"")
        if manifest and manifest.format_version > 1 and not any(manifest.parts.values()):
            return cls()
        # Format 1 kept no record, and a lost one is made good in the same way.
        paths = [layout.REPORT, *store.sizes("figures")]
        charts = list(filter(format_1.FAN_CHARTS.fullmatch, paths))
        report = list(filter(format_1.REPORT_FILES.fullmatch, paths))
        if manifest and manifest.format_version == 1:
            return cls(report=dict.fromkeys(report, _UNKNOWN), fan_charts=charts)
        return cls(report=dict.fromkeys(report + charts, _UNKNOWN))

    @property
    def guessed(self) -> list[str]:
        return [path for path, description in self.report.items() if description == _UNKNOWN]

    def record(self) -> dict[str, bytes]:
        return {_DRAWINGS: self.model_dump_json(indent=0).encode()}


def _stage(staging: Staging, files: Mapping[str, bytes]) -> FileIndex:
    staging.map(lambda item: staging.write(*item), files.items())
    return {path: describe_file(content) for path, content in files.items()}


class Draft(Run):
    """The run as it will stand, from which the report is drawn before anything is published."""

    def __init__(
        self, store: Store, manifest: Manifest, lasting: FileIndex, staging: Staging, new: FileIndex
    ) -> None:
        super().__init__(store, manifest)
        self.files = lasting | new
        self.staging, self._new = staging, new
        self.report: FileIndex = {}

    def _fetch(self, path: str) -> bytes | None:
        return (self.staging if path in self._new else self.store).read(path)


def _mended_index(store: Store, manifest: Manifest, part: str) -> FileIndex | None:
    index, path = read_index(store, manifest, part), layout.index_path(part)
    if index is not None and sha256(store.read(path) or b"") != manifest.parts[part]:
        store.write(path, encoded_index(index))
    return index


@dataclass
class RunWriter:
    """Collects the files of one part. They reach their places only with `publish`."""

    folder: Store
    claim: Claim
    part: str
    wanted: Manifest
    old: Manifest | None
    files: FileIndex = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.store = Staging.of(self.folder, self.part)
        old = self.old
        finished = [part for part, listed in old.parts.items() if listed] if old else []
        self._indexes = {part: _mended_index(self.folder, old, part) for part in finished if old}
        self._damaged = [p for p, ix in self._indexes.items() if not (ix and self.folder.holds(ix))]
        # A damaged part does not last: the report reads every part, so two would block each other.
        for part in self._damaged:
            old = old and old.without(part)
        self.manifest = combine(old, self.wanted, self.part)

    def _lasting_parts(self) -> list[str]:
        return [part for part in self.manifest.parts if part != self.part]

    @property
    def withdrawn_parts(self) -> list[str]:
        return [part for part in self._indexes if part not in self.manifest.parts]

    def require_harmless(self) -> None:
        """Stop if results would go that someone may have published. `--replace` skips this."""
        if not self.old or self.already_whole():
            return
        if keys := conflicts(self.old, self.wanted, self.part):
            shown = ", ".join(keys[:5]) + (f" and {len(keys) - 5} more" if len(keys) > 5 else "")
            whole = self.old.status == "complete" and not self._damaged
            state = " It is whole, and every command reads it." if whole else ""
            raise InputError(
                f"{self.folder} holds another job, which differs in {shown}.{state} Choose another "
                "--out, or add --replace to discard its results; fits that still apply are reused."
            )
        if SCORES in self.withdrawn_parts:
            raise InputError(
                f"{self.folder} holds damaged scores. Mend them with `doe run`, or add --replace "
                "to go on without them."
            )
        for part in sorted(self._indexes.keys() - self._lasting_parts()):
            if changes := upgrades(self.old, self.wanted, part, self.part):
                state = "whole, and every command reads them"
                if part in self._damaged:
                    state = "damaged, and only that software or your backup can mend them"
                raise InputError(
                    f"other software made the {part} in {self.folder}: {'; '.join(changes)}. "
                    f"Those results are {state}. New ones may differ, so choose another --out for "
                    "them, or add --replace only if you mean to discard the old."
                )

    def already_whole(self) -> Run | None:
        """The run, if this software has finished this very part and no byte of the run is lost."""
        old = self.old
        if not old or old.status != "complete" or self._damaged:
            return None
        return Run(self.folder, old) if is_same_part(old, self.wanted, self.part) else None

    def begin(self) -> None:
        """A folder without results says which job it is waiting for."""
        if not self._indexes and not self._unrecorded():
            self.manifest.save(self.folder)

    def _unrecorded(self) -> set[str]:
        """Files that may be the run's though no record lists them. With sound records, none."""
        old = self.old
        # Format 1 wrote in place, so an unfinished part of it has left files behind.
        tidy = old and (old.format_version > 1 or all(old.parts.values()))
        lost = [part for part, index in self._indexes.items() if index is None]
        if old and tidy and (old.status == "complete" or not lost):
            return {path for part in lost for path in named_like_results(self.folder, part)}
        return named_like_results(self.folder).difference(*filter(None, self._indexes.values()))

    def add(self, files: Mapping[str, bytes]) -> None:
        self.files |= _stage(self.store, files)

    def add_table(self, name: str, table: pd.DataFrame) -> None:
        if self.manifest.simulated:
            table = table.assign(simulated=True)
        buffer = io.BytesIO()
        if name.endswith(".csv"):
            table.to_csv(buffer, index=False, lineterminator="\n")
        else:
            table.to_parquet(buffer, index=False)
        self.add({layout.table_path(name): buffer.getvalue()})

    def draft(self) -> Draft:
        self.files = {p: d for p, d in self.files.items() if not p.startswith(f"{layout.WORK}/")}
        self.manifest.parts[self.part] = sha256(encoded_index(self.files))
        self.manifest.status = "complete"
        lasting: FileIndex = {}
        for part in self._lasting_parts():
            lasting |= self._indexes[part] or {}
        draft = Draft(self.folder, self.manifest, lasting, self.store, self.files)
        if self.part == SCORES and self.manifest.job.scoring.universe:
            self.manifest.scores_id = draft.scores_id
        return draft

    def publish(self, draft: Draft) -> Run:
        before, lasting = Drawings.read(self.folder, self.old), self._lasting_parts()
        charts = before.fan_charts if "forecast" in lasting else []
        records = Drawings(report=draft.report, fan_charts=charts).record()
        records[layout.index_path(self.part)] = encoded_index(self.files)
        outdated = {*records, *before.report, *before.fan_charts} - set(charts)
        unrecorded = {*self._unrecorded(), *before.guessed}
        for part in self._indexes.keys() - lasting:
            outdated |= {layout.index_path(part), *(self._indexes[part] or ())}
            if part in self._damaged and part != self.part:  # nothing takes their place
                unrecorded.update(self._indexes[part] or ())
        publication = Publication(
            part=self.part,
            files=self.files | draft.report | _stage(self.store, records),
            outdated=sorted(outdated),
            unrecorded=sorted(unrecorded),
            manifest=self.manifest,
        )
        self.claim.confirm()
        publication.publish(self.folder)
        if self.folder.local:  # killed writers leave these
            partial = (path for path in self.folder.sizes(layout.WORK) if f"/{PARTIAL}" in path)
            self.folder.remove(path for path in partial if not path.startswith(CLAIMS))
        return Run(self.folder, self.manifest)


def _require_ours(store: Store, replace: bool) -> Manifest | None:
    """The manifest in the folder, or None if there is room for a new one."""
    names = set(store.sizes(depth=1)) - _HARMLESS
    if "" in names:
        raise InputError(f"{store} is a file. Give --out a folder.")
    content = store.read(layout.MANIFEST)  # even if none is listed: a listing hides its errors
    if content and (manifest := Manifest.parse(content, str(store))):
        if manifest.archived:
            raise InputError(f"{store} is an archive. Give --out a new or empty folder.")
        return manifest
    names = {name for name in names if not name.startswith(PARTIAL)}
    records = [layout.index_path(part) for part in (SCORES, "report", *layout.OTHER_PARTS)]
    was_a_run = bool(names and (store.sizes(CLAIMS) or store.sizes_of(records)))
    if not names or (was_a_run and (replace or names == {layout.WORK})):
        return None
    if was_a_run:
        raise InputError(
            f"{store} is a run folder whose run.json is missing or damaged. If it is this job's, "
            "add --replace: finished fits are reused."
        )
    raise InputError(
        f"{store} holds files that are not a run's, such as '{min(names)}'. "
        "Give --out a new or empty folder."
    )


@contextmanager
def writing(store: Store, part: str, manifest: Manifest, *, replace: bool) -> Iterator[RunWriter]:
    """Claim the folder for this job, or say why it cannot have it."""
    with blaming_the_folder():
        _require_ours(store, replace)
    with claimed(store) as claim:
        store = store.patient()
        finish_interrupted(store)
        writer = RunWriter(store, claim, part, manifest, _require_ours(store, replace))
        if not replace:
            writer.require_harmless()
        yield writer


def has_whole_report(run: Run) -> bool:
    report = Drawings.read(run.store, run.manifest).report
    return bool(report) and run.store.holds(report)


def _save_drawings(run: Run, files: Mapping[str, bytes], *, are_report: bool) -> None:
    store, staging = run.store, Staging.of(run.store, "report")
    if run.archived or isinstance(store, ZippedStore):
        raise InputError(f"{store} is an archive, and takes no new files. Name the run folder.")
    with claimed(store):
        finish_interrupted(store)
        if open_run(store.url).manifest.parts != run.manifest.parts:
            raise InputError(f"{store} has new results since it was opened. Open it again.")
        drawings, drawn = Drawings.read(store, run.manifest), _stage(staging, files)
        unrecorded = [path for path in drawings.guessed if are_report or path in drawn]
        if are_report:
            outdated, drawings.report = list(drawings.report), drawn
        else:
            drawings.report = {p: d for p, d in drawings.report.items() if p not in drawn}
            outdated = [path for path in drawings.fan_charts if path in drawn]
            drawings.fan_charts = sorted({*drawings.fan_charts, *drawn})
        new = drawn | _stage(staging, drawings.record())
        Publication(
            part=staging.part, files=new, outdated=[*outdated, _DRAWINGS], unrecorded=unrecorded
        ).publish(store)


def save_report(run: Run, files: Mapping[str, bytes]) -> None:
    """Store report.html and its figures, in place of the last report's."""
    if isinstance(run, Draft):
        run.report = _stage(run.staging, files)
    else:
        _save_drawings(run, files, are_report=True)


def save_fan_chart(run: Run, files: Mapping[str, bytes]) -> None:
    """Store figures that stay for as long as the forecasts do."""
    _save_drawings(run, files, are_report=False)
