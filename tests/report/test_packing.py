"""The scores as the explorer holds them."""

from itertools import combinations

import numpy as np

from doe_dask.report import packing
from doe_dask.report.blocks import Caution, Explorer
from doe_dask.report.sections import explorer
from doe_dask.report.sections.explorer import ratio_scores

SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]


def blocks(run):
    return {type(block): block for block in explorer.section(run).blocks}


def test_packed_scores_are_the_stored_ones_rounded(projected_run):
    packed = blocks(projected_run)[Explorer]
    fields = packed.settings["fields"]
    scores = projected_run.scores(directed=False).set_index(["ccode_a", "ccode_b", "year"])
    scores["pr_win_a_if_decided"] = scores["pr_win_a"] / (1 - scores["pr_stalemate"])
    assert scores[["imputed", "projected"]].any().all()
    for pair in combinations(scores.index.levels[0], 2):
        rows, stored = packing.unpack(packed.years, fields, *pair), scores.sort_index().loc[pair]
        assert rows.index.tolist() == stored.index.tolist()
        np.testing.assert_allclose(rows[fields], stored[fields].astype(float), atol=5.01e-5, rtol=0)


def test_the_saved_figure_shows_the_first_pair(demo_run):
    made = blocks(demo_run)
    a, b = made[Explorer].settings["pair"]
    rows = demo_run.scores(directed=False).query(f"ccode_a == {a} and ccode_b == {b}")
    lines = [mark for mark in made[Explorer].chart.figure.subplots[0].marks if mark.kind == "line"]
    for line, column in zip(lines, SCORES, strict=True):
        drawn = np.c_[line.x, line.y][:-1]
        np.testing.assert_allclose(drawn, rows[["year", column]], atol=5.01e-5, rtol=0)
    assert Caution not in made


def test_the_ratio_model_by_hand():
    model = {"slope": 1.0, "cutpoints": [-np.log(4), 0.0], "columns": [2, 1, 0]}
    settings = {"ratio": model, "mirror": [2, 1, 0]}
    # At a share s, the initiator wins with odds s, and loses with odds 1 / 4s.
    wins, loses = (3 / 7 + 1 / 2) / 2, (1 / 4 + 1 / 5) / 2
    expected = [wins, 1 - wins - loses, loses]
    np.testing.assert_allclose(ratio_scores(settings, np.log([0.3]), np.log([0.1])), [expected])


def test_beyond_the_budget_the_most_disputatious_states_are_kept(demo_run, monkeypatch):
    monkeypatch.setattr(packing, "BUDGET", 50_000)
    made = blocks(demo_run)
    kept = [state["code"] for state in made[Explorer].settings["states"]]
    assert 35_000 < sum(len(year["changes"]) for year in made[Explorer].years) <= 50_000
    assert f"{len(kept)} of the 30 states" in made[Caution].text
    counts = demo_run.table("events.parquet")[["ccode_a", "ccode_b"]].stack().value_counts()
    assert counts[kept].min() >= counts.drop(kept).max()
