import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import t

from doe_dask import InputError, archive_scores, compare_models
from doe_dask.store.draws import draws_by_year

KEYS = ["ccode_a", "ccode_b", "year"]
FORMULAS = {"cinc": "y ~ x + ratio", "doe": "y ~ x + pr_win_a_if_decided + pr_stalemate"}


def test_the_spread_is_that_of_refits_on_each_draw(compare, rows, drawn_run):
    table = rows.sample(frac=1, random_state=0)
    options = {"table": table, "run": drawn_run, "where": "year > 1991", **FORMULAS}
    pooled, plain = compare(**options), compare(draws=0, **options)
    refits = []
    for draw in range(1, 6):
        scores = pd.concat(draws_by_year(drawn_run, draw, directed=True))
        scores["pr_win_a_if_decided"] = scores.pr_win_a / (scores.pr_win_a + scores.pr_win_b)
        data = rows[[*KEYS, "x", "y"]].merge(scores, on=KEYS).query("year > 1991")
        peer = smf.logit(FORMULAS["doe"], data).fit(disp=False)
        refits.append([*peer.params, *peer.get_margeff().margeff])
    got, alone = (
        pd.concat([result.coefficients, result.effects], ignore_index=True)
        for result in (pooled, plain)
    )
    doe = got.query("model == 'doe'")
    np.testing.assert_allclose(doe["se_draws"], np.std(refits, axis=0, ddof=1), rtol=1e-4)
    np.testing.assert_array_equal(got[["estimate", "se_plain"]], alone[["estimate", "se"]])
    np.testing.assert_allclose(got["se"] ** 2, got["se_plain"] ** 2 + got["se_draws"] ** 2)
    assert not got.query("model == 'cinc'")["se_draws"].any()
    freedom = 4 * (1 + (doe["se_plain"] / doe["se_draws"]) ** 2) ** 2
    np.testing.assert_allclose(doe["high"], doe["estimate"] + t.ppf(0.975, freedom) * doe["se"])
    assert (pooled.draws, plain.draws, pooled.prl_doe) == (5, 0, plain.prl_doe)


def test_draws_widen_the_curve_and_any_model_that_has_scores(compare, drawn_run):
    formulas = "level ~ pr_win_a", "level ~ log_pr_win_a"
    got = compare(*formulas, run=drawn_run, model="oprobit", against="pr_win_a", draws=3)
    assert got.draws == 3 and (got.coefficients["se_draws"] > 0).all()
    assert (got.curve["se"] > got.curve["se_plain"]).all() and len(got.curve) == 25 * 4


@pytest.mark.parametrize("draws", [0, 5])
def test_an_archive_gives_what_its_run_does(compare, drawn_run, tmp_path, draws):
    archive_scores(drawn_run, tmp_path / "deposit.zip", draws=bool(draws))
    got, wanted = compare(run=tmp_path / "deposit.zip"), compare(run=drawn_run, draws=draws)
    pd.testing.assert_frame_equal(got.coefficients, wanted.coefficients, rtol=1e-4)
    assert (got.draws, got.scores_id) == (draws, wanted.scores_id)


def test_a_draw_on_which_a_term_is_undefined_is_reported(compare, drawn_run):
    got = compare(doe="y ~ log(pr_win_a - 0.2)", where="pr_win_a > 0.2", run=drawn_run)
    assert got.draws == 0 and "no fit on 5 draws" in " ".join(got.warnings)


@pytest.mark.parametrize("draws", [1, 6])
def test_a_number_of_draws_that_cannot_be_used(drawn_run, draws):
    with pytest.raises(InputError, match="may be 0, or 2 to 5"):
        compare_models(drawn_run, "unread.csv", directed=True, draws=draws, **FORMULAS)
