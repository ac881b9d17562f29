"""Reads a table from a file or a DataFrame."""

import os
from typing import Any

import pandas as pd

from netkiln.data.reading import Precedent, Reading
from netkiln.data.report import Report, quoted
from netkiln.errors import DataError, FileError


def read_table(source: str | os.PathLike[str] | pd.DataFrame, **reading: Any) -> pd.DataFrame:
    """Reads a table. `frame.attrs["report"]` says what was guessed or skipped."""
    report = Report()
    frame = read(source, Reading(**reading), report)[0]
    frame.attrs["report"] = report.lines
    return frame


def as_frame(source: Any) -> pd.DataFrame:
    return pd.DataFrame(source)


def read(source: Any, reading: Reading, report: Report) -> tuple[pd.DataFrame, Precedent]:
    if isinstance(source, str | os.PathLike):
        try:
            source = pd.read_csv(source, sep=reading.separator, engine="python")
        except OSError as error:
            raise FileError(f"Cannot open {source}: {error.strerror}.") from None
    frame = as_frame(source).rename(columns=str)
    return frame, Precedent(columns=list(frame.columns))


def read_like(source: Any, reading: Reading, precedent: Precedent, needed: list[str], report: Report) -> pd.DataFrame:
    frame = read(source, reading, report)[0]
    if absent := [name for name in needed if name not in frame.columns]:
        raise DataError(f"The model needs the column {quoted(absent)}, but the table has {quoted(frame.columns)}.")
    return frame
