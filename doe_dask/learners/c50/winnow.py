"""Choose features with a tree grown on half of the rows and tried on the other half."""

import numpy as np

from doe_dask.arrays import Bools, Ints
from doe_dask.learners.c50.grow_kernel import FEATURE, START
from doe_dask.learners.c50.ranked_rows import RankedRows
from doe_dask.learners.c50.rules_kernel import trace_paths
from doe_dask.learners.c50.tree import PrunedTree, WeightedGrower


def winnow(sample: RankedRows, confidence: float, min_cases: float) -> Bools:
    """Keep the features that the tree splits on, unless it does better without them."""
    training, held_out = _halves(sample.y)

    def trial(part: RankedRows) -> tuple[Bools, PrunedTree]:
        grower = WeightedGrower(
            part, np.ones(len(part.y)), max(min_cases / 2, 2.0), confidence, -1.0
        )
        nodes = grower.grow(training)
        split_on = np.isin(np.arange(len(part.features)), _features_of(nodes))
        return split_on, grower.prune(nodes, training, regrow=True)

    split_on, tree = trial(sample)
    errors = _errors(tree, sample, held_out)
    harmful = np.zeros_like(split_on)
    for feature in _features_of(tree.nodes):
        harmful[feature] = _errors(tree, sample, held_out, unknown=feature) < errors
    if harmful.any():
        rest = sample.keeping(~harmful)
        if _errors(trial(rest)[1], rest, held_out) <= errors:
            return split_on & ~harmful
    return split_on


def _halves(y: Ints) -> tuple[Ints, Ints]:
    """Each class's rows go to the two halves in turn."""
    first = np.zeros(len(y), bool)
    for label in np.unique(y):
        first[np.flatnonzero(y == label)[::2]] = True
    training = np.flatnonzero(first)[: len(y) // 2]
    return training, np.setdiff1d(np.arange(len(y)), training, assume_unique=True)


def _features_of(nodes: Ints) -> Ints:
    features = nodes[trace_paths(nodes)[0], FEATURE]
    return np.unique(features[features >= 0])


def _errors(tree: PrunedTree, sample: RankedRows, rows: Ints, unknown: int = -1) -> int:
    """At a test of the `unknown` feature a row takes both branches, in the training shares."""
    sizes, ranks = tree.counts.sum(axis=1), sample.ranks[:, rows]
    scores = np.zeros((sample.n_classes, len(rows)))
    pending = [(0, np.ones(len(rows)))]
    while pending:
        node, share = pending.pop()
        feature, cut, left, right = tree.nodes[node, :START].tolist()
        if feature < 0:
            scores += (tree.counts[node] / sizes[node])[:, None] * share
        elif feature == unknown:
            pending += [(child, share * (sizes[child] / sizes[node])) for child in (left, right)]
        else:
            share = share * (share >= 0.01)
            above = share * (ranks[feature] > cut)
            pending += [(left, share - above), (right, above)]
    return int((scores.argmax(axis=0) != sample.y[rows]).sum())
