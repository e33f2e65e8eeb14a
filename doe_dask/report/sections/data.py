"""The events, the variables and the capability ratio: the paper's Tables 1, 5 and 2."""

import pandas as pd

from doe_dask.report.blocks import SHARE_BAR, Block, Finding, Section, tabulate
from doe_dask.report.reading import (
    PAPER,
    class_labels,
    coded_variables,
    events_noun,
    models_events,
    read_parquet,
)
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

MOST_CODES = 12
_NOT_RECORDED = "After the source ends"
_TRANSFORMS = {"asinh": "sinh⁻¹(θx)", "log": "log(x)", "log1p": "log(1 + x)", "none": "None"}


def _outcomes(run: Run) -> tuple[str, Block]:
    labels, noun = class_labels(run), events_noun(run)
    table = run.table(TableName.OUTCOMES).set_axis(list(run.manifest.outcomes.classes))
    table = table.loc[list(labels)].assign(outcome=list(labels.values()))
    imputed = read_parquet(run, TableName.EVENTS, columns=["imputed"])["imputed"]
    shares = "; ".join(f"{row.outcome}, {row.proportion:.0%}" for row in table.itertuples())
    said = (
        f"The outcomes of the {len(imputed):,} {noun}: {shares}. An input is imputed in "
        f"{imputed.mean():.0%} of them."
    )
    columns = {
        "outcome": ("Outcome", ""),
        "count": (noun.capitalize(), ",.0f"),
        "proportion": ("Proportion", SHARE_BAR),
    }
    note = f"Compare Table 1 of {PAPER}."
    return said, tabulate("Distribution of outcomes", table, columns, note, folded=True)


def _left_out(run: Run) -> Block:
    noun = events_noun(run).capitalize()
    table = pd.DataFrame(list(run.manifest.left_out.items()), columns=["reason", "count"])
    columns = {"reason": ("Reason", ""), "count": (noun, ",.0f")}
    return tabulate(f"{noun} left out", table, columns, folded=True)


def _variables(run: Run) -> Block:
    table = run.table(TableName.VARIABLES)
    table["variable"] = coded_variables(run, table["variable"])
    table["transform"] = table["transform"].replace(_TRANSFORMS)
    columns = {
        "variable": ("Variable", ""),
        "share_zero": ("Zero", ".1%"),
        "share_missing": ("Missing", ".1%"),
        "transform": ("Transform", ""),
        "log2_theta": ("Scale, as log₂ θ", ".0f"),
    }
    note = (
        "Zeros and missing values are shares of all state-years. The transform sinh⁻¹(θx) acts "
        f"like a logarithm but allows zeros. Compare Table 5 of {PAPER}."
    )
    title = "Zeros, gaps and transformations"
    return tabulate(title, table, columns, note, main=["share_missing"], folded=True)


def _unused(row: pd.Series) -> str:
    """Why rows were not matched. A folder of format 1 or 2 has only their number."""
    causes, codes = list(row.get("left_out", [])), row["unmatched_codes"]
    if rest := row["rows"] - row["rows_matched"] - row.get("rows_left_out", 0):
        unknown = "" if "left_out" in row else " names no state or"
        causes.append(f"{rest:,} where the row{unknown} matches no state-year or pair of the run")
    if len(codes):
        more = f" and {len(codes) - MOST_CODES} more" if len(codes) > MOST_CODES else ""
        causes.append(f"the capabilities lack {', '.join(map(str, codes[:MOST_CODES]))}{more}")
    return "; ".join(causes) or "None"


def _frozen(run: Run, row: pd.Series) -> str:
    spec, last = run.job.covariates[row["table"]], row["last_year"]
    if "carried_to" in row:
        return f"{last + 1} to {row['carried_to']}" if pd.notna(row["carried_to"]) else ""
    if spec.carry_forward and spec.ready_made == "allies":  # older folders overstate its last year
        return _NOT_RECORDED
    end = (run.job.scoring.years or [0])[-1]
    return f"{last + 1} to {end}" if spec.carry_forward and pd.notna(last) and last < end else ""


def _coverage(run: Run) -> tuple[str, Block]:
    table = run.table(TableName.COVERAGE)
    table["name"] = coded_variables(run, table["column"])
    table["unused"] = table.apply(_unused, axis=1)
    table["frozen"] = table.apply(lambda row: _frozen(run, row), axis=1)
    table["last_year"] = table["last_year"].mask(table["frozen"] == _NOT_RECORDED)
    columns = {
        "name": ("Covariate", ""),
        "first_year": ("From", ".0f"),
        "last_year": ("To", ".0f"),
        "frozen": ("Frozen", ""),
        "share_missing": ("Missing", ".1%"),
        "rows": ("Rows", ",.0f"),
        "unused": ("Rows not used", ""),
    }
    note = (
        "Years have any lag applied. Frozen years repeat the source's last one, and do not count "
        "as missing. Missing is the share of the state-years or dyad-years in use that are imputed."
    )
    frozen, main = (table["frozen"] != "").sum(), ["last_year", "frozen"]
    said = f"Covariates frozen after their sources end: {frozen} of {len(table)}." * bool(frozen)
    return said, tabulate("Covariate coverage", table, columns, note, main=main)


def _capability_ratio(run: Run) -> Block:
    table, labels = run.table(TableName.CAPABILITY_RATIO), class_labels(run)
    cutpoints = [" | ".join(map(labels.__getitem__, t.split("|"))) for t in table["term"][1:]]
    table["term"] = ["Capability ratio, logged", *(f"Cutpoint: {between}" for between in cutpoints)]
    table["z"] = table["estimate"] / table["se"]
    columns = {
        "term": ("Term", ""),
        "estimate": ("Estimate", ".3f"),
        "se": ("Standard error", ".3f"),
        "z": ("z", ".2f"),
    }
    note = (
        f"It was fitted on all {events_noun(run)}, in the first imputation. The standard errors "
        f"are not clustered. Compare Table 2 of {PAPER}."
    )
    title = "Ordered logit of the outcome on the capability ratio"
    return tabulate(title, table, columns, note, folded=True)


def section(run: Run) -> Section | None:
    if not models_events(run):
        return None
    left_out = sum(run.manifest.left_out.values())
    said = [f"{events_noun(run).capitalize()} left out: {f'{left_out:,}' if left_out else 'none'}."]
    blocks: list[Block] = [_left_out(run)] if left_out else []
    if run.has_table(TableName.OUTCOMES):
        shares, outcomes = _outcomes(run)
        said, blocks = [shares, *said], [outcomes, *blocks, _variables(run)]
    if run.has_table(TableName.CAPABILITY_RATIO):
        blocks.append(_capability_ratio(run))
    if run.has_table(TableName.COVERAGE):
        frozen, coverage = _coverage(run)
        said, blocks = [*said, frozen], [coverage, *blocks]
    return Section("Data", [Finding(" ".join(said).strip()), *blocks])
