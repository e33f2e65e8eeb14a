"""What the page concludes, as a browser draws it, and that it changes when the numbers do."""

import copy
import io
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

from doe_dask import check_job
from doe_dask.cli.summaries import check_summary, importance_summary, run_summary
from doe_dask.ensemble.folds import event_dyads
from doe_dask.job.schema import PastOnly
from doe_dask.report.sections import SECTIONS
from doe_dask.stages.session import read_inputs
from doe_dask.store import layout
from doe_dask.store.layout import TableName
from doe_dask.validation.verdicts import clear_leader

pytestmark = pytest.mark.slow

CHANCES = ["pr_win_a", "pr_stalemate", "pr_win_b"]


def altered(run, job=None, **tables):
    """The run with other tables, named without their endings, and with changes to its job."""
    paths = {path.split("/")[1].split(".")[0]: path for path in run.files if "tables/" in path}
    contents = {}
    for name, table in tables.items():
        path, buffer = paths.get(name) or layout.table_path(TableName[name.upper()]), io.BytesIO()
        (table.to_csv if path.endswith(".csv") else table.to_parquet)(buffer, index=False)
        contents[path] = buffer.getvalue()
    other = copy.copy(run)
    other.files = run.files | contents
    other.read = lambda path: contents.get(path) or run.read(path)
    other.manifest = run.manifest.model_copy(update={"job": run.job.model_copy(update=job)})
    return other


def changed(run, name, where, **values):
    table = run.table(name)
    table.loc[table.eval(where), list(values)] = list(values.values())
    return table


@pytest.fixture
def drawn(reader, show):
    """Shows a section, and gives the text of its first block, which must be a finding."""

    def drawn(run, section):
        show(reader, *SECTIONS[section](run).blocks)
        return reader.find("h2 + .finding").text

    return drawn


def cautions(reader):
    return " ".join(reader.each(".caution"))


def rows(reader):
    return reader.each("tbody tr", "[...element.cells].map(cell => cell.textContent)")


@pytest.mark.parametrize("name", ["demo_run", "awkward_run", "tested_run"])
def test_each_section_opens_with_its_finding(reader, request, name):
    reader.open(request.getfixturevalue(name))
    opened = dict(reader.each("section", "[element.id, element.children[1].className]"))
    assert len(opened) > 5
    unopened = {key for key, kind in opened.items() if "finding" not in kind}
    assert unopened <= {"explorer", "strength"}  # these open with the reader's own choice


def test_the_summarys_figures_and_gain_are_those_of_statsmodels(reader, drawn, demo_run):
    finding = drawn(demo_run, "headline")
    shown = dict(reader.each(".stats div", "[1, 0].map(k => element.children[k].textContent)"))
    board = demo_run.table("leaderboard.csv").set_index("candidate")
    prl, loss = board["prl"], board["cv_loss"]
    assert shown["DOE scores"] == f"{prl['super_learner_corrected']:.1%}"
    assert shown["Year only"] == f"{prl['year_only']:.1%}"
    assert shown["CINC and the year"] == f"{prl['period_and_cinc'] + prl['cinc_contest']:.1%}"
    assert f"reached {prl['super_learner']:.1%}, which is optimistic" in reader.find("main").text

    table, events = demo_run.table("out_of_fold.parquet"), demo_run.table("events.parquet")
    table["loss"] = [-np.log(row[f"pr_{row['outcome']}"]) for row in table.to_dict("records")]
    losses = table.pivot_table("loss", "event", "candidate")
    bias = loss["super_learner_corrected"] - loss["super_learner"]
    gains = 100 * (losses["year_only"] - losses["super_learner"] - bias) / loss["null_model"]
    clusters = {"use_t": True, "cov_type": "cluster", "cov_kwds": {"groups": event_dyads(events)}}
    low, high = sm.OLS(gains.to_numpy(), np.ones(len(gains))).fit(**clusters).conf_int()[0]
    assert finding.startswith("Clear gain.")
    said = f"year alone is {gains.mean():.1f} points (95% interval {low:.1f} to {high:.1f})"
    assert said in reader.find("main li").text

    won = table[table["outcome"] != "stalemate"]
    won = won.assign(loss=won["loss"] + np.log(1 - won["pr_stalemate"]))
    won = won.pivot_table("loss", "event", "candidate")
    gain = (won["cinc_contest"] - won["super_learner"]).mean()
    assert re.search(f"who won the {len(won)} .* is {gain:.4f} ", reader.each("main li")[-1])

    cinc = demo_run.table("imputations.parquet").query("imputation == 1")
    cinc = cinc.set_index(["ccode", "year"])["cinc"]
    a, b = (cinc[list(zip(events[f"ccode_{s}"], events["year"], strict=True))].array for s in "ab")
    x = np.log(np.asarray(a / (a + b)))[:, None]
    y = events["outcome"].map({"win_b": 0, "stalemate": 1, "win_a": 2}).to_numpy()
    fold = table.query("imputation == 1 and candidate == 'null_model'")["fold"].to_numpy()
    total = 0
    for at in (fold == k for k in set(fold)):
        fit = OrderedModel(y[~at], x[~at], distr="logit").fit(method="bfgs", disp=False)
        total -= np.log(fit.predict(x[at])[np.arange(at.sum()), y[at]]).sum()
    assert shown["CINC alone, as a ratio"] == f"{1 - total / len(y) / loss['null_model']:z.1%}"


