"""What the names in a formula stand for: the table's columns and the run's scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats
from doe_dask.common.messages import InputError, nearest
from doe_dask.compare.expressions import Expression
from doe_dask.data.tables import Table, cells


@dataclass(frozen=True)
class ColumnValues:
    """The columns behind a model's terms. One in `x + factor(x)` is here in both forms."""

    numbers: dict[str, Floats]
    categories: dict[str, pd.Categorical]

    def __call__(self, name: str, as_factor: bool) -> Any:
        if name in self.categories and (as_factor or name not in self.numbers):
            return self.categories[name]
        return self.numbers[name]

    def with_numbers(self, numbers: dict[str, Floats]) -> "ColumnValues":
        return ColumnValues(self.numbers | numbers, self.categories)

    def like_row(self, name: str, row: int) -> "ColumnValues":
        """With that row's value of the column in every row."""
        numbers, categories = (
            form | {name: form[name][np.full(len(form[name]), row)]} if name in form else form
            for form in cast(list[dict[str, Any]], [self.numbers, self.categories])
        )
        return ColumnValues(numbers, categories)

    def replaced_from(self, other: "ColumnValues") -> set[str]:
        names = self.numbers.keys() | self.categories.keys()
        return {name for name in names if self(name, False) is not other(name, False)}


@dataclass(frozen=True)
class Evaluated:
    expression: Expression
    values: Any
    missing: Bools  # for want of an input
    undefined: Bools  # though every input is there, as in log(0)
    readings: set[tuple[str, bool]]  # each column that it read, and whether as a factor


def score_values(scores: pd.DataFrame, rows: Bools) -> dict[str, Floats]:
    return {str(name): column.to_numpy(np.float64)[rows] for name, column in scores.items()}


class Variables:
    def __init__(self, table: Table, scores: pd.DataFrame) -> None:
        self.table, self.scores = table, scores
        self._read: dict[tuple[str, bool], Any] = {}

    def evaluate(self, expression: Expression) -> Evaluated:
        lacking, readings = np.zeros(len(self.table), bool), set()

        def column(name: str, as_factor: bool) -> Any:
            values = self.column(name, as_factor)
            lacking[pd.isna(values)] = True
            readings.add((name, as_factor))
            return values

        values = expression.evaluate(column)
        missing = pd.isna(values) & lacking
        valid = ~pd.isna(values) if isinstance(values, pd.Categorical) else np.isfinite(values)
        return Evaluated(expression, values, missing, ~valid & ~missing, readings)

    def column(self, name: str, as_factor: bool) -> Any:
        if (name, as_factor) not in self._read:
            self._read[name, as_factor] = (
                self._score(name) if name in self.scores else self._from_table(name, as_factor)
            )
        return self._read[name, as_factor]

    def behind(self, terms: Iterable[Evaluated], rows: Bools) -> ColumnValues:
        """The columns that these terms read, and all the scores, on these rows."""
        found = ColumnValues(score_values(self.scores, rows), {})
        for name, as_factor in {reading for term in terms for reading in term.readings}:
            values = self.column(name, as_factor)
            form: Any = found.categories if isinstance(values, pd.Categorical) else found.numbers
            form[name] = values[rows]
        return found

    def _score(self, name: str) -> Any:
        values = self.scores[name].to_numpy(np.float64, na_value=np.nan)
        if self.table.find(name):
            differs = np.abs(self.table.numbers(name) - values) > 1e-6
            problem = "is not this run's value of that name; rename or drop the column"
            self.table.refuse(differs, name, problem)
        return values

    def _from_table(self, name: str, as_factor: bool) -> Any:
        if not self.table.find(name) and name.startswith(("pr_", "log_pr_")):
            raise InputError(f"There is no score {name!r}. {nearest(name, self.scores.columns)}")
        column = self.table.frame[self.table.column(name)]
        if as_factor or isinstance(column.dtype, pd.CategoricalDtype):
            return self._categories(name)
        try:
            return self.table.numbers(name)
        except InputError:
            # A column of numbers with a slip in it must not pass for categories.
            if cells.as_text(column).str.fullmatch(r"[-+\d.,eE ]*\d").any():
                raise
            return self._categories(name)

    def _categories(self, name: str) -> pd.Categorical:
        text = self.table.text(name)
        levels = self.table.in_order(name, text.dropna().unique())
        return pd.Categorical(text, levels, ordered=self.table.has_order(name, levels))
