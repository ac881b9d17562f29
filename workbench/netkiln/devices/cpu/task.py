"""The writing of one task: its share of each buffer, and the calls that it makes."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from netkiln.devices.cpu.layout import by_steps, kept_by_steps
from netkiln.devices.cpu.library import Library, Routine
from netkiln.devices.cpu.loops import Function
from netkiln.devices.cpu.tasks import cutting
from netkiln.devices.expressions import C_TYPES, block
from netkiln.graph.access import Access, Buffer
from netkiln.graph.plan import Job
from netkiln.graph.primitives import replaced
from netkiln.graph.sizes import Dim, Shape, symbol, symbols
from netkiln.graph.tensor import Tensor

Operands = dict[Tensor, Access]

# A task computes `count` positions from `first` along each of the axes that its job is cut along.
FIRST = (symbol("first0"), symbol("first1"))
COUNT = (symbol("count0"), symbol("count1"))


@dataclass
class Unit:
    """What a program's tasks share. Positions in `buffers` and `routines` are those in the frame's tables."""

    library: Library
    buffers: dict[Buffer, int]
    private: dict[Buffer, str] = field(default_factory=dict)  # the symbol for its offset in a thread's own memory
    routines: dict[Routine, int] = field(default_factory=dict)
    functions: dict[str, str] = field(default_factory=dict)  # text: name, so that equal loops are compiled once
    symbols: set[str] = field(default_factory=set)


@dataclass
class Task:
    unit: Unit
    job: Job
    position: int = 0  # of the work that is being written, in its job

    def __post_init__(self) -> None:
        self._by_steps = kept_by_steps(self.job)
        self.way, self.axes = cutting(self.job)
        self._counts = (1 if self.way in ("lines", "heads") else COUNT[0], COUNT[1])

    def share(self, access: Access, axis: int = 0, cut: int = 0) -> Access:
        """This task's part of `access`, whose `axis` runs along the result's axis `cut`."""
        if access.shape[axis] == 1:  # one task has all of it, and its stride may be anything
            return access
        if access.buffer in self._by_steps:
            access = by_steps(access, COUNT[0])
        if access.buffer in self.job.private:
            return replace(access, shape=replaced(access.shape, axis, COUNT[cut]))
        return access.narrow(axis, FIRST[cut], self._counts[cut])

    def columns(self, weights: Access, step: Dim) -> Access:
        """The weights from this task's first column on, where each column takes `step` numbers."""
        return replace(weights, offset=weights.offset + FIRST[1] * step) if self.way == "columns" else weights

    def temporary(self, shape: Shape, dtype: str) -> Access:
        access = Access.scratch(shape, dtype)
        self.job.private[access.buffer] = range(self.position, self.position + 1)
        return access

    def number(self, dim: Dim) -> str:
        self.unit.symbols |= symbols(dim)
        return str(dim)

    def address(self, access: Access) -> str:
        buffer, unit = access.buffer, self.unit
        if buffer.kind == "counter":
            return self.number(access.offset)
        if buffer in self.job.private:
            base = f"(own + {self.number(symbol(unit.private.setdefault(buffer, f'place{len(unit.private)}')))})"
        else:
            base = f"f->at[{unit.buffers.setdefault(buffer, len(unit.buffers))}]"
        return f"({C_TYPES[buffer.dtype]} *){base}" + (f" + ({self.number(access.offset)})" if access.offset else "")

    def arguments(self, values: Iterable[Access | Dim | str]) -> str:
        return ", ".join(
            each if isinstance(each, str) else self.address(each) if isinstance(each, Access) else self.number(each)
            for each in values
        )

    def call(self, function: Function) -> list[str]:
        definition = "\n".join(block(f"({function.parameters()})", function.body))
        name = self.unit.functions.setdefault(definition, f"loop{len(self.unit.functions)}")
        call = f"{name}({self.arguments([*function.accesses, *function.sizes.values()])})"
        if any(each.buffer.kind == "next" for each in function.accesses):
            return [f"if ({call}) __atomic_store_n(&f->rejected, 1, __ATOMIC_RELAXED);"]
        return [f"{call};"]

    def call_routine(self, routine: Routine, *values: Access | Dim | str) -> list[str]:
        return [f"({self._routine(routine)})({self.arguments(values)});"]

    def products(self, dtype: str) -> str:
        """For a routine that is built on them."""
        routines = (self._routine(Routine("gemm.c", name, dtype)) for name in ("pack", "strip", "multiply_panels"))
        return f"&(nk_products){{{', '.join(routines)}}}"

    def _routine(self, routine: Routine) -> str:
        return f"(nk_{routine.name} *)f->routine[{self.unit.routines.setdefault(routine, len(self.unit.routines))}]"
