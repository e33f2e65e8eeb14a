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

from doe_dask import InputError, open_run, run_job, score_table
from doe_dask.common.messages import RunError
from doe_dask.ensemble import model
from doe_dask.ensemble.year_scores import score_years
from doe_dask.features.world import Pairs
from doe_dask.learners.imported import Imported
from doe_dask.learners.pair_logit import PairLogit
from doe_dask.learners.period_logits import PeriodLogit
from doe_dask.learners.registry import ALGORITHMS, learner_class
from doe_dask.scores.what_if import StoredModels
from doe_dask.store.codec import pack, unpack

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
            [(directed, _)] = score_years(scorer.model, scorer.load, scorer.world, [year])
            again = pd.DataFrame(directed.columns(scorer.model.outcomes, year)).filter(like="pr_")
            stored = run.scores(directed=True, years=[year])
            np.testing.assert_allclose(again, stored[list(again)], atol=1e-6)


def test_every_released_algorithm_has_a_stored_member(frozen):
    found = set()
    for file in frozen.glob("*/model/*.npz"):
        with np.load(file) as archive:
            found.add(json.loads(archive["tree"].tobytes()).get("learner"))
    assert found == {*ALONE, "contest", "pair_logit", None}


def edit(monkeypatch, owner, name, change):
    """As if the source of this function were edited to pass its result through `change`."""
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: change(original(*args)))


def flatter(probabilities):
    return 0.99 * probabilities + 0.01 / probabilities.shape[-1]


def assert_refused(folder, cases):
    with pytest.raises(InputError, match=r"no longer gives the predictions.*restore the versions"):
        score_table(folder, cases)


@pytest.mark.parametrize(
    ("algorithm", "name"),
    [(name, name) for name in [*ALONE, "imported"]]
    + [
        (algorithm, name)
        for algorithm in ("contest", "pair_logit")
        for name in ("latest", "past_only")
    ]
    + [("pair_logit", "no_scores"), ("xgboost", "no_scores")],
)
def test_a_released_folder_refuses_an_edited_algorithm(frozen, monkeypatch, algorithm, name):
    kind = Imported if algorithm == "imported" else learner_class(algorithm)
    edit(monkeypatch, kind, "_basis" if issubclass(kind, PeriodLogit) else "_predict", flatter)
    assert_refused(frozen / name, frozen / name / "cases.csv")


@pytest.fixture(scope="module")
def fresh(frozen, client):
    """A folder of today's format. It has no scores, so only its probes can show an edit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("doe_dask.api.running.draw_report", lambda run: None)
        changes = {"scoring.universe": False, "scoring.draws": 0}
        run_job(frozen / "latest/job.toml", frozen / "fresh", overrides=changes, cluster=client)
    return frozen / "fresh"


EDITS = {
    "an algorithm": (PairLogit, "_basis", lambda basis: basis * 1.01),
    "one refit": (PairLogit, "_refit_of", lambda refit: np.where(refit == 9, 0, refit)),
    "a feature": (Pairs, "total", lambda total: total * 1.05),
    "the ensemble": (model, "_valid", flatter),
    "the held-out pairs": (model, "among", lambda found: found & False),
}


@pytest.mark.parametrize("name", ["fresh", "latest"])
@pytest.mark.parametrize("edited", EDITS)
def test_an_edit_anywhere_on_the_way_is_refused(frozen, fresh, monkeypatch, name, edited):
    assert len(score_table(frozen / name, frozen / "latest/cases.csv").scores) == 36
    edit(monkeypatch, *EDITS[edited])
    assert_refused(frozen / name, frozen / "latest/cases.csv")


def test_a_new_folder_has_probes_and_a_format_that_releases_without_them_refuse(fresh):
    run = open_run(fresh)
    assert run.manifest.format_version > 2
    [era] = json.loads(run.read("model/index.json"))
    keys, scores = unpack(run.read(f"model/{era['probes']}.npz"))
    assert keys[:, 0].min() == 1960 and keys[:, 0].max() == 1999
    assert len(np.unique(scores, axis=0)) > 100


def test_a_setting_added_later_leaves_older_folders_as_they_were(frozen, monkeypatch):
    """Even if the class's own default is the new way."""
    declared, original = ALGORITHMS["pair_logit"], PairLogit._basis
    monkeypatch.setattr(PairLogit, "damping", 0.5, raising=False)
    monkeypatch.setattr(PairLogit, "_basis", lambda self, X: self.damping * original(self, X))
    assert_refused(frozen / "latest", frozen / "latest/cases.csv")
    added = {**declared.added, "damping": 1.0}
    monkeypatch.setitem(ALGORITHMS, "pair_logit", declared._replace(added=added))
    test_what_ifs_and_coalitions_are_as_released(frozen, "latest")


def test_what_is_not_declared_is_neither_stored_nor_loaded(monkeypatch):
    learner = learner_class("class_shares")().fit([[0], [0]], [0, 1])
    learner.tilt_ = 1.0
    with pytest.raises(RunError, match="does not declare tilt_"):
        pack(learner)
    with monkeypatch.context() as later:
        declared = ALGORITHMS["class_shares"]._replace(added={"tilt_": 0.0})
        later.setitem(ALGORITHMS, "class_shares", declared)
        content = pack(learner)
    with pytest.raises(InputError, match="'tilt_', which this doe-dask does not know"):
        unpack(content)
