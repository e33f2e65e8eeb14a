"""
Do a run's scores behave as a measure of power should? python -m benchmarks.validity RUN

RUN is a run of `latest`. COW's MID 5.0 is read from DOE_DATA.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from doe_dask import open_run, score_table
from doe_dask.data.study import COMPONENTS

KEYS = ["ccode_a", "ccode_b", "year"]


def if_decided(run, rows):
    with tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(f"{folder}/rows.parquet", index=False)
        scores = score_table(run, f"{folder}/rows.parquet").scores
    return (scores["pr_win_a"] / (scores["pr_win_a"] + scores["pr_win_b"])).to_numpy()


def wrong_way_what_ifs(run, count=10_000):
    """Each multiplies a random set of one side's components by factors from 1 to 100."""
    rng = np.random.default_rng(0)
    rows = run.scores(directed=True)[KEYS].sample(count, random_state=rng).reset_index(drop=True)
    amounts = run.table("scoring_imputations.parquet").groupby(["ccode", "year"]).first()
    for side in "ab":
        of_side = amounts.loc[pd.MultiIndex.from_frame(rows[[f"ccode_{side}", "year"]])]
        rows[[f"{name}_{side}" for name in COMPONENTS]] = of_side[list(COMPONENTS)].to_numpy()
    more, helps_a = rows.copy(), rng.random(count) < 0.5
    chosen = rng.random((count, 6)) < 0.3
    chosen[np.arange(count), rng.integers(6, size=count)] = True
    for side, is_helped in (("a", helps_a), ("b", ~helps_a)):
        factors = np.where(chosen & is_helped[:, None], 10 ** rng.uniform(0, 2, (count, 6)), 1)
        more[[f"{name}_{side}" for name in COMPONENTS]] *= factors
    gain = (if_decided(run, more) - if_decided(run, rows)) * np.where(helps_a, 1, -1)
    return int((gain < -1e-12).sum()), count


def explained_by_year(run):
    """For each column, the share of its variance that lies between years."""
    scores = run.scores(directed=True)
    columns = scores.filter(regex="^pr_").assign(log_pr_win_a=np.log(scores["pr_win_a"]))
    return columns.groupby(scores["year"]).transform("mean").var() / columns.var()


def wars_in_sample(run, data):
    became_wars = pd.read_csv(data / "MIDA 5.0.csv").query("hostlev == 5")["dispnum"]
    return int(became_wars.isin(run.table("events.parquet")["event"]).sum()), len(became_wars)


if __name__ == "__main__":
    run, data = open_run(sys.argv[1]), Path(os.environ["DOE_DATA"])
    print("{:,} of {:,} what-ifs go the wrong way".format(*wrong_way_what_ifs(run)))
    print("Explained by the year", explained_by_year(run).round(3).to_string(), sep="\n")
    print(
        "The sample holds {} of the {} disputes that became wars".format(*wars_in_sample(run, data))
    )
    print(f"{(run.scores(directed=True)['distance'] > 1).mean():.1%} of dyad-years are far")
