"""What the text in a cell means: a gap, a number in one of two notations, a date or a label."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from doe_dask.common.arrays import Bools, Floats, Ints

_STATA_GAPS = [f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
GAPS = ("", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", *_STATA_GAPS)
EITHER_WAY = "[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
LAST_YEAR = 9_899  # a lag of a century must still fit in a dyad key
_OTHER_MARK = {".": ",", ",": "."}
_TIME = r"(?:[ T]\d{1,2}:[\d:.]+ ?[A-Za-z]*(?: ?[+-][\d:]{2,5})?)?$"
_YEAR_FIRST = r"^(\d{4})(?:[-/.](\d{1,2})[-/.](\d{1,2})|(\d\d)(\d\d))" + _TIME
_DAY = r"(?:[0-3]?\d(?:st|nd|rd|th)?\W*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*"
_IN_WORDS = rf"(?:[a-z]+day\W+)?{_DAY}{_MONTH}{_DAY}(?<!\d)"
_YEAR_LAST = rf"(?i)^(?:\d{{1,2}}[-/.]\d{{1,2}}[-/.]|{_IN_WORDS})?(\d{{4}})" + _TIME
_NO_WORD = "(?i)[0-9.,'e+\N{MINUS SIGN} \xa0\u202f-]*|true|false|[+-]?nan|\\[\\]"
_NINES = bytes.maketrans(b"012345678", b"9" * 9)
_FIRST_CELLS = 100
_TICKS = [whole * 1000**finer for whole in (1, 86_400) for finer in range(4)]  # a second; a day


def _distinct(column: pd.Series, gaps: Sequence[str]) -> tuple["pd.Series[str]", Ints]:
    """The trimmed values, NaN in gaps, and each row's place among them. Keys have few values."""
    places, values = pd.factorize(column, use_na_sentinel=False)
    text = pd.Series(values).astype("str").str.strip()
    return text.mask(text.isin(gaps)), places


def as_text(column: pd.Series, gaps: Sequence[str] = GAPS) -> "pd.Series[str]":
    """Trimmed strings, NaN in gaps, with whole numbers spelled one way."""
    text, places = _distinct(column, gaps)
    text = text.str.replace("\xa0", " ").str.replace(r"^(-?\d+)(\.0+|,00?)$", r"\1", regex=True)
    return text.take(places).reset_index(drop=True)


def parse_numbers(
    column: pd.Series, gaps: Sequence[str], declared: str, usual: str
) -> tuple[Floats, Bools, Bools]:
    """
    The values, the cells that are no numbers, and those that could be two. 1,234 is read only if
    its decimal mark is `declared`, shown by the column's other cells, or `usual` in the format.
    """
    if column.dtype == object:  # a sheet's numbers have no notation, whatever its text has
        is_number = column.map(lambda cell: isinstance(cell, float))
        words = column.mask(is_number).astype("str")
        values, wrong, ambiguous = parse_numbers(words, gaps, declared, usual)
        return np.where(is_number, column.where(is_number).astype(float), values), wrong, ambiguous
    text, places = _distinct(column, [*GAPS, *gaps])
    if (declared or usual) == ".":
        with suppress(pa.ArrowInvalid):
            none = np.zeros(len(column), bool)
            return _floats(text)[places], none, none
    text = text.str.replace("\N{MINUS SIGN}", "-")
    text = text.str.lower().replace({"true": "1", "false": "0"})
    plain, valid = {}, {}
    d = "[0-9]"  # \d would take the digits of every script
    for mark, other in _OTHER_MARK.items():
        grouped = rf"[+-]?[1-9]{d}{{0,2}}([{other} '\xa0{chr(0x202F)}]{d}{{3}})+([{mark}]{d}*)?"
        plain[mark] = text.str.fullmatch(rf"[+-]?({d}+[{mark}]?{d}*|[{mark}]{d}+)(e[+-]?{d}+)?")
        valid[mark] = plain[mark] | text.str.fullmatch(grouped)
    proof = {mark: valid[mark] & ~valid[other] for mark, other in _OTHER_MARK.items()}
    voters = telling(text) if all(cells.any() for cells in proof.values()) else slice(None)
    mark = declared or max(proof, key=lambda mark: proof[mark].iloc[voters].sum())
    # A mark is known to be decimal, or to part thousands, where some cell can use it only so.
    is_decimal, parts_thousands = proof[mark].any() or usual, (proof[mark] & ~plain[mark]).any()
    settled = np.where(plain[mark], bool(is_decimal), parts_thousands) | bool(declared)
    ambiguous = np.asarray(text.str.fullmatch(EITHER_WAY) & ~settled)
    digits = text.where(valid[mark]).str.replace(rf"[^0-9e+\-{mark}]", "", regex=True)
    unreadable = np.asarray(text.notna() & ~valid[mark])
    return _floats(digits.str.replace(mark, "."))[places], unreadable[places], ambiguous[places]


