"""
The manual's snippets, run as they stand, and the R package under `R CMD check`.

Every block of R or Python on any page is run, after the page's earlier blocks in that language, and
then its entry in CHECKS. A block without an entry fails. DOE_R names an R other than the PATH's.
"""

import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from doe_dask.cli import app

ROOT = Path(__file__).parents[2]
FENCES = {"python": "python3?|py|pycon|ipython", "r": "r"}
FIGURES = ["estimate", "se", "se_plain", "se_draws"]

# For each block, code in its own language. `compared.csv` has the power shift by `doe compare`.
CHECKS = {
    ("README.md", "r"): [
        """
        wanted <- read.csv("scores.csv")
        stopifnot(all.equal(c(data$pr_win_a), wanted$pr_win_a, tolerance = 1e-6))
        """
    ],
    ("docs/files.md", "python"): [
        """
        assert (a, b) == ("statea", "stateb")
        assert list(ccode_a) == list(study.statea) and list(year) == list(study.year)
        """
    ],
    ("docs/large-tables.md", "python"): [
        """
        wanted = pd.read_csv("scores.csv").eval("top = abs(pr_win_a_if_decided - 0.5) + 0.5")
        np.testing.assert_allclose(by_year.sort_index(), wanted.groupby("year").top.mean(), 1e-6)
        """
    ],
    ("docs/python.md", "python"): [
        """
        assert np.allclose(scores.pr_win_a + scores.pr_stalemate + scores.pr_win_b, 1)
        assert len(draws) == 20 * (scores.year == 1985).sum() > 0
        assert np.isclose(draws.pr_win_a.mean(), scores.query("year == 1985").pr_win_a.mean(), 0.1)
        assert len(strengths) == len(scores.groupby(["ccode_a", "year"]))
        assert 0.05 < leaderboard.set_index("candidate").prl["contest"] < 0.2
        """,
        """
        wanted = pd.read_csv("compared.csv")
        np.testing.assert_allclose(pooled[list(wanted)], wanted, rtol=0.01)
        np.testing.assert_allclose(pooled.se_draws, wanted.se_draws, rtol=1e-4)
        """,
        """
        assert np.isclose(sum(dict(model.weights_).values()), 1) and model.weights_["bayes"] > 0.5
        assert model.score(*load_wine(return_X_y=True)) > 0.95
        """,
    ],
    ("docs/r.md", "r"): [
        "stopifnot(startsWith(find.package('doedask'), .libPaths()[1]))",
        """
        wanted <- read.csv("compared.csv")
        found <- broom::tidy(pooled)[c("estimate", "std.error", "se_plain", "se_draws")]
        stopifnot(abs(found / wanted - 1) < 1e-3)
        """,
        """
        shown <- sprintf("{%.3f}", sqrt(c(diag(vcov(pooled)), diag(vcov(by_year)))))
        stopifnot(sapply(shown, grepl, paste(readLines("models.tex"), collapse = ""), fixed = TRUE))
        stopifnot(broom::tidy(by_year)$se_draws > 0)
        """,
    ],
    ("docs/tutorial.md", "r"): [
        """
        slope <- broom::tidy(pooled)[2, ]
        stopifnot(abs(slope$estimate + 4) < 0.7, abs(slope$std.error - 0.3) < 0.1)
        """
    ],
    ("docs/tutorial.md", "python"): [
        """
        slope = pooled.loc["pr_win_max_if_decided"]
        assert abs(slope.estimate + 4) < 0.7 and abs(slope.se - 0.3) < 0.1, slope
        """
    ],
}
# The packages that the line of installation would download must be there already.
OFFLINE = """
install.packages <- function(packages, ...) {
  if (!...length()) return(find.package(packages))
  withr::with_dir(Sys.getenv("CLONE"), utils::install.packages(packages, ...))
}
"""


def snippets(page, language):
    fence = rf"^([ >]*)(?:```|~~~)+ ?\{{?(?:{FENCES.get(language, language)})\b.*\n"
    pattern = rf"{fence}((?s:.*?))^[ >]*(?:```|~~~)"
    blocks = re.findall(pattern, (ROOT / page).read_text("utf-8"), re.M | re.I)
    return [re.sub(f"(?m)^{indent}", "", code) for indent, code in blocks]


def pages(language):
    paths = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    names = [path.relative_to(ROOT).as_posix() for path in paths]
    return [name for name in names if snippets(name, language)]


def checked(page, language):
    checks = CHECKS.get((page, language), [])
    return zip(snippets(page, language), map(inspect.cleandoc, checks), strict=True)


