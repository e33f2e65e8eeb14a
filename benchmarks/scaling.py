"""
How cost grows, on simulated worlds: python -m benchmarks.scaling dyads|disputes|covariates

dyads       the demo's library on about ten times the dyad-years, by having more states
disputes    one tuned fit of each algorithm on ten times the disputes
covariates  the library of `latest` with 6 and with 50 country-year covariates
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.measuring import measured_run
from doe_dask import check_job, load_job
from doe_dask.ensemble.library import build_library
from doe_dask.ensemble.plans import event_pairs
from doe_dask.ensemble.tuning import fit_candidate
from doe_dask.features.scales import Scales
from doe_dask.features.terms import design_matrix
from doe_dask.features.world import World, yearly_totals
from doe_dask.impute.methods import impute_panel
from doe_dask.stages.session import read_inputs


def _row(job, overrides):
    settings = [part for key, value in overrides.items() for part in ("--set", f"{key}={value}")]
    _, peak, stages = measured_run(job, "--workers", 2, *settings)
    seconds = {f"{name} CPU s": stage["cpu_seconds"] for name, stage in stages.items()}
    dyad_years = check_job(job, overrides=overrides)["dyad_years"]
    return {"dyad-years": dyad_years, **seconds, "peak MB": peak}


def dyads(states=(200, 632)):
    return pd.DataFrame({n: _row("demo", {"simulation.states": n}) for n in states})


def _fit_seconds(n_disputes):
    study = read_inputs("demo", None, {"simulation.disputes": n_disputes}).study
    scales = Scales.from_study(study)
    panel = scales.panel(study)
    totals = yearly_totals(study.panel[scales.names].to_numpy(), panel.year)
    draw, gaps = impute_panel(panel, "state-space", 0), np.isnan(panel.values)
    world = World(scales, panel.ccode, panel.year, gaps, draw[None], totals[None], panel.year.min())
    y, seconds = study.events["outcome"].to_numpy(), {}
    for job in ("latest", "quick"):
        library = build_library(load_job(job), study)
        X = design_matrix(terms := library.terms["components_year"], event_pairs(study, world, 0))
        for candidate in {each.algorithm: each for each in library.candidates.values()}.values():
            if job == "quick" or candidate.algorithm == "kernel_logit":
                tuned = candidate.on(terms).learner(0), candidate.settings()
                for rows in (slice(150), slice(None)):  # the first loads the kernels
                    start, options = time.process_time(), {"n_classes": 3, "inner_folds": 3}
                    fit, _ = fit_candidate(*tuned, X[rows], y[rows], X[:0], seed=0, **options)
                seconds[candidate.algorithm] = np.nan if fit.error else time.process_time() - start
    return {"disputes": len(y), **seconds}


def disputes(counts=(2000, 20_000)):
    with threadpool_limits(1):
        return pd.DataFrame({n: _fit_seconds(n) for n in counts})


def covariates(counts=(6, 50), states=130):
    """About as many state-years and dyad-years as the real data, with 2% of each column missing."""
    world = f"simulation = {{ states = {states}, years = [1900, 2019], disputes = 1800 }}"
    rng, rows = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.toml")
        for count in counts:
            walks = rng.normal(size=(states, 120, count)).cumsum(axis=1).reshape(-1, count)
            keys = pd.MultiIndex.from_product([range(1, states + 1), range(1900, 2020)])
            table = pd.DataFrame(walks, keys.rename(["ccode", "year"])).add_prefix("x")
            table.mask(rng.random(table.shape) < 0.02).reset_index().to_parquet(
                f"{folder}/x.parquet"
            )
            lines = ["imputations = 2", "folds = 5", world, "[covariates.x]", "file = 'x.parquet'"]
            lines += ["unit = 'country-year'", *(f"columns.{name} = {{}}" for name in table)]
            job.write_text("\n".join(lines))
            rows[count] = _row(job, {})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    table = {"dyads": dyads, "disputes": disputes, "covariates": covariates}[sys.argv[1]]()
    print(table.assign(ratio=table.iloc[:, 1] / table.iloc[:, 0]).round(3).to_string())
