"""Held-out losses of several models on the same events, with dyad-clustered standard errors."""

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.ensemble.losses import TRIM, row_losses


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


def brier_scores(probabilities: Floats, y: Ints) -> Floats:
    """Summed over the classes, so from 0 to 2."""
    return ((probabilities - np.eye(probabilities.shape[-1])[y]) ** 2).sum(axis=-1)


def split_losses(probabilities: Floats, y: Ints, undecided: int) -> tuple[Floats, Floats]:
    """Each row's loss on "is it decided" and on "who wins, if so". They sum to its log loss."""
    stalls = probabilities[..., undecided]
    first = -np.log(np.maximum(np.where(y == undecided, stalls, 1 - stalls), TRIM))
    return first, row_losses(probabilities, y) - first


def calibration_bins(predicted: Floats, happened: Floats, n_bins: int = 10) -> Floats:
    """Rows of (count, mean prediction, observed share), in bins of about equal count."""
    edges = np.quantile(predicted, np.linspace(0, 1, n_bins + 1)[1:-1])
    _, bins, counts = np.unique(np.searchsorted(edges, predicted), False, True, True)
    return np.c_[
        counts, np.bincount(bins, predicted) / counts, np.bincount(bins, happened) / counts
    ]
