import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    PredefinedSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from doe_dask import RunError, SuperLearner
from doe_dask.ensemble.folds import random_folds
from doe_dask.ensemble.tuning import Cut, fit_candidate
from doe_dask.learners.imported import Imported

X, Y = load_wine(return_X_y=True)
X = (X - X.mean(axis=0)) / X.std(axis=0)
CANDIDATES = [
    ("bayes", GaussianNB()),
    ("tree", DecisionTreeClassifier(), {"max_depth": [1, 3]}),
    ("margin", LinearSVC()),
]
BROKEN = ("broken", KNeighborsClassifier(n_neighbors=10_000))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("default", [False, True])
def test_passes_all_of_scikit_learns_checks(default):
    model = SuperLearner(
        [
            ("tree", DecisionTreeClassifier()),
            ("logit", LogisticRegression(solver="newton-cholesky")),
        ],
        folds=2,
    )
    if default:
        model = SuperLearner(folds=2).set_params(forest__n_estimators=3)
    passed = {r["check_name"] for r in check_estimator(model) if r["status"] == "passed"}
    assert len(passed) > 45
    assert "check_sample_weight_equivalence_on_dense_data" in passed


def by_name(*transformers):
    return make_pipeline(make_column_transformer(*transformers), LogisticRegression())


def test_a_frame_reaches_the_candidates_with_its_names_and_text():
    frame = pd.DataFrame({"size": X[:, 0], "kind": np.array(list("xyz"))[Y]}, index=Y * 7)
    candidates = [
        ("numbers", by_name((StandardScaler(), ["size"]))),
        ("text", by_name((OneHotEncoder(), ["kind"])), {"logisticregression__C": [0.01, 100]}),
    ]
    model = SuperLearner(candidates, folds=3, random_state=0).fit(frame, Y)
    assert not model.failures_
    assert model.weights_ == {"numbers": 0, "text": 1}
    assert model.score(frame, Y) == 1
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["kind", "size"]])


def test_groups_share_a_fold():
    rng = np.random.default_rng(0)
    groups = np.arange(60).repeat(4)
    twins, y = rng.normal(size=(60, 2))[groups], rng.integers(2, size=60)[groups]
    model = SuperLearner([("shares", DummyClassifier()), ("memory", KNeighborsClassifier(1))])
    assert model.set_params(random_state=0).fit(twins, y).weights_["memory"] > 0.9
    assert model.fit(twins, y, groups=groups.astype(str)).weights_["memory"] < 0.3
    assert model.set_params(cv=GroupKFold(3)).fit(twins, y, groups=groups).weights_["memory"] < 0.3
    with pytest.raises(ValueError, match="keeps groups whole"), pytest.warns(match="is ignored"):
        model.set_params(cv=3).fit(twins, y, groups=groups)


@pytest.mark.parametrize("labels", [(1, 2, 3), ("a", "b", "c")])
def test_class_weights_go_by_the_users_labels(labels):
    y = np.array(labels)[Y]
    alone = make_pipeline(StandardScaler(), LogisticRegression(class_weight={labels[0]: 9}))
    inside = SuperLearner([("logit", alone)], folds=2).fit(X[:, :2], y)
    expected = alone.fit(X[:, :2], y).predict_proba(X[:, :2])
    np.testing.assert_allclose(inside.predict_proba(X[:, :2]), expected, atol=1e-5)


def test_weights_count_in_the_losses_and_in_tuning():
    weights = np.random.default_rng(0).integers(0, 4, len(Y)) + 20 * (Y == 2)
    folds = PredefinedSplit(np.arange(len(Y)) % 3)
    model = SuperLearner([("bayes", GaussianNB())], cv=folds).fit(X, Y, weights)
    theirs = cross_val_predict(
        GaussianNB(), X, Y, cv=folds, method="predict_proba", params={"sample_weight": weights}
    )
    assert model.cv_loss_["bayes"] == pytest.approx(log_loss(Y, theirs, sample_weight=weights))
    priors = {"priors": [[0.3, 0.4, 0.3], [0.05, 0.05, 0.9]]}
    tuned = SuperLearner([("bayes", GaussianNB(var_smoothing=1e3), priors)], folds=2)
    for given, best in zip((None, weights), priors["priors"], strict=True):
        assert tuned.fit(X, Y, given).estimators_["bayes"].estimator.priors == best
    with pytest.raises(TypeError, match="broken does not take sample_weight"):
        SuperLearner([BROKEN]).fit(X, Y, weights)


