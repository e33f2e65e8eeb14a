"""One model on all rows: coefficients, effects and errors, and their spread over the draws."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.compare.design import Design
from doe_dask.compare.margins import Margin, average, marginal_effects, moved_regressors
from doe_dask.compare.names import ColumnValues
from doe_dask.compare.regressions import ESTIMATORS, Maximum, fit, independent, maximize, runs_away
from doe_dask.compare.sample import Regression

_SHARE_OF_LARGEST_MOVE = 0.01


@dataclass(frozen=True)
class Fitted:
    params: Floats
    covariance_root: Floats  # R, where the clustered covariance of `params` is R'R
    unsettled: Bools  # the design's terms whose estimates mean nothing
    log_likelihoods: Floats
    problems: list[str]

    @property
    def aic(self) -> float:
        return float(2 * len(self.params) - 2 * self.log_likelihoods.sum())

    def errors(self, gradients: Floats) -> Floats:
        """By the delta method, for quantities with a row of `gradients` each."""
        return np.linalg.norm(gradients @ self.covariance_root.T, axis=1)


def fit_design(design: Design, clusters: Ints) -> Fitted:
    found = fit(design.problem)
    unsettled = _unsettled(design, found)
    return Fitted(
        found.params,
        _covariance_root(design, found, clusters),
        unsettled,
        design.problem.log_likelihoods(found.params),
        _problems(design, found, unsettled),
    )


def _problems(design: Design, found: Maximum, unsettled: Bools) -> list[str]:
    slopes = unsettled & (design.ranges > 0)
    named = compress(design.terms, slopes if slopes.any() else unsettled)
    names = ", ".join(f"{term} ({equation})" if equation else term for equation, term in named)
    collinear = ", ".join(map(str, design.collinear))
    problems = [f"collinearity: left out {collinear}"] if collinear else []
    if not found.converged:
        problems.append(f"no convergence: the estimates of {names or 'the model'} did not settle")
    elif runs_away(design.problem, found):
        problems.append(f"separation: no finite estimate for {names}")
    elif names:
        problems.append(f"not identified: the likelihood is flat in {names}")
    return problems


def _unsettled(design: Design, found: Maximum) -> Bools:
    flat = (design.to_reported @ ~found.free) != 0
    if found.converged and not runs_away(design.problem, found):
        return flat
    moves = np.abs(design.to_reported @ found.last_step)
    moves *= np.where(design.ranges > 0, design.ranges, 1)
    return flat | (moves > _SHARE_OF_LARGEST_MOVE * moves[design.ranges > 0].max(initial=0))


def _covariance_root(design: Design, found: Maximum, clusters: Ints) -> Floats:
    """The sandwich with Stata's factor G / (G - 1), for G clusters."""
    count = clusters.max() + 1
    if count < 2 or not found.converged:
        return np.full((1, len(found.params)), np.nan)
    model = design.problem.likelihood()
    information, scores = -model.hessian(found.params), model.score_obs(found.params)
    free = independent(information)
    sums = pd.DataFrame(scores, copy=False).groupby(clusters).sum().to_numpy()
    influence = np.zeros_like(sums)
    influence[:, free] = np.linalg.solve(information[np.ix_(free, free)], sums[:, free].T).T
    return np.linalg.qr(influence, mode="r") * np.sqrt(count / (count - 1))


def vuong(cinc: Fitted, doe: Fitted, clusters: Ints) -> float:
    """
    With the BIC correction; positive where DOE fits better, and NaN if the fits are the same.
    With a cluster for each row it is the usual statistic.
    """
    gains = doe.log_likelihoods - cinc.log_likelihoods
    penalty = (len(doe.params) - len(cinc.params)) * np.log(len(gains)) / 2
    sums = np.bincount(clusters, gains - gains.mean())
    if len(sums) < 2 or gains.std() < 1e-9:
        return np.nan
    return float((gains.sum() - penalty) / (sums.std(ddof=1) * np.sqrt(len(sums))))


CONFIDENCE = 0.95
_AS_GOOD_AS_NORMAL = 1e10  # degrees of freedom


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
        self._refits: list[Floats] = []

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
        design = self.regression.design
        scenarios = margin.scenarios(design, self.regression.values)
        value, gradient = average(design, self.fitted.params, scenarios, with_gradient=True)
        moved = moved_regressors(scenarios)
        # Probabilities that move together keep their sum, so one of them may well be left out.
        if not np.isfinite(value).all():
            self.without_effect[margin.subject] = "a term is then undefined in some row"
        elif moved.intersection(design.collinear) and not margin.together:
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
        return len(self._refits) if len(self._refits) > 1 else 0

    def add_draw(self, scores: dict[str, Floats]) -> None:
        """Fit again, on the same rows, with these values of the scores."""
        design, values = self.regression.design, self.regression.values
        drawn = values.with_numbers({name: scores[name] for name in scores.keys() & values.numbers})
        with np.errstate(all="ignore"):
            estimates = self._refit(design.shifted(design.shift(values, drawn)), drawn)
        if estimates is None:
            self.failed_draws += 1
        else:
            self._refits.append(estimates)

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
        spread = np.std(self._refits, axis=0, ddof=1) if self.draws else np.zeros(len(rows))
        errors = with_draws(rows["estimate"], rows["se_plain"], spread, self.draws)
        return rows.reindex(columns=labels).join(errors)[rows["table"] == name]

    def draw_problems(self) -> list[str]:
        errors = self.table("coefficients", ["term"]).set_index("term")["se_plain"]
        return lopsided_draws(errors, np.array(self._refits)[:, : len(errors)])


def lopsided_draws(se_plain: pd.Series, refits: Floats) -> list[str]:
    """A warning if one draw gives most of a variance that adds over a tenth to a term's error."""
    squares = (refits - refits.mean(axis=0)) ** 2
    matters = np.hypot(se_plain, refits.std(axis=0, ddof=1)) > 1.1 * se_plain
    terms = se_plain.index[matters & (2 * squares.max(axis=0) > squares.sum(axis=0))].unique()
    warning = (
        f"one of the {len(refits)} draws gives over half of the draws' variance for "
        f"{', '.join(map(str, terms[:5]))}{', ...' * (len(terms) > 5)}, so the standard error is "
        "unsteady: use more draws (scoring.draws in the job)"
    )
    return [warning] if len(terms) and len(refits) > 2 else []  # each of two gives just half


def with_draws(
    estimate: pd.Series, se_plain: pd.Series, spread: Floats, draws: int
) -> pd.DataFrame:
    """Errors and intervals that include the estimates' `spread` over the draws."""
    se_draws = pd.Series(spread, se_plain.index).where(se_plain.notna())
    se = (se_plain**2 + se_draws**2) ** 0.5 if draws else se_plain
    # Satterthwaite's degrees of freedom: a spread from a few draws is itself uncertain.
    freedom = np.minimum((max(draws, 2) - 1) * (se / se_draws) ** 4, _AS_GOOD_AS_NORMAL)
    z, reach = estimate / se, stdtrit(freedom, (1 + CONFIDENCE) / 2) * se
    figures = {"estimate": estimate, "se": se, "z": z, "p": 2 * stdtr(freedom, -z.abs())}
    figures |= {"low": estimate - reach, "high": estimate + reach}
    return pd.DataFrame(figures | {"se_plain": se_plain, "se_draws": se_draws})
