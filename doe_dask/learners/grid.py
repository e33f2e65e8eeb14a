"""All pairs of two lists of states, held without writing the pairs out."""

from dataclasses import dataclass

import numpy as np

from doe_dask.arrays import Bools, Floats


@dataclass(frozen=True)
class StateGrid:
    """Cell (i, j) has feature f equal to `b[j, f]` where `from_b[f]`, and `a[i, f]` elsewhere."""

    a: Floats  # (states on side A, features); zero in B's columns
    b: Floats  # (states on side B, features); zero in A's columns
    from_b: Bools  # (features,)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.a), len(self.b)

    def rows(self) -> Floats:
        """The cells as an ordinary feature matrix, A's index varying slowest."""
        cells = np.where(self.from_b, self.b[None, :, :], self.a[:, None, :])
        return cells.reshape(len(self.a) * len(self.b), len(self.from_b))
