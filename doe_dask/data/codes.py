"""A table's columns of states, in any system of codes, read as COW's numbers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.countries import (
    ALWAYS,
    Meaning,
    Meanings,
    common_names,
    meanings_in,
    meanings_of_name,
    name_key,
)
from doe_dask.data.study import CODE_LIMIT
from doe_dask.data.tables import cells
from doe_dask.data.tables.table import Table, dyad_columns, has_dyad_columns, plain
from doe_dask.job import CodeSystem
from doe_dask.job.input_schema import Keys


class _System(NamedTuple):
    title: str
    unknown: str
    headers: tuple[str, ...]


_SYSTEMS: dict[CodeSystem, _System] = {
    "cow": _System(
        "COW's numbers", "a code is not one of COW's", ("ccode", "cowcode", "cow_code", "cown")
    ),
    "gw": _System(
        "Gleditsch and Ward's codes",
        "a code is not one of Gleditsch and Ward's",
        ("gwcode", "gwno", "gw_code", "gwn", "gwid"),
    ),
    "polity": _System("Polity's codes", "a code is not one of Polity's", ()),
    "iso-numeric": _System(
        "ISO numbers",
        "a code is not the ISO number of a state",
        ("iso3n", "iso_numeric", "iso_num", "m49"),
    ),
    "iso3": _System(
        "ISO's three letters",
        "a code is not the ISO code of a state",
        ("iso3", "iso3c", "iso_code", "iso", "country_code", "countrycode", "country_text_id"),
    ),
    "name": _System(
        "country names",
        "a name is unknown or ambiguous",
        ("country", "country_name", "countryname", "name", "statename", "statenme", "state"),
    ),
}
_SIDES = (("1", "2"), ("_a", "_b"), ("a", "b"), ("_1", "_2"), ("_o", "_d"))
BLANK = "a state is blank"
NO_STATE = "a code or name stands for no one state of COW's in that year"

# Numbers that COW never uses, or not in these years.
_POLITY_MARKS = (324, 342, 348, 364, 525, 529, 769, 818)
_GW_MARKS = (340, 396, 397, 563, 564, 711, 815, 971, 972, 973)
_UNITED_IN_1990 = {260: 255, 678: 679}
_COW_LETTERS = {"UKG", "GMY", "FRN", "SPN", "AUL", "NTH", "SWD", "ROK", "SAF"}


def _is_whole(spelled: str) -> bool:
    """A spreadsheet may write 395 as 3.95E+02."""
    return (
        bool(re.fullmatch(r"\d{1,15}|\d(\.\d+)?[eE]\+?0?\d", spelled)) and float(spelled) % 1 == 0
    )


@dataclass(frozen=True)
class StateColumn:
    """Each distinct cell is looked up once, so that millions of rows cost only indexing."""

    header: str
    spelled: list[str]  # the distinct cells; "" for a blank
    meanings: list[Meanings | None]  # of each distinct cell; None if it is unknown
    cell: Ints  # each row's position in those two

    @classmethod
    def read(cls, table: Table, header: str, codes: CodeSystem) -> "StateColumn":
        cell, _ = pd.factorize(table.cells(header), use_na_sentinel=False)
        distinct = table.where(np.unique(cell, return_index=True)[1])
        # Stata's value labels give names, and would hide numbers.
        lettered = codes in ("name", "iso3")
        text = distinct.text(header) if lettered else cells.as_text(distinct.cells(header))
        spelled = [str(int(float(s))) if _is_whole(s) else s for s in text.fillna("")]
        return cls(header, spelled, [_look_up(s, codes) for s in spelled], cell)

    @property
    def settled(self) -> dict[str, str]:
        """What each name was taken for, unless it is simply a state's usual one."""
        settled = {}
        for spelled, meanings in zip(self.spelled, self.meanings, strict=True):
            if meanings and not spelled.isdecimal() and spelled.upper() not in meanings_in("iso3"):
                usual = {meaning.ccode: common_names()[meaning.ccode][0] for meaning in meanings}
                if [*map(name_key, usual.values())] != [name_key(spelled)]:
                    labels = (f"{name} ({ccode})" for ccode, name in usual.items())
                    settled[spelled] = " or, by year, ".join(labels)
        return settled

    @property
    def unknown(self) -> list[str]:
        return [s for s, m in zip(self.spelled, self.meanings, strict=True) if s and m is None]

    def causes(self, codes: CodeSystem) -> dict[str, Bools]:
        """Why a row has no state, whatever its year."""
        return {
            BLANK: np.array([not s for s in self.spelled])[self.cell],
            _SYSTEMS[codes].unknown: np.array([m is None for m in self.meanings])[self.cell],
        }

    def in_years(self, rows: Ints, year: Ints) -> tuple[Ints, Ints, Ints]:
        """
        COW's number for these rows, their `Standing` to it, and a second number for which a row may
        stand in; 0 where there is none. The year 0 asks for today's meaning, and an earlier one.
        """
        ccode, claim, second = np.zeros((3, len(rows)), np.int64)
        cell, when = self.cell[rows], np.where(year == 0, ALWAYS, year)
        listed = [meanings or () for meanings in self.meanings]
        for k in range(max(map(len, listed))):
            kth = np.array([m[k] if k < len(m) else Meaning(0, 0, -1) for m in listed], np.int16)
            number, first, last, strength = kth[cell].T
            found = (ccode == 0) & (first <= when) & (when <= last)
            ccode[found], claim[found] = number[found], strength[found]
            holds = (first <= when) & (when <= last) | (year == 0) & (number > 0)
            second = np.where(holds & (number != ccode), number, second)
        return ccode, claim, np.where(second == ccode, 0, second)


