"""
The program of a small pod that removes a job's Dask cluster when the runner's Job has ended.

The runner cannot do so itself: it may be killed, run out of memory or meet its deadline.

    python -m doe_dask.runtime.kubernetes.watcher NAME
"""

import json
import os
import ssl
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_POLL_SECONDS = 3
# The first of each pair comes at once. The second waits for the pods, even on a dead node.
SUCCESS, FAILURE = ("SuccessCriteriaMet", "Complete"), ("FailureTarget", "Failed")


def ending(job: dict[str, Any]) -> dict[str, str] | None:
    """The condition that says how a batch Job has ended, if it has."""
    conditions = job["status"].get("conditions", [])
    ended = (c for c in conditions if c["type"] in SUCCESS + FAILURE and c["status"] == "True")
    return next(ended, None)


def _request(method: str, group: str, resource: str) -> Any:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    namespace, token = ((_ACCOUNT / name).read_text() for name in ("namespace", "token"))
    request = urllib.request.Request(
        f"{server}/apis/{group}/v1/namespaces/{namespace}/{resource}",
        headers={"Authorization": f"Bearer {token}"},
        method=method,
    )
    trust = ssl.create_default_context(cafile=_ACCOUNT / "ca.crt")
    direct = urllib.request.ProxyHandler({})  # a site's HTTPS_PROXY is for downloads
    opener = urllib.request.build_opener(direct, urllib.request.HTTPSHandler(context=trust))
    with opener.open(request, timeout=30) as response:
        return json.load(response)


def watch(name: str) -> None:
    """It outlasts every error, since the cluster is also removed when this pod's Job ends."""
    while True:
        ended = None
        try:
            if ended := ending(_request("GET", "batch", f"jobs/{name}-runner")):
                _request("DELETE", "kubernetes.dask.org", f"daskclusters/{name}")
        except (OSError, ValueError) as error:
            print(error, flush=True)
        if ended:
            return
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    watch(sys.argv[1])
