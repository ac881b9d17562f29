"""What a sweep tries, and what it makes of the results."""

import dataclasses
import pickle
import threading

import numpy as np
import pytest

import netkiln as nk
from sweep_cases import SCORES, curve, network

pytestmark = pytest.mark.usefixtures("orders")


def sweep(*args, **options):
    return nk.sweep(*args, **{"epochs": 2, "progress": False} | options)


def test_each_trial_scores_as_a_plain_fit_does_and_the_summary_is_their_mean():
    data = curve()
    result = sweep(network(), data, {"learning_rate": [1e-3, 3e-2], "layers.0.units": [2, 5]}, seeds=3)
    table, summary = result.table, result.summary
    assert len(table) == 12
    for row in table.to_dict("records"):
        model = network(row["layers.0.units"], row["seed"])
        model.fit(data, epochs=2, optimizer=nk.Adam(row["learning_rate"]), progress=False)
        assert row["val_loss"] == model.evaluate(data, part="validation")["loss"]
    expected = table.groupby(["learning_rate", "layers.0.units"])["val_loss"].agg(["mean", "std", "min", "max"])
    np.testing.assert_allclose(summary.iloc[:, :6], expected.sort_values("mean").reset_index())
    assert result.best.evaluate(data, part="validation")["loss"] == summary["min"][0]
    assert result.best.layers[0].units == summary["layers.0.units"][0]
    assert sorted(nk.Runs().table.index) == sorted(table["run"])


def test_the_test_part_has_no_say(orders):
    data = curve()
    first = sweep(network(), data, {"batch_size": [8, 32]})
    spoiled = dataclasses.replace(data, test=dataclasses.replace(data.test, x=None, y=None, raw=threading.Lock()))
    assert sweep(network(), spoiled, {"batch_size": [8, 32]}, folder="b").table[SCORES].equals(first.table[SCORES])
    assert len(orders) == 4


def test_paths_reach_nested_and_named_layers_the_optimizer_and_fit():
    layers = [nk.Dense(3, name="first"), nk.Residual([nk.Dense(3, kernel_regularizer=nk.L2(0.1))]), nk.Dense(1)]
    space = {
        "layers.first.activation": ["relu"],
        "layers.1.layers.0.kernel_regularizer.l2": [0.25],
        "layers.-1": [nk.Dense(1, use_bias=False)],
        "momentum": [0.5],
        "learning_rate": [0.02],
        "optimizer": [nk.SGD(nk.CosineDecay(0.1, 50))],
        "loss": ["mae"],
        "epochs": [3],
    }
    result = sweep(nk.Sequential(layers, device="numpy"), curve(), space, batch_size=7)
    best = result.best
    assert (best.layers[0].activation, best.layers[1].layers[0].kernel_regularizer.l2) == ("relu", 0.25)
    assert repr(best.optimizer) == repr(nk.SGD(nk.CosineDecay(0.02, 50), momentum=0.5))
    assert (best.layers[2].use_bias, best.loss, best.batch_size, len(best.history["loss"])) == (False, "mae", 7, 3)
    assert result.table.loc[0, ["loss", "train_loss"]].tolist() == ["mae", best.history["loss"][-1]]


def test_losses_that_do_not_compare_are_not_what_chooses():
    data = curve()
    assert sweep(network(), data, {"loss": ["mse", "huber"]}).monitor == "val_rmse"
    assert sweep(network(), data, {"layers.0.kernel_regularizer": [None, nk.L2(0.1)]}).monitor == "val_rmse"
    pondering = nk.Sequential([nk.Reshape((3, 1)), nk.ACT(nk.SimpleRNN(2)), nk.Dense(1)], device="numpy")
    assert sweep(pondering, data, epochs=1).monitor == "val_rmse"
    result = sweep(network(), data, {"learning_rate": [1e-5, 3e-2]}, monitor="val_r2")
    assert result.summary["mean"].tolist() == sorted(result.table["val_r2"], reverse=True)


def test_a_trial_that_stops_early_is_scored_with_the_weights_that_it_went_back_to():
    data = curve()
    result = sweep(network(), data, epochs=30, optimizer=nk.Adam(0.5), callbacks=[nk.EarlyStopping(patience=2)])
    assert result.table["val_loss"][0] == result.best.evaluate(data, part="validation")["loss"]
    assert result.table["val_loss"][0] < result.best.history["val_loss"][-1]


