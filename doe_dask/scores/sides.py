"""What can be asked of a run: who initiates, which years, and the columns that regressions take."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import InputError
from doe_dask.data.study import Outcomes
from doe_dask.store import layout
from doe_dask.store.columns import IF_DECIDED, ScoreColumn, probability_columns
from doe_dask.store.run import Run
from doe_dask.store.strengths import SE_STRENGTH, STRENGTH
from doe_dask.store.undirected import SPREADS

MAX_LAG = 100
WHICH_DIRECTION = (
    "Say --directed (in Python, directed=True) if the first state of each row is the (would-be) "
    "initiator, and --undirected (directed=False) if not."
)
FOR_STATES = "To add strengths to a table with one state a row, use merge --states (by_state=True)."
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


class Term(NamedTuple):
    """A column's name, and how many years back it is taken. A lead is a negative shift."""

    name: str
    shift: int = 0

    def __str__(self) -> str:
        word = "lag" if self.shift > 0 else "lead"
        return f"{self.name}_{word}{abs(self.shift)}" if self.shift else self.name

    @classmethod
    def parse(cls, text: str) -> Self:
        if found := re.fullmatch(r"(.*)_(lag|lead)([1-9]\d{0,2})", text):
            return cls(found[1], int(found[3]) * (1 if found[2] == "lag" else -1))
        return cls(text)


def shifts_of(lags: int | Iterable[int], leads: int | Iterable[int]) -> list[int]:
    """With neither, the rows' own year."""
    shifts: list[int] = []
    for word, sign, when, given in (("lag", 1, "before", lags), ("lead", -1, "after", leads)):
        for years in given if isinstance(given, Iterable) else [given]:
            if not isinstance(years, Integral) or not 0 <= years <= MAX_LAG:
                raise InputError(
                    f"The {word} must be a whole number from 0 to {MAX_LAG}, not {years}. "
                    f"A {word} of 1 gives each row the scores of the year {when}."
                )
            shifts.append(sign * int(years))
    return list(dict.fromkeys(shifts)) or [0]


class OfStates(NamedTuple):
    source: str  # a column with a value for each state and year
    label: str
    compute: Callable[[Floats, Floats], Floats]  # from A's value and B's


def _of_both(source: str, title: str) -> dict[str, OfStates]:
    return {
        f"{source}_a": OfStates(source, f"{title} of A", lambda a, _: a),
        f"{source}_b": OfStates(source, f"{title} of B", lambda _, b: b),
        f"{source}_min": OfStates(source, f"Lesser of {source}_a, {source}_b", np.minimum),
        f"{source}_max": OfStates(source, f"Greater of {source}_a, {source}_b", np.maximum),
    }


STRENGTHS = _of_both(STRENGTH.name, "Strength, in log odds,")
CAPABILITIES = _of_both("cinc", "CINC score") | {
    "cinc_share_a": OfStates("cinc", "cinc_a / (cinc_a + cinc_b)", lambda a, b: a / (a + b)),
    "cinc_share_max": OfStates(
        "cinc", "cinc_max / (cinc_a + cinc_b)", lambda a, b: np.maximum(a, b) / (a + b)
    ),
    "log_cinc_ratio": OfStates(
        "cinc", "Natural log of cinc_max / cinc_min", lambda a, b: np.abs(np.log(a / b))
    ),
}
_CINC = ScoreColumn("cinc", "float64", "CINC score")
OF_STATES = STRENGTHS | CAPABILITIES
OF_STATES |= {
    c.name: OfStates(c.name, c.label, lambda a, _: a) for c in (STRENGTH, SE_STRENGTH, _CINC)
}


def is_drawn(name: str) -> bool:
    """Whether this column of ours differs from draw to draw."""
    return name.startswith(("pr_", "log_pr_", STRENGTH.name))


def probability_names(outcomes: Outcomes) -> list[str]:
    return [column.name for column in probability_columns(outcomes)]


def mirrored_names(outcomes: Outcomes) -> dict[str, str]:
    """For each probability, the column that holds it when the sides are swapped."""
    names = [f"pr_{name}" for name in outcomes.classes]
    return {name: names[mirror] for name, mirror in zip(names, outcomes.mirror, strict=True)}


