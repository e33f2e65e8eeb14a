import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from doe_dask.learners.base import StateGrid
from doe_dask.learners.kernel_logit import KernelLogit
from doe_dask.learners.shares import RecentShares


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(120, 5)), rng.integers(1900, 1960, 120)]
    decided = rng.random(120) < expit((1925 - X[:, 5]) / 20)
    return X, np.where(decided, 2 * (X[:, 0] - X[:, 2] + rng.normal(size=120) > -0.5), 1)


def written_out_kernel(X):
    Z = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    apart = np.abs(X[:, 5, None] - X[:, 5])
    short, long = np.exp(-apart / 3), np.exp(-apart / 30)
    alike = sum(np.exp(-16 * ((z[:, None] - z) ** 2).mean(axis=2)) for z in (Z[:, :2], Z[:, 2:4]))
    return 1 + 0.15 * short + 0.5 * long + Z @ Z.T / 6 + 0.45 * alike * (short + long)


def mode_by_scipy(kernel, target):
    root, offset = np.linalg.cholesky(kernel + 1e-9 * np.eye(len(target))), logit(target.mean())

    def objective(w):
        effect = root @ w + offset
        loss = w @ w / 2 - log_expit((2 * target - 1) * effect).sum()
        return loss, w - root.T @ (target - expit(effect))

    return expit(root @ minimize(objective, np.zeros(len(target)), jac=True).x + offset)


def test_each_stage_is_the_mode_of_the_written_out_posterior(sample):
    X, y = sample
    predicted = KernelLogit(roles="aabb-y").fit(X, y).predict_proba(X)
    kernel, decided = written_out_kernel(X), y != 1

    np.testing.assert_allclose(predicted[:, 1], mode_by_scipy(kernel, 1.0 * ~decided), atol=2e-3)
    wins = mode_by_scipy(kernel[np.ix_(decided, decided)], 1.0 * (y[decided] == 2))
    np.testing.assert_allclose((predicted[:, 2] / (1 - predicted[:, 1]))[decided], wins, atol=2e-3)


def test_a_year_of_pairs_equals_its_rows(sample):
    X, y = sample
    model = KernelLogit(roles="aabb-y").fit(X, y)
    from_b = np.array([False, False, True, True, False, False])
    a = np.c_[X[:20, :5], np.full(20, 1930)] * ~from_b
    grid = StateGrid(a, X[:15] * from_b, from_b)
    np.testing.assert_allclose(
        model.predict_grid(grid).reshape(-1, 3), model.predict_proba(grid.rows()), atol=1e-10
    )


def test_later_years_are_predicted_as_the_last(sample):
    X, y = sample
    model = KernelLogit(roles="aabb-y").fit(X, y)
    last, later = (np.c_[X[:, :5], np.full(120, year)] for year in (X[:, 5].max(), 2030))
    np.testing.assert_array_equal(model.predict_proba(last), model.predict_proba(later))


def test_recent_shares_halve_with_each_half_life():
    model = RecentShares(half_life=5, prior=1).fit([[1990], [1995], [2000]], [0, 0, 1])
    expected = np.array([0.25 + 0.5 + 2 / 3, 1 + 1 / 3]) / 2.75
    np.testing.assert_allclose(model.predict_proba([[2000], [2020]]), [expected, expected])


def test_with_every_row_inducing_the_approximation_is_the_exact_fit(sample, monkeypatch):
    X, y = sample
    exact = KernelLogit(roles="aabb-y").fit(X, y).predict_proba(X)
    monkeypatch.setattr("doe_dask.learners.kernel_logit.EXACT_ROWS", 100)
    for inducing, gap in ((120, 0.01), (40, 0.1)):  # only the intercept's prior differs at first
        monkeypatch.setattr("doe_dask.learners.kernel_logit.INDUCING_ROWS", inducing)
        model = KernelLogit(roles="aabb-y").fit(X, y)
        assert len(model.rows_) == inducing
        assert np.abs(model.predict_proba(X) - exact).mean() < gap
