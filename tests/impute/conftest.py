import numpy as np
import pytest

from doe_dask.data.study import COMPONENTS, Variable
from doe_dask.impute.panel import Panel


def _make_panel(states=20, years=40, seed=0):
    """Random walks with shared shocks, around a size for each state; no gaps."""
    rng = np.random.default_rng(seed)
    shocks = rng.normal(0, 0.1, (years, states, 7)) + rng.normal(0, 0.1, (years, states, 1))
    values = rng.uniform(5, 10, (1, states, 1)) + shocks.cumsum(axis=0)
    values[..., 6] -= 20
    return Panel(
        ccode=np.tile(np.arange(states) * 10 + 2, years),
        year=np.repeat(np.arange(years) + 1950, states),
        values=values.reshape(-1, 7),
        variables=tuple(Variable(name) for name in (*COMPONENTS, "cinc")),
    )


@pytest.fixture(scope="session")
def make_panel():
    return _make_panel
