"""Fitting one candidate on one training set."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.ensemble.folds import make_folds
from doe_dask.ensemble.losses import log_loss
from doe_dask.learners.base import Learner, Setting, refitted_predictions

# What estimators raise for data that they cannot fit, such as a singular matrix or a missing class.
_DATA_ERRORS = (ValueError, ArithmeticError)
_PAUSES = (0.2, 1.0)  # before each further attempt, after any other error


class Cut(NamedTuple):
    """What one fit is given. It holds no outcome of a held-out row."""

    training: Ints
    y: Ints
    held_out: Ints
    ended: Ints | None = None  # each training row's last year
    groups: Ints | None = None  # which the folds for tuning keep whole
    weights: Floats | None = None

    def where(self, rows: Ints | Bools) -> "Cut":
        """With only these of its training rows."""
        by_row = {k: v for k, v in self._asdict().items() if v is not None and k != "held_out"}
        return self._replace(**{name: values[rows] for name, values in by_row.items()})


@dataclass(frozen=True)
class Fit:
    """The chosen setting and the held-out rows' probabilities, or why there are none."""

    setting: Setting = field(default_factory=dict)
    probabilities: Floats | None = None
    error: str = ""
    learner: str = ""  # the name that the fitted learner is stored under, if it is
    seconds: float = 0.0


def over_all_classes(probabilities: Floats, learner: Learner, n_classes: int) -> Floats:
    """A class that the learner never saw gets probability zero."""
    if len(learner.classes_) == n_classes:
        return probabilities
    widened = np.zeros((*probabilities.shape[:-1], n_classes))
    widened[..., learner.classes_] = probabilities
    return widened


def checked(probabilities: Floats) -> Floats:
    # NumPy sums slowly along so short an axis.
    totals = reduce(np.add, (probabilities[..., k, None] for k in range(probabilities.shape[-1])))
    miss = max(totals.max(initial=1) - 1, 1 - totals.min(initial=1))
    if not (probabilities.min(initial=0) >= 0 and miss < 1e-4):
        raise ValueError("its predictions are not probabilities")
    return probabilities / totals if miss > 1e-14 else probabilities


def _best_setting(
    learner: Learner, settings: Sequence[Setting], X: Any, cut: Cut, n_folds: int, seed: int
) -> Setting:
    classes, codes = np.unique(cut.y, return_inverse=True)
    if len(settings) == 1 or len(classes) == 1:
        return settings[0]
    folds = make_folds(codes, cut.groups, n_folds, seed)
    if not folds.any():
        return settings[0]
    if cut.groups is not None and "out_of_bag" in learner.get_params(deep=False):
        learner = clone(learner).set_params(out_of_bag=False)  # a bag would split the groups
    if cut.weights is None:
        held_out = learner.tuning_predictions(X, codes, settings, folds)
    else:
        held_out = refitted_predictions(
            learner, X, codes, settings, folds, sample_weight=cut.weights
        )
    return settings[int(np.nanargmin(log_loss(held_out, codes, cut.weights)))]


def _attempt(
    learner: Learner,
    settings: Sequence[Setting],
    X: Any,
    cut: Cut,
    n_classes: int,
    inner_folds: int,
    seed: int,
) -> tuple[Fit, Learner]:
    known = _safe_indexing(X, cut.training)
    setting = _best_setting(learner, settings, known, cut, inner_folds, seed)
    about_rows = {
        "ended": cut.ended if learner.takes_end_years else None,
        "sample_weight": cut.weights,
    }
    given = {name: values for name, values in about_rows.items() if values is not None}
    model = clone(learner).set_params(**setting).fit(known, cut.y, **given)
    # With nothing held out, a few training rows still show whether it can predict at all.
    wanted = cut.held_out if len(cut.held_out) else cut.training[:10]
    predicted = over_all_classes(
        checked(model.predict_proba(_safe_indexing(X, wanted))), model, n_classes
    )
    return Fit(setting, predicted[: len(cut.held_out)]), model


def fit_candidate(
    learner: Learner,
    settings: Sequence[Setting],
    X: Any,
    cut: Cut,
    n_classes: int,
    inner_folds: int,
    seed: int,
) -> tuple[Fit, Learner | None]:
    """
    Tune and fit on the cut's training rows of `X`, and predict those that it holds out.

    A candidate that says twice that it cannot fit these data gives a `Fit` with that error. Any
    other failure is tried again and then raised: to drop it would make scores depend on luck.
    """
    pauses, complaints = list(_PAUSES), list[str]()
    while True:
        try:
            return _attempt(learner, settings, X, cut, n_classes, inner_folds, seed)
        except Exception as error:
            # XGBoost calls all its errors ValueErrors, a want of memory or of threads among them.
            if isinstance(error, _DATA_ERRORS) and type(error).__name__ != "XGBoostError":
                complaints.append(f"{type(error).__name__}: {error}")
                if len(complaints) > 1:
                    return Fit(error=complaints[-1]), None
            elif pauses:
                time.sleep(pauses.pop(0))
            else:
                raise
