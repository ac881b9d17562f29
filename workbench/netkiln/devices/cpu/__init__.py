"""The `cpu` device: renders C for a model's shapes, compiles it for this processor, and runs it on a thread pool."""

import os

from netkiln.devices import host
from netkiln.devices.base import Executable
from netkiln.devices.cpu.compiler import Compiler, installed_compilers, named_compiler, processor
from netkiln.devices.cpu.executable import CpuExecutable
from netkiln.devices.cpu.library import Library
from netkiln.devices.cpu.windows import WindowsCompiler
from netkiln.errors import DeviceError
from netkiln.graph.program import Program

_INSTALL = "Install gcc or clang, or netkiln's `compiler` extra (pip install ziglang)."


class CpuDevice(host.HostDevice):
    name = "cpu"

    def __init__(self, compiler: Compiler) -> None:
        super().__init__()
        self.library = Library(compiler)

    @property
    def description(self) -> str:  # type: ignore[override]
        count = host.threads()
        return f"{processor()}, {count} thread{'s' * (count != 1)}, compiled with {self.library.compiler.name}"

    def compile(self, program: Program) -> Executable:
        return CpuExecutable(self, program)


def _tested(compiler: Compiler) -> CpuDevice | str:
    """The device, or what went wrong."""
    try:
        device = CpuDevice(compiler)
    except DeviceError as error:
        return str(error)
    return f"With {compiler.name}: {device.fault()}" if device.fault() else device


def find() -> list[CpuDevice]:
    """With the compiler in $CC and no other; or else with the first that works. Windows has only one."""
    if os.name == "nt":  # not $CC: Microsoft's compiler lacks vector types, and MinGW's gcc misaligns them
        if isinstance(device := _tested(WindowsCompiler()), str):
            raise DeviceError(device)
        return [device]
    named, failed = named_compiler(), dict[Compiler, str]()
    for compiler in [named] if named else installed_compilers():
        if isinstance(device := _tested(compiler), CpuDevice):
            for each in failed:  # only now is it certain that the fault was theirs, and not the disk's
                each.note_failure()
            return [device]
        failed[compiler] = device
    reasons = "".join(f"{each}\n" for each in dict.fromkeys(failed.values()))
    if named:
        raise DeviceError(f"{reasons}$CC is {os.environ['CC']!r}, so no other compiler was tried. Correct or unset it.")
    raise DeviceError(f"{reasons}No C compiler {'works' if failed else 'was found'}. {_INSTALL}")
