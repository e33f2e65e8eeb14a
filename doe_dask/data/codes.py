"""A table's columns of states, in any system of codes, read as COW's numbers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import InputError, counted
from doe_dask.data.countries import (
    ALWAYS,
    Meaning,
    Meanings,
    Standing,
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
    "vdem": _System("V-Dem's letters", "a code is not one of V-Dem's", ("country_text_id",)),
    "name": _System(
        "country names",
        "a name is unknown or ambiguous",
        ("country", "country_name", "countryname", "name", "statename", "statenme", "state"),
    ),
}
_SIDES = (("1", "2"), ("_a", "_b"), ("a", "b"), ("_1", "_2"), ("_o", "_d"))
BLANK = "a state is blank"
NO_STATE = "a code or name stands for no one state of COW's in that year"
TERRITORY = "a code or name is that of a region or a territory, not of one of COW's states"

_LETTERS: tuple[CodeSystem, ...] = ("iso3", "vdem")
_NUMBERS: tuple[CodeSystem, ...] = ("cow", "gw", "polity", "iso-numeric")
_FIRST_YEAR = 1816  # the systems say nothing of earlier states
_FEW_STRAYS = 3  # COW's own files have entities that only other systems count as states
_MOST_SHOWN = 8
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
        distinct = table.where(cells.first_of_each(cell))
        # Stata's value labels give names, and would hide numbers.
        lettered = codes not in _NUMBERS
        text = distinct.text(header) if lettered else cells.as_text(distinct.cells(header))
        spelled = [str(int(float(s))) if _is_whole(s) else s for s in text.fillna("")]
        return cls(header, spelled, [look_up(s, codes) for s in spelled], cell)

    @property
    def settled(self) -> dict[str, str]:
        """What each name was taken for, unless it is simply a state's usual one."""
        settled, letters = {}, meanings_in("iso3") | meanings_in("vdem")
        for spelled, meanings in zip(self.spelled, self.meanings, strict=True):
            if meanings and not spelled.isdecimal() and spelled.upper() not in letters:
                ccodes = dict.fromkeys(m.ccode for m in meanings if m.claim != Standing.PART)
                if [name_key(common_names()[ccode][0]) for ccode in ccodes] != [name_key(spelled)]:
                    settled[spelled] = " or, by year, ".join(map(state_name, ccodes))
        return settled

    @property
    def unknown(self) -> Bools:
        """The rows whose cell is blank or means nothing."""
        return np.array([meanings is None for meanings in self.meanings])[self.cell]

    def causes(self, codes: CodeSystem) -> dict[str, Bools]:
        """Why a row has no state, whatever its year."""
        return {
            BLANK: np.array([not s for s in self.spelled])[self.cell],
            _SYSTEMS[codes].unknown: self.unknown,
            TERRITORY: np.array([m == () for m in self.meanings])[self.cell],
        }

    def in_years(self, rows: Ints, year: Ints) -> tuple[Ints, Ints, Ints]:
        """
        Every state that these rows may mean: the position in `rows`, COW's number and the row's
        `Standing` to it, with all the first meanings first. The year 0 stands for any year.
        """
        cell, found = self.cell[rows], []
        listed = [meanings or () for meanings in self.meanings]
        for k in range(max(1, *map(len, listed))):
            kth = np.array([m[k] if k < len(m) else Meaning(0, 0, -1) for m in listed], np.int16)
            number, first, last, claim = kth[cell].T
            claim = np.where((year == 0) & (last < ALWAYS), claim.clip(Standing.OUTDATED), claim)
            at = np.flatnonzero((first <= year) & (year <= last) | (year == 0) & (number > 0))
            found.append((at, number[at], claim[at]))
        at, number, claim = map(np.concatenate, zip(*found, strict=True))
        return at, number.astype(np.int64), claim

    def ccodes(self, year: Ints, below: Standing = Standing.PART) -> Ints:
        """The one state that each row names in its year, or else today; 0 if there is none."""
        at, number, claim = self.in_years(np.arange(len(year)), np.where(year == 0, ALWAYS, year))
        ccode = np.zeros(len(year), np.int64)
        ccode[at[claim < below][::-1]] = number[claim < below][::-1]  # the first is written last
        return ccode


