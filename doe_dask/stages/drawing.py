"""
A task a draw, before the scores and again after them.

The first refits the ensemble and leaves its log odds under work/. The tasks that score read those
of all the draws, one at a time, and find the shifts that centre them. The second then writes the
centred draw into draws.zarr. So a further draw refits nothing else, and no task holds two draws.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.data.study import Outcomes
from doe_dask.digest import derive_seed, digest
from doe_dask.ensemble.eras import Span
from doe_dask.ensemble.folds import event_dyads, grouped_folds
from doe_dask.ensemble.library import Library
from doe_dask.ensemble.plans import EventSample, event_pairs
from doe_dask.ensemble.questions import Question
from doe_dask.ensemble.resampling import centred, refit_on_half, uncentred_year
from doe_dask.features.world import World
from doe_dask.runtime.tasks import Output, Task, fetch, share
from doe_dask.stages.costs import DRAW_WRITING, draw_cost
from doe_dask.stages.models import fetch_part, learners_code, read_back
from doe_dask.stages.session import Session
from doe_dask.store.codec import pack, unpack
from doe_dask.store.draws import YEARS_A_CHUNK, draw_chunks, draws_metadata
from doe_dask.store.files import Store


def _log_odds_path(draw: str, first_year: int) -> str:
    return f"work/draws/{draw}/{first_year}.npz"


def read_log_odds(store: Store, draw: str, first_year: int) -> list[list[Floats]]:
    """The `uncentred_year` of each year of the span that starts then."""
    return unpack(read_back(store, _log_odds_path(draw, first_year)))


@dataclass(frozen=True)
class _DrawSpec:
    """What all the draws share."""

    library: Library
    outcomes: Outcomes
    events: str  # their rows in the world, outcomes, ends and dyads; each era's training events
    folds: int
    inner_folds: int
    imputer: str
    hold_out: bool
    world: str
    spans: tuple[tuple[str, str, tuple[int, ...]], ...]  # era, world and years
    seed: int


def _refit(store: Store, spec: _DrawSpec, number: int) -> Output:
    a, b, y, ended, dyads, training = fetch(store, spec.events)
    sample = EventSample(spec.outcomes, y, ended, dyads, spec.folds, spec.inner_folds, spec.seed)
    observed: World = fetch_part(store, spec.world)
    observed = observed.imputed_anew(spec.imputer, derive_seed(spec.seed, "impute", "draw", number))
    pairs, files = observed.pairs(a, b, np.zeros_like(a)), {}
    in_half = grouped_folds(dyads, 2, derive_seed(spec.seed, "halves", number)) == 0
    name, fitted_era = digest(spec, number), None
    for era, world_name, years in spec.spans:
        if era != fitted_era:
            fitted_era, half = era, training[era][in_half[training[era]]]
            model, load = refit_on_half(
                ("draw", number, era), sample, half, spec.library, pairs, holds_out=spec.hold_out
            )
        # Past the data, a draw follows one of the forecast paths.
        world = observed if world_name == spec.world else fetch_part(store, world_name).only(number)
        log_odds = [uncentred_year(model, load, world, year) for year in years]
        files[_log_odds_path(name, years[0])] = pack(log_odds)
    return Output(name, files)


def refit_draws(
    session: Session, spans: Sequence[Span], worlds: Sequence[str], observed: tuple[str, World]
) -> dict[str, str]:
    """The name of each draw, and the digest of what it holds. `worlds` names each span's."""
    job, study, (world_name, world) = session.job, session.study, observed
    if not job.scoring.draws:
        return {}
    pairs, training = event_pairs(study, world, 0), {s.era.name: s.era.training for s in spans}
    sample = EventSample.of(job, study)
    events = pairs.a, pairs.b, sample.y, sample.ended, event_dyads(study.events)
    spec = _DrawSpec(
        session.library,
        study.outcomes,
        share(session.writer.store, (*events, training)),
        job.folds,
        job.inner_folds,
        job.imputer,
        job.holds_out,
        world_name,
        tuple((s.era.name, name, s.years) for s, name in zip(spans, worlds, strict=True)),
        job.seed,
    )
    cost, code = draw_cost(job, study, session.library, spans), learners_code(session.library)
    tasks = [
        Task(f"draw {number}", _refit, (spec, number), cost, "draw", code)
        for number in range(1, job.scoring.draws + 1)
    ]
    done = session.runner.run("draw", tasks)
    return {done[task.key].value: digest(done[task.key].files) for task in tasks}


def _write(
    store: Store,
    draw: str,
    number: int,
    shifts: Mapping[int, str],
    questions: tuple[Question, ...],
    place: tuple[Ints, Outcomes],
) -> Output:
    def centred_years() -> Iterator[tuple[Ints, Floats]]:
        for first_year, path in shifts.items():
            log_odds = read_log_odds(store, draw, first_year)
            for year, (ccode, shift) in zip(log_odds, fetch(store, path), strict=True):
                yield ccode, centred(questions, year, shift)

    years, files = centred_years(), dict[str, bytes]()
    for block, in_block in enumerate(iter(lambda: list(islice(years, YEARS_A_CHUNK)), [])):
        files |= draw_chunks(number, block, in_block, *place)
    return Output(files=files)


def write_draws(
    session: Session,
    draws: Mapping[str, str],
    spans: Sequence[Span],
    shifts: Sequence[str],
    questions: tuple[Question, ...],
) -> None:
    """`shifts` has, for each span, the path of its years' state codes and centring shifts."""
    study, ccodes = session.study, np.unique(session.study.panel["ccode"])
    by_span = {span.years[0]: path for span, path in zip(spans, shifts, strict=True)}
    shared = by_span, questions, (ccodes, study.outcomes)
    cost = DRAW_WRITING * sum(span.dyads for span in spans)
    tasks = [
        Task(f"writing draw {number}", _write, (draw, number, *shared), cost, code=(content,))
        for number, (draw, content) in enumerate(draws.items(), 1)
    ]
    for result in session.runner.run("write draws", tasks).values():
        session.writer.files |= result.files
    years = np.concatenate([span.years for span in spans])
    session.writer.add(draws_metadata(len(draws), years, ccodes, study.outcomes, study.simulated))
