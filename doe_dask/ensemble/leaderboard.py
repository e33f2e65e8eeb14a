"""The tables that say how the candidates and the super learner did."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.arrays import Floats
from doe_dask.data.study import Study
from doe_dask.ensemble.library import NULL_MODEL, SUPER_LEARNER
from doe_dask.ensemble.losses import likelihoods, log_loss
from doe_dask.ensemble.plans import FittedPlan
from doe_dask.ensemble.stack import off_the_bounds, out_of_fold
from doe_dask.ensemble.weights import optimality_gap, tibshirani_bias

CORRECTED = f"{SUPER_LEARNER}_corrected"
_NOTES = {
    SUPER_LEARNER: "optimistic: the weights were chosen on these same predictions",
    CORRECTED: "with Tibshirani's bias correction; `doe evaluate` gives a nested estimate",
}


def _predictions(own: FittedPlan, n_classes: int) -> dict[str, Floats]:
    baselines = {
        name: out_of_fold(own.fits[name][:-1], own.folds, n_classes)
        for name in own.plan.baselines
        if not any(fit.error for fit in own.fits[name])
    }
    combined = off_the_bounds(own.stack.combine(own.stack.out_of_fold))
    return {**baselines, **own.stack.out_of_fold, SUPER_LEARNER: combined}


def _rows(own: FittedPlan, study: Study) -> Iterator[dict[str, Any]]:
    y = study.events["outcome"].to_numpy()[own.plan.training]
    predictions = _predictions(own, len(study.outcomes.classes))
    for name, candidate in {**own.plan.baselines, **own.plan.candidates}.items():
        member = name in own.plan.candidates
        yield {
            "candidate": name,
            "role": "candidate" if member else "baseline",
            "algorithm": candidate.algorithm,
            "features": candidate.features,
            "cv_loss": log_loss(predictions[name], y) if name in predictions else np.nan,
            "weight": own.stack.weights.get(name, 0.0) if member else np.nan,
            "setting": json.dumps(own.fits[name][-1].setting),
            "failed_fits": sum(bool(fit.error) for fit in own.fits[name]),
            "cpu_seconds": own.cpu_seconds[name],
        }
    matrix = likelihoods(np.array(list(own.stack.out_of_fold.values())), y).T
    weights = np.array(list(own.stack.weights.values()))
    loss, gap = log_loss(predictions[SUPER_LEARNER], y), optimality_gap(matrix, weights)
    yield {"candidate": SUPER_LEARNER, "role": "ensemble", "cv_loss": loss, "optimality_gap": gap}
    bias = tibshirani_bias(matrix, weights, own.folds)
    yield {"candidate": CORRECTED, "role": "ensemble", "cv_loss": loss + bias}


def weights_table(fitted: Sequence[FittedPlan], study: Study) -> pd.DataFrame:
    """A row for each era, imputation and candidate."""
    return pd.DataFrame(
        {"era": own.plan.name[-1], "imputation": own.plan.imputation + 1, **row}
        for own in fitted
        for row in _rows(own, study)
    )


def leaderboard(weights: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 3: averages over the imputations, for the model with the most events."""
    last = weights[weights["era"] == weights["era"].iloc[-1]]
    board = last.groupby("candidate", sort=False).agg(
        cv_loss=("cv_loss", "mean"),
        weight=("weight", "mean"),
        role=("role", "first"),
        algorithm=("algorithm", "first"),
        features=("features", "first"),
        failed_fits=("failed_fits", "sum"),
        cpu_seconds=("cpu_seconds", "sum"),
    )
    board.insert(1, "prl", 1 - board["cv_loss"] / board.loc[NULL_MODEL, "cv_loss"])
    board = board.astype({"failed_fits": int})
    return board.assign(note=board.index.map(_NOTES)).reset_index()


def failures_table(fitted: Sequence[FittedPlan]) -> pd.DataFrame:
    """Equal failures are grouped, with a count."""
    failures = [
        (name, fit.error)
        for own in fitted
        for name in own.fits
        for fit in own.fits[name]
        if fit.error
    ]
    table = pd.DataFrame(failures, columns=["candidate", "error"])
    return table.value_counts(sort=False).rename("fits").reset_index()


def out_of_fold_table(fitted: Sequence[FittedPlan], study: Study) -> pd.DataFrame:
    """A row for each imputation, candidate and event."""
    classes = study.outcomes.classes
    frames = []
    for own in fitted:
        events = study.events.iloc[own.plan.training]
        keys = {
            "event": events["event"].to_numpy(),
            "outcome": np.array(classes)[events["outcome"]],
            "imputation": own.plan.imputation + 1,
            "fold": own.folds + 1,
        }
        for name, probabilities in _predictions(own, len(classes)).items():
            columns = {f"pr_{label}": probabilities[:, k] for k, label in enumerate(classes)}
            frames.append(pd.DataFrame({"candidate": name, **keys, **columns}))
    return pd.concat(frames, ignore_index=True)
