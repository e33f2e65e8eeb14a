import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

from doe_dask.learners import ordered_logit
from doe_dask.learners.base import StateGrid
from doe_dask.learners.ordered_logit import OrderedLogit


def sample(classes=3, rows=300):
    rng = np.random.default_rng(classes)
    X = rng.normal(size=(rows, 3))
    latent = X @ [1, -0.5, 0] + rng.logistic(size=rows)
    return X * [1, 3, 0.5] + 2, np.digitize(latent, np.linspace(-1, 2, classes - 1))


def test_additive_model_matches_r(r_stack):
    assert_allclose(r_stack.ours(OrderedLogit()), r_stack.theirs("polr"), atol=1e-5)


def test_raw_year_interactions_match_r(r_stack):
    X = np.hstack([r_stack.X, r_stack.X[:, :-1] * r_stack.X[:, -1:]])
    assert_allclose(r_stack.ours(OrderedLogit(), X), r_stack.theirs("polr_interact"), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_matches_statsmodels(classes):
    X, y = sample(classes)
    ours = OrderedLogit().fit(X, y)
    theirs = OrderedModel(y, X, distr="logit").fit(method="newton", disp=False)
    cutpoints = theirs.model.transform_threshold_params(theirs.params)[1:-1]
    assert_allclose(ours.coef_, theirs.params[:3], atol=1e-5)
    assert_allclose(ours.coef_se_, theirs.bse[:3], rtol=1e-3)
    assert_allclose(ours.cutpoints_, cutpoints, atol=1e-4)
    assert_allclose(ours.predict_proba(X), theirs.predict(X), atol=1e-5)


def test_redundant_columns_change_nothing_and_have_no_standard_error():
    X, y = sample()
    wide = np.column_stack([X, X[:, 0] - X[:, 1], np.full(len(X), 1e9 + 0.1)])
    plain, padded = OrderedLogit().fit(X, y), OrderedLogit().fit(wide, y)
    assert_allclose(padded.predict_proba(wide), plain.predict_proba(X), atol=1e-9)
    assert_allclose(padded.coef_se_, [np.inf, np.inf, plain.coef_se_[2], np.inf, np.inf])


def test_constant_column_alone_gives_class_shares():
    model = OrderedLogit().fit(np.ones((4, 1)), [0, 1, 1, 2])
    assert_allclose(model.predict_proba([[5.0]]), [[0.25, 0.5, 0.25]])


def test_raw_cubic_in_year_with_a_break_equals_the_centred_one():
    X, y = sample()
    year = np.round(1816 + 191 * X[:, :1].argsort(axis=0).argsort(axis=0) / len(X))

    def fitted(time):
        cubic, late = time ** [1, 2, 3], year > 1945
        design = np.hstack([cubic, late, cubic * late])
        return OrderedLogit().fit(design, y).predict_proba(design)

    assert_allclose(fitted(year), fitted((year - 1945) / 50), atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_separation_ends_with_finite_probabilities(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(sigma=2, size=(rng.integers(6, 200), rng.integers(1, 30)))
    y = np.digitize(X[:, 0], np.quantile(X[:, 0], [0.3, 0.8]))
    model = OrderedLogit().fit(X, y)
    assert (model.predict(X) == y).all()
    assert_allclose(model.predict_proba(X * 1e6).sum(axis=1), 1, atol=1e-9)


def test_running_out_of_steps_raises(monkeypatch):
    monkeypatch.setattr(ordered_logit, "MAX_STEPS", 2)
    with pytest.raises(ValueError, match="did not converge"):
        OrderedLogit().fit(*sample())


def test_grid_equals_rows():
    X, y = sample(4)
    from_b = np.array([False, True, False])
    grid = StateGrid(X[:7] * ~from_b, X[7:12] * from_b, from_b)
    model = OrderedLogit().fit(X, y)
    assert_allclose(model.predict_grid(grid).reshape(-1, 4), model.predict_proba(grid.rows()))
