"""From a feature set, as a job declares it, to its terms, and from those to a feature matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import InputError, nearest
from doe_dask.data.study import COMPONENTS, Study, Variable
from doe_dask.features.world import CAPABILITIES, CINC, Pairs
from doe_dask.job.schema import FeatureSet, Job

LAST_YEAR_OF_WAR = 1945
# Added to a share before its logarithm is taken. Above this, microstates would all look alike.
LEAST_SHARE = 1e-5
_COMPONENTS = FeatureSet(columns=["capabilities", "covariates"])
_SHARES = FeatureSet(shares=["capabilities"], columns=["covariates"])
_WITH_YEAR = {"year": True}
_BY_YEAR = {"year": True, "year_interactions": True}

BUILT_IN = {
    "constant": FeatureSet(),
    "capability_ratio": FeatureSet(capability_ratio=True),
    "year": FeatureSet(year=True),
    "trend": FeatureSet(trend=True),
    "components": _COMPONENTS,
    "components_year": _COMPONENTS.model_copy(update=_WITH_YEAR),
    "components_by_year": _COMPONENTS.model_copy(update=_BY_YEAR),
    "shares": _SHARES,
    "shares_year": _SHARES.model_copy(update=_WITH_YEAR),
    "shares_by_year": _SHARES.model_copy(update=_BY_YEAR),
    "log_shares_year": FeatureSet(log_shares=["capabilities"], columns=["covariates"], year=True),
    "cinc_year": FeatureSet(columns=["cinc"], year=True),
}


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
    if (whole > 0).all():
        return part / whole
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


def design_matrix(terms: Sequence[Term], pairs: Pairs, order: Literal["C", "F"] = "C") -> Floats:
    """Shape (pairs, terms). No terms give one column of zeros, since estimators need a column."""
    matrix = np.zeros((len(pairs), max(len(terms), 1)), order=order)
    for j, term in enumerate(terms if len(pairs) else ()):
        matrix[:, j] = (
            _column(term, pairs) * pairs.year if term.times_year else _column(term, pairs)
        )
    return matrix


def variable_groups(study: Study) -> dict[str, list[Variable]]:
    """Every name a job may list, and the variables it stands for."""
    covariates = [*study.country_covariates, *(dyadic.variable for dyadic in study.dyad_covariates)]
    singles = {variable.name: [variable] for variable in (*CAPABILITIES, CINC, *covariates)}
    return {**singles, "capabilities": list(CAPABILITIES), "covariates": covariates}


def named_variables(names: list[str], study: Study, where: str) -> list[Variable]:
    groups = variable_groups(study)
    for name in names:
        if name not in groups:
            raise InputError(f"{where}: there is no variable '{name}'. {nearest(name, groups)}")
    return list(dict.fromkeys(variable for name in names for variable in groups[name]))


def _value_terms(variable: Variable, side: str) -> list[Term]:
    if variable.kind == "categorical":
        return [Term("level", variable.name, side, k) for k in range(len(variable.levels))]
    return [Term("value", variable.name, side)]


def _state_numbers(names: list[str], study: Study, where: str, *, amounts: bool) -> list[str]:
    """The names, once each is known to be a state's number and, for `amounts`, not negative."""
    variables = named_variables(names, study, where)
    for variable in variables:
        if variable.name not in study.panel or variable.kind == "categorical":
            raise InputError(
                f"{where}: '{variable.name}' is not a number that each state has. "
                "List it under 'columns' instead."
            )
        if amounts and (study.panel[variable.name] < 0).any():
            raise InputError(
                f"{where}: '{variable.name}' has negative values, so it has no shares or ratios. "
                "List it under 'columns' or 'differences' instead."
            )
    return [variable.name for variable in variables]


def _require_totals(names: list[str], study: Study, where: str) -> None:
    year = study.panel["year"]
    used = study.panel[year.between(*study.scoring_years) | year.isin(study.events["year"])]
    for name in names:
        observed = used.groupby("year")[name].count()
        if (observed == 0).any():
            remedy = "Fill it in" if name in COMPONENTS else "List it under 'columns'"
            raise InputError(
                f"{where}: no state has a value of '{name}' in {observed.idxmin()}, so that year "
                f"has no total to take shares of. {remedy}, or leave the year out with "
                "data.years and scoring.years."
            )


def variable_signs(job: Job) -> dict[str, int]:
    """1 for what can only help the side that has it, and -1 for what can only hurt it."""
    declared = {
        name: column.sign
        for table in job.covariates.values()
        for name, column in table.columns.items()
        if column.sign
    }
    return {variable.name: 1 for variable in (*CAPABILITIES, CINC)} | declared


def _signed(term: Term, signs: Mapping[str, int]) -> Term:
    sign = 0 if term.operation == "level" else signs.get(term.variable, 0)
    return replace(term, sign=-sign if term.side == "b" else sign)


def resolve_terms(
    name: str, declared: FeatureSet, study: Study, signs: Mapping[str, int]
) -> tuple[Term, ...]:
    """A's columns, B's, those of the pair, and then time."""
    where = f"features.{name}"
    columns = named_variables(declared.columns, study, f"{where}.columns")
    shares = _state_numbers(declared.shares, study, f"{where}.shares", amounts=True)
    log_shares = _state_numbers(declared.log_shares, study, f"{where}.log_shares", amounts=True)
    ratios = _state_numbers(declared.ratios, study, f"{where}.ratios", amounts=True)
    differences = _state_numbers(declared.differences, study, f"{where}.differences", amounts=False)
    _require_totals(shares, study, f"{where}.shares")
    _require_totals(log_shares, study, f"{where}.log_shares")

    terms = []
    for side in sorted(set(declared.sides)):
        terms += [t for v in columns if v.name in study.panel for t in _value_terms(v, side)]
        terms += [Term("share", variable, side) for variable in shares]
        terms += [Term("log_share", variable, side) for variable in log_shares]
    terms += [t for v in columns if v.name not in study.panel for t in _value_terms(v, "pair")]
    terms += [Term("difference", variable, "pair") for variable in differences]
    terms += [Term("ratio", variable, "pair") for variable in ratios]
    if declared.capability_ratio:
        terms.append(Term("log_ratio", CINC.name, "pair"))
    if declared.year_interactions:
        terms += [replace(term, times_year=True) for term in terms]
    if declared.trend:
        terms += [Term("trend", degree=power) for power in (1, 2, 3)]
        terms += [Term("postwar_trend", degree=power) for power in (0, 1, 2, 3)]
    if declared.year or declared.year_interactions:
        terms.append(Term("year"))
    return tuple(_signed(term, signs) for term in terms)
