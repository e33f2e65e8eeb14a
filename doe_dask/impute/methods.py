"""Complete a panel: the capabilities first, then each covariate given what is complete."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.digest import derive_seed
from doe_dask.common.messages import InputError
from doe_dask.data.study import DyadColumn
from doe_dask.impute import bootstrap_em, state_space
from doe_dask.impute.dyads import DyadImputer, fit_dyad_imputer
from doe_dask.impute.panel import CAPABILITIES, Panel, SeriesLayout, standardise

METHODS = {"bootstrap-em": bootstrap_em, "state-space": state_space}
RELATED_COVARIATES = 3


def impute_panel(panel: Panel, method: str, seed: int) -> Floats:
    """
    One completed copy of `panel.values`, the same for the same seed.

    The capabilities' draws do not depend on the covariates, so jobs that differ only in
    covariates can be compared on the same imputations.
    """
    _check(panel, method)
    imputer, rng = METHODS[method], np.random.default_rng(seed)
    layout, order = SeriesLayout.sort(panel.ccode, panel.year)
    values = panel.values[order]
    gaps = np.isnan(values)

    capabilities = values[:, :CAPABILITIES]
    drawn = imputer.draw_capabilities(layout, capabilities, rng)
    drawn = np.column_stack([drawn[:, :-1].clip(min=0), drawn[:, -1].clip(max=0)])
    np.copyto(capabilities, drawn, where=gaps[:, :CAPABILITIES])

    covariates = CAPABILITIES + np.argsort(gaps[:, CAPABILITIES:].sum(axis=0), kind="stable")
    for done, index in enumerate(covariates):
        column = values[:, index]
        low, high = np.nanmin(column), np.nanmax(column)
        if low == high:
            column[gaps[:, index]] = low
        elif gaps[:, index].any():
            related = _related(panel, values, index, covariates[:done])
            numeric = panel.variables[index].kind == "numeric"
            draw = imputer.draw_numbers if numeric else imputer.draw_levels
            drawn = draw(layout, column, np.hstack([capabilities, related]), rng)
            np.copyto(column, drawn.clip(low, high), where=gaps[:, index])
    return values[np.argsort(order)]


def impute_inputs(
    panel: Panel, dyad_columns: Sequence[DyadColumn], method: str, seed: int
) -> tuple[Floats, tuple[DyadImputer, ...]]:
    """What `impute_panel` puts in the gaps, and what then fills each dyadic covariate's gaps."""
    completed = replace(panel, values=impute_panel(panel, method, seed))
    return completed.values[np.isnan(panel.values)], tuple(
        fit_dyad_imputer(column, completed, derive_seed(seed, column.variable.name))
        for column in dyad_columns
    )


def _check(panel: Panel, method: str) -> None:
    if method not in METHODS:
        raise InputError(f"The imputer must be one of {', '.join(METHODS)}, not {method!r}.")
    for variable, column in zip(panel.variables, panel.values.T, strict=True):
        if np.isnan(column).all():
            raise InputError(
                f"Column {variable.name!r} has no value in any state-year, so its gaps cannot be "
                "imputed. Check its missing codes, its keys and the years it covers."
            )


def _related(panel: Panel, values: Floats, index: int, complete: Ints) -> Floats:
    """The few completed covariates, or dummies of them, that go most closely with this one."""

    def encode(column: int, rows: slice | Ints) -> Floats:
        cells = values[rows, column, None]
        if panel.variables[column].kind == "categorical":
            return (cells == np.unique(cells)).astype(float)
        return cells

    seen = np.flatnonzero(~np.isnan(values[:, index]))
    target = standardise(encode(index, seen))
    best: list[tuple[float, Floats]] = []
    for other in complete:
        columns = encode(other, slice(None))
        strength = np.abs(standardise(columns[seen]).T @ target).max(axis=1)
        best += zip(strength, columns.T, strict=True)
        best = sorted(best, key=lambda pair: -pair[0])[:RELATED_COVARIATES]
    return np.column_stack([values[:, :0], *(column for _, column in best)])
