"""One member of a committee: a pruned tree's leaves, or the rules that describe its rows best."""

import math
from dataclasses import dataclass

import numpy as np
from numba import uint64

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.compiling import compiled
from doe_dask.learners.vectors import lowest_bit
from doe_dask.papers.c50.grow_kernel import END, FEATURE, START
from doe_dask.papers.c50.rules_kernel import THEORY_WEIGHT, generalise, rows_failing, trace_paths
from doe_dask.papers.c50.tree import PrunedTree, WeightedGrower


@compiled(allocates=False)
def _shared_rows(covers: Ints, r: int, others: Ints, other: int, rows: Ints) -> int:
    """List the rows in both sets, and count them."""
    found = 0
    for word in range(covers.shape[1]):
        members = covers[r, word] & others[other, word]
        while members:
            rows[uint64(found)] = 64 * word + lowest_bit(members)
            members &= members - 1
            found += 1
    return found


@compiled()
def first_choice(
    covers: Ints,
    labels: Ints,
    correct: Floats,
    by_vote: Ints,
    y: Ints,
    weight: Floats,
    class_weight: Floats,
    min_cases: float,
) -> Bools:
    """Cover each class with its surest rules, skipping those that add too little."""
    chosen = np.empty(len(labels), np.bool_)
    rows, covered_for = np.empty(len(y), np.int64), np.empty(len(y), np.int64)
    for row in range(len(y)):
        covered_for[row] = -1
    for c in range(len(class_weight)):
        to_gain = class_weight[c]
        for r in by_vote:
            if labels[r] != c:
                continue
            chosen[r] = False
            if to_gain <= 0 or correct[r] < min_cases:
                continue
            found, right, wrong = _shared_rows(covers, r, covers, r, rows), 0.0, 0.0
            for i in range(found):
                row = uint64(rows[i])
                fresh = weight[row] * (covered_for[row] != c)
                right += fresh * (y[row] == c)
                wrong += fresh * (y[row] != c)
            if right - wrong > min_cases + 1e-4:
                chosen[r] = True
                to_gain -= right + wrong
                for i in range(found):
                    covered_for[uint64(rows[i])] = c
    return chosen


@compiled(allocates=False)
def _cast(tally: Ints, leaders: Ints, rows: Ints, found: int, label: int, vote: int) -> None:
    """Add a vote to these rows, and update their first and second class; -1 stands for none."""
    for i in range(found):
        row = uint64(rows[i])
        tally[row, label] += vote
        first = second = -1
        most = next_most = 0
        for c in range(tally.shape[1]):
            if tally[row, c] > most:
                first, second, most, next_most = c, first, tally[row, c], most
            elif tally[row, c] > next_most:
                second, next_most = c, tally[row, c]
        leaders[row, 0], leaders[row, 1] = first, second
        leaders[row, 2], leaders[row, 3] = most, next_most


@compiled()
def _add_changes(
    change: Floats,
    sign: float,
    rows: Ints,
    found: int,
    chosen: Bools,
    covers: Ints,
    labels: Ints,
    votes: Ints,
    tally: Ints,
    leaders: Ints,
    y: Ints,
    weight: Floats,
) -> None:
    """Add, for every rule, how the errors on these rows would change if it were switched."""
    n_classes, n_words = tally.shape[1], covers.shape[1]
    # Adding a rule matters only where its class trails, and dropping it only where it leads.
    at_stake, shared = np.zeros((2 * n_classes, n_words), np.int64), np.empty(len(y), np.int64)
    for i in range(found):
        row = uint64(rows[i])
        for c in range(n_classes):
            at_stake[uint64(2 * c + (leaders[row, 0] == c)), row >> 6] |= 1 << (rows[i] & 63)
    for r in range(len(labels)):
        label, vote, added = labels[r], votes[r], 0.0
        for i in range(_shared_rows(covers, r, at_stake, 2 * label + chosen[r], shared)):
            row = uint64(shared[i])
            first = leaders[row, 0]
            if chosen[r]:
                rival, lead = leaders[row, 1], leaders[row, 3] + vote - leaders[row, 2]
            else:
                rival, lead = label, tally[row, uint64(label)] + vote - leaders[row, 2]
            more_errors = np.int64(first == y[row]) - np.int64(rival == y[row])
            added += weight[row] * (more_errors * (lead + (rival < first) > 0))
        change[r] += sign * added


