"""`Model`: what it holds, and how it is built and placed. The modules beside this one have its other methods."""

import contextlib
import dataclasses
import functools
import pathlib
import secrets
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

from netkiln.arguments import advising
from netkiln.data import Dataset, Preprocessing
from netkiln.devices import choose, forks
from netkiln.errors import OptionError, StateError, warn
from netkiln.evaluation import conformal, held_out, seen_steps, thresholds
from netkiln.graph import Tensor
from netkiln.graph.primitives import dtype_name
from netkiln.keras_hints import check_assignment, no_attribute
from netkiln.layers import Layer
from netkiln.layers.context import entries
from netkiln.layers.pretrained import suited
from netkiln.layers.submodel import Submodel
from netkiln.layers.window_scaling import with_window_scaling
from netkiln.model import fitting, inspecting, judging, predicting, weights
from netkiln.model.placement import Placement
from netkiln.network.architecture import DTYPE, Architecture
from netkiln.network.fingerprint import fingerprint
from netkiln.network.first_values import SEED
from netkiln.network.network import Network
from netkiln.network.nodes import Symbolic, architecture_of
from netkiln.network.ports import InputShape, Port, open_shape
from netkiln.network.ties import Tie
from netkiln.options import Option
from netkiln.running.inputs import Inputs, by_position
from netkiln.running.state import State
from netkiln.training.examples import Recipient, as_encoded_for
from netkiln.training.loop import History
from netkiln.training.settings import Settings

_NAME = Option("name", "text", optional=True)


def _shapes(ports: Sequence[Port]) -> Any:
    shapes = {each.name: open_shape(each.shape) for each in ports}
    return shapes if len(ports) > 1 else shapes[ports[0].name]


def checked_dtype(dtype: Any, owner: str) -> str:
    return DTYPE.check(dtype if isinstance(dtype, str | None) else dtype_name(dtype), owner)


