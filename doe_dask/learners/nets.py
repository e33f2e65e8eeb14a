"""Averaged neural nets, as caret's avNNet fits them with R's nnet."""

from collections.abc import Sequence

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.learners.base import Learner, Price, Setting, StateGrid, standardisation
from doe_dask.learners.nets_kernel import LANES, fit_nets, in_blocks, score_pairs
from doe_dask.learners.settings import Count, NotNegative, Seed, fold_by_fold, with_settings

START_RANGE = 0.7
# The error's rough curvature in each kind of weight, for a row. It only steers the search.
HIDDEN_CURVATURE, OUTPUT_CURVATURE, BIAS_CURVATURE = 0.005, 0.0005, 0.01


@with_settings
class AveragedNets(Learner):
    """
    The average of `n_nets` nets that differ in their random starting weights.

    Each has `size` logistic hidden units on standardised features and a logistic output for each
    class. It minimises the summed squared error against the class indicators plus `decay` times
    the sum of squared weights, biases included. The averaged outputs are scaled to sum to one.
    """

    summary = "The average of several small neural networks."
    price = Price(4.5e-4, 0.0015, 0.01, "n_nets", setup=5e-5, growth=1.5)

    size: Count = 5
    decay: NotNegative = 0.1
    n_nets: Count = 10
    max_iter: Count = 1000
    random_state: Seed = None

    def _fit(self, X: Floats, y: Ints) -> None:
        self._fit_prepared(_TrainingSet(X, y))

    def _fit_prepared(self, data: "_TrainingSet") -> None:
        n_inputs, size, decay = len(data.axes), int(self.size), float(self.decay)
        starts = data.starts(self.n_nets, size, np.random.default_rng(self.random_state))
        split, end = size * n_inputs, starts.shape[1]
        padded = np.zeros((self.n_nets + 1, end + -end % LANES), np.float32)
        nets, units = padded[:-1], padded[-1]
        nets[:, :end], units[:end] = starts, data.search_units(size, decay)
        stopping = int(self.max_iter), _tolerance(decay)
        # Evaluations of the error, over all nets.
        self.n_iter_ = fit_nets(data.inputs, data.targets, size, decay, nets, units, *stopping)
        hidden = data.axes @ nets[:, :split].reshape(-1, n_inputs).T
        self.mean_, self.scale_ = data.mean, data.scale
        self.hidden_weights_, self.hidden_biases_ = hidden[:-1], hidden[-1]
        self.output_weights_ = nets[:, split:end].reshape(self.n_nets, -1, size + 1).copy()

    def _predict(self, X: Floats) -> Floats:
        signals = (X - self.mean_) / self.scale_ @ self.hidden_weights_
        return self._score_pairs(self.hidden_biases_[None], signals)[0]

    def _predict_grid(self, grid: StateGrid) -> Floats:
        weights = self.hidden_weights_ / self.scale_[:, None]
        part_a = (grid.a - self.mean_ * ~grid.from_b) @ weights + self.hidden_biases_
        return self._score_pairs(part_a, (grid.b - self.mean_ * grid.from_b) @ weights)

    def _score_pairs(self, part_a: Floats, part_b: Floats) -> Floats:
        out = np.empty((len(part_a), len(part_b), self.output_weights_.shape[1]))
        part_a = np.ascontiguousarray(part_a, np.float32)
        score_pairs(part_a, in_blocks(part_b), self.output_weights_, out)
        return out

    def tuning_predictions(
        self, X: Floats, y: Ints, settings: Sequence[Setting], folds: Ints
    ) -> Floats:
        models = self.variants(settings)

        def predict(X: Floats, y: Ints, held_out: Floats) -> list[Floats]:
            data = _TrainingSet(X, y)
            for model in models:
                model._fit_prepared(data)
            return [model._predict(held_out) for model in models]

        return fold_by_fold(predict, len(models), X, y, folds)


def _tolerance(decay: float) -> float:
    """
    The relative gain per step at which a fit ends. Strong decay gives a clear minimum that repays
    precision; under weak decay the last gains take hundreds of steps and only overfit.
    """
    return float(np.interp(decay, (0.01, 0.1), (1e-3, 1e-5)))


class _TrainingSet:
    """
    Standardised rows and a constant, turned onto their principal axes. Turning leaves the penalty
    as it is, and lets a diagonal preconditioner undo the correlation between features.
    """

    def __init__(self, X: Floats, y: Ints) -> None:
        self.mean, self.scale = standardisation(X)
        self.n_rows, self.n_classes = len(y), int(y.max()) + 1
        constant = np.ones(len(y))
        design = np.column_stack([(X - self.mean) / self.scale, constant])
        self.squares, self.axes = np.linalg.eigh(design.T @ design)
        self.inputs = in_blocks(design @ self.axes)
        self.targets = in_blocks(np.column_stack([np.eye(self.n_classes)[y], constant]))

    def starts(self, n_nets: int, size: int, rng: np.random.Generator) -> Floats:
        """Uniform random weights, a net a row, turned like the inputs."""
        hidden = rng.uniform(-START_RANGE, START_RANGE, (n_nets, size * len(self.axes)))
        output = rng.uniform(-START_RANGE, START_RANGE, (n_nets, self.n_classes * (size + 1)))
        # Where the rows do not vary the best weight is zero, and weak decay is slow to get there.
        varies = self.squares > 1e-10 * self.n_rows
        hidden = hidden.reshape(n_nets * size, -1) @ self.axes * varies
        return np.hstack([hidden.reshape(n_nets, -1), output])

    def search_units(self, size: int, decay: float) -> Floats:
        """For each weight of a net, its expected curvature to the power -1/2."""
        hidden = np.tile(HIDDEN_CURVATURE * self.squares.clip(1), size)
        one_output = [OUTPUT_CURVATURE] * size + [BIAS_CURVATURE]
        output = self.n_rows * np.tile(one_output, self.n_classes)
        return (np.concatenate([hidden, output]) + 2 * decay) ** -0.5
