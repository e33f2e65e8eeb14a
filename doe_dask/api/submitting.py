"""Handing a job to Kubernetes, and following it there."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from doe_dask.errors import InputError
from doe_dask.job.loading import load_job
from doe_dask.job.schema import Job
from doe_dask.runtime.kubernetes import lifecycle
from doe_dask.runtime.kubernetes.kubectl import Kubectl
from doe_dask.runtime.kubernetes.manifests import render
from doe_dask.runtime.kubernetes.submission import Submission, default_name


def submit_job(
    job: str | Path | Job,
    *,
    name: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    **options: Any,
) -> str:
    """
    Start the job as a DaskJob and return its name, or with `dry_run` return the manifests.

    `options` are those of `doe submit`: `out`, `data`, `volume`, `env_secret`, `image`,
    `namespace`, `workers`, `cpu`, `memory`, `command` and `replace`. Called again, it resumes.
    """
    resolved = load_job(job, overrides)
    submission = Submission(name=name or default_name(job), **options)
    manifests = render(resolved, submission)
    if dry_run:
        return manifests
    lifecycle.create(manifests, submission)
    return submission.name


def job_status(name: str, *, namespace: str | None = None) -> lifecycle.JobStatus:
    """The state of a submitted job, its running workers, and what holds any of its pods up."""
    status = lifecycle.find_status(name, Kubectl(namespace))
    if status is None:
        raise InputError(
            f"no job '{name}' was submitted in {namespace or 'the current namespace'}. "
            "`kubectl get daskjobs -A` lists those that were."
        )
    return status


def job_logs(name: str, *, namespace: str | None = None, follow: bool = False) -> Iterator[str]:
    """The lines that the job has printed; with `follow`, also those to come."""
    job_status(name, namespace=namespace)
    return Kubectl(namespace).lines("logs", f"{name}-runner", *(["--follow"] if follow else []))


def cancel_job(name: str, *, namespace: str | None = None) -> None:
    """Stop the job and remove it from Kubernetes. Its run folder stays."""
    job_status(name, namespace=namespace)
    lifecycle.remove(name, Kubectl(namespace))
