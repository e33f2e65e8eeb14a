"""Which release a Correlates of War file is, and what its users must cite."""

import pandas as pd

from doe_dask.data.study import COMPONENTS, Source
from doe_dask.data.table import Table
from doe_dask.errors import InputError

_SINGER = (
    'Singer, J. David, Stuart Bremer and John Stuckey. 1972. "Capability Distribution, '
    'Uncertainty, and Major Power War, 1820-1965." In Peace, War, and Numbers, ed. Bruce Russett.'
)
_MID_CITATIONS = {
    "MID 4": "Palmer, Glenn, Vito D'Orazio, Michael Kenwick and Matthew Lane. 2015. "
    '"The MID4 Dataset, 2002-2010." Conflict Management and Peace Science 32(2).',
    "MID 5": 'Palmer, Glenn, et al. 2022. "The MID5 Dataset, 2011-2014." '
    "Conflict Management and Peace Science 39(4).",
    "GML": "Gibler, Douglas M., Steven V. Miller and Erin K. Little. 2016. "
    '"An Analysis of the Militarized Interstate Dispute (MID) Dataset, 1816-2001." '
    "International Studies Quarterly 60(4).",
}
_NMC_BY_VERSION = {"4": "4.0", "2011": "5.0", "2021": "6.0"}
_NMC_BY_EXTENT = {
    (14_199, 2007): "4.0",
    (15_171, 2012): "5.0",
    (15_951, 2016): "6.0",
    (17_121, 2022): "7.0",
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


def capabilities_source(table: Table) -> Source:
    last_year = int(table.years("year").max())
    number = _NMC_BY_VERSION.get(_version(table)) or _NMC_BY_EXTENT.get((len(table), last_year))
    release = f"NMC {number}" if number else "NMC, release not recognised"
    return Source("data.capabilities", table.name, table.sha256, release, _SINGER)


def _mid_release(table: Table) -> str:
    version = _version(table)
    if version.casefold().startswith("gml-"):
        return f"GML {version[4:]}"
    if version[:1] in ("4", "5"):
        return f"MID {version}" + ("" if "." in version else ".0")
    return "MID 5.0" if table.find("ongo2014") else ""


def dispute_sources(disputes: Table, participants: Table) -> tuple[Source, Source]:
    first, second = _mid_release(disputes), _mid_release(participants)
    if first and second and first != second:
        raise InputError(
            f"{disputes.name} is {first} and {participants.name} is {second}. "
            "Set data.disputes and data.participants to the two files of one release."
        )
    release = first or second or "MID, release not recognised"
    citation = next((text for key, text in _MID_CITATIONS.items() if release.startswith(key)), "")
    return (
        Source("data.disputes", disputes.name, disputes.sha256, release, citation),
        Source("data.participants", participants.name, participants.sha256, release, citation),
    )
