"""Writing the user's table back with added columns, as CSV, Stata or Parquet."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from string import ascii_lowercase
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pandas.io.stata import StataWriterUTF8

from doe_dask.common.arrays import Bools
from doe_dask.common.messages import InputError
from doe_dask.data.tables.cells import EITHER_WAY, as_text, telling
from doe_dask.data.tables.locations import ending
from doe_dask.data.tables.table import RowError, StataLabels, Table, plain

_LABEL_LENGTH = 80
_SHORT = 2045 // 4  # letters that surely fit a string of fixed width
_LONG_LETTERS = {letter: 2_147_483_622 + at for at, letter in enumerate(ascii_lowercase)}
_DOUBLE_LETTERS = {
    letter: 2.0**1023 + 2.0**1011 * at for at, letter in enumerate(ascii_lowercase, 1)
}
_RESERVED = r"_(all|b|coef|cons|n|N|pi|pred|rc|se|skip)|byte|int|long|float|double|str(L|\d+)"
_RESERVED += "|if|in|using|with"


def stata_name(header: str) -> str:
    """The header, or the nearest name that Stata allows."""
    name = re.sub(r"\W+", "_", header.strip())
    return (f"_{name}" if re.fullmatch(rf"\d.*|{_RESERVED}", name) else name)[:32]


def check_names(names: Iterable[str]) -> None:
    if wrong := [name for name in names if stata_name(name) != name]:
        raise InputError(
            f"Stata does not allow the column name {wrong[0]!r} (up to 32 letters, digits and _, "
            "no digit first, no reserved word). Rename the column, or write .csv or .parquet."
        )


class _StataWriter(StataWriterUTF8):
    def _check_column_names(self, data: pd.DataFrame) -> pd.DataFrame:
        return data  # pandas would rename words that Stata allows, such as `case`


def write_stata(file: IO[bytes], frame: pd.DataFrame, labels: StataLabels) -> None:
    """`frame` is indexed by line, as the lettered missing values are."""

    def by_name(by_header: dict[str, Any]) -> dict[str, Any]:
        named = {stata_name(header): item for header, item in by_header.items() if len(item)}
        return {name: item for name, item in named.items() if name in frame}

    letters, formats = by_name(labels.letters), by_name(labels.formats)
    values = {
        name: {_LONG_LETTERS.get(code, code): text for code, text in codes.items()}
        for name, codes in by_name(labels.values).items()
    }
    columns = {}
    for name in frame.columns:
        if isinstance((column := frame[name]).dtype, pd.CategoricalDtype):
            values[name] = dict(enumerate(map(str, column.cat.categories)))
            column = column.cat.codes.astype("Int32").where(column.notna())
        elif (is_day := pd.api.types.infer_dtype(column) == "date") or column.dtype.kind == "M":
            since = pd.to_datetime(column).dt.tz_localize(None) - np.datetime64("1960-01-01", "ms")
            column = since // np.timedelta64(1, "D" if is_day else "ms")
            formats[name] = "%td" if is_day else "%tc"
        columns[name] = column.astype(float) if name in letters else _storable(column)
    texts = {name: column for name, column in columns.items() if column.dtype == "str"}
    try:
        writer = _StataWriter(
            file,
            pd.DataFrame(columns, copy=False).reset_index(drop=True),
            write_index=False,
            version=118,
            data_label=labels.dataset[:_LABEL_LENGTH],
            variable_labels=by_name({h: t[:_LABEL_LENGTH] for h, t in labels.variables.items()}),
            value_labels=values,
            convert_strl=[name for name, text in texts.items() if text.str.len().max() > _SHORT],
        )
    except (ValueError, OverflowError) as error:
        raise InputError(f"Cannot write a Stata file ({error}). Try .csv or .parquet.") from None
    # pandas has no parameters for display formats, nor for the missing values .a to .z.
    writer.fmtlist = [formats.get(n, usual) for n, usual in zip(frame, writer.fmtlist, strict=True)]
    for name, by_line in letters.items():
        coded = by_line.map(_DOUBLE_LETTERS).reindex(frame.index).reset_index(drop=True)
        writer.data[name] = coded.fillna(writer.data[name])
    writer.write_file()


def _storable(column: pd.Series) -> pd.Series:
    """Stata has no infinity and no missing text, and holds whole numbers exactly up to 2**53."""
    column = column.convert_dtypes() if column.dtype == object else column
    if column.dtype.kind == "f" and np.isinf(column).any():
        raise InputError(f"Stata cannot hold the infinite values of {column.name!r}. Write .csv.")
    if column.dtype.kind in "fb" or (
        column.dtype.kind in "iu" and not (column.abs() > 2**53).any()
    ):
        return column
    return column.astype("str").fillna("")


ENDINGS = (".csv", ".dta", ".parquet")
# 007 is a name, and a double cannot hold 16 digits.
_IDENTIFIER = "[+-]?(0[0-9]+|[0-9]{16,})"  # pandas matches \d much more slowly
_ROWS_AT_ONCE = 100_000


def the_columns(names: list[str]) -> str:
    return f"the column{'s' * (len(names) > 1)} {', '.join(names)}"


def give_way(table: Table, names: list[str]) -> tuple[dict[str, str], list[str]]:
    """Another name for each new column that the user's table already has, and a note on each."""
    renamed = {name: f"doe_{name}" for name in names if table.find(name)}
    notes = [
        f"{table.name} has its own column {name}, so the new one is {written}."
        for name, written in renamed.items()
    ]
    return renamed, notes


