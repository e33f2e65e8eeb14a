"""Creating a job's objects, following them, and removing them."""

import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from doe_dask.common.messages import STATUS_RECORD, InputError
from doe_dask.runtime.kubernetes.kubectl import Kubectl
from doe_dask.runtime.kubernetes.manifests import (
    LABEL,
    RESTARTS,
    ROLES,
    Submission,
    check_name,
    tls_secret,
)
from doe_dask.runtime.kubernetes.watcher import SUCCESS, ending

Object = dict[str, Any]
_POLL_SECONDS = 5
_UNANSWERED_POLLS = 120  # for which a follower outlasts a lost connection
_RECORD = re.compile(rf"{STATUS_RECORD} (\{{.*\}})\n")
_LAST_LINES = 5
_CAUSES = {
    "PodFailurePolicy": "The input has a mistake, so the runner was not restarted.",
    "DeadlineExceeded": "The deadline passed. Submit it again, perhaps with a longer --deadline.",
    "BackoffLimitExceeded": f"The runner was restarted {RESTARTS} times, and failed again.",
}


@dataclass(frozen=True)
class JobStatus:
    """How a submitted job stands. Printed, it gives that in words."""

    name: str
    state: str  # Pending, Running, Successful or Failed
    workers: int  # pods that are running
    problems: tuple[str, ...]  # why the job failed, and why pods wait or have ended
    progress: str = ""  # the step, how much of it is done, and the time that the job has left
    restarts: int = 0  # of the runner
    exit_status: int | None = None  # once it has ended: 0, 2 for a mistake in the input, or 1

    def __str__(self) -> str:
        summary = f"{self.name}: {self.state}, worker pods running: {self.workers}"
        summary += f", restarts of the runner: {self.restarts}" if self.restarts else ""
        return "\n".join(filter(None, [summary, self.progress, *self.problems]))


def printed(log: str) -> str:
    """A runner's log without the records that are meant for `status`."""
    return _RECORD.sub("", log)


def _role(pod: Object) -> str:
    return pod["metadata"]["labels"]["dask.org/component"]


def _is_running(pod: Object) -> bool:
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


def _pod_problems(pod: Object) -> Iterator[str]:
    status = pod["status"]
    reports = [status, *(c for c in status.get("conditions", []) if c["type"] == "PodScheduled")]
    for container in status.get("containerStatuses", []):
        reports += [*container["state"].values(), *container.get("lastState", {}).values()]
    for report in reports:
        if report.get("reason", "Completed") not in ("Completed", "Error"):
            yield f"{_role(pod)}: {report['reason']} {report.get('message', '')}".strip()
    if _role(pod) == "runner" and "deletionTimestamp" in pod["metadata"]:
        yield "runner: Terminating. Its successor starts when it is gone."


