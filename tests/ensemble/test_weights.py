import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize, minimize_scalar

from doe_dask.ensemble.stack import optimal_weights, optimality_gap, tibshirani_bias


def loss(likelihoods, weights):
    return -np.log(likelihoods @ weights).mean()


@settings(max_examples=150)
@given(
    st.integers(0, 10**6), st.integers(1, 300), st.integers(1, 35), st.sampled_from([0, 0.05, 0.6])
)
def test_no_solver_does_better(seed, rows, candidates, share_of_zeros):
    rng = np.random.default_rng(seed)
    likelihoods = rng.beta(2, 2, (rows, 1)) * rng.beta(5, 1, (rows, candidates))
    likelihoods[rng.random(likelihoods.shape) < share_of_zeros] = 1e-14
    weights = optimal_weights(likelihoods)

    peer = minimize(
        lambda w: loss(likelihoods, w / w.sum()),
        np.full(candidates, 1 / candidates),
        bounds=[(1e-12, 1)] * candidates,
    )
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1, abs=1e-12)
    assert loss(likelihoods, weights) <= peer.fun + 1e-7


@pytest.mark.parametrize("noise", [0, 1e-12, 1e-7])
def test_a_twin_changes_nothing_and_a_worse_candidate_gets_exactly_zero(noise):
    rng = np.random.default_rng(1)
    pair = rng.beta(2, 2, (500, 2))
    twin = pair[:, 0] * (1 + noise * rng.normal(size=500))
    weights = optimal_weights(np.c_[pair, twin, 0.9 * pair[:, 1]])

    assert weights[3] == 0
    assert noise or weights[2] == 0
    np.testing.assert_allclose(
        [weights[0] + weights[2], weights[1]], optimal_weights(pair), atol=1e-5
    )


def test_the_gap_bounds_the_loss_left_to_gain():
    likelihoods = np.random.default_rng(2).beta(2, 2, (200, 4))
    poor = np.array([0.7, 0.1, 0.1, 0.1])
    left = loss(likelihoods, poor) - loss(likelihoods, optimal_weights(likelihoods))
    assert 0 < left <= optimality_gap(likelihoods, poor)


def test_bias_is_the_mean_regret_of_the_folds():
    likelihoods = np.random.default_rng(3).beta(2, 2, (90, 2))
    folds, weights = np.arange(90) % 3, optimal_weights(likelihoods)

    def regret(rows):
        best = minimize_scalar(lambda w: loss(rows, [w, 1 - w]), bounds=(0, 1), method="bounded")
        return loss(rows, weights) - best.fun

    expected = np.mean([regret(likelihoods[folds == k]) for k in range(3)])
    assert tibshirani_bias(likelihoods, weights, folds) == pytest.approx(expected, abs=1e-6)