def _look_up(spelled: str, codes: CodeSystem) -> Meanings | None:
    if codes == "name":
        return meanings_of_name(spelled)
    if codes == "cow":  # a later release, or a made-up world, has numbers of its own
        in_range = spelled.isdecimal() and 0 < int(spelled) < CODE_LIMIT
        return (Meaning(int(spelled)),) if in_range else None
    return meanings_in(codes).get(spelled.upper())


@dataclass(frozen=True)
class StateCodes:
    table: Table
    columns: list[StateColumn]
    ccodes: tuple[Ints, ...]  # one a column; 0 where a row has none
    causes: dict[str, Bools]  # of the rows that lack a code, each under its first cause

    @property
    def settled(self) -> dict[str, str]:
        return {name: state for column in self.columns for name, state in column.settled.items()}

    def refuse(self) -> None:
        """Raise an InputError at the first row that lacks a code, if there is one."""
        for cause, rows in self.causes.items():
            for column, ccodes in zip(self.columns, self.ccodes, strict=True):
                self.table.refuse(rows & (ccodes == 0), column.header, f"names no state: {cause}")


def read_states(
    table: Table,
    headers: Sequence[str],
    year: Ints,
    codes: CodeSystem | None,
    *,
    option: str = "--codes",
    states: Iterable[int] = (),
) -> StateCodes:
    """Without `codes` the numbers are COW's, unless they bear the marks of another system."""
    columns, causes = read_columns(table, headers, codes, option)
    ccodes = tuple(column.in_years(np.arange(len(table)), year)[0] for column in columns)
    if codes is None:
        refuse_foreign_numbers(table, ccodes, year, option, states)
    causes[NO_STATE] = np.any([ccode == 0 for ccode in ccodes], axis=0)
    return StateCodes(table, columns, ccodes, by_first_cause(causes))


def read_columns(
    table: Table, headers: Sequence[str], codes: CodeSystem | None, option: str
) -> tuple[list[StateColumn], dict[str, Bools]]:
    """The columns, and the causes for which rows have no state in any year."""
    columns = [StateColumn.read(table, table.column(header), codes or "cow") for header in headers]
    for column in columns:
        _refuse_other_kind(table, column, codes, option)
    by_column = [column.causes(codes or "cow") for column in columns]
    return columns, {cause: np.any([c[cause] for c in by_column], axis=0) for cause in by_column[0]}


def settled_names(columns: Sequence[StateColumn]) -> list[str]:
    """A sentence for each name that is not simply a state's usual one."""
    settled = {name: state for column in columns for name, state in column.settled.items()}
    return [f"{name!r} is taken for {state}." for name, state in settled.items()]


def by_first_cause(causes: dict[str, Bools]) -> dict[str, Bools]:
    """Each row under the first cause that applies, without the causes that are left empty."""
    disjoint, taken = {}, np.zeros_like(next(iter(causes.values())))
    for cause, applies in causes.items():
        if (rows := applies & ~taken).any():
            disjoint[cause] = rows
        taken = taken | applies
    return disjoint


