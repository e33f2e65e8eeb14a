import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from doe_dask.learners.base import Learner, StateGrid
from doe_dask.learners.knn import TIE_FACTOR, NearestNeighbours


def sample(seed):
    """Smooth, very skewed or heavily tied columns, with duplicated rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(12, 500), rng.integers(1, 9)))
    X = [X, np.exp(4 * X), X.round()][seed % 3]
    X[len(X) // 2 :: 2] = X[0]
    return rng, X, rng.permutation(np.arange(len(X)) % rng.integers(2, 6))


def test_matches_r_row_by_row(r_stack):
    assert_allclose(r_stack.ours(NearestNeighbours()), r_stack.theirs("knn"), atol=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_grid_and_rows_equal_a_full_sort(seed):
    rng, X, y = sample(seed)
    k = int(rng.choice([1, 2, 7, 25, 250, 1000]))
    from_b = rng.random(X.shape[1]) < 0.5
    states = np.vstack([X[:10], X[:2] * 1e4, X[:2] + 1e-25])
    grid = StateGrid(states * ~from_b, states[::-2] * from_b, from_b)
    model = NearestNeighbours(k).fit(X, y)

    mean, sd = X.mean(axis=0), X.std(axis=0, ddof=1)
    distances = cdist((grid.rows() - mean) / sd, (X - mean) / sd, "sqeuclidean")
    near = distances <= np.sort(distances)[:, [min(k, len(X)) - 1]] * TIE_FACTOR
    expected = near @ np.eye(y.max() + 1)[y] / near.sum(axis=1, keepdims=True)
    assert_array_equal(model.predict_proba(grid.rows()), expected)
    assert_array_equal(model.predict_grid(grid).reshape(expected.shape), expected)


@pytest.mark.parametrize("seed", range(6))
def test_tuning_equals_the_plain_path_with_a_class_of_one_row(seed):
    _, X, y = sample(seed)
    y = np.append(0, y[1:] + 1) if seed % 2 else np.append(y[1:].max() + 1, y[1:])
    model, folds = NearestNeighbours(3), np.arange(len(y)) % 4
    settings = [{"k": 25}, {}, {"k": 1}, {"k": 1000}]
    assert_array_equal(
        model.tuning_predictions(X, y, settings, folds),
        Learner.tuning_predictions(model, X, y, settings, folds),
    )


def test_all_rows_tied_with_the_kth_vote():
    model = NearestNeighbours(1).fit([[-1], [1], [1], [5]], [0, 1, 1, 0])
    assert_allclose(model.predict_proba([[0]]), [[1 / 3, 2 / 3]])


def test_a_constant_column_is_ignored_whatever_its_new_value():
    model = NearestNeighbours(1).fit([[0, 3], [1, 3]], [0, 1])
    assert model.predict_proba([[0, 1e6]]).tolist() == [[1, 0]]


@pytest.mark.parametrize("k", [0, 2.5, True])
def test_bad_k_is_refused(k):
    _, X, y = sample(0)
    with pytest.raises(ValueError, match="k must be"):
        NearestNeighbours().tuning_predictions(X, y, [{"k": k}], np.arange(len(y)) % 2)
