import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import norm
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.miscmodels.ordinal_model import OrderedModel

from benchmarks.compare import one_fit
from doe_dask.compare import regressions
from doe_dask.compare.regressions import Problem
from tests.scores.runs import rscript

TERMS = ["x", "pr_win_a", "pr_win_b"]
RIGHT = " + ".join(TERMS)


class Heteroskedastic(GenericLikelihoodModel):
    """The likelihood alone; statsmodels differentiates it numerically."""

    def loglikeobs(self, params):
        index = self.exog[:, :4] @ params[:4] / np.exp(self.exog[:, 4:] @ params[4:])
        return norm.logcdf((2 * self.endog - 1) * index)


def peer_fit(model, rows):
    x = sm.add_constant(rows[TERMS])
    peers = {
        "logit": lambda: sm.Logit(rows.y, x),
        "probit": lambda: sm.Probit(rows.y, x),
        "mlogit": lambda: sm.MNLogit(rows.level, x),
        "oprobit": lambda: OrderedModel(rows.level, rows[TERMS], distr="probit"),
        "hetprobit": lambda: Heteroskedastic(rows.y, x.assign(z=rows.ratio, w=rows.pr_win_a)),
    }
    groups = {"groups": rows.group.to_numpy(), "use_correction": False}
    options = {"method": "bfgs", "gtol": 1e-7, "maxiter": 500, "disp": False}
    return peers[model]().fit(cov_type="cluster", cov_kwds=groups, **options)


@pytest.mark.filterwarnings("ignore:df_(model|resid)")
@pytest.mark.parametrize("model", regressions.ESTIMATORS)
def test_estimates_and_clustered_errors_are_those_of_statsmodels(compare, rows, model):
    y = "y" if regressions.ESTIMATORS[model].binary else "level"
    variance = " | ratio + pr_win_a" * (model == "hetprobit")
    formulas = f"{y} ~ x{variance}", f"{y} ~ {RIGHT}{variance}"
    got, peer = compare(*formulas, model=model, cluster_by="group"), peer_fit(model, rows)
    ours = got.coefficients.query("model == 'doe'")
    estimates, errors = np.ravel(peer.params, "F"), np.ravel(peer.bse, "F") * np.sqrt(40 / 39)
    shared = 4 if model == "oprobit" else None  # later cutpoints are logs of differences there
    np.testing.assert_allclose(ours["estimate"][:shared], estimates[:shared], atol=2e-4)
    np.testing.assert_allclose(ours["se"][:shared], errors[:shared], rtol=2e-3)
    assert got.aic_doe == pytest.approx(2 * len(estimates) - 2 * peer.llf, abs=1e-5)
    assert not any("model," in warning for warning in got.warnings)


@pytest.mark.slow
def test_r_s_estimators_and_vuong(compare, tmp_path):
    cinc, doe = "x + ratio", RIGHT
    models = {"logit": "y", "probit": "y", "mlogit": "level", "oprobit": "level"}
    got = {m: compare(f"{y} ~ {cinc}", f"{y} ~ {doe}", model=m) for m, y in models.items()}
    printed = rscript(
        f"""
        d <- read.csv("table.csv"); d$level <- factor(d$level); options(digits = 12)
        show <- function(...) cat(..., "\\n")
        logit <- glm(y ~ {doe}, binomial, d); show(AIC(logit), coef(logit))
        m <- glm(y ~ {doe}, binomial("probit"), d); show(AIC(m), coef(m))
        m <- nnet::multinom(level ~ {doe}, d, trace = FALSE, reltol = 1e-14)
        show(AIC(m), t(coef(m)))
        m <- MASS::polr(level ~ {doe}, d, method = "probit", control = list(reltol = 1e-14))
        show(AIC(m), coef(m), m$zeta)
        pscl::vuong(logit, glm(y ~ {cinc}, binomial, d))
        """,
        "MASS",
        "nnet",
        "pscl",
        cwd=tmp_path,
    ).splitlines()
    for result, line in zip(got.values(), printed, strict=False):
        ours = [result.aic_doe, *result.coefficients.query("model == 'doe'")["estimate"]]
        np.testing.assert_allclose(ours, np.array(line.split(), float), atol=1e-4)
    corrected = next(line for line in printed if line.startswith("BIC-corrected"))
    assert got["logit"].vuong == pytest.approx(float(corrected.split()[1]), abs=1e-6)


def test_a_polynomial_in_the_raw_year_fits_as_one_in_the_centred_year(compare):
    longer = "y ~ pr_win_a + I(year-1995) + I((year-1995)^2)"
    got = compare("y ~ pr_win_a + year + I(year^2)", longer)
    assert got.aic_cinc == pytest.approx(got.aic_doe) and got.prl_cinc == pytest.approx(got.prl_doe)


def test_the_variance_may_depend_on_the_raw_year(compare):
    got = compare("y ~ x + pr_win_a | year", "y ~ x + pr_win_a | I(year - 1995)", model="hetprobit")
    assert got.aic_cinc == pytest.approx(got.aic_doe) and not got.warnings


def test_collinear_terms_are_named_and_not_counted(compare):
    got = compare(doe=f"y ~ {RIGHT} + pr_stalemate + I(0 * x + 0.1)")
    assert got.warnings == ["DOE model, collinearity: left out pr_stalemate, I(0*x+0.1)."]
    assert got.aic_doe == pytest.approx(compare().aic_doe)


@pytest.mark.parametrize("model", regressions.ESTIMATORS)
def test_a_separating_term_is_named(compare, rows, model):
    table = rows.assign(rare=((rows.level == 0) & (rows.index % 9 == 0)).astype(int))
    y = "y" if regressions.ESTIMATORS[model].binary else "level"
    variance = " | ratio" * (model == "hetprobit")
    got = compare(f"{y} ~ x + rare{variance}", f"{y} ~ pr_win_a{variance}", table, model=model)
    named = "rare (1), rare (2), rare (3)" if model == "mlogit" else "rare"
    assert got.warnings[0] == f"CINC model, separation: no finite estimate for {named}."
    assert "separation in 3 of 3 training folds" in got.warnings[1]
    assert set(got.coefficients.query("se.isna()")["term"]) == {"rare"}
    assert set(got.effects.query("se.isna()")["variable"]) == {"rare"}


def test_a_term_that_separates_all_rows_is_named(compare):
    assert (
        "separation: no finite estimate for I(y+ratio)" in compare("y ~ I(y + ratio)").warnings[0]
    )


def test_a_fit_that_stops_short_says_so(compare, monkeypatch):
    monkeypatch.setattr(regressions, "MAX_ITERATIONS", 1)
    got = compare()
    assert got.warnings[0].startswith("CINC model, no convergence: the estimates of x")
    assert "no convergence in 3 of 3" in got.warnings[1] and got.coefficients["se"].isna().all()


def test_the_pilot_fit_of_a_large_problem_changes_no_estimate(rows, monkeypatch):
    x = sm.add_constant(rows[TERMS]).to_numpy()
    problem = Problem("logit", rows.y.to_numpy(), 2, x, x[:, :0], True)
    plain = regressions.fit(problem).params
    for pilot_rows in (5, 100):  # the first is separated
        monkeypatch.setattr(regressions, "_PILOT_ROWS", pilot_rows)
        np.testing.assert_allclose(regressions.fit(problem).params, plain, atol=1e-6)


def test_the_benchmark_runs(capsys):
    one_fit(20_000)
    gaps = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    np.testing.assert_allclose(gaps, [0, 0], atol=1e-3)
