"""
Do a run's scores behave as a measure of power should? python -m benchmarks.validity RUN

RUN is a run of `latest`. COW's MID 5.0 and Inter-StateWarData_v4.0.csv are read from DOE_DATA.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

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


def _contests(members):
    """From a row for each state in a contest, with its `year`, `is_a` and `a_won`."""
    sides = members.groupby(["contest", "is_a"])["ccode"].agg(lambda codes: sorted(set(codes)))
    about = members.groupby("contest")[["year", "a_won"]].first()
    return about.join(sides.unstack().rename(columns={True: "a", False: "b"})).dropna()


def wars(data):
    """Those that one side won, between the states that fought from the war's first year."""
    rows = pd.read_csv(data / "Inter-StateWarData_v4.0.csv").query("Outcome in (1, 2)")
    rows = rows[rows["StartYear1"] == rows.groupby("WarNum")["StartYear1"].transform("min")]
    first = rows.query("Initiator == 1").groupby("WarNum")[["Side", "Outcome"]].first()
    rows = rows.join(first.add_suffix("_a"), on="WarNum", how="inner")
    rows = rows.assign(is_a=rows["Side"] == rows["Side_a"], a_won=rows["Outcome_a"] == 1)
    return _contests(rows.rename(columns={"WarNum": "contest", "StartYear1": "year"}))


def multilateral_disputes(data):
    """Decided, and with more than two states. The sides are those of the first year."""
    disputes = pd.read_csv(data / "MIDA 5.0.csv").query("1 <= outcome <= 4").set_index("dispnum")
    rows = pd.read_csv(data / "MIDB 5.0.csv").join(disputes.add_suffix("_all"), "dispnum", "inner")
    rows = rows[rows.groupby("dispnum")["ccode"].transform("nunique") > 2]
    rows = rows.query("styear == styear_all").rename(
        columns={"dispnum": "contest", "styear": "year"}
    )
    return _contests(rows.assign(is_a=rows["sidea"] == 1, a_won=rows["outcome_all"].isin([1, 4])))


def naming_the_winner(run, contests, resamples=1000):
    """AUCs for summed sides and for their largest states, with errors from resampled contests."""
    cinc = run.table("scoring_imputations.parquet").groupby(["ccode", "year"])["cinc"].mean()
    sides = {
        side: [
            sorted((c for c in codes if (c, year) in cinc), key=lambda c: -cinc[c, year])
            for codes, year in zip(contests[side], contests["year"], strict=True)
        ]
        for side in "ab"
    }
    contests = contests.assign(**sides)
    contests = contests[[bool(a and b and not {*a} & {*b}) for a, b in contests[["a", "b"]].values]]
    won, year = contests["a_won"].to_numpy(bool), contests["year"].to_numpy()
    for how, most in (("summed", None), ("largest", 1)):
        rows, power = {"year": year}, {}
        for side in "ab":
            members = [codes[:most] for codes in contests[side]]
            rows[f"ccode_{side}"] = ["+".join(map(str, codes)) for codes in members]
            power[side] = np.array(
                [sum(cinc[c, t] for c in m) for m, t in zip(members, year, strict=True)]
            )
        doe, ratio = if_decided(run, pd.DataFrame(rows)), power["a"] / (power["a"] + power["b"])
        picks = np.random.default_rng(0).integers(len(won), size=(resamples, len(won)))
        gaps = [roc_auc_score(won[at], doe[at]) - roc_auc_score(won[at], ratio[at]) for at in picks]
        yield {
            "sides": how,
            "n": len(won),
            "AUC DOE": roc_auc_score(won, doe),
            "AUC CINC": roc_auc_score(won, ratio),
            "se of gap": np.std(gaps),
            "right DOE": ((doe > 0.5) == won).mean(),
            "right CINC": ((ratio > 0.5) == won).mean(),
            "A won": won.mean(),
        }


def explained_by_year(run):
    """For each column, the share of its variance that lies between years."""
    scores = run.scores(directed=True)
    scores["pr_win_a_if_decided"] = scores["pr_win_a"] / (scores["pr_win_a"] + scores["pr_win_b"])
    columns = scores.filter(regex="^pr_").assign(log_pr_win_a=np.log(scores["pr_win_a"]))
    return columns.groupby(scores["year"]).transform("mean").var() / columns.var()


def wars_in_sample(run, data):
    became_wars = pd.read_csv(data / "MIDA 5.0.csv").query("hostlev == 5")["dispnum"]
    return int(became_wars.isin(run.table("events.parquet")["event"]).sum()), len(became_wars)


if __name__ == "__main__":
    run, data = open_run(sys.argv[1]), Path(os.environ["DOE_DATA"])
    print("{:,} of {:,} what-ifs go the wrong way".format(*wrong_way_what_ifs(run)))
    for contests in (wars, multilateral_disputes):
        table = pd.DataFrame(naming_the_winner(run, contests(data)))
        print(contests.__name__, table.round(3).to_string(index=False), sep="\n")
    print("Explained by the year", explained_by_year(run).round(3).to_string(), sep="\n")
    print(
        "The sample holds {} of the {} disputes that became wars".format(*wars_in_sample(run, data))
    )
    print(f"{(run.scores(directed=True)['distance'] > 1).mean():.1%} of dyad-years are far")
