"""What the user asks of Kubernetes, checked, as the objects of the template in cluster/."""

import math
import posixpath
import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import tomli_w
import yaml

from doe_dask.common.messages import STATUS_RECORD, InputError, nearest, without_credentials
from doe_dask.data.tables.locations import is_url, split_choices
from doe_dask.job.loading import file_slots
from doe_dask.job.schema import Job
from doe_dask.runtime import dask_settings
from doe_dask.runtime.kubernetes.kubectl import Kubectl

VOLUME = "/mnt/volume"
COMMANDS = ("run", "evaluate", "importance", "forecast", "screen")
# The operator labels a worker NAME-default-worker-XXXXXXXXXX, and a label has 63 characters.
_NAME_LENGTH = 37
_LEAST_MEMORY = 2**29
_UNITS = {"M": 10**6, "G": 10**9, "Mi": 2**20, "Gi": 2**30}


def default_name(job: object) -> str:
    stem = Path(job).stem if isinstance(job, str | Path) else "job"
    return re.sub(r"[^a-z0-9]+", "-", f"doe-{stem}".lower())[:_NAME_LENGTH].rstrip("-")


def check_name(name: str) -> None:
    if len(name) > _NAME_LENGTH or not re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", name):
        raise InputError(
            f"'{name}' cannot name a job. Use at most {_NAME_LENGTH} lower-case letters, digits "
            "and hyphens, starting with a letter."
        )


def refuse_credentials(what: str, location: str) -> None:
    if without_credentials(location) != location:
        raise InputError(
            f"{what} has a password or a query in its URL, which would stand in the manifests. "
            "Put credentials in a Secret, and name it with --env-secret."
        )


