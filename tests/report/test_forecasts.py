"""The fan charts, and the findings about forecasts, as they are drawn."""

import io
from dataclasses import replace
from statistics import mode

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from selenium.webdriver.support.select import Select

from doe_dask.report.plotting import figure_files, house_style, to_figure
from doe_dask.report.sections.forecast import Forecasts, backtest_finding
from doe_dask.report.sections.williamson import forward_finding, reproduction_finding

pytestmark = pytest.mark.slow

# For each entry of the legend, two quantiles between which only that band should show.
BETWEEN = {
    "50% interval": ["median", "upper_50"],
    "80% interval": ["upper_50", "upper_80"],
    "90% interval": ["upper_80", "upper_90"],
}


def steel(run, ccode):
    return run.table("forecast.csv").query(f"ccode == {ccode} and component == 'irst'")


def assert_bands_match(picture, swatches, place, rows):
    """`place` turns a year and an amount into a pixel. A grid line may cross a few samples."""

    def colour(x, y):
        return tuple(picture[round(y), round(x), :3])

    for label, ends in BETWEEN.items():
        middles = zip(rows["year"][1:-1], 1000 * rows[ends].mean(axis=1)[1:-1], strict=True)
        band = mode(colour(*place(year, amount)) for year, amount in middles)
        np.testing.assert_allclose(colour(*swatches[label]), band, atol=0.01, err_msg=label)
    shades = [sum(colour(*swatches[label])) for label in BETWEEN]
    assert np.abs(np.diff(shades)).min() > 0.15


def assert_page_bands_match(reader, run):
    reader.open(run, "#forecast=2")
    reader.each("#forecast-plot", "element.scrollIntoView({block: 'center'})")
    centre = (
        "(box => [box.x + box.width / 2, box.y + box.height / 2])(element.getBoundingClientRect())"
    )
    swatches = reader.each("#forecast-plot .legend path", f"[element.dataset.label, {centre}]")

    def scale(axis):
        selector = f"#forecast-plot .legend + .subplot .{'xy'[axis]}-tick"
        texts, places = zip(*reader.each(selector, f"[element.textContent, {centre}]"), strict=True)
        values = [float(text.replace("k", "e3").replace("M", "e6")) for text in texts]
        return np.poly1d(np.polyfit(values, np.array(places)[:, axis], 1))

    x, y = scale(0), scale(1)
    assert_bands_match(
        reader.screen(), dict(swatches), lambda *at: (x(at[0]), y(at[1])), steel(run, 2)
    )


def test_the_legend_has_the_colours_of_the_bands(each_reader, projected_run):
    assert_page_bands_match(each_reader, projected_run)


def test_the_legend_has_them_in_the_dark_too(reader, projected_run):
    dark = {"name": "prefers-color-scheme", "value": "dark"}
    reader.command("Emulation.setEmulatedMedia", features=[dark])
    assert_page_bands_match(reader, projected_run)
    assert reader.screen().mean() < 0.3


def test_the_legend_of_a_saved_fan_chart_has_them_too(projected_run):
    plot = Forecasts.of(projected_run).fan_figure(2)
    with house_style():
        picture = imread(io.BytesIO(figure_files(plot, False)["png"]))[::-1]
        figure = to_figure(plot, False)
        figure.draw_without_rendering()
    [legend] = figure.legends
    swatches = {
        text.get_text(): handle.get_window_extent().get_points().mean(axis=0)
        for text, handle in zip(legend.texts, legend.legend_handles, strict=True)
    }
    place = figure.artists[0].get_transform().transform
    assert_bands_match(picture, swatches, lambda *at: place(at), steel(projected_run, 2))
    assert any("bands are intervals" in text.get_text() for text in figure.texts)


