"""A compiled program with its memory: binds arrays to the frame, and calls into C without the GIL."""

import ctypes
import functools
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, cast

from netkiln.devices import host
from netkiln.devices.base import Array, Executable
from netkiln.devices.cpu import tasks
from netkiln.devices.cpu.render import cut_name, parallel_name, render
from netkiln.devices.host import HostArray
from netkiln.graph.plan import ITEM_BYTES, arrange
from netkiln.graph.program import Program
from netkiln.graph.sizes import evaluate, product

if TYPE_CHECKING:
    from netkiln.devices.cpu import CpuDevice

_WATCHED_CYCLES = 300_000_000  # Python sees Ctrl-C only between calls, so a longer call goes to a thread of its own


_Trials = ctypes.c_ssize_t * 8


class _Team(ctypes.Structure):
    _fields_ = (("threads", ctypes.c_ssize_t), ("size", ctypes.c_void_p))


class _Frame(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("at", "size", "routine", "own")),
        *((name, ctypes.c_ssize_t) for name in ("own_bytes", "threads", "twins")),
        *((name, ctypes.c_void_p) for name in ("spans", "phase")),
        *((name, ctypes.c_ssize_t) for name in ("stop", "teams")),
        ("team", ctypes.c_void_p),
        ("apart", ctypes.c_ssize_t * 8),
        *((name, ctypes.c_ssize_t) for name in ("rejected", "stale")),
        ("trials", _Trials),
    )


