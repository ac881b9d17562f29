"""`series`: measurements over time, split by time and cut into windows."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.data.dataset import Dataset, Part, Preprocessing
from netkiln.data.encoding.inputs import numbers_in
from netkiln.data.encoding.targets import Targets
from netkiln.data.numeric.windows import WINDOW
from netkiln.data.reading.options import Reading
from netkiln.data.report import Report, count, quoted
from netkiln.data.splits import DEFAULT_SPLIT, PARTS, Rows, Splitter
from netkiln.data.tables.dataset import OpenTable
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.data.tables.roles import (
    Column,
    assign_roles,
    counts_rows,
    find_columns,
    fit_inputs,
    report_left_out,
)
from netkiln.data.time_series.framing import for_forecasts
from netkiln.data.time_series.local_time import is_zone, zones_in
from netkiln.data.time_series.seasons import find_seasons
from netkiln.data.time_series.series_columns import checked_roles, refuse_several, report_no_time
from netkiln.data.time_series.series_parts import NO_PART, Cutter, SeriesSteps, by_age, divided
from netkiln.data.time_series.series_preprocessing import MAX_HORIZON, SeriesPreprocessing, with_time_column
from netkiln.data.time_series.time_column import fit_clock
from netkiln.data.time_series.timeline import Timeline, filled_forwards
from netkiln.errors import DataError, OptionError
from netkiln.options import Option, documenting

_HORIZON = Option("horizon", "integer", minimum=0, maximum=MAX_HORIZON)
_REGULAR = Option("regular", "flag", optional=True)
_USUAL_WINDOW = 24


@dataclasses.dataclass(frozen=True, repr=False)
class SeriesDataset(Dataset):
    preprocessing: SeriesPreprocessing
    frame: pd.DataFrame  # every row and column of the source, as read
    columns: list[Column]
    splitter: Splitter
    division: NDArray[np.int8]  # the number of the part that each row of `frame` is in
    cutter: Cutter
    values: NDArray[np.float64]  # (steps, targets) in their original units, with NaN for gaps and padding
    spans: Rows  # (series, 4): the steps at which each series' three parts start, and the last one stops
    ends: dict[str, Rows]  # for each part, the step at which each of its windows ends
    seasons: tuple[int, ...]  # in steps, the strongest first; from the training rows
    window_given: bool
    _example = "window"

    @property
    def steps(self) -> SeriesSteps:
        """All the series, end to end."""
        return self.cutter.steps

    @property
    def ids(self) -> list[Any]:
        """Of each series; [None] for a table of one."""
        return self.cutter.line.ids

    @property
    def season(self) -> int:
        """The strongest one, or 1."""
        return self.seasons[0] if self.seasons else 1

    def series_of(self, steps: Rows) -> Rows:
        """The position among `ids` of each step's series."""
        return self.cutter.line.series_of(steps)

    def part_at(self, origins: Rows) -> Part:
        """The windows that end at those steps, with NaN for the targets after the end of their series."""
        return self.cutter.at(np.asarray(origins, np.intp), self.spans[:, 3])[0]

    @property
    def baseline_name(self) -> str:
        return "repeating the last value" if self.preprocessing.horizon else super().baseline_name

    def baseline(self, part: str) -> NDArray[Any]:
        if not self.preprocessing.horizon:  # the model is not shown the target's past either
            return super().baseline(part)
        latest = filled_forwards(self.steps.y, np.zeros(self.steps.y.shape[1]))
        return np.tile(latest[self.ends[part]], self.preprocessing.horizon)

    def encoded_with(self, preprocessing: Preprocessing) -> Dataset:
        if self._has(preprocessing):
            return self
        if not isinstance(preprocessing, SeriesPreprocessing):
            raise DataError(f"{self.name} is a series, but the model was fitted on other data. Build a new model.")
        if preprocessing.id != self.preprocessing.id:
            told = (f"id={each.id!r}" if each.id else "no id" for each in (preprocessing, self.preprocessing))
            raise DataError("The model was fitted on series with {}, but the data has {}. Load it alike.".format(*told))
        report, (own, its) = Report(), (each.describe()[-1] for each in (self.preprocessing, preprocessing))
        if own != its and (
            self.window_given or not preprocessing.padded or preprocessing.horizon != self.preprocessing.horizon
        ):
            report.doubt(f"The data is cut anew for the model. The model: {its}. The data as given: {own}.")
        made = self.windowed(preprocessing, report)
        Report(doubts=[line for line in report.doubts if line not in self.report]).warn(advice=False)
        return made

    def windowed(self, preprocessing: SeriesPreprocessing, report: Report) -> "SeriesDataset":
        """Cut anew from its frame, into the same parts."""
        frame = preprocessing.columns_of(self.frame, report, targets=True)
        line = preprocessing.line_of(frame, report)
        return dataclasses.replace(self, **_windowed(frame, line, preprocessing, self.division, report))

    def recut(
        self, *, window: int | None = None, padded: bool | None = None, calendar: bool | None = None
    ) -> "SeriesDataset":
        """The same parts in another encoding. What is left out stays as it is, and several series stay padded."""
        old, framing = self.preprocessing, self.preprocessing.framing
        if padded is not None:
            framing = dataclasses.replace(framing, padded=padded or bool(old.id))
        if calendar is not None:  # a cycle that training does not see come round would only tell the time
            ticks, spans = self.cutter.line.ticks, self.spans[self.spans[:, 1] > self.spans[:, 0]]
            reach = ticks[spans[:, 1] - 1].max() - ticks[spans[:, 0]].min()
            cycles = [name for name, length in old.clock.cycles.items() if calendar and reach >= 1.9 * length]
            framing = dataclasses.replace(framing, calendar=tuple(cycles))
        window = old.window if window is None else WINDOW.check(window, "series")
        if (window, framing) == (old.window, old.framing):
            return self
        return self.windowed(SeriesPreprocessing(old.table, old.clock, window, old.horizon, framing), Report())

    def rows_by_age(self) -> tuple[Rows, NDArray[Any]]:
        """The places in `frame` of the rows that count, oldest first, and a rising number for each."""
        return by_age(self.cutter.line, self.spans[:, 3] - 1)


