"""The `netkiln` command."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import netkiln as nk
from layers.own_things import define
from netkiln.cli import main
from training.small_problems import LABELS, X, regressor

pandas = pytest.importorskip("pandas")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    frame = pandas.DataFrame(X.round(2), columns=list("abcd"))
    model = nk.Sequential([nk.Dense(3, activation="softmax")], device="numpy", seed=7)
    data = nk.data.table(frame.assign(tree=np.array(["ash", "elm", "oak"])[LABELS]), target="tree")
    model.fit(data, epochs=40, optimizer=nk.Adam(0.1), progress=False)
    model.save(folder / "trees.h5")
    regressor().save(folder / "arrays.h5")
    frame.assign(id=range(100, 150)).to_csv(folder / "rows.csv", index=False)
    return folder


@pytest.fixture
def netkiln(folder, monkeypatch, capsys):
    def run(line):
        monkeypatch.chdir(folder)
        return subprocess.CompletedProcess(line, main(line.split()), *capsys.readouterr())

    return run


def in_a_process(folder, line):
    environment = os.environ | {"PYTHONPATH": str(Path(nk.__file__).parents[1])}
    command = [sys.executable, "-m", "netkiln", *line.split()]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_predict_prints_labels_and_probabilities_as_csv(folder):
    done = in_a_process(folder, "predict trees.h5 rows.csv --keep id --probabilities --device numpy")
    assert (done.returncode, done.stderr) == (0, "")
    table = pandas.read_csv(io.StringIO(done.stdout))
    assert list(table) == ["id", "tree", "probability_ash", "probability_elm", "probability_oak"]
    assert table["id"].tolist() == list(range(100, 150))
    assert np.mean(table["tree"] == np.array(["ash", "elm", "oak"])[LABELS]) > 0.85
    expected = nk.load(folder / "trees.h5", device="numpy").predict(X.round(2))
    np.testing.assert_allclose(table.iloc[:, 2:], expected, atol=1e-5)


def test_a_model_of_arrays_takes_the_columns_that_are_not_kept(folder, netkiln):
    done = netkiln("predict arrays.h5 rows.csv --keep id -o out.csv --device numpy")
    assert (done.returncode, done.stdout) == (0, "")
    np.testing.assert_allclose(
        pandas.read_csv(folder / "out.csv")[["output_1"]], regressor().predict(X.round(2)), atol=1e-5
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict arrays.h5 rows.csv --device numpy", "the table has the columns a, b, c, d, id"),
        ("predict rows.csv trees.h5", "rows.csv is not an HDF5 file"),
    ],
)
def test_an_error_is_one_line_and_a_status(folder, line, message):
    done = in_a_process(folder, line)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


def test_info_describes_the_layers_the_inputs_and_the_training(netkiln):
    text = netkiln("info trees.h5").stdout
    for words in ("Dense(3, activation='softmax')", "15 weights", "Input a: a number", "'ash'", "40 epochs", "seed 7"):
        assert words in text
    assert f"Fingerprint {nk.Sequential([nk.Dense(3, activation='softmax')], input_shape=(4,)).fingerprint}" in text
    assert "Last epoch: loss" in text
    assert "Input: an array of numbers (rows, 4)" in netkiln("info arrays.h5").stdout


def test_info_describes_a_model_that_it_cannot_load_and_says_what_that_needs(folder, forget, netkiln):
    scaled, bent, quartic = define()
    layers = [nk.Residual([scaled(0.5)]), nk.Dense(3, activation=bent), nk.Dense(1)]
    model = nk.Sequential(layers, device="numpy", seed=7)
    model.fit(nk.data.arrays(X, X[:, 0]), loss=quartic, optimizer=nk.SGD(0.001), epochs=2, progress=False)
    model.save(folder / "own.h5")
    forget()
    text = netkiln("info own.h5").stdout
    for words in (
        "Residual(layers=[Scaled(offset=0.5)])\nDense(units=3, activation='bent')\nDense(1)\n23 weights",
        "2 epochs with SGD(learning_rate=0.001), the loss quartic, batches of 32, seed 7",
        f"Last epoch: loss {model.history['loss'][-1]:.4g}",
        "the layer 'Scaled', the activation 'bent', the loss 'quartic'. Run them, with @nk.register",
        *model.preprocessing.describe(),
    ):
        assert words in text


def test_a_file_of_definitions_lets_the_commands_load_a_model_that_needs_them(folder, forget, netkiln, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    model = nk.Sequential([define()[0](0.5), nk.Dense(1)], input_shape=(4,), device="numpy")
    model.save(folder / "scaled.h5")
    (folder / "mine").mkdir()
    (folder / "mine/beside_mine.py").write_text(Path(define.__code__.co_filename).read_text())
    script = "import beside_mine\nbeside_mine.define()\nprint('hello')\nif __name__ == '__main__':\n    1 / 0\n"
    (folder / "mine/mine.py").write_text(script)
    expected, line = model.predict(X.round(2)), "predict scaled.h5 rows.csv --keep id --device numpy"
    forget()
    assert "add --definitions FILE.py" in netkiln(line).stderr
    for wrong in ("absent.py", "rows.csv"):
        assert f"{wrong} is not one" in netkiln(f"{line} --definitions {wrong}").stderr
    done = netkiln(f"{line} --definitions mine/mine.py")
    np.testing.assert_allclose(pandas.read_csv(io.StringIO(done.stdout))[["output_1"]], expected, atol=1e-5)
    forget()
    assert f"Fingerprint {model.fingerprint}" in netkiln("info scaled.h5 --definitions mine/mine.py").stdout


def test_devices_lists_each_device_and_the_automatic_choice(netkiln):
    lines = netkiln("devices").stdout.splitlines()
    assert {each.name for each in nk.devices()} <= {line.partition(": ")[0] for line in lines}
    assert lines[-1].startswith("auto is ")


def test_redirected_output_is_utf8_whatever_the_encoding_of_the_system(tmp_path, monkeypatch):
    frame = pandas.DataFrame({"a": X[:, 0], "town": np.array(["Łódź", "東京", "Київ"])[LABELS]})
    model = nk.Sequential([nk.Dense(3, activation="softmax")], device="numpy", seed=0)
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1251", newline="\r\n"))  # as on Windows
    model.fit(nk.data.table(frame, target="town"), epochs=1, progress=False)
    model.save("towns.h5")
    frame.to_csv("rows.csv", index=False)
    assert main(["predict", "towns.h5", "rows.csv", "--probabilities", "--device", "numpy", "-o", "out.csv"]) == 0
    assert main(["predict", "towns.h5", "rows.csv", "--probabilities", "--device", "numpy"]) == 0
    assert sys.stdout.buffer.getvalue() == Path("out.csv").read_bytes()
    assert "Łódź" in Path("out.csv").read_text("utf-8")
