"""Strengths, weights and the parts of a score, in a browser."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from scipy.special import expit
from selenium.webdriver import ActionChains, Keys

import doe_dask
from doe_dask.data.countries import common_names, territory_holders
from doe_dask.data.study import COMPONENTS
from doe_dask.report import state_years
from doe_dask.report.sections.strength import weights_section
from doe_dask.store.layout import TableName
from tests.report.conftest import write_world
from tests.report.test_findings import altered

pytestmark = pytest.mark.slow

JOB = """
imputations = 2
folds = 3
inner_folds = 2
scoring = { years = [1985, 1999], draws = 5, hold_out = "dyad" }
data.capabilities = "states.csv"
events.file = "events.csv"
events.classes = ["win_b", "stalemate", "win_a"]
events.swaps = [["win_a", "win_b"]]
[covariates.home]
file = "states.csv"
unit = "country-year"
columns = { gdp = {}, regime = { type = "categorical" } }
[covariates.abroad]
file = "pairs.csv"
unit = "undirected-dyad-year"
columns.trade = {}
[candidates]
decided = { stage = "decided", algorithm = "pair_logit", features = ["cinc_year"] }
contest = { stage = "winner", algorithm = "contest", features = ["log_shares_year"] }
"""


@pytest.fixture(scope="module")
def contest_run(tmp_path_factory, client):
    """Steel and GDP win. Germany has gaps, and West Germany's spending in 1990 is missing."""
    folder = tmp_path_factory.mktemp("contest")
    job = write_world(folder, [0], ccodes=[2, 255, 260, 265, 365, 710])
    job.write_text(JOB)
    rng, states = np.random.default_rng(1), pd.read_csv(folder / "states.csv")
    states["regime"] = rng.choice(["junta", "republic"], len(states))
    states.loc[states.eval("ccode == 2 and year == 1990"), "upop"] = 0
    states.to_csv(folder / "states.csv", index=False)
    pairs = states.merge(states, on="year", suffixes=("_a", "_b")).query("ccode_a != ccode_b")
    lead = np.log(pairs["irst_a"] / pairs["irst_b"]) + (pairs["gdp_a"] - pairs["gdp_b"]) / 2
    wins = np.where(rng.random(len(pairs)) < expit(lead / 2), "win_a", "win_b")
    pairs = pairs[["ccode_a", "ccode_b", "year"]]
    outcome = np.where(rng.random(len(pairs)) < 0.2, "stalemate", wins)
    pairs.assign(outcome=outcome).to_csv(folder / "events.csv", index=False)
    trade = pairs.assign(trade=rng.normal(size=len(pairs))).query("ccode_a < ccode_b")
    trade.to_csv(folder / "pairs.csv", index=False)
    return doe_dask.run_job(job, folder / "run", data=folder, cluster=client)


def numbers(cells):
    return np.char.partition(cells, " ")[..., 0].astype(float)


def saved_parts(reader, run, a, b, year):
    reader.open(run, f"#a={a}&b={b}&year={year}")
    name = "simulated_" * run.manifest.simulated + f"doe_parts_{a}_{b}_{year}.csv"
    return pd.read_csv(reader.download("parts-csv", name)).set_index("input")


@pytest.mark.parametrize(
    ("name", "a", "b", "year"),
    [("contest_run", 260, 2, 1990), ("contest_run", 365, 710, 1997), ("demo_run", 7, 2, 1980)],
)
def test_the_parts_are_near_those_of_explain_and_add_up(reader, request, name, a, b, year):
    run = request.getfixturevalue(name)
    saved = saved_parts(reader, run, a, b, year)
    exact = doe_dask.explain_dyad(run, a, b, year, directed=False)
    *parts, total = shown = numbers(reader.table("parts")[:, 3])
    assert saved["approximate_part_of_log_odds"].tolist() == shown.tolist()
    assert sum(parts) == pytest.approx(total, abs=1e-9)
    assert total == pytest.approx(exact.log_odds, abs=0.002)
    inputs = saved.index[:-2]
    wanted = pd.Series(exact.parts)[inputs]
    assert np.abs(parts[:-1] - wanted).sum() < 0.1 * wanted.abs().sum()
    assert "These parts are approximate" in reader.find("#parts-note").text
    for side in "ab":
        imputed = {name for name, sides in exact.imputed.items() if side in sides}
        assert set(saved.index[saved[f"imputed_{side}"] == 1]) == imputed
        values = [1000 * float(f"{exact.values[name][side]:.3g}") for name in COMPONENTS]
        shown = saved.loc[list(COMPONENTS), f"value_{side}"].astype(float)
        np.testing.assert_allclose(shown, values, rtol=1e-6)


