"""Sequences of unequal length, and weights for each step. The reference is each sequence on its own."""

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, normal, random_model

LENGTHS = np.array([3, 7, 1, 5])
X = [normal(length, 2, seed=length) for length in LENGTHS]
EACH_STEP = {"return_sequences": True}


def model_of(*layers):
    return random_model(list(layers), (None, 2), dtype="float64")


@pytest.mark.parametrize(
    "layers",
    [
        [nk.Dense(3), nk.LSTM(2)],
        [nk.LRU(3, **EACH_STEP), nk.LayerNorm(), nk.LRU(2)],
        [nk.Bidirectional(nk.GRU(2, **EACH_STEP)), nk.Bidirectional(nk.LRU(2)), nk.Dense(2)],
        [nk.Dense(2), nk.Conv1D(3, 4, padding="same"), nk.Concat([[nk.GlobalAvgPool1D()], [nk.GlobalMaxPool1D()]])],
        [nk.Residual([nk.Conv1D(2, 2, padding="causal")]), nk.Slice(1), nk.GlobalMinPool1D()],
        [nk.Bidirectional(nk.SimpleRNN(2, **EACH_STEP)), nk.Dense(3)],
    ],
    ids=repr,
)
def test_padding_changes_no_prediction_or_gradient(layers):
    model = model_of(*layers)
    alone = [model.predict(x[None])[0] for x in X]
    assert_close(list(model.predict(X, batch_size=3)), alone, 1e-12)
    y = [normal(*each.shape, seed=9) for each in alone]
    shares = LENGTHS / LENGTHS.sum() if alone[0].ndim == 2 else np.full(4, 0.25)
    parts = [model.gradients(x[None], target[None], loss="mse") for x, target in zip(X, y, strict=True)]
    loss, gradients = model.gradients(X, y, loss="mse")
    assert loss == pytest.approx(shares @ [each[0] for each in parts], rel=1e-12)
    expected = [np.tensordot(shares, each, 1) for each in zip(*(part[1] for part in parts), strict=True)]
    assert_close(gradients, expected, 1e-12)


def test_batch_normalisation_leaves_padding_out_of_its_statistics():
    model = nk.Sequential([nk.BatchNorm(momentum=0), nk.GRU(1)], device="numpy", dtype="float64")
    model.fit(X, np.zeros(4), progress=False)
    assert model.input_shape == (None, 2)
    assert_close(model.get_weights()[2:4], [np.vstack(X).mean(0, float), np.vstack(X).var(0, float)], 1e-12)


@pytest.mark.parametrize("one_hot", [False, True])
def test_metrics_count_only_real_steps(one_hot):
    model = model_of(nk.GRU(4, **EACH_STEP), nk.Dense(3, activation="softmax"))
    y = [np.arange(length) % 3 for length in LENGTHS]
    found, labels = np.vstack(model.predict(X)), np.concatenate(y)
    scores = model.evaluate(
        X, [np.eye(3)[each] for each in y] if one_hot else y, metrics=["accuracy", "confusion_matrix"]
    )
    assert scores["loss"] == pytest.approx(-np.log(found[np.arange(16), labels]).mean())
    assert scores["accuracy"] == (found.argmax(1) == labels).mean()
    assert scores["confusion_matrix"].sum(1).tolist() == np.bincount(labels).tolist()


def test_a_step_with_no_weight_needs_no_target():
    model, x = model_of(nk.LSTM(3, **EACH_STEP), nk.Dense(1)), normal(4, 5, 2)
    weights = np.random.default_rng(0).integers(3, size=(4, 5))
    y = np.where(weights > 0, normal(4, 5), np.nan)
    errors = model.predict(x)[..., 0] - y
    scores = model.evaluate(x, y, sample_weight=weights, metrics=["mae", "rmse"])
    assert scores["loss"] == pytest.approx(np.nansum(weights * errors**2) / 20)
    assert (scores["mae"], scores["rmse"]) == pytest.approx((np.nanmean(abs(errors)), np.nanmean(errors**2) ** 0.5))


def test_a_validation_split_keeps_each_sequence_with_its_length():
    model, y = model_of(nk.GRU(1, **EACH_STEP)), [x[:, 0] for x in X]
    history = model.fit(X, y, validation_split=0.5, shuffle=False, progress=False)
    assert history["val_loss"][0] == pytest.approx(model.evaluate(X[2:], y[2:])["loss"], rel=1e-12)


class Centred(nk.Layer):
    def forward(self, x, context):
        return x - x.mean(1, keepdims=True)


@pytest.mark.parametrize(
    "layer",
    [nk.MaxPool1D(2), nk.AvgPool1D(2, strides=1, padding="same"), nk.Conv1D(2, 2), nk.Slice(-1, axis=1), Centred()],
    ids=repr,
)
def test_a_layer_that_would_see_the_padding_is_refused_by_name(layer):
    with pytest.raises(nk.NetkilnError, match=rf"layer 1.1 \({type(layer).__name__}\) would mix their steps"):
        model_of(nk.Concat([[layer]]), nk.GRU(1)).predict(X)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: random_model([nk.GRU(1)], (7, 2)).predict(X), r"input_shape=\(None, 2\)"),
        (lambda: model_of(nk.GRU(1)).predict([*X, np.zeros((0, 2))]), "Sequence 4 of x is empty"),
        (lambda: model_of(nk.GRU(1)).predict([*X, np.zeros((2, 3))]), "not in the shape of a step"),
        (lambda: model_of(nk.GRU(2, **EACH_STEP)).evaluate(X, X[::-1]), "Sequence 0 has 3 steps in x, but 5 in y"),
        (lambda: model_of(nk.GRU(1)).evaluate(X, np.zeros(4), sample_weight=np.ones((4, 7))), "output for each"),
        (lambda: model_of(nk.GRU(2, **EACH_STEP)).evaluate(X, X, sample_weight=np.zeros((4, 7))), "0 at every step"),
    ],
)
def test_a_mistake_is_named(call, words):
    with pytest.raises(nk.NetkilnError, match=words):
        call()
