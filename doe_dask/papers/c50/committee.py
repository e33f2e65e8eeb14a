"""
A fitted C5.0 model as flat arrays, and its class probabilities.

Every member is a list of rules, a tree's being its leaves, and `support[rule]` holds a rule's
backing for each class in thousandths.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numba import uint64

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.compiling import compiled
from doe_dask.learners.base import StateGrid
from doe_dask.papers.c50.grow_kernel import FIELD, FIELD_BITS
from doe_dask.papers.c50.member import CommitteeMember
from doe_dask.papers.c50.tree import RankedRows

# Rows are scored in batches, which bounds the table of rules by rows.
_BATCH = 1024


@compiled()
def match(
    rule_start: Ints, test: Ints, threshold: Floats, columns: Floats, applies: Bools
) -> Bools:
    """Whether each rule's conditions on the features that apply hold, of shape (rules, rows)."""
    holds = np.empty((len(rule_start) - 1, columns.shape[1]), np.bool_)
    for r in range(len(holds)):
        for row in range(columns.shape[1]):
            holds[r, row] = True
        for d in range(rule_start[r], rule_start[r + 1]):
            f, above, cut = test[d] >> 1, test[d] & 1 == 1, threshold[d]
            if applies[f]:
                for row in range(columns.shape[1]):
                    holds[r, row] &= (columns[f, row] > cut) == above
    return holds


@compiled()
def _group(holds: Bools, first: int, end: int, group: Ints, example: Ints, renamed: Ints) -> int:
    """Group the states that rules first..end cannot tell apart; count the groups."""
    n_groups = 1
    for i in range(len(group)):
        group[i] = 0
    for r in range(first, end):
        for key in range(2 * n_groups):
            renamed[key] = -1
        n_groups = 0
        for i in range(len(group)):
            key = 2 * group[i] + holds[r, i]
            if renamed[uint64(key)] < 0:
                renamed[key] = n_groups
                n_groups += 1
            group[i] = renamed[uint64(key)]
    for i in range(len(group)):
        example[group[i]] = i
    return n_groups


@compiled()
def add_votes(
    votes: Floats,
    member_start: Ints,
    default: Ints,
    label: Ints,
    support: Floats,
    cover: Floats,
    holds_a: Bools,
    holds_b: Bools,
    alone: bool,
) -> None:
    """
    Add to `votes[a, b]` each member's confidence in its class, or if `alone` in every class.
    A rule fires on a cell if it holds on both sides, so states alike to a member share the work.
    """
    n_a, n_b, n_classes = votes.shape
    group_a, example_a = np.empty(n_a, np.int64), np.empty(n_a, np.int64)
    group_b, example_b = np.empty(n_b, np.int64), np.empty(n_b, np.int64)
    renamed, possible = np.empty(2 * (n_a + n_b + 1), np.int64), np.empty(len(label), np.int64)
    summed, narrowest = np.empty(n_classes), np.empty(n_classes, np.int64)
    verdict, line = np.empty((n_b, n_classes)), np.empty((n_a, n_b, n_classes))
    for member in range(len(default)):
        first, end = member_start[member], member_start[member + 1]
        groups_a = _group(holds_a, first, end, group_a, example_a, renamed)
        groups_b = _group(holds_b, first, end, group_b, example_b, renamed)
        for a in range(groups_a):
            n_possible = 0
            for r in range(first, end):
                possible[n_possible] = r
                n_possible += holds_a[r, example_a[a]]
            for b in range(groups_b):
                for c in range(n_classes):
                    summed[c] = verdict[b, c] = 0.0
                fired = 0
                for i in range(n_possible):
                    r = possible[i]
                    if holds_b[r, example_b[b]]:
                        c = label[r]
                        rival = narrowest[c] if summed[c] else r
                        tied = cover[r] == cover[rival] and support[r, c] >= support[rival, c]
                        if cover[r] < cover[rival] or tied:
                            narrowest[c] = r
                        summed[c] += support[r, c]
                        fired += 1
                best = default[member]
                for c in range(n_classes):
                    if summed[c] > summed[best]:
                        best = c
                for c in range(n_classes):
                    if not fired:
                        verdict[b, c] = 500.0 if alone or c == best else 0.0
                    elif alone and fired == 1:
                        verdict[b, c] = support[narrowest[best], c]
                    elif c == best:
                        verdict[b, c] = max(summed[c] / fired, support[narrowest[c], c])
                    elif alone and summed[c]:
                        verdict[b, c] = min(summed[c] / fired, support[narrowest[c], c])
            for j in range(n_b):
                for c in range(n_classes):
                    line[a, j, c] = verdict[uint64(group_b[j]), c]
        flat_votes, flat_line = votes.reshape(n_a, -1), line.reshape(n_a, -1)
        for i in range(n_a):
            a = group_a[i]
            for j in range(n_b * n_classes):
                flat_votes[i, j] += flat_line[a, j]