@advising
class Model:
    """A network whose layers are connected in any way, from one or more inputs to one or more outputs.

    Call layers on an `nk.Input`, and on what they give, and then name the two ends. For a plain stack of layers,
    `nk.Sequential` is simpler. A layer that is called twice shares its weights, within a model and among models. A
    model can itself be called, as a layer of another.

    Args:
        inputs: An `nk.Input`, or a list or a dict of them.
        outputs: What a layer gave, or a list or a dict of that. The keys of a dict are the outputs' names.
        device: Where it computes: a name from `nk.devices()`, such as `"cpu"`. `"auto"` chooses one that suits it.
        seed: Decides the first weights, the order of the rows and dropout. None draws one, which `model.seed` shows.
        dtype: `"float32"`, or `"float64"` for more digits, as in a check of gradients.
        name: What the model is called where it is a layer of another.

    Attributes:
        history: A dict with a list for each score, such as `"loss"` and `"val_loss"`. It has one value for each epoch
            of every `fit` so far, and is saved with the model.
        notes: A dict for your own text and numbers, which is saved with the model as JSON. The screen adds
            `"netkiln_data"`: the name of the data and how it was read and split, but not its path.
        stop_training: A callback sets it to True to end the fit.
        name: The name that it was given, or None.

    Example:
        >>> table, series = nk.Input((7,), name="table"), nk.Input((None, 3), name="series")
        >>> h = nk.Concatenate()([nk.Dense(16, activation="relu")(table), nk.LSTM(16)(series)])
        >>> model = nk.Model([table, series], nk.Dense(1)(h), seed=0)
        >>> model.predict({"table": np.ones((2, 7)), "series": np.ones((2, 5, 3))}).shape
        (2, 1)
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
        self._placement = Placement(device)
        self._built: State | None = None
        self._settings = Settings()
        self._preprocessing: Preprocessing | None = None
        self._kept = held_out.Calibration()
        self._training = forks.Claim()
        self._closed = False
        self.history: History = {}
        self.notes: dict[str, Any] = {}
        self.stop_training = False
        if plan.inputs:
            self._adopt(self._state_for(()), is_used=False)

    if not TYPE_CHECKING:  # or a type checker would let every misspelling pass

        def __setattr__(self, name: str, value: Any) -> None:
            check_assignment(self, name, ("history", "notes", "stop_training", "trainable", "decision_threshold"))
            super().__setattr__(name, value)

    # The methods are written in a module for each job.
    fit = fitting.fit
    start = fitting.start
    stream = fitting.stream
    check = fitting.check

    predict = predicting.predict
    forecast = predicting.forecast
    quantiles = predicting.quantiles
    generate = predicting.generate
    sample = predicting.sample

    evaluate = judging.evaluate
    _evaluate = judging._evaluate
    report = judging.report
    backtest = judging.backtest
    hints = judging.hints
    _feed = judging._feed

    summary = inspecting.summary
    diagram = inspecting.diagram
    explain = inspecting.explain
    layer_output = inspecting.layer_output
    layer_states = inspecting.layer_states
    attention_maps = inspecting.attention_maps
    gradients = inspecting.gradients
    gradient_by_lag = inspecting.gradient_by_lag

    get_weights = weights.get_weights
    named_weights = weights.named_weights
    set_weights = weights.set_weights
    inherit = weights.inherit
    save = weights.save
    export = weights.export
    _contents = weights._contents

    @advising
    def __call__(self, x: Any) -> Any:
        """Connects the model to values in a graph, as a layer that shares this model's weights.

        Args:
            x: An `nk.Input` or what a layer gave. For several inputs, a list of those or a dict by the inputs' names.

        Returns:
            The model's outputs in that graph, to pass to further layers. To get numbers, use `predict`.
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
        """The layers, in the order of their first calls.

        A model inside this one counts as one layer.
        """
        return tuple(self._built.network.layers) if self._built else self._plan.layers

    @property
    def trainable(self) -> bool:
        """Whether any layer learns.

        `model.trainable = False` freezes every layer, also in the models that share it, and True unfreezes them.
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
        """The shape of one row of input, or a dict of shapes by name if there are several inputs.

        It is None while a `Sequential` without an `input_shape` has seen no data.
        """
        return self._built and _shapes(self._built.network.inputs)

    @property
    def output_shape(self) -> Any:
        """The shape of one row of output, or a dict of shapes by name if there are several outputs."""
        return self._built and _shapes(self._built.network.outputs)

    @property
    def fingerprint(self) -> str:
        """Twelve hexadecimal digits that identify the architecture.

        Models share a fingerprint if they have the same input shapes and the same layers, with the same options and
        connections. Weights, layer names, freezing, initializers, regularizers, layers that are switched off, the dtype
        and all training settings do not count. It stays the same from version to version.
        """
        return fingerprint(self._network)

    @property
    def device(self) -> str:
        """The name of the device that the model is on, such as `"cpu"`. `model.to` changes it."""
        return self._placement.device.name

    @property
    def device_reason(self) -> str:
        """A sentence that says why the model is on its device.

        `"auto"` chooses when the model gets its weights, and again at each `fit`.
        """
        return self._placement.reason

    @property
    def _device_for_copies(self) -> str:
        return "auto" if self._placement.is_auto and not self._built else self.device

    @property
    def dtype(self) -> str:
        """The type of its numbers: `"float32"` or `"float64"`."""
        return self._plan.dtype

    @property
    def seed(self) -> int:
        """The seed of its first weights, shuffles and dropout: the one that you gave, or the one that it drew."""
        return self._seed

    @property
    def preprocessing(self) -> Preprocessing | None:
        """How it scales and encodes raw rows, or None if it was fitted on plain arrays.

        A model takes it from the first dataset from `nk.data` that it is fitted on, and encodes all later data with it.
        """
        return self._preprocessing

    @property
    def loss(self) -> Any:
        """The name of the loss that it was last trained with, or a dict of names by output. None before that."""
        return self._settings.loss

    @property
    def optimizer(self) -> Any:
        """The optimizer that it was last trained with, or None before that.

        Setting its `learning_rate` to a number takes effect at once, even during a run. Other changes take effect from
        the next epoch.
        """
        return self._settings.optimizer

    @property
    def batch_size(self) -> int | None:
        """The batch size that it was last trained with, or None before that."""
        return self._settings.batch_size

    @property
    def decision_threshold(self) -> float | None:
        """For two classes, the probability from which the model answers with the positive one.

        With None, it answers with the likelier class. Set it to a number such as 0.2 or a report's `best_threshold`,
        and `predict`, `evaluate` and `report` follow it. It is saved with the model, and dropped when the weights
        change.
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

    def _repr_svg_(self) -> str:
        return self.diagram()._repr_svg_()

    def to(self, device: str) -> Self:
        """Moves the weights and the optimizer's state to another device.

        It also opens a model that was closed.

        Args:
            device: `"auto"`, or a name that `nk.devices()` lists as available.

        Returns:
            The model itself.

        Example:
            >>> model = nk.Sequential([nk.Dense(1)], input_shape=(3,))
            >>> model.to("numpy").device
            'numpy'
        """
        with self._claimed("move it"):
            chosen = Placement(device, self._built.network if self._built else None, self.batch_size)
            if self._built and chosen.device is not self._built.device:
                self._built.move(chosen.device)
            self._placement, self._closed = chosen, False
        return self

    def close(self) -> None:
        """Frees the device's memory and the compiled programs.

        The weights wait in main memory, so the model can still be saved, and `model.to` opens it again.

        Example:
            >>> model = nk.Sequential([nk.Dense(1)], input_shape=(3,))
            >>> model.close()
            >>> model.to("auto").predict(np.ones((2, 3))).shape
            (2, 1)
        """
        with self._claimed("close it"):
            if self._built:
                self._built.move(choose("numpy"))
            self._closed = True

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
        return State(network, self._placement.device_for(network, self.batch_size), self._seed)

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

    def _ready(self, x: Any) -> State:
        return self._adopt(self._state_for(() if self._built else Inputs.of(x, None).input_shape))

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
