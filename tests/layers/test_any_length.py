"""A user's own maths on an axis of any length. The reference is the same source, run by NumPy."""

import itertools
import math

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, normal


def model_of(function, device="numpy", shape=(None, 2)):
    class Own(nk.Layer):
        def forward(self, x, context):
            return function(nk.ops, x)

    return nk.Sequential([Own()], input_shape=shape, device=device, dtype="float64")


def causal_mean(m, x):
    steps = m.arange(x.shape[1], dtype="float64")
    return (m.where(steps[:, None] >= steps, 1, 0)[:, :, None] * x[:, None]).sum(2) / (steps[:, None] + 1)


MATHS = {
    "positions": lambda m, x: x * m.arange(1, x.shape[1] + 1)[:, None] + m.arange(x.shape[1], 0, -1)[:, None],
    "stepped positions": lambda m, x: x[:, ::2] * m.arange(0, x.shape[1], 2)[:, None],
    "roots": lambda m, x: x / x.shape[1] ** 0.5 + 2 ** (-x.shape[1] / 3) + 0.25 * x.shape[0] - 1 / x.shape[1],
    "whole numbers": lambda m, x: x * (7 // x.shape[1] + 7 % x.shape[1] + x.shape[1] % 3 + np.int64(2) * x.shape[1]),
    "comparisons": lambda m, x: (
        m.where(x.shape[1] > 1, x, -x) + m.where(x.shape[1] == 4, 1, 0) * x + x * (x.shape[0] != x.shape[1])
    ),
    "signs and logic": lambda m, x: x * abs(x.shape[1] - 4.5) + m.where(~(np.int64(4) < x.shape[1]), x, 0),
    "causal mask": causal_mean,
    "made to size": lambda m, x: (
        m.ones((x.shape[0], x.shape[1], 1)) * m.eye(x.shape[1]).sum()
        + m.full(x.shape, 2.0) * m.linspace(0, 3, x.shape[1], dtype="float64")[:, None]
    ),
}


def test_maths_on_a_length_is_numpys(device):
    def everything(m, x):
        return m.concatenate([each(m, x) for each in MATHS.values()], 1)

    model = model_of(everything, device)
    for rows, length in ((1, 1), (3, 4), (5, 5), (2, 11)):
        x = normal(rows, length, 2).astype(float)
        np.testing.assert_allclose(model.predict(x), everything(np, x), rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize(
    "look",
    [
        lambda n: n > 1,
        lambda n: n == 1,
        lambda n: n != 3,
        lambda n: n in (1, 2),
        lambda n: (n, 2) == (5, 2),
        lambda n: n % 2 == 0,
        lambda n: min(n, 5),
        lambda n: range(n),
        lambda n: math.sqrt(n),
        lambda n: np.sqrt(n),
        lambda n: np.arange(n),
        lambda n: int(n / 2),
    ],
)
@pytest.mark.parametrize("axis", [0, 1])
def test_python_cannot_look_at_a_size_that_is_not_known_yet(look, axis):
    with pytest.raises(nk.NetkilnError, match=r"Layer 1 \(Own\).* only when the model runs"):
        model_of(lambda m, x: x if look(x.shape[axis]) else -x)


def test_reshape_works_out_the_last_size_beside_a_length_that_was_cut():
    def pairs(m, x):
        products = x[:, 1:, :, None] * x[:, :-1, None, :]
        return products.reshape(*products.shape[:2], -1)

    x = normal(3, 5, 2).astype(float)
    np.testing.assert_allclose(model_of(pairs).predict(x), pairs(np, x), rtol=1e-13)


def test_what_holds_for_every_length_can_be_asked():
    def checked(m, x):
        assert x.shape == (x * 2).shape
        assert x.shape[1] != 0
        assert x.shape[1] not in (None, -1)
        return x

    assert model_of(checked).output_shape == (None, 2)


ENDS = [None, 0, 1, 3, -1, -2]


@pytest.mark.parametrize("step", [None, 2, -1, -3])
def test_a_slice_is_numpys_or_is_refused(step):
    kept = 0
    for start, stop in itertools.product(ENDS, ENDS):
        key = slice(start, stop, step)
        try:
            model = model_of(lambda m, x, key=key: m.concatenate([x[:, :1], x[:, key]], 1))
        except nk.NetkilnError:
            assert not range(9)[key]
            continue
        for length in (1, 2, 3, 4, 9):
            x = normal(2, length, 2)
            try:
                found = model.predict(x)
            except nk.NetkilnError:
                assert length < 9 or not range(9)[key]
                continue
            np.testing.assert_array_equal(found[:, 1:], x[:, key])
            kept += 1
    assert kept > 50


@pytest.mark.parametrize(
    ("function", "shortest"),
    [
        (lambda m, x: x[:, -1] - x[:, :-1][:, -1], 2),
        (lambda m, x: m.concatenate([x[:, :1], x[:, :1], x[:, :-1][:, :-1]], 1), 2),
        (lambda m, x: x[:, 1:].max(1), 2),
        (lambda m, x: x[:, 3] + x[:, x.shape[1] // 2], 4),
        (lambda m, x: m.take(x, [2, -1], 1), 3),
    ],
)
def test_a_sequence_too_short_for_a_slice_is_refused_by_name(function, shortest, cpu):
    model = model_of(function, cpu)
    x = normal(20, shortest, 2)
    assert_close([model.predict(x)], [function(np, x.astype(float))], 1e-12)
    for rows in (1, 20):  # a few rows take a way of their own
        with pytest.raises(nk.NetkilnError, match=rf"sequences of {shortest - 1} step.*layer 1 \(Own\) reaches past"):
            model.predict(x[:rows, 1:])


class Positions(nk.Layer):
    def build(self, shape):
        self.table, self.mix = self.weight((6, 5)), self.weight((5, shape[-1]))

    def forward(self, x, context):
        return x + self.table[None, : x.shape[1]] @ self.mix + (self.table[None] @ self.mix)[:, 0]


def test_a_table_of_positions_learns_and_refuses_a_longer_sequence(device):
    model = nk.Sequential([Positions()], input_shape=(None, 2), device=device, dtype="float64", seed=0)
    (table, mix), x = model.get_weights(), normal(3, 4, 2).astype(float)
    expected = x + table[:4] @ mix + table[0] @ mix
    assert_close([model.predict(x)], [expected], 1e-12)
    back = np.zeros((6, 2))
    back[:4] = 2 * expected.sum(0) / x.size
    back[0] += back.sum(0)
    assert_close(model.gradients(x, np.zeros_like(x))[1], [back @ mix.T, table.T @ back], 1e-12)
    with pytest.raises(nk.NetkilnError, match=r"sequences of 7 steps, layer 1 \(Positions\)"):
        model.predict(normal(1, 7, 2))


def test_a_last_batch_too_small_for_a_loss_is_refused_before_training():
    @nk.register
    def beside_second(targets, outputs):
        return nk.ops.square(outputs - targets - outputs[1])

    model, x = nk.Sequential([nk.Dense(2)], input_shape=(2,), device="numpy"), normal(9, 2)
    with pytest.raises(nk.NetkilnError, match="a batch of 1 row, the loss beside_second"):
        model.fit(x, x, loss=beside_second, batch_size=4)
    assert model.loss is None