def first_of_each(values: Any) -> Ints:
    """The rows in which each distinct value is first met."""
    places, _ = pd.factorize(values, use_na_sentinel=False)
    return np.flatnonzero(np.diff(np.maximum.accumulate(places), prepend=-1))


def telling(column: pd.Series) -> Ints:
    """
    The few rows that show how a column is written: the first with each form of cell, and of text
    the first distinct cells too. The telling rows of a column's parts include those of the whole.
    """
    if column.dtype.kind in "iufb":
        return first_of_each(column.isna())
    if (ticks := getattr(column.array, "asi8", None)) is not None:  # as text, as fine as the finest
        return first_of_each(sum((ticks % unit == 0) << at for at, unit in enumerate(_TICKS)))
    if column.dtype == object:
        types = pd.factorize(column.map(type))[0]
        groups = [np.flatnonzero(types == kind) for kind in np.unique(types)]
        return np.unique(np.concatenate([g[telling(column.iloc[g].map(str))] for g in groups]))
    first = first_of_each(column)
    text = column.iloc[first].astype("str").str.strip().fillna("NA")
    text = text.where(text.str.fullmatch(_NO_WORD) | text.isin(GAPS), "word")
    array = pa.table({"text": text})[0].combine_chunks()
    valid, offsets, letters = array.buffers()
    nines = pa.py_buffer(bytes(letters).translate(_NINES))
    shapes = pa.Array.from_buffers(
        array.type, len(array), [valid, offsets, nines], -1, array.offset
    )
    forms = 4 * np.asarray(shapes.dictionary_encode().indices)
    forms += 2 * text.str.match("[+-]?0").to_numpy() + text.str.endswith("000").to_numpy()
    return np.union1d(first[:_FIRST_CELLS], first[first_of_each(forms)])


def extremes(column: pd.Series, declared: str, usual: str) -> list[int]:
    """The rows of the least number, of the greatest, and of the first that is not whole."""
    if column.dtype.kind in "iuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
    elif column.dtype == "str" and parse_numbers(column[:1], (), declared, usual)[1].sum() == 0:
        values = parse_numbers(column, (), declared, usual)[0]
    else:
        return []
    if np.isnan(values).all():
        return []
    return [
        int(at)
        for at in (np.nanargmin(values), np.nanargmax(values), np.argmax(np.floor(values) < values))
    ]


def _floats(text: "pd.Series[str]") -> Floats:
    return np.asarray(pa.array(text).cast(pa.float64()))


def parse_dates(text: "pd.Series[str]") -> tuple[Floats, Floats]:
    """The year, and month * 100 + day where their order is beyond doubt. Both NaN if no date."""
    text, places = _distinct(text, ())
    parts = text.str.extract(_YEAR_FIRST).astype(float)
    month, day = parts[1].fillna(parts[3]), parts[2].fillna(parts[4])
    year = parts[0].fillna(text.str.extract(_YEAR_LAST)[0].astype(float))
    valid = year.between(1000, LAST_YEAR) & (
        month.isna() | month.between(1, 12) & day.between(1, 31)
    )
    return np.where(valid, year, np.nan)[places], np.where(valid, month * 100 + day, np.nan)[places]