@advising
@documenting(Reading)
def series(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    target: str | Sequence[str],
    time: str | Sequence[str] | None = None,
    id: str | None = None,
    inputs: Sequence[str] | None = None,
    known: Sequence[str] | None = None,
    static: Sequence[str] | None = None,
    window: int | None = None,
    horizon: int = 1,
    split: Sequence[float] = DEFAULT_SPLIT,
    regular: bool | None = None,
    zone: str | None = None,
    **reading: Any,
) -> SeriesDataset:
    """Makes a dataset from values over time, to forecast the next ones.

    The series is cut into windows. A row of `x` is the `window` steps up to a time t, as (window, features). Its `y` is
    every target at t + 1, then every target at t + 2, and so on up to t + `horizon`. The oldest rows are for training,
    and the scaling comes from them alone. The newest rows are for the test.

    A window belongs to the part that holds all its targets, and its inputs may reach back into an earlier part. If a
    validation or test part is shorter than the horizon, its windows are scored on the targets that it has. Windows
    share the series' memory, and are copied only as training reads them.

    The features of a step, which `data.preprocessing.input_names` names, come in this order:

    - The inputs at that step, encoded as in a table.
    - The `known` inputs a horizon later, such as `fair+3`. If the window is shorter than the horizon, they come again
      for each window's length before that.
    - With `nk.WindowScaling`, sines and cosines that go round once and twice in a day, a week and a year, where the
      training rows go through those twice, such as `(year sin)` and `(year cos 2)`.
    - With `nk.WindowScaling` or `id`, the feature `(observed)`, which is 0 at the target's gaps and at padding.

    A season is a day, a week or a year after which the training values repeat. If there is none, the autocorrelation is
    searched for another length.

    `model.predict` gives a row for each row that ends a full window and has the `known` inputs of its horizon, with
    that row's index. Its columns are the `id` if there is one, the forecasts, their times, and `made_at` unless the
    horizon is 0. A padded series needs no full window. A plain array has the inputs in order and a row for each
    step, and gives an array.

    Args:
        source: A DataFrame, or the path of a file that `nk.data.read_table` reads. It has a row for each time. Rows at
            the end that have no target are the future to forecast, and lie in no part.
        target: The column of numbers to forecast, or a list of them.
        time: The column of times, or a list of its parts from the coarsest, such as `["year", "month"]`. By default it
            is the first column of dates, or else of periods such as 2024Q3, or else of durations or of numbers that
            run one way and have a name such as `year` or `t`. A pandas index of times counts as a column. With none
            of these, each row is a step, and there is a warning if some column looks like times. Parts may be a
            year with a month, a quarter, a week or a day of the year; then a day; then a time or an hour, a minute and
            a second. An hour of 24 ends its day, and a time may be written as 1430. The parts are no inputs unless
            `inputs` lists them. In a file with no header, a first column of years and those beside it are taken as
            parts, with a warning.
        id: The column that tells several series apart in one long table, such as a shop's name. It is not an input
            unless `static` lists it too.
        inputs: The columns that the network sees. By default they are the targets' own past and every other usable
            column. A list is taken as it is, so name the target in it to keep its past. Naming the time column adds
            its place in the day, the week and the year, but not the time itself.
        known: The inputs whose future you can tell, such as holidays or planned prices.
        static: The inputs that have one value in each series, such as a region. Those among the inputs are found
            without being listed.
        window: How many steps the network sees. By default it is 24, or a quarter of the training rows if that is
            less. With `id` it is at least two horizons and two seasons, if a series of the usual length has that many
            training rows. Leave it out for `nk.auto`, which then chooses its own.
        horizon: How many steps ahead to forecast. With 0, the target at t is estimated from the other columns, and
            the baseline is the training mean.
        split: The shares of the rows for training, validation and test, from the oldest. `(0.85, 0.15, 0)` has no test
            part, so that `nk.auto` may learn from every row.
        regular: Overrides the guess of whether the times lie on a grid. `True` makes a grid at the shortest interval,
            in which absent steps keep their places. `False` takes each row as a step. By default, times are irregular
            if they lie on no grid, or if three or more gaps leave most of the grid empty.
        zone: The local time of the dates, such as `"Europe/Rome"`. By default it is that of a DataFrame's dates.
            Times without an offset are taken as local, and the hour that comes twice in autumn keeps both its rows.
            Forecasts are dated in this zone, also across a change to summer time.
        **reading: The options below, which say how to read the file. What you leave out is guessed.

    Returns:
        A `Dataset`, with `frame` and `columns` as from `nk.data.table`. Its `steps` is the whole series as
        `(times, x, y)`, and `seasons` has the lengths of the seasons in steps, the strongest first. A part's `raw`
        rows run from the start of its first window to the end of its last.

    Example:
        >>> rows = nk.data.sample("sunspots").frame
        >>> data = nk.data.series(rows, target="sunspots", window=20, horizon=3)
        >>> data.train.x.shape, data.train.y.shape, data.seasons
        ((194, 20, 1), (194, 3), (11,))
    """
    for name in reading.keys() & {"seed", "test", "group"}:
        way = "For a table of several series, use id=" if name == "group" else "Leave it out, and choose with split="
        raise OptionError(f"A series is split by time, so it takes no {name}. {way}.")
    options = Reading.given_to(series, reading)
    _checked(window, horizon, split, regular)  # a slip should not wait for a large file to be read
    source = with_time_column(source, time if isinstance(time, str) else None, id)
    opened = OpenTable.of(source, options, [id] if isinstance(id, str) else [])
    return prepare_series(
        opened,
        target=target,
        time=time,
        id=id,
        inputs=inputs,
        known=known,
        static=static,
        window=window,
        horizon=horizon,
        split=split,
        regular=regular,
        zone=zone,
        source=source,
    )


