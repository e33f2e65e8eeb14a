"""How far a dyad-year lies from the events that the ensemble learned from."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from doe_dask.common.arrays import Floats, Ints, among
from doe_dask.data.study import COMPONENTS
from doe_dask.features.world import World

_MOST_FOR_RADIUS = 2000  # a quantile of so many events is exact enough, and the cost stays linear
_CELLS_AT_ONCE = 150_000  # so that they stay in the processor's cache


def _coordinates(world: World, rows: Ints) -> Floats:
    return np.c_[
        world.draws.take(rows, axis=1).mean(axis=0)[:, : len(COMPONENTS)], world.year[rows]
    ]


def _nearest(points: Floats, dyads: Ints, events: Floats, unseen: Ints) -> Floats:
    """From each point to an event. `unseen` has each event's dyad, from which it is hidden."""
    centre, nearest = events.mean(axis=0), np.empty(len(points), np.int64)
    centred, hides = events - centre, among(dyads, np.sort(unseen))
    # A point's own length is the same for every event, so one product ranks them. Single precision
    # can only mistake an event for one that is as near to five or six digits.
    weights = np.r_[-2 * centred.T, [np.square(centred).sum(axis=1)]].astype(np.float32)
    padded = np.c_[points - centre, np.ones(len(points))].astype(np.float32, "C")
    step = _CELLS_AT_ONCE // len(events) + 1
    for start in range(0, len(points), step):
        ranks = padded[start : start + step] @ weights
        if hides[start : start + step].any():
            ranks[unseen == dyads[start : start + step, None]] = np.inf
        nearest[start : start + step] = ranks.argmin(axis=1)
    distances = np.linalg.norm(points - events[nearest], axis=1)
    return np.where(dyads == unseen[nearest], np.inf, distances) if len(unseen) else distances


@dataclass(frozen=True)
class Support:
    """
    The training events in the space of both sides' standardised components and the year.

    Distances are in units of `radius`, within which 95% of the events have an event of another
    dyad. So a distance above 1 is one that the training data rarely had to bridge. Given the
    events' `dyads`, a pair's own do not count: a distance of zero would give them away.
    """

    a: Floats
    b: Floats
    scale: Floats
    radius: float
    dyads: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def fit(cls, world: World, a: Ints, b: Ints, dyads: Ints, *, hold_out: bool) -> Self:
        sides = _coordinates(world, a), _coordinates(world, b)
        spread = np.vstack(sides).std(axis=0)
        scale = np.where(spread > 0, spread, 1.0)
        scale[-1] *= np.sqrt(2)  # both sides carry the year, which should count once
        points = np.hstack([side / scale for side in sides])
        some = slice(None, None, -(-len(points) // _MOST_FOR_RADIUS))
        radius = np.quantile(
            _nearest(points[some], dyads[some], points, dyads), 0.95, method="higher"
        )
        hidden = dyads if hold_out else dyads[:0]
        return cls(sides[0] / scale, sides[1] / scale, scale, float(radius), hidden)

    def distance(self, world: World, a: Ints, b: Ints, dyads: Ints) -> Floats:
        """From each pair of rows, which is the dyad in `dyads`, to its nearest event."""
        points = np.hstack([_coordinates(world, rows) / self.scale for rows in (a, b)])
        return _nearest(points, dyads, np.hstack([self.a, self.b]), self.dyads) / self.radius

    def distances(self, world: World, rows: Ints, dyads: Ints) -> Floats:
        """From each directed pair to its nearest event. `dyads` is (states, states), as this is."""
        states = _coordinates(world, rows) / self.scale
        to_a, to_b = (
            cdist(states, events, "sqeuclidean").astype(np.float32) for events in (self.a, self.b)
        )
        squared = np.array([(to_b + row).min(axis=1) for row in to_a])
        has_events = among(dyads, np.sort(self.dyads))
        for i in np.flatnonzero(has_events.any(axis=1)):
            j = np.flatnonzero(has_events[i])
            hidden = dyads[i, j, None] == self.dyads
            squared[i, j] = np.where(hidden, np.inf, to_b[j] + to_a[i]).min(axis=1)
        return np.sqrt(squared, dtype=float) / self.radius
