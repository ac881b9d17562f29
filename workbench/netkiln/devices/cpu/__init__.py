"""The `cpu` device: renders C for a model's shapes, compiles it for this processor, and runs it on a thread pool."""

from netkiln.devices import host
from netkiln.devices.base import Executable
from netkiln.devices.cpu.compiler import Compiler, processor
from netkiln.devices.cpu.executable import CpuExecutable
from netkiln.devices.cpu.library import Library
from netkiln.graph.program import Program


class CpuDevice(host.HostDevice):
    name = "cpu"

    def __init__(self) -> None:
        super().__init__()
        self.library = Library(Compiler())

    @property
    def description(self) -> str:  # type: ignore[override]
        count = host.threads()
        return f"{processor()}, {count} thread{'s' * (count != 1)}, compiled with {self.library.compiler.name}"

    def compile(self, program: Program) -> Executable:
        return CpuExecutable(self, program)


def find() -> list[CpuDevice]:
    return [CpuDevice()]
