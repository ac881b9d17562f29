"""What a user can do to the layers, at any depth."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from netkiln import LSTM, Bidirectional
from netkiln.errors import OptionError
from netkiln.layers import Layer
from netkiln.network.outline import outline
from netkiln.network.ports import InputShape
from netkiln_widgets.controls.forms import edited, starting_values
from netkiln_widgets.state.experiment import Experiment
from netkiln_widgets.state.nesting import Address, Node, PathKey, Place, Tree, is_within, layers_at, paths_of
from netkiln_widgets.state.recurrence import is_recurrent, with_every_step


def new_layer(cls: type[Layer]) -> Layer:
    new = cls(**starting_values(cls))
    return new.replace(layer=LSTM(**starting_values(LSTM))) if cls is Bidirectional else new


class LayerEdits:
    """The edits of one path of an experiment's layers. All but freezing make a new model."""

    def __init__(self, experiment: Experiment, address: Address = ()) -> None:
        self.experiment, self.address = experiment, address

    def inside(self, index: int, key: PathKey) -> "LayerEdits":
        return LayerEdits(self.experiment, (*self.address, (index, key)))

    @property
    def layers(self) -> list[Layer]:
        return layers_at(self.experiment.setup.stack, self.address)

    def change(self, index: int, name: str, value: Any) -> str:
        """Returns why the value was refused, or nothing."""
        with self._editing() as (_, nodes):
            nodes[index].layer, refusal = edited(nodes[index].layer, name, value)
        return refusal

    def freeze_or_unfreeze(self, index: int, blocks: int | str | None = None) -> None:
        self.experiment.freeze_or_unfreeze((self.address, index), blocks)

    def switch(self, index: int) -> None:
        self.change(index, "enabled", not self.layers[index].enabled)

    def move(self, index: int, step: int) -> Place:
        """Past a neighbour; or from the end of a block's path, out of the block. Returns where it is now."""
        if 0 <= index + step < len(self.layers):
            self.move_to(index, self.address, index + step + (step > 0))
            return self.address, index + step
        if not self.address:
            return self.address, index
        place = self.address[:-1], self.address[-1][0] + (step > 0)
        self.move_to(index, *place)
        return place

    def move_to(self, index: int, address: Address, before: int | None = None) -> None:
        """To that path, before the layer that now has that index there, or to its end.

        An output layer that suits the data stays last.
        """
        if is_within(address, (self.address, index)):
            raise OptionError("A block cannot move into itself.")
        if self.experiment.setup.design.is_graph and not (address and self.address):
            raise OptionError("The layers of a graph have no order to move in. Change its arrows in the diagram.")
        with self._editing() as (tree, nodes):
            target = tree.at(address)
            stays_last = not address and target is not nodes and not self.experiment.setup.obstacle and len(target) > 1
            before = len(target) - stays_last if before is None else before
            target.insert(before - (target is nodes and before > index), nodes.pop(index))

    def duplicate(self, index: int) -> None:
        with self._editing() as (tree, nodes):
            copy = Node.of(nodes[index].layer)
            for each in copy.every_node():
                each.layer = each.layer.replace(name=None)
            if is_recurrent([copy.layer]):  # which has to pass a sequence on to its copy
                nodes[index].give(with_every_step(nodes[index].layer))
            tree.insert_after(self.address, index, Node.of(copy.made()))

    def remove(self, index: int) -> None:
        with self._editing() as (tree, _):
            tree.remove(self.address, index)

    def add(self, cls: type[Layer]) -> int:
        """Returns the new layer's index."""
        layers, new = self.layers, new_layer(cls)
        index = len(layers) if self.address else self._place_for(new)
        with self._editing() as (_, nodes):
            nodes.insert(index, Node.of(with_every_step(new) if is_recurrent(layers[index:]) else new))
        return index

    def add_branch(self, index: int, option: str) -> None:
        with self._editing() as (_, nodes):
            nodes[index].paths[option].append([])

    def remove_branch(self, index: int, key: PathKey) -> None:
        with self._editing() as (_, nodes):
            del nodes[index].paths[key.option][key.branch or 0]

    def _place_for(self, new: Layer) -> int:
        """The last place with the kind of input that it takes, so a convolution lands before Flatten.

        Sizes do not count, or a layer that is added later could land earlier. An output that suits stays last.
        """
        setup = self.experiment.setup
        layers, start = _without_mistakes(setup.design.layers, setup.input_shape), setup.input_shape
        has_output = not setup.faults.mismatch if setup.model else setup.design.ends_in_output
        last = max(len(layers) - has_output, 0)
        shapes = [start, *(each.output_shape for each in outline(layers, start))]
        for index in range(last, -1, -1):
            shape = outline([*layers[:index], new], start)[-1].output_shape
            # An empty block fits anywhere, but on images it is meant for convolutions.
            empty = new.nests and not any(paths_of(new).values())
            if shape is not None and (not empty or len(shape) == len(start)):
                rank = len(shapes[index] or ())
                while index < last and len(shapes[index + 1] or ()) == rank:
                    index += 1
                return index
        return last

    @contextlib.contextmanager
    def _editing(self) -> Iterator[tuple[Tree, list[Node]]]:
        tree = self.experiment.setup.tree()
        yield tree, tree.at(self.address)
        self.experiment.set_layers(tree)


def _without_mistakes(layers: Sequence[Layer], shape: InputShape | None) -> list[Layer]:
    """With those that cannot be built switched off, so that the rest have shapes."""
    sound = list(layers)
    for _ in layers if shape else ():
        unbuilt = [index for index, each in enumerate(outline(sound, shape)) if each.output_shape is None]
        if not unbuilt:
            break
        sound[unbuilt[0]] = sound[unbuilt[0]].replace(enabled=False)
    return sound
