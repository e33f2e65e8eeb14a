"""The paper's Tables 1, 2 and 5 and its features, from the real data."""

import numpy as np
import pandas as pd
import pytest

from doe_dask import InputError, check_job, run_job, score_table, show_dyad
from doe_dask.data.study import COMPONENTS
from doe_dask.ensemble.plans import event_pairs
from doe_dask.features.terms import design_matrix
from doe_dask.stages.session import read_inputs
from doe_dask.store.codec import unpack

FLEXIBLE = ["c50", "svm", "knn", "cart", "cart10", "forest", "nets"]


@pytest.fixture(scope="module")
def run(data_dir, client, tmp_path_factory):
    overrides = {f"candidates.{name}": False for name in FLEXIBLE}
    overrides |= {"imputations": 1, "scoring.years": [1816, 1817]}
    out = tmp_path_factory.mktemp("paper")
    return run_job("paper", out, data=data_dir, overrides=overrides, cluster=client)


def test_table_1(run):
    counts = run.table("outcomes.csv").set_index("outcome")["count"]
    assert counts.to_dict() == {"win_a": 201, "stalemate": 1460, "win_b": 79}
    assert run.table("events.parquet")["imputed"].mean() == pytest.approx(0.174, abs=5e-4)


def test_table_2(run):
    table = run.table("capability_ratio.csv")
    np.testing.assert_allclose(table["estimate"], [0.2615, -3.311, 1.837], atol=5e-4)
    np.testing.assert_allclose(table["se"], [0.06, 0.14, 0.09], atol=5e-3)


def test_table_5(run):
    table = run.table("variables.csv").set_index("variable").loc[list(COMPONENTS)]
    assert table["log2_theta"].tolist() == [-5, -7, -1, -3, -7, -8]
    assert table["share_zero"].round(3).tolist() == [0.558, 0.034, 0.066, 0.097, 0.0, 0.21]
    assert table["share_missing"].round(3).tolist() == [0.006, 0.139, 0.027, 0.03, 0.002, 0.007]


def test_the_ordered_logits_of_table_3(run):
    board = run.table("leaderboard.csv").set_index("candidate")
    assert board.at["null_model", "cv_loss"] == pytest.approx(0.537, abs=5e-4)
    published = {"capability_ratio": 0.01, "time_trend": 0.08, "ordered_logit_components": 0.09}
    np.testing.assert_allclose(
        board.loc[list(published), "prl"], list(published.values()), atol=0.01
    )


def test_features_equal_those_that_r_was_given(run, data_dir, reference_dir):
    inputs = read_inputs("paper", data_dir, None)
    stored = (unpack(run.read(path)) for path in run.files if path.endswith(".npz"))
    world = next(each for each in stored if hasattr(each, "draws"))
    theirs = pd.read_csv(reference_dir / "training.csv").set_index("dispnum")
    theirs = theirs.loc[inputs.study.events["event"]]
    complete, sides = theirs["imputed"] == 0, [f"{c}_{side}" for side in "ab" for c in COMPONENTS]
    for features, columns in {
        "components_year": [*sides, "year"],
        "shares": [f"share_{name}" for name in sides],
        "capability_ratio": ["log_capratio"],
    }.items():
        ours = design_matrix(inputs.library.terms[features], event_pairs(inputs.study, world, 0))
        np.testing.assert_allclose(ours[complete], theirs.loc[complete, columns], atol=1e-9)


@pytest.mark.parametrize(
    ("job", "disputes", "dyad_years", "candidates"),
    [
        ("paper", 1740, 1_573_044, 31),
        ("quick", 1740, 1_573_044, 32),
        ("latest", 1595, 2_139_330, 5),
        ("covariates", 1595, 1_912_350, 5),
    ],
)
def test_counts_of_the_built_in_jobs(data_dir, job, disputes, dyad_years, candidates):
    counts = check_job(job, data=data_dir)
    assert [counts[key] for key in ("disputes", "dyad_years", "candidates")] == [
        disputes,
        dyad_years,
        candidates,
    ]


def test_letters_that_iso_gives_to_another_state_are_not_taken_for_cows(run, tmp_path):
    (tmp_path / "rows.csv").write_text("ccode_a,ccode_b,year\nUSA,SWZ,1816\n")
    with pytest.raises(InputError, match="'SWZ' means one state to COW and another to ISO"):
        score_table(run, tmp_path / "rows.csv")
    assert "225" in score_table(run, tmp_path / "rows.csv", codes="cow").settled["SWZ"]


def test_a_state_that_did_not_yet_exist_is_named_with_its_years(run):
    with pytest.raises(InputError, match=r"Canada \(20\) is a state in 1920-2007"):
        show_dyad(run, "USA", "Canada")


def test_a_gap_names_the_states_that_held_the_territory(run):
    with pytest.raises(InputError, match=r"In 1816, .* held by Russia \(365\)") as raised:
        show_dyad(run, "Ukraine", "USA", years=[1816])
    assert str(raised.value).count("held by") == 1
