"""
The split that `split_kernel` finds, sooner, where few rows lie outside the commonest class.

Each such rare row keeps a tally, for all features at once, of the weight of each class in its node
that lies up to its value, and below it. The best cut is one of these. Only the smaller side of a
split need be counted to bring both sides' tallies up to date, and that is mostly a few rows.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int16, uint64

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.compiling import compiled
from doe_dask.learners.trees.split_kernel import TIE_MARGIN, end_of_run
from doe_dask.learners.vectors import (
    aligned,
    as_float32,
    highest,
    lanes_at_most,
    loader,
    lowest_bit,
    spreader,
    store,
    where_at_most,
)

BATCH = 16  # features
CUTS = 2 * BATCH  # a vector holds the cuts just above a row, then those just below it
_SCREEN = 1 - 1e-5  # scores in single precision are truer than this
_MOST_ROWS = 30_000  # places and weights must fit in 16 bits

_load, _load_batch = loader(CUTS), loader(BATCH)
_integer, _real, _integer_batch = (
    spreader(int16, CUTS),
    spreader(float32, CUTS),
    spreader(int16, BATCH),
)


class Tallies(NamedTuple):
    commonest: int
    places: Ints  # (batches, rows, CUTS): each row's, twice over
    steps: Ints  # how far each cut lies below its row's place
    below: Ints  # (batches, classes, rows, CUTS), kept for the rare rows
    by_place: Ints  # (places * BATCH,)
    turns: Floats  # (batches, CUTS): when the cut's feature was drawn, from 1; or 0 if it was not
    scores: Floats  # (batches * rare rows, CUTS)


def least_mtry_for_tallies(y: Ints, n_features: int) -> float:
    """Tallies cost the same however many features are tried, so with fewer, bitmaps are quicker."""
    n_rare, batches = len(y) - int(np.bincount(y).max()), -(-n_features // BATCH)
    # Fitted to timings of both searches on 1,500 to 25,000 rows.
    return batches * (1.5 + n_rare / 400) if len(y) <= _MOST_ROWS else np.inf


def make_tallies(places: Ints, y: Ints, n_classes: int) -> Tallies:
    batches, commonest = -(-len(places) // BATCH), int(np.bincount(y).argmax())
    padded = np.pad(places, ((0, -len(places) % BATCH), (0, 0)), constant_values=1)
    doubled = aligned((batches, len(y), CUTS), np.int16)
    doubled[:] = np.tile(padded.reshape(batches, BATCH, len(y)).transpose(0, 2, 1), 2)
    return Tallies(
        commonest,
        doubled,
        np.arange(2, dtype=np.int16).repeat(BATCH),
        aligned((batches, n_classes, len(y), CUTS), np.int16),
        aligned(((int(places.max()) + 1) * BATCH,), np.int16),
        aligned((batches, CUTS), np.float32),
        aligned((batches * int(np.sum(y != commonest)), CUTS), np.float32),
    )


@compiled(inline="always")
def _add_by_comparing(
    places: Ints, steps: Ints, rows: Ints, weight: Ints, sign: int, rare: Ints, below: Ints
) -> None:
    """Four rare rows at a time, of which the last may be repeated."""
    last, step, factor = len(rare) - 1, _load(steps, 0), _integer(sign)
    for j in range(0, len(rare), 4):
        a, b = rare[uint64(j)] * CUTS, rare[uint64(min(j + 1, last))] * CUTS
        c, d = rare[uint64(min(j + 2, last))] * CUTS, rare[uint64(min(j + 3, last))] * CUTS
        cut_a, cut_b = _load(places, a) - step, _load(places, b) - step
        cut_c, cut_d = _load(places, c) - step, _load(places, d) - step
        sum_a = sum_b = sum_c = sum_d = _integer(0)
        for i in range(len(rows)):
            place, more = _load(places, rows[i] * CUTS), _integer(weight[rows[i]])
            sum_a = where_at_most(place, cut_a, sum_a + more, sum_a)
            sum_b = where_at_most(place, cut_b, sum_b + more, sum_b)
            sum_c = where_at_most(place, cut_c, sum_c + more, sum_c)
            sum_d = where_at_most(place, cut_d, sum_d + more, sum_d)
        sum_a, sum_b = _load(below, a) + factor * sum_a, _load(below, b) + factor * sum_b
        sum_c, sum_d = _load(below, c) + factor * sum_c, _load(below, d) + factor * sum_d
        store(below, a, sum_a)
        store(below, b, sum_b)
        store(below, c, sum_c)
        store(below, d, sum_d)


@compiled(allocates=False)
def _add_by_summing(
    places: Ints, by_place: Ints, rows: Ints, weight: Ints, sign: int, rare: Ints, below: Ints
) -> None:
    """Through a running sum over all places, which pays where both lists are long."""
    for at in range(0, len(by_place), BATCH):
        store(by_place, at, _integer_batch(0))
    for row in rows:
        own, more = places[row], sign * weight[row]
        for f in range(BATCH):
            by_place[uint64(own[f] * BATCH + f)] += more
    running = _integer_batch(0)
    for at in range(0, len(by_place), BATCH):
        running = running + _load_batch(by_place, at)
        store(by_place, at, running)
    for row in rare:
        own, tally = places[row], below[row]
        for f in range(BATCH):
            at = own[f] * BATCH + f
            up_to, under = by_place[uint64(at)], by_place[uint64(at - BATCH)]
            tally[f] += up_to
            tally[BATCH + f] += under


@compiled(allocates=False)
def count_rows(tallies: Tallies, y: Ints, weight: Ints, rows: Ints, sign: int, rare: Ints) -> None:
    """Set the `rare` rows' tallies to those of the `rows`, or with `sign` -1 take these out."""
    _, places, steps, below, by_place, _, _ = tallies
    for batch in range(len(places)):
        for k in range(below.shape[1] if sign > 0 else 0):
            for j in range(len(rare)):
                store(below[batch, k], rare[j] * CUTS, _integer(0))
        stop = 0
        while stop < len(rows):
            start, stop = stop, end_of_run(rows, y, stop)
            run, counts = rows[start:stop], below[batch, y[rows[start]]]
            if len(run) * len(rare) < len(by_place) // 4 + 32 * len(run) + 80 * len(rare):
                _add_by_comparing(places[batch], steps, run, weight, sign, rare, counts)
            else:
                _add_by_summing(places[batch], by_place, run, weight, sign, rare, counts)


