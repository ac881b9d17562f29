"""Outputs and gradients beside Keras's. A Dense layer goes first, so that the gradient of the input counts too."""

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, keras_gradients, keras_twin, normal, random_model
from netkiln.layers import ACTIVATIONS

keras = pytest.importorskip("keras")

IMAGE, SEQUENCE = (7, 6, 4), (9, 4)
THEIR_NAMES = {"BatchNorm": "BatchNormalization", "LayerNorm": "LayerNormalization"}
NOT_NAMED_IN_KERAS = {"sin": keras.ops.sin, "hard_sigmoid_keras2": lambda x: keras.ops.clip(x / 5 + 0.5, 0, 1)}


def assert_same_results(model, twin, x):
    y = normal(*model.predict(x).shape, seed=3)
    predictions, loss, gradients, _ = keras_gradients(twin, x, lambda outputs: ((outputs - y) ** 2).mean())
    ours = model.gradients(x, y, loss="mse")
    assert_close(model.predict(x), predictions)
    assert_close(ours[0], loss)
    assert_close(ours[1], gradients)


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("Dense", {"units": 3, "activation": "tanh", "use_bias": False}, SEQUENCE),
        ("Conv2D", {"filters": 3, "kernel_size": (2, 3), "strides": 2, "padding": "same", "activation": "relu"}, IMAGE),
        ("Conv2D", {"filters": 6, "kernel_size": 2, "dilation_rate": (3, 2), "groups": 2, "padding": "same"}, IMAGE),
        ("Conv1D", {"filters": 3, "kernel_size": 3, "dilation_rate": 2, "padding": "causal"}, SEQUENCE),
        ("Conv1D", {"filters": 4, "kernel_size": 2, "strides": 3, "groups": 4}, SEQUENCE),
        ("Conv2DTranspose", {"filters": 3, "kernel_size": (3, 2), "strides": (2, 3)}, IMAGE),
        ("Conv2DTranspose", {"filters": 3, "kernel_size": (5, 2), "strides": (2, 3), "padding": "same"}, IMAGE),
        (
            "Conv2DTranspose",
            {"filters": 3, "kernel_size": (3, 4), "strides": 2, "padding": "same", "output_padding": 1},
            IMAGE,
        ),
        ("Conv2DTranspose", {"filters": 3, "kernel_size": (2, 3), "dilation_rate": 3, "padding": "same"}, IMAGE),
        ("MaxPool2D", {"pool_size": 3, "strides": 2, "padding": "same"}, IMAGE),
        ("AvgPool2D", {"pool_size": (3, 2), "strides": (2, 1), "padding": "same"}, IMAGE),
        ("MaxPool1D", {"pool_size": 3, "strides": 1}, SEQUENCE),
        ("AvgPool1D", {"pool_size": 2}, SEQUENCE),
        ("GlobalMaxPool1D", {}, SEQUENCE),
        ("GlobalMaxPool2D", {}, IMAGE),
        ("GlobalAvgPool1D", {}, SEQUENCE),
        ("GlobalAvgPool2D", {}, IMAGE),
        ("BatchNorm", {}, IMAGE),
        ("BatchNorm", {"center": False, "epsilon": 0.1}, (4,)),
        ("BatchNorm", {"trainable": False}, (4,)),
        ("LayerNorm", {}, SEQUENCE),
        ("LayerNorm", {"scale": False}, (4,)),
        ("PReLU", {}, SEQUENCE),
        ("Flatten", {}, IMAGE),
        ("Reshape", {"target_shape": (2, -1)}, IMAGE),
    ],
    ids=repr,
)
def test_a_layer_with_the_same_options_matches(name, options, shape):
    model = random_model([nk.Dense(4), getattr(nk, name)(**options)], shape)
    twin = keras_twin(model, lambda k: [k.Dense(4), getattr(k, THEIR_NAMES.get(name, name))(**options)])
    assert_same_results(model, twin, normal(5, *shape))


def test_nested_blocks_with_padding_slicing_and_min_pooling_match():
    inner = nk.Concat([[nk.Conv2D(1, 1)], [nk.MinPool2D(2, strides=1, padding="same"), nk.Slice(1)]])
    model = random_model([nk.Dense(4), nk.ZeroPadding(((1, 0), (0, 2))), nk.Residual([inner], activation="elu")], IMAGE)

    def twin_layers(k):
        given = keras.Input(IMAGE)
        x = k.ZeroPadding2D(((1, 0), (0, 2)))(k.Dense(4)(given))
        joined = k.Concatenate()([k.Conv2D(1, 1)(x), -k.MaxPool2D(2, strides=1, padding="same")(-x)[..., 1:]])
        return [keras.Model(given, k.Activation("elu")(joined + x))]

    assert_same_results(model, keras_twin(model, twin_layers), normal(5, *IMAGE))


def test_an_embedding_with_repeated_ids_matches():
    model = random_model([nk.Embedding(6, 3)], (8,))
    ids = np.random.default_rng(0).integers(5, size=(5, 8))
    assert_same_results(model, keras_twin(model, lambda k: [k.Embedding(6, 3)]), ids)


IN_KERAS = [name for name in ACTIVATIONS if name in NOT_NAMED_IN_KERAS or hasattr(keras.activations, name)]


@pytest.mark.parametrize("name", IN_KERAS)
def test_an_activation_matches(name):
    assert len(IN_KERAS) >= 20
    model = random_model([nk.Dense(6), nk.Activation(name)], (4,))
    theirs = NOT_NAMED_IN_KERAS.get(name, name)
    assert_same_results(model, keras_twin(model, lambda k: [k.Dense(6), k.Activation(theirs)]), 3 * normal(20, 4))


@pytest.mark.parametrize(("name", "options"), [("L1", {}), ("L2", {"l2": 0.3}), ("L1L2", {"l1": 0.2})])
def test_a_regulariser_matches(name, options):
    def dense(layers, regularizers):
        make = getattr(regularizers, name)
        return [layers.Dense(3, kernel_regularizer=make(**options), bias_regularizer="l2")]

    model, x, y = random_model(dense(nk, nk), (4,)), normal(5, 4), normal(5, 3, seed=3)
    twin = keras_twin(model, lambda k: dense(k, keras.regularizers))
    assert_same_results(model, twin, x)
    assert_close(model.evaluate(x, y)["loss"], keras_gradients(twin, x, lambda out: ((out - y) ** 2).mean())[1])


def test_batch_norm_moves_its_averages_alike():
    model, x = random_model([nk.BatchNorm(momentum=0.8)], SEQUENCE), 2 * normal(5, *SEQUENCE) + 1
    twin = keras_twin(model, lambda k: [k.BatchNormalization(momentum=0.8)])
    model.fit(x, x, progress=False)
    assert_close(model.get_weights()[2:], keras_gradients(twin, x, lambda outputs: outputs.sum())[3])
