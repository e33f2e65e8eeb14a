"""The spread and the distance, against the same quantities written out row by row."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from doe_dask.ensemble.model import score_pairs
from doe_dask.store.codec import unpack


@pytest.fixture(scope="module")
def stored(demo_run):
    def load(name):
        return unpack(demo_run.read(f"model/{name}.npz"))

    model = load(json.loads(demo_run.read("model/index.json"))[0]["model"])
    world = load(model.world)
    rows = demo_run.scores(directed=True, years=[world.year[world.gaps.any(axis=1)][0]])
    a, b = (
        world.find(rows[side].to_numpy(), rows["year"].to_numpy())
        for side in ("ccode_a", "ccode_b")
    )
    return model, load, world, rows, a, b


def test_spread_is_the_deviation_over_ensembles_and_imputations(demo_run, stored):
    model, load, world, rows, a, b = stored

    def each(a, b):
        for m in range(2):
            members = tuple(replace(x, imputation=0) for x in model.members if x.imputation == m)
            for draw in range(2):
                pairs = world.pairs(a, b, np.full(len(a), draw))
                yield score_pairs(replace(model, members=members), load, pairs)[0]

    directed, reverse = np.array(list(each(a, b))), np.array(list(each(b, a)))
    assert 0 < rows["imputed"].mean() < 1
    for draws, table in [
        (directed[..., 2], rows),
        (
            (directed[..., 2] + reverse[..., 0]) / 2,
            demo_run.scores(directed=False, years=rows["year"]),
        ),
    ]:
        spread = np.where(
            rows["imputed"], draws.std(axis=0, ddof=1), draws[::2].std(axis=0, ddof=1)
        )
        np.testing.assert_allclose(table["pr_win_a"], draws.mean(axis=0), atol=1e-5)
        np.testing.assert_allclose(table["sd_win_a"], spread, atol=1e-5)


def test_distance_is_to_the_nearest_event(stored):
    model, _, world, rows, a, b = stored
    support = model.support
    states = np.c_[world.draws.mean(axis=0)[:, :6], world.year] / support.scale
    nearest = cdist(np.c_[states[a], states[b]], np.c_[support.a, support.b]).min(axis=1)
    np.testing.assert_allclose(rows["distance"], nearest / support.radius, atol=1e-4)


def test_a_dyad_is_at_no_distance_from_its_own_dispute(demo_run):
    events = demo_run.table("events.parquet").query("not imputed")
    disputed = demo_run.scores(directed=True).merge(events, on=["ccode_a", "ccode_b", "year"])
    assert len(disputed) == len(events)
    assert disputed["distance"].max() < 1e-6
