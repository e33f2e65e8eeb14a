import io
import shutil

import numpy as np
import pandas as pd
import pytest

import doe_dask
from doe_dask.data.study import COMPONENTS
from doe_dask.store.run import describe_file, open_run

NAMES = ["<script>", "</script><img src=x onerror=alert(1)>", "$x_{$ & 'co'", "中国", "E", "F"]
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
[importance]
folds = 2
groups = { army = ["milper"], time = ["year"] }
"""
COVARIATE = """
[covariates.wealth]
file = "states.csv"
unit = "country-year"
columns.gdp = {}
[features.wealth]
columns = ["gdp"]
[candidates.broken]
algorithm = "sklearn.naive_bayes.MultinomialNB"  # refuses negative values
features = ["wealth"]
"""


def write_world(folder, labels, more=""):
    """Six states without missing values. State 2 does not exist in 1992, 1993 and 1995."""
    rng = np.random.default_rng(0)
    states = pd.MultiIndex.from_product([range(1, 7), range(1970, 2000)], names=["ccode", "year"])
    states = states.to_frame(index=False).query("ccode != 2 or year not in [1992, 1993, 1995]")
    for name in COMPONENTS:
        states[name] = rng.lognormal(5, 1, len(states))
    states["cinc"] = rng.uniform(0.01, 0.3, len(states))
    states["gdp"] = rng.normal(size=len(states))
    states["statenme"] = np.array(NAMES)[states["ccode"] - 1]
    states.to_csv(folder / "states.csv", index=False)
    pairs = states.merge(states, on="year", suffixes=("_a", "_b")).query("ccode_a != ccode_b")
    events = pairs[["ccode_a", "ccode_b", "year"]].sample(240, random_state=0)
    events.assign(outcome=rng.choice(labels, 240)).to_csv(folder / "events.csv", index=False)
    (folder / "job.toml").write_text(JOB + more)
    return folder / "job.toml"


@pytest.fixture(scope="session")
def world():
    return write_world


@pytest.fixture(scope="session")
def awkward_run(tmp_path_factory, client):
    """Past-only, four unordered classes, a covariate, a failing candidate and hostile names."""
    folder = tmp_path_factory.mktemp("awkward")
    job = write_world(folder, ["<b>left</b>", "$right$", "01", "none"], COVARIATE)
    overrides = {"past_only.refit": 10, "events.swaps": [["<b>left</b>", "$right$"]]}
    return doe_dask.run_job(job, folder / "run", data=folder, overrides=overrides, cluster=client)


@pytest.fixture(scope="session")
def projected_run(tmp_path_factory, demo_run):
    """The demo, and two years past its data that repeat the last and are flagged as projected."""
    folder = tmp_path_factory.mktemp("projected") / "run"
    shutil.copytree(demo_run.store.url, folder, ignore=shutil.ignore_patterns("work"))
    run, last = open_run(folder), demo_run.years[-1]
    for kind in ("directed", "undirected"):
        rows = demo_run.scores(directed=kind == "directed", years=[last])
        for year in (last + 1, last + 2):
            buffer, path = io.BytesIO(), f"scores/{kind}/{year}.parquet"
            rows.assign(year=year, projected=True, imputed=False).to_parquet(buffer)
            run.store.write(path, buffer.getvalue())
            run.files[path] = describe_file(buffer.getvalue())
    for name in ("doe_stale.png", "my_own.png"):
        run.store.write(f"figures/{name}", b"")
    doe_dask.draw_report(run)
    return run
