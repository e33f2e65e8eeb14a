"""
A task a draw to refit and predict, and later another to write it into draws.zarr.

The first leaves the draw's log odds in one file, span after span. A task that scores reads its span
of each draw in turn, and finds the shifts that centre them. The second applies the shifts. So a
further draw refits nothing else, and no task holds two draws.

Log odds are bulky. If they are quick to predict, work/ keeps the refitted models, and the log odds
are dropped with the staged files. Otherwise it keeps the log odds.
"""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice, pairwise
from math import prod
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.digest import derive_seed, sha256
from doe_dask.common.messages import RunError
from doe_dask.data.study import Outcomes, Study
from doe_dask.ensemble.candidates import Library
from doe_dask.ensemble.cases import Cases, DrawModel, who_wins
from doe_dask.ensemble.eras import Era, Span
from doe_dask.ensemble.folds import event_dyads, grouped_folds
from doe_dask.ensemble.plans import EventSample, event_pairs
from doe_dask.ensemble.questions import Question, chances
from doe_dask.ensemble.resampling import centred, refit_on_half, uncentred_years
from doe_dask.features.world import World
from doe_dask.impute.dyads import DyadImputer
from doe_dask.impute.methods import impute_inputs
from doe_dask.runtime.tasks import Output, Task, fetch, share, work_digest
from doe_dask.scores.probes import TOLERANCE, drawn_at
from doe_dask.stages.costs import DRAW_WRITING, draw_cost, is_quick_to_score
from doe_dask.stages.fitting import fetch_part, learner_path, learners_code, read_back
from doe_dask.stages.session import Session
from doe_dask.store import layout
from doe_dask.store.codec import DamagedError, pack, unpack
from doe_dask.store.draws import YEARS_A_CHUNK, draw_chunks
from doe_dask.store.files import Store
from doe_dask.store.strengths import rate_states

# So many give a standard error. More would only swell the folder and slow `doe score`.
DRAW_MODELS_KEPT = 20
_PROBES = 50
# Every float16, since NumPy looks one up faster than it converts one.
_WIDENED = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)

Extent = tuple[int, int]  # the start and the end, in bytes
_Imputation = tuple[Floats, tuple[DyadImputer, ...]]


class Draws(NamedTuple):
    folder: str  # of their log odds
    extents: list[Extent]  # of each span, which are the same in every draw's file
    contents: list[str]  # for each, a digest of its log odds
    models: list[dict[str, str]]  # for each, by era, the name of its model among the learners


@dataclass(frozen=True)
class _RefitSpec:
    """What all the draws' fits depend on."""

    library: Library
    outcomes: Outcomes
    events: str  # their rows in the world, outcomes, ends and dyads; each era's training events
    folds: int
    inner_folds: int
    imputer: str
    hold_out: bool
    world: str
    seed: int


def _log_odds_bytes(years: Sequence[list[Floats]]) -> bytes:
    """Read three times, so lighter than an archive. At level 0, zlib only adds a checksum."""
    shapes = json.dumps([[grid.shape for grid in year] for year in years]).encode()
    values = np.concatenate([*chain(*years)], axis=None, dtype=np.float16)
    return zlib.compress(b"\n".join([shapes, values.data.cast("B")]), 0)


def read_log_odds(store: Store, folder: str, number: int, extent: Extent) -> list[list[Floats]]:
    """A draw's `uncentred_years` for one span."""
    path = f"{folder}/{number}"
    try:
        header, _, body = isal_zlib.decompress(store.read_range(path, *extent)).partition(b"\n")
    except isal_zlib.error:  # type: ignore[misc]  # its stub is wrong
        raise RunError(f"{store}/{path} was removed or changed during the run") from None
    values, end = _WIDENED.take(np.frombuffer(body, np.uint16)), 0
    return [
        [values[end : (end := end + prod(shape))].reshape(shape) for shape in year]
        for year in json.loads(header)
    ]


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


def _refit(store: Store, spec: _RefitSpec, number: int) -> tuple[_Imputation, dict[str, DrawModel]]:
    """The draw's own imputation, and its model of each era."""
    a, b, y, ended, dyads, training = fetch(store, spec.events)
    sample = EventSample(spec.outcomes, y, ended, dyads, spec.folds, spec.inner_folds, spec.seed)
    world: World = fetch_part(store, spec.world)
    seed = derive_seed(spec.seed, "impute", "draw", number)
    imputation = impute_inputs(world.panel(), world.dyad_columns, spec.imputer, seed)
    pairs = world.filled(*imputation).pairs(a, b, np.zeros_like(a))
    in_half = grouped_folds(dyads, 2, derive_seed(spec.seed, "halves", number)) == 0
    return imputation, {
        era: refit_on_half(
            ("draw", number, era),
            sample,
            rows[in_half[rows]],
            spec.library,
            pairs,
            holds_out=spec.hold_out,
        )
        for era, rows in training.items()
    }


