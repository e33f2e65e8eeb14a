"""Overimputation: hide observed cells, impute them, and compare the draws with the truth."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats
from doe_dask.impute.methods import impute_panel
from doe_dask.impute.panel import Panel, SeriesLayout

HIDDEN_SHARE = 0.05
RUN_YEARS = (5, 15)
LEVEL = 0.9
COLUMNS = ["variable", "kind", "cells", "rmse", "interpolation_rmse", "level", "coverage"]


def hide_cells(panel: Panel, seed: int) -> Bools:
    """About 5% of each column's observed cells: half one by one, half in runs of 5 to 15 rows."""
    rng = np.random.default_rng(seed)
    layout, order = SeriesLayout.sort(panel.ccode, panel.year)
    observed = ~np.isnan(panel.values[order])
    hidden = rng.random(observed.shape) < HIDDEN_SHARE / 2
    run_starts = rng.random(observed.shape) < HIDDEN_SHARE / 2 / np.mean(RUN_YEARS)
    for row, column in np.argwhere(run_starts):
        run = slice(row, row + rng.integers(*RUN_YEARS, endpoint=True))
        hidden[run, column] |= layout.state[run] == layout.state[row]
    something_left = (observed & ~hidden).any(axis=0)
    return (hidden & observed & something_left)[np.argsort(order)]


def without_cells(panel: Panel, hidden: Bools) -> Panel:
    """The panel to impute: the hidden cells are gaps."""
    return replace(panel, values=np.where(hidden, np.nan, panel.values))


def overimputation_table(
    panel: Panel, hidden: Bools, draws: Sequence[Floats] | Floats
) -> pd.DataFrame:
    """
    A row for each variable with hidden cells. `panel` holds the truth. Each draw is a completed
    copy of `without_cells(panel, hidden)`, or only its cells `[hidden]`.

    The interval runs between two of the n sorted draws, so a proper imputer covers exactly
    `level`: from least to greatest that is 0.8 for 9 draws and 0.9 for 19. `rmse` is that of the
    mean of these draws, and so includes their noise, a factor of about sqrt(1 + 1/n).
    For binary and categorical variables the errors are those of the dummies (the root of half
    the Brier score), and there is no interval.
    """
    cells = np.array([draw[hidden] if draw.ndim == 2 else draw for draw in draws])
    layout, order = SeriesLayout.sort(panel.ccode, panel.year)
    rank = max(1, round((len(cells) + 1) * (1 - LEVEL) / 2))
    rows = []
    for index in np.flatnonzero(hidden.any(axis=0)):
        variable, mask = panel.variables[index], hidden[:, index]
        truth, drawn = panel.values[:, index, None], cells[:, np.nonzero(hidden)[1] == index, None]
        level = coverage = np.nan
        if variable.kind == "numeric":
            level = 1 - 2 * rank / (len(cells) + 1)
            coverage = _coverage(truth[mask], drawn, rank)
        else:
            levels = np.unique(truth[~np.isnan(truth)])
            truth = np.where(np.isnan(truth), np.nan, truth == levels) / np.sqrt(2)
            drawn = (drawn == levels) / np.sqrt(2)
        shown = np.where(mask[:, None], np.nan, truth)
        line = layout.interpolate(shown[order])[np.argsort(order)]
        line = np.where(np.isnan(line), np.nanmean(shown, axis=0), line)
        errors = [_rmse(guess, truth[mask]) for guess in (drawn.mean(axis=0), line[mask])]
        rows.append([variable.name, variable.kind, int(mask.sum()), *errors, level, coverage])
    return pd.DataFrame(rows, columns=COLUMNS)


def overimpute(panel: Panel, method: str, seed: int, *, draws: int = 19) -> pd.DataFrame:
    """The whole diagnostic in one call, at the cost of `draws` imputations."""
    mask_seed, *seeds = np.random.SeedSequence(seed).generate_state(draws + 1).tolist()
    hidden = hide_cells(panel, mask_seed)
    shown = without_cells(panel, hidden)
    cells = [impute_panel(shown, method, draw_seed)[hidden] for draw_seed in seeds]
    return overimputation_table(panel, hidden, cells)


def _coverage(truth: Floats, drawn: Floats, rank: int) -> float:
    """A truth tied with draws, as zeros are, is equally likely to take any place among them."""
    below, tied = (drawn < truth).sum(axis=0), (drawn == truth).sum(axis=0)
    inside = np.minimum(below + tied, len(drawn) - rank) - np.maximum(below, rank) + 1
    return float(np.mean(inside.clip(min=0) / (tied + 1)))


def _rmse(guess: Floats, truth: Floats) -> float:
    return float(np.sqrt(((guess - truth) ** 2).sum(axis=1).mean()))