@pytest.mark.parametrize(
    ("more", "word"), [(0.11, "No clear gain over the year."), (0.3, "Worse than the year.")]
)
def test_the_gain_flips_with_the_loss(reader, drawn, demo_run, more, word):
    board = demo_run.table("leaderboard.csv")
    board.loc[board["candidate"] == "super_learner_corrected", "cv_loss"] += more
    assert drawn(altered(demo_run, leaderboard=board), "headline").startswith(word)
    assert not reader.each(".finding.passed")


def test_a_nested_gain_must_be_clear_over_every_model_of_the_year(reader, drawn, tested_run):
    table = tested_run.table("evaluation.csv").assign(ensemble_gain=0.05, ensemble_gain_se=0.01)
    for section in ("headline", "evaluation"):
        assert drawn(altered(tested_run, evaluation=table), section).startswith("Clear gain.")
    table.loc[table.eval("model == 'null_model' and scheme == 'dyad'"), "ensemble_gain"] = 0.019
    run = altered(tested_run, evaluation=table)
    summary = drawn(run, "headline")
    assert summary.startswith("No clear gain over the year.")
    [gains] = reader.each("main li")  # random folds are left to the evaluation
    assert "over the null model" in gains
    assert drawn(run, "evaluation") == summary
    forward = altered(tested_run, evaluation=table.replace({"scheme": {"random": "forward"}}))
    assert drawn(forward, "headline").startswith("The tests differ.")


@pytest.mark.parametrize(
    ("prl", "gain", "word"),
    [(-0.5, 0, "Clear gain."), (0.5, 0, "No clear gain over CINC."), (0.5, -1, "Worse than CINC.")],
)
def test_the_capability_ratio_is_a_rival_where_it_beats_the_year(
    drawn, tested_run, prl, gain, word
):
    table = tested_run.table("evaluation.csv").assign(ensemble_gain=0.05, ensemble_gain_se=0.01)
    table.loc[table["model"] == "capability_ratio", ["prl", "ensemble_gain"]] = prl, gain
    assert drawn(altered(tested_run, evaluation=table), "headline").startswith(word)


@pytest.mark.parametrize(
    ("less", "word"),
    [(-0.03, "Clear gain."), (-0.01, "No clear gain over CINC."), (0.03, "Worse than CINC.")],
)
def test_the_contests_against_cinc_count_and_fit_a_phone(reader, drawn, tested_run, less, word):
    table = tested_run.table("evaluation.csv").assign(ensemble_gain=0.05, ensemble_gain_se=0.01)
    table = table.replace({"scheme": {"random": "forward"}})
    contests = pd.DataFrame({"kind": ["wars", "all", "all"], "measure": ["doe", "doe", "cinc"]})
    contests = contests.assign(contests=99, loss=0.5, se_less_cinc=0.01)
    contests["loss_less_cinc"] = [-less, less, np.nan]
    run = altered(tested_run, evaluation=table, evaluation_contests=contests)
    reader.use_screen(390)
    assert drawn(run, "evaluation").startswith(word)
    assert f"99 contests, their gain in log loss over CINC is {-less:.4f}" in reader.each("li")[-1]
    assert [row[0] for row in rows(reader) if row[1] in ("DOE", "CINC")] == ["Wars", "All", "All"]
    lines = "element.offsetHeight / parseFloat(getComputedStyle(element).lineHeight)"
    assert reader.each(".finding", lines)[0] < 8


