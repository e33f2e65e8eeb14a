"""What the user asks of Kubernetes, checked before anything is created."""

import math
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from doe_dask.data.tables.locations import is_url
from doe_dask.errors import InputError
from doe_dask.wording import nearest, without_credentials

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
