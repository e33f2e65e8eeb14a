"""The commands of docs/tutorial.md, on the real data, with a job made small."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd

TUTORIAL = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text("utf-8")
SMALL_JOB = [
    "imputations=1",
    "folds=2",
    "inner_folds=2",
    "data.years=[1960, 1985]",
    "scoring.years=[1983, 1985]",
    "scoring.draws=2",
]
CHEAPER = {
    "run": ["--workers=1", *(f"--set={setting}" for setting in SMALL_JOB)],
    "compare": ["--folds=2", "--repeats=1"],
}


def commands():
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL, re.S)).replace("\\\n", "")
    return [shlex.split(line) for line in re.findall(r"^doe (.*(?:\n .*)*)", script, re.M)]


def test_it_leads_to_a_table_a_figure_and_a_deposit(doe, data_dir, tmp_path):
    shutil.copy(data_dir / "TRIANGLE.DTA", tmp_path)
    printed = {}
    for command in commands():
        done = doe(*command, *CHEAPER.get(command[0], []), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        printed[command[0]] = done.stdout

    promised = re.findall(r"`([\w./-]+\.(?:tex|png|html|dta|codebook\.txt))`", TUTORIAL)
    assert promised and [name for name in promised if not (tmp_path / name).exists()] == []
    assert "decided" in (tmp_path / "table-coefficients.tex").read_text("utf-8")
    ours, theirs = (
        pd.read_stata(tmp_path / f"{name}.dta") for name in ("with_doe", "from_deposit")
    )
    assert ours.equals(theirs) and len(ours) == 39_996
    assert ours["pr_win_a"].notna().equals(ours["year"].between(1983, 1985))
    [scores_id] = re.findall(r"doe-[0-9a-f]{10}", printed["merge"])
    assert scores_id in printed["archive"]