class Unlucky(nk.Callback):
    def on_epoch_end(self, epoch, logs):
        if (self.model.optimizer.learning_rate, self.model.seed) == (0.05, 1):
            raise KeyError("no luck")


def test_failures_are_recorded_and_a_setting_that_had_one_is_not_the_best(orders):
    arguments = network(), curve(), {"learning_rate": [1e30, 0.05, 1e-5]}
    with pytest.warns(nk.NetkilnWarning, match="3 of 6 trials failed or diverged.*Training diverged"):
        result = sweep(*arguments, seeds=2, callbacks=[Unlucky()])
    assert result.table["status"].tolist() == ["diverged", "diverged", "finished", "failed", "finished", "finished"]
    assert result.table["message"][3] == "KeyError: 'no luck'"
    summary = result.summary
    assert summary[["learning_rate", "failures"]].values.tolist() == [[1e-5, 0], [0.05, 1], [1e30, 2]]
    assert summary["mean"][1] < summary["mean"][0]
    with pytest.warns(nk.NetkilnWarning):
        sweep(*arguments, seeds=2, callbacks=[Unlucky()])
    assert [order.seed for order in orders[6:]] == [1]  # only a failure may go otherwise the next time


def test_without_a_finished_trial_best_says_why():
    with pytest.warns(nk.NetkilnWarning):
        result = sweep(network(), curve(), {"layers.1.units": [2]})
    with pytest.raises(nk.NetkilnError, match=r"No trial has finished.*last layer gives 2 outputs"):
        _ = result.best


def test_only_what_is_new_is_run_again(orders):
    first = sweep(network(), curve(), {"batch_size": [8, 16]})
    nk.Runs().rename(first.table["run"][0], "a good one")
    again = sweep(network(), curve(), {"batch_size": [8, 16, 32]})
    assert [order.recipe.config["batch_size"] for order in orders] == [8, 16, 32]
    assert again.table["run"][0] == "a good one"
    for changed in ({"epochs": 3}, {"callbacks": [nk.StopAt("loss", 0)]}, {"seeds": [5]}, {"shuffle": False}):
        sweep(network(), curve(), {"batch_size": [8]}, **changed)
    sweep(network(), curve(seed=1), {"batch_size": [8]})
    assert len(orders) == 8


def test_a_trial_that_was_trained_on_and_saved_in_its_place_no_longer_counts(orders):
    sweep(network(), curve())
    path = nk.Runs().table["file"].iloc[0]
    model = nk.load(path, device="numpy")
    model.fit(curve(), progress=False)
    model.save(path)
    assert sweep(network(), curve()).table["epochs"].tolist() == [2]
    assert len(orders) == 2


OWN = """
import netkiln as nk
SCALE = {scale}

def helper(x):
    return nk.ops.{function}(x) * SCALE

@nk.register
class Mine(nk.Layer):
    def forward(self, x, context):
        return helper(x)

model = nk.Sequential([nk.Dense(3), Mine(), nk.Dense(1)], device="numpy")
"""


def own_model(scale=1, function="tanh"):
    exec(OWN.format(scale=scale, function=function), names := {"__name__": "__main__"})
    return names["model"]


def test_editing_your_own_code_or_what_it_reads_runs_its_trials_again(orders):
    for edit, count in (({}, 2), ({}, 2), ({"scale": 2}, 3), ({"function": "sigmoid"}, 4), ({}, 4)):
        sweep({"own": own_model(**edit), "plain": network()}, curve())
        assert len(orders) == count


def test_editing_your_own_loss_runs_its_trials_again(orders):
    code = "@nk.register\ndef mine(targets, outputs):\n    return abs(outputs - targets) * {}"
    for scale, count in ((1, 1), (1, 1), (2, 2)):
        exec(code.format(scale), {"__name__": "__main__", "nk": nk})
        sweep(network(), curve(), loss="mine")
        assert len(orders) == count


def test_a_model_made_before_its_class_was_edited_is_refused():
    with pytest.raises(nk.NetkilnError, match="Mine has been defined again"):
        sweep({"old": own_model(), "new": own_model(scale=2)}, curve())


