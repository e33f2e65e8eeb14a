"""What the page says, for each kind of run."""

import html
import re
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd

import doe_dask
from doe_dask.report.blocks import Chart
from doe_dask.report.plotting import figure_files, house_style, new_figure
from doe_dask.report.reading import class_labels
from doe_dask.report.sections import predictions
from doe_dask.store.layout import SIMULATED_NOTICE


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


def test_the_headline_is_corrected_and_beside_the_year(demo_run):
    prl = demo_run.table("leaderboard.csv").set_index("candidate")["prl"]
    text = sections(demo_run)["headline"]
    assert f"{prl['super_learner_corrected']:.3f} Super learner, bias-corrected" in text
    assert f"{prl['year_only']:.3f} Year only" in text
    assert f"{prl['super_learner']:.3f}, which is optimistic" in text
    assert "PRL out of sample" not in text


def test_the_tables_hold_the_runs_numbers(demo_run):
    text = sections(demo_run)
    counts = demo_run.table("events.parquet")["outcome"].value_counts()
    for name, label in class_labels(demo_run).items():
        assert f"{label} {counts[name]} {counts[name] / counts.sum():.3f}" in text["data"]
    for reason, count in demo_run.manifest.left_out.items():
        assert f"{reason} {count}" in text["data"]
    missing = demo_run.table("observed.parquet")["milex"].isna().mean()
    assert f"Military expenditure 0.000 {missing:.3f}" in text["data"]
    slope = demo_run.table("capability_ratio.csv").iloc[0]
    assert f"logged {slope['estimate']:.3f} {slope['se']:.3f}" in text["capability_ratio"]
    for row in demo_run.table("leaderboard.csv").query("role == 'candidate'").itertuples():
        numbers = f"{row.cv_loss:.3f} {row.prl:z.3f} {row.weight:.3f}"
        assert f"on {row.features} {numbers}" in text["candidates"]
    assert demo_run.manifest.inputs[0].sha256[:16] in text["provenance"]
    assert demo_run.manifest.citations[0] in text["provenance"]
    assert f"fit {demo_run.manifest.stages['fit'].tasks}" in text["timing"]


def test_projected_years_are_named(demo_run, projected_run):
    assert "after 1999 are projected" in sections(projected_run)["headline"]
    assert "projected" not in sections(demo_run)["headline"]


def test_redrawing_removes_our_stale_figures_and_not_the_users(projected_run):
    names = ("pair", "weights", "ternary", "calibration", "imputed_series")
    ours = {f"doe_{name}.{extension}" for name in names for extension in ("png", "pdf")}
    assert figures(projected_run) >= ours | {"my_own.png"}
    assert "doe_stale.png" not in figures(projected_run)


def test_only_a_simulated_run_says_so(demo_run, awkward_run):
    for run, simulated in ((demo_run, True), (awkward_run, False)):
        assert (SIMULATED_NOTICE.encode() in run.store.read("report.html")) == simulated
        figure, _ = new_figure(1)
        figure_files(figure, simulated)
        assert [text.get_text() for text in figure.texts] == [SIMULATED_NOTICE] * simulated


def test_dollars_are_not_maths_whatever_the_users_settings():
    with matplotlib.rc_context({"text.usetex": True}):
        with house_style():
            figure, (axes,) = new_figure(1)
            axes.set_title("$x_{$")
            assert figure_files(figure, False)["pdf"].startswith(b"%PDF")
        assert matplotlib.rcParams["text.usetex"]


def test_a_certain_prediction_lies_at_the_corner_with_its_name():
    labels = {"a": "First", "b": "Second", "c": "Third"}
    table = pd.DataFrame({"outcome": list(labels)}).join(pd.DataFrame(np.eye(3)))
    (axes,) = predictions.ternary_figure({"super_learner": table}, labels).axes
    nearest = [
        min(axes.texts, key=lambda text: np.hypot(*(point - text.get_position()))).get_text()
        for point in axes.lines[-1].get_xydata()
    ]
    assert nearest == list(labels.values())


def test_figure_1_has_every_event_for_both_models(demo_run):
    chart = next(b for b in predictions.section(demo_run).blocks if isinstance(b, Chart))
    points = chart.figure.axes[0].lines[-1].get_xydata()
    assert len(points) == 2 * len(demo_run.table("events.parquet"))


def test_a_past_only_run_of_a_users_events(awkward_run):
    text = sections(awkward_run)
    assert "cover 1990 to 1999" in text["headline"]
    assert "last refit" in text["headline"]
    assert "before 1990" in text["candidates"]
    assert "Failed candidates Candidate Fits Error broken" in text["candidates"]
    assert "gdp wealth country-year 1970 1999 177 177 0.000" in text["data"]
    assert "No state's series has a gap" in text["imputation"]
    assert "<b>left</b>" in text["provenance"]
    assert "capability_ratio" not in text
    assert "doe_predictions.pdf" in figures(awkward_run)
    assert "doe_ternary.pdf" not in figures(awkward_run)


def test_a_folder_gains_sections_as_parts_are_added(world, tmp_path, client):
    job = world(tmp_path, [0, 1])
    options = {"data": tmp_path, "cluster": client, "overrides": {"scoring.universe": False}}
    run = doe_dask.measure_importance(job, tmp_path / "run", **options)
    assert set(sections(run)) == {"headline", "data", "importance", "provenance", "timing"}
    row = run.table("importance.csv").query("variable == 'army' and side == 'b'").iloc[0]
    assert f"army Side B {row['loss_increase']:z.4f} {row['se']:.4f}" in sections(run)["importance"]

    for add in (doe_dask.evaluate_job, doe_dask.run_job):
        run = add(job, tmp_path / "run", **options)
        text = sections(run)
        for row in run.table("evaluation.csv").query("model == 'super_learner'").itertuples():
            assert f"{row.prl:z.3f} Super learner" in text["headline"]
            assert f"Super learner {row.prl:z.3f} {row.se:.3f}" in text["evaluation"]
    assert {"importance", "candidates", "predictions"} < set(text)
    assert "explorer" not in text
    assert "scoring.universe = false" in text["headline"]
