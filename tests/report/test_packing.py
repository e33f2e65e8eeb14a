"""The scores as the explorer holds them."""

import json

import numpy as np
import pandas as pd

from doe_dask.report import packing
from doe_dask.report.blocks import Caution, Chart, Explorer
from doe_dask.report.pair_figure import ratio_scores
from doe_dask.report.sections import explorer

SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]


def blocks(run):
    return {type(block): block for block in explorer.section(run).blocks}


def test_packed_scores_are_the_stored_ones_rounded(projected_run):
    packed = blocks(projected_run)[Explorer]
    years = {each["year"]: each for each in packed.years}
    rows = projected_run.scores(directed=False).sample(2000, random_state=0)
    scores, flags = zip(
        *(
            packing.unpack(years[row.year], row.ccode_a, row.ccode_b, packed.settings["mirror"])
            for row in rows.itertuples()
        ),
        strict=True,
    )
    np.testing.assert_allclose(scores, rows[SCORES], atol=5.01e-5, rtol=0)
    expected = rows["imputed"] * packing.IMPUTED + rows["projected"] * packing.PROJECTED
    assert list(flags) == expected.tolist()
    assert len(set(flags)) == 3


def test_the_saved_figure_shows_the_first_pair(demo_run):
    made = blocks(demo_run)
    a, b = made[Explorer].settings["pair"]
    rows = demo_run.scores(directed=False).query(f"ccode_a == {a} and ccode_b == {b}")
    for line, column in zip(made[Chart].figure.axes[0].lines, SCORES, strict=True):
        drawn = pd.DataFrame(line.get_xydata()).dropna()
        np.testing.assert_allclose(drawn, rows[["year", column]], atol=5.01e-5, rtol=0)
    assert Caution not in made


def test_the_ratio_model_by_hand():
    model = {"slope": 1.0, "cutpoints": [-np.log(4), 0.0], "columns": [2, 1, 0]}
    settings = {"ratio": model, "labels": SCORES, "mirror": [2, 1, 0]}
    # At a share s, the initiator wins with odds s, and loses with odds 1 / 4s.
    wins, loses = (3 / 7 + 1 / 2) / 2, (1 / 4 + 1 / 5) / 2
    expected = [wins, 1 - wins - loses, loses]
    np.testing.assert_allclose(ratio_scores(settings, np.log(0.3), np.log(0.1)), expected)


def test_beyond_the_budget_the_most_disputatious_states_are_kept(demo_run, monkeypatch):
    monkeypatch.setattr(packing, "BUDGET", 50_000)
    made = blocks(demo_run)
    kept = [code for code, _ in made[Explorer].settings["states"]]
    assert 35_000 < len(json.dumps(made[Explorer].years)) <= 50_000
    assert f"{len(kept)} of the 30 states" in made[Caution].text
    counts = demo_run.table("events.parquet")[["ccode_a", "ccode_b"]].stack().value_counts()
    assert counts[kept].min() >= counts.drop(kept).max()


def test_every_state_of_a_world_larger_than_ours_fits():
    exists = pd.DataFrame(np.ones((70, 200), bool))  # 2.8 million directed dyad-years
    assert len(packing.states_that_fit(exists, 3)) == 200
