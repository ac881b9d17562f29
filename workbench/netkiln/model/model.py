"""`Model`: the front that users call. The work is done in the packages beneath."""

import contextlib
import dataclasses
import functools
import importlib.util
import os
import pathlib
import secrets
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, cast

from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.console import print_safely
from netkiln.data import Dataset, Preprocessing
from netkiln.data.time_series.series_preprocessing import SeriesPreprocessing
from netkiln.data.time_series.simple_forecasts import is_forecast
from netkiln.devices import auto_reason, choose, forks, warn_if_slow
from netkiln.devices.base import Device
from netkiln.errors import CallError, FileError, NetkilnWarning, OptionError, StateError, warn
from netkiln.evaluation import conformal, forecast_intervals, held_out, seen_steps, thresholds
from netkiln.evaluation.baselines import baseline_scores
from netkiln.graph import Tensor
from netkiln.graph.primitives import dtype_name
from netkiln.inference import forecasting, generation, inside, predictions
from netkiln.inference.quantiles import quantiles_for
from netkiln.keras_hints import check_assignment, check_suffix, no_attribute
from netkiln.layers import Layer
from netkiln.layers.context import entries
from netkiln.layers.pretrained import suited
from netkiln.layers.submodel import Submodel
from netkiln.layers.window_scaling import with_window_scaling
from netkiln.model import sampling
from netkiln.model.paths import Path, checked_path, path_to_save, read
from netkiln.model.streams import Stream
from netkiln.network.architecture import DTYPE, Architecture
from netkiln.network.fingerprint import fingerprint
from netkiln.network.first_values import SEED
from netkiln.network.inheritance import Inherited, inherited
from netkiln.network.network import Network, Sizes
from netkiln.network.nodes import Symbolic, architecture_of
from netkiln.network.ports import InputShape, Port, open_shape
from netkiln.network.summary import summary
from netkiln.network.ties import Tie
from netkiln.notebook import progress_of
from netkiln.options import Option
from netkiln.running.inputs import Inputs, by_position
from netkiln.running.placing import placed
from netkiln.running.state import State
from netkiln.training import goals, lags, passes
from netkiln.training.background import Run
from netkiln.training.callbacks import Callback, checked_callbacks
from netkiln.training.examples import Recipient, as_encoded_for, class_doubts, examples_to_score, part_examples
from netkiln.training.feed import Feed
from netkiln.training.fit_options import FitOptions, GivenLoss, GivenMetrics, GivenWeights, showing_fit_options
from netkiln.training.hit_rates import forget_hit_rates, with_scope
from netkiln.training.loop import History, Session
from netkiln.training.online import sequences
from netkiln.training.online.flow import StreamOptions
from netkiln.training.optimizers import Optimizer
from netkiln.training.own_steps import TrainingStep
from netkiln.training.preparation import prepare
from netkiln.training.settings import BATCH_SIZE, PART, Settings

if TYPE_CHECKING:
    from netkiln.diagram.front import Diagram
    from netkiln.evaluation.backtest import Backtest
    from netkiln.evaluation.report import ModelReport
    from netkiln.formats.model_file import Contents


_NAME = Option("name", "text", optional=True)


def _shapes(ports: Sequence[Port]) -> Any:
    shapes = {each.name: open_shape(each.shape) for each in ports}
    return shapes if len(ports) > 1 else shapes[ports[0].name]


def checked_dtype(dtype: Any, owner: str) -> str:
    return DTYPE.check(dtype if isinstance(dtype, str | None) else dtype_name(dtype), owner)


