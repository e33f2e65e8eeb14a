"""Grow and prune one tree on weighted rows."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.learners.c50.cut_kernel import SUMS
from doe_dask.learners.c50.grow_kernel import CUT, END, FEATURE, LEFT, RIGHT, START, grow
from doe_dask.learners.c50.prune_kernel import DESCEND, DESCEND_AGAIN, prune_locally
from doe_dask.learners.c50.ranked_rows import RankedRows
from doe_dask.learners.vectors import aligned

# C5.0 interpolates its normal quantile in this table, so the exact quantile would prune otherwise.
_TAILS = (0, 0.001, 0.005, 0.01, 0.05, 0.10, 0.20, 0.40, 1.00)
_QUANTILES = (4.0, 3.09, 2.58, 2.33, 1.65, 1.28, 0.84, 0.25, 0.00)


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
