"""The explorer in a browser."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

import doe_dask
from doe_dask.learners.ordered_logit import OrderedLogit

pytestmark = pytest.mark.slow

SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b", "pr_win_a_if_decided"]
NAMES = {2: "United States", 200: "United Kingdom", 365: "Russia", 710: "China", 713: "Taiwan"}
ROUNDING = {"atol": 6e-5, "rtol": 0}


def stored(run, query):
    rows = run.scores(directed=False).query(query)
    return rows.assign(pr_win_a_if_decided=rows["pr_win_a"] / (1 - rows["pr_stalemate"]))


def hyphenated(text):
    return text.replace("\N{EN DASH}", "-")


def estimates(cells):
    """Of cells such as "0.1234 (0.0100)"."""
    return np.char.partition(cells, " ")[..., 0].astype(float)


def assert_shows(reader, run, a, b):
    """The pickers, the plot and the table all hold this pair."""
    rows, (first, second) = stored(run, f"ccode_a == {a} and ccode_b == {b}"), reader.picked()
    assert first.startswith(NAMES[a])
    assert second.startswith(NAMES[b])
    labels = [f"{first} wins", "Stalemate", f"{second} wins", f"{first} wins, if decided"]
    for label, column, subplot in zip(labels, SCORES, [0, 0, 0, 1], strict=True):
        years, chances = reader.plotted(label, subplot=subplot)
        np.testing.assert_allclose(years, rows["year"], atol=1e-3, rtol=0)
        np.testing.assert_allclose(chances, rows[column], **ROUNDING)
    assert reader.each("#values th")[1:5] == labels
    shown = reader.table("values")
    np.testing.assert_allclose(estimates(shown[:, 1:5]), rows[SCORES], **ROUNDING)
    for flag in ("imputed", "projected"):
        assert [flag in year for year in shown[:, 0]] == rows[flag].tolist()


def test_back_reload_and_a_sent_link_show_the_same_pair(each_reader, projected_run):
    reader = each_reader
    reader.open(projected_run)
    assert_shows(reader, projected_run, 2, 365)
    reader.pick("state-a", "China")
    reader.pick("state-b", "Taiwan")
    reader.find("nav a[href='#data']").click()
    reader.browser.get("about:blank")
    for move in (reader.browser.back, reader.browser.refresh):
        move()
        reader.settle()
        assert_shows(reader, projected_run, 710, 713)
    reader.find("#swap").click()
    reader.settle()
    assert_shows(reader, projected_run, 713, 710)
    link = reader.browser.current_url
    reader.browser.back()
    reader.settle()
    assert_shows(reader, projected_run, 710, 713)
    reader.follow(link)
    assert_shows(reader, projected_run, 713, 710)
    assert 0 <= reader.each("#explorer", "element.getBoundingClientRect().top")[0] < 100


def test_a_link_to_a_state_that_the_page_lacks_says_so(reader, projected_run):
    reader.open(projected_run, "#a=999&b=710")
    assert "a = “999”, which this page does not have" in reader.find("#explorer-complaints").text
    assert_shows(reader, projected_run, 2, 710)


def test_a_state_is_found_by_any_part_of_any_name(reader, projected_run):
    reader.open(projected_run)
    for text, ccode in {"Soviet Union": 365, "uk": 200, "kingd": 200, "713": 713}.items():
        reader.pick("state-b", text)
        assert reader.picked()[1] == NAMES[ccode]
    assert "1966-1991, 1994, 1996-1999" in hyphenated(reader.find("#state-b-details").text)
    assert "Taiwan was not a state in 1992-1993, 1995" in hyphenated(reader.find("#gaps").text)
    reader.type("state-b", "Atlantis")
    assert reader.find("#state-b-list").text == "No state matches."
    reader.find("h1").click()
    assert_shows(reader, projected_run, 2, 713)


def test_the_ranking_has_every_state_and_the_one_that_they_face(each_reader, projected_run):
    reader = each_reader
    reader.open(projected_run)
    reader.pick("ranking-state", "China")
    Select(reader.find("#ranking-year")).select_by_visible_text("1992")
    reader.browser.refresh()
    reader.settle()
    rows = stored(projected_run, "ccode_b == 710 and year == 1992").set_index("ccode_a")
    chances = pd.Series({710: 0.5, **rows[SCORES[3]]}).sort_values(ascending=False)
    assert reader.find("#ranking-title").text == "Every state against China in 1992"
    shown, place = reader.table("ranks"), chances.index.get_loc(710)
    np.testing.assert_allclose(estimates(shown[:, 2]), chances, **ROUNDING)
    assert shown[place, :2].tolist() == [str(place + 1), "China itself"]
    assert f"China ranks {place + 1}" in reader.find("#ranking-finding").text
    saved = pd.read_csv(reader.download("ranking-csv", "doe_undirected_against_710_1992.csv"))
    assert saved["ccode_a"].tolist() == chances.index.tolist()
    Select(reader.find("#ranking-order")).select_by_visible_text("Stalemate")
    assert reader.table("ranks")[:2, 0].tolist() == ["", "1"]
    assert reader.table("ranks")[0, 1] == "China itself"
    reader.pick("ranking-state", "Taiwan")
    assert "Taiwan was not a state in 1992" in reader.find("#ranking-finding").text


def test_the_boxes_always_name_the_states_that_are_drawn(each_reader, projected_run):
    reader = each_reader
    reader.open(projected_run)

    def keys(*texts):
        ActionChains(reader.browser).send_keys(*texts).perform()

    reader.find("#state-a").click()
    keys("China")
    reader.find("#state-b").click()
    keys("Taiwan", Keys.ENTER)
    assert_shows(reader, projected_run, 710, 713)
    for typed, ccode in [
        (["Russia", Keys.ENTER], 365),  # straight after a pick
        (["Taiwan", Keys.ESCAPE], 365),
        (["united k", Keys.TAB], 200),
    ]:
        keys(*typed)
        assert_shows(reader, projected_run, 710, ccode)
    for typed in (["Atlantis", Keys.TAB], [Keys.BACKSPACE, Keys.TAB], [Keys.TAB]):
        reader.find("#state-a").click()
        keys(*typed)
        assert_shows(reader, projected_run, 710, 200)
    reader.type("state-a", "Taiwan")
    reader.find("#swap").click()
    assert_shows(reader, projected_run, 200, 713)


def test_years_are_kept_in_the_link_but_not_in_the_history(each_reader, projected_run):
    reader = each_reader
    reader.open(projected_run)
    reader.pick("state-a", "China")
    entries = reader.browser.execute_script("return history.length")
    Select(reader.find("#pair-year")).select_by_visible_text("1990")
    reader.find("#explorer [aria-label='A year later']").click()
    reader.find("#pair-plot").send_keys(*[Keys.ARROW_LEFT] * 3)
    assert reader.find("#pair-readout").text.startswith("1988. DOE scores")
    assert reader.browser.execute_script("return history.length") == entries
    reader.follow(reader.browser.current_url)
    assert reader.each("#pair-year, #ranking-year, #strength-year", "element.value") == ["1988"] * 3
    assert reader.find("#parts-title").text.endswith("China and Russia in 1988")


def test_a_link_pasted_into_the_open_page_goes_to_its_view(each_reader, projected_run):
    reader = each_reader
    address = reader.open(projected_run)
    reader.browser.get(f"{address}#state=710&year=1990&order=pr_win_a&at=ranking")
    reader.settle()
    assert reader.find("#ranking-title").text == "Every state against China in 1990"
    assert reader.each("#ranks th")[2] == "Opponent wins"
    assert 0 <= reader.each("#ranking", "element.getBoundingClientRect().top")[0] < 100


def test_the_values_and_the_figure_can_be_downloaded(reader, projected_run):
    address = reader.open(projected_run, "#a=710&b=365")
    saved = pd.read_csv(reader.download("pair-csv", "doe_undirected_710_365.csv"))
    rows = stored(projected_run, "ccode_a == 710 and ccode_b == 365")
    columns = [
        "ccode_a",
        "ccode_b",
        "year",
        *rows.filter(regex="^(pr|se)_"),
        "imputed",
        "projected",
    ]
    np.testing.assert_allclose(saved[columns], rows[columns].astype(float), **ROUNDING)
    picture = imread(reader.download("pair-png", "doe_undirected_710_365.png"))
    assert picture.shape[1] > 2000
    assert np.isclose(picture[..., :3], [0, 0x72 / 255, 0xB2 / 255]).all(axis=-1).sum() > 1000
    drawing = ElementTree.parse(reader.download("pair-svg", "doe_undirected_710_365.svg"))
    assert "China wins" in set(drawing.getroot().itertext())
    assert "They are undirected" in "".join(drawing.getroot().itertext())
    assert reader.requests() == {address}


def test_a_tap_on_a_phone_reads_that_year(reader, projected_run):
    reader.use_screen(390, touch=True)
    reader.open(projected_run)
    reader.each("#pair-plot .subplot:first-of-type, #pair-plot", "element.scrollIntoView()")
    ticks = reader.each(
        "#pair-plot .x-tick", "[element.textContent, element.getBoundingClientRect()]"
    )
    box = next(box for text, box in ticks if text == "1990")
    finger = {"x": box["x"] + box["width"] / 2, "y": box["y"] - 50}
    reader.command("Input.dispatchTouchEvent", type="touchStart", touchPoints=[finger])
    reader.command("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
    reader.until(lambda: reader.find("#pair-readout").text.startswith("1990."))
    row = stored(projected_run, "ccode_a == 2 and ccode_b == 365 and year == 1990").iloc[0]
    assert f"Russia wins {row['pr_win_b']:.4f}" in reader.find("#pair-readout").text
    assert "An input is imputed" in reader.find("#pair-readout").text
    assert reader.each(
        "#pair-readout", "element.getBoundingClientRect().bottom <= innerHeight"
    ) == [True]


def test_the_capability_ratio_panel_is_the_ordered_logit(reader, demo_run):
    cinc = demo_run.table("imputations.parquet").query("imputation == 1")
    cinc = cinc.set_index(["year", "ccode"])["cinc"]
    events = demo_run.table("events.parquet")
    initiator, target = (
        cinc.loc[list(zip(events["year"], events[side], strict=True))].to_numpy()
        for side in ("ccode_a", "ccode_b")
    )
    y = events["outcome"].map(demo_run.manifest.outcomes.classes.index)
    model = OrderedLogit().fit(np.log(initiator / (initiator + target))[:, None], y)

    observed = demo_run.table("observed.parquet").pivot(index="year", columns="ccode")["cinc"]
    a, b = observed.dropna(axis=1).columns[[-1, 0]]
    share = (observed[a] / (observed[a] + observed[b])).to_numpy()[:, None]
    from_a, from_b = model.predict_proba(np.log(share)), model.predict_proba(np.log(1 - share))
    reader.open(demo_run, f"#a={a}&b={b}")
    first, second = reader.picked()
    labels = f"{first} wins", "Stalemate", f"{second} wins"
    shown = np.column_stack([reader.plotted(label, subplot=2)[1] for label in labels])
    np.testing.assert_allclose(shown, (from_a[:, ::-1] + from_b) / 2, atol=1e-5)


def test_a_users_names_and_classes_stay_text(reader, awkward_run):
    reader.open(awkward_run, "#a=3&b=2")
    assert reader.picked() == ["=$x_{$ & 'co'", "</script><img src=x onerror=alert(1)>"]
    assert not reader.each("main img")
    rows = awkward_run.scores(directed=False).query("ccode_a == 3 and ccode_b == 2")
    shown = reader.table("values")
    assert shown[:, 0].astype(int).tolist() == [1990, 1991, 1994, 1996, 1997, 1998, 1999]
    np.testing.assert_allclose(
        estimates(shown[:, 1:]), rows.filter(regex="^pr_(?!.*decided)"), **ROUNDING
    )
    paths = reader.each("#pair-plot .subplot [data-kind=line]", "element.getAttribute('d')")
    assert [path.count("M") for path in paths] == [3] * 4  # a line breaks at each gap
    saved = pd.read_csv(reader.download("pair-csv", "doe_undirected_3_2.csv"))
    assert saved["state_a"][0] == "'=$x_{$ & 'co'"
    assert "the likeliest outcome for =$x_{$" in reader.find("#pair-finding").text
    assert not reader.each("#strength, #weights")
    assert reader.each("#parts th")[1:] == reader.picked()  # inputs, but no parts
    reader.pick("state-b", "3")
    assert reader.find("#pair-finding").text == "Pick two different states."


def test_the_usa_and_russia_in_the_real_data(reader, data_dir, client, tmp_path):
    (tmp_path / "job.toml").write_text("""
        imputations = 1
        folds = 2
        inner_folds = 2
        scoring.years = [1914, 1921]
        candidates.logit = { algorithm = "ordered_logit", features = ["components_year"] }
        [data]
        capabilities = "early.csv"
        disputes = "MIDA_4.01.csv"
        participants = "MIDB_4.01.csv"
    """)
    # The early years alone, since imputing every state-year would take most of the test.
    header, *lines = (data_dir / "NMC_v4_0.csv").read_text().splitlines()
    early = [line for line in lines if 1890 <= int(line.split(",")[2]) <= 1930]
    (tmp_path / "early.csv").write_text("\n".join([header, *early]))
    for name in ("MIDA_4.01.csv", "MIDB_4.01.csv"):
        shutil.copy(data_dir / name, tmp_path)
    run = doe_dask.run_job(tmp_path / "job.toml", tmp_path / "run", data=tmp_path, cluster=client)
    reader.open(run, "#a=200&b=2")
    summary = reader.find("#headline").text
    assert "Correlates of War project's National Material Capabilities (NMC 4.0" in summary
    assert "Militarized Interstate Disputes (MID 4.01)" in summary
    reader.pick("state-a", "USA")
    reader.pick("state-b", "Soviet Union")
    assert_shows(reader, run, 2, 365)
