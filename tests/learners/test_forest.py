import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from doe_dask.learners.base import Learner
from doe_dask.learners.trees.forest import RandomForest
from doe_dask.learners.trees.growth import Grower, GrownTree

X, y = make_classification(200, 6, n_informative=4, n_classes=3, flip_y=0.2, random_state=0)
FOLDS = np.arange(len(y)) % 3


def test_differs_from_r_by_no_more_than_the_noise_of_voting(r_stack):
    ours = r_stack.ours(RandomForest(n_trees=500, mtry=4, random_state=0))
    theirs = r_stack.theirs("rf")
    noise = (theirs * (1 - theirs)).mean() * (1 / 500 + 1 / 1000)
    assert ((ours - theirs) ** 2).mean() < 1.3 * noise


def test_agrees_with_scikit_learn():
    theirs = RandomForestClassifier(400, max_features=2, random_state=0).fit(X[:120], y[:120])
    ours = RandomForest(2000, random_state=0).fit(X[:120], y[:120]).predict_proba(X[120:])
    noise = (ours * (1 - ours)).mean() * (1 / 400 + 1 / 2000)
    assert ((ours - theirs.predict_proba(X[120:])) ** 2).mean() < 1.5 * noise


def test_the_seed_fixes_the_forest_and_mtry_is_clipped():
    first, clipped, reseeded = (
        RandomForest(10, mtry, random_state=seed).fit(X, y).predict_proba(X)
        for mtry, seed in [(6, 1), (99, 1), (6, 2)]
    )
    np.testing.assert_array_equal(first, clipped)
    assert not np.array_equal(first, reseeded)


def test_smoothing_adds_pseudo_rows_with_the_parents_shares():
    counts = np.array([[6.0, 2], [4, 0], [2, 2], [2, 0], [0, 2]])
    tree = GrownTree(None, None, np.array([1, 0, 3, 0, 0], np.int32), counts)
    np.testing.assert_allclose(tree.shares(4)[:, 1], [1 / 4, 1 / 8, 3 / 8, 1.5 / 6, 3.5 / 6])


def test_out_of_bag_averages_exactly_the_trees_that_did_not_draw_the_row():
    settings = [{"smoothing": 3.0}, {"mtry": 5, "min_leaf": 4}, {}, {"n_trees": 2}]
    model = RandomForest(12, random_state=0)
    tuned = model.tuning_predictions(X, y, settings, FOLDS)
    for setting, held_out in zip(settings, tuned, strict=True):
        variant = RandomForest(**{**model.get_params(), **setting})
        unseen = np.array([weight == 0 for _, weight in variant._grow(Grower(X, y, 3))])
        totals = [
            size * variant.set_params(n_trees=size).fit(X, y).predict_proba(X)
            for size in range(1, len(unseen) + 1)
        ]
        sums = (np.diff(totals, axis=0, prepend=0) * unseen[..., None]).sum(axis=0)
        sums[~unseen.any(axis=0)] = 1
        np.testing.assert_allclose(held_out, sums / sums.sum(axis=1, keepdims=True), atol=1e-12)


def test_out_of_bag_finds_no_skill_in_shuffled_outcomes():
    shuffled = np.random.default_rng(0).permutation(y)
    held_out = RandomForest(200, random_state=0).tuning_predictions(X, shuffled, [{}], FOLDS)
    assert held_out[0, np.arange(len(y)), shuffled].mean() == pytest.approx(1 / 3, abs=0.04)


def test_inner_folds_are_used_on_request():
    model = RandomForest(5, out_of_bag=False, random_state=0)
    settings = [{"mtry": 1}, {"smoothing": 1.0}, {"mtry": 1, "smoothing": 2.0}]
    np.testing.assert_array_equal(
        model.tuning_predictions(X, y, settings, FOLDS),
        Learner.tuning_predictions(model, X, y, settings, FOLDS),
    )


@pytest.mark.parametrize("setting", [{"mtry": 0}, {"smoothing": np.nan}, {"n_trees": 1.5}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        RandomForest(**setting).fit(X, y)