def state_columns(table: Table, keys: Keys, codes: CodeSystem | None) -> tuple[str, str]:
    """The headers of A's and B's states: those in `keys`, the system's usual ones, or COW's."""
    if not (keys.ccode_a or keys.ccode_b):
        for system in [codes] if codes else [] if has_dyad_columns(table, keys) else _SYSTEMS:
            for stem in _SYSTEMS[system].headers if system != "cow" else ():
                for side_a, side_b in _SIDES:
                    if (a := table.find(stem + side_a)) and (b := table.find(stem + side_b)):
                        return a, b
    return dyad_columns(table, keys)


def state_column(table: Table, keys: Keys, codes: CodeSystem | None) -> str:
    """The same for a table of countries."""
    if keys.ccode:
        return table.column(keys.ccode)
    usual = [*_SYSTEMS[codes or "cow"].headers, *_SYSTEMS["cow"].headers]
    others = [header for system in _SYSTEMS.values() for header in system.headers]
    return table.find(*usual, *([] if codes else others)) or table.column(*dict.fromkeys(usual))


def _setting(option: str, codes: CodeSystem) -> str:
    return f"{option} {codes}" if option.startswith("-") else f'{option} = "{codes}"'


def _foreign(table: Table, system: CodeSystem, evidence: str, option: str) -> InputError:
    return InputError(
        f"{table.name} seems to use {_SYSTEMS[system].title}, not COW's: {evidence}. Some numbers "
        f"mean other states there. Set {_setting(option, system)} to have them translated, or "
        f"{_setting(option, 'cow')} if they are COW's after all."
    )


def _refuse_other_kind(
    table: Table, column: StateColumn, codes: CodeSystem | None, option: str
) -> None:
    """What the header and the spelling of the cells give away."""
    filled = [spelled for spelled in column.spelled if spelled]
    words = [spelled for spelled in filled if any(map(str.isalpha, spelled))]
    shown = f"the column {column.header!r} holds {', '.join(map(repr, (words or filled)[:3]))}"
    lettered = codes in ("iso3", "name")
    if len(words) > len(filled) / 2:
        kind: CodeSystem = "iso3" if sum(len(w) == 3 for w in words) > len(words) / 2 else "name"
        if kind == "iso3" and _COW_LETTERS & {word.upper() for word in words}:
            raise InputError(
                f"{table.name}: {shown}. These are COW's abbreviations, of which some mean other "
                "states to ISO (AUS is Austria or Australia). Use a column of numbers or names."
            )
        if not lettered or all(meanings is None for meanings in column.meanings):
            raise InputError(
                f"{table.name}: {shown}, which are not {_SYSTEMS[codes or 'cow'].title}. "
                f"For {_SYSTEMS[kind].title}, set {_setting(option, kind)}."
            )
    elif lettered and filled:
        raise InputError(f"{table.name}: {shown}, but {_setting(option, codes or 'cow')} is set.")
    for system in () if codes else ("gw", "iso-numeric"):
        if plain(column.header).startswith(_SYSTEMS[system].headers):
            raise _foreign(table, system, f"it has the column {column.header!r}", option)


def refuse_foreign_numbers(
    table: Table, ccodes: Sequence[Ints], year: Ints, option: str, states: Iterable[int] = ()
) -> None:
    """
    Stop at numbers that were read as COW's and bear the marks of another system. A number among
    the capabilities' own `states` is no such mark: a made-up world has a state 4, as ISO does.
    """
    foreign_to_cow = set(states) - set(common_names())
    numbers = {int(number) for column in ccodes for number in pd.unique(column)} - foreign_to_cow
    iso, cow = ({n for n in numbers if str(n) in meanings_in(s)} for s in ("iso-numeric", "cow"))
    marks: dict[CodeSystem, set[int]] = {
        "iso-numeric": iso - cow if len(iso) > len(cow | numbers & {*_POLITY_MARKS}) else set(),
        "polity": numbers & {*_POLITY_MARKS},
        "gw": numbers & {*_GW_MARKS},
    }
    for system, found in marks.items():
        if found:
            listed = ", ".join(map(str, sorted(found)[:8]))
            raise _foreign(table, system, f"COW has no state {listed}", option)
    recent = {int(number) for column in ccodes for number in pd.unique(column[year > 1990])}
    for old, new in _UNITED_IN_1990.items():
        if old in recent and new not in recent:
            evidence = f"it has {old} after 1990, when COW has {new} for {common_names()[new][0]}"
            raise _foreign(table, "gw", evidence, option)
