import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from doe_dask.common.messages import InputError
from doe_dask.data.load import load_study
from doe_dask.data.simulate import true_probabilities
from doe_dask.data.study import COMPONENTS
from doe_dask.job.input_schema import Simulation
from doe_dask.job.schema import Job

PAPER = ("NMC_v4_0.csv", "MIDA_4.01.csv", "MIDB_4.01.csv")
GML = ("gml-mida-2.1.csv", "gml-midb-2.1.csv")
MID_5 = ("mida_5.0.csv", "MIDB 5.0.csv")


def load(names, folder, years=None, **job):
    data = dict(zip(("capabilities", "disputes", "participants"), names, strict=True), years=years)
    return load_study(Job.model_validate({"data": data, **job}), str(folder))


@pytest.mark.parametrize(
    ("names", "releases", "dyad_years", "outcomes", "disputes"),
    [
        (PAPER, ["NMC 4.0", "MID 4.01"], 1_573_044, [79, 1460, 201], 2586),
        (("NMC_5_0.csv", *GML), ["NMC 5.0", "GML 2.1"], 1_761_030, [86, 1210, 186], 2199),
        (("NMC-60-abridged.csv", *MID_5), ["NMC 6.0", "MID 5.0"], 1_912_350, [79, 1336, 180], 2436),
        (("NMC-70-abridged.csv", *MID_5), ["NMC 7.0", "MID 5.0"], 2_139_330, [79, 1336, 180], 2436),
    ],
)
def test_every_release(names, releases, dyad_years, outcomes, disputes, data_dir):
    study = load(names, data_dir)
    assert [source.release for source in study.sources[:2]] == releases
    assert all(source.citation for source in study.sources)
    states = study.panel.groupby("year").size()
    assert (states * (states - 1)).sum() == dyad_years
    assert np.bincount(study.events["outcome"]).tolist() == outcomes
    assert len(study.events) + sum(study.left_out.values()) == disputes
    assert study.states.iloc[0].tolist() == [2, "USA", "United States of America"]


def test_the_papers_sample_row_by_row(data_dir, reference_dir):
    study, expected = load(PAPER, data_dir), pd.read_csv(reference_dir / "training.csv")
    events = study.events.set_index("event").loc[expected["dispnum"]]
    keys = ["ccode_a", "ccode_b", "year"]
    assert (events[keys].to_numpy() == expected[keys].to_numpy()).all()
    assert [study.outcomes.classes[k] for k in events["outcome"]] == expected["outcome"].tolist()
    missing = study.panel[list(COMPONENTS)].isna().mean().round(3).tolist()
    assert missing == [0.006, 0.139, 0.027, 0.030, 0.002, 0.007]  # the paper's Table 5


def test_mixed_releases_and_a_file_cut_between_rows(data_dir, tmp_path):
    with pytest.raises(InputError, match="two files of one release"):
        load((*PAPER[:2], MID_5[1]), data_dir)
    lines = (data_dir / PAPER[0]).read_bytes().splitlines(keepends=True)
    (tmp_path / "cut.csv").write_bytes(b"".join(lines[:-5]))
    with pytest.raises(InputError, match="cut short"):
        load((str(tmp_path / "cut.csv"), *PAPER[1:]), data_dir)


@pytest.fixture
def folder(cow_files, tmp_path):
    for name, raw in cow_files.items():
        (tmp_path / name).write_bytes(raw)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (
            "nmc.csv",
            lambda d: d.assign(pec=d.pec.mask(d.index == 3, -1)),
            "row 5, column 'pec'.*negative",
        ),
        (
            "nmc.csv",
            lambda d: pd.concat([d, d[:1].assign(pec=7)]),
            r"same key(.|\n)*row 2: ccode=1",
        ),
        (
            "nmc.csv",
            lambda d: d[d.ccode != 2],
            "midb.csv, row .*'2' has no row in the capabilities",
        ),
        ("mida.csv", lambda d: d.assign(outcome=12), "outcome codes"),
        ("mida.csv", lambda d: d.assign(outcome=5), "same outcome"),
        ("mida.csv", lambda d: d[:-1], "'80' is a dispute that mida.csv lacks"),
        ("midb.csv", lambda d: d[d.dispnum < 80], "'80' is a dispute that midb.csv lacks"),
        ("midb.csv", lambda d: d.assign(sidea=d.sidea + 1), "neither 1"),
    ],
)
def test_damaged_files(name, damage, message, folder, cow_files):
    damage(pd.read_csv(folder / name)).to_csv(folder / name, index=False)
    with pytest.raises(InputError, match=message):
        load(cow_files, folder)