def check_columns(table: Table, added: Iterable[str], out: str) -> None:
    """Refuse a table that could not be written to `out` with these columns added."""
    added, taken = list(added), {plain(header) for header in table.frame.columns}
    if clashes := [name for name in added if plain(name) in taken]:
        raise InputError(
            f"{table.name} already has {the_columns(clashes)}, which would be replaced. "
            "Rename or drop them first."
        )
    if ending(out) == ".dta":
        check_names(added)
    for header, column in table.frame.items() if ending(out) != ".parquet" else ():
        if _is_packed(column):
            raise InputError(
                f"{table.name}, column {header!r}: {ending(out)} cannot hold its lists or bytes. "
                "Drop the column, or write .parquet."
            )
    names = _written_names(table, out) + added
    if ending(out) != ".csv" and (twice := [name for name, n in Counter(names).items() if n > 1]):
        raise InputError(
            f"{table.name} would have several columns named {twice[0]!r}. "
            "Rename them, or write .csv."
        )


def _is_packed(column: pd.Series) -> bool:
    first = column.dropna()[:1] if column.dtype == object else ()
    return any(isinstance(cell, bytes | list | dict | np.ndarray) for cell in first)


def _written_names(table: Table, out: str) -> list[str]:
    """Only CSV allows a column no name, as R's row names have none."""
    named = [h if h.strip() else f"v{at}" for at, h in enumerate(table.frame.columns, start=1)]
    by_ending = {".dta": [stata_name(name) for name in named], ".parquet": named}
    return by_ending.get(ending(out), list(table.frame.columns))


def write_extended(
    file: IO[bytes],
    table: Table,
    added: pd.DataFrame,
    labels: dict[str, str],
    out: str,
    *,
    rows: Bools | None = None,
    header: bool = True,
    to_join: bool = False,
) -> None:
    """
    `added` has a row for each of the table's, in order; `labels` describe its columns. Only `rows`
    are written, but all decide the types. A part that is `to_join` others is not yet compressed.
    """
    check_columns(table, added.columns, out)
    added = flags_as_numbers(added.set_axis(table.frame.index))
    kept = slice(None) if rows is None or rows.all() else rows
    if ending(out) == ".csv":
        _write_csv(file, table, added, kept, header)
        return
    variables = _renamed(table, out) | {h: t for h, t in table.labels.variables.items() if t}
    typed = {name: _typed(table, at) for at, name in enumerate(_written_names(table, out))}
    frame = pd.concat([pd.DataFrame(typed, copy=False), added], axis=1).set_axis(table.lines)
    if ending(out) == ".dta":
        write_stata(file, frame[kept], replace(table.labels, variables=variables | labels))
        return
    whole = arrow_table(frame, variables | labels)
    with (pa.ipc.new_stream if to_join else parquet_writer)(file, whole.schema) as writer:
        writer.write_table(whole if isinstance(kept, slice) else whole.filter(kept))


