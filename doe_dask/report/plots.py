"""
Figures as plain data, and those that several sections share. Each is drawn twice: by
plotting.py for the files, and by assets/plot.js for the page.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.special import logit

from doe_dask.common.arrays import Floats

# Series differ in dash and marker as well as in colour, so that they survive printing in grey.
# The colours are Okabe and Ito's, for the colour-blind.
# Grey stands in for black, which a browser that forces a page dark would leave as it is.
COLOURS = ("#0072b2", "#707070", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GUIDE_COLOUR = "#66707c"
DASHES = ((), (1.5, 1.5), (5, 2), (6, 2, 1.5, 2), (10, 2))
MARKERS = "os^Dv"
Z_95 = 1.96
CALIBRATION_NOTE = (
    "The predictions are sorted into up to ten bins of about equal size. On the diagonal, an "
    "outcome happens as often as predicted. The axes are in log odds, which spreads out the "
    "chances near 0 and 1; a bin in which the outcome never or always happened is drawn half a "
    "case short of that."
)
_BIN_HEADERS = {
    "outcome": "Outcome",
    "series": "Series",
    "predicted": "Predicted chance",
    "observed": "Observed share",
    "events": "Cases",
}
_CHANCES = (0.5, 0.1, 0.9, 0.01, 0.99, 0.001, 0.999, 0.3, 0.7, 0.03, 0.97, 0.2, 0.8, 0.4, 0.6)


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
    note: str = ""  # under a saved figure, which has no caption to say what its marks are
    # For the reader to read and download. The headers are plain words, with units.
    values: pd.DataFrame | None = None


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


def interval_plot(
    table: pd.DataFrame,
    axis_label: str,
    ticks: str = "{:zg}",
    headers: Sequence[str] = ("Name", "Series", "From", "To"),
) -> Plot:
    """
    `table` has a point a line: its `row` and `series` by label, `value`, `low` and `high`.
    Among the plot's values, `headers` stand over `row`, `series`, `low` and `high`.
    """
    rows, n_series = pd.Index(table["row"].unique()), table["series"].nunique()
    marks = [Mark("rule", [0, 0], [-0.5, len(rows) - 0.5], size=0.6)]
    by_series = table.groupby("series", sort=table["series"].dtype == "category")
    for index, (name, points) in enumerate(by_series):
        y = rows.get_indexer(points["row"]) + (index - (n_series - 1) / 2) * 0.2
        ends = zip(points["low"], points["high"], y, strict=True)
        intervals = joined([[low, at], [high, at]] for low, high, at in ends)
        marks.append(Mark("rule", *intervals, index, str(name), size=0.8))
        marks.append(Mark("dots", points["value"], y, index, str(name)))
    x = number_axis([0, *table["low"], *table["value"], *table["high"]], axis_label, ticks.format)
    numbers, unit = table[["value", "low", "high"]].astype(float), ""
    if "%" in ticks:
        numbers, unit = 100 * numbers, ", %"
    values = pd.concat([table[["row", "series"]], numbers], axis=1)
    values.columns = [*headers[:2], *(header + unit for header in (axis_label, *headers[2:]))]
    return replace(row_plot(list(rows), x, marks, 0.2 + 0.09 * n_series), values=values)


def _log_odds_ticks(low: float, high: float) -> list[tuple[float, str]]:
    """The roundest chances that have room."""
    ticks: list[tuple[float, str]] = []
    for chance, at in zip(_CHANCES, logit(_CHANCES), strict=True):
        if low <= at <= high and all(abs(at - other) > (high - low) / 7 for other, _ in ticks):
            ticks.append((at, f"{chance:g}"))
    return sorted(ticks)


def calibration_plot(bins: pd.DataFrame, labels: dict[str, str]) -> Plot:
    """`bins` has `series`, `outcome`, `events`, `predicted` and `observed`."""
    half = 0.5 / bins["events"].clip(lower=2)
    x = logit(bins["predicted"].clip(1e-4, 1 - 1e-4))
    y = logit(
        bins["observed"].mask(bins["observed"] == 0, half).mask(bins["observed"] == 1, 1 - half)
    )
    subplots = []
    for name, label in labels.items():
        shown = bins[bins["outcome"] == name]
        both = np.r_[x[shown.index], y[shown.index]]
        ends = float(both.min()) - 0.45, float(both.max()) + 0.45
        marks = [Mark("rule", ends, ends, size=1.8, opacity=0.3)]
        for index, (series, curve) in enumerate(shown.groupby("series", sort=False)):
            points = x[curve.index], y[curve.index]
            marks.append(Mark("line", *points, index, str(series)))
            marks.append(Mark("dots", *points, index, str(series), size=0.85))
        ticks = _log_odds_ticks(*ends)
        predicted, observed = (
            Axis(*ends, ticks, t) for t in ("Predicted chance", "Observed share")
        )
        subplots.append(Subplot(predicted, observed, marks, label))
    values = bins.assign(outcome=bins["outcome"].map(labels))[list(_BIN_HEADERS)]
    return Plot(subplots, columns=3, height=1.9, values=values.rename(columns=_BIN_HEADERS))
