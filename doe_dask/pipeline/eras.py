"""Which events train the model that scores which years."""

from dataclasses import dataclass

import numpy as np

from doe_dask.arrays import Ints
from doe_dask.data.study import Study
from doe_dask.errors import InputError
from doe_dask.job.schema import Job

LEAST_OF_EACH_CLASS = 5


@dataclass(frozen=True)
class Era:
    name: str
    first_year: int
    last_year: int
    training: Ints


def history_before(study: Study, year: int, min_events: int) -> Ints | None:
    """The events that had ended before `year`, or None if they are too few to learn from."""
    rows = np.flatnonzero(study.events["end_year"] < year)
    counts = np.bincount(study.events["outcome"].iloc[rows], minlength=len(study.outcomes.classes))
    return rows if len(rows) >= min_events and counts.min() >= LEAST_OF_EACH_CLASS else None


def plan_eras(job: Job, study: Study) -> list[Era]:
    first, last = study.scoring_years
    if job.past_only is None:
        return [Era("all", first, last, np.arange(len(study.events)))]
    step, least = job.past_only.refit, job.past_only.min_events
    # Refits fall on multiples of the interval, so that no score depends on scoring.years.
    eras = [
        Era(f"before {start}", max(start, first), min(start + step - 1, last), rows)
        for start in range(first - first % step, last + 1, step)
        if (rows := history_before(study, start, least)) is not None
    ]
    if not eras:
        raise InputError(
            f"no year up to {last} follows {least} ended events, with {LEAST_OF_EACH_CLASS} of "
            "each outcome. Lower past_only.min_events or extend scoring.years."
        )
    return eras


def states_by_year(job: Job, study: Study, era: Era) -> dict[int, int]:
    """The number of states in each year that the era scores."""
    if not job.scoring.universe:
        return {}
    counts = study.panel.groupby("year").size()
    return {int(year): int(n) for year, n in counts.loc[era.first_year : era.last_year].items()}
