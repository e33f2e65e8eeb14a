"""One pruned tree on weighted rows: by pessimistic error, and then by cost and complexity."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from numba import int64, uint64

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.compiling import compiled
from doe_dask.learners.base import require
from doe_dask.learners.vectors import aligned
from doe_dask.papers.c50.grow_kernel import (
    CUT,
    END,
    FEATURE,
    FIELD,
    FIELD_BITS,
    LEFT,
    RIGHT,
    START,
    SUMS,
    grow,
)

# What remains to be done at a node on the agenda; only the first visit may have it regrown.
DESCEND, DECIDE, DESCEND_AGAIN, DECIDE_AGAIN = range(4)

# C5.0 interpolates its normal quantile in this table, so the exact quantile would prune otherwise.
_TAILS = (0, 0.001, 0.005, 0.01, 0.05, 0.10, 0.20, 0.40, 1.00)
_QUANTILES = (4.0, 3.09, 2.58, 2.33, 1.65, 1.28, 0.84, 0.25, 0.00)


@dataclass(frozen=True)
class RankedRows:
    """A training set, ranked and sorted once for every tree that is grown on it."""

    features: Ints  # the columns of X in use; the arrays below have one row for each
    entries: Ints  # packed and sorted, as the grower reads them
    ranks: Ints  # each training row's place among the distinct values
    levels: Floats  # the distinct values in order, then zeros
    y: Ints
    is_class: Floats  # ones and zeros, laid out as the grower reads weights
    n_classes: int

    @classmethod
    def of(cls, X: Floats, y: Ints) -> Self:
        """`y` holds the codes 0..K-1."""
        n_classes = int(y.max()) + 1
        most = FIELD - n_classes
        require(len(y) <= most, "the number of rows", f"at most {most}", len(y))
        entries, ranks = np.empty((2, *X.T.shape), np.int64)
        levels = np.zeros(X.T.shape)
        for f, column in enumerate(X.T):
            order = np.argsort(column, kind="stable")
            values, classes = column[order], y[order]
            is_new = np.append(True, values[1:] != values[:-1])
            starts, rank = np.flatnonzero(is_new), np.cumsum(is_new) - 1
            pure = np.minimum.reduceat(classes, starts) == np.maximum.reduceat(classes, starts)
            tag = np.where(pure[rank], classes, n_classes + rank)
            entries[f] = rank << 2 * FIELD_BITS | tag << FIELD_BITS | order
            ranks[f, order] = rank
            levels[f, : len(starts)] = values[starts]
        columns = np.eye(n_classes, (n_classes // SUMS + 1) * SUMS)
        columns[:, n_classes] = 1
        is_class = columns[y].reshape(len(y), -1, SUMS).swapaxes(0, 1).copy()
        features = np.arange(X.shape[1])
        return cls(features, entries, ranks, levels, y.astype(np.int64), is_class, n_classes)

    def keeping(self, kept: Bools) -> Self:
        """The same rows with fewer features."""
        return replace(
            self,
            features=self.features[kept],
            entries=self.entries[kept],
            ranks=self.ranks[kept],
            levels=self.levels[kept],
        )

    def entries_of(self, rows: Ints) -> Ints:
        """A copy of these rows' entries, still sorted."""
        if len(rows) == len(self.y):
            return self.entries.copy()
        wanted = np.zeros(len(self.y), bool)
        wanted[rows] = True
        kept = np.compress(wanted.take(self.entries & FIELD).ravel(), self.entries)
        return kept.reshape(len(self.features), len(rows))


@compiled(allocates=False)
def walk(tree: Ints, root: int | np.int64, order: Ints) -> int:
    """List a subtree in `order`; read backwards, left precedes right and both their parent."""
    found, pending = 0, len(order) - 1
    order[pending] = root
    while pending < len(order):
        node = order[pending]
        pending += 1
        order[found] = node
        found += 1
        if tree[node, FEATURE] >= 0:
            pending -= 2
            order[pending], order[pending + 1] = tree[node, RIGHT], tree[node, LEFT]
    return found


@compiled(inline="always")
def size_and_errors(counts: Floats, node: int) -> tuple[float, float]:
    size = largest = 0.0
    for c in range(counts.shape[1]):
        size += counts[node, c]
        largest = max(largest, counts[node, c])
    return size, size - largest


@compiled(allocates=False, error_model="numpy")
def _pessimistic(counts: Floats, node: int, confidence: float, z: float) -> float:
    """The upper confidence limit of a leaf's errors: exact for none, Wilson's from one on."""
    size, errors = size_and_errors(counts, node)
    if_none = size * (1 - math.exp(math.log(confidence) / size))
    if errors < 1e-6:
        return if_none
    fractional = size > 1 and errors < 0.9999
    whole = 1.0 if fractional else errors
    if whole + 0.5 >= size:
        limit = whole + 0.67 * (size - whole)
    else:
        margin = z * math.sqrt((whole + 0.5) * (1 - (whole + 0.5) / size) + z * z / 4)
        limit = size * (whole + 0.5 + z * z / 2 + margin) / (size + z * z)
    return if_none + errors * (limit - if_none) if fractional else limit


