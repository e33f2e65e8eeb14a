"""Worlds in which one covariate, and nothing else, decides who wins."""

import numpy as np
import pandas as pd
import pytest

from doe_dask import InputError, check_job, open_run, score_table
from tests.stages.conftest import ALGORITHMS

SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]
STATES, YEARS = np.arange(1, 31), np.arange(1950, 2000)
NOISE = np.random.default_rng(0).normal(size=(31, 31, 50))
TREES = {
    "candidates.knn": False,
    "candidates.xgboost": {"grid": {"n_rounds": [40]}},
    "imputations": 1,
    "scoring.imputations": 2,
}


def cross(**columns):
    return pd.MultiIndex.from_product(columns.values(), names=list(columns)).to_frame(index=False)


def dyads(**more):
    return cross(ccode_a=STATES, ccode_b=STATES, **more).query("ccode_a != ccode_b")


def spells(table):
    return table.assign(start=table["year"], end=table["year"] + 9).drop(columns="year")


def of_state(a, b, year):
    return NOISE[a, 0, year - 1950]


def of_dyad(a, b, year):
    return NOISE[a, b, year - 1950]


def either_order(value):
    return lambda a, b, year: value(np.minimum(a, b), np.maximum(a, b), year)


def static(value):
    return lambda a, b, year: value(a, b, 0 * year + 1950)


def by_decade(value):
    return lambda a, b, year: value(a, b, year // 10 * 10)


UNITS = {
    "country-year": of_state,
    "country": static(of_state),
    "country-spell": by_decade(of_state),
    "directed-dyad-year": of_dyad,
    "undirected-dyad-year": either_order(of_dyad),
    "directed-dyad": static(of_dyad),
    "undirected-dyad": static(either_order(of_dyad)),
    "directed-dyad-spell": by_decade(of_dyad),
}
KINDS = {
    "numeric": lambda x: x,
    "binary": lambda x: (x > 0).astype(int),
    "categorical": lambda x: np.where(x > 0, "middle", np.where(x < -0.7, "above", "zenith")),
}


def covariate_table(unit, kind):
    time = unit.split("-")[-1]
    years = {"year": YEARS, "spell": YEARS[::10]}.get(time, YEARS[:1])
    table = dyads(year=years) if "dyad" in unit else cross(ccode_a=STATES, ccode_b=[0], year=years)
    if unit.startswith("undirected"):
        table = table.query("ccode_a < ccode_b")
    table = table.assign(x=KINDS[kind](UNITS[unit](*table.to_numpy().T)))
    if "dyad" not in unit:
        table = table.drop(columns="ccode_b").rename(columns={"ccode_a": "ccode"})
    return (
        table
        if time == "year"
        else spells(table)
        if time == "spell"
        else table.drop(columns="year")
    )


def favours_a(unit, rows):
    return UNITS[unit](*rows[["ccode_a", "ccode_b", "year"]].to_numpy().T) > 0


@pytest.fixture
def world(tmp_path, with_events, demo_study):
    def overrides(unit, kind="numeric", edit=lambda table: table, **column):
        edit(covariate_table(unit, kind)).to_csv(tmp_path / "x.csv", index=False)
        events = demo_study.events
        stalls = np.random.default_rng(1).random(len(events)) < 0.1
        outcomes = np.where(stalls, 1, 2 * favours_a(unit, events))
        columns = {"x": {"type": kind, **column}}
        table = {"file": str(tmp_path / "x.csv"), "unit": unit, "columns": columns}
        return TREES | with_events(outcomes) | {"covariates.mine": table}

    return overrides


def agreement(unit, scores):
    return ((scores["pr_win_a"] > scores["pr_win_b"]) == favours_a(unit, scores)).mean()


@pytest.mark.parametrize(
    ("unit", "kind"),
    [
        *((unit, "numeric") for unit in UNITS),
        ("country-year", "categorical"),
        ("country-year", "binary"),
        ("directed-dyad-year", "categorical"),
    ],
)
def test_the_ensemble_finds_the_covariate(run_cheaply, world, unit, kind):
    scores = run_cheaply(world(unit, kind)).scores(directed=True)
    assert agreement(unit, scores) > 0.95


def test_a_directed_table_with_its_sides_swapped_explains_nothing(run_cheaply, world):
    overrides = world("directed-dyad-year")
    overrides["covariates.mine"]["keys"] = {"ccode_a": "ccode_b", "ccode_b": "ccode_a"}
    assert agreement("directed-dyad-year", run_cheaply(overrides).scores(directed=True)) < 0.6


@pytest.mark.parametrize("unit", ["country-year", "directed-dyad-year"])
@pytest.mark.parametrize("kind", ["numeric", "binary"])
def test_with_gaps_the_grid_still_equals_the_rows(run_cheaply, world, tmp_path, unit, kind):
    def thinned(table):
        rng = np.random.default_rng(2)
        if kind == "binary":  # sparse, so that most cells stay on the grid
            table = table.assign(x=table["x"] * (rng.random(len(table)) < 0.4))
        return table.assign(x=table["x"].mask(rng.random(len(table)) < 0.1))

    run = run_cheaply(world(unit, kind, thinned))
    scores = run.scores(directed=True)
    scores[["ccode_a", "ccode_b", "year"]].to_csv(tmp_path / "rows.csv", index=False)
    by_row = score_table(run, tmp_path / "rows.csv").scores
    np.testing.assert_allclose(by_row[SCORES], scores[SCORES], atol=1e-5)
    np.testing.assert_array_equal(by_row["imputed"], scores["imputed"])
    assert (scores["sd_win_a"].notna() == scores["imputed"]).all()


def test_undirected_rows_read_a_directed_covariate_both_ways(run_cheaply, world, tmp_path):
    run = run_cheaply(world("directed-dyad-year"))
    stored = run.scores(directed=False).sample(300, random_state=0)
    rows = stored[["ccode_a", "ccode_b", "year"]]
    rows.to_csv(tmp_path / "rows.csv", index=False)
    scores = score_table(run, tmp_path / "rows.csv", directed=False).scores
    np.testing.assert_allclose(scores[SCORES], stored[SCORES], atol=1e-5)
    rows.assign(x=1).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="gives x, which may differ when B initiates"):
        score_table(run, tmp_path / "rows.csv", directed=False)


