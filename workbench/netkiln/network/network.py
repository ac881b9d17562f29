"""`Network`: layers that are built for their inputs and connected, ready to be traced."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from netkiln.errors import OptionError, ShapeError, unknown
from netkiln.graph import Tensor
from netkiln.graph.primitives import stored, total
from netkiln.graph.sizes import TIME, Dim, Shape, evaluate, product
from netkiln.graph.tensor import in_order
from netkiln.layers.activations import ACTIVATIONS
from netkiln.layers.base import Layer
from netkiln.layers.context import Context, entries
from netkiln.layers.positions import PositionEncoding
from netkiln.layers.quantiles import Quantiles
from netkiln.layers.submodel import run
from netkiln.layers.wiring import Wiring
from netkiln.network.building import Builder
from netkiln.network.ports import InputShape, Port, label, numbered, open_shape
from netkiln.network.sites import Site, Weight, spaced
from netkiln.network.ties import Tie
from netkiln.options import options_of

Sizes = Mapping[str, int]  # the length of each axis of any length


class WeightHolder(Protocol):
    def weights(self) -> list[NDArray[Any]]: ...


class Network:
    """It holds no numbers, so a size that cannot fit costs nothing yet. `extend` makes a chain, and `connect` a graph.

    `inputs` are its ports, or the shape of its only one.
    """

    def __init__(self, inputs: InputShape | list[Port], dtype: str, tie: Tie | None = None) -> None:
        if not isinstance(inputs, list):
            inputs = [Port("input", tuple(TIME if dim is None else dim for dim in inputs), dtype, "x", "x")]
        self.inputs, self.dtype, self.tie = inputs, dtype, tie or Tie()
        self.outputs = [Port("output", inputs[0].shape, dtype, "y", "y")]
        self.is_chain, self.wiring = True, Wiring.chain(0)
        self.layers: list[Layer] = []
        self.calls: list[Layer] = []  # a copy of the layer for each of the wiring's calls
        self.sites: list[Site] = []  # of inner layers too
        self.weights: list[Weight] = []
        self.size = 0
        self.checks: list[tuple[Tensor, Tensor, str]] = []  # what layers require of the inputs' arrays
        self.holder: WeightHolder | None = None  # of its model's numbers
        self.builder = Builder(self)
        self.slot_size = 0  # of each of the optimizer's arrays
        self._slot_starts: dict[Weight, int] = {}
        self._last = inputs[0].whole()
        self._row_numbers: tuple[int, Dim] = -1, 0  # with how many sites it was counted, and the count

    def extend(self, layers: Sequence[Layer]) -> Self:
        built, self._last = self.builder.chain(layers, self._last, None, self.builder.source)
        self.calls = self.layers = [*self.layers, *built]
        self.wiring = Wiring.chain(len(self.layers))
        activation = self.builder.activation(self.wiring, self.calls, self.wiring.outputs[0])
        self.outputs = [replace(self.outputs[0], shape=self._last.shape[1:], activation=activation)]
        if self.builder.needs_survey:
            self._survey()
        return self

    def connect(self, layers: Sequence[Layer], wiring: Wiring) -> Self:
        self.is_chain, self.wiring = False, wiring
        named = [(each.name, f"the input {each.name}") for each in self.inputs]
        graph = self.builder.graph(layers, wiring, [each.whole() for each in self.inputs], named, None)
        self.layers, self.calls, names = (
            list(graph.layers),
            graph.calls,
            wiring.names or self._output_names(graph.calls),
        )
        self.outputs = [
            Port(name, output.shape[1:], self.dtype, numbered("y", i), label("y", name, len(names)), activation)
            for i, (name, output, activation) in enumerate(zip(names, graph.outputs, graph.activations, strict=True))
        ]
        self._survey()
        return self

    def _output_names(self, calls: Sequence[Layer]) -> list[str]:
        """Each after the layer that gives it."""
        makers, names = [each.name for each in self.inputs] + [each._built.name for each in calls], list[str]()
        for value, key in self.wiring.outputs:
            name = makers[value] if key is None else key if isinstance(key, str) else f"{makers[value]}_{key + 1}"
            while name in names:
                name += "_"
            names.append(name)
        return names

    def _survey(self) -> None:
        """Finds what the layers need to know of the inputs before a program runs."""
        outputs, context = self._traced_in_training()
        self.checks, arrays = context.checks, {each.array for each in self.inputs}
        self.outputs = [replace(port, mask=context.masks.get(x)) for port, x in zip(self.outputs, outputs, strict=True)]
        if context.spans:  # the ids can be counted beforehand only where they are an input itself
            given, spans = context.spans
            at = next((i for i, each in enumerate(self.inputs) if each.whole() is given), None)
            self.inputs[at or 0] = replace(
                self.inputs[at or 0], spans=replace(spans, starts=()) if at is None else spans
            )
        masks = [(each.mask, "A mask comes from the data") for each in self.outputs if each.mask is not None]
        for values, wanted in [*(each[1:] for each in self.checks), *masks]:
            if any(each.op == "stored" and each.setting.array not in arrays for each in in_order([values])):
                raise ShapeError(f"{wanted}, so it cannot come after a layer with weights or with dropout.")

    def _traced_in_training(self) -> tuple[list[Tensor], Context]:
        context = Context(training=True, key=stored("key", (), "int32"))
        return self.trace([each.whole() for each in self.inputs], context), context

    def trace(self, inputs: Sequence[Tensor], context: Context) -> list[Tensor]:
        """The outputs for a batch."""
        context.dtype = self.dtype
        return run(self.wiring, self.calls, inputs, context)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        """`trace`, for one input and one output."""
        (output,) = self.trace([x], context)
        return output

    @property
    def has_one_way(self) -> bool:
        """Whether it has one input and one output. The next four properties describe the first of each."""
        return len(self.inputs) == len(self.outputs) == 1

    @property
    def input_shape(self) -> InputShape:
        return open_shape(self.inputs[0].shape)

    @property
    def row_shape(self) -> Shape:
        return self.inputs[0].shape

    @property
    def output_shape(self) -> Shape:
        return self.outputs[0].shape

    @property
    def activation(self) -> str:
        return self.outputs[0].activation

    def require_one_way(self, what: str) -> None:
        if not self.has_one_way:
            inputs, outputs = (", ".join(each.name for each in ports) for ports in (self.inputs, self.outputs))
            raise OptionError(
                f"{what} needs a model with one input and one output, but this one takes {inputs} and gives {outputs}."
            )

    @functools.cached_property
    def adds_losses(self) -> bool:
        return bool(self._traced_in_training()[1].losses)

    @functools.cached_property
    def gives_quantiles(self) -> list[bool]:
        """For each output."""
        if not any(isinstance(site.layer, Quantiles) for site in self.sites):
            return [False] * len(self.outputs)
        outputs, context = self._traced_in_training()
        found = [each in context.quantiles for each in outputs]
        if context.quantiles and not any(found):
            raise ShapeError("A layer after Quantiles changes its output, which loses them. Move that layer inside it.")
        return found

    def check_lengths(self, sizes: Sizes) -> None:
        """Refuses sequences so short that some layer would have no output, or longer than its learned positions."""
        for site in self.sites if any(None in open_shape(each.shape) for each in self.inputs) else ():
            if any(evaluate(dim, sizes) < 1 for each in entries(site.outputs) for dim in each.shape[1:]):
                lengths = " and ".join(map(str, sizes.values()))
                raise ShapeError(
                    f"Sequences of {lengths} steps are too short for {site.title}: nothing is left of them."
                )
            if isinstance(site.layer, PositionEncoding) and site.layer.enabled:
                site.layer._check_length(evaluate(site.inputs[0].shape[1], sizes))

    @property
    def version(self) -> Hashable:
        """All that can change once it is built: which layers are frozen, and what each activation's name stands for."""
        return (*[site.layer.trainable for site in self.sites], *[ACTIVATIONS[name] for name in self._activations])

    @functools.cached_property
    def _activations(self) -> list[str]:
        """The user's own, since the name of a built-in one keeps its meaning."""
        options = ((site.layer, each) for site in self.sites for each in options_of(type(site.layer)))
        names = {getattr(layer, each.name) for layer, each in options if each.choices is ACTIVATIONS}
        return sorted(name for name in names - {None} if ACTIVATIONS.is_own(name))

    def row_numbers(self, sizes: Sizes) -> int:
        """How many numbers one row makes on its way through the layers."""
        if self._row_numbers[0] != len(self.sites):  # a prediction of one picture would feel the counting
            shapes = [*(each.shape for each in self.inputs), *(site.output_shape or () for site in self.sites)]
            self._row_numbers = len(self.sites), sum(product(shape) for shape in shapes)
        return evaluate(self._row_numbers[1], sizes)

    def trainable(self) -> list[Weight]:
        return [each for each in self.weights if each.trainable]

    def penalty(self, weights: Sequence[Weight] | None = None) -> Tensor | None:
        """Of these trainable weights, or of all."""
        weights = self.trainable() if weights is None else weights
        terms = [each.regularizer.penalty(each.tensor) for each in weights if each.regularizer]
        return total(terms) if terms else None

    def slot_starts(self, more: Sequence[Weight] = ()) -> Mapping[Weight, int]:
        """Where the optimizer's arrays hold each weight's state. One gets its place when it is first trainable."""
        for weight in (each for each in (*more, *self.trainable()) if each not in self._slot_starts):
            self._slot_starts[weight], self.slot_size = self.slot_size, self.slot_size + spaced(weight.size)
        return self._slot_starts

    def site(self, layer: str | int) -> Site:
        """By a layer's name, or its index in `layers`."""
        named = {site.name: site for site in self.sites}
        if isinstance(layer, int | np.integer) and -len(self.layers) <= layer < len(self.layers):
            return self.layers[layer]._built
        if not isinstance(layer, str) or layer not in named:
            raise OptionError(unknown("layer", layer, named))
        return named[layer]

    def take_over(self, holder: WeightHolder) -> None:
        """Makes this the network of a model, whose numbers `holder` has."""
        self.holder = holder
        for site in self.sites:
            vars(site.given)["_in_use"] = True
            site.tie.layers |= {site.layer, *[site.given] * (vars(site.given).get("_tie") is site.tie)}
            site.given, site.origin = site.layer, None  # lets go of the model that it may have come from
