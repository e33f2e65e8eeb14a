"""
The records that a run folder holds, apart from the classes that use them.

These names and fields are the folder's format. A class may gain a field with a default, which
older folders then get. Any other change needs a new format and a migration.
"""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class StoredRecord(NamedTuple):
    module: str  # of the class that it is loaded into
    fields: str


# The only classes, learners apart, that loading builds.
RECORDS = {
    "DyadColumn": StoredRecord(
        "data.study",
        "variable directed keys values absent first_year last_year carry_forward layout",
    ),
    "Outcomes": StoredRecord("data.study", "classes ordered mirror"),
    "Variable": StoredRecord("data.study", "name kind transform levels"),
    "DyadImputer": StoredRecord(
        "impute.dyads", "seed scale ccodes typical_states slopes starts donor_scores donor_values"
    ),
    "Panel": StoredRecord("impute.panel", "ccode year values variables"),
    "Scale": StoredRecord("features.world", "variable theta"),
    "Scales": StoredRecord("features.world", "states dyads"),
    "Support": StoredRecord("features.support", "a b scale radius dyads"),
    "Term": StoredRecord("features.terms", "operation variable side degree times_year sign"),
    "World": StoredRecord(
        "features.world",
        "scales ccode year gaps draws totals first_year dyad_columns dyad_imputers projected",
    ),
    "Member": StoredRecord(
        "ensemble.model",
        "candidate features imputation weight learner stage fitted_to_stage fold year_of",
    ),
    "Model": StoredRecord("ensemble.model", "outcomes terms members support world dyads folds"),
    "Fit": StoredRecord("ensemble.tuning", "setting probabilities error learner seconds"),
}


def stored_fields(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in RECORDS[type(value).__name__].fields.split()}


def record_class(name: str) -> type:
    return resolve_name(f"doe_dask.{RECORDS[name].module}:{name}")
