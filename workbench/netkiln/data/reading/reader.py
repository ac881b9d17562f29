"""Reads a table from a file or a DataFrame, for training or in the light of the table that a model was trained on."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from netkiln.arguments import advising
from netkiln.data.encoding.labels import UNSEEN, positions
from netkiln.data.files import read_bytes
from netkiln.data.numeric.scientific import frame_of_xarray, is_xarray
from netkiln.data.numeric.ts_format import read_ts
from netkiln.data.reading.arff import split_arff
from netkiln.data.reading.column_types import Untyped, with_types
from netkiln.data.reading.file_formats import Format, identify
from netkiln.data.reading.gaps import doubt_merged_labels, doubt_stand_ins
from netkiln.data.reading.grid import SplitFile, check_width
from netkiln.data.reading.headers import distinct_names, goes_by_name, name_columns
from netkiln.data.reading.layout import find_table
from netkiln.data.reading.options import Precedent, Reading
from netkiln.data.reading.text_lines import text_lines
from netkiln.data.reading.typed_formats import read_arrow, read_json
from netkiln.data.report import Report, count, quoted
from netkiln.errors import DataError, OptionError, unknown
from netkiln.options import documenting

# Options that describe one file's layout, and need not hold for the next.
_LAYOUT = dict.fromkeys(
    ["separator", "encoding", "member", "sheet", "skip", "header", "header_lines", "data_line", "footer"]
)


@advising
@documenting(Reading)
def read_table(source: str | os.PathLike[str] | pd.DataFrame, **reading: Any) -> pd.DataFrame:
    """Reads a table into a pandas DataFrame, as an instrument, an agency or a spreadsheet wrote it.

    It finds the header, the separator, and the spelling of numbers and dates for itself. A guess that could be wrong
    gives a warning, which names the option that overrides it.

    Args:
        source: The path of delimited text, a workbook (xlsx, xlsb, xls or ods), Parquet, Feather, JSON, ARFF or a .ts
            file, which may be in a gzip, zip or tar archive. It may also be a pandas, polars, Arrow or xarray object.
        **reading: The options below, which say how to read the file. What you leave out is guessed.

    Returns:
        The table. Its `attrs["report"]` is a list of what was guessed or skipped.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("gauge.csv").write_text("River gauge 7\\nday;level\\n30.01.2024;1,5\\n31.01.2024;-200\\n")
        >>> nk.data.read_table("gauge.csv", missing=-200)
                 day  level
        0 2024-01-30    1.5
        1 2024-01-31    NaN
    """
    report = Report()
    frame = read(source, Reading.given_to(read_table, reading), report)[0]
    frame.attrs["report"] = report.lines
    report.warn()
    return frame


def read(source: Any, reading: Reading, report: Report, labels: Sequence[str] = ()) -> tuple[pd.DataFrame, Precedent]:
    """The table, and what it was like. Repeated text in the `labels` columns of a DataFrame stays text."""
    table = _open(source, _bytes_of(source), reading, None, report)
    if not len(table.index):
        raise DataError("The table has no rows.")
    for name in [*(reading.kinds or {}), *(reading.missing if isinstance(reading.missing, dict) else {})]:
        if name not in table.columns:
            raise OptionError(unknown("column", name, table.columns))
    kinds = {name: "category" for name in labels if _is_repeated_text(table.columns.get(name))}
    frame, precedent = with_types(table, table.kinds | kinds | (reading.kinds or {}), reading, None, report)
    doubt_stand_ins(frame, report)
    if table.separator:
        doubt_merged_labels(frame, report)
    return frame, precedent


def read_like(source: Any, reading: Reading, earlier: Precedent, needed: list[str], report: Report) -> pd.DataFrame:
    """A table that must have the `needed` columns, which get the names and kinds that they had in training."""
    data = _bytes_of(source)
    if data is not None and [(earlier.kinds or {}).get(name) for name in needed] == ["text"]:
        lines = text_lines(source, data, needed[0], reading, earlier)
        if lines is not None:
            source, data, reading = lines, None, reading.replace(names=None)
    attempts = [reading, reading.replace(**_LAYOUT), reading.replace(**{**_LAYOUT, "separator": earlier.separator})]
    if reading.footer:  # counted in the training file; here it could be rows to predict
        attempts[0] = reading.replace(footer=None)
    errors = []
    for attempt in attempts if data is not None else attempts[:1]:
        own = Report()
        try:
            table = _open(source, data, attempt, earlier, own)
            columns = _matched(table.columns, earlier, needed)
            break
        except DataError as error:
            errors.append(error)
    else:
        raise errors[min(1, len(errors) - 1)]
    report.include(own)
    if reading.footer and data is not None and not any(line.startswith("Skipped below") for line in own.lines):
        report.doubt(f"The training file ended in {count(reading.footer, 'row')} of footer. Here all rows are read.")
    times = {date: time for date, time in (earlier.times or {}).items() if date in needed}
    kinds = {**(earlier.kinds or {}), **dict.fromkeys(times.values(), "time"), **(reading.kinds or {})}
    used = [*needed, *times.values()]
    return with_types(dataclasses.replace(table, columns=columns), kinds, reading, earlier, report, used)[0]


def as_frame(source: Any) -> pd.DataFrame:
    """A DataFrame from what pandas can make one of, polars or Arrow. A dictionary of single values is one row."""
    if isinstance(source, pd.DataFrame):
        return _in_native_order(source)
    if is_xarray(source):
        return _in_native_order(frame_of_xarray(source))
    if type(source).__module__.startswith("polars."):
        source = source.to_frame() if hasattr(source, "to_frame") else source.lazy().collect()
    if isinstance(source, dict) and not any(map(pd.api.types.is_list_like, source.values())):
        source = [source]
    try:
        if not isinstance(source, dict | list | np.ndarray) and not hasattr(source, "__arrow_c_stream__"):
            raise TypeError(f"its type is {type(source).__name__}")
        is_plain = isinstance(source, dict | list | np.ndarray)
        return _in_native_order(pd.DataFrame(source)) if is_plain else _frame_of_arrow(pa.table(source))
    except (TypeError, ValueError) as error:
        raise DataError(f"A table must be a path or a DataFrame, and this cannot be made one: {error}.") from None


def _frame_of_arrow(table: pa.Table) -> pd.DataFrame:
    """Polars numbers its categories without a sign, which older versions of pyarrow cannot hand to pandas."""
    signed = [
        each.with_type(pa.dictionary(pa.int32(), each.type.value_type, each.type.ordered))
        if pa.types.is_dictionary(each.type)
        else each
        for each in table.schema
    ]
    return table.cast(pa.schema(signed, table.schema.metadata)).to_pandas()


def _in_native_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Columns from FITS or netCDF files are often big-endian, which pandas holds but cannot compute with."""
    swapped = [i for i, dtype in enumerate(frame.dtypes) if isinstance(dtype, np.dtype) and not dtype.isnative]
    frame = frame.copy(deep=False) if swapped else frame
    for i in swapped:
        values = frame.iloc[:, i].to_numpy()
        frame.isetitem(i, values.astype(values.dtype.newbyteorder("=")))
    return frame