def test_a_declared_feature_set(run_cheaply, world):
    declared = {"columns": ["x"], "sides": ["b"], "ratios": ["milex"], "differences": ["tpop"]}
    only = {f"candidates.{name}.features": ["mine"] for name in ("ordered_logit", "xgboost")}
    run = run_cheaply(world("country-year") | {"features.mine": declared} | only)
    assert agreement("country-year", run.scores(directed=True)) < 0.6  # A's value is withheld


def test_a_covariate_that_no_candidate_uses_is_an_error(world, cheap):
    unused = {"candidates.ordered_logit": False, "candidates.xgboost": False}
    with pytest.raises(InputError, match="no candidate uses the covariate 'x'"):
        check_job(ALGORITHMS, overrides=cheap | world("country-year") | unused)


def test_rows_beyond_a_covariate_are_refused_not_invented(run_cheaply, world, tmp_path, demo_study):
    overrides = world("country-year", edit=lambda table: table.query("year <= 1990"))
    limits = {"data.years": [1950, 1990], "scoring.universe": False, "scoring.years": [1950, 1999]}
    run = run_cheaply(overrides | limits)
    late = demo_study.events.query("year > 1990")[["ccode_a", "ccode_b", "year"]]
    late.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match=r"row 2.*outside the years of x, 1950 to 1990"):
        score_table(run, tmp_path / "rows.csv")
    late.assign(x_a=2, x_b=0).to_csv(tmp_path / "rows.csv", index=False)
    assert score_table(run, tmp_path / "rows.csv").scores["pr_win_a"].min() > 0.5


BINARY_JOB = """
imputations = 1
folds = 3
simulation = {}
scoring.years = [1980, 1981]
events = { file = "events.csv", outcome = "escalated", swaps = [] }

[candidates.boosting]
algorithm = "sklearn.ensemble.HistGradientBoostingClassifier"
features = ["components"]
params = { max_iter = 15 }
grid = { max_depth = [1, 2] }

[candidates.margin]
algorithm = "sklearn.svm.SVC"
features = ["components"]
standardise = true

[candidates.bayes]
algorithm = "sklearn.naive_bayes.GaussianNB"
features = ["components"]
"""


def test_a_binary_outcome_and_imported_estimators_from_toml_alone(tmp_path, client, demo_study):
    from doe_dask import run_job

    events = demo_study.events[["ccode_a", "ccode_b", "year"]]
    people = demo_study.panel.groupby("ccode")["tpop"].mean()
    large = events["ccode_a"].map(people) > people.median()
    events.assign(escalated=np.where(large, "yes", "no")).to_csv(
        tmp_path / "events.csv", index=False
    )
    (tmp_path / "job.toml").write_text(BINARY_JOB)
    run = run_job(tmp_path / "job.toml", tmp_path / "run", cluster=client)
    assert run.table("failures.csv").empty

    rows = run.scores(directed=True)
    rows[["ccode_a", "ccode_b", "year"]].to_csv(tmp_path / "rows.csv", index=False)
    scores = score_table(open_run(tmp_path / "run"), tmp_path / "rows.csv").scores
    np.testing.assert_allclose(scores[["pr_no", "pr_yes"]], rows[["pr_no", "pr_yes"]], atol=1e-9)
    assert (
        (scores["pr_yes"] > 0.5) == (rows["ccode_a"].map(people) > people.median())
    ).mean() > 0.9


def test_a_logged_dyadic_covariate_and_a_hypothetical_value_of_it(run_cheaply, world, tmp_path):
    def positive(table):
        return table.assign(x=np.exp(table["x"]))

    run = run_cheaply(world("undirected-dyad", edit=positive, transform="log"))
    scores = run.scores(directed=True)
    assert agreement("undirected-dyad", scores) > 0.95
    scores[["ccode_a", "ccode_b", "year"]].assign(x=5).to_csv(tmp_path / "rows.csv", index=False)
    result = score_table(run, tmp_path / "rows.csv")
    assert result.given == {"x": len(scores)}
    assert result.scores["pr_win_a"].min() > 0.5


@pytest.mark.parametrize(
    ("kept", "column", "message"),
    [
        ("year % 7 == 4", {"absent": 0}, "no row at all in 42 year"),
        ("year >= 1970 or ccode == 1", {}, "covers 'x' from 1970"),
    ],
)
def test_years_that_a_table_hardly_covers_are_not_invented(world, kept, column, message):
    overrides = world("country-year", edit=lambda table: table.query(kept), **column)
    with pytest.raises(InputError, match=message):
        check_job(ALGORITHMS, overrides=overrides)
