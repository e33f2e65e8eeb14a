import pytest

from doe_dask.data.study import Outcomes
from tests.scores.runs import make_run


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("run"), draws=3)


@pytest.fixture(scope="session")
def odd_run(tmp_path_factory):
    """Other classes, projected years and simulated data."""
    outcomes = Outcomes(("a_yields", "war", "b_yields", "talks"), False, (2, 1, 0, 3))
    return make_run(
        tmp_path_factory.mktemp("odd"),
        outcomes,
        projected_from=1998,
        simulated=True,
        hold_out="none",
    )
