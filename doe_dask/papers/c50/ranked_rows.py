"""A training set as C5.0 sees it: ranked and sorted once, for every tree grown on it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.learners.base import require
from doe_dask.papers.c50.grow_kernel import FIELD, FIELD_BITS, SUMS


@dataclass(frozen=True)
class RankedRows:
    features: Ints  # the columns of X in use; the arrays below have one row for each
    entries: Ints  # packed and sorted, as the grower reads them
    ranks: Ints  # each training row's place among the distinct values
    levels: Floats  # the distinct values in order, then zeros
    y: Ints
    is_class: Floats  # ones and zeros, laid out as the grower reads weights
    n_classes: int

    @classmethod
    def of(cls, X: Floats, y: Ints) -> Self:
        """`y` holds the codes 0..K-1."""
        n_classes = int(y.max()) + 1
        most = FIELD - n_classes
        require(len(y) <= most, "the number of rows", f"at most {most}", len(y))
        entries, ranks = np.empty((2, *X.T.shape), np.int64)
        levels = np.zeros(X.T.shape)
        for f, column in enumerate(X.T):
            order = np.argsort(column, kind="stable")
            values, classes = column[order], y[order]
            is_new = np.append(True, values[1:] != values[:-1])
            starts, rank = np.flatnonzero(is_new), np.cumsum(is_new) - 1
            pure = np.minimum.reduceat(classes, starts) == np.maximum.reduceat(classes, starts)
            tag = np.where(pure[rank], classes, n_classes + rank)
            entries[f] = rank << 2 * FIELD_BITS | tag << FIELD_BITS | order
            ranks[f, order] = rank
            levels[f, : len(starts)] = values[starts]
        columns = np.eye(n_classes, (n_classes // SUMS + 1) * SUMS)
        columns[:, n_classes] = 1
        is_class = columns[y].reshape(len(y), -1, SUMS).swapaxes(0, 1).copy()
        features = np.arange(X.shape[1])
        return cls(features, entries, ranks, levels, y.astype(np.int64), is_class, n_classes)

    def keeping(self, kept: Bools) -> Self:
        """The same rows with fewer features."""
        return replace(
            self,
            features=self.features[kept],
            entries=self.entries[kept],
            ranks=self.ranks[kept],
            levels=self.levels[kept],
        )

    def entries_of(self, rows: Ints) -> Ints:
        """A copy of these rows' entries, still sorted."""
        if len(rows) == len(self.y):
            return self.entries.copy()
        wanted = np.zeros(len(self.y), bool)
        wanted[rows] = True
        kept = np.compress(wanted.take(self.entries & FIELD).ravel(), self.entries)
        return kept.reshape(len(self.features), len(rows))
