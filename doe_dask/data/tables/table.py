"""A user's table, whose columns come out validated and whose errors name file, row and column."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.data.study import CODE_LIMIT
from doe_dask.data.tables import cells
from doe_dask.errors import InputError

Codes = Sequence[float | str]
LAST_YEAR = 9_899  # a lag of a century must still fit in a dyad key


def plain(header: str) -> str:
    """A header without letter case or stray spaces."""
    return "_".join(header.split()).casefold()


@dataclass(frozen=True)
class StataLabels:
    """What a .dta file says about its columns, by column name."""

    dataset: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[int, str]] = field(default_factory=dict)
    formats: dict[str, str] = field(default_factory=dict)
    letters: dict[str, pd.Series] = field(default_factory=dict)  # by line: 1 for .a to 26 for .z


@dataclass(frozen=True, eq=False)
class Table:
    """
    `frame` is the file as it stands, without titles and blank rows: original headers and order,
    the cells of a text file as unparsed strings, those of a Stata file as unlabelled numbers.
    """

    name: str
    sha256: str
    frame: pd.DataFrame
    lines: Ints  # each row's line in a text file or sheet, else its position counted from 1
    delimiter: str = ""  # empty unless the file is text
    labels: StataLabels = field(default_factory=StataLabels)

    def __len__(self) -> int:
        return len(self.frame)

    def find(self, *names: str) -> str | None:
        """The header of the first of these columns that the table has."""
        headers = list(self.frame.columns)
        for name in names:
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
        if not names[0].isascii() and (lost := [h for h in headers if cells.UNDECODED in h]):
            raise InputError(f"{self.name}: the header {lost[0]!r} {cells.NOT_UTF8}.")
        near = difflib.get_close_matches(plain(names[0]), headers, n=1)
        listed = ", ".join(repr(header[:40]) for header in self.frame.columns[:30])
        raise InputError(
            f"{self.name} has no column {' or '.join(map(repr, names))}. "
            + (f"Did you mean {near[0]!r}? " if near else "")
            + f"Its columns are {listed}{', ...' if len(headers) > 30 else '.'}"
        )

    def where(self, rows: Bools | Ints) -> "Table":
        """The same table with only these rows, which keep their line numbers."""
        frame = self.frame.iloc[rows].reset_index(drop=True)
        return Table(self.name, self.sha256, frame, self.lines[rows], self.delimiter, self.labels)

    def refuse(self, wrong: Bools, name: str, problem: str) -> None:
        """Raise an InputError that shows the first wrong cell, if there is one."""
        if not wrong.any():
            return
        header, row, others = self.column(name), int(wrong.argmax()), int(wrong.sum()) - 1
        cell = self.frame[header].iloc[row]
        shown = "an empty cell" if pd.isna(cell) or cell == "" else repr(str(cell)[:60])
        raise InputError(
            f"{self.name}, row {self.lines[row]}, column {header.strip()!r}: {shown} {problem}."
            + (f" The same holds in {others:,} more row(s)." if others else "")
        )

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
        problem = (
            "is not a Correlates of War country code. Use COW's numbers (2 for the United States), "
            "not country names, abbreviations or ISO codes; countrycode in R converts them"
        )
        values = self._numbers(name, (), True, problem)
        self.refuse((values < 1) | (values >= CODE_LIMIT), name, problem)
        return self._whole(name, values)

    def years(self, name: str) -> Ints:
        """Calendar years, none missing."""
        years = self.integers(name)
        self.refuse((years < 1000) | (years > LAST_YEAR), name, "is not a year of four digits")
        return years

    def text(self, name: str, *, missing: Codes = ()) -> "pd.Series[str]":
        """Trimmed text, NaN where missing. A Stata value gives its label, and 2.0 gives "2"."""
        header = self.column(name)
        values = cells.as_text(self.frame[header])
        self._refuse_undecoded(values, header)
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
        dtype = self.frame[self.column(name)].dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return bool(dtype.ordered)
        return not np.isnan(list(self._ranks(name, set(labels)).values())).any()

    def _ranks(self, name: str, labels: set[str]) -> dict[str, float]:
        header = self.column(name)
        column = self.frame[header]
        known = {label: code for code, label in self.labels.values.get(header, {}).items()}
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels = cells.as_text(pd.Series(column.cat.categories))
            known = {level: position for position, level in enumerate(levels)}
        listed = pd.Series(sorted(labels), dtype="str")
        numbers = pd.to_numeric(listed.str.replace(",", "."), errors="coerce")
        return {label: known.get(label, rank) for label, rank in zip(listed, numbers, strict=True)}

    def _value_labels(self, header: str) -> dict[str, str]:
        labels = self.labels.values.get(header, {})
        return {str(code): label.strip() for code, label in labels.items() if label.strip()}

    def require_intact_text(self) -> None:
        """For callers that write the table back: refuse it if any letter was lost in reading."""
        if self.delimiter:
            for position, header in enumerate(self.frame.columns):
                if cells.UNDECODED in header:
                    raise InputError(f"{self.name}: the header {header!r} {cells.NOT_UTF8}.")
                self._refuse_undecoded(self.frame.iloc[:, position], header)

    def _refuse_undecoded(self, values: pd.Series, header: str) -> None:
        lost = values.str.contains(cells.UNDECODED, regex=False, na=False)
        self.refuse(lost.to_numpy(bool), header, cells.NOT_UTF8)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        return cells.decimal_marks(self.frame, self.delimiter)

    def _numbers(self, name: str, missing: Codes, required: bool, not_a_number: str) -> Floats:
        header = self.column(name)
        column = self.frame[header]
        words = [code.strip() for code in missing if isinstance(code, str)]
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(np.float64, na_value=np.nan)
        else:
            parsed = cells.parse_numbers(column, words, self._decimal_marks)
            self.refuse(parsed.unreadable, name, not_a_number)
            self.refuse(parsed.ambiguous, name, cells.AMBIGUOUS)
            values = parsed.values
        labelled = [k for k, label in self.labels.values.get(header, {}).items() if label in words]
        codes = pd.to_numeric(pd.Series([*missing, *labelled], dtype=object), errors="coerce")
        # A code such as -99.9 is stored inexactly in a single-precision column.
        stored = np.float32 if column.dtype == np.float32 else np.float64
        values = np.where(np.isin(values, codes.to_numpy(stored)), np.nan, values)
        self.refuse(np.isinf(values), name, "is not a finite number")
        if required:
            self.refuse(
                np.isnan(values),
                name,
                "stands where a value is needed; fill it in or delete the row",
            )
        return values

    def _whole(self, name: str, values: Floats) -> Ints:
        self.refuse((values % 1 != 0) | (np.abs(values) > 2**53), name, "is not a whole number")
        return values.astype(np.int64)
