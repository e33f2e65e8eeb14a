"""What every registered algorithm must do."""

import numpy as np
import pytest
from dask.base import tokenize
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from doe_dask.common.digest import digest
from doe_dask.learners.base import StateGrid
from doe_dask.learners.imported import Imported
from doe_dask.learners.registry import ALGORITHMS, IMPORTED, learner_class
from doe_dask.store.codec import pack, unpack

SMALL = {
    "forest": {"n_trees": 20},
    "nets": {"n_nets": 2},
    "xgboost": {"n_rounds": 20, "learning_rate": 0.3},
    "knn": {"k": 5},
    "c50": {"trials": 3},
}


def build(name):
    if name == "imported":
        return Imported(LogisticRegression(), standardise=True)
    learner = learner_class(name)(**SMALL.get(name, {}))
    return learner.set_params(random_state=0) if hasattr(learner, "random_state") else learner


def sample(n_classes):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(200, 5))
    index = X[:, 0] - X[:, 2] + X[:, 4] + rng.logistic(size=200) / 2
    return X, np.searchsorted(np.quantile(index, np.arange(1, n_classes) / n_classes), index)


every_learner = pytest.mark.parametrize("name", [*ALGORITHMS, "imported"])


@every_learner
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_is_a_scikit_learn_classifier(name):
    results = check_estimator(build(name))
    assert sum(result["status"] == "passed" for result in results) > 40


@every_learner
@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_grid_and_stored_copy_equal_plain_rows(name, n_classes):
    X, y = sample(n_classes)
    learner = build(name).fit(X, y)
    from_b = np.array([False, False, True, True, False])
    grid = StateGrid(X[:9] * ~from_b, X[9:16] * from_b, from_b)
    rows = learner.predict_proba(grid.rows())

    np.testing.assert_allclose(rows.sum(axis=1), 1, atol=1e-9)
    np.testing.assert_allclose(learner.predict_grid(grid).reshape(rows.shape), rows, atol=1e-5)
    np.testing.assert_array_equal(unpack(pack(learner)).predict_proba(grid.rows()), rows)


@every_learner
def test_columns_without_information_give_finite_probabilities(name):
    _, y = sample(3)
    probabilities = build(name).fit(np.zeros((len(y), 1)), y).predict_proba(np.zeros((2, 1)))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@every_learner
def test_same_seed_same_model(name):
    X, y = sample(3)
    first, second = (build(name).fit(X, y).predict_proba(X) for _ in range(2))
    assert digest(first) == digest(second)


@every_learner
def test_the_registry_declares_just_what_it_holds(name):
    declared, learner = ALGORITHMS.get(name, IMPORTED), build(name).fit(*sample(3))
    settings = {stored for stored in declared.stored if not stored.endswith("_")}
    assert settings == set(learner.get_params(deep=False))
    assert sorted(declared.stored) == sorted(held for held in vars(learner) if held[0] != "_")


def test_dask_tells_apart_learners_that_share_their_settings():
    X, y = sample(3)
    assert tokenize(build("knn").fit(X, y)) != tokenize(build("knn").fit(X + 1, y))
