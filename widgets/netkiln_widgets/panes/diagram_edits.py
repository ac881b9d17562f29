"""What a user can do to a network in its diagram."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from netkiln import Concatenate, Dense, Flatten, GlobalAvgPool1D
from netkiln.diagram.scene import Arrow, Scene, Spot, Tile
from netkiln.errors import OptionError
from netkiln.layers import Layer
from netkiln.network.architecture import InputSpec
from netkiln.network.ports import InputShape, checked_shape
from netkiln_widgets.panes.layer_edits import new_layer
from netkiln_widgets.sources.named import array_on_offer, arrays_on_offer
from netkiln_widgets.state.experiment import Experiment
from netkiln_widgets.state.links import Links, Vertex
from netkiln_widgets.state.nesting import Node, Place, Tree, every_layer
from netkiln_widgets.state.recurrence import is_recurrent, with_every_step

_MOST_CLASSES = 1000


def abilities(scene: Scene, part: Tile | Arrow) -> list[str]:
    """The names of the edits that can start from it."""
    plan = scene.sketch.plan
    if isinstance(part, Arrow):
        spot, wiring = part.spot, plan.whole_wiring
        is_outer = spot is not None and not spot.address
        is_one_of_several = (
            spot and is_outer and spot.position < len(wiring.calls) and wiring.sources_of(spot.position)[1:]
        )
        return ["insert"] * bool(spot) + ["input"] * is_outer + ["remove"] * bool(is_one_of_several)
    if part.kind == "output":
        return ["insert", "input", "rename"] + ["remove"] * (len(scene.sketch.outputs) > 1)
    if part.kind == "input":
        return ["insert", "join", "output", "rename"] + ["remove"] * (len(plan.inputs) > 1)
    if part.number is not None:
        return ["insert", "join", "input", "output", "remove"]
    return ["insert", "remove"] * bool(part.place and part.has_card)


class DiagramEdits:
    """Each is one change for Undo. `made` is then the place of the layer that it has added, if any."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.made: Place | None = None
        self._new: Node | None = None

    def insert(self, part: Tile | Arrow, cls: type[Layer]) -> None:
        """At an arrow, before an output, or after anything else."""
        with self._editing() as (tree, links):
            if isinstance(part, Tile) and part.number is None and part.place:
                spot: Spot | None = Spot(part.place[0], part.place[1] + 1)
            else:
                spot = self._spot_before(links, part) if isinstance(part, Arrow) or part.kind == "output" else None
            if spot and spot.address:
                later = [
                    each.layer for each in tree.at(spot.address)[spot.position :] + tree.nodes[spot.address[0][0] + 1 :]
                ]
                tree.insert(spot.address, spot.position, self._node(new_layer(cls), later))
            elif spot:
                later = [each.node.layer for each in links.calls[spot.position :]]
                links.insert_before(links.takers[spot.position], spot.source, self._node(new_layer(cls), later))
            else:
                assert isinstance(part, Tile)
                later = [each.node.layer for each in links.calls[(part.number or 0) + (part.kind != "input") :]]
                links.insert_after(_vertex(links, part), self._node(new_layer(cls), later))

    def join(self, one: Tile, other: Tile, cls: type[Layer]) -> None:
        with self._editing() as (_, links):
            first, second = sorted((one, other), key=lambda box: (box.kind != "input", box.number))
            self._new = links.join(_vertex(links, first), _vertex(links, second), Node.of(cls())).node

    def add_input(self, part: Tile | Arrow, name: str, shape: str) -> None:
        """It is concatenated with what passes along that arrow, or enters that box."""
        port = InputSpec(self._shape(name, shape), name)
        with self._editing() as (_, links):
            spot = self._spot_before(links, part)
            links.add_input(port, links.takers[spot.position], spot.source, self._node(Concatenate()))

    def add_output(self, box: Tile, name: str) -> None:
        """Through a Dense layer, which suits the array of that name if there is one."""
        source, shape = self.experiment.setup.source, box.outline.output_shape or ()
        head, wanted = Dense(1), arrays_on_offer(source).get(name)
        if wanted:
            values = array_on_offer(source, name)
            is_label = (
                values.dtype.kind in "biu" and wanted == (1,) and 0 <= values.min() <= values.max() < _MOST_CLASSES
            )
            head = Dense(max(int(np.max(values)) + 1, 2), activation="softmax") if is_label else Dense(wanted[-1])
        flat = [GlobalAvgPool1D() if None in shape else Flatten()] * (len(shape) > len(wanted or (1,)))
        with self._editing() as (_, links):
            links.add_output(name, _vertex(links, box), [self._node(each) for each in (*flat, head)])

    def rename(self, box: Tile, name: str, shape: str) -> None:
        with self._editing() as (_, links):
            links.rename(vertex := _vertex(links, box), name)
            if box.kind == "input" and shape.strip():
                vertex.port = vertex.port._replace(shape=self._shape(name, shape))

    def remove(self, part: Tile | Arrow) -> None:
        with self._editing() as (tree, links):
            if isinstance(part, Arrow):
                spot = self._spot_before(links, part)
                links.cut(links.takers[spot.position], spot.source)
            elif part.number is None and part.place:
                tree.remove(*part.place)
            else:
                links.remove(_vertex(links, part))

    def _shape(self, name: str, typed: str) -> InputShape:
        if not (sizes := [each for each in re.split(r"[\s,×x()]+", typed.lower()) if each]):
            if name in (known := arrays_on_offer(self.experiment.setup.source)):
                return known[name]
            raise OptionError(
                f"The data has no array named {name!r}, so give the input a shape, such as 4 or 28, 28, 1."
            )
        if not all(each.isdecimal() and len(each) < 10 for each in sizes[sizes[0] in ("any", "none") :]):
            raise OptionError(
                f"A shape is one row's sizes, such as 4 or 28, 28, 1 or any, 3. It cannot be {typed!r:.40}."
            )
        return checked_shape([int(each) if each.isdecimal() else None for each in sizes], "The input")

    def _spot_before(self, links: Links, part: Tile | Arrow) -> Spot:
        if isinstance(part, Tile):
            return Spot((), links.takers.index(_vertex(links, part)))
        assert part.spot
        return part.spot

    def _node(self, layer: Layer, later: list[Layer] | None = None) -> Node:
        self._new = Node.of(with_every_step(layer) if is_recurrent(later or []) else layer)
        return self._new

    @contextmanager
    def _editing(self) -> Iterator[tuple[Tree, Links]]:
        tree = self.experiment.setup.tree(linked=True)
        assert tree.links
        yield tree, tree.links
        self.experiment.set_layers(tree)
        places = [place for place, _ in every_layer(tree.made()[0])]
        nodes = (each for node in tree.nodes for each in node.every_node())
        self.made = next((place for place, node in zip(places, nodes, strict=False) if node is self._new), None)


def _vertex(links: Links, box: Tile) -> Vertex:
    assert box.number is not None
    return {"input": links.inputs, "output": links.outputs}.get(box.kind, links.calls)[box.number]
