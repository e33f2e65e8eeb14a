"""Talking to Kubernetes through the user's own kubectl, with its context and its sign-in."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from typing import Any

from doe_dask.common.messages import InputError

_ANSWER_SECONDS = 600  # a deletion waits for the pods, and a sign-in for the user


def _failure(complaint: str) -> InputError:
    if "daskcluster" in complaint.lower() and "resource type" in complaint:
        return InputError("the cluster has no Dask operator; see docs/kubernetes.md.")
    return InputError(f"kubectl says: {complaint.strip()}")


@dataclass(frozen=True)
class Kubectl:
    namespace: str | None

    def run(self, *arguments: str, given: str | None = None) -> str:
        if not (program := shutil.which("kubectl")):
            raise InputError("this command needs kubectl, which is not on the PATH. Install it.")
        where = [f"--namespace={self.namespace}"] if self.namespace else []
        command = [program, *where, *arguments]
        try:
            done = subprocess.run(
                command, input=given, capture_output=True, encoding="utf-8", timeout=_ANSWER_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"kubectl gave no answer in {_ANSWER_SECONDS} seconds.") from None
        if done.returncode:
            raise _failure(done.stderr)
        return done.stdout

    def find(self, kinds: str, selection: str) -> list[dict[str, Any]]:
        return json.loads(self.run("get", kinds, selection, "-o=json"))["items"]

    def create(self, manifest: dict[str, Any]) -> str:
        """The new object's uid. `apply` would copy a Secret's content into an annotation."""
        return self.run("create", "-f=-", "-o=jsonpath={.metadata.uid}", given=json.dumps(manifest))

    def patched(self, manifest: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
        """A strategic merge, done on this machine."""
        options = "--local", "--type=strategic", f"--patch={json.dumps(patch, default=str)}"
        return json.loads(
            self.run("patch", *options, "-f=-", "-o=json", given=json.dumps(manifest))
        )
