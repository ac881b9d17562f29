"""What Windows does otherwise. These run only there, or under Wine: see .ci/check-windows."""

import _thread
import io
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import netkiln as nk
from netkiln.data.archives import unpacked
from netkiln.devices import choose
from netkiln.devices.cpu import compiler
from netkiln.devices.cpu.library import with_prelude
from netkiln.devices.cpu.windows import WindowsCompiler
from netkiln.errors import FileError, OptionError, TooLargeError

X = np.random.default_rng(0).normal(size=(600, 32)).astype("float32")
TOWNS = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "town": np.where(X[:, 0] > 0, "Łódź", "東京")})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "Łódź 東京").mkdir()
    monkeypatch.chdir(tmp_path / "Łódź 東京")


def network(device="cpu"):
    return nk.Sequential([nk.Dense(256, activation="tanh"), nk.Dense(1)], input_shape=(32,), device=device, seed=0)


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_auto_is_cpu_with_the_memory_that_there_is():
    assert choose("auto").name == "cpu"
    assert choose("cpu").memory <= psutil.virtual_memory().total
    with pytest.raises(TooLargeError):
        nk.Sequential([nk.Dense(40_000)] * 60, input_shape=(40_000,)).predict(np.zeros((1, 40_000)))


def test_threads_train_to_the_same_bits_and_agree_with_numpy():
    found = []
    try:
        for device, count in (("cpu", 1), ("cpu", 7), ("numpy", 1)):
            nk.set_threads(count)
            threads, model = psutil.Process().num_threads(), network(device)
            model.fit(X, X[:, 0], optimizer=nk.SGD(0.01), batch_size=300, epochs=5, progress=False)
            found.append((model.predict(X), psutil.Process().num_threads() - threads))
    finally:
        nk.set_threads(None)
    (one, _), (seven, hired), (reference, _) = found
    assert hired > 0
    np.testing.assert_array_equal(one, seven)
    np.testing.assert_allclose(one, reference, atol=1e-4)


def test_sizes_have_64_bits_and_a_large_frame_grows_the_stack():
    source = "int bits(void) { volatile char frame[300000]; frame[0] = 8; return frame[0] * sizeof(long); }"
    assert WindowsCompiler().load(with_prelude(source)).bits() == 64


def test_a_library_is_built_while_another_holds_it_loaded(monkeypatch):
    monkeypatch.setenv("NETKILN_CACHE", "cache")
    source = "int answer(void) { return 42; }"
    assert WindowsCompiler().load(source).answer() == 42
    with pytest.raises(PermissionError):
        next(Path("cache").glob("*.dll")).unlink()
    monkeypatch.setattr(compiler, "_is_whole", lambda _: False)  # as it was when this process looked
    assert WindowsCompiler().load(source).answer() == 42
    assert sorted(each.suffix for each in Path("cache").iterdir()) == [".dll", ".sha256"]


def test_a_saved_model_loads_and_the_command_writes_its_labels_to_a_pipe():
    model = nk.Sequential([nk.Dense(2, activation="softmax")], device="numpy", seed=0)
    model.fit(nk.data.table(TOWNS, target="town"), optimizer=nk.Adam(0.1), epochs=5, progress=False)
    model.save("mój model.nk.h5")
    nk.load("mój model.nk.h5").save("mój model.nk.h5")
    TOWNS.to_csv("wiersze.csv", index=False)
    command = [sys.executable, "-m", "netkiln", "predict", "mój model.nk.h5", "wiersze.csv"]
    printed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
    assert b"\r" not in printed
    labels = pd.read_csv(io.BytesIO(printed)).iloc[:, 0]
    assert labels.tolist() == model.predict(TOWNS).iloc[:, 0].tolist()
    assert set(labels) == {"Łódź", "東京"}


