"""`Architecture`: a model without its numbers, as layers and as the plain data that files and sweeps hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from netkiln.errors import OptionError
from netkiln.layers.base import LAYERS, Layer, checked_layers
from netkiln.layers.submodel import Submodel
from netkiln.layers.wiring import SitePath, Wiring
from netkiln.network.building import LengthsDiffer
from netkiln.network.network import Network
from netkiln.network.ports import InputShape, Port, checked_shape, label, numbered, open_shape, time_axis
from netkiln.network.ties import Tie
from netkiln.options import Option, from_config

DTYPE = Option("dtype", "choice", choices=("float32", "float64"))
_NAME = Option("name", "text")


class InputSpec(NamedTuple):
    shape: InputShape
    name: str = "input"
    is_whole: bool = False  # it holds int32, and not the model's floats


@dataclass(frozen=True)
class Architecture:
    inputs: tuple[InputSpec, ...]  # none while a chain waits for its first data
    layers: tuple[Layer, ...]
    dtype: str
    wiring: Wiring | None = None  # None for a chain
    shared: tuple[tuple[SitePath, SitePath], ...] = ()  # as a wiring's, for a chain

    @classmethod
    def of(cls, network: Network) -> Self:
        inputs = tuple(InputSpec(open_shape(x.shape), x.name, x.dtype == "int32") for x in network.inputs)
        repeats = (
            (site, site.repeats) for site in network.sites if site.repeats and not (site.parent and site.parent.repeats)
        )
        shared = tuple(dict.fromkeys((site.path, first.path) for site, first in repeats if site.path != first.path))
        if network.is_chain:
            return cls(inputs, tuple(network.layers), network.dtype, None, shared)
        return cls(inputs, tuple(network.layers), network.dtype, replace(network.wiring, shared=shared))

    def for_input(self, shape: InputShape) -> Self:
        return self if self.inputs else replace(self, inputs=(InputSpec(checked_shape(shape)),))

    def build(self, tie: Tie | None = None) -> Network:
        network, fault = self.built_as_far_as_possible(tie)
        if fault:
            raise fault
        return network

    def built_as_far_as_possible(self, tie: Tie | None = None) -> tuple[Network, Exception | None]:
        """Sequences from different inputs may differ in length, unless a layer needs them step by step."""
        times = {i: time_axis(n) for n, i in enumerate(i for i, x in enumerate(self.inputs) if x.shape[0] is None)}
        while True:
            ports = [
                Port(
                    name,
                    tuple(times[i] if dim is None else dim for dim in shape),
                    "int32" if is_whole else self.dtype,
                    numbered("x", i),
                    label("x", name, len(self.inputs)),
                )
                for i, (shape, name, is_whole) in enumerate(self.inputs)
            ]
            network = Network(ports, self.dtype, tie)
            try:
                if self.wiring is not None:
                    return network.connect(self.layers, self.wiring), None
                network.builder.tie_up(self.whole_wiring, None)
                return network.extend(self.layers), None
            except LengthsDiffer as found:
                times = {i: found.times[0] if each in found.times else each for i, each in times.items()}
            except Exception as fault:  # a user's own layer may raise anything
                return network, fault

    @property
    def whole_wiring(self) -> Wiring:
        return self.wiring or replace(Wiring.chain(len(self.layers)), shared=self.shared)

    def as_layer(self, name: str | None, tie: Tie) -> Submodel:
        layer = Submodel(self.layers, wiring=self.whole_wiring, name=name)
        vars(layer)["_tie"] = tie
        return layer

    @property
    def is_plain_chain(self) -> bool:
        """Whether an input shape and a list of layers say it all."""
        plain_input = not self.inputs or self.inputs[0] == InputSpec(self.inputs[0].shape)
        return self.wiring is None and not self.shared and plain_input

    def to_config(self) -> dict[str, Any]:
        config = {"dtype": self.dtype, "layers": [layer.to_config() for layer in self.layers]}
        if self.is_plain_chain:
            return {"input_shape": self.inputs[0].shape if self.inputs else None, **config}
        inputs = [
            {"name": x.name, "shape": x.shape, "dtype": "int32" if x.is_whole else self.dtype} for x in self.inputs
        ]
        return {"inputs": inputs, **config, "chain": self.wiring is None, "wiring": self.whole_wiring.to_config()}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        layers = tuple(checked_layers([from_config(each, LAYERS) for each in config["layers"]]))
        dtype = str(DTYPE.normal_form(config["dtype"]))
        if "inputs" not in config:
            shape = config["input_shape"]
            return cls(() if shape is None else (InputSpec(checked_shape(shape)),), layers, dtype)
        inputs = tuple(
            InputSpec(
                checked_shape(each["shape"]), str(_NAME.check(each["name"], "An input")), each["dtype"] == "int32"
            )
            for each in config["inputs"]
        )
        wiring = Wiring.of(config["wiring"])
        check_names("inputs", [each.name for each in inputs])
        check_names("outputs", wiring.names or ())
        wiring.check([each.name or type(each).__name__ for each in layers], len(inputs))
        return (
            cls(inputs, layers, dtype, None, wiring.shared) if config["chain"] else cls(inputs, layers, dtype, wiring)
        )


def check_names(kind: str, names: Sequence[Any]) -> None:
    for i, name in enumerate(names):
        if not isinstance(name, str) or not name:
            raise OptionError(f"The names of a model's {kind} are text, unlike {name!r:.80}.")
        if name in names[:i]:
            raise OptionError(f"Two {kind} are named {name!r}. Rename one.")
