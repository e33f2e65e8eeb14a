"""A fitted C5.0 model as flat arrays, and its class probabilities."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.learners.c50.cut_kernel import FIELD, FIELD_BITS
from doe_dask.learners.c50.member import CommitteeMember
from doe_dask.learners.c50.ranked_rows import RankedRows
from doe_dask.learners.c50.vote_kernel import add_votes, match
from doe_dask.learners.grid import StateGrid

# Rows are scored in batches, which bounds the table of rules by rows.
_BATCH = 1024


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
