import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from doe_dask import RunError, SuperLearner
from doe_dask.ensemble.folds import random_folds
from doe_dask.ensemble.tuning import fit_candidate
from doe_dask.learners.imported import Imported

X, Y = load_wine(return_X_y=True)
X = (X - X.mean(axis=0)) / X.std(axis=0)
CANDIDATES = [
    ("bayes", GaussianNB()),
    ("tree", DecisionTreeClassifier(), {"max_depth": [1, 3]}),
    ("margin", LinearSVC()),
]
BROKEN = ("broken", KNeighborsClassifier(n_neighbors=10_000))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_is_a_scikit_learn_classifier():
    model = SuperLearner([("bayes", GaussianNB()), ("logit", LogisticRegression())], folds=3)
    assert sum(result["status"] == "passed" for result in check_estimator(model)) > 40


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
    fit, _ = fit_candidate(learner, settings, X, Y, X[:5], n_classes=3, inner_folds=2, seed=4)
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
    model = SuperLearner([BROKEN, CANDIDATES[0]], folds=3).fit(X, Y)
    assert model.weights_ == {"broken": 0, "bayes": 1}
    assert "n_neighbors" in model.failures_["broken"]


def test_fails_when_every_candidate_does():
    with pytest.raises(RunError, match=r"(?s)every candidate failed.*broken"):
        SuperLearner([BROKEN], folds=3).fit(X, Y)


def test_gaps_are_accepted_if_every_candidate_accepts_them():
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X)
    model = SuperLearner([("tree", DecisionTreeClassifier(max_depth=3))], folds=3, random_state=0)
    assert model.fit(gappy, Y).score(gappy, Y) > 0.9
    with pytest.raises(ValueError, match="NaN"):
        SuperLearner(CANDIDATES, folds=3).fit(gappy, Y)
