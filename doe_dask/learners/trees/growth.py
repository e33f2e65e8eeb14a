"""
The tree grower that CART and the random forest share.

A node's rows are listed with each class in one run. Indices in hot loops are unsigned, which spares
numba's test for negatives.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.compiling import compiled
from doe_dask.learners.trees.split_kernel import (
    TIE_MARGIN,
    Bitmaps,
    best_split,
    end_of_run,
    make_bitmaps,
    places_of,
)
from doe_dask.learners.trees.tally_kernel import (
    Tallies,
    best_tallied_split,
    count_rows,
    least_mtry_for_tallies,
    make_tallies,
)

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


@compiled(allocates=False)
def draw_bootstrap(state: Ints, weight: Ints) -> None:
    for row in range(len(weight)):
        weight[row] = 0
    for _ in range(len(weight)):
        weight[uint64(draw(state, len(weight)))] += 1


@compiled(allocates=False)
def _descend(
    columns: Floats, feature: Ints, threshold: Floats, left: Ints, waiting: Ints, reached: Ints
) -> None:
    """Take the `waiting` rows to their leaves. They step together, so that their reads overlap."""
    n_waiting = len(waiting) if left[0] else 0
    while n_waiting:
        kept = 0
        for i in range(n_waiting):
            row = waiting[uint64(i)]
            node = reached[row]
            child = uint32(left[node] + (columns[uint32(feature[node]), row] > threshold[node]))
            reached[row] = child
            waiting[uint64(kept)] = row
            kept += left[child] != 0
        n_waiting = kept


@compiled()
def sum_out_of_bag(
    space: Workspace, bitmaps: Bitmaps | None, tallies: Tallies | None, rules: Rules, state: Ints,
    nodes: Nodes, columns: Floats, n_trees: int, smoothings: Floats, sums: Floats,
) -> None:  # fmt: skip
    """Add to `sums[smoothing, row]` the leaf's shares in each tree that did not draw the row."""
    feature, threshold, left, counts = nodes
    n_rows, shares = columns.shape[1], np.empty(counts.shape)
    weight, unseen = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    waiting, reached = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    for _ in range(n_trees):
        draw_bootstrap(state, weight)
        n_nodes = grow_tree(space, bitmaps, tallies, weight, rules, state, nodes)
        n_unseen = 0
        for row in range(n_rows):
            unseen[uint64(n_unseen)] = waiting[uint64(n_unseen)] = row
            reached[row] = 0
            n_unseen += weight[row] == 0
        _descend(columns, feature, threshold, left, waiting[:n_unseen], reached)
        for s in range(len(smoothings)):
            shrink_shares(left[:n_nodes], counts, smoothings[s], shares)
            for k in range(counts.shape[1]):
                for i in range(n_unseen):
                    sums[s, unseen[i], k] += shares[reached[unseen[i]], k]


class GrownTree(NamedTuple):
    """Every node, parents first. A row goes left if its feature is at most the threshold."""

    feature: Ints
    threshold: Floats
    left: Ints  # 0 at a leaf; the right child is the next node
    counts: Floats  # (nodes, classes)

    def shares(self, smoothing: float = 0.0) -> Floats:
        shares = np.empty_like(self.counts)
        shrink_shares(self.left, self.counts, float(smoothing), shares)
        return shares


class Grower:
    """Ranks the columns once, for any number of trees."""

    def __init__(self, X: Floats, y: Ints, n_classes: int) -> None:
        self.columns = np.array(X.T, dtype=np.float64, order="C")
        places, most = np.array([places_of(column) for column in self.columns]), 2 * len(y)
        levels = np.empty((len(places), places.max() + 1))
        np.put_along_axis(levels, places, self.columns, axis=1)
        self._n_classes = n_classes
        self._space = Workspace(
            places,
            levels,
            y.astype(np.uint32),
            np.argsort(y, kind="stable").astype(np.uint32),
            np.empty((3, len(y)), np.uint32),
            np.empty((most, 3), np.int64),
            np.empty(len(places), np.uint32),
        )
        self._nodes = (
            np.empty(most, np.int32),
            np.empty(most),
            np.empty(most, np.int32),
            np.empty((most, n_classes)),
        )

    def grow_cart(self, min_split: int, min_leaf: int, max_depth: int) -> GrownTree:
        """Try every feature, and split only where impurity falls."""
        rules = (0, int(min_split), int(min_leaf), int(max_depth))
        return self._grow(np.ones_like(self._space.y), rules, np.zeros(1, np.uint64))

    def grow_random(self, weight: Ints, mtry: int, min_leaf: int, state: Ints) -> GrownTree:
        """Try `mtry` features drawn anew at each node, and split wherever one of them can."""
        return self._grow(weight, self._random_rules(mtry, min_leaf), state)

    def sum_out_of_bag(
        self, n_trees: int, mtry: int, min_leaf: int, state: Ints, smoothings: list[float]
    ) -> Floats:
        """Leaf shares (smoothings, rows, classes) over the random trees that did not draw a row."""
        rules = self._random_rules(mtry, min_leaf)
        sums = np.zeros((len(smoothings), len(self._space.y), self._n_classes))
        growing = self._space, *self._searches(rules), rules, state, self._nodes
        sum_out_of_bag(*growing, self.columns, int(n_trees), np.array(smoothings, float), sums)
        return sums

    def _random_rules(self, mtry: int, min_leaf: int) -> Rules:
        return int(mtry), 2 * int(min_leaf), int(min_leaf), len(self._space.y)

    def _searches(self, rules: Rules) -> tuple[Bitmaps | None, Tallies | None]:
        """The quicker of the two ways to find a split, and None for the other."""
        mtry, _, min_leaf, _ = rules
        # Tallies know only a forest's rules. CART's `mtry` of 0 is below any least.
        if min_leaf == 1 and mtry >= self._least_mtry_for_tallies:
            return None, self._tallies
        return self._bitmaps, None

    @cached_property
    def _least_mtry_for_tallies(self) -> float:
        return least_mtry_for_tallies(self._space.y, len(self.columns))

    @cached_property
    def _bitmaps(self) -> Bitmaps:
        return make_bitmaps(self._space.places, self._n_classes)

    @cached_property
    def _tallies(self) -> Tallies:
        return make_tallies(self._space.places, self._space.y, self._n_classes)

    def _grow(self, weight: Ints, rules: Rules, state: Ints) -> GrownTree:
        n_nodes = grow_tree(self._space, *self._searches(rules), weight, rules, state, self._nodes)
        return GrownTree._make(part[:n_nodes].copy() for part in self._nodes)
