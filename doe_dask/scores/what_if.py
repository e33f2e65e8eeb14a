"""A run's stored models, asked about pairs that its stores do not hold."""

import json
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import InputError
from doe_dask.data.study import dyad_keys
from doe_dask.ensemble.cases import Cases, CaseScorer, DrawModel, Scored
from doe_dask.scores.probes import TOLERANCE, drawn_at, drift, drift_from_results
from doe_dask.store import layout
from doe_dask.store.codec import unpack
from doe_dask.store.columns import IF_DECIDED
from doe_dask.store.draws import draws_held, how_to_get_draws
from doe_dask.store.run import Run

_CASES_AT_ONCE = 10_000  # each has a value for every draw, in several arrays
_ADDED = {
    IF_DECIDED.name: IF_DECIDED.label,
    "se_win_a_if_decided": "Standard error of pr_win_a_if_decided, from the draws",
    "change_if_decided": "pr_win_a_if_decided, less that of the two first-named states as they are",
    "se_change_if_decided": "Standard error of change_if_decided, from the draws",
}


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
        draws = cache(partial(self._checked_draws, era["model"]))
        scorer = CaseScorer(model, self._load(model.world), self._load, draws)
        if "probes" in era:
            gap = drift(scorer, *self._load(era["probes"]))
        else:
            gap = drift_from_results(run, scorer, range(era["first_year"], era["last_year"] + 1))
        self._require_unchanged(gap)
        return scorer

    def _checked_draws(self, name: str) -> list[DrawModel]:
        kept, draws = layout.DRAW_MODELS in self._run.files, []
        for stored in json.loads(self._run.read(layout.DRAW_MODELS))[name] if kept else ():
            draw, keys, expected = self._load(stored)
            now = drawn_at(draw, self._load(draw[0].world), keys)
            self._require_unchanged(np.abs(now - expected).max(initial=0))
            draws.append(draw)
        return draws

    def _require_unchanged(self, gap: float) -> None:
        if not gap <= TOLERANCE:
            run = self._run
            raise InputError(
                f"the model in {run.store} no longer gives the predictions that it gave when it "
                f"was fitted: they differ by {gap:.2g}, so its code has changed. The stored scores "
                "are unharmed. For new ones, restore the versions that its run.json names "
                f"(doe-dask {run.manifest.versions['doe-dask']}), or run the job into a new folder."
            )

    def by_era(self, year: np.ndarray) -> Iterator[tuple[np.ndarray, CaseScorer]]:
        """The positions in `year` that each model scores."""
        for position, era in enumerate(self._eras):
            rows = np.flatnonzero((year >= era["first_year"]) & (year <= era["last_year"]))
            if len(rows):
                yield rows, self._scorer(position)


def case_labels(run: Run, *, directed: bool) -> dict[str, str]:
    """
    The columns that a case gets. The draws' models say only who wins, so nothing else has a
    standard error, and an undirected spread does not follow from those of the two orders.
    """
    lacking = "se_" if directed else ("se_", "sd_")
    labels = {c.name: c.label for c in run.columns if not c.name.startswith(lacking)}
    if run.manifest.outcomes.has_winner:
        has_errors = layout.DRAW_MODELS in run.files
        labels |= {k: label for k, label in _ADDED.items() if has_errors or not k.startswith("se_")}
    return labels | ({"simulated": layout.SIMULATED_NOTICE} if run.manifest.simulated else {})


def why_no_errors(run: Run) -> list[str]:
    """A sentence, if the run's outcomes have winners and yet its cases get no standard errors."""
    if layout.DRAW_MODELS in run.files or not run.manifest.outcomes.has_winner:
        return []
    lack = "did not keep its draws' models" if draws_held(run) else "has no draws"
    why = f"What-ifs and coalitions have no standard errors, since this run {lack}."
    return [f"{why} {how_to_get_draws(run)}"]


def _changes(scorer: CaseScorer, orders: list[Cases], scored: list[Scored]) -> dict[str, Floats]:
    """The change is empty for a row that has no real pair to be compared with."""
    cases, stretch = orders[0], scorer.stretches(orders[0].year)
    wins, is_pair = scorer.wins(scored, stretch), (cases.rows >= 0).all(axis=1)
    before = np.where(is_pair, wins, np.nan)
    if len(rows := np.flatnonzero(is_pair & cases.hypothetical)):
        # Many what-ifs are usually about one real pair, which is scored once.
        pairs = dyad_keys(cases.first_named[rows, 0], cases.first_named[rows, 1], cases.year[rows])
        _, first, again = np.unique(pairs, return_index=True, return_inverse=True)
        once = rows[first]
        real = [Cases.of_states(scorer.world, o.year[once], o.first_named[once]) for o in orders]
        before[:, rows] = scorer.wins(real, stretch[once]).take(again, axis=1)
    change = wins - before
    columns = {"change_if_decided": change[0]}
    if len(wins) > 1:
        columns["se_win_a_if_decided"] = wins[1:].std(axis=0, ddof=1)
        columns["se_change_if_decided"] = change[1:].std(axis=0, ddof=1)
    return columns


def _columns(scorer: CaseScorer, cases: Cases, *, directed: bool) -> dict[str, np.ndarray]:
    orders, outcomes, world = cases.orders(directed=directed), scorer.model.outcomes, scorer.world
    scored = [scorer.score(order, details=True) for order in orders]
    mean = scored[0].probabilities
    if not directed:
        mean = (mean + scored[1].probabilities[:, outcomes.mirror]) / 2
    imputed = np.any([order.imputed(world) for order in orders], axis=0)
    return {
        **{f"pr_{name}": mean[:, k] for k, name in enumerate(outcomes.classes)},
        **{f"sd_{name}": scored[0].spread[:, k] for k, name in enumerate(outcomes.classes)},
        **(_changes(scorer, orders, scored) if outcomes.has_winner else {}),
        "distance": np.max([one.distance for one in scored], axis=0),
        "imputed": imputed & (not world.projected),
        "projected": np.full(len(mean), world.projected),
        "simulated": np.full(len(mean), True),
    }


def case_frame(run: Run, scorer: CaseScorer, cases: Cases, *, directed: bool) -> pd.DataFrame:
    """The cases' scores, with the columns of `case_labels` but for `IF_DECIDED`."""
    order, columns = scorer.order(cases), dict[str, np.ndarray]()
    scorer.stretches(cases.year)  # for all the years together, which is quicker
    for rows in np.array_split(order, len(order) // _CASES_AT_ONCE + 1):
        for name, values in _columns(scorer, cases[rows], directed=directed).items():
            columns.setdefault(name, np.empty(len(order), values.dtype))[rows] = values
    names = [name for name in case_labels(run, directed=directed) if name in columns]
    return pd.DataFrame({name: columns[name] for name in names}, copy=False)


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
    members = np.r_[side_a, side_b]
    for rows, scorer in StoredModels(run, trust).by_era(np.array(years)):
        year = np.array(years)[rows]
        year = year[(scorer.world.find(members, year[:, None]) >= 0).all(axis=1)]
        if not len(year):
            continue
        cases = Cases.of_sides(scorer.world, year, side_a, side_b)
        keys = pd.DataFrame(cases.ccodes, columns=["ccode_a", "ccode_b"]).assign(year=year)
        yield keys.join(case_frame(run, scorer, cases, directed=directed))
