import copy
import errno
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, assert_same_weights, random_model
from training.small_problems import LABELS, NUMBERS, X, classifier, regressor

HERE = Path(__file__).parent


@pytest.fixture
def path(tmp_path):
    model = classifier()
    model.fit(X, LABELS, epochs=2, progress=False)
    model.save(tmp_path / "m.h5")
    return tmp_path / "m.h5"


def in_a_fresh_process(code, folder):
    environment = os.environ | {"PYTHONPATH": str(Path(nk.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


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
    assert in_a_fresh_process(code, tmp_path) == model.predict(data.test.raw.dropna(), probabilities=True).to_dict(
        "list"
    )


def test_loading_and_predicting_an_array_import_nothing_heavy():
    code = """
import json, sys, netkiln as nk
nk.load("version_1.h5", device="cpu").predict([[1.0, 2.0]])
print(json.dumps([name.partition(".")[0] for name in sys.modules]))
"""
    heavy = {"IPython", "ipywidgets", "jupyterlab", "bokeh", "pandas", "cupy", "pyopencl", "netkiln_widgets"}
    imported = set(in_a_fresh_process(code, HERE))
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
    manual = (HERE.parents[1] / "docs" / "model-file.md").read_text()
    (code,) = (block.partition("```")[0] for block in manual.split("```python")[1:] if "def predict(" in block)
    assert "netkiln" not in code
    frame = pandas.DataFrame({"size": 10 * X[:, 0] + 3, "tree": np.array(["ash", "elm", "oak"])[LABELS], "y": NUMBERS})
    model = random_model([nk.Dense(5, activation="relu", name="a/b.c"), nk.Dense(1)], (4,))
    model.fit(nk.data.table(frame, target="y"), progress=False)
    model.save(tmp_path / "m.h5")
    exec(code.partition("\nprint(")[0], reader := {})
    assert_close(reader["predict"](tmp_path / "m.h5", frame)[:, 0], model.predict(frame)["y"])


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


def test_a_missing_foreign_or_truncated_file_is_refused(path, tmp_path):
    with h5py.File(tmp_path / "foreign.h5", "w") as file:
        file["x"] = X
    (tmp_path / "text").write_text("a,b\n1,2\n")
    (tmp_path / "empty").touch()
    (tmp_path / "half").write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    messages = {"absent": "No such file", "foreign.h5": "not a netkiln model", "half": "incomplete: it has"}
    for name, message in (messages | {"text": "not an HDF5 file", "empty": "is empty"}).items():
        with pytest.raises(nk.NetkilnError, match=f"{name}.*{message}") as caught:
            nk.load(tmp_path / name)
        assert isinstance(caught.value, OSError)


def test_a_newer_format_asks_for_an_update(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(nk.NetkilnError, match=r"format version 2.*Update netkiln"):
        nk.load(path)


BIAS = "weights/dense_1/bias"


def virtual(file, name):
    layout = h5py.VirtualLayout((8,), "f4")
    layout[:] = h5py.VirtualSource("other.h5", "bias", (8,))
    file.create_virtual_dataset(name, layout)


@pytest.mark.parametrize(
    ("name", "put", "message"),
    [
        (BIAS, h5py.SoftLink("/weights/batch_norm_1/beta"), "a link to somewhere else"),
        ("weights/dense_1", h5py.ExternalLink("other.h5", "/"), "a link to somewhere else"),
        (BIAS, virtual, "stored outside the file"),
        (BIAS, lambda file, name: file.create_dataset(name, (8,), "f4", external="raw"), "stored outside the file"),
        (BIAS, lambda file, name: file.create_dataset(name, data=np.ones(8), compression="gzip"), "is compressed"),
        (BIAS, lambda file, name: file.create_dataset(name, (8,), "f4"), "does not hold all of"),
        (BIAS, lambda file, name: None, "it has no weights/dense_1/bias"),
        (BIAS, np.ones(9), "its description does not allow"),
        (BIAS, np.full(8, np.nan), "not all of its weights are finite"),
        ("architecture", np.array([b"{"]), "architecture is not JSON"),
        ("architecture", np.array([b'{"layers": [{"type": "os.system"}]}']), "no layer named 'os.system'"),
        ("training", np.array([b"[]"]), "is damaged"),
        ("history/accuracy", np.ones(3), "its description does not allow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_plain_and_whole_is_refused(path, name, put, message):
    with h5py.File(path, "r+") as file:
        del file[name]
        put(file, name) if callable(put) else file.update({name: put})
    with pytest.raises(nk.NetkilnError, match=message):
        nk.load(path, device="numpy")


def test_a_flipped_byte_is_refused_or_harmless(path):
    good, expected, refused = path.read_bytes(), nk.load(path, device="numpy"), 0
    weight_at = good.index(expected.get_weights()[0].tobytes())
    for place in [weight_at, *np.random.default_rng(0).integers(len(good), size=60)]:
        path.write_bytes(good[:place] + bytes([good[place] ^ 0x10]) + good[place + 1 :])
        try:
            loaded = nk.load(path, device="numpy")
        except nk.NetkilnError:
            refused += 1
        else:
            assert_same_weights(loaded, expected)
            assert (repr(loaded), loaded.history) == (repr(expected), expected.history)
    assert refused


def test_a_failed_save_leaves_the_earlier_file_whole(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(nk.NetkilnError, match="cannot be written: No space left"):
        regressor().save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
    with pytest.raises(nk.NetkilnError, match="there is no folder"):
        regressor().save(path.parent / "absent" / "m.h5")


def test_saving_over_a_file_keeps_its_permissions_and_links_to_it(path):
    path.chmod(0o600)
    (link := path.with_name("link.h5")).symlink_to(path)
    regressor().save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert_same_weights(nk.load(path, device="numpy"), regressor())
