"""The super learner as a scikit-learn classifier, for any X and y."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import (
    Tags,
    check_array,
    check_consistent_length,
    check_random_state,
    get_tags,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from doe_dask.common.arrays import Floats, Ints
from doe_dask.data.study import Outcomes
from doe_dask.ensemble.candidates import Candidate, Library
from doe_dask.ensemble.losses import log_loss, off_the_bounds
from doe_dask.ensemble.plans import EventSample, Plan, fit_in_memory
from doe_dask.ensemble.tuning import checked, over_all_classes
from doe_dask.learners.base import Learner, Setting, require, require_count


def _default_candidates() -> list[tuple[Any, ...]]:
    # With a bootstrap, or leaves counted in rows, a weight of two would not equal two rows.
    forest = RandomForestClassifier(bootstrap=False, min_weight_fraction_leaf=0.01)
    logit = make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky"))
    return [("null_model", DummyClassifier()), ("logit", logit), ("forest", forest)]


def _takers_of_weights(estimator: Any) -> list[str]:
    """The keywords by which its `fit` takes them. Empty unless they reach the classifier."""
    if not isinstance(estimator, Pipeline):
        return ["sample_weight"] if has_fit_parameter(estimator, "sample_weight") else []
    steps = [(name, step) for name, step in estimator.steps if hasattr(step, "fit")]
    keywords = [f"{name}__{key}" for name, step in steps for key in _takers_of_weights(step)]
    return keywords if _takers_of_weights(estimator[-1]) else []


def _takes_gaps(estimator: Any) -> bool:
    """A pipeline's tags do not tell of its imputer."""
    imputes = any(key.endswith("__missing_values") for key in estimator.get_params())
    return imputes or get_tags(estimator).input_tags.allow_nan


class _Untouched(Learner):
    """Hands X to `estimator` as it came, so that a pipeline can pick its columns by name."""

    def __init__(self, estimator: Any = None, labels: tuple[Any, ...] = ()) -> None:
        self.estimator = estimator
        self.labels = labels

    def _accepted(self) -> dict[str, Any]:
        return {"skip_check_array": True}

    def _fit(self, X: Any, y: Ints, sample_weight: Floats | None = None) -> None:
        model = clone(self.estimator)
        # It is given codes, which some classifiers need, but the user weighs classes by label.
        for key, given in model.get_params().items():
            if key.endswith("class_weight") and isinstance(given, dict):
                by_code = [given.get(self.labels[code], 1) for code in self.classes_]
                model.set_params(**{key: dict(enumerate(by_code))})
        if not hasattr(model, "predict_proba"):
            model = CalibratedClassifierCV(model, ensemble=False)
        keywords = [] if sample_weight is None else _takers_of_weights(model)
        self.model_ = model.fit(X, y, **dict.fromkeys(keywords, sample_weight))

    def _predict(self, X: Any) -> Floats:
        return self.model_.predict_proba(X)


@dataclass(frozen=True)
class _Given(Candidate):
    """A candidate that is an object, and not a name. `algorithm` is what the user calls it."""

    estimator: Any = None
    labels: tuple[Any, ...] = ()

    def on(self, terms: object) -> Self:
        return self

    def settings(self) -> list[Setting]:
        grid = list(ParameterGrid(self.grid))
        if isinstance(self.estimator, Learner):
            return grid
        return [{f"estimator__{key}": value for key, value in each.items()} for each in grid]

    def learner(self, seed: int) -> Learner:
        estimator, params = clone(self.estimator), self.estimator.get_params()
        unseeded = [key for key in params if key.endswith("random_state") and params[key] is None]
        estimator.set_params(**dict.fromkeys(unseeded, seed))
        return estimator if isinstance(estimator, Learner) else _Untouched(estimator, self.labels)


