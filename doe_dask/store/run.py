"""Reading a finished run. Every file is checked against its checksum as it is read."""

import io
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from html import escape
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from doe_dask.common.digest import digest, sha256
from doe_dask.common.messages import InputError, RunError
from doe_dask.job.schema import Job
from doe_dask.store import layout, undirected
from doe_dask.store.columns import IF_DECIDED, ScoreColumn, if_decided
from doe_dask.store.draws import draws_by_year, draws_held, require_draw
from doe_dask.store.files import FileIndex, Store, ZippedStore, matches
from doe_dask.store.manifest import SCORES, Manifest
from doe_dask.store.score_files import parquet_frame
from doe_dask.store.strengths import Strengths

MAX_DRAWN_ROWS = 50_000_000  # some 2.5 GB


def describe_file(content: bytes) -> tuple[int, str]:
    return len(content), sha256(content)


def named_like_results(store: Store, part: str | None = None) -> set[str]:
    """Those of one part, or of any."""

    def maker(path: str) -> str:
        return next((p for p in layout.OTHER_PARTS if path.startswith(f"tables/{p}")), SCORES)

    return {
        path
        for folder, name in layout.RESULT_NAMES.items()
        for path in store.sizes(folder)
        if name.fullmatch(path.removeprefix(f"{folder}/")) and part in (None, maker(path))
    }


def encoded_index(index: FileIndex) -> bytes:
    return json.dumps(index, sort_keys=True, indent=0).encode()


def read_index(store: Store, manifest: Manifest, part: str) -> FileIndex | None:
    """A lost list is made again from the files, if run.json's hash of it shows them unchanged."""
    content = store.read(layout.index_path(part))
    if content and sha256(content) == manifest.parts[part]:
        return json.loads(content)
    index = {p: describe_file(store.read(p) or b"") for p in named_like_results(store, part)}
    return index if sha256(encoded_index(index)) == manifest.parts[part] else None


class Run:
    """A run folder: `open_run` gives one."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self.store = store
        self.manifest = manifest
        self._strengths = Strengths(self)

    def __repr__(self) -> str:
        return f"Run({str(self.store)!r})"

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        has_scores = any(path.startswith("scores/") for path in self.files)
        facts = {"Scores": "none"}
        if has_scores:
            facts = {
                "Scores": f"{self.scores_id}, {self.years[0]} to {self.years[-1]}",
                "Outcomes": ", ".join(self.manifest.outcomes.classes),
                "Holding out": self.manifest.hold_out_notice,
                "Candidates": ", ".join(self.job.candidates),
                "Draws": str(draws_held(self)),
            }
        names = ", ".join(dict.fromkeys(s.release or s.name for s in self.manifest.inputs))
        facts["Data"] = layout.SIMULATED_NOTICE if self.manifest.simulated else names
        rows = "".join(f"<tr><th>{k}</th><td>{escape(v)}</td></tr>" for k, v in facts.items())
        return f"<table><caption>{escape(repr(self))}</caption>{rows}</table>"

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

    @cached_property
    def projected_years(self) -> list[int]:
        """Those that rest on forecast capabilities. They come last."""

        def is_projected(year: int) -> bool:
            return bool(self.year_table(year, ["projected"], directed=True)[0].to_numpy().any())

        return sorted(takewhile(is_projected, reversed(self.years)))

    def _chosen(self, years: Sequence[int] | None) -> list[int]:
        return self.years if years is None else sorted(set(years) & set(self.years))

    def _year_file(self, year: int, directed: bool) -> bytes:
        if (
            path := layout.scores_path("directed" if directed else "undirected", year)
        ) in self.files:
            return self.read(path)
        # An archive has room for the directed scores only.
        return undirected.rebuild(self.read, year, self.manifest.outcomes)

    def year_table(self, year: int, columns: list[str] | None, *, directed: bool) -> pa.Table:
        """One year's stored rows, in the order of their keys."""
        file = pq.ParquetFile(pa.BufferReader(self._year_file(year, directed)), pre_buffer=False)
        return file.read(columns, use_threads=False)

    def scores_by_year(
        self, *, directed: bool, years: Sequence[int] | None = None, **options: Any
    ) -> Iterator[pd.DataFrame]:
        """The stored columns, a frame a year. `options` may be `columns` and `filters`."""
        for year in self._chosen(years):
            yield parquet_frame(self._year_file(year, directed), **options)

    def _require_years(self, years: Sequence[int] | None) -> list[int]:
        if not (chosen := self._chosen(years)):
            raise InputError(f"{self.store} has scores for {self.years[0]} to {self.years[-1]}.")
        return chosen

    def _with_if_decided(self, frame: pd.DataFrame) -> pd.DataFrame:
        has_winner = self.manifest.outcomes.has_winner
        return frame.assign(**{IF_DECIDED.name: if_decided(frame)}) if has_winner else frame

    def scores(self, *, directed: bool, years: Sequence[int] | None = None) -> pd.DataFrame:
        """Every pair in both orders, in `years` or in all, with `pr_win_a_if_decided`."""
        # Fresh memory is most of the cost, and these grow in place, so that no year is held twice.
        grown: dict[tuple[str, np.dtype], bytearray] = defaultdict(bytearray)
        for year in self._require_years(years):
            table = self.year_table(year, None, directed=directed)
            for name in table.column_names:
                values = table[name].to_numpy()
                grown[name, values.dtype].extend(values.data)
        columns = {name: np.frombuffer(content, kind) for (name, kind), content in grown.items()}
        return self._with_if_decided(pd.DataFrame(columns, copy=False))

    def draws(
        self,
        *,
        directed: bool = True,
        years: Sequence[int] | None = None,
        draws: Sequence[int] | None = None,
    ) -> pd.DataFrame:
        """
        The resampled sets of scores, one below the other. To use them in a model, see `pool`.

        Parameters
        ----------
        directed : bool
            Whether A is the initiator.
        years, draws : sequence of int, optional
            Only these years, and only these draws, which are numbered from 1.

        Returns
        -------
        DataFrame
            The keys and probabilities of `scores`, and `draw`.

        Examples
        --------
        >>> run.draws(directed=False, years=[1990], draws=[2])["draw"].unique().tolist()
        [2]
        """
        require_draw(self, 1)
        years, draws = self._require_years(years), draws or range(1, draws_held(self) + 1)
        frames: list[pd.DataFrame] = []
        for draw in draws:
            drawn = pd.concat(draws_by_year(self, draw, directed=directed, years=years))
            if (rows := len(drawn) * len(draws)) > MAX_DRAWN_ROWS:
                raise InputError(f"These draws have {rows:,} rows. Choose fewer years or draws.")
            frames.append(self._with_if_decided(drawn).assign(draw=draw))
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
