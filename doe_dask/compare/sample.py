"""The rows on which both models are fitted, and each model's design on them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import InputError, counted
from doe_dask.compare.design import Design, make_design
from doe_dask.compare.formulas import Expression, Formula, as_categories, tokens
from doe_dask.compare.margins import Margin, ScoreMoves, predictions
from doe_dask.compare.names import ColumnValues, Evaluated, Variables
from doe_dask.compare.regressions import ESTIMATORS
from doe_dask.compare.specification import Specification
from doe_dask.data.tables import Table, read_table
from doe_dask.job.input_schema import Keys
from doe_dask.scores import matching
from doe_dask.scores.recognition import made_earlier, recognise
from doe_dask.scores.sides import Sides, Term, is_drawn, shifts_of
from doe_dask.store.draws import draws_held
from doe_dask.store.run import Run

_MAX_CLASSES = 20


@dataclass(frozen=True)
class Regression:
    """One of the two models, on the rows that both can use."""

    design: Design
    values: ColumnValues
    moves: list[ScoreMoves]  # for each lag and lead
    drawn: list[str]  # its columns that differ from draw to draw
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


def select_sample(run: Run, study: Specification, frame: pd.DataFrame | None = None) -> Sample:
    formulas, sides = _formulas(study), Sides(study.directed, study.initiator_probability)
    draws, table = _draws(run, study), read_table(study.table if frame is None else frame)
    keys = Keys(**study.model_dump(include=set(Keys.model_fields)))
    dyads = matching.read_dyads(run, table, keys, study.codes)
    expressions = dict.fromkeys(e for formula in formulas.values() for e in formula.expressions)
    where = [] if study.where is None else [Expression.parse(tokens(study.where))]
    variables = Variables(table, dyads.lookup(run, table, sides, [0]), [*expressions, *where])
    lookup, first = variables.lookup, variables.offered[0]
    _require_shifts(study, [name for expression in expressions for name in expression.names])
    terms = {expression: variables.evaluate(expression) for expression in expressions}
    lacking = [np.isnan(variables.all_scores[str(Term(first, at))]) for at in lookup.shifts]
    causes = matching.explain_unmatched(lookup, dyads, table, lacking)
    # The table's own columns may be the run's too, under other names.
    used = {name for f in formulas.values() for e in f.expressions[1:] for name in e.names}
    own = sorted(used - set(variables.scores))
    needed = draws or not _uses(formulas["doe"], filter(is_drawn, variables.scores))
    held = recognise(table, own if needed else [], lookup, "give --draws 0" if draws else None)
    if draws and (stale := held.stale()):
        raise InputError(f"{made_earlier(stale)} Write the term in the formula, or give --draws 0.")
    drawn = [*filter(is_drawn, variables.scores), *held.columns]
    if not _uses(formulas["doe"], drawn):
        offered = ", ".join(variables.offered)
        raise InputError(f"The DOE formula uses none of the scores or strengths: {offered}.")
    clusters = matching.pair_ids(dyads, directed=sides.directed)
    if study.cluster_by:
        clusters = as_categories(variables.column(study.cluster_by, True)).codes
    reasons = {
        "outside the condition": _excluded(where, variables),
        "no scores": np.any(lacking, axis=0),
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
            few = counted(len(y), "row is", "rows are")
            raise InputError(f"{few} too few for these models and {study.folds} folds.")
        values = variables.behind([terms[part] for part in design.expressions], rows)
        moves = [
            ScoreMoves(run.manifest.outcomes, str(Term("", at)), design.names)
            for at in lookup.shifts
        ]
        moving = [name for name in design.names if name in drawn and name in values.numbers]
        curve = predictions(values, moves, moving, against) if against else []
        return Regression(design, values, moves, moving, curve)

    def drawn_scores(number: int) -> dict[str, Floats]:
        ours = variables.draw(number, rows) if variables.scores else {}
        return ours | {name: values[rows] for name, values in held.draw(number).items()}

    causes = causes if "no scores" in left_out else []
    unmatched = [f"Without scores in {table.name}, {c.rows:,}: {c.cause}." for c in causes]
    examples = [f"Without scores in {table.name}: {'; '.join(c.examples)}." for c in causes]
    names = [f"{name!r} is taken for {state}." for name, state in dyads.settled.items()]
    shifts = {*lookup.shifts, *held.shifts}
    projected = np.isin([dyads.year[rows] - at for at in shifts], run.projected_years).any(axis=0)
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
        drawn_scores=drawn_scores,
        sides=sides,
        left_out=left_out,
        projected_rows=int(projected.sum()),
        reading_notes=[*table.notes, *names, *examples],
        notes=matching.direction_warnings(
            dyads.headers, matching.telling_pairs(dyads, sides, table), len(table)
        )
        + unmatched,
    )


def _draws(run: Run, study: Specification) -> int:
    held = draws_held(run)
    if study.draws is None:
        return held if held > 1 else 0
    if study.draws == 1 or study.draws > held:
        allowed = f"0, or 2 to {held}" if held > 1 else "0; scoring.draws in the job makes more"
        raise InputError(f"draws: the run has {held} draws, so the number may be {allowed}.")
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


def _uses(formula: Formula, names: Iterable[str]) -> bool:
    return not set(names).isdisjoint(n for term in formula.expressions[1:] for n in term.names)


def _require_shifts(study: Specification, names: list[str]) -> None:
    """The formulas say which years they take, so a lag that they do not use is a slip."""
    for shift in set(shifts_of(study.lag, study.lead)) - {0, *(Term.parse(n).shift for n in names)}:
        word = "lag" if shift > 0 else "lead"
        raise InputError(
            f"No formula uses the {word} of {abs(shift)}. Write {Term('pr_win_a', shift)} or "
            f"{word}(pr_win_a, {abs(shift)}) for a score of that year."
        )


def _excluded(where: list[Expression], variables: Variables) -> Bools:
    if not where:
        return np.zeros(len(variables.table), bool)
    holds = variables.evaluate(where[0]).values
    if isinstance(holds, pd.Categorical) or not np.isin(holds[~np.isnan(holds)], (0, 1)).all():
        raise InputError(f"{str(where[0])!r} is not a condition such as 'year >= 1946'.")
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
            f"or undefined, as in {counted(wrong.sum(), 'row')} in all. Change the term, or leave "
            "those rows out with --where."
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
