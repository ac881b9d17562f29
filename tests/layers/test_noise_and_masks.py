"""The layers that act only in training, and steps that are masked by their value."""

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, normal, random_model


def in_training(layer, x):
    """What a layer puts out in a training step, read from the gradient of a weight for each number of the one row."""

    class Probe(nk.Layer):
        def build(self, shape):
            self.factor = self.weight(shape, "ones")

        def forward(self, x, context):
            return (x * self.factor).reshape(x.shape[0], -1).sum(1, keepdims=True)

    model = nk.Sequential([layer.replace(trainable=False), Probe()], input_shape=x.shape, device="numpy", seed=0)
    return model, lambda: model.gradients(x[None], [-1e6], loss="mae")[1][0]


def test_gaussian_noise_is_normal_with_its_deviation():
    noise = in_training(nk.GaussianNoise(0.5), np.ones(20_000))[1]() - 1
    assert (noise.mean(), noise.std(), (abs(noise) > 1).mean()) == pytest.approx((0, 0.5, 0.0455), abs=0.01)


def test_spatial_dropout_zeroes_whole_channels():
    y = in_training(nk.Dropout(0.25, spatial=True), np.ones((2, 3, 2000)))[1]()
    assert_close(y, np.broadcast_to(y[0, 0] > 0, y.shape) / 0.75)
    assert (y == 0).mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("option", ["dropout", "recurrent_dropout"])
def test_a_cell_drops_the_same_units_at_every_step(option):
    cell = nk.SimpleRNN(200, activation=None, use_bias=False, return_sequences=True, **{option: 0.5})
    model, outputs = in_training(cell, np.ones((3, 200)))
    model.set_weights([np.eye(200), np.eye(200), np.ones((3, 200))])
    dropped, kept = {"dropout": ((0, 0, 0), (2, 4, 6)), "recurrent_dropout": ((1, 1, 1), (1, 3, 7))}[option]
    assert set(map(tuple, outputs().T.tolist())) == {dropped, kept}
    assert_close(model.layer_output(0, np.ones((1, 3, 200)))[0, :, 0], [1, 2, 3])


@pytest.mark.parametrize("cell", [nk.LSTM(3, recurrent_dropout=0.5), nk.GRU(3, dropout=0.3, recurrent_dropout=0.5)])
def test_a_masked_cell_with_dropout_trains_alike_when_compiled(cell, cpu):
    x, y = normal(4, 5, 2) * (normal(4, 5, 1) > -0.5), normal(4, 3)
    ours, reference = (random_model([nk.Masking([cell.replace()])], (5, 2), device=each) for each in (cpu, "numpy"))
    assert_close(ours.gradients(x, y)[1], reference.gradients(x, y)[1])


def test_masked_steps_and_padding_together_count_as_absent():
    model = random_model([nk.Masking([nk.Bidirectional(nk.LSTM(2))], mask_value=-1)], (None, 2))
    long, short = normal(5, 2), normal(2, 2)
    expected = np.concatenate([model.predict(each[None]) for each in (long, short)])
    assert_close(model.predict([np.insert(long, [0, 3], -1, axis=0), np.insert(short, 2, -1, axis=0)]), expected)


@pytest.mark.parametrize(
    ("layer", "message"),
    [(nk.Masking([nk.GRU(2)]), r"layer 1 \(Masking\)"), (nk.GRU(2, recurrent_dropout=0.1), "recurrent_dropout")],
)
def test_a_stream_refuses_what_needs_whole_sequences(layer, message):
    with pytest.raises(nk.NetkilnError, match=message):
        random_model([layer], (None, 2)).stream().run(normal(3, 2), normal(3, 2))
