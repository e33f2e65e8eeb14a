"""
Grow one Gini tree on ranked columns.

A grown tree lists every node, parents first: `left[node]` is 0 at a leaf, and the right child
follows the left one. Indices in hot loops are unsigned, which spares numba's test for negatives.
"""

import numpy as np
from numba import uint32, uint64

from doe_dask.arrays import Floats, Ints
from doe_dask.compiling import compiled
from doe_dask.learners.trees.tree_kernel import popcount

# Splits whose scores differ by rounding alone are tied, and the first one found is kept.
TIE_MARGIN = 1 + 1e-13


@compiled()
def _draw(state: Ints, limit: int) -> int:
    """A number in 0..limit-1, by SplitMix64."""
    state[0] += uint64(0x9E3779B97F4A7C15)
    z = state[0]
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return np.int64(((z >> uint64(32)) * uint64(limit)) >> uint64(32))  # type: ignore[return-value]


@compiled()
def draw_bootstrap(state: Ints, weight: Ints) -> None:
    for row in range(len(weight)):
        weight[row] = 0
    for _ in range(len(weight)):
        weight[_draw(state, len(weight))] += 1


@compiled(error_model="numpy")
def _best_split(
    ranks: Ints,
    features: Ints,
    rows: Ints,
    weights: Ints,
    labels: Ints,
    total: Floats,
    major: int,
    min_leaf: int,
    best: float,
    bits: Ints,
    slots: Ints,
    majors: Ints,
    minors: Floats,
) -> tuple[np.int64, np.int64, int]:
    """
    The split that scores highest and above `best`: its feature (or -1), the row of `slots` that
    places the rows, and the last slot to go left. `labels` covers the leading rows, which are those
    outside class `major`. The scratch arrays `bits[0]`, `majors` and `minors` are left as zeros.

    No row is sorted. The best cut never falls inside a run of one class, so only
    the minority's ranks are marked, in a bitmap. Counting bits then puts each row in a slot: 2m + 1
    if it ties with mark m, and 2m if it lies just below.
    """
    one, words, n_classes = uint64(1), bits.shape[1], len(total)
    mass = minor_squares = 0.0
    for k in range(n_classes):
        mass += total[k]
        minor_squares += total[k] * total[k] * (k != major)
    major_mass = total[major]
    best_feature, best_slot, spare = np.int64(-1), 0, uint64(0)
    for f in features:
        if min_leaf > 1:
            # The first and last cuts that leave enough rows may be best too: mark both ends.
            for word in range(words):
                bits[1, word] = 0
            for row in rows:
                bits[1, ranks[f, row] >> uint64(6)] |= one << (ranks[f, row] & uint64(63))
            for end in range(2):
                seen = np.int64(0)
                for step in range(words):
                    word = words - 1 - step if end else step
                    bits[0, word] = bits[1, word]
                    seen += np.int64(popcount(bits[1, word]))
                    if seen >= min_leaf:
                        break
        for i in range(len(labels)):
            rank = uint64(ranks[f, rows[i]])
            bits[0, rank >> uint64(6)] |= one << (rank & uint64(63))
        marks = uint64(0)
        for word in range(words):
            bits[1, word] = marks
            marks += popcount(bits[0, word])
        for i in range(len(rows)):
            rank = uint64(ranks[f, rows[i]])
            upto = bits[0, rank >> uint64(6)] << (~rank & uint64(63))
            passed = bits[1, rank >> uint64(6)] + popcount(upto)
            slots[spare, i] = passed + passed - (upto >> uint64(63))
        for i in range(len(labels), len(rows)):
            majors[slots[spare, uint64(i)]] += weights[uint64(i)]
        for i in range(len(labels)):
            minors[slots[spare, i] >> one, labels[i]] += weights[i]
        for word in range(words):
            bits[0, word] = 0

        # Least Gini impurity is greatest sum over both sides of (squared class counts) / mass.
        below = uint64(len(minors) - 1)  # this row accumulates the minority to the left
        major_left = minor_left = squares_left = 0.0
        squares_right = minor_squares
        cut = -1
        for mark in range(np.int64(marks)):
            for tied in range(2):
                major_left += majors[2 * mark + tied]
                majors[2 * mark + tied] = 0
                if tied:
                    minor_left = squares_left = squares_right = 0.0
                    for k in range(n_classes):
                        count = minors[below, k] + minors[mark, k]
                        minors[below, k], minors[mark, k] = count, 0.0
                        minor_left += count
                        squares_left += count * count
                        squares_right += (total[k] - count) ** 2
                    squares_right -= major_mass * major_mass
                n_left = major_left + minor_left
                n_right = mass - n_left
                score = (squares_left + major_left**2) * n_right
                score += (squares_right + (major_mass - major_left) ** 2) * n_left
                score /= n_left * n_right
                if (score > best) & (min(n_left, n_right) >= min_leaf):
                    best, cut = score * TIE_MARGIN, 2 * mark + tied
        majors[marks + marks] = 0
        for k in range(n_classes):
            minors[below, k] = 0.0
        if cut >= 0:
            best_feature, best_slot, spare = np.int64(f), cut, spare ^ one
    return best_feature, np.int64(spare ^ one), best_slot


