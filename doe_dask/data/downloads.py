"""The publishers' files: where each is, and fetching it once into the user's cache."""

import hashlib
import io
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

from doe_dask.data.study import COMPONENTS
from doe_dask.data.tables import Table, limits, parse_table
from doe_dask.data.tables.locations import display_name, loose, read_bytes
from doe_dask.errors import InputError

_COW = "https://correlatesofwar.org/wp-content/uploads/"
_PAPER = (
    "https://raw.githubusercontent.com/brentonk/crpn/c4edafa1175b2063ae183a9d8d3db9663dca088d/data/"
)
_MID_5 = _COW + "MID-5-Data-and-Supporting-Materials.zip"


@dataclass(frozen=True)
class Published:
    """A file is checked by its hash where the publisher's bytes are known, else by its shape."""

    name: str
    url: str
    members: tuple[str, ...] = ()  # the way down through nested zip files
    sha256: str | None = None
    archive_sha256: str | None = None
    columns: tuple[str, ...] = ()
    rows: int | None = None

    def directions(self) -> str:
        return " > ".join([self.url, *self.members])


def _direct(folder: str, name: str, sha256: str) -> Published:
    return Published(name, folder + name, sha256=sha256)


def _zipped(url: str, *members: str, columns: tuple[str, ...], rows: int | None) -> Published:
    return Published(display_name(members[-1]), url, members, columns=columns, rows=rows)


_SPELL = ("ccode", "styear", "endyear")
CATALOGUE = (
    _direct(
        _PAPER, "NMC_v4_0.csv", "9b330a5918a9baa27a07499af0a07c6472507129c923bcd3d1b2e83036f09883"
    ),
    _direct(
        _PAPER, "MIDA_4.01.csv", "acf78735e0058efd7662246f0d74f137211987d696948c718038a3955ccf8079"
    ),
    _direct(
        _PAPER, "MIDB_4.01.csv", "b8f8ee98bfe9336e5070e24e5724da1d9431db587808e61e174ffb768e20b6b3"
    ),
    _direct(
        _COW,
        "Inter-StateWarData_v4.0.csv",
        "2535e30b145141c331a07d12d91e498ad8bdd3db32ba8d3bd88c4fda54817731",
    ),
    Published(
        "NMC-70-abridged.csv",
        _COW + "NMCv7.zip",
        ("NMCv7/NMC-v7-abridged.zip", "NMC-70-abridged.csv"),
        sha256="807a7092ea50b5957c7280d591dac5db16e572f6158fda0fa6c306bc27d8bf7a",
        archive_sha256="07b7396cbf0a06a3a57d97dfb56e316c5720b6feeab06db4578bcb6447be51a9",
    ),
    _zipped(
        _COW + "NMC_Documentation-6.0.zip",
        "NMC-60-abridged.zip",
        "NMC-60-abridged.csv",
        columns=("ccode", "year", *COMPONENTS, "cinc"),
        rows=15_951,
    ),
    _zipped(_MID_5, "MIDA 5.0.csv", columns=("dispnum", "styear", "outcome"), rows=2_436),
    _zipped(_MID_5, "MIDB 5.0.csv", columns=("dispnum", "ccode", "sidea"), rows=5_883),
    _zipped(_COW + "States2024.zip", "States2024/statelist2024.csv", columns=_SPELL, rows=244),
    _zipped(
        _COW + "MajorPowers2024.zip", "MajorPowers2024/majors2024.csv", columns=_SPELL, rows=None
    ),
    _zipped(
        _COW + "DirectContiguity320.zip",
        "DirectContiguity320/contdird.csv",
        columns=("state1no", "state2no", "year", "conttype"),
        rows=82_498,
    ),
    Published(
        "COW-country-codes.csv", _COW + "COW-country-codes.csv", columns=("ccode", "statenme")
    ),
)


class DownloadError(InputError):
    """A published file that could not be fetched, or that was not what it should be."""


def published(name: str) -> Published | None:
    return next((file for file in CATALOGUE if loose(file.name) == loose(name)), None)


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("DOE_CACHE") or pooch.os_cache("doe-dask")).expanduser()


def download(file: Published) -> Table:
    """The verified table, from the cache if it is there. What fails the check is not kept."""
    import pooch

    cached = cache_folder() / display_name(file.url)
    known_hash = file.archive_sha256 if file.members else file.sha256
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        store = pooch.Pooch(cached.parent, "", {cached.name: known_hash}, {cached.name: file.url})
        store.fetch(cached.name)
    except ValueError as error:
        raise DownloadError(f"{file.url} does not have the expected checksum.") from error
    except OSError as error:
        raise DownloadError(f"Cannot download {file.url} to {cached.parent}: {error}") from error
    try:
        return _verified(file, read_bytes(str(cached)))
    except (InputError, zipfile.BadZipFile) as error:
        cached.unlink(missing_ok=True)
        raise DownloadError(f"{file.url} is not the expected file: {error}") from error


def _verified(file: Published, raw: bytes) -> Table:
    for member in file.members:
        raw = _unzip(raw, display_name(member))
    if file.sha256 and hashlib.sha256(raw).hexdigest() != file.sha256:
        raise InputError(f"{file.name} has another checksum.")
    table = parse_table(file.name, raw)
    for column in file.columns:
        table.column(column)
    if file.rows and len(table) != file.rows:
        raise InputError(f"{file.name} has {len(table):,} rows and should have {file.rows:,}.")
    return table


def _unzip(raw: bytes, name: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        found = [path for path in archive.namelist() if loose(display_name(path)) == loose(name)]
        if len(found) != 1:
            raise InputError(f"it holds {len(found)} files named {name}.")
        with archive.open(found[0]) as member:
            return limits.read_all(name, member)
