"""What can be known of the GPU kernels without a GPU."""

import glob
import os
import re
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
a, b = random.normal(size=(70, 17)), random.normal(size=(17, 66))  # tiles cut short on every side
np.testing.assert_allclose((nk.tensor(a, device="opencl") @ b).numpy(), a @ b, atol=1e-12)
model = nk.Sequential([nk.Dense(3), nk.Dropout(0.5), nk.Dense(1)], device="opencl", seed=0)
model.fit(a[:5], a[:5, 0], batch_size=3, progress=False)  # updates, and a short last batch
print("finished")
"""

SHARING_WORK = """
import numpy as np, netkiln as nk
from shared_work import check_lookups, check_sequences, check_sums

check_sums("opencl")
check_lookups("opencl", [(5, 13), (2, 300)])
check_sequences("opencl", [(2, 3)])
random = np.random.default_rng(0)
a, b = (random.normal(size=shape).astype("float32") for shape in ((130, 17), (17, 67)))  # the largest tile
np.testing.assert_allclose((nk.tensor(a, device="opencl") @ b).numpy(), a @ b, atol=1e-5)
x = random.normal(size=(3, 130, 1))  # two launches for a sequence, and a short last batch that leaves a group no row
nk.Sequential([nk.SimpleRNN(2)], device="opencl", seed=0).predict(x, batch_size=2)
print("finished")
"""

COUNTING_LOOKUPS = """
import numpy as np
from harness import Runner
from netkiln.graph import primitives as p

for count in (256, 1024):
    ids, slopes = p.stored("ids", (count,), "int32"), p.stored("slopes", (count, 4), "float32")
    run, words = Runner("opencl", [p.scatter(ids, slopes, count)]), np.random.default_rng(0).integers(count, size=count)
    print("next size", flush=True)
    run({"ids": words.astype("int32"), "slopes": np.ones((count, 4), "float32")})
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
    return lambda script, **more: subprocess.run(
        [sys.executable, "-c", script], env=environment | more, capture_output=True, text=True
    )


@pytest.mark.slow
def test_kernels_stay_in_bounds_and_never_race(oclgrind):
    done = oclgrind(UNDER_OCLGRIND)
    assert (done.stderr, done.stdout) == ("", "finished\n")


def test_oclgrind_would_see_a_fault(oclgrind):
    assert "Invalid read" in oclgrind(OUT_OF_BOUNDS).stderr


@pytest.mark.slow
def test_kernels_that_share_work_out_stay_in_bounds_and_never_race(oclgrind):
    done = oclgrind(SHARING_WORK)
    assert (done.stderr, done.stdout) == ("", "finished\n")


@pytest.mark.slow
def test_four_times_the_words_and_the_text_take_a_lookups_gradient_far_less_than_16_times_the_work(oclgrind):
    reports = oclgrind(COUNTING_LOOKUPS, OCLGRIND_INST_COUNTS="1").stdout.split("next size")[1:]
    small, large = (sum(map(int, re.findall(r"^ *(\d+) - ", each.replace(",", ""), re.MULTILINE))) for each in reports)
    assert 4 * small < large < 7 * small


def test_the_checked_cases_have_every_kind_of_kernel():
    names = render(program_for(Table(SMALL, "float32").outputs)).kernels.values()
    assert {name.rpartition("_")[0] for name in names} == {
        "map",
        "sequence",
        "total",
        "merge",
        "blocks",
        "scatter",
        *CORES,
    }


def compiled_by_nvrtc(rendered):
    """The machine code, the PTX, and what the assembler says of each kernel."""
    nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc")
    program = nvrtc.createProgram(rendered.source("cuda"), "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(program, ["-arch=sm_90", "-ftz=true", "-w", "--ptxas-options=-v"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program)[:3000])
    return nvrtc.getCUBIN(program), nvrtc.getPTX(program).decode(), nvrtc.getProgramLog(program)


def test_a_large_product_makes_16_multiply_adds_for_each_shared_load_and_spills_nothing():
    a = stored("a", (2048, 2048), "float32")
    _, ptx, log = compiled_by_nvrtc(render(program_for([a @ a])))
    assert ptx.count("fma.rn") >= 16 * ptx.count("ld.shared") > 0
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}
    assert max(map(int, re.findall(r"Used (\d+) registers", log))) <= 128  # so a multiprocessor holds two groups


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_kernels_compile_with_nvrtc(dtype):
    a, b, state = (
        stored(name, (symbol("n"), symbol("n")) if name < "s" else (3,), dtype) for name in ("a", "b", "state")
    )
    outputs = program_for([*Table(CASES, dtype).outputs, a @ b]).outputs
    rendered = render(Program(outputs, [(state, state + 1)]))
    cubin, _, log = compiled_by_nvrtc(rendered)
    assert max(map(int, re.findall(r"(\d+) bytes smem", log))) <= 32768  # the least that OpenCL promises
    for name in [*rendered.kernels.values(), "commit", "advance"]:
        assert f".text.{name}\0".encode() in cubin
