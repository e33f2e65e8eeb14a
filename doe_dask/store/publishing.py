"""New results wait under work/staged/, then replace the old in steps that a kill cannot spoil."""

import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Self

from pydantic import BaseModel, ValidationError

from doe_dask.common.messages import InputError, RunError
from doe_dask.store import layout
from doe_dask.store.files import FileIndex, Store, matches
from doe_dask.store.manifest import Manifest

STAGED = f"{layout.WORK}/staged"
PLAN = layout.index_path("publishing")
# Named as Parquet and first in order, so that whatever reads the folder or a glob fails on it.
BARRIERS = [f"scores/{kind}/0-THIS-RUN-IS-NOT-FINISHED.parquet" for kind in layout.KINDS]
_AS_PUBLISHED = b""


@dataclass(frozen=True)
class Staging(Store):
    """
    The run folder as the makers of one part see it: results by their final paths, held aside.

    An empty staged file stands for the published one, which is how reused results stay in place.
    Other published files are out of sight, so no task can mistake an old result for its input.
    """

    part: str = ""

    @classmethod
    def of(cls, store: Store, part: str) -> Self:
        return cls(store.url, store.patience, part)

    @property
    def folder(self) -> str:
        return f"{STAGED}/{self.part}"

    def _staged(self, path: str) -> str:
        return path if path.startswith(f"{layout.WORK}/") else f"{self.folder}/{path}"

    def read(self, path: str) -> bytes | None:
        content = super().read(self._staged(path))
        return super().read(path) if content == _AS_PUBLISHED else content

    def read_range(self, path: str, start: int, end: int) -> bytes:
        return super().read_range(self._staged(path), start, end)

    def write(self, path: str, content: bytes) -> None:
        super().write(self._staged(path), content)

    def holds(self, files: FileIndex) -> bool:
        """Takes over any of them that is published already."""
        return all(self._has_or_takes_over(path, files[path]) for path in files)

    def _has_or_takes_over(self, path: str, description: tuple[int, str]) -> bool:
        if matches(self.read(path), description):
            return True
        if found := matches(super().read(path), description):
            self.write(path, _AS_PUBLISHED)
        return found

    def contents(self) -> dict[str, int]:
        """The size of each staged file, by its final path."""
        return {path[len(self.folder) + 1 :]: n for path, n in self.sizes(self.folder).items()}


def _zarr_level(path: str) -> int:
    """2 for what opens a Zarr store, 1 for what opens one of its arrays, 0 for all else."""
    if re.fullmatch(r"[^/]+\.zarr/\.z(group|metadata)", path):
        return 2
    return int("/.z" in path)


class Publication(BaseModel):
    """
    A change to a run folder, written down first so that the next command can finish it.

    All the old goes before any of the new comes. Meanwhile run.json, the barriers and the lack
    of Zarr's metadata make every reader fail.
    """

    part: str
    files: FileIndex  # each staged, or in place already
    outdated: list[str] = []  # recorded files that are replaced or dropped
    unrecorded: list[str] = []  # look like results, but no record says so: kept, out of the way
    manifest: Manifest | None = None  # None if only drawings change

    def publish(self, store: Store) -> None:
        same = {p for p in self.files.keys() & self.unrecorded if store.holds({p: self.files[p]})}
        self.unrecorded = sorted(set(self.unrecorded) - same)
        staged = Staging.of(store, self.part).contents()
        self._require_ready(store, staged)
        store.write(PLAN, self.model_dump_json().encode())
        self._carry_out(store, staged)

    def _require_ready(self, store: Store, staged: dict[str, int]) -> None:
        present, ours = store.sizes_of(self.files), {*self.outdated, *self.unrecorded}
        for path, description in self.files.items():
            size = present.get(path) if staged.get(path) == 0 else staged.get(path)
            if size != description[0]:
                raise RunError(f"{store}/{path} was removed or changed during the run")
            if path in present and path not in ours and not matches(store.read(path), description):
                raise InputError(
                    f"{store}/{path} was not made by this run, which needs that name. Move it and "
                    "give the same command; the finished work is kept."
                )

    def _carry_out(self, store: Store, staged: dict[str, int]) -> None:
        staging = Staging.of(store, self.part)
        arriving = {path for path in self.files if staged.get(path)}
        leaving = {*self.outdated, *self.unrecorded} - set(self.files) | arriving
        barriers = BARRIERS if any(path.startswith("scores/") for path in leaving) else []

        def by_level(action: Callable[[str], None], paths: Iterable[str], *levels: int) -> None:
            for level in levels:
                store.map(action, sorted(path for path in paths if _zarr_level(path) == level))

        def take_away(path: str) -> None:
            if path in unrecorded:
                store.move(path, f"{aside}/{path}")
            else:
                store.remove([path])

        if unrecorded := store.sizes_of(leaving.intersection(self.unrecorded)):
            aside = next(f for n in count(1) if not store.sizes(f := f"{layout.SET_ASIDE}/{n}"))
            logging.getLogger(__name__).warning(
                f"Moving to {store}/{aside} what is named like a result but has no sound record, "
                f"such as {min(unrecorded)}. Keep what is yours, and delete the rest."
            )
        if self.manifest:
            self.manifest.model_copy(update={"status": "running"}).save(store)
        for path in barriers:
            store.write(path, b"These scores are incomplete. Run the same command again.\n")
        by_level(take_away, store.sizes_of(leaving), 2, 1, 0)
        by_level(lambda path: store.move(f"{staging.folder}/{path}", path), arriving, 0, 1, 2)
        store.remove(BARRIERS if self.manifest else [])
        store.remove_empty_folders(leaving)
        if self.manifest:
            self.manifest.save(store)
        store.remove([PLAN])
        spent = [f"{staging.folder}/{path}" for path in staged]
        store.remove(f"{staging.folder}/{path}" for path in staged.keys() - arriving)
        store.remove_empty_folders(spent)

    def _withdrawal(self) -> Self:
        """What is left to do if staged files were lost halfway: leave nothing of the part."""
        manifest = self.manifest.without(self.part) if self.manifest else None
        outdated = [*self.outdated, *self.files]
        return self.model_copy(update={"files": {}, "outdated": outdated, "manifest": manifest})


def finish_interrupted(store: Store) -> None:
    """Complete the publication that a killed command left, if there is one."""
    if (plan := store.read(PLAN)) is None:
        return
    try:
        publication = Publication.model_validate_json(plan)
    except ValidationError:
        return store.remove([PLAN])  # the files are then mended as any damaged ones are
    current = Manifest.parse(store.read(layout.MANIFEST) or b"", str(store))
    if publication.manifest and current and current.status == "complete":
        return store.remove([PLAN])  # it had not begun, or had just ended
    staging = Staging.of(store, publication.part)
    if not staging.holds(publication.files):
        publication = publication._withdrawal()
    publication._carry_out(store, staging.contents())
