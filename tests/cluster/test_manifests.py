import base64
import json
from types import SimpleNamespace

import pytest
import yaml
from typer.main import get_command
from typer.testing import CliRunner

import doe_dask
from doe_dask import cli
from doe_dask.cli import app, progress
from doe_dask.common.messages import Work
from doe_dask.job.loading import built_in_jobs
from doe_dask.runtime.kubernetes.lifecycle import SubmittedJob, printed
from doe_dask.runtime.kubernetes.manifests import COMMANDS


def manifests(job="demo", **options):
    text = doe_dask.submit_job(job, dry_run=True, **{"volume": "results", **options})
    return {
        made["metadata"]["name"].rpartition("-")[2] if made["kind"] == "Job" else made["kind"]: made
        for made in yaml.safe_load_all(text)
    }


def pods(made):
    runner, watcher = (made[role]["spec"]["template"] for role in ("runner", "watcher"))
    cluster = made["DaskCluster"]["spec"]
    return [pod["spec"] for pod in (runner, cluster["worker"], cluster["scheduler"], watcher)]


def test_defaults_are_closed():
    made = manifests(env_secret="s3")
    assert "Secret" not in made
    assert made["DaskCluster"]["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    ours = {"matchLabels": {"dask.org/cluster-name": "doe-demo"}}
    assert made["NetworkPolicy"]["spec"]["podSelector"] == ours
    assert made["NetworkPolicy"]["spec"]["ingress"] == [{"from": [{"podSelector": ours}]}]
    for pod in pods(made)[:3]:
        environment = {entry["name"]: entry.get("value") for entry in pod["containers"][0]["env"]}
        assert environment["DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION"] == "True"
    assert ["envFrom" in pod["containers"][0] for pod in pods(made)] == [True, True, False, False]
    assert [pod["automountServiceAccountToken"] for pod in pods(made)] == [False] * 3 + [True]
    rights = [(*rule["verbs"], *rule["resourceNames"]) for rule in made["Role"]["rules"]]
    assert rights == [("get", "doe-demo-runner"), ("delete", "doe-demo")]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_runners_command_line_is_one_that_doe_takes(command):
    words = "submit", "demo", "--volume=v", "--data=d", "--replace", "--dry-run", "--command"
    extra = ["--scores-to", "2005"] if command == "forecast" else []
    printed = CliRunner().invoke(app, [*words, command, "--", *extra]).stdout
    runner = next(yaml.safe_load_all(printed))["spec"]["template"]["spec"]
    _, name, *options = runner["containers"][0]["command"]
    parsed = get_command(app).commands[name].make_context(name, options).params
    assert (name, parsed["out"]) == (command, "/mnt/volume/runs/doe-demo")
    assert parsed.get("scores_to") == (2005 if extra else None)


def status_from(log, **state):
    job = {
        "kind": "Job",
        "metadata": {"name": "a-runner", "creationTimestamp": ""},
        "status": state,
    }
    kubectl = SimpleNamespace(find=lambda kinds, _: [] if kinds == "events" else [job])
    return SubmittedJob("a", kubectl).status({"pod": log})


def test_status_comes_from_the_runners_records_and_not_from_its_prose(monkeypatch, capsys):
    monkeypatch.setenv("DOE_STATUS_RECORD", "1")
    monkeypatch.setattr(progress, "monotonic", lambda: 0)
    with pytest.raises(SystemExit), progress.shown_progress() as listener:
        listener.work_planned([Work("fit", 4, 240.0), Work("report", 1, 60.0)])
        listener.stage_started("fit", 4, 0, 240.0)
        monkeypatch.setattr(progress, "monotonic", lambda: 60)
        listener.task_finished(60.0)
        listener.notice("error: a table is called 'survey: 99% done'")
        cli._stop(2, "no such file.", "Name another.")
    log = capsys.readouterr().err
    line = "[1/2] Cross-validating the models: 1 of 4 tasks; about 4 min left in all"
    assert status_from(log).progress == line
    failed = [{"type": "Failed", "status": "True", "reason": "PodFailurePolicy", "message": ""}]
    assert status_from(log, conditions=failed).problems[1:] == (
        "error: no such file.\nName another.",
    )
    assert "No such option" in str(status_from("Error: No such option\n", conditions=failed))
    assert line in printed(log)
    assert "{" not in printed(log)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodeSelector: {pool: spot}", "under 'spec' and 'metadata'"),
        ("", "under 'spec' and 'metadata'"),
        ("spec: [", "cannot read"),
        ("spec: {containers: [{name: workers}]}", "Did you mean 'worker'"),
    ],
)
def test_a_wrong_pod_patch_is_named(tmp_path, text, message):
    (tmp_path / "patch.yaml").write_text(text)
    with pytest.raises(doe_dask.InputError, match=message):
        manifests(pod_patch=tmp_path / "patch.yaml")


