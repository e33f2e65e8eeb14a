"""The events, the variables and the capability ratio: the paper's Tables 1, 5 and 2."""

import pandas as pd

from doe_dask.report.blocks import SHARE_BAR, Block, Section, TableBlock, tabulate
from doe_dask.report.reading import PAPER, class_labels, events_noun, read_parquet
from doe_dask.scores.names import variable_name
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

MOST_CODES = 12


def _outcomes(run: Run) -> TableBlock:
    labels, noun = class_labels(run), events_noun(run)
    table = run.table(TableName.OUTCOMES).set_axis(list(run.manifest.outcomes.classes))
    table = table.loc[list(labels)].assign(outcome=list(labels.values()))
    events = read_parquet(run, TableName.EVENTS, columns=["year", "imputed"])
    columns = {
        "outcome": ("Outcome", ""),
        "count": (noun.capitalize(), ",.0f"),
        "proportion": ("Proportion", SHARE_BAR),
    }
    note = (
        f"{len(events):,} {noun} that started from {events['year'].min()} to "
        f"{events['year'].max()}; {events['imputed'].mean():.1%} have an imputed input. "
        f"Compare Table 1 of {PAPER}."
    )
    return tabulate("Distribution of outcomes", table, columns, note)


def _left_out(run: Run) -> Block:
    noun = events_noun(run)
    table = pd.DataFrame(list(run.manifest.left_out.items()), columns=["reason", "count"])
    if not table["count"].sum():
        return f"No {noun} were left out."
    columns = {"reason": ("Reason", ""), "count": (noun.capitalize(), ",.0f")}
    return tabulate(f"{noun.capitalize()} left out", table, columns)


def _variables(run: Run) -> TableBlock:
    table = run.table(TableName.VARIABLES)
    table["meaning"] = table["variable"].map(variable_name)
    columns = {
        "variable": ("Variable", ""),
        "meaning": ("Meaning", ""),
        "share_zero": ("Zero", ".3f"),
        "share_missing": ("Missing", ".3f"),
        "transform": ("Transform", ""),
        "log2_theta": ("log₂ θ", ".0f"),
    }
    note = (
        "Zeros and missing values are proportions of all state-years. The transform asinh is "
        f"sinh⁻¹(θx), which acts like a logarithm but allows zeros. Compare Table 5 of {PAPER}."
    )
    return tabulate("Zeros, gaps and transformations", table, columns, note)


def _some_codes(codes: list[int]) -> str:
    more = f" and {len(codes) - MOST_CODES} more" if len(codes) > MOST_CODES else ""
    return ", ".join(map(str, codes[:MOST_CODES])) + more


def _coverage(run: Run) -> TableBlock:
    table = run.table(TableName.COVERAGE)
    table["unmatched_codes"] = table["unmatched_codes"].map(_some_codes)
    columns = {
        "column": ("Covariate", ""),
        "table": ("Table", ""),
        "unit": ("Unit", ""),
        "first_year": ("From", ".0f"),
        "last_year": ("To", ".0f"),
        "rows": ("Rows", ",.0f"),
        "rows_matched": ("Matched", ",.0f"),
        "share_missing": ("Missing", ".3f"),
        "unmatched_codes": ("Unmatched codes", ""),
    }
    note = (
        "Years have any lag applied. Missing is the proportion of the state-years or dyad-years "
        "in use that are imputed."
    )
    return tabulate("Covariate coverage", table, columns, note)


def section(run: Run) -> Section | None:
    blocks = [_left_out(run)]
    if run.has_table(TableName.OUTCOMES):
        blocks = [_outcomes(run), *blocks, _variables(run)]
    if run.has_table(TableName.COVERAGE):
        blocks.append(_coverage(run))
    return Section("Data", blocks)


def capability_ratio_section(run: Run) -> Section | None:
    if not run.has_table(TableName.CAPABILITY_RATIO):
        return None
    table, labels = run.table(TableName.CAPABILITY_RATIO), class_labels(run)
    cutpoints = [" | ".join(map(labels.__getitem__, t.split("|"))) for t in table["term"][1:]]
    table["term"] = ["Capability ratio, logged", *(f"Cutpoint: {between}" for between in cutpoints)]
    table["z"] = table["estimate"] / table["se"]
    columns = {
        "term": ("Term", ""),
        "estimate": ("Estimate", ".3f"),
        "se": ("SE", ".3f"),
        "z": ("z", ".2f"),
    }
    text = (
        "The usual proxy for relative power is the initiator's share of the two states' CINC "
        "scores. CINC, the Composite Index of National Capability, is the mean of a state's shares "
        "of the six capabilities in the world. This ordered logit turns the ratio into "
        "probabilities to set beside the DOE scores."
    )
    note = (
        f"It was fitted on all {events_noun(run)}, in the first imputation. The standard errors "
        f"(SE) are not clustered. Compare Table 2 of {PAPER}."
    )
    title = "Ordered logit of the outcome on the capability ratio"
    return Section("Capability ratio", [text, tabulate(title, table, columns, note)])