def test_frozen_layers_keep_what_they_learned_but_an_untrained_one_is_drawn_for_each_seed():
    data, model = curve(), network(seed=9)
    model.fit(data, progress=False)
    model.layers[0].trainable = False
    np.testing.assert_array_equal(sweep(model, data).best.get_weights()[0], model.get_weights()[0])
    reservoir = nk.Sequential(list(network(trainable=False).layers), input_shape=(3,), device="numpy", seed=9)
    a, b = (nk.Runs().load(name).get_weights()[0] for name in sweep(reservoir, data, seeds=2).table["run"])
    assert not np.array_equal(a, b)


def test_plain_arrays_of_unequal_sequences_compare_learners():
    random = np.random.default_rng(0)
    x = [random.normal(size=(3 + i % 3, 2)) for i in range(12)]
    y = np.array([each.sum() for each in x])
    model = nk.Sequential([nk.SimpleRNN(2), nk.Dense(1)], device="numpy", seed=0)
    options = {"epochs": 1, "validation_data": (x[8:], y[8:])}
    table = sweep(model, (x[:8], y[:8]), {"method": ["bptt", "rtrl"]}, **options).table
    assert table["val_loss"][1] == model.fit(x[:8], y[:8], method="rtrl", progress=False, **options)["val_loss"][0]


def test_augmented_images_train_as_they_do_in_fit(tmp_path):
    image = pytest.importorskip("PIL.Image")
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 255, (20, 4, 4), np.uint8)):
        (tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        image.fromarray(pixels).save(tmp_path / "photos" / "ab"[number % 2] / f"{number}.png")
    data = nk.data.images("photos", flip=True, shift=0.3)
    model = nk.Sequential([nk.Flatten(), nk.Dense(2, activation="softmax")], device="numpy", seed=0)
    assert sweep(model, data).table["loss"][0] == model.fit(data, epochs=2, progress=False)["loss"][-1]


def test_the_windows_of_a_series_travel_as_the_series():
    windows = nk.data.sample("co2").train.x
    packed = pickle.dumps(windows)
    np.testing.assert_array_equal(pickle.loads(packed), windows)
    assert len(packed) < np.asarray(windows).nbytes / 3


@pytest.mark.parametrize(
    ("space", "options", "words"),
    [
        ({"learningrate": [1]}, {}, "Did you mean 'learning_rate'"),
        ({"layers.0.unit": [1]}, {}, r"option of layers.0 \(Dense\) named 'unit'"),
        ({"layers.2.units": [1]}, {}, "position from 0 to 1"),
        ({"layers.0.units": [4, 0]}, {}, "at least 1"),
        ({"layers.0.units": 4}, {}, "must be a list"),
        ({"layers.0.activation": "relu"}, {}, "must be a list"),
        ({"layers.0.units": nk.Range(1.5, 3)}, {}, "whole number"),
        ({"layers.0.kernel_regularizer.l2": [1]}, {}, "as a whole"),
        ({"batch_size": [8, 8]}, {}, "same value twice"),
        ({"seed": [1, 2]}, {}, "seeds=3"),
        ({"batch_size": range(1, 200), "epochs": range(1, 200)}, {}, "39,601 trials, and the limit"),
        ([1], {}, "is a dict"),
        ({}, {"epoch": 3}, "Did you mean 'epochs'"),
        ({}, {"monitor": "loss"}, "chooses on the validation part"),
        ({}, {"seeds": [1, 1]}, "different ones"),
        ({}, {"tries": 3}, "nk.Range"),
        ({}, {"client": "tcp://scheduler"}, "dask.distributed.Client"),
        ({}, {"validation_split": 0.2}, "its own validation part"),
        ({}, {"callbacks": [nk.ModelCheckpoint("a.h5")]}, "same checkpoint"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(space, options, words, orders, tmp_path):
    with pytest.raises(nk.NetkilnError, match=words):
        sweep(network(), curve(), space, **options)
    assert not orders
    assert not list(tmp_path.iterdir())


def test_data_without_validation_rows_and_code_that_cannot_travel_are_refused():
    with pytest.raises(nk.NetkilnError, match="this data has none"):
        sweep(network(), curve(split=(0.8, 0, 0.2)))
    with pytest.raises(nk.NetkilnError, match="validation_split"):
        sweep(network(), (np.ones((9, 3)), np.ones(9)))
    callback = nk.Callback()
    callback.lock = threading.Lock()
    with pytest.raises(nk.NetkilnError, match="cannot be sent"):
        sweep(network(), curve(), callbacks=[callback])
