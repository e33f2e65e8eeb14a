import hashlib
import io
import shutil
import ssl
import subprocess
import sys
import zipfile
from dataclasses import replace

import fsspec
import pandas as pd
import pytest

from doe_dask.common.messages import InputError, RunError, without_credentials
from doe_dask.data import downloads
from doe_dask.data.downloads import Published
from doe_dask.data.load import load_study
from doe_dask.data.tables import limits, read_table
from doe_dask.data.tables.locations import find_in_folder
from doe_dask.job.input_schema import Data
from doe_dask.job.loading import load_job
from doe_dask.job.schema import Job

JOB = Job(data=Data(capabilities="nmc.csv", disputes="mida.csv", participants="midb.csv"))
PUBLISHED = downloads.CATALOGUE


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, raw in members.items():
            archive.writestr(name, raw)
    return buffer.getvalue()


@pytest.fixture
def catalogue(server, cow_files, monkeypatch):
    folder, url, _ = server
    nmc = cow_files["nmc.csv"]
    (folder / "nmc.zip").write_bytes(zipped({"v7/inner.zip": zipped({"nmc.csv": nmc})}))
    (folder / "mid.zip").write_bytes(zipped({f"MID/{n}": raw for n, raw in cow_files.items()}))
    files = [
        Published(
            "nmc.csv",
            f"{url}/nmc.zip",
            "v7/inner.zip",
            hashlib.sha256(nmc).hexdigest(),
        ),
        Published("mida.csv", f"{url}/mid.zip", "mida.csv", columns=("outcome",), rows=80),
        Published("midb.csv", f"{url}/mid.zip", "midb.csv", columns=("sidea",)),
    ]
    monkeypatch.setattr(downloads, "CATALOGUE", files)
    return files


def test_each_archive_is_downloaded_once(catalogue, server):
    first, second = load_study(JOB, None), load_study(JOB, None)
    assert server[2] == ["/nmc.zip", "/mid.zip"]
    assert first.sources == second.sources
    assert first.sources[0].sha256 == catalogue[0].sha256
    assert not first.simulated


@pytest.mark.parametrize(
    "change",
    [
        {"sha256": "0" * 64},
        {"archive_sha256": "0" * 64},
        {"rows": 5},
        {"columns": ("other",)},
        {"columns": ("ccode", "gdp")},
    ],
)
def test_a_wrong_download_is_refused_and_not_kept(change, catalogue):
    catalogue[0] = replace(catalogue[0], **change)
    with pytest.raises(RunError, match=r"(?s)these 2 links into one.*nmc\.zip\n.*mid\.zip$"):
        load_study(JOB, None)
    assert not list(downloads.cache_folder().glob("*"))


def test_a_missing_file_or_an_error_page(catalogue, server):
    (server[0] / "mid.zip").unlink()
    with pytest.raises(RunError, match=r"(?s)Cannot read.*--data"):
        load_study(JOB, None)
    (server[0] / "mid.zip").write_text("<html>Try later</html>")
    with pytest.raises(RunError, match="not the expected file"):
        load_study(JOB, None)


def test_a_data_folder_is_never_filled_by_download(catalogue, server, tmp_path):
    with pytest.raises(InputError, match=r"2 links into the data folder.*\n  http.*nmc\.zip"):
        load_study(JOB, str(tmp_path))
    assert server[2] == []


def served_from(url, catalogue):
    catalogue[:] = [replace(f, url=f"{url}/{f.url.rpartition('/')[2]}") for f in catalogue]


@pytest.mark.parametrize(
    ("fault", "message"),
    [(403, "answered 403"), ("drop", "Disconnected"), ("cut", "Payload")],
)
def test_a_fault_is_tried_again_and_then_explained(fault, message, catalogue, serve):
    count = 10 if fault == "drop" else 5  # aiohttp itself repeats a dropped request
    served_from(serve([fault] * count)[1], catalogue)
    with pytest.raises(RunError, match=rf"{message}.*\nWith a browser, save these 2 links"):
        load_study(JOB, None)
    assert load_study(JOB, None).sources[0].sha256 == catalogue[0].sha256


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's trust store is a file")
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_certificate_must_be_in_the_trust_store(catalogue, serve, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext"
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1", *files], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    _, url, requests = serve(tls=tls)
    served_from(url, catalogue)
    with pytest.raises(RunError, match=r"does not trust its certificate.*\n.*these 2 links"):
        load_study(JOB, None)
    assert requests == []
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert load_study(JOB, None).sources[0].sha256 == catalogue[0].sha256


def test_a_zip_may_hold_the_table_directly(catalogue, server, cow_files):
    (server[0] / "nmc.zip").write_bytes(zipped({"v7/nmc.csv": cow_files["nmc.csv"]}))
    for folder in (None, str(server[0])):
        assert load_study(JOB, folder).sources[0].sha256 == catalogue[0].sha256


def test_every_fetch_goes_through_the_proxy(catalogue, server, serve, cow_files, monkeypatch):
    folder, url, direct = server
    _, proxy, relayed = serve()
    (folder / "t.csv").write_bytes(cow_files["nmc.csv"])
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy)
    assert read_table(find_in_folder(url, "t.csv")).sha256 == catalogue[0].sha256
    load_study(JOB, None)
    assert set(relayed) == {f"{url}/{name}" for name in ("t.csv", "nmc.zip", "mid.zip")}
    assert direct == []
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    read_table(f"{url}/t.csv")
    assert direct == ["/t.csv"]


