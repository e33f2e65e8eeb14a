"""A model fitted to all rows: its coefficients, what went wrong, and Vuong's test."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import ndtr

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.compare.design import Design
from doe_dask.compare.estimators import fit, runs_away
from doe_dask.compare.newton import Maximum, independent

_SHARE_OF_LARGEST_MOVE = 0.01


@dataclass(frozen=True)
class Fitted:
    coefficients: pd.DataFrame  # equation, term, estimate, se, z, p
    log_likelihoods: Floats
    problems: list[str]

    @property
    def aic(self) -> float:
        return float(2 * len(self.coefficients) - 2 * self.log_likelihoods.sum())


def fit_design(design: Design, clusters: Ints) -> Fitted:
    found = fit(design.problem)
    unsettled = _unsettled(design, found)
    table = pd.DataFrame(design.terms, columns=["equation", "term"])
    with np.errstate(all="ignore"):  # a fit that ran away may overflow, and is reported below
        table["estimate"], jacobian = design.report(found.params)
        errors = _errors(design, found, jacobian, clusters) if found.converged else np.nan
    table["se"] = np.where(unsettled, np.nan, errors)
    table["z"] = table["estimate"] / table["se"]
    table["p"] = 2 * ndtr(-table["z"].abs())
    problems = _problems(design, found, unsettled)
    return Fitted(table, design.problem.log_likelihoods(found.params), problems)


def _problems(design: Design, found: Maximum, unsettled: Bools) -> list[str]:
    slopes = unsettled & (design.ranges > 0)
    named = compress(design.terms, slopes if slopes.any() else unsettled)
    names = ", ".join(f"{term} ({equation})" if equation else term for equation, term in named)
    problems = [f"collinearity: left out {', '.join(design.collinear)}"] if design.collinear else []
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


def _errors(design: Design, found: Maximum, jacobian: Floats, clusters: Ints) -> Floats:
    """The sandwich with Stata's factor G / (G - 1), for G clusters."""
    model = design.problem.likelihood()
    information, scores = -model.hessian(found.params), model.score_obs(found.params)
    free = independent(information)
    sums = pd.DataFrame(scores, copy=False).groupby(clusters).sum().to_numpy()[:, free]
    if len(sums) < 2:
        return np.full(len(design.terms), np.nan)
    influence = jacobian[:, free] @ np.linalg.solve(information[np.ix_(free, free)], sums.T)
    return np.sqrt((influence**2).sum(axis=1) * len(sums) / (len(sums) - 1))


def vuong(cinc: Fitted, doe: Fitted) -> float:
    """With the BIC correction; positive where DOE fits better. NaN if the fits are the same."""
    gains = doe.log_likelihoods - cinc.log_likelihoods
    penalty = (len(doe.coefficients) - len(cinc.coefficients)) * np.log(len(gains)) / 2
    spread = gains.std(ddof=1)
    return (
        float((gains.sum() - penalty) / (spread * len(gains) ** 0.5)) if spread > 1e-9 else np.nan
    )
