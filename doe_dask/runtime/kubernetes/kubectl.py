"""Talking to Kubernetes through the user's own kubectl, with its context and its sign-in."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from doe_dask.errors import InputError


def _failure(complaint: str) -> InputError:
    if "daskjob" in complaint.lower() and "resource type" in complaint:
        return InputError("the cluster has no Dask operator; see docs/kubernetes.md.")
    return InputError(f"kubectl says: {complaint.strip()}")


@dataclass(frozen=True)
class Kubectl:
    namespace: str | None

    def _command(self, *arguments: str) -> list[str]:
        if not (program := shutil.which("kubectl")):
            raise InputError("this command needs kubectl, which is not on the PATH. Install it.")
        return [program, *([f"--namespace={self.namespace}"] if self.namespace else []), *arguments]

    def run(self, *arguments: str, given: str | None = None) -> str:
        command = self._command(*arguments)
        done = subprocess.run(command, input=given, capture_output=True, encoding="utf-8")
        if done.returncode:
            raise _failure(done.stderr)
        return done.stdout

    def lines(self, *arguments: str) -> Iterator[str]:
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(self._command(*arguments), encoding="utf-8", **pipes) as process:
            assert process.stdout and process.stderr
            try:
                yield from process.stdout
                if process.wait():
                    raise _failure(process.stderr.read())
            finally:
                process.kill()

    def find(self, kinds: str, selector: str) -> list[dict[str, Any]]:
        return json.loads(self.run("get", kinds, f"--selector={selector}", "-o=json"))["items"]

    def create(self, manifest: dict[str, Any]) -> str:
        """The new object's uid. `apply` would copy a Secret's content into an annotation."""
        return self.run("create", "-f=-", "-o=jsonpath={.metadata.uid}", given=json.dumps(manifest))
