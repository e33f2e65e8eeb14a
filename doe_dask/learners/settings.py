"""A learner's settings: how they are declared and checked, and how several are tried at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from math import inf
from numbers import Real
from typing import Annotated, Any, TypeVar, dataclass_transform

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.learners.base import Learner, Setting, require, require_count, require_positive

L = TypeVar("L", bound=Learner)


def _require_count_or_none(name: str, given: Any, least: int = 1) -> None:
    if given is not None:
        require_count(name, given, least)


def _require_not_negative(name: str, given: Any) -> None:
    valid = isinstance(given, Real) and 0 <= float(given) < inf
    require(valid, name, "a number of at least 0", given)


def _require_fraction(name: str, given: Any) -> None:
    valid = isinstance(given, Real) and 0 < float(given) <= 1
    require(valid, name, "a number above 0 and at most 1", given)


def _require_flag(name: str, given: Any) -> None:
    require(isinstance(given, bool | np.bool_), name, "true or false", given)


Count = Annotated[int, require_count]
OptionalCount = Annotated[int | None, _require_count_or_none]
Seed = Annotated[int | None, lambda name, given: _require_count_or_none(name, given, least=0)]
Positive = Annotated[float, require_positive]
NotNegative = Annotated[float, _require_not_negative]
Fraction = Annotated[float, _require_fraction]
Flag = Annotated[bool, _require_flag]


@dataclass_transform(eq_default=False)
def with_settings(kind: type[L]) -> type[L]:
    """The annotated attributes become the constructor's arguments, checked as their types say."""
    made: Any = dataclass(eq=False, repr=False)(kind)
    checked = [field for field in fields(made) if hasattr(field.type, "__metadata__")]
    kind.checks = {field.name: vars(field.type)["__metadata__"][0] for field in checked}
    # Dask and `digest` know a data class by its fields, and would overlook what it has learned.
    del made.__dataclass_fields__
    return kind


def group_settings(
    model: L, settings: Sequence[Setting], free: Sequence[str]
) -> list[dict[int, L]]:
    """Checked models by their place in `settings`, grouped if they differ only in `free`."""
    groups: dict[tuple[Any, ...], dict[int, L]] = {}
    for index, variant in enumerate(model.variants(settings)):
        key = tuple(value for name, value in variant.get_params().items() if name not in free)
        groups.setdefault(key, {})[index] = variant
    return list(groups.values())


def fold_by_fold(
    predict: Callable[[Floats, Ints, Floats], Any], count: int, X: Floats, y: Ints, folds: Ints
) -> Floats:
    """
    The `tuning_predictions` of `count` settings that share their work. `predict(X, y, held_out)`
    is given what `_fit` is, and the held-out rows, and gives their probabilities by setting.
    """
    held_out = np.zeros((count, len(y), y.max() + 1))
    for fold in np.unique(folds):
        test = folds == fold
        classes, codes = np.unique(y[~test], return_inverse=True)
        shares = predict(X[~test], codes, X[test]) if len(classes) > 1 else 1.0
        held_out[np.ix_(np.arange(count), test, classes)] = shares
    return held_out
