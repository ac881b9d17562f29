"""Finding devices, doing without them, and the compiled device's dealings with its machine."""

import gc
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import threading
import weakref
from collections import Counter
from unittest import mock

import numpy as np
import pytest

import netkiln as nk
from netkiln.devices import choose
from netkiln.graph.primitives import stored
from netkiln.graph.program import Program

pytestmark = pytest.mark.usefixtures("optimising")
X = np.random.default_rng(0).normal(size=(600, 40)).astype("float32")

REPORT = """
import netkiln as nk
from netkiln.devices import auto_reason
print(*nk.devices(), auto_reason(), sep="\\n")
"""

TRAIN = """
import warnings
warnings.simplefilter("always")
warnings.showwarning = lambda message, _, file, line, *rest: print(f"{file}:{line}: {message}")
x, named = [[1.0], [2.0]], nk.Sequential([nk.Dense(1)], device="numpy")
named.fit(x, x, progress=False)
named.save("m.h5")
(model := nk.load("m.h5")).predict(x)
print("training by auto")
for _ in range(2):
    model.fit(x, x, progress=False)
"""

CHECK_CASES = """
from cases import CASES
from harness import Table, assert_close
kinds = ("activations", "logarithms", "sum of a row", "large product", "dilated groups", "pooling")
table, sizes = Table([each for each in CASES if each.name in kinds], "float32"), [{"rows": 31, "time": 3}]
expected = table.results("numpy", sizes)
for name, found in table.results("cpu", sizes).items():
    assert_close(found, expected[name], 1e-5)
import numpy as np, netkiln as nk
x = np.random.default_rng(0).normal(size=(3, 4, 5, 33))
layers = [nk.Conv2D(70, 2), nk.Conv2D(130, 3), nk.Flatten()]  # the widest tiles, down to two pixels
found, expected = (nk.Sequential(layers, device=d, seed=0).gradients(x, np.ones((3, 260)))[1] for d in ("cpu", "numpy"))
assert_close(found, expected, 1e-5)
from netkiln.devices import choose
print(choose("cpu").description, choose("cpu").library.packing("float32").panel_width)
"""


def python(script, **environment):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def trained(device, **options):
    model = nk.Sequential([nk.Dense(300, activation="tanh"), nk.Dropout(0.1), nk.Dense(1)], device=device, seed=0)
    model.fit(X, X[:, 0], batch_size=256, progress=False, **options)
    return model


