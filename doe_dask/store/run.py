"""Reading a finished run. Every file is checked against its checksum as it is read."""

import io
import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from doe_dask.common.digest import digest, sha256
from doe_dask.common.messages import InputError, RunError
from doe_dask.job.schema import Job
from doe_dask.store import layout, undirected
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.files import FileIndex, Store, ZippedStore, matches
from doe_dask.store.manifest import Manifest
from doe_dask.store.score_files import parquet_frame
from doe_dask.store.strengths import Strengths


def describe_file(content: bytes) -> tuple[int, str]:
    return len(content), sha256(content)


def read_index(store: Store, manifest: Manifest, part: str) -> FileIndex | None:
    content = store.read(layout.index_path(part))
    return json.loads(content) if content and sha256(content) == manifest.parts[part] else None


class Run:
    """A run folder: `open_run` gives one."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self.store = store
        self.manifest = manifest
        self._strengths = Strengths(self)

    def __repr__(self) -> str:
        return f"Run({str(self.store)!r})"

    @property
    def job(self) -> Job:
        """The job as it was run, with every default filled in."""
        return self.manifest.job

    @property
    def columns(self) -> list[ScoreColumn]:
        """The columns of this run's scores, after the keys."""
        return self.manifest.columns

    @property
    def archived(self) -> bool:
        """Whether this is an archive, which holds the scores but no data or model."""
        return self.manifest.archived

    @cached_property
    def scores_id(self) -> str:
        """A short name that changes whenever any probability does."""
        if self.manifest.scores_id:
            return self.manifest.scores_id
        classes = sorted(self.manifest.outcomes.classes)
        names = ["ccode_a", "ccode_b", "year", *(f"pr_{name}" for name in classes)]
        frames = self.scores_by_year(directed=True, columns=names)
        return f"doe-{digest([digest(frame.to_numpy(float)) for frame in frames])[:10]}"

    def damaged(self, path: str) -> InputError:
        remedy = "Run the command that made it again; only what is damaged is redone."
        remedy = "Get another copy of the archive." if self.archived else remedy
        return InputError(f"{self.store} is damaged: {path} is missing or changed. {remedy}")

    @cached_property
    def files(self) -> FileIndex:
        files: FileIndex = {}
        for part in (part for part, listed in self.manifest.parts.items() if listed):
            if (index := read_index(self.store, self.manifest, part)) is None:
                raise self.damaged(layout.index_path(part))
            files |= index
        return files

    def _fetch(self, path: str) -> bytes | None:
        return self.store.read(path)

    def read(self, path: str) -> bytes:
        if path not in self.files and self.archived:
            raise InputError(
                f"{self.store} is an archive, which holds scores but no data or model. "
                f"`doe run {self.store}` makes the whole run from it."
            )
        if path not in self.files:
            raise InputError(f"{self.store} has no {path}. Make it with `doe run`.")
        content = self._fetch(path)
        if content is None or not matches(content, self.files[path]):
            raise self.damaged(path)
        return content

    def has_table(self, name: str) -> bool:
        return layout.table_path(name) in self.files

    def table(self, name: str) -> pd.DataFrame:
        """One of the files under tables/, such as "leaderboard.csv"."""
        content = self.read(layout.table_path(name))
        if name.endswith(".parquet"):
            return parquet_frame(content)
        return pd.read_csv(io.BytesIO(content), keep_default_na=False, na_values=[""])

    @cached_property
    def years(self) -> list[int]:
        """The years that have scores."""
        years = [int(Path(path).stem) for path in self.files if path.startswith("scores/directed/")]
        if not years:
            raise InputError(
                f"{self.store} holds no scores. `doe run` makes them, unless the job says "
                "scoring.universe = false."
            )
        return sorted(years)

    def scores_by_year(
        self, *, directed: bool, years: Sequence[int] | None = None, **options: Any
    ) -> Iterator[pd.DataFrame]:
        """A frame a year, so that memory stays small. `options` go to `pandas.read_parquet`."""
        kind = "directed" if directed else "undirected"
        for year in self.years if years is None else sorted(set(years) & set(self.years)):
            if (path := layout.scores_path(kind, year)) in self.files:
                content = self.read(path)
            else:  # an archive has room for the directed scores only
                content = undirected.rebuild(self.read, year, self.manifest.outcomes)
            yield parquet_frame(content, **options)

    def scores(self, *, directed: bool, years: Sequence[int] | None = None) -> pd.DataFrame:
        frames = list(self.scores_by_year(directed=directed, years=years))
        if not frames:
            raise InputError(f"{self.store} has scores for {self.years[0]} to {self.years[-1]}.")
        return pd.concat(frames, ignore_index=True)

    def strengths(self, draw: int | None = None) -> pd.DataFrame:
        """
        Each state's strength in each scored year.

        The difference of two strengths is the log odds that the first state wins a decided dispute,
        whoever starts it. Zero is the mean of the year's five strongest states.

        Parameters
        ----------
        draw : int, optional
            Give the strengths of this resampled set of scores, numbered from 1.

        Returns
        -------
        DataFrame
            `ccode`, `year`, `strength` and `se_strength`, which is empty without draws.

        Examples
        --------
        >>> list(run.strengths())
        ['ccode', 'year', 'strength', 'se_strength']
        """
        return self._strengths.table(draw)


def open_run(location: "str | Path | Run") -> Run:
    """
    Open a finished run. One that is unfinished or damaged is refused.

    Parameters
    ----------
    location
        A run folder or an archive made by `archive_scores`, as a path or a URL.

    Returns
    -------
    Run
        Its `scores`, its `table`s, and the `job` that made them.

    Examples
    --------
    >>> opened = doe_dask.open_run(str(run.store))
    >>> opened.years[0], opened.years[-1]
    (1950, 1999)
    >>> list(opened.scores(directed=True, years=[1990]))[:4]
    ['ccode_a', 'ccode_b', 'year', 'pr_win_a']
    """
    if isinstance(location, Run):
        return location
    store = Store.at(location)
    try:
        if store.url.lower().endswith(".zip") and "" in store.sizes(depth=1):
            store = ZippedStore(store.url)
        content = store.read(layout.MANIFEST)
    except RunError as error:
        raise InputError(str(error)) from None
    if content is None or (manifest := Manifest.parse(content, str(store))) is None:
        raise InputError(
            f"{store} is not a run folder: it has no readable run.json. "
            "Name the folder that was given to `doe run` as --out."
        )
    if manifest.status != "complete":
        raise InputError(f"{store} is not finished. Run the command that started it again.")
    run = Run(store, manifest)
    present = store.sizes_of(run.files)
    for path, (size, _) in run.files.items():
        if present.get(path) != size and not path.startswith("tables/"):
            raise run.damaged(path)
    return run