def test_cincs_part_is_shared_out_as_explain_does(reader, client, tmp_path):
    """Only CINC decides who wins here, and it is no sum of its components' logs."""
    job = write_world(tmp_path, [0])
    job.write_text(
        JOB.split("[covariates")[0].replace("draws = 5", "draws = 0")
        + "[candidates]\n"
        + JOB.split("[candidates]")[1].replace("log_shares_year", "cinc_year")
    )
    states = pd.read_csv(tmp_path / "states.csv").fillna(100)
    shares = states[list(COMPONENTS)] / states.groupby("year")[list(COMPONENTS)].transform("sum")
    (states := states.assign(cinc=shares.mean(axis=1))).to_csv(tmp_path / "states.csv", index=False)
    pairs = states.merge(states, on="year", suffixes=("_a", "_b")).query("ccode_a != ccode_b")
    draw = np.random.default_rng(0).random((2, len(pairs)))
    wins = np.where(draw[0] < expit(np.log(pairs["cinc_a"] / pairs["cinc_b"])), "win_a", "win_b")
    pairs = pairs[["ccode_a", "ccode_b", "year"]]
    outcome = np.where(draw[1] < 0.2, "stalemate", wins)
    pairs.assign(outcome=outcome).to_csv(tmp_path / "events.csv", index=False)
    run = doe_dask.run_job(job, tmp_path / "run", data=tmp_path, cluster=client)
    shown = saved_parts(reader, run, 1, 4, 1998)["approximate_part_of_log_odds"][list(COMPONENTS)]
    exact = pd.Series(doe_dask.explain_dyad(run, 1, 4, 1998, directed=False).parts)[shown.index]
    assert (shown - exact).abs().sum() < 0.05 * exact.abs().sum()


def test_inputs_have_units_and_imputed_ones_are_named(each_reader, contest_run):
    reader = each_reader
    reader.open(contest_run, "#a=260&b=2&year=1990")
    rows = {row[0]: row[1:3].tolist() for row in reader.table("parts")}
    assert {"Iron and steel production, tons", "trade and remainder"} <= set(rows)
    regime = doe_dask.explain_dyad(contest_run, 260, 2, 1990).values["regime"]
    assert rows["regime"] == [regime["a"], regime["b"]]
    [(label, cells)] = [row for row in rows.items() if "imputed" in "".join(row[1])]
    assert label.startswith("Military expenditure, current US dollars")
    assert cells[0].endswith("imputed")
    assert "Imputed for West Germany: Military expenditure." in reader.find("#parts-finding").text
    assert "Recorded as zero for United States: Urban" in reader.find("#parts-finding").text


def test_a_projected_input_is_the_median_forecast(reader, projected_run):
    saved = saved_parts(reader, projected_run, 2, 710, 2001)
    ahead = projected_run.table(TableName.PROJECTION).query("ccode == 710 and year == 2001")
    np.testing.assert_allclose(saved["value_b"][ahead["component"]], 1000 * ahead["median"], 5e-3)
    assert "rounded to three digits" in reader.find("#parts-note").text


def test_parts_that_are_not_near_the_exact_ones_are_left_out(reader, projected_run, monkeypatch):
    saved = saved_parts(reader, projected_run, 2, 710, 2001)
    assert "approximate_part_of_log_odds" not in saved
    assert "cannot split" in reader.find("#parts-note").text
    assert reader.find("#parts-title").text.endswith("2001 (projected)")
    monkeypatch.setattr(state_years, "LOGITS", {"knn"})  # the check against exact parts suffices
    assert state_years.state_years(projected_run)[1]["parts"] is None


