"""Through the real API server, controllers and Dask operator. kubelet.py runs the pods."""

import base64
import json

import pytest

import doe_dask
from tests.faults.harness import assert_same_scores, wait_for

NAMESPACE = "--namespace", "research"
LEFTOVERS = "daskjobs,daskclusters,deployments,pods,services,secrets,configmaps,networkpolicies"
CLAIM = {
    "apiVersion": "v1",
    "kind": "PersistentVolumeClaim",
    "metadata": {"name": "doe"},
    "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "10Gi"}}},
}


@pytest.fixture(scope="module")
def cluster(serving):
    with serving("s3", "kubernetes") as sandbox:
        sandbox.run("kubectl", "create", "namespace", "research")
        # The API server now refuses any pod that could be root or gain a privilege.
        policy = "pod-security.kubernetes.io/enforce=restricted"
        sandbox.run("kubectl", "label", "namespace", "research", policy)
        kubectl(sandbox, "create", "-f", "-", input=json.dumps(CLAIM))
        yield sandbox


def kubectl(cluster, *words, **options):
    return cluster.run("kubectl", *NAMESPACE, *words, **options)


def doe(cluster, *words):
    done = cluster.doe(*words, *NAMESPACE)
    assert done.returncode == 0, done.stderr
    return done.stdout


def objects(cluster, kinds, name):
    return [line for line in kubectl(cluster, "get", kinds, "-o=name").split() if name in line]


def wait_until_ended(cluster, name):
    """The operator's verdict, once it has freed the job's cluster."""
    kubectl(cluster, "wait", f"daskjob/{name}", "--for=jsonpath={.status.endTime}", "--timeout=5m")
    parts = "daskclusters,deployments,services,pods"
    wait_for(lambda: objects(cluster, parts, name) == [f"pod/{name}-runner"], "the cluster to go")
    return kubectl(cluster, "get", f"daskjob/{name}", "-o=jsonpath={.status.jobStatus}")


def test_demo_as_a_daskjob_gives_the_local_scores(cluster, demo_run):
    command = "submit", "demo", "--volume", "doe", "--workers", 1, "--cpu", 2
    manifests = doe(cluster, *command, "--dry-run")
    assert objects(cluster, LEFTOVERS, "doe-demo") == []
    assert doe(cluster, *command) == "doe-demo\n"
    again = cluster.doe(*command, *NAMESPACE)
    assert again.returncode == 2
    assert "doe-demo is already" in again.stderr

    assert wait_until_ended(cluster, "doe-demo") == "Successful", doe(cluster, "logs", "doe-demo")
    assert_same_scores(cluster.folder / "volumes/doe/runs/doe-demo", demo_run)
    assert doe(cluster, "status", "doe-demo").startswith("doe-demo: Successful")
    assert "fit: done" in doe(cluster, "logs", "doe-demo", "--follow")

    logs = "".join(path.read_text() for path in cluster.folder.glob("pods/*/doe-demo-*/log"))
    assert "Registered to:" in logs
    assert "tcp://" not in logs
    key = json.loads(kubectl(cluster, "get", "secret/doe-demo", "-o=json"))["data"]["tls.key"]
    visible = manifests + logs + kubectl(cluster, "get", "daskjobs,pods,configmaps", "-o=json")
    assert key not in visible
    assert base64.b64decode(key).decode().splitlines()[1] not in visible

    doe(cluster, "cancel", "doe-demo")
    assert objects(cluster, LEFTOVERS, "doe-demo") == []


def test_a_job_fails_loses_its_pods_and_is_resumed(cluster, bench, own_data, client, tmp_path):
    job, data = own_data
    s3 = [line for line in cluster.run("env").splitlines() if line.startswith("AWS_")]
    s3 = [line for line in s3 if not line.startswith("AWS_CA")]
    variables = [*s3, *(f"{name}={value}" for name, value in bench.env.items())]
    (tmp_path / "s3.env").write_text("\n".join(variables))
    kubectl(cluster, "create", "secret", "generic", "s3", f"--from-env-file={tmp_path}/s3.env")
    places = "--data", "s3://doe/data", "--out", "s3://doe/$(HOME)", "--env-secret", "s3"
    command = "submit", job, *places, "--workers", 1, "--set", "seed=4"

    doe(cluster, *command)
    assert wait_until_ended(cluster, "doe-mine") == "Failed"
    assert "lacks files" in doe(cluster, "logs", "doe-mine")

    cluster.s3("put", data, "doe/data")
    bench.close_gates()
    doe(cluster, *command)
    bench.held("fit", count=1)
    assert doe(cluster, "status", "doe-mine") == "doe-mine: Running, worker pods running: 1\n"
    assert cluster.exposed() == []
    kubectl(cluster, "delete", "pods", "--selector=dask.org/component=worker")
    bench.held("fit", count=2)
    kubectl(cluster, "delete", "pods", "--selector=dask.org/component=scheduler")
    bench.open_gate("fit")
    bench.held("score", count=1)
    kubectl(cluster, "delete", "pod", "doe-mine-runner")
    assert doe(cluster, "status", "doe-mine").startswith("doe-mine: Lost")

    doe(cluster, *command)
    bench.open_gate("score")
    assert wait_until_ended(cluster, "doe-mine") == "Successful", doe(cluster, "logs", "doe-mine")
    cluster.s3("get", "doe/$(HOME)", bench.out)
    local = tmp_path / "local"
    bench.assert_recovered(
        doe_dask.run_job(job, local, data=data, overrides={"seed": 4}, cluster=client)
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["submit", "demo", "--volume", "absent"], '"absent" not found'),
        (["cancel", "doe-absent"], "no job 'doe-absent'"),
    ],
)
def test_what_is_not_there_is_an_input_error(cluster, words, message):
    done = cluster.doe(*words, *NAMESPACE)
    assert done.returncode == 2
    assert message in done.stderr
