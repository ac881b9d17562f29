"""Keras on JAX, through its public `fit`."""

import keras

from workloads import POOL, Block, Cell, Conv, Dense


def fit(workload, weights, device):
    made = []  # in the order of the weights, which a functional model does not keep

    def through(layers, x):
        for layer in layers:
            if isinstance(layer, Block):
                x = keras.activations.relu(through(layer.path, x) + through(layer.shortcut, x))
                continue
            for each in _layers(layer):
                made.append(each)
                x = each(x)
        return x

    given = keras.Input(workload.input_shape)
    model = keras.Model(given, through(workload.layers, given))
    for weight, value in zip((each for layer in made for each in layer.weights), weights, strict=True):
        weight.assign(value)
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy")

    def epoch(x, y, shuffle):
        return model.fit(x, y, batch_size=workload.batch, shuffle=shuffle, verbose=0).history["loss"][0]

    return epoch


def _layers(layer):
    match layer:
        case Dense(units, activation):
            return [keras.layers.Dense(units, activation=activation)]
        case Conv(filters, size, stride, padding, norm, activation):
            same = padding and stride == 1  # with a stride, Keras's "same" pads one side only
            return [
                *([keras.layers.ZeroPadding2D(padding)] if padding and not same else []),
                keras.layers.Conv2D(filters, size, stride, "same" if same else "valid", use_bias=not norm),
                *([keras.layers.BatchNormalization()] if norm else []),
                keras.layers.Activation(activation),
            ]
        case Cell(kind, units, sequences):
            return [getattr(keras.layers, kind)(units, return_sequences=sequences)]
    return [keras.layers.MaxPool2D(2) if layer == POOL else getattr(keras.layers, layer)()]
