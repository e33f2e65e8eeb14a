"""
In place of a kubelet, for servers.py: each pod's command as a process on its own loopback address.

A pod has its own mount and process namespaces, the user that it asks for, and a read-only root in
which only its volumes can be written. The root holds /usr, /etc, Python and this repository.
Images, resources and network policies are ignored. The claim NAME is the folder volumes/NAME.
"""

import base64
import itertools
import json
import os
import re
import shlex
import signal
import socket
import ssl
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
from platformdirs import user_cache_path

NODE = socket.gethostname()
TOKEN = Path("tokens.csv").read_text().partition(",")[0]
TRUST = ssl.create_default_context(cafile="certs/apiserver.crt")
IMAGE = {
    k: v for k, v in os.environ.items() if k.startswith(("PATH", "PYTHON", "AWS_EC2", "OPENBLAS"))
}
IMAGE |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443"}
IMAGE["NUMBA_CACHE_DIR"] = "/opt/kernels"
KERNELS = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("doe-dask") / "kernels")
SYSTEM = [
    path for path in ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc") if Path(path).exists()
]
SHARED = [*SYSTEM, "/etc/hosts", sys.base_prefix, sys.prefix, str(Path(__file__).parents[2])]
DEVICES = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"]
ADDRESSES = (f"127.0.1.{number}" for number in itertools.count(1))


def api(path, method="GET", body=None):
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
    content = json.dumps(body).encode() if body else None
    request = urllib.request.Request(
        f"{sys.argv[1]}/api/v1/{path}", content, headers, method=method
    )
    with urllib.request.urlopen(request, context=TRUST) as response:
        return json.load(response)


def decoded(values):
    return {key: base64.b64decode(value) for key, value in values.items()}


