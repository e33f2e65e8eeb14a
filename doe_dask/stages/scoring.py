"""
The stored models and their draws over the years. Workers write the stores.

A draw is refitted, and then leaves its log odds in files. The tasks that score read those of all
the draws, one at a time, and find the shifts that centre them. A last task writes the centred draw
into draws.zarr. So a further draw refits nothing else, and no task holds two draws.

Log odds are bulky. If they are quick to predict, work/ keeps the refitted models, and the log odds
are dropped with the staged files. Otherwise it keeps the log odds.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.digest import derive_seed, digest, sha256
from doe_dask.data.study import Outcomes
from doe_dask.ensemble.candidates import Library
from doe_dask.ensemble.cases import Cases, DrawModel, who_wins
from doe_dask.ensemble.eras import Era, Span, plan_spans
from doe_dask.ensemble.folds import event_dyads, grouped_folds
from doe_dask.ensemble.plans import EventSample, event_pairs
from doe_dask.ensemble.questions import Question, chances
from doe_dask.ensemble.resampling import centred, refit_on_half, uncentred_years, with_errors
from doe_dask.ensemble.year_scores import score_years
from doe_dask.features.world import World
from doe_dask.impute.dyads import DyadImputer
from doe_dask.impute.methods import impute_inputs
from doe_dask.runtime.tasks import Output, Result, Task, fetch, share
from doe_dask.scores.probes import TOLERANCE, drawn_at
from doe_dask.stages.costs import DRAW_WRITING, draw_costs, is_quick_to_score, scoring_cost
from doe_dask.stages.fitting import fetch_model, fetch_part, learner_path, learners_code, read_back
from doe_dask.stages.session import Session
from doe_dask.store import layout
from doe_dask.store.codec import pack, unpack
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.draws import YEARS_A_CHUNK, draw_chunks, draws_metadata
from doe_dask.store.files import Store
from doe_dask.store.score_files import parquet_bytes, parquet_frame, zarr_chunks, zarr_metadata
from doe_dask.store.strengths import (
    EXPLAINED,
    Rating,
    draws_table,
    explained,
    rate_states,
    strengths_table,
)
from doe_dask.validation.score_checks import Check, dwarf_favourites, share_check

# So many give a standard error. More would only swell the folder and slow `doe score`.
DRAW_MODELS_KEPT = 20
_PROBES = 50


class _Draw(NamedTuple):
    content: str  # a digest of all that it holds
    models: dict[str, str]  # by era, the name of the model that it left among the learners


def read_log_odds(store: Store, draw: str, first_year: int) -> list[list[Floats]]:
    """The `uncentred_years` of the span that starts then."""
    values, shapes = unpack(read_back(store, f"{draw}/{first_year}.npz"))
    ends = np.cumsum(np.prod(shapes, axis=-1))
    parts = iter(np.split(values.astype(np.float32), ends))
    return [[next(parts).reshape(shape) for shape in year] for year in shapes]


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
    is_quick: bool  # to score

    def folder(self, number: int) -> str:
        """Of a draw's log odds."""
        return f"{'' if self.is_quick else 'work/'}draws/{digest(self, number)}"


def _packed(store: Store, draw: DrawModel, years: tuple[int, int]) -> bytes | None:
    """With its probes. None if it has a classifier that cannot be stored without pickling."""
    world = fetch_part(store, draw[0].world)
    cases = Cases.at_random(world, years, _PROBES, np.random.default_rng(0))
    keys = np.c_[cases.year, cases.ccodes]
    expected = drawn_at(draw, world, keys)
    try:
        copy, *_ = unpack(content := pack((draw, keys, expected)), trust=True)
        is_whole = np.allclose(drawn_at(copy, world, keys), expected, rtol=0, atol=TOLERANCE)
    except (TypeError, ValueError, AttributeError):
        return None
    return content if is_whole else None


def _log_odds_files(
    store: Store,
    spec: _DrawSpec,
    number: int,
    imputation: tuple[Floats, tuple[DyadImputer, ...]],
    models: dict[str, DrawModel],
) -> dict[str, bytes]:
    observed, files = fetch_part(store, spec.world).filled(*imputation), {}
    for era, world_name, years in spec.spans:
        # Past the data, a draw follows one of the forecast paths.
        world = observed if world_name == spec.world else fetch_part(store, world_name).only(number)
        log_odds = list(uncentred_years(models[era], world, years))
        values = np.concatenate([*chain(*log_odds)], axis=None, dtype=np.float16)
        shapes = [[grid.shape for grid in year] for year in log_odds]
        files[f"{spec.folder(number)}/{years[0]}.npz"] = pack((values, shapes))
    return files


