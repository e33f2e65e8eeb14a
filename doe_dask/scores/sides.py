"""A run's scores as users get them: which columns, and with which initiator."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from doe_dask.arrays import Floats
from doe_dask.data.study import Outcomes
from doe_dask.errors import InputError
from doe_dask.store import layout
from doe_dask.store.columns import ScoreColumn, shown_classes
from doe_dask.store.run import Run

SIMULATED = ScoreColumn("simulated", "bool", layout.SIMULATED_NOTICE)
PAIR = ["ccode_a", "ccode_b"]


@dataclass(frozen=True)
class Sides:
    """`initiator` is the probability that A initiates, or the name of a column that holds it."""

    directed: bool
    initiator: float | str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.directed, bool):
            raise InputError(f"directed must be True or False, not {self.directed!r}.")
        if self.directed and self.initiator is not None:
            raise InputError(
                "An initiator probability needs --undirected: in directed scores A initiates."
            )
        if not isinstance(self.initiator, str | None) and not 0 <= self.initiator <= 1:
            raise InputError(f"The initiator probability must be 0 to 1, not {self.initiator}.")

    @property
    def weighted(self) -> bool:
        """Whether the stored undirected scores, which toss a coin, will not do."""
        return self.initiator not in (None, 0.5)

    def __str__(self) -> str:
        if self.directed:
            return "directed: A initiates"
        chance = 0.5 if self.initiator is None else self.initiator
        return f"undirected: A initiates with probability {chance}"


def probability_names(outcomes: Outcomes) -> list[str]:
    return [f"pr_{name}" for name in shown_classes(outcomes)]


def mirrored_names(outcomes: Outcomes) -> dict[str, str]:
    """For each probability, the column that holds it when the sides are swapped."""
    names = [f"pr_{name}" for name in outcomes.classes]
    return {name: names[mirror] for name, mirror in zip(names, outcomes.mirror, strict=True)}


def year_scores(run: Run, year: int, *, directed: bool) -> pd.DataFrame:
    return next(run.scores_by_year(directed=directed, years=[year]))


def value_columns(run: Run, sides: Sides, *, imputed: bool, details: bool) -> list[ScoreColumn]:
    """The probabilities and what was asked for. No option leaves out a flag that warns."""
    outcomes = run.manifest.outcomes
    stored = run.columns
    wanted = {column.name for column in stored} if details else set(probability_names(outcomes))
    if imputed:
        wanted.add("imputed")
    if year_scores(run, run.years[-1], directed=True)["projected"].any():  # they come last
        wanted.add("projected")
    if sides.weighted:  # the spread of another average does not follow from what is stored
        wanted -= {f"sd_{name}" for name in outcomes.classes}
    columns = [column for column in stored if column.name in wanted]
    return [*columns, SIMULATED] if run.manifest.simulated else columns


def weigh_initiators(
    run: Run, year: int, undirected: pd.DataFrame, a_initiates: float | Floats
) -> pd.DataFrame:
    """These rows with another average of A initiating against B, and B initiating against A."""
    directed = year_scores(run, year, directed=True).set_index(PAIR)
    forward, backward = (
        directed.loc[pd.MultiIndex.from_frame(undirected[pair])] for pair in (PAIR, PAIR[::-1])
    )
    averages = {
        name: a_initiates * forward[name].to_numpy()
        + (1 - np.asarray(a_initiates)) * backward[mirror].to_numpy()
        for name, mirror in mirrored_names(run.manifest.outcomes).items()
    }
    return undirected.assign(**averages)
