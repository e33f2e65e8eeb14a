"""A run folder of each released format still opens, whole. Never regenerate these archives."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest

from doe_dask import draw_report, open_run, score_table
from doe_dask.store.layout import FORMAT_VERSION
from doe_dask.store.records import RECORDS, record_class


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_its_model_still_gives_its_scores(tmp_path, version):
    sample = Path(__file__).with_name(f"format_{version}.zip")
    shutil.unpack_archive(sample, tmp_path / "run")
    run = open_run(tmp_path / "run")
    stored = run.scores(directed=True)
    stored[["ccode_a", "ccode_b", "year"]].to_csv(tmp_path / "rows.csv", index=False)
    columns = ["pr_win_a", "pr_stalemate", "pr_win_b", "distance"]
    again = score_table(run, tmp_path / "rows.csv").scores
    np.testing.assert_allclose(again[columns], stored[columns], atol=1e-5)
    assert "SIMULATED" in Path(draw_report(run)).read_text()


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_declares_every_field_of_its_class(name):
    fields = [field.name for field in dataclasses.fields(record_class(name))]
    assert RECORDS[name].fields.split() == fields
