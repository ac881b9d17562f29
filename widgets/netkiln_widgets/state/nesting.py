"""The layers inside blocks, and a tree of them that can be edited."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from netkiln.diagram.scene import is_frozen as is_frozen
from netkiln.layers import Layer
from netkiln.layers.paths import Address as Address
from netkiln.layers.paths import PathKey as PathKey
from netkiln.layers.paths import Place as Place
from netkiln.layers.paths import every_path
from netkiln.layers.pretrained import Pretrained
from netkiln.layers.recurrent import Bidirectional
from netkiln.layers.submodel import Submodel
from netkiln.network.architecture import Architecture
from netkiln.network.outline import Outline, outline, outline_calls
from netkiln.network.ports import InputShape
from netkiln.options import options_of
from netkiln_widgets.state.links import Links

Origins = Mapping[Place, str]  # for a layer that comes from a trained network, its name there


def paths_of(layer: Layer) -> dict[PathKey, Sequence[Layer]]:
    """In the order of `Outline.inner`. Empty for a layer that is not a block, and for an inner model."""
    return {} if isinstance(layer, Submodel) else every_path(layer)


def layers_at(layers: Sequence[Layer], address: Address) -> list[Layer]:
    for index, key in address:
        layers = paths_of(layers[index])[key]
    return list(layers)


def every_layer(
    layers: Sequence[Layer], address: Address = (), *, in_models: bool = False
) -> Iterator[tuple[Place, Layer]]:
    """Each one, followed by those inside it."""
    for index, layer in enumerate(layers):
        yield (address, index), layer
        for key, path in (every_path if in_models else paths_of)(layer).items():
            yield from every_layer(path, (*address, (index, key)), in_models=in_models)


def frozen_in(layers: Sequence[Layer]) -> tuple[bool, ...]:
    return tuple(not layer.trainable for _, layer in every_layer(layers, in_models=True))


def freeze_as(layers: Sequence[Layer], frozen: Sequence[bool]) -> None:
    """The reverse of `frozen_in`."""
    for (_, layer), wanted in zip(every_layer(layers, in_models=True), frozen, strict=True):
        if layer.trainable == wanted:
            layer.trainable = not wanted


def set_frozen(layer: Layer, frozen: bool) -> None:
    """An inner model passes it on to its layers."""
    if isinstance(layer, Pretrained):
        layer.unfreeze(0 if frozen else "all")
        return
    if isinstance(layer, Submodel):
        for each in layer.layers:
            set_frozen(each, frozen)
    layer.trainable = not frozen or isinstance(layer, Submodel)


def outlines_of(layers: Sequence[Layer], shape: InputShape | None) -> list[Outline]:
    """With each inner model folded, and an error from inside it as its own."""
    return _folded(layers, outline(layers, shape))


def graph_outlines(plan: Architecture) -> list[Outline]:
    """The same for a graph. A layer that is called again has the outline of its first call, or of a faulty one."""
    found: dict[int, Outline] = {}
    for call, each in zip(plan.whole_wiring.calls, outline_calls(plan), strict=True):
        if call.layer not in found or any(x.error for x in every_outline([each])):
            found[call.layer] = each
    return _folded(plan.layers, [*found.values()])


def _folded(layers: Sequence[Layer], outlines: Sequence[Outline]) -> list[Outline]:
    folded = []
    for layer, each in zip(layers, outlines, strict=False):
        inner = _folded([x for path in paths_of(layer).values() for x in path], each.inner)
        errors = (x.error for x in every_outline([each]) if x.error)
        error = next(errors, None) if isinstance(layer, Submodel) else each.error
        folded.append(replace(each, inner=tuple(inner), error=error))
    return folded


def every_outline(outlines: Sequence[Outline]) -> Iterator[Outline]:
    """Each one, followed by those inside it."""
    for each in outlines:
        yield each
        yield from every_outline(each.inner)


def is_within(address: Address, place: Place) -> bool:
    """Whether that path is inside the layer at `place`."""
    outer, index = place
    return len(address) > len(outer) and address[: len(outer)] == outer and address[len(outer)][0] == index


@dataclass(eq=False)
class Node:
    """A layer that stays itself, and so keeps its claim to trained weights, however it is moved or changed."""

    layer: Layer
    origin: str | None
    paths: dict[str, list[list["Node"]]]  # for each option that holds layers, its one path or its branches
    twins: dict["Node", "Node"] = field(default_factory=dict)  # in a Bidirectional whose directions are alike
    _given: Layer | None = None

    @classmethod
    def of(cls, layer: Layer, origins: Origins | None = None, place: Place = ((), 0)) -> "Node":
        node = cls(layer, (origins or {}).get(place), {}, _given=layer)
        for key, path in paths_of(layer).items():
            address = (*place[0], (place[1], key))
            nodes = [cls.of(each, origins, (address, index)) for index, each in enumerate(path)]
            node.paths.setdefault(key.option, []).append(nodes)
        if isinstance(layer, Bidirectional) and _configs(layer.layer) == _configs(layer.backward_layer):
            (ahead,), (back,) = node.paths.values()
            node.twins = dict(zip(ahead, back, strict=True))
        return node

    def path(self, key: PathKey) -> list["Node"]:
        return self.paths[key.option][key.branch or 0]

    def give(self, layer: Layer) -> None:
        """Takes other options, for the layers inside it too."""
        self.layer = layer
        for key, path in paths_of(layer).items():
            for node, each in zip(self.path(key), path, strict=True):
                node.give(each)

    def every_node(self) -> Iterator["Node"]:
        yield self
        for each in (node for paths in self.paths.values() for path in paths for node in path):
            yield from each.every_node()

    def made(self) -> Layer:
        """The layer as it is now, without any model's weights."""
        if isinstance(self.layer, Bidirectional):
            self._follow_forward_layer()
        kinds = {each.name: each.kind for each in options_of(type(self.layer))}
        paths = {name: [[node.made() for node in path] for path in each] for name, each in self.paths.items()}
        return self.layer.replace(**{name: each[0] if kinds[name] == "stack" else each for name, each in paths.items()})

    def _follow_forward_layer(self) -> None:
        (ahead,), (back,) = self.paths.values()
        untouched = back == [*self.twins.values()] and all(each.layer is each._given for each in back)
        if untouched or not back:
            back[:] = [Node.of(each.made().replace(name=(n := each.layer.name) and f"backward_{n}")) for each in ahead]
            for one, twin in zip(ahead, back, strict=True):
                twin.origin = self.twins[one].origin if one in self.twins else None


