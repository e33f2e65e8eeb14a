"""What a section is made of. Every string is plain text: the page escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import pandas as pd

from doe_dask.report.plots import Plot

SHARE_BAR = "bar"  # a column format: a number from 0 to 1, with a bar of that length
State: TypeAlias = Literal["passed", "failed", "unclear", "neutral"]


@dataclass(frozen=True)
class Finding:
    """What a section's numbers say. Any state but "neutral" is shown by a word and a mark."""

    text: str
    state: State = "neutral"
    word: str = ""  # in place of the state's own name


@dataclass(frozen=True)
class Caution:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    title: str = ""


@dataclass(frozen=True)
class Stat:
    value: str
    label: str
    detail: str


@dataclass(frozen=True)
class Stats:
    items: Sequence[Stat]
    title: str = ""


@dataclass(frozen=True)
class Cell:
    text: str
    bar: bool = False


@dataclass(frozen=True)
class TableBlock:
    title: str
    headers: Sequence[str]
    roles: Sequence[str]  # of each column, as the classes "number", "prose", "name" and "main"
    rows: Sequence[Sequence[Cell]]
    failed: Sequence[bool]  # of each row
    note: str = ""


@dataclass(frozen=True)
class Chart:
    """Saved as figures/doe_NAME.pdf and .png. The page redraws it to suit the reader's screen."""

    name: str
    title: str
    note: str
    figure: Plot


@dataclass(frozen=True)
class StateCharts:
    """A plot for each state, of which the reader picks one. The chart is that of `first`."""

    chart: Chart
    first: int
    states: Sequence[dict[str, Any]]  # from `reading.state_choices`
    plots: dict[int, Plot]  # their values have a column "Year", which the reader picks too


@dataclass(frozen=True)
class StrengthViews:
    """The place for what assets/strength.js draws from the explorer's data."""

    notice: str
    reach: float | None  # of a band, in standard errors


@dataclass(frozen=True)
class Explorer:
    """What assets/explorer.js reads. The chart is that of the pair shown first."""

    chart: Chart
    settings: dict[str, Any]
    years: Sequence[dict[str, Any]]


@dataclass(frozen=True)
class Folded:
    """Detail that is shown, and printed, only when the reader asks. Nothing in it has a number."""

    title: str
    blocks: Sequence["Block"]


Text: TypeAlias = str | Finding | Caution | Bullets
Block: TypeAlias = (
    Text | Stats | TableBlock | Chart | StateCharts | Explorer | StrengthViews | Folded
)


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]  # a string is a paragraph


def _cell(value: Any, spec: str) -> Cell:
    if pd.isna(value):
        return Cell("")
    if spec == SHARE_BAR:
        return Cell(f"{value:.3f}", bar=True)
    return Cell(format(value, "z" + spec) if spec else str(value))


def tabulate(
    title: str,
    frame: pd.DataFrame,
    columns: dict[str, tuple[str, str]],
    note: str = "",
    *,
    name: Sequence[str] = (),
    main: Sequence[str] = (),
    failed: str = "",
    folded: bool = False,
) -> Block:
    """
    `columns` gives each column's header and format: ".3f", ",.0f", `SHARE_BAR`, "" for text.

    `name` lists the columns that name a row (by default the first), and `main` those with its main
    figure (the first other number). Where the table is too wide they stay side by side, and the
    rest go beneath. `failed` is a column of `frame` that is true for the rows to mark as failed.
    """
    name = name or list(columns)[:1]
    numbers = [key for key, (_, spec) in columns.items() if spec]
    prose = [
        key for key in columns if key not in numbers and any(len(str(v)) > 60 for v in frame[key])
    ]
    others = [key for key in [*numbers, *columns] if key not in [*name, *prose]]
    members = {"number": numbers, "prose": prose, "name": name, "main": main or others[:1]}
    roles = [" ".join(role for role, keys in members.items() if key in keys) for key in columns]
    headers, specs = zip(*columns.values(), strict=True)
    rows = [
        [_cell(value, spec) for value, spec in zip(row, specs, strict=True)]
        for row in frame[list(columns)].itertuples(index=False)
    ]
    marked = frame[failed].eq(True).tolist() if failed else [False] * len(rows)
    table = TableBlock("" if folded else title, headers, roles, rows, marked, note)
    return Folded(title, [table]) if folded else table
