"""
In place of a kubelet, for servers.py: each pod's command as a process on its own loopback address.

It honours commands, environments, volumes, restart policies and deletion, and serves logs. It
ignores images, users, resources and network policies. The claim NAME is the folder volumes/NAME.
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
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

NODE = socket.gethostname()
TOKEN = Path("tokens.csv").read_text().partition(",")[0]
TRUST = ssl.create_default_context(cafile="certs/apiserver.crt")
IMAGE = {k: v for k, v in os.environ.items() if k.startswith(("PATH", "PYTHON", "AWS_EC2"))}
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
        (self.container,) = self.spec["containers"]
        self.folder.mkdir(parents=True, exist_ok=True)
        api(f"{self.path}/binding", "POST", {"metadata": meta, "target": {"name": NODE}})
        if meta["labels"].get("dask.org/component") == "scheduler":
            service = f"{meta['labels']['dask.org/cluster-name']}-scheduler"
            lines = Path("hosts").read_text().splitlines()
            lines = [line for line in lines if service not in line.split()]
            Path("hosts").write_text("\n".join([*lines, f"{self.address} {service}", ""]))

    def volume(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            return Path("volumes", claim["claimName"]).absolute()
        files = {}
        if source := volume.get("secret"):
            files = decoded(api(f"{self.space}/secrets/{source['secretName']}")["data"])
        elif source := volume.get("configMap"):
            found = api(f"{self.space}/configmaps/{source['name']}")
            by_key = decoded(found.get("binaryData", {}))
            by_key |= {key: text.encode() for key, text in found["data"].items()}
            files = {item["path"]: by_key[item["key"]] for item in source["items"]}
        folder = self.home / volume["name"]
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        return folder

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
        volumes = {volume["name"]: self.volume(volume) for volume in self.spec["volumes"]}
        values = self.environment()
        steps = [["mount", "-t", "tmpfs", "none", "/mnt"]]
        for mount in self.container["volumeMounts"]:
            source, target = volumes[mount["name"]], mount["mountPath"]
            source.mkdir(parents=True, exist_ok=True)
            access = "ro" if mount.get("readOnly") else "rw"
            steps += [["mkdir", target], ["mount", "--bind", "-o", access, str(source), target]]
        command = [
            re.sub(r"\$\$|\$\((\w+)\)", lambda m: values.get(m[1], m[0]) if m[1] else "$", word)
            for word in self.container["command"]
        ]
        steps += [["cd", self.container["workingDir"]], ["exec", *command]]
        script = " && ".join(map(shlex.join, steps))
        with open(self.folder / "log", "wb") as log:
            options = {"env": values, "stdout": log, "stderr": log, "start_new_session": True}
            self.process = subprocess.Popen(["unshare", "--mount", "sh", "-c", script], **options)
        self.report("Running", {"running": {}})

    def report(self, phase, state):
        about = {"name": self.container["name"], "image": self.container["image"], "imageID": ""}
        container = {**about, "state": state, "ready": phase == "Running", "restartCount": 0}
        status = {"phase": phase, "podIP": self.address, "containerStatuses": [container]}
        api(f"{self.path}/status", "PATCH", {"status": status})

    def kill(self):
        if self.process and not self.ended:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self.ended = True

    def tend(self):
        if self.process is None:
            self.start()
        elif not self.ended and (code := self.process.poll()) is not None:
            self.kill()
            if self.spec["restartPolicy"] == "Never":
                state = {"exitCode": code, "reason": "Error" if code else "Completed"}
                self.report("Failed" if code else "Succeeded", {"terminated": state})
            else:
                self.process, self.ended = None, False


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
            pods.pop(uid).kill()
        for uid, pod in listed.items():
            try:
                if uid not in pods:
                    pods[uid] = Pod(pod)
                if "deletionTimestamp" in pod["metadata"]:
                    pods[uid].kill()
                    api(f"{pods[uid].path}?gracePeriodSeconds=0", "DELETE")
                else:
                    pods[uid].tend()
            except urllib.error.HTTPError as error:  # as when a Secret is not there yet
                print(pod["metadata"]["name"], error.read().decode(), flush=True)


if __name__ == "__main__":
    main()
