"""One press of Online: a series' rows pass through a stream in the background, each forecast before it is learned."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from netkiln import Model
from netkiln.captured_warnings import caught_warnings
from netkiln.data.splits import Rows
from netkiln.data.time_series.arrivals import key_of
from netkiln.data.time_series.series_dataset import SeriesDataset
from netkiln.data.time_series.simple_forecasts import METHODS, simple_forecasts
from netkiln.errors import StateError
from netkiln.model.streams import Stream
from netkiln.training.background import Run
from netkiln.training.callbacks import Callback
from netkiln.training.loop import History
from netkiln.training.online.pacing import first_rate
from netkiln.training.optimizers import Optimizer
from netkiln.training.schedules import Schedule
from netkiln_widgets.state.background import BackgroundRun
from netkiln_widgets.state.journal import Journal

UPDATE_SECONDS = 0.1  # for each piece of the series
FEWEST_PIECES = 30  # or a short series would be over before it could be watched


class Original(NamedTuple):
    """The network that was copied, as it was then."""

    file: bytes
    trained: bool
    journal: Journal


class Online(BackgroundRun):
    """Works on a copy of the model, which therefore never sees the test part, and starts each learner alike.

    The steps of several series pass in the order of their times. The curves have an entry for each step: the
    first target there, and what was said of it a full horizon earlier.
    """

    update_seconds = UPDATE_SECONDS

    def __init__(self, stream: Stream, data: SeriesDataset, original: Original) -> None:
        super().__init__()
        assert stream.model.preprocessing is not None
        encoded, trained = data.encoded_with(stream.model.preprocessing), original.trained
        assert isinstance(encoded, SeriesDataset)
        self.data, series = encoded, encoded.preprocessing
        self.stream, self.original = stream, original
        self._line = line = encoded.cutter.line
        starts, stops, steps = encoded.spans[:, 0], encoded.spans[:, 3], np.arange(len(line.ticks))
        self._series, self._keys = line.series_of(steps), {key_of(id): i for i, id in enumerate(line.ids)}
        # A trained network is scored only on values that it was not trained on.
        self._firsts = encoded.spans[:, 1] if trained else starts + series.horizon + series.window * (not series.padded)
        self.first = int(self._firsts[0])
        if (self._firsts >= stops).all():
            raise StateError("No rows are left to learn online from. Give Validation or Test a share, in Data details.")
        self._in_time = np.argsort(line.ticks, kind="stable")
        # The rows that pass, as positions among the line's. A trained network needs only the last window before.
        own, begins = self._series[line.places], (self._firsts - series.horizon - series.window + 1) * trained
        needed = np.append(line.places[1:], len(steps)) > begins[own]
        passing = np.flatnonzero((line.places < stops[own]) & (needed | (not series.id)))
        self._passing = passing[np.argsort(line.ticks[line.places[passing]], kind="stable")]
        self.start = self.row = int(needed[self._passing].argmax())

        self.target = encoded.values[:, 0]
        scored = steps[(steps >= self._firsts[self._series]) & (steps < stops[self._series])]
        self.baseline_heading, self.baseline_name, self.baseline = _best_baseline(encoded, scored)
        self.prediction = np.full(len(steps) + series.horizon, np.nan)
        self._reached = starts.copy()  # in each series, the step after the latest that has passed
        self.cost, self.warning = "", ""
        self.seconds = 0.0  # spent on learning
        self.kept_at = self.start  # the row at which Runs has it, or at which there is nothing to keep

    @classmethod
    def of(cls, model: Model, data: SeriesDataset, trained: bool, journal: Journal, **options: Any) -> Self:
        load, (file, device) = model.__reduce__()
        twin = load(file, device)
        if twin.preprocessing is None:
            twin.fit(data, epochs=0, progress=False)  # from which it knows how to read raw rows
        if "optimizer" in options and not isinstance(options["optimizer"].learning_rate, Schedule):
            # As the model's own, from which a stream that slides its window finds its slower rate.
            twin._settings = replace(twin._settings, optimizer=options.pop("optimizer"))
        return cls(twin.stream(**options), data, Original(file, trained, journal.caught_up(model)))

    def take_up(self, start: int, row: int, first: int, prediction: NDArray[Any]) -> bool:
        """Stands where an earlier run stood, if the series has that many rows. It may have grown since."""
        if not 0 <= start <= row <= len(self._passing) or len(prediction) > len(self.prediction):
            return False
        self.start, self.row, self.first = start, row, first
        self._firsts = self._firsts if self.data.preprocessing.id else np.array([first])
        self._reach(self._passing[:row])
        self.prediction[: len(prediction)] = prediction
        return True

    def _reach(self, rows: Rows) -> None:
        np.maximum.at(self._reached, self._series[places := self._line.places[rows]], places + 1)

    @property
    def reached(self) -> int:
        """The step after the latest that has passed, in the last series."""
        return int(max(self._reached[-1], self._firsts[-1]))

    @property
    def share_done(self) -> float:
        return (self.row - self.start) / (len(self._passing) - self.start)

    def set_rate(self, rate: float) -> None:
        """`rate` is as in training, and the stream's own keeps its proportion to that."""
        optimizer, trains_with, self.rate = self.stream.optimizer, self.stream._flow.settings.optimizer, rate
        assert isinstance(trains_with, Optimizer)
        share = first_rate(optimizer) / first_rate(trains_with) if first_rate(trains_with) else 1
        for each, new in ((trains_with, rate), (optimizer, rate * share)):
            schedule = each.learning_rate
            each.learning_rate = schedule.replace(initial_learning_rate=new) if isinstance(schedule, Schedule) else new

    def digest(self) -> str:
        """Of the rows that have passed."""
        steps, passed = self.data.steps, np.arange(len(self._series)) < self._reached[self._series]
        x = np.delete(steps.x[passed], self.data.preprocessing.roles["ahead"], axis=1)
        parts = self._line.ticks[passed], x, np.nan_to_num(steps.y[passed])
        return hashlib.sha256(b"".join(each.tobytes() for each in parts)).hexdigest()

    def due(self) -> Rows:
        """The steps whose forecasts have come due, in the order of their times."""
        steps, own = self._in_time, self._series[self._in_time]
        return steps[(steps >= self._firsts[own]) & (steps < self._reached[own])]

    def scores(self) -> dict[str, float]:
        """Over the forecasts that have come due."""
        ours, baseline = self.squared_errors()
        if not (known := np.isfinite(ours)).any():
            return {"forecasts": 0}
        rmse, to_beat = (float(np.sqrt(each[known].mean())) for each in (ours, baseline))
        return {"forecasts": int(known.sum()), "rmse": rmse, "baseline_rmse": to_beat}

    def squared_errors(self, due: Rows | None = None) -> tuple[NDArray[Any], NDArray[Any]]:
        """Of the network and of the baseline, at steps that are `due`. NaN where the target is missing."""
        passed = self.due() if due is None else due
        return (self.prediction[passed] - self.target[passed]) ** 2, (self.baseline[passed] - self.target[passed]) ** 2

    def _start(self, listener: Callable[[Run], None], paused: bool) -> Run:
        return Run(_Pieces(self), [], listener, lambda: None, paused)

    def _observe(self, stop: int) -> None:
        series, line, frame = self.data.preprocessing, self._line, self.data.cutter.frame
        new = self._passing[self.row : stop]
        rows, steps = frame.iloc[line.rows[new]], line.places[new]
        if series.known:  # the rows that follow, as plans
            after = np.isin(line.places, steps[:, None] + series.leads) & ~np.isin(line.places, steps)
            plans = frame.iloc[line.rows[after]].assign(**dict.fromkeys(series.table.target_names, np.nan))
            rows = pd.concat([rows, plans])
        with caught_warnings() as messages:
            forecasts, keys, ages, _ = self.stream._observed(rows)
        # The others are about gaps, which the data's report has already.
        self.warning = next((each for each in messages if "blew up" in each), self.warning)
        if series.padded or series.known:  # whose streams take rows at the end without a target for plans
            steps = steps[~np.isnan(self.data.values[steps]).all(axis=1)]
        latest, own = np.zeros(len(line.ids), np.intp), np.array([self._keys[key] for key in keys], np.intp)
        np.maximum.at(latest, self._series[steps], steps)
        due = latest[own] - np.array(ages, np.intp) + series.horizon
        inside = (due < line.stops[own]) | (own == len(line.ids) - 1)
        furthest = forecasts[series.target_names[-len(series.table.target_names)]].to_numpy()
        self.prediction[due[inside]] = furthest[inside]
        self._reach(new)
        self.row = stop