def _refit(store: Store, spec: _DrawSpec, number: int) -> Output:
    a, b, y, ended, dyads, training = fetch(store, spec.events)
    sample = EventSample(spec.outcomes, y, ended, dyads, spec.folds, spec.inner_folds, spec.seed)
    world: World = fetch_part(store, spec.world)
    seed = derive_seed(spec.seed, "impute", "draw", number)
    imputation = impute_inputs(world.panel(), world.dyad_columns, spec.imputer, seed)
    pairs = world.filled(*imputation).pairs(a, b, np.zeros_like(a))
    in_half = grouped_folds(dyads, 2, derive_seed(spec.seed, "halves", number)) == 0
    models, kept, files = dict[str, DrawModel](), {}, {}
    keeps_models = spec.outcomes.has_winner and number <= DRAW_MODELS_KEPT
    for era, world_name, years in spec.spans:
        if era not in models:
            half = training[era][in_half[training[era]]]
            models[era] = refit_on_half(
                ("draw", number, era), sample, half, spec.library, pairs, holds_out=spec.hold_out
            )
            draw = who_wins(*models[era], world_name)
            if keeps_models and (content := _packed(store, draw, (years[0], years[-1]))):
                kept[era] = sha256(content)[:32]
                files[learner_path(kept[era])] = content
    if spec.is_quick:
        return Output(kept, files | {f"work/{spec.folder(number)}.npz": pack((imputation, models))})
    return Output(kept, files | _log_odds_files(store, spec, number, imputation, models))


def _predict(store: Store, spec: _DrawSpec, number: int) -> Output:
    refit = unpack(read_back(store, f"work/{spec.folder(number)}.npz"))
    return Output(files=_log_odds_files(store, spec, number, *refit))


def refit_draws(
    session: Session, spans: Sequence[Span], worlds: Sequence[str], observed: tuple[str, World]
) -> dict[str, _Draw]:
    """The draws, by the folder of their log odds. `worlds` names each span's."""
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
        job.seen == "other_pairs",
        world_name,
        tuple((s.era.name, name, s.years) for s, name in zip(spans, worlds, strict=True)),
        job.seed,
        is_quick_to_score(session.library, study),
    )
    code, numbers = learners_code(session.library), range(1, job.scoring.draws + 1)
    fitting, predicting = draw_costs(job, study, session.library, spans)

    def run(stage: str, function: Callable[..., Output], cost: float, *after: str) -> list[Result]:
        """`after` names, for each draw, the files that its task reads."""
        tasks = [
            Task(f"draw {n}", function, (spec, n), cost, "draw", (*code, *after[n - 1 : n]))
            for n in numbers
        ]
        done = session.runner.run(stage, tasks)
        return [done[task.key] for task in tasks]

    results = refits = run("draw", _refit, fitting + predicting * (not spec.is_quick))
    if spec.is_quick:
        results = run("score draws", _predict, predicting, *(digest(r.files) for r in refits))
    return {
        spec.folder(number): _Draw(digest(result.files), refit.value)
        for number, result, refit in zip(numbers, results, refits, strict=True)
    }


def _keep_models(
    session: Session, draws: Mapping[str, _Draw], models: Sequence[tuple[Era, str]]
) -> dict[str, list[str]]:
    """Copy the first draws' models into model/, and give their names by era."""
    writer, first = session.writer, list(draws.values())[:DRAW_MODELS_KEPT]
    by_era = {era.name: [draw.models.get(era.name, "") for draw in first] for era, _ in models}
    if not first or not all(chain(*by_era.values())):
        return {}
    for name in chain(*by_era.values()):
        writer.add({layout.model_path(name): read_back(writer.store, learner_path(name))})
    index = {name: by_era[era.name] for era, name in models}
    writer.add({layout.DRAW_MODELS: json.dumps(index, indent=2).encode()})
    return by_era


def _write(
    store: Store,
    draw: str,
    number: int,
    shifts: Mapping[int, str],
    questions: tuple[Question, ...],
    place: tuple[Ints, Outcomes],
) -> Output:
    outcomes, strengths = place[1], list[Floats]()

    def centred_years() -> Iterator[tuple[Ints, Floats]]:
        for first_year, path in shifts.items():
            log_odds = read_log_odds(store, draw, first_year)
            for year, (ccode, shift) in zip(log_odds, fetch(store, path), strict=True):
                probabilities = centred(questions, year, shift)
                if outcomes.has_winner:
                    strengths.append(rate_states(*chances(probabilities, outcomes)).strength)
                yield ccode, probabilities

    years, files = centred_years(), dict[str, bytes]()
    for block, in_block in enumerate(iter(lambda: list(islice(years, YEARS_A_CHUNK)), [])):
        files |= draw_chunks(number, block, in_block, *place)
    return Output(np.concatenate(strengths, dtype=np.float32) if strengths else None, files)