@dataclass(frozen=True, kw_only=True)
class Submission:
    """`out` and `data` are URLs, or folders on the claim `volume`."""

    name: str
    out: str | None = None
    data: str | None = None
    volume: str | None = None
    env_secret: str | None = None  # a Secret whose keys become environment variables
    image: str = field(default_factory=lambda: f"doe-dask:{version('doe-dask')}")
    namespace: str | None = None  # by default, that of kubectl's context
    workers: int = 4  # pods
    cpu: int = 1  # worker processes in each pod
    memory: str = "4Gi"  # of each worker pod, and of the runner
    command: str = "run"
    arguments: Sequence[str] = ()  # further options of the command
    replace: bool = False
    deadline: float = 12  # hours from the submission
    pod_patch: str | Path | None = None  # a YAML file

    def __post_init__(self) -> None:
        check_name(self.name)
        for option, count in (("--workers", self.workers), ("--cpu", self.cpu)):
            if not isinstance(count, int) or count < 1:
                raise InputError(f"{option} must be a whole number, at least 1, not {count}.")
        size = re.fullmatch(r"(\d+(?:\.\d+)?)([MG]i?)", self.memory)
        if not size or float(size[1]) * _UNITS[size[2]] < _LEAST_MEMORY * self.cpu:
            raise InputError(
                f"--memory {self.memory}: write it like 4Gi, with at least 512Mi for each --cpu."
            )
        if not re.fullmatch(r"\S+", self.image):
            raise InputError(f"--image '{self.image}' is not the name of an image.")
        names = {"namespace": self.namespace, "volume": self.volume, "env-secret": self.env_secret}
        for option, name in names.items():
            if name is not None and not re.fullmatch(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?", name):
                raise InputError(f"--{option} '{name}' is not a name that Kubernetes allows.")
        if self.command not in COMMANDS:
            raise InputError(f"--command {self.command}: {nearest(self.command, COMMANDS)}")
        if not 0 < self.deadline < math.inf:
            raise InputError(f"--deadline must be a number of hours above 0, not {self.deadline}.")
        for word in self.arguments:
            refuse_credentials("an option after --", word)
            if (option := word.partition("=")[0]) in ("--out", "--data", "--cluster", "--workers"):
                raise InputError(f"{option} cannot follow --, since `doe submit` sets it.")

    def in_pods(self, option: str, location: str) -> str:
        """A location as the pods see it. Anything else would vanish with them."""
        if is_url(location) and not re.search(r"(^|::)(file|local|memory)://", location):
            refuse_credentials(option, location)
            return location
        path = posixpath.normpath(posixpath.join(VOLUME, location))
        if not self.volume or is_url(location) or not f"{path}/".startswith(f"{VOLUME}/"):
            raise InputError(
                f"the pods cannot reach {option} {without_credentials(location)}. Give a URL "
                "such as s3://bucket/folder, or --volume CLAIM and a folder within that volume."
            )
        return path


LABEL = "doe-dask/job"
ROLES = ("runner", "scheduler", "worker", "watcher")  # each is a kind of pod, and its container
RESTARTS = 6  # of the runner
_PACKAGE = Path(__file__).parents[2]
# The wheel carries the template inside the package; a checkout has it beside it.
_CLUSTER = _PACKAGE / "cluster" if (_PACKAGE / "cluster").is_dir() else _PACKAGE.parent / "cluster"
_JOB, _TLS, _PORT = "/mnt/job", "/mnt/tls", 8786
_CONFIG_MAP_BYTES = 2**20
_CERT, _KEY = "tls.crt", "tls.key"


def _bundle(job: Job) -> tuple[str, dict[str, bytes]]:
    """The resolved job as TOML, and its local files by their paths within the pod's folder."""
    document = job.model_dump(exclude_none=True)
    places: dict[Path, str] = {}
    for table, key in file_slots(document):
        file, choices = split_choices(table[key])
        path = Path(file)
        if is_url(table[key]):
            refuse_credentials(f"the job's '{key}'", table[key])
        elif path.is_absolute() and path.is_file():
            # A folder each, since a file's own name tells its format and its release.
            table[key] = f"{_JOB}/{places.setdefault(path, f'{len(places)}/{path.name}')}{choices}"
    try:
        text = tomli_w.dumps(document)
    except TypeError as error:
        raise InputError(f"the job holds a value that a job file cannot: {error}.") from None
    sizes = {path: path.stat().st_size for path in places}
    if sizes and len(text.encode()) + sum(sizes.values()) > _CONFIG_MAP_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"the job's local files come to more than the 1 MiB that can travel with it. Move "
            f"{largest} to the cluster's --data folder, and call it '{largest.name}' in the job."
        )
    return text, {place: path.read_bytes() for path, place in places.items()}


def _environment(address: str, patience: int) -> dict[str, str]:
    settings = {
        "scheduler-address": address,  # or the operator would give a tcp:// one
        "distributed.comm.require-encryption": True,
        "distributed.comm.timeouts.connect": f"{patience}s",
        "distributed.comm.tls.ca-file": f"{_TLS}/{_CERT}",
    }
    for role in ("client", "scheduler", "worker"):
        settings[f"distributed.comm.tls.{role}.cert"] = f"{_TLS}/{_CERT}"
        settings[f"distributed.comm.tls.{role}.key"] = f"{_TLS}/{_KEY}"
    return dask_settings.environment(settings)


def _commands(submission: Submission, address: str) -> dict[str, list[str]]:
    out = submission.in_pods("--out", submission.out or f"runs/{submission.name}")
    runner = ["doe", submission.command, f"{_JOB}/job.toml", "--cluster", address, "--out", out]
    if submission.data:
        runner += ["--data", submission.in_pods("--data", submission.data)]
    if submission.replace:
        runner.append("--replace")
    runner += submission.arguments
    listen = ["--protocol", "tls", "--host", "$(POD_IP)"]
    quiet = ["--no-dashboard", "--dashboard-address", dask_settings.HTTP_ADDRESS]
    size = ["--nworkers", str(submission.cpu), "--nthreads", "1"]
    return {
        "runner": [word.replace("$", "$$") for word in runner],  # Kubernetes expands $(NAME)
        "scheduler": ["dask", "scheduler", *listen, "--port", str(_PORT), *quiet],
        "worker": ["dask", "worker", address, *listen, *size, *dask_settings.WORKER_ARGUMENTS],
        "watcher": ["python", "-m", "doe_dask.runtime.kubernetes.watcher", submission.name],
    }


