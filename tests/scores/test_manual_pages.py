"""The snippets of the pages on using, comparing and depositing scores, run as they stand."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from typer.testing import CliRunner

import doe_dask
from doe_dask.cli import app
from tests.scores.runs import rscript

DOCS = Path(__file__).parents[2] / "docs"


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.S)


def commands(page):
    script = "".join(snippets(page, "sh")).replace("\\\n", "")
    return [shlex.split(line) for line in re.findall(r"^doe (.*(?:\n .*)*)", script, re.M)]


def run_command(words):
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.fixture
def study(demo_run, tmp_path, monkeypatch):
    """A simulated run and table under the tutorial's names."""
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    Path("runs/latest").symlink_to(demo_run.store.url)
    rng, rows = np.random.default_rng(0), demo_run.scores(directed=False).query("ccode_a < ccode_b")
    rows = rows.sample(600, random_state=rng)
    names = ["allies", "demauta", "demautb", "noncontg", "logdstab", "minrpwrs"]
    own = {name: rng.normal(size=len(rows)) for name in names}
    own["dispute1"] = rng.binomial(1, rows["pr_win_a_if_decided"])
    table = rows[["ccode_a", "ccode_b", "year"]].assign(**own)
    table.to_stata("TRIANGLE.DTA", write_index=False)
    return table


def test_python_and_the_command_agree_on_the_power_shift(study):
    names = {}
    for snippet in snippets("using-scores", "python"):
        exec(snippet, names)
    printed = run_command([*commands("compare")[0], "--json", "--repeats=1", "--folds=2"])
    theirs = pd.DataFrame(json.loads(printed)["coefficients"])
    figures = ["estimate", "se", "se_draws"]
    np.testing.assert_allclose(names["pooled"][figures], theirs[-8:][figures], rtol=0.01)
    np.testing.assert_allclose(names["pooled"]["se_draws"], theirs[-8:]["se_draws"], rtol=1e-4)


def test_the_commands_and_the_r_recipe(study, tmp_path):
    Path("studies.toml").write_text(snippets("compare", "toml")[0])
    for words in [*commands("using-scores"), commands("compare")[1], commands("archives")[1]]:
        run_command(words)
    [recipe] = snippets("using-scores", "r")
    rscript(f'{recipe}\nwrite.csv(pooled, "pooled.csv")', "haven", "sandwich", cwd=tmp_path)

    def fit(data):
        model = smf.logit("dispute1 ~ allies + I(abs(pr_win_a_if_decided - 0.5))", data)
        clusters = {"groups": data["dyad_cluster"], "use_correction": False}
        found = model.fit(disp=False, cov_type="cluster", cov_kwds=clusters)
        dyads = data["dyad_cluster"].nunique()
        return found.params, found.bse * np.sqrt(dyads / (dyads - 1))

    wanted = doe_dask.pool("runs/latest", study, fit, directed=False)[["estimate", "se"]]
    np.testing.assert_allclose(pd.read_csv("pooled.csv", index_col=0), wanted, rtol=1e-4)
