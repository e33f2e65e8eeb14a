"""
How far projected DOE scores lie from those computed on the real data, five years later.

For each origin the job runs on what was known then: capabilities up to that year, and the outcomes
of the disputes that had ended. The same fitted ensemble then scores the real capabilities.

    python -m benchmarks.projection --data DIR
"""

import argparse
import json
import os
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client

import doe_dask
from benchmarks.measuring import default_job, many_small_runs
from doe_dask.data.load import read_panel
from doe_dask.data.tables import read_table
from doe_dask.ensemble.year_scores import score_years
from doe_dask.features.world import World, yearly_totals
from doe_dask.job.input_schema import Data
from doe_dask.job.schema import Scoring
from doe_dask.store import layout
from doe_dask.store.codec import unpack
from doe_dask.store.run import Run

HORIZON = 5
PAIR = ["ccode_a", "ccode_b"]


def write_known(data: Path, folder: Path, origin: int) -> None:
    names = Data()
    capabilities = pd.read_csv(data / names.capabilities).drop(columns="version", errors="ignore")
    capabilities[capabilities["year"] <= origin].to_csv(folder / names.capabilities, index=False)
    begun = {
        name: pd.read_csv(data / name).query(f"styear <= {origin}")
        for name in (names.disputes, names.participants)
    }
    in_both = set.intersection(*(set(table["dispnum"]) for table in begun.values()))
    for name, table in begun.items():
        if name == names.disputes:
            table["outcome"] = table["outcome"].mask(table["endyear"] > origin, -9)
        table["endyear"] = table["endyear"].clip(upper=origin)
        table[table["dispnum"].isin(in_both)].to_csv(folder / name, index=False)


def run_at(origin: int, paths: int, data: Path, folder: Path, client: Client) -> Run:
    write_known(data, folder, origin)
    scoring = {"years": [origin, origin + HORIZON], "project": True, "paths": paths}
    job = default_job(imputations=1, folds=5, scoring=scoring)
    return doe_dask.run_job(job, folder / "run", data=folder, cluster=client, replace=True)


def scores_on(run: Run, states: pd.DataFrame, year: int) -> pd.DataFrame:
    """The run's ensemble on those of `states` that have no gap, as if the year were `year`."""
    load = cache(lambda name: unpack(run.read(layout.model_path(name))))
    model = load(json.loads(run.read(layout.MODEL_INDEX))[0]["model"])
    world: World = load(model.world)
    raw = states[world.scales.names].to_numpy(float)
    values, years = world.scales.apply(raw), np.full(len(raw), year)
    whole = ~np.isnan(values).any(axis=1)
    world = replace(
        world,
        ccode=states["ccode"].to_numpy()[whole],
        year=years[whole],
        gaps=np.isnan(values[whole]),
        draws=values[None, whole],
        totals=yearly_totals(raw, years)[None],
        first_year=year,
    )
    scores = score_years(model, load, world, [year])[0][0]
    index = pd.MultiIndex.from_product([scores.ccode] * 2, names=PAIR)
    columns = [f"pr_{name}" for name in model.outcomes.classes]
    return pd.DataFrame(scores.probabilities.reshape(len(index), -1), index, columns)


def errors_at(run: Run, panel: pd.DataFrame, origin: int) -> pd.DataFrame:
    target, by_year = origin + HORIZON, panel.groupby("year")
    real = scores_on(run, by_year.get_group(target), target)
    stored = run.scores(directed=True).set_index(["year", *PAIR])[real.columns]
    forecasts = {
        "projected": stored.loc[target],
        "last scores": stored.loc[origin],
        "last capabilities": scores_on(run, by_year.get_group(origin), target),
    }
    errors = pd.concat({name: own - real for name, own in forecasts.items()}, axis=1).dropna()
    summary = [
        (origin, name, len(errors), own.abs().mean(axis=None), (own**2).mean(axis=None) ** 0.5)
        for name, own in ((name, errors[name]) for name in forecasts)
    ]
    return pd.DataFrame(summary, columns=["origin", "method", "dyads", "mae", "rmse"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("DOE_DATA"))
    parser.add_argument("--origins", type=int, nargs="+", default=range(1965, 2016, 10))
    parser.add_argument("--paths", type=int, default=Scoring().paths)
    options = parser.parse_args()
    panel = read_panel(read_table(str(options.data / Data().capabilities)))
    with tempfile.TemporaryDirectory() as folder, many_small_runs() as client:
        table = pd.concat(
            errors_at(
                run_at(origin, options.paths, options.data, Path(folder), client), panel, origin
            )
            for origin in options.origins
        )
    wide = table.pivot(index=["origin", "dyads"], columns="method", values=["mae", "rmse"])
    print(wide.round(4).to_string())
    print(table.groupby("method")[["mae", "rmse"]].mean().round(4).to_string())


if __name__ == "__main__":
    main()
