"""Handing a job to Kubernetes, and following it there."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from doe_dask.common.messages import InputError
from doe_dask.job.loading import load_job
from doe_dask.job.schema import Job
from doe_dask.runtime.kubernetes import lifecycle
from doe_dask.runtime.kubernetes.kubectl import Kubectl
from doe_dask.runtime.kubernetes.manifests import LABEL, Submission, default_name, render


def submit_job(
    job: str | Path | Job,
    *,
    name: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    **options: Any,
) -> str:
    """
    Start a job on Kubernetes, and return at once. Submitted again, a job resumes.

    Parameters
    ----------
    job : str, Path or Job
        The name of a built-in job, a TOML file or a job.
    name : str, optional
        What the job is called on the cluster; by default doe-JOB.
    overrides : mapping, optional
        Changes to the job, by dotted key.
    dry_run : bool
        Create nothing, and return the manifests.
    **options
        Those of `doe submit`: `out`, `data`, `volume`, `env_secret`, `image`, `namespace`,
        `workers`, `cpu`, `memory`, `command`, `replace`, `deadline` and `pod_patch`.
        `arguments` is a list of further options for the command.

    Returns
    -------
    str
        The job's name, or with `dry_run` its manifests as YAML.

    Examples
    --------
    >>> "kind: DaskCluster" in doe_dask.submit_job("demo", volume="doe", dry_run=True)
    True
    """
    resolved = load_job(job, overrides)
    submission = Submission(name=name or default_name(job), **options)
    objects = render(resolved, submission)
    if dry_run:
        note = "# `doe submit` also generates a Secret with this job's TLS key. It is never shown."
        return f"{note}\n{yaml.safe_dump_all(objects, sort_keys=False, allow_unicode=True)}"
    lifecycle.create(objects, submission)
    return submission.name


def _submitted(name: str, namespace: str | None) -> lifecycle.SubmittedJob:
    submitted = lifecycle.SubmittedJob(name, Kubectl(namespace))
    if not submitted.job:
        raise InputError(
            f"there is no job '{name}' in {namespace or 'the current namespace'}. "
            f"`kubectl get jobs,daskjobs -A -L {LABEL} -l {LABEL}` lists those that there are."
        )
    return submitted


def job_status(name: str, *, namespace: str | None = None) -> lifecycle.JobStatus:
    """
    Find how a submitted job stands.

    Parameters
    ----------
    name : str
        What `submit_job` returned.
    namespace : str, optional
        By default, that of kubectl's context.

    Returns
    -------
    JobStatus
        Its `state`, `progress`, running `workers`, `restarts`, `problems` and `exit_status`.

    Examples
    --------
    >>> doe_dask.job_status("doe-demo").state  # doctest: +SKIP
    'Running'
    """
    submitted = _submitted(name, namespace)
    return submitted.status(submitted.logs())


def job_logs(name: str, *, namespace: str | None = None, follow: bool = False) -> Iterator[str]:
    """
    Read what a submitted job has printed.

    Parameters
    ----------
    name, namespace
        As in `job_status`.
    follow : bool
        Go on until the job ends, through restarts, and also tell what holds its pods up.

    Returns
    -------
    iterator of str
        The lines, each with its line end.

    Examples
    --------
    >>> print(*doe_dask.job_logs("doe-demo", follow=True), sep="")  # doctest: +SKIP
    """
    submitted = _submitted(name, namespace)
    if follow:
        return lifecycle.follow(name, Kubectl(namespace))
    return iter(lifecycle.printed("".join(submitted.logs().values())).splitlines(keepends=True))


def cancel_job(name: str, *, namespace: str | None = None) -> None:
    """
    Stop a submitted job and remove it from Kubernetes. Its run folder stays.

    Parameters
    ----------
    name, namespace
        As in `job_status`.

    Examples
    --------
    >>> doe_dask.cancel_job("doe-demo")  # doctest: +SKIP
    """
    _submitted(name, namespace)
    lifecycle.remove(name, Kubectl(namespace))
