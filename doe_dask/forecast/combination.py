"""One forecast from the members', with its uncertainty, from the errors known at the origin."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from doe_dask.arrays import Floats, Ints
from doe_dask.data.study import COMPONENTS
from doe_dask.errors import InputError
from doe_dask.forecast.history import HORIZONS
from doe_dask.forecast.record import AT_ZERO, GROUPS, MEMORY, Record

# Paths stay within these too: one wild error in a large state would upset every other's share.
PROBABILITIES = np.arange(1, 100) / 100
LEAST_ERRORS = 30
SHRINKAGE = 0.1


@dataclass(frozen=True)
class Forecast:
    """For the states of the origin's year, in log10(1 + x)."""

    origin: int
    ccode: Ints
    point: Floats  # (components, states, horizons)
    quantiles: Floats  # (components, states, horizons, PROBABILITIES)
    weights: Floats  # (components, horizons, members)

    def quantile(self, probability: float) -> Floats:
        return self.quantiles[..., round(100 * probability) - 1]


def convex_weights(errors: Floats) -> Floats:
    """
    The weights, not negative and summing to one, that give `errors` (members, cases) their least
    mean square. A small penalty on uneven weights keeps one wild year from deciding them.
    """
    n_members, size = len(errors), np.sqrt((errors**2).sum(axis=1).min())
    if size == 0:
        perfect = ~errors.any(axis=1)
        return perfect / perfect.sum()
    # The loss is homogeneous, so the sum's row settles the length of the solution alone.
    system = np.vstack([errors.T / size, np.sqrt(SHRINKAGE) * np.eye(n_members), [1] * n_members])
    weights = nnls(system, np.r_[np.zeros(len(system) - 1), 1.0])[0]
    return weights / weights.sum()


def _spreads(errors: Floats, changes: Floats, group: Ints) -> Floats:
    """
    Each group's quantiles of the error. Those of series at zero are of the change itself, so that
    most of them stay at exactly zero. A small group borrows the errors of all.
    """
    spreads = np.zeros((GROUPS, len(PROBABILITIES)))
    for label in range(GROUPS):
        sample = (changes if label == AT_ZERO else errors)[group == label]
        sample = np.sort(sample if len(sample) >= LEAST_ERRORS else errors)
        positions = PROBABILITIES * (len(sample) + 1) - 1
        spreads[label] = np.interp(positions, np.arange(len(sample)), sample)
    return spreads


def combine(record: Record, origin: int) -> Forecast:
    now = record.between(origin, origin)
    n_components, n_members, n_states, _ = record.members[:, :, now].shape
    weights = np.empty((n_components, HORIZONS, n_members))
    point = np.empty((n_components, n_states, HORIZONS))
    quantiles = np.empty((*point.shape, len(PROBABILITIES)))
    for j, h in np.ndindex(n_components, HORIZONS):
        past = record.resolved(origin, h + 1)
        known = ~np.isnan(record.spliced[j, past, h])
        if not known.any():
            raise InputError(
                f"no state has a value of {COMPONENTS[j]} in the {MEMORY} years up to {origin}, "
                "so it cannot be forecast. Fill it in, in data.capabilities."
            )
        changes = record.spliced[j, past, h][known]
        errors = changes - record.members[j, :, past, h][:, known]
        weights[j, h] = convex_weights(errors)
        spreads = _spreads(weights[j, h] @ errors, changes, record.group[j, past][known])
        group = record.group[j, now]
        point[j, :, h] = record.level[j, now] + weights[j, h] @ record.members[j, :, now, h]
        quantiles[j, :, h] = np.where(group == AT_ZERO, 0, point[j, :, h])[:, None] + spreads[group]
    return Forecast(origin, record.ccode[now], point.clip(0), quantiles.clip(0), weights)


def _error_correlation(record: Record, forecast: Forecast) -> Floats:
    """Between every component and horizon of one state, from the ranks of past errors."""
    past = record.resolved(forecast.origin, HORIZONS)
    fitted = np.einsum("jhm,jmch->jch", forecast.weights, record.members[:, :, past])
    moving = record.group[:, past, None] != AT_ZERO
    errors = np.hstack(list(np.where(moving, record.spliced[:, past] - fitted, np.nan)))
    known = ~np.isnan(errors)
    ranks = rankdata(np.where(known, errors, np.inf), axis=0) / (known.sum(axis=0) + 1)
    scores = ndtri(np.where(known, ranks, 0.5))
    products = scores.T @ scores + 1e-6 * np.eye(scores.shape[1])
    return products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))


def draw_paths(record: Record, forecast: Forecast, count: int, seed: int) -> Floats:
    """
    Shape (paths, components, states, horizons). A Gaussian copula ties a state's components and
    horizons together; states are independent. Paths come in mirrored pairs, which steadies means.
    """
    n_components, n_states, _ = forecast.point.shape
    root = np.linalg.cholesky(_error_correlation(record, forecast))
    noise = np.random.default_rng(seed).standard_normal(((count + 1) // 2, n_states, len(root)))
    normal = np.stack([noise, -noise], axis=1).reshape(-1, n_states, len(root))[:count] @ root.T
    chance = ndtr(normal).reshape(count, n_states, n_components, HORIZONS).transpose(0, 2, 1, 3)
    position = np.interp(chance, PROBABILITIES, np.arange(len(PROBABILITIES)))[..., None]
    low, high = (
        np.take_along_axis(forecast.quantiles[None], at.astype(int), axis=-1)
        for at in (np.floor(position), np.ceil(position))
    )
    return (low + position % 1 * (high - low))[..., 0]
