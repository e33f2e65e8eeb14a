"""Figures as PNG and PDF files, by matplotlib."""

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
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.patches import PathPatch
from matplotlib.path import Path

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
    "axes.titlesize": 9.5,
    "axes.titley": 1.02,  # fixed places spare the measuring of every label
    "axes.edgecolor": GUIDE_COLOUR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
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


def _draw_mark(axes: Axes, mark: Mark) -> Artist:
    series = mark.series or 0
    colour = GUIDE_COLOUR if mark.series is None else COLOURS[series % len(COLOURS)]
    style: dict[str, Any] = {"alpha": mark.opacity, "color": colour, "linewidth": 0}
    if mark.kind in ("area", "hatch"):
        hatching: dict[str, Any] = {"fill": False, "hatch": "///"} if mark.kind == "hatch" else {}
        return axes.add_artist(PathPatch(_shapes(mark), **style, **hatching))
    if mark.kind == "dots":
        style |= {"marker": MARKERS[series % len(MARKERS)], "ms": 4.5 * mark.size, "mew": 0}
    else:
        dashes = DASHES[series % len(DASHES)] if mark.kind == "line" else ()
        style |= {"linewidth": 1.4 * mark.size, "dashes": dashes}
    return axes.plot(mark.x, mark.y, **style)[0]


def _draw_subplot(
    axes: Axes, subplot: Subplot, spell: Callable[[str], str], key: dict[str, tuple[Artist, ...]]
) -> None:
    """Labelled marks are added to `key`, the legend's entries."""
    x, y = subplot.x, subplot.y
    axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high), title=subplot.title)
    for drawn, axis in ((axes.xaxis, x), (axes.yaxis, y)):
        drawn.set_ticks([at for at, _ in axis.ticks], [spell(text) for _, text in axis.ticks])
        drawn.set_label_text(spell(axis.label))
        if not axis.label:
            drawn.set_label_coords(0, 0)  # or every tick is measured, to place it
    if not x.ticks:
        axes.set_axis_off()
    earlier = set(key)
    for mark in subplot.marks:
        if mark.kind == "text":
            place = np.ravel([mark.x, mark.y]).tolist()
            axes.annotate(spell(mark.label), place, ha="center", size=7.5, color=GUIDE_COLOUR)
            continue
        artist, label = _draw_mark(axes, mark), spell(mark.label)
        if label and label not in earlier:
            key[label] = (*key.get(label, ()), artist)


def _row_names(plot: Plot) -> list[str]:
    return [name for _, name in plot.subplots[0].y.ticks] if plot.layout == "rows" else []


def _legend_labels(plot: Plot) -> set[str]:
    marks = (mark for subplot in plot.subplots for mark in subplot.marks)
    return {mark.label for mark in marks if mark.label and mark.kind != "text"}


def _blank_figure(
    plot: Plot, names_width: float, top: float, titles: float, foot: float
) -> tuple[Figure, list[Axes]]:
    """
    Lengths are in inches: automatic layout would draw every figure several times. The lowest
    0.2 inches are kept for the notice that a run is simulated.
    """
    columns = min(plot.columns, len(plot.subplots))
    rows, x = math.ceil(len(plot.subplots) / columns), plot.subplots[0].x
    left, right = min(0.7 + names_width, WIDTH - 2.5) if x.ticks else 0.25, 0.25
    bottom = foot + 0.3 + 0.2 * bool(x.ticks) + 0.2 * bool(x.label)
    gap = 0.35 + 0.3 * bool(x.ticks) + 0.15 * bool(x.label)
    row_gap = gap + max(0, titles - 0.2)
    height = top + rows * plot.height + (rows - 1) * row_gap + bottom
    panel_width = (WIDTH - left - right - (columns - 1) * gap) / columns
    figure = Figure(figsize=(WIDTH, height), dpi=DPI)
    margins = {
        "left": left / WIDTH,
        "right": 1 - right / WIDTH,
        "top": 1 - top / height,
        "bottom": bottom / height,
        "wspace": gap / panel_width,
        "hspace": row_gap / plot.height,
    }
    return figure, list(figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins).flat)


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
    longest = max((len(spell(name)) for name in _row_names(plot)), default=0)
    note = textwrap.wrap(spell(plot.note), _NOTE_LETTERS)
    top = 0.2 + heading + 0.22 * math.ceil(len(labels) / legend_columns) + titled
    figure, panels = _blank_figure(plot, longest / _LETTERS_AN_INCH, top, titled, 0.15 * len(note))
    key: dict[str, tuple[Artist, ...]] = {}
    for axes, subplot, title in zip(panels, plot.subplots, titles, strict=False):
        _draw_subplot(axes, replace(subplot, title=title), spell, key)
        axes.set_aspect("equal" if plot.layout == "equal" else "auto")
    for axes in panels[len(plot.subplots) :]:
        axes.remove()
    height = figure.get_figheight()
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
