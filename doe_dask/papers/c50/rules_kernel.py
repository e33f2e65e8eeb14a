"""
Turn the paths of a tree into general rules.

A condition is one number: (2 * feature + above) << FIELD_BITS | cut. A rule is a row of conditions
padded with -1, and a set of training rows is a row of bits.
"""

import math

import numpy as np
from numba import uint64

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.compiling import compiled
from doe_dask.learners.vectors import lowest_bit
from doe_dask.papers.c50.grow_kernel import CUT, FEATURE, FIELD_BITS, LEFT, RIGHT, SUMS, xlog2x
from doe_dask.papers.c50.tree import walk

# C5.0 counts a bit spent on rules as this much of a bit spent on their errors.
THEORY_WEIGHT = 0.23
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


@compiled()
def trace_paths(tree: Ints) -> tuple[Ints, Ints, Ints]:
    """The nodes, children first; for each, the nodes on the way to it and their conditions."""
    order = np.empty(len(tree) + 2, np.int64)
    depth, parent = np.empty(len(tree), np.int64), np.empty(len(tree), np.int64)
    n_nodes = walk(tree, np.int64(0), order)
    depth[0] = deepest = 0
    for j in range(n_nodes):
        node = order[j]
        deepest = max(deepest, depth[node])
        if tree[node, FEATURE] >= 0:
            for side in range(LEFT, RIGHT + 1):
                depth[tree[node, side]], parent[tree[node, side]] = depth[node] + 1, node
    nodes = np.empty(n_nodes, np.int64)
    paths = np.empty((n_nodes, deepest), np.int64)
    conditions = np.empty((n_nodes, deepest), np.int64)
    for j in range(n_nodes):
        node = nodes[j] = order[n_nodes - 1 - j]
        for d in range(deepest - 1, -1, -1):
            paths[j, d] = conditions[j, d] = -1
            if d < depth[node]:
                paths[j, d], up = node, parent[node]
                test = 2 * tree[up, FEATURE] + (tree[up, RIGHT] == node)
                conditions[j, d] = test << FIELD_BITS | tree[up, CUT]
                node = up
    return nodes, paths, conditions


