"""One press of Online: a series' rows pass through a stream in the background, each forecast before it is learned."""

import copy
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln import Sequential
from netkiln.data.report import Report
from netkiln.data.series_dataset import SeriesDataset
from netkiln.data.timeline import Timeline, filled_forwards
from netkiln.errors import StateError
from netkiln.training.schedules import Schedule
from netkiln_widgets.caught import caught_warnings

UPDATE_SECONDS = 0.1  # for each piece of the series
FEWEST_PIECES = 30  # or a short series would be over before it could be watched


class Online:
    """Works on a copy of the model, which therefore never sees the test part, and starts each learner alike.

    The curves have an entry for each step: the first target there, and what was said of it a full horizon earlier.
    """

    def __init__(
        self, model: Sequential, data: SeriesDataset, trained: bool, on_update: Callable[[], None], **options: Any
    ) -> None:
        twin = copy.deepcopy(model)
        if twin.preprocessing is None:
            twin.fit(data, epochs=0, progress=False)  # from which it knows how to read raw rows
        assert twin.preprocessing is not None
        encoded = data.encoded_with(twin.preprocessing)
        assert isinstance(encoded, SeriesDataset)
        self.data, series = encoded, encoded.preprocessing
        self.stream = twin.stream(**options)
        self._line = Timeline.of(encoded.frame, series.clock, Report())
        # A trained network is scored only on values that it was not trained on.
        self.first = int(encoded.ends["train"][-1]) + series.horizon + 1 if trained else series.window + series.horizon
        if self.first >= len(self._line.ticks):
            raise StateError("No rows are left to learn online from. Give Validation or Test a share, in Data details.")
        start = max(self.first - series.horizon - series.window + 1, 0) if trained else 0
        self._start = self._row = int(np.searchsorted(self._line.places, start, "right")) - 1

        scaled = encoded.steps.y[:, :1]
        guesses = filled_forwards(scaled, np.zeros(1)) if series.horizon else np.zeros_like(scaled)
        self.target, self.baseline = (
            each[:, 0] * series.scaling.scale[0] + series.scaling.mean[0]
            for each in (scaled, np.roll(guesses, series.horizon, axis=0))
        )
        self.prediction = np.full(len(scaled) + series.horizon, np.nan)
        self.reached = self.first  # the step after the latest that has passed
        self.state, self.cost, self.warning = "running", "", ""
        self.error: BaseException | None = None
        self._stopped, self._going = False, threading.Event()
        self._going.set()
        threading.Thread(target=self._work, args=[on_update], name="netkiln-online", daemon=True).start()

    @property
    def active(self) -> bool:
        return self.state in ("running", "paused")

    @property
    def share_done(self) -> float:
        return (self._row - self._start) / (len(self._line.rows) - self._start)

    def pause_or_resume(self) -> None:
        self._going.clear() if self._going.is_set() and not self._stopped else self._going.set()

    def set_rate(self, rate: float) -> None:
        optimizer = self.stream.optimizer
        schedule = optimizer.learning_rate
        optimizer.learning_rate = (
            schedule.replace(initial_learning_rate=rate) if isinstance(schedule, Schedule) else rate
        )

    def stop(self) -> None:
        self._stopped = True
        self._going.set()

    def squared_errors(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Of the network and of the baseline, from step `first` on. NaN where the target is missing."""
        passed = slice(self.first, self.reached)
        return (self.prediction[passed] - self.target[passed]) ** 2, (self.baseline[passed] - self.target[passed]) ** 2

    def _work(self, on_update: Callable[[], None]) -> None:
        size, most = 1, -(-(len(self._line.rows) - self._start) // FEWEST_PIECES)
        try:
            cost = self.stream.cost
            self.cost = str(cost) if cost.bytes else "sliding its window"  # and then it carries nothing
            while self._row < len(self._line.rows) and self._may_go_on(on_update):
                began = time.monotonic()
                self._observe(min(self._row + size, len(self._line.rows)))
                spare = UPDATE_SECONDS - (time.monotonic() - began)
                size = min(size * 2, most) if spare > -UPDATE_SECONDS else max(size // 2, 1)
                on_update()
                time.sleep(max(spare, 0.001))
        except Exception as error:  # shown on the screen
            self.error = error
        self.state = "failed" if self.error else "stopped" if self._stopped else "finished"
        on_update()

    def _may_go_on(self, on_update: Callable[[], None]) -> bool:
        if not self._going.is_set():
            self.state = "paused"
            on_update()
            self._going.wait()
            self.state = "running"
        return not self._stopped

    def _observe(self, stop: int) -> None:
        series, reached = self.data.preprocessing, int(self._line.places[stop - 1]) + 1
        with caught_warnings() as messages:
            forecasts = self.stream.observe(self.data.frame.iloc[self._line.rows[self._row : stop]])
        # The others are about gaps, which the data's report has already.
        self.warning = next((each for each in messages if "blew up" in each), self.warning)
        furthest = forecasts[series.target_names[-len(series.table.target_names)]]
        self.prediction[reached + series.horizon - len(furthest) : reached + series.horizon] = furthest
        self._row, self.reached = stop, max(reached, self.first)
