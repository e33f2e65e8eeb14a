"""What one comparison is, and the file that lists several."""

import posixpath
import tomllib
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from doe_dask.common.messages import InputError, nearest
from doe_dask.compare.regressions import ESTIMATORS
from doe_dask.data.tables.locations import display_name, is_url, read_bytes
from doe_dask.job import CodeSystem


class Specification(BaseModel):
    """The keys of a `[[study]]`, which are also the options of `compare_models`."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    table: str
    directed: bool
    cinc: str
    doe: str
    name: str = ""
    model: str = "logit"
    where: str | None = None
    cluster_by: str | None = None
    lag: int | list[int] = 0
    lead: int | list[int] = 0
    initiator_probability: float | str | None = None
    codes: CodeSystem | None = None
    ccode_a: str | None = None
    ccode_b: str | None = None
    year: str | None = None
    folds: int = Field(default=10, ge=2, le=1_000)
    repeats: int = Field(default=10, ge=1, le=1_000)
    seed: int = Field(default=0, ge=0)
    random_folds: bool = False  # the paper's, which split a cluster's rows
    draws: int | None = Field(default=None, ge=0)  # by default all that the run has
    against: str | None = None  # the score of the figure

    @field_validator("model")
    @classmethod
    def _known(cls, model: str) -> str:
        if model not in ESTIMATORS:
            raise ValueError(f"{model!r} is not one of {', '.join(ESTIMATORS)}")
        return model

    @property
    def title(self) -> str:
        return self.name or display_name(self.table)


def specify(keys: dict[str, Any], place: str = "") -> Specification:
    try:
        return Specification(**keys)
    except ValidationError as failure:
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        key, problem = str(error["loc"][0]), error["msg"].removeprefix("Value error, ") + "."
        if error["type"] == "extra_forbidden":
            problem = f"there is no such key. {nearest(key, Specification.model_fields)}"
        raise InputError(f"{place}{key}: {problem}") from None


def read_studies(location: str) -> list[Specification]:
    """Keys above the first `[[study]]` hold for all. Tables are found from the file's folder."""
    name = display_name(location)
    try:
        shared = tomllib.loads(read_bytes(location).decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{name} is not TOML in UTF-8: {error}.") from None
    listed = shared.pop("study", None)
    if not (listed and isinstance(listed, list) and all(isinstance(s, dict) for s in listed)):
        raise InputError(f"{name} lists no studies. Begin each with the line [[study]].")
    studies = [specify(shared | keys, f"{name}, study {n}, ") for n, keys in enumerate(listed, 1)]
    return [s.model_copy(update={"table": _beside(location, s.table)}) for s in studies]


def _beside(location: str, table: str) -> str:
    if is_url(table) or table.startswith("~") or PurePath(table).is_absolute():
        return table
    if is_url(location):
        return posixpath.join(posixpath.dirname(location), table)
    return str(PurePath(location).parent / table)
