"""Which events train the model that scores which years."""

from dataclasses import dataclass, replace

import numpy as np

from doe_dask.common.arrays import Ints
from doe_dask.common.messages import InputError
from doe_dask.data.shapes import is_static
from doe_dask.data.study import Study
from doe_dask.forecast.combination import earliest_origin
from doe_dask.forecast.history import HORIZONS, build_history
from doe_dask.job.schema import Job

LEAST_OF_EACH_CLASS = 5
# Each draw leaves a file a span, and one a year would be too many.
_MOST_YEARS, _MOST_DYADS = 10, 40_000
_FEW_DRAWS = 50


@dataclass(frozen=True)
class Era:
    name: str
    first_year: int
    last_year: int
    training: Ints


@dataclass(frozen=True)
class Span:
    """Years of one era that are scored together."""

    era: Era
    years: tuple[int, ...]
    dyads: int  # directed dyad-years
    projected: bool

    @property
    def label(self) -> str:
        first, last = self.years[0], self.years[-1]
        return f"year {first}" if first == last else f"years {first} to {last}"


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


def plan_spans(job: Job, study: Study, era: Era, *, is_quick: bool) -> list[Span]:
    """
    The years that the era scores. Projected years keep the states of the data's last.

    With draws, the spans are of about one size, since a cluster waits for the largest. If the
    draws are few and the model `is_quick` to score, larger spans are soon done and cost less.
    """
    counts, spans, draws = study.panel.groupby("year").size(), list[Span](), job.scoring.draws
    end, most_years = int(counts.index[-1]), _MOST_YEARS if draws else 1
    most_dyads = _MOST_DYADS * (3 if is_quick and draws <= _FEW_DRAWS else 1)
    for year in range(era.first_year, era.last_year + 1) if job.scoring.universe else ():
        if states := int(counts.get(min(year, end), 0)):
            span = Span(era, (year,), states * (states - 1), year > end)
            if spans and (last := spans[-1]).projected == span.projected:
                both = replace(span, years=(*last.years, year), dyads=last.dyads + span.dyads)
                if len(both.years) <= most_years and both.dyads <= most_dyads:
                    spans[-1] = both
                    continue
            spans.append(span)
    return spans


def split_after(era: Era, year: int) -> list[Era]:
    """The era's years up to `year`, and those after it, where there are any."""
    early = replace(era, last_year=min(era.last_year, year))
    late = replace(era, first_year=max(era.first_year, year + 1))
    return [part for part in (early, late) if part.first_year <= part.last_year]
