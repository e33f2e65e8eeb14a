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
    """
    Of two rows for one state and year, such as Russia's and the USSR's, the lower one holds. A
    pair's standing is the sum of its two states', hence the steps.
    """

    OWN = 0  # what the state was called in those very years
    USUAL = 1
    OUTDATED = 2  # a newer code has taken over
    FOREIGN = 3  # the system does not use the code in that year
    # The rest describe another territory than the state's.
    STAND_IN = 10  # today's country, as Austria is for Austria-Hungary
    FORMER = 11  # a country of other years, as Yugoslavia is for the Serbia of 1900
    PART = 12  # not even a name for the state, as Serbia is none for Yugoslavia


class Meaning(NamedTuple):
    ccode: int
    first: int = 0
    last: int = ALWAYS
    claim: Standing = Standing.USUAL


Meanings = tuple[Meaning, ...]  # none for a region or a territory

_SHORT_WORDS = {"saint": "st", "republic": "rep", "democratic": "dem"}


def _records(file: str) -> list[list[str]]:
    lines = files("doe_dask.data").joinpath(file).read_text(encoding="utf-8").splitlines()
    return [line.split("|") for line in lines if line and not line.startswith("#")]


def _meanings(written: str) -> Meanings:
    """From such as "305 1919-; 300 -1918 stand-in"."""
    parts = re.findall(r"(\d+)(?: (\d*)-(\d*))? ?([a-z-]*)", written)
    standings = {"": Standing.USUAL} | {s.name.lower().replace("_", "-"): s for s in Standing}
    return tuple(
        Meaning(int(ccode), int(first or 0), int(last or ALWAYS), standings[word])
        for ccode, first, last, word in parts
    )


class _Line(NamedTuple):
    ccode: int
    letters: list[str]
    numbers: list[str]
    names: list[str]
    meanings: Meanings


@cache
def _lines() -> list[_Line]:
    lines = []
    for number, letters, numbers, names, *written in _records("countries.txt"):
        listed, meanings = names.split("; ") if names else [], _meanings([*written, number][0])
        lines.append(_Line(int(number), letters.split(), numbers.split(), listed, meanings))
    return lines


@cache
def common_names() -> dict[int, list[str]]:
    """The names of each of COW's states, the usual one first."""
    names: dict[int, list[str]] = {}
    for line in _lines():
        names.setdefault(line.ccode, []).extend(line.names)
    return names


def former_names() -> dict[int, list[tuple[str, int, int]]]:
    """What a state was called in other years, with the first and the last of them."""
    names: dict[int, list[tuple[str, int, int]]] = {}
    for line in _lines():
        for meaning in line.meanings:
            if line.names and meaning.claim == Standing.OWN:
                names.setdefault(line.ccode, []).append(
                    (line.names[0], meaning.first, meaning.last)
                )
    return names


@cache
def territory_holders() -> dict[int, Meanings]:
    """The states that held a state's territory in years in which it was none itself."""
    holders: dict[int, Meanings] = {}
    for ccodes, written in _records("territories.txt"):
        for ccode in map(int, ccodes.split()):
            holders[ccode] = holders.get(ccode, ()) + _meanings(written)
    return holders


def name_key(name: str) -> str:
    """What "Korea, Rep." and "Republic of Korea" have in common."""
    letters = re.sub(r"[\u0300-\u036f.'\u2019]", "", unicodedata.normalize("NFKD", name))
    words = [w for w in re.findall(r"\w+", letters.casefold()) if w not in ("the", "of", "and")]
    return " ".join(sorted(_SHORT_WORDS.get(word, word) for word in words))


@cache
def meanings_in(system: CodeSystem) -> dict[str, Meanings]:
    """Every code of a system as text; for names, their `name_key`."""
    spell = name_key if system == "name" else str
    match system:
        case "name":
            known = {spell(name): line.meanings for line in _lines() for name in line.names}
        case "iso3":
            known = {code: line.meanings for line in _lines() for code in line.letters}
        case "iso-numeric":
            known = {code: line.meanings for line in _lines() for code in line.numbers}
        case "vdem":
            known = {code: (Meaning(line.ccode),) for line in _lines() for code in line.letters}
        case _:
            known = {str(ccode): (Meaning(ccode),) for ccode in common_names()}
    for owner, codes, written in _records("codes.txt"):
        if owner == system:
            known |= dict.fromkeys(map(spell, codes.split("; ")), _meanings(written))
    return known


def meanings_of_name(name: str) -> Meanings | None:
    """A double name, such as "Myanmar (Burma)", is known if both parts name one state."""
    known = meanings_in("name")
    if name_key(name) in known:
        return known[name_key(name)]
    parts = [known.get(name_key(part)) for part in re.split(r"[()/]", name) if part.strip()]
    found = [meanings for meanings in parts if meanings]
    if len(found) == len(parts) and len({meanings[0].ccode for meanings in found}) == 1:
        # "Italy/Sardinia" follows the state through time, but "Türkiye (Turkey)" does not.
        return found[0] + (Meaning(found[0][0].ccode),) * (len(set(found)) > 1)
    return None
