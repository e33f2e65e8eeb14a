"""Coefficients and marginal effects: for the screen, as a journal sets them, and as CSV."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.common.messages import counted
from doe_dask.compare.comparison import Comparison
from doe_dask.compare.margins import MAX_LEVELS, PER_UNIT
from doe_dask.compare.regressions import ESTIMATORS
from doe_dask.compare.typesetting import Exhibit, RowGroup, inert
from doe_dask.scores.descriptions import wrap
from doe_dask.store.layout import SIMULATED_NOTICE

_MODELS = ("cinc", "doe")
_EFFECTS = (
    "Each effect is a change in probability, averaged over the rows with the other variables as "
    "they are. An effect per unit is a slope: for a score, divide by 100 for one percentage point."
)
_Cells = Callable[[Any], list[str]]


def errors_note(result: Comparison) -> str:
    clusters = (
        f"Standard errors are clustered by {result.study.cluster_by or 'dyad'} "
        f"({counted(result.clusters, 'cluster')})"
    )
    if not result.draws:
        return f"{clusters} and treat the scores as known, since no draws were used."
    return (
        f"{clusters} and include the spread over {result.draws} draws of "
        f"{', '.join(result.drawn)}. Every other column is taken as known."
    )


def _widening(table: pd.DataFrame, label: str) -> list[str]:
    rise = (table["se"] / table["se_plain"] - 1)[table["se_draws"] > 0]
    if rise.empty:
        return []
    return [
        f"The draws add from {rise.min():.0%} to {rise.max():.0%} to a standard error, "
        f"most to that of {table.loc[rise.idxmax(), label]}."
    ]


def closing_notes(result: Comparison) -> list[str]:
    return [SIMULATED_NOTICE] * result.simulated + [f"DOE scores {result.scores_id}."]


def details(result: Comparison) -> str:
    """How one comparison was made, and its estimates."""
    study = result.study
    lines = [
        f"{study.title}: {ESTIMATORS[study.model].title} on the outcomes "
        f"{', '.join(result.outcome_levels)}; {result.sides}.",
        *(f"Left out {counted(n, 'row')}: {reason}." for reason, n in result.left_out.items()),
        *map(wrap, [errors_note(result), *_widening(result.coefficients, "term")]),
    ]
    for kind in _MODELS:
        coefficients = _listing(result.coefficients, kind, ["low", "high"])
        lines += ["", f"{kind.upper()} model", coefficients]
    for kind in result.effects["model"].unique():
        effects = _listing(result.effects, kind, ["z", "p"])
        lines += ["", f"{kind.upper()} model, average marginal effects with 95% intervals", effects]
    return "\n".join([*lines, *map(wrap, result.effect_notes)]) + "\n"


def _listing(table: pd.DataFrame, kind: str, hidden: list[str]) -> str:
    rows = table[table["model"] == kind]
    uniform = [
        name for name in ("equation", "outcome") if name in rows and rows[name].nunique() < 2
    ]
    undrawn = [] if (rows["se_draws"] > 0).any() else ["se_plain", "se_draws"]
    return rows.drop(columns=["model", *hidden, *uniform, *undrawn]).to_string(
        index=False,
        na_rep="",
        float_format="{:.4g}".format,
        formatters={"z": "{:.2f}".format, "p": "{:.3f}".format},
    )


def _figure(row: Any, value: float) -> str:
    """Three decimals, or enough for two digits of the row's standard error."""
    size = row.se_plain if row.se_plain > 0 else 1
    return f"{value:.{max(3, 1 - int(np.floor(np.log10(size))))}f}" if np.isfinite(value) else ""


def _side_by_side(
    table: pd.DataFrame, part: str, labels: pd.Series, cells: _Cells, with_plain: bool
) -> Iterator[tuple[str, list[list[str]]]]:
    """For each value of the column `part`, a row a label with both models' cells."""
    for value, rows in table.assign(label=labels).groupby(part, sort=False):
        found = {(row.label, row.model): row for row in rows.itertuples()}
        lines = []
        for label in rows["label"].unique():
            cinc, doe = (found.get((label, kind)) for kind in _MODELS)
            line = [label, *(cells(cinc) if cinc else ["", ""]), *(cells(doe) if doe else ["", ""])]
            lines.append(line + ([_error(doe, doe.se_plain)] if doe and with_plain else []))
        yield str(value), lines


