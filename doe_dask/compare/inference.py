"""A model fitted to all rows: its clustered errors, what went wrong, and Vuong's test."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.compare.design import Design
from doe_dask.compare.newton import Maximum, independent
from doe_dask.compare.regressions import fit, runs_away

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
