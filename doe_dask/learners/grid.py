"""All pairs of two lists of states, held without writing the pairs out."""

from dataclasses import dataclass, field

import numpy as np

from doe_dask.arrays import Bools, Floats


@dataclass(frozen=True)
class StateGrid:
    """
    Cell (i, j) has feature f equal to `b[j, f]` where `from_b[f]`, and `a[i, f]` elsewhere. Only a
    learner that `takes_pair_columns` is given features `of_pair`, which are zero in both.
    """

    a: Floats  # (states on side A, features); zero in B's columns
    b: Floats  # (states on side B, features); zero in A's columns
    from_b: Bools  # (features,)
    of_pair: dict[int, Floats] = field(default_factory=dict)  # by feature: (states A, states B)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.a), len(self.b)

    def rows(self) -> Floats:
        """The cells as an ordinary feature matrix, A's index varying slowest."""
        cells = np.where(self.from_b, self.b[None, :, :], self.a[:, None, :])
        for feature, values in self.of_pair.items():
            cells[..., feature] = values
        return cells.reshape(len(self.a) * len(self.b), len(self.from_b))
