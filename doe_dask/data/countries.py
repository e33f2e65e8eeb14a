"""What each code and name of a country means in COW's numbers, year by year."""

import re
import unicodedata
from enum import IntEnum
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from doe_dask.job import CodeSystem

ALWAYS = 9_999  # later than any year


class Standing(IntEnum):
    """Of two rows for one state and year, such as Russia's and the USSR's, the lower one holds."""

    OF_THE_TIME = 0
    USUAL = 1
    STAND_IN = 2


class Meaning(NamedTuple):
    ccode: int
    first: int = 0
    last: int = ALWAYS
    claim: Standing = Standing.USUAL


Meanings = tuple[Meaning, ...]  # the first that covers a year is the meaning in that year


def _formerly(ccode: int, first: int, last: int) -> Meanings:
    return Meaning(ccode, first, last, Standing.OF_THE_TIME), Meaning(
        ccode, claim=Standing.STAND_IN
    )


def _continued(old: int, year: int, new: int) -> Meanings:
    """One state to others and two to COW, which has both in the year of the change."""
    return Meaning(old, last=year), Meaning(new, first=year)


# Today's names and ISO codes, where they do not mean one COW number in all years.
_BY_YEAR: dict[int, Meanings] = {
    255: (Meaning(255, last=1945), Meaning(255, 1990), Meaning(260, 1946, 1990, Standing.STAND_IN)),
    260: (Meaning(260, last=1990), Meaning(255, first=1990, claim=Standing.STAND_IN)),
    305: (Meaning(305, first=1919), Meaning(300, last=1918, claim=Standing.STAND_IN)),
    345: (Meaning(345, last=1917), Meaning(345, first=1992)),  # between, only a part of Yugoslavia
    679: (Meaning(679, first=1990), Meaning(678, last=1990, claim=Standing.STAND_IN)),
    730: (Meaning(730, last=1910),),  # later, "Korea" could be either
}
# The numbers that differ from COW's. Those without a meaning are states that COW lacks.
_GLEDITSCH_WARD: dict[int, Meanings] = {
    260: _continued(260, 1990, 255),
    340: (Meaning(345),),
    345: _formerly(345, 1918, 2005),
    678: _continued(678, 1990, 679),
    970: (Meaning(946),),
    971: (Meaning(970),),
    972: (Meaning(955),),
    973: (Meaning(947),),
    **dict.fromkeys((89, 99, 396, 397, 563, 564, 711, 815), ()),
}
_POLITY: dict[int, Meanings] = {
    305: (Meaning(300, last=1918), Meaning(305, first=1919)),
    324: _formerly(325, 0, 1860),
    341: (Meaning(347),),
    342: (Meaning(345),),
    345: _formerly(345, 1921, 1990),
    347: _formerly(345, 1991, 2005),
    348: (Meaning(341),),
    364: _formerly(365, 1922, 1991),
    525: (Meaning(626),),
    529: (Meaning(530),),
    530: _formerly(530, 0, 1992),
    625: _formerly(625, 0, 2010),
    626: (Meaning(625),),
    769: _formerly(770, 0, 1971),
    816: _formerly(816, 0, 1975),
    818: (Meaning(816),),
    **dict.fromkeys((89, 99, 564), ()),
}
_SHORT_WORDS = {"saint": "st", "republic": "rep", "democratic": "dem"}


class _Line(NamedTuple):
    letters: list[str]
    numbers: list[str]
    names: list[str]
    ccode: int
    meanings: Meanings


@cache
def _lines() -> list[_Line]:
    text = files("doe_dask.data").joinpath("countries.txt").read_text(encoding="utf-8")
    lines = []
    for line in text.splitlines():
        if not line.startswith("#"):
            number, letters, numbers, names, *years = line.split("|")
            ccode = int(number)
            meanings = _BY_YEAR.get(ccode, (Meaning(ccode),))
            if years:
                meanings = _formerly(ccode, *map(int, years[0].split("-")))
            listed = names.split("; ") if names else []
            lines.append(_Line(letters.split(), numbers.split(), listed, ccode, meanings))
    return lines


@cache
def common_names() -> dict[int, list[str]]:
    """The names of each of COW's states, the usual one first."""
    names: dict[int, list[str]] = {}
    for line in _lines():
        names.setdefault(line.ccode, []).extend(line.names)
    return names


def name_key(name: str) -> str:
    """What "Korea, Rep." and "Republic of Korea" have in common."""
    letters = re.sub(r"[\u0300-\u036f.'\u2019]", "", unicodedata.normalize("NFKD", name))
    words = [w for w in re.findall(r"\w+", letters.casefold()) if w not in ("the", "of", "and")]
    return " ".join(sorted(_SHORT_WORDS.get(word, word) for word in words))


@cache
def meanings_in(system: CodeSystem) -> dict[str, Meanings]:
    """Every code of a system as text; for names, their `name_key`."""
    if system == "name":
        return {name_key(name): line.meanings for line in _lines() for name in line.names}
    if system == "iso3":
        return {code: line.meanings for line in _lines() for code in line.letters}
    if system == "iso-numeric":
        return {code: line.meanings for line in _lines() for code in line.numbers}
    cow = {ccode: (Meaning(ccode),) for ccode in common_names()}
    differing = {"cow": {}, "gw": _GLEDITSCH_WARD, "polity": _POLITY}[system]
    return {str(number): meanings for number, meanings in (cow | differing).items()}


def meanings_of_name(name: str) -> Meanings | None:
    """A double name, such as "Myanmar (Burma)", is known if both parts name one state."""
    known = meanings_in("name")
    if name_key(name) in known:
        return known[name_key(name)]
    parts = [known.get(name_key(part)) for part in re.split(r"[()/]", name) if part.strip()]
    found = [meanings for meanings in parts if meanings]
    if len(found) == len(parts) and len({meanings[0].ccode for meanings in found}) == 1:
        return (*found[0], Meaning(found[0][0].ccode))
    return None
