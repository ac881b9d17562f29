"""Checks and guesses which columns of a long table tell its series apart, are known in advance, or are fixed."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from netkiln.data.encoding.inputs import PERIOD
from netkiln.data.report import Report, count, short
from netkiln.data.tables.roles import counts_rows, find_columns, kind_of, unusable
from netkiln.data.time_series.clock import TIME_NAME, Clock
from netkiln.data.time_series.framing import SeriesFraming
from netkiln.data.time_series.time_column import guess_time, longest_series
from netkiln.data.time_series.time_parts import find_parts
from netkiln.data.time_series.timeline import Timeline
from netkiln.errors import DataError, OptionError


def guess_id(frame: pd.DataFrame, times: Sequence[str], targets: Sequence[str]) -> str | None:
    """If the times repeat, the column with the fewest values within which they do not."""
    if not times or frame.duplicated(list(times)).mean() < 0.4:
        return None
    sizes = {name: frame[name].nunique() for name in frame.columns if name not in (*times, *targets)}
    sizes = {x: n for x, n in sizes.items() if frame[x].dtype.kind != "f" or not (frame[x] % 1 > 0).any()}
    likely = sorted((name for name, size in sizes.items() if 1 < size <= len(frame) / 4), key=sizes.__getitem__)
    return next((name for name in likely if frame.duplicated([name, *times]).mean() < 0.05), None)


def guess_long_table(frame: pd.DataFrame, targets: Sequence[str], in_order: bool) -> tuple[str, str] | None:
    """The columns of ids and of times, if the table holds several series, perhaps each `in_order`."""
    for time in frame.columns:
        is_time = frame[time].dtype.kind == "M" or TIME_NAME.match(time) or re.match(PERIOD, str(frame[time].iloc[0]))
        # The rows of some of the times are enough to go by, whichever way the table is sorted.
        some = frame[frame[time].isin(frame[time].value_counts().index[:20])] if is_time else frame[:0]
        if time not in targets and len(some) and (id := guess_id(some, [time], targets)):
            times = frame[time][frame[id] == some[id].mode().iloc[0]].dropna()
            is_sorted = times.is_monotonic_increasing or times.is_monotonic_decreasing
            if times.nunique() >= max(8, 0.9 * len(times)) and (is_sorted or not in_order):
                return id, time
    return None


def guess_known(frame: pd.DataFrame, time: str | None, id: str | None, targets: Sequence[str]) -> list[str]:
    """The columns that change within a series, and have values in all the rows that are later than any target."""
    time = time or guess_time(frame, targets)
    if time not in frame or frame[time].dtype.kind not in "iufM" or (id and id not in frame):
        return []
    future = frame[frame[time] > frame[time][frame[list(targets)].notna().any(axis=1)].max()]
    names = [name for name in frame.columns if len(future) and name != time and future[name].notna().all()]
    groups = frame.groupby(frame[id].to_numpy() if id else [0] * len(frame))
    useless = unusable(frame, frame, {name: kind_of(name, frame[name], {}) for name in names})
    return [x for x in names if x not in useless and not counts_rows(frame[x]) and groups[x].nunique().max() > 1]


def report_no_time(frame: pd.DataFrame, id: str, targets: list[str], report: Report) -> None:
    """Says why the rows' order is all there is. Periods and a time's parts are not found while they repeat."""
    if not id:
        parts = [*find_parts(frame, [name for name in frame.columns if name not in targets]).values()]
        found = None if len(parts) > 1 else guess_long_table(frame, targets, in_order=False)
        likely = found[0] if found else guess_id(frame, parts * (len(parts) > 1), targets)
        if likely and not TIME_NAME.match(likely):  # the hours of numbered days are not series of their own
            report.doubt(
                f"The table seems to hold a series for each value of {likely!r}, but they are taken end to end as "
                f"one. Pass id={likely!r}."
            )
            return
    frame = longest_series(frame, id)
    for name, column in frame.head(1000).items():
        text = column.dropna().astype(str) if column.dtype.kind == "O" else None
        stamps = text is not None and text.nunique() > 0.8 * len(column) and text.str.contains(r"\d").all()
        if name not in targets and column.nunique() > 1 and (stamps or TIME_NAME.match(name)):
            report.doubt(
                f"Column {name!r} may hold times, such as {column.dropna().tolist()[0]!r:.60}, but is not read as "
                "them. Each row is a step, so the oldest must come first. Choose the column with time=."
            )
            return
    report.note("No column holds times, so each row is a step, oldest first. Choose one with time=.")


def refuse_several(frame: pd.DataFrame, line: Timeline, clock: Clock, id: str, targets: list[str]) -> None:
    if not line.ids:
        raise DataError(f"No row has both a time and an id in {id!r}. Choose another column with id=.")
    if clock.name and len(line.rows) < 0.6 * (rows := frame[clock.name].count()):
        found = guess_id(frame, [clock.name], targets)
        way_out = f"pass id={found!r}" if found else "name the one column that tells them apart with id="
        raise DataError(
            f"A series needs one row for each time, but {rows:,} rows share {count(len(line.rows), 'time')} in "
            f"{clock.name!r}{f' within the values of {id!r}' * bool(id)}. If the table holds several series, "
            f"{way_out}. If the times are in another column, name it with time=."
        )


def checked_roles(
    frame: pd.DataFrame, targets: list[str], clock: Clock, id: str, known: Any, static: Any
) -> SeriesFraming:
    taken = dict.fromkeys(targets, "a target") | {clock.name: "the time"}
    found: dict[str, Any] = {}
    for option, given in (("known", known), ("static", static)):
        is_empty = given is None or (isinstance(given, list | tuple) and not given)
        found[option] = () if is_empty else tuple(find_columns(given, frame, option))
        if both := [name for name in found[option] if name in taken]:
            raise OptionError(f"{both[0]!r} cannot be both {taken[both[0]]} and {option}. Take it out of {option}.")
        taken |= dict.fromkeys(found[option], option)
    if found["static"] and not id:
        raise OptionError("static lists what differs between several series. Name the column of their ids with id=.")
    for name in found["static"]:
        if (values := frame[name].groupby(frame[id].to_numpy()).nunique()).max() > 1:
            raise DataError(
                f"A static input has one value in a series, but {name!r} has {values.max():,} in "
                f"{short(values.index.tolist()[values.argmax()])}. Take it out of static, or list it in known."
            )
    return SeriesFraming(id, padded=bool(id), **found)