def test_swapped_and_missing_files(folder):
    with pytest.raises(InputError, match="swapped"):
        load(("nmc.csv", "midb.csv", "mida.csv"), folder)
    with pytest.raises(InputError, match=r"lacks files.*\n  a.csv\n  b.csv"):
        load(("nmc.csv", "a.csv", "b.csv"), folder)


def test_row_order_and_exact_repeats_change_nothing(folder, cow_files):
    before = load(cow_files, folder)
    for name in cow_files:
        rows = pd.read_csv(folder / name, dtype=str)
        pd.concat([rows, rows[:3]]).sample(frac=1, random_state=0).to_csv(folder / name)
    after = load(cow_files, folder)
    pd.testing.assert_frame_equal(before.panel, after.panel)
    pd.testing.assert_frame_equal(before.events, after.events)


def test_a_stray_side_costs_one_dispute(folder, cow_files):
    before, rows = load(cow_files, folder), pd.read_csv(folder / "midb.csv")
    lost = before.events["event"][0]
    rows.loc[(rows["dispnum"] == lost).idxmax(), "sidea"] = 2
    rows.to_csv(folder / "midb.csv", index=False)
    after = load(cow_files, folder)
    assert after.events["event"].tolist() == before.events["event"][1:].tolist()
    assert after.left_out["a participant's side is missing"] == 1


@pytest.mark.parametrize("min_hostility", [1, 4])
def test_originators_and_hostility_against_a_plain_query(min_hostility, data_dir):
    data = {"sample": "originators", "min_hostility": min_hostility}
    study = load_study(Job.model_validate({"data": data}), str(data_dir))
    disputes = pd.read_csv(data_dir / "MIDA 5.0.csv").query("1 <= outcome <= 5")
    first = pd.read_csv(data_dir / "MIDB 5.0.csv").query("orig == 1")
    first = first.drop_duplicates(["dispnum", "ccode", "sidea"])
    alone = first.drop_duplicates(["dispnum", "sidea"], keep=False)
    pairs = alone.pivot(index="dispnum", columns="sidea", values="ccode").dropna()
    expected = pairs[pairs.index.isin(disputes["dispnum"][disputes["hostlev"] >= min_hostility])]
    found = study.events[["event", "ccode_b", "ccode_a"]]
    assert found.to_numpy().tolist() == expected.reset_index().to_numpy().tolist()
    assert len(study.events) + sum(study.left_out.values()) == 2436


def test_the_simulated_world_has_joiners_and_levels_of_hostility(simulated):
    def events(**data):
        return set(simulated("", data=data).events["event"])

    assert events(min_hostility=4) < events() < events(sample="originators")


def test_years(folder, cow_files):
    study = load(cow_files, folder, years=[1992, 1995])
    assert study.events["year"].agg(["min", "max"]).tolist() == [1992, 1995]
    assert len(study.events) + sum(study.left_out.values()) == 80
    assert study.scoring_years == (1990, 1999)
    with pytest.raises(InputError, match="cover 1990 to 1999"):
        load(cow_files, folder, scoring={"years": [1995, 2000]})
    with pytest.raises(InputError, match=r"outside data\.years"):
        load(cow_files, folder, years=[1800, 1801])


def test_the_simulated_world_follows_its_probabilities_and_not_cinc():
    world = Simulation(disputes=4000)
    study = load_study(Job(simulation=world), None)
    events, panel = study.events, study.panel
    assert study.simulated and {source.release for source in study.sources} == {"simulated"}
    assert panel.groupby("year").size().nunique() > 1
    assert panel["milex"].isna().any() and (panel["irst"] == 0).any()

    truth = true_probabilities(world, events["ccode_a"], events["ccode_b"], events["year"])
    happened = np.eye(3)[events["outcome"]]
    for likely in (truth > 0.5, truth <= 0.5):
        z = ((happened - truth) * likely).sum(0) / np.sqrt((truth * (1 - truth) * likely).sum(0))
        assert np.abs(z).max() < 4

    cinc = panel.set_index(["ccode", "year"])["cinc"]
    a, b = (cinc[list(zip(events[f"ccode_{s}"], events["year"], strict=True))].values for s in "ab")
    ratio = np.log(a / b)[:, None]
    by_cinc = LogisticRegression().fit(ratio, events["outcome"]).predict_proba(ratio)
    assert log_loss(events["outcome"], truth) < 0.8 * log_loss(events["outcome"], by_cinc)


def test_years_that_lose_most_decided_disputes_are_warned_of(data_dir):
    names = "NMC-70-abridged.csv", *MID_5
    [note] = load(names, data_dir, [1961, 2022]).notes
    assert "only 54 of the 259 decided disputes" in note
    assert not load(names, data_dir, [1850, 2022]).notes
