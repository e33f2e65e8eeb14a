"""Forecast paths as a world that the fitted ensemble can score."""

from dataclasses import replace

import numpy as np

from doe_dask.common.arrays import Floats
from doe_dask.data.study import COMPONENTS, DyadColumn
from doe_dask.features.world import World, yearly_totals
from doe_dask.forecast.history import History, to_raw


def _held(column: DyadColumn, year: int) -> DyadColumn:
    return replace(column, last_year=min(column.last_year, year), carry_forward=True)


def _cinc(amounts: Floats) -> Floats:
    """The mean of the shares in those components of which there is any; states are axis -2."""
    totals = amounts.sum(axis=-2, keepdims=True)
    shares = (amounts / np.where(totals > 0, totals, np.inf)).sum(axis=-1)
    return (shares / (totals > 0).sum(axis=-1)).clip(1e-12)


def projected_world(observed: World, history: History, paths: Floats, last_year: int) -> World:
    """
    `paths` is (paths, components, states, horizons), for the states of the data's last year.
    Covariates keep that year's values; each path takes those of one imputation, in turn.
    """
    origin, n_paths = history.last_year, len(paths)
    rows, years = np.flatnonzero(observed.year == origin), np.arange(origin + 1, last_year + 1)
    amounts = to_raw(paths[..., : len(years)]).transpose(0, 3, 2, 1)
    # The data have nothing between zero and their smallest value, which the models set far apart.
    smallest = np.where(history.raw > 0, history.raw, np.inf).min(axis=(1, 2))
    amounts = np.where(amounts < smallest / 2, 0.0, amounts)
    imputation = np.arange(n_paths) % len(observed.draws)

    draws = np.tile(observed.draws[:, rows][imputation], (1, len(years), 1))
    raw, forecast = observed.scales.invert(draws), slice(len(COMPONENTS) + 1)
    capabilities = np.concatenate([amounts, _cinc(amounts)[..., None]], axis=-1)
    raw[..., forecast] = capabilities.reshape(n_paths, -1, forecast.stop)
    draws[..., forecast] = observed.scales.apply(raw)[..., forecast]
    year = years.repeat(len(rows))
    totals = np.stack([yearly_totals(path, year) for path in raw])
    totals[..., forecast.stop :] = observed.totals[imputation, -1:, forecast.stop :]
    return World(
        scales=observed.scales,
        ccode=np.tile(observed.ccode[rows], len(years)),
        year=year,
        gaps=np.ones(draws.shape[1:], bool),
        draws=draws,
        totals=totals,
        first_year=origin + 1,
        dyad_columns=tuple(_held(column, origin) for column in observed.dyad_columns),
        dyad_imputers=tuple(observed.dyad_imputers[k] for k in imputation),
        projected=True,
    )
