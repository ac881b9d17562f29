"""`model.layer_states`: what recurrent layers hold at each step."""

import numpy as np
import pytest

import netkiln as nk

X = np.random.default_rng(0).normal(size=(3, 5, 2))


def model_of(*layers):
    return nk.Sequential(list(layers), input_shape=(None, 2), device="numpy", dtype="float64", seed=0)


def test_an_lstm_shows_its_output_and_its_memory():
    model = model_of(nk.LSTM(4), nk.Dense(1))
    kernel, recurrent, bias = model.get_weights()[:3]
    shown, h, c = model.layer_states(0, X), np.zeros((3, 4)), np.zeros((3, 4))
    assert list(shown) == ["h", "c"]
    for t in range(5):
        i, f, candidate, o = np.split(X[:, t] @ kernel + h @ recurrent + bias, 4, axis=1)
        c = c / (1 + np.exp(-f)) + np.tanh(candidate) / (1 + np.exp(-i))
        h = np.tanh(c) / (1 + np.exp(-o))
        np.testing.assert_allclose([shown["h"][:, t], shown["c"][:, t]], [h, c], atol=1e-12)


def test_a_block_shows_each_of_its_cells_and_unequal_sequences_keep_their_lengths():
    model = model_of(nk.Bidirectional(nk.GRU(3, return_sequences=True)))
    sequences = [X[0], X[1, :2]]
    shown = model.layer_states(0, sequences)
    assert list(shown) == ["gru_1/h", "gru_2/h"]
    for ahead, back, output in zip(*shown.values(), model.predict(sequences), strict=True):
        np.testing.assert_allclose(np.hstack([ahead, back]), output, atol=1e-12)


def test_a_layer_without_a_state_is_refused_by_name():
    with pytest.raises(nk.NetkilnError, match=r"layer 2 \(Dense\) is not recurrent"):
        model_of(nk.LSTM(4), nk.Dense(1)).layer_states(1, X)
