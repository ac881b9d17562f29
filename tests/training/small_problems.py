"""Little data and little models for the tests of training."""

import numpy as np

import netkiln as nk

_random = np.random.default_rng(0)
X = _random.normal(size=(50, 4)).astype("float32")
NUMBERS = X @ np.array([1, -2, 0.5, 0], "float32")
LABELS = X[:, :3].argmax(1)


def classifier(device="numpy", seed=0):
    """Dropout and batch normalisation give it all the state that a model can have."""
    layers = [nk.Dense(8, activation="tanh"), nk.BatchNorm(), nk.Dropout(0.2), nk.Dense(3, activation="softmax")]
    return nk.Sequential(layers, input_shape=(4,), device=device, seed=seed)


def regressor(device="numpy"):
    return nk.Sequential([nk.Dense(8, activation="relu"), nk.Dense(1)], input_shape=(4,), device=device, seed=0)


def passing_through(width, activation="linear", **options):
    """Its outputs are the activation of its inputs, and the gradient of its bias is that of its inputs, summed."""
    layer = nk.Dense(width, activation=activation, kernel_initializer="identity")
    return nk.Sequential([layer], input_shape=(width,), seed=0, **{"device": "numpy"} | options)
