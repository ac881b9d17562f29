"""What the plots keep of a stream that a cell drives: its latest predictions, and how its score has gone."""

import threading
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.model.streams import Stream
from netkiln.training.online.observing import Observed
from netkiln.training.watching.outcomes import decided

LATEST, MOST_STRETCHES = 200, 400
_MOST_WAITING = 1000  # calls, whose steps are then summed up together


class StreamRecord:
    """Of the first target of the first stream or series. Its size does not grow with the steps."""

    def __init__(self, stream: Stream) -> None:
        self._objective, self._known = stream._flow.learner.objective, stream.model.preprocessing
        self._activation = stream._flow.learner.state.network.outputs[0].activation
        self.of_classes = bool(self._objective.classes)
        self.steps = 0  # that have had a target
        self._lock = threading.Lock()
        self._outputs: NDArray[Any] = np.empty(0)
        self._waiting: list[tuple[NDArray[Any], NDArray[Any]]] = []
        self._key: str | None = None
        self._lead = getattr(self._known, "horizon", 1)
        self._made: deque[float] = deque(maxlen=self._lead + 1)  # forecasts, of which the first has come due
        self._latest = np.empty((0, 2))  # predictions and targets
        self._summed, self._stretch = 0, 10
        self._sums = np.zeros((MOST_STRETCHES, 4))  # for each stretch: the two scores, and the count of each

    def predicted(self, outputs: NDArray[Any]) -> None:
        self._outputs = outputs[:, 0]

    def answered(self, targets: NDArray[Any], known: NDArray[Any]) -> None:
        """For the latest predictions. Both are (steps, streams, ...), in the network's own scale."""
        if len(self._outputs) == len(targets) and (rows := known[:, 0]).any():
            outputs, actual = (each[rows].reshape(rows.sum(), -1) for each in (self._outputs, targets[:, 0]))
            if self._objective.exclusive:
                self._add(outputs.argmax(1), actual.argmax(1))
            elif self.of_classes:
                self._add(decided(outputs[:, :1], self._objective, self._activation)[0].ravel(), actual[:, 0])
            else:
                decode = self._known.decode_numbers if self._known else np.asarray
                self._add(decode(outputs)[:, 0], decode(actual)[:, 0])

    def observed(self, made: Observed) -> None:
        """Each forecast of the furthest step waits for its time."""
        series: Any = self._known
        self._key = made.keys[0] if self._key is None and made.keys else self._key
        if not (own := [i for i, key in enumerate(made.keys) if key == self._key]):
            return
        furthest = made.forecasts[series.target_names[-len(series.table.target_names)]].to_numpy()
        actual, due = made.actual[:, 0] * series.scaling.scale[0] + series.scaling.mean[0], []
        for i in own:
            self._made.append(furthest[i])
            due += [(self._made[0], actual[i])] * (len(self._made) > self._lead)
        if made.ages[own[-1]]:  # the steps after it got no forecast
            self._made.clear()
        self._add(*np.reshape(due, (-1, 2)).T)

    def curves(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Rows of step, prediction and target; and rows of step, the network's score and that of the last target."""
        with self._lock:
            self._sum_up()
            steps = np.arange(self._summed - len(self._latest), self._summed) + 1
            sums = self._sums[: -(-self._summed // self._stretch)]
            ends = np.minimum((np.arange(len(sums)) + 1) * self._stretch, self._summed)
            with np.errstate(invalid="ignore"):
                means = sums[:, :2] / sums[:, 2:]
            latest = np.column_stack([steps, self._latest])[-LATEST:]
        return latest, np.column_stack([ends, means if self.of_classes else np.sqrt(means)])

    def _add(self, predictions: NDArray[Any], targets: NDArray[Any]) -> None:
        with self._lock:
            self._waiting.append((predictions, targets))
            self.steps += len(targets)
            if len(self._waiting) > _MOST_WAITING or len(targets) > _MOST_WAITING:
                self._sum_up()

    def _sum_up(self) -> None:
        new = np.concatenate([self._latest[:0], *map(np.column_stack, self._waiting)])
        every, lead = np.concatenate([self._latest, new]), max(self._lead, 1)
        repeated = np.concatenate([np.full(lead, np.nan), every[:, 1]])[len(self._latest) : len(every)]
        errors = np.column_stack([new[:, 0], repeated]) - new[:, 1:]
        scores = np.nan_to_num(errors == 0 if self.of_classes else errors**2)
        while self._summed + len(new) > MOST_STRETCHES * self._stretch:
            halved = self._sums.reshape(-1, 2, 4).sum(1)
            self._sums, self._stretch = np.concatenate([halved, 0 * halved]), 2 * self._stretch
        stretches = (self._summed + np.arange(len(new))) // self._stretch
        np.add.at(self._sums, stretches, np.column_stack([scores, ~np.isnan(errors)]))
        self._waiting, self._summed, self._latest = [], self._summed + len(new), every[-max(LATEST, lead) :]
