"""Who wins: DOE, CINC and Beckley's measure, fitted to the same events and tried on the same."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.digest import derive_seed
from doe_dask.common.messages import InputError
from doe_dask.data.contests import Contests
from doe_dask.data.study import Study
from doe_dask.ensemble.candidates import Candidate, Library
from doe_dask.ensemble.cases import Cases, CaseScorer
from doe_dask.ensemble.eras import history_before
from doe_dask.ensemble.folds import dyad_ids, event_dyads, grouped_folds, splits
from doe_dask.ensemble.losses import FLOOR, clustered_se
from doe_dask.ensemble.questions import DECIDED
from doe_dask.features.world import World
from doe_dask.job.schema import Job
from doe_dask.learners.contest import Contest
from doe_dask.store.layout import TableName
from doe_dask.validation.nested import Trial

DOE, CINC, BECKLEY = "doe", "cinc", "beckley"
SAME_FIGHT = 6  # years within which two contests of one pair may be the same quarrel


def _leading_pairs(contests: Contests) -> Ints:
    return dyad_ids(*contests.members[:, :, 0].T)


def _unrelated_events(contests: Contests, held_out: Ints, study: Study) -> Ints:
    """Those of no leading pair, and of no other opposed pair near the time of its contest."""
    events = study.events.assign(dyad=event_dyads(study.events), row=range(len(study.events)))
    events = events[~events["dyad"].isin(_leading_pairs(contests)[held_out])]
    a, b = contests.members[held_out, 0], contests.members[held_out, 1]
    at, i, j = np.nonzero(a[:, :, None] * b[:, None, :])
    opposed = contests.table.iloc[held_out[at]].assign(dyad=dyad_ids(a[at, i], b[at, j]))
    met = events.merge(opposed, on="dyad", suffixes=("", "_held"))
    apart = np.maximum(met["year"] - met["end_year_held"], met["year_held"] - met["end_year"])
    return np.setdiff1d(events["row"], met["row"][apart <= SAME_FIGHT])


def contest_trials(job: Job, study: Study, contests: Contests) -> list[Trial]:
    """Each split has rows of the events to train on, and rows of the contests to predict."""
    if job.past_only:  # the very splits behind its scores
        refit = contests.table["year"].to_numpy() // job.past_only.refit * job.past_only.refit
        forward = [
            (past, np.flatnonzero(refit == year))
            for year in np.unique(refit)
            if (past := history_before(study, year, job.past_only.min_events)) is not None
        ]
        if not forward:
            raise InputError("no contest follows past_only.min_events ended events.")
        return [Trial("contests", 0, forward)]
    trials = []
    for repeat in range(job.evaluation.repeats):
        seed = derive_seed(job.seed, "outer folds", "contests", repeat)
        folds = grouped_folds(_leading_pairs(contests), job.evaluation.folds, seed)
        by_fold = [(_unrelated_events(contests, rows, study), rows) for _, rows in splits(folds)]
        trials.append(Trial("contests", repeat, by_fold))
    return trials


def for_winners_only(library: Library) -> Library:
    """Who wins is fitted apart from whether anyone does, so a constant can answer the latter."""
    kept = {name: c for name, c in library.candidates.items() if c.stage != DECIDED}
    if any(candidate.stage for candidate in library.candidates.values()):
        kept["share decided"] = Candidate("class_shares", "constant", stage=DECIDED)
    return Library(kept, library.terms)


def _chance_of_a(scorer: CaseScorer, year: Ints, members: Ints) -> Floats:
    """That A is the winner, if there is one."""
    scores = scorer.probabilities(Cases.of_states(scorer.world, year, members))
    a, b = (scores[:, scorer.model.outcomes.classes.index(name)] for name in ("win_a", "win_b"))
    return a / (a + b)


def _rival_chances(
    measure: Floats, contests: Contests, trial: Trial, study: Study, world: World
) -> Floats:
    """
    The measure alone in the contest that DOE's own inputs go into, so that it too has a slope and
    an initiator's advantage that drifts with the years. NaN where a state's measure is not known.
    """

    def design(members: Ints, year: Ints) -> Floats:
        rows = world.find(members, year[:, None, None])
        return np.c_[np.log(np.where(rows >= 0, measure[rows], 0).sum(axis=2)), year]

    events = study.events
    past = design(events[["ccode_a", "ccode_b"]].to_numpy()[..., None], events["year"].to_numpy())
    outcome = np.array(study.outcomes.classes)[events["outcome"]]
    usable = np.isin(outcome, ["win_a", "win_b"]) & ~np.isnan(past).any(axis=1)
    X = design(contests.members, contests.table["year"].to_numpy())
    chances = np.full(len(X), np.nan)
    for training, held_out in trial.splits:
        rows, known = training[usable[training]], held_out[~np.isnan(X[held_out]).any(axis=1)]
        if len(known) and len(set(outcome[rows])) == 2:
            # The usual ridge is meant for six columns, and would hold a lone one back.
            contest = Contest(ridge=1.0, roles="aby", signs="+-0", twins=[[0, 1]])
            contest.fit(past[rows], (outcome[rows] == "win_a").astype(int))
            chances[known] = contest.predict_proba(X[known])[:, 1]
    return chances


def _major_shares(scorer: CaseScorer, rivals: Mapping[str, Floats], is_major: Floats) -> pd.Series:
    """
    By measure, the share of major powers among the k strongest states of each year that has k.
    DOE ranks a state by its chance against the year's largest CINC, over both orders of the pair.
    """
    keys = {"year": scorer.world.year, "ccode": scorer.world.ccode, "major": is_major}
    states = pd.DataFrame({**keys, **rivals}).dropna(subset="major")
    year, strongest = states["year"].to_numpy(), states.groupby("year")[CINC].transform("idxmax")
    pairs = np.c_[states["ccode"], scorer.world.ccode[strongest]]
    states[DOE] = _chance_of_a(scorer, year, pairs) - _chance_of_a(scorer, year, pairs[:, ::-1])
    by_year = states.groupby("year")
    places = by_year[[DOE, *rivals]].rank(method="first", ascending=False)
    top = places.le(by_year["major"].transform("sum"), axis=0)
    return top.mul(states["major"], axis=0).sum() / top.sum()


def _comparison_rows(chances: Mapping[str, Floats], contests: Contests) -> Iterator[dict[str, Any]]:
    """
    `chances` are (repeats, contests), by measure. A contest's loss is averaged over the repeats
    before any error is taken, and two measures are compared on the contests that both predict.
    """
    won, kinds = contests.table["a_won"].to_numpy(bool), contests.table["kind"].to_numpy()
    losses = {
        measure: -np.log(np.where(won, p, 1 - p).clip(FLOOR)).mean(axis=0)
        for measure, p in chances.items()
    }
    for kind in [*dict.fromkeys(kinds), "all"] if len(set(kinds)) > 1 else kinds[:1]:
        for measure, loss in losses.items():
            if not (at := ((kinds == kind) | (kind == "all")) & ~np.isnan(loss)).any():
                continue
            row = {"kind": kind, "measure": measure, "contests": at.sum(), "loss": loss[at].mean()}
            aucs = [roc_auc_score(won[at], p[at]) for p in chances[measure] if np.ptp(won[at] * 1)]
            row["auc"] = np.mean(aucs) if aucs else np.nan
            for rival in [name for name in losses if name not in (DOE, measure)]:
                if (both := at & ~np.isnan(losses[rival])).any():
                    gap = (loss - losses[rival])[both]
                    row[f"loss_less_{rival}"] = gap.mean()
                    row[f"se_less_{rival}"] = clustered_se(gap, _leading_pairs(contests)[both])
            yield row


def _doe_chances(contests: Contests, trial: Trial, scorers: Sequence[CaseScorer]) -> Floats:
    year = contests.table["year"].to_numpy()
    chances = np.full(len(year), np.nan)
    for (_, rows), scorer in zip(trial.splits, scorers, strict=True):
        chances[rows] = _chance_of_a(scorer, year[rows], contests.members[rows])
    return chances


def contest_tables(
    contests: Contests,
    study: Study,
    world: World,
    fitted: Sequence[tuple[Trial, list[CaseScorer]]],
    of_all_events: CaseScorer | None,
) -> dict[str, pd.DataFrame]:
    """`fitted` has a scorer for each split. The states are ranked by the one `of_all_events`."""
    cinc = world.scales.invert(world.draws)[..., world.scales.names.index(CINC)].mean(axis=0)
    rivals = {CINC: cinc} if contests.beckley is None else {CINC: cinc, BECKLEY: contests.beckley}
    chances = {DOE: np.array([_doe_chances(contests, *trial) for trial in fitted])} | {
        name: np.array([_rival_chances(measure, contests, t, study, world) for t, _ in fitted])
        for name, measure in rivals.items()
    }
    table = pd.DataFrame(_comparison_rows(chances, contests))
    if of_all_events and contests.major_power is not None:
        shares = _major_shares(of_all_events, rivals, contests.major_power)
        overall = table["kind"] == table["kind"].iloc[-1]
        table["major_share"] = table["measure"].map(shares).where(overall)
    a, b = contests.members[:, :, 0].T
    predictions = [
        contests.table.assign(ccode_a=a, ccode_b=b, measure=k, repeat=r, pr_win_a_if_decided=p)
        for k, by_repeat in chances.items()
        for r, p in enumerate(by_repeat, 1)
    ]
    return {
        TableName.EVALUATION_CONTESTS: table,
        TableName.EVALUATION_CONTEST_PREDICTIONS: pd.concat(predictions).dropna(),
    }
