"""The naive forecasts that any other must beat."""

import numpy as np

from doe_dask.arrays import Floats

NAIVE = ("no_change", "drift", "autoregression")


def naive_forecasts(
    known_lags: Floats, known_changes: Floats, lags: Floats, drift: Floats
) -> Floats:
    """
    Shape (3, cases, horizons). The autoregression is a least-squares fit, for each horizon, of
    `known_changes` (cases, horizons; NaN where unknown) on a constant and the last steps.
    """
    known_design, design = (np.c_[np.ones(len(each)), each] for each in (known_lags, lags))
    slopes = [
        np.linalg.lstsq(known_design[~np.isnan(changes)], changes[~np.isnan(changes)])[0]
        for changes in known_changes.T
    ]
    extended = np.outer(drift, np.arange(1, len(slopes) + 1))
    return np.stack([np.zeros_like(extended), extended, design @ np.transpose(slopes)])