def test_only_a_wrong_address_is_a_mistake_in_the_input(serve, cow_files, monkeypatch):
    folder, url, _ = serve([503] * 5)
    (folder / "t.csv").write_bytes(cow_files["nmc.csv"])
    with pytest.raises(RunError, match="answered 503"):
        read_table(f"{url}/t.csv")
    assert len(read_table(f"{url}/t.csv"))
    with pytest.raises(InputError, match="no such file"):
        read_table(f"{url}/other.csv")
    with pytest.raises(RunError, match="answered 503"):
        find_in_folder(serve([503] * 9)[1], "t.csv")
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="limit"):
        read_table(f"{url}/t.csv")


def test_an_address_without_an_ending_is_given_a_format(server):
    folder, url, _ = server
    pd.DataFrame({"ccode": [2, 20]}).to_stata(folder / "4171")
    (folder / "4172").write_bytes(zipped({"a.dta": (folder / "4171").read_bytes(), "b.csv": ""}))
    for end in (
        "4171?format=original#format=dta",
        "4172#format=zip#a.dta",
        "4172#a.dta#format=ZIP",
    ):
        assert read_table(f"{url}/{end}").codes("ccode").tolist() == [2, 20]
    for end in ("4171", "4171#format=stata"):
        with pytest.raises(InputError, match="#format=dta"):
            read_table(f"{url}/{end}")


def test_a_damaged_cache_is_mended(catalogue):
    first = load_study(JOB, None)
    (downloads.cache_folder() / "mid.zip").write_bytes(b"PK")
    assert load_study(JOB, None).sources == first.sources


def test_a_ready_made_file_is_downloaded_beside_a_data_folder(catalogue, server):
    folder, url, requests = server
    (folder / "majors2024.csv").write_text("ccode,styear,stmonth,stday,endyear\n1,1980,1,1,1999\n")
    catalogue.append(Published("majors2024.csv", f"{url}/majors2024.csv"))
    (data := folder.parent / "data").mkdir()
    for name in ("nmc.zip", "mid.zip"):
        shutil.copy(folder / name, data)
    panel = load_study(load_job(JOB, {"covariates.major_power": True}), str(data)).panel
    assert panel["major_power"].equals((panel["ccode"] == 1).astype(float))
    assert requests == ["/majors2024.csv"]


@pytest.mark.parametrize("unzipped", [False, True])
def test_the_two_zips_as_a_browser_leaves_them(unzipped, cow_files, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "CATALOGUE", PUBLISHED)
    nmc, mida, midb = cow_files.values()
    archives = {
        "NMCv7": {"NMCv7/NMC-v7-abridged.zip": zipped({"NMC-70-abridged.csv": nmc})},
        "MID-5-Data-and-Supporting-Materials": {"MIDA 5.0.csv": mida, "MIDB 5.0.csv": midb},
    }
    for name, members in archives.items():
        raw = zipped(members)
        if unzipped:
            zipfile.ZipFile(io.BytesIO(raw)).extractall(tmp_path / name.removeprefix("NMCv7"))
        else:
            (tmp_path / f"{name}.zip").write_bytes(raw)
    hashes = [source.sha256 for source in load_study(Job(), str(tmp_path)).sources]
    assert hashes == [hashlib.sha256(raw).hexdigest() for raw in cow_files.values()]


def test_the_catalogue_accepts_the_published_files(data_dir):
    # The copy of NMC 7 in the folder is a conversion, and it has no majors2024.csv.
    for file in PUBLISHED:
        if file.name not in ("NMC-70-abridged.csv", "majors2024.csv"):
            with open(find_in_folder(str(data_dir), file.name), "rb") as copy:
                unzipped = replace(file, url=file.name, archive_sha256=None)
                assert len(downloads._verified(unzipped, copy.read()))


def test_urls_are_read_and_their_credentials_hidden(server, cow_files):
    folder, url, _ = server
    for name, raw in cow_files.items():
        (folder / name).write_bytes(raw)
        fsspec.filesystem("memory").pipe(f"/cow/{name.upper()}", raw)
    private = url.replace("://", "://me:secret@")
    study = load_study(JOB, f"{private}?token=secret")
    assert study.sources[0].name == "nmc.csv"
    assert "secret" not in repr(study.sources)
    assert study.events.equals(load_study(JOB, "memory://cow").events)
    with pytest.raises(InputError, match=r"none\.csv") as caught:
        read_table(f"{private}/none.csv?token=secret")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    ["s3://k:a/b+c@host/t.csv", "s3://k:a?b#c@host/t.csv", "s3://host/t.csv?who=a@b&key=c"],
)
def test_awkward_credentials(url):
    assert without_credentials(url) == "s3://host/t.csv"


def test_a_loose_name_must_be_unambiguous(tmp_path):
    (tmp_path / "a_b.csv").touch()
    assert find_in_folder(str(tmp_path), "A B.csv").endswith("a_b.csv")
    (tmp_path / "a-b.csv").touch()
    with pytest.raises(InputError, match="several files"):
        find_in_folder(str(tmp_path), "A B.csv")
