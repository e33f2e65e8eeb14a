import importlib
import sys

import pytest

from doe_dask import InputError, run_job, score_table

MODULE = """
from my_constants import SHARE
from sklearn.naive_bayes import GaussianNB

class Mine(GaussianNB):
    def predict_proba(self, X):
        return super().predict_proba(X) * SHARE + (1 - SHARE) / 3
"""
UNSTORABLE = """
from sklearn.naive_bayes import GaussianNB

class Mine(GaussianNB):
    def fit(self, X, y):
        self.rule_ = lambda X: X
        return super().fit(X, y)
"""
JOB = """
imputations = 1
folds = 3
simulation = {}
scoring.years = [1990, 1990]
candidates.mine = { algorithm = "my_models.Mine", features = ["components"] }
"""


def test_a_users_own_module_is_trusted_by_name_and_never_stale(tmp_path, client, monkeypatch):
    def write_module(share):
        """Only what the estimator's module imports ever changes."""
        (tmp_path / "my_models.py").write_text(MODULE)
        (tmp_path / "my_constants.py").write_text(f"SHARE = {share}")
        for name in ("my_models", "my_constants"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("doe_dask.api.running.draw_report", lambda run: None)
    (tmp_path / "job.toml").write_text(JOB)
    write_module(0.5)
    run = run_job(tmp_path / "job.toml", tmp_path / "run", cluster=client)
    before, rows = run.scores(directed=True), tmp_path / "rows.csv"
    before[["ccode_a", "ccode_b", "year"]].to_csv(rows, index=False)

    write_module(0.5)
    with pytest.raises(InputError, match="--trust my_models"):
        score_table(run, rows)
    assert "my_models" not in sys.modules
    scores = score_table(run, rows, trust=["my_models"]).scores
    assert scores["pr_win_a"].to_numpy() == pytest.approx(before["pr_win_a"])

    write_module(0.25)
    with pytest.raises(InputError, match="no longer gives"):
        score_table(run, rows, trust=["my_models"])
    with pytest.raises(InputError, match="--replace"):
        run_job(tmp_path / "job.toml", tmp_path / "run", cluster=client)
    run = run_job(tmp_path / "job.toml", tmp_path / "run", cluster=client, replace=True)
    after = run.scores(directed=True)
    halved = 1 / 3 + (before["pr_win_a"] - 1 / 3) / 2
    assert after["pr_win_a"].to_numpy() == pytest.approx(halved)


def test_a_classifier_that_cannot_be_stored_stops_the_run(run_cheaply, tmp_path, monkeypatch):
    (tmp_path / "my_closure.py").write_text(UNSTORABLE)
    monkeypatch.syspath_prepend(tmp_path)
    mine = {"algorithm": "my_closure.Mine", "features": ["components"]}
    with pytest.raises(InputError, match="Mine cannot be stored"):
        run_cheaply({"candidates.mine": mine, "imputations": 1})
