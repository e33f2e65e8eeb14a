import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from doe_dask.learners.base import StateGrid
from doe_dask.learners.contest import Contest
from doe_dask.learners.pair_logit import PairLogit
from doe_dask.learners.shares import RecentShares
from doe_dask.learners.trees.boosting import BoostedTrees

# Two capabilities of A, the same two of B, a column of the pair, and the year.
COLUMNS = {"roles": "aabb-y", "signs": "++--00", "twins": [[0, 2], [1, 3]]}


def sample(seed=0, slopes=(1.0, -0.7)):
    """The second capability hurts, which a contest may not learn."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(300, 5)), rng.integers(1900, 1950, 300)]
    index = (X[:, :2] - X[:, 2:4]) @ slopes + X[:, 4] + np.sin(X[:, 5] / 8)
    return X, rng.random(300) < expit(index)


def year_columns(year, effects=((1.5, 40),)):
    """With standard normal weights, these give the year's effect and the intercept their prior."""
    apart = np.abs(np.subtract.outer(*2 * [np.arange(1900, 1950)]))
    prior = 9 + sum(variance * np.exp(-0.5 * (apart / span) ** 2) for variance, span in effects)
    return np.linalg.cholesky(prior + 1e-9 * np.eye(50))[year.astype(int) - 1900]


@pytest.mark.parametrize("year", [1903, 1925, 1949, 1960])
def test_on_the_year_alone_the_pair_logit_is_scikit_learns_fit(year):
    X, y = sample()
    theirs = LogisticRegression(fit_intercept=False, tol=1e-10, max_iter=1000)
    theirs.fit(year_columns(X[:, 5]), y)
    ours = PairLogit(roles="y").fit(X[:, 5:], y).predict_proba([[year]])
    expected = theirs.predict_proba(year_columns(np.array([min(year, 1949)])))
    np.testing.assert_allclose(ours, expected, atol=1e-3)


def test_a_years_own_outcomes_hardly_move_recent_shares():
    (X, y), learner = sample(), RecentShares(same_year=False)
    own = X[:, 5] == 1925
    low, high = (learner.fit(X, np.where(own, k, y)).predict_proba(X)[:, 1] for k in (False, True))
    assert np.abs(high - low)[own].mean() < 0.15 * (high - low)[X[:, 5] == 1926].mean()


def test_with_a_long_past_the_pair_logit_finds_the_true_slopes():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(20_000, 5)), rng.integers(1900, 1950, 20_000)]
    X[:, :5] += (X[:, 5:] - 1925) / 20  # a trend, which is not to pass for the year's effect
    index = 0.3 * (X[:, 0] + X[:, 2]) - 0.4 * np.abs(X[:, 1] - X[:, 3]) + 0.2 * X[:, 4]
    model = PairLogit(**COLUMNS).fit(X, rng.random(20_000) < expit(index))
    np.testing.assert_allclose(
        model.slopes_[-1, :, 0], [0.3, 0, 0.3, 0, 0.2, 0, 0, -0.4], atol=0.06
    )


@pytest.mark.parametrize("year", [1912, 1930, 1941])
def test_an_unusual_states_record_counts_only_once_its_disputes_have_ended(year):
    """Each year has as many decided disputes either way, so the year's effect is all but equal."""
    X, _ = sample()
    unusual = np.tile([4, 4, 0, 0, 0, 0], (50, 1)) + np.outer(np.arange(1900, 1950), np.eye(6)[5])
    usual, y = unusual * np.eye(6)[5], np.random.default_rng(1).random(300) < 0.3
    X, ended = np.vstack([X, unusual, usual]), np.r_[X[:, 5], unusual[:, 5] + 8, usual[:, 5] + 8]
    unknown = ended[300:350] >= year

    def gap_at(when, decided):
        model = PairLogit(**COLUMNS).fit(X, np.r_[y, decided, ~decided], ended=ended.astype(int))
        rows = np.array([[4, 4, 0, 0, 0, when], [0, 0, 0, 0, 0, when]])
        return np.subtract(*logit(model.predict_proba(rows)[:, 1]))

    never = np.zeros(50, bool)
    assert abs(gap_at(year, unknown) - gap_at(year, never)) < 0.02
    assert gap_at(1960, unknown) - gap_at(1960, never) > 0.2