@compiled(error_model="numpy")
def grow_tree(
    columns: Floats,
    ranks: Ints,
    y: Ints,
    weight: Ints,
    mtry: int,
    min_split: int,
    min_leaf: int,
    max_depth: int,
    state: Ints,
    feature: Ints,
    threshold: Floats,
    left: Ints,
    counts: Floats,
) -> int:
    """
    Fill the last four arrays and return the number of nodes. With `mtry` 0 the rules are rpart's:
    all features are tried in order, a split must lower impurity, and a midpoint itself goes right.
    """
    n_features, n_rows = ranks.shape
    n_classes = counts.shape[1]
    rows = np.empty(n_rows, np.uint32)  # each node owns a span
    members = np.empty(n_rows, np.uint32)  # one node's rows, the minority first
    weights = np.empty(n_rows, np.uint32)
    labels = np.empty(n_rows, np.uint32)
    candidates = np.empty(n_features, np.uint32)
    bits = np.zeros((2, n_rows // 64 + 1), np.uint64)
    slots = np.empty((2, n_rows), np.uint32)
    majors = np.zeros(2 * n_rows + 1, np.uint32)
    minors = np.zeros((n_rows + 1, n_classes), np.float64)
    spans = np.empty((2 * n_rows, 3), np.int64)  # start, stop and depth of each node
    for f in range(n_features):
        candidates[f] = f
    for k in range(n_classes):
        counts[0, k] = 0.0
    size = 0
    for row in range(n_rows):
        rows[size] = row
        size += weight[row] > 0
        counts[0, y[row]] += weight[row]
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, size, 0

    node, n_nodes = -1, 1
    while node + 1 < n_nodes:
        node += 1
        start, stop, depth = spans[node, 0], spans[node, 1], spans[node, 2]
        feature[node], threshold[node], left[node] = 0, 0.0, 0
        mass, squares, major = 0.0, 0.0, 0
        for k in range(n_classes):
            mass += counts[node, k]
            squares += counts[node, k] ** 2
            major = k if counts[node, k] > counts[node, major] else major
        if counts[node, major] == mass or mass < min_split or depth >= max_depth:
            continue

        size = stop - start
        n_minor, last = 0, size - 1
        for i in range(start, stop):
            member = rows[uint64(i)]
            minor = y[member] != major
            place = uint64(n_minor if minor else last)
            members[place], weights[place], labels[place] = member, weight[member], y[member]
            n_minor += minor
            last -= 1 - minor
        for i in range(mtry):
            pick = i + _draw(state, n_features - i)
            candidates[i], candidates[pick] = candidates[pick], candidates[i]
        f, placed, cut = _best_split(
            ranks,
            candidates[: mtry if mtry else n_features],
            members[:size],
            weights,
            labels[:n_minor],
            counts[node],
            major,
            min_leaf,
            0.0 if mtry else squares / mass * TIE_MARGIN,
            bits,
            slots,
            majors,
            minors,
        )
        if f < 0:
            continue

        middle, last, low, high, mass_left = start, stop - 1, -np.inf, np.inf, 0
        for i in range(size):
            goes_left = slots[placed, i] <= cut
            rows[uint64(middle if goes_left else last)] = members[i]
            middle += goes_left
            last -= 1 - goes_left
        for i in range(start, middle):
            low = max(low, columns[f, rows[uint64(i)]])
            mass_left += weight[rows[uint64(i)]]
        for i in range(middle, stop):
            high = min(high, columns[f, rows[uint64(i)]])
        halfway = low / 2 + high / 2 if mtry else np.nextafter(low / 2 + high / 2, -np.inf)
        feature[node], left[node] = f, n_nodes
        threshold[node] = halfway if low <= halfway < high else low

        for k in range(n_classes):
            counts[n_nodes, k] = 0.0
        for i in range(n_minor):
            moved = weights[i] * (slots[placed, i] <= cut)
            counts[n_nodes, labels[i]] += moved
            mass_left -= moved
        counts[n_nodes, major] = mass_left
        for k in range(n_classes):
            counts[n_nodes + 1, k] = counts[node, k] - counts[n_nodes, k]
        spans[n_nodes, 0], spans[n_nodes, 1] = start, middle
        spans[n_nodes + 1, 0], spans[n_nodes + 1, 1] = middle, stop
        spans[n_nodes, 2] = spans[n_nodes + 1, 2] = depth + 1
        n_nodes += 2
    return n_nodes


@compiled(error_model="numpy")
def shrink_shares(left: Ints, counts: Floats, smoothing: float, shares: Floats) -> None:
    """Each node's class shares, after adding `smoothing` rows with its parent's shrunk shares."""
    n_classes = counts.shape[1]
    for k in range(n_classes):
        shares[0, k] = 0.0
    for node in range(len(left)):
        mass = smoothing if node else 0.0
        for k in range(n_classes):
            mass += counts[node, k]
        for k in range(n_classes):
            # Until now the node's row has held its parent's shares.
            share = (counts[node, k] + smoothing * shares[node, k]) / mass
            shares[node, k] = share
            if left[node]:
                shares[left[node], k] = shares[left[node] + 1, k] = share


@compiled()
def add_out_of_bag(
    columns: Floats,
    weight: Ints,
    feature: Ints,
    threshold: Floats,
    left: Ints,
    shares: Floats,
    sums: Floats,
) -> None:
    """Add `shares[s, leaf]` to `sums[s, row]` for each row of weight zero."""
    waiting = np.empty(len(weight), np.uint32)
    reached = np.zeros(len(weight), np.uint32)
    n_waiting = 0
    for row in range(len(weight)):
        waiting[n_waiting] = row
        n_waiting += weight[row] == 0
    # All rows step down together, so that their memory reads overlap.
    while n_waiting and left[0]:
        kept = 0
        for i in range(n_waiting):
            member = waiting[uint64(i)]
            node = reached[member]
            child = uint32(left[node] + (columns[uint32(feature[node]), member] > threshold[node]))
            reached[member] = child
            waiting[uint64(kept)] = member
            kept += left[child] != 0
        n_waiting = kept
    for row in range(len(weight)):
        if weight[row] == 0:
            for s in range(len(sums)):
                for k in range(sums.shape[2]):
                    sums[s, row, k] += shares[s, reached[row], k]
