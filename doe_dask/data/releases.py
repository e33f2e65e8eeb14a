"""Which release a Correlates of War file is, and what its users must cite."""

import tomllib
from importlib.resources import files

import numpy as np
import pandas as pd

from doe_dask.common.messages import InputError
from doe_dask.data.study import COMPONENTS, Source, dyad_keys
from doe_dask.data.tables.table import Table, plain
from doe_dask.job.input_schema import Covariates, UserTable

CITATIONS = tomllib.loads(files("doe_dask.data").joinpath("citations.toml").read_text("utf-8"))

_SURPLUS = "GDP and surplus domestic product", ["surplus", "peacesciencer"]
_READY_MADE = {  # release and citations
    "distance": ("Capitals from peacesciencer", ["peacesciencer"]),
    "allies": ("ATOP defence pacts", ["ATOP", "peacesciencer"]),
    "gdp": _SURPLUS,
    "sdp": _SURPLUS,
}
_NMC_BY_VERSION = {"4": "NMC 4.0", "2011": "NMC 5.0", "2021": "NMC 6.0", "2025": "NMC 7.0"}
_NMC_EXTENTS = {  # rows and last year
    "NMC 4.0": (14_199, 2007),
    "NMC 5.0": (15_171, 2012),
    "NMC 6.0": (15_951, 2016),
    "NMC 7.0": (17_121, 2022),
}
_MID_ROWS = {"MID 4.01": (2_586, 6_132), "MID 5.0": (2_436, 5_883), "GML 2.1": (2_199, 5_300)}
_MAJOR_POWERS_HEADERS = {
    *("stateabb", "ccode", "version"),
    *("styear", "stmonth", "stday", "endyear", "endmonth", "endday"),
}
_ROLES = {
    "data.capabilities": ("capabilities (NMC)", COMPONENTS),
    "data.disputes": ("disputes (MIDA)", ("outcome", "styear")),
    "data.participants": ("participants (MIDB)", ("sidea", "ccode")),
}


def check_role(table: Table, role: str) -> None:
    """Refuse a file that has the columns of another of the three."""
    fits = [key for key, (_, columns) in _ROLES.items() if all(map(table.find, columns))]
    if fits and role not in fits:
        raise InputError(
            f"{role} should name the file of {_ROLES[role][0]}, but {table.name} has the columns "
            f"of {_ROLES[fits[0]][0]}. Are the files swapped? This one belongs under {fits[0]}."
        )


def _version(table: Table) -> str:
    if not table.find("version"):
        return ""
    versions = table.text("version").dropna().unique()
    version = versions[0].replace(",", ".") if len(versions) == 1 else ""
    number = pd.to_numeric(version, errors="coerce")
    return version if pd.isna(number) else f"{number:g}"


def _with_rows(release: str, rows: int, published: int) -> str:
    return release if rows == published else f"{release}, altered: {rows:,} of {published:,} rows"


def capabilities_source(table: Table, panel: pd.DataFrame) -> Source:
    extent = len(panel), int(panel["year"].max())
    by_extent = [release for release, known in _NMC_EXTENTS.items() if known == extent]
    release = by_extent[0] if by_extent else _NMC_BY_VERSION.get(_version(table))
    if release:
        rows, last_year = _NMC_EXTENTS[release]
        # As published, the file runs state by state and ends in the release's last year.
        ccode, year = table.codes("ccode"), table.years("year")
        stops_early = (np.diff(ccode) >= 0).all() and year[-1] < extent[1] == last_year
        if len(panel) < rows and stops_early:
            raise InputError(
                f"{table.name} seems cut short: it ends at row {table.lines[-1]}, with state "
                f"{ccode[-1]} in {year[-1]}, and {release} has {rows:,} rows. Fetch it again, or "
                "delete its column 'version' if rows were left out on purpose."
            )
        release = _with_rows(release, len(panel), rows)
    release = release or "NMC, release not recognised"
    return Source("data.capabilities", table.name, table.sha256, release, CITATIONS["NMC"])


def _is_contiguity(table: Table) -> bool:
    return all(map(table.find, ("state1no", "state2no", "year", "conttype")))


def other_source(role: str, table: Table, spec: UserTable | None = None) -> Source:
    """The job's own `source` and `citation` go before what is known of the file."""
    ready_made = spec.ready_made if isinstance(spec, Covariates) else None
    release, works = _READY_MADE.get(str(ready_made), ("", []))
    citation = "\n".join(CITATIONS[work] for work in works)
    if _is_contiguity(table):
        release = f"COW Direct Contiguity {_version(table)}".strip() + ", closest type of a year"
        citation = CITATIONS["contiguity"]
    elif ready_made == "major_power" or {*map(plain, table.frame)} == _MAJOR_POWERS_HEADERS:
        is_earlier = _version(table) == "2016"
        release = f"COW major powers {_version(table)}".strip()
        citation = CITATIONS["states 2016" if is_earlier else "states 2024"]
    if spec:
        release, citation = spec.source or release, spec.citation or citation
    return Source(role, table.name, table.sha256, release, citation)


def without_published_repeats(table: Table) -> Table:
    """COW lists a pair twice in a year in which its contiguity changes. The closer type holds."""
    if not _is_contiguity(table):
        return table
    keys = dyad_keys(table.codes("state1no"), table.codes("state2no"), table.years("year"))
    types = pd.Series(table.numbers("conttype"))
    return table.where(~(types > types.groupby(keys).transform("min")).to_numpy())


def _mid_release(table: Table) -> str:
    version = _version(table)
    if version.casefold().startswith("gml-"):
        return f"GML {version[4:]}"
    if version[:1] in ("4", "5"):
        return f"MID {version}" + ("" if "." in version else ".0")
    return "MID 5.0" if table.find("ongo2014") else ""


def dispute_sources(disputes: Table, participants: Table) -> list[Source]:
    first, second = _mid_release(disputes), _mid_release(participants)
    if first and second and first != second:
        raise InputError(
            f"{disputes.name} is {first} and {participants.name} is {second}. "
            "Set data.disputes and data.participants to the two files of one release."
        )
    release = first or second or "MID, release not recognised"
    citation = next((text for key, text in CITATIONS.items() if release.startswith(key)), "")
    tables = {"data.disputes": disputes, "data.participants": participants}
    published = _MID_ROWS.get(release, (len(disputes), len(participants)))
    return [
        Source(role, table.name, table.sha256, _with_rows(release, len(table), rows), citation)
        for (role, table), rows in zip(tables.items(), published, strict=True)
    ]
