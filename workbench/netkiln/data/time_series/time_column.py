"""Chooses the column, or the columns, that hold a series' times."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from netkiln.data.reading.options import Reading
from netkiln.data.report import Report, quoted
from netkiln.data.tables.roles import find_columns, kind_of
from netkiln.data.time_series.clock import ROW_ORDER, TIME_NAME, Clock
from netkiln.data.time_series.local_time import in_zone, is_converted
from netkiln.data.time_series.time_parts import assemble, find_parts
from netkiln.errors import DataError, OptionError


def guess_time(frame: pd.DataFrame, targets: Sequence[str] = ()) -> str | None:
    """The first column of dates; or else of periods, or of numbers that are named like a time and run one way."""
    others = {name: frame[name].dropna() for name in frame.columns if name not in targets}
    others = {name: column for name, column in others.items() if column.nunique() > 1}
    dates = [name for name, column in others.items() if column.dtype.kind == "M"]
    periods = [name for name, column in others.items() if kind_of(name, column, {}) == "period"]
    numbers = [
        name
        for name, column in others.items()
        if (column.dtype.kind == "m" or (column.dtype.kind in "iuf" and TIME_NAME.match(name)))
        and (column.is_monotonic_increasing or column.is_monotonic_decreasing)
        and column.nunique() > 0.8 * len(column)
    ]
    return next(iter([*dates, *periods, *numbers]), None)


def fit_clock(
    frame: pd.DataFrame,
    time: Any,
    targets: list[str],
    regular: bool | None,
    reading: Reading,
    report: Report,
    id: str = "",
    zone: str | None = None,
    zones: dict[str, str] | None = None,
) -> Clock:
    """The clock of the column or columns `time`, or of the likeliest ones. `zones` are those that columns had."""
    name, parts = _choose(longest_series(frame, id), time, [*targets, id], reading, report)
    if name is None:
        return ROW_ORDER
    if both := [each for each in [name, *parts.values()] if each in targets]:
        raise OptionError(f"{both[0]!r} cannot be both the time and a target. Choose another column for one of them.")
    if id in (name, *parts.values()):
        raise OptionError(f"{id!r} cannot be both the time and the id. Choose another column for one of them.")
    if parts:
        say = report.doubt if time is None and any(map(_is_unnamed, parts.values())) else report.note
        meanings = ", ".join(f"{column!r} as the {part}" for part, column in parts.items())
        say(f"The times in {name!r} are put together from {meanings}. Choose other columns with time=.")
    elif time is None:
        report.note(f"The times are in {name!r}. Choose another column with time=.")
    column = pd.Series(assemble(frame, parts)) if parts else frame[name]
    if zone and column.dtype.kind != "M":
        raise OptionError(f"zone is for dates, but the times in {name!r} are not. Leave it out.")
    converted = is_converted(name, report)
    if zone := zone or ((zones or {}).get(name) if converted else None):
        column = in_zone(column, zone, converted, frame.get(id))
        report.note(f"The calendar and the forecasts' dates are in the local time of {zone}.")
    clock = Clock.fit(name, kind_of(name, column, reading.kinds or {}), column, regular, frame.get(id)).of_parts(parts)
    if clock.slots:
        report.note(
            f"The times in {name!r} rest, as business days do, so the series is taken row by row. Forecasts are dated "
            f"by its usual week of {len(clock.slots):,} steps, which knows no holidays."
        )
    elif not clock.step:
        report.note(
            f"The times in {name!r} are irregular, so the series is taken row by row: a step is the next row, and "
            f"forecasts have no dates.{' Pass regular=True to fill the gaps instead.' * (regular is None)}"
        )
    return clock


def longest_series(frame: pd.DataFrame, id: str) -> pd.DataFrame:
    return frame[frame[id].isin(frame[id].value_counts().index[:1])] if id else frame


def _choose(
    frame: pd.DataFrame, time: Any, targets: list[str], reading: Reading, report: Report
) -> tuple[str | None, dict[str, str]]:
    """The time's name, and its parts if it is put together."""
    if pd.api.types.is_list_like(time) and len(given := find_columns(time, frame, "time")) > 1:
        parts = find_parts(frame, given, by_place=True)
        if len(parts) < len(given):
            raise DataError(
                f"The columns {quoted(given)} do not make one time. List a date or a year first, and then its finer "
                "parts, such as a month, a day and an hour."
            )
        return _free_name(frame, parts), parts
    free = [name for name in frame.columns if name not in targets]
    parts = find_parts(frame, free) if reading.join_times else {}
    parts = parts if len(parts) > 1 else {}
    if parts and isinstance(time, str) and time == _free_name(frame, parts):
        return time, parts
    name = guess_time(frame, targets) if time is None else find_columns(time, frame, "time")[0]
    if not parts or (time is not None and name not in parts.values()):
        return name, {}
    times = pd.Series(assemble(frame, parts)).nunique()
    if name is not None and times <= frame[name].nunique():
        return name, {}
    if name is None and times < 0.6 * len(frame):
        report.doubt(f"The times in {quoted(parts.values())} repeat, so the table may hold several series.")
        return None, {}
    if name is None and _is_typical_year(frame, parts):
        return None, {}
    return _free_name(frame, parts), parts


def _is_typical_year(frame: pd.DataFrame, parts: dict[str, str]) -> bool:
    """Whether the rows run through one calendar year with months from different ones, as climate files do."""
    if "year" not in parts or frame[parts["year"]].nunique() < 2:
        return False
    return bool((np.diff(assemble(frame.assign(**{parts["year"]: 2000}), parts)) > np.timedelta64(0)).all())


def _free_name(frame: pd.DataFrame, parts: dict[str, str]) -> str:
    names = ["time" if parts.keys() & {"time", "hour", "hhmm"} else "date", "datetime", " ".join(parts.values())]
    taken = {name.lower() for name in frame.columns}
    return next((name for name in names if name.lower() not in taken), f"{names[-1]} (joined)")


def _is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"column_\d+", name))