def _error(row: Any, error: float) -> str:
    return f"({_figure(row, error)})" if np.isfinite(error) else ""


def _title(result: Comparison, what: str) -> str:
    return f"{result.study.title}: {ESTIMATORS[result.study.model].title}, {what}"


def _notes(result: Comparison, particular: list[str]) -> list[str]:
    opening = [f"The outcome is {result.outcome}.", errors_note(result)]
    return opening + particular + result.warnings + closing_notes(result)


def coefficient_exhibit(result: Comparison) -> Exhibit:
    def cells(row: Any) -> list[str]:
        return [_figure(row, row.estimate) + ("*" if row.p < 0.05 else " "), _error(row, row.se)]

    table, fixed_effects = _without_fixed_effects(result.coefficients)
    equations = _side_by_side(table, "equation", table["term"], cells, bool(result.draws))
    titles = {"": "", "cutpoint": "Cutpoints", "log sigma": "Log of the standard deviation"}
    base = result.outcome_levels[0]
    parts = [RowGroup(titles.get(e, f"Outcome {e} against {base}"), rows) for e, rows in equations]
    fit = [
        ["N", f"{result.n:,} ", "", f"{result.n:,} "],
        ["AIC", f"{result.aic_cinc:.1f} ", "", f"{result.aic_doe:.1f} "],
        ["Cross-validated PRL", f"{result.prl_cinc:.3f} ", "", f"{result.prl_doe:.3f} "],
    ]
    parts.append(RowGroup("", fixed_effects + fit, ruled=True))
    plain = ["Without draws"] * bool(result.draws)
    return Exhibit(
        _title(result, "coefficients"),
        [("CINC", 2), ("DOE", 2 + len(plain))],
        ["", *["Estimate", "SE"] * 2, *plain],
        parts,
        _notes(result, [*_widening(table, "term"), "A star marks p < 0.05."]),
    )


def _without_fixed_effects(table: pd.DataFrame) -> tuple[pd.DataFrame, list[list[str]]]:
    """The dummies of a factor with many levels become one row that says which model has them."""
    stems = table["term"].map(lambda term: re.sub(r"\[.*?\](?=:|$)", "", term))
    counts = Counter(stems[~table["term"].duplicated()])
    many = [stem for stem, count in counts.items() if count >= MAX_LEVELS]
    rows = []
    for stem in many:
        cinc, doe = ("Yes " if k in set(table["model"][stems == stem]) else "No " for k in _MODELS)
        rows.append([f"Dummies for {stem}", cinc, "", doe])
    return table[~stems.isin(many)], rows


def effect_exhibit(result: Comparison) -> Exhibit:
    def cells(row: Any) -> list[str]:
        interval = f"[{_figure(row, row.low)}, {_figure(row, row.high)}]"
        return [_figure(row, row.estimate), interval if np.isfinite(row.se) else ""]

    table = result.effects
    changes = [("" if change == PER_UNIT else f", {change}") for change in table["change"]]
    labels = table["variable"].astype("str") + pd.Series(changes, table.index, "str")
    outcomes = _side_by_side(table, "outcome", labels, cells, with_plain=False)
    parts = [RowGroup(f"Probability of outcome {outcome}", rows) for outcome, rows in outcomes]
    return Exhibit(
        _title(result, "average marginal effects"),
        [("CINC", 2), ("DOE", 2)],
        ["", *["Effect", "95% interval"] * 2],
        parts,
        _notes(result, [*_widening(table, "variable"), _EFFECTS, *result.effect_notes]),
    )


def estimates_csv(results: Sequence[Comparison], table: str) -> str:
    """The "coefficients" or "effects" of every study."""
    frames = [
        getattr(result, table).assign(
            draws=result.draws, simulated=int(result.simulated), scores_id=result.scores_id
        )
        for result in results
    ]
    rows = pd.concat(frames, keys=[result.study.title for result in results], names=["study"])
    safe = rows.reset_index(level="study").map(lambda c: inert(c) if isinstance(c, str) else c)
    return safe.to_csv(index=False, lineterminator="\n")
