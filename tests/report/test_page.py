"""What the page says, for each kind of run."""

import html
import re
from pathlib import Path
from unittest.mock import Mock

import matplotlib
import numpy as np
import pandas as pd
import pytest

from doe_dask.data.study import Outcomes
from doe_dask.job.input_schema import Events
from doe_dask.job.schema import FeatureSet, Job
from doe_dask.report.plots import calibration_plot, row_plot, year_axis
from doe_dask.report.plotting import choose_fonts, figure_files, house_style, to_figure
from doe_dask.report.reading import class_labels
from doe_dask.report.sections import evaluation
from doe_dask.scores.descriptions import features_in_words
from doe_dask.store.layout import SIMULATED_NOTICE

pytestmark = pytest.mark.slow


def sections(run):
    """The visible text of each section."""
    page = Path(run.store.url, "report.html").read_text(encoding="utf-8")
    page = re.sub(r"<script.*?</script>", "", page, flags=re.S)
    return {
        name: " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())
        for name, body in re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.S)
    }


def figures(run):
    return {path.name for path in Path(run.store.url, "figures").iterdir()}


def test_the_first_screen_says_what_a_score_is_and_how_good(demo_run):
    prl = demo_run.table("leaderboard.csv").set_index("candidate")["prl"]
    text = sections(demo_run)["headline"]
    assert "A Dispute Outcome Expectations (DOE) score answers" in text
    assert "The data are simulated. They imitate those of the Correlates of War" in text
    assert f"{len(demo_run.table('events.parquet'))} disputes between two states" in text
    assert f"{prl['super_learner_corrected']:.1%} DOE scores" in text
    assert f"{prl['year_only']:.1%} Year only" in text
    assert f"{prl['super_learner']:.1%}, which is optimistic" in text
    assert "projected" not in text


def test_figures_and_tables_are_numbered_in_order(demo_run):
    text = " ".join(sections(demo_run).values())
    for kind in ("Figure", "Table"):
        numbers = [int(number) for number in re.findall(rf"{kind} (\d+)\. ", text)]
        assert len(numbers) > 1
        assert numbers == list(range(1, len(numbers) + 1))
    for cited in ("Table 1", "Table 2", "Table 3", "Table 5", "Figure 1", "Figure 2"):
        assert f"Compare {cited} of Carroll and Kenkel (2016)" in text


def test_the_tables_hold_the_runs_numbers(demo_run):
    text = sections(demo_run)
    counts = demo_run.table("events.parquet")["outcome"].value_counts()
    for name, label in class_labels(demo_run).items():
        assert f"{label} {counts[name]} {counts[name] / counts.sum():.3f}" in text["data"]
    for reason, count in demo_run.manifest.left_out.items():
        assert f"{reason} {count}" in text["data"]
    missing = demo_run.table("observed.parquet")["milex"].isna().mean()
    assert f"Military expenditure (milex) 0.0% {missing:.1%}" in text["data"]
    slope = demo_run.table("capability_ratio.csv").iloc[0]
    assert f"logged {slope['estimate']:.3f} {slope['se']:.3f}" in text["data"]
    for row in demo_run.table("leaderboard.csv").query("role == 'candidate'").itertuples():
        numbers = f"{row.cv_loss:.3f} {row.prl:z.1%} "
        weights = {"decided": f"{row.weight_decided:.3f}", "winner": f"{row.weight_winner:.3f}"}
        numbers += weights[row.stage]
        assert f"{row.candidate} {numbers}" in text["candidates"]
    assert demo_run.manifest.inputs[0].sha256[:16] in text["provenance"]
    assert demo_run.manifest.citations[0] in text["provenance"]
    assert f"the models {demo_run.manifest.stages['fit'].tasks}" in text["provenance"]


def test_every_key_of_a_feature_set_is_put_in_words():
    changes = {
        key: not field.default if isinstance(field.default, bool) else field.default[:1] or ["pec"]
        for key, field in FeatureSet.model_fields.items()
    }
    job = Job(features={key: FeatureSet(**{key: value}) for key, value in changes.items()})
    texts = {features_in_words(name, job) for name in ["constant", *changes]}
    assert len(texts) == 1 + len(changes)
    assert features_in_words("components_year", job) == (
        "The values of the six capabilities; the year."
    )


def test_projected_years_come_with_the_finding_about_them(projected_run):
    text = sections(projected_run)
    assert "The events end in 1999" in text["headline"]
    assert "after 1999 are projected" in text["headline"]
    assert "no better than those of the last year's" in text["forecast"]


