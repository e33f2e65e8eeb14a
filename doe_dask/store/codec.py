"""Results as NumPy archives: arrays, and JSON that says how they nest. Nothing is pickled."""

import inspect
import io
import json
import threading
import zipfile
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import packages_distributions
from pkgutil import resolve_name
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import InputError
from doe_dask.learners.base import Learner
from doe_dask.learners.imported import Imported, import_classifier
from doe_dask.learners.registry import algorithm_name, learner_class
from doe_dask.store.records import RECORDS, record_class, stored_fields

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


# NumPy reads headers with Python's parser, which before 3.11.8 can fail in two threads at once.
_ONE_READER = threading.Lock()


class DamagedError(ValueError):
    """Bytes that are not a whole archive."""


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    def fields(items: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _encode(item, arrays) for name, item in items.items()}

    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": fields(value)}
    if type(value).__name__ in RECORDS:
        return {"record": type(value).__name__, "fields": fields(stored_fields(value))}
    if isinstance(value, Imported):
        return {"imported": _encode(dump_imported(value), arrays)}
    if isinstance(value, Learner):
        return {"learner": algorithm_name(value), "fields": fields(vars(value))}
    return value


def _decode(tree: Any, arrays: Any, trust: Trust) -> Any:
    def fields(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _decode(item, arrays, trust) for name, item in items.items()}

    match tree:
        case list():
            return [_decode(item, arrays, trust) for item in tree]
        case {"array": index}:
            return arrays[f"arr_{index}"]
        case {"tuple": items}:
            return tuple(_decode(items, arrays, trust))
        case {"dict": items}:
            return fields(items)
        case {"record": name, "fields": items}:
            return record_class(name)(**fields(items))
        case {"imported": parts}:
            return load_imported(*_decode(parts, arrays, trust), trust=trust)
        case {"learner": name, "fields": items}:
            learner: BaseEstimator = learner_class(name)()
            vars(learner).update(fields(items))
            return learner
    return tree


def pack(value: Any) -> bytes:
    arrays: list[np.ndarray] = []
    tree = np.frombuffer(json.dumps(_encode(value, arrays)).encode(), np.uint8)
    buffer = io.BytesIO()
    np.savez(buffer, *arrays, tree=tree, allow_pickle=False)
    return buffer.getvalue()


def unpack(content: bytes, trust: Trust = ()) -> Any:
    """`trust` names modules, beyond the installed packages, that an estimator may come from."""
    try:
        with _ONE_READER, np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = dict(archive)  # reading a member checks its CRC
        tree = json.loads(arrays["tree"].tobytes())
    except (zipfile.BadZipFile, EOFError, KeyError, OSError, RuntimeError, ValueError) as error:
        raise DamagedError(str(error)) from error
    return _decode(tree, arrays, trust)
