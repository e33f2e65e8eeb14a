"""The rows on which both models are fitted, and each model's design on them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.compare.design import Design, make_design
from doe_dask.compare.expressions import Expression, as_categories, tokens
from doe_dask.compare.formulas import Formula
from doe_dask.compare.margins import Margin, ScoreMoves, predictions
from doe_dask.compare.names import ColumnValues, Evaluated, Variables, score_values
from doe_dask.compare.regressions import ESTIMATORS
from doe_dask.compare.specification import Specification
from doe_dask.data.tables import Table, read_table
from doe_dask.job.input_schema import Keys
from doe_dask.scores.matching import pair_ids
from doe_dask.scores.merge import attach_scores
from doe_dask.scores.sides import Sides, draws_held
from doe_dask.store.run import Run

_MAX_CLASSES = 20


@dataclass(frozen=True)
class Regression:
    """One of the two models, on the rows that both can use."""

    design: Design
    values: ColumnValues
    moves: ScoreMoves
    curve: list[Margin]  # the points of the figure, if one was asked for


@dataclass(frozen=True)
class Sample:
    regressions: dict[str, Regression]  # "cinc" and "doe"
    outcome: str
    y: Ints
    levels: list[str]
    clusters: Ints  # numbered from 0
    draws: int
    drawn_scores: Callable[[int], dict[str, Floats]]
    sides: Sides
    left_out: dict[str, int]  # rows, by the first reason that holds
    projected_rows: int
    reading_notes: list[str]
    notes: list[str]


def select_sample(run: Run, study: Specification) -> Sample:
    formulas, sides = _formulas(study), Sides(study.directed, study.initiator_probability)
    draws = _draws(run, study)
    table, keys = read_table(study.table), Keys(**study.model_dump(include=set(Keys.model_fields)))
    scores = attach_scores(
        run, table, sides, keys, study.lag, derived=True, details=False, codes=study.codes
    )
    # Only the scores: a formula's `distance` or `imputed` is the user's own column.
    variables = Variables(table, scores.frame.filter(regex="^(log_)?pr_"))
    expressions = dict.fromkeys(e for formula in formulas.values() for e in formula.expressions)
    terms = {expression: variables.evaluate(expression) for expression in expressions}
    _require_scores(formulas["doe"], list(variables.scores))
    clusters = pair_ids(scores.dyads, directed=sides.directed)
    if study.cluster_by:
        clusters = as_categories(variables.column(study.cluster_by, True)).codes
    reasons = {
        "outside the condition": _excluded(study.where, variables),
        "no scores": ~scores.matched,
        **{f"{expression} is missing": term.missing for expression, term in terms.items()},
        f"no cluster in {study.cluster_by}": clusters < 0,
    }
    rows, left_out = _complete_rows(table, reasons)
    on_rows = {expression: _on_rows(table, term, rows) for expression, term in terms.items()}
    outcome = formulas["cinc"].outcome
    y, levels = _outcome(study, str(outcome), on_rows[outcome])

    def regression(formula: Formula, against: str | None) -> Regression:
        design = make_design(study.model, y, levels, formula, on_rows)
        if len(y) < max(study.folds, 2 * len(design.terms)):
            raise InputError(f"{len(y)} rows are too few for these models and {study.folds} folds.")
        values = variables.behind([terms[part] for part in design.expressions], rows)
        suffix = f"_lag{study.lag}" if study.lag else ""
        moves = ScoreMoves(run.manifest.outcomes, suffix, design.names)
        curve = predictions(values, moves, against) if against else []
        return Regression(design, values, moves, curve)

    unmatched = [f"Without scores in {table.name}, {cause}." for cause in scores.unmatched]
    names = [f"{name!r} is taken for {state}." for name, state in scores.dyads.settled.items()]
    return Sample(
        regressions={
            "cinc": regression(formulas["cinc"], None),
            "doe": regression(formulas["doe"], study.against),
        },
        outcome=str(outcome),
        y=y,
        levels=levels,
        clusters=np.unique(clusters[rows], return_inverse=True)[1],
        draws=draws,
        drawn_scores=lambda draw: score_values(scores.draw(draw), rows),
        sides=sides,
        left_out=left_out,
        projected_rows=int(scores.projected[rows].sum()),
        reading_notes=[*table.notes, *names],
        notes=scores.notes + (unmatched if "no scores" in left_out else []),
    )


def _draws(run: Run, study: Specification) -> int:
    held = draws_held(run)
    if study.draws is None:
        return held if held > 1 else 0
    if study.draws == 1 or study.draws > held:
        allowed = f"0, or 2 to {held}" if held > 1 else "0; scoring.draws in the job makes more"
        raise InputError(f"draws: the run has {held} draw(s), so the number may be {allowed}.")
    return study.draws


def _formulas(study: Specification) -> dict[str, Formula]:
    formulas = {"cinc": Formula.parse(study.cinc), "doe": Formula.parse(study.doe)}
    outcomes = [str(formula.outcome) for formula in formulas.values()]
    if outcomes[0] != outcomes[1]:
        raise InputError(f"Both formulas need the same outcome, not {' and '.join(outcomes)}.")
    for formula in formulas.values():
        if (len(formula.equations) == 2) != (study.model == "hetprobit"):
            raise InputError(
                "The model hetprobit, and no other, takes formulas of the form 'y ~ x | z', "
                "where z are the terms of the variance."
            )
        if any(str(factor) == outcomes[0] for factor in formula.expressions[1:]):
            raise InputError(f"The outcome {outcomes[0]} is also among the terms.")
    return formulas


def _require_scores(formula: Formula, offered: list[str]) -> None:
    if not any(name in offered for term in formula.expressions[1:] for name in term.names):
        raise InputError(f"The DOE formula uses none of the scores: {', '.join(offered)}.")


def _excluded(where: str | None, variables: Variables) -> Bools:
    if where is None:
        return np.zeros(len(variables.table), bool)
    holds = variables.evaluate(Expression.parse(tokens(where))).values
    if isinstance(holds, pd.Categorical) or not np.isin(holds[~np.isnan(holds)], (0, 1)).all():
        raise InputError(f"{where!r} is not a condition such as 'year >= 1946'.")
    return holds != 1


def _complete_rows(table: Table, reasons: dict[str, Bools]) -> tuple[Bools, dict[str, int]]:
    rows, left_out = np.ones(len(table), bool), {}
    for reason, holds in reasons.items():
        if count := int((rows & holds).sum()):
            left_out[reason] = count
            rows &= ~holds
    if not rows.any():
        counts = "; ".join(f"{count:,}: {reason}" for reason, count in left_out.items())
        raise InputError(f"No row of {table.name} is left ({counts}).")
    return rows, left_out


def _on_rows(table: Table, evaluated: Evaluated, rows: Bools) -> Any:
    if (wrong := evaluated.undefined & rows).any():
        raise InputError(
            f"{table.name}, row {table.lines[wrong.argmax()]}: {evaluated.expression} is infinite "
            f"or undefined, as in {wrong.sum():,} row(s) in all. Change the term, or leave those "
            "rows out with --where."
        )
    values = evaluated.values[rows]
    return values.remove_unused_categories() if isinstance(values, pd.Categorical) else values


def _outcome(study: Specification, name: str, values: Any) -> tuple[Ints, list[str]]:
    outcome, estimator = as_categories(values), ESTIMATORS[study.model]
    y, levels = outcome.codes.astype(np.int8), list(outcome.categories)
    listed = ", ".join(levels[:6]) + (", ..." if len(levels) > 6 else "")
    if not 2 <= len(levels) <= (2 if estimator.binary else _MAX_CLASSES):
        raise InputError(
            f"The {estimator.title} needs an outcome of "
            f"{'two' if estimator.binary else f'2 to {_MAX_CLASSES}'} values, and {name} has "
            f"{len(levels):,} in the rows used: {listed}. Recode it, or use --where."
        )
    if not isinstance(values, pd.Categorical) and estimator.binary and levels != ["0", "1"]:
        raise InputError(f"{name} is {listed}, not 0, 1. Write ({name} == {levels[1]}) ~ ...")
    if study.model == "oprobit" and not outcome.ordered:
        raise InputError(f"The values of {name} ({listed}) have no order. Code them as numbers.")
    if (counts := np.bincount(y)).min() < 2:
        raise InputError(
            f"Only one row has {name} = {levels[counts.argmin()]}, so it cannot be predicted from "
            "the others. Join it to another value, or leave it out with --where."
        )
    return y, levels