def test_only_a_simulated_run_says_so(demo_run, awkward_run):
    for run, simulated in ((demo_run, True), (awkward_run, False)):
        assert (SIMULATED_NOTICE.encode() in run.store.read("report.html")) == simulated
        figure = to_figure(row_plot(["x"], year_axis(1, 2), [], 1), simulated)
        assert (SIMULATED_NOTICE in [text.get_text() for text in figure.texts]) == simulated


def test_dollars_are_not_maths_whatever_the_users_settings():
    with matplotlib.rc_context({"text.usetex": True}):
        with house_style():
            figure = row_plot(["$x_{$"], year_axis(1, 2), [], 1)
            assert figure_files(figure, False)["pdf"].startswith(b"%PDF")
        assert matplotlib.rcParams["text.usetex"]


def test_a_letter_that_no_font_has_stays_legible():
    private = "\U0010fffd"
    assert choose_fonts(f"é{private}")[1] == {private}
    with house_style():
        files = figure_files(row_plot([private], year_axis(1, 2), [], 1), False)
    assert private in files["svg"].decode()


def test_a_certain_prediction_lies_at_the_corner_with_its_name():
    labels = {"a": "First", "b": "Second", "c": "Third"}
    table = pd.DataFrame({"outcome": list(labels)}).join(pd.DataFrame(np.eye(3)))
    plot = evaluation.ternary_plot({"super_learner": table}, labels)
    for subplot, label in zip(plot.subplots, labels.values(), strict=True):
        dot, texts = subplot.marks[-1], [mark for mark in subplot.marks if mark.kind == "text"]
        nearest = min(texts, key=lambda text: np.hypot(text.x - dot.x, text.y - dot.y))
        assert nearest.label == label


def test_the_triangles_have_every_event_for_both_models(demo_run):
    chart = evaluation.predictions_section(demo_run).blocks[-1].blocks[0]
    points = sum(len(subplot.marks[-1].x) for subplot in chart.figure.subplots)
    assert points == 2 * len(demo_run.table("events.parquet"))


def test_the_calibration_bins_of_a_rare_outcome_spread_out():
    chances = [0.002, 0.004, 0.007, 0.01, 0.015, 0.02, 0.03, 0.05, 0.1, 0.5]
    bins = pd.DataFrame({"predicted": chances, "observed": [0, *chances[1:]], "events": 160})
    [subplot] = calibration_plot(bins.assign(series="s", outcome="k"), {"k": "K"}).subplots
    dots = subplot.marks[-1]
    assert np.diff(dots.x).min() > 0.03 * (subplot.x.high - subplot.x.low)
    assert np.isfinite(dots.y).all()


def test_a_past_only_run_of_a_users_events(awkward_run):
    text = sections(awkward_run)
    assert "cover 1990 to 1999" in text["headline"]
    assert "last refit" in text["headline"]
    assert "Past only" in text["headline"]
    assert "from the file states.csv, and the outcomes from the file events.csv" in text["headline"]
    assert "MultinomialNB. Inputs: The values of gdp." in text["candidates"]
    assert "before 1990" in text["candidates"]
    assert "Fits Error MultinomialNB on the inputs 'wealth' (broken)" in text["candidates"]
    assert "gdp 1970 1999 0.0% 177 None" in text["data"]
    assert "No state's series has a gap" in text["imputation"]
    assert "<b>left</b>" in text["provenance"]
    assert "Ordered logit" not in text["data"]
    assert "doe_predictions.pdf" in figures(awkward_run)
    assert "doe_ternary.pdf" not in figures(awkward_run)


def test_a_folder_without_scores_shows_the_parts_that_it_has(tested_run):
    text = sections(tested_run)
    assert {"evaluation", "importance"} < set(text)
    assert not {"explorer", "candidates", "validity"} & set(text)
    assert "holds no scores" in text["headline"]
    row = tested_run.table("importance.csv").query("variable == 'army' and side == 'b'").iloc[0]
    assert f"army army Target {row['loss_increase']:z.4f} {row['se']:.4f}" in text["importance"]
    for row in tested_run.table("evaluation.csv").query("model == 'super_learner'").itertuples():
        assert (f"{row.prl:z.1%} DOE scores" in text["headline"]) == (row.scheme == "dyad")
        assert f"Super learner {row.prl:z.1%} {row.se:.1%}" in text["evaluation"]


def test_outcomes_are_called_what_the_user_called_them():
    events = Events(file="claims.csv", classes=["B gains!", -1, 7])
    outcomes = Outcomes(("b_gains", "minus_1", "labelled_in_stata"), ordered=True, mirror=(0, 1, 2))
    run = Mock(job=Mock(events=events), manifest=Mock(outcomes=outcomes))
    assert list(class_labels(run).values()) == ["B gains!", "-1", "labelled in stata"]
