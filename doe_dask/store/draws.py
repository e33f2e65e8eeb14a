"""draws.zarr: resampled sets of directed scores, on (draw, year, ccode_a, ccode_b)."""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.study import Outcomes
from doe_dask.store.columns import probability_columns
from doe_dask.store.files import FileIndex, Store
from doe_dask.store.manifest import Manifest
from doe_dask.store.score_files import ZarrArray, compressed, decompressed, zarr_group

DRAWS = "draws.zarr"
YEARS_A_CHUNK = 25
# A probability is kept as a whole number of steps. Zero stands where there is no dyad.
_STEPS = 2**16 - 1


class Results(Protocol):
    """As much of a `Run` as its own readers need."""

    store: Store
    manifest: Manifest

    @property
    def files(self) -> FileIndex: ...
    @property
    def years(self) -> list[int]: ...
    def read(self, path: str) -> bytes: ...
    def has_table(self, name: str) -> bool: ...
    def table(self, name: str) -> pd.DataFrame: ...


def _chunk_path(column: str, draw: int, block: int) -> str:
    return f"{DRAWS}/{column}/{draw - 1}.{block}.0.0"


def draw_chunks(
    draw: int, block: int, years: Sequence[tuple[Ints, Floats]], ccodes: Ints, outcomes: Outcomes
) -> dict[str, bytes]:
    """
    The chunks of one draw, numbered from 1, for up to `YEARS_A_CHUNK` consecutive scored years.

    A year is its states' codes, and probabilities of shape (states, states, classes).
    """
    grids = np.zeros((len(outcomes.classes), YEARS_A_CHUNK, len(ccodes), len(ccodes)), "<u2")
    for position, (ccode, probabilities) in enumerate(years):
        steps = np.rint(probabilities.transpose(2, 0, 1) * _STEPS).clip(1, _STEPS).astype("<u2")
        steps[:, np.eye(len(ccode), dtype=bool)] = 0
        at = np.searchsorted(ccodes, ccode)
        cells = (at[:, None] * len(ccodes) + at).ravel()
        for grid, values in zip(grids[:, position], steps, strict=True):
            grid.ravel()[cells] = values.ravel()
    return {
        _chunk_path(f"pr_{name}", draw, block): compressed(grid)
        for name, grid in zip(outcomes.classes, grids, strict=True)
    }


def draws_metadata(
    n_draws: int, years: Ints, ccodes: Ints, outcomes: Outcomes, simulated: bool
) -> dict[str, bytes]:
    """Everything but the chunks."""
    axes = {"draw": np.arange(1, n_draws + 1), "year": years, "ccode_a": ccodes, "ccode_b": ccodes}
    arrays = [
        ZarrArray(column.name, "<u2", 0, {"long_name": column.label, "scale_factor": 1 / _STEPS})
        for column in probability_columns(outcomes)
    ]
    chunk = 1, YEARS_A_CHUNK, len(ccodes), len(ccodes)
    return zarr_group(DRAWS, "Resampled directed DOE scores", simulated, axes, arrays, chunk)


def _read_chunk(run: Results, path: str, dtype: str, first_bytes: int = 0) -> Ints:
    return np.frombuffer(decompressed(run.read(path), first_bytes), dtype)


def draws_held(run: Results) -> int:
    """How many draws can be read. An archive may have left out those of its job."""
    return run.manifest.job.scoring.draws if f"{DRAWS}/draw/.zarray" in run.files else 0


def how_to_get_draws(run: Results) -> str:
    scoring = run.manifest.job.scoring
    if run.manifest.archived and scoring.draws:
        return "Ask for an archive made with --draws."
    lacking = {"draws=20": not scoring.draws, "universe=true": not scoring.universe}
    settings = " ".join(f"--set scoring.{key}" for key in lacking if lacking[key])
    return f"Run its job again with {settings or 'another --out'}."


def require_draw(run: Results, draw: int) -> None:
    if not (held := draws_held(run)):
        raise InputError(f"{run.store} holds no draws. {how_to_get_draws(run)}")
    if not 1 <= draw <= held:
        raise InputError(f"{run.store} has the draws 1 to {held}, and not {draw}.")


def draw_grids(
    run: Results, draw: int, classes: Sequence[str], years: Sequence[int] | None = None
) -> Iterator[tuple[int, Ints, Ints]]:
    """Each year, all the run's state codes, and the steps of shape (classes, codes, codes)."""
    require_draw(run, draw)
    ccodes = _read_chunk(run, f"{DRAWS}/ccode_a/0", "<i4")
    wanted = set(run.years if years is None else years)
    for block, start in enumerate(range(0, len(run.years), YEARS_A_CHUNK)):
        in_block = run.years[start : start + YEARS_A_CHUNK]
        if wanted.isdisjoint(in_block):
            continue
        paths = [_chunk_path(f"pr_{name}", draw, block) for name in classes]
        # Unpacking is most of the work, so it stops after the last year that is wanted.
        shape = in_block.index(max(wanted.intersection(in_block))) + 1, len(ccodes), len(ccodes)
        size = 2 * math.prod(shape)
        grids = [_read_chunk(run, path, "<u2", size).reshape(shape) for path in paths]
        for position, year in enumerate(in_block):
            if year in wanted:
                yield year, ccodes, np.array([grid[position] for grid in grids])


def draws_by_year(
    run: Results, draw: int, *, directed: bool, years: Sequence[int] | None = None
) -> Iterator[pd.DataFrame]:
    """One draw, numbered from 1: a frame a year, with the rows of that year's scores."""
    outcomes = run.manifest.outcomes
    for year, ccodes, grids in draw_grids(run, draw, outcomes.classes, years):
        yield _year_frame(grids, ccodes, year, outcomes, directed)


def _year_frame(
    grids: Ints, ccodes: Ints, year: int, outcomes: Outcomes, directed: bool
) -> pd.DataFrame:
    i, j = np.nonzero(grids[0])
    steps = grids[:, i, j].astype(float)
    if not directed:
        steps += grids[:, j, i][list(outcomes.mirror)]
    shares = steps / steps.sum(axis=0)
    values = {f"pr_{name}": shares[k] for k, name in enumerate(outcomes.classes)}
    keys = {"ccode_a": ccodes[i], "ccode_b": ccodes[j], "year": np.full(len(i), year, np.int32)}
    return pd.DataFrame(keys | {c.name: values[c.name] for c in probability_columns(outcomes)})