def _checked(window: Any, horizon: Any, split: Any, regular: Any) -> tuple[int | None, int, Splitter, bool | None]:
    window = None if window is None else WINDOW.check(window, "series")
    return window, _HORIZON.check(horizon, "series"), Splitter(split, 0, Report()), _REGULAR.check(regular, "series")


def prepare_series(
    opened: OpenTable,
    *,
    target: str | Sequence[str],
    time: str | Sequence[str] | None = None,
    id: str | None = None,
    inputs: Sequence[str] | None = None,
    known: Sequence[str] | None = None,
    static: Sequence[str] | None = None,
    window: int | None = None,
    horizon: int = 1,
    split: Sequence[float] = DEFAULT_SPLIT,
    regular: bool | None = None,
    zone: str | None = None,
    source: Any = None,
) -> SeriesDataset:
    """The second half of `series`, for a table that has been read from `source`."""
    window, horizon, splitter, regular = _checked(window, horizon, split, regular)
    frame, report = opened.frame, Report()
    report.include(opened.report)
    names = find_columns(target, frame, "target")
    if id is not None and not isinstance(id, str | int):
        raise OptionError(
            f"id names the one column that tells the series apart, not {id!r:.80}. Join several into one."
        )
    id = "" if id is None else find_columns(id, frame, "id")[0]
    if id in names:
        raise OptionError(f"{id!r} cannot be both the id and a target. Choose another column for one of them.")
    if zone is not None and not is_zone(zone):
        raise OptionError(f"zone must name a time zone, such as 'Europe/Rome', but is {zone!r:.80}.")
    zones = zones_in(source) if isinstance(source, pd.DataFrame) else {}
    clock = fit_clock(frame, time, names, regular, opened.reading, report, id, zone, zones)
    if not clock.name:
        report_no_time(frame, id, names, report)
    frame = clock.with_times(frame, report, id)
    chosen = None if inputs is None else find_columns(inputs, frame, "inputs")
    own_past = [name for name in names if (horizon if chosen is None else name in chosen)]
    if own_past and not horizon:
        raise OptionError(f"With horizon=0, {quoted(own_past)} would be its own answer. Take it out of inputs.")
    if horizon and not own_past:
        report.note(f"The past of {quoted(names)} is not an input. List it in inputs to make it one.")

    line = Timeline.of(frame, clock, report, id=id)
    refuse_several(frame, line, clock, id, names)
    framing = checked_roles(frame, names, clock, id, known, static)
    happened = frame[names].notna().to_numpy().any(axis=1)[line.rows] | (not horizon)
    rows, ages = by_age(line, line.last(happened))
    if len(rows) and (future := len(line.rows) - len(rows)):
        report.note(f"The future to forecast is {count(future, 'row')} at the end with no {quoted(names)}.")
    division = divided(len(frame), rows, ages, splitter.cuts(len(rows))[1:])
    training = clock.without_zone(frame.iloc[line.rows[division[line.rows] == 0]])
    targets = _fit_targets(training, names)

    aside = {name: "it numbers the rows" for name in frame.columns if counts_rows(frame[name])}
    aside |= dict.fromkeys(clock.columns, f"it is part of {clock.name!r}") | {clock.name: "it holds the times"}
    aside |= {id: "it tells the series apart"}
    guessed, asked = chosen is None, [*framing.known, *framing.static]
    columns = assign_roles(
        frame,
        training,
        names,
        chosen and [*chosen, *asked],
        aside,
        opened.reading,
        opened.precedent,
        bool(own_past or asked),
    )
    columns = [dataclasses.replace(x, role="input", reason="") if x.name in asked else x for x in columns]
    report_left_out([each for each in columns if each.name not in (clock.name, id)], guessed, report)
    used = [Column(name, "input", "number", 0) for name in own_past]
    used += [each for each in columns if each.role == "input"]
    fitted = fit_inputs(training, used, report)
    ordered = [fitted[name] for name in dict.fromkeys([*(chosen or fitted), *asked])]
    table = for_forecasts(TablePreprocessing(ordered, targets, opened.reading, opened.precedent), clock, id)
    coming = frame.iloc[line.rows[division[line.rows] == NO_PART]]
    others = [name for name in table.columns if name not in (*names, *asked, clock.name)]
    fixed = [name for name in others if id and frame[name].groupby(frame[id].to_numpy()).nunique().max() == 1]
    if unused := [name for name in others if name not in fixed and coming[name].notna().any()]:
        report.note(
            f"The future has values of {quoted(unused)}. The network sees those of a horizon only if they are known "
            "in advance. Choose such inputs with known=."
        )
    if clock.name in fitted and clock.name not in table.columns:
        report.note(f"{clock.name!r} is no input, as the training rows go through no cycle of the calendar twice.")
    if id:
        table.expect(
            id, "number" if frame[id].dtype.kind in "iuf" else "date" if frame[id].dtype.kind == "M" else "category"
        )
        framing = dataclasses.replace(framing, static=(*framing.static, *fixed))
        report.note(f"The table has {len(line.ids):,} series, of {_lengths(line)} steps.")

    first_target = line.spread(np.where(division == 0, numbers_in(frame[names[0]]), np.nan)[line.rows])
    seasons = find_seasons(np.split(first_target, line.starts[1:]), clock.seasons)
    if seasons:
        report.note(f"The values repeat after {' and '.join(f'{each:,}' for each in seasons)} steps.")
    window_given, usual = window is not None, len(training) // len(line.ids)
    if window is None:
        window = min(_USUAL_WINDOW, max(usual // 4, 1))
        if id:  # padding lets it be longer than the shortest series
            window = max(min(max(_USUAL_WINDOW, 2 * horizon, 2 * max(seasons[:1], default=1)), usual), 1)
        report.note(f"A window has {count(window, 'step')}. Choose another length with window=.")
    line = line.extended(clock, (window - 1) * framing.padded)
    made = _windowed(frame, line, SeriesPreprocessing(table, clock, window, horizon, framing), division, report)
    for name, share, size in zip(PARTS, splitter.shares, np.diff(made["spans"]).sum(axis=0), strict=True):
        if share and not len(made[name]):
            report.doubt(f"The {name} part, of {count(size, 'step')}, has no window with a target.")
    report.warn()
    made |= {"splitter": splitter, "division": division, "seasons": seasons, "window_given": window_given}
    return SeriesDataset(opened.name, report=report.lines, doubts=report.doubts, frame=frame, columns=columns, **made)


def _lengths(line: Timeline) -> str:
    lengths = line.stops - line.starts
    return " to ".join(dict.fromkeys(f"{each:,}" for each in (lengths.min(), lengths.max())))


def _fit_targets(training: pd.DataFrame, names: list[str]) -> Targets:
    for name in names:
        if not len(known := training[name].dropna()):
            raise DataError(f"The target {name!r} is empty in the training rows, which are the oldest. Choose another.")
        if known.dtype.kind not in "biuf":
            raise DataError(
                f"The target of a series must be numbers, but {name!r} holds values such as {known.iloc[0]!r:.60}. "
                f"Choose another, or pass kinds={{{name!r}: 'number'}} to take what is not a number as missing."
            )
    return Targets.of_numbers(names, np.column_stack([numbers_in(training[name]) for name in names]))


def _windowed(
    frame: pd.DataFrame, line: Timeline, preprocessing: SeriesPreprocessing, division: NDArray[np.int8], report: Report
) -> dict[str, Any]:
    """The fields of a `SeriesDataset` that follow from its preprocessing."""
    cutter = preprocessing.cutter(frame, line, preprocessing.encode_steps(frame, line, report))
    parts, values = division[line.rows], preprocessing.values_in(frame, line)
    stops = line.last(parts < NO_PART) + 1
    # A part starts at its first row, so absent steps belong to the part before them.
    following = np.append(line.places, len(line.ticks))
    cuts = [np.minimum(following[np.searchsorted(line.places, line.last(parts < i), "right")], stops) for i in (1, 2)]
    spans = np.column_stack([line.starts, *cuts, stops])
    made: dict[str, Any] = {
        "preprocessing": preprocessing,
        "cutter": cutter,
        "values": values,
        "spans": spans,
        "ends": {},
    }
    for i, name in enumerate(PARTS):
        most, fewest = not i and preprocessing.padded, not i and not preprocessing.padded
        made[name], made["ends"][name] = cutter.part(spans[:, i], spans[:, i + 1], fewest=fewest, most=most)
    taught = made["train"].known
    if not len(made["train"]) or (
        preprocessing.padded and taught is not None and not taught[:, -values.shape[1] :].any()
    ):
        raise DataError(
            f"The training part has {count(np.max(cuts[0] - line.starts), 'step')}"
            f"{' in its longest series' * bool(preprocessing.id)}, and no window of {preprocessing.window:,} with a "
            f"known target within a horizon of {preprocessing.horizon:,}. Use a shorter window or horizon, or more "
            "rows."
        )
    if missing := int((stops - line.starts).sum() * values.shape[1] - np.count_nonzero(~np.isnan(values))):
        report.note(f"Training and scores pass over {count(missing, 'missing target value')}.")
    return made
