import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy.optimize import minimize
from scipy.special import expit

from doe_dask.learners.base import Learner, StateGrid
from doe_dask.learners.nets import AveragedNets
from doe_dask.learners.nets_kernel import (
    LANES,
    in_blocks,
    load,
    logistic,
    make_problem,
    penalised_error,
    store,
)

seeds = st.integers(0, 2**32 - 1)


def sample(seed, n_rows=150, n_features=4, n_classes=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    scores = 2 * X @ rng.normal(size=(n_features, n_classes))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = range(n_classes)
    return X.cumsum(axis=1) * 10 + 1900, y


def plain_outputs(weights, design, size):
    split = size * design.shape[1]
    hidden = expit(design @ weights[:split].reshape(size, -1).T)
    output = weights[split:].reshape(-1, size + 1)
    return expit(hidden @ output[:, :-1].T + output[:, -1])


def plain_error(weights, design, targets, size, decay):
    return ((plain_outputs(weights, design, size) - targets) ** 2).sum() + decay * weights @ weights


def plain_design(X):
    return np.column_stack([(X - X.mean(axis=0)) / X.std(axis=0, ddof=1), np.ones(len(X))])


def flat_nets(model):
    hidden = np.vstack([model.hidden_weights_, model.hidden_biases_]).T
    parts = [part.reshape(model.n_nets, -1) for part in (hidden, model.output_weights_)]
    return np.hstack(parts)


def test_logistic_matches_scipy():
    @njit
    def apply(values):
        for at in range(0, len(values), LANES):
            store(values, at, logistic(load(values, at)))

    values = np.r_[-np.inf, np.linspace(-200, 200, 100 * LANES - 2), np.inf].astype(np.float32)
    expected = expit(values.astype(float))
    apply(values)
    np.testing.assert_allclose(values, expected, rtol=2e-6, atol=3e-9)


@given(seeds, st.integers(5, 200), st.integers(1, 15), st.integers(2, 5), st.integers(1, 9))
def test_error_and_gradient_match_float64(seed, n_rows, n_features, n_classes, size):
    X, y = sample(seed, n_rows, n_features, n_classes)
    design, targets, decay = plain_design(X), np.eye(n_classes)[y], 0.3
    length = size * (n_features + 1) + n_classes * (size + 1)
    weights = np.random.default_rng(seed).normal(size=length)
    padded = np.pad(weights, (0, -length % LANES)).astype(np.float32)
    blocks = in_blocks(design), in_blocks(np.column_stack([targets, np.ones(n_rows)]))
    gradient = np.zeros_like(padded)

    error = penalised_error(make_problem(*blocks, size, decay, len(padded)), padded, gradient)

    def oracle(point):
        return plain_error(point, design, targets, size, decay)

    slopes = [(oracle(weights + d) - oracle(weights - d)) / 2e-5 for d in 1e-5 * np.eye(length)]
    assert error == pytest.approx(oracle(weights), rel=1e-5)
    np.testing.assert_allclose(gradient[:length], slopes, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("decay", [1.0, 0.1])
def test_scipy_cannot_much_improve_the_fitted_nets(decay):
    X, y = sample(0)
    problem = plain_design(X), np.eye(3)[y], 3, decay
    for net in flat_nets(AveragedNets(size=3, decay=decay, n_nets=4, random_state=0).fit(X, y)):
        assert minimize(plain_error, net, problem).fun > 0.995 * plain_error(net, *problem)


def test_probabilities_are_the_normalised_average_of_the_outputs():
    X, y = sample(1)
    model = AveragedNets(decay=0.01, random_state=0).fit(X, y)
    outputs = sum(plain_outputs(net, plain_design(X), model.size) for net in flat_nets(model))
    expected = outputs / outputs.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_a_feature_that_was_constant_in_training_has_no_effect():
    X, y = sample(3)
    X[:, 2] = 0.1
    model = AveragedNets(decay=1e-4, random_state=0).fit(X, y)
    moved = X + 5 * np.eye(4)[2]
    np.testing.assert_allclose(model.predict_proba(moved), model.predict_proba(X), atol=1e-5)


@given(seeds, st.integers(1, 5), st.integers(1, 140), st.sampled_from([1.0, 1e-4, 0]))
def test_grid_equals_rows(seed, n_a, n_b, decay):
    X, y = sample(seed)
    from_b = np.random.default_rng(seed).random(X.shape[1]) < 0.5
    grid = StateGrid(X[:n_a] * ~from_b, X[-n_b:] * from_b, from_b)
    model = AveragedNets(decay=decay, random_state=seed).fit(X, y)
    expected = model.predict_proba(grid.rows()).reshape(n_a, n_b, 3)
    np.testing.assert_allclose(model.predict_grid(grid), expected, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_tuning_equals_separate_fits_even_when_a_fold_lacks_a_class(n_classes):
    X, y = sample(2, n_classes=n_classes)
    y[1:][y[1:] == 0] = 1
    X[:, 1] = 0.1
    folds = np.arange(len(y)) % 3
    settings = [{}, {"size": 1, "decay": 0}, {"n_nets": 2, "max_iter": 3}, {"random_state": 1}]
    model = AveragedNets(random_state=0)
    plain = Learner.tuning_predictions(model, X, y, settings, folds)
    np.testing.assert_allclose(model.tuning_predictions(X, y, settings, folds), plain, atol=1e-12)


@pytest.mark.parametrize(
    "setting", [{"size": 0}, {"decay": -1}, {"decay": np.nan}, {"decay": "1"}, {"n_nets": 1.5}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        AveragedNets(**setting).check_params()


def test_agrees_with_caret(r_stack):
    ours, theirs = r_stack.ours(AveragedNets(random_state=0)), r_stack.theirs("avnnet_std")
    assert r_stack.loss(ours) == pytest.approx(r_stack.loss(theirs), abs=0.005)
    assert np.corrcoef(np.log(ours).ravel(), np.log(theirs).ravel())[0, 1] > 0.99


def test_weak_decay_leaves_no_net_stuck_on_a_plateau(r_stack):
    X, y = r_stack.X, r_stack.y
    targets = np.eye(3)[y]
    nets = flat_nets(AveragedNets(decay=1e-4, n_nets=30, random_state=0).fit(X, y))
    worst = max(plain_error(net, plain_design(X), targets, 5, 0) for net in nets)
    assert worst < 0.85 * ((targets - targets.mean(axis=0)) ** 2).sum()
