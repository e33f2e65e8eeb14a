import json
import subprocess
import sys

import pytest

from doe_dask import InputError, show_dyad
from doe_dask.cli.summaries import run_summary
from doe_dask.report.sections.headline import summary_skill


def test_help_loads_no_numerical_library():
    probe = "import sys, doe_dask.cli; print({'numpy', 'pydantic', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


def test_check_prints_json(doe):
    counts = json.loads(doe("check", "demo", "--json", "--set", "scoring.years=[1999,1999]").stdout)
    assert sum(counts["outcomes"].values()) == counts["disputes"]
    assert counts["disputes"] + sum(counts["left_out"].values()) == 900
    assert (counts["candidates"], counts["tasks"]["write Zarr"]) == (5, 1 + 20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "demo", "--out", "out", "--set", "fold=3"], "Did you mean 'folds'?"),
        (["run", "quick", "--out", "out", "--data", "."], "NMC_v4_0.csv"),
        (["init", "qick"], "Did you mean 'quick'?"),
        (["show", ".", "1", "2"], "not a run folder"),
    ],
)
def test_a_mistake_exits_2_and_leaves_nothing(doe, tmp_path, arguments, message):
    result = doe(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_show_prints_the_stored_score(doe, demo_run):
    row = demo_run.scores(directed=True, years=[1990]).iloc[0]
    shown = doe("show", demo_run.store, f"s{row.ccode_a:02}", row.ccode_b, "--year", 1990).stdout
    assert "SIMULATED" in shown
    assert shown.splitlines()[-1].split()[:6] == [
        *(str(row[key]) for key in ("ccode_a", "ccode_b", "year")),
        *(f"{row[key]:.3f}" for key in ("pr_win_a", "pr_stalemate", "pr_win_b")),
    ]


def test_an_unknown_state_is_named(demo_run):
    with pytest.raises(InputError, match="no state 'Atlantis'"):
        show_dyad(demo_run, "Atlantis", 2)


def test_the_summary_sets_the_year_alone_beside_the_headline(demo_run):
    prl = demo_run.table("leaderboard.csv").set_index("candidate")["prl"]
    summary = run_summary(demo_run)
    assert f"{prl['year_only']:.3f}  a model that sees only the year" in summary
    assert f"{prl['super_learner']:.3f}  super learner, on the predictions that chose" in summary
    finding, _ = summary_skill(demo_run)
    assert f"{finding.word}. {finding.text}" in " ".join(summary.split())
    assert summary.endswith("start with report.html.")
