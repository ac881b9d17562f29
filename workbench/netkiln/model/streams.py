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
    """A model that is learning online, one time step after another.

    `model.stream` and `nk.load_stream` give you one. It trains its model in place, and gives an output at every step,
    whatever `return_sequences` says. A prediction is always made before its own target is learned from, and without
    dropout. `model.predict` and `model.evaluate` do not disturb a stream. A model with no recurrent layer streams too,
    row by row.

    With `streams=n`, every input, target and prediction has an axis of n streams, after the axis of time if it has one.

    Example:
        >>> stream = nk.Sequential([nk.Dense(1)], input_shape=(1,)).stream(optimizer=nk.SGD(0.1))
        >>> for _ in range(20):
        ...     guess = stream.step([1.0])
        ...     stream.learn(5.0)
        >>> print(guess.round(1))
        [5.]
    """

    def __init__(self, model: "Model", options: StreamOptions) -> None:
        self._model = model
        self._flow = Flow(model._opened, options, model._settings, model.preprocessing)
        self._values = values.Values(self._flow, model.preprocessing, options.streams is not None)

    @property
    def model(self) -> "Model":
        """The model that the stream trains."""
        return self._model

    @property
    def method(self) -> str:
        """How it finds the gradient: `"rtrl"`, `"trace"` or `"bptt"`."""
        return self._flow.learner.method.name

    @property
    def optimizer(self) -> Any:
        """Its optimizer. Setting `stream.optimizer.learning_rate` takes effect from the next update."""
        return self._flow.optimizer

    @property
    def cost(self) -> Cost:
        """A `Cost`: its memory, its time for a step, and whether its gradient is exact. Nothing has to run for it."""
        return Cost.of(self._flow.learner.window)

    def step(self, x: Any) -> NDArray[Any]:
        """Takes the inputs of one time step, and predicts its target.

        Args:
            x: The step's inputs, with the shape (features,).

        Returns:
            The prediction, with the shape (outputs,).

        Example:
            >>> stream = nk.Sequential([nk.GRU(4), nk.Dense(1)], input_shape=(None, 3)).stream()
            >>> stream.step([0.1, 0.2, 0.3]).shape
            (1,)
        """
        self._doubt(x=[x])
        outputs = self._do(self._flow.step, self._values.inputs(x, single=True))
        if watcher := stream_watcher(self):
            watcher.predicted(outputs)
        return self._values.shown(outputs)[0]

    def learn(self, y: Any) -> None:
        """Gives the target of the latest prediction, for the model to learn from.

        A step that gets no target, or NaN, teaches nothing, but the state still moves on. If no step since the last
        update had a target, the optimizer is left alone.

        Args:
            y: The target of the latest `step`.

        Raises:
            DivergenceError: An update was not finite. It was left out, so the weights still are.

        Example:
            >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")], input_shape=(1,))
            >>> stream = model.stream(optimizer=nk.SGD(0.125))
            >>> before = stream.step([1.0])
            >>> stream.learn(4.0)
            >>> print(before, stream.step([1.0]))
            [0.] [2.]
        """
        self._doubt(y=[y])
        targets = self._values.targets(y, 1, single=True)
        self._do(self._flow.answer, *targets)
        if watcher := stream_watcher(self):
            watcher.answered(*targets)

    def run(self, xs: Any, ys: Any = None) -> NDArray[Any]:
        """Does `step` and `learn` for each of many time steps, much faster than a loop in Python.

        Args:
            xs: The inputs, with the shape (time, features).
            ys: A target for each step, or NaN where there is none. If it is left out, the stream only predicts.

        Returns:
            The predictions (time, outputs), each made before its own target was learned from.

        Example:
            >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")], input_shape=(1,))
            >>> stream = model.stream(optimizer=nk.SGD(0.125))
            >>> stream.run(np.ones((4, 1)), [4.0, 4.0, 4.0, 4.0]).ravel().tolist()
            [0.0, 2.0, 3.0, 3.5]
        """
        self._doubt(x=xs, y=ys)
        inputs = self._values.inputs(xs)
        targets = self._values.targets(ys, len(inputs))
        outputs = self._do(self._flow.run, inputs, *targets)
        if watcher := stream_watcher(self):
            watcher.predicted(outputs)
            watcher.answered(*targets)
        return self._values.shown(outputs)

    def observe(self, rows: Any) -> Any:
        """Takes raw rows of a series, learns from them, and forecasts from each one that is new.

        It is for a model that was fitted on `nk.data.series`. It skips the rows that it has seen, so you can pass the
        whole growing file each time, and it reports gaps. It learns from a forecast only once all of that forecast's
        times have come, and have values.

        With several series, it remembers each one's last time and window, and takes their rows in the order of time. A
        series may start at any call. Inputs that are known in advance come as rows with an empty target, which may be
        passed again once they have one.

        Args:
            rows: A DataFrame or the path of a file, with the columns of the training data.

        Returns:
            A DataFrame with a row for each new forecast, with the columns that `model.predict` gives.

        Example:
            >>> import pandas as pd
            >>> rows = pd.DataFrame({"year": range(1970, 2020), "level": np.sin(np.arange(50))})
            >>> model = nk.Sequential([nk.Flatten(), nk.Dense(1)], seed=0)
            >>> history = model.fit(nk.data.series(rows, target="level", time="year", window=3), progress=False)
            >>> stream = model.stream()
            >>> earlier = stream.observe(rows[:48])
            >>> stream.observe(rows)["year"].tolist()  # only the last two rows are new
            [2019, 2020]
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
        """Starts a new sequence from the next step, and keeps the weights.

        The recurrent state starts afresh, and so does the gradient that is carried with it.

        Args:
            streams: The number of one stream, from 0, or a list of them. By default all are reset.

        Example:
            >>> stream = nk.Sequential([nk.GRU(2)], input_shape=(None, 1), seed=0).stream()
            >>> first, second = stream.step([1.0]), stream.step([1.0])
            >>> stream.reset()
            >>> np.allclose(second, first), np.allclose(stream.step([1.0]), first)
            (False, True)
        """
        count = self._flow.learner.method.streams
        number = Option("streams", "integer", minimum=0, below=count)
        chosen = range(count) if streams is None else np.atleast_1d(streams)
        self._flow.reset([number.check(each, "reset") for each in chosen])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a model file that also holds the stream's state.

        `nk.load_stream` goes on from it with exactly the same results, and `nk.load` opens just the model.

        Args:
            path: Where to write it, as for `model.save`.

        Example:
            >>> stream = nk.Sequential([nk.GRU(2)], input_shape=(None, 1)).stream()
            >>> first = stream.step([1.0])
            >>> stream.save("stream.nk.h5")
            >>> np.array_equal(nk.load_stream("stream.nk.h5").step([0.5]), stream.step([0.5]))
            True
        """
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
