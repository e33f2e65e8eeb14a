import numpy as np
import pytest

from doe_dask import InputError
from tests.scores.runs import rscript

FORMULAS = [
    "y ~ log(ratio) + abs(pr_win_a - pr_win_b) + pmin(x, ratio, 0.5) + pmax(x, 0)",
    "y ~ x * region + I(x^2) + I(-ratio^2 + (x + 1)^3 / 2)",
    "y ~ factor(year) + x:region + log(ratio, 10) + sqrt(ratio)",
    "y ~ (x + ratio + region)^2 - x:ratio",
    "y ~ region / x + pol.rel - 1",
    'y ~ I(x > 0 & ratio < 0.5 | !pol.rel == 1) + I(region != "east")',
    "y ~ ifelse(x > 0, log(x), 0) + pmin(gappy, 0) + factor(gappy > 1)",
    "y ~ I(gappy > 0 | x > 0) + I(gappy > 0 & ratio > 0.5)",
    "level >= 2 ~ x + exp(ratio) + log1p(ratio) + asinh(x)",
]


@pytest.mark.slow
def test_formulas_mean_what_they_do_in_r(compare, rows, tmp_path):
    gappy = rows.x.shift(7).where(rows.index % 5 > 0)
    table = rows.assign(gappy=gappy, **{"pol.rel": rows.group % 2})
    got = [compare(text, f"{text} + pr_win_a", table) for text in FORMULAS]
    code = "".join(
        f"m <- glm({text}, binomial, d); cat(nobs(m), AIC(m), '')\n" for text in FORMULAS
    )
    printed = rscript(f'd <- read.csv("table.csv"); options(digits = 12)\n{code}', cwd=tmp_path)
    wanted = np.array(printed.split(), float).reshape(-1, 2)
    np.testing.assert_allclose([(each.n, each.aic_cinc) for each in got], wanted, atol=1e-5)


def test_terms_keep_their_names(compare, rows):
    got = compare("y ~ x * region + `my ratio`", table=rows.rename(columns={"ratio": "my ratio"}))
    assert {"region[north]", "x:region[west]", "`my ratio`"} <= set(got.coefficients["term"])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ print(x)", r"print\(\) is not among the functions"),
        ("y ~ np.log(x)", "Did you mean 'log'"),
        ("y ~ min(x, ratio)", "Did you mean 'pmin'"),
        ("y ~ I(x.real)", "no column 'x.real'"),
        ("y ~ I(x[0])", r"Cannot read '\['"),
        ("y ~ {x}", "Cannot read '{'"),
        ("y ~ I(abs(x)(x))", "not arithmetic"),
        ("y ~ I(0 < x < 1)", "single comparison"),
        ("y ~ abs(x, ratio)", "does not take 2"),
        ("y ~ x^2", r"I\(x\^2\)"),
        ("y ~ x ratio", "missing"),
        ("y ~ log(x", "parentheses"),
        ("x + ratio", "not a formula"),
        ("y ~ log(x)", r"row \d+: log\(x\) is infinite or undefined"),
        ("y ~ log(region)", "can only be compared"),
        ('y ~ I(region == "East")', "no row has the value 'East'"),
        ("y ~ rattio", "Did you mean 'ratio'"),
        ("y ~ pr_wins_a", "Did you mean 'pr_win_a'"),
        ("y ~ x | ratio", "hetprobit"),
        ("y ~ y + x", "also among the terms"),
        ("level ~ x", "same outcome"),
        ("y ~ factor(x) * factor(ratio)", "fewer levels"),
        ("y ~ " + "*".join("abcdefghijklmnop"), "too many terms"),
    ],
)
def test_what_is_not_on_the_list_is_refused(compare, formula, message):
    with pytest.raises(InputError, match=message):
        compare(formula)


def test_a_slip_in_a_column_of_numbers_does_not_make_it_a_factor(compare, rows):
    with pytest.raises(InputError, match="row 5, column 'x'"):
        compare(table=rows.assign(x=rows.x.astype(str).mask(rows.index == 3, "0.l")))
