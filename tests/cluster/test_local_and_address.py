import ipaddress
import pickle
import shutil
import socket
import ssl
import sys
import urllib.error
import urllib.request
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client, Security

import doe_dask
from doe_dask.runtime import runner, tasks
from doe_dask.store.files import Store
from doe_dask.store.manifest import code_fingerprint, numeric_libraries
from tests.faults.harness import TINY, assert_same_scores, free_port, wait_for


def listening(command):
    sockets = [s for process in command.family() for s in process.net_connections("inet")]
    return {s.laddr for s in sockets if s.status == psutil.CONN_LISTEN}


def answer_to_http(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return direct.open(f"http://127.0.0.1:{port}/json/identity.json", timeout=60).status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


def test_a_script_without_a_main_guard_runs_on_loopback_and_admits_no_stranger(bench, undisturbed):
    script = bench.folder / "script.py"
    script.write_text(
        f"import doe_dask\nprint('script began')\ndoe_dask.run_job({str(TINY)!r}, 'run')\n"
    )
    bench.close_gates(["fit"])
    run = bench.start(sys.executable, script)
    bench.held("fit", run)
    addresses = listening(run)
    assert all(ipaddress.ip_address(address.ip).is_loopback for address in addresses)

    answers = {address.port: answer_to_http(address.port) for address in addresses}
    assert set(answers.values()) == {None, 404}
    dask_ports = [port for port, answer in answers.items() if answer is None]
    assert len(dask_ports) >= 3  # the scheduler, a nanny and a worker
    for port in dask_ports:
        with pytest.raises(OSError):
            Client(f"tcp://127.0.0.1:{port}", timeout=0.3)
        assert not greeted_without_a_certificate(port)
    bench.open_gate("fit")
    run.ends_with(0)
    assert run.output.count("script began") == 1
    assert_same_scores(bench.out, undisturbed)


def greeted_without_a_certificate(port):
    """This client trusts any server, so a refusal can only be the server's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 60)) as connection:
            return bool(connection.recv(1))
    except (ssl.SSLError, ConnectionResetError):
        return False


def tls_settings(folder):
    made, prefix = Security.temporary(), "DASK_DISTRIBUTED__COMM__TLS__"
    folder.mkdir()
    (folder / "cert").write_text(made.tls_client_cert)
    (folder / "key").write_text(made.tls_client_key)
    roles = "CLIENT", "SCHEDULER", "WORKER"
    files = {f"{role}__{kind.upper()}": kind for role in roles for kind in ("cert", "key")}
    files["CA_FILE"] = "cert"
    settings = {prefix + name: str(folder / file) for name, file in files.items()}
    return settings | {"DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}


def test_a_running_scheduler_with_tls(bench, undisturbed):
    port, tls = free_port(), tls_settings(bench.folder / "ours")
    address = f"tls://127.0.0.1:{port}"
    bench.scheduler(port, **tls)
    bench.worker(address, **tls)
    bench.doe_run("--cluster", address, **tls).ends_with(0)
    assert_same_scores(bench.out, undisturbed)

    stranger = tls_settings(bench.folder / "theirs")
    stranger |= {name: path for name, path in tls.items() if name.endswith("CA_FILE")}
    stranger["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "1s"
    refused = bench.doe_run("--cluster", address, "--set", "seed=8", "--replace", **stranger)
    refused.ends_with(2)
    assert "cannot connect" in refused.output
    assert_same_scores(bench.out, undisturbed)


def test_a_worker_of_another_version_is_refused_late_or_early(bench):
    other = bench.folder / "other/doe_dask"
    shutil.copytree(Path(doe_dask.__file__).parent, other, ignore=shutil.ignore_patterns("*.nb?"))
    (other / "one_more.py").write_text("")
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    bench.scheduler(port)
    late = bench.doe_run("--cluster", address)
    wait_for(lambda: "Imputing missing values" in late.output, "the first stage")
    bench.worker(address, PYTHONPATH=str(other.parent))
    late.ends_with(2)
    early = bench.doe_run("--cluster", address)
    early.ends_with(2)
    assert "another version of doe-dask" in late.output
    assert "another version of doe-dask" in early.output
    assert "Imputing" not in early.output
    assert not bench.computed()


def test_a_table_is_scored_though_the_scheduler_lacks_the_package(bench, undisturbed):
    for package in ("doe_dask", "dask_ml", "sklearn"):
        (bench.folder / "bare" / package).mkdir(parents=True)
        (bench.folder / "bare" / package / "__init__.py").write_text("raise ImportError")
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    bench.scheduler(port, PYTHONPATH=str(bench.folder / "bare"))
    bench.worker(address)
    stored = undisturbed.scores(directed=True)
    rows, out = bench.folder / "rows.csv", bench.folder / "scored.csv"
    stored[["ccode_a", "ccode_b", "year"]].to_csv(rows, index=False)
    doe_dask.score_table(undisturbed, rows, out, cluster=address)
    assert pd.read_csv(out)["pr_win_a"].tolist() == pytest.approx(stored["pr_win_a"], abs=1e-5)


@pytest.fixture
def requirements(tmp_path):
    store = Store.at(tmp_path)
    store.write("probe", b".")
    return tasks.WorkerRequirements(
        store, code_fingerprint(), tuple(numeric_libraries().items()), "probe"
    )


def verdict(requirements):
    return runner._entry_point()(pickle.dumps(partial(tasks.check_worker, requirements)))


def test_a_worker_needs_the_clients_libraries_and_folder(requirements, tmp_path):
    assert verdict(requirements)[0] == "done"
    older = (("numba", "0.1"), *requirements.libraries[1:])
    assert "and the client 0.1" in verdict(replace(requirements, libraries=older))[1]
    assert "does not see" in verdict(replace(requirements, store=Store.at(tmp_path / "own")))[1]


def test_a_worker_without_the_package_says_so(requirements, monkeypatch):
    content = pickle.dumps(partial(tasks.check_worker, requirements))
    monkeypatch.setitem(sys.modules, "doe_dask.runtime.tasks", None)
    assert "not installed there" in runner._entry_point()(content)[1]


def test_a_task_that_outlives_its_client_writes_nothing(requirements):
    def function(store):
        store.remove(["probe"])  # as the folder's next client does
        return tasks.Output(files={"scores/1990": b"of the old job"})

    with pytest.raises(doe_dask.RunError, match="taken over"):
        tasks.execute(requirements, tasks.Task("late", function, ()))
    assert requirements.store.sizes() == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "slrum"}, "Did you mean 'slurm'"),
        ({"workers": 0}, "at least 1"),
        ({"cluster": "tcp://127.0.0.1:1", "workers": 2}, "already running"),
    ],
)
def test_a_wrong_cluster_is_named_before_the_folder_is_made(tmp_path, options, message):
    with pytest.raises(doe_dask.InputError, match=message):
        doe_dask.run_job(TINY, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
