"""
Start real servers in network namespaces that lead nowhere else. It needs root.

    python tests/cluster/servers.py FOLDER s3 slurm kubernetes

When they are up, `FOLDER/enter COMMAND...` runs a command beside them, set up to use them.
SIGTERM or Ctrl-C stops them all. The S3 gateway is down for as long as FOLDER/s3.off exists.
"""

import ctypes
import json
import os
import secrets
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

PROGRAMS = {
    "s3": ["weed"],
    "slurm": ["munged", "slurmctld", "slurmd", "sbatch"],
    "kubernetes": ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm", "kopf"],
}
MODULES = {"s3": "s3fs", "slurm": "dask_jobqueue", "kubernetes": "dask_kubernetes"}
HOST = "node"
SLURM_NETWORK = "10.77.0"  # of a bridge that joins this namespace to those of the two nodes
API = "https://127.0.0.1:6443"
_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36


def search_path():
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])


def words(command):
    return shlex.split(command) if isinstance(command, str) else command


def run(command, **options):
    return subprocess.run(words(command), check=True, stdout=subprocess.PIPE, **options).stdout


def start(name, command, **options):
    with open(f"{name}.log", "ab") as log:
        return subprocess.Popen(words(command), stdout=log, stderr=log, **options)


def until_it_works(command, seconds=300):
    deadline = time.monotonic() + seconds
    while (done := subprocess.run(words(command), capture_output=True)).returncode:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{command}: {done.stderr.decode()}")
        time.sleep(0.3)


def isolate(folder):
    run("ip link set lo up")
    run("ip address add 127.0.0.2/8 dev lo")  # getaddrinfo wants an address besides 127.0.0.1
    run(["hostname", HOST])
    Path("hosts").write_text(f"127.0.0.1 localhost {HOST}\n")
    run("mount --bind hosts /etc/hosts")
    return {"AWS_EC2_METADATA_DISABLED": "true", "KUBECONFIG": f"{folder}/kubeconfig"}


def weed(name, arguments):
    """With a /tmp of its own, where it keeps sockets under fixed names. It may itself lie there."""
    script = 'exec 3<"$(command -v weed)"; mount --bind weed /tmp && cd /tmp && exec /dev/fd/3 "$@"'
    return start(name, ["unshare", "--mount", "sh", "-c", script, "weed", *arguments.split()])


def s3_gateway():
    options = "-ip.bind=127.0.0.1 -port=8333 -port.iceberg=0 -config=s3.json"
    return weed("s3", f"s3 -filer=127.0.0.1:8888 {options}")


