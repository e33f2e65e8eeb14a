import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from doe_dask.learners.base import Learner, StateGrid
from doe_dask.papers.c50 import C50

KINDS = [
    {"trials": trials, "rules": rules, "winnow": winnow}
    for trials in (1, 8)
    for rules in (False, True)
    for winnow in (False, True)
]


def world(seed, rows=400, classes=3):
    """Three features that matter, one with ties, then noise and a constant."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6))
    X[:, 1], X[:, 5] = X[:, 1].round(1), 7.0
    score = X[:, 0] + X[:, 1] * X[:, 2] + 0.4 * rng.normal(size=rows)
    return X, score.argsort().argsort() * classes // rows


@pytest.mark.parametrize(
    ("name", "setting", "share_equal"),
    [("tree", {}, 0.98), ("rules", {"rules": True}, 0.98), ("boost20", {"trials": 20}, 0.7)],
)
def test_matches_r(r_stack, name, setting, share_equal):
    ours, theirs = r_stack.ours(C50(**setting)), r_stack.theirs(f"c50_{name}")
    # Of two equally good cuts we take the first and R the one that rounding favours.
    assert (np.abs(ours - theirs).max(axis=1) < 1e-4).mean() > share_equal
    assert (ours.argmax(axis=1) == theirs.argmax(axis=1)).mean() > 0.99
    for label in range(3):
        assert np.corrcoef(ours[:, label], theirs[:, label])[0, 1] > 0.9


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("classes", [2, 3, 5])
def test_first_cut_is_scikit_learns(seed, classes):
    X, y = world(seed, classes=classes)
    column = X[:, :1].round(2)
    stump = DecisionTreeClassifier(criterion="entropy", max_depth=1, min_samples_leaf=140)
    cut = stump.fit(column, y).tree_.threshold[0]
    assert set(C50(min_cases=140).fit(column, y).threshold_) == {column[column <= cut].max()}


def test_leaves_are_smoothed_by_the_class_shares_and_rules_are_not():
    X, y = np.arange(40.0)[:, None], np.repeat([0, 1], [30, 10])
    expected = [[30.75 / 31, 0.25 / 31], [0.75 / 11, 10.25 / 11]]
    np.testing.assert_allclose(C50().fit(X, y).predict_proba([[29], [29.1]]), expected)
    np.testing.assert_array_equal(C50(rules=True).fit(X, y).predict_proba([[29], [30]]), np.eye(2))
    assert len(C50(trials=10).fit(X, y).default_) == 1


def test_winnowing_keeps_the_signal_and_ignores_what_it_drops():
    X, _ = world(0)
    model = C50(trials=5, winnow=True).fit(X, X[:, 3] + X[:, 4] > 0)
    assert model.kept_[[3, 4]].all() and not model.kept_[5]
    np.testing.assert_array_equal(model.predict_proba(X * model.kept_), model.predict_proba(X))


@pytest.mark.parametrize("rules", [False, True])
def test_boosting_helps_on_many_rows(rules):
    X, y = world(1, rows=8000)
    single, boosted = (C50(trials, rules).fit(X[:5000], y[:5000]) for trials in (1, 15))
    assert len(boosted.default_) == 15
    assert boosted.score(X[5000:], y[5000:]) > single.score(X[5000:], y[5000:]) > 0.7


@pytest.mark.parametrize("setting", KINDS)
@pytest.mark.parametrize(("shape", "classes"), [((1, 1), 2), ((45, 30), 3), ((3, 50), 5)])
def test_grid_equals_rows(setting, shape, classes):
    X, y = world(2, classes=classes)
    from_b = np.arange(6) % 2 == 0
    grid = StateGrid(X[: shape[0]] * ~from_b, X[-shape[1] :] * from_b, from_b)
    model = C50(**setting).fit(X, y)
    by_row = model.predict_proba(grid.rows()).reshape(*shape, classes)
    np.testing.assert_allclose(model.predict_grid(grid), by_row, atol=1e-12)


def test_tuning_equals_separate_fits_even_with_a_class_missing():
    X, y = world(3)
    y = np.append(0, y[1:] + 1)
    settings = [*KINDS, {"confidence": 0.01, "trials": 4}, {"min_cases": 20, "winnow": True}]
    folds = np.arange(len(y)) % 3
    plain = Learner.tuning_predictions(C50(), X, y, settings, folds)
    np.testing.assert_allclose(C50().tuning_predictions(X, y, settings, folds), plain, atol=1e-12)


def test_fewer_trials_are_the_start_of_the_longest_run():
    X, y = world(4)
    folds = np.arange(len(y)) % 2
    tuned = C50().tuning_predictions(X, y, [{"trials": 10}, {"trials": 30}], folds)[0]
    longest = C50(trials=30).fit(X[folds == 1], y[folds == 1])
    np.testing.assert_allclose(tuned[::2], longest.set_params(trials=10).predict_proba(X[::2]))
    separate = Learner.tuning_predictions(C50(), X, y, [{"trials": 10}], folds)[0]
    assert np.corrcoef(tuned.ravel(), separate.ravel())[0, 1] > 0.95


@pytest.mark.parametrize("seed", range(40))
def test_awkward_data_gives_probabilities(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([2, 3, 9, 64, 65, 200])
    X = rng.integers(rng.choice([1, 2, 5, 1000]), size=(rows, 3)) * rng.choice([1e-200, 1, 1e200])
    y = np.append([0, 1], rng.integers(rng.choice([1, 2, 7]), size=rows - 2))
    for setting in KINDS:
        model = C50(**setting, min_cases=1 + seed % 2, confidence=(0.25, 1, 0.9)[seed % 3])
        probabilities = model.fit(X, y).predict_proba(X)
        assert probabilities.min() >= 0
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-9)


@pytest.mark.parametrize(
    "setting", [{"trials": 0}, {"rules": "no"}, {"confidence": 0}, {"min_cases": 1.5}]
)
def test_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        C50(**setting).fit(*world(0))
