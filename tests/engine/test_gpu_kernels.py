"""What can be known of the GPU kernels without a GPU."""

import glob
import os
import subprocess
import sys

import pytest

from cases import CASES
from harness import Table, program_for
from netkiln.devices.gpu.cores import CORES
from netkiln.devices.gpu.render import render
from netkiln.graph.primitives import stored
from netkiln.graph.program import Program
from netkiln.graph.sizes import symbol

SMALL = [each for each in CASES if each.name != "large product"]

UNDER_OCLGRIND = """
import numpy as np, netkiln as nk
from cases import CASES
from harness import Table, assert_close
from netkiln.devices import choose

assert "Oclgrind" in choose("opencl").description
small = [each for each in CASES if each.name != "large product"]
slow = [each for each in small if "convolution" in each.name or "groups" in each.name]
for cases, rows in ((slow, 2), ([each for each in small if each not in slow], 3)):
    table, sizes = Table(cases, "float32"), [{"rows": rows, "time": 3}]
    expected = table.results("numpy", sizes)
    for name, found in table.results("opencl", sizes).items():
        assert_close(found, expected[name], 1e-5)

random = np.random.default_rng(0)
a, b = random.normal(size=(70, 17)), random.normal(size=(17, 66))  # the largest tile, cut short on every side
np.testing.assert_allclose((nk.tensor(a, device="opencl") @ b).numpy(), a @ b, atol=1e-12)
model = nk.Sequential([nk.Dense(3), nk.Dropout(0.5), nk.Dense(1)], device="opencl", seed=0)
model.fit(a[:5], a[:5, 0], batch_size=3, progress=False)  # updates, and a short last batch
print("finished")
"""

OUT_OF_BOUNDS = """
import numpy as np
from netkiln.devices import choose
from netkiln.graph.primitives import stored
from netkiln.graph.program import Program

device = choose("opencl")
program = Program([(stored("y", (9,), "float32"), stored("x", (9,), "float32") * 2)])
device.compile(program).run({"x": device.upload(np.ones(8, "float32")), "y": device.empty(9, "float32")})
"""


@pytest.fixture
def oclgrind(tmp_path):
    """Runs a script with Oclgrind as the only OpenCL driver."""
    pytest.importorskip("pyopencl")
    libraries = glob.glob("/usr/lib/**/liboclgrind-rt-icd.so") + glob.glob("/usr/lib/liboclgrind-rt-icd.so")
    if not libraries:
        pytest.skip("Oclgrind is not installed")
    (tmp_path / "oclgrind.icd").write_text(libraries[0])
    environment = os.environ | {
        "OCL_ICD_VENDORS": str(tmp_path),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_UNIFORM_WRITES": "1",
        "PYOPENCL_NO_CACHE": "1",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    return lambda script: subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )


def test_kernels_stay_in_bounds_and_never_race(oclgrind):
    done = oclgrind(UNDER_OCLGRIND)
    assert (done.stderr, done.stdout) == ("", "finished\n")


def test_oclgrind_would_see_a_fault(oclgrind):
    assert "Invalid read" in oclgrind(OUT_OF_BOUNDS).stderr


def test_the_checked_cases_have_every_kind_of_kernel():
    names = render(program_for(Table(SMALL, "float32").outputs)).kernels.values()
    assert {name.rpartition("_")[0] for name in names} == {"map", *CORES}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_kernels_compile_with_nvrtc(dtype):
    nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc")
    a, b, state = (
        stored(name, (symbol("n"), symbol("n")) if name < "s" else (3,), dtype) for name in ("a", "b", "state")
    )
    outputs = program_for([*Table(CASES, dtype).outputs, a @ b]).outputs
    rendered = render(Program(outputs, [(state, state + 1)]))
    program = nvrtc.createProgram(rendered.source("cuda"), "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(program, ["-arch=sm_90", "-ftz=true"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program)[:3000])
    cubin = nvrtc.getCUBIN(program)
    for name in [*rendered.kernels.values(), "commit", "advance"]:
        assert f".text.{name}\0".encode() in cubin
