"""
k nearest neighbours on standardised columns, as caret's `knn` defines it.

Counting the distances under a radius vectorises, and a heap does not. So a few float32 counts trap
the k-th distance in a narrow band, and only the rows in that band are examined in float64. The
answer never depends on the starting radius, only the time does.
"""

from collections.abc import Sequence

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.compiling import compiled
from doe_dask.learners.base import Learner, Price, Setting, StateGrid, standardisation
from doe_dask.learners.settings import Count, fold_by_fold, with_settings

# Squared distances this close to the k-th are tied with it. It is caret's 1e-4, moved off the
# round number so that whole-number data cannot sit on the edge, where rounding would decide.
TIE_FACTOR = 1.0000999999731
BAND_ROWS = 16
MAX_COUNTS = 40
# Generous bounds on the relative and absolute error of a float32 distance.
SLACK, TINY = 1e-6, 1e-30
FARTHEST = 1e15  # standard deviations; keeps squared distances finite in float32


@compiled()
def _squared_distances(point: Floats, columns: Floats, exact: Floats, rough: Floats) -> None:
    for t in range(len(exact)):
        exact[t] = 0.0
    for f in range(len(point)):
        value = point[f]
        for t in range(len(exact)):
            exact[t] += (columns[f, t] - value) * (columns[f, t] - value)
    for t in range(len(exact)):
        rough[t] = exact[t]


@compiled()
def _count_within(rough: Floats, start: int, stop: int, radius: float) -> int:
    limit, count = np.float32(radius), np.int32(0)
    for t in range(np.uint64(start), np.uint64(stop)):
        count = np.int32(count + (rough[t] <= limit))
    return int(count)


@compiled(error_model="numpy")
def _bracket(rough: Floats, k: int, radius: float) -> tuple[float, float]:
    """Two radii with fewer than k rows within the first and at least k within the second."""
    low, high, inside_low, inside_high = -1.0, np.inf, 0, len(rough)
    # The first row is an int64 below because a literal 0 would compile a second signature.
    radius, stride = max(radius, 1e-6), 1.25
    for _ in range(MAX_COUNTS):
        inside = _count_within(rough, np.int64(0), len(rough), radius)
        if inside < k:
            low, inside_low = radius, inside
        else:
            high, inside_high = radius, inside
        if inside_high - inside_low <= BAND_ROWS or high <= max(low * TIE_FACTOR, TINY):
            break
        if low < 0 or high == np.inf:
            radius = radius * stride if inside < k else radius / stride
            stride *= stride
        else:
            # Aim a little past k, on the side whose bound is the looser.
            aim = k + BAND_ROWS / 4 * (1 if inside_high - k > k - inside_low else -1)
            root_low = np.sqrt(inside_low)
            share = (np.sqrt(aim) - root_low) / (np.sqrt(inside_high) - root_low)
            radius = low + (high - low) * min(max(share, 0.05), 0.95)
    return low, high


@compiled()
def _select(values: Floats, size: int, rank: int) -> float:
    """Hoare's selection of the value of a given rank, from zero, among the first `size`."""
    left, right = 0, size - 1
    while left < right:
        pivot, i, j = values[rank], left, right
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        if j < rank:
            left = i
        if rank < i:
            right = j
    return values[rank]


@compiled()
def _rows_between(rough: Floats, low: float, high: float, flags: Ints, band: Ints) -> int:
    """Write the rows in (low, high] to `band` and count them, skipping eight misses at a time."""
    floor, ceiling = np.float32(low), np.float32(high)
    for t in range(len(rough)):
        flags[t] = (rough[t] > floor) & (rough[t] <= ceiling)
    words = flags.view(np.uint64)
    hits, size = np.uint64(0), np.uint64(0)
    for word in range(len(words)):
        band[np.uint64(len(flags)) + hits] = word
        hits += np.uint64(words[word] != 0)
    for hit in range(np.int64(hits)):
        for offset in range(8):
            row = np.uint64(8 * band[len(flags) + hit] + offset)
            band[size] = row
            size += flags[row]
    return int(np.int64(size))