def commands(page):
    script = "".join(snippets(f"docs/{page}.md", "sh")).replace("\\\n", "")
    return [shlex.split(line) for line in re.findall(r"^doe (.*(?:\n .*)*)", script, re.M)]


def run_command(words):
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.fixture
def study(demo_run, request, tmp_path, monkeypatch):
    """A simulated run and table under the tutorial's names, and what the commands make of them."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo_run.store.url, "runs/latest")
    if not request.config.getoption("demo_run"):  # only a run by this very code can be resumed
        shutil.copytree(demo_run.store.url, "runs/demo")
    rng, rows = np.random.default_rng(0), demo_run.scores(directed=False).query("ccode_a < ccode_b")
    rows = rows.sample(600, random_state=rng)
    names = ["allies", "demauta", "demautb", "noncontg", "logdstab", "minrpwrs"]
    own = {name: rng.normal(size=len(rows)) for name in names}
    own["dispute1"] = rng.binomial(1, rows["pr_win_a_if_decided"])
    table = pd.DataFrame({"statea": rows.ccode_a, "stateb": rows.ccode_b, "year": rows.year} | own)
    table.to_stata("TRIANGLE.DTA", write_index=False)
    rows.to_csv("scores.csv")
    Path("rows").mkdir()
    for part in range(2):
        table[part::2].to_parquet(f"rows/{part}.parquet", index=False)
    printed = run_command([*commands("compare")[0], "--json", "--repeats=1", "--folds=2"])
    pd.DataFrame(json.loads(printed)["coefficients"])[-8:][FIGURES].to_csv(
        "compared.csv", index=False
    )
    return table


@pytest.fixture(scope="module")
def r(demo_run, tmp_path_factory):
    """Calls R, with the package installed by the manual's line, and this Python's `doe`."""
    unavailable = pytest.fail if os.environ.get("DOE_REQUIRE_SERVERS") else pytest.skip
    if not (program := shutil.which(os.environ.get("DOE_R", "R"))):
        unavailable("needs R")
    library = tmp_path_factory.mktemp("library")
    folders = [Path(sys.executable).parent, Path(program).parent, os.environ["PATH"]]
    settings = {"R_LIBS": library, "CLONE": ROOT, "DOE_TEST_RUN": demo_run.store.url}
    settings |= {"PATH": os.pathsep.join(map(str, folders)), "R_PROFILE_USER": library / "profile"}
    # R CMD check would else ask CRAN for its list of packages.
    (library / "src/contrib").mkdir(parents=True)
    (library / "src/contrib/PACKAGES").touch()
    (library / "profile").write_text(f"options(repos = c(CRAN = '{library.as_uri()}'))\n")
    env = os.environ | {name: str(value) for name, value in settings.items()}

    def call(*arguments, code=None):
        words = [program, *(map(str, arguments) if arguments else ["--no-echo", "--no-save"])]
        done = subprocess.run(words, input=code, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    needed = f"read.dcf('{ROOT.as_posix()}/r/DESCRIPTION', c('Imports', 'Suggests'))"
    names = rf"trimws(sub('\\(.*', '', unlist(strsplit({needed}, ','))))"
    if lacking := call(code=f"cat(setdiff({names}, .packages(TRUE)))"):
        unavailable(f"needs the R packages {lacking}; DOE_R may name another R")
    call(code=OFFLINE + snippets("docs/r.md", "r")[0])
    return call


def test_every_snippet_has_its_check():
    found = {(page, kind): len(snippets(page, kind)) for kind in FENCES for page in pages(kind)}
    assert {kind for _, kind in found} == set(FENCES)
    assert found == {key: len(CHECKS.get(key, [])) for key in found}


@pytest.mark.parametrize("page", pages("python"))
def test_the_python_snippets(page, study):
    names = {}
    for snippet, check in checked(page, "python"):
        exec(compile(snippet, page, "exec"), names)
        exec(check, {"np": np, "pd": pd, "study": study} | names)


@pytest.mark.parametrize("page", pages("r"))
def test_the_r_snippets(page, r, study):
    r(code="\n".join([OFFLINE, *(f"{code}\n{check}" for code, check in checked(page, "r")), ""]))


def test_the_commands(study):
    Path("studies.toml").write_text(snippets("docs/compare.md", "toml")[0])
    merges = [*commands("using-scores"), *commands("uncertainty")]
    for words in [*merges, commands("compare")[1], commands("archives")[1]]:
        run_command(words)
    assert len(pd.read_stata("draws.dta")) == 20 * len(study)


def test_the_r_package_passes_r_cmd_check(r, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    r("CMD", "build", ROOT / "r")
    printed = r("CMD", "check", "--no-manual", *tmp_path.glob("doedask_*.tar.gz"))
    assert "Status: OK" in printed, printed
