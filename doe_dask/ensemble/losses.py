"""Log loss, as the paper defines it."""

import numpy as np

from doe_dask.arrays import Floats, Ints

TRIM = 1e-14


def likelihoods(probabilities: Floats, y: Ints) -> Floats:
    """The trimmed probability of what happened, from shape (..., rows, classes) to (..., rows)."""
    return np.maximum(probabilities[..., np.arange(len(y)), y], TRIM)


def row_losses(probabilities: Floats, y: Ints) -> Floats:
    return -np.log(likelihoods(probabilities, y))


def log_loss(probabilities: Floats, y: Ints) -> Floats:
    return row_losses(probabilities, y).mean(axis=-1)
