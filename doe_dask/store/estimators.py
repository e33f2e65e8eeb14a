"""Storing a third-party estimator with skops, and loading it no further than it is trusted."""

import inspect
from collections.abc import Sequence
from functools import cache
from importlib.metadata import packages_distributions
from pkgutil import resolve_name
from typing import Literal, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from doe_dask.arrays import Floats
from doe_dask.errors import InputError
from doe_dask.learners.imported import Imported, import_classifier

Trust: TypeAlias = Sequence[str] | Literal[True]
_installed = cache(packages_distributions)


def _answers(learner: BaseEstimator) -> Floats:
    return learner.predict_proba(learner.probe_) if len(learner.classes_) > 1 else np.empty(0)


def dump_imported(learner: Imported) -> list[object]:
    """The class's path, the archive, and predictions by which a change in its code would show."""
    import skops.io

    kind = type(learner.estimator)
    archive = np.frombuffer(skops.io.dumps(vars(learner)), np.uint8)
    return [f"{kind.__module__}.{kind.__name__}", archive, _answers(learner)]


def _is_trusted(name: str, packages: set[str]) -> bool:
    if name in ("numpy.dtype", "collections.OrderedDict"):
        return True
    if name.partition(".")[0] not in packages:
        return False
    found = resolve_name(name)
    return inspect.isclass(found) and found.__module__.partition(".")[0] in packages


def load_imported(path: str, archive: np.ndarray, answers: Floats, *, trust: Trust) -> Imported:
    """Beyond what skops trusts, only classes of scikit-learn and of the estimator's package."""
    import skops.io

    package = path.partition(".")[0]
    if not (trust is True or package in trust or package == "sklearn" or package in _installed()):
        raise InputError(
            f"this run's model needs the code of '{path}', which is in no installed package. "
            f"If that code is yours, add --trust {package}."
        )
    try:
        packages = {"sklearn", import_classifier(path).__module__.partition(".")[0]}
    except ValueError as error:
        raise InputError(f"this run's model cannot be loaded: {error}") from error
    wanted = skops.io.get_untrusted_types(data=archive.tobytes())
    trusted = [name for name in wanted if _is_trusted(name, packages)]
    learner: BaseEstimator = Imported()
    vars(learner).update(skops.io.loads(archive.tobytes(), trusted=trusted))
    if not np.allclose(_answers(learner), answers, rtol=0, atol=1e-6):
        raise InputError(
            f"'{path}' no longer gives the predictions that it gave when it was fitted. "
            "Restore the version named in run.json, or run the job again."
        )
    return learner
