from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from doe_dask import InputError
from doe_dask.compare.regressions import ESTIMATORS
from tests.scores.runs import rscript

FIGURES = ["estimate", "se"]


def effects(result, model="doe"):
    return result.effects[result.effects["model"] == model].set_index("variable")[FIGURES]


def in_order(frame):
    """R lists the terms in another order."""
    return frame[FIGURES].sort_values("estimate").to_numpy()


@pytest.mark.slow
def test_margins_and_clustered_errors_are_those_of_r(compare, rows, tmp_path):
    table = rows.assign(ally=(rows.ratio > 0.6).astype(int))
    right, results = "x * log_pr_win_min + pr_win_a:ally + I(x^2) + ally + region", {}
    for model, estimator in ESTIMATORS.items():
        y, variance = (
            "y" if estimator.binary else "level",
            " | x + pr_win_b" * (model == "hetprobit"),
        )
        formulas = f"{y} ~ x + ratio{variance}", f"{y} ~ {right}{variance}"
        results[model] = compare(
            *formulas, table, model=model, cluster_by="group", against="pr_win_a"
        )
    oracle = Path(__file__).with_name("oracle.R").read_text()
    rscript(oracle, "MASS", "nnet", "sandwich", cwd=tmp_path)
    for (model, what), wanted in pd.read_csv(tmp_path / "found.csv").groupby(["model", "what"]):
        result = results[model]
        if what == "vuong":
            assert result.vuong_clustered == pytest.approx(wanted["estimate"].item(), abs=1e-6)
            continue
        if what in ("coefficients", "sandwich"):
            got = result.coefficients.query("model == 'doe'")
        else:
            wanted = wanted.iloc[1:] if ESTIMATORS[model].binary else wanted
            got = result.effects.query("model == 'doe'")
            got = got[got["variable"] + ", " + got["change"] == what]
            got = result.curve.head(len(wanted)) if what == "curve" else got
        np.testing.assert_allclose(
            in_order(got), in_order(wanted), rtol=1e-4, atol=1e-6, err_msg=f"{model}, {what}"
        )


def test_plain_effects_are_those_of_statsmodels(compare, rows):
    table = rows.assign(ally=(rows.ratio > 0.6).astype(int))
    formula = "y ~ x + ally + pr_win_a + pr_win_b"
    clustered = {"groups": rows.group.to_numpy(), "use_correction": False}
    peer = smf.logit(formula, table).fit(disp=False, cov_type="cluster", cov_kwds=clustered)
    margins = peer.get_margeff(dummy=True)
    wanted = np.column_stack([margins.margeff, margins.margeff_se * np.sqrt(40 / 39)])
    got = compare(doe=formula, table=table, cluster_by="group")
    np.testing.assert_allclose(effects(got), wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("derived", "spelled_out", "against"),
    [
        ("log_pr_win_a * x + pr_win_a", "log(pr_win_a) * x + pr_win_a", "pr_win_a"),
        ("log_pr_win_min + log_pr_win_max", "log(pr_win_min) + log(pr_win_max)", "pr_win_min"),
        ("pr_win_a + pr_win_max", "pr_win_a + pmax(pr_win_a, pr_win_b)", "pr_win_b"),
        (
            "pr_win_a + pr_win_b + pr_win_a_if_decided",
            "pr_win_a + pr_win_b + I(pr_win_a / (pr_win_a + pr_win_b))",
            "pr_win_a",
        ),
    ],
)
def test_a_derived_column_acts_as_its_definition(compare, derived, spelled_out, against):
    one, other = (compare(doe=f"y ~ {terms}", against=against) for terms in (derived, spelled_out))
    pd.testing.assert_frame_equal(effects(one), effects(other), rtol=1e-5, check_like=True)
    pd.testing.assert_frame_equal(one.curve, other.curve, rtol=1e-5)


def test_lagged_scores_move_with_their_logarithms(compare):
    one, other = (
        compare(doe=f"y ~ {term} + pr_win_max_lag1 + pr_win_b_lag1", lag=1)
        for term in ("log_pr_win_a_lag1", "log(pr_win_a_lag1)")
    )
    assert list(effects(one).index) == ["pr_win_a_lag1", "pr_win_b_lag1"]
    pd.testing.assert_frame_equal(effects(one), effects(other), rtol=1e-5)


def test_with_all_three_probabilities_the_one_left_out_does_not_matter(compare, rows):
    one = compare(doe="y ~ pr_win_a + pr_win_b + pr_stalemate")
    other = compare(doe="y ~ pr_stalemate + pr_win_b + pr_win_a")
    pd.testing.assert_frame_equal(effects(one), effects(other), rtol=1e-5)
    peer = smf.logit("y ~ pr_win_a + pr_win_b", rows).fit(disp=False)
    chance, slopes = peer.predict(), peer.params
    slope = slopes.pr_win_a - slopes.pr_win_b * rows.pr_win_b / (1 - rows.pr_win_a)
    wanted = (chance * (1 - chance) * slope).mean()
    assert effects(one).loc["pr_win_a", "estimate"] == pytest.approx(wanted, rel=1e-5)
    assert "the others fall in proportion" in " ".join(one.effect_notes)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_effects_follow_a_variable_s_units(compare, rows, unit):
    table = rows.assign(trade=rows.x.clip(lower=0))
    formula = "y ~ trade + I(trade^2) + log(ratio)"
    plain = compare(formula, table=table)
    scaled = compare(formula, table=table.assign(trade=table.trade * unit, ratio=rows.ratio * unit))
    np.testing.assert_allclose(effects(scaled, "cinc") * unit, effects(plain, "cinc"), rtol=1e-4)


def test_a_year_that_is_both_a_number_and_a_factor_moves_as_one(compare, rows):
    got = compare("y ~ factor(year) + x + x:year", "y ~ year + pr_win_a", cluster_by="year")
    peer = smf.logit("y ~ C(year) + x + x:I(year - 1990)", rows).fit(disp=False)
    wanted = (peer.predict(rows.assign(year=1999)) - peer.predict(rows.assign(year=1990))).mean()
    changes = got.effects.query("variable == 'year'").set_index("change")
    assert changes.loc["1990 to 1999", "estimate"] == pytest.approx(wanted, rel=1e-5)
    assert changes.loc["per unit", "model"] == "doe"


def test_what_has_no_effect_is_named(compare, rows):
    table = rows.assign(twice=2 * rows.x, size=rows.x.clip(lower=0) + rows.group % 3)
    cinc = "y ~ x + twice + I(ratio > 0.5) + factor(group) + sqrt(size)"
    got = compare(cinc, "y ~ x + I(log_pr_win_a > -1) + pr_win_b", table)
    assert list(got.effects["variable"]) == ["x", "x", "pr_win_b"]
    reasons = [note.split(" for ")[1] for note in got.effect_notes]
    assert sorted(reasons) == [
        "group: it has over 20 levels.",
        "pr_win_a: it enters through a step.",
        "ratio: it enters through a step.",
        "size: a term is then undefined in some row.",
        "twice: it moves a term that was left out.",
    ]


def test_the_figure_s_score_must_be_one_that_can_move(compare):
    with pytest.raises(InputError, match="takes one of pr_win_a, pr_win_b, pr_stalemate"):
        compare(against="pr_win_min")
