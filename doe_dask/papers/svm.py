"""A radial support vector machine with probabilities, as kernlab's `ksvm` defines it."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.learners.base import Learner, Price, Setting, StateGrid, require, standardisation
from doe_dask.learners.settings import Positive, Seed, with_settings
from doe_dask.papers.svm_kernel import KernelCache, fit_sigmoid, rbf, solve_dual

CACHE_BYTES = 900_000_000  # the whole kernel matrix up to 15,000 rows
BLOCK_ROWS = 64
BLOCK_CELLS = 4096
# Scaling a solution up also scales its rounding error, so a longer jump in C starts afresh.
LONGEST_WARM_JUMP = 4
LARGEST_LOG_ODDS = 16.0  # keeps every coupled probability above rounding error
MAX_ROWS = 32_000  # the solver packs a row's number into 15 bits
CALIBRATION_FOLDS = 3


def blocks(length: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))


def class_pairs(y: Ints) -> Iterator[tuple[Bools, Bools]]:
    """For each pair of classes, its rows and which of those belong to the first class."""
    for first, second in combinations(range(y.max() + 1), 2):
        rows = (y == first) | (y == second)
        yield rows, y[rows] == first


def kernel_cache(Z: Floats, sigma: float) -> KernelCache:
    slots = min(len(Z), CACHE_BYTES // (4 * len(Z)))
    return KernelCache(
        points=Z.copy(order="C"),
        columns=Z.T.copy(),
        sigma=float(sigma),
        values=np.empty((slots, len(Z)), np.float32),
        slots=np.full(len(Z), -1),
        owners=np.full(slots, -1),
        last_filled=np.array([-1]),
    )


def cost_path(
    kernel: KernelCache, signs: Floats, costs: Sequence[float]
) -> Iterator[tuple[Floats, float, Floats]]:
    """Dual coefficients, intercept and all rows' decision values at each of the rising costs."""
    weights, fitted, previous = np.zeros(len(signs)), np.zeros(len(signs)), 0.0
    for cost in map(float, costs):
        if cost > LONGEST_WARM_JUMP * previous:
            weights[:], fitted[:] = 0, 0
        else:
            fitted *= cost / previous
        residual = (signs - fitted).astype(np.float32)
        intercept = solve_dual(kernel, signs, cost, weights, residual)
        if not np.isfinite(intercept):
            raise ValueError(f"the support vector machine did not converge; use a C below {cost}")
        fitted[:], previous = signs - residual, cost
        yield cost * weights, intercept, fitted + intercept


def held_out_decisions(kernel: KernelCache, signs: Floats, folds: Ints, cost: float) -> Floats:
    """Each row's decision value, from a machine that never saw its fold's labels."""
    decisions = np.empty(len(folds))
    for fold in np.unique(folds):
        test = folds == fold
        _, _, values = next(cost_path(kernel, np.where(test, 0.0, signs), [cost]))
        decisions[test] = values[test]
    return decisions


def held_out_probabilities(
    Z: Floats, y: Ints, folds: Ints, sigma: float, costs: Sequence[float]
) -> Floats:
    """Probabilities (costs, rows, classes), each fold calibrated on the other folds' rows."""
    pairs = np.array(list(combinations(range(y.max() + 1), 2)), dtype=int).reshape(-1, 2)
    log_odds = np.empty((len(pairs), len(costs), len(y)))
    for pair, (rows, positive) in enumerate(class_pairs(y)):
        log_odds[pair] = _held_out_log_odds(Z, rows, positive, folds, sigma, costs)
    probabilities = np.zeros((len(costs), len(y), y.max() + 1))
    for fold in np.unique(folds):
        test = folds == fold
        present = np.unique(y[~test])
        trained = np.isin(pairs, present).all(axis=1)
        for index in range(len(costs)):
            coupled = couple(log_odds[:, index][np.ix_(trained, test)], len(present))
            probabilities[index][np.ix_(test, present)] = coupled
    return probabilities