def test_the_pairs_finding_follows_its_numbers(reader, contest_run):
    rows = contest_run.scores(directed=False).query("ccode_a == 365 and ccode_b == 710")
    lead = (rows["pr_win_a_if_decided"] - 0.5) / rows["se_win_a_if_decided"]
    address = reader.open(contest_run)
    for row, words in [
        (lead.idxmax(), "Russia is the favourite against China"),
        (lead.idxmin(), "China is the favourite against Russia"),
        (lead.abs().idxmin(), "is clearly the favourite"),
    ]:
        year, chance = rows["year"][row], rows["pr_win_a_if_decided"][row]
        reader.browser.get(f"{address}#a=365&b=710&year={year}")
        reader.settle()
        text = reader.find("#pair-finding").text
        assert words in text
        middle, low, high = map(float, re.findall(r"([\d.]+)%", text.replace("95% i", ""))[:3])
        assert middle == pytest.approx(100 * max(chance, 1 - chance), abs=0.51)
        assert low < middle < high


def test_a_narrow_interval_keeps_its_ends_apart(reader, demo_run):
    rows = demo_run.scores(directed=False).query("0.0004 < se_win_a_if_decided < 0.001")
    row = next(rows.itertuples())
    reader.open(demo_run, f"#a={row.ccode_a}&b={row.ccode_b}&year={row.year}")
    low, high = re.search(r"interval (.+?)% to (.+?)%", reader.find("#pair-finding").text).groups()
    assert float(high) - float(low) == pytest.approx(418.6 * row.se_win_a_if_decided, abs=0.12)


def test_a_gap_leads_to_the_states_that_held_the_territory(each_reader, contest_run):
    reader = each_reader
    reader.open(contest_run, "#a=2&b=255&year=1992&of=255")
    assert "Germany was not a state in 1992." in reader.find("#pair-finding").text
    assert not reader.find("#parts").is_displayed()
    for place in ("pair-finding", "gaps", "history-finding"):
        assert reader.each(f"#{place} a") == ["West Germany", "East Germany"]
    reader.find("#pair-finding a").click()
    assert reader.picked() == ["United States", "West Germany"]
    assert reader.find("#parts-title").text.endswith("West Germany in 1992")


def test_territories_name_only_known_states():
    for ccode, holders in territory_holders().items():
        assert {ccode, *(holder.ccode for holder in holders)} <= set(common_names())
        assert all(holder.ccode != ccode and holder.first <= holder.last for holder in holders)


def test_every_break_in_a_states_life_has_a_holder(data_dir):
    spells = pd.read_csv(data_dir / "statelist2024.csv")
    lived = {(s.ccode, y) for s in spells.itertuples() for y in range(s.styear, s.endyear + 1)}
    for ccode, ends in spells.groupby("ccode"):
        for year in range(ends["styear"].min(), ends["endyear"].max()):
            holders = territory_holders().get(ccode, ())
            present = [ccode, *(h.ccode for h in holders if h.first <= year <= h.last)]
            if year != 1943 or ccode not in (600, 616):  # when France was itself no state
                assert any((code, year) in lived for code in present), (ccode, year)


def test_the_strongest_states_of_a_year(each_reader, contest_run):
    reader = each_reader
    reader.open(contest_run, "#year=1993")
    rows = contest_run.strengths().merge(contest_run.table("observed.parquet"))
    rows = rows.query("year == 1993").sort_values("strength", ascending=False)
    shown, names = reader.table("strongest"), [common_names()[code][0] for code in rows["ccode"]]
    assert shown[:, 1].tolist() == names
    assert shown[:, 2].tolist() == [
        f"{row.strength:z.3f} ({row.se_strength:.3f})" for row in rows.itertuples()
    ]
    assert numbers(shown[:, 4]).tolist() == rows["cinc"].rank(ascending=False).tolist()
    finding, largest = reader.find("#strongest-finding").text, rows["cinc"].argmax()
    assert finding.startswith(f"In 1993, the strongest state is {names[0]}, ahead of {names[1]}")
    assert f"CINC puts {names[largest] if largest else 'the same state'} first" in finding
    saved = pd.read_csv(reader.download("strongest-csv", "doe_strength_in_1993.csv"))
    np.testing.assert_allclose(saved["strength_log_odds"], rows["strength"], rtol=1e-4)


