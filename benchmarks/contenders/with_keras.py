"""Keras on JAX, through its public `fit`."""

import functools

import keras

from workloads import OVERLAPPING_POOL, POOL, Block, Cell, Conv, Dense, Embedding, Transformer


class _Positions(keras.Layer):
    def build(self, shape):
        self.table = self.add_weight(shape[1:])

    def call(self, x):
        return x + self.table


def fit(workload, weights, device):
    made = []  # in the order of the weights, which a functional model does not keep

    def through(layers, x):
        for layer in layers:
            if isinstance(layer, Block):
                x = keras.activations.relu(through(layer.path, x) + through(layer.shortcut, x))
                continue
            if isinstance(layer, Transformer):
                attention = keras.layers.MultiHeadAttention(layer.heads, x.shape[-1] // layer.heads)
                hidden, output = keras.layers.Dense(layer.hidden, "gelu"), keras.layers.Dense(x.shape[-1])
                first, second = (keras.layers.LayerNormalization(epsilon=1e-5) for _ in range(2))
                made.extend([attention, first, hidden, output, second])
                x = x + attention(*[first(x)] * 2)
                x = x + output(hidden(second(x)))
                continue
            for each in _layers(layer):
                made.append(each)
                x = each(x)
        return x

    given = keras.Input(workload.input_shape, dtype="int32" if isinstance(workload.hidden[0], Embedding) else None)
    model = keras.Model(given, through(workload.layers, given))
    for weight, value in zip((each for layer in made for each in layer.weights), weights, strict=True):
        weight.assign(value.reshape(weight.shape))  # a depthwise kernel has its axis of 1 last
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy")

    def epoch(x, y, shuffle):
        return model.fit(x, y, batch_size=workload.batch, shuffle=shuffle, verbose=0).history["loss"][0]

    return epoch


def _layers(layer):
    match layer:
        case Dense(units, activation):
            return [keras.layers.Dense(units, activation=activation)]
        case Embedding(words, width, positions):
            return [keras.layers.Embedding(words, width), *([_Positions()] if positions else [])]
        case Conv(filters, size, stride, padding, norm, activation, groups):
            same = padding and stride == 1  # with a stride, Keras's "same" pads one side only
            kind = keras.layers.DepthwiseConv2D if groups > 1 else functools.partial(keras.layers.Conv2D, filters)
            return [
                *([keras.layers.ZeroPadding2D(padding)] if padding and not same else []),
                kind(size, stride, "same" if same else "valid", use_bias=not norm),
                *([keras.layers.BatchNormalization()] if norm else []),
                keras.layers.Activation(activation),
            ]
        case Cell(kind, units, sequences):
            return [getattr(keras.layers, kind)(units, return_sequences=sequences)]
        case _ if layer == OVERLAPPING_POOL:  # it follows a ReLU, so zeros will do as padding
            return [keras.layers.ZeroPadding2D(1), keras.layers.MaxPool2D(3, 2)]
    return [keras.layers.MaxPool2D(2) if layer == POOL else getattr(keras.layers, layer)()]
