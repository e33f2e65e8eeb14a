"""
Stored models give what they gave when they were fitted. Never regenerate algorithms.tar.xz.

It holds simulated runs of format 2 as they were written, less work/ and the report. Beside each
are its `job.toml`, some what-ifs and coalitions in `cases.csv`, and that release's `expected.csv`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from doe_dask import open_run, score_table
from doe_dask.ensemble.year_scores import score_year
from doe_dask.scores.what_if import StoredModels

ALONE = ["class_shares", "recent_shares", "ordered_logit", "kernel_logit", "knn", "cart", "forest"]
ALONE += ["nets", "xgboost", "svm", "c50"]
FOLDERS = [*ALONE, "c50_rules", "imported", "latest", "past_only", "no_scores"]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frozen")
    shutil.unpack_archive(Path(__file__).with_name("algorithms.tar.xz"), folder)
    return folder


@pytest.mark.parametrize("name", FOLDERS)
def test_what_ifs_and_coalitions_are_as_released(frozen, name):
    expected = pd.read_csv(frozen / name / "expected.csv")
    scores = score_table(frozen / name, frozen / name / "cases.csv").scores
    np.testing.assert_allclose(
        scores[list(expected)].astype(float), expected.astype(float), atol=1e-6
    )


@pytest.mark.parametrize("name", [name for name in FOLDERS if name != "no_scores"])
def test_whole_years_are_as_released(frozen, name):
    run = open_run(frozen / name)
    years = np.array(run.years[::-7])
    for rows, scorer in StoredModels(run).by_era(years):
        for year in years[rows].tolist():
            directed, _ = score_year(scorer.model, scorer.load, scorer.world, year)
            again = pd.DataFrame(directed.columns(scorer.model.outcomes, year)).filter(like="pr_")
            stored = run.scores(directed=True, years=[year])
            np.testing.assert_allclose(again, stored[list(again)], atol=1e-6)


def test_every_released_algorithm_has_a_stored_member(frozen):
    found = set()
    for file in frozen.glob("*/model/*.npz"):
        with np.load(file) as archive:
            found.add(json.loads(archive["tree"].tobytes()).get("learner"))
    assert found == {*ALONE, "contest", "pair_logit", None}