def test_a_search_reaches_the_candidates_settings():
    model = SuperLearner([("tree", DecisionTreeClassifier())], folds=2, random_state=0)
    search = GridSearchCV(model, {"tree__max_depth": [1, 3]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"tree__max_depth": 3}
    assert model.set_params(tree=GaussianNB()).get_params()["tree__priors"] is None


def test_splits_that_are_no_folds_are_refused():
    with pytest.raises(ValueError, match="a division of the rows"):
        SuperLearner(CANDIDATES, cv=TimeSeriesSplit(3)).fit(X, Y)


class Flaky(GaussianNB):
    errors: ClassVar = []

    def fit(self, X, y):
        if self.errors:
            raise self.errors.pop()
        return super().fit(X, y)


@pytest.mark.parametrize("error", [RuntimeError("can't start new thread"), ValueError("once")])
def test_a_passing_failure_changes_nothing(error):
    model = SuperLearner([("flaky", Flaky()), CANDIDATES[1]], folds=2, random_state=0)
    undisturbed = model.fit(X, Y).predict_proba(X)
    Flaky.errors.append(error)
    np.testing.assert_array_equal(model.fit(X, Y).predict_proba(X), undisturbed)
    assert not Flaky.errors


def test_default_candidates_learn_text_labels():
    labels = np.array(["x", "y", "z"])[Y]
    model = SuperLearner(folds=2, random_state=0).fit(X[::2], labels[::2])
    assert model.score(X[1::2], labels[1::2]) > 0.9


def test_a_dask_client_changes_nothing(client):
    alone = SuperLearner(CANDIDATES, folds=3, random_state=0)
    on_dask = clone(clone(alone).set_params(client=client))
    assert on_dask.client is client
    restored = pickle.loads(pickle.dumps(on_dask.fit(X, Y)))
    np.testing.assert_array_equal(restored.predict_proba(X), alone.fit(X, Y).predict_proba(X))


def test_tuning_chooses_what_a_grid_search_does():
    grid = [1, 5, 15, 60]
    settings = [{"estimator__n_neighbors": k} for k in grid]
    learner = Imported(KNeighborsClassifier())
    fit, _ = fit_candidate(learner, settings, X, Cut(np.arange(len(Y)), Y, np.arange(5)), 3, 2, 4)
    folds = PredefinedSplit(random_folds(Y, 2, seed=4))
    search = GridSearchCV(
        learner.estimator, {"n_neighbors": grid}, cv=folds, scoring="neg_log_loss"
    )
    np.testing.assert_array_equal(fit.probabilities, search.fit(X, Y).predict_proba(X[:5]))


def test_losses_are_out_of_fold():
    model = SuperLearner([("bayes", GaussianNB())], folds=len(Y)).fit(X, Y)
    theirs = cross_val_predict(
        GaussianNB(), X, Y, cv=PredefinedSplit(range(178)), method="predict_proba"
    )
    assert model.cv_loss_["bayes"] == pytest.approx(log_loss(Y, theirs))


def test_a_class_with_one_row_is_missing_from_a_fold():
    y = np.where(np.arange(len(Y)) == 7, -1, Y)
    model = SuperLearner(CANDIDATES[:2], folds=3, random_state=0).fit(X, y)
    assert not model.failures_
    probabilities = model.predict_proba(X)
    assert probabilities.min() > 0
    assert (model.classes_[probabilities.argmax(axis=1)] == y).mean() > 0.9


def test_a_failed_candidate_is_named_and_gets_no_weight():
    with pytest.warns(FitFailedWarning, match="broken gets no weight.*n_neighbors"):
        model = SuperLearner([BROKEN, CANDIDATES[0]], folds=3).fit(X, Y)
    assert model.weights_ == {"broken": 0, "bayes": 1}
    assert "n_neighbors" in model.failures_["broken"]


def test_text_that_leaves_only_a_constant_model_is_refused():
    frame = pd.DataFrame(X).add_prefix("x").assign(region=np.resize(["Asia", "Europe"], len(X)))
    with pytest.raises(ValueError, match=r"only a constant model.*encode it first"):
        SuperLearner(folds=2).fit(frame, Y)


def test_fails_when_every_candidate_does():
    with pytest.raises(RunError, match=r"(?s)every candidate failed.*broken"):
        SuperLearner([BROKEN], folds=3).fit(X, Y)


def test_gaps_are_accepted_if_every_candidate_accepts_them():
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X)
    model = SuperLearner([("tree", DecisionTreeClassifier(max_depth=3))], folds=3, random_state=0)
    assert model.fit(gappy, Y).score(gappy, Y) > 0.9
    model.set_params(tree=make_pipeline(SimpleImputer(), GaussianNB()))
    assert model.fit(gappy, Y).score(gappy, Y) > 0.9
    with pytest.raises(ValueError, match="NaN"):
        SuperLearner(CANDIDATES, folds=3).fit(gappy, Y)
