"""Gives a table's columns their types."""

import dataclasses
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from netkiln.data.encoding.inputs import numbers_in
from netkiln.data.reading.calendars import are_compact_dates
from netkiln.data.reading.cells import CellReader
from netkiln.data.reading.date_columns import DateChoices
from netkiln.data.reading.gaps import without_marks
from netkiln.data.reading.grid import TEXT, Text
from netkiln.data.reading.options import Precedent, Reading
from netkiln.data.report import Report, listed
from netkiln.errors import DataError


@dataclasses.dataclass(frozen=True)
class Untyped:
    """A table's columns as they came: a Series where the source has types, or else the text of each cell."""

    columns: dict[str, pd.Series | Text]
    index: pd.Index
    place: Callable[[int], str]  # where a row is, in words
    header: bool = True
    separator: str | None = None
    aligned: bool = False
    kinds: dict[str, str] = dataclasses.field(default_factory=dict)  # those that the file declares


def with_types(
    table: Untyped,
    kinds: dict[str, str],
    reading: Reading,
    earlier: Precedent | None,
    report: Report,
    only: list[str] | None = None,
) -> tuple[pd.DataFrame, Precedent]:
    """Reads every column's values. What is wrong in a column that is not among the `only` ones does not matter."""
    idle = set() if only is None else set(table.columns) - set(only)
    as_is = {name for name in idle if isinstance(table.columns[name], pd.Series)}
    texts = {name: _text_of(name, each, kinds.get(name)) for name, each in table.columns.items() if name not in as_is}
    texts = {name: text for name, text in texts.items() if text is not None}
    cells = CellReader(reading, earlier, table.separator, table.place, report, idle)
    read = cells.read(texts, kinds)
    columns = {}
    for name, given in table.columns.items():
        if name in as_is:
            columns[name] = given.reset_index(drop=True)
            continue
        column = (
            pd.Series(read[name], copy=False) if name in read else _tidy(name, given, table.place, cells.dates, report)
        )
        marks = [] if name in idle else reading.marks(name)
        columns[name] = without_marks(column, marks) if marks else column
    times = _join_times(columns, earlier, idle, report) if reading.join_times else {}
    frame = pd.DataFrame(columns, copy=False).set_axis(table.index)
    return frame, Precedent(
        columns=list(columns),
        header=table.header,
        separator=table.separator,
        decimal=cells.decimal,  # type: ignore[arg-type]
        dayfirst=cells.assumed_dayfirst if cells.dayfirst is None else cells.dayfirst,
        times=times,
        units=cells.units,
        aligned=table.aligned or None,
        na_labels=cells.na_labels or None,
        **cells.dates.precedent(),
    )


def _text_of(name: str, column: Any, kind: str | None) -> Text | None:
    """The text of a column that has yet to be read, or None if its type already serves."""
    if not isinstance(column, pd.Series):
        return column
    has = column.dtype.kind
    if kind == "number" and has == "M":
        raise DataError(f"Column {name!r} must be numbers, but holds dates.")
    if kind is None and are_compact_dates(name, column.array):
        kind = "date"
    if has in {"date": "M", "time": "m"}.get(kind or "", "biufmM"):
        return None
    if isinstance(column.dtype, pd.CategoricalDtype) and kind in (None, "category"):
        return None
    try:
        return pa.array(column.astype("string"), TEXT)
    except (UnicodeError, pa.ArrowException) as error:
        raise DataError(f"Column {name!r} holds something other than numbers, dates or text ({error}).") from None


def _tidy(name: str, column: pd.Series, place: Callable[[int], str], dates: DateChoices, report: Report) -> pd.Series:
    column = column.reset_index(drop=True)
    if column.dtype.kind == "M" and getattr(column.dt, "tz", None):
        local, utc = (np.asarray(each.dt.tz_localize(None)) for each in (column, column.dt.tz_convert("UTC")))
        return pd.Series(dates.without_zone(name, local, local - utc, report, []))
    if column.dtype.kind == "f" and (infinite := np.isinf(numbers_in(column))).any():
        rows = np.flatnonzero(infinite).tolist()
        report.doubt(f"Column {name!r} is infinite, and taken as missing, in {listed(map(place, rows), len(rows))}.")
        return column.mask(infinite)
    return column


def _join_times(
    columns: dict[str, pd.Series], earlier: Precedent | None, idle: set[str], report: Report
) -> dict[str, str]:
    """Adds each column of times of day to the dates beside it, and returns those pairs."""
    pairs = (earlier.times or {}) if earlier else dict(pairwise(columns))
    joined = {}
    for date, time in pairs.items():
        days, clock = columns.get(date), columns.get(time)
        if days is None or days.dtype.kind != "M":
            continue
        midnight = (days.dropna() == days.dropna().dt.normalize()).all()
        if clock is None or clock.dtype.kind != "m" or (clock > pd.Timedelta(days=1)).any():
            if earlier and midnight and date not in idle:
                report.doubt(f"There are no times of day in a column {time!r}, so {date!r} is taken at midnight.")
        elif midnight:
            columns[date] = days + clock
            joined[date] = time
            report.note(
                f"The times in {time!r} are added to the dates in {date!r}. Pass join_times=False to undo that."
            )
        elif (days - days.dt.normalize() == clock)[days.notna()].all():  # read once before
            joined[date] = time
    return joined