@compiled(error_model="numpy")
def vote_shares(
    a: Floats, b: Floats, columns_a: Floats, columns_b: Floats, starts: Ints, ks: Ints
) -> Floats:
    """
    Class shares, (ks, a, b, classes), among the neighbours of every point (a[i], b[j]).

    `columns_a` and `columns_b` are (features, rows), class c holding rows starts[c]..starts[c+1].
    """
    rows, classes, words = starts[-1], len(starts) - 1, starts[-1] // 8 + 1
    shares = np.empty((len(ks), len(a), len(b), classes))
    exact_a, rough_a = np.empty(rows), np.empty(rows, np.float32)
    exact_b, rough_b = np.empty((len(b), rows)), np.empty((len(b), rows), np.float32)
    rough, exact = np.empty(rows, np.float32), np.empty(rows)
    flags, band = np.zeros(8 * words, np.uint8), np.empty(9 * words, np.int64)
    votes, radius = np.empty(classes, np.int64), 1.0
    for j in range(len(b)):
        _squared_distances(b[j], columns_b, exact_b[j], rough_b[j])
    for i in range(len(a)):
        _squared_distances(a[i], columns_a, exact_a, rough_a)
        for j in range(len(b)):
            for t in range(rows):
                rough[t] = rough_a[t] + rough_b[j, t]
            for index, k in enumerate(ks):
                low, high = _bracket(rough, k, radius)
                low, high = low * (1 - SLACK) - TINY, high * (TIE_FACTOR + SLACK) + TINY
                total = 0
                for c in range(classes):
                    votes[c] = _count_within(rough, starts[c], starts[c + 1], low)
                    total += votes[c]
                size = _rows_between(rough, low, high, flags, band)
                for m in range(size):
                    exact[m] = exact_a[band[m]] + exact_b[j, band[m]]
                radius = _select(exact, size, k - total - 1) * TIE_FACTOR
                c = 0
                for m in range(size):
                    while band[m] >= starts[c + 1]:
                        c += 1
                    near = exact_a[band[m]] + exact_b[j, band[m]] <= radius
                    votes[c] += near
                    total += near
                for c in range(classes):
                    shares[index, i, j, c] = votes[c] / total
    return shares


@with_settings
class NearestNeighbours(Learner):
    """
    Class shares among the `k` nearest training rows, or among all if there are fewer.

    Rows whose squared distance is within 0.01% of the k-th are tied with it, and all of them vote.
    """

    summary = "How the most similar events ended."
    price = Price(0.0012, 0.63, 2, shared=("k",), setup=3e-4, growth=2)

    k: Count = 100

    def _fit(self, X: Floats, y: Ints) -> None:
        self.centre_, self.scale_ = standardisation(X)
        self.columns_ = self._standardised(X[np.argsort(y, kind="stable")]).T.copy()
        self.class_starts_ = np.append(0, np.bincount(y).cumsum())

    def _predict(self, X: Floats) -> Floats:
        return self._shares(_as_grid(X), [self.k])[0, :, 0]

    def _predict_grid(self, grid: StateGrid) -> Floats:
        return self._shares(grid, [self.k])[0]

    def tuning_predictions(
        self, X: Floats, y: Ints, settings: Sequence[Setting], folds: Ints
    ) -> Floats:
        """Each held-out row's distances are computed once and serve every k."""
        ks, search = [model.k for model in self.variants(settings)], NearestNeighbours()

        def predict(X: Floats, y: Ints, held_out: Floats) -> Floats:
            search._fit(X, y)
            return search._shares(_as_grid(held_out), ks)[:, :, 0]

        return fold_by_fold(predict, len(ks), X, y, folds)

    def _standardised(self, X: Floats) -> Floats:
        return np.clip((X - self.centre_) / self.scale_, -FARTHEST, FARTHEST)

    def _shares(self, grid: StateGrid, ks: Sequence[int]) -> Floats:
        # A column that is constant in training would add the same amount to every distance, and
        # so only widen the ties.
        varies = np.ptp(self.columns_, axis=1) > 0
        in_a, in_b = varies & ~grid.from_b, varies & grid.from_b
        return vote_shares(
            self._standardised(grid.a)[:, in_a].copy(order="C"),
            self._standardised(grid.b)[:, in_b].copy(order="C"),
            self.columns_[in_a],
            self.columns_[in_b],
            self.class_starts_.copy(),  # writable even if the model is memory-mapped
            np.array([min(k, self.class_starts_[-1]) for k in ks], dtype=np.int64),
        )


def _as_grid(X: Floats) -> StateGrid:
    """Ordinary rows, as a grid with one empty state on side B."""
    return StateGrid(X, np.zeros((1, X.shape[1])), np.zeros(X.shape[1], dtype=bool))
