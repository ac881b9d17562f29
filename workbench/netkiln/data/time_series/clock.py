"""A series' time axis: how its times are counted, and the step between them."""

import datetime
import math
import re
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from netkiln.data.encoding.inputs import PERIOD, numbers_in
from netkiln.data.encoding.saved import Saved
from netkiln.data.report import Report, count
from netkiln.data.time_series.local_time import in_zone, is_converted, is_zone, zoned
from netkiln.data.time_series.time_parts import PART_NAMES, assemble
from netkiln.errors import DataError

Ticks = NDArray[Any]
TIME_NAME = re.compile(r"(?i)(t|time\w*|date|year|month|week|day|hour|minute|second|step|period|epoch)s?\b")
_DAY = 86_400_000_000
_WEEK = 7 * _DAY
_SPANS = {"week": _WEEK, "day": _DAY, "hour": _DAY // 24, "minute": 60_000_000, "second": 1_000_000}
_TOLERANCE = 0.05  # of a step: a logger's jitter, or the hour by which summer time moves a day
_IRREGULAR = "irregular, a step for each row"
# For each unit that times are counted in, the kind of column that holds them.
_KINDS = {"row": "", "date": "date", "month": "date", "period": "category"}
_KINDS |= dict.fromkeys(["duration", "whole", "number"], "number")


@dataclass(frozen=True)
class Clock:
    """Turns times into ticks, which are plain numbers, and back. Dates and durations tick in microseconds."""

    name: str  # of the column; empty if the rows' order is all there is
    unit: str
    step: int | float = 0  # in ticks; 0 if the series is irregular
    example: str = ""  # a month's latest day and its time, or a period as it is spelled
    cycle: int = 0  # how many periods make a year
    parts: tuple[tuple[str, str], ...] = ()  # each part and its column, if the times are put together from several
    slots: tuple[int, ...] = ()  # if it rests, as an exchange does: the ticks into a week at which it usually has rows
    zone: str = ""  # the time zone of its dates, if they have one
    is_local: bool = False  # whether it ticks as the clocks of that zone do, and not in UTC

    def of_parts(self, parts: dict[str, str]) -> Self:
        return replace(self, parts=tuple(parts.items()))

    @property
    def columns(self) -> list[str]:
        """Those of a table that the times come from."""
        return [column for _, column in self.parts] or [self.name] * bool(self.name)

    def with_times(self, frame: Any, report: Report | None = None, id: str = "") -> Any:
        """`frame` with a column of the times, if they are put together, and in their zone. `report` is its reader's."""
        frame = frame.assign(**{self.name: assemble(frame, dict(self.parts))}) if self.parts else frame
        if not self.zone:
            return frame
        converted = is_converted(self.name, report or Report())
        return frame.assign(**{self.name: in_zone(frame[self.name], self.zone, converted, frame.get(id))})

    def without_zone(self, frame: Any) -> Any:
        """`frame` with its times as the local clocks show them."""
        is_zoned = self.zone and self.name in frame and getattr(frame[self.name].dtype, "tz", None)
        return frame.assign(**{self.name: frame[self.name].dt.tz_localize(None)}) if is_zoned else frame

    @classmethod
    def fit(cls, name: str, kind: str, column: Any, regular: bool | None, ids: Any = None) -> Self:
        """`regular` settles whether there is a step, which is otherwise guessed. `ids` tell several series apart."""
        if not len(known := column.dropna()):
            raise DataError(f"The time column {name!r} is empty. Choose another with time=.")
        if zone := getattr(known.dtype, "tz", None):
            local, utc = (
                cls.fit(name, kind, x, regular, ids) for x in (column.dt.tz_localize(None), column.dt.tz_convert(None))
            )
            # Hours are counted in UTC, in which none is skipped or repeated. Days keep to the local clock.
            hours = [(x - x.dt.floor("D")).nunique() for x in (known.dt.tz_localize(None), known.dt.tz_convert(None))]
            is_local = local.has_dates and (
                not utc.step or ((utc.unit == "month" or utc.step >= _DAY) and hours[0] <= hours[1])
            )
            return replace(local if is_local else utc, zone=str(zone), is_local=is_local)
        if known.dtype.kind == "M":
            clock = cls(name, "month", example=str(np.datetime64(known.iloc[known.dt.day.argmax()], "us")))
            if known.dt.to_period("M").nunique() < known.nunique() or not clock._spells(known):
                clock = cls(name, "date")
        elif known.dtype.kind in "iufm":
            whole = not (numbers_in(known) % 1).any()
            clock = cls(name, "duration" if known.dtype.kind == "m" else "whole" if whole else "number")
        elif kind == "period" or known.astype(str).str.match(PERIOD).all():
            numbers = _period_numbers(name, known)
            example = str(known.iloc[numbers.sum(axis=1).argmin()])
            most = int(numbers[:, 1].max())
            months = "M" in example or (4 < most <= 12)
            clock = cls(name, "period", example=example, cycle=4 if "Q" in example else 12 if months else most)
        else:
            raise DataError(
                f"The time column {name!r} must hold dates, numbers or periods such as 2024Q3, but holds text such as "
                f"{known.iloc[0]!r:.60}. Choose another column, or pass kinds={{{name!r}: 'date'}}."
            )
        if regular is False:
            return clock
        ticks = clock.ticks(known)
        series = np.zeros(len(ticks)) if ids is None else ids.factorize()[0][column.notna().to_numpy()]
        order = np.lexsort((ticks, series))
        intervals = np.diff(ticks[order])[np.diff(series[order]) == 0]
        return clock._with_step(np.unique(ticks), intervals[intervals > 0], bool(regular))

    def _with_step(self, ticks: Ticks, intervals: Ticks, insisted: bool) -> Self:
        if not len(intervals):
            return self
        usual = intervals.min() if insisted else np.quantile(intervals, 0.5, method="lower")
        clock = replace(self, step=float(f"{usual:.12g}") if self.unit == "number" else int(usual))
        moves, off = clock._moves(intervals)
        mostly_gaps = np.count_nonzero(moves > 1) > 2 and moves.sum() > 2 * (len(intervals) + 1)
        if insisted or not ((rests := clock._rests(ticks)) or off.any() or mostly_gaps):
            return clock
        slots, counts = _usual(ticks % _WEEK) if rests else (ticks[:0], ticks[:0])
        weeks = np.ptp(ticks) / _WEEK
        keeps_to_them = weeks > 1 and counts.sum() > max(0.9 * len(ticks), 0.7 * weeks * len(slots))
        return replace(self, slots=tuple(slots.tolist())) if keeps_to_them else self

    def _rests(self, ticks: Ticks) -> bool:
        """Whether some hours of every day or days of every week hardly have rows, as with an exchange's prices."""
        return self.unit == "date" and any(
            span >= 2 * self.step
            and len(np.unique(ticks // span)) > 2
            and len(_usual(np.rint(ticks % span / self.step))[0]) < 0.9 * (span // self.step)
            for span in (_DAY, _WEEK)
        )

    def _moves(self, intervals: Ticks) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        steps = intervals / self.step
        moves = np.rint(steps)
        return moves, (moves < 1) | (np.abs(steps - moves) > _TOLERANCE)

    def moves(self, ticks: Ticks, within: Any = True) -> NDArray[np.float64]:
        """How many steps lead from each tick to the next. It is 1 unless both lie `within` one series."""
        if not self.step:
            return np.ones(max(len(ticks) - 1, 0))
        moves, off = self._moves(np.where(within, np.diff(ticks), self.step))
        if off.any():
            before, after = map(self.spelled, ticks[off.argmax() :][:2])
            raise DataError(
                f"The series has a step of {self.interval}, but in column {self.name!r}, {after} follows {before}. "
                "Resample the rows to that step, or train on the series with regular=False."
            )
        return moves

    @property
    def kind(self) -> str:
        return _KINDS[self.unit]

    @property
    def interval(self) -> str:
        """The step in words."""
        if self.unit in ("date", "duration"):
            whole = (count(int(self.step // span), word) for word, span in _SPANS.items() if not self.step % span)
            return next(whole, f"{self.step / 1e6:g} seconds")
        named = (word for word in ("quarter", "week", "month") if word[0].upper() in self.example)
        unit = next(named, "period") if self.unit == "period" else self.unit
        return f"{self.step:g}" if self.kind == "number" else count(int(self.step), unit)

    def ticks(self, column: Any) -> Ticks:
        """From a column without gaps."""
        if not len(column):
            return np.zeros(0, np.int64)
        if getattr(column.dtype, "tz", None):
            column = column.dt.tz_localize(None) if self.is_local else column.dt.tz_convert(None)
        if self.kind == "number" and self.unit != "duration":
            return numbers_in(column)
        if self.unit == "period":
            return self._period_ticks(_period_numbers(self.name, column))
        if self.unit == "month" and not self._spells(column):
            raise DataError(
                f"The series' dates keep to one day of the month, as in {self.example[:10]}, but those in column "
                f"{self.name!r} do not keep to that day. Resample the rows, or move their dates to it."
            )
        if self.unit == "duration":
            return np.rint(numbers_in(column) * 1e6).astype(np.int64)
        return np.asarray(column).astype("M8[M]" if self.unit == "month" else "M8[us]").astype(np.int64)

    def _spells(self, dates: Any) -> bool:
        moments = np.asarray(dates, "M8[us]")
        return bool((self.times(moments.astype("M8[M]").astype(np.int64)) == moments).all())

    def _period_ticks(self, numbers: NDArray[np.int64]) -> Ticks:
        try:
            if "W" in self.example:
                return np.array([datetime.date.fromisocalendar(y, w, 7).toordinal() // 7 for y, w in numbers.tolist()])
            if (wrong := (numbers[:, 1] < 1) | (numbers[:, 1] > self.cycle)).any():
                raise ValueError(f"they count from 1 to {self.cycle}, but one is {numbers[wrong.argmax(), 1]}")
        except ValueError as error:
            raise DataError(f"Column {self.name!r} has an impossible period ({error}). Correct it.") from None
        return numbers[:, 0] * self.cycle + numbers[:, 1] - 1

    def times(self, ticks: Ticks) -> NDArray[Any]:
        """The reverse of `ticks`."""
        if self.unit == "number" or (self.unit == "whole" and (ticks % 1).any()):
            return ticks.astype(np.float64)
        whole = ticks.astype(np.int64)
        if self.unit == "period":
            distinct, which = np.unique(whole, return_inverse=True)
            return np.array([self._period(tick) for tick in distinct.tolist()], object)[which]
        if self.unit != "month":
            return whole.astype({"date": "M8[us]", "duration": "m8[us]"}.get(self.unit, "int64"))
        example, months = np.datetime64(self.example, "us"), whole.astype("M8[M]")
        day = example.astype("M8[D]")
        days = np.minimum(months + (day - day.astype("M8[M]")), (months + 1).astype("M8[D]") - 1)
        return days + (example - day)

    def shown(self, times: NDArray[Any]) -> Any:
        """What `times` gives, in its time zone if it has one."""
        return zoned(times, self.zone, self.is_local) if self.zone else times

    def on_the_wall(self, times: NDArray[Any]) -> NDArray[Any]:
        """What `times` gives, as the local clocks show it."""
        return np.asarray(self.shown(times).tz_localize(None), "M8[us]") if self.zone else times

    def _period(self, tick: int) -> str:
        if "W" in self.example:
            year, part, _ = datetime.date.fromordinal(7 * tick).isocalendar()
        else:
            year, part = tick // self.cycle, tick % self.cycle + 1
        first, mark, second = re.split(r"(\D+)", self.example)
        return f"{year:0{len(first)}}{mark}{part:0{len(second)}}"

    def spelled(self, tick: Any) -> str:
        time = self.on_the_wall(self.times(np.array([tick])))[0]
        return np.datetime_as_string(time, "auto").replace("T", " ") if self.kind == "date" else str(time)

    def after(self, times: Any, steps: Any) -> NDArray[Any]:
        """The times so many steps later."""
        ticks = np.asarray(times) if self.unit == "row" else self.ticks(np.asarray(times))
        return self.times(self.later(ticks, steps))

    def later(self, ticks: Ticks, steps: Any) -> Ticks:
        """The ticks so many steps later."""
        if not self.slots:
            return ticks + self.step * steps
        slots = np.array(self.slots)
        weeks, slot = np.divmod(np.searchsorted(slots, ticks % _WEEK, "right") - 1 + steps, len(slots))
        return np.where(steps, (ticks // _WEEK + weeks) * _WEEK + slots[slot], ticks)

    @property
    def has_dates(self) -> bool:
        """Whether the times of future steps can be told."""
        return bool(self.name and (self.step or self.slots))

    @property
    def cycles(self) -> dict[str, float]:
        """The lengths in ticks of those cycles of the calendar that hold several steps."""
        lengths: dict[str, dict[str, float]] = {
            "date": {"day": _DAY, "week": _WEEK, "year": 365.2425 * _DAY},
            "month": {"year": 12},
            "period": {"year": 365.2425 / 7 if "W" in self.example else self.cycle},
        }
        step = self.step or (np.diff([*self.slots, self.slots[0] + _WEEK]).min() if self.slots else math.inf)
        return {name: length for name, length in lengths.get(self.unit, {}).items() if length >= 2 * step}

    def turns(self, ticks: Ticks, cycle: str) -> NDArray[np.float64]:
        """How far through that cycle each tick is, from 0 to 1."""
        if self.zone and self.unit == "date":
            ticks = self.on_the_wall(self.times(ticks)).astype(np.int64)
        return ticks % self.cycles[cycle] / self.cycles[cycle]

    @property
    def seasons(self) -> list[int]:
        """The `cycles` in steps."""
        if not self.slots:
            return [round(length / self.step) for length in self.cycles.values()]
        in_week, days = len(self.slots), len({slot // _DAY for slot in self.slots})
        return [round(in_week / days)] * ("day" in self.cycles) + [in_week] * ("week" in self.cycles)

    def describe(self) -> str:
        if not self.name:
            return "Time: the order of the rows"
        rows = f"a step for each row, {len(self.slots):,} in a usual week" if self.slots else ""
        return f"Time {self.name}{f' in {self.zone}' * bool(self.zone)}: " + (
            f"a step of {self.interval}" if self.step else rows or _IRREGULAR
        )

    def to_config(self) -> dict[str, Any]:
        config = asdict(self)
        added = {"parts": dict(config.pop("parts")), "slots": list(config.pop("slots"))}
        added |= {name: config.pop(name) for name in ("zone", "is_local")}
        return config | {name: value for name, value in added.items() if value}

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        unit, example, step = saved.text("unit", _KINDS), saved.text("example"), saved.config.get("step")
        if not isinstance(step, int | float) or not 0 <= step < (math.inf if unit == "number" else 2**63):
            saved.refuse("step", "a number from 0")
        if unit == "period" and not re.match(PERIOD, example):
            saved.refuse("example", "a period")
        try:
            np.datetime64(example if unit == "month" else "", "us")
        except ValueError:
            saved.refuse("example", "a date")
        given = saved.child("parts") if "parts" in saved.config else Saved({})
        if given.config and (given.config.keys() - set(PART_NAMES) or not given.config.keys() & {"date", "year"}):
            saved.refuse("parts", "the parts of a time")
        cycle, parts = (
            saved.whole("cycle", least=int(unit == "period")),
            {part: given.text(part) for part in given.config},
        )
        slots = sorted(saved.distinct("slots", int)) if "slots" in saved.config else []
        if slots and (unit != "date" or step or slots[0] < 0 or slots[-1] >= _WEEK):
            saved.refuse("slots", "times within a week, for dates without a step")
        zone, is_local = saved.config.get("zone", ""), saved.config.get("is_local") is True
        if zone != "" and not (is_zone(zone) and _KINDS[unit] == "date"):
            saved.refuse("zone", "a time zone that this computer knows, for dates")
        return cls(saved.text("name"), unit, step, example, cycle, (), tuple(slots), zone, is_local).of_parts(parts)


ROW_ORDER = Clock("", "row", 1)


def _usual(values: Ticks) -> tuple[Ticks, Ticks]:
    """The values that are not rare among these, and how often each comes."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[common := counts > 0.2 * counts.max()], counts[common]


def _period_numbers(name: str, column: Any) -> NDArray[np.int64]:
    found = [(re.match(PERIOD, str(each)), each) for each in column]
    for match, text in found:
        if not match:
            raise DataError(f"Column {name!r} must hold periods such as 2024Q3 or 1-01, but has {text!r:.60}.")
    return np.array([match.groups() for match, _ in found if match]).astype(np.int64)
