import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss
from sklearn.metrics import log_loss as sklearn_log_loss

from doe_dask.ensemble.losses import calibration_bins, clustered_se, log_loss, reduction_in_loss
from doe_dask.validation.measures import (
    brier_scores,
    split_losses,
)

rng = np.random.default_rng(0)
P, Y = rng.dirichlet([1, 2, 1], 400), rng.integers(3, size=400)
CLUSTERS = rng.integers(60, size=400)
VALUES = rng.normal(size=60)[CLUSTERS] + rng.normal(size=400)


def test_losses_agree_with_scikit_learn():
    assert log_loss(P, Y) == pytest.approx(sklearn_log_loss(Y, P))
    assert brier_scores(P, Y).mean() == pytest.approx(brier_score_loss(Y, P))


def test_clustered_error_agrees_with_statsmodels():
    fit = sm.OLS(VALUES, np.ones(400)).fit(cov_type="cluster", cov_kwds={"groups": CLUSTERS})
    assert clustered_se(VALUES, CLUSTERS) == pytest.approx(fit.bse[0])


def test_error_of_the_prl_agrees_with_a_cluster_bootstrap():
    null = np.exp(VALUES / 3)
    losses = null * np.random.default_rng(1).uniform(0.4, 1.2, 60)[CLUSTERS]
    draws = np.random.default_rng(2).integers(60, size=(4000, 60))
    ratios = np.bincount(CLUSTERS, losses)[draws].sum(1) / np.bincount(CLUSTERS, null)[draws].sum(1)
    prl, se = reduction_in_loss(losses, null, CLUSTERS)
    assert prl == pytest.approx(1 - ratios.mean(), abs=0.005)
    assert se == pytest.approx(ratios.std(), rel=0.08)


def test_the_loss_splits_into_two_binary_losses():
    decided, winner = split_losses(P, Y, undecided=1)
    wins = P[Y != 1, 2] / (1 - P[Y != 1, 1])
    assert decided.mean() == pytest.approx(sklearn_log_loss(Y == 1, P[:, 1]))
    assert winner[Y != 1].mean() == pytest.approx(sklearn_log_loss(Y[Y != 1] == 2, wins))
    assert not winner[Y == 1].any()


def test_calibration_agrees_with_scikit_learn():
    observed, predicted = calibration_curve(Y == 0, P[:, 0], n_bins=10, strategy="quantile")
    np.testing.assert_allclose(calibration_bins(P[:, 0], Y == 0)[:, 1:], np.c_[predicted, observed])
