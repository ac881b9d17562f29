"""The features of a network's frozen start are computed once, and that changes no result."""

import numpy as np
import pytest

import netkiln as nk
from netkiln.inference import frozen_start

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(40, 6)).astype(np.float32), RANDOM.normal(size=(40, 1))
FROZEN = {"trainable": False, "activation": "tanh"}
FIT = {"epochs": 3, "batch_size": 16, "validation_split": 0.25, "progress": False}


@pytest.fixture
def computed(monkeypatch):
    """How many rows each run of a frozen start took. Even the cheapest start counts."""
    counts, shown_for = [], frozen_start.shown_for

    def counting(state, compiled, given, batch, *more):
        counts.extend([len(given)] * (not more))
        return shown_for(state, compiled, given, batch, *more)

    monkeypatch.setattr(frozen_start, "shown_for", counting)
    monkeypatch.setattr(frozen_start, "LEAST_WORK", 1)
    monkeypatch.setattr(frozen_start, "_kept", frozen_start._Kept())
    return counts


def compare(make, monkeypatch, *rows, callbacks=list, exact=False, **options):
    """The same fit with the features computed once, and in every step."""
    results = []
    for least in (1, np.inf):
        monkeypatch.setattr(frozen_start, "LEAST_WORK", least)
        history = (model := make()).fit(*rows or (X, Y), callbacks=callbacks(), **FIT | options)
        results.append([*model.get_weights(), history["loss"], history["val_loss"]])
    for ours, plain in zip(*results, strict=True):
        np.testing.assert_allclose(ours, plain, rtol=0 if exact else 1e-5, atol=0 if exact else 1e-6)


def chain(*layers, device="numpy"):
    return lambda: nk.Sequential([*layers, nk.Dense(1)], device=device, seed=0)


def test_each_row_goes_through_the_frozen_layers_once(computed, monkeypatch, device):
    layers = [nk.Dense(8, **FROZEN), nk.BatchNorm(trainable=False), nk.Dropout(0.3), nk.Dense(4, **FROZEN)]
    compare(chain(*layers, device=device), monkeypatch, sample_weight=abs(Y), exact=device == "cpu")
    assert computed == [30, 10]


def test_features_outlast_a_fit_and_a_model_but_not_their_weights(computed):
    first, second = (chain(nk.Dense(8, **FROZEN), device="cpu")() for _ in range(2))
    first.fit(X[:30], Y[:30], progress=False)
    second.fit(X[::-1], Y[::-1], progress=False)
    loss, predictions = second.evaluate(X, Y)["loss"], second.predict(X)
    assert computed == [30, 10]
    kernel, bias, *head = second.get_weights()
    np.testing.assert_allclose(predictions, np.tanh(X @ kernel + bias) @ head[0] + head[1], atol=1e-6)
    assert loss == pytest.approx(np.mean((predictions - Y) ** 2), rel=1e-5)
    second.set_weights([kernel + 1, bias, *head])
    np.testing.assert_allclose(second.predict(X), np.tanh(X @ (kernel + 1) + bias) @ head[0] + head[1], atol=1e-6)


def test_predictions_look_features_up_only_once_training_has_kept_some(computed):
    model = nk.Sequential([nk.Dense(8, **FROZEN), nk.Dense(1)], input_shape=(6,), device="cpu", seed=0)
    before = model.predict(X)
    assert computed == []
    model.fit(X[:30], Y[:30], optimizer=nk.SGD(0.0), progress=False)
    np.testing.assert_array_equal(model.predict(X), before)
    assert computed == [30, 10]


def test_a_frozen_branch_may_take_only_some_features(computed, monkeypatch):
    branches = [[nk.Slice(0, 2), nk.Dense(3)], [nk.Slice(2), nk.Dense(5, **FROZEN)]]
    compare(chain(nk.Concat(branches)), monkeypatch)
    assert computed == [30, 10]