def score_columns(outcomes: Outcomes) -> list[ScoreColumn]:
    """The probabilities, and everything that is computed from them."""
    derived = derived_terms(dict.fromkeys(probability_names(outcomes), np.ones(0)), outcomes)
    return probability_columns(outcomes) + [
        ScoreColumn(name, "float64", label) for name, label, _ in derived
    ]


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The groups of columns that an export or a merge was asked for."""

    by_state: bool = False
    scores: bool = True
    derived: bool = True
    details: bool = False
    strength: bool = False
    capabilities: bool = False

    def columns(self, run: Run, sides: Sides, *, merging: bool) -> list[ScoreColumn]:
        """No option leaves out a flag that warns."""
        outcomes, stored = run.manifest.outcomes, {column.name: column for column in run.columns}
        columns, flags = [], {"projected"} if run.projected_years else set()
        if self.by_state:
            columns = [STRENGTH, SE_STRENGTH] * self.scores + [_CINC] * self.capabilities
        elif self.scores:
            columns = probability_columns(outcomes)
            columns += [IF_DECIDED] * (outcomes.has_winner and (merging or self.details))
            flags |= {"imputed"} if merging else set()
            flags |= {n for n in stored if self.details and not n.startswith("pr_")}
            # The spread of another average does not follow from what is stored.
            flags = {name for name in flags if not (sides.weighted and name.startswith(SPREADS))}
        of_pair = [*STRENGTHS] * self.strength + [*CAPABILITIES] * self.capabilities
        if not (columns or of_pair):
            return []
        columns += [column for name, column in stored.items() if name in flags]
        columns += [SIMULATED] * run.manifest.simulated
        if not self.by_state:
            columns += score_columns(outcomes) if self.scores and self.derived else []
            columns += [ScoreColumn(name, "float64", OF_STATES[name].label) for name in of_pair]
        return list(dict.fromkeys(columns))


def _opposites(outcomes: Outcomes) -> dict[str, tuple[str, str]]:
    """Each two classes that swap with the sides, by the words that their names share."""
    names, mirrors = probability_names(outcomes), mirrored_names(outcomes)
    pairs = [(a, mirrors[a]) for a in names if names.index(a) < names.index(mirrors[a])]
    stems = ["_".join(word for word in a.split("_") if word in b.split("_")) for a, b in pairs]
    if len(set(stems)) < len(stems):
        stems = [f"{a}_{b.removeprefix('pr_')}" for a, b in pairs]
    return dict(zip(stems, pairs, strict=True))


def derived_terms(
    scores: Mapping[str, Any], outcomes: Outcomes
) -> Iterator[tuple[str, str, Floats]]:
    """Names, labels and values. The least, greatest and gap do not depend on which side is A."""
    logged = {name: scores[name] for name in probability_names(outcomes)}
    for stem, (a, b) in _opposites(outcomes).items():
        logged[f"{stem}_min"] = np.minimum(logged[a], logged[b])
        logged[f"{stem}_max"] = np.maximum(logged[a], logged[b])
        yield f"{stem}_min", f"Lesser of {a}, {b}", logged[f"{stem}_min"]
        yield f"{stem}_max", f"Greater of {a}, {b}", logged[f"{stem}_max"]
        yield f"{stem}_absdiff", f"|{a} - {b}|", np.abs(logged[a] - logged[b])
    for name, values in logged.items():
        yield f"log_{name}", f"Natural log of {name}", np.log(values)
    if outcomes.has_winner:
        win_a, win_b = scores["pr_win_a"], scores["pr_win_b"]
        yield IF_DECIDED.name, IF_DECIDED.label, win_a / (win_a + win_b)
        # An undirected model needs it for the favourite, whichever side that is.
        lesser, greater = np.minimum(win_a, win_b), np.maximum(win_a, win_b)
        yield (
            "pr_win_max_if_decided",
            "The favourite wins, if either does",
            greater / (lesser + greater),
        )
        yield "log_pr_win_ratio", "Natural log of pr_win_max / pr_win_min", np.log(greater / lesser)