def s3(folder):
    keys = {"accessKey": "doe-tests", "secretKey": secrets.token_hex(16)}
    user = {"name": "doe", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    Path("weed").mkdir()
    Path("weed/s3.json").write_text(json.dumps({"identities": [user]}))
    weed(
        "weed",
        "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -filer -master.telemetry=false "
        "-master.volumeSizeLimitMB=64 -volume.max=50 -volume.minFreeSpace=0",
    )
    return {
        "AWS_ACCESS_KEY_ID": keys["accessKey"],
        "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
        "AWS_DEFAULT_REGION": "us-east-1",
    }


def make_bucket():
    code = "import s3fs; s = s3fs.S3FileSystem(); s.makedirs('doe', True); s.pipe('doe/up', b'1')"
    until_it_works(["bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/8333"])
    until_it_works([sys.executable, "-c", code])


def slurm_node(number):
    """A slurmd with a host name and a network of its own, joined to the bridge."""
    name, wire = f"compute{number}", f"wire{number}"
    script = f"""hostname {name}; ip link set lo up
        until ip link set cluster up; do sleep 0.1; done
        ip address add {SLURM_NETWORK}.{number + 1}/24 dev cluster; exec slurmd -D"""
    node = start(name, ["unshare", "--net", "--uts", "sh", "-ec", script])
    while os.readlink(f"/proc/{node.pid}/ns/net") == os.readlink("/proc/self/ns/net"):
        time.sleep(0.01)
    run(f"ip link add name {wire} type veth peer name cluster netns {node.pid}")
    run(f"ip link set {wire} master cluster up")


def slurm(folder):
    run("ip link add name cluster type bridge")
    run(f"ip address add {SLURM_NETWORK}.1/24 dev cluster")
    run("ip link set cluster up")
    nodes = "".join(f"{SLURM_NETWORK}.{number + 1} compute{number}\n" for number in (1, 2))
    Path("hosts").write_text(f"127.0.0.1 localhost\n{SLURM_NETWORK}.1 {HOST}\n{nodes}")
    Path("munge.key").touch(mode=0o600)
    Path("munge.key").write_bytes(secrets.token_bytes(128))
    Path("cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    Path("slurm.conf").write_text(f"""\
ClusterName=doe
SlurmctldHost={HOST}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
StateSaveLocation={folder}/slurm-state
SlurmdSpoolDir={folder}/slurm-spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
NodeName=compute[1-2] CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
""")
    os.environ["SLURM_CONF"] = f"{folder}/slurm.conf"
    files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
    paths = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
    start("munge", ["munged", "--foreground", "--force", *paths])
    until_it_works("munge --no-input --socket=munge.socket")
    start("slurmctld", "slurmctld -D")
    for number in (1, 2):
        slurm_node(number)
    until_it_works(["sh", "-c", "sinfo --noheader --format=%D%T | grep -qx 2idle"])
    return {"SLURM_CONF": f"{folder}/slurm.conf"}


def write_kubeconfig(path, token):
    authority = str(Path("certs/apiserver.crt").absolute())
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [
            {"name": "test", "cluster": {"server": API, "certificate-authority": authority}}
        ],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    Path(path).write_text(json.dumps(config))


def kubernetes(folder):
    token = secrets.token_hex(16)
    Path("tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    run("openssl genrsa -out accounts.key 2048")
    write_kubeconfig("kubeconfig", token)
    start("etcd", "etcd --data-dir=etcd --unsafe-no-fsync")  # on localhost, by default
    start(
        "apiserver",
        "kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 "
        "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --secure-port=6443 "
        "--cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC "
        "--service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key "
        f"--service-account-issuer={API} --service-cluster-ip-range=10.96.0.0/24",
    )
    until_it_works("kubectl get --raw=/readyz")
    chart = Path(find_spec("dask_kubernetes").origin).parent / "operator/deployment/helm"
    release = ["dask-operator", chart / "dask-kubernetes-operator", "--set", "image.tag=2026.3.0"]
    run(["helm", "install", *release, "--namespace", "dask-operator", "--create-namespace"])
    start(
        "controllers",
        "kube-controller-manager --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false "
        "--controllers=deployment,replicaset,garbagecollector,serviceaccount,namespace,"
        "job,ttl-after-finished,resourcequota",
    )
    account = "dask-operator-dask-kubernetes-operator"
    operator_token = run(f"kubectl create token {account} --namespace=dask-operator --duration=24h")
    write_kubeconfig("operator.kubeconfig", operator_token.decode().strip())
    start(
        "operator",
        "kopf run -m dask_kubernetes.operator.controller --all-namespaces --standalone",
        env=os.environ | {"KUBECONFIG": f"{folder}/operator.kubeconfig"},
    )
    start("kubelet", [sys.executable, Path(__file__).with_name("kubelet.py"), API])
    until_it_works(f"kubectl get node {HOST}")
    return {}


def serve(folder, names):
    exports = {"PATH": os.environ["PATH"], **isolate(folder)}
    for name in names:
        os.environ.update(exports)
        exports |= {"s3": s3, "slurm": slurm, "kubernetes": kubernetes}[name](folder)
    os.environ.update(exports)
    gateway = s3_gateway() if "s3" in names else None
    if gateway:
        make_bucket()
    settings = shlex.join(f"{name}={value}" for name, value in exports.items())
    enter = f'nsenter --target {os.getpid()} --net --mount --uts --wdns="$PWD"'
    Path("entering").write_text(f'#!/bin/sh\nexec {enter} env {settings} "$@"\n')
    Path("entering").chmod(0o700)
    Path("entering").rename("enter")
    print(f"Up. Use {folder}/enter COMMAND...", flush=True)
    while True:
        time.sleep(0.1)
        if gateway and Path("s3.off").exists():
            gateway.kill()
            gateway.wait()
        elif gateway and gateway.returncode is not None:
            gateway = s3_gateway()


def stop_descendants():
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=1)


def main():
    folder, names = Path(sys.argv[1]).absolute(), sys.argv[2:]
    if os.environ.get("DOE_SERVERS_PID") != str(os.getpid()):
        own = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "KUBE", "SLURM"))}
        own |= {"DOE_SERVERS_PID": str(os.getpid()), "PATH": search_path()}
        command = ["unshare", "--net", "--mount", "--uts", sys.executable, *sys.argv]
        os.execvpe("unshare", command, own)
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    prctl = ctypes.CDLL(None).prctl
    prctl(_SET_CHILD_SUBREAPER, 1)  # Slurm's steps detach themselves, and must still be found
    prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGTERM)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            serve(folder, names)
    finally:
        Path("enter").unlink(missing_ok=True)
        stop_descendants()


if __name__ == "__main__":
    main()
