"""Which events train the model that scores which years."""

from dataclasses import dataclass, replace

import numpy as np

from doe_dask.arrays import Ints
from doe_dask.data.study import Study
from doe_dask.data.units import is_static
from doe_dask.errors import InputError
from doe_dask.forecast.history import HORIZONS, build_history
from doe_dask.forecast.record import earliest_origin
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


def last_data_year(study: Study) -> int:
    return int(study.panel["year"].max())


def _require_projectable(job: Job, study: Study) -> None:
    end = last_data_year(study)
    if study.scoring_years[1] > end + HORIZONS:
        raise InputError(
            f"scoring.years ends in {study.scoring_years[1]}, but forecasts reach {HORIZONS} years "
            f"past the data, which end in {end}. Let it end by {end + HORIZONS}."
        )
    earliest_origin(build_history(study))
    for key, spec in job.covariates.items():
        if not is_static(spec) and not spec.carry_forward:
            raise InputError(
                f"covariates are not forecast, and the job scores years after {end}. Set "
                f"covariates.{key}.carry_forward = true to hold its last values."
            )


def plan_eras(job: Job, study: Study) -> list[Era]:
    first, last = study.scoring_years
    if last > last_data_year(study):
        _require_projectable(job, study)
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
    """The number of states in each year that the era scores. Projected years keep the last."""
    if not job.scoring.universe:
        return {}
    counts = study.panel.groupby("year").size()
    end, final = int(counts.index[-1]), int(counts.iloc[-1])
    observed = {int(year): int(n) for year, n in counts.loc[era.first_year : era.last_year].items()}
    return observed | dict.fromkeys(range(max(era.first_year, end + 1), era.last_year + 1), final)


def split_after(era: Era, year: int) -> list[Era]:
    """The era's years up to `year`, and those after it, where there are any."""
    early = replace(era, last_year=min(era.last_year, year))
    late = replace(era, first_year=max(era.first_year, year + 1))
    return [part for part in (early, late) if part.first_year <= part.last_year]
