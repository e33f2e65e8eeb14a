"""
Average marginal effects and average predictions. Each is a weighted sum of the probabilities that
the model predicts for every row in one or two scenarios, so one routine serves all five models.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import InputError
from doe_dask.compare.design import Design, Shift
from doe_dask.compare.formulas import Regressor
from doe_dask.compare.names import ColumnValues
from doe_dask.compare.regressions import ESTIMATORS
from doe_dask.data.study import Outcomes
from doe_dask.scores.sides import derived_terms, probability_names

_PROBES = 50  # enough to meet every order of the probabilities that matters
_SCORE_STEP = 1e-7


@dataclass(frozen=True)
class ScoreMoves:
    """
    If a formula's scores can vary apart, each moves alone, with its logarithm. If not, as with
    pr_win_a and pr_win_min, a probability moves and the others are computed again.
    """

    outcomes: Outcomes
    suffix: str  # of a lag or a lead
    columns: list[str]  # that a formula names, scores or not

    @cached_property
    def probabilities(self) -> list[str]:
        return [name + self.suffix for name in probability_names(self.outcomes)]

    def is_score(self, name: str) -> bool:
        return name in self._offered

    def plain_name(self, score: str) -> str:
        """log_pr_win_a counts as pr_win_a."""
        plain = score.removeprefix("log_")
        return plain if self.is_score(plain) else score

    @cached_property
    def named(self) -> list[str]:
        """The formula's scores."""
        return list(dict.fromkeys(map(self.plain_name, filter(self.is_score, self.columns))))

    @cached_property
    def vary_apart(self) -> bool:
        total = np.ones((_PROBES, 1, len(self.probabilities)))
        ranks = np.linalg.matrix_rank(np.hstack([self._jacobians, total]), tol=1e-5)
        return bool((ranks > len(self.named)).all())

    @property
    def variables(self) -> list[str]:
        """The scores that have a marginal effect."""
        return self.named if self.vary_apart else self._involved

    @property
    def movable(self) -> list[str]:
        return list(dict.fromkeys(self.variables + self.probabilities))

    def moves_alone(self, score: str) -> bool:
        return self.vary_apart and score in self.named

    def shrinks_the_others(self, score: str) -> bool:
        """Whether no probability outside the model is left to give way."""
        taken = {score, *self._involved}
        return not self.moves_alone(score) and taken == set(self.probabilities)

    def moved(self, values: ColumnValues, score: str, to: Floats) -> ColumnValues:
        if self.moves_alone(score):
            logged = {f"log_{score}": np.log(to)} if self.is_score(f"log_{score}") else {}
            return values.with_numbers({score: to} | logged)
        share = (1 - to) / (1 - values.numbers[score]) if self.shrinks_the_others(score) else 1
        chances = [to if p == score else values.numbers[p] * share for p in self.probabilities]
        return values.with_numbers(self._all_scores(chances))

    def _all_scores(self, probabilities: Iterable[Floats]) -> dict[str, Floats]:
        scores = dict(zip(probability_names(self.outcomes), probabilities, strict=True))
        scores |= {name: values for name, _, values in derived_terms(scores, self.outcomes)}
        return {name + self.suffix: values for name, values in scores.items()}

    @cached_property
    def _offered(self) -> set[str]:
        return set(self._all_scores(self._probes.T))

    @cached_property
    def _probes(self) -> Floats:
        return np.random.default_rng(0).dirichlet(np.full(len(self.probabilities), 5), _PROBES)

    @cached_property
    def _jacobians(self) -> Floats:
        """Of the named scores in the probabilities: shape (probes, scores, probabilities)."""

        def named_at(points: Floats) -> Floats:
            scores = self._all_scores(points.T)
            return np.reshape([scores[name] for name in self.named], (-1, _PROBES)).T

        steps = _SCORE_STEP * np.eye(len(self.probabilities))
        rises = [named_at(self._probes + step) - named_at(self._probes - step) for step in steps]
        return np.stack(rises, axis=-1) / (2 * _SCORE_STEP)

    @cached_property
    def _involved(self) -> list[str]:
        matters = np.asarray(self._jacobians.any(axis=(0, 1)))
        return [name for name, does in zip(self.probabilities, matters, strict=True) if does]


MAX_LEVELS = 20  # a factor with more is taken for fixed effects
PER_UNIT = "per unit"
_CURVE_POINTS = 25
_CURVE_QUANTILES = (0.05, 0.95)
_STEP = 1e-6
_INDEX_STEP = 1e-4
_ROUNDED_ZERO = 1e-10

Move = Callable[[ColumnValues, str, Floats], ColumnValues]


class Scenario(NamedTuple):
    shift: Shift
    weights: Floats | float  # of each row's probabilities


@dataclass(frozen=True)
class Margin:
    variable: str
    label: str | float  # the change that an effect is of, or the value that a prediction is at
    scenarios: Callable[[Design, ColumnValues], list[Scenario]]
    together: bool = False  # whether the other probabilities give way

    @property
    def subject(self) -> str:
        if isinstance(self.label, float):
            return f"the figure against {self.variable}, in part"
        return self.variable if self.label == PER_UNIT else f"{self.variable}, {self.label}"