def test_a_frozen_cell_on_unequal_lengths_in_a_graph(computed, monkeypatch):
    def make():
        table, series = nk.Input((6,), name="table"), nk.Input((None, 2), name="series")
        joined = nk.Concatenate()([table, nk.GRU(3, trainable=False)(series)])
        return nk.Model([table, series], nk.Dense(1)(joined), device="numpy", seed=0)

    compare(make, monkeypatch, {"table": X, "series": [x.reshape(3, 2)[: 1 + i % 3] for i, x in enumerate(X)]}, Y)
    assert computed == [30, 10]


def test_a_mask_from_before_the_features_still_counts(computed, monkeypatch):
    layers = [nk.Embedding(4, 3, mask_zero=True, trainable=False), nk.Dense(4, **FROZEN), nk.GRU(2)]
    compare(chain(*layers), monkeypatch, np.floor(abs(X)).clip(0, 3), Y)
    assert computed == [30, 10]


def test_what_is_random_or_learns_is_computed_in_every_step(computed, monkeypatch):
    compare(chain(nk.GaussianNoise(0.5), nk.Dense(8, **FROZEN)), monkeypatch)
    assert computed == [10]  # the validation rows, which get no noise
    compare(chain(nk.BatchNorm(center=False, scale=False), nk.Dense(8, **FROZEN)), monkeypatch)
    assert computed == [10]


def test_augmented_pictures_are_computed_in_every_step(computed, monkeypatch, tmp_path):
    image = pytest.importorskip("PIL.Image")
    for i, x in enumerate(X):
        (folder := tmp_path / "ab"[i % 2]).mkdir(exist_ok=True)
        image.fromarray((abs(x) * 60).astype(np.uint8).reshape(2, 3)).save(folder / f"{i}.png")
    data = nk.data.images(tmp_path, flip=True)
    layers = [nk.Conv2D(4, 2, **FROZEN), nk.Flatten(), nk.Dense(2, activation="softmax")]
    compare(lambda: nk.Sequential(layers, device="numpy", seed=0), monkeypatch, data, validation_split=0)
    assert computed == [len(data.validation)]


class Centred(nk.Layer):
    def forward(self, x, context):
        return x - x.mean(0)


class WithSlope(nk.Layer):
    """Of its second input with respect to its first."""

    def forward(self, x, context):
        return nk.ops.concatenate([x[1], nk.ops.grad(x[1].sum(-1), x[0])], -1)


def test_layers_of_ones_own_see_what_they_would_have(computed, monkeypatch):
    def with_slope():
        slope = WithSlope()([x := nk.Input((6,)), nk.Dense(3, **FROZEN)(nk.Dense(8, **FROZEN)(x))])
        return nk.Model(x, nk.Dense(1)(slope), device="numpy", seed=0)

    compare(chain(Centred(), nk.Dense(8, **FROZEN)), monkeypatch)
    compare(with_slope, monkeypatch)
    assert computed == []
    compare(chain(nk.Dense(8, **FROZEN), Centred()), monkeypatch)
    assert computed == [30, 10]


class Meddling(nk.Callback):
    def on_epoch_begin(self, epoch, logs):
        self.model.layers[0].trainable = epoch == 2

    def on_epoch_end(self, epoch, logs):
        if epoch == 0:
            self.model.set_weights([each + 0.1 for each in self.model.get_weights()])


def test_weights_that_are_set_or_unfrozen_in_mid_run_take_effect(computed, monkeypatch):
    compare(chain(nk.Dense(8, **FROZEN)), monkeypatch, callbacks=lambda: [Meddling()], epochs=4)
    assert computed == [30, 10] * 3


def test_a_run_can_be_stopped_while_the_features_are_computed(computed, monkeypatch):
    monkeypatch.setattr("netkiln.training.feature_feed._MOST_ROWS", 8)
    model = chain(nk.Dense(8, **FROZEN))()
    run = model.start(X, Y, listener=lambda run: run.stop())
    run.wait()
    assert (run.state, run.progress.steps, computed) == ("stopped", 0, [8])
