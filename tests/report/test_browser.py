"""The page in headless Chromium."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import doe_dask
from doe_dask.learners.ordered_logit import OrderedLogit

webdriver = pytest.importorskip("selenium.webdriver")
from selenium.webdriver.support.select import Select  # noqa: E402

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1200,1000"
)
SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]
ROUNDING = 5.01e-5


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS.split() + ["--no-sandbox"] * as_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def visit(browser, run):
    address = Path(run.store.url, "report.html").as_uri()
    browser.get(address)
    return address


def pick(browser, a, b):
    for side, state in (("a", a), ("b", b)):
        Select(browser.find_element("id", f"state-{side}")).select_by_value(str(state))


def attributes(browser, selector, *names):
    script = """return [...document.querySelectorAll(arguments[0])].map(
        element => arguments[1].map(name => element.getAttribute(name) ?? element.textContent))"""
    return browser.execute_script(script, selector, names)


def table(browser):
    script = """return [...document.querySelectorAll("#values tbody tr")].map(
        row => [...row.cells].map(cell => cell.textContent))"""
    return np.array(browser.execute_script(script))


def plotted(browser, panel, k):
    """Years and scores of one line, read off the plot's own axes."""
    ticks = np.array(attributes(browser, f"#{panel} text[text-anchor=middle]", "x", "text"), float)
    bottom, *_, top = np.array(attributes(browser, f"#{panel} .rule", "y1"), float).ravel()
    ((points,),) = attributes(browser, f"#{panel} polyline[data-class='{k}']", "points")
    x, y = np.array([point.split(",") for point in points.split()], float).T
    return np.polyval(np.polyfit(*ticks.T, 1), x), (bottom - y) / (bottom - top)


def stored(run, a, b):
    return run.scores(directed=False).query(f"ccode_a == {a} and ccode_b == {b}")


def assert_shows(browser, rows):
    for k, column in enumerate(SCORES):
        years, scores = plotted(browser, "doe", k)
        np.testing.assert_allclose(years, rows["year"], atol=1e-6, rtol=0)
        np.testing.assert_allclose(scores, rows[column], atol=ROUNDING, rtol=0)
    shown = table(browser)
    np.testing.assert_allclose(shown[:, 1:4].astype(float), rows[SCORES], atol=ROUNDING, rtol=0)
    np.testing.assert_array_equal(shown[:, -2:] == "yes", rows[["imputed", "projected"]])


def test_the_usa_and_russia(browser, data_dir, client, tmp_path):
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
    for name in ("MIDA_4.01.csv", "MIDB_4.01.csv", "statelist2024.csv"):
        shutil.copy(data_dir / name, tmp_path)
    run = doe_dask.run_job(tmp_path / "job.toml", tmp_path / "run", data=tmp_path, cluster=client)
    visit(browser, run)
    pick(browser, 200, 255)
    assert_shows(browser, stored(run, 200, 255))
    for side, name in (("a", "United States of America (2)"), ("b", "Russia (365)")):
        Select(browser.find_element("id", f"state-{side}")).select_by_visible_text(name)
    assert_shows(browser, stored(run, 2, 365))
    assert len(browser.find_elements("css selector", "#doe .imputed")) == 1  # Russia in 1918


def test_the_plot_shows_the_stored_scores_in_either_order(browser, projected_run):
    visit(browser, projected_run)
    scores = projected_run.scores(directed=False)
    a, b = scores.query("imputed and year == 1999")[["ccode_a", "ccode_b"]].iloc[0]
    pick(browser, a, b)
    assert_shows(browser, stored(projected_run, a, b))
    browser.find_element("id", "swap").click()
    assert_shows(browser, stored(projected_run, b, a))
    assert browser.find_elements("css selector", "#doe .imputed")
    assert len(browser.find_elements("css selector", "#doe .projected")) == 1
    assert "Projected" in browser.find_element("id", "legend").text
    webdriver.ActionChains(browser).move_to_element(browser.find_element("id", "doe")).perform()
    year, text = browser.find_element("id", "readout").text.split(". ", 1)
    score = stored(projected_run, b, a).set_index("year").loc[int(year), "pr_win_a"]
    assert text.startswith(f"DOE scores: A wins {score:.4f}")


def test_the_capability_ratio_panel_is_table_2s_model(browser, demo_run):
    cinc = demo_run.table("imputations.parquet").query("imputation == 1")
    cinc = cinc.pivot(index="year", columns="ccode", values="cinc")
    events = demo_run.table("events.parquet")
    own, other = (
        cinc.stack().loc[list(zip(events["year"], events[side], strict=True))].to_numpy()
        for side in ("ccode_a", "ccode_b")
    )
    y = events["outcome"].map(demo_run.manifest.outcomes.classes.index)
    model = OrderedLogit().fit(np.log(own / (own + other))[:, None], y)

    observed = demo_run.table("observed.parquet").pivot(index="year", columns="ccode")["cinc"]
    a, b = observed.dropna(axis=1).columns[[-1, 0]]
    share = (observed[a] / (observed[a] + observed[b])).to_numpy()[:, None]
    from_a, from_b = model.predict_proba(np.log(share)), model.predict_proba(np.log(1 - share))
    visit(browser, demo_run)
    pick(browser, a, b)
    shown = np.column_stack([plotted(browser, "ratio", k)[1] for k in range(3)])
    np.testing.assert_allclose(shown, (from_a[:, ::-1] + from_b) / 2, atol=1e-6)


def test_names_are_text_and_no_request_leaves_the_page(browser, awkward_run):
    browser.get("about:blank")
    for log in ("browser", "performance"):
        browser.get_log(log)
    address = visit(browser, awkward_run)
    pick(browser, 1, 2)
    assert browser.find_element("id", "pair").text == (
        "Figure 2. <script> (A) and </script><img src=x onerror=alert(1)> (B)"
    )
    assert browser.get_log("browser") == []  # no error, and nothing that the policy had to stop
    messages = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = [m["params"]["request"] for m in messages if m["method"] == "Network.requestWillBeSent"]
    assert {each["url"] for each in sent if not each["url"].startswith("data:")} == {address}
    assert browser.execute_script("return [...document.images].every(i => i.naturalWidth > 0)")


def test_the_policy_stops_any_other_script(browser, demo_run):
    visit(browser, demo_run)
    browser.execute_script("""const script = document.createElement("script");
        script.textContent = "document.title = 'ran'"; document.body.append(script)""")
    assert browser.title.startswith("Simulated")


def test_gaps_in_statehood_break_the_lines_of_a_users_classes(browser, awkward_run):
    visit(browser, awkward_run)
    pick(browser, 5, 2)
    rows, shown = stored(awkward_run, 5, 2), table(browser)
    assert shown[:, 0].astype(int).tolist() == [1990, 1991, 1994, 1996, 1997, 1998, 1999]
    expected = rows.filter(like="pr_")
    np.testing.assert_allclose(shown[:, 1:-2].astype(float), expected, atol=ROUNDING, rtol=0)
    marks = browser.find_elements("css selector", "#doe [data-class='0']")
    assert [mark.tag_name for mark in marks] == ["polyline", "circle", "polyline"]
    assert not browser.find_elements("id", "ratio")
    pick(browser, 5, 5)
    assert browser.find_element("id", "readout").text == "Pick two different states."