class CpuExecutable(Executable):
    """With `splits` its threads share each row. That gives the same bits, and is compiled when a batch needs it."""

    def __init__(self, device: "CpuDevice", program: Program, splits: bool = False) -> None:
        self.device, self.program, self.splits, library = device, program, splits, device.library
        self.rendered = rendered = render(program, library, splits)
        with ThreadPoolExecutor(2, "netkiln compiler") as pool:  # with an empty cache, each is a second's work
            files = {(each.file, each.dtype): None for each in rendered.unit.routines}
            loaded = pool.map(lambda each: library.file(*each), [each for each in files if each not in library.loaded])
            compiled = library.compiler.load(rendered.source, is_plain=rendered.has_long_kernels)
            self.step = ctypes.cast(compiled.nk_step, ctypes.c_void_p)
            list(loaded)
        buffers = rendered.unit.buffers
        self.at = (ctypes.c_void_p * len(buffers))()
        self.routines = (ctypes.c_void_p * len(rendered.unit.routines))(*map(library.address, rendered.unit.routines))
        self.bound = [(i, each.name) for each, i in buffers.items() if each.kind in ("bound", "current")]

        spans, ends = [], dict.fromkeys(rendered.twins, 0)
        for place, _ in program.updates:
            name, item = place.setting.array, ITEM_BYTES[place.dtype]
            start, length = place.setting.offset * item, evaluate(place.size, {}) * item
            spans += [rendered.twins.index(name), start, length]
            ends[name] = max(ends[name], start + length)
        self.spans = (ctypes.c_ssize_t * (len(spans) + 1))(*spans, -1)
        self.held = {buffers[each]: device.upload(each.data) for each in buffers if each.data is not None}
        self.held |= {buffers[each]: device.empty(ends[each.name], "uint8") for each in buffers if each.kind == "next"}
        for each in (each for each in buffers if each.kind == "kept"):
            self.held[buffers[each]] = device.empty(evaluate(product(each.shape), {}), each.dtype)
        for index, array in self.held.items():
            self.at[index] = cast(HostArray, array).address

        tables: dict[str, Any] = {"at": self.at, "routine": self.routines, "spans": self.spans}
        self.frame = _Frame(twins=len(rendered.twins), **{k: ctypes.addressof(table) for k, table in tables.items()})
        self.memory = HostArray(host.aligned(0, "uint8"))
        self.laid_out_for: Any = None
        self.step_cycles, self.wants_split = 0, False
        self.prepared_for: list[object] | None = None

    @functools.cached_property
    def split(self) -> "CpuExecutable":
        return CpuExecutable(self.device, self.program, splits=True)

    def run(self, arrays: Mapping[str, Array], batches: range = range(1), **sizes: int) -> int:
        wanted = (batches.step, sizes, host.threads())
        if wanted != self.laid_out_for:
            self.laid_out_for = None
            self._lay_out({**sizes, "rows": batches.step, "cursor": 0, "turn": 0}, host.threads())
            self.laid_out_for = wanted
        if self.wants_split:
            return self.split.run(arrays, batches, **sizes)
        stamps = [arrays[name].stamp for name in self.rendered.sources]  # type: ignore[attr-defined]
        if stamps != self.prepared_for:
            self.frame.stale, self.prepared_for = 1, stamps
        host.mark_written(arrays, self.program.written)
        for index, name in self.bound:
            self.at[index] = arrays[name].address  # type: ignore[attr-defined]
        self.frame.stop = 0

        def call() -> int:
            frame = ctypes.addressof(self.frame)
            return self.device.library.run(self.step, frame, batches.start, batches.stop, batches.step)

        return self._watched(call) if self.step_cycles * len(batches) > _WATCHED_CYCLES else call()

    def _watched(self, call: Callable[[], int]) -> int:
        result: list[int] = []
        done = threading.Event()

        def work() -> None:
            result.append(call())
            done.set()

        threading.Thread(target=work, name="netkiln step").start()
        interrupt = None
        while not done.is_set():  # whatever comes, C must be finished with the arrays before this returns
            try:
                done.wait(0.1)  # on Windows, Ctrl-C does not break into a wait
            except BaseException as error:
                self.frame.stop, interrupt = 1, error
        if interrupt:
            raise interrupt
        return result[0]

    def _lay_out(self, sizes: dict[str, int], threads: int) -> None:
        """Cuts the jobs into tasks for each team and places the buffers, for batches up to the given size."""
        plan, unit = self.rendered.plan, self.rendered.unit
        cycles = [sum(tasks.cycles(job, sizes) for job in jobs) for jobs in plan.phases]
        self.step_cycles = sum(cycles[self.rendered.preparing :])
        self.wants_split = not self.splits and tasks.is_worth_splitting(plan, sizes, threads)
        if self.wants_split:
            return
        counts = tasks.teams(self.step_cycles, threads if max(cycles, default=0) >= tasks.PARALLEL_CYCLES else 1)
        tables, own_sizes = zip(*(self._cut(sizes, cycles, count) for count in counts), strict=True)
        places, shared_bytes = arrange(plan.shared, sizes)
        needed = shared_bytes + counts[0] * max(own_sizes)
        if needed > self.memory.size:
            self.device.require_batch(needed, sizes["rows"])
            self.memory = HostArray(host.aligned(needed, "uint8"))
        for buffer, place in places.items():
            self.at[unit.buffers[buffer]] = self.memory.address + place
        self.tables = tables
        self.teams = (_Team * len(counts))(*map(_Team, counts, map(ctypes.addressof, tables)))
        frame = self.frame
        frame.own, frame.own_bytes = self.memory.address + shared_bytes, max(own_sizes)
        frame.team, frame.teams, frame.trials = ctypes.addressof(self.teams), len(counts), _Trials()

    def _cut(self, sizes: dict[str, int], cycles: list[int], threads: int) -> tuple[Any, int]:
        """The value of each symbol for a team of so many threads, and the bytes that each thread needs of its own."""
        unit, values, own_bytes = self.rendered.unit, dict(sizes), 0
        for number, jobs in enumerate(self.rendered.plan.phases):
            parallel = values[parallel_name(number)] = threads > 1 and cycles[number] >= tasks.PARALLEL_CYCLES
            for index, job in enumerate(jobs):
                cuts = tasks.cuts(job, sizes, threads if parallel else 1, unit.library)
                values |= {cut_name(number, index, axis): cut for axis, cut in enumerate(cuts)}
                task = {f"count{axis}": cut for axis, cut in enumerate(cuts)}
                places, needed = arrange(job.private, sizes | task | ({"rows": cuts[0]} if job.chained else {}))
                values |= {unit.private[buffer]: place for buffer, place in places.items()}
                own_bytes = max(own_bytes, needed)
        names = self.rendered.symbols
        return (ctypes.c_ssize_t * len(names))(*(values[name] for name in names)), own_bytes
