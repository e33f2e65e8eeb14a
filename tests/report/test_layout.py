"""The page as a whole in a browser: on a phone, in the dark and on paper."""

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "sections"),
    [
        ("demo_run", {"explorer", "validity", "capability_ratio", "predictions", "imputation"}),
        ("projected_run", {"forecast"}),
        ("awkward_run", {"explorer", "data", "candidates", "predictions"}),
        ("tested_run", {"evaluation", "importance", "screen"}),
    ],
)
def test_every_kind_of_section_fits_a_phone_and_loads_nothing(reader, request, name, sections):
    reader.use_screen(390, touch=True)
    address = reader.open(request.getfixturevalue(name))
    assert set(reader.each("section", "element.id")) >= sections
    assert reader.each("html", "element.scrollWidth") == [390]
    assert set(reader.each(".plot", "element.firstChild.tagName")) == {"svg"}
    boxes = pd.DataFrame(reader.each(".plot text", "element.getBoundingClientRect()"))
    assert boxes["height"].min() >= 11
    assert boxes["left"].min() >= 0
    assert boxes["right"].max() <= 390
    assert not any("NaN" in path for path in reader.each(".plot path", "element.outerHTML"))
    assert reader.requests() == {address}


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
