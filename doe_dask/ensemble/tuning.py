"""Fitting one candidate on one training set."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from sklearn.base import clone

from doe_dask.common.arrays import Floats, Ints
from doe_dask.ensemble.folds import make_folds
from doe_dask.ensemble.losses import log_loss
from doe_dask.learners.base import Learner, Setting


@dataclass(frozen=True)
class Fit:
    """The chosen setting and the held-out rows' probabilities, or why there are none."""

    setting: Setting = field(default_factory=dict)
    probabilities: Floats | None = None
    error: str = ""
    learner: str = ""  # the name that the fitted learner is stored under, if it is


def over_all_classes(probabilities: Floats, learner: Learner, n_classes: int) -> Floats:
    """A class that the learner never saw gets probability zero."""
    if len(learner.classes_) == n_classes:
        return probabilities
    widened = np.zeros((len(probabilities), n_classes))
    widened[:, learner.classes_] = probabilities
    return widened


def checked(probabilities: Floats) -> Floats:
    # NumPy sums slowly along so short an axis.
    totals = sum(np.moveaxis(probabilities, -1, 0), np.zeros(probabilities.shape[:-1]))[..., None]
    if not ((probabilities >= 0).all() and (np.abs(totals - 1) < 1e-4).all()):
        raise ValueError("its predictions are not probabilities")
    return probabilities / totals


def _best_setting(
    learner: Learner,
    settings: Sequence[Setting],
    X: Floats,
    y: Ints,
    groups: Ints | None,
    n_folds: int,
    seed: int,
) -> Setting:
    classes, codes = np.unique(y, return_inverse=True)
    if len(settings) == 1 or len(classes) == 1:
        return settings[0]
    folds = make_folds(codes, groups, n_folds, seed)
    if not folds.any():
        return settings[0]
    if groups is not None and "out_of_bag" in learner.get_params(deep=False):
        learner = clone(learner).set_params(out_of_bag=False)  # a bag would split the groups
    held_out = learner.tuning_predictions(X, codes, settings, folds)
    return settings[int(np.nanargmin(log_loss(held_out, codes)))]


def fit_candidate(
    learner: Learner,
    settings: Sequence[Setting],
    X: Floats,
    y: Ints,
    X_held_out: Floats,
    *,
    n_classes: int,
    inner_folds: int,
    seed: int,
    groups: Ints | None = None,
    ended: Ints | None = None,
) -> tuple[Fit, Learner | None]:
    """
    Tune and fit on `X` and `y`, then predict rows whose outcomes it is never given.

    The folds for tuning keep each of the `groups` whole. `ended` has each row's last year.
    """
    try:
        setting = _best_setting(learner, settings, X, y, groups, inner_folds, seed)
        about_rows = {"ended": ended} if learner.takes_end_years and ended is not None else {}
        model = clone(learner).set_params(**setting).fit(X, y, **about_rows)
        # With nothing held out, a few training rows still show whether it can predict at all.
        predicted = checked(model.predict_proba(X_held_out if len(X_held_out) else X[:10]))
    except (MemoryError, OSError, ImportError):
        raise  # the machine's fault: dropping the candidate would make scores depend on luck
    except Exception as error:
        return Fit(error=f"{type(error).__name__}: {error}"), None
    return Fit(setting, over_all_classes(predicted, model, n_classes)[: len(X_held_out)]), model
