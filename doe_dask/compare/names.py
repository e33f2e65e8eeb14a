"""What the names in a formula stand for: the table's columns and the run's scores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats
from doe_dask.common.messages import InputError, nearest
from doe_dask.compare.formulas import Expression
from doe_dask.data.tables import Table, cells
from doe_dask.scores.lookup import Lookup
from doe_dask.scores.sides import CAPABILITIES, STRENGTHS, Term, is_drawn, score_columns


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


class Variables:
    """
    A name is the run's if it is that of a score, a strength or a measure of CINC, at any lag or
    lead. But a table's own strengths and CINC scores come first.
    """

    def __init__(self, table: Table, lookup: Lookup, expressions: Sequence[Expression]) -> None:
        self.table, self._read = table, dict[tuple[str, bool], Any]()
        self.offered = [column.name for column in score_columns(lookup.run.manifest.outcomes)]
        known = {*self.offered, *STRENGTHS, *CAPABILITIES}
        shifted = [name for expression in expressions for name in expression.shifted]
        for name in shifted:
            if Term.parse(name).name not in known:
                raise InputError(
                    f"lag() and lead() take the run's scores, strengths and CINC, and {name!r} is "
                    "none of them. Make its lag a column of the table."
                )
        named = [name for expression in expressions for name in expression.names]
        terms = {
            term
            for term in map(Term.parse, [*named, *filter(table.find, shifted)])
            if term.name in self.offered
            or (term.name in known and (not table.find(str(term)) or term.name in shifted))
        }
        if lookup.run.archived and (cinc := sorted(t for t in terms if t.name in CAPABILITIES)):
            raise InputError(
                f"{lookup.run.store} is an archive, which has no CINC for "
                f"{', '.join(map(str, cinc))}. Give the run folder, or use columns of your own."
            )
        self.lookup = replace(lookup, shifts=sorted({term.shift for term in terms}) or [0])
        # Marginal effects move the scores together, so they need them all.
        self._names = [*self.offered, *{term.name for term in terms}.difference(self.offered)]
        self.all_scores = self.lookup.values(self._names)
        self.scores = {str(term): self.all_scores[str(term)] for term in sorted(terms)}
        for name in filter(table.find, self.scores):
            differs = np.abs(table.numbers(name) - self.scores[name]) > 1e-6
            problem = "is not this run's value of that name; rename or drop the column"
            table.refuse(differs, name, problem)

    def _ours(self, values: dict[str, Floats], rows: Bools) -> dict[str, Floats]:
        ours = (n for n in values if n in self.scores or Term.parse(n).name in self.offered)
        return {name: values[name][rows] for name in ours}

    def draw(self, number: int, rows: Bools) -> dict[str, Floats]:
        return self._ours(self.lookup.values(list(filter(is_drawn, self._names)), number), rows)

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
                self.scores[name] if name in self.scores else self._from_table(name, as_factor)
            )
        return self._read[name, as_factor]

    def behind(self, terms: Iterable[Evaluated], rows: Bools) -> ColumnValues:
        """The columns that these terms read, and all the scores, on these rows."""
        found = ColumnValues(self._ours(self.all_scores, rows), {})
        for name, as_factor in {reading for term in terms for reading in term.readings}:
            values = self.column(name, as_factor)
            form: Any = found.categories if isinstance(values, pd.Categorical) else found.numbers
            form[name] = values[rows]
        return found

    def _from_table(self, name: str, as_factor: bool) -> Any:
        if not self.table.find(name) and name.startswith(("pr_", "log_pr_")):
            raise InputError(f"There is no score {name!r}. {nearest(name, self.offered)}")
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
