"""
Figures as PNG and PDF files, by matplotlib. A Plot already has its limits and ticks, so it is drawn
without matplotlib's axes and automatic layout, which would take most of the time.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.lines import Line2D
from matplotlib.markers import TICKDOWN, TICKLEFT
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import Bbox, BboxTransform, Transform, offset_copy

from doe_dask.report.plots import COLOURS, DASHES, GUIDE_COLOUR, MARKERS, Mark, Plot, Subplot
from doe_dask.store.layout import SIMULATED_NOTICE

USUAL = "DejaVu Sans"  # it comes with matplotlib
WIDTH = 8.0  # inches
DPI = 150
_LETTERS_AN_INCH = 14
_NOTE_LETTERS = 135  # on a line

_STYLE = {
    "text.parse_math": False,  # a user's "$" is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "doe",
    "font.size": 9,
    "text.color": "#1c2530",
    "legend.frameon": False,
}
_FILE_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}


@contextmanager
def house_style() -> Iterator[None]:
    """Our settings in place of the user's, for as long as figures are made and saved."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # an SVG needs none
        yield


def _shapes(mark: Mark) -> Path:
    points = np.column_stack([mark.x, mark.y])
    gaps = np.isnan(points).any(axis=1)
    codes = np.where(np.r_[True, gaps[:-1]], Path.MOVETO, Path.LINETO)
    return Path(points[~gaps], codes[~gaps])


def _artist(mark: Mark, place: Transform) -> Artist:
    series = mark.series or 0
    colour = GUIDE_COLOUR if mark.series is None else COLOURS[series % len(COLOURS)]
    style: dict[str, Any] = {
        "alpha": mark.opacity,
        "color": colour,
        "linewidth": 0,
        "transform": place,
    }
    if mark.kind in ("area", "hatch"):
        hatching: dict[str, Any] = {"fill": False, "hatch": "///"} if mark.kind == "hatch" else {}
        return PathPatch(_shapes(mark), **style, **hatching, zorder=1)
    if mark.kind == "dots":
        style |= {"marker": MARKERS[series % len(MARKERS)], "ms": 4.5 * mark.size, "mew": 0}
    else:
        dashes = DASHES[series % len(DASHES)] if mark.kind == "line" else ()
        style |= {"linewidth": 1.4 * mark.size, "dashes": dashes}
    return Line2D(np.asarray(mark.x, float), np.asarray(mark.y, float), **style)