def test_with_nothing_installed_auto_is_numpy_and_says_why(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hidden = "import sys; sys.modules.update(cupy=None, pyopencl=None, ziglang=None)"
    report = python(hidden + REPORT + TRAIN, PATH=str(tmp_path), CC="")
    assert "cpu: unavailable. No C compiler was found. Install gcc" in report
    assert "opencl: unavailable. PyOpenCL cannot be imported" in report
    assert "cuda: unavailable. CuPy cannot be imported" in report
    assert "auto is numpy" in report
    before, after = report.split("training by auto")
    assert "slower" not in before
    assert after.count("<string>:15: Training runs on the numpy device") == after.count("slower") == 1
    assert "No C compiler was found. Install gcc" in after


def test_a_missing_driver_or_a_broken_compiler_is_a_reason_not_a_crash(tmp_path):
    pytest.importorskip("pyopencl")
    report = python(REPORT, OCL_ICD_VENDORS=str(tmp_path), CC="false", CUDA_VISIBLE_DEVICES="")
    assert "cpu: unavailable. The C compiler (false) failed" in report
    assert "opencl: unavailable. No OpenCL driver was found" in report
    assert "cuda: unavailable" in report


@pytest.mark.parametrize(
    ("name", "words"), [("gpu", "Use 'cuda'"), ("cdua", "Did you mean 'cuda'"), ("numpy:3", "has only numpy")]
)
def test_a_device_asked_for_by_name_never_falls_back(name, words):
    with pytest.raises(nk.NetkilnError, match=words):
        nk.Sequential([], device=name)


def test_the_zig_package_stands_in_for_a_missing_compiler(tmp_path):
    if not importlib.util.find_spec("ziglang"):
        pytest.skip("the compiler extra is not installed")
    assert "compiled with zig cc" in python(CHECK_CASES, PATH=str(tmp_path), CC="")


def test_a_processor_with_narrow_vectors_gets_the_same_results(cpu):
    plain = {"x86_64": "-march=x86-64", "aarch64": "-mcpu=generic", "arm64": "-mcpu=generic"}[platform.machine()]
    assert python(CHECK_CASES, CC=f"{shutil.which('cc')} {plain}").endswith(" 8\n")


def test_the_widest_vectors_give_the_same_results(cpu):
    # The macro chooses AVX-512's tile, and the compiler makes its vectors from those that this processor has.
    assert python(CHECK_CASES, CC=f"{shutil.which('cc')} -D__AVX512F__").endswith(" 32\n")


def test_a_second_process_compiles_nothing(cpu, tmp_path):
    script = "import netkiln as nk; print(float((nk.tensor([3.0], device='cpu') * 2)[0]))"
    assert python(script, NETKILN_CACHE=str(tmp_path)) == "6.0\n"
    assert {each.suffix for each in tmp_path.iterdir()} == {".so", ".sha256"}
    no_compiler = "import subprocess; subprocess.run = None; "
    assert python(no_compiler + script, NETKILN_CACHE=str(tmp_path)) == "6.0\n"


def test_rows_and_learning_rate_change_without_compiling(device):
    model = trained(device)
    with mock.patch.object(choose(device), "compile", side_effect=AssertionError):
        model.fit(X[:333], X[:333, 0], batch_size=7, optimizer=nk.Adam(0.01), progress=False)
        model.fit(X, X[:, 0], batch_size=600, progress=False)
    assert len(model.history["loss"]) == 3


def test_training_gives_the_same_weights_on_every_device_and_the_same_bits_twice(device):
    first, second, expected = (trained(name, epochs=2).get_weights() for name in (device, device, "numpy"))
    for a, b, wanted in zip(first, second, expected, strict=True):
        assert a.tobytes() == b.tobytes()
        np.testing.assert_allclose(a, wanted, atol=2e-5)


def test_a_row_gets_the_same_bits_wherever_it_falls_in_a_batch(compiled):
    layers = [nk.Dense(units, activation="tanh") for units in (300, 260, 16, 9, 3, 1)]
    model = nk.Sequential(layers, input_shape=(40,), device=compiled, seed=0)
    whole = model.predict(X[:50])
    for size in range(1, 14):
        assert model.predict(X[:50], batch_size=size).tobytes() == whole.tobytes()


def test_no_text_of_the_users_reaches_generated_source(cpu):
    compiler = choose(cpu).library.compiler
    with mock.patch.object(compiler, "load", wraps=compiler.load) as load:
        nk.Sequential([nk.Dense(2, name="*/ secret")], device=cpu).fit(X, X[:, :2], progress=False)
    assert load.called
    assert "secret" not in str(load.call_args_list)


@pytest.mark.slow
def test_models_train_side_by_side_in_threads(device):
    found = []
    threads = [threading.Thread(target=lambda: found.append(trained(device, epochs=5))) for _ in range(3)]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    expected = trained(device, epochs=5).get_weights()[0].tobytes()
    assert [each.get_weights()[0].tobytes() for each in found] == [expected] * 3


def test_a_forked_child_gets_a_thread_pool_of_its_own(cpu):
    script = """
import os, netkiln as nk
nk.set_threads(3)
a = nk.ops.ones((400, 400), device="cpu")
work = lambda: print(float((a @ a)[399, 399]), flush=True)
work()
if os.fork() == 0:
    work()
    os._exit(0)
os.wait()
"""
    assert python(script) == "400.0\n400.0\n"


def test_the_callers_subnormal_numbers_survive_a_run(cpu):
    trained(cpu)
    assert np.float32(1e-38) / np.float32(100) > 0


def test_closing_a_model_frees_all_that_it_had_on_the_device(device):
    on, alive = choose(device), weakref.WeakSet()
    allocate = on.allocate

    def watched(size, dtype):
        alive.add(array := allocate(size, dtype))
        return array

    with mock.patch.object(on, "allocate", watched):
        model = trained(device)
    assert alive
    model.close()
    gc.collect()
    assert not alive


def test_a_batch_that_cannot_fit_is_refused_before_it_is_allocated(device):
    model = nk.Sequential([nk.Dense(4000), nk.Dense(1)], input_shape=(1,), device=device)
    with mock.patch.object(choose(device), "memory", 4_000_000), pytest.raises(MemoryError, match="Lower batch_size"):
        model.fit(X[:, :1], X[:, 0], batch_size=600, progress=False)


def test_opencl_neither_transfers_nor_waits_inside_a_step(opencl):
    import pyopencl as cl

    count = stored("count", (), "float32")
    device, arrays = choose(opencl), {"count": choose(opencl).upload(np.zeros(1, "float32"))}
    program = device.compile(Program([], [(count, count + 1)]))

    def calls_in(steps):
        with mock.patch.object(sys.modules["netkiln.devices.opencl"], "cl", wraps=cl) as watched:
            program.run(arrays, range(steps))
        return Counter(name for name, _, _ in watched.mock_calls)

    calls_in(1)
    few, many = calls_in(2), calls_in(50)
    assert set(many - few) == {"enqueue_nd_range_kernel"}
    assert arrays["count"].read() == 53


def test_an_opencl_driver_that_runs_out_of_memory_gives_a_clear_error(opencl):
    import pyopencl as cl

    def too_large(context, flags, size):
        raise cl.MemoryError(
            cl._cl._ErrorRecord(msg="", code=cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, routine="x")
        )

    with mock.patch.object(cl, "Buffer", too_large), pytest.raises(MemoryError, match="opencl ran out of memory"):
        nk.ops.ones(3, device=opencl)
