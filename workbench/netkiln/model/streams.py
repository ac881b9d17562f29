"""`Stream`: a model that learns from a sequence as it passes."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.data.encoded import doubt_if_encoded
from netkiln.errors import warn
from netkiln.evaluation.seen_steps import after_rows
from netkiln.keras_hints import check_assignment
from netkiln.model.paths import path_to_save
from netkiln.notebook import stream_watcher
from netkiln.options import Option
from netkiln.training.online import observing, values
from netkiln.training.online.flow import Flow, StreamOptions
from netkiln.training.online.learner import Cost, blow_up_warning

if TYPE_CHECKING:
    from netkiln.model.model import Model


@advising
class Stream:
    """What `model.stream()` returns. It trains that model in place.

    With `streams=n`, every input, target and prediction has an axis of n streams, after that of time if it has one.
    """

    def __init__(self, model: "Model", options: StreamOptions) -> None:
        self._model = model
        self._flow = Flow(model._opened, options, model._settings, model.preprocessing)
        self._values = values.Values(self._flow, model.preprocessing, options.streams is not None)

    @property
    def model(self) -> "Model":
        return self._model

    @property
    def method(self) -> str:
        return self._flow.learner.method.name

    @property
    def optimizer(self) -> Any:
        """Setting its `learning_rate` takes effect from the next update."""
        return self._flow.optimizer

    @property
    def cost(self) -> Cost:
        """`.bytes`, `.seconds` a step, and whether the gradient is `.exact`. Nothing has to run for it."""
        return Cost.of(self._flow.learner.window)

    def step(self, x: Any) -> NDArray[Any]:
        """Takes one time step, and returns its prediction."""
        self._doubt(x=[x])
        outputs = self._do(self._flow.step, self._values.inputs(x, single=True))
        if watcher := stream_watcher(self):
            watcher.predicted(outputs)
        return self._values.shown(outputs)[0]

    def learn(self, y: Any) -> None:
        """Gives the target of the latest prediction. A step that gets none, or NaN, teaches nothing."""
        self._doubt(y=[y])
        targets = self._values.targets(y, 1, single=True)
        self._do(self._flow.answer, *targets)
        if watcher := stream_watcher(self):
            watcher.answered(*targets)

    def run(self, xs: Any, ys: Any = None) -> NDArray[Any]:
        """`step` and `learn` for each of many steps, at full speed. Returns the predictions."""
        self._doubt(x=xs, y=ys)
        inputs = self._values.inputs(xs)
        targets = self._values.targets(ys, len(inputs))
        outputs = self._do(self._flow.run, inputs, *targets)
        if watcher := stream_watcher(self):
            watcher.predicted(outputs)
            watcher.answered(*targets)
        return self._values.shown(outputs)

    def observe(self, rows: Any) -> Any:
        """For a model that was fitted on a series: takes its raw rows, and returns dated forecasts from the new ones.

        It learns only from earlier forecasts whose time has come, and skips the rows that it has seen. With
        several series it remembers each one by itself, and takes up new ones.
        """
        made = self._observed(rows)
        if watcher := stream_watcher(self):
            watcher.observed(made)
        return made.forecasts

    def _observed(self, rows: Any) -> observing.Observed:
        model, seen = self._model, self._model._kept.seen
        made = self._do(observing.observe, self._flow, model.preprocessing, rows)
        model._note_seen(after_rows(seen, model.preprocessing, made.forecasts.get("made_at")))
        return made

    def reset(self, streams: int | Sequence[int] | None = None) -> None:
        """Starts all streams, or some, afresh from the next step: their states, and the influence on them."""
        count = self._flow.learner.method.streams
        number = Option("streams", "integer", minimum=0, below=count)
        chosen = range(count) if streams is None else np.atleast_1d(streams)
        self._flow.reset([number.check(each, "reset") for each in chosen])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a model file that also holds the stream. `nk.load_stream` goes on from it, bit for bit."""
        from netkiln.formats import stream_file

        with self._model._claimed("save its stream"):
            stream_file.write(path_to_save(path), self._model._contents(self._flow.settings), self._flow)

    def __setattr__(self, name: str, value: Any) -> None:
        check_assignment(self, name, ())
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<Stream by {self.method}: {self.cost}>"

    def _doubt(self, **given: Any) -> None:
        if self._model.preprocessing:
            doubt_if_encoded(self._model.preprocessing, **given)

    def _do(self, work: Any, *arguments: Any) -> Any:
        with self._model._claimed("use its stream"):
            sharing = self._model._opened.sharing
            sharing.require_alone()
            self._model._settings, before = self._flow.settings, self._flow.learner.blow_ups
            try:
                result = work(*arguments)
                self._model._note_seen(after_rows(self._model._kept.seen, self._model.preprocessing))
            finally:
                sharing.announce()
        if times := self._flow.learner.blow_ups - before:
            warn(blow_up_warning(times))
        return result
