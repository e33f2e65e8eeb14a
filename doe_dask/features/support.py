"""How far a dyad-year lies from the events that the ensemble learned from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min, pairwise_distances_chunked

from doe_dask.arrays import Floats, Ints
from doe_dask.data.study import COMPONENTS
from doe_dask.features.world import World


def _coordinates(world: World, rows: Ints) -> Floats:
    return np.c_[world.draws[:, rows, : len(COMPONENTS)].mean(axis=0), world.year[rows]]


@dataclass(frozen=True)
class Support:
    """
    The training events in the space of both sides' standardised components and the year.

    Distances are in units of `radius`, within which 95% of the events have an event of another
    dyad. So a distance above 1 is one that the training data rarely had to bridge.
    """

    a: Floats
    b: Floats
    scale: Floats
    radius: float

    @classmethod
    def fit(cls, world: World, a: Ints, b: Ints, dyad: Ints) -> Self:
        sides = _coordinates(world, a), _coordinates(world, b)
        spread = np.vstack(sides).std(axis=0)
        scale = np.where(spread > 0, spread, 1.0)
        scale[-1] *= np.sqrt(2)  # both sides carry the year, which should count once

        def to_other_dyads(distances: Floats, start: int) -> Floats:
            own = dyad[start : start + len(distances), None] == dyad
            return np.where(own, np.inf, distances).min(axis=1)

        points = np.hstack([side / scale for side in sides])
        chunks = pairwise_distances_chunked(points, reduce_func=to_other_dyads, working_memory=64)
        radius = np.quantile(np.concatenate(list(chunks)), 0.95, method="higher")
        return cls(sides[0] / scale, sides[1] / scale, scale, float(radius))

    def distance(self, world: World, a: Ints, b: Ints) -> Floats:
        """From each pair of rows to its nearest event."""
        points = np.hstack([_coordinates(world, rows) / self.scale for rows in (a, b)])
        return pairwise_distances_argmin_min(points, np.hstack([self.a, self.b]))[1] / self.radius

    def distances(self, world: World, rows: Ints) -> Floats:
        """Shape (states, states): from each directed pair to its nearest event."""
        states = _coordinates(world, rows) / self.scale
        to_a, to_b = (
            np.array([((events - state) ** 2).sum(axis=1) for state in states], np.float32)
            for events in (self.a, self.b)
        )
        squared = np.array([(to_b + row).min(axis=1) for row in to_a])
        return np.sqrt(squared, dtype=float) / self.radius
