"""The networks and settings that the screen starts from."""

from typing import NamedTuple

from netkiln import LSTM, Conv2D, Dense, Embedding, Flatten, MaxPool2D
from netkiln.data import Dataset
from netkiln.data.text_dataset import TextDataset
from netkiln.layers import Layer, outline

FIRST_SAMPLE = "two-spirals"


class Starter(NamedTuple):
    """Two hidden layers, convolutions for images or an LSTM for sequences, and how long to train them."""

    units: int = 32
    activation: str = "relu"
    epochs: int = 50

    def layers(self, data: Dataset) -> list[Layer]:
        if len(data.input_shape) == 3:
            return [*_convolutions(min(data.input_shape[:2])), Flatten(), output_layer(data)]
        if isinstance(data, TextDataset):
            return [Embedding(data.preprocessing.outputs, 16), LSTM(2 * self.units), output_layer(data)]
        if len(data.input_shape) == 2:
            return [LSTM(self.units), output_layer(data)]
        hidden = [Dense(self.units, activation=self.activation) for _ in range(2)]
        return [*_flattened([], data), *hidden, output_layer(data)]


def _convolutions(side: int) -> list[Layer]:
    """A convolution and a pooling for each halving that it takes to bring an image's side below 8."""
    layers: list[Layer] = []
    while side >= 8 or not layers:
        layers.append(Conv2D(32 if layers else 16, 3, padding="same", activation="relu"))
        if side >= 8:
            layers.append(MaxPool2D(2))
        side //= 2
    return layers


def starter_for(sample: str | None) -> Starter:
    # The usual network solves the spirals between two frames. A smaller one struggles for long enough to be watched.
    return Starter(8, "tanh", 3000) if sample == FIRST_SAMPLE else Starter()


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
