"""Complete a panel: the capabilities together, then each covariate given what is complete."""

from collections.abc import Callable, Iterator

import numpy as np

from doe_dask.arrays import Floats
from doe_dask.data.study import COMPONENTS, Variable
from doe_dask.errors import InputError
from doe_dask.impute import bootstrap_em
from doe_dask.impute.block import Block
from doe_dask.impute.panel import Panel

Sampler = Callable[[Block, np.random.Generator], Iterator[Floats]]

# Raise a method's version when its draws change, so that stored imputations are not reused.
VERSION = {"bootstrap-em": 1}
SAMPLERS: dict[str, Sampler] = {"bootstrap-em": bootstrap_em.draws}
CAPABILITIES = len(COMPONENTS) + 1
RELATED_COVARIATES = 3


def impute_panel(panel: Panel, method: str, seed: int) -> Floats:
    """One completed copy of `panel.values`, the same for the same seed."""
    if method not in SAMPLERS:
        raise InputError(f"The imputer must be one of {', '.join(SAMPLERS)}, not {method!r}.")
    rng = np.random.default_rng(seed)
    order = np.lexsort((panel.year, panel.ccode))
    state, year = np.unique(panel.ccode[order], return_inverse=True)[1], panel.year[order]
    values = panel.values[order]
    gaps = np.isnan(values).sum(axis=0)
    for variable, count in zip(panel.variables, gaps, strict=True):
        if count == len(values):
            raise InputError(f"Column {variable.name!r} has no values to impute its gaps from.")
    names = tuple(v.name for v in panel.variables[:CAPABILITIES])
    block = Block(state, year, values[:, :CAPABILITIES], names, values[:, :0])
    drawn = _complete(block, SAMPLERS[method], rng)
    low = np.append(np.zeros(len(COMPONENTS)), -np.inf)
    high = np.append(np.full(len(COMPONENTS), np.inf), 0.0)
    values[:, :CAPABILITIES] = np.where(np.isnan(block.values), drawn.clip(low, high), block.values)
    for column in CAPABILITIES + np.argsort(gaps[CAPABILITIES:], kind="stable"):
        if gaps[column]:
            variable = panel.variables[column]
            encoded = _encode(values[:, column], variable)
            block = Block(state, year, encoded, ("",) * encoded.shape[1], values[:, :CAPABILITIES])
            drawn = _decode(
                _complete(block, SAMPLERS[method], rng), values[:, column], variable, rng
            )
            values[:, column] = np.where(np.isnan(values[:, column]), drawn, values[:, column])
    return values[np.argsort(order)]


def _complete(block: Block, sampler: Sampler, rng: np.random.Generator) -> Floats:
    low, high = np.nanmin(block.values, axis=0), np.nanmax(block.values, axis=0)
    varies = high > low
    values = np.where(varies, block.values, low)
    if np.isnan(values).any():
        names = tuple(np.array(block.names)[varies])
        values[:, varies] = next(
            sampler(Block(block.state, block.year, values[:, varies], names, block.predictors), rng)
        )
    return values


def _encode(column: Floats, variable: Variable) -> Floats:
    if variable.kind == "numeric":
        return column[:, None]
    levels = np.unique(column[~np.isnan(column)])
    return np.where(np.isnan(column)[:, None], np.nan, column[:, None] == levels)


def _decode(drawn: Floats, column: Floats, variable: Variable, rng: np.random.Generator) -> Floats:
    levels = np.unique(column[~np.isnan(column)])
    if variable.kind == "numeric":
        return drawn[:, 0].clip(levels[0], levels[-1])
    return levels[drawn.argmax(axis=1)]
