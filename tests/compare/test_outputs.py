import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from doe_dask import InputError, write_comparisons
from tests.scores.runs import make_run

AWKWARD = {"east": "=1+1", "north": "50% of $x_{[1]}", "west": "\\input{x} & ~^#"}


@pytest.fixture
def results(compare, rows, drawn_run):
    table = rows.assign(region=rows.region.map(AWKWARD))
    options = {"table": table, "run": drawn_run, "against": "pr_win_a", "draws": 2}
    return [
        compare('y ~ region + I(region == "=1+1"):x + factor(group)', name="[A] & *B*", **options),
        compare("region ~ x", "region ~ pr_win_a", model="mlogit", **options),
    ]


def test_tables_are_written_beside_the_row_of_fit(results, drawn_run, tmp_path):
    for kind in ("csv", "txt"):
        written = write_comparisons(results, tmp_path / f"t.{kind}")
        assert written == [f"{tmp_path}/t{end}.{kind}" for end in ("", "-coefficients", "-effects")]
        assert all(drawn_run.scores_id in (tmp_path / path).read_text() for path in written)
    released = "study,model,n,aic_cinc,aic_doe,vuong,prl_cinc,prl_doe,folds,repeats,projected_rows"
    assert (tmp_path / "t.csv").read_text().startswith(f"{released},simulated,warnings,")
    for name in ("coefficients", "effects"):
        table = pd.read_csv(tmp_path / f"t-{name}.csv")
        wanted = pd.concat([getattr(result, name) for result in results]).select_dtypes("number")
        np.testing.assert_allclose(table[wanted.columns], wanted)
    assert "'=1+1" in set(table["outcome"])
    lines = (tmp_path / "t-coefficients.txt").read_text().splitlines()
    row = results[0].coefficients.set_index("term").loc["pr_win_a"]
    wanted = ["pr_win_a", f"{row.estimate:.3f}*", f"({row.se:.3f})", f"({row.se_plain:.3f})"]
    assert wanted in [line.split() for line in lines]
    assert ["Dummies", "for", "factor(group)", "Yes", "No"] in [line.split() for line in lines]


@pytest.mark.slow
def test_the_latex_compiles_without_packages(results, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    inputs = "".join(
        rf"\input{{{path}}}" for path in write_comparisons(results, tmp_path / "t.tex")
    )
    page = rf"\documentclass{{article}}\begin{{document}}{inputs}\end{{document}}"
    (tmp_path / "page.tex").write_text(page)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "page.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_the_figure_has_a_plot_for_each_study_and_outcome(results, tmp_path):
    write_comparisons(results, tmp_path / "figure.svg")
    assert (tmp_path / "figure.svg").read_text().count('<g id="axes_') == 1 + 3
    write_comparisons(results[:1], tmp_path / "figure.png")
    assert imread(tmp_path / "figure.png").shape[:2] == (720, 1000)


def test_nothing_is_written_over_or_in_part(compare, tmp_path):
    results = [compare()]
    (tmp_path / "t-effects.tex").write_text("mine")
    with pytest.raises(InputError, match=r"t-effects\.tex exists"):
        write_comparisons(results, tmp_path / "t.tex")
    with pytest.raises(InputError, match="--against"):
        write_comparisons(results, tmp_path / "t.png")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t-effects.tex", "table.csv"]


def test_every_table_says_when_the_scores_are_not_held_out(compare, tmp_path):
    result = compare(run=make_run(tmp_path / "run", hold_out="none"))
    assert compare().held_out and not result.held_out
    for path in write_comparisons([result], tmp_path / "t.txt"):
        assert "NOT held out" in " ".join((tmp_path / path).read_text().split())
