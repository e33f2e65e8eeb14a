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

from doe_dask.common.messages import InputError, RunError
from doe_dask.learners.base import Learner
from doe_dask.learners.imported import Imported, import_classifier
from doe_dask.learners.registry import (
    ALGORITHMS,
    IMPORTED,
    Algorithm,
    algorithm_name,
    learner_class,
)
from doe_dask.store.records import RECORDS, record_class, stored_fields

Trust: TypeAlias = Sequence[str] | Literal[True]
_installed = cache(packages_distributions)
# NumPy reads headers with Python's parser, which before 3.11.8 can fail in two threads at once.
_ONE_READER = threading.Lock()


def _stored(learner: Learner, declared: Algorithm) -> dict[str, Any]:
    if extra := [name for name in vars(learner) if name[0] != "_" and name not in declared.stored]:
        raise RunError(f"learners/registry.py does not declare {extra[0]} of {declared.path}")
    # One that saw a single class has fitted nothing.
    return {name: getattr(learner, name) for name in declared.stored if hasattr(learner, name)}


def _restored(kind: type[Learner], declared: Algorithm, stored: Mapping[str, Any]) -> Learner:
    if unknown := [name for name in stored if name not in declared.stored]:
        raise InputError(
            f"this run's {kind.__name__} has '{unknown[0]}', which this doe-dask does not know. "
            "Use the version that is named in its run.json."
        )
    learner = kind()
    for name, value in {**declared.added, **stored}.items():
        setattr(learner, name, value)
    return learner


def _dump_imported(learner: Imported) -> list[object]:
    import skops.io

    kind = type(learner.estimator)
    archive = np.frombuffer(skops.io.dumps(_stored(learner, IMPORTED)), np.uint8)
    return [f"{kind.__module__}.{kind.__name__}", archive]


def _is_trusted(name: str, packages: set[str]) -> bool:
    if name in ("numpy.dtype", "collections.OrderedDict"):
        return True
    if name.partition(".")[0] not in packages:
        return False
    found = resolve_name(name)
    return inspect.isclass(found) and found.__module__.partition(".")[0] in packages


def _load_imported(path: str, archive: np.ndarray, trust: Trust) -> Learner:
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
    with _ONE_READER:
        stored = skops.io.loads(archive.tobytes(), trusted=trusted)
    stored.pop("probe_", None)  # formats 1 and 2 kept some rows here, and their predictions
    return _restored(Imported, IMPORTED, stored)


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
        return {"imported": _encode(_dump_imported(value), arrays)}
    if isinstance(value, Learner):
        name = algorithm_name(value)
        return {"learner": name, "fields": fields(_stored(value, ALGORITHMS[name]))}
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
        case {"imported": [path, archive, *_]}:
            return _load_imported(path, _decode(archive, arrays, trust), trust)
        case {"learner": name, "fields": items}:
            return _restored(learner_class(name), ALGORITHMS[name], fields(items))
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
