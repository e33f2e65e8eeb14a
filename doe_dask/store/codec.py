"""Results as NumPy archives: arrays, and JSON that says how they nest. Nothing is pickled."""

import io
import json
import threading
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from doe_dask.learners.base import Learner
from doe_dask.learners.imported import Imported
from doe_dask.learners.registry import algorithm_name, learner_class
from doe_dask.store.estimators import Trust, dump_imported, load_imported
from doe_dask.store.records import RECORDS, record_class, stored_fields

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
