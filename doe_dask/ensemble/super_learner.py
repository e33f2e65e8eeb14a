"""The super learner as a scikit-learn classifier, for any X and y."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, check_random_state, get_tags

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.digest import derive_seed
from doe_dask.ensemble.folds import random_folds, splits
from doe_dask.ensemble.losses import log_loss, off_the_bounds
from doe_dask.ensemble.stack import Stack, out_of_fold, without_failures
from doe_dask.ensemble.tuning import Fit, checked, fit_candidate
from doe_dask.learners.base import Learner, Setting, require, require_count
from doe_dask.learners.imported import Imported
from doe_dask.learners.null import ClassShares


def _default_candidates() -> list[tuple[Any, ...]]:
    return [
        ("null_model", ClassShares()),
        ("logit", make_pipeline(StandardScaler(), LogisticRegression())),
        ("forest", RandomForestClassifier(min_samples_leaf=3)),
    ]


def _prepared(estimator: Any, grid: dict[str, list], seed: int) -> tuple[Learner, list[Setting]]:
    estimator = clone(estimator)
    params = estimator.get_params()
    unseeded = [name for name in params if name.endswith("random_state") and params[name] is None]
    estimator.set_params(**dict.fromkeys(unseeded, seed))
    if isinstance(estimator, Learner):
        return estimator, list(ParameterGrid(grid))
    return Imported(estimator), list(ParameterGrid({f"estimator__{k}": v for k, v in grid.items()}))


def _fit_split(
    learner: Learner, settings: list[Setting], X: Floats, y: Ints, held_out: Ints, **options: Any
) -> tuple[Fit, Learner | None]:
    training = np.delete(np.arange(len(y)), held_out)
    fit, model = fit_candidate(learner, settings, X[training], y[training], X[held_out], **options)
    return fit, None if len(held_out) else model


class SuperLearner(Learner):
    """
    The convex combination of classifiers that has the least out-of-fold log loss.

    After `fit`, `weights_` and `cv_loss_` go by name, and `failures_` names each candidate that
    failed, with its error.

    Parameters
    ----------
    candidates : sequence of tuple, optional
        Each `(name, classifier)` or `(name, classifier, grid)`. By default the class shares, a
        logit and a random forest.
    folds : int
        Their out-of-fold predictions give the weights.
    inner_folds : int
        They search each grid, inside each of the `folds`.
    client : distributed.Client, optional
        With one, each fit is a task.
    random_state : int, optional
        For the folds, and for any candidate that has no seed of its own.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = SuperLearner(folds=3, random_state=0).fit(*load_iris(return_X_y=True))
    >>> model.weights_["null_model"]
    0.0
    """

    def __init__(
        self,
        candidates: Sequence[tuple[Any, ...]] | None = None,
        *,
        folds: int = 10,
        inner_folds: int = 5,
        client: Any = None,
        random_state: int | None = None,
    ) -> None:
        self.candidates = candidates
        self.folds = folds
        self.inner_folds = inner_folds
        self.client = client
        self.random_state = random_state

    def __sklearn_clone__(self) -> Self:
        params = self.get_params(deep=False)
        # A client is a live connection: clones share it, and pickles leave it behind.
        return type(self)(**{**params, "candidates": clone(self.candidates, safe=False)})

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "client": None}

    def __sklearn_tags__(self) -> Tags:
        tags, candidates = super().__sklearn_tags__(), self.candidates or _default_candidates()
        tags.input_tags.allow_nan = all(get_tags(c[1]).input_tags.allow_nan for c in candidates)
        return tags

    def check_params(self) -> None:
        require_count("folds", self.folds, least=2)
        require_count("inner_folds", self.inner_folds, least=2)
        if self.candidates is not None:
            names = [candidate[0] for candidate in self.candidates]
            require(0 < len(names) == len(set(names)), "candidates", "named, each once", names)

    def _fit(self, X: Floats, y: Ints) -> None:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        folds = random_folds(y, self.folds, seed)
        held_out = [*(rows for _, rows in splits(folds)), np.empty(0, int)]
        options = {"n_classes": len(self.classes_), "inner_folds": self.inner_folds}
        submit: Any = partial if self.client is None else partial(self.client.submit, pure=False)
        pending: dict[str, list[Any]] = {}
        for name, estimator, *grid in self.candidates or _default_candidates():
            for fold, rows in enumerate(held_out):
                fit_seed = derive_seed(seed, name, fold)
                prepared = _prepared(estimator, grid[0] if grid else {}, fit_seed)
                call = submit(_fit_split, *prepared, X, y, rows, seed=fit_seed, **options)
                pending.setdefault(name, []).append(call)
        results = {
            name: [call() if self.client is None else call.result() for call in calls]
            for name, calls in pending.items()
        }
        fits = {name: [fit for fit, _ in results[name]] for name in results}
        predicted = {name: out_of_fold(fits[name][:-1], folds) for name in without_failures(fits)}
        stack = Stack(predicted, y, folds)
        self.failures_ = {name: fit.error for name in fits for fit in fits[name] if fit.error}
        self.weights_ = {name: stack.weights.get(name, 0.0) for name in fits}
        self.cv_loss_ = {name: float(log_loss(p, y)) for name, p in stack.out_of_fold.items()}
        self.estimators_ = {name: results[name][-1][1] for name in fits if self.weights_[name]}

    def _predict(self, X: Floats) -> Floats:
        parts = [self.weights_[name] * m.predict_proba(X) for name, m in self.estimators_.items()]
        return off_the_bounds(checked(np.sum(parts, axis=0)))
