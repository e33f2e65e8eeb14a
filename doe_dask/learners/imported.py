"""Any scikit-learn classifier as a candidate."""

import importlib
import inspect

from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, get_tags

from doe_dask.common.arrays import Floats, Ints
from doe_dask.learners.base import Learner
from doe_dask.learners.settings import with_settings


@with_settings
class Imported(Learner):
    """Wraps `estimator`. One that gives no probabilities is calibrated within its training rows."""

    estimator: BaseEstimator | None = None
    standardise: bool = False

    def check_params(self) -> None:
        if self.estimator is not None and hasattr(self.estimator, "_parameter_constraints"):
            self.estimator._validate_params()

    def _fit(self, X: Floats, y: Ints) -> None:
        model = clone(self.estimator)
        if not hasattr(model, "predict_proba"):
            model = CalibratedClassifierCV(model, ensemble=False)
        if self.standardise:
            model = make_pipeline(StandardScaler(), model)
        self.model_ = model.fit(X, y)

    def _predict(self, X: Floats) -> Floats:
        return self.model_.predict_proba(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        return tags


def import_classifier(path: str) -> type[BaseEstimator]:
    """The class at `package.module.Class`. Nothing but an estimator class is ever returned."""
    module, _, name = path.rpartition(".")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"cannot import '{path}' ({error}); install its package here and on every worker"
        ) from error
    if not (inspect.isclass(found) and issubclass(found, BaseEstimator)):
        raise ValueError(f"'{path}' is not a scikit-learn estimator class")
    return found


def require_classifier(estimator: BaseEstimator) -> None:
    if not is_classifier(estimator):
        raise ValueError(f"{type(estimator).__name__} is not a classifier")
