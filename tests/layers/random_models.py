"""Small models with random weights, and their twins in Keras."""

import contextlib
from unittest import mock

import numpy as np
import pytest

import netkiln as nk


def random_model(layers, input_shape, *, dtype="float32", device="numpy"):
    """Zero biases and unit scales would hide a mix-up, so every weight is drawn."""
    model = nk.Sequential(layers, input_shape=input_shape, device=device, seed=0, dtype=dtype)
    random = np.random.default_rng(1)
    model.set_weights(
        random.uniform(0.5, 1.5, each.shape) if "variance" in name else random.normal(0, 0.5, each.shape)
        for name, each in model.named_weights().items()
    )
    return model


def normal(*shape, seed=2):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


@contextlib.contextmanager
def quick_keras():
    """Keras, for models whose weights are then set. Each runs once or twice, so compiling is most of its cost."""
    keras = pytest.importorskip("keras")
    pytest.importorskip("jax").config.update("jax_disable_most_optimizations", True)
    with contextlib.ExitStack() as patches:
        for name in ("VarianceScaling", "Orthogonal", "RandomUniform"):  # compiled for each shape
            patches.enter_context(mock.patch.object(getattr(keras.initializers, name), "__call__", _ones))
        yield keras


def _ones(initializer, shape, dtype=None):
    return np.ones(shape, dtype or "float32")


def keras_twin(model, make_layers):
    """`make_layers` is given the module keras.layers."""
    with quick_keras() as keras:
        twin = keras.Sequential([keras.Input(model.input_shape), *make_layers(keras.layers)])
    twin.set_weights(model.get_weights())
    return twin


def keras_gradients(twin, x, loss_of):
    """The predictions; and in training, `loss_of(outputs)` with any penalties, its gradients and the new statistics."""
    jax = pytest.importorskip("jax")

    def total(weights):
        others = [each.value for each in twin.non_trainable_variables]
        predictions, _ = twin.stateless_call(weights, others, x, training=False)
        outputs, others, penalties = twin.stateless_call(weights, others, x, training=True, return_losses=True)
        return loss_of(outputs) + sum(penalties), (predictions, others)

    (loss, (predictions, others)), gradients = jax.jit(jax.value_and_grad(total, has_aux=True))(
        [each.value for each in twin.trainable_variables]
    )
    return predictions, float(loss), gradients, others


def assert_close(actual, expected, tolerance=1e-5):
    """Arrays, or lists of them, to within a share of the largest expected value."""
    pairs = zip(actual, expected, strict=True) if isinstance(actual, list) else [(actual, expected)]
    for ours, theirs in pairs:
        theirs = np.asarray(theirs)
        assert np.shape(ours) == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * max(np.abs(theirs).max(), 1), equal_nan=False)


def assert_same_weights(model, other):
    theirs = other if isinstance(other, list) else other.get_weights()
    for ours, expected in zip(model.get_weights(), theirs, strict=True):
        np.testing.assert_array_equal(ours, expected)
