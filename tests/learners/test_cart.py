import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

from doe_dask.learners.base import Learner
from doe_dask.learners.trees.cart import Cart


def sample(seed):
    return make_classification(300, 6, n_informative=4, n_classes=3, flip_y=0.3, random_state=seed)


def test_matches_rpart_row_by_row(r_stack):
    np.testing.assert_allclose(r_stack.ours(Cart(max_depth=4)), r_stack.theirs("cart"), atol=1e-6)


@given(st.integers(0, 10_000))
def test_a_stump_predicts_as_scikit_learns(seed):
    X, y = sample(seed)
    theirs = DecisionTreeClassifier(max_depth=1, min_samples_leaf=7).fit(X, y)
    ours = Cart(max_depth=1, cp=0).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize(
    ("cp", "shares"), [(0.49, [0.25, 0.75]), (0.5, [0.85, 0.15]), (1, [0.85, 0.15])]
)
def test_a_split_must_correct_more_than_cp_of_the_errors(cp, shares):
    # The only split corrects 6 of 12 errors.
    X = np.repeat([0.0, 1.0, 1.0, 0.0], [65, 3, 9, 3])[:, None]
    y = np.repeat([0, 0, 1, 1], [65, 3, 9, 3])
    np.testing.assert_allclose(Cart(cp=cp).fit(X, y).predict_proba([[1.0]]), [shares])


@pytest.mark.parametrize("seed", range(4))
def test_tuning_equals_the_plain_path(seed):
    X, y = sample(seed)
    y[0] = 3  # a class that one training set lacks
    settings = [{"max_depth": depth, "cp": cp} for depth in (1, 3, 5, 30) for cp in (0, 0.02)]
    settings += [{"min_leaf": 2, "min_split": 5}, {}]
    folds = np.arange(len(y)) % 3
    np.testing.assert_allclose(
        Cart().tuning_predictions(X, y, settings, folds),
        Learner.tuning_predictions(Cart(), X, y, settings, folds),
        atol=1e-12,
    )


@pytest.mark.parametrize("setting", [{"max_depth": 31}, {"cp": -1}, {"cp": "0"}, {"min_leaf": 0}])
def test_a_bad_setting_is_named(setting):
    X, y = sample(0)
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        Cart().tuning_predictions(X, y, [setting], np.arange(len(y)) % 2)


def test_tuning_by_splits_gives_carets_losses(r_stack):
    # From train(method = "rpart2", maxdepth 2:10) on these folds; caret clips at 1e-15.
    carets = [0.4366052] * 2 + [0.5746851] + [0.5971424] * 2 + [0.5998654] + [0.6175890] * 3
    settings = [{"max_depth": depth} for depth in range(2, 11)]
    folds, y = r_stack.table["fold"].to_numpy(), r_stack.y
    held_out = Cart(tune_by_splits=True).tuning_predictions(r_stack.X, y, settings, folds)
    losses = -np.log(held_out[:, np.arange(len(y)), y].clip(1e-15)).mean(axis=1)
    np.testing.assert_allclose(losses, carets, atol=1e-6)
