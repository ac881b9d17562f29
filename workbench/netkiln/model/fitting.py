"""The methods of `Model` that train it."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from netkiln.arguments import advising
from netkiln.data import Dataset
from netkiln.data.time_series.simple_forecasts import is_forecast
from netkiln.errors import CallError, NetkilnWarning
from netkiln.evaluation import seen_steps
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
    """Trains on arrays `x` and `y`, or on data from `nk.data`, and returns each epoch's scores.

    A loss, optimizer, batch size or metrics that are left out stay as they were; at first they are the loss
    that suits the last layer and the data, Adam, and 32. Ctrl-C stops it, and the model keeps what it learned.
    With several inputs or outputs, `x` and `y` are dicts by name, and so may be `loss`, `loss_weights`, `metrics`,
    `sample_weight` and `class_weight`. `optimizer` may be a dict by the names of layers.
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
    """`fit` in a background thread, with the same options. Meanwhile the model can predict, be scored and be saved.

    `listener(run)` is called on that thread between compiled calls, and at each change of the run's state.
    With `paused`, the run waits before its first batch for `step` or `resume`.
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
    """Online learning, one time step after another: by "rtrl", "trace", or "bptt" with `truncate`.

    The default is exact RTRL; but a model that was fitted on a series slides its window, and learns by BPTT.
    """
    options = StreamOptions(
        loss=loss, optimizer=optimizer, method=method, truncate=truncate, update_every=update_every, streams=streams
    )
    self._placement.warn_if_slow(stacklevel=3)
    return Stream(self, options)


def check(self: "Model", data: Dataset, *, loss: GivenLoss = None) -> None:
    """Raises the error that `fit` would if the input shape, the last layer or the loss does not suit the data."""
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
            model._note_seen(seen_steps.after_fit(model._kept.seen, prepared.preprocessing, prepared.data))
        session.warnings += forgotten + model._calibration.warnings_of_fit(session.validation_feed, session.epochs)
        return session
    except BaseException:
        _end_training(model)
        raise


def _end_training(model: "Model") -> None:
    if model._built:
        model._built.sharing.is_training = False
    model._training.release()
