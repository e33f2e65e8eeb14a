"""
Accuracy and cost of the imputers on NMC 4.0: the figures of docs/imputation.md.

    python benchmarks/imputation.py DATA_DIR [--mask impute_mask.csv]
"""

import argparse
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from doe_dask.data.study import COMPONENTS, DyadColumn, Variable, dyad_keys
from doe_dask.impute.diagnostics import hide_cells, overimputation_table, without_cells
from doe_dask.impute.dyads import fit_dyad_imputer
from doe_dask.impute.methods import METHODS, impute_panel
from doe_dask.impute.panel import Panel

TABLE_5_THETAS = 2.0 ** np.array([-5, -7, -1, -3, -7, -8])
FRESH_SEEDS = (101, 102, 103, 104)


def read_panel(data_dir: Path) -> Panel:
    """NMC 4.0 on the paper's scales, which a mask and Amelia's figures for it assume."""
    table = pd.read_csv(data_dir / "NMC_v4_0.csv", na_values=[-9]).sort_values(["year", "ccode"])
    components = np.arcsinh(table[list(COMPONENTS)].to_numpy() * TABLE_5_THETAS)
    values = np.column_stack([components, np.log(table["cinc"])])
    variables = tuple(Variable(name) for name in (*COMPONENTS, "cinc"))
    return Panel(table["ccode"].to_numpy(), table["year"].to_numpy(), values, variables)


def read_mask(panel: Panel, path: Path) -> np.ndarray:
    """The cells named by a file with columns ccode, year and variable."""
    cells = pd.read_csv(path)
    index = pd.MultiIndex.from_arrays([panel.ccode, panel.year])
    rows = index.get_indexer(pd.MultiIndex.from_frame(cells[["ccode", "year"]]))
    hidden = np.zeros(panel.values.shape, dtype=bool)
    hidden[rows, pd.Index(COMPONENTS).get_indexer(cells["variable"])] = True
    return hidden


def measure(panel: Panel, hidden: np.ndarray, method: str, draws: int) -> dict[str, float]:
    """Errors and coverage, pooled over the hidden cells."""
    shown, start = without_cells(panel, hidden), time.process_time()
    cells = np.array([impute_panel(shown, method, seed)[hidden] for seed in range(draws)])
    seconds = (time.process_time() - start) / draws
    table = overimputation_table(panel, hidden, cells)
    share = table["cells"] / table["cells"].sum()
    return {
        "cells": hidden.sum(),
        "draw_rmse": np.sqrt(np.mean((cells - panel.values[hidden]) ** 2)),
        "mean_rmse": np.sqrt(share @ table["rmse"] ** 2),
        "interpolation": np.sqrt(share @ table["interpolation_rmse"] ** 2),
        "level": table["level"].iloc[0],
        "coverage": share @ table["coverage"],
        "least": table["coverage"].min(),
        "most": table["coverage"].max(),
        "cpu_s": seconds,
    }


def with_covariates(panel: Panel, count: int) -> Panel:
    """Simulated covariates with a tenth missing; every fifth has four levels."""
    rng = np.random.default_rng(0)
    steps = pd.DataFrame(rng.normal(size=(len(panel.year), count)))
    values = steps.groupby(panel.ccode).cumsum().to_numpy(copy=True)
    values[:, ::5] = np.digitize(values[:, ::5], [-5, 0, 5])
    values[rng.random(values.shape) < 0.1] = np.nan
    variables = tuple(
        Variable(f"x{i}") if i % 5 else Variable(f"x{i}", "categorical", levels=tuple("abcd"))
        for i in range(count)
    )
    return replace(
        panel, values=np.hstack([panel.values, values]), variables=panel.variables + variables
    )


def cost(panel: Panel, method: str) -> dict[str, float]:
    """CPU time of one imputation and, in a second one since tracing is slow, its peak memory."""
    start = time.process_time()
    impute_panel(panel, method, 0)
    seconds = time.process_time() - start
    tracemalloc.start()
    impute_panel(panel, method, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"cpu_s": seconds, "peak_mb": peak / 1e6}


def dyad_cost(panel: Panel) -> dict[str, float]:
    """Fit and fill a simulated directed covariate over all dyad-years, half of them gaps."""
    panel = replace(panel, values=impute_panel(panel, "state-space", 0))
    rows = pd.DataFrame({"year": panel.year, "row": np.arange(len(panel.year))})
    pairs = rows.merge(rows, on="year").query("row_x != row_y")
    a, b, year = (pairs[name].to_numpy() for name in ("row_x", "row_y", "year"))
    keys = np.sort(dyad_keys(panel.ccode[a], panel.ccode[b], year))[::2].copy()
    values = np.random.default_rng(0).lognormal(size=len(keys))
    column = DyadColumn(Variable("trade"), True, keys, values, np.nan, year.min(), year.max())
    start = time.process_time()
    imputer = fit_dyad_imputer(column, panel, 0)
    fitted = time.process_time()
    imputer.fill(column, panel.ccode[a], panel.ccode[b], year, panel.values[a], panel.values[b])
    return {"rows": len(a), "fit_cpu_s": fitted - start, "fill_cpu_s": time.process_time() - fitted}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--mask", type=Path)
    parser.add_argument("--draws", type=int, default=39)
    options = parser.parse_args()
    panel = read_panel(options.data_dir)
    masks = {options.mask.name: read_mask(panel, options.mask)} if options.mask else {}
    is_component = np.arange(len(panel.variables)) < len(COMPONENTS)
    masks |= {f"seed {seed}": hide_cells(panel, seed) & is_component for seed in FRESH_SEEDS}
    accuracy = {
        (name, method): measure(panel, hidden, method, options.draws)
        for name, hidden in masks.items()
        for method in METHODS
    }
    costs = {
        (f"{count} covariates", method): cost(with_covariates(panel, count), method)
        for count in (0, 6, 50)
        for method in METHODS
    }
    for results in (accuracy, costs, {"dyadic": dyad_cost(panel)}):
        print(pd.DataFrame(results).T.round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
