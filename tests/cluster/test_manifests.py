import base64
import json

import pytest
import yaml

import doe_dask
from doe_dask.job.loading import built_in_jobs


def manifests(job="demo", **options):
    text = doe_dask.submit_job(job, dry_run=True, **{"volume": "results", **options})
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(text)}


def pods(made):
    job, cluster = made["DaskJob"]["spec"]["job"], made["DaskJob"]["spec"]["cluster"]["spec"]
    return [part["spec"] for part in (job, cluster["worker"], cluster["scheduler"])]


def test_defaults_are_closed():
    made = manifests(env_secret="s3")
    assert set(made) == {"DaskJob", "NetworkPolicy", "ConfigMap"}
    assert made["DaskJob"]["spec"]["cluster"]["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    own = {"matchLabels": {"dask.org/cluster-name": "doe-demo"}}
    assert made["NetworkPolicy"]["spec"]["podSelector"] == own
    assert made["NetworkPolicy"]["spec"]["ingress"] == [{"from": [{"podSelector": own}]}]
    for pod in pods(made):
        assert pod["automountServiceAccountToken"] is False
        assert pod["securityContext"]["runAsNonRoot"] is True
        environment = {entry["name"]: entry.get("value") for entry in pod["containers"][0]["env"]}
        assert environment["DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION"] == "True"
    assert ["envFrom" in pod["containers"][0] for pod in pods(made)] == [True, True, False]


def test_options_reach_the_pods():
    made = manifests(image="lab/doe:2", workers=7, cpu=3, memory="6Gi", namespace="no", name="on")
    assert made["DaskJob"]["spec"]["cluster"]["spec"]["worker"]["replicas"] == 7
    assert {(m["metadata"]["name"], m["metadata"]["namespace"]) for m in made.values()} == {
        ("on", "no")
    }
    worker = pods(made)[1]["containers"][0]
    assert worker["image"] == "lab/doe:2"
    assert worker["resources"]["requests"] == {"cpu": "3", "memory": "6Gi"}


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
