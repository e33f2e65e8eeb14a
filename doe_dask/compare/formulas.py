"""
R's model formulas, with its arithmetic and logic on columns.

Expressions are interpreted here, and never executed. formulaic does the algebra of terms, and sees
only placeholders.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import accumulate
from math import prod
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import InputError, counted, nearest
from doe_dask.scores.sides import MAX_LAG, Term

Columns = Callable[[str, bool], Any]  # a column's floats, or its categories if it has or must

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_NAME = r"[^\W\d][\w.]*|`[^`]+`"
_TOKEN = re.compile(
    rf"""\s*({_NUMBER}|{_NAME}|"[^"]*"|'[^']*'|[<>=!]=|\*\*|[-+*/^:()~|&!<>,])|\s*(\S)"""
)
_AS_PYTHON = {"^": "**", "&": "and", "|": "or", "!": "not", "TRUE": "1", "FALSE": "0"}
_MAX_TOKENS = 2_000
_MAX_COLUMNS = 2_000
_MAX_CELLS = 250_000_000
_MAX_CROSSED = 2_000
_MAX_DEPTH = 30
_TERM_SIGNS = ("+", "-", "*", "/", ":", "(", ")", "0", "1")

_ARITHMETIC: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: lambda x: _unless_missing(x == 0, x),
}
_COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
FUNCTIONS: dict[str, Any] = {
    "I": lambda x: x,
    "abs": lambda x: np.abs(x),
    "asinh": lambda x: np.arcsinh(x),
    "exp": lambda x: np.exp(x),
    "ifelse": lambda test, yes, no: _unless_missing(np.where(test != 0, yes, no), test),
    "log": lambda x, base=math.e: np.log(x) / np.log(base),
    "log10": lambda x: np.log10(x),
    "log1p": lambda x: np.log1p(x),
    "log2": lambda x: np.log2(x),
    "pmax": lambda x, y, *more: reduce(np.maximum, (x, y, *more)),
    "pmin": lambda x, y, *more: reduce(np.minimum, (x, y, *more)),
    "sqrt": lambda x: np.sqrt(x),
}
FACTORS = ("factor", "as.factor")
SHIFTS = {"lag": 1, "lead": -1}


def tokens(text: str) -> list[str]:
    found = _TOKEN.findall(text)
    if strange := [other for _, other in found if other]:
        raise InputError(
            f"Cannot read {strange[0]!r} in {text!r}. Functions take no named arguments, equality "
            "is ==, and a column with an unusual name goes in `backticks`."
        )
    if len(found) > _MAX_TOKENS:
        raise InputError(f"A formula may have {_MAX_TOKENS:,} names and signs at most.")
    return [token for token, _ in found]


def is_name(token: str) -> bool:
    return bool(re.fullmatch(_NAME, token)) and token not in _AS_PYTHON


def _unless_missing(result: Any, *inputs: Any) -> Any:
    return np.where(reduce(np.logical_or, map(pd.isna, inputs)), np.nan, result)


def _either(x: Any, y: Any) -> Any:
    return np.where((np.abs(x) > 0) | (np.abs(y) > 0), 1.0, _unless_missing(0.0, x, y))


def _both(x: Any, y: Any) -> Any:
    return np.where((x == 0) | (y == 0), 0.0, _unless_missing(1.0, x, y))


