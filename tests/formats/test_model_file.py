import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, assert_same_weights, normal, random_model
from manual import blocks
from processes import in_a_fresh_process
from training.small_problems import LABELS, NUMBERS, X, classifier, regressor

HERE = Path(__file__).parent


def test_a_fresh_process_predicts_the_same_from_raw_rows(tmp_path):
    pytest.importorskip("pandas")
    data = nk.data.sample("penguins")
    model = nk.Sequential([nk.Dense(8, activation="relu"), nk.Dense(3, activation="softmax")], device="cpu", seed=0)
    model.fit(data, epochs=5, progress=False)
    model.save(tmp_path / "m.h5")
    data.test.raw.dropna().to_csv(tmp_path / "rows.csv", index=False)
    code = """
import json, netkiln as nk
print(json.dumps(nk.load("m.h5", device="cpu").predict("rows.csv", probabilities=True).to_dict("list")))
"""
    expected = model.predict(data.test.raw.dropna(), probabilities=True).to_dict("list")
    assert json.loads(in_a_fresh_process(code, tmp_path)) == expected


def test_loading_and_predicting_an_array_import_nothing_heavy():
    code = """
import json, sys, netkiln as nk
nk.load("version_1.h5", device="cpu").predict([[1.0, 2.0]])
print(json.dumps([name.partition(".")[0] for name in sys.modules]))
"""
    heavy = {"IPython", "ipywidgets", "jupyterlab", "bokeh", "pandas", "cupy", "pyopencl", "netkiln_widgets", "sklearn"}
    imported = set(json.loads(in_a_fresh_process(code, HERE)))
    assert "h5py" in imported
    assert not heavy & imported


def test_a_file_of_format_version_1_still_predicts_and_trains():
    """The file and its expected results are a promise. They are never made again."""
    expected = json.loads((HERE / "version_1.json").read_text())
    model = nk.load(HERE / "version_1.h5", device="numpy")
    assert_close(model.predict(expected["x"]), expected["predictions"])
    assert model.history["loss"] == expected["history"]
    history = model.fit(expected["x"], expected["y"], epochs=3, shuffle=False, progress=False)
    assert_close(np.array(history["loss"]), expected["next_losses"])


def test_the_manuals_reader_predicts_without_netkiln(tmp_path, monkeypatch):
    pandas = pytest.importorskip("pandas")
    (code,) = (block for block in blocks("model-file.md") if "def predict(" in block)
    assert "netkiln" not in code
    frame = pandas.DataFrame({"size": 10 * X[:, 0] + 3, "tree": np.array(["ash", "elm", "oak"])[LABELS], "y": NUMBERS})
    model = random_model([nk.Dense(5, activation="relu", name="a/b.c"), nk.Dense(1)], (4,))
    model.fit(nk.data.table(frame, target="y"), progress=False)
    model.save(tmp_path / "m.h5")
    exec(code, reader := {})
    assert_close(reader["predict"](tmp_path / "m.h5", frame)[:, 0], model.predict(frame)["y"])
    convolutions = [nk.Conv2D(3, (2, 3), activation="relu"), nk.BatchNorm(), nk.MaxPool2D(), nk.Flatten()]
    cells = [nk.LSTM(3, return_sequences=True), nk.Dropout(0.5), nk.Dense(2, enabled=False), nk.LSTM(2)]
    for layers, shape in ((convolutions, (6, 7, 2)), (cells, (5, 2))):
        model, x = random_model([*layers, nk.Dense(3, activation="softmax")], shape), normal(4, *shape)
        model.save(tmp_path / "m.h5")
        assert_close(reader["predict"](tmp_path / "m.h5", x), model.predict(x))


@pytest.mark.parametrize("name", [".", "..", "a/b", "größe 1", "%2F"])
def test_a_layer_may_have_any_name(name, tmp_path):
    model = random_model([nk.Dense(2, name=name, trainable=False), nk.Dense(2, name="/")], (3,), dtype="float64")
    model.save(tmp_path / "m")
    loaded = nk.load(tmp_path / "m", device="numpy")
    assert (repr(loaded), loaded.dtype) == (repr(model), "float64")
    assert_same_weights(loaded, model)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_trains_on_by_itself(duplicate):
    model = classifier()
    model.fit(X, LABELS, progress=False)
    other = duplicate(model)
    assert other.fit(X, LABELS, progress=False) == model.fit(X, LABELS, progress=False)
    assert_same_weights(other, model)


