"""A run's stored models, asked about pairs that its stores do not hold."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.common.messages import InputError
from doe_dask.data.study import Outcomes
from doe_dask.ensemble.cases import Cases, CaseScorer
from doe_dask.scores.probes import TOLERANCE, drift, drift_from_results
from doe_dask.store import layout
from doe_dask.store.codec import unpack
from doe_dask.store.columns import IF_DECIDED, if_decided
from doe_dask.store.run import Run


class StoredModels:
    """The models of a run, each for the years of its era, loaded and checked on first use."""

    def __init__(self, run: Run, trust: Sequence[str] = ()) -> None:
        if run.archived:
            raise InputError(
                f"{run.store} is an archive, which holds scores but no model. For coalitions and "
                "what-ifs, name the run folder, or make one by giving the archive to `doe run`."
            )
        self._eras = json.loads(run.read(layout.MODEL_INDEX))
        self.first_year, self.last_year = self._eras[0]["first_year"], self._eras[-1]["last_year"]

        @cache
        def load(name: str) -> Any:
            return unpack(run.read(layout.model_path(name)), trust)

        self._run, self._load, self._scorer = run, load, cache(self._checked)

    def _checked(self, position: int) -> CaseScorer:
        run, era = self._run, self._eras[position]
        model = self._load(era["model"])
        scorer = CaseScorer(model, self._load(model.world), self._load)
        if "probes" in era:
            gap = drift(scorer, *self._load(era["probes"]))
        else:
            gap = drift_from_results(run, scorer, range(era["first_year"], era["last_year"] + 1))
        if not gap <= TOLERANCE:
            raise InputError(
                f"the model in {run.store} no longer gives the predictions that it gave when it "
                f"was fitted: they differ by {gap:.2g}, so its code has changed. The stored scores "
                "are unharmed. For new ones, restore the versions that its run.json names "
                f"(doe-dask {run.manifest.versions['doe-dask']}), or run the job into a new folder."
            )
        return scorer

    def by_era(self, year: np.ndarray) -> Iterator[tuple[np.ndarray, CaseScorer]]:
        """The positions in `year` that each model scores."""
        for position, era in enumerate(self._eras):
            rows = np.flatnonzero((year >= era["first_year"]) & (year <= era["last_year"]))
            if len(rows):
                yield rows, self._scorer(position)


def with_if_decided(scores: pd.DataFrame, outcomes: Outcomes) -> pd.DataFrame:
    """With that column after the other probabilities, if the outcomes have winners."""
    if outcomes.has_winner:
        after = max(j for j, name in enumerate(scores.columns) if name.startswith("pr_")) + 1
        scores.insert(after, IF_DECIDED.name, if_decided(scores))
    return scores


def case_labels(run: Run, *, directed: bool) -> dict[str, str]:
    """
    The columns that a case gets. Standard errors are not among them, since draws keep no models,
    and an undirected spread does not follow from those of the two orders.
    """
    lacking = "se_" if directed else ("se_", "sd_")
    labels = {c.name: c.label for c in run.columns if not c.name.startswith(lacking)}
    labels |= {IF_DECIDED.name: IF_DECIDED.label} if run.manifest.outcomes.has_winner else {}
    return labels | ({"simulated": layout.SIMULATED_NOTICE} if run.manifest.simulated else {})


def _a_initiating(scorer: CaseScorer, cases: Cases) -> pd.DataFrame:
    world = scorer.world
    return pd.DataFrame(scorer.table(cases), columns=scorer.columns).assign(
        imputed=cases.imputed(world) & (not world.projected),
        projected=world.projected,
        simulated=True,
    )


def case_frame(run: Run, scorer: CaseScorer, cases: Cases, *, directed: bool) -> pd.DataFrame:
    """The cases' scores, with the columns of the run's stores."""
    frame, outcomes = _a_initiating(scorer, cases), run.manifest.outcomes
    if not directed:
        theirs = _a_initiating(scorer, cases.turned_round())
        for name, other in zip(outcomes.classes, outcomes.mirror, strict=True):
            frame[f"pr_{name}"] = (
                frame[f"pr_{name}"] + theirs[f"pr_{outcomes.classes[other]}"]
            ) / 2
        for name in ("imputed", "distance"):
            frame[name] = np.maximum(frame[name], theirs[name])
    return frame[[name for name in case_labels(run, directed=directed) if name in frame]]


def coalition_scores(
    run: Run,
    side_a: Sequence[int],
    side_b: Sequence[int],
    years: Sequence[int],
    *,
    directed: bool,
    trust: Sequence[str],
) -> Iterator[pd.DataFrame]:
    """A row for each of these years in which all the members are states."""
    members = np.zeros((2, max(len(side_a), len(side_b))), np.int64)
    members[0, : len(side_a)], members[1, : len(side_b)] = side_a, side_b
    for rows, scorer in StoredModels(run, trust).by_era(np.array(years)):
        year = np.array(years)[rows]
        year = year[(scorer.world.find(members[members > 0], year[:, None]) >= 0).all(axis=1)]
        if not len(year):
            continue
        cases = Cases.of_states(scorer.world, year, np.tile(members, (len(year), 1, 1)))
        keys = pd.DataFrame(cases.ccodes, columns=["ccode_a", "ccode_b"]).assign(year=year)
        yield keys.join(case_frame(run, scorer, cases, directed=directed))
