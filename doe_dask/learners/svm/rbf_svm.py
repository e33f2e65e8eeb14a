"""A radial support vector machine with probabilities, as kernlab's `ksvm` defines it."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.errors import InputError
from doe_dask.learners.base import Learner, Price, Setting, require, require_count, standardisation
from doe_dask.learners.grid import StateGrid
from doe_dask.learners.svm.class_pairs import (
    BLOCK_ROWS,
    blocks,
    class_pairs,
    cost_path,
    couple,
    held_out_decisions,
    held_out_probabilities,
    kernel_cache,
)
from doe_dask.learners.svm.svm_kernel import fit_sigmoid, rbf

MAX_ROWS = 32_000  # the solver packs a row's number into 15 bits
CALIBRATION_FOLDS = 3


class RbfSvm(Learner):
    """
    One machine for each pair of classes, with kernel exp(-sigma d^2) on standardised columns.

    Each pair's sigmoid is fitted on cross-validated decision values, whose folds `random_state`
    draws, and the pairs' probabilities are then coupled. At most `MAX_ROWS` training rows.
    """

    summary = "A support vector machine with a radial kernel."
    price = Price(0.006, 0.2, 10, shared=("C",), growth=2)

    def __init__(self, sigma: float = 0.2, C: float = 1.0, random_state: int | None = None) -> None:
        self.sigma = sigma
        self.C = C
        self.random_state = random_state

    def check_params(self) -> None:
        for name, given in (("sigma", self.sigma), ("C", self.C)):
            number = isinstance(given, Real) and not isinstance(given, bool)
            require(number and 0 < given < np.inf, name, "a positive number", given)
        if self.random_state is not None:
            require_count("random_state", self.random_state, least=0)

    def _fit(self, X: Floats, y: Ints) -> None:
        _check_size(len(y))
        self.centre_, self.scale_ = standardisation(X)
        Z = self._standardised(X)
        folds = _stratified_folds(y, self.random_state)
        pairs = list(class_pairs(y))
        weights = np.zeros((len(pairs), len(y)))
        self.intercepts_ = np.empty(len(pairs))
        self.sigmoids_ = np.empty((len(pairs), 2))
        for pair, (rows, positive) in enumerate(pairs):
            kernel = kernel_cache(Z[rows], self.sigma)
            decisions = held_out_decisions(kernel, positive, folds[rows], [self.C])[0]
            self.sigmoids_[pair] = fit_sigmoid(decisions, positive)
            solution = next(cost_path(kernel, np.where(positive, 1.0, -1.0), [self.C]))
            weights[pair, rows], self.intercepts_[pair], _ = solution
        support = weights.any(axis=0)
        self.support_columns_ = Z[support].T.copy()
        self.dual_coef_ = weights[:, support].copy(order="C")

    def _predict(self, X: Floats) -> Floats:
        return self._probabilities(self._decisions(X))

    def _decisions(self, X: Floats) -> Floats:
        """Decision values of shape (class pairs, rows), positive for a pair's first class."""
        Z, columns = self._standardised(X), self.support_columns_.copy()
        decisions = np.empty((len(self.intercepts_), len(X)))
        for block in blocks(len(X), BLOCK_ROWS):
            kernel = rbf(Z[block], columns, float(self.sigma))
            # Unlike BLAS, einsum rounds a row the same way in any batch.
            decisions[:, block] = np.einsum("ps,rs->pr", self.dual_coef_, kernel)
        return decisions + self.intercepts_[:, None]

    def _predict_grid(self, grid: StateGrid) -> Floats:
        a, b = self._factor(grid.a, ~grid.from_b), self._factor(grid.b, grid.from_b)
        decisions = np.empty((len(self.intercepts_), *grid.shape))
        for pair, weights in enumerate(self.dual_coef_):
            product = (a * weights) @ b.T if len(a) < len(b) else a @ (b * weights).T
            decisions[pair] = product + self.intercepts_[pair]
        probabilities = self._probabilities(decisions.reshape(len(decisions), -1))
        return probabilities.reshape(*grid.shape, len(self.classes_))

    def tuning_predictions(
        self, X: Floats, y: Ints, settings: Sequence[Setting], folds: Ints
    ) -> Floats:
        """
        One kernel matrix, on columns standardised over all of `X`, serves every C and fold.

        A fold's sigmoid is fitted on the other folds' held-out decision values, never on its own
        rows. The machines behind those values did train on the fold, so the result is fit for
        choosing a setting and not for reporting a loss.
        """
        _check_size(len(y))
        models = self.variants(settings)
        centre, scale = standardisation(X)
        Z = (X - centre) / scale
        held_out = np.empty((len(settings), len(y), y.max() + 1))
        for sigma in {model.sigma for model in models}:
            costs = sorted({model.C for model in models if model.sigma == sigma})
            by_cost = held_out_probabilities(Z, y, folds, sigma, costs)
            for index, model in enumerate(models):
                if model.sigma == sigma:
                    held_out[index] = by_cost[costs.index(model.C)]
        return held_out

    def _standardised(self, X: Floats) -> Floats:
        return (X - self.centre_) / self.scale_

    def _factor(self, states: Floats, side: Bools) -> Floats:
        """One side's factor of the kernel, of shape (states, support vectors)."""
        points = self._standardised(states)[:, side].copy(order="C")
        return rbf(points, self.support_columns_[side], float(self.sigma))

    def _probabilities(self, decisions: Floats) -> Floats:
        log_odds = decisions * self.sigmoids_[:, :1] + self.sigmoids_[:, 1:]
        return couple(log_odds, len(self.classes_))


def _check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"the support vector machine takes at most {MAX_ROWS:,} training rows, "
            f"not {rows:,}; leave it out of the candidates"
        )


def _stratified_folds(y: Ints, seed: int | None) -> Ints:
    """Unlike scikit-learn's splitter, this accepts classes with fewer rows than folds."""
    order = np.lexsort((np.random.default_rng(seed).random(len(y)), y))
    return np.argsort(order) % CALIBRATION_FOLDS