@compiled(inline="always")
def _screen(tallies: Tallies, rare: Ints, total: Floats, mass: float) -> float:
    """Fill `scores` in single precision, with 0 where there is no cut to try; give the highest."""
    _, _, _, below, _, turns, scores = tallies
    n_classes, n_rows = below.shape[1:3]
    top, zero, one = _real(0), _real(0), _real(1)
    for batch in range(len(below)):
        turn = _load(turns, batch * CUTS)
        for j in range(len(rare)):
            n_left = squares_left = squares_right = zero
            for k in range(n_classes):
                left = as_float32(_load(below, ((batch * n_classes + k) * n_rows + rare[j]) * CUTS))
                right = _real(total[k]) - left
                n_left = n_left + left
                squares_left = squares_left + left * left
                squares_right = squares_right + right * right
            n_right = _real(mass) - n_left
            score = (squares_left * n_right + squares_right * n_left) / (n_left * n_right)
            score = where_at_most(one, n_left * n_right * turn, score, zero)
            store(scores, (batch * len(rare) + j) * CUTS, score)
            top = where_at_most(top, score, score, top)
    return highest(top)


@compiled(allocates=False, error_model="numpy")
def best_tallied_split(
    tallies: Tallies, features: Ints, rare: Ints, total: Floats, mass: float, total_left: Floats
) -> tuple[int, int]:
    """As `best_split`, with leaves of any size and no least score."""
    _, places, _, below, _, turns, scores = tallies
    for batch in range(len(places)):
        store(turns, batch * CUTS, _real(0))
    for turn in range(len(features)):
        its_batch, lane = divmod(uint64(features[turn]), uint64(BATCH))
        turns[its_batch, lane] = turns[its_batch, lane + uint64(BATCH)] = turn + 1
    bar = _real(max(_screen(tallies, rare, total, mass) * _SCREEN, 1e-9))
    best, best_order, feature, place = 0.0, np.inf, -1, 0
    for batch in range(len(places)):
        for j in range(len(rare)):
            close = lanes_at_most(bar, _load(scores, (batch * len(rare) + j) * CUTS))
            while close:
                cut = lowest_bit(close)
                close &= close - uint64(1)
                counts = below[batch, :, rare[j], uint64(cut)]
                n_left = squares_left = squares_right = 0.0
                for k in range(len(total)):
                    n_left += counts[k]
                    squares_left += np.float64(counts[k]) ** 2
                    squares_right += (total[k] - counts[k]) ** 2
                n_right = mass - n_left
                score = (squares_left * n_right + squares_right * n_left) / (n_left * n_right)
                order = turns[batch, uint64(cut)] * mass + n_left
                if score > best * TIE_MARGIN or (score * TIE_MARGIN >= best and order < best_order):
                    best, best_order, feature = score, order, batch * BATCH + cut % BATCH
                    place = places[batch, rare[j], uint64(cut)] - cut // BATCH
                    for k in range(len(total)):
                        total_left[k] = counts[k]
    return feature, place
