"""run.json: what was run, on what, and which parts of it are finished."""

import json
from collections.abc import Collection, Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from platform import python_version
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, PlainSerializer, ValidationError

from doe_dask.common.messages import InputError, RunError, without_credentials
from doe_dask.common.source import foreign_digest, package_digest
from doe_dask.data.study import Outcomes, Source, Study
from doe_dask.ensemble.questions import is_dispute
from doe_dask.job.loading import file_slots
from doe_dask.job.schema import Job
from doe_dask.store import format_1
from doe_dask.store.columns import ScoreColumn, value_columns
from doe_dask.store.files import Store
from doe_dask.store.layout import FORMAT_VERSION, MANIFEST

SCORES = "scores"  # the main part of a run
EFFORT = ("folds", "inner_folds", "imputations")
_PLUMBING = ("dask", "distributed", "pyarrow", "zarr")  # carry numbers, but compute none
METHOD_CITATION = (
    "Carroll, Robert J. and Brenton Kenkel. 2019. Prediction, Proxies, and Power. "
    "American Journal of Political Science 63(3): 577-593."
)


def code_fingerprint() -> str:
    """The package's source, hashed: two installs from git can share a version number."""
    return package_digest()


def require_code(clients: str) -> None:
    """On a worker, given the client's fingerprint."""
    if code_fingerprint() != clients:
        raise RunError("it has another version of doe-dask; install the client's on every worker")


@cache
def numeric_libraries() -> dict[str, str]:
    """The versions of the libraries that can change a number."""
    versions = {name: version(name) for name in ("numba", "numpy", "scikit-learn", "scipy")}
    try:  # without importing it, which fails on a Mac that lacks OpenMP
        return {**versions, "xgboost": version("xgboost-cpu")}
    except PackageNotFoundError:
        return {**versions, "xgboost": version("xgboost")}


class Stage(BaseModel):
    """Reused tasks count in `cpu_seconds` at what they once cost, and not in `wall_seconds`."""

    tasks: int = 0
    reused: int = 0
    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0


class Origin(BaseModel):
    """What the parts of one folder may differ in: an evaluation can use fewer folds."""

    folds: int
    inner_folds: int
    imputations: int
    code: str
    versions: dict[str, str]
    inputs: list[Source] = []  # files that this part alone has read

    @property
    def software(self) -> dict[str, str]:
        """What can change a number. A patch release of Python cannot."""
        libraries = {name: v for name, v in self.versions.items() if name not in _PLUMBING}
        return libraries | {
            "python": ".".join(libraries.get("python", "").split(".")[:2]),
            "doe-dask": f"{self.versions.get('doe-dask')} (source {self.code[:8]})",
        }


def _without_unread_files(job: Job) -> dict[str, Any]:
    """A simulated job has the default file names, but never opens them."""
    unread = {"capabilities", "disputes", "participants"} if job.simulation else set()
    return job.model_dump(mode="json", exclude={"data": unread})


RecordedJob = Annotated[Job, PlainSerializer(_without_unread_files)]


class OtherJob(BaseModel):
    """What an evaluation was set against."""

    job: RecordedJob
    inputs: list[Source]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    status: Literal["running", "complete"] = "running"
    simulated: bool
    job: RecordedJob
    inputs: list[Source]
    outcomes: Outcomes
    columns: list[ScoreColumn] = Field(  # of the scores, after the keys
        default_factory=lambda fields: value_columns(fields["outcomes"])
    )
    left_out: dict[str, int]
    code: str
    versions: dict[str, str]
    shared_year_curve: bool = False  # held-out scores have it from a fit to all the events
    against: OtherJob | None = None
    scores_id: str = ""
    archived: bool = False  # the scores alone, as `doe archive` packs them
    stages: dict[str, Stage] = {}  # those of a part other than the scores are named "PART: stage"
    # "scores", "evaluation", ...: the hash of the part's list of files, or None until it is whole.
    parts: dict[str, str | None] = {}
    origins: dict[str, Origin] = {}

    @classmethod
    def describe(cls, job: Job, study: Study) -> Self:
        # Not above, so that reading a run does not wait for scikit-learn.
        from doe_dask.learners.imported import import_classifier
        from doe_dask.learners.registry import learner_class

        document = job.model_dump(mode="json")
        document["scoring"]["years"] = [int(year) for year in study.scoring_years]
        for table, key in file_slots(document):
            table[key] = without_credentials(table[key])
        algorithms = {candidates.algorithm for candidates in job.candidates.values()}
        paths = sorted(algorithm for algorithm in algorithms if "." in algorithm)
        imported = {path: foreign_digest(import_classifier(path)) for path in paths}
        others = {name: version(name) for name in ("doe-dask", "pandas", *_PLUMBING)}
        shares = any(learner_class(name).shares_year for name in algorithms - set(paths))
        return cls(
            simulated=study.simulated,
            job=Job.model_validate(document),
            inputs=list(study.sources),
            outcomes=study.outcomes,
            columns=value_columns(study.outcomes, with_errors=job.scoring.draws > 0),
            left_out=study.left_out,
            shared_year_curve=shares and job.seen == "other_pairs",
            code=code_fingerprint(),
            versions={"python": python_version(), **others, **numeric_libraries(), **imported},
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
            manifest = cls.model_validate(document)
        except (ValidationError, KeyError, TypeError):
            return None
        # Format 2 also listed the candidates that were not fitted.
        disputes = is_dispute(manifest.outcomes)
        manifest.job = manifest.job.without(manifest.job.idle(disputes=disputes))
        if other := manifest.against:
            other.job = other.job.without(other.job.idle(disputes=disputes))
        return manifest

    def save(self, store: Store) -> None:
        store.write(MANIFEST, self.model_dump_json(indent=2).encode())

    def origin(self, part: str) -> Origin:
        effort = {key: getattr(self.job, key) for key in EFFORT}
        return self.origins.get(part) or Origin(**effort, code=self.code, versions=self.versions)

    def add_stages(self, part: str, stages: Mapping[str, Stage]) -> None:
        prefix = "" if part == SCORES else f"{part}: "
        self.stages |= {prefix + name: stage for name, stage in stages.items()}

    def stages_of(self, parts: Collection[str]) -> dict[str, Stage]:
        return {
            name: stage
            for name, stage in self.stages.items()
            if (name.partition(": ")[0] if ": " in name else SCORES) in parts
        }

    def without(self, part: str) -> Self:
        """The same job, with that part to be made again."""
        return self.model_copy(update={"parts": self.parts | {part: None}, "status": "running"})

    @property
    def hold_out_notice(self) -> str:
        """One sentence on whether a pair's scores know the outcomes of its own events."""
        if self.job.seen == "past":
            return "Past only: each year's scores come from events that had ended before that year."
        if self.shared_year_curve:
            return (
                "Held out: a pair's own events reach its scores only through one smooth curve of "
                "the year, which all pairs share."
            )
        if self.job.seen == "other_pairs":
            return (
                "Held out: each pair's scores come from models that saw none of that pair's events."
            )
        return (
            "NOT held out: the models saw each pair's own events, so its scores partly contain "
            "their outcomes."
        )

    @property
    def all_inputs(self) -> list[Source]:
        return [*self.inputs, *(s for part in self.parts for s in self.origin(part).inputs)]

    @property
    def citations(self) -> list[str]:
        return citations(self.all_inputs)


class _Header(BaseModel):
    format_version: int


def citations(sources: list[Source] | tuple[Source, ...]) -> list[str]:
    works = (work.strip() for source in sources for work in source.citation.splitlines())
    return list(dict.fromkeys([METHOD_CITATION, *filter(None, works)]))
