"""The figures' look. Series differ in line and marker as well as in colour, to survive grey."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from doe_dask.store.layout import SIMULATED_NOTICE

WIDTH = 8.0  # inches
DPI = 150
INK, GREY, FAINT = "#1c2530", "#66707c", "#d9dde2"
# Okabe and Ito's palette for the colour-blind.
COLOURS = ("#0072b2", "#333333", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, ORANGE = COLOURS[0], COLOURS[2]
DASHES = ((), (1.5, 1.5), (5, 2), (6, 2, 1.5, 2), (10, 2))
MARKERS = "os^Dv"

_STYLE = {
    "text.parse_math": False,  # a user's "$" is a dollar sign; log axes need plain tick labels
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 9.5,
    "axes.titley": 1.02,  # fixed places spare the measuring of every label
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Our settings in place of the user's, for as long as figures are made and saved."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def series_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "dashes": DASHES[index % len(DASHES)]}


def new_figure(
    panel_height: float,
    rows: int = 1,
    columns: int = 1,
    *,
    left: float = 0.7,
    top: float = 0.35,
    bottom: float = 0.7,
    gap: float = 0.55,
    **options: Any,
) -> tuple[Figure, list[Axes]]:
    """
    Lengths are in inches: automatic layout would draw every figure several times. The lowest
    0.2 inches are kept for the notice that a run is simulated. `options` go to `subplots`.
    """
    height = top + rows * panel_height + (rows - 1) * gap + bottom
    right = 0.25
    panel_width = (WIDTH - left - right - (columns - 1) * gap) / columns
    figure = Figure(figsize=(WIDTH, height), dpi=DPI)
    margins = {
        "left": left / WIDTH,
        "right": 1 - right / WIDTH,
        "top": 1 - top / height,
        "bottom": bottom / height,
        "wspace": gap / panel_width,
        "hspace": gap / panel_height,
    }
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins, **options)
    return figure, list(axes.flat)


def shorten(label: str, length: int = 32) -> str:
    return label if len(label) <= length else label[: length - 1] + "…"


def figure_files(figure: Figure, simulated: bool) -> dict[str, bytes]:
    """The figure's bytes, by file extension."""
    if simulated:
        low = 0.05 / figure.get_figheight()
        figure.text(0.99, low, SIMULATED_NOTICE, ha="right", size=7.5, color="#9c3d00")
    options: dict[str, dict[str, Any]] = {
        "png": {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}},
        "pdf": {"metadata": {"CreationDate": None}},
    }
    files = {}
    for extension, own in options.items():
        buffer = io.BytesIO()
        figure.savefig(buffer, format=extension, **own)
        files[extension] = buffer.getvalue()
    return files
