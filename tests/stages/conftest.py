import itertools
from pathlib import Path

import pytest

from doe_dask import run_job

ALGORITHMS = Path(__file__).with_name("algorithms.toml")
CHEAP = {
    "imputations": 2,
    "folds": 3,
    "candidates.forest": False,
    "candidates.nets": False,
    "candidates.xgboost": False,
    "scoring.years": [1980, 1984],
}


@pytest.fixture
def cheap():
    """Overrides that leave `ALGORITHMS` its quickest candidates."""
    return dict(CHEAP)


@pytest.fixture
def run_cheaply(tmp_path, client, monkeypatch):
    monkeypatch.setattr("doe_dask.api.running.draw_report", lambda run: None)
    numbers = itertools.count()

    def run(overrides, command=run_job, job=ALGORITHMS, **options):
        out = tmp_path / f"run{next(numbers)}"
        overrides = CHEAP | overrides if job == ALGORITHMS else overrides
        return command(job, out, overrides=overrides, cluster=client, **options)

    return run


@pytest.fixture(scope="session")
def demo_study():
    from doe_dask.stages.session import read_inputs

    return read_inputs("demo", None, None).study


@pytest.fixture
def with_events(tmp_path, demo_study):
    """Overrides under which `demo` learns these outcomes of its disputes."""
    numbers = itertools.count()

    def overrides(outcome, events=None):
        classes = list(demo_study.outcomes.classes)
        table = (demo_study.events if events is None else events).drop(columns="event")
        path = tmp_path / f"events{next(numbers)}.csv"
        table.assign(outcome=[classes[k] for k in outcome]).to_csv(path, index=False)
        keys = {"end": "end_year"}
        return {"events": {"file": str(path), "classes": classes, "ordered": True, "keys": keys}}

    return overrides


STAGED = """
imputations = 2
folds = 5
simulation = {}
scoring = { years = [1978, 1983], draws = 6 }
"""


@pytest.fixture(scope="session")
def staged_job(tmp_path_factory):
    """The default library, of two stages, on the demo's world."""
    path = tmp_path_factory.mktemp("staged") / "job.toml"
    path.write_text(STAGED)
    return path


@pytest.fixture(scope="session")
def staged_run(staged_job, client):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("doe_dask.api.running.draw_report", lambda run: None)
        return run_job(staged_job, staged_job.with_name("run"), cluster=client)
