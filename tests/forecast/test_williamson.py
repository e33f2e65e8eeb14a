import numpy as np
import pytest

import doe_dask
from doe_dask.data.load import read_panel
from doe_dask.data.tables import read_table
from doe_dask.papers.williamson import LINES, Reproduction, networks, project, train
from doe_dask.papers.williamson_inputs import WAR_FILES, YEARS, build_cases

# The observed columns of the report's Tables 6 (1825 to 1985) and 7 (1842 to 1982).
# fmt: off
PRINTED = {
    "dl_pr": [0.04, 0.09, 0.29, 0, -1.16, 0.03, -0.01, 0.03, 0.02, 0.01, 0, 0.06, -0.62, -0.02,
              0.10, -0.01, 0],
    "dm_pr": [0.61, -4.16, 17.24, -12.62, 14.04, 0.96, 2, -3.2, -4.11, -6.2, 18.09, -5.1, 6.69,
              -0.05, -0.68],
    "r_pr": [-0.21, -1.69, 9.18, -4.37, 2.66, 0.17, -0.21, -0.6, -3.6, 0.08, 8.51, -2.29, 0.82,
             -1.02, 0.48],
    "s_pr": [3.01, 2.22, 16.8, 3.12, -14.25, -0.33, 4.69, 6.11, 3.68, 1.98, 15.64, 11.32, -5.57,
             -1.75, -0.69],
    "net_pr": [-0.04, 0, 0.15, 0.01, 0, 0.02, -0.02, 0, -0.04, 0, 0.37, -0.01, -0.02, -0.02, 0],
}
# fmt: on


@pytest.fixture(scope="module")
def cases(data_dir):
    names = "NMC-70-abridged.csv", "MIDB 5.0.csv", *WAR_FILES.values()
    capabilities, *tables = (read_table(str(data_dir / name)) for name in names)
    return build_cases(read_panel(capabilities), *tables)


@pytest.fixture(scope="module")
def run(data_dir, client, tmp_path_factory):
    options = {"data": data_dir, "overrides": {"williamson.seeds": 1}, "cluster": client}
    return doe_dask.reproduce_williamson("latest", tmp_path_factory.mktemp("williamson"), **options)


def test_observed_columns_are_the_reports_up_to_revisions(run):
    table = run.table("williamson_test_cases.csv").set_index(["output", "year"])["observed"]
    assert [round(table[k, 1942], 2) for k in ("dm_pr", "r_pr", "s_pr")] == [18.09, 8.51, 15.64]
    for output, printed in PRINTED.items():
        np.testing.assert_allclose(table[output], printed, atol=0.05 * np.ptp(printed))


def test_the_page_opens_with_the_result_forward_in_time(run):
    errors = run.table("williamson_baselines.csv").query("years > 50").set_index("model")
    ratio = errors["rmse_median"]["direct"] / errors["rmse_median"]["no_change"]
    page = run.store.read("report.html").decode()
    assert f"direct approach has {ratio:.2f} times the error" in page


def test_what_uses_later_escalation_is_marked(run):
    table = run.table("williamson_correlations.csv").query("table < 4")
    marked = set(table["model"][table["uses_later_information"]])
    assert marked == {"line 4", "line 5", "line 6", "trial 2", "trial 3"}


def test_input_sets_are_those_of_appendix_3(cases):
    widths = {name: table.shape[1] for name, table in cases["inputs"].items()}
    assert widths == {"cap": 18, "dir_1": 11, "cus_1": 6, "cus_2": 11, "ext_1": 6, "ext_2": 5}
    wars = dict(zip(YEARS, cases["inputs"]["cus_1"][:, 0], strict=True))
    assert [wars[year] for year in (1847, 1860, 1863, 1918, 1930, 1952)] == [1, 0, 1, 1, 0, 1]


def test_true_components_give_a_perfect_net_change(cases):
    truth = {network: cases["observed"][network[1]][None] for network in networks()}
    table = Reproduction(cases, truth).against_naive()
    assert table["rmse_max"][table["model"] == "trial 4"].tolist() == pytest.approx(
        [0, 0], abs=1e-9
    )


@pytest.mark.parametrize("scheme", ["tenth_years", "rolling"])
def test_a_projection_ignores_the_outcomes_that_it_is_tested_on(cases, scheme):
    hidden = LINES["direct"].test if scheme == "tenth_years" else YEARS >= 1950
    spoiled = cases | {"observed": {"dl_pr": np.where(hidden, 9.0, cases["observed"]["dl_pr"])}}
    ours, other = (project(each, "direct", "dl_pr", scheme, 1) for each in (cases, spoiled))
    compared = hidden if scheme == "tenth_years" else YEARS // 10 == 195
    assert np.isfinite(ours[compared]).all()
    np.testing.assert_array_equal(ours[compared], other[compared])


def test_training_stops_at_the_criterion_or_at_the_last_run():
    rng = np.random.default_rng(0)
    inputs = np.c_[rng.uniform(-1, 1, (60, 2)), np.ones(60)]
    targets = 0.5 + 0.3 * inputs[:, 0]
    start = rng.uniform(-0.5, 0.5, (4, 3)), rng.uniform(-0.5, 0.5, 5)
    runs = {}
    for limit in 0.0, 0.05, 0.2:
        hidden, output, runs[limit] = train(inputs, targets, *map(np.copy, start), limit, 300)
        signal = 1 / (1 + np.exp(-inputs @ hidden.T)) @ output[:-1] + output[-1]
        assert np.abs(1 / (1 + np.exp(-signal)) - targets).max() < max(limit, 0.03)
    assert runs[0.2] < runs[0.05] < runs[0.0] == 300
