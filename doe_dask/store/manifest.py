"""run.json: what was run, on what, and which parts of it are finished."""

import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

import doe_dask
from doe_dask.data.study import Outcomes, Source, Study
from doe_dask.digest import digest, sha256
from doe_dask.errors import InputError
from doe_dask.job.loading import file_slots
from doe_dask.job.schema import Job
from doe_dask.learners.imported import code_version, import_classifier
from doe_dask.store import format_1
from doe_dask.store.columns import ScoreColumn, value_columns
from doe_dask.store.layout import FORMAT_VERSION
from doe_dask.wording import without_credentials

_PLUMBING = ("doe-dask", "dask", "distributed", "pandas", "pyarrow", "zarr")
METHOD_CITATION = (
    "Carroll, Robert J. and Brenton Kenkel. 2019. Prediction, Proxies, and Power. "
    "American Journal of Political Science 63(3): 577-593."
)


@cache
def code_fingerprint() -> str:
    """The package's source, hashed: two installs from git can share a version number."""
    files = sorted(Path(doe_dask.__file__).parent.rglob("*.py"))
    return digest([sha256(path.read_bytes().replace(b"\r", b"")) for path in files])


@cache
def numeric_libraries() -> dict[str, str]:
    """The versions of the libraries that can change a number."""
    import xgboost  # two distributions provide it

    versions = {name: version(name) for name in ("numba", "numpy", "scikit-learn", "scipy")}
    return {**versions, "xgboost": xgboost.__version__}


class Stage(BaseModel):
    """Reused tasks count in `cpu_seconds` at what they once cost, and not in `wall_seconds`."""

    tasks: int = 0
    reused: int = 0
    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    status: Literal["running", "complete"] = "running"
    simulated: bool
    job: dict[str, Any]
    inputs: list[Source]
    outcomes: Outcomes
    columns: list[ScoreColumn] = Field(  # of the scores, after the keys
        default_factory=lambda fields: value_columns(fields["outcomes"])
    )
    left_out: dict[str, int]
    code: str
    versions: dict[str, str]
    against: dict[str, Any] | None = None  # the other job of the evaluation, and its inputs
    scores_id: str = ""
    archived: bool = False  # the scores alone, as `doe archive` packs them
    stages: dict[str, Stage] = {}
    # "scores", "evaluation", ...: the hash of the part's list of files, or None until it is whole.
    parts: dict[str, str | None] = {}

    @classmethod
    def describe(cls, job: Job, study: Study) -> Self:
        document = job.model_dump(mode="json", exclude={"data"} if job.simulation else None)
        document.setdefault("data", {"years": job.data.years})
        document["scoring"]["years"] = list(study.scoring_years)
        for table, key in file_slots(document):
            table[key] = without_credentials(table[key])
        paths = (each.algorithm for each in job.candidates.values() if "." in each.algorithm)
        imported = {path: code_version(import_classifier(path)) for path in paths}
        plumbing = {name: version(name) for name in _PLUMBING}
        return cls(
            simulated=study.simulated,
            job=document,
            inputs=list(study.sources),
            outcomes=study.outcomes,
            columns=value_columns(study.outcomes, with_errors=job.scoring.draws > 0),
            left_out=study.left_out,
            code=code_fingerprint(),
            versions={"python": python_version(), **plumbing, **numeric_libraries(), **imported},
        )

    @classmethod
    def parse(cls, content: bytes, where: str) -> Self | None:
        """None if this is not the manifest of a run."""
        try:
            format_version = _Header.model_validate_json(content).format_version
            if format_version > FORMAT_VERSION:
                raise InputError(
                    f"{where} has format {format_version}, and this doe-dask reads up to "
                    f"{FORMAT_VERSION}. Upgrade doe-dask."
                )
            document = json.loads(content)
            if format_version == 1:
                format_1.complete_manifest(document)
            return cls.model_validate(document)
        except (ValidationError, KeyError, TypeError):
            return None

    @property
    def citations(self) -> list[str]:
        return citations(self.inputs)


class _Header(BaseModel):
    format_version: int


def citations(sources: list[Source] | tuple[Source, ...]) -> list[str]:
    return list(dict.fromkeys([METHOD_CITATION, *(s.citation for s in sources if s.citation)]))
