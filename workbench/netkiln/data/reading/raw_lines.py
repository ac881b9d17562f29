"""Shows how a table's file begins, and which of its lines are taken as the header and the first row of data."""

import contextlib
import os
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from netkiln.arguments import advising
from netkiln.data.files import read_bytes
from netkiln.data.reading.file_formats import Format, identify
from netkiln.data.reading.grid import lines_of
from netkiln.data.reading.layout import find_table
from netkiln.data.reading.options import Reading
from netkiln.data.reading.reader import split_file
from netkiln.data.report import Report
from netkiln.errors import DataError, OptionError
from netkiln.options import Option, documenting

_COUNT = Option("count", "integer", minimum=1, maximum=100_000)
_LONGEST = 2_000  # characters of one line
_DATA_SHOWN = 5


@dataclass(frozen=True)
class FirstLines:
    """The top of a file. Lines count from 1, as the options `header_lines` and `data_line` do."""

    lines: dict[int, str] = field(default_factory=dict)  # a sheet's row has tabs between its cells
    header_lines: list[int] = field(default_factory=list)
    data_line: int | None = None  # None if no table was found
    markable: bool = False  # whether the format leaves the header and the first row of data to be chosen

    def __str__(self) -> str:
        marks = dict.fromkeys(self.header_lines, "header") | {self.data_line or 0: "data"}
        return "\n".join(f"{marks.get(number, ''):6} {number:4}  {line}" for number, line in self.lines.items())


@advising
@documenting(Reading)
def first_lines(source: str | os.PathLike[str], *, count: int = 30, **reading: Any) -> FirstLines:
    """Shows the top of a file, and which lines are taken as the header and the first row of data.

    Print it when a table is read wrongly. It also works for a file that `nk.data.read_table` refuses. A workbook's
    lines are the rows of its sheet. A file that is neither text nor a workbook has no lines.

    Args:
        source: The file's path.
        count: How many lines to give. There are more if the data begins further down.
        **reading: The options below, which say how to read the file. What you leave out is guessed.

    Returns:
        An object that prints as the marked lines. Its `lines` is a dictionary from each line's number to its text, cut
        at 2,000 characters. Its `header_lines` and `data_line` are the guesses for the options of those names, and
        `markable` says whether those options apply to the format.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("log.csv").write_text("Logger 7\\ntime,level\\n0,1.5\\n1,2.5\\n")
        >>> top = nk.data.first_lines("log.csv")
        >>> top.lines[1], top.header_lines, top.data_line
        ('Logger 7', [2], 3)
    """
    options, count = Reading.given_to(first_lines, reading), _COUNT.check(count, "first_lines")
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"Only a file has lines, so first_lines needs a path, but got {type(source).__name__}.")
    header, first, lines = [], None, {}
    with contextlib.suppress(DataError):
        kind, data = identify(read_bytes(source), options, Report())
        if markable := kind in ("text", "workbook"):
            with contextlib.suppress(DataError, OptionError):
                table = find_table(split_file(kind, data, options, None, Report()), options, None, Report())
                header, first = table.header_lines, int(table.rows.lines[0])
        last = max(count, (first or 0) + _DATA_SHOWN - 1)
        lines = {number: line[:_LONGEST] for number, line in _lines(kind, data, options, last).items()}
    return FirstLines(lines, header, first, bool(lines) and markable)


def _lines(kind: Format, data: bytes, reading: Reading, last: int) -> dict[int, str]:
    if kind in ("parquet", "feather"):
        return {}
    if kind != "workbook":
        return {number: line.rstrip("\r\n") for number, line in enumerate(islice(lines_of(data), last), 1)}
    grid = split_file(kind, data, Reading(sheet=reading.sheet), None, Report()).grid
    shown = np.flatnonzero(grid.lines <= last)
    rows = dict(zip(grid.lines[shown].tolist(), grid.cells(shown), strict=True))
    return {number: "\t".join(rows.get(number, [])) for number in range(1, max(rows, default=0) + 1)}