def write_draws(
    session: Session,
    draws: Mapping[str, _Draw],
    spans: Sequence[Span],
    shifts: Sequence[str],
    questions: tuple[Question, ...],
) -> list[Floats]:
    """
    Gives each draw's strengths. `shifts` has, for each span, the path of its years' state codes
    and centring shifts.
    """
    study, ccodes = session.study, np.unique(session.study.panel["ccode"])
    by_span = {span.years[0]: path for span, path in zip(spans, shifts, strict=True)}
    shared = by_span, questions, (ccodes, study.outcomes)
    cost = DRAW_WRITING * sum(span.dyads for span in spans)
    tasks = [
        Task(f"writing draw {number}", _write, (draw, number, *shared), cost, code=(content,))
        for number, (draw, (content, _)) in enumerate(draws.items(), 1)
    ]
    done = session.runner.run("write draws", tasks)
    for result in done.values():
        session.writer.files |= result.files
    years = np.concatenate([span.years for span in spans])
    session.writer.add(draws_metadata(len(draws), years, ccodes, study.outcomes, study.simulated))
    return [done[task.key].value for task in tasks]


def _score(
    store: Store,
    model_name: str,
    years: tuple[int, ...],
    draws: tuple[str, ...],
    columns: list[ScoreColumn],
    simulated: bool,
) -> Output:
    model, load, world = fetch_model(store, model_name)
    scores, files, shifts_path = score_years(model, load, world, years), {}, ""
    if draws:
        readers = [partial(read_log_odds, store, draw, years[0]) for draw in draws]
        scores, shifts = with_errors(model, scores, readers)
        centring = [(both[0].ccode, shift) for both, shift in zip(scores, shifts, strict=True)]
        shifts_path = f"work/draws/shifts/{digest(centring)}.npz"
        files[shifts_path] = pack(centring)
    for year, both in zip(years, scores, strict=True):
        for kind, one in zip(layout.KINDS, both, strict=True):
            values = one.columns(model.outcomes, year)
            files[layout.scores_path(kind, year)] = parquet_bytes(values, columns, simulated)
    dwarfs, ratings = [], []
    for year, (directed, _) in zip(years, scores, strict=True):
        if model.outcomes.has_winner:
            dwarfs.append(dwarf_favourites(directed, model.outcomes, world, year))
            rating = rate_states(*chances(directed.probabilities, model.outcomes))
            ratings.append((year, directed.ccode, rating))
    return Output((shifts_path, dwarfs, ratings), files)


def _chunk(
    store: Store, year: int, position: int, ccodes: Ints, columns: list[ScoreColumn]
) -> Output:
    rows = parquet_frame(read_back(store, layout.scores_path("directed", year)))
    return Output(files=zarr_chunks(rows, position, ccodes, columns))


def _write_zarr(session: Session, spans: Sequence[Span]) -> None:
    writer, columns = session.writer, session.writer.manifest.columns
    years = [year for span in spans for year in span.years]
    ccodes, tasks = np.unique(session.study.panel["ccode"]), []
    for position, year in enumerate(years):
        _, content = writer.files[layout.scores_path("directed", year)]
        place = year, position, ccodes, columns
        tasks.append(Task(f"the chunk for {year}", _chunk, place, code=(content,)))
    for result in session.runner.run("write Zarr", tasks).values():
        writer.files |= result.files
    writer.add(zarr_metadata(np.array(years), ccodes, columns, session.study.simulated))


def score_universe(
    session: Session, models: Sequence[tuple[Era, str]], observed: tuple[str, World]
) -> tuple[list[Check], dict[str, list[str]]]:
    """
    Write the scores, the strengths and their draws.

    Gives the checks that need every year, and by era the names of the draws' models.
    """
    job, study, writer = session.job, session.study, session.writer
    named = [(span, name) for era, name in models for span in plan_spans(job, study, era)]
    if not named:
        return [], {}
    spans, stored = (
        [span for span, _ in named],
        [fetch_part(writer.store, name) for _, name in named],
    )
    draws = refit_draws(session, spans, [model.world for model in stored], observed)
    code = *learners_code(session.library), digest(draws)
    tasks = [
        Task(
            span.label,
            _score,
            (name, span.years, tuple(draws), writer.manifest.columns, study.simulated),
            scoring_cost(job, study, session.library, span),
            code=code,
        )
        for span, name in named
    ]
    done = session.runner.run("score", tasks)
    for result in done.values():
        writer.files |= result.files
    shifts, dwarfs, ratings = zip(*(done[task.key].value for task in tasks), strict=True)
    _write_zarr(session, spans)
    drawn = write_draws(session, draws, spans, shifts, stored[0].questions) if draws else []
    if not study.outcomes.has_winner:
        return [], {}
    rated = [(year, ccode, Rating(*rating)) for year, ccode, rating in chain(*ratings)]
    strengths = strengths_table(rated, drawn)
    writer.add_table(layout.TableName.STRENGTHS, strengths)
    if drawn:
        writer.add_table(layout.TableName.STRENGTH_DRAWS, draws_table(strengths, drawn))
    checks = [
        *share_check("dwarf_favourite_share", chain(*dwarfs)),
        (EXPLAINED, *explained([rating for *_, rating in rated])),
    ]
    return checks, _keep_models(session, draws, models)
