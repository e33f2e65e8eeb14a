"""Choose the subset of rules that describes the training rows in the fewest bits."""

import math

import numpy as np
from numba import njit, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.learners.c50.rules_kernel import THEORY_WEIGHT


@njit(cache=True, nogil=True)
def _shared_rows(covers: Ints, r: int, other: int, rows: Ints) -> int:
    """List the rows that both rules cover, and count them."""
    found = 0
    for word in range(covers.shape[1]):
        members = covers[r, word] & covers[other, word]
        while members:
            rows[uint64(found)] = 64 * word + trailing_zeros(members)
            members &= members - 1
            found += 1
    return found


@njit(cache=True, nogil=True)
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
            found, right, wrong = _shared_rows(covers, r, r, rows), 0.0, 0.0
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


@njit(cache=True, nogil=True)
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


@njit(cache=True, nogil=True)
def _errors_added(
    tally: Ints,
    leaders: Ints,
    rows: Ints,
    found: int,
    label: int,
    vote: int,
    y: Ints,
    weight: Floats,
) -> float:
    """How the errors on these rows would change if a vote were added, or if negative withdrawn."""
    change = 0.0
    for i in range(found):
        row = uint64(rows[i])
        first = leaders[row, 0]
        if vote > 0:
            rival, lead = label, tally[row, uint64(label)] + vote - leaders[row, 2]
        else:
            rival, lead = leaders[row, 1], leaders[row, 3] - leaders[row, 2] - vote
        if ((first == label) == (vote < 0)) & (lead + (rival < first) > 0):
            change += weight[row] * (np.int64(first == y[row]) - np.int64(rival == y[row]))
    return change


@njit(cache=True, nogil=True)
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
        if chosen[r]:
            _cast(tally, leaders, rows, _shared_rows(covers, r, r, rows), labels[r], votes[r])
            count += 1
            rule_bits += bits[r]
    for row in range(n):
        errors += weight[row] * (leaders[row, 0] != y[row])
    for r in range(n_rules):
        found, vote = _shared_rows(covers, r, r, rows), -votes[r] if chosen[r] else votes[r]
        change[r] = _errors_added(tally, leaders, rows, found, labels[r], vote, y, weight)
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
        for sign in range(-1, 2, 2):
            for r in range(n_rules):
                if r != best:
                    found = _shared_rows(covers, r, best, rows)
                    vote = -votes[r] if chosen[r] else votes[r]
                    added = _errors_added(tally, leaders, rows, found, labels[r], vote, y, weight)
                    change[r] += sign * added
            if sign < 0:
                found = _shared_rows(covers, best, best, rows)
                _cast(tally, leaders, rows, found, labels[best], step * votes[best])
        chosen[best] = step > 0
        count += step
        rule_bits += step * bits[best]
        errors += change[best]
        change[best], last = -change[best], best


@njit(cache=True, nogil=True)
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
        for i in range(_shared_rows(covers, r, r, rows)):
            if predicted[rows[i]] == labels[r]:
                sureness[rows[i]] = votes[r] / 1000
    return predicted, sureness
