"""A user's table, whose columns and keys come out validated, and whose errors name the cell."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import InputError, counted
from doe_dask.data.tables import cells

Codes = Sequence[float | str]
CODE_LIMIT = 10_000
LINES_A_FILE = 2**40
# After the header of a dyad number such as 2200, these name its two codes, 2 and 200.
HALVES = (" (first code)", " (last three digits)")
_STATA_TIME_UNITS = {"%td": "D", "%d": "D", "%tc": "ms", "%tm": "M", "%tq": "3M", "%th": "6M"}


def plain(header: str) -> str:
    """A header without letter case or stray spaces."""
    return "_".join(header.split()).casefold()


class Dates(NamedTuple):
    year: Floats
    day: Floats  # month * 100 + day; NaN unless the order of day and month is beyond doubt


@dataclass(frozen=True)
class StataLabels:
    """What a .dta file says about its columns, by column name."""

    dataset: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[Any, str]] = field(default_factory=dict)  # by code or letter
    formats: dict[str, str] = field(default_factory=dict)
    letters: dict[str, pd.Series] = field(default_factory=dict)  # of .a to .z, by line


class RowError(InputError):
    """A wrong cell. Its `line` and the count of `others` let partitions' errors be made one."""

    def __init__(self, message: str, line: int, others: int) -> None:
        super().__init__(message, line, others)
        self.message, self.line, self.others = message, line, others

    def __str__(self) -> str:
        more = f" The same holds in {counted(self.others, 'more row')}."
        return self.message + (more if self.others > 0 else "")


class NoRowsError(InputError):
    """No fault in a file that is one of several."""


