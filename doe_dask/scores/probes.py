"""
A few scores by which a stored model shows that it still predicts as it did when it was fitted.

They are scores of whole ensembles, so they depend on the features and on how members are combined,
as well as on each algorithm, whether it is built in or imported.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints, among
from doe_dask.data.study import CODE_LIMIT
from doe_dask.ensemble.candidates import NULL_MODEL
from doe_dask.ensemble.cases import Cases, CaseScorer, DrawModel
from doe_dask.ensemble.folds import dyad_ids
from doe_dask.ensemble.losses import log_loss, off_the_bounds
from doe_dask.ensemble.model import ALL_EVENTS, Model
from doe_dask.features.world import World
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run
from doe_dask.validation.score_checks import scores_at

TOLERANCE = 1e-5  # some algorithms score a year's grid in single precision
_YEARS = 25  # at most; so on the real data, one or more for each of the pair logit's refits
_PAIRS = 200
_KEYS = ["year", "ccode_a", "ccode_b"]


def _held_out_pairs(model: Model, present: Ints) -> Ints:
    """Of the `present` dyads, a few whose fold fits give weight to every candidate that has any."""
    chosen, folds = dict[tuple[str, str], int](), model.folds[..., present]
    for member in sorted(model.members, key=lambda member: -member.weight):
        if member.fold != ALL_EVENTS and (scored := folds[member.imputation] == member.fold).any():
            # Each further pair brings fits of its own, which take time to load.
            known = scored & np.isin(present, list(chosen.values()))
            first = present[known.argmax() if known.any() else scored.argmax()]
            chosen.setdefault((member.candidate, member.stage), first)
    return model.dyads[sorted(set(chosen.values()))]


def probe_keys(scorer: CaseScorer, years: Sequence[int]) -> Ints:
    """Rows of a year and two states' codes, spread over these years, with and without events."""
    model, world, rng = scorer.model, scorer.world, np.random.default_rng(0)
    held = np.intersect1d(years, world.year)
    spread = np.union1d(held[:: len(held) // _YEARS + 1], held[-1:])
    sides = np.divmod(model.dyads, CODE_LIMIT)
    rows = [world.find(ccode[:, None], spread) for ccode in sides]
    chosen = _held_out_pairs(model, np.flatnonzero((np.minimum(*rows) >= 0).any(axis=1)))
    keys = [np.empty((0, 3), np.int64)]
    for year in spread:
        ccode = world.ccode[world.year == year]
        pairs = ccode[np.argwhere(ccode[:, None] != ccode)]
        dyads, count = dyad_ids(*pairs.T), _PAIRS // len(spread)
        others = rng.permutation(len(pairs))[: 20 * count]
        others = others[np.argsort(among(dyads[others], model.dyads), kind="stable")[:count]]
        taken = np.union1d(np.flatnonzero(np.isin(dyads, chosen)), others)
        keys.append(np.c_[np.full(len(taken), year), pairs[taken]])
    return np.concatenate(keys)


def drift(scorer: CaseScorer, keys: Ints, expected: Floats) -> float:
    """The most by which the model now misses these scores."""
    return float(np.abs(scores_at(scorer, keys) - expected).max(initial=0))


def drawn_at(draw: DrawModel, world: World, keys: Ints) -> Floats:
    """A draw's log odds of winning. It may use candidates that the run's own model does not."""
    scorer = CaseScorer(draw[0], world.only(0), draw[1].__getitem__, lambda: [draw])
    return scorer.drawn_log_odds(Cases.of_states(scorer.world, keys[:, 0], keys[:, 1:]))


def drift_from_results(run: Run, scorer: CaseScorer, years: range) -> float:
    """Formats 1 and 2 have no probes, so their own results stand in."""
    if not run.job.scoring.universe:
        return _drift_of_loss(run, scorer)
    if not len(keys := probe_keys(scorer, years)):
        return 0.0
    scores = [f"pr_{name}" for name in scorer.model.outcomes.classes]
    frames = run.scores_by_year(directed=True, years=keys[:, 0].tolist(), columns=_KEYS + scores)
    stored = pd.DataFrame(keys, columns=_KEYS).merge(pd.concat(frames), "left")
    return drift(scorer, keys, stored[scores].to_numpy())


def _drift_of_loss(run: Run, scorer: CaseScorer) -> float:
    """Without scores there is only the reduction in loss at the events, and that from format 2."""
    if run.job.past_only or scorer.world.projected or not run.has_table(TableName.VALIDITY):
        return 0.0
    events, classes = run.table(TableName.EVENTS), scorer.model.outcomes.classes
    y = pd.Index(classes).get_indexer(events["outcome"])
    null = np.tile(np.bincount(y, minlength=len(classes)) / len(y), (len(y), 1))
    if len(scorer.model.dyads):
        rows = run.table(TableName.OUT_OF_FOLD).query(f"candidate == '{NULL_MODEL}'")
        null = rows[[f"pr_{k}" for k in classes]].to_numpy().reshape(-1, *null.shape).mean(axis=0)
    scores = scores_at(scorer, events[_KEYS].to_numpy(np.int64))
    stored = run.table(TableName.VALIDITY).set_index("check")["value"]["prl_at_training_events"]
    return float(abs(1 - log_loss(scores, y) / log_loss(off_the_bounds(null), y) - stored))