class Committee(NamedTuple):
    member_start: Ints  # where each member's rules begin, then their number
    default: Ints
    rule_start: Ints  # where each rule's conditions begin, then their number
    label: Ints
    support: Floats
    cover: Floats
    test: Ints  # 2 * feature, plus 1 if it must exceed the threshold rather than not
    threshold: Floats

    @classmethod
    def of(cls, members: Sequence[CommitteeMember], sample: RankedRows) -> Self:
        lengths = np.concatenate([(member.conditions >= 0).sum(axis=1) for member in members])
        conditions = np.concatenate([member.conditions.ravel() for member in members])
        conditions = conditions[conditions >= 0]
        feature, above = np.divmod(conditions >> FIELD_BITS, 2)
        return cls(
            member_start=np.cumsum([0, *(len(member.label) for member in members)]),
            default=np.array([member.default for member in members]),
            rule_start=np.append(0, lengths.cumsum()),
            label=np.concatenate([member.label for member in members]),
            support=np.concatenate([member.support for member in members]),
            cover=np.concatenate([member.cover for member in members]),
            test=2 * sample.features[feature] + above,
            threshold=sample.levels[feature, conditions & FIELD],
        )

    def voters(self, trials: int) -> int:
        """How many members vote. Two cannot form a majority, so C5.0 then keeps the first."""
        available = min(trials, len(self.default))
        return available if available > 2 else 1

    def predict_rows(self, X: Floats, trials: Iterable[int]) -> Floats:
        """Probabilities of shape (numbers of trials, rows, classes)."""
        voters = [self.voters(count) for count in trials]
        result = np.empty((len(voters), len(X), self.support.shape[1]))
        always = np.ones((len(self.label), 1), bool)
        for start in range(0, len(X), _BATCH):
            batch = slice(start, start + _BATCH)
            holds = self._match(X[batch], np.ones(X.shape[1], bool))
            shares = self._vote(holds, always, voters)
            result[:, batch] = [shares[count][:, 0] for count in voters]
        return result

    def predict_grid(self, grid: StateGrid, trials: int) -> Floats:
        holds = self._match(grid.a, ~grid.from_b), self._match(grid.b, grid.from_b)
        voters = self.voters(trials)
        return self._vote(*holds, [voters])[voters]

    def _match(self, X: Floats, applies: Bools) -> Bools:
        columns = np.array(X.T, np.float64, order="C")
        return match(self.rule_start, self.test, self.threshold, columns, applies.copy())

    def _vote(self, holds_a: Bools, holds_b: Bools, voters: Iterable[int]) -> dict[int, Floats]:
        """The shares of the vote after each number of members."""
        shape = holds_a.shape[1], holds_b.shape[1], self.support.shape[1]
        rules = self.label, self.support, self.cover, holds_a, holds_b
        shares, running, counted = {}, np.zeros(shape), 0
        for count in sorted(set(voters)):
            alone = count == 1
            votes = np.zeros(shape) if alone else running
            starts, defaults = self.member_start[counted : count + 1], self.default[counted:count]
            add_votes(votes, starts, defaults, *rules, alone)
            shares[count] = votes / np.einsum("abc->ab", votes)[:, :, None]
            counted = 0 if alone else count
        return shares