@advising
class Model:
    """Layers that are connected in any way, from named inputs to named outputs, with their weights on a device.

    Call layers on an `nk.Input`, and on what they give, and then name the two ends. A layer that is called twice
    shares its weights, within a model and among models. A model can itself be called, as a layer of another.

    Args:
        inputs: An `nk.Input`, or a list or a dict of them.
        outputs: What a layer gave, or a list or a dict of that. The keys of a dict are the outputs' names.
        device: "auto", "cpu", "opencl", "cuda" or "numpy".
        seed: Decides the first weights, the order of the rows and dropout. None draws one, which `model.seed` shows.
        dtype: "float32" or "float64".
        name: What the model is called where it is a layer of another.

    Example:
        table, series = nk.Input((7,), name="table"), nk.Input((None, 3), name="series")
        h = nk.Concatenate()([nk.Dense(16, activation="relu")(table), nk.LSTM(16)(series)])
        model = nk.Model([table, series], {"price": nk.Dense(1)(h)}, seed=0)
    """

    def __init__(
        self,
        inputs: Any,
        outputs: Any,
        *,
        device: str = "auto",
        seed: int | None = None,
        dtype: Any = "float32",
        name: str | None = None,
    ) -> None:
        self._set_up(*architecture_of(inputs, outputs, checked_dtype(dtype, "Model")), name, device, seed)

    def _set_up(self, plan: Architecture, tie: Tie, name: str | None, device: str, seed: int | None) -> None:
        owner = type(self).__name__
        self._plan, self._tie = plan, tie
        self.name: Any = _NAME.check(name, owner) or getattr(self, "name", None)  # a subclass may have given one
        self._seed: int = secrets.randbits(32) if seed is None else SEED.check(seed, owner)
        self._is_seeded = seed is not None
        self._is_auto = device == "auto"
        self._device, self._work = placed(None) if self._is_auto else (choose(device), None)
        self._built: State | None = None
        self._settings = Settings()
        self._preprocessing: Preprocessing | None = None
        self._kept = held_out.Calibration()
        self._training = forks.Claim()
        self._closed = False
        self.history: History = {}
        self.notes: dict[str, Any] = {}  # the user's own, saved as JSON
        self.stop_training = False
        if plan.inputs:
            self._adopt(self._state_for(()), is_used=False)

    if not TYPE_CHECKING:  # or a type checker would let every misspelling pass

        def __setattr__(self, name: str, value: Any) -> None:
            check_assignment(self, name, ("history", "notes", "stop_training", "trainable", "decision_threshold"))
            super().__setattr__(name, value)

    @advising
    def __call__(self, x: Any) -> Any:
        """Connects the model to values in a graph, as a layer that shares this model's weights.

        Args:
            x: An `nk.Input` or what a layer gave. For several inputs, a list of those or a dict by the inputs' names.

        Example:
            distance = nk.Subtract()([encoder(left), encoder(right)])
        """
        if self._built and isinstance(x, Mapping):
            found = by_position(x, self._built.network.inputs, "the call of the model", "input", OptionError)
            x = [*found.values()]
        if any(isinstance(each, Tensor) and not each.has_values for each in entries(x)):
            return self._part(x)
        if not all(isinstance(each, Symbolic) for each in entries(x)):
            raise OptionError(
                "A model is called only on an nk.Input or on what a layer gave. To get numbers, use predict."
            )
        return self._as_layer()(x)

    def _as_layer(self) -> Layer:
        if self._preprocessing:
            warn(
                "This model was fitted on data from nk.data, but as a layer it brings only its weights, and not its "
                "scaling and encoding. Give it rows that are encoded as those were, such as data.train.x."
            )
        return self._architecture.as_layer(self.name, self._tie)

    @functools.cached_property
    def _part(self) -> Layer:
        """What stands for it where a layer of the user's own holds it."""
        return self._as_layer()

    @property
    def _architecture(self) -> Architecture:
        return Architecture.of(self._built.network) if self._built else self._plan

    @property
    def layers(self) -> tuple[Layer, ...]:
        """In the order of their first calls. A model inside this one is one of them."""
        return tuple(self._built.network.layers) if self._built else self._plan.layers

    @property
    def trainable(self) -> bool:
        """Whether any layer learns. Setting it freezes or unfreezes every layer, in the models that share it too.

        Example:
            base.trainable = False
        """
        if self._built and self._built.network.weights:
            return any(each.site.trainable for each in self._built.network.weights)
        around = [each.trainable for site in self._tie.sites for each in site.children]
        return any(around or (each.trainable for each in self.layers))

    @trainable.setter
    def trainable(self, learns: bool) -> None:
        # The tie's sites stand for this model in others.
        sites = [site for each in self._tie.sites for site in each.family()]
        sites += self._built.network.sites if self._built else []
        for layer in [each.layer for each in sites] or self.layers:
            # A whole model is never frozen as such, so that one of its layers can be unfrozen afterwards.
            layer.trainable = learns or isinstance(layer, Submodel)

    @property
    def input_shape(self) -> Any:
        """One row's shape, or a dict of them by name if there are several inputs. None until the model is built."""
        return self._built and _shapes(self._built.network.inputs)

    @property
    def output_shape(self) -> Any:
        """One row's shape, or a dict of them by name if there are several outputs."""
        return self._built and _shapes(self._built.network.outputs)

    @property
    def fingerprint(self) -> str:
        """Twelve characters that models share if they differ only in their weights, names and training."""
        return fingerprint(self._network)

    @property
    def device(self) -> str:
        return self._device.name

    @property
    def device_reason(self) -> str:
        """Why the model is on its device. "auto" chooses when the model gets its weights, and again at each `fit`.

        Example:
            print(model.device_reason)
        """
        return auto_reason(self._work) if self._is_auto else f"{self.device} was asked for by name."

    @property
    def _device_for_copies(self) -> str:
        return "auto" if self._is_auto and not self._built else self.device

    def _device_for(self, network: Network) -> Device:
        """For a state that is about to be made."""
        if self._is_auto:
            self._device, self._work = placed(network, self.batch_size)
        return self._device

    def _place(self, state: State, rows: int, sizes: Sizes) -> None:
        """Moves the model, if "auto" has another device for batches of these sizes."""
        if self._is_auto:
            chosen, work = placed(state.network, rows, sizes)
            if work and chosen is not state.device:
                state.move(chosen)
            self._device, self._work = state.device, work

    @property
    def dtype(self) -> str:
        return self._plan.dtype

    @property
    def seed(self) -> int:
        return self._seed

    @property
    def preprocessing(self) -> Preprocessing | None:
        return self._preprocessing

    @property
    def loss(self) -> Any:
        """Its name, or a dict of them by output."""
        return self._settings.loss

    @property
    def optimizer(self) -> Any:
        """Setting its `learning_rate` takes effect at once, also in the middle of a run."""
        return self._settings.optimizer

    @property
    def batch_size(self) -> int | None:
        return self._settings.batch_size

    @property
    def decision_threshold(self) -> float | None:
        """For two classes: the probability from which `predict` and `evaluate` answer with the positive one.

        With None they take the likelier class. It is saved with the model, and dropped when the weights change.

        Example:
            model.decision_threshold = model.report(data).best_threshold
        """
        return self._calibration.threshold

    @decision_threshold.setter
    def decision_threshold(self, value: float | None) -> None:
        with self._claimed("set its threshold"):
            if (value := thresholds.checked_threshold(value, self._preprocessing)) or self._kept.threshold:
                self._keep(threshold=value)

    @property
    def _calibration(self) -> held_out.Calibration:
        is_kept = self._kept.threshold or self._kept.held_out
        return self._kept.current(self._state, self._preprocessing) if is_kept else self._kept

    def _keep(self, **new: Any) -> None:
        self._kept = self._kept.having(self._state, self._preprocessing, **new)

    def _deciding(self, levels: Sequence[float] = ()) -> Preprocessing | None:
        """The preprocessing, with the threshold and with intervals at these levels."""
        known, kept = self._preprocessing, self._calibration if levels or self._kept.threshold else self._kept
        margins = conformal.margins(kept, known, levels)
        return known and known.deciding(kept.threshold, margins)

    def _held_out_on(self, data: Dataset) -> held_out.HeldOut:
        """Its answers to the validation rows, for `_keep_held_out` once it has learned from those too."""
        encoded = as_encoded_for(data, None, self._preprocessing)
        return held_out.held_out_on(self._opened, encoded, self.loss, self._kept.seen)

    def _note_seen(self, seen: seen_steps.Seen) -> None:
        if seen is not self._kept.seen:
            self._kept = dataclasses.replace(self._kept, seen=seen)

    def _keep_held_out(self, answers: held_out.HeldOut) -> None:
        self._keep(held_out=answers, learned=answers.part)

    def _calibrate(self, data: Dataset) -> None:
        """Measures the errors that intervals are made from, if these weights have none and can have some."""
        if self._preprocessing and held_out.has_intervals(self._preprocessing) and len(data.validation):
            before = self._kept.having(self._state, self._preprocessing)
            if before.held_out is None and (found := self._held_out_on(data)).part != before.learned:
                self._kept = dataclasses.replace(before, held_out=found)

    def get_weights(self) -> list[NDArray[Any]]:
        """A copy of every weight, frozen or not, layer by layer: a kernel before its bias, as in Keras."""
        return self._state.weights()

    def named_weights(self) -> dict[str, NDArray[Any]]:
        """The same, under names such as "dense_1/kernel"."""
        return self._state.named_weights()

    def set_weights(self, arrays: Sequence[Any]) -> None:
        self._state.set_weights(arrays)

    def inherit(
        self,
        source: "Path | Model",
        *,
        pattern: str | Sequence[str] = "*",
        layers: Mapping[str, str] | None = None,
    ) -> Inherited:
        """Copies the weights whose name and shape match from a file or a model, and reports what it did.

        `pattern` chooses among layers or weights, as in "conv*" or "*/kernel". `layers` takes only the layers that it
        names, each from the source's layer that it maps to. A model with no input shape yet takes the source's.
        """
        donor = source._state if isinstance(source, Model) else read(source)
        with self._claimed("give it other weights"):
            state = self._opened if self._built else self._state_for(donor.network.input_shape)
            weights, report = inherited(state, donor, pattern, layers)
            state.set_weights(weights)
            self._adopt(state)
        if not report.copied:
            warnings.warn(f"No weight was inherited. {report}", NetkilnWarning, stacklevel=3)
        return report

    def summary(self) -> None:
        """Prints each layer with its output's shape and its number of weights."""
        print_safely(summary(self._network))

    def diagram(
        self,
        x: Any = None,
        y: Any = None,
        *,
        view: Literal["units", "blocks", "unrolled"] | None = None,
        unfold: bool | None = None,
        truncate: int | None = None,
        width: int = 820,
    ) -> "Diagram":
        """A picture of the network, which shows itself in a notebook and can be saved as SVG.

        Args:
            x: A dataset, or rows. With them it also shows what each layer gives, dead units and vanishing gradients.
            y: The targets of those rows.
            view: "units" draws each unit and weight of a small dense network, "blocks" each layer, and "unrolled" the
                first recurrent layer in time. None takes the first of those that suits.
            unfold: Whether blocks, inner models and long stretches of layers are opened. None opens the small ones.
            truncate: For "unrolled", the number of steps at which to show truncated BPTT.
            width: In pixels. A network that is longer goes on in the next row.

        Example:
            model.diagram(data).save("network.svg")
        """
        from netkiln.diagram.front import diagram_of

        return diagram_of(self, x, y, view, unfold, truncate, width)

    def _repr_svg_(self) -> str:
        return self.diagram()._repr_svg_()

    def save(self, path: Path, *, include_optimizer: bool = True) -> None:
        """Writes one HDF5 file with all that is needed to predict from raw rows and to train on.

        Without the optimizer's state the file is smaller and predicts the same, but does not train on exactly.
        """
        from netkiln.formats import model_file

        contents = self._contents()
        model_file.write(path_to_save(path), contents if include_optimizer else contents.for_prediction())

    def export(self, path: Path) -> None:
        """Writes an ONNX file that predicts as the model does for an array, with its preprocessing inside."""
        if os.path.splitext(checked_path(path))[1].lower() in (".h5", ".hdf5", ".keras"):
            raise FileError(f"export writes ONNX, which {path} is no name for. End it in .onnx, or use model.save.")
        if importlib.util.find_spec("onnx") is None:
            raise FileError(f"{path} cannot be written without the onnx package. Install it with: pip install onnx")
        from netkiln.formats import onnx

        check_suffix(path, "ONNX", "End it in .onnx.")
        onnx.write(path, self._state.network, self.get_weights(), self._deciding(), self.loss)
        if self.decision_threshold:
            warn(thresholds.NOT_EXPORTED.format(self.decision_threshold))

    def _contents(self, settings: Settings | None = None) -> "Contents":
        from netkiln.formats.model_file import Contents

        with (state := self._state).locked():
            contents = Contents.of(state, self._preprocessing, settings or self._settings, self.history, self.notes)
            kept = self._kept.current(state, self._preprocessing)
        return dataclasses.replace(contents, name=self.name if isinstance(self.name, str) else None, calibration=kept)

    def to(self, device: str) -> Self:
        """Moves the weights and the optimizer's state to another device."""
        with self._claimed("move it"):
            network = self._built.network if self._built else None
            chosen, work = placed(network, self.batch_size) if device == "auto" else (choose(device), None)
            if self._built and chosen is not self._built.device:
                self._built.move(chosen)
            self._device, self._work, self._is_auto, self._closed = chosen, work, device == "auto", False
        return self

    def close(self) -> None:
        """Frees the device's memory and the compiled programs. The weights wait in main memory for `to` or `save`."""
        with self._claimed("close it"):
            if self._built:
                self._built.move(choose("numpy"))
            self._closed = True

    def _warn_if_slow(self, stacklevel: int) -> None:
        if self._is_auto:
            warn_if_slow(self._device, stacklevel + 1)

    def _claim(self, action: str) -> None:
        if not self._training.acquire(blocking=False):
            raise StateError(f"The model is training. Stop that run, or wait for it, before you {action}.")

    @contextlib.contextmanager
    def _claimed(self, action: str) -> Iterator[None]:
        self._claim(action)
        try:
            yield
        finally:
            self._training.release()

    @property
    def _opened(self) -> State:
        return self._adopt(self._state_for(self._network.input_shape))

    @property
    def _network(self) -> Network:
        if self._built is None and self._tie.row_shape is None:
            raise StateError("The model has no weights yet. Give Sequential an input_shape, or fit it first.")
        return (self._built or self._adopt(self._state_for(()), is_used=False)).network

    @property
    def _state(self) -> State:
        self._network  # noqa: B018 (it builds a chain whose input is known from a model around it)
        return self._adopt(cast(State, self._built))

    def _state_for(self, input_shape: InputShape) -> State:
        """The model's state; or a new one for this shape, which `_adopt` makes the model's."""
        if self._closed:
            raise StateError('The model is closed. model.to("auto") opens it again.')
        if self._built:
            return self._built
        if self._tie.row_shape is not None:  # a model around this one has given it weights
            input_shape = open_shape(self._tie.row_shape)
        network = self._plan.for_input(input_shape).build(self._tie)
        return State(network, self._device_for(network), self._seed)

    def _adopt(self, state: State, is_used: bool = True) -> State:
        """Also brings the weights that it shares up to date."""
        if self._built is None:
            self._built, self._plan = state, Architecture((), (), self.dtype)
            state.sharing.begin()
        if is_used or self._is_seeded:
            state.sharing.settle()
        state.sharing.fetch()
        return state

    def _suited(self, x: Any) -> Any:
        """Data from `nk.data` as the layers take it, until the model has a preprocessing of its own."""
        if not isinstance(x, Dataset) or self._preprocessing:
            return x
        is_open = not self._built and self._plan.wiring is None and not self._plan.inputs
        layers, data = suited(with_window_scaling(self.layers, x) if is_open else self.layers, x)
        if not self._built:
            self._plan = dataclasses.replace(self._plan, layers=layers)
        return data

    def _recipient(self, asked: Settings) -> Recipient:
        return Recipient(self._built.network if self._built else None, self._preprocessing, asked.step)

    def predict(
        self,
        x: Any,
        *,
        probabilities: bool = False,
        keep: Sequence[str] | str | None = (),
        batch_size: int | None = None,
        intervals: Sequence[float] | float | None = None,
    ) -> Any:
        """One prediction for each row, in order: an array for an array, and a DataFrame for a DataFrame or a file.

        A model that was fitted on data from `nk.data` takes raw rows, and answers in the original units.
        Several inputs are given as a dict by name, or as a list. Several outputs come as a dict.
        For numbers, `intervals=[0.9]` adds columns such as price_low_90 and price_high_90, between which 90% of the
        actual values should lie. They need errors on held-out rows, which `report` and `nk.auto` measure.
        """
        keep = [keep] if isinstance(keep, str) else [] if keep is None else list(keep)
        x, batch = predictions.rows_of(x, self._preprocessing), BATCH_SIZE.check(batch_size, "predict")
        levels, known = conformal.checked_levels(intervals), self._preprocessing
        if levels and isinstance(known, SeriesPreprocessing) and known.horizon:
            x, misses = known.read(x), self._calibration.misses
            margins = forecast_intervals.margins_by_row(self._ready(x), known, x, levels, misses)
            deciding: Preprocessing | None = known.deciding(None, margins)
        else:
            deciding = self._deciding(levels)
        return predictions.predictions(self._ready(x), deciding, self.loss, x, batch, probabilities, keep)

    def forecast(
        self, x: Any, *, steps: int | None = None, future: Any = None, intervals: Sequence[float] | float | None = None
    ) -> Any:
        """A DataFrame of the steps after the end of each series, with their dates.

        Args:
            x: The series so far: a file, a DataFrame, or data from `nk.data.series`.
            steps: How far ahead. By default it is the number of future rows, or else one horizon.
            future: A table of the times to come and the inputs that are known for them. Rows at the end of `x` that
                have no target serve as well.
            intervals: `[0.8]` adds columns such as sales_low_80 and sales_high_80, between which 80% of the values
                should come to lie. They are fitted to the model's errors on its validation part.

        Example:
            model.forecast("sales.csv", intervals=[0.8, 0.95])
        """
        levels = conformal.checked_levels(intervals, "forecast")
        made = forecasting.forecast(self._ready, self._preprocessing, x, steps, future)
        return forecast_intervals.forecast_table(
            self._opened, made, levels, self._calibration.misses if levels else None
        )

    def backtest(
        self, data: Dataset, *, origins: int = 5, intervals: Sequence[float] | float | None = 0.8
    ) -> "Backtest":
        """Forecasts from several past times, and scores that beside the last value, the last season and smoothing.

        It scores only test rows that the model has not seen. If there are none, it holds the newest rows out and
        trains a copy of the model on the others, which takes as long as training did, or twice that.

        Args:
            data: From `nk.data.series`.
            origins: How many times to forecast from, in each series.
            intervals: The levels whose coverage is measured, or None.

        Returns:
            A result that prints, shows in a notebook, and has `scores`, `by_step` and `by_series` as DataFrames.

        Example:
            print(model.backtest(data, origins=5))
        """
        from netkiln.model.backtesting import backtest

        result = backtest(self, data, origins, conformal.checked_levels(intervals, "backtest"))
        for doubt in result.warnings:
            warn(doubt)
        return result

    def generate(self, prompt: str, *, length: int = 200, temperature: float = 0.8, seed: int | None = None) -> str:
        """The prompt and `length` more characters. At a `temperature` of 0 each is the likeliest."""
        return generation.generate(self._ready, self._preprocessing, self.loss, prompt, length, temperature, seed)

    def sample(self, count: int | None = None, *, codes: Any = None, seed: int | None = None) -> NDArray[Any]:
        """New rows from a VAE or a GAN: what its decoder or its generator makes of random codes.

        They have the shape and the scale of the arrays that the network has learned from.

        Args:
            count: How many to make. By default it is one.
            codes: Codes of your own, (rows, ...), in place of random ones.
            seed: Decides the random codes. None draws others each time.

        Example:
            pictures = vae.sample(16, seed=0)
        """
        return sampling.sample(self._opened, self._settings.step, count, codes, seed)

    def layer_output(self, layer: str | int, x: Any, *, batch_size: int | None = None) -> NDArray[Any]:
        """What a layer, given by its name or its index in `layers`, puts out for the rows `x`."""
        x, batch = predictions.rows_of(x, self._preprocessing), BATCH_SIZE.check(batch_size, "layer_output")
        state = self._ready(x)
        return predictions.outputs_for(state, self._preprocessing, x, batch, state.network.site(layer).name)

    def layer_states(self, layer: str | int, x: Any) -> dict[str, Any]:
        """What a recurrent layer holds after each step of the sequences `x`: by name, arrays (rows, time, ...)."""
        x = predictions.rows_of(x, self._preprocessing)
        return inside.layer_states(self._ready(x), self._preprocessing, x, layer)

    def quantiles(self, x: Any) -> dict[float, Any]:
        """For a model that ends with `nk.Quantiles`: an array (rows, outputs) for each level, in the targets' units.

        The levels rise, and 0.5 is the prediction itself.

        Args:
            x: Rows, as for `predict`.

        Example:
            >>> model = nk.Sequential([nk.Quantiles([nk.Dense(1)], levels=[0.1, 0.9])], input_shape=(3,))
            >>> list(model.quantiles(np.ones((2, 3))))
            [0.1, 0.5, 0.9]
        """
        x = predictions.rows_of(x, self._preprocessing)
        return quantiles_for(self._ready(x), self._preprocessing, x)

    def attention_maps(self, layer: str | int, x: Any) -> Any:
        """Where each head of an attention layer looks: (rows, heads, queries, keys), which sums to 1 over the keys.

        For sequences of unequal length it is a list, with an array for each row.

        Args:
            layer: The name of a MultiHeadAttention or a TransformerBlock, or its index in `layers`.
            x: Rows, as for `predict`.

        Example:
            >>> model = nk.Sequential([nk.MultiHeadAttention(2, 4)], input_shape=(5, 3))
            >>> model.attention_maps(0, np.ones((1, 5, 3))).shape
            (1, 2, 5, 5)
        """
        x = predictions.rows_of(x, self._preprocessing)
        return inside.attention_maps(self._ready(x), self._preprocessing, x, layer)

    def explain(
        self,
        x: Any,
        y: Any = None,
        *,
        part: str | None = None,
        target: Any = None,
        output: str | None = None,
        background: Any = None,
        layer: str | int | None = None,
    ) -> Any:
        """What the model relies on overall, or the reasons for single predictions. It prints, and draws in a notebook.

        Args:
            x: Data from `nk.data`, for what matters overall; or rows as `predict` takes them, for their reasons.
            y: The targets of the rows `x`. With them too, it explains what matters overall.
            part: The part of the data to measure on. By default the test part, if there is one.
            target: The class or the target column to explain. By default the positive one of two classes, the likeliest
                of more or of a picture, and the first of several numbers.
            output: The name of the output to explain, if there are several. By default the first.
            background: The data, or rows, whose average prediction a row's reasons start from. By default, stand-ins
                are made from what the model knows of its training rows.
            layer: The name or the index of the layer that Grad-CAM looks at. By default the last that suits.

        Returns:
            An `Explanation`, with `importance`, `effects` and `steps`; or `Reasons`, with `contributions`, `steps`,
            `words`, `saliency` and `grad_cam`.

        Example:
            model.explain(data).importance
            model.explain(data.test.raw[:1]).contributions
        """
        from netkiln.explanations.front import explain

        return explain(self._state, self._preprocessing, self.loss, x, y, part, target, output, background, layer)

    def check(self, data: Dataset, *, loss: GivenLoss = None) -> None:
        """Raises the error that `fit` would if the input shape, the last layer or the loss does not suit the data."""
        data = as_encoded_for(self._suited(data), None, self._preprocessing)
        network = self._built.network if self._built else self._plan.for_input(data.input_shape).build()
        examples = part_examples(data, "train", Recipient(network))
        examples.inputs.check_against(network)
        goals.choose_objectives(network, examples.targets, Settings(loss or self.loss), data.preprocessing)

    def evaluate(
        self,
        x: Any,
        y: Any = None,
        *,
        part: str | None = None,
        loss: GivenLoss = None,
        metrics: GivenMetrics = None,
        sample_weight: Any = None,
        batch_size: int | None = None,
        loss_weights: GivenWeights = None,
    ) -> dict[str, Any]:
        """The loss and the metrics.

        Data from `nk.data` is scored beside the naive baseline, on its test part unless `part` names another.
        The result is a dict. When it is printed, it also says which class precision, recall and F1 are of.
        """
        scores, doubts = self._evaluate(x, y, part, loss, metrics, sample_weight, batch_size, loss_weights)
        for doubt in doubts:
            warn(doubt)
        return scores

    def _evaluate(
        self,
        x: Any,
        y: Any = None,
        part: Any = None,
        loss: GivenLoss = None,
        metrics: Any = None,
        sample_weight: Any = None,
        batch_size: Any = None,
        loss_weights: Any = None,
    ) -> tuple[dict[str, Any], list[str]]:
        """The scores, and the doubts about them."""
        if PART.check(part, "evaluate") and not isinstance(x, Dataset):
            raise OptionError("Only data from nk.data has parts. Leave the option part out.")
        asked = self._settings.asking(loss=loss, metrics=metrics, loss_weights=loss_weights)
        feed, preprocessing, data = self._feed(x, y, sample_weight, asked, part or "test")
        scores = passes.Pass.scoring(self._state, feed, BATCH_SIZE.check(batch_size, "evaluate")).complete()
        objectives, deciding = feed.aim.objectives, self._deciding()
        scores |= thresholds.scores_at_threshold(self._state, feed, deciding) if deciding and objectives else {}
        scores |= baseline_scores(data, part or "test") if data and objectives else {}
        scope = goals.scope_of_all(feed.network, objectives)
        learned = [held_out.LEARNED] * self._kept.has_learned(feed.examples)
        return with_scope(scores, scope), class_doubts(feed.examples, objectives, preprocessing) + learned

    def report(self, data: Dataset, *, part: str = "test") -> "ModelReport":
        """How good the model is: scores with intervals beside two baselines, curves, the worst mistakes and leaks.

        For numbers, it also measures the errors on the validation part that `predict(intervals=...)` needs.

        Args:
            data: From `nk.data`. The baselines are fitted on it, without the test part.
            part: The rows to judge by: "test", "validation" or "train".

        Returns:
            A report that prints, shows in a notebook, has `scores` as a DataFrame, and has `save("report.html")`.

        Example:
            report = model.report(data)
        """
        from netkiln.evaluation.report import ModelReport
        from netkiln.model.judging import findings_of

        report = ModelReport(findings_of(self, data, part))
        for doubt in report.warnings:
            warn(doubt)
        return report

    def gradients(
        self,
        x: Any,
        y: Any = None,
        *,
        loss: GivenLoss = None,
        method: str = "bptt",
        truncate: int | None = None,
        update_every: int | None = None,
        sample_weight: Any = None,
        training: bool = True,
        loss_weights: GivenWeights = None,
        step: TrainingStep | None = None,
    ) -> tuple[float, list[NDArray[Any]]]:
        """The loss over all the rows as one batch, and its gradient for each trainable weight. It changes nothing.

        With `training`, dropout and batch normalisation act as they would in the next step of `fit`.
        """
        asked = self._settings.asking(loss=loss, metrics=(), loss_weights=loss_weights, step=step)
        feed = self._feed(x, y, sample_weight, asked, "train")[0]
        if online := sequences.sequence_method("gradients", feed, method, truncate, update_every, len(feed.examples)):
            return sequences.gradients(self._state, feed, online, bool(training))
        return passes.gradients(self._state, feed, bool(training))

    def gradient_by_lag(self, x: Any, y: Any = None) -> dict[str, NDArray[Any]]:
        """For each recurrent layer, the mean size of the last step's loss gradient at its input, 0, 1, 2... steps back.

        Of data from `nk.data` it takes the validation part.
        """
        feed = self._feed(x, y, None, self._settings.asking(metrics=()), "validation")[0]
        return lags.gradient_by_lag(self._state, feed.examples, feed.aim.objectives)

    def _feed(
        self, x: Any, y: Any, weights: Any, asked: Settings, part: str
    ) -> tuple[Feed, Preprocessing | None, Dataset | None]:
        """With the preprocessing of the rows, and the data as it is now encoded."""
        examples, preprocessing, data = examples_to_score(self._suited(x), y, weights, self._recipient(asked), part)
        if asked.metrics is None and preprocessing and preprocessing.task == "numbers":
            asked = dataclasses.replace(asked, metrics=("rmse", "mae", "r2"))
        state = self._state_for(examples.inputs.input_shape)
        feed = Feed(state, examples, goals.choose_objectives(state.network, examples.targets, asked, preprocessing))
        self._adopt(state)
        return feed, preprocessing, data

    def _ready(self, x: Any) -> State:
        return self._adopt(self._state_for(() if self._built else Inputs.of(x, None).input_shape))

    @showing_fit_options
    def fit(
        self, x: Any, y: Any = None, *, callbacks: Sequence[Callback] = (), progress: bool = True, **options: Any
    ) -> History:
        """Trains on arrays `x` and `y`, or on data from `nk.data`, and returns each epoch's scores.

        A loss, optimizer, batch size or metrics that are left out stay as they were; at first they are the loss
        that suits the last layer and the data, Adam, and 32. Ctrl-C stops it, and the model keeps what it learned.
        With several inputs or outputs, `x` and `y` are dicts by name, and so may be `loss`, `loss_weights`, `metrics`,
        `sample_weight` and `class_weight`. `optimizer` may be a dict by the names of layers.
        """
        given, callbacks = FitOptions.of("fit", options, ["callbacks", "progress"]), checked_callbacks(callbacks)
        self._warn_if_slow(stacklevel=3)
        session = self._begin(x, y, given)
        try:
            while session.warnings:  # those that are known before it runs
                warnings.warn(session.warnings.pop(), NetkilnWarning, stacklevel=3)
            with progress_of(session, x) if progress else contextlib.nullcontext([]) as shown:
                history = session.run([*callbacks, *shown])
        finally:
            self._end_training()
        for message in session.warnings:
            warnings.warn(message, NetkilnWarning, stacklevel=3)
        if is_forecast(x) and session.epochs and not self._settings.step:
            self._calibrate(x)  # so that its forecasts have intervals
        return history

    @functools.partial(advising, options_of=FitOptions)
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
        given = FitOptions.of("start", options, ["callbacks", "listener", "paused"])
        if listener and not callable(listener):
            raise CallError(f"start: listener must be a function of the run, but is {listener!r:.80}.")
        callbacks, paused = checked_callbacks(callbacks), bool(paused)  # or they would fail on the other thread
        self._warn_if_slow(stacklevel=3)
        return Run(self._begin(x, y, given), callbacks, listener, self._end_training, paused)

    def _begin(self, x: Any, y: Any, options: FitOptions) -> Session:
        """Checks everything before it changes anything, and returns with the training lock held."""
        self._claim("start another fit")
        try:
            x, recipient = self._suited(x), self._recipient(self._settings)
            prepared = prepare(x, y, options, self._settings, recipient, self._seed, self._state_for, self._place)
            self._adopt(prepared.state).sharing.begin_training()
            with prepared.state.locked():
                forgotten = forget_hit_rates(self.history, self._preprocessing, prepared.preprocessing)
                self._settings, self._preprocessing = prepared.settings, prepared.preprocessing
            self.stop_training = False
            session = Session(self, prepared)
            if session.epochs:
                self._note_seen(seen_steps.after_fit(self._kept.seen, prepared.preprocessing, prepared.data))
            session.warnings += forgotten + self._calibration.warnings_of_fit(session.validation_feed, session.epochs)
            return session
        except BaseException:
            self._end_training()
            raise

    def _end_training(self) -> None:
        if self._built:
            self._built.sharing.is_training = False
        self._training.release()

    def stream(
        self,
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
        self._warn_if_slow(stacklevel=3)
        return Stream(self, options)

    def hints(self, x: Any, y: Any = None) -> list[str]:
        """What seems to have gone wrong in training on this data, in plain words. It never looks at the test part."""
        from netkiln.training.watching.hints import present_hints

        return present_hints(self, x, y)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(x.name for x in each) for each in (self._network.inputs, self._network.outputs))
        return f"<Model from {inputs} to {outputs}, with {len(self.layers):,} layers, on {self.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """For `copy.deepcopy` and for sending to another process: a model travels as its file."""
        from netkiln.model.loading import _from_bytes

        with tempfile.TemporaryDirectory() as folder:
            self.save(path := pathlib.Path(folder, "model.h5"))
            return _from_bytes, (path.read_bytes(), self.device)

    if not TYPE_CHECKING:  # or a type checker would let every misspelling pass

        def __getattr__(self, name: str) -> Any:
            raise no_attribute(type(self).__name__, name, (x for x in dir(type(self)) if not x.startswith("_")))
