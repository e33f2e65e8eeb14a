"""Log loss, as the paper defines it, and the floor under every probability."""

import numpy as np

from doe_dask.common.arrays import Floats, Ints

TRIM = 1e-14
# Users take logarithms of scores, and trees and neighbours can give an exact zero. A table
# gives all its models the same floor, or one that had it would seem to beat one that did not.
FLOOR = 1e-6


def off_the_bounds(probabilities: Floats) -> Floats:
    return FLOOR + (1 - FLOOR * probabilities.shape[-1]) * probabilities


def likelihoods(probabilities: Floats, y: Ints) -> Floats:
    """The trimmed probability of what happened, from shape (..., rows, classes) to (..., rows)."""
    return np.maximum(probabilities[..., np.arange(len(y)), y], TRIM)


def row_losses(probabilities: Floats, y: Ints) -> Floats:
    return -np.log(likelihoods(probabilities, y))


def log_loss(probabilities: Floats, y: Ints, weights: Floats | None = None) -> Floats:
    return np.average(row_losses(probabilities, y), axis=-1, weights=weights)


def calibration_bins(predicted: Floats, happened: Floats) -> Floats:
    """Rows of (count, mean prediction, observed share), in ten bins of about equal count."""
    edges = np.quantile(predicted, np.linspace(0, 1, 11)[1:-1])
    _, bins, counts = np.unique(np.searchsorted(edges, predicted), False, True, True)
    return np.c_[
        counts, np.bincount(bins, predicted) / counts, np.bincount(bins, happened) / counts
    ]


def clustered_se(values: Floats, clusters: Ints) -> float:
    """The standard error of the mean, where values in one cluster may be correlated."""
    _, cluster = np.unique(clusters, return_inverse=True)
    sums = np.bincount(cluster, values - values.mean())
    if len(sums) < 2:
        return float("nan")
    return float(np.sqrt(len(sums) / (len(sums) - 1) * (sums**2).sum()) / len(values))


def reduction_in_loss(losses: Floats, null: Floats, clusters: Ints) -> tuple[float, float]:
    """The PRL and, by the delta method for a ratio of means, its standard error."""
    ratio = losses.mean() / null.mean()
    return float(1 - ratio), clustered_se(losses - ratio * null, clusters) / float(null.mean())
