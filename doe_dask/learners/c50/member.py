"""One member of a committee: a pruned tree read as its leaves, or as a ruleset."""

from dataclasses import dataclass

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.learners.c50.grow_kernel import END, FEATURE, START
from doe_dask.learners.c50.rules_kernel import generalise, rows_failing, trace_paths
from doe_dask.learners.c50.select_kernel import climb, first_choice, judge_training_rows
from doe_dask.learners.c50.tree import PrunedTree, WeightedGrower


@dataclass(frozen=True)
class CommitteeMember:
    conditions: Ints  # (rules, most conditions), padded with -1
    label: Ints
    support: Floats  # (rules, classes), in thousandths
    cover: Floats  # the training weight under each rule
    default: int  # the class that wins ties, and rows that no rule covers
    predicted: Ints  # the class of each training row
    sureness: Floats  # and the confidence in it, for boosting


def leaves_of(tree: PrunedTree) -> CommitteeMember:
    nodes, _, conditions = trace_paths(tree.nodes)
    is_leaf = tree.nodes[nodes, FEATURE] < 0
    leaves = nodes[is_leaf]
    counts, root = tree.counts[leaves], tree.counts[0]
    cover, largest, first = counts.sum(axis=1), counts.max(axis=1), counts.argmax(axis=1)
    leaf_of = np.empty(len(tree.rows), np.int64)
    sizes = tree.nodes[leaves, END] - tree.nodes[leaves, START]
    leaf_of[tree.rows] = np.arange(len(leaves)).repeat(sizes)
    default = int(root.argmax())
    return CommitteeMember(
        conditions=conditions[is_leaf],
        label=np.where(counts[:, default] == largest, default, first),
        # One more case, split as the root is, keeps a leaf's probabilities from zero.
        support=1000 * (counts + root / root.sum()) / (cover[:, None] + 1),
        cover=cover,
        default=default,
        predicted=first[leaf_of],
        sureness=(largest / cover)[leaf_of],
    )


def bits_of_tests(first_tree: PrunedTree, grower: WeightedGrower) -> Floats:
    """The cost of a condition on each feature. C5.0 prices the cuts of the first tree's only."""
    features = first_tree.nodes[trace_paths(first_tree.nodes)[0], FEATURE]
    cuts = grower.sample.ranks.max(axis=1)
    priced = np.isin(np.arange(len(cuts)), features) & (cuts > 1)
    return np.log2(max(len(cuts), 1)) + priced * (1 + 0.5 * np.log2(cuts.clip(1)))


def rules_of(
    tree: PrunedTree, tree_errors: float, grower: WeightedGrower, test_bits: Floats
) -> CommitteeMember:
    sample, weight, class_weight = grower.sample, grower.weight, tree.counts[0]
    y, n, n_classes = sample.y, len(sample.y), sample.n_classes
    nodes, paths, conditions = trace_paths(tree.nodes)
    failing = rows_failing(tree.nodes, nodes, sample.ranks)
    # Every node but the root, which comes last, proposes a rule.
    labels, conditions = tree.counts[nodes[:-1]].argmax(axis=1), conditions[:-1]
    covers, facts = generalise(
        paths[:-1], conditions, labels, failing, weight, grower.by_class, class_weight, test_bits
    )
    kept = facts[:, 0] > 0
    covers, labels, conditions = covers[kept], labels[kept], conditions[kept]
    cover, correct, bits = facts[kept].T.copy()
    votes = (1000 * (correct + 1) / (cover + 2) + 0.5).astype(np.int64)

    by_vote = (-votes).argsort(kind="stable")
    chosen = first_choice(
        covers, labels, correct, by_vote, y, weight, class_weight, grower.min_cases
    )
    error_rate = (tree_errors + n_classes - 1) / (n + n_classes)
    error_rate = 0.45 if error_rate > 0.5 else error_rate
    tally = np.zeros((n, n_classes), np.int64)
    climb(chosen, covers, labels, votes, bits, y, weight, tally, error_rate)

    is_uncovered = tally @ np.ones(n_classes, np.int64) == 0
    uncovered = np.bincount(y, weight * is_uncovered, n_classes)
    default = int(((uncovered + 1) / (uncovered.sum() + 2.001) + class_weight / n).argmax())
    rules = np.lexsort((votes, -cover))
    rules = rules[chosen[rules]]
    support = np.eye(n_classes)[labels[rules]] * votes[rules, None]
    verdicts = judge_training_rows(tally, default, rules, covers, labels, votes)
    return CommitteeMember(
        conditions[rules], labels[rules], support, cover[rules], default, *verdicts
    )
