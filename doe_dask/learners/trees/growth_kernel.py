"""
Grow one Gini tree on ranked columns.

A node's rows are listed with each class in one run. Indices in hot loops are unsigned, which
spares numba's test for negatives.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from doe_dask.arrays import Floats, Ints
from doe_dask.compiling import compiled
from doe_dask.learners.trees.split_kernel import TIE_MARGIN, Bitmaps, best_split, end_of_run
from doe_dask.learners.trees.tally_kernel import Tallies, best_tallied_split, count_rows

Rules = tuple[int, int, int, int]  # mtry, min_split, min_leaf and max_depth
Nodes = tuple[Ints, Floats, Ints, Floats]  # the fields of a `GrownTree`


class Workspace(NamedTuple):
    """The training rows, and room to grow a tree on them."""

    places: Ints  # (features, rows): where each value stands among its feature's
    levels: Floats  # (features, places): the values
    y: Ints
    by_class: Ints  # all rows, each class in one run
    lists: Ints  # (3, rows): nodes own spans of two, which depths take in turn; the third is spare
    spans: Ints  # (nodes, 3): start, stop and depth
    candidates: Ints  # (features,)


@compiled(inline="always")
def draw(state: Ints, limit: int) -> int:
    """A number in 0..limit-1, by SplitMix64."""
    z = state[0] = state[0] + uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return np.int64(((z >> uint64(32)) * uint64(limit)) >> uint64(32))  # type: ignore[return-value]


@compiled(allocates=False)
def _list_drawn(by_class: Ints, y: Ints, weight: Ints, rows: Ints, total: Floats) -> int:
    """List and count the rows that have weight; `total` gets each class's."""
    total[:] = 0.0
    size = stop = 0
    while stop < len(by_class):
        start, stop, drawn = stop, end_of_run(by_class, y, stop), 0
        for row in by_class[start:stop]:
            rows[uint64(size)] = row
            size += weight[row] > 0
            drawn += weight[row]
        total[y[by_class[start]]] = drawn
    return size


@compiled(inline="always")
def _list_others(rows: Ints, y: Ints, label: int, listed: Ints) -> int:
    """List and count the rows on either side of one class's run."""
    found, last = 0, len(rows) - 1
    while found < len(rows) and y[rows[uint64(found)]] != label:
        listed[uint64(found)] = rows[uint64(found)]
        found += 1
    while found < len(rows) and y[rows[uint64(last)]] != label:
        listed[uint64(found)] = rows[uint64(last)]
        last -= 1
        found += 1
    return found


@compiled(allocates=False)
def _divide(rows: Ints, places: Ints, cut: int, divided: Ints) -> tuple[int, int, int]:
    """Copy the left side forwards and the right backwards; give its size and the nearest places."""
    n_left = uint64(0)
    # A negative distance wraps around to a large one, so each minimum sees only its own side.
    to_low = to_high = ~uint64(0)
    for i in range(uint64(len(rows))):
        row = rows[i]
        distance = uint64(cut) - uint64(places[row])
        divided[n_left] = divided[uint64(len(rows) - 1) - i + n_left] = row
        n_left += ~distance >> uint64(63)
        to_low, to_high = min(to_low, distance), min(to_high, ~distance)
    return int64(n_left), cut - int64(to_low), cut + 1 + int64(to_high)


@compiled(inline="always")
def _hand_down(
    tallies: Tallies, space: Workspace, weight: Ints, counts: Floats, first_child: int
) -> None:
    """Bring up to date the tallies of each child that is not pure."""
    y, spans, listed = space.y, space.spans[first_child : first_child + 2], space.lists[2]
    rows = space.lists[spans[0, 2] % 2]
    smaller = int(spans[0, 1] - spans[0, 0] > spans[1, 1] - spans[1, 0])
    peeled = rows[spans[smaller, 0] : spans[smaller, 1]]
    for side in range(2):
        present = 0
        for k in range(counts.shape[1]):
            present += counts[first_child + side, k] > 0
        if present > 1:
            found = _list_others(
                rows[spans[side, 0] : spans[side, 1]], y, tallies.commonest, listed
            )
            count_rows(tallies, y, weight, peeled, 1 if side == smaller else -1, listed[:found])


@compiled(allocates=False, error_model="numpy")
def grow_tree(
    space: Workspace, bitmaps: Bitmaps | None, tallies: Tallies | None, weight: Ints,
    rules: Rules, state: Ints, nodes: Nodes,
) -> int:  # fmt: skip
    """
    Fill the `nodes` and count them. Splits are found by `bitmaps` or `tallies`.

    With `mtry` 0 the rules are rpart's: all features are tried in order, a split must lower
    impurity, and a midpoint itself goes right.
    """
    places, levels, y, by_class, lists, spans, candidates = space
    mtry, min_split, min_leaf, max_depth = rules
    feature, threshold, left, counts = nodes
    n_features, n_classes, listed = len(places), counts.shape[1], lists[2]
    for f in range(n_features):
        candidates[f] = f
    size = _list_drawn(by_class, y, weight, lists[0], counts[0])
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, size, 0
    if tallies is not None:
        found = _list_others(lists[0, :size], y, tallies.commonest, listed)
        count_rows(tallies, y, weight, lists[0, :size], 1, listed[:found])

    node, n_nodes = -1, 1
    while node + 1 < n_nodes:
        node += 1
        start, stop, depth = spans[node, 0], spans[node, 1], spans[node, 2]
        feature[node], threshold[node], left[node] = 0, 0.0, 0
        total, mass, squares, major = counts[node], 0.0, 0.0, 0
        for k in range(n_classes):
            mass += total[k]
            squares += total[k] ** 2
            major = k if total[k] > total[major] else major
        if total[major] == mass or mass < min_split or depth >= max_depth:
            continue

        for i in range(mtry):
            pick = uint64(i + draw(state, n_features - i))
            candidates[i], candidates[pick] = candidates[pick], candidates[i]
        rows, tried = lists[depth % 2, start:stop], candidates[: mtry if mtry else n_features]
        if tallies is not None:
            rare = listed[: _list_others(rows, y, tallies.commonest, listed)]
            f, cut = best_tallied_split(tallies, tried, rare, total, mass, counts[n_nodes])
        if bitmaps is not None:
            minority = listed[: _list_others(rows, y, major, listed)]
            least = 0.0 if mtry else squares / mass * TIE_MARGIN
            f, cut = best_split(
                bitmaps, places, y, weight, tried, rows, minority, total, min_leaf, least,
                counts[n_nodes],
            )  # fmt: skip
        if f < 0:
            continue

        n_left, below, above = _divide(rows, places[f], cut, lists[1 - depth % 2, start:stop])
        low, high = levels[f, below], levels[f, above]
        halfway = low / 2 + high / 2 if mtry else np.nextafter(low / 2 + high / 2, -np.inf)
        feature[node], left[node] = f, n_nodes
        threshold[node] = halfway if low <= halfway < high else low
        for k in range(n_classes):
            counts[n_nodes + 1, k] = total[k] - counts[n_nodes, k]
        spans[n_nodes, 0], spans[n_nodes, 1] = start, start + n_left
        spans[n_nodes + 1, 0], spans[n_nodes + 1, 1] = start + n_left, stop
        spans[n_nodes, 2] = spans[n_nodes + 1, 2] = depth + 1
        if tallies is not None:
            _hand_down(tallies, space, weight, counts, n_nodes)
        n_nodes += 2
    return n_nodes


@compiled(allocates=False, error_model="numpy")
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
