"""What the names in a formula stand for: the table's columns and the run's scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.arrays import Bools
from doe_dask.compare.expressions import Expression
from doe_dask.data.tables import Table, cells
from doe_dask.errors import InputError
from doe_dask.wording import nearest


@dataclass(frozen=True)
class Evaluated:
    expression: Expression
    values: Any
    missing: Bools  # for want of an input
    undefined: Bools  # though every input is there, as in log(0)


class Variables:
    def __init__(self, table: Table, scores: pd.DataFrame) -> None:
        self.table, self.scores = table, scores
        self._read: dict[tuple[str, bool], Any] = {}

    def evaluate(self, expression: Expression) -> Evaluated:
        lacking = np.zeros(len(self.table), bool)

        def column(name: str, as_factor: bool) -> Any:
            values = self.column(name, as_factor)
            lacking[pd.isna(values)] = True
            return values

        values = expression.evaluate(column)
        missing = pd.isna(values) & lacking
        valid = ~pd.isna(values) if isinstance(values, pd.Categorical) else np.isfinite(values)
        return Evaluated(expression, values, missing, ~valid & ~missing)

    def column(self, name: str, as_factor: bool) -> Any:
        if (name, as_factor) not in self._read:
            read = self._score(name) if name in self.scores else self._own(name, as_factor)
            self._read[name, as_factor] = read
        return self._read[name, as_factor]

    def _score(self, name: str) -> Any:
        values = self.scores[name].to_numpy(np.float64, na_value=np.nan)
        if self.table.find(name):
            differs = np.abs(self.table.numbers(name) - values) > 1e-6
            problem = "is not this run's value of that name; rename or drop the column"
            self.table.refuse(differs, name, problem)
        return values

    def _own(self, name: str, as_factor: bool) -> Any:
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