def test_a_history_that_an_interrupt_left_uneven_still_loads(tmp_path):
    model = classifier()
    model.fit(X, LABELS, progress=False)
    model.history["accuracy"].append(0.5)
    model.save(tmp_path / "m.h5")
    model.fit(X, LABELS, progress=False)
    assert [len(each) for each in model.history.values()] == [2, 2]
    assert [len(each) for each in nk.load(tmp_path / "m.h5", device="numpy").history.values()] == [1, 1]


def test_a_file_saved_in_the_middle_of_an_epoch_still_goes_on():
    """The file and its expected results are a promise. They are never made again."""
    expected = json.loads((HERE / "version_1_bookmark.json").read_text())
    model = nk.load(HERE / "version_1_bookmark.h5", device="numpy")
    options = {"validation_split": 0.25, "shuffle": False, "truncate": 2, "progress": False}
    model.fit(expected["x"], expected["y"], epochs=9, callbacks=[nk.EarlyStopping(patience=3)], **options)
    assert_close(np.array(model.history["loss"]), expected["losses"])
    assert_close(model.predict(expected["x"]), expected["predictions"])
    assert (model.fingerprint, model.notes) == (expected["fingerprint"], {"by": ["me"]})


def test_a_file_without_the_optimizer_is_a_third_the_size_and_predicts_the_same(tmp_path):
    model = nk.Sequential([nk.Dense(200), nk.Dense(200), nk.Dense(1)], device="numpy", seed=0)
    model.fit(X, NUMBERS, epochs=2, progress=False)
    model.save(whole := tmp_path / "whole.h5")
    model.save(small := tmp_path / "small.h5", include_optimizer=False)
    assert small.stat().st_size < 0.36 * whole.stat().st_size
    loaded = nk.load(small, device="numpy")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.history == model.history
    model.fit(X, NUMBERS, optimizer="sgd", epochs=0, progress=False)  # which forgets Adam's state
    assert loaded.fit(X, NUMBERS, progress=False) == model.fit(X, NUMBERS, optimizer="adam", progress=False)
    assert_same_weights(loaded, model)


def test_notes_that_json_cannot_hold_are_refused_before_anything_is_written(tmp_path):
    model = regressor()
    model.notes["weights"] = X
    with pytest.raises(nk.NetkilnError, match=r"model\.notes must be a dict of text"):
        model.save(tmp_path / "m.h5")
    assert not list(tmp_path.iterdir())


def fingerprint(*layers, shape=(8, 8, 1), **options):
    return nk.Sequential(list(layers), input_shape=shape, device="numpy", **options).fingerprint


def test_a_fingerprint_ignores_spelling_names_weights_and_training():
    conv = nk.Conv2D(2, (3, 3), strides=(1, 1), kernel_initializer="he_normal", kernel_regularizer=nk.L2(), name="a")
    block = nk.Residual([nk.BatchNorm(trainable=False), nk.Dense(9, enabled=False)])
    assert fingerprint(conv, nk.Dropout(0.5, enabled=False), block, nk.MaxPool2D(2, strides=2), dtype="float64") == (
        fingerprint(nk.Conv2D(2, 3), nk.Residual([nk.BatchNorm()]), nk.MaxPool2D(2))
    )


def test_other_architectures_have_other_fingerprints():
    a, b = nk.Activation("relu"), nk.Activation("tanh")
    stacks = [[], [a], [b], [a, b], [b, a], [nk.Residual([a, b])], [nk.Residual([a]), b]]
    stacks += [[nk.Residual([a], shortcut=[b])], [nk.Concat([[a], [b]])], [nk.Concat([[a, b], []])]]
    stacks += [[nk.Dense(2)], [nk.Dense(3)], [nk.Dense(2, use_bias=False)], [nk.MaxPool2D()], [nk.AvgPool2D()]]
    stacks += [[nk.ZeroPadding(each)] for each in (1, (1, 2), ((1, 2), (1, 2)), ((2, 1), (1, 2)))]
    found = [fingerprint(*each) for each in stacks] + [fingerprint(a, shape=(8, 8, 2))]
    assert len(set(found)) == len(found)
