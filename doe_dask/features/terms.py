"""One column of a feature matrix: what it is, and how it is computed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from doe_dask.arrays import Floats
from doe_dask.features.world import Pairs

LAST_YEAR_OF_WAR = 1945


@dataclass(frozen=True)
class Term:
    """`side` says what the column varies with inside a year: "a", "b", "pair" or nothing."""

    operation: str
    variable: str = ""
    side: str = ""
    degree: int = 0  # the level of an indicator, or the power of a trend
    times_year: bool = False

    @property
    def role(self) -> str:
        """The letter by which a learner knows a side's column ("a", "b") or the year ("y")."""
        if self.side in ("a", "b") and not self.times_year:
            return self.side
        return "y" if self.operation == "year" else "-"


def _fraction(part: Floats, whole: Floats, if_none: float) -> Floats:
    return np.divide(part, whole, out=np.full(len(part), if_none), where=whole > 0)


def _column(term: Term, pairs: Pairs) -> Floats:
    variable, side = term.variable, term.side
    match term.operation:
        case "value":
            return pairs.value(variable, side)
        case "level":
            return (pairs.value(variable, side) == term.degree).astype(float)
        case "share":
            return _fraction(pairs.amount(variable, side), pairs.total(variable), 0.0)
        case "difference":
            return pairs.value(variable, "a") - pairs.value(variable, "b")
        case "ratio":
            own = pairs.amount(variable, "a")
            return _fraction(own, own + pairs.amount(variable, "b"), 0.5)
        case "log_ratio":
            own = pairs.value(variable, "a")
            return own - np.logaddexp(own, pairs.value(variable, "b"))
        case "year":
            return pairs.year.astype(float)
        case "trend":
            return ((pairs.year - LAST_YEAR_OF_WAR) / 100) ** term.degree
        case "postwar_trend":
            centuries = (pairs.year - LAST_YEAR_OF_WAR) / 100
            return (centuries > 0) * centuries**term.degree
    raise ValueError(f"unknown term {term}")


def design_matrix(terms: Sequence[Term], pairs: Pairs) -> Floats:
    """Shape (pairs, terms). No terms give one column of zeros, since estimators need a column."""
    matrix = np.zeros((len(pairs), max(len(terms), 1)))
    for j, term in enumerate(terms):
        matrix[:, j] = _column(term, pairs) * (pairs.year if term.times_year else 1)
    return matrix