@dataclass(frozen=True, eq=False)
class Table:
    """
    `frame` is the file as it stands, without titles and blank rows: original headers and order,
    the cells of a text file as unparsed strings, those of a Stata file as unlabelled numbers.

    A partition of a table `is_part`. It begins with a few rows borrowed from all over the table,
    whose lines are negative, so that what its cells decide is decided as for the whole.
    """

    name: str
    sha256: str
    frame: pd.DataFrame
    lines: Ints  # each row's line in a text file or sheet, else its position counted from 1
    delimiter: str = ""  # empty unless the file is text
    labels: StataLabels = field(default_factory=StataLabels)
    encoding: str = "utf-8"  # in which to write its text back
    decimal: str = ""  # the mark, if the user named it
    notes: tuple[str, ...] = ()  # what was taken for granted in reading
    files: tuple[str, ...] = ()  # if it has several: each adds `LINES_A_FILE` to the lines
    is_part: bool = False
    rows_of_whole: int = 0  # of a partition, once they have been counted

    @property
    def own(self) -> Bools:
        """The rows that are not borrowed."""
        return self.lines > 0

    def place(self, row: int) -> str:
        """Such as "row 12", or "part.3.csv, row 12"."""
        file, line = divmod(abs(int(self.lines[row])), LINES_A_FILE)
        return f"{self.files[file]}, row {line}" if self.files else f"row {line}"

    def __len__(self) -> int:
        return len(self.frame)

    def find(self, *names: str) -> str | None:
        """The header of the first of these columns that the table has."""
        headers = list(self.frame.columns)
        for name in names:
            if any(name.endswith(half) and name.removesuffix(half) in headers for half in HALVES):
                return name
            exact = [header for header in headers if header == name]
            found = exact or [header for header in headers if plain(header) == plain(name)]
            if len(found) > 1:
                raise InputError(f"{self.name} has {len(found)} columns named {name!r}: keep one.")
            if found:
                return found[0]
        return None

    def column(self, *names: str) -> str:
        """Like `find`, but the column must be there."""
        if (header := self.find(*names)) is not None:
            return header
        headers = [plain(header) for header in self.frame.columns]
        near = difflib.get_close_matches(plain(names[0]), headers, n=1)
        listed = ", ".join(repr(header[:40]) for header in self.frame.columns[:30])
        raise InputError(
            f"{self.name} has no column {' or '.join(map(repr, names))}. "
            + (f"Did you mean {near[0]!r}? " if near else "")
            + f"Its columns are {listed}{', ...' if len(headers) > 30 else '.'}"
            + (f" Name the header's row, as in {self.name}#header=3." if "" in headers else "")
            + "".join(f" {note}" for note in self.notes)
        )

    def cells(self, name: str) -> pd.Series:
        """The column as it stands in the file, or one code of a dyad number."""
        if (header := self.column(name)) in self.frame:
            return self.frame[header]
        first, second = np.divmod(self.numbers(header.rpartition(" (")[0]), 1000)
        return pd.Series(first if header.endswith(HALVES[0]) else second)

    def where(self, rows: Bools | Ints | slice) -> "Table":
        """The same table with only these rows, which keep their line numbers."""
        frame = self.frame.iloc[rows].reset_index(drop=True)
        return replace(self, frame=frame, lines=self.lines[rows])

    def telling(self) -> Ints:
        """The few rows from which the type and the notation of every column follow."""
        usual, columns = self._usual_mark, [column for _, column in self.frame.items()]
        rows = [[*cells.telling(c), *cells.extremes(c, self.decimal, usual)] for c in columns]
        return np.unique(np.concatenate(rows))

    @property
    def _usual_mark(self) -> str:
        return "." if self.delimiter in ("", ",") else ""

    def without_blank_rows(self) -> "Table":
        """In a typed file an empty row is an observation; in text and sheets it is layout."""
        blank = np.arange(len(self))
        for _, column in self.frame.items():
            blank = blank[cells.as_text(column.iloc[blank], [""]).isna()] if len(blank) else blank
        return self.where(np.delete(np.arange(len(self)), blank)) if len(blank) else self

    def refuse(self, wrong: Bools, name: str, problem: str) -> None:
        """Raise an InputError that shows the first wrong cell, if there is one."""
        if not wrong.any():
            return
        header, rows = self.column(name), np.flatnonzero(wrong)
        row = rows[np.abs(self.lines[rows]).argmin()]
        cell = self.cells(header).iloc[row]
        shown = "an empty cell" if pd.isna(cell) or cell == "" else repr(str(cell)[:60])
        message = f"{self.name}, {self.place(row)}, column {header.strip()!r}: {shown} {problem}."
        raise RowError(message, abs(int(self.lines[row])), int(self.own[rows].sum()) - 1)

    def numbers(self, name: str, *, missing: Codes = (), required: bool = False) -> Floats:
        """Finite floats; NaN for blanks, NA, "." and the `missing` codes."""
        return self._numbers(
            name, missing, required, "is not a number; correct it or leave the cell empty"
        )

    def integers(self, name: str) -> Ints:
        """Whole numbers, none missing."""
        return self._whole(name, self.numbers(name, required=True))

    def codes(self, name: str) -> Ints:
        """Correlates of War country codes, none missing."""
        problem = "is not a Correlates of War country code, such as 2 for the United States"
        values = self._numbers(name, (), True, problem)
        self.refuse((values < 1) | (values >= CODE_LIMIT), name, problem)
        return self._whole(name, values)

    def years(self, name: str) -> Ints:
        """Calendar years, none missing. A date gives its year."""
        return self.dates(name)[0].astype(np.int64)

    def years_or_gaps(self, name: str) -> Floats:
        """Like `years`, with NaN for a blank or a negative code such as -9."""
        return self.dates(name, gaps=r"-\d+|")[0]

    def dates(self, name: str, *, gaps: str | None = None) -> Dates:
        """`cells.parse_dates` of a column. Only cells that match the pattern `gaps` may be none."""
        column = self.cells(name)
        display = self.labels.formats.get(self.column(name), "").replace("-", "").lower()
        if unit := _STATA_TIME_UNITS.get(display[:3], _STATA_TIME_UNITS.get(display[:2])):
            moments = np.datetime64("1960-01") + self.numbers(name).astype(f"timedelta64[{unit}]")
            column = pd.Series(moments.astype("datetime64[D]"))
        places, distinct = pd.factorize(column, use_na_sentinel=False)
        text = cells.as_text(pd.Series(distinct)).fillna("")
        year, day = (part[places] for part in cells.parse_dates(text))
        if display[:3] == "%tw":  # Stata has 52 weeks in every year
            year, day = 1960 + self.numbers(name) // 52, np.full(len(self), np.nan)
        wrong = np.isnan(year)
        if gaps is not None:
            wrong &= ~text.str.fullmatch(gaps).to_numpy()[places]
        self.refuse(wrong, name, "is neither a year of four digits nor a date such as 1990-10-03")
        return Dates(year, day)

    def text(self, name: str, *, missing: Codes = ()) -> "pd.Series[str]":
        """Trimmed text, NaN where missing. A Stata value gives its label, and 2.0 gives "2"."""
        header = self.column(name)
        # A typed file has gaps of its own, so there NA is North America, or Namibia.
        values = cells.as_text(self.cells(header), cells.GAPS if self.delimiter else [""])
        if labels := self._value_labels(header):
            values = values.map(labels).fillna(values).astype("str")
        return values.mask(values.isin([self.label(header, code) for code in missing]))

    def label(self, name: str, value: float | str) -> str:
        """A value named in a job, spelled as `text` spells it."""
        text = cells.as_text(pd.Series([value], dtype=object)).fillna(str(value)).iloc[0]
        return self._value_labels(self.column(name)).get(text, text)

    def in_order(self, name: str, labels: Iterable[str]) -> list[str]:
        """Distinct labels by Stata code, factor level or number, and failing that by alphabet."""
        ranks = self._ranks(name, set(labels))
        return sorted(ranks, key=lambda label: (np.nan_to_num(ranks[label], nan=np.inf), label))

    def has_order(self, name: str, labels: Iterable[str]) -> bool:
        """Whether `in_order` gives an order that the file's author meant."""
        dtype = self.cells(name).dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return bool(dtype.ordered)
        return not np.isnan(list(self._ranks(name, set(labels)).values())).any()

    def _ranks(self, name: str, labels: set[str]) -> dict[str, float]:
        header, column = self.column(name), self.cells(name)
        known = {label: code for code, label in self.labels.values.get(header, {}).items()}
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels = cells.as_text(pd.Series(column.cat.categories), ())
            known = {level: position for position, level in enumerate(levels)}
        listed = pd.Series(sorted(labels), dtype="str")
        numbers = pd.to_numeric(listed.str.replace(",", "."), errors="coerce")
        return {label: known.get(label, rank) for label, rank in zip(listed, numbers, strict=True)}

    def _value_labels(self, header: str) -> dict[str, str]:
        labels = self.labels.values.get(header, {})
        return {str(code): label.strip() for code, label in labels.items() if label.strip()}

    def _numbers(self, name: str, missing: Codes, required: bool, not_a_number: str) -> Floats:
        header, column = self.column(name), self.cells(name)
        words = [code.strip() for code in missing if isinstance(code, str)]
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(np.float64, na_value=np.nan)
        else:
            usual = self._usual_mark
            values, unreadable, ambiguous = cells.parse_numbers(column, words, self.decimal, usual)
            self.refuse(unreadable, name, not_a_number)
            problem = (
                "can be read in two ways, since its mark may be decimal or may part thousands. Add "
                "#decimal=point or #decimal=comma to the file's name, to say which is decimal"
            )
            self.refuse(ambiguous, name, problem)
        labelled = [k for k, label in self.labels.values.get(header, {}).items() if label in words]
        codes = pd.to_numeric(pd.Series([*missing, *labelled], dtype=object), errors="coerce")
        # A code such as -99.9 is stored inexactly in a single-precision column.
        stored = np.float32 if column.dtype == np.float32 else np.float64
        values = np.where(np.isin(values, codes.to_numpy(stored)), np.nan, values)
        self.refuse(np.isinf(values), name, "is not a finite number")
        problem = "stands where a value is needed; fill it in or delete the row"
        self.refuse(np.isnan(values) & required, name, problem)
        return values

    def _whole(self, name: str, values: Floats) -> Ints:
        self.refuse(
            (np.floor(values) != values) | (np.abs(values) > 2**53), name, "is not a whole number"
        )
        return values.astype(np.int64)