def look_up(spelled: str, codes: CodeSystem) -> Meanings | None:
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
    """Without `codes` the numbers are COW's. A table that fits another system better is refused."""
    columns = read_columns(table, headers, codes, option)
    if not table.is_part:  # the whole is judged by its `first_uses`
        refuse_other_system(table, columns, [year], codes, option, states)
    ccodes = tuple(column.ccodes(year) for column in columns)
    causes = stateless_causes(columns, codes)
    causes[NO_STATE] = np.any([ccode == 0 for ccode in ccodes], axis=0)
    return StateCodes(table, columns, ccodes, by_first_cause(causes))


def read_columns(
    table: Table, headers: Sequence[str], codes: CodeSystem | None, option: str
) -> list[StateColumn]:
    columns = [StateColumn.read(table, table.column(header), codes or "cow") for header in headers]
    for column in () if table.is_part else columns:
        _refuse_other_kind(table, column, codes, option)
    return columns


def first_uses(table: Table, headers: Sequence[str], year_header: str) -> Ints:
    """The first row that has each state in each year, alone or at each place in a coalition."""
    year = np.nan_to_num(table.dates(year_header, gaps="(?s).*").year).astype(np.int64)
    rows = [cells.first_of_each(year)]
    for header in headers:
        cell, spelled = pd.factorize(table.cells(header), use_na_sentinel=False)
        members = pd.Series(spelled).astype("str").str.split("+", expand=True)
        for _, member in members.items():
            use = (
                pd.factorize(member)[0] * (members.shape[1] + 1) + members.count(axis=1).to_numpy()
            )
            rows.append(cells.first_of_each(use[cell] * (ALWAYS + 1) + year))
    return np.concatenate(rows)


def stateless_causes(columns: Sequence[StateColumn], codes: CodeSystem | None) -> dict[str, Bools]:
    """The rows that have no state in any year, by cause."""
    by_column = [column.causes(codes or "cow") for column in columns]
    return {cause: np.any([c[cause] for c in by_column], axis=0) for cause in by_column[0]}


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


def _foreign(
    table: Table, system: CodeSystem, codes: CodeSystem | None, evidence: str, option: str
) -> InputError:
    insist = "" if codes else f", or {_setting(option, 'cow')} if they are COW's after all"
    return InputError(
        f"{table.name} seems to use {_SYSTEMS[system].title}, not {_SYSTEMS[codes or 'cow'].title}"
        f". Some codes mean other states there. Set {_setting(option, system)}{insist}. {evidence}"
    )


def _refuse_other_kind(
    table: Table, column: StateColumn, codes: CodeSystem | None, option: str
) -> None:
    """What the header and the spelling of the cells give away."""
    filled = [spelled for spelled in column.spelled if spelled]
    words = [spelled for spelled in filled if any(map(str.isalpha, spelled))]
    shown = f"the column {column.header!r} holds {', '.join(map(repr, (words or filled)[:3]))}"
    lettered = codes in (*_LETTERS, "name")
    if len(words) > len(filled) / 2:
        kind: CodeSystem = "iso3" if sum(len(w) == 3 for w in words) > len(words) / 2 else "name"
        if plain(column.header).startswith(_SYSTEMS["vdem"].headers):
            kind = "vdem"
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
    rivals: dict[CodeSystem | None, tuple[CodeSystem, ...]] = {
        None: ("gw", "iso-numeric"),
        "iso3": ("vdem",),
    }
    for system in rivals.get(codes, ()):
        if plain(column.header).startswith(_SYSTEMS[system].headers):
            raise _foreign(table, system, codes, f"It has the column {column.header!r}.", option)