def _bytes_of(source: Any) -> bytes | None:
    return read_bytes(source) if isinstance(source, str | os.PathLike) else None


def _open(source: Any, data: bytes | None, reading: Reading, earlier: Precedent | None, report: Report) -> Untyped:
    if data is None:
        return _of_frame(as_frame(source), reading, earlier, report)
    try:
        kind, data = identify(data, reading, report)
        if kind in ("parquet", "feather", "json"):
            frame = read_json(data, report) if kind == "json" else read_arrow(data, parquet=kind == "parquet")
            return _of_frame(frame, reading, earlier, report)
        if kind == "ts":
            return _of_frame(read_ts(data).frame(), reading, earlier, report)
        if kind == "arff":
            return _of_arff(data, reading, earlier, report)
        file = split_file(kind, data, reading, earlier, report)
        table = find_table(file, reading, earlier, report)
        columns, lines = name_columns(table, reading, earlier, report), table.rows.lines
    except DataError as error:
        raise type(error)(f"Cannot read {os.fspath(source)}: {error}") from None
    word, index = "row" if table.ragged else "line", pd.RangeIndex(len(lines))
    return Untyped(
        columns, index, lambda row: f"{word} {lines[row]}", bool(table.header), file.separator, bool(file.placed)
    )


def split_file(kind: Format, data: bytes, reading: Reading, earlier: Precedent | None, report: Report) -> SplitFile:
    """The cells of a workbook or of text. Each one's library is imported only when a file needs it."""
    reading.check_lines()
    if kind == "workbook":
        from netkiln.data.reading.workbook import split_workbook

        return split_workbook(data, reading, report)
    from netkiln.data.reading.delimited import split_text

    return split_text(data, reading, earlier, report)


def _of_arff(data: bytes, reading: Reading, earlier: Precedent | None, report: Report) -> Untyped:
    grid, declared, coded = split_arff(data)
    names = _own_names(declared, reading, earlier, report)
    columns, kinds = dict(zip(names, grid.columns, strict=True)), {names[i]: "category" for i in coded}
    return Untyped(columns, pd.RangeIndex(len(grid)), lambda row: f"line {grid.lines[row]}", kinds=kinds)


def _of_frame(frame: pd.DataFrame, reading: Reading, earlier: Precedent | None, report: Report) -> Untyped:
    check_width(frame.shape[1])
    if not frame.shape[1]:
        raise DataError("The table has no columns.")
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    names = _own_names(names, reading, earlier, report)
    columns = dict(zip(names, (column for _, column in frame.items()), strict=True))
    return Untyped(columns, frame.index, lambda row: f"row {frame.index[row]}")


def _own_names(names: list[str], reading: Reading, earlier: Precedent | None, report: Report) -> list[str]:
    """The names of the columns of a source that declares them, unless `names=` replaces those."""
    if (
        reading.names
        and len(reading.names) == len(names)
        and not (earlier and goes_by_name(names, reading.names, earlier, report))
    ):
        names = reading.names
    elif reading.names and not earlier:
        raise DataError(f"The table has {count(len(names), 'column')}, but names= gives {len(reading.names)}.")
    return distinct_names([name.strip() or f"column_{i + 1}" for i, name in enumerate(names)], report)


def _matched(columns: dict[str, Any], earlier: Precedent, needed: list[str]) -> dict[str, Any]:
    """`columns`, with those that the model knows under its own spelling of their names."""
    have = list(columns)
    known = [name for name in earlier.columns if name not in columns]
    spare = sorted(set(have) - set(earlier.columns))
    renamed = {spare[at]: name for name, at in zip(known, positions(known, spare), strict=True) if at != UNSEEN}
    columns = {renamed.get(name, name): column for name, column in columns.items()}
    if absent := [name for name in needed if name not in columns]:
        raise DataError(
            f"The model needs the column{'s' * (len(absent) > 1)} {quoted(absent, 20)}, but the table has only "
            f"{quoted(have, 30)}. Add or rename {'them' if absent[1:] else 'it'}; empty cells will do for inputs."
        )
    return columns


def _is_repeated_text(column: Any) -> bool:
    if not isinstance(column, pd.Series) or pd.api.types.infer_dtype(column) != "string":
        return False
    return bool(column.nunique() <= len(column) / 2)
