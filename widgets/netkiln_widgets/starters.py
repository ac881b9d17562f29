"""The networks and settings that the screen starts from."""

from dataclasses import KW_ONLY
from typing import NamedTuple

from netkiln import Dense, Flatten
from netkiln.data import Dataset
from netkiln.layers import Layer, outline
from netkiln.options import Declared, option

FIRST_SAMPLE = "two-spirals"


class Starter(NamedTuple):
    """Two hidden layers, and how long to train them."""

    units: int = 32
    activation: str = "relu"
    epochs: int = 50

    def layers(self, data: Dataset) -> list[Layer]:
        hidden = [Dense(self.units, activation=self.activation) for _ in range(2)]
        return [*_flattened([], data), *hidden, output_layer(data)]


def starter_for(sample: str | None) -> Starter:
    # The usual network solves the spirals between two frames. A smaller one struggles for long enough to be watched.
    return Starter(8, "tanh", 3000) if sample == FIRST_SAMPLE else Starter()


class RunOptions(Declared):
    """How long to train, and in what portions."""

    _: KW_ONLY
    batch_size: int = option(default=32, help="How many rows each update of the weights learns from", minimum=1)
    epochs: int = option(help="How many passes over the training rows one press of Train makes", minimum=1)


def output_layer(data: Dataset) -> Layer:
    """The last layer that `data` calls for."""
    outputs = data.preprocessing.outputs
    return Dense(outputs, activation="softmax") if data.task == "classes" else Dense(outputs)


def with_output_layer(layers: list[Layer], data: Dataset) -> list[Layer]:
    """`layers`, ending as `data` needs. A last layer that was meant as the output is replaced; any other is kept."""
    last = layers[-1] if layers else None
    was_output = isinstance(last, Dense) and last.activation in ("linear", "softmax", "sigmoid")
    return [*_flattened(layers[:-1] if was_output else layers, data), output_layer(data)]


def _flattened(layers: list[Layer], data: Dataset) -> list[Layer]:
    """`layers`, followed by Flatten unless they already give a vector."""
    shape = outline(layers, data.input_shape)[-1].output_shape if layers else data.input_shape
    return [*layers, Flatten()] if shape and len(shape) > 1 else layers
