"""Algorithms and feature sets in words."""

from doe_dask.features.sets import BUILT_IN
from doe_dask.job.schema import Job
from doe_dask.learners.registry import learner_class
from doe_dask.report.reading import listed

_LISTS = {
    "columns": "the values of {}",
    "shares": "each state's share of the world's total of {}",
    "log_shares": "the logarithm of each state's share of the world's total of {}",
    "differences": "the difference between the two states in {}",
    "ratios": "the ratio between the two states in {}",
}
_SWITCHES = {
    "capability_ratio": "the logarithm of the initiator's share of the two states' CINC scores",
    "trend": "a curved trend over time that may break in 1945",
    "year": "the year",
    "year_interactions": "each other input times the year",
}


def algorithm_in_words(algorithm: str) -> str:
    if "." in algorithm:
        return "A classifier that the job imports by this name."
    return getattr(learner_class(algorithm), "summary", "")


def features_in_words(name: str, job: Job) -> str:
    declared = {**BUILT_IN, **job.features}[name]
    covariates = [column for table in job.covariates.values() for column in table.columns]
    groups = {"capabilities": ["the six capabilities"], "covariates": covariates, "cinc": ["CINC"]}
    parts = []
    for key, wording in _LISTS.items():
        variables = [
            word for given in getattr(declared, key) for word in groups.get(given, [given])
        ]
        if variables:
            parts.append(wording.format(listed(variables)))
    parts += [wording for key, wording in _SWITCHES.items() if getattr(declared, key)]
    text = "; ".join(parts) or "no input at all"
    if len(set(declared.sides)) == 1:
        side = "initiator" if "a" in declared.sides else "target"
        text += f". A state's own values enter for the {side} alone"
    return f"{text[0].upper()}{text[1:]}."
