"""
The nets and the boosted trees. Each takes training rows `known` with their `targets` and `counts`
(rows, outputs), where a count is a weight and is zero for an unknown target, and predicts `wanted`.
"""

import numpy as np

from doe_dask.arrays import Floats
from doe_dask.learners.base import standardisation
from doe_dask.learners.nets.lanes import LANES, in_blocks
from doe_dask.learners.nets.nets_kernel import fit_nets

NETS, HIDDEN_UNITS, DECAY, NET_STEPS = 2, 6, 2.0, 80  # the decay is for each output
START_RANGE = 0.7
ROUNDS, HORIZONS_A_ROW = 60, 2
BOOSTING = {"max_depth": 4, "eta": 0.08, "min_child_weight": 50, "max_bin": 32, "nthread": 1}


def _sizes(targets: Floats, counts: Floats) -> Floats:
    """Each output's root mean square."""
    return np.sqrt((counts * targets**2).sum(axis=0) / counts.sum(axis=0).clip(1e-9)).clip(1e-9)


def net_forecast(
    known: Floats, targets: Floats, counts: Floats, wanted: Floats, rng: np.random.Generator
) -> Floats:
    mean, scale = standardisation(known)
    # asinh keeps one wild year from saturating every unit.
    known, wanted = (
        np.c_[np.arcsinh((rows - mean) / scale), np.ones(len(rows))] for rows in (known, wanted)
    )
    sizes, n_outputs = _sizes(targets, counts), targets.shape[1]
    split = HIDDEN_UNITS * known.shape[1]
    end = split + n_outputs * (HIDDEN_UNITS + 1)
    padding = (0, -end % LANES)
    data = in_blocks(known), in_blocks(np.c_[targets / sizes, counts])
    curvature = np.repeat([0.03 * n_outputs, 0.5], [split, end - split]) * counts.sum(axis=0).max()
    units = np.pad((curvature + 2 * DECAY * n_outputs) ** -0.5, padding).astype(np.float32)
    starts = rng.uniform(-START_RANGE, START_RANGE, (NETS, end))
    nets = np.pad(starts, ((0, 0), padding)).astype(np.float32)
    fit_nets(*data, HIDDEN_UNITS, DECAY * n_outputs, nets, units, NET_STEPS, 1e-5, linear=True)
    forecast = np.zeros((len(wanted), n_outputs))
    for weights in nets:
        signals = wanted @ weights[:split].reshape(HIDDEN_UNITS, -1).T
        hidden = np.c_[1 / (1 + np.exp(-signals)), np.ones(len(wanted))]
        forecast += hidden @ weights[split:end].reshape(n_outputs, -1).T
    return forecast * sizes / NETS


def boosted_forecast(
    known: Floats, targets: Floats, counts: Floats, wanted: Floats, rng: np.random.Generator
) -> Floats:
    """One model for all horizons, which takes the horizon as an input."""
    import xgboost

    sizes, n_horizons = _sizes(targets, counts), targets.shape[1]
    row = np.arange(len(known)).repeat(HORIZONS_A_ROW)
    chances = np.arange(1, n_horizons + 1) ** -0.7  # neighbouring long horizons are much alike
    horizon = rng.choice(n_horizons, len(row), p=chances / chances.sum())
    row, horizon = (index[counts[row, horizon] > 0] for index in (row, horizon))
    if not len(row):
        return np.zeros((len(wanted), n_horizons))
    training = xgboost.QuantileDMatrix(
        np.c_[known[row], horizon],
        (targets / sizes)[row, horizon],
        weight=counts[row, horizon],
        max_bin=BOOSTING["max_bin"],
        nthread=1,
    )
    booster = xgboost.train(BOOSTING, training, ROUNDS)
    grid = np.c_[wanted.repeat(n_horizons, axis=0), np.tile(np.arange(n_horizons), len(wanted))]
    return booster.inplace_predict(grid).reshape(len(wanted), n_horizons) * sizes
