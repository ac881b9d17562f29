import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, keras_gradients, keras_twin, normal, random_model

X = normal(4, 6, 3)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Gated(nk.Cell):
    units: int = 32

    def build(self, features):
        self.w = self.weight((features + self.units, 2 * self.units), "glorot_uniform")
        return (self.units,)

    def step(self, state, x):
        (h,) = state
        gate, candidate = nk.ops.split(nk.ops.concatenate([x, h], axis=-1) @ self.w, 2, axis=-1)
        h = h + nk.ops.sigmoid(gate) * (nk.ops.tanh(candidate) - h)
        return (h,), h


@pytest.mark.parametrize(
    "make",
    [
        lambda k: [k.SimpleRNN(5, return_sequences=True, activation="elu"), k.SimpleRNN(2, use_bias=False)],
        lambda k: [k.LSTM(5, return_sequences=True), k.Dense(4), k.LSTM(2, recurrent_activation="hard_sigmoid")],
        lambda k: [k.GRU(5, return_sequences=True), k.GRU(2, reset_after=False, recurrent_regularizer="l2")],
        lambda k: [k.Bidirectional(k.LSTM(3, return_sequences=True)), k.Bidirectional(k.GRU(2), merge_mode="mul")],
    ],
    ids=["SimpleRNN", "LSTM", "GRU", "Bidirectional"],
)
def test_outputs_and_gradients_match_keras(make):
    model = random_model(make(nk), X.shape[1:])
    y = normal(*model.predict(X).shape, seed=3)
    outputs, loss, gradients, _ = keras_gradients(keras_twin(model, make), X, lambda found: ((found - y) ** 2).mean())
    assert_close(model.predict(X), outputs)
    assert_close(list(model.gradients(X, y, loss="mse")[1]), gradients)
    assert model.evaluate(X, y, loss="mse")["loss"] == pytest.approx(loss, rel=1e-5)


def test_peepholes_show_the_old_memory_to_two_gates_and_the_new_to_the_third():
    model = random_model([nk.LSTM(2, peepholes=True)], X.shape[1:], dtype="float64")
    kernel, recurrent, bias, peephole = model.get_weights()
    h = c = np.zeros((4, 2))
    for x in X.transpose(1, 0, 2):
        i, f, candidate, o = np.split(x @ kernel + h @ recurrent + bias, 4, axis=1)
        c = sigmoid(f + peephole[1] * c) * c + sigmoid(i + peephole[0] * c) * np.tanh(candidate)
        h = sigmoid(o + peephole[2] * c) * np.tanh(c)
    assert_close(model.predict(X), h, 1e-12)


def test_an_lru_is_its_complex_recurrence():
    model = random_model([nk.LRU(2, return_sequences=True)], X.shape[1:], dtype="float64")
    kernel, log_decay, log_phase, output, skip = model.get_weights()
    factor, state, expected = np.exp(-np.exp(log_decay) + 1j * np.exp(log_phase)), 0, []
    for x in X.transpose(1, 0, 2):
        state = factor * state + np.sqrt(1 - abs(factor) ** 2) * (x @ (kernel[:, :2] + 1j * kernel[:, 2:]))
        expected.append(np.hstack([state.real, state.imag]) @ output + x @ skip)
    assert_close(model.predict(X), np.stack(expected, 1), 1e-12)


def test_first_weights_keep_a_memory():
    layers = [nk.LSTM(3, return_sequences=True), nk.LRU(500, r_min=0.8, r_max=0.9, max_phase=0.1)]
    weights = nk.Sequential(layers, input_shape=(None, 2), device="numpy", seed=0).named_weights()
    assert weights["lstm_1/bias"].tolist() == [0] * 3 + [1] * 3 + [0] * 6
    assert_close(weights["lstm_1/recurrent_kernel"] @ weights["lstm_1/recurrent_kernel"].T, np.eye(3))
    radii, phases = np.exp(-np.exp(weights["lru_1/log_decay"])), np.exp(weights["lru_1/log_phase"])
    assert (radii.min(), radii.max(), phases.min(), phases.max()) == pytest.approx((0.8, 0.9, 0, 0.1), abs=0.002)


def test_your_own_cell_is_its_step_function_and_is_saved(tmp_path):
    nk.register(Gated)
    model = random_model([nk.RNN(Gated(2), return_sequences=True), nk.Slice(-1, axis=1)], X.shape[1:])
    h = np.zeros((4, 2))
    for x in X.transpose(1, 0, 2):
        gate, candidate = np.split(np.hstack([x, h]) @ model.get_weights()[0], 2, axis=1)
        h = h + sigmoid(gate) * (np.tanh(candidate) - h)
    model.save(tmp_path / "m.h5")
    assert_close(nk.load(tmp_path / "m.h5", device="numpy").predict(X)[:, 0], h)


def test_both_directions_bring_their_weights_into_a_new_model():
    model = random_model([nk.Bidirectional(nk.GRU(2, name="g"))], X.shape[1:])
    assert {name.split("/")[0] for name in model.named_weights()} == {"g", "backward_g"}
    np.testing.assert_array_equal(nk.Sequential(model.layers, device="numpy").predict(X), model.predict(X))


@pytest.mark.parametrize("each_step", [False, True])
def test_the_gradient_by_lag_of_a_linear_cell_falls_by_its_recurrent_weight(each_step):
    model = nk.Sequential([nk.SimpleRNN(1, activation="linear", return_sequences=each_step)], input_shape=(5, 1))
    model.set_weights([[[3.0]], [[0.5]], [0.0]])
    found = model.gradient_by_lag(np.zeros((2, 5, 1)), np.ones((2, 5) if each_step else 2))
    assert_close(found["simple_rnn_1"], 2 * 3 * 0.5 ** np.arange(5))


def test_a_mixed_stack_trains_alike_on_every_device(device):
    nk.register(Gated)
    layers = [nk.Bidirectional(nk.GRU(3, return_sequences=True)), Gated(2, return_sequences=True), nk.LRU(2)]
    x = [normal(length, 2, seed=length) for length in (3, 6, 1, 4, 2)]
    model, reference = (random_model(layers, (None, 2), **each) for each in ({"device": device}, {"dtype": "float64"}))
    for each in (model, reference):
        each.fit(x, np.arange(5) % 2, optimizer=nk.SGD(0.1), batch_size=3, epochs=2, progress=False)
    assert_close(model.get_weights(), reference.get_weights(), 1e-5)


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        (
            [nk.Dense(3), nk.LSTM(32), nk.LSTM(2)],
            r"Layer 3 \(LSTM\) needs a sequence \(time, features\) but gets a vector of 32 from layer 2 \(LSTM\). "
            "Set return_sequences=True on layer 2.",
        ),
        ([nk.Bidirectional(nk.GRU(2)), nk.Dropout(0.1), nk.GRU(1)], "return_sequences=True on layer 1.1 and 1.2"),
        ([nk.Bidirectional(nk.Dense(2))], "needs recurrent layers inside it"),
        ([nk.Bidirectional(nk.GRU(2), backward_layer=nk.GRU(2, return_sequences=True))], "two directions that end"),
        ([type("Wrong", (Gated,), {"build": lambda self, features: 3})()], "must return the sizes"),
        ([type("Wrong", (Gated,), {"step": lambda self, state, x: (x, x)})()], "must return the parts"),
        ([type("Wrong", (Gated,), {"step": lambda self, state, x: ((x,), x)})()], "a state like its own"),
    ],
)
def test_a_mistake_is_named(layers, words):
    with pytest.raises(nk.NetkilnError, match=words):
        nk.Sequential(layers, input_shape=(None, 3), device="numpy")
