import pytest

from doe_dask.data.load import load_study
from doe_dask.job.loading import load_job
from tests.stages.conftest import ALGORITHMS


@pytest.fixture(scope="session")
def small_job():
    """The simulated world, 1950 to 1999, with a library that costs next to nothing."""
    job = load_job(ALGORITHMS, {"imputations": 1, "folds": 2, "simulation.states": 12})
    return job.model_copy(update={"candidates": {"ordered_logit": job.candidates["ordered_logit"]}})


@pytest.fixture(scope="session")
def small_study(small_job):
    return load_study(small_job, None)
