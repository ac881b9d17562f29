"""Every kind of C program is compiled and linked for both kinds of Mac. Nothing here can run one."""

import copy
import functools
import struct
import sys
from importlib import resources
from pathlib import Path
from unittest import mock

import pytest

import netkiln as nk
from cases import CASES
from harness import Table
from netkiln.devices import choose
from netkiln.devices.cpu.compiler import Compiler
from netkiln.devices.cpu.library import Library
from netkiln.errors import DeviceError

ziglang = pytest.importorskip("ziglang")
# By Python's name for the machine: zig's for it, the oldest processor that matters, and its type in a Mach-O file.
MACS = {"arm64": ("aarch64", "apple_m1", 0x100000C), "x86_64": ("x86_64", "haswell", 0x1000007)}
MACH_O, DYLIB, CODE_SIGNATURE = 0xFEEDFACF, 6, 0x1D


@functools.cache
def sources():
    """Each with whether its products are fused."""
    native = choose("cpu").library
    with mock.patch.object(native.compiler, "load", wraps=native.compiler.load) as load:
        Library(native.compiler)  # the runtime
        model = nk.Sequential([nk.GRU(3), nk.Dropout(0.1), nk.Dense(1)], device="cpu", seed=0)
        model.fit([[[1.0], [2.0]]], [1.0], progress=False)
        for dtype in ("float32", "float64"):
            Table(CASES, dtype).results("cpu", [{"rows": 7, "time": 5}])
    found = {call.args[0]: False for call in load.call_args_list if not call.kwargs.get("fuse_products")}
    library = copy.copy(native)
    library.loaded, library.compiler = {}, mock.Mock()
    for dtype in ("float32", "float64"):
        for file in resources.files("netkiln.devices.cpu").joinpath("c").iterdir():
            if file.name.endswith(".c") and file.name != "runtime.c":
                library.file(file.name, dtype)
    return found | {call.args[0]: True for call in library.compiler.load.call_args_list}


def built(machine, source, fuse_products=False):
    arch, processor, _ = MACS[machine]
    command = [sys.executable, "-m", "ziglang", "cc", "-target", f"{arch}-macos", f"-mcpu={processor}", "-s"]
    with mock.patch("ctypes.CDLL", Path):  # which could not load it
        return Compiler("zig cc", command, ziglang.__file__).load(source, fuse_products=fuse_products).read_bytes()


def load_commands(library):
    place = 32
    for _ in range(struct.unpack_from("<I", library, 16)[0]):
        command, size = struct.unpack_from("<II", library, place)
        place += size
        yield command


@pytest.mark.parametrize("machine", MACS)
def test_every_kind_of_program_links_for_macos(machine, cpu):
    assert len(sources()) > 12
    for source, fuse_products in sources().items():
        library = built(machine, source, fuse_products)
        magic, processor, _, kind = struct.unpack_from("<4I", library)
        assert (magic, processor, kind) == (MACH_O, MACS[machine][2], DYLIB)
        assert machine != "arm64" or CODE_SIGNATURE in load_commands(library)  # or it would not be loaded


def test_a_function_that_macos_lacks_would_be_found_out():
    with pytest.raises(DeviceError, match="sched_getcpu"):
        built("arm64", "int sched_getcpu(void); int where(void) { return sched_getcpu(); }")
