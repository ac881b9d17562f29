"""The methods of `Model` that train it."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from netkiln.arguments import advising
from netkiln.data import Dataset
from netkiln.data.time_series.simple_forecasts import is_forecast
from netkiln.errors import CallError, NetkilnWarning
from netkiln.evaluation import seen_rows, seen_steps
from netkiln.model.streams import Stream
from netkiln.notebook import progress_of
from netkiln.training import goals
from netkiln.training.background import Run
from netkiln.training.callbacks import Callback, checked_callbacks
from netkiln.training.examples import Recipient, as_encoded_for, part_examples
from netkiln.training.fit_options import FitOptions, GivenLoss, showing_fit_options
from netkiln.training.hit_rates import forget_hit_rates
from netkiln.training.loop import History, Session
from netkiln.training.online.flow import StreamOptions
from netkiln.training.optimizers import Optimizer
from netkiln.training.preparation import prepare
from netkiln.training.settings import Settings

if TYPE_CHECKING:
    from netkiln.model.model import Model


@showing_fit_options
def fit(
    self: "Model", x: Any, y: Any = None, *, callbacks: Sequence[Callback] = (), progress: bool = True, **options: Any
) -> History:
    """Trains the model, and returns the scores of each epoch.

    A second call goes on from where the first ended, with the same loss, optimizer, batch size and metrics unless you
    give others. Ctrl-C stops it between two steps, and the model keeps what it has learned. The options and the arrays
    in memory are checked before anything in the model changes.

    With several inputs or outputs, `x` and `y` are dicts by name, and so may be `loss`, `metrics`, `sample_weight` and
    `class_weight`. `loss={"sold": None}` leaves an output out, so that it needs no targets. From a plain list of
    metrics, each output takes those that suit it. Frozen layers get no optimizer state, and no gradient is computed
    below the first layer that learns.

    Args:
        x: A dataset from `nk.data`, which brings its targets and its validation part; or an array with a row for each
            example; or a list of sequences of unequal length. A model that was once fitted on a dataset takes raw
            values here, and encodes them itself. Memory maps and HDF5 datasets are read in chunks of about 16 MB, with
            the same results as from memory, and a bad value is found when its chunk is read.
        y: The targets of an array `x`: numbers, or class labels from 0. Shapes (n,) and (n, 1) mean the same. Leave it
            out for a dataset, or for a raw table that has the target's column.
        callbacks: A list of objects such as `nk.EarlyStopping(patience=5)`, which act during training.
        progress: Whether to show a line of progress, or live plots in a notebook.

    Returns:
        A dict with a list for each score, such as `"loss"` and `"val_accuracy"`, and in each list a value for each
        epoch of this call. A training score is taken over the epoch's batches as they ran, with dropout on. A
        validation score is taken after the epoch.

    Raises:
        DivergenceError: The loss is no longer finite. The model then has its weights from before the trouble began.

    Example:
        >>> x = np.linspace(-1, 1, 64)[:, None]
        >>> model = nk.Sequential([nk.Dense(1)], seed=0)
        >>> history = model.fit(x, 2 * x + 1, optimizer=nk.SGD(0.3), epochs=20, progress=False)
        >>> print(len(history["loss"]), model.predict([[3.0]]).round(1))
        20 [[7.]]
    """
    given, callbacks = FitOptions.of("fit", options, ["callbacks", "progress"]), checked_callbacks(callbacks)
    self._placement.warn_if_slow(stacklevel=3)
    session = _begin(self, x, y, given)
    try:
        while session.warnings:  # those that are known before it runs
            warnings.warn(session.warnings.pop(), NetkilnWarning, stacklevel=3)
        with progress_of(session, x) if progress else contextlib.nullcontext([]) as shown:
            history = session.run([*callbacks, *shown])
    finally:
        _end_training(self)
    for message in session.warnings:
        warnings.warn(message, NetkilnWarning, stacklevel=3)
    if is_forecast(x) and session.epochs and not self._settings.step:
        self._calibrate(x)  # so that its forecasts have intervals
    return history


@functools.partial(advising, options_of=FitOptions)
def start(
    self: "Model",
    x: Any,
    y: Any = None,
    *,
    callbacks: Sequence[Callback] = (),
    listener: Callable[[Run], object] | None = None,
    paused: bool = False,
    **options: Any,
) -> Run:
    """Trains as `fit` does, but in the background, and returns at once.

    Meanwhile the model can predict, be scored and be saved. Leave the training arrays unchanged until the run has
    ended.

    Args:
        x: A dataset or an array, as for `fit`.
        y: The targets of an array, as for `fit`.
        callbacks: As for `fit`. They are called on the training thread.
        listener: A function of the run. It is called on the training thread between groups of steps, and whenever the
            run's state changes.
        paused: Whether the run waits before its first batch, until `run.step()` or `run.resume()`.
        **options: Those of `fit`, such as `epochs`, except for `progress`.

    Returns:
        A `Run`, with which you follow, pause and stop the training.

    Example:
        >>> run = nk.Sequential([nk.Dense(1)]).start(np.ones((8, 2)), np.ones(8), epochs=3)
        >>> run.wait(), run.state, len(run.history["loss"])
        (True, 'finished', 3)
    """
    given = FitOptions.of("start", options, ["callbacks", "listener", "paused"])
    if listener and not callable(listener):
        raise CallError(f"start: listener must be a function of the run, but is {listener!r:.80}.")
    callbacks, paused = checked_callbacks(callbacks), bool(paused)  # or they would fail on the other thread
    self._placement.warn_if_slow(stacklevel=3)
    return Run(_begin(self, x, y, given), callbacks, listener, functools.partial(_end_training, self), paused)


def stream(
    self: "Model",
    *,
    loss: GivenLoss = None,
    optimizer: Optimizer | str | None = None,
    method: str | None = None,
    truncate: int | None = None,
    update_every: int | None = None,
    streams: int | None = None,
) -> Stream:
    """Starts online learning, in which the model predicts each time step and then learns from its target.

    The default method is exact RTRL. A model that was fitted on `nk.data.series` is the exception: by default it slides
    its window along the series, as `predict` does, and learns by BPTT through that window. Give it `method="rtrl"`,
    `method="trace"` or `truncate` to carry its state on without end. That is refused for a model with `WindowScaling`
    or of several series, which needs whole windows.

    A sliding stream learns from one window at a time, so the rate that suited a batch would make it chase the latest
    values. Unless you give `optimizer`, it divides the model's rate by the batch size, or by 32 if that is less. An
    untrained network starts at the full rate, and slows to that over 1,000 updates.

    Args:
        loss: As for `fit`. It is averaged over the streams, and over the steps between two updates. By default it is
            the model's, or the one that suits its last layer.
        optimizer: An optimizer or its name. By default it is the model's, or `nk.Adam()`.
        method: `"rtrl"` carries the exact gradient forwards in time. `"trace"` is a cheap approximation of it. `"bptt"`
            goes back through the last `truncate` steps.
        truncate: For `"bptt"`, which it implies: update after so many steps, and look no further back.
        update_every: For `"rtrl"` and `"trace"`: how many steps pass between two updates, up to 128. By default 1.
        streams: How many sequences run side by side, with one set of weights; up to 64 for `"rtrl"`. Every array then
            has an axis of that size, after the axis of time if it has one.

    Returns:
        A `Stream`, which trains this model in place.

    Raises:
        MemoryError: The method would need more memory than there is.

    Example:
        >>> model = nk.Sequential([nk.GRU(4), nk.Dense(1)], input_shape=(None, 2), seed=0)
        >>> stream = model.stream(optimizer=nk.Adam(0.01))
        >>> guess = stream.step([0.5, 1.0])
        >>> stream.learn(1.5)
        >>> guess.shape, stream.method
        ((1,), 'rtrl')
    """
    options = StreamOptions(
        loss=loss, optimizer=optimizer, method=method, truncate=truncate, update_every=update_every, streams=streams
    )
    self._placement.warn_if_slow(stacklevel=3)
    return Stream(self, options)


def check(self: "Model", data: Dataset, *, loss: GivenLoss = None) -> None:
    """Raises the error that `fit` would raise if the model does not suit the data, without training.

    It checks the input shape, the last layer and the loss.

    Args:
        data: A dataset from `nk.data`.
        loss: The loss to check. By default it is the one that `fit` would use.

    Example:
        >>> data = nk.data.arrays(np.arange(30.0)[:, None], ["a", "b", "c"] * 10)
        >>> nk.Sequential([nk.Dense(3, activation="softmax")]).check(data)  # three classes, three outputs
        >>> try:
        ...     nk.Sequential([nk.Dense(2, activation="softmax")]).check(data)
        ... except nk.NetkilnError as error:
        ...     print("3 classes" in str(error))
        True
    """
    data = as_encoded_for(self._suited(data), None, self._preprocessing)
    network = self._built.network if self._built else self._plan.for_input(data.input_shape).build()
    examples = part_examples(data, "train", Recipient(network))
    examples.inputs.check_against(network)
    goals.choose_objectives(network, examples.targets, Settings(loss or self.loss), data.preprocessing)


def _begin(model: "Model", x: Any, y: Any, options: FitOptions) -> Session:
    """Checks everything before it changes anything, and returns with the training lock held."""
    model._claim("start another fit")
    try:
        x, recipient = model._suited(x), model._recipient(model._settings)
        prepared = prepare(
            x, y, options, model._settings, recipient, model._seed, model._state_for, model._placement.move
        )
        model._adopt(prepared.state).sharing.begin_training()
        with prepared.state.locked():
            forgotten = forget_hit_rates(model.history, model._preprocessing, prepared.preprocessing)
            model._settings, model._preprocessing = prepared.settings, prepared.preprocessing
        model.stop_training = False
        session = Session(model, prepared)
        if session.epochs:
            seen = seen_steps.after_fit(model._kept.seen, prepared.preprocessing, prepared.data)
            sampled = seen_rows.after_fit(model._kept.sampled, prepared.data)
            model._kept = dataclasses.replace(model._kept, seen=seen, sampled=sampled)
        session.warnings += forgotten + model._calibration.warnings_of_fit(session.validation_feed, session.epochs)
        return session
    except BaseException:
        _end_training(model)
        raise


def _end_training(model: "Model") -> None:
    if model._built:
        model._built.sharing.is_training = False
    model._training.release()
