"""
The records that a run folder holds, apart from the classes that use them.

These names and fields are the folder's format. A class may gain a field with a default, which
older folders then get. Any other change needs a new format and a migration.
"""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Record(NamedTuple):
    module: str  # of the class that it is loaded into
    fields: str


# The only classes, learners apart, that loading builds.
RECORDS = {
    "DyadColumn": Record(
        "data.study",
        "variable directed keys values absent first_year last_year carry_forward layout",
    ),
    "Outcomes": Record("data.study", "classes ordered mirror"),
    "Variable": Record("data.study", "name kind transform levels"),
    "DyadImputer": Record(
        "impute.dyads", "seed scale ccodes typical_states slopes starts donor_scores donor_values"
    ),
    "Panel": Record("impute.panel", "ccode year values variables"),
    "Scale": Record("features.scales", "variable theta"),
    "Scales": Record("features.scales", "states dyads"),
    "Support": Record("features.support", "a b scale radius dyads"),
    "Term": Record("features.terms", "operation variable side degree times_year sign"),
    "World": Record(
        "features.world",
        "scales ccode year gaps draws totals first_year dyad_columns dyad_imputers projected",
    ),
    "Member": Record(
        "ensemble.model", "candidate features imputation weight learner stage fitted_to_stage fold"
    ),
    "Model": Record("ensemble.model", "outcomes terms members support world dyads folds"),
    "Fit": Record("ensemble.tuning", "setting probabilities error learner"),
}


def stored_fields(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in RECORDS[type(value).__name__].fields.split()}


def record_class(name: str) -> type:
    return resolve_name(f"doe_dask.{RECORDS[name].module}:{name}")