@compiled()
def rows_failing(tree: Ints, nodes: Ints, ranks: Ints) -> Ints:
    """For each node, the rows that fail the one test leading from its parent to it."""
    n = ranks.shape[1]
    failing = np.empty((len(tree), (n + 63) // 64), np.int64)
    for node in nodes:
        f, cut = tree[node, FEATURE], tree[node, CUT]
        if f >= 0:
            for word in range(failing.shape[1]):
                above = np.int64(0)
                for bit in range(min(64, n - 64 * word)):
                    above |= np.int64(ranks[f, uint64(64 * word + bit)] > cut) << bit
                failing[tree[node, LEFT], word] = above
                failing[tree[node, RIGHT], word] = ~above
    return failing


@compiled()
def _two_class_bits(a: float, b: float) -> float:
    return xlog2x(a + b) - xlog2x(a) - xlog2x(b)


@compiled(inline="always")
def _error_rate(size: float, correct: float) -> np.float32:
    return np.float32((size - correct + 1) / (size + 2))


@compiled(inline="always")
def _is_new(seen: Ints, paths: Ints, r: int, length: int, label: int) -> bool:
    """Enter a 64-bit hash of a rule in the table `seen`, unless it is there."""
    key = uint64(label + 1)
    for d in range(length):
        key = (key * _SCRAMBLE + uint64(paths[r, d])) * _SCRAMBLE
        key ^= key >> uint64(29)
    slot = key % uint64(len(seen))
    while seen[slot] and seen[slot] != key:
        slot = (slot + uint64(1)) % uint64(len(seen))
    is_new = seen[slot] != key
    seen[slot] = key
    return is_new


@compiled(error_model="numpy")
def generalise(
    paths: Ints,
    conditions: Ints,
    labels: Ints,
    failing: Ints,
    weight: Floats,
    by_class: Floats,
    class_weight: Floats,
    test_bits: Floats,
) -> tuple[Ints, Floats]:
    """
    Drop from each path, in place, the conditions that do not pay for themselves.

    Gives each rule's rows and its (weight covered, weight correct, bits). A rule that says too
    little, or repeats an earlier one, is given no weight.
    """
    n, (n_rules, width), n_words = len(weight), paths.shape, failing.shape[1]
    covers, facts = np.empty((n_rules, n_words), np.int64), np.empty((n_rules, 3))
    uncounted, fresh = np.empty(n_words, np.int64), np.empty(n_words, np.int64)
    once, twice = np.empty(n_words, np.int64), np.empty(n_words, np.int64)
    words, seen = np.empty(n_words, np.int64), np.zeros(2 * n_rules * width + 1, np.uint64)
    # Weights of the rows that fail condition d alone.
    size, correct = np.empty(width), np.empty(width)
    for r in range(n_rules):
        label, length, bits = labels[r], 0, 0.0
        if_right = by_class[label // SUMS, :, label % SUMS]
        for d in range(width):
            size[d] = correct[d] = 0.0
            if paths[r, d] >= 0:
                length += 1
                bits += test_bits[conditions[r, d] >> FIELD_BITS + 1] - math.log2(length)
        for word in range(n_words):
            uncounted[word] = -1
        covered = right = facts[r, 0] = 0.0
        # From a stage that an earlier path passed through, this one would end in the same rule.
        while _is_new(seen, paths, r, length, label):
            for word in range(n_words):
                once[word] = twice[word] = 0
            if n % 64:
                once[-1] = twice[-1] = -1 << n % 64
            for d in range(length):
                node = uint64(paths[r, d])
                for word in range(n_words):
                    twice[word] |= once[word] & failing[node, word]
                    once[word] |= failing[node, word]
            for word in range(n_words):
                covers[r, word] = ~once[word]
                fresh[word] = uncounted[word] & ~twice[word]
                uncounted[word] &= twice[word]
            for d in range(length + 1):
                among = failing[paths[r, d]] if d < length else covers[r]
                found = uint64(0)
                for word in range(n_words):
                    words[found] = word
                    found += uint64(fresh[word] & among[word] != 0)
                more = more_right = 0.0
                for i in range(found):
                    word = words[i]
                    members = fresh[word] & among[word]
                    while members:
                        row = uint64(64 * word + lowest_bit(members))
                        members &= members - 1
                        more += weight[row]
                        more_right += if_right[row]
                if d < length:
                    size[d] += more
                    correct[d] += more_right
                else:
                    covered += more
                    right += more_right
            others = n - class_weight[label]
            gain = _two_class_bits(class_weight[label], others)
            gain -= _two_class_bits(right, covered - right)
            gain -= _two_class_bits(class_weight[label] - right, others - covered + right)
            weakest, lowest = 0, np.float32(np.inf)
            for d in range(length):
                rate = _error_rate(covered + size[d], right + correct[d])
                if rate <= lowest:
                    weakest, lowest = d, rate
            pays = THEORY_WEIGHT * bits <= gain
            if length <= 1 or (pays and lowest > _error_rate(covered, right)):
                lifts = (right + 1) * n >= 0.95 * (covered + 2) * class_weight[label]
                if pays and lifts and covered > 0.99 and not _repeats(conditions, labels, facts, r):
                    facts[r, 0], facts[r, 1], facts[r, 2] = covered, right, bits + math.log2(length)
                break
            covered += size[weakest]
            right += correct[weakest]
            bits -= test_bits[conditions[r, weakest] >> FIELD_BITS + 1] - math.log2(length)
            length -= 1
            for d in range(weakest, length):
                paths[r, d], conditions[r, d] = paths[r, d + 1], conditions[r, d + 1]
                size[d], correct[d] = size[d + 1], correct[d + 1]
            conditions[r, length] = -1
    return covers, facts


@compiled(allocates=False)
def _repeats(conditions: Ints, labels: Ints, facts: Floats, r: int) -> bool:
    """Whether rule r, whose conditions this sorts, is among the earlier rules that were kept."""
    width = conditions.shape[1]
    for d in range(1, width):
        while d and conditions[r, d - 1] < conditions[r, d]:
            conditions[r, d - 1], conditions[r, d] = conditions[r, d], conditions[r, d - 1]
            d -= 1
    for other in range(r):
        if facts[other, 0] > 0 and labels[other] == labels[r]:
            d = 0
            while d < width and conditions[other, d] == conditions[r, d]:
                d += 1
            if d == width:
                return True
    return False