_USUAL_PAIRS = (
    ("ccode_a", "ccode_b"),
    ("ccode1", "ccode2"),
    ("ccodea", "ccodeb"),
    ("statea", "stateb"),
    ("state1no", "state2no"),
)
START = ("start", "styear", "start_year", "startyear", "stdate", "start_date", "startdate")
END = ("end", "endyear", "end_year", "enddate", "end_date")
ONGOING = r"-7|9999|9999-12-31.*|"  # an end that has not come
_DYAD_NUMBERS = ("dyad", "dyadid", "dyad_id")


def has_dyad_columns(table: Table, keys: Any) -> bool:
    usual = any(table.find(*names) for names in _USUAL_PAIRS)
    return bool(keys.ccode_a or keys.ccode_b or usual or table.find(*_DYAD_NUMBERS))


def dyad_columns(table: Table, keys: Any = None) -> tuple[str, str]:
    """The columns of A's and B's codes: `keys.ccode_a` and `keys.ccode_b`, else a usual pair."""
    if keys and (keys.ccode_a or keys.ccode_b):
        a, b = table.column(keys.ccode_a or "ccode_a"), table.column(keys.ccode_b or "ccode_b")
        return _halves(table, a) if a == b else (a, b)
    pairs = [
        (table.column(a), table.column(b))
        for a, b in _USUAL_PAIRS
        if table.find(a) and table.find(b)
    ]
    if not pairs and (number := table.find(*_DYAD_NUMBERS)):
        return _halves(table, number)
    if not pairs:
        raise InputError(
            f"{table.name} has none of the usual pairs of country-code columns "
            f"({', '.join('/'.join(pair) for pair in _USUAL_PAIRS)}). "
            "Rename its columns, or name them as the keys ccode_a and ccode_b."
            + "".join(f" {note}" for note in table.notes)
        )
    for other in pairs[1:]:
        if not all(
            table.text(x).equals(table.text(y)) for x, y in zip(pairs[0], other, strict=True)
        ):
            raise InputError(
                f"{table.name} has both {'/'.join(pairs[0])} and {'/'.join(other)}, and they "
                "differ. Name the pair to use as the keys ccode_a and ccode_b."
            )
    return pairs[0]