def _held_out_log_odds(
    Z: Floats, rows: Bools, positive: Bools, folds: Ints, sigma: float, costs: Sequence[float]
) -> Floats:
    """One pair's log odds, (costs, rows), for the rows of every class."""
    kernel = kernel_cache(Z[rows], sigma)
    decisions = np.empty((len(costs), len(Z)))
    for fold in np.unique(folds):
        test = folds == fold
        signs = np.where(test[rows], 0.0, np.where(positive, 1.0, -1.0))
        weights, intercepts, values = map(
            np.array, zip(*cost_path(kernel, signs, costs), strict=True)
        )
        decisions[:, test & rows] = values[:, test[rows]]
        others = np.flatnonzero(test & ~rows)
        for block in blocks(len(others), BLOCK_ROWS):
            similarity = rbf(Z[others[block]], kernel.columns, kernel.sigma)
            decisions[:, others[block]] = weights @ similarity.T + intercepts[:, None]
    log_odds = np.empty_like(decisions)
    for fold in np.unique(folds):
        test = folds == fold
        for index, values in enumerate(decisions):
            slope, offset = fit_sigmoid(values[rows & ~test], positive[~test[rows]])
            log_odds[index, test] = slope * values[test] + offset
    return log_odds


def couple(log_odds: Floats, classes: int) -> Floats:
    """
    Probabilities (rows, classes) from log odds (class pairs, rows).

    Wu, Lin and Weng's (2004) second method: minimise the sum of (r_ji p_i - r_ij p_j)^2, or p'Qp,
    on the simplex. The solution is proportional to the inverse of Q + 11' times 1.
    """
    probabilities = np.empty((log_odds.shape[1], classes))
    for block in blocks(len(probabilities), BLOCK_CELLS):
        odds = np.exp(np.clip(log_odds[:, block], -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
        system = np.ones((classes, classes, odds.shape[1]))
        for pair, (i, j) in enumerate(combinations(range(classes), 2)):
            loses = 1 / (1 + odds[pair])
            wins = odds[pair] * loses
            system[i, i] += loses * loses
            system[j, j] += wins * wins
            system[i, j] -= wins * loses
        solution = _solve_for_ones(system)
        probabilities[block] = (solution / solution.sum(axis=0)).T
    return probabilities


def _solve_for_ones(system: Floats) -> Floats:
    """Solve positive definite systems, stacked on the last axis, from their upper triangles."""
    solution = np.ones(system.shape[1:])
    for i, j in combinations(range(len(system)), 2):
        factor = system[i, j] / system[i, i]
        system[j, j:] -= factor * system[i, j:]
        solution[j] -= factor * solution[i]
    for i in reversed(range(len(system))):
        solution[i] /= system[i, i]
        solution[:i] -= system[:i, i] * solution[i]
    return solution


@with_settings
class RbfSvm(Learner):
    """
    One machine for each pair of classes, with kernel exp(-sigma d^2) on standardised columns.

    Each pair's sigmoid is fitted on cross-validated decision values, whose folds `random_state`
    draws, and the pairs' probabilities are then coupled. At most `MAX_ROWS` training rows.
    """

    summary = "A support vector machine with a radial kernel."
    price = Price(0.004, 0.11, 1.3, shared=("C",), setup=6e-4, growth=2)
    max_rows = MAX_ROWS

    sigma: Positive = 0.2
    C: Positive = 1.0
    random_state: Seed = None

    def _fit(self, X: Floats, y: Ints) -> None:
        self.centre_, self.scale_ = standardisation(X)
        Z = self._standardised(X)
        folds = _stratified_folds(y, self.random_state)
        pairs = list(class_pairs(y))
        weights = np.zeros((len(pairs), len(y)))
        self.intercepts_ = np.empty(len(pairs))
        self.sigmoids_ = np.empty((len(pairs), 2))
        for pair, (rows, positive) in enumerate(pairs):
            kernel, signs = kernel_cache(Z[rows], self.sigma), np.where(positive, 1.0, -1.0)
            decisions = held_out_decisions(kernel, signs, folds[rows], self.C)
            self.sigmoids_[pair] = fit_sigmoid(decisions, positive)
            weights[pair, rows], self.intercepts_[pair], _ = next(
                cost_path(kernel, signs, [self.C])
            )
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
        require(len(y) <= MAX_ROWS, "the rows", f"at most {MAX_ROWS:,}", len(y))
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


def _stratified_folds(y: Ints, seed: int | None) -> Ints:
    """Unlike scikit-learn's splitter, this accepts classes with fewer rows than folds."""
    order = np.lexsort((np.random.default_rng(seed).random(len(y)), y))
    return np.argsort(order) % CALIBRATION_FOLDS
