"""The five estimators of the paper's appendix A.5: likelihoods, starts and predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri, softmax
from statsmodels.discrete.discrete_model import Logit, MNLogit, Probit

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.compare.newton import Likelihood, Maximum, maximize
from doe_dask.compare.probits import HeteroskedasticProbit, OrderedProbit

_PILOT_ROWS = 50_000
_PILOT_TOLERANCE = 1.0  # so that a term which separates the pilot's rows does not run away
_STILL_MOVING = 0.05  # a last step's change to a linear predictor; regular fits are near 0
_UNCHECKED = {"check_rank": False, "hasconst": False}  # both would take an SVD for every fold


@dataclass(frozen=True, eq=False)
class Problem:
    """A model on its rows. The parameters multiply each of `blocks` in turn, to give an index."""

    model: str
    y: Ints
    classes: int
    x: Floats  # the intercept, if there is one, comes first
    z: Floats  # the variance equation; without columns unless the model has one
    intercept: bool

    def rows(self, chosen: Bools | Ints) -> "Problem":
        return replace(self, y=self.y[chosen], x=self.x[chosen], z=self.z[chosen])

    @property
    def blocks(self) -> list[Floats]:
        if self.model == "mlogit":
            return [self.x] * (self.classes - 1)
        if self.model == "oprobit":  # the intercept's column carries each free cutpoint
            return [self.x] + [self.x[:, :1]] * (self.classes - 2)
        return [self.x, self.z] if self.z.size else [self.x]

    def indices(self, params: Floats) -> Floats:
        """Shape (blocks, rows)."""
        parts = np.split(params, np.cumsum([block.shape[1] for block in self.blocks])[:-1])
        return np.stack([block @ part for block, part in zip(self.blocks, parts, strict=True)])

    def likelihood(self) -> Likelihood:
        return ESTIMATORS[self.model].likelihood(self)

    def log_likelihoods(self, params: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.likelihood().loglikeobs(params).reshape(len(self.y), -1).sum(axis=1)


@dataclass(frozen=True)
class Estimator:
    title: str
    binary: bool
    likelihood: Callable[[Problem], Likelihood]
    start: Callable[[Problem], Floats]
    probabilities: Callable[[Floats], Floats]  # (classes, rows), from `Problem.indices`


def _intercepts(problem: Problem, values: Floats) -> Floats:
    params = np.zeros((len(values), problem.x.shape[1]))
    params[:, 0] = values * problem.intercept
    return params.ravel()


def _logit_start(problem: Problem) -> Floats:
    counts = np.bincount(problem.y)
    return _intercepts(problem, np.log(counts[1:] / counts[0]))


def _probit_start(problem: Problem) -> Floats:
    cuts = ndtri(np.bincount(problem.y).cumsum()[:-1] / len(problem.y))
    return np.concatenate([_intercepts(problem, -cuts[:1]), cuts[1:] - cuts[0]])


def _heteroskedastic_start(problem: Problem) -> Floats:
    probit = fit(replace(problem, model="probit", z=problem.z[:, :0]))
    return np.concatenate([probit.params, np.zeros(problem.z.shape[1])])


def _logit_probabilities(indices: Floats) -> Floats:
    return softmax(np.vstack([np.zeros_like(indices[0]), indices]), axis=0)


def _probit_probabilities(indices: Floats) -> Floats:
    cuts = np.vstack([np.zeros_like(indices[0]), indices[1:]])
    return np.diff(ndtr(cuts - indices[0]), axis=0, prepend=0, append=1)


ESTIMATORS = {
    "logit": Estimator(
        "logit", True, lambda p: Logit(p.y, p.x, **_UNCHECKED), _logit_start, _logit_probabilities
    ),
    "probit": Estimator(
        "probit",
        True,
        lambda p: Probit(p.y, p.x, **_UNCHECKED),
        _probit_start,
        _probit_probabilities,
    ),
    "mlogit": Estimator(
        "multinomial logit",
        False,
        lambda p: MNLogit(np.eye(p.classes)[p.y], p.x, **_UNCHECKED),
        _logit_start,
        _logit_probabilities,
    ),
    "oprobit": Estimator(
        "ordered probit",
        False,
        lambda p: OrderedProbit(p.y, p.x, p.classes),
        _probit_start,
        _probit_probabilities,
    ),
    "hetprobit": Estimator(
        "heteroskedastic probit",
        True,
        lambda p: HeteroskedasticProbit(p.y, p.x, p.z),
        _heteroskedastic_start,
        lambda indices: _probit_probabilities(indices[:1] / np.exp(indices[1:].sum(axis=0))),
    ),
}


def fit(problem: Problem) -> Maximum:
    """Nothing but the problem's own rows decides where the search starts."""
    start, model = ESTIMATORS[problem.model].start(problem), problem.likelihood()
    if (stride := len(problem.y) // _PILOT_ROWS) >= 4:
        # Rows in order of outcome, so that a fit to every few of them has the classes' shares.
        pilot = problem.rows(np.argsort(problem.y, kind="stable")[::stride])
        rough = maximize(pilot.likelihood(), start, _PILOT_TOLERANCE).params
        with np.errstate(all="ignore"):
            start = (
                rough if model.loglikeobs(rough).sum() > model.loglikeobs(start).sum() else start
            )
    return maximize(model, start)


def runs_away(problem: Problem, found: Maximum) -> bool:
    """Under separation the likelihood levels off while the predictions of some rows still move."""
    return bool(np.abs(problem.indices(found.last_step)).max() > _STILL_MOVING)