def test_options_reach_the_pods():
    made = manifests(image="lab/doe:2", workers=7, cpu=3, memory="6Gi", namespace="no", name="on")
    assert made["DaskCluster"]["spec"]["worker"]["replicas"] == 7
    assert made["DaskCluster"]["metadata"]["name"] == "on"
    assert {manifest["metadata"]["namespace"] for manifest in made.values()} == {"no"}
    worker = pods(made)[1]["containers"][0]
    assert worker["image"] == "lab/doe:2"
    size = {"cpu": "3", "memory": "6Gi"}
    assert worker["resources"] == {"requests": size, "limits": size}


@pytest.mark.parametrize("name", built_in_jobs())
def test_the_job_arrives_as_it_was_resolved(name, tmp_path):
    sent = doe_dask.load_job(name, {"seed": 9})
    text = manifests(name, overrides={"seed": 9})["ConfigMap"]["data"]["job.toml"]
    (tmp_path / "job.toml").write_text(text)
    arrived = doe_dask.load_job(tmp_path / "job.toml")
    assert arrived == sent
    assert list(arrived.candidates) == list(sent.candidates)


def test_files_beside_the_job_travel_with_it(own_data):
    job, _ = own_data
    made = manifests(job)
    (content,) = made["ConfigMap"]["binaryData"].values()
    (source,) = job.parent.glob("*.csv")
    assert base64.b64decode(content) == source.read_bytes()
    assert str(job.parent) not in json.dumps(made)
    source.write_bytes(bytes(2**20))
    with pytest.raises(doe_dask.InputError, match="to the cluster's --data folder"):
        manifests(job)


def test_a_file_travels_with_its_choice(own_data):
    job, _ = own_data
    (source,) = job.parent.glob("*.csv")
    made = manifests(job, overrides={"data.capabilities": f"{source}#decimal=point"})["ConfigMap"]
    assert source.read_bytes() in map(base64.b64decode, made["binaryData"].values())
    assert f'/mnt/job/0/{source.name}#decimal=point"' in made["data"]["job.toml"]
    assert str(job.parent) not in json.dumps(made)


def test_text_stays_text():
    out = "a: b\n- {{ c }} '\"<& $(HOME) \N{GLOBE WITH MERIDIANS}"
    assert pods(manifests(out=out))[0]["containers"][0]["command"][-1] == (
        f"/mnt/volume/{out}".replace("$", "$$")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"volume": None}, "cannot reach --out"),
        ({"out": "/home/me/run"}, "cannot reach --out"),
        ({"out": "file:///mnt/volume/run"}, "cannot reach --out"),
        ({"data": "../data"}, "cannot reach --data"),
        ({"out": "s3://me:sesame@bucket/run"}, "--env-secret"),
        ({"data": "https://host/data?token=sesame"}, "--env-secret"),
        ({"overrides": {"data.disputes": "https://me:sesame@host/a.csv"}}, "--env-secret"),
        ({"name": "My.Job"}, "cannot name a job"),
        ({"name": "a" * 38}, "at most 37"),
        ({"deadline": 0}, "--deadline"),
        ({"arguments": ["--out=/tmp"]}, "--out cannot follow"),
        ({"workers": 0}, "--workers"),
        ({"memory": "4"}, "like 4Gi"),
        ({"memory": "1Gi", "cpu": 8}, "for each --cpu"),
        ({"namespace": "a b"}, "--namespace"),
        ({"command": "evalute"}, "Did you mean 'evaluate'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(doe_dask.InputError, match=message) as caught:
        manifests("quick", **options)
    assert "sesame" not in str(caught.value)


def test_a_missing_kubectl_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(doe_dask.InputError, match="needs kubectl"):
        doe_dask.submit_job("demo", volume="results")