@compiled(inline="always")
def _branch_to_raise(tree: Ints, counts: Floats, node: int) -> int:
    """The larger child that splits on another feature and has a tenth of the weight, or -1."""
    best, best_size = -1, 0.0
    least = 0.1 * size_and_errors(counts, node)[0]
    for side in range(LEFT, RIGHT + 1):
        child = tree[node, side]
        size = size_and_errors(counts, child)[0]
        other_feature = tree[child, FEATURE] >= 0 and tree[child, FEATURE] != tree[node, FEATURE]
        if other_feature and size >= least and size > best_size:
            best, best_size = child, size
    return best


@compiled(allocates=False)
def _find_leaves(
    tree: Ints, branch: int, rows: Ints, ranks: Ints, waiting: Ints, reached: Ints
) -> None:
    """Each row's leaf under `branch`, which must split. Rows step together, so reads overlap."""
    n_waiting = len(rows)
    for i in range(n_waiting):
        waiting[i], reached[i] = i, branch
    while n_waiting:
        kept = uint64(0)
        for j in range(n_waiting):
            i = uint64(waiting[j])
            test = tree[uint64(reached[i])]
            above = ranks[uint64(test[FEATURE]), uint64(rows[i])] > test[CUT]
            child = reached[i] = test[uint64(LEFT + above)]
            waiting[kept] = i
            kept += uint64(tree[uint64(child), FEATURE] >= 0)
        n_waiting = int64(kept)


@compiled()
def prune_locally(
    tree: Ints,
    counts: Floats,
    estimate: Floats,
    agenda: Ints,
    pending: int,
    rows: Ints,
    ranks: Ints,
    y: Ints,
    weight: Floats,
    confidence: float,
    z: float,
) -> int:
    """
    Work off the `pending` (node, step) pairs of `agenda`, replacing a subtree by a leaf or by a
    branch where that is estimated to err no more. Node i holds `rows[START:END]`.

    Returns the number left: if any, the last is a raised branch whose children the caller should
    grow afresh before calling again.
    """
    order = np.empty(len(tree) + 2, np.int64)
    raised = np.empty(counts.shape)
    waiting, reached = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    while pending:
        pending -= 1
        node, step = agenda[pending, 0], agenda[pending, 1]
        f, left, right = tree[node, FEATURE], tree[node, LEFT], tree[node, RIGHT]
        start, end = tree[node, START], tree[node, END]
        if step in (DESCEND, DESCEND_AGAIN):
            if f < 0:
                for c in range(counts.shape[1]):
                    counts[node, c] = 0.0
                for i in range(uint64(start), uint64(end)):
                    counts[node, uint64(y[uint64(rows[i])])] += weight[uint64(rows[i])]
                estimate[node] = _pessimistic(counts, node, confidence, z)
                continue
            middle, cut = uint64(start), tree[node, CUT]
            for i in range(uint64(start), uint64(end)):
                row = rows[i]
                rows[i] = rows[middle]
                rows[middle] = row
                middle += uint64(ranks[f, uint64(row)] <= cut)
            tree[left, START], tree[left, END] = start, middle
            tree[right, START], tree[right, END] = middle, end
            agenda[pending, 1] = step + 1
            agenda[pending + 1, 0], agenda[pending + 1, 1] = right, step
            agenda[pending + 2, 0], agenda[pending + 2, 1] = left, step
            pending += 3
            continue

        for c in range(counts.shape[1]):
            counts[node, c] = counts[left, c] + counts[right, c]
        as_leaf = _pessimistic(counts, node, confidence, z)
        as_is = estimate[node] = estimate[left] + estimate[right]
        branch, as_branch = _branch_to_raise(tree, counts, node), np.inf
        if branch >= 0:
            n_nodes = walk(tree, branch, order)
            for j in range(n_nodes):
                for c in range(counts.shape[1]):
                    raised[order[j], c] = counts[order[j], c]
            sibling = left + right - branch
            moved = rows[tree[sibling, START] : tree[sibling, END]]
            _find_leaves(tree, branch, moved, ranks, waiting, reached)
            for i in range(len(moved)):
                row = uint64(moved[i])
                raised[uint64(reached[i]), uint64(y[row])] += weight[row]
            as_branch = 0.0
            for j in range(n_nodes):
                if tree[order[j], FEATURE] < 0:
                    as_branch += _pessimistic(raised, order[j], confidence, z)
        if as_leaf <= min(as_is, as_branch) + 0.1:
            tree[node, FEATURE] = -1
            estimate[node] = as_leaf
        elif as_branch <= as_is + 0.1:
            for field in range(START):
                tree[node, field] = tree[branch, field]
            agenda[pending, 1] = DESCEND_AGAIN
            pending += 1
            if step == DECIDE and tree[branch, END] - tree[branch, START] < 0.95 * (end - start):
                break
    return pending


