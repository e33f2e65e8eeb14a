"""One forecast from the members' and their past errors, and paths drawn around it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.study import COMPONENTS
from doe_dask.forecast.history import HORIZONS, History, Series
from doe_dask.forecast.members import REFIT

MEMORY = 25  # weights and intervals come from the errors that showed in this many years
LEAST_YEARS = 3 * HORIZONS  # to fit every horizon, and then to see its errors
# Series whose errors are alike: those at zero, those little known, and the rest by volatility.
AT_ZERO, LITTLE_KNOWN, VOLATILITY_GROUPS = 0, 1, 5
GROUPS = 2 + VOLATILITY_GROUPS

# Paths stay within these too: one wild error in a large state would upset every other's share.
PROBABILITIES = np.arange(1, 100) / 100
LEAST_ERRORS = 30
SHRINKAGE = 0.1


def earliest_origin(history: History) -> int:
    """The first of the years from which forecasts can be made without a break."""
    empty = np.flatnonzero(~history.member.any(axis=0))
    start = history.first_year + (int(empty[-1]) + 1 if len(empty) else 0)
    if start + LEAST_YEARS > history.last_year:
        raise InputError(
            f"a forecast needs more than {LEAST_YEARS} years of capabilities in a row, and these "
            f"run from {start} to {history.last_year}. Give data.capabilities a longer table."
        )
    return start + LEAST_YEARS


def refit_years(history: History, first_origin: int) -> range:
    """The fits that forecasts from `first_origin` onwards depend on."""
    needed = first_origin - MEMORY - HORIZONS + 1
    possible = earliest_origin(history) - LEAST_YEARS + HORIZONS
    first = max(needed - needed % REFIT, possible + -possible % REFIT)
    return range(first, history.last_year + 1, REFIT)


def _groups(history: History, series: Series) -> Ints:
    little_known = (series.age > 0) | (series.experience() < 3)
    at_zero = (series.level == 0) & series.seen
    ranked = history.member & ~little_known & ~at_zero
    rank = rankdata(np.where(ranked, series.volatility(), np.inf), axis=1)
    fifth = (VOLATILITY_GROUPS * (rank - 0.5) / ranked.sum(axis=1, keepdims=True).clip(1)) // 1
    return np.select([at_zero, little_known], [AT_ZERO, LITTLE_KNOWN], 2 + fifth).astype(int)


@dataclass(frozen=True)
class Record:
    """A case is a state in the year of an origin. Changes are in log10(1 + x)."""

    ccode: Ints
    origin: Ints
    level: Floats  # (components, cases)
    seen: Bools  # (components, cases): the series had had a value by the origin
    group: Ints  # (components, cases)
    members: Floats  # (components, members, cases, horizons)
    actual: Floats  # (components, cases, horizons), as published
    spliced: Floats  # the same, less the jumps at breaks

    @classmethod
    def of(cls, history: History, first_refit: int, members: list[Floats]) -> Self:
        series = Series.of(history)
        state, year = history.cases(first_refit, history.last_year)
        return cls(
            ccode=history.ccode[state],
            origin=history.first_year + year,
            level=series.level[:, state, year],
            seen=series.seen[:, state, year],
            group=_groups(history, series)[:, state, year],
            members=np.concatenate(members, axis=2),
            actual=series.outcomes(state, year, spliced=False),
            spliced=series.outcomes(state, year, spliced=True),
        )

    def between(self, first: int, last: int) -> slice:
        """The cases of these origins."""
        return slice(*np.searchsorted(self.origin, [first, last + 1]))

    def resolved(self, origin: int, horizon: int) -> slice:
        """The cases whose outcome after `horizon` years showed in the years up to `origin`."""
        return self.between(origin - horizon - MEMORY + 1, origin - horizon)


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