def test_any_states_forecast_for_any_year_can_be_read_and_saved(each_reader, projected_run):
    reader = each_reader
    reader.open(projected_run)
    reader.pick("forecast-state", "Solomon")
    reader.until(
        lambda: "Solomon Islands: forecast after 1999" in reader.each("#forecast-plot text")
    )
    steps = reader.each("html", "history.length")
    Select(reader.find("#forecast-year")).select_by_visible_text("2005")
    assert reader.each("html", "history.length") == steps
    reader.browser.refresh()
    reader.settle()
    rows = projected_run.table("forecast.csv").query("ccode == 940 and component == 'milex'")
    columns = {"Median forecast": "median", "50% from": "lower_50", "90% to": "upper_90"}
    stored = 1000 * rows.set_index("year")[list(columns.values())]
    name = "Military expenditure, in current US dollars"
    shown = pd.DataFrame(
        reader.table("forecast-values"), columns=reader.each("#forecast-values th")
    )
    texts = shown.set_index("Capability").loc[name, list(columns)]
    numbers = [float(text.replace(",", "").replace(" million", "e6")) for text in texts]
    np.testing.assert_allclose(numbers, stored.loc[2005], rtol=1e-3)
    saved = pd.read_csv(reader.download("forecast-csv", "doe_forecast_940.csv"))
    saved = saved[saved["Capability"] == name].set_index("Year")
    assert set(saved["State"]) == {"Solomon Islands"}
    np.testing.assert_allclose(saved.loc[stored.index, list(columns)], stored, rtol=1e-5)
    data = projected_run.table("observed.parquet").query("ccode == 940").set_index("year")["milex"]
    np.testing.assert_allclose(saved["Data"].dropna(), [1000 * float(f"{v:.3g}") for v in data])
    assert saved["Data"].dropna().index.tolist() == data.index.tolist()


def test_spending_before_1914_is_in_pounds(projected_run):
    forecasts = Forecasts.of(projected_run)
    early = replace(forecasts, observed=forecasts.observed.eval("year = year - 60"))
    assert any("pounds" in subplot.title for subplot in early.fan_figure(2).subplots)


def backtest(ratios, held=0.8):
    table = {"to_no_change": ratios, "coverage_80": held, "first_origin": 1960}
    return backtest_finding(pd.DataFrame(table))


def forward(direct, trial, worst_seed=1.0):
    errors = np.array([direct, trial, 1, 0.01, 0.01]) / 5
    table = {
        "scheme": ["rolling from 1900"] * 3 + ["every tenth year from 1825"] * 2,
        "model": ["direct", "trial 4", "no_change", "direct", "no_change"],
        "rmse_median": errors,
        "rmse_max": errors * [worst_seed, 1, 1, 1, 1],
    }
    return forward_finding(pd.DataFrame(table))


def reproduction(best):
    table = {"table": 1, "cases": ["test", "training"], "reported": 0.92, "median": 0.4}
    return reproduction_finding(pd.DataFrame(table).assign(max=[best, 0.99]))


def test_each_finding_flips_with_its_numbers(reader, show):
    cases = [
        (backtest([0.8, 0.9, 0.9, 1.0]), "✓ Better than no change", "10% below"),
        (backtest([1.2, 1.1, 1.2, 0.9]), "✗ No better than no change", "lower in 1 of 4"),
        (backtest([0.5, 1.1, 1.1, 1.1]), "○ Mixed", "held 80% of the true values."),
        (backtest([0.9], held=0.6), "✓ Better than no change", "so they are too narrow"),
        (forward(2.2, 2.3), "✗ No better than no change", "2.20 times"),
        (forward(0.8, 0.9), "✓ Better than no change", "Every seed"),
        (forward(0.8, 0.9, worst_seed=1.5), "○ Mixed", "0.80 times"),
        (forward(0.8, 1.1), "○ Mixed", "1.10 times"),
        (reproduction(0.75), "✗ Not reached", "best seed has 0.75"),
        (reproduction(0.93), "✓ Reached", "best seed has 0.93"),
    ]
    show(reader, *(finding for finding, _, _ in cases))
    marks = reader.each(".verdict", "getComputedStyle(element, '::before').content[1]")
    texts = reader.each(".finding", "element.innerText")
    for mark, text, (_, verdict, figure) in zip(marks, texts, cases, strict=True):
        assert f"{mark} {text}".startswith(f"{verdict}. ")
        assert figure in text
