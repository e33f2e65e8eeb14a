"""The fitted ensembles into model/, and from there to the tasks that score with them."""

import json
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from doe_dask.digest import digest
from doe_dask.ensemble.eras import Era
from doe_dask.ensemble.folds import event_dyads
from doe_dask.ensemble.library import Library, code_digest
from doe_dask.ensemble.model import LoadLearner, Model, assemble
from doe_dask.ensemble.plans import FittedPlan, event_pairs
from doe_dask.errors import RunError
from doe_dask.features.support import Support
from doe_dask.features.world import World
from doe_dask.runtime.tasks import fetch
from doe_dask.stages.fitting import learner_path
from doe_dask.stages.session import Session
from doe_dask.store import layout
from doe_dask.store.codec import pack
from doe_dask.store.files import Store
from doe_dask.store.writing import RunWriter


def read_back(store: Store, path: str) -> bytes:
    if (content := store.read(path)) is None:
        raise RunError(f"{store}/{path} was removed during the run")
    return content


def fetch_part(store: Store, name: str) -> Any:
    return fetch(store, layout.model_path(name))


@lru_cache(maxsize=2)
def fetch_model(store: Store, name: str) -> tuple[Model, LoadLearner, World]:
    """Every year needs all of a model's learners, which may be more than `fetch` remembers."""
    model = fetch_part(store, name)
    return model, cache(lambda learner: fetch_part(store, learner)), fetch_part(store, model.world)


def learners_code(library: Library) -> tuple[str, ...]:
    """For the key of a task that finds its learners by name."""
    return tuple(code_digest(candidate.algorithm) for candidate in library.candidates.values())


def save_part(writer: RunWriter, value: World | Model) -> str:
    """Store it under the name of its content."""
    name = digest(value)
    if layout.model_path(name) not in writer.files:
        writer.add({layout.model_path(name): pack(value)})
    return name


def build_model(
    session: Session, ensembles: Sequence[FittedPlan], training: World, scoring: str
) -> Model:
    """The fits that have weight are copied into model/."""
    rows, holds_out = ensembles[0].plan.training, session.job.holds_out
    pairs, dyads = (
        event_pairs(session.study, training, 0)[rows],
        event_dyads(session.study.events)[rows],
    )
    support = Support.fit(training, pairs.a, pairs.b, dyads, hold_out=holds_out)
    model = assemble(ensembles, dyads if holds_out else None, support, scoring)
    for name in dict.fromkeys(member.learner for member in model.members):
        content = read_back(session.writer.store, learner_path(name))
        session.writer.add({layout.model_path(name): content})
    return model


def save_models(writer: RunWriter, models: Sequence[tuple[Era, Model]]) -> list[tuple[Era, str]]:
    """Each era with the name that its model is stored under."""
    named = [(era, save_part(writer, model)) for era, model in models]
    index = [
        {"first_year": era.first_year, "last_year": era.last_year, "model": name}
        for era, name in named
    ]
    writer.add({layout.MODEL_INDEX: json.dumps(index, indent=2).encode()})
    return named