def test_a_letter_that_a_log_cannot_hold_is_no_error(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1251"))
    nk.Sequential([nk.Dense(1, name="Łódź")], input_shape=(2,), device="numpy").summary()
    assert b"??d?" in sys.stdout.buffer.getvalue()


def test_saving_waits_for_a_reader_but_not_for_ever():
    model = network("numpy")
    model.save("model.nk.h5")
    before = Path("model.nk.h5").read_bytes()
    model.fit(X, X[:, 0], progress=False)
    with open("model.nk.h5", "rb") as held:
        with pytest.raises(FileError, match="open in a program"):
            model.save("model.nk.h5")
        assert (os.listdir(), held.read()) == (["model.nk.h5"], before)
        threading.Timer(0.3, held.close).start()
        model.save("model.nk.h5")
    assert Path("model.nk.h5").read_bytes() != before


@pytest.mark.parametrize("name", ["at 12:30.nk.h5", "nul.nk.h5", "COM1.h5", "why?.h5", "model.h5."])
def test_a_name_that_windows_forbids_is_refused(name):
    with pytest.raises(FileError, match="Windows"):
        network("numpy").save(name)
    assert not os.listdir()


@pytest.mark.parametrize("names", [["a/x.png", "A/y.png"], ["x.png", "X.png"], ["at 12:30.png"], ["aux/x.png"]])
def test_an_archive_loses_no_file_and_merges_no_classes(names):
    with zipfile.ZipFile("photos.zip", "w") as archive:
        for name in names:
            archive.writestr(name, b"1")
    with pytest.raises(FileError, match="with other names"):
        unpacked("photos.zip")


def test_netcdf_is_read_from_any_folder():
    import xarray

    plain = Path(os.environ["PUBLIC"], f"{os.getpid()}.nc")  # it cannot write to other paths either
    xarray.Dataset({"x": (("row", "column"), X), "y": ("row", X[:, 0])}).to_netcdf(plain)
    data = nk.data.arrays(shutil.move(plain, "powietrze ż.nc"), split=(1, 0, 0))
    np.testing.assert_array_equal(np.sort(data.train.raw, None), np.sort(X, None))


def test_ctrl_c_ends_a_wait():
    run = network("numpy").start(X, X[:, 0], paused=True)
    (late := threading.Timer(60, run.stop)).start()
    threading.Timer(0.2, _thread.interrupt_main).start()  # as Jupyter interrupts a kernel here
    with pytest.raises(KeyboardInterrupt):
        run.wait()
    assert not late.finished.is_set()
    late.cancel()
    run.stop()


def test_a_sweep_gives_what_fit_gives_and_keeps_its_runs():
    options = {"validation_split": 0.25, "epochs": 2, "progress": False}
    result = nk.sweep(network(), (X, X[:, 0]), {"batch_size": [16, 64]}, workers=2, **options)
    assert result.table["status"].tolist() == ["finished"] * 2, result.table["message"].tolist()
    assert result.table["val_loss"][1] == min(network().fit(X, X[:, 0], batch_size=64, **options)["val_loss"])
    runs = nk.Runs()
    runs.rename(min(Path("runs").iterdir()).name.removesuffix(".nk.h5"), "najlepszy ż")
    assert runs.load("najlepszy ż").predict(X).shape == (600, 1)
    with pytest.raises(OptionError, match="device"):
        runs.rename("najlepszy ż", "aux")
    assert not list(Path(tempfile.gettempdir()).glob("netkiln-sweep-*"))


ENDLESS = """
import os, time, numpy as np, netkiln as nk

class Stay(nk.Callback):
    def on_train_begin(self, logs):
        os.mkdir(f"worker {os.getpid()}")
        time.sleep(600)

x = np.ones((8, 2))
nk.sweep(nk.Sequential([nk.Dense(1)], device="numpy"), (x, x[:, 0]), validation_split=0.5, callbacks=[Stay()])
"""


def test_workers_end_with_a_parent_that_is_killed_and_leave_no_data():
    Path("temp").mkdir()
    quiet = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
    with subprocess.Popen([sys.executable, "-c", ENDLESS], env=os.environ | {"TMPDIR": "temp"}, **quiet) as parent:
        try:
            until(lambda: parent.poll() is not None or list(Path().glob("worker *")))
            worker = psutil.Process(int(next(Path().glob("worker *")).name.split()[1]))
            assert os.listdir("temp")
        finally:
            parent.kill()
    worker.wait(120)
    until(lambda: not os.listdir("temp"))


def test_the_workbench_opens_a_path_as_explorer_copies_it_and_offers_every_drive():
    from netkiln_widgets.controls.browse import listing
    from netkiln_widgets.controls.path_box import typed_path

    TOWNS.to_csv("miasta.csv", index=False)
    bench = nk.Workbench(typed_path(f'"{Path("miasta.csv").absolute()}"'))
    assert len(bench.data.train) > 300
    bench.close()
    others = set(os.listdrives()) - {"C:\\"}
    assert others <= {path for _, path, _ in listing(Path("C:\\"))["entries"]}