class SuperLearner(ClassifierMixin, BaseEstimator):
    """
    The convex combination of classifiers that has the least out-of-fold log loss.

    After `fit`, `weights_` and `cv_loss_` go by name, and `failures_` names each candidate that
    could not fit the data, with its error; each also gives a `FitFailedWarning`. If only a
    constant model is left, `fit` raises a `ValueError`. A data frame reaches the candidates as a
    data frame. `set_params` takes `NAME` and `NAME__setting`.

    Parameters
    ----------
    candidates : sequence of tuple, optional
        Each `(name, classifier)` or `(name, classifier, grid)`. By default the class shares, a
        logit and a random forest.
    folds : int
        Their out-of-fold predictions give the weights.
    cv : splitter or list of splits, optional
        In place of `folds`. It must hold each row out once, and train on all the others.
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
        cv: Any = None,
        inner_folds: int = 5,
        client: Any = None,
        random_state: int | None = None,
    ) -> None:
        self.candidates = candidates
        self.folds = folds
        self.cv = cv
        self.inner_folds = inner_folds
        self.client = client
        self.random_state = random_state

    def __sklearn_clone__(self) -> Self:
        params = self.get_params(deep=False)
        # A client is a live connection: clones share it, and pickles leave it behind.
        return type(self)(**{**params, "candidates": clone(self.candidates, safe=False)})

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "client": None}

    def _entries(self) -> list[tuple[Any, ...]]:
        return _default_candidates() if self.candidates is None else list(self.candidates)

    def _named(self) -> dict[str, Any]:
        """Whatever the settings are, since scikit-learn lets them be wrong until `fit`."""
        entries = self._entries() if isinstance(self.candidates, list | tuple | None) else []
        return {entry[0]: entry[1] for entry in entries if isinstance(entry, list | tuple)}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=False)
        for name, estimator in (
            self._named().items() if deep and self.candidates is not None else ()
        ):
            params |= {name: estimator}
            params |= {f"{name}__{key}": value for key, value in estimator.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.candidates = params.pop("candidates", self.candidates)
        if self._named().keys() & {key.partition("__")[0] for key in params}:
            self.candidates = [(n, params.pop(n, e), *grid) for n, e, *grid in self._entries()]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags, theirs = super().__sklearn_tags__(), self._named().values()
        tags.input_tags.allow_nan = all(map(_takes_gaps, theirs))
        tags.input_tags.sparse = all(get_tags(each).input_tags.sparse for each in theirs)
        return tags

    def _accepted(self, X: Any) -> Any:
        """Numbers are checked, and what else a pipeline may take, such as text, is left to it."""
        if isinstance(X, pd.DataFrame):
            return X
        tags = get_tags(self).input_tags
        if not hasattr(X, "tocsr") and (X := np.asarray(X)).dtype.kind in "OUS":
            return X
        finite = "allow-nan" if tags.allow_nan else True
        return check_array(X, tags.sparse and "csr", ensure_all_finite=finite, estimator=self)

    def _library(self, *, weighted: bool) -> Library:
        names, own = [entry[0] for entry in self._entries()], super().get_params(deep=False)
        require(0 < len(names) == len(set(names)), "candidates", "named, each once", names)
        candidates: dict[str, Candidate] = {}
        for name, estimator, *grid in self._entries():
            require(
                name not in own and "__" not in name, "a name", "no parameter's, without __", name
            )
            if weighted and not _takers_of_weights(estimator):
                raise TypeError(f"the candidate {name} does not take sample_weight")
            given = {"estimator": estimator, "labels": tuple(self.classes_)}
            candidates[name] = _Given(name, "", grid=grid[0] if grid else {}, **given)
        return Library(candidates, {"": ()})

    def _own_folds(self, X: Any, y: Ints, groups: Ints | None) -> Ints:
        folds = np.zeros(len(y), int)
        pairs = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
        for fold, (_, held_out) in enumerate(pairs):
            folds[held_out] = fold
        once = np.array_equal(np.sort(np.concatenate([rows for _, rows in pairs])), range(len(y)))
        whole = all(len(training) + len(held_out) == len(y) for training, held_out in pairs)
        require(once and whole, "cv", "a division of the rows into folds", self.cv)
        together = groups is None or len(set(zip(groups, folds, strict=True))) == len(set(groups))
        require(together, "cv", "a splitter that keeps groups whole, such as GroupKFold", self.cv)
        return folds

    def _on_client(self, function: Any, calls: Iterable[tuple[Any, ...]]) -> list[Any]:
        return self.client.gather([self.client.submit(function, *c, pure=False) for c in calls])

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """The rows of each of the `groups` share a fold. Weights count in every fit and loss."""
        require_count("folds", self.folds, least=2)
        require_count("inner_folds", self.inner_folds, least=2)
        labels = validate_data(self, y=y)
        X = validate_data(self, self._accepted(X), skip_check_array=True)
        check_consistent_length(X, labels, sample_weight, groups)
        check_classification_targets(labels)
        weights, rows = None, np.arange(len(labels))
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, dtype=float)
            valid = weights.ndim == 1 and weights.min() >= 0 and weights.any()
            require(
                valid, "sample_weight", "a weight a row, none negative and not all zero", weights
            )
            rows = np.flatnonzero(weights)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        ids = None if groups is None else pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
        separable = len(rows if ids is None else set(ids[rows]))
        require(separable > 1, "the data", "more than one sample or group", separable)
        sample = EventSample(
            Outcomes(tuple(map(str, self.classes_)), False, tuple(range(len(self.classes_)))),
            codes,
            None,
            ids,
            self.folds,
            self.inner_folds,
            int(check_random_state(self.random_state).randint(2**31 - 1)),
            weights=weights,
            folds=None if self.cv is None else self._own_folds(X, codes, ids),
        )
        plan = Plan((), 0, sample, rows, self._library(weighted=weights is not None))
        run = starmap if self.client is None else self._on_client
        fitted, learners = fit_in_memory(plan, lambda _: X, run, keeps_folds=False)
        [stack], fits = fitted.stacks.values(), fitted.fits
        self.failures_ = {name: fit.error for name in fits for fit in fits[name] if fit.error}
        left = (each for name, each in self._named().items() if name not in self.failures_)
        if self.failures_ and all(isinstance(each, DummyClassifier) for each in left):
            raise ValueError(
                f"only a constant model could be fitted, since the others failed: {self.failures_}."
                " If X has text, encode it first, as with pandas.get_dummies or a OneHotEncoder."
            )
        for name, error in self.failures_.items():
            warnings.warn(f"the candidate {name} gets no weight: {error}", FitFailedWarning, 2)
        self.weights_ = {name: stack.weights.get(name, 0.0) for name in fits}
        self.cv_loss_ = {
            n: float(log_loss(p, stack.y, stack.counts)) for n, p in stack.out_of_fold.items()
        }
        self.estimators_ = {n: learners[fits[n][-1].learner] for n in fits if self.weights_[n]}
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (rows, classes)."""
        check_is_fitted(self)
        X = validate_data(self, self._accepted(X), skip_check_array=True, reset=False)
        parts = [
            self.weights_[name]
            * over_all_classes(model.predict_proba(X), model, len(self.classes_))
            for name, model in self.estimators_.items()
        ]
        return off_the_bounds(checked(np.sum(parts, axis=0)))

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
