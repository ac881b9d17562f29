"""`Sequential` and `load`: the front that users call. The work is done in the packages beneath."""

import contextlib
import pathlib
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from netkiln.data import Dataset, Preprocessing
from netkiln.errors import NetkilnWarning, OptionError
from netkiln.holder import Holder, Path, read
from netkiln.layers.network import Network
from netkiln.notebook import progress_of
from netkiln.streams import Stream
from netkiln.training import forecasting, generation, inside, lags, passes, predictions
from netkiln.training.arrays import check_input_shape
from netkiln.training.background import Run
from netkiln.training.baseline import baseline_scores
from netkiln.training.callbacks import Callback, checked_callbacks
from netkiln.training.examples import Examples, as_encoded_for, examples_to_score
from netkiln.training.feed import Feed
from netkiln.training.habits import advising, no_attribute, no_option
from netkiln.training.loop import History, Session
from netkiln.training.objective import choose_objective
from netkiln.training.online import sequences
from netkiln.training.online.flow import StreamOptions
from netkiln.training.optimizers import Optimizer
from netkiln.training.padding import padded
from netkiln.training.preparation import FitOptions, prepare
from netkiln.training.settings import BATCH_SIZE, PART
from netkiln.training.state import State
from netkiln.training.watching.hints import present_hints


