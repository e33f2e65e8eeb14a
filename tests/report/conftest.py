import os
import shutil
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import doe_dask
from doe_dask.data.study import COMPONENTS
from doe_dask.report.blocks import Section
from doe_dask.report.page import _page
from tests.report.reader import ChromiumReader, FirefoxReader

NAMES = ["<script>", "</script><img src=x onerror=alert(1)>", "=$x_{$ & 'co'", "中国", "E", "F"]
JOB = """
imputations = 1
folds = 2
inner_folds = 2
[data]
capabilities = "states.csv"
[events]
file = "events.csv"
swaps = []
[candidates.knn]
algorithm = "knn"
features = ["components_year"]
params = { k = 15 }
[evaluation]
schemes = ["random", "dyad"]
folds = 2
repeats = 1
[screen]
folds = 2
repeats = 1
[importance]
folds = 2
groups = { army = ["milper"], time = ["year"] }
"""
COVARIATE = """
[covariates.wealth]
file = "states.csv"
unit = "country-year"
columns.gdp = {}
"""
BROKEN = """
[features.wealth]
columns = ["gdp"]
[candidates.broken]
algorithm = "sklearn.naive_bayes.MultinomialNB"  # refuses negative values
features = ["wealth"]
"""


def write_world(folder, labels, more="", ccodes=range(1, 7), names=None, first=1970):
    """Six states with invented numbers. The second does not exist in 1992, 1993 and 1995."""
    rng = np.random.default_rng(0)
    states = pd.MultiIndex.from_product([ccodes, range(first, 2000)], names=["ccode", "year"])
    states = states.to_frame(index=False)
    states = states.query(f"ccode != {ccodes[1]} or year not in [1992, 1993, 1995]")
    for name in COMPONENTS:
        states[name] = rng.lognormal(5, 1, len(states))
    states["cinc"] = rng.uniform(0.01, 0.3, len(states))
    states["gdp"] = rng.normal(size=len(states))
    if names:
        states["statenme"] = states["ccode"].map(dict(zip(ccodes, names, strict=True)))
    else:
        states.loc[(states["ccode"] == ccodes[2]) & (states["year"] == 1990), "milex"] = np.nan
    states.to_csv(folder / "states.csv", index=False)
    pairs = states.merge(states, on="year", suffixes=("_a", "_b")).query("ccode_a != ccode_b")
    events = pairs[["ccode_a", "ccode_b", "year"]].sample(240, random_state=0)
    events.assign(outcome=rng.choice(labels, 240)).to_csv(folder / "events.csv", index=False)
    (folder / "job.toml").write_text(JOB + more)
    return folder / "job.toml"


@pytest.fixture(scope="session")
def awkward_run(tmp_path_factory, client):
    """Past-only, four unordered classes, a covariate, a failing candidate and hostile names."""
    folder = tmp_path_factory.mktemp("awkward")
    labels = ["<b>left</b>", "$right$", "01", "none"]
    job = write_world(folder, labels, COVARIATE + BROKEN, names=NAMES)
    overrides = {"past_only.refit": 10, "events.swaps": [["<b>left</b>", "$right$"]]}
    return doe_dask.run_job(job, folder / "run", data=folder, overrides=overrides, cluster=client)


@pytest.fixture(scope="session")
def projected_run(tmp_path_factory, client):
    """The USA, Taiwan, Russia, China, the UK and the Solomon Islands, with draws and forecasts."""
    folder = tmp_path_factory.mktemp("projected")
    classes = ["win_b", "stalemate", "win_a"]
    job = write_world(folder, classes, ccodes=[2, 713, 365, 710, 200, 940], first=1966)
    overrides = {
        "events.classes": classes,
        "events.ordered": True,
        "events.swaps": [["win_a", "win_b"]],
        "scoring.years": [1985, 1999],
        "scoring.paths": 2,
    }
    options = {"data": folder, "overrides": overrides, "cluster": client}
    return doe_dask.forecast_capabilities(job, folder / "run", scores_to=2001, **options)


@pytest.fixture(scope="session")
def tested_run(tmp_path_factory, client):
    """Two classes and no scores: only importance, an evaluation and a screen."""
    folder = tmp_path_factory.mktemp("tested")
    job = write_world(folder, [0, 1], COVARIATE)
    for add in (doe_dask.measure_importance, doe_dask.evaluate_job, doe_dask.screen_covariates):
        run = add(job, folder / "run", data=folder, cluster=client)
    return run


def _started(kind, folders):
    unavailable = pytest.fail if os.environ.get("DOE_REQUIRE_SERVERS") else pytest.skip
    if not all(programs := [shutil.which(name) for name in kind.PROGRAMS]):
        unavailable(f"needs {' and '.join(kind.PROGRAMS)} on PATH")
    reader = kind(*programs, folders.mktemp("downloads"))
    with reader.browser:
        yield reader


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    yield from _started(ChromiumReader, tmp_path_factory)


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    yield from _started(FirefoxReader, tmp_path_factory)


def _reading(reader):
    reader.start_afresh()
    yield reader
    assert reader.errors() == []


@pytest.fixture
def reader(chromium):
    yield from _reading(chromium)


@pytest.fixture(params=["chromium", "firefox"])
def each_reader(request):
    """Runs a test in both browsers. Only Chromium has `command`, `requests` and touch."""
    yield from _reading(request.getfixturevalue(request.param))


@pytest.fixture
def show(projected_run, tmp_path):
    """Has a reader open a page of some blocks."""

    def show(reader, *blocks):
        page = _page(projected_run, {"shown": Section("Shown", blocks)}, defaultdict(str))
        (tmp_path / "page.html").write_bytes(page)
        reader.follow((tmp_path / "page.html").as_uri())

    return show