def _best_baseline(data: SeriesDataset, scored: Rows) -> tuple[str, str, NDArray[Any]]:
    """The simple method that does best at those steps: its two names, and its guess for each step of the data."""
    horizon, guesses = data.preprocessing.horizon, np.full(len(data.values), data.preprocessing.scaling.mean[0])
    scored = scored[scored - horizon >= data.spans[data.series_of(scored), 0]]
    if not horizon or not len(scored):
        return "Mean", "always guessing the mean", guesses
    found = {name: each[:, -1, 0] for name, each in simple_forecasts(data, scored - horizon).items()}
    best = min(found, key=lambda name: np.nansum(np.square(found[name] - data.values[scored, 0])))
    guesses[scored] = found[best]
    return *METHODS[best], guesses


class _Pieces:
    """The work of an online run: the rows, in pieces that take about as long as a frame of the plots."""

    epochs = 1

    def __init__(self, online: Online) -> None:
        self._online, self.model = online, online.stream.model
        self.history: History = {}
        self.warnings: list[str] = []

    def run(self, callbacks: Sequence[Callback]) -> None:
        online, rows = self._online, len(self._online._passing)
        size, most = 1, -(-(rows - online.start) // FEWEST_PIECES)
        cost = online.stream.cost
        online.cost = str(cost) if cost.bytes else "sliding its window"  # and then it carries nothing
        if online.error:  # of a kept run that failed
            raise online.error
        while online.row < rows:
            for each in callbacks:
                each._before_call(online.row)  # a pause waits here
            if self.model.stop_training:
                return
            began = time.monotonic()
            online._observe(min(online.row + size, rows))
            online.seconds += (took := time.monotonic() - began)
            size = min(size * 2, most) if took < 2 * UPDATE_SECONDS else max(size // 2, 1)
            time.sleep(max(UPDATE_SECONDS - took, 0.001))


def online_scores(online: Online) -> str:
    """As a sentence, or nothing while there are none."""
    if not (count := int((scores := online.scores())["forecasts"])):
        return ""
    ours = f"RMSE {scores['rmse']:,.4g} over {count:,} forecast{'s' * (count != 1)}"
    return f"{ours}; {online.baseline_name} gets {scores['baseline_rmse']:,.4g}."