class SubmittedJob:
    """The objects of a job as they stood when they were read."""

    def __init__(self, name: str, kubectl: Kubectl) -> None:
        check_name(name)
        self.name, self._kubectl = name, kubectl
        found = kubectl.find("jobs,daskclusters,pods", f"--selector={LABEL}={name}")
        named = {(item["kind"], item["metadata"]["name"]): item for item in found}
        self.job: Object = named.get(("Job", f"{name}-runner"), {})
        self._cluster: Object = named.get(("DaskCluster", name), {})
        self._pods = [item for item in found if item["kind"] == "Pod"]
        self._pods.sort(key=lambda pod: pod["metadata"]["creationTimestamp"])

    def logs(self) -> dict[str, str]:
        """What each of the runner's pods has printed, the oldest first."""
        logs = {}
        for pod in self._pods:
            if _role(pod) == "runner" and pod["status"]["phase"] != "Pending":
                name = pod["metadata"]["name"]
                with suppress(InputError):  # it has gone since, or its node has
                    logs[name] = self._kubectl.run("logs", name, "--container=runner")
        return logs

    def _warnings(self, roles: list[str]) -> Iterator[str]:
        """The last for each role. A pod that a quota refuses leaves nothing but such an event."""
        if not roles:
            return
        since, latest = self.job["metadata"]["creationTimestamp"], {}
        events = self._kubectl.find("events", "--field-selector=type=Warning")
        for event in sorted(events, key=lambda event: event.get("lastTimestamp") or ""):
            pattern = rf"{self.name}-(?:default-)?({'|'.join(roles)})(-[a-z0-9]{{5,}})*"
            about = re.fullmatch(pattern, event["involvedObject"].get("name", ""))
            if about and (event.get("lastTimestamp") or "") >= since:
                # Each attempt has a new pod's name, which would make an old problem look new.
                message = re.sub(r'pods "[^"]*"', "its pod", event.get("message", ""))
                latest[about[1]] = f"{about[1]}: {event['reason']} {message}"
        yield from latest.values()

    def _obstacles(self, running: Counter[str]) -> Iterator[str]:
        wanted = dict.fromkeys(ROLES, 1)
        if self._cluster:
            wanted["worker"] = self._cluster["spec"]["worker"]["replicas"]
            if not self._cluster.get("status"):
                yield "cluster: the Dask operator has not yet taken it up."
        else:
            yield f"cluster: it is missing. Run `doe cancel {self.name}`, and submit again."
        yield from self._warnings([role for role in ROLES if running[role] < wanted[role]])

    def status(self, logs: dict[str, str]) -> JobStatus:
        running = Counter(_role(pod) for pod in self._pods if _is_running(pod))
        log, end = [*logs.values()][-1] if logs else "", ending(self.job)
        record = {k: v for line in _RECORD.findall(log) for k, v in json.loads(line).items()}
        failures = self.job["status"].get("failed", 0)
        still_there = f"Its cluster is still there. If it stays, run `doe cancel {self.name}`."
        left = (still_there,) if end and self._cluster else ()
        if end and end["type"] in SUCCESS:
            return JobStatus(self.name, "Successful", running["worker"], left, "", failures, 0)
        problems = [*left, *(problem for pod in self._pods for problem in _pod_problems(pod))]
        if end:
            state, code = "Failed", 2 if end["reason"] == "PodFailurePolicy" else 1
            problems.insert(0, _CAUSES.get(end["reason"], end["message"]))
            # A runner that was killed, or given a wrong option, has recorded no error.
            last_words = "\n".join(printed(log).splitlines()[-_LAST_LINES:])
            problems += filter(None, [record.get("error", last_words)])
            if "progress" not in record:
                problems += self._warnings(list(ROLES))
        else:
            state, code = "Running" if running["runner"] else "Pending", None
            problems += self._obstacles(running)
        progress = record.get("progress", "")
        restarts = max(failures - bool(end), 0)
        distinct = tuple(dict.fromkeys(problems))
        return JobStatus(self.name, state, running["worker"], distinct, progress, restarts, code)


def follow(name: str, kubectl: Kubectl) -> Iterator[str]:
    """The lines of one runner after another, and each new obstacle, until the job has ended."""
    shown: Counter[str] = Counter()
    told: set[str] = set()
    unanswered = 0
    while True:
        try:
            submitted = SubmittedJob(name, kubectl)
            if not submitted.job:
                return
            logs = submitted.logs()
            status, unanswered = submitted.status(logs), 0
        except InputError:
            unanswered += 1
            if unanswered > _UNANSWERED_POLLS:
                raise
        else:
            for pod, log in logs.items():
                unseen = log[shown[pod] : log.rfind("\n") + 1]
                shown[pod] += len(unseen)
                yield from printed(unseen).splitlines(keepends=True)
            if status.exit_status is not None:
                return
            yield from (f"{problem}\n" for problem in status.problems if problem not in told)
            told.update(status.problems)
        time.sleep(_POLL_SECONDS)


def remove(name: str, kubectl: Kubectl) -> None:
    """Returns when the pods are gone, so that the name and the run's folder are free."""
    # A worker group has no owner if its cluster was removed while the operator was making it.
    selector = f"--selector={LABEL}={name}"
    kubectl.run("delete", "jobs,daskworkergroups", selector, "--cascade=foreground")


def create(objects: list[Object], submission: Submission) -> None:
    """The runner's Job owns the rest, and the watcher's Job owns the cluster."""
    name, kubectl = submission.name, Kubectl(submission.namespace)
    earlier = SubmittedJob(name, kubectl).job
    if earlier and not ending(earlier):
        raise InputError(
            f"{name} is already running or pending. Wait for it, end it with "
            f"`doe cancel {name}`, or choose another --name."
        )
    for kind, needed in (("pvc", submission.volume), ("secret", submission.env_secret)):
        if needed:  # without it, the pods would wait until the deadline
            kubectl.run("get", kind, needed, "-o=name")
    if earlier:
        remove(name, kubectl)

    def owning(job: Object) -> Object:
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job["metadata"]["name"]}
        return owner | {"uid": kubectl.create(job), "blockOwnerDeletion": True}

    runner, *parts = objects
    owner = owning(runner)
    try:
        for part in (tls_secret(name), *parts):
            part["metadata"]["ownerReferences"] = [owner]
            if part["kind"] == "Job":
                owner = owning(part)
            else:
                kubectl.create(part)
    except BaseException:
        kubectl.run("delete", f"job/{name}-runner", "--cascade=foreground")
        raise
