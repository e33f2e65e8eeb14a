"""Creating a job's objects, reading their state, and removing them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from doe_dask.errors import InputError
from doe_dask.runtime.kubernetes.kubectl import Kubectl
from doe_dask.runtime.kubernetes.manifests import LABEL, tls_secret
from doe_dask.runtime.kubernetes.submission import Submission, check_name

_KINDS = "daskjobs,secrets,configmaps,networkpolicies"
_BY_RUNNER = {"Running": "Running", "Succeeded": "Successful", "Failed": "Failed"}


@dataclass(frozen=True)
class JobStatus:
    name: str
    state: str  # Pending, Running, Successful, Failed, or Lost: the runner's pod has vanished
    workers: int  # pods that are running
    problems: tuple[str, ...]  # why pods wait or have ended, in Kubernetes' words


def _role(pod: dict[str, Any]) -> str:
    return pod["metadata"]["labels"]["dask.org/component"]


def _problems(pod: dict[str, Any]) -> Iterator[str]:
    status = pod["status"]
    reports = [status, *(c for c in status.get("conditions", []) if c["type"] == "PodScheduled")]
    for container in status.get("containerStatuses", []):
        reports += container["state"].values()
    for report in reports:
        if report.get("reason", "Completed") != "Completed":
            yield f"{_role(pod)}: {report['reason']} {report.get('message', '')}".strip()


def find_status(name: str, kubectl: Kubectl) -> JobStatus | None:
    check_name(name)
    jobs = kubectl.find("daskjobs", f"{LABEL}={name}")
    if not jobs:
        return None
    pods = kubectl.find("pods", f"dask.org/cluster-name={name}")
    recorded = jobs[0].get("status", {}).get("jobStatus")
    runner = next((pod for pod in pods if _role(pod) == "job-runner"), None)
    if runner:
        state = _BY_RUNNER.get(runner["status"]["phase"], "Pending")
    elif recorded in ("Running", "ClusterCreated"):  # the operator never notices
        state = "Lost"
    else:
        state = recorded if recorded in ("Successful", "Failed") else "Pending"
    workers = sum(_role(pod) == "worker" and pod["status"]["phase"] == "Running" for pod in pods)
    problems = dict.fromkeys(problem for pod in pods for problem in _problems(pod))
    return JobStatus(name, state, workers, tuple(problems))


def remove(name: str, kubectl: Kubectl) -> None:
    """Returns when the pods are gone, so that the name and the run's folder are free."""
    kubectl.run("delete", _KINDS, f"--selector={LABEL}={name}", "--cascade=foreground")


def _require_present(submission: Submission, kubectl: Kubectl) -> None:
    """Without these, the pods would wait for ever."""
    for kind, name in (("pvc", submission.volume), ("secret", submission.env_secret)):
        if name:
            kubectl.run("get", kind, name, "-o=name")


def create(manifests: str, submission: Submission) -> None:
    name, kubectl = submission.name, Kubectl(submission.namespace)
    earlier = find_status(name, kubectl)
    if earlier and earlier.state in ("Pending", "Running"):
        raise InputError(
            f"{name} is already {earlier.state.lower()}. Wait for it, end it with "
            f"`doe cancel {name}`, or choose another --name."
        )
    _require_present(submission, kubectl)
    if earlier:
        remove(name, kubectl)
    job, *parts = yaml.safe_load_all(manifests)
    owner = {"apiVersion": job["apiVersion"], "kind": job["kind"], "name": name}
    owner["uid"] = kubectl.create(job)
    try:
        for part in (*parts, tls_secret(name)):  # no pod can start before the Secret is there
            part["metadata"]["ownerReferences"] = [owner]
            kubectl.create(part)
    except BaseException:
        remove(name, kubectl)
        raise
