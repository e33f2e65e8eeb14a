"""The page as a whole in a browser: on a phone, in the dark and on paper."""

import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from selenium.webdriver import ActionChains, Keys

from doe_dask.report.blocks import Chart, Folded, tabulate
from doe_dask.report.page import charts
from doe_dask.report.plots import interval_plot
from doe_dask.report.sections import SECTIONS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "sections"),
    [
        ("demo_run", {"explorer", "validity", "predictions", "imputation"}),
        ("projected_run", {"forecast"}),
        ("awkward_run", {"explorer", "data", "candidates", "predictions"}),
        ("tested_run", {"evaluation", "importance", "screen"}),
    ],
)
def test_every_kind_of_section_fits_a_phone(each_reader, request, name, sections):
    reader = each_reader
    reader.use_screen(390, touch=True)
    reader.open(request.getfixturevalue(name))
    reader.unfold()
    assert set(reader.each("section", "element.id")) >= sections
    assert reader.each("html", "element.scrollWidth - element.clientWidth") == [0]
    assert set(reader.each(".scroll", "element.scrollWidth - element.clientWidth")) == {0}
    assert reader.each(".stacked")
    lost = "element.checkVisibility() == element.closest('table').checkVisibility()"
    assert all(reader.each("td:not(:empty)", lost))
    tops = "[...element.querySelectorAll('.name, .main')].map(cell => cell.offsetTop)"
    assert all(len(set(row)) == 1 for row in reader.each(".stacked tbody tr", tops))
    assert set(reader.each(".plot", "element.firstChild.tagName")) == {"svg"}
    boxes = pd.DataFrame(reader.each(".plot text", "element.getBoundingClientRect()"))
    assert boxes["height"].min() >= 11
    frames = pd.DataFrame(
        reader.each(".plot text", "element.closest('svg').getBoundingClientRect()")
    )
    assert (boxes["left"] >= frames["left"] - 2).all()  # a cut tick may lose its minus sign
    assert (boxes["right"] <= frames["right"] + 2).all()
    assert not any("NaN" in path for path in reader.each(".plot path", "element.outerHTML"))


def test_a_failed_row_is_marked_and_a_cell_that_moves_keeps_its_header(reader, show):
    frame = pd.DataFrame({"check": ["One", "Two"], "bad": [False, True], "result": [0.1, 0.9]})
    frame[list("abcdefgh")] = 123.456
    columns = {"check": ("Check", "")} | {key: (key, ".3f") for key in [*"abcdefgh", "result"]}
    reader.use_screen(390)
    show(reader, tabulate("Checks", frame, columns, main=["result"], failed="bad"))
    assert reader.find("thead").text.split() == ["Check", "result"]
    assert reader.each("td.name, td.main") == ["One", "0.100", "Failed Two", "0.900"]
    before = "getComputedStyle(element, '::before').content"
    assert reader.each("tbody tr:first-child td:last-child", before) == ["none"]
    assert reader.each("tbody tr:first-child td:nth-child(9)", before) == ['"h: "']
    reader.use_screen(1280)
    reader.until(lambda: not reader.each(".stacked"))


@pytest.mark.parametrize("name", ["demo_run", "awkward_run", "tested_run"])
def test_every_chart_has_values_to_read_and_download(reader, request, name):
    run = request.getfixturevalue(name)
    address = reader.open(run)
    reader.unfold()
    drawn = reader.each(".plot-data", "element.parentElement.dataset.name")
    built = {
        chart.name: chart for chart in charts(filter(None, (f(run) for f in SECTIONS.values())))
    }
    assert drawn
    for key in drawn:
        values, prefix = built[key].figure.values, "simulated_" * run.manifest.simulated
        saved = pd.read_csv(reader.download(f"{key}-csv", f"{prefix}doe_{key}.csv"))
        numbers = values.select_dtypes("number")
        np.testing.assert_allclose(saved[numbers.columns], numbers, rtol=1e-5)
        assert len(reader.each(f"#{key}-values tbody tr", "1")) == len(values)
    assert reader.requests() == {address}