@compiled()
def prune_globally(tree: Ints, counts: Floats, n_rows: int) -> float:
    """Cut the weakest subtrees until the errors would rise by a standard error; give the errors."""
    order, weakest = np.empty(len(tree) + 2, np.int64), np.empty(len(tree), np.int64)
    leaves, errors = np.empty(len(tree), np.int64), np.empty(len(tree))
    extra, place = np.empty(len(tree)), np.empty(len(tree), np.int64)
    budget, first_round = 0.0, True
    while True:
        n_nodes = walk(tree, np.int64(0), order)
        lowest, n_weakest = np.inf, 0
        for j in range(n_nodes - 1, -1, -1):
            node = order[j]
            place[node] = j
            leaves[node], errors[node] = 1, size_and_errors(counts, node)[1]
            if tree[node, FEATURE] < 0:
                continue
            left, right = tree[node, LEFT], tree[node, RIGHT]
            extra[node] = errors[node] - errors[left] - errors[right]
            errors[node] = errors[left] + errors[right]
            leaves[node] = leaves[left] + leaves[right]
            cost = extra[node] / (leaves[node] - 1)
            if extra[node] <= budget and cost <= lowest:
                # C5.0 keeps the lowest cost in single precision, which decides what is a tie.
                if cost < lowest:
                    lowest, n_weakest = np.float64(np.float32(cost)), 0
                while n_weakest and place[weakest[n_weakest - 1]] < j + 2 * leaves[node] - 1:
                    n_weakest -= 1
                weakest[n_weakest] = node
                n_weakest += 1
        if first_round:
            budget, first_round = math.sqrt(max(0.0, errors[0] * (1 - errors[0] / n_rows))), False
            continue
        spent = 0.0
        for j in range(n_weakest):
            spent += extra[weakest[j]]
        if budget <= 0 or n_weakest == 0 or spent > budget:
            return errors[0]
        budget -= spent
        for j in range(n_weakest):
            tree[weakest[j], FEATURE] = -1


@cache
def _quantile(confidence: float) -> float:
    return float(np.interp(confidence, _TAILS, _QUANTILES))


@dataclass(frozen=True)
class PrunedTree:
    nodes: Ints  # the root is node 0; pruned nodes stay, out of its reach
    counts: Floats  # (nodes, classes)
    rows: Ints  # a node holds rows[START:END]


@dataclass(frozen=True)
class WeightedGrower:
    sample: RankedRows
    weight: Floats
    min_cases: float
    confidence: float
    mdl_share: float
    leaves_per_case: float = np.inf

    @cached_property
    def by_class(self) -> Floats:
        is_class, weights = self.sample.is_class, self.weight.repeat(SUMS).reshape(-1, SUMS)
        return np.multiply(is_class, weights, out=aligned(is_class.shape, np.float64))

    def grow(self, rows: Ints) -> Ints:
        sample = self.sample
        if not len(sample.features):
            return np.full((1, END + 1), -1)
        limits = self.min_cases, self.leaves_per_case, self.mdl_share
        entries = sample.entries_of(rows)
        return grow(entries, sample.levels, self.weight, self.by_class, sample.n_classes, limits)

    def prune(self, nodes: Ints, rows: Ints, *, regrow: bool) -> PrunedTree:
        """Prune by pessimistic error; `regrow`, for unit weights, rebuilds a raised branch."""
        sample, rows = self.sample, rows.copy()
        nodes[0, START], nodes[0, END] = 0, len(rows)
        counts, estimate = np.zeros((len(nodes), sample.n_classes)), np.zeros(len(nodes))
        agenda = np.empty((2 * len(rows) + 1, 2), np.int64)
        agenda[0] = 0, DESCEND if regrow else DESCEND_AGAIN
        cases = rows, sample.ranks, sample.y, self.weight
        caution = self.confidence, _quantile(self.confidence)
        pending = 1
        while pending := prune_locally(nodes, counts, estimate, agenda, pending, *cases, *caution):
            nodes = self._regrown(nodes, agenda[pending - 1, 0], rows)
            counts = np.pad(counts, ((0, len(nodes) - len(counts)), (0, 0)))
            estimate = np.pad(estimate, (0, len(nodes) - len(estimate)))
        return PrunedTree(nodes, counts, rows)

    def _regrown(self, nodes: Ints, node: int, rows: Ints) -> Ints:
        held = rows[nodes[node, START] : nodes[node, END]]
        above = self.sample.ranks[nodes[node, FEATURE], held] > nodes[node, CUT]
        for side, part in ((LEFT, held[~above]), (RIGHT, held[above])):
            branch = self.grow(part)
            branch[:, LEFT : RIGHT + 1] += len(nodes)
            nodes[node, side] = len(nodes)
            nodes = np.concatenate([nodes, branch])
        return nodes
