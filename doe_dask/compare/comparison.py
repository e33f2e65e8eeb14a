"""Two models on the same rows, compared in sample and out of sample."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import InputError, Listener, counted
from doe_dask.compare.estimates import Estimates, fit_design, vuong
from doe_dask.compare.regressions import Problem, fit, runs_away
from doe_dask.compare.sample import Sample, select_sample
from doe_dask.compare.specification import Specification
from doe_dask.ensemble.losses import TRIM
from doe_dask.store.run import Run

_TRIES = 10_000


@dataclass(frozen=True, eq=False)
class FoldScheme:
    """Both models get the same folds."""

    y: Ints
    groups: Ints  # numbered from 0; the rows of one share a fold
    by_cluster: bool
    folds: int
    repeats: int
    seed: int

    def assignment(self, repeat: int) -> Ints:
        """
        Not stratified, which would beat the leave-one-out null with no terms at all. They are
        drawn again only if one fold holds every row of an outcome.
        """
        rng = np.random.default_rng([self.seed, repeat])
        for _ in range(_TRIES):
            folds = (rng.permutation(self.groups.max() + 1) % self.folds)[self.groups]
            if _spreads_every_outcome(self.y, folds):
                return folds
        raise InputError(
            f"No {self.folds} folds leave every outcome among the training rows. Use more --folds."
        )

    def null_loss(self) -> float:
        """
        Each row is predicted by the shares of the outcomes outside its fold or, with the paper's
        random folds, among all the other rows.
        """
        counts = np.bincount(self.y)
        if not self.by_cluster:
            return float(-(counts * np.log((counts - 1) / (len(self.y) - 1))).sum() / len(self.y))
        total = 0.0
        for repeat in range(self.repeats):
            held_out = np.zeros((self.folds, len(counts)))
            np.add.at(held_out, (self.assignment(repeat), self.y), 1)
            training = counts - held_out
            total -= (held_out * np.log(training / training.sum(axis=1, keepdims=True))).sum()
        return total / (self.repeats * len(self.y))


class FoldLoss(NamedTuple):
    total: float
    problem: str | None


def plan_folds(study: Specification, y: Ints, clusters: Ints) -> FoldScheme:
    """Whole clusters, unless the study says otherwise or one cluster holds all of an outcome."""
    if study.random_folds or not _spreads_every_outcome(y, clusters):
        return FoldScheme(y, np.arange(len(y)), False, study.folds, study.repeats, study.seed)
    if (count := int(clusters.max()) + 1) <= study.folds:  # every repeat would be the same
        return FoldScheme(y, clusters, True, count, 1, study.seed)
    return FoldScheme(y, clusters, True, study.folds, study.repeats, study.seed)


def _spreads_every_outcome(y: Ints, groups: Ints) -> bool:
    return all(np.ptp(groups[y == outcome]) for outcome in range(y.max() + 1))


def fold_loss(data: tuple[Problem, FoldScheme], repeat_and_fold: tuple[int, int]) -> FoldLoss:
    (problem, scheme), (repeat, fold) = data, repeat_and_fold
    held_out: Bools = scheme.assignment(repeat) == fold
    training = problem.rows(~held_out)
    found = fit(training)
    losses = np.fmin(-problem.rows(held_out).log_likelihoods(found.params), -np.log(TRIM))
    problems = {
        "no convergence": not found.converged,
        "separation": runs_away(training, found),
        "a term is not identified": not found.free.all(),
    }
    return FoldLoss(float(losses.sum()), next(filter(problems.get, problems), None))


Refit = Callable[..., list[FoldLoss]]  # (title, function, data, folds), wherever it likes


@dataclass(frozen=True)
class Comparison:
    """
    A row of the paper's Table 4, and what lies behind it. The tables `coefficients` and `effects`
    have the columns estimate, se, z, p, low, high, se_plain and se_draws after those noted here.
    """

    study: Specification
    n: int
    aic_cinc: float
    aic_doe: float
    vuong: float  # positive where DOE fits better
    vuong_clustered: float
    prl_cinc: float
    prl_doe: float
    null_loss: float
    coefficients: pd.DataFrame  # model, equation, term
    effects: pd.DataFrame  # model, variable, change, outcome
    curve: pd.DataFrame  # at, outcome, estimate, se, low, high, rows_near; empty without `against`
    effect_notes: list[str]
    outcome: str
    outcome_levels: list[str]
    clusters: int
    folds: int
    repeats: int
    folds_by_cluster: bool
    draws: int
    drawn: list[str]  # the columns that the draws moved; all others are taken as known
    sides: str
    left_out: dict[str, int]
    projected_rows: int
    simulated: bool
    scores_id: str
    held_out: bool
    reading_notes: list[str]  # what was taken for granted in reading the table
    warnings: list[str]


def compare(
    run: Run,
    study: Specification,
    refit: Refit,
    listener: Listener,
    frame: pd.DataFrame | None = None,
) -> Comparison:
    sample = select_sample(run, study, frame)
    scheme, n = plan_folds(study, sample.y, sample.clusters), len(sample.y)
    null, models = scheme.null_loss(), estimate_models(sample, study.title, listener)
    prl, warnings = {}, sample.notes + _sample_warnings(study, sample, scheme)
    folds = list(np.ndindex(scheme.repeats, scheme.folds))
    for kind, model in models.items():
        data = model.regression.design.problem, scheme
        losses = refit(f"{study.title}, {kind.upper()}", fold_loss, data, folds)
        prl[kind] = 1 - sum(loss.total for loss in losses) / (scheme.repeats * n * null)
        warnings += [f"{kind.upper()} model, {problem}." for problem in _problems(model, losses)]
    cinc, doe = (model.fitted for model in models.values())
    return Comparison(
        study=study,
        n=n,
        aic_cinc=cinc.aic,
        aic_doe=doe.aic,
        vuong=vuong(cinc, doe, np.arange(n)),
        vuong_clustered=vuong(cinc, doe, sample.clusters),
        prl_cinc=prl["cinc"],
        prl_doe=prl["doe"],
        null_loss=null,
        coefficients=_stacked(models, "coefficients", ["equation", "term"]),
        effects=_stacked(models, "effects", ["variable", "change", "outcome"]),
        curve=_curve(models["doe"], study.against),
        effect_notes=list(dict.fromkeys(_effect_notes(models))),
        outcome=sample.outcome,
        outcome_levels=sample.levels,
        clusters=int(sample.clusters.max()) + 1,
        folds=scheme.folds,
        repeats=scheme.repeats,
        folds_by_cluster=scheme.by_cluster,
        draws=models["doe"].draws,
        drawn=list(
            dict.fromkeys(n for m in models.values() if m.draws for n in m.regression.drawn)
        ),
        sides=str(sample.sides),
        left_out=sample.left_out,
        projected_rows=sample.projected_rows,
        simulated=run.manifest.simulated,
        scores_id=run.scores_id,
        held_out=run.job.seen != "all",
        reading_notes=sample.reading_notes,
        warnings=warnings + ([run.manifest.hold_out_notice] if run.job.seen == "all" else []),
    )


def estimate_models(sample: Sample, title: str, listener: Listener) -> dict[str, Estimates]:
    """Both models, refitted on one draw of the scores at a time if they use any."""
    models = {
        kind: Estimates(regression, fit_design(regression.design, sample.clusters), sample.levels)
        for kind, regression in sample.regressions.items()
    }
    if sample.draws:
        listener.stage_started(f"{title}, draws", sample.draws, 0, sample.draws)
        for draw in range(1, sample.draws + 1):
            scores = sample.drawn_scores(draw)
            for model in models.values():
                if model.regression.drawn:
                    model.add_draw(scores)
            listener.task_finished(1)
        listener.stage_finished()
    return models


def _stacked(models: dict[str, Estimates], table: str, labels: list[str]) -> pd.DataFrame:
    tables = {kind: model.table(table, labels) for kind, model in models.items()}
    return pd.concat(tables, names=["model"]).reset_index(level="model").reset_index(drop=True)


def _curve(model: Estimates, against: str | None) -> pd.DataFrame:
    """Its intervals are symmetric in the log odds, so that they stay between 0 and 1."""
    curve = model.table("curve", ["at", "outcome"]).reset_index(drop=True)
    chance = curve["estimate"]
    reach = (curve["high"] - chance) / (chance * (1 - chance))
    curve["low"], curve["high"] = expit(logit(chance) - reach), expit(logit(chance) + reach)
    curve["rows_near"] = 0
    if against:
        scores: Floats = model.regression.values.numbers[against]
        grid = [float(margin.label) for margin in model.regression.curve]
        width = grid[1] - grid[0]
        curve["rows_near"] = [(np.abs(scores - at) <= width / 2).sum() for at in curve["at"]]
    return curve.drop(columns=["z", "p"])


def _effect_notes(models: dict[str, Estimates]) -> Iterator[str]:
    for kind, model in models.items():
        by_year = model.regression.moves
        if not all(moves.vary_apart for moves in by_year):
            yield (
                f"The {kind.upper()} model's scores cannot vary apart, so the effects are those of "
                "the probabilities, with the other scores computed from them."
            )
        if any(moves.shrinks_the_others(score) for moves in by_year for score in moves.variables):
            yield "As one probability rises, the others fall in proportion."
        for subject, reason in model.without_effect.items():
            yield f"The {kind.upper()} model has no estimate for {subject}: {reason}."


def _sample_warnings(study: Specification, sample: Sample, scheme: FoldScheme) -> list[str]:
    cinc, doe = (set(regression.design.terms) for regression in sample.regressions.values())
    warnings = {
        "One model is nested in the other, so Vuong's statistic is not standard normal.": (
            cinc <= doe or doe <= cinc
        ),
        "There is one cluster, which gives no standard errors.": not sample.clusters.any(),
        "One cluster holds every row of an outcome, so the folds split clusters.": not (
            scheme.by_cluster or study.random_folds
        ),
        f"Scores are projected in {counted(sample.projected_rows, 'row')}.": sample.projected_rows,
    }
    return [warning for warning, holds in warnings.items() if holds]


def _problems(model: Estimates, losses: list[FoldLoss]) -> Iterator[str]:
    yield from model.fitted.problems
    for problem, count in Counter(loss.problem for loss in losses if loss.problem).items():
        yield f"{problem} in {count} of {len(losses)} training folds"
    if model.draws:
        yield from model.draw_problems()
    if model.failed_draws:
        draws = counted(model.failed_draws, "draw")
        yield f"no fit on {draws}, whose spread the standard errors lack"
