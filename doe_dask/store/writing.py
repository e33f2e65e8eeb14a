"""Writing one part of a run folder, so that it is never seen half done or mixed with another."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pandas as pd

from doe_dask.digest import sha256
from doe_dask.errors import InputError, RunError
from doe_dask.store import layout
from doe_dask.store.changes import OWN_SECTIONS, conflicts, differences
from doe_dask.store.claim import CLAIMS, Claim, claimed
from doe_dask.store.files import PARTIAL, Store
from doe_dask.store.manifest import Manifest
from doe_dask.store.run import FileIndex, Run, describe_file, read_index

_HARMLESS = {".DS_Store", "Thumbs.db", "lost+found"}
_GENERATED = re.compile(r"scores/\w+/\d+\.parquet|scores\.zarr/.*|model/[0-9a-f]{32}\.npz")
_FAN_CHART = re.compile(r"figures/forecast_\d+\.(png|pdf)")
_ZARR_METADATA = re.compile(r"scores\.zarr/(.*/)?\.z\w+")


def _require_ours(store: Store, replace: bool) -> Manifest | None:
    """The manifest in the folder, or None if there is room for a new one."""
    names = set(store.sizes(depth=1)) - _HARMLESS
    if "" in names:
        raise InputError(f"{store} is a file. Give --out a folder.")
    content = store.read(layout.MANIFEST)  # even if none is listed: a listing hides its errors
    if content and (manifest := Manifest.parse(content, str(store))):
        return manifest
    names = {name for name in names if not name.startswith(PARTIAL)}
    once_claimed = bool(names) and bool(store.sizes(CLAIMS))
    if not names or (once_claimed and (replace or names <= {"work", "scores"})):
        return None
    if once_claimed:
        raise InputError(
            f"{store} is a run folder whose run.json is missing or damaged. If it is this job's, "
            "add --replace: finished fits are reused."
        )
    raise InputError(
        f"{store} holds files that are not a run's, such as '{min(names)}'. "
        "Give --out a new or empty folder."
    )


def _require_same_job(store: Store, old: Manifest, new: Manifest, part: str) -> None:
    keys = conflicts(old, new) if part == "scores" else differences(old, new)
    if keys:
        shown = ", ".join(keys[:5]) + (f" and {len(keys) - 5} more" if len(keys) > 5 else "")
        raise InputError(
            f"{store} holds another job, which differs in {shown}. Choose another --out, or add "
            "--replace to discard its results; fits that still apply are reused."
        )


class RunWriter:
    """Collects the files of one part. The part exists from the moment `finish` lists it."""

    def __init__(
        self, store: Store, claim: Claim, part: str, manifest: Manifest, old: Manifest | None
    ) -> None:
        self.store, self.claim, self.part = store, claim, part
        self.manifest, self.old = manifest, old
        self.files: FileIndex = {}

    def already_whole(self) -> Run | None:
        """The run, if this very code has finished this very part and every byte of it is there."""
        old, new = self.old, self.manifest
        if not old or not old.parts.get(self.part) or differences(old, new):
            return None
        own = OWN_SECTIONS.get(self.part, "scoring")
        if (old.code, old.versions, old.job.get(own)) != (new.code, new.versions, new.job[own]):
            return None
        if self.part == "evaluation" and old.against != new.against:
            return None
        index = read_index(self.store, old, self.part)
        if index is None or not all(self.store.each(self._is_intact, index.items())):
            return None
        return Run(self.store, old) if old.status == "complete" else None

    def _is_intact(self, entry: tuple[str, tuple[int, str]]) -> bool:
        return describe_file(self.store.read(entry[0]) or b"") == tuple(entry[1])

    def begin(self) -> None:
        """Withdraw what this work will change, before changing any of it."""
        old, new = self.old, self.manifest
        withdrawn: list[str] = []
        if old:
            changed = differences(old, new)
            same_model = all(key.startswith("scoring.") for key in changed)
            if self.part == "scores" or "scores" not in old.parts:
                # run.json is about to name this code, which may not give the other parts' numbers.
                same_model &= (old.code, old.versions) == (new.code, new.versions)
            for part, listed in old.parts.items():
                if part != self.part and (same_model if part != "scores" else not changed):
                    new.parts[part] = listed
                    new.stages |= {k: v for k, v in old.stages.items() if _part_of(k) == part}
                    if part in OWN_SECTIONS:
                        new.job[OWN_SECTIONS[part]] = old.job[OWN_SECTIONS[part]]
                    if part == "evaluation":
                        new.against = old.against
                    if part == "scores":
                        # What run.json says of the code is about the scores, where there are any.
                        new.code, new.versions = old.code, old.versions
                        new.columns = old.columns
                else:
                    index = read_index(self.store, old, part) or {}
                    withdrawn += [p for p in index if not _GENERATED.fullmatch(p)]
        new.parts[self.part] = None
        if not new.parts.get("forecast"):
            withdrawn += filter(_FAN_CHART.fullmatch, self.store.sizes("figures"))
        self._save()
        if not new.parts.get("scores") and self.store.sizes("scores"):
            self.mark_unfinished()
            withdrawn += filter(_ZARR_METADATA.fullmatch, self.store.sizes(layout.ZARR))
        self.store.remove([*withdrawn, layout.REPORT])

    def mark_unfinished(self) -> None:
        for path in layout.UNFINISHED:
            self.store.write(path, b"These scores are incomplete. Run the same command again.\n")

    def _save(self) -> None:
        self._settle_status()
        self.store.write(layout.MANIFEST, self.manifest.model_dump_json(indent=2).encode())

    def _settle_status(self) -> None:
        parts = self.manifest.parts
        whole = parts["scores"] if "scores" in parts else any(parts.values())
        self.manifest.status = "complete" if whole else "running"

    def add(self, files: Mapping[str, bytes]) -> None:
        self.store.each(lambda item: self.store.write(*item), files.items())
        self.files |= {path: describe_file(content) for path, content in files.items()}

    def add_table(self, name: str, table: pd.DataFrame) -> None:
        if self.manifest.simulated:
            table = table.assign(simulated=True)
        buffer = io.BytesIO()
        if name.endswith(".csv"):
            table.to_csv(buffer, index=False, lineterminator="\n")
        else:
            table.to_parquet(buffer, index=False)
        self.add({layout.table_path(name): buffer.getvalue()})

    def draft(self) -> Run:
        """The run as it will stand, for drawing its report before it is called complete."""
        index = json.dumps(self.files, sort_keys=True, indent=0).encode()
        self.store.write(layout.index_path(self.part), index)
        self.manifest.parts[self.part] = sha256(index)
        return Run(self.store, self.manifest)

    def finish(self) -> Run:
        run = self.draft()
        present = self.store.sizes()
        for path, (size, _) in self.files.items():
            if present.get(path) != size:
                raise RunError(f"{self.store}/{path} was removed or changed during the run")
        self.claim.require_held()
        leftovers = [p for p in present if f"/{PARTIAL}" in f"/{p}" and not p.startswith(CLAIMS)]
        if self.part == "scores":
            leftovers += [p for p in present if _GENERATED.fullmatch(p) and p not in self.files]
        self.store.remove(leftovers)
        if self.part == "scores":
            self.store.remove(layout.UNFINISHED)
        self._save()
        return run


def save_report(run: Run, files: Mapping[str, bytes]) -> None:
    """Store report.html and its figures."""
    run.store.each(lambda item: run.store.write(*item), files.items())


def _part_of(stage: str) -> str:
    return stage.partition(": ")[0] if ": " in stage else "scores"


@contextmanager
def writing(store: Store, part: str, manifest: Manifest, *, replace: bool) -> Iterator[RunWriter]:
    """Claim the folder for this job, or say why it cannot have it."""
    try:
        _require_ours(store, replace)
    except RunError as error:
        raise InputError(f"{error}. Check --out.") from None
    with claimed(store) as claim:
        old = _require_ours(store, replace)
        if old and part != "scores":
            manifest.job["scoring"] = old.job["scoring"]  # no other part depends on it
        if old and not replace:
            _require_same_job(store, old, manifest, part)
        yield RunWriter(store.patient(), claim, part, manifest, old)