class Pod:
    def __init__(self, pod):
        meta, self.spec = pod["metadata"], pod["spec"]
        self.space = f"namespaces/{meta['namespace']}"
        self.path = f"{self.space}/pods/{meta['name']}"
        self.folder = Path("pods", meta["namespace"], meta["name"]).absolute()
        self.home = self.folder / meta["uid"]
        self.address, self.process, self.ended = next(ADDRESSES), None, False
        self.deleted = None
        (self.container,) = self.spec["containers"]
        self.folder.mkdir(parents=True, exist_ok=True)
        api(f"{self.path}/binding", "POST", {"metadata": meta, "target": {"name": NODE}})
        if meta["labels"].get("dask.org/component") == "scheduler":
            service = f"{meta['labels']['dask.org/cluster-name']}-scheduler"
            lines = Path("hosts").read_text().splitlines()
            lines = [line for line in lines if service not in line.split()]
            Path("hosts").write_text("\n".join([*lines, f"{self.address} {service}", ""]))

    def account_files(self):
        path = f"{self.space}/serviceaccounts/{self.spec['serviceAccountName']}/token"
        return {
            "token": api(path, "POST", {"spec": {}})["status"]["token"].encode(),
            "ca.crt": Path("certs/apiserver.crt").read_bytes(),
            "namespace": self.space.partition("/")[2].encode(),
        }

    def volume(self, volume):
        folder, files = self.home / volume["name"], {}
        if claim := volume.get("persistentVolumeClaim"):
            folder = Path("volumes", claim["claimName"]).resolve()
        elif source := volume.get("secret"):
            files = decoded(api(f"{self.space}/secrets/{source['secretName']}")["data"])
        elif source := volume.get("configMap"):
            found = api(f"{self.space}/configmaps/{source['name']}")
            by_key = decoded(found.get("binaryData", {}))
            by_key |= {key: text.encode() for key, text in found["data"].items()}
            files = {item["path"]: by_key[item["key"]] for item in source["items"]}
        elif source := volume.get("projected"):
            files = self.account_files()
        group = self.spec["securityContext"]["fsGroup"]
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, 0, group)
        folder.chmod(0o2775)
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
            (folder / path).chmod(source["defaultMode"])
        return folder

    def mounting(self, root):
        """Commands that build the pod's root. They only add mounts, and only beneath it."""
        volumes = {volume["name"]: self.volume(volume) for volume in self.spec["volumes"]}
        mounts = [(path, path, "ro") for path in SHARED] + [(path, path, "rw") for path in DEVICES]
        mounts += [(KERNELS, IMAGE["NUMBA_CACHE_DIR"], "ro")] if KERNELS.exists() else []
        for mount in self.container["volumeMounts"]:
            access = "ro" if mount.get("readOnly") else "rw"
            mounts.append((volumes[mount["name"]], mount["mountPath"], access))
        for folder in ("proc", "dev/shm", "tmp"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        (root / "tmp").chmod(0o1777)  # so that only the read-only root stands in the way
        for source, target, _ in mounts:
            point = Path(f"{root}{target}")
            point.parent.mkdir(parents=True, exist_ok=True)
            point.mkdir(exist_ok=True) if Path(source).is_dir() else point.touch()
        read_only = self.container["securityContext"].get("readOnlyRootFilesystem")
        mounts.insert(0, (root, "", "ro" if read_only else "rw"))
        return [
            *(["mount", "--bind", "-o", how, str(at), f"{root}{to}"] for at, to, how in mounts),
            ["mount", "-t", "proc", "proc", f"{root}/proc"],
            ["mount", "-t", "tmpfs", "shm", f"{root}/dev/shm"],
        ]

    def environment(self):
        values = dict(IMAGE)
        for source in self.container.get("envFrom", []):
            secret = api(f"{self.space}/secrets/{source['secretRef']['name']}")
            values |= {key: value.decode() for key, value in decoded(secret["data"]).items()}
        for entry in self.container["env"]:
            field = entry.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            values[entry["name"]] = self.address if field == "status.podIP" else entry["value"]
        return values

    def start(self):
        root, values, who = self.home / "root", self.environment(), self.spec["securityContext"]
        command = [
            re.sub(r"\$\$|\$\((\w+)\)", lambda m: values.get(m[1], m[0]) if m[1] else "$", word)
            for word in self.container["command"]
        ]
        user = f"--reuid={who['runAsUser']} --regid={who['runAsGroup']} --groups={who['fsGroup']}"
        confined = ["chroot", str(root), "setpriv", *user.split(), "--no-new-privs"]
        confined += ["env", "--chdir", self.container["workingDir"]]
        script = " && ".join(map(shlex.join, [*self.mounting(root), ["exec", *confined, *command]]))
        apart = ["unshare", "--mount", "--propagation=private", "--pid", "--fork"]
        with open(self.folder / "log", "wb") as log:
            options = {"env": values, "stdout": log, "stderr": log}
            self.process = psutil.Popen([*apart, "sh", "-c", script], **options)
        self.report("Running", {"running": {}})

    def report(self, phase, state):
        about = {"name": self.container["name"], "image": self.container["image"], "imageID": ""}
        container = {**about, "state": state, "ready": phase == "Running", "restartCount": 0}
        status = {"phase": phase, "podIP": self.address, "containerStatuses": [container]}
        api(f"{self.path}/status", "PATCH", {"status": status})

    def send(self, number):
        """The rest of the pod ends with its first process."""
        with suppress(psutil.NoSuchProcess):
            for first in self.process.children() if self.process else ():
                first.send_signal(number)

    def tend(self):
        if self.process is None:
            self.start()
        elif not self.ended and (code := self.process.poll()) is not None:
            code = code if code >= 0 else 128 - code
            policy = self.spec["restartPolicy"]
            if self.deleted or policy == "Never" or (policy == "OnFailure" and not code):
                state = {"exitCode": code, "reason": "Error" if code else "Completed"}
                self.report("Failed" if code else "Succeeded", {"terminated": state})
                self.ended = True
            else:
                self.process = None

    def delete(self, grace):
        if not self.deleted:
            self.deleted = time.monotonic()
            self.send(signal.SIGTERM)
        if time.monotonic() > self.deleted + min(grace, 10):
            self.send(signal.SIGKILL)
        if self.process:
            self.tend()
        if self.ended or not self.process:
            api(f"{self.path}?gracePeriodSeconds=0", "DELETE")


class Logs(BaseHTTPRequestHandler):
    def do_GET(self):
        _, _, namespace, name, *_ = self.path.split("/")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(Path("pods", namespace, name, "log").read_bytes())


def register():
    server = ThreadingHTTPServer(("127.0.0.1", 10250), Logs)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certs/apiserver.crt", "certs/apiserver.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
    }
    api("nodes", "POST", {"metadata": {"name": NODE}, "status": status})


def main():
    register()
    pods = {}
    while True:
        time.sleep(0.3)
        listed = api("pods?labelSelector=dask.org/cluster-name")["items"]
        listed = {pod["metadata"]["uid"]: pod for pod in listed}
        for uid in pods.keys() - listed.keys():
            pods.pop(uid).send(signal.SIGKILL)
        for uid, pod in listed.items():
            try:
                if uid not in pods:
                    pods[uid] = Pod(pod)
                if "deletionTimestamp" in pod["metadata"]:
                    pods[uid].delete(pod["metadata"]["deletionGracePeriodSeconds"])
                else:
                    pods[uid].tend()
            except urllib.error.HTTPError as error:  # as when a Secret is not there yet
                print(pod["metadata"]["name"], error.read().decode(), flush=True)


if __name__ == "__main__":
    main()
