"""Maximum likelihood by Newton's method, which goes on where terms are collinear or separate."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from doe_dask.arrays import Bools, Floats

MAX_ITERATIONS = 100
TOLERANCE = 1e-6  # on twice the gain that the next step promises; that step is still taken
_COLLINEAR = 1e-12  # the share of a column's sum of squares that earlier columns leave
_HALVINGS = 40
_ROUNDING = 1e-12


class Likelihood(Protocol):
    """The methods of a statsmodels model."""

    def loglikeobs(self, params: Floats) -> Floats: ...
    def score(self, params: Floats) -> Floats: ...
    def score_obs(self, params: Floats) -> Floats: ...
    def hessian(self, params: Floats) -> Floats: ...


@dataclass(frozen=True)
class Maximum:
    params: Floats
    last_step: Floats
    free: Bools  # False where the likelihood is flat
    converged: bool


def independent(gram: Floats) -> Bools:
    """The columns that are not combinations of earlier ones. As in R, the later one goes."""
    diagonal = np.diag(gram)
    kept, factor = np.zeros(len(gram), bool), np.zeros_like(gram)
    for j in range(len(gram)):
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > _COLLINEAR * diagonal[j] > 0:
            kept[j], factor[j:, j] = True, rest / np.sqrt(rest[0])
    return kept


def maximize(model: Likelihood, start: Floats, tolerance: float = TOLERANCE) -> Maximum:
    params, step, free = start, np.zeros_like(start), np.ones(len(start), bool)
    with np.errstate(all="ignore"):  # a step that overflows is halved
        height = model.loglikeobs(params).sum()
        for _ in range(MAX_ITERATIONS):
            gradient, information = model.score(params), -model.hessian(params)
            if not (np.isfinite(gradient).all() and np.isfinite(information).all()):
                break
            free, step = independent(information), np.zeros_like(params)
            step[free] = np.linalg.solve(information[np.ix_(free, free)], gradient[free])
            higher = _climb(model, params, step, height)
            if higher is not None:
                params, height = higher
            if gradient @ step < tolerance:
                return Maximum(params, step, free, converged=True)
            if higher is None:
                break
    return Maximum(params, step, free, converged=False)


def _climb(
    model: Likelihood, params: Floats, step: Floats, height: float
) -> tuple[Floats, float] | None:
    for halvings in range(_HALVINGS):
        trial = params + step / 2**halvings
        if (reached := model.loglikeobs(trial).sum()) >= height - _ROUNDING * abs(height):
            return trial, reached
    return None
