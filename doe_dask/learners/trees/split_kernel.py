"""
The best Gini split of one node, found without sorting its rows.

The best cut never falls inside a run of one class, so only the cuts on either side of a row
outside the node's commonest class are tried. They are marked in a bitmap, in which each of a
feature's distinct values has a place, in order. A bit stands for the cut after its place, so
counting the bits below a row's place tells between which two cuts the row lies.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.compiling import compiled
from doe_dask.learners.vectors import lowest_bit, popcount

# Splits whose scores differ by rounding alone are tied, and the first one found is kept.
TIE_MARGIN = 1 + 1e-13


class Bitmaps(NamedTuple):
    """Scratch space. Cuts are numbered through all the features that are tried."""

    marks: Ints  # (features, words), all zeros between searches
    cuts: Ints  # the marks, once numbered
    passed: Ints  # for each word, the number of cuts up to its end
    below: Ints  # (classes, cuts): the weight to the left
    sums: Floats  # (3, cuts): that of all classes, and their squares to the left and to the right


def places_of(column: Floats) -> Ints:
    """No value takes a word's lowest bit, so the cuts on both sides of it lie in one word."""
    ranks = np.unique(column, return_inverse=True)[1]
    return (ranks + ranks // 63 + 1).astype(np.uint32)


def make_bitmaps(places: Ints, n_classes: int) -> Bitmaps:
    marks, cuts, passed = np.zeros((3, len(places), places.max() // 64 + 1), np.uint64)
    most = 64 * marks.size + 1
    return Bitmaps(marks, cuts, passed, np.empty((n_classes, most), np.int32), np.empty((3, most)))


@compiled(inline="always")
def end_of_run(rows: Ints, y: Ints, start: int) -> int:
    """Where the run of one class that begins at `start` ends, by bisection."""
    label, width = y[rows[start]], len(rows) - start
    while width > 1:
        half = width >> 1
        start += half * (y[rows[uint64(start + half)]] == label)
        width -= half
    return start + 1


@compiled(inline="always")
def _mark_rows(places: Ints, rows: Ints, marks: Ints) -> None:
    for i in range(len(rows)):
        before = uint64(places[rows[i]]) - uint64(1)
        marks[before >> uint64(6)] |= uint64(3) << (before & uint64(63))


@compiled(allocates=False)
def _keep_ends(marks: Ints, min_leaf: int) -> None:
    """Clear the marks of all but the lowest and highest `min_leaf` values, or a few more."""
    first, last, low, high = 0, len(marks) - 1, 0, 0
    while first <= last and low < 2 * min_leaf:
        low += int64(popcount(marks[first]))
        first += 1
    while first <= last and high < 2 * min_leaf:
        high += int64(popcount(marks[last]))
        last -= 1
    for word in range(first, last + 1):
        marks[word] = 0


@compiled(allocates=False)
def _number_cuts(
    bitmaps: Bitmaps, places: Ints, features: Ints, rows: Ints, minority: Ints, min_leaf: int
) -> int:
    """Mark the cuts worth trying, and one past each feature's last value; count them."""
    marks, cuts, passed, _, _ = bitmaps
    for f in features:
        if min_leaf > 1:
            # The first and last cuts that leave enough rows may be best too.
            _mark_rows(places[f], rows, marks[f])
            _keep_ends(marks[f], min_leaf)
        _mark_rows(places[f], minority, marks[f])
        marks[f, -1] |= uint64(1) << uint64(63)
    n_cuts = 0
    for f in features:
        for word in range(marks.shape[1]):
            bits, marks[f, word] = marks[f, word], 0
            n_cuts += int64(popcount(bits))
            cuts[f, word], passed[f, word] = bits, n_cuts
    return n_cuts


@compiled(allocates=False)
def _count_below(
    bitmaps: Bitmaps, places: Ints, features: Ints, rows: Ints, weight: Ints, counts: Ints
) -> None:
    """Fill `counts` with the weight of these rows to the left of each cut."""
    for cut in range(len(counts)):
        counts[cut] = 0
    for f in features:
        column, cuts, passed = places[f], bitmaps.cuts[f], bitmaps.passed[f]
        whole = 0
        for i in range(len(rows)):
            place, row_weight = uint64(column[rows[i]]), weight[rows[i]]
            word = place >> uint64(6)
            counts[passed[word] - popcount(cuts[word] >> (place & uint64(63)))] += row_weight
            whole += row_weight
        # One running sum serves all the features, if it falls back to zero after each.
        counts[passed[-1]] = -whole
    running = 0
    for cut in range(len(counts)):
        counts[cut] = running = running + counts[cut]


@compiled(allocates=False, error_model="numpy")
def _score_cuts(below: Ints, total: Floats, n_cuts: int, min_leaf: int, sums: Floats) -> float:
    """
    Put the scores in `sums[0]`, and return the highest. Least Gini impurity is the greatest sum
    over both sides of (squared class counts) / mass.
    """
    masses, squares_left, squares_right = sums[0], sums[1], sums[2]
    mass = 0.0
    for cut in range(n_cuts):
        masses[cut] = squares_left[cut] = squares_right[cut] = 0.0
    for k in range(len(total)):
        whole, counts = total[k], below[k]
        mass += whole
        for cut in range(n_cuts if whole else 0):
            count = np.float64(counts[cut])
            masses[cut] += count
            squares_left[cut] += count * count
            squares_right[cut] += (whole - count) * (whole - count)
    # Positive numbers order as their bits do, and a maximum of integers vectorises.
    highest = int64(0)
    for cut in range(n_cuts):
        n_left, n_right = masses[cut], mass - masses[cut]
        score = (squares_left[cut] * n_right + squares_right[cut] * n_left) / (n_left * n_right)
        masses[cut] = score = score if min(n_left, n_right) >= min_leaf else 0.0
        highest = max(highest, np.float64(score).view(np.int64))
    return float(np.int64(highest).view(np.float64))


@compiled(inline="always")
def _locate(bitmaps: Bitmaps, features: Ints, number: int) -> tuple[int, int]:
    """The feature and the place of the cut that has this number."""
    passed, turn, word = bitmaps.passed, 0, 0
    while passed[features[turn], -1] <= number:
        turn += 1
    f = int64(features[turn])
    while passed[f, word] <= number:
        word += 1
    bits = bitmaps.cuts[f, word]
    for _ in range(int64(popcount(bits) - passed[f, word]) + number):
        bits &= bits - uint64(1)
    return f, 64 * word + lowest_bit(bits)


@compiled(allocates=False)
def best_split(
    bitmaps: Bitmaps, places: Ints, y: Ints, weight: Ints, features: Ints, rows: Ints,
    minority: Ints, total: Floats, min_leaf: int, least_score: float, total_left: Floats,
) -> tuple[int, int]:  # fmt: skip
    """
    The feature of the best split that scores above `least_score`, or -1, and the last place to go
    left. `total` has the weight of each class among the `rows`; `total_left` gets the left side's.
    """
    below, scores = bitmaps.below, bitmaps.sums[0]
    n_cuts, stop = _number_cuts(bitmaps, places, features, rows, minority, min_leaf), 0
    while stop < len(rows):
        start, stop = stop, end_of_run(rows, y, stop)
        counts = below[y[rows[start]], : n_cuts + 1]
        _count_below(bitmaps, places, features, rows[start:stop], weight, counts)
    highest = _score_cuts(below, total, n_cuts, min_leaf, bitmaps.sums)
    if highest <= least_score:
        return -1, 0
    best = 0
    while scores[uint64(best)] * TIE_MARGIN < highest:
        best += 1
    for k in range(len(total)):
        total_left[k] = below[k, best] if total[k] else 0.0
    return _locate(bitmaps, features, best)
