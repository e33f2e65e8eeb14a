import hashlib
import io
import zipfile
from dataclasses import replace

import fsspec
import pytest

from doe_dask.data import downloads
from doe_dask.data.downloads import Published
from doe_dask.data.load import load_study
from doe_dask.data.tables import read_table
from doe_dask.data.tables.locations import find_in_folder, without_secrets
from doe_dask.errors import InputError
from doe_dask.job.input_schema import Data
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
            ("v7/inner.zip", "nmc.csv"),
            hashlib.sha256(nmc).hexdigest(),
        ),
        Published("mida.csv", f"{url}/mid.zip", ("mida.csv",), columns=("outcome",), rows=80),
        Published("midb.csv", f"{url}/mid.zip", ("midb.csv",), columns=("sidea",)),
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
        {"members": ("other.csv",)},
    ],
)
def test_a_wrong_download_is_refused_and_not_kept(change, catalogue):
    catalogue[0] = replace(catalogue[0], **change)
    with pytest.raises(InputError, match=r"(?s)--data.*nmc\.csv, from .*midb\.csv, from"):
        load_study(JOB, None)
    assert not list(downloads.cache_folder().iterdir())


def test_a_missing_file_or_an_error_page(catalogue, server):
    (server[0] / "mid.zip").unlink()
    with pytest.raises(InputError, match=r"(?s)Cannot download.*--data"):
        load_study(JOB, None)
    (server[0] / "mid.zip").write_text("<html>Try later</html>")
    with pytest.raises(InputError, match="not the expected file"):
        load_study(JOB, None)


def test_a_data_folder_is_never_filled_by_download(catalogue, server, tmp_path):
    with pytest.raises(InputError, match=r"nmc\.csv, from http"):
        load_study(JOB, str(tmp_path))
    assert server[2] == []


def test_the_catalogue_accepts_the_published_files(data_dir):
    # The copy of NMC 7 in the folder is a conversion, and it has no majors2024.csv.
    for file in PUBLISHED:
        if file.name not in ("NMC-70-abridged.csv", "majors2024.csv"):
            with open(find_in_folder(str(data_dir), file.name), "rb") as copy:
                assert len(downloads._verified(replace(file, members=()), copy.read()))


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
    assert without_secrets(url) == "s3://host/t.csv"


def test_a_loose_name_must_be_unambiguous(tmp_path):
    (tmp_path / "a_b.csv").touch()
    assert find_in_folder(str(tmp_path), "A B.csv").endswith("a_b.csv")
    (tmp_path / "a-b.csv").touch()
    with pytest.raises(InputError, match="several files"):
        find_in_folder(str(tmp_path), "A B.csv")