def _configs(layers: Sequence[Layer]) -> list[object]:
    return [each.replace(name=None).to_config() for each in layers]


class Tree:
    """A stack as lists that can be changed. With `links`, those say how its outermost layers are connected."""

    def __init__(self, layers: Sequence[Layer], origins: Origins) -> None:
        self.nodes = [Node.of(layer, origins, ((), index)) for index, layer in enumerate(layers)]
        self.output: Node | None = None  # the layer that is meant as the network's last
        self.links: Links | None = None

    def at(self, address: Address) -> list[Node]:
        nodes = self.nodes
        for index, key in address:
            nodes = nodes[index].path(key)
        return nodes

    def insert(self, address: Address, index: int, node: Node, source: int = 0) -> None:
        """Before the layer at that index, or at the end. In a graph, before that `source` of each of its calls."""
        if address or not self.links:
            self.at(address).insert(index, node)
            return
        for each in self.links.calls_of(self.nodes[index]) if index < len(self.nodes) else self.links.outputs[:1]:
            self.links.insert_before(each, source, node)
        self.nodes = self.links.settle()

    def insert_after(self, address: Address, index: int, node: Node) -> None:
        if address or not self.links:
            self.at(address).insert(index + 1, node)
            return
        for each in self.links.calls_of(self.nodes[index]):
            self.links.insert_after(each, node)
        self.nodes = self.links.settle()

    def remove(self, address: Address, index: int) -> Node:
        node = self.at(address).pop(index)
        if self.links and not address:
            for each in self.links.calls_of(node):
                self.links.remove(each)
            self.nodes = self.links.settle()
        return node

    def before(self, address: Address, index: int) -> list[Node]:
        """The layers that lead to the one at that index, or to the end. In a graph, by way of each first source."""
        if address or not self.links:
            return self.at(address)[:index]
        found, vertex = [], self.links.calls_of(self.nodes[index])[0] if self.nodes[index:] else self.links.outputs[0]
        while (vertex := vertex.sources[0].vertex).node:
            found.append(vertex.node)
        return found[::-1]

    def made(self) -> tuple[list[Layer], Origins]:
        self.nodes = self.links.settle() if self.links else self.nodes
        layers = [node.made() for node in self.nodes]
        nodes = (each for node in self.nodes for each in node.every_node())
        pairs = zip(every_layer(layers), nodes, strict=False)
        return layers, {place: node.origin for (place, _), node in pairs if node.origin}
