"""A shift in power, by every path: each gives the errors of refits by hand, or is refused."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from doe_dask import InputError, add_scores, archive_scores, merge_scores, pool, write_comparisons
from doe_dask.compare.estimate_tables import errors_note
from doe_dask.compare.estimates import Estimates
from doe_dask.compare.fit_tables import as_text
from tests.scores.runs import make_run

KEYS = ["ccode_a", "ccode_b", "year"]
P = "pr_win_a_if_decided"


@pytest.fixture(scope="module")
def mine(rows):
    return rows.query("year > 1996")[[*KEYS, "x", "y"]].reset_index(drop=True)


@pytest.fixture(scope="module")
def merged(drawn_run, mine):
    return add_scores(drawn_run, mine, directed=False, lags=[0, 2])


def fit(data, formula=f"y ~ x + np.abs({P} - {P}_lag2)"):
    groups = {"groups": data["dyad_cluster"], "use_correction": False}
    return smf.logit(formula, data).fit(disp=False, cov_type="cluster", cov_kwds=groups)


@pytest.fixture(scope="module")
def spread(drawn_run, merged):
    """With both years from the same draw."""
    refits = []
    for _, draw in drawn_run.draws(directed=False).groupby("draw"):
        past = draw.assign(year=draw["year"] + 2).rename(columns={P: f"{P}_lag2"})
        data = merged.drop(columns=[P, f"{P}_lag2"]).merge(draw[[*KEYS, P]])
        refits.append(fit(data.merge(past[[*KEYS, f"{P}_lag2"]])).params)
    return np.std(refits, axis=0, ddof=1)


def shift(data):
    return (data[P] - data[f"{P}_lag2"]).abs()


def only(data, **columns):
    return data[[*KEYS, "x", "y"]].assign(**columns)


PATHS = {
    "lag()": (only, f"abs({P} - lag({P}, 2))"),
    "nested": (only, f"lead(abs(lag({P}) - lag({P}_lag1, 2)))"),
    "by name": (only, f"abs({P} - {P}_lag2)"),
    "merged earlier": (lambda d: d, f"abs({P} - {P}_lag2)"),
    "prefixed": (lambda d: only(d, old_p=d[f"{P}_lag2"]), f"abs({P} - old_p)"),
    "single precision": (lambda d: only(d, then=d[f"{P}_lag2"].astype("f4")), f"abs({P} - then)"),
    "rounded": (lambda d: only(d, then=d[f"{P}_lag2"].round(4)), f"abs({P} - then)"),
    "percent": (lambda d: only(d, then=100 - 100 * d[f"{P}_lag2"]), f"abs({P} - 1 + then / 100)"),
    "computed earlier": (lambda d: only(d, change=shift(d)), "change"),
}


@pytest.mark.parametrize("path", PATHS)
def test_compare_draws_both_years(compare, drawn_run, merged, spread, path):
    table, term = PATHS[path]
    got = compare("y ~ x", f"y ~ x + {term}", table(merged), drawn_run, directed=False)
    doe = got.coefficients.query("model == 'doe'")
    np.testing.assert_allclose(doe["estimate"], fit(merged).params, rtol=2e-3)
    np.testing.assert_allclose(doe["se_draws"], spread, rtol=2e-3)


def test_compare_says_which_columns_it_drew(compare, drawn_run, merged):
    table = only(merged, odd=merged["x"] ** 2, then=merged["pr_win_a_lag2"])
    got = compare("y ~ x", "y ~ odd + then + strength_min", table, drawn_run, directed=True)
    assert got.drawn == ["then", "strength_min"]
    assert "of then, strength_min. Every other column is taken as known" in errors_note(got)


MADE_EARLIER = {
    "square": lambda d: d[P] ** 2,
    "parity": lambda d: (d[P] - 0.5).abs() ** 3,
    "log": lambda d: np.log(d[P]).astype("f4"),
    "threshold": lambda d: (d[P] > 0.6).astype(int),
    "whole percent": lambda d: (100 * d[P]).round(),
    "with a dummy": lambda d: (1 - d[P]) * (d["x"] > 0),
    "with a number": lambda d: d[P] * d["x"],
    "log ratio of years": lambda d: np.log(d[P] / d[f"{P}_lag2"]),
    "a lag with slips": lambda d: (
        d.groupby(KEYS[:2])[P].shift(1).where(d.index % 10 > 0).fillna(d[P])
    ),
}


@pytest.mark.parametrize("how", MADE_EARLIER)
def test_a_column_made_from_the_scores_never_stays_fixed(compare, drawn_run, merged, tmp_path, how):
    table = merged.assign(made=MADE_EARLIER[how])
    for attempt in (
        lambda: compare("y ~ x", f"y ~ {P} + made", table, drawn_run, directed=False),
        lambda: pool(drawn_run, table, lambda data: fit(data, f"y ~ {P} + made")),
        lambda: merge_scores(drawn_run, table, tmp_path / "out.csv", scores=False, draws=True),
    ):
        with pytest.raises(InputError, match="made follow from the scores"):
            attempt()


def volatility(data):
    return (data[P] - data.groupby(KEYS[:2])[P].transform("mean")).abs()


def test_pool_stops_at_any_column_that_came_after_the_scores(drawn_run, merged):
    table = merged.assign(vol=volatility)
    unrecorded = table.copy()
    unrecorded.attrs = {}
    again = add_scores(drawn_run, unrecorded, directed=False, leads=1)
    for data in (table, table[["vol", *merged]], unrecorded, again):
        with pytest.raises(InputError, match=r"uses vol, which came after.*fixed=\['vol'\]"):
            pool(drawn_run, data, lambda d: fit(d.assign(z=d["vol"]), f"y ~ x + {P} + z"))


def test_pool_lists_what_it_held_fixed_and_takes_the_user_s_word(drawn_run, merged, caplog):
    table = merged.assign(x=volatility, made=merged[P] ** 2, side=pd.Categorical(merged["y"]))

    def model(data):
        return fit(data, f"y ~ x + {P} + made")

    assert pool(drawn_run, table, model, fixed="made", draws=2).attrs["fixed"] == ["x", "y", "made"]
    assert "Held fixed over the draws: x, y, made." in caplog.text
    with pytest.raises(InputError, match="`fixed` names mad,"):
        pool(drawn_run, table, model, fixed=["mad"])


def test_pool_warns_of_one_draw_that_makes_most_of_an_error(drawn_run, merged):
    seen = []
    pool(drawn_run, merged, lambda d: (seen.append(d[P].iloc[0]) or seen[-1:], [1e9]))

    def spike(data):
        terms = pd.Series(float(data[P].iloc[0] == seen[-1]), ["wild", "swamped"])
        return terms, [0.1, 10]

    with pytest.warns(UserWarning, match="one of the 5 draws .* for wild, so .* more draws"):
        pool(drawn_run, merged, spike)


def test_compare_warns_of_one_draw_that_makes_most_of_an_error(compare, drawn_run, monkeypatch):
    refit, jumps = Estimates._refit, iter([0, 0, 50, 0, 0])
    monkeypatch.setattr(Estimates, "_refit", lambda *given: refit(*given) + next(jumps))
    [warning] = compare("y ~ ratio", f"y ~ {P}", run=drawn_run).warnings
    assert warning.startswith("DOE model, one of the 5 draws") and P in warning


def test_an_archive_names_the_terms_that_it_lacks(compare, drawn_run, tmp_path):
    archive = archive_scores(drawn_run, tmp_path / "a.zip").out
    with pytest.raises(InputError, match=r"no CINC for cinc_share_max\. Give the run folder"):
        compare("y ~ cinc_share_max", run=archive)


def test_a_journal_s_table_names_no_rows(compare, rows, tmp_path):
    got = compare(table=rows.assign(year=rows["year"].where(rows.index != rows.index[0], 1700)))
    assert "1700)" in as_text([got])
    for file in write_comparisons([got], tmp_path / "t.tex"):
        assert "Without scores" in (text := Path(file).read_text()) and "1700)" not in text


def test_pool_minds_only_the_columns_that_the_model_uses(drawn_run, merged, spread):
    got = pool(drawn_run, merged.assign(unused=merged[P] ** 2), fit)
    np.testing.assert_allclose(got["se_draws"], spread, rtol=1e-6)


def test_pool_draws_a_column_whose_label_is_no_text(drawn_run, merged, spread):
    table = merged.rename(columns={f"{P}_lag2": 2})
    got = pool(drawn_run, table, lambda data: fit(data.rename(columns={2: f"{P}_lag2"})))
    np.testing.assert_allclose(got["se_draws"], spread, rtol=1e-6)


def test_pool_does_not_mix_directed_scores_with_undirected_ones(drawn_run, mine):
    with pytest.raises(InputError, match=r"is not this run's \(directed"):
        pool(
            drawn_run, add_scores(drawn_run, mine, directed=False), fit, directed=True, lags=[0, 2]
        )


def test_a_shift_between_two_lags_is_drawn(compare, drawn_run, mine):
    table = add_scores(drawn_run, mine, directed=False, lags=[1, 3])
    table = table.assign(change=table[f"{P}_lag1"] - table[f"{P}_lag3"])
    got, wanted = (
        compare("y ~ x", f"y ~ {term}", table, drawn_run, directed=False).coefficients["se_draws"]
        for term in ("change", f"I(lag({P}, 1) - lag({P}, 3))")
    )
    np.testing.assert_allclose(got, wanted)


def test_each_model_may_have_old_scores_of_its_own(compare, drawn_run, merged):
    table = only(merged, now=merged[P], then=merged[f"{P}_lag2"])
    got = compare("y ~ then", "y ~ now", table, drawn_run)
    assert got.drawn == ["then", "now"] and (got.coefficients["se_draws"] > 0).all()


def test_a_strength_is_drawn_in_a_formula_and_as_a_renamed_column(compare, drawn_run, mine):
    table = add_scores(drawn_run, mine, directed=False, leads=1, strength=True).dropna()
    table = only(table, weaker=table["strength_min_lead1"])
    got, wanted = (
        compare("y ~ x", f"y ~ {term}", table, drawn_run).coefficients["se_draws"]
        for term in ("weaker", "lead(strength_min, 1)")
    )
    assert wanted.iloc[-1] > 0
    np.testing.assert_allclose(got, wanted)


def test_a_table_s_own_cinc_and_strength_stay_its_own(compare, drawn_run, mine):
    table = mine.assign(cinc_a=mine["x"], strength_a=mine["x"] ** 2)
    got = compare("y ~ cinc_a", "y ~ strength_a + pr_win_a", table, drawn_run)
    assert got.drawn == ["pr_win_a"]
    with pytest.raises(InputError, match=r"strength_a.*not this run's value"):
        compare("y ~ x", "y ~ lag(strength_a)", table, drawn_run)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("lag(x, 1)", "'x' is none of them"),
        (f"lag({P}, -1)", "for K of 0"),
        (f"lead({P}, x)", "for K of 0"),
    ],
)
def test_what_cannot_be_lagged(compare, term, message):
    with pytest.raises(InputError, match=message):
        compare(doe=f"y ~ pr_win_a + {term}")


def test_pool_by_each_path(drawn_run, mine, merged, spread):
    renamed = merged[[*KEYS, "x", "y", "dyad_cluster"]].assign(change=shift(merged))
    for got in (
        pool(drawn_run, merged, fit),
        pool(drawn_run, mine, fit, directed=False, lags=[0, 2]),
        pool(drawn_run, merged, fit, directed=False),
        pool(drawn_run, renamed, lambda data: fit(data, "y ~ x + change")),
        pool(drawn_run, merged, lambda data: (fit(data).params, fit(data).bse.to_numpy())),
    ):
        np.testing.assert_allclose(got["estimate"], fit(merged).params)
        np.testing.assert_allclose(got["se"], np.hypot(fit(merged).bse, spread), rtol=1e-6)


def test_pool_claims_no_uncertainty_that_it_left_out(drawn_run, mine, merged):
    with pytest.raises(InputError, match="No draw changed the estimates"):
        pool(drawn_run, merged, lambda _: fit(merged))
    with pytest.raises(InputError, match="nothing to draw"):
        pool(drawn_run, mine, fit)
    with pytest.raises(InputError, match="`params` and `bse`"):
        pool(drawn_run, merged, lambda data: fit(data).params)


@pytest.mark.parametrize("kind", ["csv", "dta"])
def test_a_second_merge_draws_the_first_one_s_columns(drawn_run, mine, tmp_path, kind):
    read = pd.read_csv if kind == "csv" else pd.read_stata
    names = [tmp_path / f"{name}.{kind}" for name in ("first", "second", "third", "both", "long")]
    options = {"directed": False, "strength": True}
    merge_scores(drawn_run, mine, names[0], lag=2, draws=True, **options)
    chained = merge_scores(drawn_run, names[0], names[1], draws=True, **options)
    merge_scores(drawn_run, names[1], names[2], scores=False, draws_file=names[4])
    at_once = merge_scores(drawn_run, mine, names[3], lag=[0, 2], draws=True, **options)
    wanted = read(at_once.draws[3])[at_once.drawn]
    for got in (read(chained.draws[3]), read(names[4]).query("draw == 4")):
        np.testing.assert_allclose(got[at_once.drawn], wanted, atol=1e-6)


def test_scores_in_a_file_with_decimal_commas_are_drawn(drawn_run, merged, tmp_path):
    only(merged, then=merged[f"{P}_lag2"]).to_csv(
        tmp_path / "in.csv", sep=";", decimal=",", index=False
    )
    options = {"directed": False, "lag": 2, "draws": 1}
    done = merge_scores(drawn_run, tmp_path / "in.csv", tmp_path / "out.csv", **options)
    got = pd.read_csv(done.draws[0], sep=";", decimal=",")
    np.testing.assert_allclose(got["then"], got[f"{P}_lag2"])


def test_each_side_s_strength_from_a_merge_by_state_is_drawn(drawn_run, mine, tmp_path):
    table = add_scores(drawn_run, mine, by_state=True, ccode="ccode_a", prefix="a_")
    options = {"by_state": True, "ccode": "ccode_b", "prefix": "b_", "draws": 2}
    got = pd.read_csv(merge_scores(drawn_run, table, tmp_path / "out.csv", **options).draws[1])
    wanted = mine.merge(drawn_run.strengths(2).rename(columns={"ccode": "ccode_a"}), "left")
    np.testing.assert_allclose(got["a_strength"], wanted["strength"])


def test_another_run_s_scores_are_refused_wherever_draws_are_used(
    compare, drawn_run, mine, tmp_path
):
    other = make_run(tmp_path / "other", years=range(1989, 2000))
    table = add_scores(other, mine, directed=False, lags=2, prefix="old_")
    formulas = "y ~ x", f"y ~ {P} + old_{P}_lag2"
    for attempt in (
        lambda: compare(*formulas, table, drawn_run),
        lambda: merge_scores(drawn_run, table, tmp_path / "out.csv", directed=False, draws=True),
        lambda: pool(drawn_run, table, fit, directed=False),
    ):
        with pytest.raises(InputError, match=f"old_{P}_lag2.*cannot be drawn"):
            attempt()
    assert compare(*formulas, table, drawn_run, draws=0).drawn == []


def test_no_column_of_the_user_s_is_taken_for_a_score(drawn_run, merged, tmp_path):
    rng, n = np.random.default_rng(0), len(merged)
    table = only(
        merged,
        near=merged[P] + rng.normal(0, 1e-3, n),
        half=0.5,
        tiny=rng.choice([0, 0.001], n),
        trend=merged["year"] / 10,
        coarse=rng.uniform(size=n).round(1),
    )
    with pytest.raises(InputError, match="nothing to draw"):
        merge_scores(drawn_run, table, tmp_path / "out.csv", scores=False, draws=True)
