"""One column of a feature matrix: what it is, and how it is computed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from doe_dask.arrays import Floats
from doe_dask.features.world import Pairs

LAST_YEAR_OF_WAR = 1945
# Added to a share before its logarithm is taken. Above this, microstates would all look alike.
LEAST_SHARE = 1e-5


@dataclass(frozen=True)
class Term:
    """`side` says what the column varies with inside a year: "a", "b", "pair" or nothing."""

    operation: str
    variable: str = ""
    side: str = ""
    degree: int = 0  # the level of an indicator, or the power of a trend
    times_year: bool = False
    sign: int = 0  # 1 if more of the column can only help A to win, and -1 if it can only help B

    @property
    def role(self) -> str:
        """The letter by which a learner knows a side's column ("a", "b") or the year ("y")."""
        if self.side in ("a", "b") and not self.times_year:
            return self.side
        return "y" if self.operation == "year" else "-"


def describe_columns(terms: Sequence[Term]) -> dict[str, object]:
    """The settings through which a learner may ask what its columns are."""
    position = {term: j for j, term in enumerate(terms)}
    of_b = {j: replace(t, side="b", sign=-t.sign) for t, j in position.items() if t.side == "a"}
    return {
        "roles": "".join(term.role for term in terms) or "-",
        "signs": "".join("-0+"[term.sign + 1] for term in terms) or "0",
        "twins": [
            [j, position[twin]] for j, twin in of_b.items() if twin.sign and twin in position
        ],
    }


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
        case "log_share":
            share = _fraction(pairs.amount(variable, side), pairs.total(variable), 0.0)
            return np.log(share + LEAST_SHARE)
        case "difference":
            return pairs.value(variable, "a") - pairs.value(variable, "b")
        case "ratio":
            of_a = pairs.amount(variable, "a")
            return _fraction(of_a, of_a + pairs.amount(variable, "b"), 0.5)
        case "log_ratio":
            of_a = pairs.value(variable, "a")
            return of_a - np.logaddexp(of_a, pairs.value(variable, "b"))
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
