"""The objects that make up a submitted job, from the template in cluster/."""

import math
from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2
import tomli_w
import yaml

from doe_dask.data.tables.locations import is_url
from doe_dask.errors import InputError
from doe_dask.job.loading import file_slots
from doe_dask.job.schema import Job
from doe_dask.runtime import dask_settings
from doe_dask.runtime.kubernetes.kubectl import Kubectl
from doe_dask.runtime.kubernetes.submission import VOLUME, Submission, refuse_credentials
from doe_dask.wording import nearest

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
        path = Path(table[key])
        if is_url(table[key]):
            refuse_credentials(f"the job's '{key}'", table[key])
        elif path.is_absolute() and path.is_file():
            # A folder each, since a file's own name tells its format and its release.
            table[key] = f"{_JOB}/{places.setdefault(path, f'{len(places)}/{path.name}')}"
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
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_CLUSTER), undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    # YAML does not join the surrogate pairs that JSON's ASCII form would write.
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    rendered = templates.get_template("kubernetes.yaml.j2").render(
        vars(submission),
        labels={LABEL: submission.name},
        commands=_commands(submission, address),
        environments={role: _environment(address, wait) for role, wait in patience.items()},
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
