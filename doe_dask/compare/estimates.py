"""One model's coefficients, marginal effects and curve, and their spread over the draws."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.stats import t

from doe_dask.arrays import Floats, RunningSpread
from doe_dask.compare.design import Design
from doe_dask.compare.inference import Fitted
from doe_dask.compare.margins import Margin, average, marginal_effects, moved_regressors
from doe_dask.compare.names import ColumnValues
from doe_dask.compare.newton import maximize
from doe_dask.compare.regressions import ESTIMATORS, runs_away
from doe_dask.compare.sample import Regression

CONFIDENCE = 0.95


class Estimates:
    """The estimates come from the scores themselves; `add_draw` only widens their errors."""

    def __init__(self, regression: Regression, fitted: Fitted, levels: list[str]) -> None:
        self.regression, self.fitted = regression, fitted
        design = regression.design
        binary = ESTIMATORS[design.problem.model].binary
        self._outcomes = slice(1 if binary else 0, None)
        self._levels = levels[self._outcomes]
        self._margins: list[Margin] = []
        self._rows: list[dict[str, object]] = []
        self.failed_draws = 0
        effects, self.without_effect = marginal_effects(design, regression.values, regression.moves)
        with np.errstate(all="ignore"):  # what overflows or is undefined is reported as such
            self._add_coefficients()
            for margin in effects:
                self._add_margin("effects", "change", margin)
            for margin in regression.curve:
                self._add_margin("curve", "at", margin)
        self._spread = RunningSpread()

    def _add_coefficients(self) -> None:
        estimates, jacobian = self.regression.design.report(self.fitted.params)
        errors = np.where(self.fitted.unsettled, np.nan, self.fitted.errors(jacobian))
        self._rows += [
            {"table": "coefficients", "equation": equation, "term": term}
            | {"estimate": estimate, "se_plain": error}
            for (equation, term), estimate, error in zip(
                self.regression.design.terms, estimates, errors, strict=True
            )
        ]

    def _add_margin(self, table: str, label: str, margin: Margin) -> None:
        design, moves = self.regression.design, self.regression.moves
        scenarios = margin.scenarios(design, self.regression.values)
        value, gradient = average(design, self.fitted.params, scenarios, with_gradient=True)
        moved = moved_regressors(scenarios)
        # Probabilities that move together keep their sum, so one of them may well be left out.
        together = moves.is_score(margin.variable) and moves.shrinks_the_others(margin.variable)
        if not np.isfinite(value).all():
            self.without_effect[margin.subject] = "a term is then undefined in some row"
        elif moved.intersection(design.collinear) and not together:
            self.without_effect[margin.subject] = "it moves a term that was left out"
        else:
            unsettled = {design.terms[at][1] for at in np.flatnonzero(self.fitted.unsettled)}
            errors = self.fitted.errors(gradient)
            errors *= np.nan if unsettled.intersection(map(str, moved)) else 1
            self._margins.append(margin)
            self._rows += [
                {"table": table, "variable": margin.variable, label: margin.label, "outcome": level}
                | {"estimate": estimate, "se_plain": error}
                for level, estimate, error in zip(
                    self._levels, value[self._outcomes], errors[self._outcomes], strict=True
                )
            ]

    @property
    def draws(self) -> int:
        """Those that entered the errors."""
        return self._spread.count if self._spread.count > 1 else 0

    def add_draw(self, scores: dict[str, Floats]) -> None:
        """Fit again, on the same rows, with these values of the scores."""
        design, values = self.regression.design, self.regression.values
        drawn = values.with_numbers(scores)
        with np.errstate(all="ignore"):
            estimates = self._refit(design.shifted(design.shift(values, drawn)), drawn)
        if estimates is None:
            self.failed_draws += 1
        else:
            self._spread.add(estimates)

    def _refit(self, design: Design, values: ColumnValues) -> Floats | None:
        if not all(np.isfinite(block).all() for block in design.problem.blocks):
            return None
        found = maximize(design.problem.likelihood(), self.fitted.params)
        newly_separated = runs_away(design.problem, found) and not self.fitted.unsettled.any()
        if not found.converged or newly_separated:
            return None
        margins: Iterable[Floats] = (
            average(design, found.params, margin.scenarios(design, values))[0][self._outcomes]
            for margin in self._margins
        )
        estimates = np.concatenate([design.report(found.params)[0], *margins])
        return estimates if np.isfinite(estimates).all() else None

    def table(self, name: str, labels: list[str]) -> pd.DataFrame:
        """The rows of "coefficients", "effects" or "curve"."""
        rows = pd.DataFrame(self._rows)
        spread = self._spread.deviation() if self.draws else np.zeros(len(rows))
        rows["se_draws"] = np.where(rows["se_plain"].isna(), np.nan, spread)
        rows["se"] = np.hypot(rows["se_plain"], rows["se_draws"])
        rows["z"] = rows["estimate"] / rows["se"]
        # Satterthwaite's degrees of freedom: a spread from a few draws is itself uncertain.
        freedom = (max(self.draws, 2) - 1) * (rows["se"] / rows["se_draws"]) ** 4
        rows["p"] = 2 * t.sf(rows["z"].abs(), freedom)
        reach = t.ppf((1 + CONFIDENCE) / 2, freedom) * rows["se"]
        rows["low"], rows["high"] = rows["estimate"] - reach, rows["estimate"] + reach
        figures = ["estimate", "se", "z", "p", "low", "high", "se_plain", "se_draws"]
        return rows[rows["table"] == name].reindex(columns=labels + figures)
