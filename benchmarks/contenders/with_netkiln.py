"""netkiln, through its public calls."""

import numpy as np

import netkiln as nk
from workloads import OVERLAPPING_POOL, Block, Cell, Conv, Dense, Embedding, Transformer


def layers_of(layers):
    return [each for layer in layers for each in _layers(layer)]


def _layers(layer):
    match layer:
        case Dense(units, activation):
            return [nk.Dense(units, activation=activation)]
        case Conv(filters, size, stride, padding, False, activation, groups):
            return [nk.Conv2D(filters, size, strides=stride, padding=padding, activation=activation, groups=groups)]
        case Conv(filters, size, stride, padding, True, activation, groups):
            convolution = nk.Conv2D(filters, size, strides=stride, padding=padding, use_bias=False, groups=groups)
            return [convolution, nk.BatchNorm(), nk.Activation(activation)]
        case Embedding(words, width, positions):
            return [nk.Embedding(words, width), *([nk.PositionEncoding(learned=True)] if positions else [])]
        case Transformer(heads, hidden):
            return [nk.TransformerBlock(heads, hidden)]
        case Cell(kind, units, sequences):
            return [getattr(nk, kind)(units, return_sequences=sequences)]
        case Block(path, shortcut):
            return [nk.Residual(layers_of(path), shortcut=layers_of(shortcut), activation="relu")]
    return [nk.MaxPool2D(3, strides=2, padding=1) if layer == OVERLAPPING_POOL else getattr(nk, layer)()]


def model_of(workload, device):
    shape = (None,) * workload.online + workload.input_shape
    return nk.Sequential(layers_of(workload.layers), input_shape=shape, device=device, seed=0)


def _started(workload, weights, device):
    model = model_of(workload, device)
    model.set_weights(weights)
    return model


def fit(workload, weights, device):
    model = _started(workload, weights, device)
    return lambda x, y, shuffle: model.fit(x, y, batch_size=workload.batch, shuffle=shuffle, progress=False)["loss"][0]


def stream(workload, weights, device):
    learner = _started(workload, weights, device).stream(method="rtrl")
    return lambda x, y, shuffle: float(-np.log(learner.run(x, y)[np.arange(len(y)), y]).mean())


def predict(workload, weights, device):
    return _started(workload, weights, device).predict


def features(workload, weights, device):
    return nk.Sequential([nk.pretrained(workload.name)], input_shape=workload.data().shape[1:], device=device).predict
