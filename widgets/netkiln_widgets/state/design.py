"""The network without its numbers."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import netkiln as nk
from netkiln.data import Dataset
from netkiln.errors import NetkilnError
from netkiln.layers import Layer
from netkiln.layers.pretrained import suited
from netkiln.layers.wiring import Wiring
from netkiln.model.loading import model_of
from netkiln.network.architecture import Architecture, InputSpec
from netkiln.network.outline import Outline
from netkiln.network.ports import InputShape, numbered
from netkiln.recipes.templates import Template
from netkiln.training.optimizers import ByLayer
from netkiln.training.settings import Settings
from netkiln_widgets.sources.named import NamedArrays, PortNames
from netkiln_widgets.state.nesting import Tree, graph_outlines, outlines_of

_EMPTY = Architecture((), (), "float32")


@dataclass(frozen=True, eq=False)
class Design:
    """Its layers belong to no model. A stack has inputs only if it came with them, and otherwise takes the data's."""

    architecture: Architecture = _EMPTY
    template: Template | None = None  # that the settings came from, and the layers unless they are edited
    edited: bool = False  # the layers are the user's own, so new data does not replace them
    ends_in_output: bool = True  # the last layer was meant as the output, and a fix may replace it
    # The options of `fit` that only Python can set: a step, and losses, weights or optimizers by name.
    in_code: Mapping[str, Any] = field(default_factory=dict)
    wired_here: bool = False  # a graph that was made or changed on the screen, whose inputs follow the data

    @classmethod
    def of(cls, model: nk.Model) -> Self:
        settings = model._settings
        named = {name: getattr(settings, name) for name in ("loss", "metrics", "loss_weights")}
        in_code: dict[str, Any] = {name: each for name, each in named.items() if isinstance(each, Mapping)}
        in_code |= {"step": settings.step} if settings.step else {}
        if isinstance(settings.optimizer, ByLayer):
            in_code["optimizer"] = copied(settings.optimizer)
        return cls(model._architecture, edited=True, in_code=in_code).with_layers(model.layers)

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.architecture.layers

    @property
    def step(self) -> nk.TrainingStep | None:
        return self.in_code.get("step")

    @property
    def is_graph(self) -> bool:
        """Whether a list of its layers does not say how they are connected."""
        return self.architecture.wiring is not None or bool(self.architecture.shared)

    @cached_property
    def ports(self) -> PortNames | None:
        """Of a graph, which can be given arrays by these names."""
        if not self.is_graph:
            return None
        (network, fault), wiring = self.for_input(()).built_as_far_as_possible(), self.architecture.whole_wiring
        inputs, outputs = (tuple(each.name for each in ports) for ports in (network.inputs, network.outputs))
        if fault:
            outputs = wiring.names or tuple(numbered("output", i) for i in range(len(wiring.outputs)))
        return PortNames(inputs, outputs, not (self.step or (not fault and network.adds_losses)))

    def outlines(self, shape: InputShape | None) -> list[Outline]:
        """Of each layer. `shape` is that of a stack's input."""
        return graph_outlines(self.for_input(())) if self.is_graph else outlines_of(self.layers, shape)

    @property
    def several_ports(self) -> PortNames | None:
        """Those of a graph that no dataset can feed."""
        ports = self.ports
        return ports if ports and not self.step and len(ports.inputs) + len(ports.outputs) > 2 else None

    def with_layers(self, layers: Sequence[Layer], **changes: Any) -> Self:
        unbuilt = tuple(each.replace() for each in layers)
        return replace(self, architecture=replace(self.architecture, layers=unbuilt), **changes)

    def with_tree(self, tree: Tree) -> Self:
        """A graph that has become a plain chain is a stack again."""
        is_output = bool(layers := tree.made()[0]) and tree.nodes[-1] is tree.output
        new = self.with_layers(layers, edited=True, ends_in_output=is_output)
        if (links := tree.links) is None:
            return new
        wiring, inputs = links.wiring(), tuple(each.port for each in links.inputs)
        usual = "input" if self.is_graph else links.first_names.get(links.inputs[0])
        is_chain = replace(wiring, shared=()) == Wiring.chain(len(layers)) and inputs[0].name == usual
        plan = replace(new.architecture, inputs=inputs, wiring=wiring, shared=())
        if is_chain:
            plan = replace(
                plan, inputs=inputs if self.is_graph else self.architecture.inputs, wiring=None, shared=wiring.shared
            )
        # What Python has set by an output's name follows that output.
        names = {was: x.port.name if x in links.outputs else "" for x, was in links.first_names.items() if x.sources}
        in_code = dict(self.in_code)
        for option in in_code.keys() & {"loss", "metrics", "loss_weights"} if not self.step else ():
            kept = {name: each for was, each in in_code.pop(option).items() if (name := names.get(was, was))}
            in_code |= {option: kept} if kept and wiring.names else {}
        return replace(new, architecture=plan, in_code=in_code, wired_here=True)

    def following(self, rows: Dataset | NamedArrays | None) -> Self:
        """With inputs of the data's shapes, if it was wired here. An axis of any length stays so."""
        inputs = self.architecture.inputs
        if not (self.wired_here and self.is_graph) or self.step or rows is None:
            return self
        if isinstance(rows, Dataset):
            shapes = [(self.suited_to(rows)[1] or rows).input_shape] if len(inputs) == 1 else [x.shape for x in inputs]
        else:
            found = [rows.train.x[x.name].shape[1:] or (1,) if x.name in rows.train.x else x.shape for x in inputs]
            shapes = [
                (x.shape[0] and y[0], *y[1:]) if len(x.shape) == len(y) else y
                for x, y in zip(inputs, found, strict=True)
            ]
        new = tuple(each._replace(shape=tuple(shape)) for each, shape in zip(inputs, shapes, strict=True))
        return self if new == inputs else replace(self, architecture=replace(self.architecture, inputs=new))

    def suited_to(self, data: Dataset | None) -> tuple[Self, Dataset | None]:
        """With the data as its layers take it. A pretrained base may refuse it."""
        if data is None or self.step:
            return self, data
        if (last := vars(self).get("_suited")) is None or last[0] is not data:
            last = vars(self)["_suited"] = data, *suited(self.layers, data)
        return self if last[1] == self.layers else self.with_layers(last[1]), last[2]

    def input_shape(self, data: Dataset | None) -> InputShape | None:
        """A stack follows the data, unless a step of its own makes its inputs."""
        own = self.architecture.inputs[0].shape if self.architecture.inputs else None
        with contextlib.suppress(NetkilnError):  # which `Setup.built` reports
            data = self.suited_to(data)[1]
        return own if self.is_graph or data is None or (own and self.step) else data.input_shape

    def for_input(self, shape: InputShape) -> Architecture:
        """With layers of its own."""
        architecture = self.with_layers(self.layers).architecture
        if self.is_graph:
            return architecture
        own = architecture.inputs[:1]
        is_whole = bool(own and own[0].is_whole and len(own[0].shape) == len(shape))
        return replace(architecture, inputs=(InputSpec(tuple(shape), is_whole=is_whole),))

    def new_model(self, shape: InputShape, device: str, seed: int, dtype: str) -> nk.Model:
        model = model_of(replace(self.for_input(shape), dtype=dtype), device, seed)
        model._settings = Settings(**self.in_code)  # so that it is scored and plotted as it will be trained
        return model


def copied(optimizer: Any) -> Any:
    """One optimizer, or one for each of some layers."""
    if isinstance(optimizer, ByLayer):
        return ByLayer({name: each.replace() for name, each in optimizer.items()})
    return optimizer.replace()
