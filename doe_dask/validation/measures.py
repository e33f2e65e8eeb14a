"""Held-out losses with dyad-clustered standard errors, and the tables of a nested evaluation."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.data.study import DISPUTE_OUTCOMES, Study
from doe_dask.ensemble.candidates import NULL_MODEL, SUPER_LEARNER
from doe_dask.ensemble.folds import event_dyads
from doe_dask.ensemble.losses import (
    TRIM,
    calibration_bins,
    clustered_se,
    reduction_in_loss,
    row_losses,
)
from doe_dask.store.layout import TableName
from doe_dask.validation.nested import Nested


def brier_scores(probabilities: Floats, y: Ints) -> Floats:
    """Summed over the classes, so from 0 to 2."""
    return ((probabilities - np.eye(probabilities.shape[-1])[y]) ** 2).sum(axis=-1)


def split_losses(probabilities: Floats, y: Ints, undecided: int) -> tuple[Floats, Floats]:
    """Each row's loss on "is it decided" and on "who wins, if so". They sum to its log loss."""
    stalls = probabilities[..., undecided]
    first = -np.log(np.maximum(np.where(y == undecided, stalls, 1 - stalls), TRIM))
    return first, row_losses(probabilities, y) - first


def _measures(predictions: dict[str, Floats], rows: Ints, study: Study) -> Iterator[dict[str, Any]]:
    """
    Predictions are (repeats, rows, classes). Each event's loss is averaged over the repeats before
    any standard error is taken, since a repeat brings no new events.
    """
    y, dyads = study.events["outcome"].to_numpy()[rows], event_dyads(study.events)[rows]
    losses = {model: row_losses(p, y) for model, p in predictions.items()}
    null, ensemble = losses[NULL_MODEL].mean(axis=0), losses[SUPER_LEARNER].mean(axis=0)
    for model, probabilities in predictions.items():
        loss = losses[model].mean(axis=0)
        prl, se = reduction_in_loss(loss, null, dyads)
        by_repeat = 1 - losses[model].mean(axis=1) / losses[NULL_MODEL].mean(axis=1)
        row = {
            "model": model,
            "prl": prl,
            "se": se,
            "loss": loss.mean(),
            "ensemble_gain": (loss - ensemble).mean(),
            "ensemble_gain_se": clustered_se(loss - ensemble, dyads),
            "brier": brier_scores(probabilities, y).mean(),
            "prl_min": by_repeat.min(),
            "prl_max": by_repeat.max(),
            "events": len(y),
        }
        if study.outcomes == DISPUTE_OUTCOMES:
            stalemate = DISPUTE_OUTCOMES.classes.index("stalemate")
            decided, winner = split_losses(probabilities, y, stalemate)
            row["loss_decided"] = decided.mean()
            row["loss_winner"] = winner[:, y != stalemate].mean()
        yield row


def _calibration(predictions: dict[str, Floats], rows: Ints, study: Study) -> pd.DataFrame:
    y = study.events["outcome"].to_numpy()[rows]
    frames = []
    for model, probabilities in predictions.items():
        repeats = len(probabilities)
        for k, outcome in enumerate(study.outcomes.classes):
            bins = calibration_bins(probabilities[..., k].ravel(), np.tile(y == k, repeats))
            values = {
                "events": bins[:, 0] / repeats,
                "predicted": bins[:, 1],
                "observed": bins[:, 2],
            }
            frames.append(pd.DataFrame({"model": model, "outcome": outcome, **values}))
    return pd.concat(frames)


def _predictions_table(results: Sequence[Nested], study: Study) -> pd.DataFrame:
    classes, frames = study.outcomes.classes, []
    for result in results:
        events = study.events.iloc[result.trial.rows]
        for model, probabilities in result.predictions.items():
            keys = {
                "scheme": result.trial.scheme,
                "repeat": result.trial.repeat + 1,
                "model": model,
            }
            table = pd.DataFrame(probabilities, columns=[f"pr_{label}" for label in classes])
            outcome = np.array(classes)[events["outcome"]]
            frames.append(table.assign(**keys, event=events["event"].to_numpy(), outcome=outcome))
    return pd.concat(frames, ignore_index=True)


def evaluation_tables(results: Sequence[Nested], study: Study) -> dict[str, pd.DataFrame]:
    measures, calibration = [], []
    for scheme in dict.fromkeys(result.trial.scheme for result in results):
        repeats = [result for result in results if result.trial.scheme == scheme]
        stacked = {m: np.array([r.predictions[m] for r in repeats]) for m in repeats[0].predictions}
        rows = repeats[0].trial.rows
        measures += [{"scheme": scheme, **row} for row in _measures(stacked, rows, study)]
        calibration.append(_calibration(stacked, rows, study).assign(scheme=scheme))
    return {
        TableName.EVALUATION: pd.DataFrame(measures),
        TableName.EVALUATION_CALIBRATION: pd.concat(calibration),
        TableName.EVALUATION_PREDICTIONS: _predictions_table(results, study),
    }
