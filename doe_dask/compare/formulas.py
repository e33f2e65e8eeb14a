"""R's model formulas. formulaic does the algebra of terms, and sees only placeholders."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import InputError
from doe_dask.compare.expressions import Expression, is_name, tokens

_MAX_COLUMNS = 2_000
_MAX_CELLS = 250_000_000
_MAX_CROSSED = 2_000
_MAX_DEPTH = 30
_TERM_SIGNS = ("+", "-", "*", "/", ":", "(", ")", "0", "1")


@dataclass(frozen=True)
class Regressor:
    """A column of a design: a product of numbers, and of dummies for one level of a factor."""

    parts: tuple[tuple[Expression, str | None], ...]  # none for the intercept

    def __str__(self) -> str:
        names = [f"{part}" if level is None else f"{part}[{level}]" for part, level in self.parts]
        return ":".join(names) or "(Intercept)"

    def column(self, values: Mapping[Expression, Any], rows: int) -> Floats:
        product = np.ones(rows)
        for part, level in self.parts:
            product *= values[part] if level is None else values[part] == level
        return product


INTERCEPT = Regressor(())


@dataclass(frozen=True)
class Equation:
    """The right side of a formula. In `terms`, _v3_ stands for `factors[3]`."""

    terms: Any
    factors: list[Expression]

    @classmethod
    def parse(cls, words: list[str]) -> "Equation":
        pieces: list[str] = []
        factors: dict[str, Expression] = {}
        at, shown = 0, " ".join(words)
        while at < len(words):
            length, word = 1, words[at]
            if is_name(word):
                if words[at + 1 : at + 2] == ["("]:
                    length = 2 + _depths(words[at + 1 :]).index(0)
                factor = Expression.parse(words[at : at + length])
                factors.setdefault(str(factor), factor)
                word = f"_v{list(factors).index(str(factor))}_"
            elif word in ("^", "**") and pieces[-1:] == [")"] and words[at + 1 : at + 2] == ["2"]:
                length, word = 2, "^ 2"
            elif word not in _TERM_SIGNS:
                raise InputError(
                    f"{word!r} cannot stand among the terms of {shown!r}. "
                    "Put arithmetic inside I(), as in I(x^2) or I(x > 0)."
                )
            pieces.append(word)
            at += length
        if _most_terms(pieces) > _MAX_CROSSED:
            raise InputError(f"{shown!r} crosses too many terms.")
        try:
            return cls(formulaic.Formula(" ".join(pieces)), list(factors.values()))
        except FormulaicError:
            raise InputError(f"Cannot read the terms {shown!r}; look for a missing +.") from None

    def regressors(self, values: Mapping[Expression, Any], rows: int) -> list[Regressor]:
        """The design's columns, given the value of each factor."""
        factors = {f"_v{at}_": factor for at, factor in enumerate(self.factors)}
        levels = {
            name: values[factor].categories
            for name, factor in factors.items()
            if isinstance(values[factor], pd.Categorical)
        }
        self._check_size({name: len(labels) for name, labels in levels.items()}, rows)
        # One row, with numbers for levels, is enough to learn which columns R would make.
        row = {name: [0.0] for name in factors} | {
            name: pd.Categorical([0], range(len(labels))) for name, labels in levels.items()
        }
        matrix = self.terms.get_model_matrix(pd.DataFrame(row, [0]), output="numpy", context={})
        return [
            Regressor(
                tuple(
                    (factors[name], levels[name][int(code)] if code else None)
                    for name, code in re.findall(r"(_v\d+_)(?:\[(?:T\.)?(\d+)\])?", column)
                )
            )
            for column in matrix.model_spec.column_names
        ]

    def _check_size(self, levels: dict[str, int], rows: int) -> None:
        width = sum(prod(levels.get(f.expr, 1) for f in term.factors) for term in self.terms)
        if width > _MAX_COLUMNS or width * rows > _MAX_CELLS:
            raise InputError(
                f"The model has about {width:,} columns on {rows:,} rows, above the limit of "
                f"{_MAX_COLUMNS:,} columns or {_MAX_CELLS:,} cells. Use factors with fewer levels."
            )


@dataclass(frozen=True)
class Formula:
    """`y ~ x | z`: the outcome, the mean equation and, if given, the variance equation."""

    outcome: Expression
    equations: list[Equation]

    @classmethod
    def parse(cls, text: str) -> "Formula":
        words = tokens(text)
        depths = _depths(words)
        if words and (depths[-1] or min(depths) < 0):
            raise InputError(f"The parentheses of {text!r} do not match.")
        if max(depths, default=0) > _MAX_DEPTH:
            raise InputError(f"A formula may nest parentheses {_MAX_DEPTH} deep at most.")
        sides = _split(words, "~")
        parts = _split(sides[-1], "|")
        if len(sides) != 2 or len(parts) > 2 or not all([*sides, *parts]):
            raise InputError(f"{text!r} is not a formula such as 'y ~ x1 + x2' or 'y ~ x | z'.")
        return cls(Expression.parse(sides[0]), [Equation.parse(part) for part in parts])

    @property
    def expressions(self) -> list[Expression]:
        return [self.outcome, *(factor for part in self.equations for factor in part.factors)]


def _depths(words: list[str]) -> list[int]:
    return list(accumulate((word == "(") - (word == ")") for word in words))


def _split(words: list[str], sign: str) -> list[list[str]]:
    """At each `sign` outside parentheses."""
    depths = _depths(words)
    cuts = [at for at, word in enumerate(words) if word == sign and not depths[at]]
    return [words[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(words)], strict=True)]


def _most_terms(pieces: list[str]) -> int:
    """A bound on the terms after expansion, which grow twofold with every *."""
    if pieces[-1:] == ["^ 2"] and all(_depths(pieces[:-1])[:-1]):
        return _most_terms(pieces[:-1]) ** 2
    for signs, join in (("+-", sum), ("*/", lambda n: prod(k + 1 for k in n)), (":", prod)):
        for sign in signs:
            if len(parts := _split(pieces, sign)) > 1:
                return join([_most_terms(part) for part in parts])
    return _most_terms(pieces[1:-1]) if pieces[:1] == ["("] else 1
