import numpy as np
import pytest

from doe_dask import compare_models
from tests.scores.runs import make_run


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="session")
def drawn_run(tmp_path_factory):
    """The same scores, with draws."""
    return make_run(tmp_path_factory.mktemp("drawn"), draws=5)


@pytest.fixture(scope="session")
def rows(run):
    """Dyad-years with outcomes for every estimator, and the scores for the oracles' use."""
    rng = np.random.default_rng(2)
    rows = run.scores(directed=True).iloc[:, :6]
    n = len(rows)
    rows = rows.assign(x=rng.normal(size=n), ratio=rng.uniform(0.1, 1, n))
    rows = rows.assign(
        region=rng.choice(["east", "north", "west"], n), group=rng.integers(40, size=n)
    )
    latent = rows.x + 3 * rows.pr_win_a - 1 + rng.normal(size=n) * np.exp(rows.ratio / 2)
    return rows.assign(y=(latent > 0).astype(int), level=np.digitize(latent, [-1, 0, 1.5]))


@pytest.fixture
def compare(run, rows, tmp_path):
    def compare(
        cinc="y ~ x + ratio", doe="y ~ x + pr_win_a + pr_win_b", table=rows, run=run, **options
    ):
        table.to_csv(tmp_path / "table.csv", index=False)
        options = {"directed": True, "repeats": 1, "folds": 3} | options
        return compare_models(run, tmp_path / "table.csv", cinc=cinc, doe=doe, **options)

    return compare