@dataclass(frozen=True)
class Expression:
    """In `tree`, the name n3 stands for `words[3]`, so that any header or text can be used."""

    words: tuple[str, ...]
    tree: ast.expr = field(compare=False)

    @classmethod
    def parse(cls, words: list[str]) -> "Expression":
        python = [
            f"n{at}" if is_name(word) or word[0] in "\"'" else _AS_PYTHON.get(word, word)
            for at, word in enumerate(words)
        ]
        try:
            return cls(tuple(words), ast.parse(" ".join(python), mode="eval").body)
        except (SyntaxError, RecursionError, MemoryError):
            raise InputError(f"Cannot read the expression {' '.join(words)!r}.") from None

    def __str__(self) -> str:
        return "".join(self.words)

    @cached_property
    def _shifts(self) -> dict[int, int]:
        """For each word inside lag() or lead(), the years by which it is taken back."""
        shifts: dict[int, int] = {}
        for node in ast.walk(self.tree):
            match node:
                case ast.Call(func=ast.Name() as name) if (word := self._word(name)) in SHIFTS:
                    match node.args:
                        case [inside]:
                            years = 1
                        case [inside, ast.Constant(value=int() as years)] if years <= MAX_LAG:
                            pass
                        case _:
                            raise self._wrong(f"write {word}(x, K), for K of 0 to {MAX_LAG} years")
                    for at in (int(n.id[1:]) for n in ast.walk(inside) if isinstance(n, ast.Name)):
                        shifts[at] = shifts.get(at, 0) + SHIFTS[word] * years
        return shifts

    def _column(self, at: int) -> str:
        """In lag(x, 5), x stands for the column x_lag5."""
        name, shift = Term.parse(self.words[at].strip("`"))
        return str(Term(name, shift + self._shifts.get(at, 0)))

    @cached_property
    def _columns(self) -> dict[int, str]:
        following = enumerate(zip(self.words, [*self.words[1:], ""], strict=True))
        return {at: self._column(at) for at, (w, after) in following if is_name(w) and after != "("}

    @property
    def names(self) -> list[str]:
        """The columns that it uses."""
        return list(self._columns.values())

    @property
    def shifted(self) -> list[str]:
        """The names that stand inside lag() or lead(), as they are written."""
        return [self.words[at].strip("`") for at in self._columns if at in self._shifts]

    @property
    def jumps_with(self) -> set[str]:
        """The columns that it tests or cuts into categories, and so has no slope in."""
        tested: list[ast.expr] = []
        for node in ast.walk(self.tree):
            match node:
                case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                    tested.append(node)
                case ast.Call(func=ast.Name() as name) if self._word(name) in ("ifelse", *FACTORS):
                    tested += node.args[:1]
        inside = (node for test in tested for node in ast.walk(test) if isinstance(node, ast.Name))
        return {self._column(int(node.id[1:])) for node in inside} & set(self.names)

    def evaluate(self, columns: Columns) -> Any:
        """Floats with NaN in gaps, or a pandas Categorical."""
        if not self.names:
            raise self._wrong("it uses no column")
        try:
            with np.errstate(all="ignore"):
                return self._value(self.tree, columns)
        except RecursionError:
            raise self._wrong("it is nested too deeply") from None

    def _wrong(self, problem: str) -> InputError:
        return InputError(f"Cannot compute {self}: {problem}.")

    def _word(self, node: ast.Name) -> str:
        return self.words[int(node.id[1:])]

    def _value(self, node: ast.expr, columns: Columns, as_factor: bool = False) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return np.float64(str(number))
            case ast.Name():
                word, name = self._word(node), self._columns.get(int(node.id[1:]))
                return columns(name, as_factor) if name else word[1:-1]
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](*self._numbers([node.left, node.right], columns))
            case ast.UnaryOp(op=op) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](*self._numbers([node.operand], columns))
            case ast.BoolOp(op=op):
                join = _both if isinstance(op, ast.And) else _either
                return reduce(join, self._numbers(node.values, columns))
            case ast.Compare(ops=[comparison], comparators=[right]):
                return self._compare(_COMPARISONS[type(comparison)], node.left, right, columns)
            case ast.Call(func=ast.Name() as function):
                return self._call(self._word(function), node.args, columns)
        raise self._wrong("it is not arithmetic, a single comparison or a known function")

    def _numbers(self, nodes: list[ast.expr], columns: Columns) -> list[Any]:
        values = [self._value(node, columns) for node in nodes]
        if any(isinstance(value, str | pd.Categorical) for value in values):
            raise self._wrong('text and categories can only be compared, as in x == "a"')
        return values

    def _compare(self, compare: Any, left: ast.expr, right: ast.expr, columns: Columns) -> Any:
        text = self._value(right, columns)
        if not isinstance(text, str) or compare not in (operator.eq, operator.ne):
            x, y = self._numbers([left, right], columns)
            return _unless_missing(compare(x, y), x, y)
        values = self._value(left, columns, as_factor=True)
        if not isinstance(values, pd.Categorical) or text not in values.categories:
            raise self._wrong(f"no row has the value {text!r}")
        return _unless_missing(compare(values, text), values)

    def _call(self, name: str, arguments: list[ast.expr], columns: Columns) -> Any:
        if name in FACTORS and len(arguments) == 1:
            return as_categories(self._value(arguments[0], columns, as_factor=True))
        if name in SHIFTS:
            return self._value(arguments[0], columns)
        if name not in (allowed := [*FUNCTIONS, *FACTORS, *SHIFTS]):
            hint = nearest(name, allowed, otherwise="Make it a column of the table.")
            raise InputError(f"{name}() is not among the functions {', '.join(allowed)}. {hint}")
        try:
            return FUNCTIONS[name](*self._numbers(arguments, columns))
        except (TypeError, KeyError):
            given = counted(len(arguments), "argument")
            raise self._wrong(f"{name}() does not take {given}") from None


def as_categories(values: Any) -> pd.Categorical:
    """Numbers become categories in their own order."""
    if isinstance(values, pd.Categorical):
        return values
    numbers = pd.Categorical(values, ordered=True)
    return numbers.rename_categories(
        [repr(float(n)).removesuffix(".0") for n in numbers.categories]
    )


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
