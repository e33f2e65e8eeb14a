"""Through the real API server, controllers and Dask operator. kubelet.py runs the pods."""

import base64
import json
from contextlib import suppress

import psutil
import pytest
import yaml

import doe_dask
from tests.faults.harness import DOE, assert_same_scores, wait_for

LEFTOVERS = (
    "jobs,daskclusters,daskworkergroups,deployments,pods,services,secrets,configmaps,"
    "networkpolicies,serviceaccounts,roles,rolebindings"
)


def site(namespace, cores):
    """A namespace as a careful administrator sets it up."""
    policy = {"pod-security.kubernetes.io/enforce": "restricted"}
    amounts = {"cpu": cores, "memory": "16Gi"}
    hard = {f"{kind}.{key}": n for kind in ("requests", "limits") for key, n in amounts.items()}
    limits = {"type": "Container", "default": {"cpu": "500m"}, "max": {"cpu": "2", "memory": "4Gi"}}
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "10Gi"}}}
    items = [{"kind": "Namespace", "metadata": {"name": namespace, "labels": policy}}]
    for kind, name, spec in (
        ("ResourceQuota", "allowance", {"hard": hard}),
        ("LimitRange", "sizes", {"limits": [limits]}),
        ("PersistentVolumeClaim", "doe", claim),
    ):
        items += [{"kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}]
    return yaml.safe_dump_all({"apiVersion": "v1", **item} for item in items)


@pytest.fixture(scope="module")
def cluster(serving):
    with serving("s3", "kubernetes") as sandbox:
        sandbox.run("kubectl", "create", "-f=-", input=site("research", cores="5"))
        sandbox.run("kubectl", "create", "-f=-", input=site("cramped", cores="50m"))
        sandbox.run("kubectl", "config", "set-context", "--current", "--namespace=research")
        yield sandbox


def doe(cluster, *words):
    done = cluster.doe(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def objects(cluster, kinds, name, *options):
    lines = cluster.run("kubectl", "get", kinds, "-o=name", *options).split()
    return [line for line in lines if name in line]


def wait_until_freed(cluster, name, *options):
    def freed():
        kinds = "jobs,daskclusters,daskworkergroups,deployments,services,pods"
        return all("-runner" in line for line in objects(cluster, kinds, name, *options))

    wait_for(freed, "the cluster to go")
    assert objects(cluster, "pods", name, "--field-selector=status.phase=Running", *options) == []


def runner_process(cluster):
    for process in cluster.processes():
        with suppress(psutil.NoSuchProcess):
            if process.name() == "doe":
                return process
    return None


def test_the_demo_runs_confined_within_a_quota_and_gives_the_local_scores(cluster, bench, demo_run):
    command = "submit", "demo", "--volume", "doe", "--workers", 1, "--cpu", 2
    waiting = bench.start(cluster.enter, *DOE, *command, "--wait")
    runner = wait_for(lambda: runner_process(cluster), "the runner")
    assert (*runner.uids(), *runner.gids()) == (1000,) * 6
    with open(f"/proc/{runner.pid}/mounts", encoding="utf-8") as mounts:
        writable = {point for _, point, _, how, *_ in map(str.split, mounts) if how[:2] == "rw"}
    system = {point for point in writable if point.startswith(("/dev/", "/proc"))}
    assert writable - system == {"/mnt/scratch", "/mnt/volume"}
    again = cluster.doe(*command)
    assert again.returncode == 2
    assert "doe-demo is already" in again.stderr

    waiting.ends_with(0)
    assert "Cross-validating the models" in waiting.output
    assert "doe-demo: Successful" in waiting.output
    wait_until_freed(cluster, "doe-demo")
    assert_same_scores(cluster.folder / "volumes/doe/runs/doe-demo", demo_run)

    logs = "".join(path.read_text() for path in cluster.folder.glob("pods/*/doe-demo-*/log"))
    assert "Registered to:" in logs
    assert "tcp://" not in logs
    secret = json.loads(cluster.run("kubectl", "get", "secret/doe-demo", "-o=json"))
    visible = logs + cluster.run("kubectl", "get", "jobs,pods,configmaps", "-o=json")
    assert secret["data"]["tls.key"] not in visible
    assert base64.b64decode(secret["data"]["tls.key"]).decode().splitlines()[1] not in visible

    doe(cluster, "cancel", "doe-demo")
    assert objects(cluster, LEFTOVERS, "doe-demo") == []


def test_a_bad_input_fails_once_and_lost_pods_are_replaced(cluster, bench, own_data, client):
    job, data = own_data
    s3 = [line for line in cluster.run("env").splitlines() if line.startswith("AWS_")]
    variables = bench.env | {"GATE_FOLDER": "/mnt/gate"}
    settings = [f"--from-literal={line}" for line in (*s3, *map("=".join, variables.items()))]
    cluster.run("kubectl", "create", "secret", "generic", "s3", *settings)
    (cluster.folder / "volumes").mkdir(exist_ok=True)
    (cluster.folder / "volumes/gate").symlink_to(bench.folder)
    patch = bench.folder / "patch.yaml"
    patch.write_text("""spec:
      volumes: [{name: gate, persistentVolumeClaim: {claimName: gate}}]
      containers: [{name: worker, volumeMounts: [{name: gate, mountPath: /mnt/gate}]}]""")
    places = "--data", "s3://doe/data", "--out", "s3://doe/$(HOME)", "--env-secret", "s3"
    command = "submit", job, *places, "--workers", 1, "--set", "seed=4", "--pod-patch", patch

    failed = cluster.doe(*command, "--wait")
    assert failed.returncode == 2, failed.stderr
    wait_until_freed(cluster, "doe-mine")
    assert len(objects(cluster, "pods", "doe-mine")) == 1
    status = doe(cluster, "status", "doe-mine")
    assert status.startswith("doe-mine: Failed, worker pods running: 0\nThe input has a mistake")
    assert "lacks files" in status

    def delete(role):
        cluster.run("kubectl", "delete", "pods", f"--selector=dask.org/component={role}")

    cluster.s3("put", data, "doe/data")
    bench.close_gates()
    doe(cluster, *command)
    bench.held("fit", count=1)
    status = doe(cluster, "status", "doe-mine")
    assert status.startswith("doe-mine: Running, worker pods running: 1\n[2/")
    assert "Cross-validating the models" in status
    assert cluster.exposed() == []
    for role in ("runner", "watcher", "worker"):
        delete(role)
    bench.held("fit", count=2)
    delete("scheduler")
    bench.open_gate("fit")
    bench.held("score", count=1)
    delete("runner")
    bench.open_gate("score")

    log = doe(cluster, "logs", "doe-mine", "--follow")
    wait_until_freed(cluster, "doe-mine")
    assert doe(cluster, "status", "doe-mine") == (
        "doe-mine: Successful, worker pods running: 0, restarts of the runner: 2\n"
    ), log
    cluster.s3("get", "doe/$(HOME)", bench.out)
    options = {"data": data, "overrides": {"seed": 4}, "cluster": client}
    bench.assert_recovered(doe_dask.run_job(job, bench.folder / "local", **options))


def test_a_quota_is_named_and_the_deadline_frees_a_cluster_that_never_started(cluster):
    where = "--namespace", "cramped"
    done = cluster.doe("submit", "demo", "--volume=doe", "--deadline", 12 / 3600, *where, "--wait")
    assert done.returncode == 1
    waiting, _, ended = done.stderr.partition("doe-demo: Failed")
    for role in ("runner", "scheduler", "worker"):
        assert f"{role}: FailedCreate" in waiting
    assert "exceeded quota: allowance" in waiting
    assert "The deadline passed" in ended
    wait_until_freed(cluster, "doe-demo", *where)
    assert "exceeded quota: allowance" in doe(cluster, "status", "doe-demo", *where)


def test_a_pod_patch_is_merged_into_every_pod(cluster, tmp_path):
    (tmp_path / "site.yaml").write_text("""
        metadata: {labels: {team: ir}}
        spec:
          serviceAccountName: reads-s3
          imagePullSecrets: [{name: registry}]
          tolerations: [{key: spot, operator: Exists}]
          securityContext: {runAsUser: 4321, fsGroup: null}
          containers: [{name: worker, env: [{name: HOME, value: /mnt/volume}]}]""")
    command = "submit", "demo", "--volume=doe", "--pod-patch", tmp_path / "site.yaml", "--dry-run"
    manifests = doe(cluster, *command)
    cluster.run("kubectl", "create", "--dry-run=server", "-f=-", input=manifests)
    runner, *_, watcher, dask = (made.get("spec") for made in yaml.safe_load_all(manifests))
    pods = runner["template"], dask["scheduler"], dask["worker"], watcher["template"]
    accounts = [pod["spec"]["serviceAccountName"] for pod in pods]
    assert accounts == ["reads-s3", "reads-s3", "reads-s3", "doe-demo-watcher"]
    for pod in pods:
        spec, (container,) = pod["spec"], pod["spec"]["containers"]
        assert pod["metadata"]["labels"].keys() > {"team", "doe-dask/job"}
        assert spec["imagePullSecrets"] and spec["tolerations"]
        assert spec["securityContext"].keys() & {"runAsNonRoot", "fsGroup"} == {"runAsNonRoot"}
        (home,) = (entry["value"] for entry in container["env"] if entry["name"] == "HOME")
        assert home == ("/mnt/volume" if container["name"] == "worker" else "/mnt/scratch")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["submit", "demo", "--volume", "absent"], '"absent" not found'),
        (["submit", "demo", "--volume", "doe", "--pod-patch", "typo.yaml"], "nodeSelecter"),
        (["cancel", "doe-absent"], "no job 'doe-absent'"),
    ],
)
def test_what_the_cluster_refuses_is_an_input_error(cluster, tmp_path, words, message):
    (tmp_path / "typo.yaml").write_text("spec: {nodeSelecter: {pool: spot}}")
    done = cluster.doe(*words, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert objects(cluster, LEFTOVERS, "doe-demo") == []
