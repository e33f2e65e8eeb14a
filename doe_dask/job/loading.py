"""From a name or a TOML file, and any overrides, to a validated job."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache, reduce
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from doe_dask.common.messages import InputError, nearest
from doe_dask.job import built_in_jobs, is_record
from doe_dask.job.schema import Candidates, Job

_NAMED_TABLES = ("candidates", "covariates", "features")
# A path with a single backslash that starts no \u00e9, under a key that names a file.
_WINDOWS_PATH = re.compile(
    r"^[^#\n]*\b(?:file|capabilities|disputes|participants|extends) *= *\[?"
    r'"((?:[^"\\\n]|\\\\)*\\(?![\\"]|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})[^"\n]*)"',
    re.MULTILINE,
)

Document = dict[str, Any]


def init_job(name: str, out: str | Path | None = None) -> Path:
    """
    Write a commented copy of a built-in job to edit. It overwrites nothing.

    Parameters
    ----------
    name : str
        The built-in job, such as "latest".
    out : str or Path, optional
        The file to write; by default NAME.toml.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> doe_dask.init_job("latest").name
    'latest.toml'
    """
    jobs = built_in_jobs()
    if name not in jobs:
        raise InputError(f"there is no built-in job '{name}'. {nearest(name, jobs)}")
    path = Path(out or f"{name}.toml")
    try:
        with path.open("xb") as file:
            file.write(jobs[name].read_bytes())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another --out.") from error
    return path


def parse_overrides(assignments: list[str]) -> dict[str, Any]:
    """`KEY=VALUE` pairs, where a value that is not TOML is taken as a string."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as --set folds=5.")
        try:
            overrides[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key.strip()] = text
    return overrides


def file_slots(document: Document) -> list[tuple[Document, str]]:
    """Each table and key of a job that names an input file."""
    covariates = document.get("covariates")
    tables = [
        document.get("events"),
        *(covariates.values() if isinstance(covariates, dict) else []),
    ]
    slots = [(document.get("data"), key) for key in ("capabilities", "disputes", "participants")]
    slots += [(table, "file") for table in tables]
    return [(t, key) for t, key in slots if isinstance(t, dict) and isinstance(t.get(key), str)]


def anchored(document: Document, folder: Path) -> Document:
    """Files found from `folder` get their full path; other names are left for the data folder."""
    for table, key in file_slots(document):
        name = table[key]  # which may end in choices, as book.xlsx#Data does
        for end in (at for at, letter in enumerate(f"{name}#") if letter == "#"):
            if (path := folder / Path(name[:end]).expanduser()).is_file():
                table[key] = f"{path.absolute()}{name[end:]}"
    return document


def ready_made_table(name: str) -> Document:
    """What `covariates.NAME = true` stands for. Most sources end before the capabilities do."""
    tables = tomllib.loads(files("doe_dask.job").joinpath("ready_made.toml").read_text("utf-8"))
    if name not in tables:
        raise InputError(
            f"covariates.{name} = true asks for a ready-made covariate, and there is none of that "
            f"name. {nearest(name, tables)}"
        )
    return {"ready_made": name, "carry_forward": True, **tables[name]}


def _with_ready_made(document: Document) -> Document:
    """The document with each ready-made table written out, so that its keys can be changed."""
    covariates = document.get("covariates")
    if isinstance(covariates, dict):
        named = [name for name, table in covariates.items() if table is True]
        document["covariates"] = covariates | {name: ready_made_table(name) for name in named}
    return document


def _merged(
    base: Document, changes: Document, at: tuple[str, ...] = (), whole: int = 3
) -> Document:
    """Tables merge key by key, but a candidate's grid, if given at depth `whole`, is replaced."""
    merged = dict(base)
    for key, value in changes.items():
        path = (*at, key)
        if value is False and len(path) == 2 and path[0] in _NAMED_TABLES and key not in base:
            raise InputError(f"{path[0]} has no '{key}' to leave out. {nearest(key, base)}")
        is_grid = path[::2] == ("candidates", "grid") and len(path) >= whole
        nested = isinstance(value, dict) and isinstance(base.get(key), dict) and not is_grid
        merged[key] = _merged(base[key], value, path, whole) if nested else value
    return merged


def _parsed(path: Path) -> Document:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a TOML file saved as UTF-8: {error}") from error
    # Looked for first, since "C:\temp\new.csv" is valid TOML, with a tab and a line break in it.
    if found := _WINDOWS_PATH.search(text):
        line = text.count("\n", 0, found.end()) + 1
        raise InputError(
            f"{path}, line {line}: between double quotes, TOML takes a backslash for the start of "
            f"a special character. Write the path between single quotes: '{found[1]}'"
        )
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    if not document:
        raise InputError(f"{path} is empty. Was it saved? `doe init latest` writes a job to edit.")
    return anchored(_with_ready_made(document), path.parent)


