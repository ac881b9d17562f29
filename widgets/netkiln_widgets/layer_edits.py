"""What a user can do to the layers, at any depth."""

from typing import Any

from netkiln import LSTM, Bidirectional
from netkiln.layers import Layer, outline
from netkiln_widgets.experiment import Experiment
from netkiln_widgets.forms import edited, starting_values
from netkiln_widgets.nesting import Address, PathKey, layers_at, paths_of, with_layers_at
from netkiln_widgets.recurrence import is_recurrent, sequence_ender, with_every_step


class LayerEdits:
    """The edits of one path of an experiment's layers. All but freezing make a new model."""

    def __init__(self, experiment: Experiment, address: Address = ()) -> None:
        self.experiment, self.address = experiment, address

    def inside(self, index: int, key: PathKey) -> "LayerEdits":
        return LayerEdits(self.experiment, (*self.address, (index, key)))

    @property
    def layers(self) -> list[Layer]:
        return layers_at(self._stack, self.address)

    def change(self, index: int, name: str, value: Any) -> str:
        """Returns why the value was refused, or nothing."""
        layers = self.layers
        layers[index], refusal = edited(layers[index], name, value)
        self._set(layers)
        return refusal

    def freeze_or_unfreeze(self, index: int) -> None:
        setup, layer = self.experiment.setup, self.layers[index]
        if setup.model is None:
            self.change(index, "trainable", not layer.trainable)
        else:
            layer.trainable = not layer.trainable
            setup.layers, setup.edited = self._stack, True

    def switch(self, index: int) -> None:
        self.change(index, "enabled", not self.layers[index].enabled)

    def move(self, index: int, step: int) -> None:
        layers = self.layers
        if 0 <= index + step < len(layers):
            layers.insert(index + step, layers.pop(index))
            self._set(layers)

    def remove(self, index: int) -> None:
        self._set(self.layers[:index] + self.layers[index + 1 :])

    def add(self, cls: type[Layer]) -> int:
        """Returns the new layer's index."""
        layers, new = self.layers, cls(**starting_values(cls))
        if cls is Bidirectional:
            new = new.replace(layer=LSTM(**starting_values(LSTM)))
        index = len(layers) if self.address else self._place_for(new)
        layers.insert(index, with_every_step(new) if is_recurrent(layers[index:]) else new)
        self._set(layers)
        return index

    def keep_sequence_for(self, index: int) -> None:
        """Turns Return sequences on for the layer that leaves this one without a sequence."""
        layers = self.layers
        if (ender := sequence_ender(layers[:index])) is not None:
            layers[ender] = with_every_step(layers[ender])
            self._set(layers)

    def add_branch(self, index: int, option: str) -> None:
        self.change(index, option, [*getattr(self.layers[index], option), ()])

    def remove_branch(self, index: int, key: PathKey) -> None:
        branches = getattr(self.layers[index], key.option)
        self.change(index, key.option, [each for number, each in enumerate(branches) if number != key.branch])

    def _place_for(self, new: Layer) -> int:
        """As late as it can be built, so a convolution lands before Flatten. An output that suits stays last."""
        setup, layers = self.experiment.setup, self.layers
        last = max(len(layers) - (setup.model is not None and not setup.output_problem), 0)
        for index in range(last, -1, -1):
            shape = outline([*layers[:index], new], setup.input_shape)[-1].output_shape
            # An empty block fits anywhere, but on images it is meant for convolutions.
            empty = new.nests and not any(paths_of(new).values())
            if shape is not None and (not empty or len(shape) == len(setup.input_shape)):
                return index
        return last

    @property
    def _stack(self) -> list[Layer]:
        # A model that came without an input shape makes its own copies at its first run.
        setup = self.experiment.setup
        return list(setup.model.layers if setup.model else setup.layers)

    def _set(self, layers: list[Layer]) -> None:
        self.experiment.set_layers(with_layers_at(self._stack, self.address, layers))
