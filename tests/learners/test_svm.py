from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from doe_dask.learners.base import Learner, StateGrid
from doe_dask.papers import svm
from doe_dask.papers.svm import MAX_ROWS, RbfSvm, cost_path, couple, kernel_cache
from doe_dask.papers.svm_kernel import fit_sigmoid, rbf


def sample(seed, classes=3, rows=240):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % classes)
    X = rng.normal(size=(rows, 4)) + rng.normal(size=(classes, 4))[y]
    X[-10:] = X[:10]
    return np.exp(X) if seed % 2 else X, y


def test_agrees_with_kernlab(r_stack):
    ours, theirs = r_stack.ours(RbfSvm(random_state=0)), r_stack.theirs("svm")
    assert r_stack.loss(ours) == pytest.approx(r_stack.loss(theirs), abs=0.01)
    assert np.abs(ours - theirs).mean() < 0.015


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("sigma", "C"), [(0.2, 0.01), (0.2, 1), (1, 4), (0.5, 100)])
def test_decision_values_match_libsvm(seed, sigma, C):
    X, y = sample(seed, classes=3 + seed % 3)
    Z = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    theirs = SVC(gamma=sigma, C=C, tol=1e-6, decision_function_shape="ovo").fit(Z, y)
    ours = RbfSvm(sigma, C, 0).fit(X, y)
    assert_allclose(ours._decisions(X).T, theirs.decision_function(Z), atol=0.02)


def test_warm_path_matches_libsvm_on_rows_left_out():
    X, y = sample(0, classes=2)
    test, costs = np.arange(len(y)) < 40, [0.25, 0.7, 2, 50]
    path = cost_path(kernel_cache(X, 0.3), (2.0 * y - 1) * ~test, costs)
    for C, (weights, _, decisions) in zip(costs, path, strict=True):
        theirs = SVC(gamma=0.3, C=C, tol=1e-6).fit(X[~test], y[~test])
        assert_allclose(decisions, theirs.decision_function(X), atol=0.01)
        assert not weights[test].any()


@pytest.mark.parametrize("slots", [2, 3, 50])
def test_a_small_kernel_cache_changes_nothing(monkeypatch, slots):
    X, y = sample(0, classes=2)
    roomy = RbfSvm(random_state=0).fit(X, y).predict_proba(X)
    monkeypatch.setattr(svm, "CACHE_BYTES", 4 * len(y) * slots)
    assert_array_equal(RbfSvm(random_state=0).fit(X, y).predict_proba(X), roomy)


def test_kernel_matches_scikit_learn():
    X, _ = sample(0)
    assert_allclose(rbf(X, X.T.copy(), 2.0), rbf_kernel(X, gamma=2.0), rtol=0, atol=1e-12)


def test_sigmoid_is_a_logit_on_platts_targets():
    X, y = sample(2, classes=2)
    decisions, half = X[:, 0].copy(), len(y) / 2
    targets = np.where(y, half + 1, 1) / (half + 2)
    theirs = LogisticRegression(C=np.inf, tol=1e-10).fit(
        np.tile(decisions, 2)[:, None], np.repeat([1, 0], len(y)), np.append(targets, 1 - targets)
    )
    expected = [theirs.coef_.item(), theirs.intercept_.item()]
    assert_allclose(fit_sigmoid(decisions, y == 1), expected, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_coupling_minimises_the_pairwise_disagreement(classes):
    i, j = np.array(list(combinations(range(classes), 2))).T
    log_odds = np.random.default_rng(0).normal(scale=2, size=len(i))
    best = minimize(
        lambda p: ((expit(-log_odds) * p[i] - expit(log_odds) * p[j]) ** 2).sum(),
        np.full(classes, 1 / classes),
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        tol=1e-14,
    )
    assert_allclose(couple(log_odds[:, None], classes)[0], best.x, atol=1e-5)
    assert (couple(1e3 * np.random.default_rng(0).normal(size=(len(i), 500)), classes) > 0).all()


@pytest.mark.parametrize(("a", "b", "classes"), [(1, 1, 2), (90, 60, 3), (3, 20, 4)])
def test_grid_equals_rows(a, b, classes):
    X, y = sample(1, classes)
    model, from_b = RbfSvm(1, 4, 0).fit(X, y), np.array([False, True, True, False])
    grid = StateGrid(X[:a] ** 2 * ~from_b, X[-b:] * from_b, from_b)
    cells = model.predict_grid(grid).reshape(-1, classes)
    assert_allclose(cells, model.predict_proba(grid.rows()), atol=1e-9)


def test_tuning_is_close_to_the_plain_path():
    X, y = sample(0, rows=600)
    model, folds = RbfSvm(random_state=0), np.arange(len(y)) % 10
    settings = [{"C": 4}, {"sigma": 3}, {"C": 0.05}, {}, {"C": 4, "random_state": 1}]
    fast = model.tuning_predictions(X, y, settings, folds)
    plain = Learner.tuning_predictions(model, X, y, settings, folds)
    # The two calibrate on different folds, which matters most at small C.
    assert np.abs(fast - plain).mean(axis=(1, 2)).max() < 0.02


def test_tuning_finds_no_skill_in_noise():
    X, y = sample(0, rows=600)
    y = np.random.default_rng(1).permutation(y)
    held_out = RbfSvm(5, 100).tuning_predictions(X, y, [{}], np.arange(len(y)) % 5)[0]
    assert -np.log(held_out[np.arange(len(y)), y]).mean() > np.log(3) - 0.01


@pytest.mark.parametrize("classes", [1, 2, 3])
def test_a_class_of_one_row(classes):
    X, y = sample(0, classes)
    y = np.append(0, y[1:] + 1)
    folds = np.arange(len(y)) % 3
    held_out = RbfSvm().tuning_predictions(X, y, [{}], folds)[0]
    assert_array_equal(held_out[:, 0] == 0, folds == 0)
    assert_allclose(held_out.sum(axis=1), 1)
    assert RbfSvm(random_state=0).fit(X, y).predict_proba(X)[:, 0].mean() < 0.03


def test_constant_columns_give_about_the_class_shares():
    model = RbfSvm(random_state=0).fit(np.ones((200, 2)), np.repeat([0, 1, 2], [20, 150, 30]))
    assert_allclose(model.predict_proba([[1, 1]]), [[0.1, 0.75, 0.15]], atol=0.02)


def test_too_many_rows_are_refused():
    rows = np.arange(MAX_ROWS + 1)
    with pytest.raises(ValueError, match="at most 32,000"):
        RbfSvm().fit(rows[:, None], rows % 2)
    with pytest.raises(ValueError, match="at most 32,000"):
        RbfSvm().tuning_predictions(rows[:, None], rows % 2, [{}], rows % 3)


@pytest.mark.parametrize("setting", [{"C": 0}, {"sigma": np.nan}, {"C": "1"}, {"random_state": -1}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(ValueError, match="must be"):
        RbfSvm(**setting).fit(*sample(0))
