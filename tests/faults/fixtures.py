"""Shared by tests/faults and tests/cluster."""

import os

import pytest

import doe_dask
from doe_dask.runtime import tasks
from doe_dask.store.layout import REPORT
from doe_dask.store.writing import save_report
from tests.faults import gate
from tests.faults.harness import TINY, Bench


def draw_plain_report(run):
    save_report(run, {REPORT: f"The report on {run.manifest.parts}".encode()})


def spend_no_time_on_figures(monkeypatch):
    for module in ("running", "forecasts"):
        monkeypatch.setattr(f"doe_dask.api.{module}.draw_report", draw_plain_report)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, client):
    with pytest.MonkeyPatch.context() as patch:
        spend_no_time_on_figures(patch)
        return doe_dask.run_job(TINY, tmp_path_factory.mktemp("undisturbed"), cluster=client)


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    bench.close()


@pytest.fixture
def run_here(bench, client, undisturbed, monkeypatch):
    """Runs the tiny job in this process, past the gate, and with no time spent on figures."""
    monkeypatch.setattr(tasks, "execute", gate.watching(tasks.execute, bench.folder))
    spend_no_time_on_figures(monkeypatch)

    def run(overrides=None, *, job=TINY, out=None, function=doe_dask.run_job, **options):
        return function(job, out or bench.out, overrides=overrides, cluster=client, **options)

    return run


@pytest.fixture(scope="session")
def unavailable():
    """Skips a test that this machine cannot run, unless DOE_REQUIRE_SERVERS says that it must."""
    return pytest.fail if os.environ.get("DOE_REQUIRE_SERVERS") else pytest.skip