def _with_bases(name: str, folder: Path, seen: tuple[Path, ...] = ()) -> dict[Path, Document]:
    """The job's file, after all that it extends. A base that two of them share comes once."""
    jobs = built_in_jobs()
    path = jobs.get(name, folder / Path(name).expanduser()).resolve()
    if not path.is_file():
        raise InputError(
            f"'{name}' is neither a job file nor a built-in job. {nearest(name, jobs)}"
        )
    if is_record(name):
        raise InputError(f"{name} is the record of a run, which only `doe run` can replay.")
    if path in seen:
        raise InputError(f"{path} extends itself; take out its 'extends' line.")
    document, documents = _parsed(path), dict[Path, Document]()
    bases = document.pop("extends", [])
    for base in bases if isinstance(bases, list) else [bases]:
        documents |= _with_bases(str(base), path.parent, (*seen, path))
    return documents | {path: document}


def _read(name: str, folder: Path) -> Document:
    documents = list(_with_bases(name, folder).values())
    if "candidates" not in documents[0]:
        default = _read("latest", folder)
        documents.insert(0, {key: default.get(key, {}) for key in ("features", "candidates")})
    return reduce(_merged, documents)


def _keys_at(location: tuple[int | str, ...]) -> list[str]:
    """The keys allowed in the table that holds `location`."""
    model: Any = Job
    for part in location[:-1]:
        if part in model.model_fields:
            pending = [model.model_fields[part].annotation]
            while pending:
                kind = pending.pop()
                pending += get_args(kind)
                if isinstance(kind, type) and issubclass(kind, BaseModel):
                    model = kind
    return [*model.model_fields, *(["extends"] if model is Job else [])]


def _explain(problem: ErrorDetails) -> str:
    location = problem["loc"]
    key = ".".join(str(part) for part in location if part != "[key]")
    if problem["type"] == "extra_forbidden":
        return f"unknown key '{key}'. {nearest(str(location[-1]), _keys_at(location))}"
    if problem["type"] == "missing":
        return f"'{key}' is missing."
    if problem["type"] == "string_pattern_mismatch":
        return f"{key}: a name starts with a letter and holds only letters, digits and _."
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}, not {problem['input']!r}." if key else f"{message}."


@cache
def _default_library() -> dict[str, Candidates]:
    return Job.model_validate(_read("latest", Path.cwd())).candidates


def default_candidates(job: Job, *stages: str) -> list[str]:
    """Those of the job, in these stages, that are just as `latest` has them."""
    staged = {name: c for name, c in job.candidates.items() if c.stage in stages}
    return [name for name, c in staged.items() if c == _default_library().get(name)]


def _with_other_outcomes(candidates: Document) -> Document:
    """A loaded job that now gets events may need the library that it had no use for."""
    if any(declared["stage"] in ("all", "other") for declared in candidates.values()):
        return candidates
    others = {n: c.model_dump() for n, c in _default_library().items() if c.stage == "other"}
    return others | candidates


def load_job(job: str | Path | Job, overrides: Mapping[str, Any] | None = None) -> Job:
    """
    Read and validate a job, without reading its data.

    Parameters
    ----------
    job : str, Path or Job
        The name of a built-in job, a TOML file, or a job to change.
    overrides : mapping, optional
        Values by dotted key, as `--set` gives them.

    Returns
    -------
    Job
        The job, with every default filled in, and without candidates for outcomes that it lacks.

    Examples
    --------
    >>> doe_dask.load_job("latest", {"scoring.years": [1950, 2000]}).scoring.years
    [1950, 2000]
    """
    given = isinstance(job, Job)
    document = job.model_dump() if isinstance(job, Job) else _read(str(job), Path.cwd())
    if given and overrides and any(key.partition(".")[0] == "events" for key in overrides):
        document["candidates"] = _with_other_outcomes(document["candidates"])
    for key, value in (overrides or {}).items():
        for part in reversed(key.split(".")):
            value = {part: value}
        changes = anchored(_with_ready_made(value), Path.cwd())
        document = _merged(document, changes, whole=key.count(".") + 1)
    for name in _NAMED_TABLES:
        if isinstance(document.get(name), dict):
            document[name] = {k: v for k, v in document[name].items() if v is not False}
    try:
        loaded = Job.model_validate(document)
    except ValidationError as error:
        problems = "\n  ".join(dict.fromkeys(_explain(problem) for problem in error.errors()))
        raise InputError(f"{'the job' if given else job}: {problems}") from None
    # A table of events says only when it is read which of the two libraries it needs.
    return loaded if loaded.events else loaded.without(default_candidates(loaded, "other"))
