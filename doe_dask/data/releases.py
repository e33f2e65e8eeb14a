"""Which release a Correlates of War file is, and what its users must cite."""

import numpy as np
import pandas as pd

from doe_dask.common.messages import InputError
from doe_dask.data.study import COMPONENTS, Source, dyad_keys
from doe_dask.data.tables.table import Table, plain
from doe_dask.job.input_schema import Covariates, UserTable

NMC = (
    'Singer, J. David, Stuart Bremer and John Stuckey. 1972. "Capability Distribution, '
    'Uncertainty, and Major Power War, 1820-1965." In Peace, War, and Numbers, ed. Bruce Russett. '
    "Beverly Hills: Sage, 19-48.\n"
    'Singer, J. David. 1987. "Reconstructing the Correlates of War Dataset on Material '
    'Capabilities of States, 1816-1985." International Interactions 14: 115-132.'
)
MID_4 = (
    "Palmer, Glenn, Vito D'Orazio, Michael Kenwick and Matthew Lane. 2015. "
    '"The MID4 Dataset, 2002-2010: Procedures, Coding Rules and Description." '
    "Conflict Management and Peace Science 32(2): 222-242."
)
MID_5 = (
    "Palmer, Glenn, Roseanne W. McManus, Vito D'Orazio, Michael R. Kenwick, Mikaela Karstens, "
    "Chase Bloch, Nick Dietrich, Kayla Kahn, Kellan Ritter and Michael J. Soules. 2022. "
    '"The MID5 Dataset, 2011-2014: Procedures, Coding Rules, and Description." '
    "Conflict Management and Peace Science 39(4): 470-482."
)
GML = (
    "Gibler, Douglas M., Steven V. Miller and Erin K. Little. 2016. "
    '"An Analysis of the Militarized Interstate Dispute (MID) Dataset, 1816-2001." '
    "International Studies Quarterly 60(4): 719-730."
)
CONTIGUITY = (
    "Stinnett, Douglas M., Jaroslav Tir, Philip Schafer, Paul F. Diehl and Charles Gochman. 2002. "
    '"The Correlates of War Project Direct Contiguity Data, Version 3." '
    "Conflict Management and Peace Science 19(2): 58-66."
)
STATE_SYSTEM_2016 = (
    'Correlates of War Project. 2017. "State System Membership List, v2016." '
    "https://correlatesofwar.org"
)
STATE_SYSTEM_2024 = (
    'Correlates of War Project. 2025. "State System Membership, v2024." https://correlatesofwar.org'
)
ATOP = (
    "Leeds, Brett Ashley, Jeffrey M. Ritter, Sara McLaughlin Mitchell and Andrew G. Long. 2002. "
    '"Alliance Treaty Obligations and Provisions, 1815-1944." '
    "International Interactions 28: 237-260."
)
SURPLUS = (
    "Anders, Therese, Christopher J. Fariss and Jonathan N. Markowitz. 2020. "
    '"Bread Before Guns or Butter: Introducing Surplus Domestic Product (SDP)." '
    "International Studies Quarterly 64(2): 392-405."
)
WARS = "Sarkees, Meredith Reid and Frank Wayman. 2010. Resort to War: 1816-2007. CQ Press."
BECKLEY = (
    'Beckley, Michael. 2018. "The Power of Nations: Measuring What Matters." '
    "International Security 43(2): 7-44.\n"
    "Fariss, Christopher J., Therese Anders, Jonathan N. Markowitz and Miriam Barnum. 2022. "
    '"New Estimates of Over 500 Years of Historic GDP and Population Data." '
    "Journal of Conflict Resolution 66(3): 553-591."
)
PEACESCIENCER = (
    'Miller, Steven V. 2022. "peacesciencer: An R Package for Quantitative Peace Science '
    'Research." Conflict Management and Peace Science 39(6): 755-779.'
)


_MID_CITATIONS = {"MID 4": MID_4, "MID 5": MID_5, "GML": GML}
_SURPLUS = "GDP and surplus domestic product", f"{SURPLUS}\n{PEACESCIENCER}"
_READY_MADE = {  # release and citation
    "distance": ("Capitals from peacesciencer", PEACESCIENCER),
    "allies": ("ATOP defence pacts", f"{ATOP}\n{PEACESCIENCER}"),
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
    return Source("data.capabilities", table.name, table.sha256, release, NMC)


def _is_contiguity(table: Table) -> bool:
    return all(map(table.find, ("state1no", "state2no", "year", "conttype")))


def other_source(role: str, table: Table, spec: UserTable | None = None) -> Source:
    """The job's own `source` and `citation` go before what is known of the file."""
    ready_made = spec.ready_made if isinstance(spec, Covariates) else None
    release, citation = _READY_MADE.get(str(ready_made), ("", ""))
    if _is_contiguity(table):
        release = f"COW Direct Contiguity {_version(table)}".strip() + ", closest type of a year"
        citation = CONTIGUITY
    elif ready_made == "major_power" or {*map(plain, table.frame)} == _MAJOR_POWERS_HEADERS:
        is_earlier = _version(table) == "2016"
        release = f"COW major powers {_version(table)}".strip()
        citation = STATE_SYSTEM_2016 if is_earlier else STATE_SYSTEM_2024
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
    citation = next((text for key, text in _MID_CITATIONS.items() if release.startswith(key)), "")
    tables = {"data.disputes": disputes, "data.participants": participants}
    published = _MID_ROWS.get(release, (len(disputes), len(participants)))
    return [
        Source(role, table.name, table.sha256, _with_rows(release, len(table), rows), citation)
        for (role, table), rows in zip(tables.items(), published, strict=True)
    ]
