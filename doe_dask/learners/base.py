"""What every algorithm shares, with the plain way to tune and to score a grid."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from doe_dask.common.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class StateGrid:
    """
    Cell (i, j) has feature f equal to `b[j, f]` where `from_b[f]`, and `a[i, f]` elsewhere. Only a
    learner that `takes_pair_columns` is given features `of_pair`, which are zero in both.
    """

    a: Floats  # (states on side A, features); zero in B's columns
    b: Floats  # (states on side B, features); zero in A's columns
    from_b: Bools  # (features,)
    of_pair: dict[int, Floats] = field(default_factory=dict)  # by feature: (states A, states B)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.a), len(self.b)

    def rows(self) -> Floats:
        """The cells as an ordinary feature matrix, A's index varying slowest."""
        cells = np.where(self.from_b, self.b[None, :, :], self.a[:, None, :])
        for feature, values in self.of_pair.items():
            cells[..., feature] = values
        return cells.reshape(len(self.a) * len(self.b), len(self.from_b))


Setting = dict[str, Any]


@dataclass(frozen=True)
class Price:
    """For one of `count`, at 1,400 rows and 13 features; see docs/maintainers/performance.md."""

    fit: float  # seconds
    grid: float  # microseconds to score a cell of a grid
    row: float  # and to score a row
    count: str = ""  # the setting that says how many trees or nets there are
    shared: tuple[str, ...] = ()  # settings whose values all come from one fit
    setup: float = 0.0  # further seconds for a fit, however few its rows
    growth: float = 1.0  # the power of the number of rows
    widening: float = 0.6  # and of features
    row_bytes: int = 6000  # memory for each row


class Learner(ClassifierMixin, BaseEstimator):
    """
    A classifier whose fitted attributes are all numbers or numeric arrays, so that it is stored
    without pickling. Subclasses see float64 features and class codes 0..K-1, each present, K >= 2.
    """

    summary: ClassVar[str] = "A scikit-learn classifier."  # for readers of the report
    price: ClassVar[Price] = Price(0.1, 10, 10)
    poor_score: ClassVar[bool] = False  # then scikit-learn's checks do not ask for accuracy
    max_rows: ClassVar[float] = inf
    # Whether it is flexible enough to learn one state's record from that state's capabilities.
    singles_out_states: ClassVar[bool] = True
    takes_pair_columns: ClassVar[bool] = False  # in a `StateGrid`, at the speed of a grid
    takes_end_years: ClassVar[bool] = False  # the year in which each event ended, as `ended`
    checks: ClassVar[dict[str, Callable[[str, Any], None]]] = {}  # by setting: see `with_settings`
    shares_year: ClassVar[bool] = False  # its fold fits score with the full fit's year curve

    def keeps_signs(self) -> bool:
        """Whether the higher of two classes always moves as the setting `signs` says."""
        return False

    def with_year_of(self, whole: "Learner") -> Self:
        """If it `shares_year`, a copy with the year's effect of `whole`, a fit to more events."""
        return self

    def check_params(self) -> None:
        """Raise ValueError for a setting that no data could make valid."""
        for name, check in self.checks.items():
            check(name, getattr(self, name))

    def _fit(self, X: Floats, y: Ints) -> None:
        raise NotImplementedError

    def _predict(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _predict_grid(self, grid: StateGrid) -> Floats:
        return self._predict(grid.rows()).reshape(*grid.shape, len(self.classes_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = self.poor_score
        return tags

    def _accepted(self) -> dict[str, Any]:
        finite = "allow-nan" if get_tags(self).input_tags.allow_nan else True
        return {"dtype": np.float64, "order": "C", "ensure_all_finite": finite}

    def fit(self, X: ArrayLike, y: ArrayLike, **about_rows: Ints) -> Self:
        self.check_params()
        features, labels = validate_data(self, X, y, **self._accepted())
        require(len(labels) <= self.max_rows, "the rows", f"at most {self.max_rows:,}", len(labels))
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) > 1:
            self._fit(features, codes, **about_rows)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Probabilities of shape (rows, classes)."""
        check_is_fitted(self)
        return self.predict_rows(validate_data(self, X, reset=False, **self._accepted()))

    def predict_rows(self, X: Floats) -> Floats:
        """`predict_proba` without its checks, which cost more than a few rows do."""
        return np.ones((len(X), 1)) if len(self.classes_) == 1 else self._predict(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_grid(self, grid: StateGrid) -> Floats:
        """`predict_proba` of every cell, of shape (states A, states B, classes)."""
        if len(self.classes_) == 1:
            return np.ones((*grid.shape, 1))
        return self._predict_grid(grid)

    def batch_key(self) -> Hashable:
        """Fits to the same columns and classes may share a `batch` if they have the same key."""
        return object()

    def batch(self, *others: Self) -> "Batch":
        return Batch(self)

    def variants(self, settings: Sequence[Setting]) -> list[Self]:
        """An unfitted, checked copy for each setting."""
        models = [clone(self).set_params(**setting) for setting in settings]
        for model in models:
            model.check_params()
        return models

    def tuning_predictions(
        self, X: Floats, y: Ints, settings: Sequence[Setting], folds: Ints
    ) -> Floats:
        """
        Held-out probabilities of shape (settings, rows, classes), used only to choose a setting.

        `y` holds codes 0..K-1, each present, and `folds` each row's fold. A class may be missing
        from a fold's training rows; it then gets probability zero.
        """
        return refitted_predictions(self, X, y, settings, folds)


class Batch:
    """Fits that predict together, one after another on the first axis. The plain way has one."""

    at_once = 10**9  # the most rows or cells that a call should be given

    def __init__(self, first: Learner) -> None:
        self.first = first

    def predict_rows(self, X: Floats) -> Floats:
        """`X` may lie in memory by row or by column."""
        return self.first.predict_rows(np.ascontiguousarray(X))[None]

    def predict_grid(self, grid: StateGrid) -> Floats:
        return self.first.predict_grid(grid)[None]


def refitted_predictions(
    learner: Learner, X: Any, y: Ints, settings: Sequence[Setting], folds: Ints, **about_rows: Any
) -> Floats:
    """The plain `tuning_predictions`: a fit for each setting and fold."""
    held_out = np.zeros((len(settings), len(y), y.max() + 1))
    for fold in np.unique(folds):
        test = folds == fold
        given = {name: values[~test] for name, values in about_rows.items()}
        for index, setting in enumerate(settings):
            model = clone(learner).set_params(**setting).fit(X[~test], y[~test], **given)
            held_out[index][np.ix_(test, model.classes_)] = model.predict_proba(X[test])
    return held_out


def require(holds: bool, name: str, allowed: str, given: object) -> None:
    """The one form of a learner's complaint about a setting."""
    if not holds:
        raise ValueError(f"{name} must be {allowed}, not {given!r}")


def require_count(name: str, given: object, least: int = 1) -> None:
    whole = isinstance(given, int | np.integer) and not isinstance(given, bool) and given >= least
    require(bool(whole), name, f"a whole number of at least {least}", given)


def require_positive(name: str, given: object) -> None:
    positive = isinstance(given, int | float | np.number) and 0 < given < np.inf
    require(bool(positive) and not isinstance(given, bool), name, "a number above 0", given)


def standardisation(X: Floats) -> tuple[Floats, Floats]:
    """Column means and n-1 standard deviations, as R has them; a constant column keeps scale 1."""
    return X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0, ddof=1), 1.0)
