"""
One number a state and year, whose differences come nearest to the scores' undirected log odds.

It follows from the scores alone, so any library has it. A run stores it as it scores, and a folder
or archive that lacks it gets it from its scores and draws when it is read.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.draws import Results, draw_grids, draws_held, require_draw
from doe_dask.store.layout import TableName, scores_path
from doe_dask.store.score_files import parquet_frame

STRENGTH = ScoreColumn(
    "strength", "float64", "Log odds of beating the mean of the year's five strongest, if decided"
)
SE_STRENGTH = ScoreColumn("se_strength", "float64", "Standard error of strength, from the draws")
LEADERS = 5  # zero is their mean, which small states cannot move by joining the system
EXPLAINED = "explained_by_strength"  # in the validity table
ENOUGH = 0.98
_WINS = ("win_a", "win_b")


class Rating(NamedTuple):
    """A year's strengths, and the sums of squares of its log odds and of what they leave."""

    strength: Floats
    total: float
    unexplained: float


RatedYear: TypeAlias = tuple[int, Ints, Rating]  # with the year and its states' codes


def rate_states(win_a: Floats, win_b: Floats) -> Rating:
    """From a year's directed chances, of shape (initiators, targets). The diagonal is ignored."""
    wins = np.add(win_a, win_b.T, dtype=float)
    np.fill_diagonal(wins, 1)
    # No library can rule a win out, but a draw's chance may be too small for its type.
    logs = np.log(np.maximum(wins, np.finfo(np.float32).tiny))
    log_odds = logs - logs.T
    # Least squares. It uses every opponent, so that the few held-out pairs count for little.
    means = log_odds.mean(axis=1)
    left = log_odds - (means[:, None] - means)
    zero = np.sort(means)[-LEADERS:].mean()
    return Rating(means - zero, float(np.vdot(log_odds, log_odds)), float(np.vdot(left, left)))


def explained(ratings: Sequence[Rating]) -> tuple[float, int]:
    """The share of the variance of the log odds, and the number of dyad-years."""
    total, left = sum(r.total for r in ratings), sum(r.unexplained for r in ratings)
    pairs = sum(len(r.strength) * (len(r.strength) - 1) for r in ratings)
    return 1 - left / total if total else 1.0, pairs


def strengths_table(years: Sequence[RatedYear], draws: Sequence[Floats]) -> pd.DataFrame:
    year, ccodes, ratings = zip(*years, strict=True)
    errors = np.std(draws, axis=0, ddof=1, dtype=float) if len(draws) > 1 else np.nan
    columns = {
        "ccode": np.concatenate(ccodes).astype(np.int32),
        "year": np.repeat(year, [len(codes) for codes in ccodes]).astype(np.int32),
        STRENGTH.name: np.concatenate([rating.strength for rating in ratings]),
    }
    return pd.DataFrame(columns | {SE_STRENGTH.name: errors})


def draws_table(strengths: pd.DataFrame, draws: Sequence[Floats | pd.Series]) -> pd.DataFrame:
    """The keys of `strengths`, and a column a draw."""
    columns = {f"draw_{k}": np.asarray(draw, np.float32) for k, draw in enumerate(draws, 1)}
    return strengths[["ccode", "year"]].join(pd.DataFrame(columns))


def _rated_years(run: Results) -> Iterator[RatedYear]:
    for year in run.years:
        names = ["ccode_a", *(f"pr_{name}" for name in _WINS)]
        scores = parquet_frame(run.read(scores_path("directed", year)), columns=names)
        if len(ccode := scores["ccode_a"].unique()):
            grids = np.ones((2, len(ccode), len(ccode)))
            grids[:, ~np.eye(len(ccode), dtype=bool)] = scores[names[1:]].to_numpy().T
            yield year, ccode, rate_states(*grids)


def _rated_draw(run: Results, draw: int) -> Floats:
    strengths = []
    for _, _, steps in draw_grids(run, draw, _WINS):
        if len(present := np.flatnonzero(steps[0].any(axis=1))):
            strengths.append(rate_states(*steps[:, present][:, :, present]).strength)
    return np.concatenate(strengths, dtype=np.float32)


class Strengths:
    """A run's strengths, which are read or derived once."""

    def __init__(self, run: Results) -> None:
        self.run = run

    @cached_property
    def _draws(self) -> list[Floats]:
        numbers = range(1, draws_held(self.run) + 1)
        if not self.run.has_table(TableName.STRENGTH_DRAWS):
            return [_rated_draw(self.run, draw) for draw in numbers]
        stored = self.run.table(TableName.STRENGTH_DRAWS)
        return [stored[f"draw_{draw}"].to_numpy() for draw in numbers]

    @cached_property
    def _estimates(self) -> pd.DataFrame:
        if not (outcomes := self.run.manifest.outcomes).has_winner:
            raise InputError(
                f"{self.run.store} has no strengths, since its outcomes "
                f"({', '.join(outcomes.classes)}) name no winner. Strength needs events whose "
                "classes include win_a and win_b."
            )
        if self.run.has_table(TableName.STRENGTHS):
            return self.run.table(TableName.STRENGTHS).drop(columns="simulated", errors="ignore")
        return strengths_table(list(_rated_years(self.run)), self._draws)

    def table(self, draw: int | None) -> pd.DataFrame:
        table = self._estimates.copy()
        if draw is not None:
            require_draw(self.run, draw)
            table[STRENGTH.name] = self._draws[draw - 1].astype(float)
        return table


def explained_share(run: Results) -> float:
    """How much of the undirected log odds the differences of strength explain."""
    if run.has_table(TableName.VALIDITY):
        checks = run.table(TableName.VALIDITY).set_index("check")["value"]
        if EXPLAINED in checks:
            return float(checks[EXPLAINED])
    return explained([rating for *_, rating in _rated_years(run)])[0]


def strength_notice(run: Results) -> str:
    """For wherever strengths go: whether they can stand in for the scores."""
    share = explained_share(run)
    explains = f"{share:.2%} of the undirected log odds of winning a decided dispute"
    if share >= ENOUGH:
        return f"Differences of strength explain {explains}."
    return (
        f"Differences of strength explain only {explains}. With these models, who wins depends on "
        "the particular pair, so strength is a rough summary: for a pair, use its scores."
    )
