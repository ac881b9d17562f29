"""What small libraries get wrong. The test of initializers is with the layers."""

import random

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, assert_same_weights, normal
from training.small_problems import LABELS, NUMBERS, X, classifier, passing_through, regressor


def test_semantics_of_seeds():
    def trained(seed):
        model = classifier(seed=seed)
        model.fit(X, LABELS, validation_split=0.2, progress=False)
        return model

    global_states = np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate()
    assert_same_weights(trained(0), trained(0))
    assert not np.array_equal(trained(0).get_weights()[0], trained(1).get_weights()[0])
    drawn = trained(None)
    assert drawn.seed != trained(None).seed
    assert_same_weights(drawn, trained(drawn.seed))
    assert global_states == (np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate())


@pytest.mark.parametrize(
    ("pool", "values", "outputs", "gradient"),
    [
        (nk.MaxPool1D(3, strides=1, padding=1), [-5, -1, -3, -4], [-1, -1, -1, -3], [0, 3, 1, 0]),
        (nk.MinPool1D(3, strides=1, padding=1), [5, 1, 3, 4], [1, 1, 1, 3], [0, 3, 1, 0]),
        (nk.AvgPool1D(2, strides=1, padding="same"), [2, 4, 8], [3, 6, 8], [0.5, 1, 1.5]),
        (nk.MaxPool1D(2, strides=3), [7, 7, 9, 2, 2], [7, 2], [1, 0, 0, 1, 0]),
        (nk.GlobalMinPool1D(), [3, 2, 2], [2], [0, 1, 0]),
    ],
    ids=["max padding and overlaps", "min padding", "average padding", "ties and strides", "global ties"],
)
@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_semantics_of_pooling(device, pool, values, outputs, gradient):
    layers = [nk.Dense(len(values), use_bias=False), nk.Reshape((-1, 1)), pool.replace(), nk.Flatten()]
    model = nk.Sequential(layers, input_shape=(1,), device=device)
    model.set_weights([[values]])
    below = np.array([outputs]) - 1.0  # so that the loss is 1 only if the outputs are right, with slopes that are equal
    loss, (slopes,) = model.gradients([1], below, loss="mse")
    assert_close([loss, slopes[0] * len(outputs) / 2], [1, gradient])


@pytest.mark.parametrize("pool", [nk.MaxPool1D(3), nk.MinPool1D(3), nk.AvgPool1D(3), nk.GlobalMaxPool1D()], ids=repr)
def test_semantics_of_pooling_a_nan(pool):
    class Root(nk.Layer):
        def forward(self, x, context):
            return nk.ops.sqrt(x)

    x = np.array([[-1, 4, 9], [4, -1, 9], [4, 9, -1], [4, 4, 4]])[..., None]
    outputs = nk.Sequential([Root(), pool], device="numpy").predict(x)
    np.testing.assert_array_equal(outputs.ravel(), [np.nan, np.nan, np.nan, 2])


def test_semantics_of_batches():
    model = passing_through(1)
    history = model.fit(X[:5, 0], NUMBERS[:5], optimizer=nk.SGD(0), batch_size=4, progress=False)
    assert history["loss"] == pytest.approx([np.mean((X[:5, 0] - NUMBERS[:5]) ** 2)])
    model.fit([0] * 5, [0, 0, 0, 0, 3], optimizer=nk.SGD(0.5), batch_size=4, shuffle=False, progress=False)
    assert model.get_weights()[1] == pytest.approx([3])  # the last row was a batch of its own
    model = classifier()
    model.fit(X, LABELS, progress=False)
    for batch_size in (1, 7):
        assert_close(model.predict(X, batch_size=batch_size), model.predict(X), 1e-6)


def test_semantics_of_softmax_and_sigmoid():
    loss, (_, slope) = passing_through(2, "softmax").gradients([[500, -500]], [1])
    assert_close([loss, slope], [1000, [1, -1]])
    loss, (_, slope) = passing_through(1, "sigmoid").gradients([[-500]], [1])
    assert_close([loss, slope], [500, [-1]])
    logits, y = normal(3), normal(3, seed=3)
    p = np.exp(logits) / np.exp(logits).sum()
    _, (_, slope) = passing_through(3, "softmax").gradients([logits], [y], loss="mse")
    assert_close(slope, (np.diag(p) - np.outer(p, p)) @ (2 * (p - y) / 3))


def test_semantics_of_optimizers():
    """Under a constant gradient each of Adam's steps is the learning rate, if its bias correction is right."""
    model = passing_through(1, dtype="float64")
    options = {"x": np.zeros(6), "y": np.full(6, 100), "loss": "mae", "batch_size": 2, "progress": False}
    model.fit(**options, optimizer=nk.Adam(0.1, epsilon=1e-12), epochs=2)
    assert model.get_weights()[1] == pytest.approx([0.6])
    model.fit(np.zeros(1), [-100], progress=False)
    momentum = 0.9 * (1 - 0.9**6) - 0.1  # of six gradients one way and one back
    assert model.get_weights()[1] == pytest.approx([0.6 + 0.1 * momentum / (1 - 0.9**7)])


def test_semantics_of_targets():
    model = regressor()
    expected = np.mean((model.predict(X)[:, 0] - NUMBERS) ** 2)
    assert model.evaluate(X, NUMBERS)["loss"] == pytest.approx(expected)
    assert model.evaluate(X, NUMBERS[:, None])["loss"] == pytest.approx(expected)
    assert classifier().evaluate(X, LABELS) == classifier().evaluate(X, LABELS[:, None])
    with pytest.raises(nk.NetkilnError, match=r"outputs of shape \(4, 4\), but y has the shape \(4,\)"):
        passing_through(4).evaluate(X[:4], NUMBERS[:4])
