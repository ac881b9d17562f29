"""The parts that templates are made of, each fitted to the data."""

import math
from typing import Any

from netkiln import Conv2D, Dense, Flatten, MaxPool2D
from netkiln.data import Dataset
from netkiln.layers import Layer


def output_layer(data: Dataset) -> Layer:
    """The last layer that `data` calls for."""
    outputs = data.preprocessing.outputs
    return Dense(outputs, activation="softmax") if data.task == "classes" else Dense(outputs)


def dense_layers(data: Dataset, *units: int, activation: str = "relu") -> list[Layer]:
    hidden = [Dense(each, activation=activation) for each in units]
    return [*[Flatten()] * (len(data.input_shape) > 1), *hidden, output_layer(data)]


def convolutional_layers(data: Dataset) -> list[Layer]:
    """A convolution and a pooling for each halving that it takes to bring an image's side below 8."""
    layers: list[Layer] = []
    side = min(data.input_shape[:2])
    while side >= 8 or not layers:
        layers.append(Conv2D(32 if layers else 16, 3, padding="same", activation="relu"))
        if side >= 8:
            layers.append(MaxPool2D(2))
        side //= 2
    return [*layers, Flatten(), output_layer(data)]


def autoencoder_layers(data: Dataset) -> list[Layer]:
    """Through a code that is narrower than the input, or it could just be copied."""
    size = data.preprocessing.outputs
    wide = min(max(size, 32), 256)
    layers = dense_layers(data, wide, wide)
    layers.insert(-2, Dense(min(math.isqrt(size), 32), name="code"))
    return layers


def until_no_gain(data: Dataset) -> dict[str, Any]:
    """Early stopping that waits for about 500 updates, which is many epochs of a small table and few of a large one."""
    patience = min(max(round(500 / math.ceil(len(data.train) / 32)), 3), 50)
    return {"epochs": 10 * patience, "patience": patience}
