"""Draw the path of a series through each of its gaps, given the observations at their ends."""

from dataclasses import dataclass

import numpy as np

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.impute.dynamics import SHOCK_SCALES, Dynamics
from doe_dask.impute.series import SeriesLayout

CANDIDATES = 128
BATCH_CELLS = 4096


@dataclass(frozen=True)
class Gaps:
    """Runs of missing rows, with whether an observation of the same state adjoins each end."""

    start: Ints
    length: Ints
    has_before: Bools
    has_after: Bools

    @classmethod
    def find(cls, layout: SeriesLayout, column: Floats) -> "Gaps":
        missing = np.isnan(column)
        start = np.flatnonzero(missing & (layout.first | ~np.roll(missing, 1)))
        end = np.flatnonzero(missing & (layout.last | ~np.roll(missing, -1)))
        return cls(start, end - start + 1, ~layout.first[start], ~layout.last[end])


def draw_bridges(column: Floats, gaps: Gaps, model: Dynamics, rng: np.random.Generator) -> Floats:
    """The column with its gaps filled. Gaps of one length are drawn together."""
    filled = column.copy()
    for length in np.unique(gaps.length):
        alike = np.flatnonzero(gaps.length == length)
        for batch in np.array_split(alike, 1 + len(alike) * length // BATCH_CELLS):
            # The last of these rows is the observation after the gap, where there is one.
            rows = (gaps.start[batch, None] + np.arange(length + 1)) % len(column)
            before = np.where(gaps.has_before[batch], column[rows[:, 0] - 1], np.nan)
            after = np.where(gaps.has_after[batch], column[rows[:, -1]], np.nan)
            filled[rows[:, :-1]] = _draw_paths(rows, before, after, model, rng)[:, :-1]
    return filled


def _draw_paths(
    rows: Ints, before: Floats, after: Floats, model: Dynamics, rng: np.random.Generator
) -> Floats:
    """
    Given the scales of its shocks a path is normal. Scales are drawn by importance resampling,
    by how well they explain the far end; a free path is then bent to meet that end exactly.
    """
    count, length = rows.shape
    lag = np.arange(length)[None, :] - np.arange(length)[:, None]
    carry = np.triu(model.persistence ** np.abs(lag))  # from a shock (row) to a later value
    push = model.push[rows]
    push[:, 0] += model.persistence * np.nan_to_num(before)
    miss = np.nan_to_num(after - push @ carry[:, -1])

    sizes = _candidate_scales((count, CANDIDATES, length), model, rng)
    shared = np.full((count, 1, length), model.shock_correlation)
    sizes[np.isnan(before), :, 0], shared[np.isnan(before), :, 0] = 1.0, 0.0
    sizes *= model.volatility[rows][:, None, :]
    separate, common = sizes * np.sqrt(1 - shared), sizes * np.sqrt(shared)
    variance = separate**2 @ carry[:, -1] ** 2 + (common @ carry[:, -1]) ** 2
    fit = -0.5 * (np.log(variance) + miss[:, None] ** 2 / variance) * ~np.isnan(after)[:, None]
    chosen = np.arange(count), (fit + rng.gumbel(size=fit.shape)).argmax(axis=1)
    separate, common, variance = separate[chosen], common[chosen], variance[chosen]

    shocks = separate * rng.normal(size=rows.shape) + common * rng.normal(size=(count, 1))
    with_end = separate**2 * carry[:, -1] + common * (common @ carry[:, -1])[:, None]
    bend = np.where(np.isnan(after), 0.0, (miss - shocks @ carry[:, -1]) / variance)
    return (push + shocks + with_end * bend[:, None]) @ carry


def _candidate_scales(shape: tuple[int, ...], model: Dynamics, rng: np.random.Generator) -> Floats:
    fresh = rng.choice(SHOCK_SCALES, size=shape, p=model.scale_shares)
    renewed = rng.random(shape) >= model.scale_persistence
    source = np.maximum.accumulate(renewed * np.arange(shape[-1]), axis=-1)
    return np.take_along_axis(fresh, source, axis=-1)