def test_few_pairs_widen_the_gains_interval(drawn, demo_run, tested_run):
    table = tested_run.table("evaluation.csv").assign(ensemble_gain=0.021, ensemble_gain_se=0.01)
    events = demo_run.table("events.parquet")
    for count, word in ((len(events), "Clear gain."), (10, "No clear gain")):
        run = altered(tested_run, evaluation=table, events=events[:count])
        assert drawn(run, "evaluation").startswith(word)


def test_the_summary_says_which_folds_flatter(drawn, demo_run):
    assert "had not seen" in drawn(demo_run, "headline")
    scoring = demo_run.job.scoring.model_copy(update={"hold_out": "none"})
    in_sample = altered(demo_run, {"scoring": scoring})
    assert re.match("Flattered gain.* on random folds", drawn(in_sample, "headline"))
    assert "out of 3" in drawn(in_sample, "validity")
    assert "No sign of leakage" not in run_summary(in_sample)
    past_only = altered(demo_run, {"past_only": PastOnly()})
    assert re.match("Flattered gain.* not a test forward in time", drawn(past_only, "headline"))
    assert "out of 3" in drawn(past_only, "validity")  # its folds are no measure of leakage


@pytest.mark.parametrize(
    ("check", "value", "claim"),
    [
        ("prl_at_training_events", 0.48, "The scores contain their own outcomes"),
        ("wrong_way_share", 0.0005, "More power can hurt"),
        ("dwarf_favourite_share", 0.74, "Far weaker states are often favoured"),
        ("explained_by_strength", 0.9, "Strength is only a rough summary"),
    ],
)
def test_a_failed_check_looks_and_reads_unlike_the_rest(
    reader, drawn, demo_run, check, value, claim
):
    validity = changed(demo_run, "validity.csv", f"check == '{check}'", value=value)
    run = altered(demo_run, validity=validity)
    assert drawn(run, "validity") == f"Failed. Checks that failed: 1 of 4. {claim}."
    looks = reader.each(
        "tbody tr", "[element.innerText, getComputedStyle(element).backgroundColor]"
    )
    [(text, colour)] = [look for look in looks if "Passed" not in look[0]]
    assert text.startswith(f"Failed {claim}")
    assert [shade for _, shade in looks].count(colour) == 1
    drawn(run, "headline")
    assert claim in cautions(reader)
    assert f"FAILED. {claim}" in run_summary(run)


def test_passed_checks_read_as_passed(reader, drawn, demo_run):
    assert drawn(demo_run, "validity") == "Passed. No check of the scores failed, out of 4."
    assert rows(reader)[0][0] == "✓ Passed: No sign of leakage"
    assert not cautions(reader)
    drawn(demo_run, "headline")
    assert not cautions(reader)


@pytest.mark.parametrize(
    ("name", "where", "values", "section", "warning"),
    [
        (
            "weights",
            "role == 'candidate'",
            {"singles_out_states": True},
            "validity",
            "State records",
        ),
        ("weights", "candidate == 'contest'", {"monotone": False}, "validity", "Not monotone"),
        ("outcomes", "outcome != 'stalemate'", {"count": 9}, "validity", "Only 18 of the events"),
        ("leaderboard", "role == 'ensemble'", {"prl": -0.01}, "headline", "NO SKILL"),
    ],
)
def test_the_terminals_warnings_are_on_the_page(
    reader, drawn, demo_run, name, where, values, section, warning
):
    assert warning not in run_summary(demo_run)
    one_stage = demo_run.table("leaderboard.csv").drop(columns=["weight_decided", "weight_winner"])
    tables = {"leaderboard": one_stage, name: changed(demo_run, f"{name}.csv", where, **values)}
    run = altered(demo_run, **tables)
    assert warning in run_summary(run)
    assert not drawn(run, section).startswith("Passed")
    assert warning in cautions(reader)