def _draw(
    store: Store,
    spec: _RefitSpec,
    spans: tuple[tuple[str, str, tuple[int, ...]], ...],
    refits: str | None,
    folder: str,
    number: int,
) -> Output:
    """A span is its era, world and years. `refits` is where the fits are kept, if they are."""
    kept, files, by_span = dict[str, str](), dict[str, bytes](), list[bytes]()
    path = f"{refits}-{number}.npz"
    try:
        imputation, models = unpack((store.read(path) if refits else None) or b"", trust=True)
    except DamagedError:
        imputation, models = _refit(store, spec, number)
        files |= {path: pack((imputation, models))} if refits else {}
    observed = fetch_part(store, spec.world).filled(*imputation)
    for (era, world_name), group in groupby(spans, lambda span: span[:2]):
        model: DrawModel = models[era]
        of_era = [years for *_, years in group]
        # Past the data, a draw follows one of the forecast paths.
        world = observed if world_name == spec.world else fetch_part(store, world_name).only(number)
        log_odds = uncentred_years(model, world, [*chain(*of_era)])
        by_span += [_log_odds_bytes([*islice(log_odds, len(years))]) for years in of_era]
        if spec.outcomes.has_winner and number <= DRAW_MODELS_KEPT and era not in kept:
            draw = who_wins(*model, world_name)
            if content := _packed(store, draw, (of_era[0][0], of_era[-1][-1])):
                kept[era] = sha256(content)[:32]
                files[learner_path(kept[era])] = content
    files[f"{folder}/{number}"] = b"".join(by_span)
    return Output((kept, np.cumsum([0, *map(len, by_span)])), files)


def make_draws(
    session: Session, named: Sequence[tuple[Span, str]], observed: tuple[str, World]
) -> Draws:
    """Each span comes with the name of its model."""
    job, study, (world_name, world) = session.job, session.study, observed
    store, spans = session.writer.store, [span for span, _ in named]
    if not (job.scoring.draws and spans):
        return Draws("", [(0, 0)] * len(spans), [], [])
    pairs, training = event_pairs(study, world, 0), {s.era.name: s.era.training for s in spans}
    sample = EventSample.of(job, study)
    events = pairs.a, pairs.b, sample.y, sample.ended, event_dyads(study.events)
    spec = _RefitSpec(
        session.library,
        study.outcomes,
        share(store, (*events, training)),
        job.folds,
        job.inner_folds,
        job.imputer,
        job.seen == "other_pairs",
        world_name,
        job.seed,
    )
    code, is_quick = learners_code(session.library), is_quick_to_score(session.library, study)
    refits = f"work/draws/{work_digest(_refit, (spec,), code)}" if is_quick else None
    places = tuple((s.era.name, fetch_part(store, name).world, s.years) for s, name in named)
    cost = draw_cost(job, study, session.library, spans)
    common = Task("a draw", _draw, (spec, places, refits), cost, "draw", code)
    folder = f"{'' if is_quick else 'work/'}draws/{common.key}"
    tasks = [common.given(f"draw {n}", folder, n) for n in range(1, job.scoring.draws + 1)]
    done = session.runner.run("draw", tasks)
    results = [done[task.key] for task in tasks]
    # Only the log odds count, since a draw that finds its fits kept does not write them again.
    contents = [result.files[f"{folder}/{n}"][1] for n, result in enumerate(results, 1)]
    models, bounds = zip(*(result.value for result in results), strict=True)
    return Draws(folder, list(pairwise(bounds[0].tolist())), contents, list(models))


def keep_models(
    session: Session, draws: Draws, models: Sequence[tuple[Era, str]]
) -> dict[str, list[str]]:
    """Copy the first draws' models into model/, and give their names by era."""
    writer, first = session.writer, draws.models[:DRAW_MODELS_KEPT]
    by_era = {era.name: [draw.get(era.name, "") for draw in first] for era, _ in models}
    if not first or not all(chain(*by_era.values())):
        return {}
    for name in chain(*by_era.values()):
        writer.add({layout.model_path(name): read_back(writer.store, learner_path(name))})
    index = {name: by_era[era.name] for era, name in models}
    writer.add({layout.DRAW_MODELS: json.dumps(index, indent=2).encode()})
    return by_era


def _write(
    store: Store,
    folder: str,
    shifts: Sequence[tuple[Extent, str]],
    questions: tuple[Question, ...],
    place: tuple[Ints, Outcomes],
    number: int,
    _content: str,  # of its log odds, for the key
) -> Output:
    outcomes, strengths = place[1], list[Floats]()

    def centred_years() -> Iterator[tuple[Ints, Floats]]:
        for extent, path in shifts:
            log_odds = read_log_odds(store, folder, number, extent)
            for year, (ccode, shift) in zip(log_odds, fetch(store, path), strict=True):
                probabilities = centred(questions, year, shift)
                if outcomes.has_winner:
                    strengths.append(rate_states(*chances(probabilities, outcomes)).strength)
                yield ccode, probabilities

    years, files = centred_years(), dict[str, bytes]()
    for block, in_block in enumerate(iter(lambda: list(islice(years, YEARS_A_CHUNK)), [])):
        files |= draw_chunks(number, block, in_block, *place)
    return Output(np.concatenate(strengths, dtype=np.float32) if strengths else None, files)


def writing_tasks(
    study: Study,
    draws: Draws,
    spans: Sequence[Span],
    shifts: Sequence[str],
    questions: tuple[Question, ...],
) -> list[Task]:
    """
    Each gives its draw's strengths. `shifts` has, for each span, the path of its years' state codes
    and centring shifts.
    """
    ccodes = np.unique(study.panel["ccode"])
    by_span = tuple(zip(draws.extents, shifts, strict=True))
    args = draws.folder, by_span, questions, (ccodes, study.outcomes)
    common = Task("writing a draw", _write, args, DRAW_WRITING * sum(span.dyads for span in spans))
    return [common.given(f"writing draw {n}", n, c) for n, c in enumerate(draws.contents, 1)]