def refuse_other_system(
    table: Table,
    columns: Sequence[StateColumn],
    years: Sequence[Ints | Floats],
    codes: CodeSystem | None,
    option: str,
    states: Iterable[int] = (),
) -> None:
    """
    Stop if another system has more marks in the table than `codes` has, and reads some row as
    another state. A mark is a code that one of the two uses in the row's year, and the other does
    not. A number among the capabilities' own `states` is none: a made-up world has a state 4.
    """
    own = codes or "cow"
    uses = _uses(columns, years or [np.zeros(len(table))])
    uses = uses[(uses["year"] == 0) | (uses["year"] >= _FIRST_YEAR)]
    uses = uses[~uses["code"].isin(["", *map(str, set(states) - set(common_names()))])]
    if own == "name" or uses.empty:
        return
    read = {s: _reading(uses, s) for s in (_NUMBERS if own in _NUMBERS else _LETTERS)}
    misfits = {system: set(uses["code"][~fits]) for system, (_, fits) in read.items()}
    rival = min(misfits, key=lambda system: (len(misfits[system]), system != own))
    marks = {own: misfits[rival] - misfits[own], rival: misfits[own] - misfits[rival]}
    # Beside a mark of the system itself, a stray such as Transvaal is no evidence at all.
    weighty = [code for code in marks[rival] if meanings_in(rival)[code] or not marks[own]]
    changed = read[own][0] != read[rival][0]
    if (
        len(weighty) <= len(marks[own]) + _FEW_STRAYS * (codes == "cow")
        or len(misfits[rival]) > uses["code"].nunique() / 2
        or not changed.any()
    ):
        _refuse_no_system(table, columns, set(uses["code"]), own, option, states)
        return
    lines = ["The codes that only one of the two uses in their years:"]
    lines += [f"  {s}: {', '.join(sorted(m)[:_MOST_SHOWN]) or 'none'}" for s, m in marks.items()]
    shown = uses.assign(**{system: read[system][0] for system in marks})[changed]
    # A row that gets another state's values is worse than one that is lost, so it comes first.
    shown = shown.drop_duplicates("code").sort_values(own, key=lambda c: ~c.isin(common_names()))
    lines += [f"The meaning of {counted(len(shown), 'code')} would change, as in:"]
    for use in shown[:_MOST_SHOWN].to_dict("records"):
        meant = " but ".join(f"{state_name(use[system])} by {system}" for system in marks)
        when = f" in {use['year']}" if use["year"] else ""
        lines.append(f"  {table.place(use['row'])}: {use['code']}{when} is {meant}")
    raise _foreign(table, rival, codes, "\n".join(lines), option)


def is_made_up(states: Iterable[int]) -> bool:
    """Whether these are the states of another world, where COW's list tells nothing of a code."""
    return len(set(states) - set(common_names())) > _FEW_STRAYS


def _refuse_no_system(
    table: Table,
    columns: Sequence[StateColumn],
    used: set[str],
    codes: CodeSystem,
    option: str,
    states: Iterable[int],
) -> None:
    """Of a publisher's own numbers, a few are a state's by chance."""
    known = {*meanings_in(codes), *meanings_in("gw")}  # theirs has the strays in COW's own files
    unknown = sorted(filter(str.isdecimal, used - known), key=int)
    if len(unknown) > max(_FEW_STRAYS, len(used) / 2) and not is_made_up(states):
        raise InputError(
            f"{table.name}: {len(unknown):,} of the {len(used):,} codes in "
            f"{' and '.join(repr(column.header) for column in columns)} are not among "
            f"{_SYSTEMS[codes].title} ({', '.join(unknown[:_MOST_SHOWN])}), so the others may "
            f"match by chance. Name another column, or the right system with {option}."
        )


def _uses(columns: Sequence[StateColumn], years: Sequence[Ints | Floats]) -> pd.DataFrame:
    """Each distinct `code` and `year`, with the first `row` that has it."""
    parts = []
    for column, year in product(columns, years):
        row = np.flatnonzero(~pd.Index(column.cell * (ALWAYS + 1) + year.astype(int)).duplicated())
        code = pd.Series(column.spelled).str.upper().to_numpy()[column.cell[row]]
        parts.append(pd.DataFrame({"code": code, "year": year[row].astype(int), "row": row}))
    return pd.concat(parts).sort_values("row").drop_duplicates(["code", "year"])


def _reading(uses: pd.DataFrame, system: CodeSystem) -> tuple[Ints, Bools]:
    """Whose value each use would be in this system, and whether the system has that use."""
    (cell, spelled), year = pd.factorize(uses["code"]), uses["year"].to_numpy()
    column = StateColumn("", list(spelled), [meanings_in(system).get(s) for s in spelled], cell)
    at, _, claim = column.in_years(np.arange(len(cell)), year)
    fits = column.causes(system)[TERRITORY]
    fits[at[claim != Standing.FOREIGN]] = True
    return column.ccodes(year, below=Standing.STAND_IN), fits


def state_name(ccode: int) -> str:
    """Such as "France (220)"."""
    return f"{common_names()[ccode][0]} ({ccode})" if ccode else "no state"
