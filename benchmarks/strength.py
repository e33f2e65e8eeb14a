"""
Is strength a sound index? python -m benchmarks.strength RUN

RUN is a run folder on real data. majors2016.csv and TRIANGLE.DTA are read from the folder DOE_DATA.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

from benchmarks.published_models import ONSET
from doe_dask import open_run
from doe_dask.data.study import COMPONENTS
from doe_dask.ensemble.cases import Cases
from doe_dask.ensemble.questions import chances
from doe_dask.scores.what_if import StoredModels
from doe_dask.store.strengths import explained_share, rate_states


def from_scores(scores):
    """A year's strengths by state, from its rows of directed scores."""
    grids = [
        scores.pivot(index="ccode_a", columns="ccode_b", values=name)
        for name in ("pr_win_a", "pr_win_b")
    ]
    return pd.Series(rate_states(*(grid.to_numpy() for grid in grids)).strength, grids[0].index)


def moved_by_newcomers(run, year):
    """The number of states that joined, and the most that dropping them moves another."""
    strengths = run.strengths().set_index(["year", "ccode"])["strength"]
    old = strengths[year].index.intersection(strengths[year - 1].index)
    scores = run.scores(directed=True, years=[year])
    without = from_scores(scores[scores["ccode_a"].isin(old) & scores["ccode_b"].isin(old)])
    return len(strengths[year]) - len(old), (without - strengths[year][old]).abs().max()


def top_places(values, majors):
    """The share of major powers among the k highest `value`s of each year that has k of them."""
    spells = values.merge(majors, on="ccode").query("styear <= year <= endyear")
    is_major = values.set_index(["ccode", "year"]).index.isin(
        spells.set_index(["ccode", "year"]).index
    )
    places = pd.Series(is_major, values.index).groupby(values["year"]).transform("sum")
    rank = values.groupby("year")["value"].rank(ascending=False, method="first")
    return is_major[rank <= places].mean()


def _all_pairs(run, year):
    [(_, scorer)] = StoredModels(run).by_era(np.array([year]))
    ccode = scorer.world.ccode[scorer.world.year == year]
    pairs = np.array([(a, b) for a in ccode for b in ccode if a != b])
    return scorer, ccode, Cases.of_states(scorer.world, np.full(len(pairs), year), pairs)


def _rated(probabilities, outcomes, n):
    grids = np.ones((2, n, n))
    grids[:, ~np.eye(n, dtype=bool)] = chances(probabilities, outcomes)
    return rate_states(*grids).strength


def gains_from_doubling(run, year, count, seed=0):
    """What a state's strength gains when one of its capabilities doubles, in random trials."""
    scorer, ccode, cases = _all_pairs(run, year)
    world, outcomes, rng = scorer.world, scorer.model.outcomes, np.random.default_rng(seed)
    stored = scorer.probabilities(cases)
    before, gains = _rated(stored, outcomes, len(ccode)), []
    for i, j in rng.integers([len(ccode), len(COMPONENTS)], size=(count, 2)):
        own = (cases.ccodes == ccode[i]).any(axis=1)
        changed, after = cases[own], stored.copy()
        most = world.scales.invert(world.draws[:, world.find(ccode[i], year)])[:, j].max()
        changed.states[changed.ccodes == ccode[i], j] = max(2 * most, 1)
        after[own] = scorer.probabilities(changed)
        gains.append((_rated(after, outcomes, len(ccode)) - before)[i])
    return np.array(gains)


def moved_by_holding_out(run, year):
    """The most that a strength differs from that of the fits to all the disputes."""
    scorer, ccode, cases = _all_pairs(run, year)
    unnamed = replace(cases, ccodes=0 * cases.ccodes)  # so none is held out
    full = _rated(scorer.probabilities(unnamed), scorer.model.outcomes, len(ccode))
    return np.abs(full - run.strengths().query("year == @year")["strength"]).max()


def onset_aics(run, cinc, table):
    """Russett and Oneal's model of onset, with each way to measure power, on the same rows."""
    states = run.strengths().merge(cinc.assign(log_cinc=np.log(cinc["value"])))
    for side in "ab":
        table = table.merge(
            states.set_index(["ccode", "year"]).add_suffix(f"_{side}"),
            left_on=[f"state{side}", "year"],
            right_index=True,
        )
    terms = {
        "the capability ratio": "lcaprat2",
        "the difference of the strengths": "np.abs(strength_a - strength_b)",
        "both strengths": "pmin(strength_a, strength_b) + pmax(strength_a, strength_b)",
        "both log CINCs": "pmin(log_cinc_a, log_cinc_b) + pmax(log_cinc_a, log_cinc_b)",
    }
    table = table.dropna(subset="lcaprat2")
    base = " ".join(ONSET.split())
    for name, term in terms.items():
        formula = f"{base} + {term}".replace("pmin", "np.minimum").replace("pmax", "np.maximum")
        fit = smf.logit(formula, table).fit(disp=0)
        yield f"AIC of onset with {name} (N {fit.nobs:,.0f})", f"{fit.aic:.1f}"


def measure(run, data):
    majors = pd.read_csv(data / "majors2016.csv")
    cinc = run.table("scoring_imputations.parquet").groupby(["ccode", "year"])["cinc"].mean()
    cinc = cinc.reset_index(name="value")
    strengths = run.strengths().rename(columns={"strength": "value"})
    yield "explained (at least 98%)", f"{explained_share(run):.2%}"
    yield "major powers in top places (at least 80%)", f"{top_places(strengths, majors):.1%}"
    yield "  by CINC", f"{top_places(cinc, majors):.1%}"
    gains = np.concatenate([gains_from_doubling(run, year, 20) for year in (1830, 1900, 1940)])
    yield f"of {len(gains)} doublings, those that lower a strength (none)", (gains < -1e-9).sum()
    joined, moved = moved_by_newcomers(run, 1960)
    yield f"most moved by the {joined} states of 1960 (under 0.02)", f"{moved:.4f}"
    moved = max(moved_by_holding_out(run, year) for year in (1830, 1900, 1940, 1985))
    yield "most moved by holding out, in 1830, 1900, 1940 and 1985", f"{moved:.4f}"
    yield from onset_aics(run, cinc, pd.read_stata(data / "TRIANGLE.DTA"))


if __name__ == "__main__":
    for name, value in measure(open_run(sys.argv[1]), Path(os.environ["DOE_DATA"])):
        print(f"{name}: {value}")
