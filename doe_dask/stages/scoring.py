"""The fitted ensemble into model/, and from there over the years. Workers write the stores."""

import io
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.arrays import Ints
from doe_dask.data.study import Outcomes, Study
from doe_dask.digest import digest
from doe_dask.ensemble.eras import Era, states_by_year
from doe_dask.ensemble.library import code_digest
from doe_dask.ensemble.model import Member, Model, score_year
from doe_dask.ensemble.plans import FittedPlan, event_dyads, event_pairs
from doe_dask.errors import RunError
from doe_dask.features.support import Support
from doe_dask.features.world import World
from doe_dask.runtime.tasks import Output, Task, fetch
from doe_dask.stages.costs import scoring_cost
from doe_dask.stages.fitting import learner_path
from doe_dask.stages.session import Session
from doe_dask.store import layout
from doe_dask.store.codec import pack
from doe_dask.store.files import Store
from doe_dask.store.score_files import parquet_bytes, zarr_chunks, zarr_metadata
from doe_dask.store.writing import RunWriter


def _load(store: Store, name: str) -> Any:
    return fetch(store, layout.model_path(name))


def _read_back(store: Store, path: str) -> bytes:
    if (content := store.read(path)) is None:
        raise RunError(f"{store}/{path} was removed during the run")
    return content


def _score(store: Store, model_name: str, year: int, simulated: bool) -> Output:
    load = partial(_load, store)
    model = load(model_name)
    both = score_year(model, load, load(model.world), year)
    files = {
        layout.scores_path(kind, year): parquet_bytes(scores, year, model.outcomes, simulated)
        for kind, scores in zip(layout.KINDS, both, strict=True)
    }
    return Output(files=files)


def _chunk(store: Store, year: int, position: int, ccodes: Ints, outcomes: Outcomes) -> Output:
    rows = pd.read_parquet(io.BytesIO(_read_back(store, layout.scores_path("directed", year))))
    return Output(files=zarr_chunks(rows, position, ccodes, outcomes))


def keep(writer: RunWriter, value: World | Model) -> str:
    """Store part of the model under the name of its content."""
    name = digest(value)
    if layout.model_path(name) not in writer.files:
        writer.add({layout.model_path(name): pack(value)})
    return name


def assemble(
    writer: RunWriter, study: Study, fitted: Sequence[FittedPlan], training: World, scoring: str
) -> Model:
    """The candidates that have weight, copied into model/."""
    members = tuple(
        Member(
            name, own.plan.candidates[name].features, imputation, weight, own.fits[name][-1].learner
        )
        for imputation, own in enumerate(fitted)
        for name, weight in own.stack.weights.items()
        if weight > 0
    )
    for member in members:
        content = _read_back(writer.store, learner_path(member.learner))
        writer.add({layout.model_path(member.learner): content})
    plan = fitted[0].plan
    pairs = event_pairs(study, training, 0)[plan.training]
    support = Support.fit(training, pairs.a, pairs.b, event_dyads(study.events)[plan.training])
    terms = {member.features: plan.terms[member.features] for member in members}
    return Model(study.outcomes, terms, members, support, scoring)


def score_universe(session: Session, models: Sequence[tuple[Era, Model]]) -> None:
    writer, study = session.writer, session.study
    index = [
        {"first_year": era.first_year, "last_year": era.last_year, "model": keep(writer, model)}
        for era, model in models
    ]
    writer.add({layout.MODEL_INDEX: json.dumps(index, indent=2).encode()})
    if not session.job.scoring.universe:
        return

    scores = {}
    code = tuple(code_digest(each.algorithm) for each in session.library.candidates.values())
    for (era, _), entry in zip(models, index, strict=True):
        for year, states in states_by_year(session.job, study, era).items():
            args = entry["model"], year, study.simulated
            cost = scoring_cost(session.job, session.library, states**2)
            scores[year] = Task(f"year {year}", _score, args, cost, code=code)
    results = session.runner.run("score", scores.values())

    years, ccodes = np.array(list(scores)), np.unique(study.panel["ccode"])
    chunks = []
    for position, (year, task) in enumerate(scores.items()):
        place = year, position, ccodes, study.outcomes
        scored = (digest(results[task.key].files),)
        chunks.append(Task(f"the chunk for {year}", _chunk, place, code=scored))
    results |= session.runner.run("write Zarr", chunks)
    for result in results.values():
        writer.files |= result.files
    writer.add(zarr_metadata(years, ccodes, study.outcomes, study.simulated))
