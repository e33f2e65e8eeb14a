"""Names for content, and seeds for names."""

import dataclasses
import hashlib
import json

import numpy as np
from pydantic import BaseModel


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.shape, sha256(value.tobytes())]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, BaseModel):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"cannot take the digest of a {type(value).__name__}")


def digest(*values: object) -> str:
    """A name that is the same in every process and changes whenever any of the values does."""
    return sha256(json.dumps(values, default=_plain, sort_keys=True).encode())[:32]


def derive_seed(*name: object) -> int:
    """A seed that depends on a task's name alone, never on data or on the order of work."""
    return int(digest(*name), 16) % 2**31
