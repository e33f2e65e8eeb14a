"""The sections into one self-contained page, and their figures into figures/."""

import base64
import hashlib
import io
from importlib import import_module
from importlib.resources import files

import jinja2

from doe_dask.report.blocks import Chart, Section
from doe_dask.report.plotting import figure_files, house_style
from doe_dask.report.sections import SECTIONS
from doe_dask.store import layout
from doe_dask.store.run import Run
from doe_dask.store.writing import save_report

FIGURES = "figures"
_PREFIX = f"{FIGURES}/doe_"


def _asset(name: str) -> str:
    return files("doe_dask.report").joinpath("assets", name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _security_policy(style: str, script: str) -> str:
    """Nothing may load, and only our own style and script may run."""
    style, script = (_base64(hashlib.sha256(text.encode()).digest()) for text in (style, script))
    return (
        f"default-src 'none'; img-src data:; style-src 'sha256-{style}'; "
        f"script-src 'sha256-{script}'; base-uri 'none'; form-action 'none'"
    )


def build_sections(run: Run) -> dict[str, Section]:
    modules = {name: import_module(f"doe_dask.report.sections.{name}") for name in SECTIONS}
    return {name: built for name, module in modules.items() if (built := module.section(run))}


def _figures(run: Run, sections: dict[str, Section]) -> tuple[dict[str, str], dict[str, bytes]]:
    """Each chart's PNG in base 64, and its files."""
    images, figures = {}, {}
    for chart in (b for each in sections.values() for b in each.blocks if isinstance(b, Chart)):
        contents = figure_files(chart.figure, run.manifest.simulated)
        for extension, content in contents.items():
            figures[f"{_PREFIX}{chart.name}.{extension}"] = content
        images[chart.name] = _base64(contents["png"])
    return images, figures


def write_report(run: Run) -> None:
    with house_style():
        sections = build_sections(run)
        images, figures = _figures(run, sections)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    style, script = _asset("page.css"), _asset("explorer.js")
    parts = environment.from_string(_asset("page.html")).generate(
        sections=sections,
        images=images,
        figure_prefix=_PREFIX,
        notice=layout.SIMULATED_NOTICE if run.manifest.simulated else "",
        version=run.manifest.versions["doe-dask"],
        style=style,
        script=script,
        policy=_security_policy(style, script),
    )
    page = io.BytesIO()
    page.writelines(part.encode() for part in parts)
    save_report(run, figures | {layout.REPORT: page.getvalue()})