def test_the_contest_is_the_mode_of_the_written_out_posterior():
    X, y = sample()
    effects = (0.5, 60), (0.05, 6)
    edges = (X[:, :2] - X[:, 2:4]) / [X[:, [0, 2]].std(), X[:, [1, 3]].std()]
    columns = np.c_[edges, X[:, 4] / X[:, 4].std()]
    design = np.c_[columns - columns.mean(axis=0), year_columns(X[:, 5], effects)]
    penalty = np.r_[10, 10, 10, np.ones(50)]

    def objective(w):
        prior = 0.25 * np.log(w[:2]).sum() - penalty @ w**2 / 2
        return -log_expit((2 * y - 1) * (design @ w)).sum() - prior

    bounds = [(1e-6, None)] * 2 + [(None, None)] * 51
    mode = minimize(objective, np.full(53, 0.1), bounds=bounds, tol=1e-13).x
    later = np.c_[X[:, :5], np.full(300, 1960)]  # as the last year
    design[:, 3:] = year_columns(np.full(300, 1949), effects)
    ours = Contest(**COLUMNS).fit(X, y).predict_proba(later)[:, 1]
    np.testing.assert_allclose(ours, expit(design @ mode), atol=2e-3)


@pytest.mark.parametrize(
    "learner",
    [
        Contest(**COLUMNS),
        Contest(pieces=3, **COLUMNS),
        Contest(pieces=2, eras=3, **COLUMNS),
        BoostedTrees(n_rounds=10, learning_rate=0.3, monotone=True, signs=COLUMNS["signs"]),
    ],
)
@given(st.integers(0, 999), st.tuples(st.floats(-3, 3), st.floats(-3, 3)))
def test_whatever_the_outcomes_no_capability_hurts_its_side(learner, seed, slopes):
    X, y = sample(seed, slopes)
    model, rng = learner.fit(X, y), np.random.default_rng(seed)
    towards_a = rng.exponential(2, X.shape) * (rng.random(X.shape) < 0.4) * [1, 1, -1, -1, 0, 0]
    assert model.keeps_signs()
    assert (model.predict_proba(X + towards_a) - model.predict_proba(X))[:, 1].min() > -1e-12


@pytest.mark.parametrize("learner", [PairLogit(**COLUMNS), Contest(pieces=3, **COLUMNS)])
def test_a_grid_with_a_column_of_the_pair_equals_its_rows(learner):
    X, y = sample()
    model, from_b = learner.fit(X, y), np.array([0, 0, 1, 1, 0, 0], bool)
    a = np.c_[X[:20, :2], np.zeros((20, 3)), np.full(20, 1930)]
    grid = StateGrid(a, X[:15] * from_b, from_b, {4: X[:, 4].reshape(20, 15)})
    assert len(np.unique(grid.rows()[:, 4])) == 300
    np.testing.assert_allclose(
        model.predict_grid(grid).reshape(-1, 2), model.predict_proba(grid.rows()), atol=1e-12
    )


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("learner", "n_batches"),
    [(PairLogit(**COLUMNS), 3), (Contest(**COLUMNS), 1), (Contest(pieces=3, **COLUMNS), 4)],
)
def test_a_batch_predicts_as_each_of_its_fits_does(learner, n_batches, n_classes):
    """Whatever years each was fitted to, and for years in any order, within those and beyond."""
    batches = {}
    for seed, (first, lasts) in enumerate([(1900, 0), (1900, 0), (1910, 0), (1900, 12)]):
        X, y = sample(seed)
        y, late = y * (1 + (X[:, 0] > 0) * (n_classes - 2)), X[:, 5] >= first
        ends = {"ended": X[late, 5].astype(int) + lasts} if learner.takes_end_years else {}
        fit = clone(learner).fit(X[late], y[late], **ends)
        batches.setdefault(fit.batch_key(), []).append(fit)
    assert len(batches) == n_batches
    rng, from_b = np.random.default_rng(0), np.array([0, 0, 1, 1, 0, 0], bool)
    X = np.c_[rng.normal(size=(9000, 5)), rng.integers(1880, 1980, 9000)]
    a = np.c_[X[:20, :2], np.zeros((20, 3)), np.full(20, 1955)]
    grid = StateGrid(a, X[:15] * from_b, from_b, {4: X[:300, 4].reshape(20, 15)})
    for first, *others in batches.values():
        batch = first.batch(*others)
        by_grid = batch.predict_grid(grid).reshape(-1, 300, n_classes)
        for rows, found in (X, batch.predict_rows(X.copy("F"))), (grid.rows(), by_grid):
            expected = [fit.predict_proba(rows) for fit in (first, *others)]
            np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("pieces", [1, 2])
