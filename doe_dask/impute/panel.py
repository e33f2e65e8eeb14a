"""What an imputer sees."""

from dataclasses import dataclass

from doe_dask.arrays import Floats, Ints
from doe_dask.data.study import Variable


@dataclass(frozen=True)
class Panel:
    """
    A row a state-year, sorted by year and ccode, and a column a variable, already transformed.

    The columns are the six components (asinh scale, never negative), log CINC, and then any
    country covariates. Gaps are NaN.
    """

    ccode: Ints
    year: Ints
    values: Floats
    variables: tuple[Variable, ...]