def _halves(table: Table, header: str) -> tuple[str, str]:
    number = table.numbers(header)
    table.refuse(
        (number >= 0) & (number < 2000) | (number >= 1_000_000),
        header,
        "is not a dyad number, which is 1000 times A's code plus B's, as 2200 is for 2 and 200. "
        "Give each code a column, and name the two as the keys ccode_a and ccode_b",
    )
    return header + HALVES[0], header + HALVES[1]


def first_of_each_key(
    table: Table, keys: Ints, values: Sequence[np.ndarray], shown: Sequence[str]
) -> Ints:
    """The rows sorted by key, without exact repeats. A key with two sets of values is an error."""
    order = np.argsort(keys, kind="stable")
    repeats = np.flatnonzero(np.diff(keys[order]) == 0) + 1
    differs = np.zeros(len(repeats), bool)
    for column in values:
        this, previous = column[order[repeats]], column[order[repeats - 1]]
        differs |= (this != previous) & ~(np.isnan(this) & np.isnan(previous))
    if differs.any():
        conflicts = repeats[differs]
        raise InputError(
            f"{table.name} gives different values for the same key, in "
            f"{counted(len(conflicts), 'case')}. Keep one row for each. The first case:\n"
            + show_rows(table, order[[conflicts[0] - 1, conflicts[0]]], shown)
        )
    return np.delete(order, repeats)


def show_rows(table: Table, rows: Ints, columns: Sequence[str]) -> str:
    shown = {table.column(name).strip(): table.cells(name) for name in columns}
    return "\n".join(
        f"  row {table.lines[row]}: " + ", ".join(f"{h}={c.iloc[row]}" for h, c in shown.items())
        for row in rows
    )