def test_contests_with_eras_predict_in_a_batch_as_each_does(pieces):
    X, y = sample(0)
    fits = [Contest(eras=2, pieces=pieces, **COLUMNS).fit(X, np.roll(y, k)) for k in (0, 1)]
    assert fits[0].batch_key() == fits[1].batch_key()
    batch, from_b = fits[0].batch(fits[1]), np.array([0, 0, 1, 1, 0, 0], bool)
    for year in 1800, 1925, 2050:
        a = np.c_[X[:20, :2], np.zeros((20, 2)), X[:20, 4], np.full(20, year)]
        grid = StateGrid(a, X[:15] * from_b, from_b)
        expected = [fit.predict_proba(grid.rows()) for fit in fits]
        for found in batch.predict_rows(grid.rows()), batch.predict_grid(grid).reshape(2, -1, 2):
            np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_contest_with_eras_finds_weights_that_change_and_scores_a_grid_as_rows():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(20_000, 5)), rng.integers(1900, 1950, 20_000)]
    late = np.interp(X[:, 5], [1912, 1937], [0, 1])
    index = (1 - late) * (X[:, 0] - X[:, 2]) + late * (X[:, 1] - X[:, 3])
    model = Contest(eras=2, **COLUMNS).fit(X, rng.random(20_000) < expit(index))
    for year, truth in ((1900, [1, 0]), (1949, [0, 1])):
        rows = np.c_[np.eye(3, 5, -1), np.full(3, year)]
        log_odds = logit(model.predict_proba(rows)[:, 1])
        np.testing.assert_allclose(log_odds[1:] - log_odds[0], truth, atol=0.1)
    from_b = np.array([0, 0, 1, 1, 0, 0], bool)
    grid = StateGrid(np.c_[X[:9, :2], np.zeros((9, 3)), np.full(9, 1920)], X[:7] * from_b, from_b)
    np.testing.assert_allclose(
        model.predict_grid(grid).reshape(-1, 2), model.predict_proba(grid.rows())
    )


@pytest.mark.parametrize("learner", [PairLogit(**COLUMNS), Contest(pieces=2, **COLUMNS)])
def test_a_fold_takes_the_year_of_the_full_fit_and_keeps_its_own_slopes(learner):
    X, y = sample()
    X[:, 4] += 100  # far from zero, so that a slope's error would pass for the year's effect
    whole, own = clone(learner).fit(X, y), clone(learner).fit(X[X[:, 5] > 1920], y[X[:, 5] > 1920])
    before, shared = own.predict_proba(X), own.with_year_of(whole)
    np.testing.assert_array_equal(own.predict_proba(X), before)
    np.testing.assert_array_equal(shared.slopes_, own.slopes_)
    early = X[X[:, 5] < 1910]
    gaps = [
        abs((m.predict_proba(early) - whole.predict_proba(early))[:, 1].mean())
        for m in (own, shared)
    ]
    assert gaps[1] < 0.02 < 0.1 < gaps[0]