def parquet_writer(file: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    """Looking for repeats among floats would take most of the time."""
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    return pq.ParquetWriter(file, schema, use_dictionary=repeating)


def _renamed(table: Table, out: str) -> dict[str, str]:
    pairs = zip(_written_names(table, out), table.frame.columns, strict=True)
    return {new: old for new, old in pairs if old.strip() not in ("", new.strip())}


def notes_on_writing(table: Table, out: str) -> list[str]:
    """For the user: how the table was read, and which columns have to be renamed."""
    changes = ", ".join(f"{old!r} is {new}" for new, old in _renamed(table, out).items())
    renamed = [f"Stata does not allow some names, so {changes}."] if changes else []
    return [*table.notes, *renamed, *notes_on_types(table, out)]


def notes_on_types(table: Table, out: str) -> list[str]:
    """Each column of a folder's files that becomes text on account of some of them."""
    notes = []
    for header, column in table.frame.items() if table.files else ():
        odd, alone = np.zeros(0, int), replace(table, frame=column.to_frame("x"))
        if column.dtype == object and len(types := column.dropna().map(type)):
            odd = np.flatnonzero(column.notna())[pd.factorize(types)[0] > 0]
        elif table.delimiter and ending(out) != ".csv":
            try:
                alone.numbers("x")
            except RowError as error:
                odd = np.flatnonzero(table.lines == error.line)
                odd = odd[odd > as_text(column).notna().argmax()]  # or else it began as text
        if len(odd) and _typed(alone, 0).dtype == "str":
            cell = f"{table.place(odd[0])} has {str(column.iloc[odd[0]])[:40]!r}"
            notes.append(f"{header} is written as text: {cell}, of another type than those above.")
    return notes


def for_writing_often(table: Table, out: str) -> Table:
    """With every choice made that looks at whole columns, so that it is made only once."""
    if ending(out) == ".csv":
        return replace(table, decimal=_decimal_mark(table))
    typed = pd.DataFrame({at: _typed(table, at) for at in range(table.frame.shape[1])})
    return replace(table, frame=typed.set_axis(table.frame.columns, axis=1), delimiter="")


def flags_as_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """0 and 1 mean the same to R, Stata and pandas; the words True and False do not."""
    types = {"bool": "int8", "boolean": "Int8"}
    flags = {name: types[str(t)] for name, t in frame.dtypes.items() if str(t) in types}
    return frame.assign(**{name: frame[name].astype(kind) for name, kind in flags.items()})


def arrow_table(frame: pd.DataFrame, labels: dict[str, str]) -> pa.Table:
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    fields = [
        field.with_metadata({"label": labels[field.name]}) if labels.get(field.name) else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields, table.schema.metadata))


def _write_csv(
    file: IO[bytes], table: Table, added: pd.DataFrame, rows: Bools | slice, header: bool
) -> None:
    """Text goes back as it came, in the encoding that the user named; numbers follow suit."""
    delimiter, mark = ";" if table.delimiter == ";" else ",", _decimal_mark(table)
    # Times are all written as finely as the finest.
    theirs = [c.astype("str") if c.dtype.kind in "mM" else c for _, c in table.frame.items()]
    frame = pd.concat([*theirs, added], axis=1)[rows]

    def fields(column: pd.Series) -> pa.Array:
        is_number = column.dtype.kind in "iuf"
        text = pa.array(column if is_number else column.astype("str")).cast(pa.string())
        if is_number and mark == ".":
            return text
        text = pc.replace_substring(text, ".", mark) if is_number else text
        # Arrow's own writer would put quotes round every cell of text.
        if not pc.any(special := pc.match_substring_regex(text, f'["\r\n{delimiter}]')).as_py():
            return text
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        return pc.if_else(special, quoted, text)

    batches = [frame[at : at + _ROWS_AT_ONCE] for at in range(0, len(frame), _ROWS_AT_ONCE)]
    for batch in [pd.DataFrame([frame.columns])] * header + batches:
        columns = [fields(column) for _, column in batch.items()]
        lines = pc.binary_join_element_wise(*columns, delimiter, null_handling="replace")
        try:
            file.write("\n".join([*lines.to_pylist(), ""]).encode(table.encoding))
        except UnicodeEncodeError:
            problem = (
                f"{table.name} is {table.encoding} text, which lacks letters of the new columns"
            )
            raise InputError(f"{problem}. Save it as 'CSV UTF-8', or write .parquet.") from None


def _decimal_mark(table: Table) -> str:
    """A comma if the user said so, or if more of a text's telling cells are like 0,5 than 0.5."""
    if table.decimal or not table.delimiter:
        return table.decimal or "."

    def votes(mark: str) -> int:
        texts = (column for _, column in table.frame.items() if column.dtype == "str")
        marked = (c.iloc[telling(c)] for c in texts if c.str.contains(mark, regex=False).any())
        number = rf" *[+-]?\d*[{mark}]\d+ *"
        return sum((c.str.fullmatch(number) & ~c.str.fullmatch(EITHER_WAY)).sum() for c in marked)

    return "," if (commas := votes(",")) and commas > votes(".") else "."


def _typed(table: Table, position: int) -> pd.Series:
    """A column of a text file or sheet as numbers, if it holds only numbers."""
    column = table.frame.iloc[:, position]
    mixed = column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
    if not (table.delimiter or mixed) or _is_packed(column):
        return column
    text = column.astype("str")
    try:
        values = replace(table, frame=column.to_frame("x")).numbers("x")
    except InputError:
        return text
    if text.str.strip().str.fullmatch(_IDENTIFIER).any():
        return text
    whole = (np.floor(values) == values).all() and np.abs(values).max() <= 2**53
    return pd.Series(values.astype(np.int64) if whole else values)
