"""
A figure as plain data. It is drawn twice: by plotting.py for the files, and by assets/plot.js for
the page, where it follows the width of the screen, the theme and the reader's fonts.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from doe_dask.arrays import Floats

# Series differ in dash and marker as well as in colour, so that they survive printing in grey.
# The colours are Okabe and Ito's, for the colour-blind.
# Grey stands in for black, which a browser that forces a page dark would leave as it is.
COLOURS = ("#0072b2", "#707070", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GUIDE_COLOUR = "#66707c"
DASHES = ((), (1.5, 1.5), (5, 2), (6, 2, 1.5, 2), (10, 2))
MARKERS = "os^Dv"


@dataclass(frozen=True)
class Mark:
    """A gap (NaN) in `x` or `y` ends one line or shape and starts the next."""

    kind: Literal["line", "rule", "dots", "area", "hatch", "text"]  # a rule is never dashed
    x: ArrayLike
    y: ArrayLike
    series: int | None = None  # picks the colour, dash and marker; None is a grey guide
    label: str = ""  # for the legend, or the words of a text
    size: float = 1
    opacity: float = 1


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]] = ()  # without any, the axis is not drawn
    label: str = ""


@dataclass(frozen=True)
class Subplot:
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    title: str = ""


@dataclass(frozen=True)
class Plot:
    subplots: Sequence[Subplot]
    columns: int = 1  # at most
    height: float = 2.0  # of a subplot, in inches
    # "rows": the ticks of y name rows. "equal": x and y have one scale.
    layout: Literal["plain", "rows", "equal"] = "plain"
    title: str = ""


def number_axis(
    values: ArrayLike, label: str = "", text: Callable[[float], str] = "{:zg}".format
) -> Axis:
    """An axis with round ticks and room for all of `values`."""
    known = np.asarray(values, float)
    low, high = np.nanmin(known), np.nanmax(known)
    margin = 0.04 * (high - low) or 0.5
    low, high = low - margin, high + margin
    ticks = np.round(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high), 12)
    return Axis(low, high, [(tick, text(tick)) for tick in ticks if low <= tick <= high], label)


def year_axis(first: int, last: int) -> Axis:
    step = next((s for s in (1, 2, 5, 10, 20, 50, 100, 500) if (last - first) / s < 6), 2000)
    years = range(first + -first % step, last + 1, step)
    return Axis(first - 0.5, last + 0.5, [(year, str(year)) for year in years])


def row_plot(names: Sequence[str], x: Axis, marks: Sequence[Mark], row_height: float) -> Plot:
    """A plot whose rows, from the top, lie at y = 0, 1, 2 and so on."""
    y = Axis(len(names) - 0.5, -0.5, list(enumerate(names)))
    return Plot([Subplot(x, y, marks)], height=row_height * len(names), layout="rows")


def joined(lines: Iterable[ArrayLike]) -> tuple[Floats, Floats]:
    """Several lines or shapes, each a list of points, as the x and y of one mark."""
    points = np.vstack([np.empty((0, 2)), *(np.vstack([line, [np.nan] * 2]) for line in lines)])
    return points[:, 0], points[:, 1]


def band(x: ArrayLike, low: ArrayLike, high: ArrayLike) -> Floats:
    """The outline of the area between two lines."""
    return np.vstack([np.column_stack([x, low]), np.column_stack([x, high])[::-1]])