@compiled()
def climb(
    chosen: Bools,
    covers: Ints,
    labels: Ints,
    votes: Ints,
    bits: Floats,
    y: Ints,
    weight: Floats,
    tally: Ints,
    error_rate: float,
) -> None:
    """Add or drop one rule at a time while that shortens the message; `tally` gets the votes."""
    n, n_rules = len(y), len(labels)
    rows, leaders = np.empty(n, np.int64), np.empty((n, 4), np.int64)
    for row in range(n):
        leaders[row, 0] = leaders[row, 1] = -1
        leaders[row, 2] = leaders[row, 3] = 0
    count, rule_bits, errors = 0, 0.0, 0.0
    log_factorial, change = np.empty(n_rules + 1), np.empty(n_rules)
    log_factorial[0] = 0.0
    for r in range(n_rules):
        log_factorial[r + 1] = log_factorial[r] + math.log2(r + 1)
        change[r] = 0.0
        if chosen[r]:
            found = _shared_rows(covers, r, covers, r, rows)
            _cast(tally, leaders, rows, found, labels[r], votes[r])
            count += 1
            rule_bits += bits[r]
    for row in range(n):
        errors += weight[row] * (leaders[row, 0] != y[row])
        rows[row] = row
    state = chosen, covers, labels, votes, tally, leaders, y, weight
    _add_changes(change, 1.0, rows, n, *state)
    right_bits = -math.log2(1 - error_rate)
    wrong_bits = math.log2((tally.shape[1] - 1) / error_rate)

    last = -1
    while True:
        best, shortest = -1, np.inf
        for r in range(-1, n_rules):
            if r >= 0 and (r == last or (errors < 1e-3 and not chosen[r])):
                continue
            step = 0 if r < 0 else -1 if chosen[r] else 1
            theory = rule_bits + (step * bits[r] if step else 0.0) - log_factorial[count + step]
            wrong = errors + (change[r] if step else 0.0)
            length = THEORY_WEIGHT * max(0.0, theory) + wrong * wrong_bits
            length = np.rint(100 * (length + (n - wrong) * right_bits))
            if length < shortest or (length == shortest and step < 0):
                best, shortest = r, length
        if best < 0:
            return
        step = -1 if chosen[best] else 1
        # Only the rows of the rule that changes can alter what the others would do.
        found, own_change = _shared_rows(covers, best, covers, best, rows), change[best]
        _add_changes(change, -1.0, rows, found, *state)
        _cast(tally, leaders, rows, found, labels[best], step * votes[best])
        _add_changes(change, 1.0, rows, found, *state)
        chosen[best], change[best], last = step > 0, -own_change, best
        count += step
        rule_bits += step * bits[best]
        errors += own_change


@compiled()
def judge_training_rows(
    tally: Ints,
    default: int,
    broadest_first: Ints,
    covers: Ints,
    labels: Ints,
    votes: Ints,
) -> tuple[Ints, Floats]:
    """Each row's class, and the vote of the narrowest rule for that class that covers it."""
    n = len(tally)
    predicted, sureness, rows = np.empty(n, np.int64), np.empty(n), np.empty(n, np.int64)
    for row in range(n):
        best = default
        for c in range(tally.shape[1]):
            if tally[row, c] > tally[row, best]:
                best = c
        predicted[row], sureness[row] = best, 0.5
    for r in broadest_first:
        for i in range(_shared_rows(covers, r, covers, r, rows)):
            if predicted[rows[i]] == labels[r]:
                sureness[rows[i]] = votes[r] / 1000
    return predicted, sureness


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
