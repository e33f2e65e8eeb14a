"""The functions of the scores that regressions usually take."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.study import Outcomes
from doe_dask.store import layout
from doe_dask.store.columns import (
    IF_DECIDED,
    ScoreColumn,
    if_decided,
    probability_columns,
)
from doe_dask.store.draws import DRAWS, draws_by_year
from doe_dask.store.run import Run
from doe_dask.store.undirected import SPREADS, reversed_rows

SIMULATED = ScoreColumn("simulated", "bool", layout.SIMULATED_NOTICE)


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
    return [column.name for column in probability_columns(outcomes)]


def mirrored_names(outcomes: Outcomes) -> dict[str, str]:
    """For each probability, the column that holds it when the sides are swapped."""
    names = [f"pr_{name}" for name in outcomes.classes]
    return {name: names[mirror] for name, mirror in zip(names, outcomes.mirror, strict=True)}


def draws_held(run: Run) -> int:
    """How many draws can be read. An archive may have left out those of its job."""
    return run.job.scoring.draws if any(path.startswith(DRAWS) for path in run.files) else 0


def offered_columns(run: Run, sides: Sides, *, merging: bool, details: bool) -> list[ScoreColumn]:
    """The probabilities and what was asked for. No option leaves out a flag that warns."""
    outcomes = run.manifest.outcomes
    columns = probability_columns(outcomes)
    wanted = {c.name for c in run.columns if details and not c.name.startswith("pr_")}
    wanted |= {"imputed"} if merging else set()
    if run.scores(directed=True, years=run.years[-1:])["projected"].any():  # they come last
        wanted.add("projected")
    if sides.weighted:  # the spread of another average does not follow from what is stored
        wanted = {name for name in wanted if not name.startswith(SPREADS)}
    if outcomes.has_winner and (merging or details):
        columns.append(IF_DECIDED)
    columns += [column for column in run.columns if column.name in wanted]
    return [*columns, SIMULATED] if run.manifest.simulated else columns


@dataclass(frozen=True)
class ScoredYear:
    """A year's rows. `directed` has the same rows, and is there only if they must be weighed."""

    year: int
    stored: pd.DataFrame
    directed: pd.DataFrame | None
    outcomes: Outcomes

    def take(self, at: Ints, a_initiates: float | Floats) -> pd.DataFrame:
        rows = self.stored.iloc[at]
        if (directed := self.directed) is not None:
            reverse = reversed_rows(directed)[at]
            for name, mirror in mirrored_names(self.outcomes).items():
                forward, backward = directed[name].to_numpy(), directed[mirror].to_numpy()
                rows[name] = a_initiates * forward[at] + (1 - a_initiates) * backward[reverse]
        if self.outcomes.has_winner:
            rows[IF_DECIDED.name] = if_decided(rows)
        return rows


def scored_years(
    run: Run, sides: Sides, years: Iterable[int], draw: int | None = None
) -> Iterator[ScoredYear]:
    """Those of `years` that the run has, in order. A `draw` has only keys and probabilities."""
    years = sorted(set(years) & set(run.years))
    read = run.scores_by_year if draw is None else partial(draws_by_year, run, draw)
    directed = read(directed=True, years=years) if sides.weighted else iter(())
    for year, stored in zip(years, read(directed=sides.directed, years=years), strict=True):
        yield ScoredYear(year, stored, next(directed, None), run.manifest.outcomes)


Term = tuple[str, str, Floats]  # name, label, values


def _opposites(outcomes: Outcomes) -> dict[str, tuple[str, str]]:
    """Each two classes that swap with the sides, by the words that their names share."""
    names, mirrors = probability_names(outcomes), mirrored_names(outcomes)
    pairs = [(a, mirrors[a]) for a in names if names.index(a) < names.index(mirrors[a])]
    stems = ["_".join(word for word in a.split("_") if word in b.split("_")) for a, b in pairs]
    if len(set(stems)) < len(stems):
        stems = [f"{a}_{b.removeprefix('pr_')}" for a, b in pairs]
    return dict(zip(stems, pairs, strict=True))


def derived_terms(scores: pd.DataFrame, outcomes: Outcomes) -> Iterator[Term]:
    """The least, greatest and absolute difference do not depend on which side is called A."""
    logged = {name: scores[name].to_numpy() for name in probability_names(outcomes)}
    for stem, (a, b) in _opposites(outcomes).items():
        logged[f"{stem}_min"] = np.minimum(logged[a], logged[b])
        logged[f"{stem}_max"] = np.maximum(logged[a], logged[b])
        yield f"{stem}_min", f"Lesser of {a}, {b}", logged[f"{stem}_min"]
        yield f"{stem}_max", f"Greater of {a}, {b}", logged[f"{stem}_max"]
        yield f"{stem}_absdiff", f"|{a} - {b}|", np.abs(logged[a] - logged[b])
    for name, values in logged.items():
        yield f"log_{name}", f"Natural log of {name}", np.log(values)
    if outcomes.has_winner:
        yield IF_DECIDED.name, IF_DECIDED.label, if_decided(scores).to_numpy()
        # An undirected model needs it for the favourite, whichever side that is.
        lesser, greater = np.sort(scores[["pr_win_a", "pr_win_b"]].to_numpy()).T
        yield (
            "pr_win_max_if_decided",
            "The favourite wins, if either does",
            greater / (lesser + greater),
        )
        yield "log_pr_win_ratio", "Natural log of pr_win_max / pr_win_min", np.log(greater / lesser)
