"""Williamson's (1996) rolling trend and its three change components. Years are the last axis."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from doe_dask.common.arrays import Floats

WINDOW = 20
LEVER = (WINDOW - 1) / 2  # from the middle of the window to its last year


class Trend(NamedTuple):
    """Each is NaN until its window is full."""

    slope: Floats
    residual: Floats
    shift: Floats  # the value less that of WINDOW years earlier


def lagged(values: Floats, years: int, fill: float = np.nan) -> Floats:
    padding = np.full((*values.shape[:-1], years), fill)
    return np.concatenate([padding, values], axis=-1)[..., : values.shape[-1]]


def change(values: Floats) -> Floats:
    return values - lagged(values, 1)


def trailing(values: Floats, years: int, fill: float = np.nan) -> Floats:
    """A new last axis holds the `years` values that end with each year."""
    padding = np.full((*values.shape[:-1], years - 1), fill)
    return sliding_window_view(np.concatenate([padding, values], axis=-1), years, axis=-1)


def rolling_trend(logs: Floats) -> Trend:
    """The least-squares line through each year and the 19 before it."""
    windows, centred = trailing(logs, WINDOW), np.arange(WINDOW) - LEVER
    slope = (windows * centred).sum(axis=-1) / (centred @ centred)
    residual = logs - windows.mean(axis=-1) - LEVER * slope
    return Trend(slope, residual, logs - lagged(logs, WINDOW))


def recombine(slope_change: Floats, shift: Floats, residual_change: Floats) -> Floats:
    """Equation 2.12: the change in the logarithm. Summed over years, it holds for any horizon."""
    return LEVER * slope_change + shift / WINDOW + residual_change


def unknown_parts(path: Floats) -> Floats:
    """
    What a `path` of changes since an origin adds to the three terms of equation 2.12, on a new
    first axis. The rest of each term follows from the years up to the origin, and sums to zero.
    """
    horizons = path.shape[-1]
    impulses = rolling_trend(np.c_[np.zeros((horizons, WINDOW)), np.eye(horizons)])
    slope, residual, shift = (part[:, WINDOW:] for part in impulses)
    terms = LEVER * slope, shift.cumsum(axis=1) / WINDOW, residual
    return np.stack([path @ term for term in terms])