def _read_patch(path: str | Path) -> dict[str, Any]:
    try:
        patch = yaml.safe_load(Path(path).read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read --pod-patch {path}: {error}") from None
    if isinstance(patch, dict):
        patch = {"metadata": {}, "spec": {}} | patch
    match patch:
        case {"metadata": dict(), "spec": dict(spec)} if len(patch) == 2:
            containers = spec.get("containers") or []
        case _:
            raise InputError(
                f"--pod-patch {path} must hold part of a Pod, under 'spec' and 'metadata' and "
                "nothing else. docs/kubernetes.md has an example."
            )
    for container in containers:
        name = container.get("name") if isinstance(container, dict) else container
        if name not in ROLES or not isinstance(container, dict):
            raise InputError(
                f"--pod-patch {path}: each container needs the name of one of the job's, "
                f"not '{name}'. {nearest(str(name), ROLES)}"
            )
    return patch


def _apply_patch(patch: dict[str, Any], objects: list[dict[str, Any]]) -> None:
    runner, watcher = (made["spec"]["template"] for made in objects if made["kind"] == "Job")
    (cluster,) = (made["spec"] for made in objects if made["kind"] == "DaskCluster")
    pods = runner, cluster["scheduler"], cluster["worker"], watcher
    for role, pod in zip(ROLES, pods, strict=True):
        spec = dict(patch["spec"])
        spec["containers"] = [c for c in spec.get("containers") or [] if c["name"] == role]
        if role == "watcher":  # it needs its own account, and no access to the user's storage
            spec = {k: v for k, v in spec.items() if "serviceaccount" not in k.lower()}
        whole = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": pod["metadata"],
            "spec": pod["spec"],
        }
        merged = Kubectl(None).patched(whole, patch | {"spec": spec})
        pod.update(metadata=merged["metadata"], spec=merged["spec"])


def render(job: Job, submission: Submission) -> list[dict[str, Any]]:
    """The job's objects in the order of their creation. They hold no credential."""
    address = f"tls://{submission.name}-scheduler:{_PORT}"
    text, files = _bundle(job)
    keys = {path: f"file-{number}" for number, path in enumerate(files)}
    seconds = math.ceil(submission.deadline * 3600)
    # The scheduler's pod may wait for a quota, a node or an image. Only the deadline ends that.
    patience = {"runner": seconds, "scheduler": 60, "worker": 1800}
    environments = {role: _environment(address, wait) for role, wait in patience.items()}
    environments["runner"][STATUS_RECORD] = "1"
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_CLUSTER), undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    # YAML does not join the surrogate pairs that JSON's ASCII form would write.
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    rendered = templates.get_template("kubernetes.yaml.j2").render(
        vars(submission),
        labels={LABEL: submission.name},
        commands=_commands(submission, address),
        environments=environments,
        mounts={"tls": _TLS, "job": _JOB, "volume": VOLUME},
        port=_PORT,
        restarts=RESTARTS,
        seconds=seconds,
        job=text,
        files={keys[path]: b64encode(content).decode() for path, content in files.items()},
        items=[{"key": k, "path": path} for path, k in {"job.toml": "job.toml", **keys}.items()],
    )
    objects = list(yaml.safe_load_all(rendered))
    if submission.pod_patch:
        _apply_patch(_read_patch(submission.pod_patch), objects)
    return objects


def tls_secret(name: str) -> dict[str, Any]:
    """A new certificate, which is its own authority and which every part of the job presents."""
    from distributed import Security

    made = Security.temporary()
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/tls",
        "metadata": {"name": name, "labels": {LABEL: name}},
        "stringData": {_CERT: made.tls_worker_cert, _KEY: made.tls_worker_key},
    }
