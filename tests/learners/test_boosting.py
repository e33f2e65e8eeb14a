import numpy as np
import pytest
import xgboost
from sklearn.datasets import make_classification

from doe_dask.learners.base import Learner
from doe_dask.learners.trees.boosting import BoostedTrees


def sample(n_classes=3):
    return make_classification(200, 6, n_informative=4, n_classes=n_classes, random_state=0)


@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize(
    "setting", [{}, {"max_depth": 7, "subsample": 0.7, "colsample": 0.5}, {"min_child_weight": 1e3}]
)
def test_predicts_as_xgboost_on_both_sides_of_every_threshold(n_classes, setting):
    X, y = sample(n_classes)
    model = BoostedTrees(15, learning_rate=0.3, random_state=0, **setting).fit(X, y)
    tests = np.arange(len(model.feature_))
    on, above = X[tests % len(X)], X[tests % len(X)]
    on[tests, model.feature_] = model.threshold_
    above[tests, model.feature_] = np.nextafter(model.threshold_, np.inf)
    rows = np.vstack([X, on, above])
    start = np.tile(np.log(np.bincount(y) / len(y)), (len(rows), 1))
    theirs = model._train(X, y).predict(xgboost.DMatrix(rows, base_margin=start, nthread=1))
    np.testing.assert_allclose(model.predict_proba(rows), theirs, atol=2e-6)


def test_tuning_equals_the_plain_path():
    X, y = sample()
    y += 1
    y[0] = 0  # a class that one training set lacks
    model = BoostedTrees(8, subsample=0.8, colsample=0.7, random_state=0)
    settings = [{"n_rounds": 3}, {"max_depth": 1}, {}, {"n_rounds": 12}, {"reg_lambda": 9.0}]
    folds = np.arange(len(y)) % 3
    np.testing.assert_allclose(
        model.tuning_predictions(X, y, settings, folds),
        Learner.tuning_predictions(model, X, y, settings, folds),
        atol=2e-6,
    )


def test_beats_the_class_shares_on_real_disputes(r_stack):
    ours = r_stack.ours(BoostedTrees(n_rounds=60, random_state=0))
    assert r_stack.loss(ours) < 0.82 * r_stack.loss(r_stack.theirs("null"))


@pytest.mark.parametrize("setting", [{"subsample": 0}, {"colsample": 1.5}, {"reg_lambda": -1}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        BoostedTrees(**setting).fit(*sample())
