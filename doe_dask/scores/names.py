"""What variables and models are called in plain words, in the report, terminal and codebooks."""

from collections import Counter

from doe_dask.job.schema import Candidates, Job

_VARIABLES = {
    "irst": "Iron and steel production",
    "milex": "Military expenditure",
    "milper": "Military personnel",
    "pec": "Primary energy consumption",
    "tpop": "Total population",
    "upop": "Urban population",
    "cinc": "Composite index (CINC)",
    "year": "Year",
}
COW_MULTIPLE = 1000  # COW gives every capability in thousands of its unit
UNITS = {
    "irst": "tons",
    "milex": "current US dollars (British pounds before 1914)",
    "milper": "people",
    "pec": "coal-ton equivalents",
    "tpop": "people",
    "upop": "people",
}
# Those of the built-in jobs, by table and column: a user's own "conflict" may mean something else.
_COVARIATES = {
    "allies.allies_a": "Capabilities of the initiator's allies",
    "allies.allies_b": "Capabilities of the target's allies",
    "contiguity.contiguous": "Contiguity",
    "democracy.polity2": "Polity's democracy score",
    "distance.capital_distance": "Distance between the capitals",
    "gdp.gdp": "Gross domestic product",
    "gdp.gdp_per_head": "GDP a head",
    "ideal_points.ideal_point": "Ideal point in the UN General Assembly",
    "maddison.maddison_gdppc": "Maddison's GDP a head",
    "major_power.major_power": "Major power status",
    "polity5.polity2": "Polity's democracy score",
    "pwt.pwt_gdp": "The Penn World Table's real GDP",
    "sdp.sdp": "Surplus domestic product",
    "sipri.military_burden": "Military spending as a share of GDP",
    "ucdp.conflict": "Intensity of armed conflict",
    "vdem.polyarchy": "V-Dem's electoral democracy index",
    "world_bank.wb_gdppc": "The World Bank's GDP a head",
}
_COVARIATE_UNITS = dict.fromkeys(["gdp.gdp", "sdp.sdp", "maddison.maddison_gdppc"], "2011 dollars")
MODELS = {
    "super_learner": "Super learner",
    "super_learner_corrected": "Super learner, bias-corrected",
    "null_model": "Null model",
    "year_only": "Year only",
    "capability_ratio": "Capability ratio",
    "recent_shares": "Outcomes of nearby years",
    "best_candidate": "Best single candidate",
    "other_job": "The other job",
}
_ALGORITHMS = {
    "c50": "C5.0 trees",
    "cart": "Decision tree",
    "class_shares": "Outcomes' shares",
    "contest": "Contest",
    "forest": "Random forest",
    "kernel_logit": "Kernel logit",
    "knn": "Nearest neighbours",
    "nets": "Neural networks",
    "ordered_logit": "Ordered logit",
    "pair_logit": "Pair logit",
    "recent_shares": "Nearby outcomes",
    "svm": "Support vector machine",
    "xgboost": "Boosted trees",
}
_FEATURES = {
    "constant": "no input",
    "capability_ratio": "the capability ratio",
    "year": "the year",
    "trend": "a trend over time",
    "components": "capabilities",
    "components_year": "capabilities and year",
    "components_by_year": "capabilities times year",
    "shares": "capability shares",
    "shares_year": "capability shares and year",
    "shares_by_year": "capability shares times year",
    "log_shares_year": "log capability shares and year",
    "cinc_year": "CINC and year",
}
# The settings that make an algorithm another kind of model, with their usual values.
_SHAPES = {
    "pieces": (1, "with slopes that may bend"),
    "eras": (1, "with weights that change by era"),
    "monotone": (False, "held to rise with power"),
}


def with_code(plain: str, code: str) -> str:
    """For a reader who must find the column or the row: "Military expenditure (milex)"."""
    said = plain.casefold() == code.casefold() or plain.casefold().endswith(f"({code})")
    return plain if said else f"{plain} ({code})"


def variable_name(name: str, job: Job | None = None) -> str:
    """A covariate of the user's own keeps the name that they gave it."""
    for table, spec in job.covariates.items() if job else ():
        if column := spec.columns.get(name):
            plain = _COVARIATES.get(f"{spec.ready_made or table}.{name}", name)
            return plain + f", lagged by {column.lag}" * bool(column.lag)
    return _VARIABLES.get(name, name)


def variable_unit(name: str, job: Job) -> str:
    """Empty if it is not known. A capability's is that of COW's value times `COW_MULTIPLE`."""
    for table, spec in job.covariates.items():
        if name in spec.columns:
            return _COVARIATE_UNITS.get(f"{spec.ready_made or table}.{name}", "")
    return UNITS.get(name, "")


def table_name(table: str, job: Job) -> str:
    """A table of covariates, by what it holds."""
    spec = job.covariates[table]
    if spec.ready_made == "allies":
        return "Capabilities of each side's allies"
    return variable_name(next(iter(spec.columns)), job) if len(spec.columns) == 1 else table


def shape_in_words(declared: Candidates) -> str:
    """What its settings add to the algorithm's description, after a comma, or else nothing."""
    tried = {key: [value] for key, value in declared.params.items()} | declared.grid
    said = (words for key, (usual, words) in _SHAPES.items() if tried.get(key, [usual]) != [usual])
    return "".join(f", {words}" for words in said)


def model_names(job: Job) -> dict[str, str]:
    """By code name, each candidate, baseline and ensemble. No two are the same."""
    names = {}
    for group, declared in job.candidates.items():
        algorithm = _ALGORITHMS.get(declared.algorithm, declared.algorithm.rpartition(".")[2])
        for name, features in declared.expanded(group).items():
            inputs = _FEATURES.get(features, f"the inputs '{features}'")
            names[name] = f"{algorithm} on {inputs}{shape_in_words(declared)}"
    names |= MODELS
    uses = Counter(names.values())
    return {name: f"{text}: {name}" if uses[text] > 1 else text for name, text in names.items()}