def average(
    design: Design, params: Floats, scenarios: list[Scenario], *, with_gradient: bool = False
) -> tuple[Floats, Floats]:
    """A margin's value for each outcome and, if asked, its gradient: (outcomes, parameters)."""
    predict, rows = ESTIMATORS[design.problem.model].probabilities, len(design.problem.y)
    value = np.zeros(design.problem.classes)
    gradient = np.zeros((len(value), len(params)))
    for shift, weights in scenarios:
        problem = design.shifted(shift).problem
        indices = problem.indices(params)
        value += (predict(indices) * weights).mean(axis=1)
        if with_gradient:
            steps = _INDEX_STEP * np.eye(len(indices))[..., None]
            rises = [
                ((predict(indices + step) - predict(indices - step)) * weights) @ block
                for step, block in zip(steps, problem.blocks, strict=True)
            ]
            gradient += np.hstack(rises) / (2 * _INDEX_STEP * rows)
    return value, gradient


def moved_regressors(scenarios: list[Scenario]) -> set[Regressor]:
    """Those whose coefficients the margin tells about."""
    return {
        regressor
        for regressor in scenarios[0].shift
        if np.any(sum(weights * shift[regressor] for shift, weights in scenarios))
    }


def marginal_effects(
    design: Design, values: ColumnValues, by_year: list[ScoreMoves]
) -> tuple[list[Margin], dict[str, str]]:
    """The effects that exist, and why each other variable has none."""
    jumping = {name for part in design.expressions for name in part.jumps_with}
    effects, omitted = list[Margin](), {}
    for name in design.names:
        if any(moves.is_score(name) for moves in by_year):
            continue
        levels = _levels(values, name)
        if name in values.categories and len(levels) > MAX_LEVELS:
            omitted[name] = f"it has over {MAX_LEVELS} levels"
        elif name in values.categories or len(levels) == 2:
            effects += _switches(name, levels)
        elif name in jumping:
            omitted[name] = "it enters through a step"
        else:
            effects.append(Margin(name, PER_UNIT, partial(_slope, name, _set_number)))
    for moves in by_year:
        stepped = {moves.plain_name(name) for name in jumping if moves.is_score(name)}
        for score in moves.variables:
            if score in stepped or (stepped and not moves.moves_alone(score)):
                omitted[score] = "it enters through a step"
            else:
                together = moves.shrinks_the_others(score)
                effects.append(
                    Margin(score, PER_UNIT, partial(_slope, score, moves.moved), together)
                )
    return effects, omitted


def predictions(
    values: ColumnValues, by_year: list[ScoreMoves], drawn: list[str], score: str
) -> list[Margin]:
    """The average prediction with every row given the same value of the score, over its range."""
    movers: dict[str, Move] = {name: moves.moved for moves in by_year for name in moves.movable}
    movers |= {n: _set_number for n in drawn if not any(moves.is_score(n) for moves in by_year)}
    if score not in movers:
        raise InputError(
            f"The figure cannot be drawn against {score!r}. With this DOE formula, --against "
            f"takes one of {', '.join(movers)}."
        )
    together = any(score in m.movable and m.shrinks_the_others(score) for m in by_year)

    def scenarios(at: float, design: Design, values: ColumnValues) -> list[Scenario]:
        moved = movers[score](values, score, np.full(len(design.problem.y), at))
        return [Scenario(design.shift(values, moved), 1.0)]

    low, high = np.quantile(values.numbers[score], _CURVE_QUANTILES)
    grid = np.linspace(low, high, _CURVE_POINTS)
    return [Margin(score, float(at), partial(scenarios, at), together) for at in grid]


def _levels(values: ColumnValues, name: str) -> dict[str, int]:
    """The column's values in order, each with a row that has it; of numbers, the first few."""
    if name in values.categories:
        factor = values.categories[name]
        codes, rows = np.unique(factor.codes, return_index=True)
        return {factor.categories[c]: row for c, row in zip(codes, rows, strict=True) if c >= 0}
    distinct = pd.Series(values.numbers[name]).dropna().drop_duplicates().nsmallest(3)
    return {f"{number:.12g}": row for row, number in zip(distinct.index, distinct, strict=True)}


def _switches(name: str, levels: dict[str, int]) -> Iterator[Margin]:
    (base, base_row), *others = levels.items()

    def scenarios(row: int, design: Design, values: ColumnValues) -> list[Scenario]:
        return [
            Scenario(design.shift(values, values.like_row(name, like)), weight)
            for like, weight in ((row, 1.0), (base_row, -1.0))
        ]

    for level, row in others:
        yield Margin(name, f"{base} to {level}", partial(scenarios, row))


def _set_number(values: ColumnValues, name: str, to: Floats) -> ColumnValues:
    return values.with_numbers({name: to})


def _slope(name: str, move: Move, design: Design, values: ColumnValues) -> list[Scenario]:
    """
    Two steps of differencing, because no one step suits both: a logarithm needs a step in
    proportion to the value, and the probabilities one that moves the index by enough.
    """
    at = values.numbers[name]
    unit = min(float(np.nanstd(at)), 1.0) or 1.0
    step = _STEP * np.where(np.abs(at) > _ROUNDED_ZERO * unit, np.abs(at), unit)
    rises = design.shift(move(values, name, at - step), move(values, name, at + step))
    slopes: Shift = {regressor: rise / (2 * step) for regressor, rise in rises.items()}
    reach = design.reach(slopes)
    length = _STEP / np.where(reach > 0, reach, 1)
    return [
        Scenario({r: sign * length * slope for r, slope in slopes.items()}, sign / (2 * length))
        for sign in (1, -1)
    ]