def test_candidates_are_named_apart_and_the_heaviest_is_found(reader, drawn, demo_run):
    assert "who wins is “Contest on log capability shares and year”" in drawn(
        demo_run, "candidates"
    )
    names = {row[1]: row[0] for row in rows(reader) if len(row) == 6}
    assert set(names) == set(demo_run.table("leaderboard.csv")["candidate"])
    assert len(set(names.values())) == len(names)
    descriptions = [text.partition(". ")[2] for text in reader.each("details li")]
    assert len(set(descriptions)) == len(demo_run.job.candidates)
    board = changed(demo_run, "leaderboard.csv", "stage == 'winner'", weight_winner=0.1)
    board.loc[board["candidate"] == "cinc_contest", "weight_winner"] = 0.8
    finding = drawn(altered(demo_run, leaderboard=board), "candidates")
    assert "who wins is “Contest on CINC and year”, with 80%" in finding


@pytest.mark.parametrize(
    ("power", "stalemate", "said"),
    [
        (1, 1, "are not clearly"),
        (3, 1, "too extreme"),
        (0.3, 1, "too cautious"),
        (1, 3, "too high"),
    ],
)
def test_calibration_is_judged(drawn, demo_run, power, stalemate, said):
    table = demo_run.table("out_of_fold.parquet")
    chances = table[CHANCES] ** power * [1, stalemate, 1]
    table[CHANCES] = chances.div(chances.sum(axis=1), axis=0)
    finding = drawn(altered(demo_run, out_of_fold=table), "predictions")
    assert said in finding
    assert finding.startswith("Miscalibrated") == (said != "are not clearly")


def test_the_data_and_imputation_findings_follow_their_tables(drawn, demo_run):
    share = demo_run.table("events.parquet")["outcome"].eq("stalemate").mean()
    assert f"Stalemate, {share:.0%}" in drawn(demo_run, "data")
    assert drawn(demo_run, "imputation").startswith("Military expenditure has the most gaps")
    variables = changed(demo_run, "variables.csv", "variable == 'pec'", share_missing=0.5)
    tested = demo_run.table("overimputation.csv").assign(rmse=9)
    finding = drawn(altered(demo_run, variables=variables, overimputation=tested), "imputation")
    assert finding.startswith("Primary energy consumption has the most gaps, at 50.0%")
    assert "interpolation for 0 of 7" in finding


def importance_run(run, **rises):
    """As an older folder stores it, without intervals. Each error is 0.001."""
    table = pd.DataFrame({"variable": list(rises), "loss_increase": list(rises.values())})
    table = table.assign(side="both", se=0.001, loss=0.5, full_loss=0.5, scheme="dyad")
    settings = run.job.importance.model_copy(update={"groups": {}})
    return altered(run, {"importance": settings}, importance=table)


@pytest.mark.parametrize(
    ("milex", "irst", "said", "unsaid"),
    [
        (0.0022, 0, "on dropping Year (", "Military"),  # clear alone, but not as one of four
        (0.0050, 0.004, "No capability clearly matters more", "matters most"),
        (0.0090, 0.004, "military expenditure matters most", "No capability"),
    ],
)
def test_what_matters_must_stand_out(drawn, tested_run, milex, irst, said, unsaid):
    run = importance_run(tested_run, milex=milex, irst=irst, gdp=0, year=0.04)
    finding = drawn(run, "importance")
    assert said in finding
    assert unsaid not in finding
    assert ("A clear rise: year." in importance_summary(run)) == (irst == 0)


def test_importance_names_its_baseline_and_is_not_flattened(reader, drawn, tested_run):
    drawn(importance_run(tested_run, milex=0.002, irst=0, year=0.4), "importance")
    assert "The baseline has every input but CINC" in reader.find("main").text
    assert max(map(float, reader.each(".plot .x-tick"))) < 0.01
    assert "Year" not in reader.each(".plot text")
    assert "Year" in [row[0] for row in rows(reader)]
    drawn(importance_run(tested_run, gdp=0.002, year=0.4), "importance")
    assert "The baseline has every input. " in reader.find("main").text


