"""Splits delimited text into cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.csv

from netkiln.data.grid import TEXT, Grid, check_width
from netkiln.data.reading import Reading
from netkiln.data.report import Report
from netkiln.errors import DataError

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "blanks"}
# What spreadsheets and instruments write. With every known code page allowed, one accent can pass for any script.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "cp949", "gb18030", "big5"]
_SAMPLE_BYTES = 50_000


def split_text(data: bytes, reading: Reading, report: Report) -> tuple[Grid, str]:
    """The cells of a text file, and its separator."""
    data = _as_utf8(data, reading.encoding, report)
    skip = reading.skip or 0
    sample = _sample(data, skip)
    separator = reading.separator or _guess_separator(sample, report)
    # Arrow is many times faster, but knows nothing of blanks between cells or of line numbers within quotes.
    regular = separator != " " and separator.isascii() and f'{separator} "' not in sample
    grid = _split_with_arrow(data, separator, sample, skip) if regular else None
    if grid is None:
        grid = Grid.of_rows(_records(islice(_lines(data), skip, None), separator, skip + 1))
    return grid, separator


def _as_utf8(data: bytes, encoding: str | None, report: Report) -> bytes:
    name = encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    if name is None:
        raise DataError(
            "it is not text, an xlsx workbook or Parquet. If it is text with control characters in it, "
            "pass its encoding, such as encoding='utf-8'."
        )
    try:
        text = data.decode(name)
    except UnicodeError as error:
        raise DataError(f"it is not {name} text ({error}). Pass the right encoding=.") from None
    if not encoding and not name.lower().startswith(("ascii", "utf-8")):
        say = report.note if name.lower().startswith(("utf", "windows-1252")) else report.doubt
        say(f"The text is taken as {name}. If letters look wrong, pass encoding=.")
    return data if name in ("ascii", "utf-8") and text[:1] != "\ufeff" else text.removeprefix("\ufeff").encode()


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _sample(data: bytes, skip: int) -> str:
    """The first lines of the table, without the comments that may run on above it."""
    lines = [line for line in islice(_lines(data), skip, skip + 500) if line.strip()]
    lines = ([line for line in lines if not line.startswith(("#", "```"))] or lines)[:80]
    enough = np.searchsorted(np.cumsum([len(line) for line in lines]), _SAMPLE_BYTES)
    return "".join(lines[: max(int(enough), 4)])


def _guess_separator(sample: str, report: Report) -> str:
    if declared := re.match(r'"?sep=([^"\r\n])', sample):
        return declared[1]
    lines = [line[: _SAMPLE_BYTES // 4] for line in sample.replace("\0", "").splitlines()]
    try:
        dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=list(SEPARATORS))
    except clevercsv.Error as error:
        raise DataError(f"its separator is unclear ({error}). Pass separator=.") from None
    separator = dialect.delimiter if dialect and dialect.delimiter in SEPARATORS else ","
    if separator == "\t" and all(re.search(r"\d {2,}-?\d", line) for line in lines[-3:]):
        separator = " "  # aligned numbers, with a tab among the blanks
    if separator != ",":
        report.note(f"Cells are separated by {SEPARATORS[separator]}. Pass separator= to change that.")
    return separator


def _split_with_arrow(data: bytes, separator: str, sample: str, skip: int) -> Grid | None:
    """None unless each line is one row and nearly all have the same width."""
    widths = sorted(line.count(separator) + 1 for line in re.sub(r'"[^"]*"', "", sample).splitlines()) or [1]
    check_width(width := widths[len(widths) // 2])
    odd: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        odd[row.number] = row.text
        return "skip" if len(odd) < 10_000 else "error"

    names = [str(i) for i in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=skip, use_threads=False, block_size=1 << 22),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    total = data.count(b"\n") + (not data.endswith((b"\n", b"\r")))
    if b"\r" in data:
        total += data.count(b"\r") - data.count(b"\r\n")
    if skip + len(table) + len(odd) != total:
        return None
    lines = np.setdiff1d(np.arange(skip + 1, total + 1), list(odd), assume_unique=True)
    others = Grid.of_rows(record for line, text in odd.items() for record in _records([text], separator, line))
    return Grid.stack([Grid(table.columns, lines), others])


def _records(lines: Iterable[str], separator: str, first: int) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line and its cells."""
    pending: list[str] = []

    def watched() -> Iterator[str]:
        for line in lines:
            pending.append(line.replace("\t", " ").strip() + "\n" if separator == " " else line)
            yield pending[-1]

    try:
        for cells in csv.reader(watched(), delimiter=separator, skipinitialspace=True):
            if len(pending) > 1:  # a stray quote would swallow the rows below it without a word
                list(csv.reader(pending, delimiter=separator, skipinitialspace=True, strict=True))
            yield first, cells
            first += len(pending)
            pending.clear()
    except csv.Error as error:
        raise DataError(
            f"line {first} opens a quote that is not closed, or has a cell that is too long ({error}). "
            "Close the quote or remove it."
        ) from None
