"""What the text in a cell means: a gap, a number in one of two notations, or a label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from doe_dask.arrays import Bools, Floats

GAPS = ("", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL")
STATA_GAPS = tuple(f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")
UNDECODED = "\N{REPLACEMENT CHARACTER}"
NOT_UTF8 = "is not UTF-8 text; save the file as 'CSV UTF-8'"
AMBIGUOUS = (
    "can be read in two ways, since its mark may be a decimal mark or may separate thousands; "
    "write the column with decimal points and no thousands separators, in a comma-separated file"
)

_OTHER_MARK = {".": ",", ",": "."}
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_ROWS_SAMPLED = 2_000
_TRUTH = {"TRUE": "1", "True": "1", "true": "1", "FALSE": "0", "False": "0", "false": "0"}


@dataclass(frozen=True)
class Parsed:
    values: Floats
    unreadable: Bools
    ambiguous: Bools


def _number(mark: str) -> str:
    return rf"^[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?$"


def _grouped(mark: str) -> str:
    separators = _OTHER_MARK[mark] + " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
    return rf"^[+-]?[1-9]\d{{0,2}}([{separators}]\d{{3}})+([{mark}]\d*)?$"


def _matches(text: pa.Array, pattern: str) -> Bools:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def _trimmed(column: pd.Series, gaps: Sequence[str] = ()) -> pa.Array:
    text = pc.utf8_trim_whitespace(pa.array(column.astype("str"), pa.large_string()))
    is_gap = pc.is_in(text, pa.array([*GAPS, *STATA_GAPS, *gaps], pa.large_string()))
    return pc.if_else(is_gap, None, text)


def as_text(column: pd.Series) -> "pd.Series[str]":
    """Trimmed strings, NaN in gaps, with whole numbers spelled one way."""
    text = pc.replace_substring(_trimmed(column), "\N{NO-BREAK SPACE}", " ")
    text = pc.replace_substring_regex(text, r"^(-?\d+)(\.0+|,00?)$", r"\1")
    return pd.Series(text, dtype="str")


def _proven_marks(text: pa.Array) -> set[str]:
    """The marks that some cell uses in a way that only a decimal mark can be used."""
    clear = ~_matches(text, _EITHER_WAY)
    return {
        mark
        for mark in _OTHER_MARK
        if (_matches(text, rf"^[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?$") & clear).any()
    }


def decimal_marks(frame: pd.DataFrame, delimiter: str) -> set[str]:
    """The decimal marks a table is seen to use. Between commas, a point needs no proof."""
    sample = frame.iloc[:: max(1, len(frame) // _ROWS_SAMPLED)]
    marks: set[str] = set()
    for _, column in sample.items():
        if not pd.api.types.is_numeric_dtype(column):
            marks |= _proven_marks(_trimmed(column))
    return marks or ({"."} if delimiter in ("", ",") else set())


def parse_numbers(column: pd.Series, gaps: Sequence[str], table_marks: set[str]) -> Parsed:
    """Read a column of text. 1,234 is read only if other cells settle its meaning."""
    text = _trimmed(column, gaps)
    if table_marks == {"."}:
        try:
            values = np.array(pc.cast(text, pa.float64()))
        except pa.ArrowInvalid:
            pass
        else:
            none = np.zeros(len(values), bool)
            return Parsed(values, none, none)
    return _parse_any_notation(text, table_marks)


def _parse_any_notation(text: pa.Array, table_marks: set[str]) -> Parsed:
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    for word, digit in _TRUTH.items():
        text = pc.if_else(pc.equal(text, word), pa.scalar(digit, text.type), text)
    either_way = _matches(text, _EITHER_WAY)
    plain = {mark: _matches(text, _number(mark)) for mark in _OTHER_MARK}
    valid = {mark: plain[mark] | _matches(text, _grouped(mark)) for mark in _OTHER_MARK}
    votes = {mark: (valid[mark] & ~valid[other]).sum() for mark, other in _OTHER_MARK.items()}
    if any(votes.values()):
        mark = max(votes, key=lambda mark: votes[mark])
        settled = True
    else:
        mark = "," if table_marks == {","} else "."
        settled = table_marks == {mark}
    has_thousands = (valid[mark] & ~valid[_OTHER_MARK[mark]] & ~plain[mark]).any()
    ambiguous = either_way & ~np.where(plain[mark], settled, has_thousands)
    digits = pc.replace_substring_regex(text, rf"[^0-9eE+\-{mark}]", "")
    digits = pc.if_else(valid[mark], pc.replace_substring(digits, mark, "."), None)
    unreadable = np.asarray(pc.is_valid(text)) & ~valid[mark]
    return Parsed(np.array(pc.cast(digits, pa.float64())), unreadable, ambiguous)
