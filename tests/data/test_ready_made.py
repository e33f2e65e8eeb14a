import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import haversine_distances

from doe_dask.common.messages import InputError
from doe_dask.data.load import load_study
from doe_dask.data.tables import read_table
from doe_dask.job.loading import load_job
from doe_dask.store.codec import pack, unpack
from tests.data.conftest import WORLD


@pytest.fixture
def ready_made(tmp_path):
    """A ready-made covariate of the simulated world, from a table in its publisher's shape."""

    def load(name, frame, **settings):
        frame.to_csv(tmp_path / "t.csv", index=False)
        changes = {f"covariates.{name}.{key}": value for key, value in settings.items()}
        changes = {f"covariates.{name}": True, f"covariates.{name}.file": "t.csv", **changes}
        return load_study(load_job("demo", {"simulation": WORLD, **changes}), str(tmp_path))

    return load


def all_pairs(study):
    states = study.panel[["ccode", "year"]]
    return states.merge(states, on="year", suffixes=("_a", "_b")).query("ccode_a != ccode_b")


def looked_up(column, pairs):
    return unpack(pack(column)).lookup(*pairs[["ccode_a", "ccode_b", "year"]].to_numpy().T)


def test_distances_follow_a_capital_that_moves(ready_made):
    rng = np.random.default_rng(1)
    places = np.c_[rng.uniform(-80, 80, 13), rng.uniform(-180, 180, 13)]
    capitals = pd.DataFrame(places, columns=["lat", "lng"]).assign(
        ccode=[*range(1, 13), 3],
        stdate=["1980-01-01"] * 11 + ["1993-01-01", "1995-06-02"],
        enddate=["1999-12-31"] * 2 + ["1995-06-01"] + ["1999-12-31"] * 10,
    )
    study = ready_made("distance", capitals)
    pairs = all_pairs(study)
    a, b = (
        np.where((pairs[side] == 3) & (pairs["year"] >= 1995), 12, pairs[side] - 1)
        for side in ("ccode_a", "ccode_b")
    )
    expected = 6371.0088 * haversine_distances(np.radians(places))[a, b]
    expected[((a == 11) | (b == 11)) & (pairs["year"] < 1993)] = np.nan
    assert_allclose(looked_up(study.dyad_covariates[0], pairs), expected)


def test_allies_against_a_plain_sum(ready_made):
    rng = np.random.default_rng(2)
    index = pd.MultiIndex.from_product([range(1, 13), range(1, 13), range(1989, 1998)])
    pacts = index.to_frame(index=False, name=["ccode1", "ccode2", "year"]).query("ccode1 != ccode2")
    pacts["atop_defense"] = (rng.random(len(pacts)) < 0.4).astype(int)
    study = ready_made("allies", pacts)
    pledged = set(map(tuple, pacts.query("atop_defense == 1").iloc[:, :3].to_numpy().tolist()))
    cinc = study.panel.set_index(["ccode", "year"])["cinc"].fillna(0).to_dict()

    def backing(state, opponent, year):
        years = min(year, 1997) - 1, min(year, 1997)
        allies = [k for k in range(1, 13) if all((k, state, y) in pledged for y in years)]
        return 100 * sum(cinc.get((k, year), 0) for k in allies if k != opponent)

    pairs = all_pairs(study)
    for column, sides in zip(study.dyad_covariates, ("ab", "ba"), strict=True):
        rows = pairs[[*(f"ccode_{side}" for side in sides), "year"]].to_numpy().tolist()
        assert_allclose(looked_up(column, pairs), [backing(*row) for row in rows], atol=1e-9)
    with pytest.raises(InputError, match="is computed, so only"):
        ready_made("allies", pacts, **{"columns.allies_a.lag": 1})


def test_a_name_that_is_not_ready_made():
    with pytest.raises(InputError, match="Did you mean 'allies'"):
        load_job("demo", {"covariates.alies": True})


@pytest.mark.slow
def test_the_published_files(data_dir):
    study = load_study(load_job("ready-made"), str(data_dir))
    assert all(source.citation and source.release for source in study.sources)
    columns = {column.variable.name: column for column in study.dyad_covariates}

    def value(name, *dyad_year):
        return columns[name].lookup(*np.array([dyad_year]).T)[0]

    assert value("capital_distance", 200, 220, 2000) == pytest.approx(344, abs=5)
    panel = study.panel.set_index(["ccode", "year"])
    # The United States is pledged to Japan's defence, and Japan is not pledged in return.
    assert value("allies_a", 740, 710, 2022) == pytest.approx(100 * panel.at[(2, 2022), "cinc"])
    assert value("allies_a", 740, 2, 2022) == pytest.approx(0)
    assert value("allies_a", 2, 740, 1965) == value("allies_a", 2, 710, 1965)
    assert panel.loc[2, "major_power"][[1898, 1899]].tolist() == [0, 1]

    per_head = panel["gdp"] / (1000 * panel["tpop"])
    assert per_head.dropna().between(100, 200_000).all()
    assert per_head.isna().mean() < 0.05
    published = read_table(str(data_dir / "cow_sdp_gdp.rda")).frame.set_index(["ccode", "year"])
    for ours, theirs in {255: 260, 946: 970, 970: 971}.items():  # Germany, Kiribati, Nauru
        expected = published.at[(theirs, 2010), "wbgdp2011est"]
        assert np.log(panel.at[(ours, 2010), "gdp"]) == pytest.approx(expected)
