"""The objects that make up a submitted job, from the template in cluster/."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2

from doe_dask.job.schema import Job
from doe_dask.runtime import own_cluster
from doe_dask.runtime.kubernetes.bundle import FOLDER, bundle
from doe_dask.runtime.kubernetes.submission import VOLUME, Submission

LABEL = "doe-dask/job"
_PACKAGE = Path(__file__).parents[2]
# The wheel carries the template inside the package; a checkout has it beside it.
_CLUSTER = _PACKAGE / "cluster" if (_PACKAGE / "cluster").is_dir() else _PACKAGE.parent / "cluster"
_TLS, _PORT = "/mnt/tls", 8786
_CERT, _KEY = "tls.crt", "tls.key"


def _environment(address: str) -> dict[str, str]:
    settings = {
        "scheduler-address": address,  # or the operator would give a tcp:// one
        "distributed.comm.require-encryption": True,
        # The scheduler's pod may wait for a node and an image, at the start or after an eviction.
        "distributed.comm.timeouts.connect": "30 minutes",
        "distributed.comm.tls.ca-file": f"{_TLS}/{_CERT}",
    }
    for role in ("client", "scheduler", "worker"):
        settings[f"distributed.comm.tls.{role}.cert"] = f"{_TLS}/{_CERT}"
        settings[f"distributed.comm.tls.{role}.key"] = f"{_TLS}/{_KEY}"
    return own_cluster.environment(settings)


def _commands(submission: Submission, address: str) -> dict[str, list[str]]:
    out = submission.in_pods("--out", submission.out or f"runs/{submission.name}")
    runner = ["doe", submission.command, f"{FOLDER}/job.toml", "--cluster", address, "--out", out]
    if submission.data:
        runner += ["--data", submission.in_pods("--data", submission.data)]
    if submission.replace:
        runner.append("--replace")
    listen = ["--protocol", "tls", "--host", "$(POD_IP)"]
    quiet = ["--no-dashboard", "--dashboard-address", own_cluster.HTTP_ADDRESS]
    size = ["--nworkers", str(submission.cpu), "--nthreads", "1"]
    return {
        "runner": [word.replace("$", "$$") for word in runner],  # Kubernetes expands $(NAME)
        "scheduler": ["dask", "scheduler", *listen, "--port", str(_PORT), *quiet],
        "worker": ["dask", "worker", address, *listen, *size, *own_cluster.WORKER_ARGUMENTS],
    }


def render(job: Job, submission: Submission) -> str:
    """YAML for the DaskJob, its NetworkPolicy and its ConfigMap. It holds no credential."""
    address = f"tls://{submission.name}-scheduler:{_PORT}"
    text, files = bundle(job)
    keys = {path: f"file-{number}" for number, path in enumerate(files)}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_CLUSTER), undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    # YAML does not join the surrogate pairs that JSON's ASCII form would write.
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    rendered = templates.get_template("kubernetes.yaml.j2").render(
        vars(submission),
        labels={LABEL: submission.name},
        commands=_commands(submission, address),
        environment=_environment(address),
        mounts={"tls": _TLS, "job": FOLDER, "volume": VOLUME},
        port=_PORT,
        job=text,
        files={keys[path]: b64encode(content).decode() for path, content in files.items()},
        items=[{"key": k, "path": path} for path, k in {"job.toml": "job.toml", **keys}.items()],
    )
    return rendered.lstrip()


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