def test_a_states_strength_is_drawn_with_its_error_beside_its_cinc(each_reader, contest_run):
    reader = each_reader
    reader.open(contest_run)
    reader.pick("strength-state", "China")
    rows = contest_run.strengths().merge(contest_run.table("observed.parquet"))
    rows = rows.query("ccode == 710").set_index("year")
    years, strength = reader.plotted("Strength", plot="strength")
    np.testing.assert_allclose(years, rows.index, atol=1e-3)
    np.testing.assert_allclose(strength, rows["strength"], atol=1e-4)
    low = reader.plotted("Strength", "area", plot="strength")[1][: len(rows)]
    # Student's t for five draws.
    np.testing.assert_allclose(low, rows["strength"] - 2.78 * rows["se_strength"], atol=1e-4)
    cinc = reader.plotted("CINC", subplot=1, plot="strength")[1]
    np.testing.assert_allclose(cinc, 100 * rows["cinc"], atol=1e-3)
    assert f"highest in {rows['strength'].idxmax()}" in reader.find("#history-finding").text
    reader.find("#strength-plot").send_keys(Keys.HOME, Keys.ARROW_RIGHT)
    readout = reader.find("#strength-readout")
    assert readout.text.startswith(f"1986. Strength {rows['strength'][1986]:z.3f}")
    ActionChains(reader.browser).move_to_element(reader.find("#strength-plot .target")).perform()
    assert readout.text.startswith(f"1992. Strength {rows['strength'][1992]:z.3f}")
    drawing = reader.download("strength-svg", "doe_strength_710.svg").read_text()
    assert "The band reaches 2.78 standard errors" in re.sub("<[^>]*>", "", drawing)


@pytest.mark.parametrize(
    ("se", "words"),
    [(0.01, "consumption matters most"), (0.1, "too wide"), (np.nan, "no standard errors")],
)
def test_the_weights_finding_names_a_leader_only_if_it_is_clear(reader, show, demo_run, se, words):
    table = pd.DataFrame({"input": ["irst", "pec", "gdp"], "effect": [0.1, 0.3, 0.9], "se": se})
    run = altered(demo_run, component_weights=table.assign(era="1950-1999", change="doubled"))
    run.files = {path: run.files[path] for path in run.files if "tables/" in path}  # as archived
    show(reader, *weights_section(run).blocks)
    assert "from 0.100 to 0.300" in (text := reader.find(".finding").text)
    assert words in text


def test_the_strongest_states_lead_is_judged(reader, contest_run):
    address, said = reader.open(contest_run), set()
    scores = contest_run.scores(directed=False).set_index(["year", "ccode_a", "ccode_b"])
    for year, states in contest_run.strengths().groupby("year"):
        row = scores.loc[(year, *states.nlargest(2, "strength")["ccode"])]
        is_close = row["pr_win_a_if_decided"] - 2.776 * row["se_win_a_if_decided"] <= 0.5
        if is_close not in said:
            reader.browser.get(f"{address}#year={year}")
            reader.settle()
            assert ("is not clear" in reader.find("#strongest-finding").text) == is_close
        said.add(is_close)
    assert len(said) == 2


def test_a_phone_shows_each_rows_name_figure_and_projected_mark(reader, projected_run):
    reader.use_screen(390, touch=True)
    reader.open(projected_run, "#year=2001")
    reader.each("#explorer details", "element.open = true")
    reader.settle()
    for table in ("values", "ranks", "strongest"):
        for part in ("td.name", "td.main", ".flag"):
            boxes = pd.DataFrame(reader.each(f"#{table} {part}", "element.getBoundingClientRect()"))
            assert boxes["width"].min() > 0
            assert boxes["right"].max() <= 390
        assert "projected" in reader.each(f"#{table} .flag")


def test_the_views_print_on_three_pages(reader, demo_run):
    reader.open(demo_run)
    reader.each("h1, footer, section:not(#explorer, #strength, #weights)", "element.remove()")
    pages = PdfReader(io.BytesIO(reader.printed())).pages
    assert len(pages) <= 3
    assert "The weight of each input" in pages[-1].extract_text()


def test_a_ranking_calls_a_state_what_it_was_called_then(reader, projected_run):
    for year, name in ((1991, "Soviet Union (Russia)"), (1994, "Russia")):
        reader.open(projected_run, f"#state=2&year={year}")
        for table in ("#ranks", "#strongest"):
            assert name in reader.each(f"{table} a", "element.textContent")
