"""The hand-written C: compiled once for all shapes, one file and one number type at a time, when first needed."""

import ctypes
import re
from typing import NamedTuple

from netkiln.devices.cpu.compiler import Compiler
from netkiln.devices.expressions import C_TYPES, text
from netkiln.graph.plan import ITEM_BYTES

_HEADERS = {"conv.c": ["padding.h"], "depthwise.c": ["padding.h"], "attention.c": ["maths.h"]}
_RUNTIME = ("packing.h", "system.h", "waiting.h", "teams.h", "runtime.c")


class Routine(NamedTuple):
    file: str
    name: str
    dtype: str


class Packing(NamedTuple):
    """The constants of c/packing.h."""

    depth: int
    panel_width: int  # it follows the processor's vectors
    unpacked_size: int  # so few numbers stay in the first cache as they are


def with_prelude(*parts: str) -> str:
    return "\n".join([c_text("prelude.h"), c_text("routines.h"), text("netkiln.devices", "common.h"), *parts])


def c_text(name: str) -> str:
    return text("netkiln.devices.cpu", f"c/{name}")


def defined(file: str, name: str) -> int:
    """A number that a C file defines, for Python to size that file's buffers by."""
    (number,) = re.findall(rf"(?m)^#define {name} (\d+)\b", c_text(file))
    return int(number)


class Library:
    def __init__(self, compiler: Compiler) -> None:
        self.compiler = compiler
        self.loaded: dict[tuple[str, str], ctypes.CDLL] = {}
        runtime = compiler.load(with_prelude(*map(c_text, _RUNTIME)))
        self._packing = [
            ctypes.c_ssize_t.in_dll(runtime, name).value for name in ("depth", "panel_bytes", "unpacked_size")
        ]
        self.run = runtime.nk_run
        self.run.restype = ctypes.c_ssize_t
        self.run.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_ssize_t] * 3

    def file(self, file: str, dtype: str) -> ctypes.CDLL:
        if (file, dtype) not in self.loaded:
            parts = "packing.h", "tile.h", *_HEADERS.get(file, ()), file
            source = with_prelude(f"typedef {C_TYPES[dtype]} real;", *map(c_text, parts))
            self.loaded[file, dtype] = self.compiler.load(source, fuse_products=True, is_plain=True)
        return self.loaded[file, dtype]

    def address(self, routine: Routine) -> int | None:
        return ctypes.cast(self.file(routine.file, routine.dtype)[routine.name], ctypes.c_void_p).value

    def packing(self, dtype: str) -> Packing:
        depth, panel_bytes, unpacked_size = self._packing
        return Packing(depth, panel_bytes // ITEM_BYTES[dtype], unpacked_size)