def test_a_download_keeps_a_users_text_and_says_what_it_shows(each_reader, show):
    names = ["=1+1", "-2", 'a "b", c', "<b>中国</b>"]
    points = pd.DataFrame({"row": names, "series": "s", "value": -0.25, "low": -0.5, "high": 0.123})
    plot = interval_plot(points, "Gain", "{:.0%}")
    show(each_reader, Folded("More", [Chart("gain", "The gains", "Lines are ranges.", plot)]))
    each_reader.unfold()
    assert each_reader.each(".plot svg", "element.width.baseVal.value")[0] > 800
    assert each_reader.each("#gain-values th") == ["Name", "Gain, %", "From, %", "To, %"]
    shown = each_reader.table("gain-values").tolist()
    assert shown == [[name, "-25", "-50", "12.30"] for name in names]
    saved = pd.read_csv(each_reader.download("gain-csv", "doe_gain.csv"))
    assert saved["Name"].tolist() == ["'=1+1", "'-2", *names[2:]]
    assert saved["Gain, %"].tolist() == [-25] * 4
    drawing = ElementTree.parse(each_reader.download("gain-svg", "doe_gain.svg"))
    assert {"The gains", "Lines are ranges.", *names} <= set(drawing.getroot().itertext())


def test_a_link_to_a_section_takes_the_keyboard_there(each_reader, demo_run):
    each_reader.open(demo_run)
    each_reader.find("nav a[href='#provenance']").send_keys(Keys.ENTER)
    each_reader.settle()
    assert each_reader.browser.switch_to.active_element == each_reader.find("#provenance h2")
    ActionChains(each_reader.browser).send_keys(Keys.TAB).perform()
    assert each_reader.each("#provenance :focus", "element.tagName") == ["SUMMARY"]


def test_print_is_short_and_the_same_from_a_phone(each_reader, demo_run):
    def pages():
        pdf = PdfReader(io.BytesIO(each_reader.printed()))
        return ["".join(page.extract_text().split()) for page in pdf.pages]

    each_reader.open(demo_run)
    wide = pages()
    assert len(wide) <= 8
    assert "simulation.disputes" not in "".join(wide)  # folded, among the settings
    each_reader.use_screen(390)
    each_reader.settle()
    assert pages() == wide
    assert max(each_reader.each(".plot svg", "element.width.baseVal.value")) < 390
    each_reader.each("#provenance details", "element.open = true")
    assert "simulation.disputes" in "".join(pages())


@pytest.mark.parametrize("theme", ["chosen", "forced", "high contrast"])
def test_every_line_shows_under_a_dark_theme(reader, projected_run, theme):
    features = {"prefers-color-scheme": "dark", "forced-colors": "active"}
    asked = list(features.items())[: {"forced": 0, "chosen": 1, "high contrast": 2}[theme]]
    reader.command(
        "Emulation.setEmulatedMedia", features=[{"name": k, "value": v} for k, v in asked]
    )
    reader.command("Emulation.setAutoDarkModeOverride", enabled=theme == "forced")
    reader.open(projected_run)
    reader.each("#pair-plot .legend [data-kind=area]", "element.remove()")
    reader.each("#pair-plot", "element.scrollIntoView({block: 'center'})")
    screen = reader.screen()
    samples = reader.each("#pair-plot .legend [data-kind=line]", "element.getBoundingClientRect()")
    assert len(samples) == 4
    title = reader.each("#pair-plot svg text", "element.getBoundingClientRect()")[0]
    samples.append({"x": title["x"], "y": title["y"] + title["height"] / 2})
    for x, y in ((round(box["x"]), round(box["y"])) for box in samples):
        luminance = screen[y - 4 : y + 4, x : x + 26] ** 2.2 @ [0.2126, 0.7152, 0.0722]
        assert np.quantile(luminance, 0.25) < 0.05
        assert (luminance.max() + 0.05) / (luminance.min() + 0.05) > 3  # WCAG's for graphics


def test_the_policy_stops_any_other_script(reader, awkward_run):
    reader.open(awkward_run)
    reader.browser.execute_script("""const script = document.createElement("script");
        script.textContent = "document.title = 'ran'"; document.body.append(script)""")
    assert reader.browser.title != "ran"
    assert "Content Security Policy" in reader.errors()[0]["message"]


@pytest.mark.parametrize("plot", ["pair", "strength"])
def test_each_swatch_of_the_explorer_has_its_areas_colour(reader, demo_run, plot):
    reader.open(demo_run)
    reader.each(f"#{plot}-plot", "element.scrollIntoView({block: 'center'})")
    screen = reader.screen()

    def pixels(part):
        found = "[element.dataset.label, element.getBoundingClientRect()]"
        for label, box in reader.each(f"#{plot}-plot .{part} [data-kind=area]", found):
            left, right, top, bottom = (round(box[k]) for k in ("left", "right", "top", "bottom"))
            yield label, screen[top:bottom, left:right].reshape(-1, 3)

    swatches = {label: np.median(inside, axis=0) for label, inside in pixels("legend")}
    assert len(swatches) > 1
    for label, inside in pixels("subplot"):  # where two states' bands cross, they do mix
        assert np.isclose(inside, swatches[label], atol=0.01).all(axis=1).sum() > 30, label