class Sequential(Holder):
    """A stack of layers, with its weights on a device.

    Without `input_shape` (one row's shape) it is taken from the first data. A `seed` of None draws one, which
    `model.seed` then shows. The model builds its own copies of the layers; layers taken from another model's
    `layers` bring a copy of their weights.
    """

    @advising
    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        epochs: int = 1,
        batch_size: int | None = None,
        loss: Any = None,
        optimizer: Optimizer | str | None = None,
        metrics: Sequence[str] | None = None,
        validation_split: float = 0.0,
        validation_data: tuple[Any, ...] | None = None,
        sample_weight: Any = None,
        class_weight: Mapping[Any, float] | str | None = None,
        shuffle: bool = True,
        method: str = "bptt",
        truncate: int | None = None,
        update_every: int | None = None,
        callbacks: Sequence[Callback] = (),
        progress: bool = True,
    ) -> History:
        """Trains on arrays `x` and `y`, or on data from `nk.data`, and returns each epoch's scores.

        A loss, optimizer, batch size or metrics that are left out stay as they were; at first they are the loss
        that suits the last layer and the data, Adam, and 32. Ctrl-C stops it, and the model keeps what it learned.
        """
        options = FitOptions(
            epochs=epochs, batch_size=batch_size, loss=loss, optimizer=optimizer, metrics=metrics, shuffle=shuffle,
            validation_split=validation_split, validation_data=validation_data,
            sample_weight=sample_weight, class_weight=class_weight,
            method=method, truncate=truncate, update_every=update_every,
        )  # fmt: skip
        callbacks = checked_callbacks(callbacks)
        session = self._begin(x, y, options)
        try:
            with progress_of(session, x) if progress else contextlib.nullcontext([]) as shown:
                history = session.run([*callbacks, *shown])
        finally:
            self._training.release()
        for message in session.warnings:
            warnings.warn(message, NetkilnWarning, stacklevel=3)
        return history

    def start(
        self,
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
        known = vars(FitOptions())
        for name in options.keys() - known.keys():
            raise no_option("start", name, [*known, "callbacks", "listener", "paused"])
        callbacks = checked_callbacks(callbacks)
        return Run(self._begin(x, y, FitOptions(**options)), callbacks, listener, self._training.release, paused)

    def _begin(self, x: Any, y: Any, options: FitOptions) -> Session:
        """Checks everything before it changes anything, and returns with the training lock held."""
        self._claim("start another fit")
        try:
            prepared = prepare(x, y, options, self._settings, self._preprocessing, self._seed, self._state_for)
            with self._adopt(prepared.state).locked():
                self._settings, self._preprocessing = prepared.settings, prepared.preprocessing
            self.stop_training = False
            return Session(self, prepared)
        except BaseException:
            self._training.release()
            raise

    @advising
    def stream(
        self,
        *,
        loss: Any = None,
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
        return Stream(self, options)

    def check(self, data: Dataset, *, loss: Any = None) -> None:
        """Raises the error that `fit` would if the input shape, the last layer or the loss does not suit the data."""
        data = as_encoded_for(data, None, self._preprocessing)
        network = self._built.network if self._built else Network(data.input_shape, self._dtype).extend(self._given)
        check_input_shape(data.train.x, network)
        choose_objective(network, data.train.y, loss or self.loss, None, data.preprocessing)

    @advising
    def evaluate(
        self,
        x: Any,
        y: Any = None,
        *,
        part: str | None = None,
        loss: Any = None,
        metrics: Sequence[str] | None = None,
        sample_weight: Any = None,
        batch_size: int | None = None,
    ) -> dict[str, Any]:
        """The loss and the metrics.

        Data from `nk.data` is scored beside the naive baseline, on its test part unless `part` names another.
        """
        if PART.check(part, "evaluate") and not isinstance(x, Dataset):
            raise OptionError("Only data from nk.data has parts. Leave the option part out.")
        examples, preprocessing, data = examples_to_score(x, y, sample_weight, self._preprocessing, part or "test")
        metrics = self._settings.metrics if metrics is None else metrics
        if metrics is None and preprocessing and preprocessing.task == "numbers":
            metrics = ("rmse", "mae", "r2")
        feed = self._feed(examples, loss, metrics, preprocessing)
        scores = passes.Pass.scoring(self._state, feed).complete(BATCH_SIZE.check(batch_size, "evaluate"))
        return scores | (baseline_scores(data, part or "test") if data else {})

    def gradients(
        self,
        x: Any,
        y: Any = None,
        *,
        loss: Any = None,
        method: str = "bptt",
        truncate: int | None = None,
        update_every: int | None = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tuple[float, list[NDArray[Any]]]:
        """The loss over all the rows as one batch, and its gradient for each trainable weight. It changes nothing.

        With `training`, dropout and batch normalisation act as they would in the next step of `fit`.
        """
        examples, preprocessing, _ = examples_to_score(x, y, sample_weight, self._preprocessing, "train")
        feed = self._feed(examples, loss, (), preprocessing)
        if online := sequences.sequence_method("gradients", self._state, method, truncate, update_every, len(examples)):
            return sequences.gradients(self._state, feed, online, bool(training))
        return passes.gradients(self._state, feed, bool(training))

    def gradient_by_lag(self, x: Any, y: Any = None) -> dict[str, NDArray[Any]]:
        """For each recurrent layer, the mean size of the last step's loss gradient at its input, 0, 1, 2... steps back.

        Of data from `nk.data` it takes the validation part.
        """
        examples, preprocessing, _ = examples_to_score(x, y, None, self._preprocessing, "validation")
        state = self._adopt(self._state_for(examples.input_shape))
        objective = choose_objective(state.network, examples.y, self.loss, (), preprocessing)
        return lags.gradient_by_lag(state, examples, objective)

    def hints(self, x: Any, y: Any = None) -> list[str]:
        """What seems to have gone wrong in training on this data, in plain words. It never looks at the test part."""
        return present_hints(self, x, y)

    def _feed(self, examples: Examples, loss: Any, metrics: Any, preprocessing: Preprocessing | None) -> Feed:
        state = self._state_for(examples.input_shape)
        objective = choose_objective(state.network, examples.y, loss or self.loss, metrics, preprocessing)
        feed = Feed(state, examples, objective)
        self._adopt(state)
        return feed

    @advising
    def predict(
        self, x: Any, *, probabilities: bool = False, keep: Sequence[str] | str = (), batch_size: int | None = None
    ) -> Any:
        """One prediction for each row, in order: an array for an array, and a DataFrame for a DataFrame or a file.

        A model that was fitted on data from `nk.data` takes raw rows, and answers in the original units.
        """
        keep = [keep] if isinstance(keep, str) else list(keep)
        x, batch = predictions.rows_of(x, self._preprocessing), BATCH_SIZE.check(batch_size, "predict")
        return predictions.predictions(self._ready(x), self._preprocessing, self.loss, x, batch, probabilities, keep)

    def forecast(self, x: Any, *, steps: int | None = None) -> Any:
        """A DataFrame of the `steps` after the end of the series `x`, with their dates; by default, one horizon."""
        return forecasting.forecast(self._ready, self._preprocessing, x, steps)

    def generate(self, prompt: str, *, length: int = 200, temperature: float = 0.8, seed: int | None = None) -> str:
        """The prompt and `length` more characters. At a `temperature` of 0 each is the likeliest."""
        return generation.generate(self._ready, self._preprocessing, self.loss, prompt, length, temperature, seed)

    def layer_output(self, layer: str | int, x: Any, *, batch_size: int | None = None) -> NDArray[Any]:
        """What a layer, given by its name or its index in `layers`, puts out for the rows `x`."""
        x, batch = predictions.rows_of(x, self._preprocessing), BATCH_SIZE.check(batch_size, "layer_output")
        state = self._ready(x)
        return predictions.outputs_for(state, self._preprocessing, x, batch, state.network.site(layer).name)

    def layer_states(self, layer: str | int, x: Any) -> dict[str, Any]:
        """What a recurrent layer holds after each step of the sequences `x`: by name, arrays (rows, time, ...)."""
        x = predictions.rows_of(x, self._preprocessing)
        return inside.layer_states(self._ready(x), self._preprocessing, x, layer)

    def __repr__(self) -> str:
        return f"Sequential({list(self.layers)}, input_shape={self.input_shape}, device={self.device!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """For `copy.deepcopy` and for sending to another process: a model travels as its file."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := pathlib.Path(folder, "model.h5"))
            return _from_bytes, (path.read_bytes(), self.device)

    if not TYPE_CHECKING:  # or a type checker would let every misspelling pass

        def __getattr__(self, name: str) -> Any:
            raise no_attribute("Sequential", name)

    def _ready(self, x: Any) -> State:
        shape = () if self._built else padded(x, "x").input_shape
        return self._adopt(self._state_for(shape))


@advising
def load(path: Path, *, device: str = "auto") -> Sequential:
    """Opens a model that `save` wrote, on any device. Loading runs no code from the file."""
    return Sequential._holding(read(path), device)


def _from_bytes(contents: bytes, device: str) -> Sequential:
    with tempfile.TemporaryDirectory() as folder:
        (path := pathlib.Path(folder, "model.h5")).write_bytes(contents)
        return load(path, device=device)
