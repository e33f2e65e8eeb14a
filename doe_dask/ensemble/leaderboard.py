"""The tables that say how the candidates and the super learner did."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats
from doe_dask.data.study import Study
from doe_dask.ensemble.candidates import NULL_MODEL, SUPER_LEARNER
from doe_dask.ensemble.losses import log_loss, off_the_bounds
from doe_dask.ensemble.plans import FittedPlan
from doe_dask.ensemble.questions import joint
from doe_dask.ensemble.stack import optimality_gap, tibshirani_bias

CORRECTED = f"{SUPER_LEARNER}_corrected"
_NOTES = {
    SUPER_LEARNER: "optimistic: the weights were chosen on these same predictions",
    CORRECTED: "with Tibshirani's bias correction; `doe evaluate` gives a nested estimate",
}


def _predictions(fitted: FittedPlan) -> dict[str, Floats]:
    """Out of fold, over all classes. The null model answers what a candidate is not asked."""
    null, questions, predictions = fitted.out_of_fold(NULL_MODEL), fitted.questions, {}
    for name, candidate in fitted.plan.fitted.items():
        if any(fit.error for fit in fitted.fits[name]):
            continue
        predicted = fitted.out_of_fold(name)
        if candidate.stage:
            answers = [
                predicted if q.stage == candidate.stage else q.implied(null) for q in questions
            ]
            predicted = joint(questions, answers)
        predictions[name] = predicted
    combined = [stack.combine(stack.out_of_fold) for stack in fitted.stacks.values()]
    predictions[SUPER_LEARNER] = joint(questions, combined)
    if fitted.plan.sample.as_published:  # the loss trims them all alike, at the paper's 1e-14
        return predictions
    return {name: off_the_bounds(predicted) for name, predicted in predictions.items()}


def _weight_columns(fitted: FittedPlan, name: str) -> dict[str, float]:
    """`weight` averages the questions' weights, so that the column sums to 1 as theirs do."""
    by_stage = {q.stage: stack.weights.get(name, 0.0) for q, stack in fitted.stacks.items()}
    staged = {f"weight_{stage}": weight for stage, weight in by_stage.items() if stage}
    return {"weight": sum(by_stage.values()) / len(by_stage), **staged}


def _rows(fitted: FittedPlan) -> Iterator[dict[str, Any]]:
    plan, predictions = fitted.plan, _predictions(fitted)
    y = plan.sample.y[plan.training]
    for name, candidate in plan.fitted.items():
        is_member = name in plan.library.candidates
        yield {
            "candidate": name,
            "role": "candidate" if is_member else "baseline",
            "algorithm": candidate.algorithm,
            "features": candidate.features,
            "stage": candidate.stage or "all",
            "cv_loss": log_loss(predictions[name], y) if name in predictions else np.nan,
            **(_weight_columns(fitted, name) if is_member else {}),
            "monotone": not is_member or plan.library.is_monotone(name),
            "singles_out_states": is_member and plan.library.singles_out_states(name),
            "setting": json.dumps(fitted.fits[name][-1].setting),
            "failed_fits": sum(bool(fit.error) for fit in fitted.fits[name]),
            "cpu_seconds": sum(fit.seconds for fit in fitted.fits[name]),
        }
    loss, gap, bias = log_loss(predictions[SUPER_LEARNER], y), 0.0, 0.0
    for stack in fitted.stacks.values():
        if (asked := stack.y >= 0).any():
            weights = np.array(list(stack.weights.values()))
            gap += asked.mean() * optimality_gap(stack.likelihoods, weights)
            bias += asked.mean() * tibshirani_bias(stack.likelihoods, weights, stack.folds[asked])
    yield {"candidate": SUPER_LEARNER, "role": "ensemble", "cv_loss": loss, "optimality_gap": gap}
    yield {"candidate": CORRECTED, "role": "ensemble", "cv_loss": loss + bias}


def weights_table(plans: Sequence[FittedPlan]) -> pd.DataFrame:
    """A row for each era, imputation and candidate."""
    return pd.DataFrame(
        {"era": fitted.plan.name[-1], "imputation": fitted.plan.imputation + 1, **row}
        for fitted in plans
        for row in _rows(fitted)
    )


def leaderboard(weights: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 3: averages over the imputations, for the model with the most events."""
    last = weights[weights["era"] == weights["era"].iloc[-1]]
    board = last.groupby("candidate", sort=False).agg(
        {
            **dict.fromkeys(["cv_loss", *weights.filter(regex="^weight")], "mean"),
            **dict.fromkeys(["role", "algorithm", "features", "stage"], "first"),
            **dict.fromkeys(["monotone", "singles_out_states"], "first"),
            **dict.fromkeys(["failed_fits", "cpu_seconds"], "sum"),
        }
    )
    board.insert(1, "prl", 1 - board["cv_loss"] / board.loc[NULL_MODEL, "cv_loss"])
    board = board.astype({"failed_fits": int})
    return board.assign(note=board.index.map(_NOTES)).reset_index()


def failures_table(plans: Sequence[FittedPlan]) -> pd.DataFrame:
    """Equal failures are grouped, with a count."""
    failures = [
        (name, fit.error)
        for fitted in plans
        for name, fits in fitted.fits.items()
        for fit in fits
        if fit.error
    ]
    table = pd.DataFrame(failures, columns=["candidate", "error"])
    return table.value_counts(sort=False).rename("fits").reset_index()


def out_of_fold_table(plans: Sequence[FittedPlan], study: Study) -> pd.DataFrame:
    """A row for each imputation, candidate and event."""
    classes = study.outcomes.classes
    frames = []
    for fitted in plans:
        events = study.events.iloc[fitted.plan.training]
        keys = {
            "event": events["event"].to_numpy(),
            "outcome": np.array(classes)[events["outcome"]],
            "imputation": fitted.plan.imputation + 1,
            "fold": fitted.plan.folds + 1,
        }
        for name, probabilities in _predictions(fitted).items():
            columns = {f"pr_{label}": probabilities[:, k] for k, label in enumerate(classes)}
            frames.append(pd.DataFrame({"candidate": name, **keys, **columns}))
    return pd.concat(frames, ignore_index=True)
