"""What the three tree learners share: the grower, and scoring a grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from doe_dask.learners.base import StateGrid
from doe_dask.learners.trees.boosting import BoostedTrees
from doe_dask.learners.trees.cart import Cart
from doe_dask.learners.trees.forest import RandomForest
from doe_dask.learners.trees.growth import Grower

SEEDS = st.integers(0, 10_000)


def sample(rng, n_rows, n_classes):
    """Columns that are continuous, tied, heavily tied and constant."""
    X = rng.normal(size=(n_rows, 4))
    y = np.digitize(X[:, :3].sum(axis=1) + rng.normal(size=n_rows), np.arange(n_classes - 1))
    return np.column_stack([X[:, 0], X[:, 1].round(1), X[:, 2].round(), np.ones(n_rows)]), y


def split_score(goes_left, counts, min_leaf):
    sides = [counts[goes_left].sum(axis=0), counts[~goes_left].sum(axis=0)]
    if min(side.sum() for side in sides) < min_leaf:
        return 0.0
    return sum((side**2).sum() / side.sum() for side in sides)


@given(SEEDS, st.integers(2, 150), st.integers(2, 5), st.sampled_from([1, 2, 7]))
def test_every_split_is_the_best_that_brute_force_finds(seed, n_rows, n_classes, min_leaf):
    rng = np.random.default_rng(seed)
    X, y = sample(rng, n_rows, n_classes)
    weight = np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows).astype(np.uint32)
    tree = Grower(X, y, n_classes).grow_random(weight, 4, min_leaf, np.array([seed], np.uint64))

    members = {0: np.flatnonzero(weight)}
    for node, left in enumerate(tree.left):
        rows = members[node]
        counts = np.eye(n_classes)[y[rows]] * weight[rows, None]
        np.testing.assert_array_equal(tree.counts[node], counts.sum(axis=0))
        best = max(split_score(x <= cut, counts, min_leaf) for x in X[rows].T for cut in set(x))
        if not left:
            assert best == 0 or len(set(y[rows])) == 1
            continue
        x = X[rows, tree.feature[node]]
        goes_left = x <= tree.threshold[node]
        assert split_score(goes_left, counts, min_leaf) == pytest.approx(best, rel=1e-11)
        assert tree.threshold[node] == (x[goes_left].max() + x[~goes_left].min()) / 2
        members[left], members[left + 1] = rows[goes_left], rows[~goes_left]


@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_classes"),
    [(3, 1, 2), (70, 16, 3), (300, 17, 5), (300, 40, 2), (3000, 5, 3)],
)
@pytest.mark.parametrize("seed", range(4))
def test_tallies_and_bitmaps_grow_the_same_tree(seed, n_rows, n_features, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.integers(rng.choice([2, 9, 10**6], n_features), size=(n_rows, n_features)) * 0.1
    y = np.minimum(rng.geometric(0.3 + 0.15 * seed, n_rows) + (X[:, 0] > 0.3), n_classes) - 1
    weight = np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows).astype(np.uint32)
    trees = []
    for least_mtry in (1, np.inf):
        grower = Grower(X, y, n_classes)
        grower._least_mtry_for_tallies = least_mtry
        mtry = 1 + seed * (n_features - 1) // 3
        trees.append(grower.grow_random(weight, mtry, 1, np.array([seed], np.uint64)))
        assert ("_tallies" in vars(grower)) == (least_mtry == 1)
    for by_tallies, by_bitmaps in zip(*trees, strict=True):
        np.testing.assert_array_equal(by_tallies, by_bitmaps)


@pytest.mark.parametrize(
    "model",
    [
        RandomForest(19, random_state=0),
        RandomForest(19, min_leaf=3, smoothing=2.0, random_state=0),
        Cart(cp=0, min_split=4, min_leaf=2),
        Cart(cp=1),
        BoostedTrees(7, random_state=0),
    ],
    ids=str,
)
@given(seed=SEEDS, n_a=st.sampled_from([1, 3, 64, 70]), n_b=st.sampled_from([1, 61, 130]))
def test_grid_equals_rows_even_on_the_thresholds(model, seed, n_a, n_b):
    rng = np.random.default_rng(seed)
    X, y = sample(rng, 120, 2 + seed % 3)
    fitted = clone(model).fit(X, y)
    pools = [np.r_[X[:, f], fitted.threshold_[fitted.feature_ == f]] for f in range(4)]
    a, b = (np.column_stack([rng.choice(pool, n) for pool in pools]) for n in (n_a, n_b))
    from_b = rng.random(4) < 0.5
    grid = StateGrid(a * ~from_b, b * from_b, from_b)
    expected = fitted.predict_proba(grid.rows()).reshape(n_a, n_b, -1)
    np.testing.assert_allclose(fitted.predict_grid(grid), expected, atol=1e-12)


@pytest.mark.parametrize("a", [np.zeros((1, 3)), np.full((1, 4), np.nan)])
def test_a_malformed_grid_is_refused(a):
    fitted = Cart().fit(*sample(np.random.default_rng(0), 100, 3))
    with pytest.raises(ValueError, match="4 features, all finite"):
        fitted.predict_grid(StateGrid(a, np.zeros_like(a), np.zeros(a.shape[1], bool)))


@pytest.mark.parametrize("model", [Cart(min_split=2, min_leaf=1), RandomForest(9, random_state=0)])
@pytest.mark.parametrize("low", [1.0, np.nextafter(1.0, 2), 0.0, -1e300])
def test_neighbouring_floats_are_told_apart(model, low):
    X = np.repeat([[low], [np.nextafter(low, np.inf)]], 20, axis=0)
    y = np.repeat([0, 1], 20)
    np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), np.eye(2)[y])
