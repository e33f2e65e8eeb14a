"""Checks of a run's scores: do they contain the answer, and do they rise with power?"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.data.study import COMPONENTS, Outcomes, Study
from doe_dask.ensemble.candidates import NULL_MODEL
from doe_dask.ensemble.cases import Cases, CaseScorer
from doe_dask.ensemble.eras import Era
from doe_dask.ensemble.folds import count_repeats
from doe_dask.ensemble.losses import log_loss, off_the_bounds
from doe_dask.ensemble.plans import FittedPlan
from doe_dask.ensemble.questions import chances
from doe_dask.ensemble.year_scores import YearScores
from doe_dask.features.world import World
from doe_dask.job.schema import Job

WHAT_IFS = 2000
DWARF = 0.01  # an initiator's CINC, as a share of its target's
_ROUNDING = 1e-9

Check: TypeAlias = tuple[str, float, int]  # a row of the validity table


class Tally(NamedTuple):
    found: int
    cases: int


def share_check(name: str, tallies: Iterable[tuple[int, int]]) -> list[Check]:
    """Empty if there were no cases."""
    found, cases = map(sum, zip((0, 0), *tallies, strict=True))
    return [(name, found / cases, cases)] if cases else []


def dwarf_favourites(scores: YearScores, outcomes: Outcomes, world: World, year: int) -> Tally:
    log_cinc = world.draws[:, world.year == year, len(COMPONENTS)].mean(axis=0)
    dwarfs = log_cinc[:, None] <= log_cinc + np.log(DWARF)
    win_a, win_b = chances(scores.probabilities[dwarfs], outcomes)
    return Tally(int((win_a > win_b).sum()), int(dwarfs.sum()))


def wrong_way_what_ifs(scorer: CaseScorer, years: tuple[int, int], count: int, seed: int) -> Tally:
    """Double one component of one side, in random pairs of these years or the nearest to them."""
    world, outcomes, rng = scorer.world.only(0), scorer.model.outcomes, np.random.default_rng(seed)
    if not outcomes.has_winner:
        return Tally(0, 0)
    actual = Cases.at_random(world, years, count, rng)
    rows = actual.rows
    case, side = np.arange(len(rows)), rng.integers(2, size=len(rows))
    component = rng.integers(len(COMPONENTS), size=len(rows))
    amount = world.scales.invert(world.draws[0, rows[case, side]])[case, component]
    doubled = actual.states.copy()
    doubled[case, side, component] = np.where(amount > 0, 2 * amount, 1)
    first_only = CaseScorer(scorer.model, world, scorer.load)
    shares = [first_only.wins([cases])[0] for cases in (actual, replace(actual, states=doubled))]
    gain = (shares[1] - shares[0]) * np.where(side == 0, 1, -1)
    return Tally(int((gain < -_ROUNDING).sum()), len(rows))


def scored_events(job: Job, study: Study, era: Era) -> Ints:
    """The events whose scores come from this era's model."""
    in_era = study.events["year"].between(era.first_year, era.last_year)
    return np.flatnonzero(in_era) if job.past_only else era.training


def scores_at(scorer: CaseScorer, events: Ints) -> Floats:
    """`events` has a row each: the year and the two states' codes."""
    return scorer.probabilities(Cases.of_states(scorer.world, events[:, 0], events[:, 1:]))


def null_predictions(ensembles: Sequence[FittedPlan], n_events: int, held_out: bool) -> Floats:
    """The null model, made to do without the same events as the scores."""
    if held_out:
        return off_the_bounds(
            np.mean([fitted.out_of_fold(NULL_MODEL) for fitted in ensembles], axis=0)
        )
    sample, training = ensembles[0].plan.sample, ensembles[0].plan.training
    counts = np.bincount(sample.y[training], minlength=len(sample.outcomes.classes))
    return np.tile(off_the_bounds(counts / counts.sum()), (n_events, 1))


def validity_table(
    job: Job,
    study: Study,
    events: Ints,
    scores: Floats,
    null: Floats,
    what_ifs: Sequence[Tally],
    of_all_years: Sequence[Check],
) -> pd.DataFrame:
    """A row for each check that applies. `scores` and `null` are the probabilities at `events`."""
    rows: list[Check] = []
    if len(y := study.events["outcome"].to_numpy()[events]):
        rows.append(
            ("prl_at_training_events", float(1 - log_loss(scores, y) / log_loss(null, y)), len(y))
        )
    rows += [*share_check("wrong_way_share", what_ifs), *of_all_years]
    if job.events:
        rows.append(
            ("repeated_events", count_repeats(study.events, study.outcomes), len(study.events))
        )
    return pd.DataFrame(rows, columns=["check", "value", "cases"])
