"""The sections into one self-contained page, and their figures into figures/."""

import base64
import hashlib
import json
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from doe_dask.report import blocks
from doe_dask.report.blocks import Section
from doe_dask.report.plots import COLOURS, DASHES, GUIDE_COLOUR, MARKERS
from doe_dask.report.plotting import figure_files, house_style
from doe_dask.report.sections import SECTIONS
from doe_dask.store import layout
from doe_dask.store.run import Run
from doe_dask.store.writing import save_report

_EXPLORER = ("year_charts", "explorer", "pair", "parts", "ranking", "strength")
_SCRIPTS = ("controls", "plot", "scores", *_EXPLORER, "tables", "page")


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


def charts(parts: Iterable[Section | blocks.Block]) -> Iterator[blocks.Chart]:
    for part in parts:
        if isinstance(part, Section | blocks.Folded):
            yield from charts(part.blocks)
        elif isinstance(chart := getattr(part, "chart", part), blocks.Chart):
            yield chart


def _as_json(value: Any) -> Any:
    """What the encoder does not know: a plot's parts, and arrays, which are cut to six digits."""
    if is_dataclass(value):
        return vars(value)
    if isinstance(value, pd.DataFrame):
        columns = (_as_json(column) for _, column in value.items())
        return {"headers": list(value), "rows": list(zip(*columns, strict=True))}
    if isinstance(value, np.generic):
        return value.item()
    if (array := np.asarray(value)).dtype.kind != "f":
        return np.where(pd.isna(array), np.array(None), array).tolist()
    return [float(f"{number:.6g}") if math.isfinite(number) else None for number in array.tolist()]


def _deflated(value: Any) -> str:
    return _base64(zlib.compress(json.dumps(value, default=_as_json).encode()))


def _page(run: Run, sections: dict[str, Section], images: dict[str, str]) -> bytes:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.tests["instance"] = isinstance
    environment.filters["deflated"] = _deflated
    environment.policies["json.dumps_kwargs"] = {"default": _as_json, "separators": (",", ":")}
    style = _asset("page.css") + _asset("explorer.css")
    script = '"use strict";\n' + "".join(_asset(f"{name}.js") for name in _SCRIPTS)
    parts = environment.from_string(_asset("explorer.html") + _asset("page.html")).generate(
        sections=sections,
        blocks=blocks,
        images=images,
        settings={
            "notice": layout.SIMULATED_NOTICE if run.manifest.simulated else "",
            "colours": COLOURS,
            "guideColour": GUIDE_COLOUR,
            "dashes": DASHES,
            "markers": MARKERS,
        },
        version=run.manifest.versions["doe-dask"],
        style=style,
        script=script,
        policy=_security_policy(style, script),
    )
    return b"".join(part.encode() for part in parts)


def write_report(run: Run) -> None:
    contents, images = dict[str, Any](), {}
    with house_style():
        sections = {name: built for name, build in SECTIONS.items() if (built := build(run))}
        for chart in charts(sections.values()):
            saved = figure_files(chart.figure, run.manifest.simulated)
            contents |= {f"figures/doe_{chart.name}.{kind}": saved[kind] for kind in saved}
            images[chart.name] = _base64(saved["png"])
    save_report(run, contents | {layout.REPORT: _page(run, sections, images)})
