import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close


def first_weight(layer, shape, seed=0):
    return nk.Sequential([layer], input_shape=shape, seed=seed, device="numpy").get_weights()[0]


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
@pytest.mark.parametrize("family", ["glorot", "he", "lecun"])
@pytest.mark.parametrize(
    ("layer", "shape", "fan_in", "fan_out"),
    [
        (nk.Dense(400), (100,), 100, 400),
        (nk.Conv2D(128, 3), (3, 3, 32), 9 * 32, 9 * 128),
        (nk.Conv1D(256, 5, groups=2), (5, 64), 5 * 32, 5 * 256),
        (nk.Conv2DTranspose(128, 3), (3, 3, 32), 9 * 32, 9 * 128),
    ],
    ids=repr,
)
def test_semantics_of_initializers(layer, shape, fan_in, fan_out, family, distribution):
    values = first_weight(layer.replace(kernel_initializer=f"{family}_{distribution}"), shape)
    variance = {"glorot": 2 / (fan_in + fan_out), "he": 2 / fan_in, "lecun": 1 / fan_in}[family]
    assert abs(values.mean()) < 4 * np.sqrt(variance / values.size)
    assert values.var() == pytest.approx(variance, rel=0.03)
    if distribution == "uniform":
        assert [-values.min(), values.max()] == pytest.approx([np.sqrt(3 * variance)] * 2, rel=1e-3)


@pytest.mark.parametrize(
    "name", ["glorot_uniform", "glorot_normal", "he_normal", "lecun_uniform", "random_uniform", "random_normal"]
)
def test_the_distribution_is_that_of_keras(name):
    keras = pytest.importorskip("keras")
    ours = first_weight(nk.Conv2D(128, 3, kernel_initializer=name), (3, 3, 64))
    theirs = np.asarray(type(keras.initializers.get(name))(seed=0)(ours.shape))
    shares = [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]
    np.testing.assert_allclose(np.quantile(ours, shares), np.quantile(theirs, shares), atol=0.06 * theirs.std())


@pytest.mark.parametrize(
    ("initializer", "mean", "deviation"),
    [
        (nk.RandomNormal(mean=2, stddev=3), 2, 3),
        (nk.RandomUniform(minval=1, maxval=4), 2.5, 3 / np.sqrt(12)),
        (nk.Constant(0.25), 0.25, 0),
        ("ones", 1, 0),
        ("zeros", 0, 0),
    ],
)
def test_an_initializer_follows_its_parameters(initializer, mean, deviation):
    values = first_weight(nk.Dense(300, kernel_initializer=initializer), (300,))
    assert [values.mean(), values.std()] == pytest.approx([mean, deviation], rel=0.02)


def test_orthogonal_and_identity_make_such_matrices():
    tall, wide = (first_weight(nk.Dense(n, kernel_initializer=nk.Orthogonal(gain=2)), (8 - n,)) for n in (3, 5))
    assert_close([tall.T @ tall, wide @ wide.T], [4 * np.eye(3)] * 2)
    assert_close(first_weight(nk.Dense(2, kernel_initializer=nk.Identity(gain=3)), (4,)), 3 * np.eye(4, 2))