def test_stored_importance_intervals_hold_together(tested_run):
    table = tested_run.table("importance.csv")
    width = stats.t.isf(0.025 / len(table), 14) * table["se"]  # six states make 15 pairs
    np.testing.assert_allclose(table["increase_high"], table["loss_increase"] + width)
    np.testing.assert_allclose(table["increase_low"], table["loss_increase"] - width)


def test_equal_estimates_seldom_get_a_leader_whatever_their_correlation():
    noise = np.random.default_rng(0).normal(size=2000)
    found = [clear_leader(pd.Series([z, -z]), pd.Series([1, 1])) for z in noise]
    assert np.mean([leader is not None for leader in found]) == pytest.approx(0.05, abs=0.012)
    assert clear_leader(pd.Series([9, 0]), pd.Series([np.nan, np.nan])) is None


@pytest.mark.parametrize(
    ("low", "high", "said"),
    [(-1, 1, "No table of covariates"), (1, 2, "These clearly improve"), (-2, -1, "do harm: gdp")],
)
def test_the_screens_finding_follows_its_intervals(drawn, tested_run, low, high, said):
    table = tested_run.table("screen.csv").assign(gain_low=low, gain_high=high)
    assert said in drawn(altered(tested_run, screen=table), "screen")


def coverage_rows(reader):
    return {row[0]: row[1:] for row in rows(reader) if len(row) == 7}


def test_frozen_years_and_lost_rows_are_told(reader, drawn, demo_run, tmp_path):
    lines = [f"{code},{year},{code}" for code in range(1, 31) for year in range(1950, 1991)]
    (tmp_path / "t.csv").write_text("\n".join(["ccode,year,x", *lines, ",1960,1", ",1961,2"]))
    table = {"file": str(tmp_path / "t.csv"), "unit": "country-year", "carry_forward": True}
    overrides = {"covariates.t": table | {"columns": {"x": {}}}}
    inputs = read_inputs("demo", None, overrides)
    job, coverage = {"covariates": inputs.job.covariates}, inputs.study.coverage
    assert "frozen after their sources end: 1 of 1" in drawn(
        altered(demo_run, job, coverage=coverage), "data"
    )
    first, last, frozen, *_, unused = coverage_rows(reader)["x"]
    assert (first, last, frozen) == ("1950", "1990", "1991 to 1999")
    assert unused.startswith("2 where ")
    terminal = check_summary(check_job("demo", overrides=overrides))
    assert "1950 to 1990, then frozen to 1999" in terminal
    assert "rows left out: 2 where" in terminal

    released = coverage.drop(columns=["carried_to", "rows_left_out", "left_out"])
    drawn(altered(demo_run, job, coverage=released), "data")
    *_, frozen, _, _, unused = coverage_rows(reader)["x"]
    assert frozen == "1991 to 1999"
    assert unused.startswith(f"{coverage['rows'][0] - coverage['rows_matched'][0]} where")

    drawn(altered(demo_run, job, coverage=coverage.assign(carried_to=None)), "data")
    assert "frozen after" not in reader.find(".finding").text


def test_the_ready_made_covariates_coverage(reader, drawn, demo_run, data_dir):
    inputs = read_inputs("ready-made", data_dir, None)
    coverage = inputs.study.coverage
    assert coverage.set_index("column")["rows_left_out"]["gdp"] == 413
    drawn(altered(demo_run, {"covariates": inputs.job.covariates}, coverage=coverage), "data")
    shown = coverage_rows(reader)
    assert shown["Capabilities of the target's allies (allies_b)"][1:3] == ["2018", "2019 to 2022"]
    assert shown["Contiguity (contiguous)"][1:3] == ["2016", "2017 to 2022"]
    assert (
        "131 where a code is not one of Gleditsch and Ward's ('708', '709')"
        in (shown["Gross domestic product (gdp)"][-1])
    )