def _row_name(text: str) -> str:
    """A long name takes two lines, to leave the marks their room."""
    return textwrap.fill(text, max(40, len(text) * 2 // 3))


def _draw_subplot(
    figure: Figure,
    box: Bbox,
    subplot: Subplot,
    spell: Callable[[str], str],
    key: dict[str, tuple[Artist, ...]],
) -> None:
    """`box` is in inches. Labelled marks are added to `key`, the legend's entries."""
    x, y = subplot.x, subplot.y
    place = BboxTransform(Bbox([[x.low, y.low], [x.high, y.high]]), box) + figure.dpi_scale_trans
    middle = (x.low + x.high) / 2, (y.low + y.high) / 2

    def write(text: str, at: Any, right: float, up: float, **style: Any) -> None:
        moved = offset_copy(place, figure, right, up, "points")
        figure.text(at[0], at[1], spell(text), transform=moved, **{"ha": "center", **style})

    def rule(xs: Any, ys: Any, **style: Any) -> None:
        figure.add_artist(Line2D(xs, ys, lw=0.8, color=GUIDE_COLOUR, transform=place, **style))

    write(subplot.title, (middle[0], y.high), 0, 8, size=9.5)
    if x.ticks:
        rule([x.low, x.low, x.high], [y.high, y.low, y.low])
        rule([at for at, _ in x.ticks], [y.low] * len(x.ticks), ls="", marker=TICKDOWN, ms=3.5)
        rule([x.low] * len(y.ticks), [at for at, _ in y.ticks], ls="", marker=TICKLEFT, ms=3.5)
        for at, text in x.ticks:
            write(text, (at, y.low), 0, -13, size=8)
        for at, text in y.ticks:
            write(_row_name(text), (x.low, at), -6, 0, size=8, ha="right", va="center")
        ticks_width = 5 * max((len(text) for _, text in y.ticks), default=0)
        write(x.label, (middle[0], y.low), 0, -26)
        write(y.label, (x.low, middle[1]), -13 - ticks_width, 0, rotation=90, va="center")
    earlier = set(key)
    for mark in subplot.marks:
        if mark.kind == "text":
            write(mark.label, np.ravel([mark.x, mark.y]), 0, 0, size=7.5, color=GUIDE_COLOUR)
            continue
        artist, label = figure.add_artist(_artist(mark, place)), spell(mark.label)
        if label and label not in earlier:
            key[label] = (*key.get(label, ()), artist)


def _row_names(plot: Plot) -> list[str]:
    return [name for _, name in plot.subplots[0].y.ticks] if plot.layout == "rows" else []


def _legend_labels(plot: Plot) -> set[str]:
    marks = (mark for subplot in plot.subplots for mark in subplot.marks)
    return {mark.label for mark in marks if mark.label and mark.kind != "text"}


def _layout(
    plot: Plot, names_width: float, top: float, titles: float, foot: float
) -> tuple[float, list[Bbox]]:
    """
    The figure's height and each subplot's box. Lengths are in inches. The lowest 0.2 are kept for
    the notice that a run is simulated.
    """
    columns = min(plot.columns, len(plot.subplots))
    rows, x = math.ceil(len(plot.subplots) / columns), plot.subplots[0].x
    left, right = min(0.7 + names_width, WIDTH - 2.5) if x.ticks else 0.25, 0.25
    bottom = foot + 0.3 + 0.2 * bool(x.ticks) + 0.2 * bool(x.label)
    gap = 0.35 + 0.3 * bool(x.ticks) + 0.15 * bool(x.label)
    row_gap = gap + max(0, titles - 0.2)
    height = top + rows * plot.height + (rows - 1) * row_gap + bottom
    panel_width = (WIDTH - left - right - (columns - 1) * gap) / columns
    boxes = []
    for index, subplot in enumerate(plot.subplots):
        row, column = divmod(index, columns)
        corner = (
            left + column * (panel_width + gap),
            bottom + (rows - 1 - row) * (plot.height + row_gap),
        )
        box = Bbox.from_bounds(*corner, panel_width, plot.height)
        if plot.layout == "equal":
            shape = (subplot.y.high - subplot.y.low) / (subplot.x.high - subplot.x.low)
            box = box.shrunk_to_aspect(shape).anchored("C", box)
        boxes.append(box)
    return height, boxes


def to_figure(plot: Plot, simulated: bool, spell: Callable[[str], str] = str) -> Figure:
    """`spell` is applied to every text."""
    labels = [spell(label) for label in _legend_labels(plot)]
    widest = 0.7 + max(map(len, labels), default=0) / _LETTERS_AN_INCH
    fits = sum(0.7 + len(label) / _LETTERS_AN_INCH for label in labels) <= WIDTH
    legend_columns = max(1, len(labels) if fits else int(WIDTH / widest))
    heading = 0.3 * bool(plot.title)
    room = int(WIDTH / min(plot.columns, len(plot.subplots)) * _LETTERS_AN_INCH) - 4
    titles = [textwrap.fill(spell(subplot.title), room) for subplot in plot.subplots]
    titled = 0.19 * max(len(title.splitlines()) for title in titles)
    names = "\n".join(spell(_row_name(name)) for name in _row_names(plot))
    longest = max(map(len, names.splitlines()), default=0)
    note = textwrap.wrap(spell(plot.note), _NOTE_LETTERS)
    top = 0.2 + heading + 0.22 * math.ceil(len(labels) / legend_columns) + titled
    height, boxes = _layout(plot, longest / _LETTERS_AN_INCH, top, titled, 0.15 * len(note))
    figure = Figure(figsize=(WIDTH, height), dpi=DPI)
    key: dict[str, tuple[Artist, ...]] = {}
    for box, subplot, title in zip(boxes, plot.subplots, titles, strict=True):
        _draw_subplot(figure, box, replace(subplot, title=title), spell, key)
    if plot.title:
        figure.suptitle(spell(plot.title), y=1 - 0.08 / height, size=11)
    if key:
        handles: Any = list(key.values())
        at = 0.5, 1 - heading / height
        figure.legend(handles, [*key], ncols=legend_columns, loc="upper center", bbox_to_anchor=at)
    if note:
        figure.text(0.02, 0.22 / height, "\n".join(note), size=7.5, va="bottom")
    if simulated:
        figure.text(0.99, 0.05 / height, SIMULATED_NOTICE, ha="right", size=7.5, color="#9c3d00")
    return figure


def _saved(figure: Figure, *extensions: str) -> dict[str, bytes]:
    files = {}
    for extension in extensions:
        buffer = io.BytesIO()
        figure.savefig(buffer, format=extension, **_FILE_OPTIONS[extension])
        files[extension] = buffer.getvalue()
    return files


def choose_fonts(text: str) -> tuple[list[str], set[str]]:
    """The families to try in turn, and the letters that none of them has."""
    usual = get_font(findfont(USUAL))
    lacking = {letter for letter in set(text) if not usual.get_char_index(ord(letter))}
    families = [USUAL]
    for entry in sorted(
        fontManager.ttflist, key=lambda entry: ("Sans" not in entry.name, entry.name)
    ):
        if not lacking:
            break
        # The font of last resort answers every letter with a box.
        if entry.style == "normal" and "LastResort" not in entry.name.replace(" ", ""):
            with suppress(OSError, RuntimeError):  # removed since it was listed, or of bitmaps
                font = get_font(entry.fname)
                if found := {letter for letter in lacking if font.get_char_index(ord(letter))}:
                    families.append(entry.name)
                    lacking -= found
    return families, lacking


def figure_files(plot: Plot, simulated: bool) -> dict[str, bytes]:
    """
    The figure's bytes, by file extension. A letter that no installed font has is written as its
    code point; then there is also an SVG, whose letters come from the fonts of whoever opens it.
    """
    texts = [plot.title, plot.note, *_row_names(plot)]
    for subplot in plot.subplots:
        texts += [subplot.title, *(mark.label for mark in subplot.marks)]
    families, lacking = choose_fonts("".join(texts))
    code_points = {ord(letter): f"[U+{ord(letter):04X}]" for letter in lacking}
    with matplotlib.rc_context({"font.family": families}):
        drawn = to_figure(plot, simulated, lambda text: text.translate(code_points))
        files = _saved(drawn, "png", "pdf")
        return files | (_saved(to_figure(plot, simulated), "svg") if lacking else {})
