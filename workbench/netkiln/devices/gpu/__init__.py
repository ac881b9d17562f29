"""What OpenCL and CUDA share: the kernels, and the running of a program with no transfer or wait inside a step."""

import contextlib
import os
import weakref
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from netkiln.devices.base import Array, Device, Executable
from netkiln.devices.gpu.render import KernelCall, render
from netkiln.errors import DeviceError, TooLargeError
from netkiln.graph.access import Buffer
from netkiln.graph.plan import ITEM_BYTES, arrange
from netkiln.graph.program import Program
from netkiln.graph.sizes import evaluate, product

MOST_ELEMENTS = 2**31 - 1024  # in one tensor of a batch, since kernels index with ints
_NO_FLAGS = np.zeros(2, "int32")
_FORKED = (
    "This process was forked from one that had opened the driver, and a driver does not survive a fork. Start "
    'processes with multiprocessing.get_context("spawn"), or call model.to("cpu") before the fork.'
)


class Launch(NamedTuple):
    """Launches with the same `site` differ only in `step`, which is the kernel's first argument."""

    site: Any
    name: str
    groups: int
    step: int
    arguments: Sequence[Array | int]


class GpuArray(Array):
    @abstractmethod
    def send(self, values: NDArray[Any]) -> object:
        """Inside `guarded`: queues a write of the whole array. Keep the result, and `values`, until the next read."""


class GpuDevice(Device):
    """A runtime for one dialect. Its work is done in order, and reading an array waits for all that came before."""

    dialect: str
    has_float64 = True

    def __init__(self) -> None:
        self._process = os.getpid()

    @abstractmethod
    def build(self, source: str) -> Any: ...

    @abstractmethod
    def bind(self, module: Any, launches: Sequence[Launch]) -> Callable[[int], None]:
        """A function that queues the launches so many times, without waiting. It keeps no array alive."""

    @abstractmethod
    def in_driver(self) -> contextlib.AbstractContextManager[None]:
        """Makes this the thread's current device, and turns the driver's errors into ours."""

    def guarded(self) -> contextlib.AbstractContextManager[None]:
        """Goes around every call to the driver, which in a forked child would wait for threads that are gone."""
        if os.getpid() != self._process:
            raise DeviceError(f"{self.name} cannot be used. {_FORKED}")
        return self.in_driver()

    def fault(self) -> str:
        return super().fault() if os.getpid() == self._process else _FORKED

    def out_of_memory(self) -> TooLargeError:
        return TooLargeError(
            f"{self.name} ran out of memory. Lower batch_size, close() the models that you no longer need, or see "
            "whether another program is using the device."
        )

    def compile(self, program: Program) -> Executable:
        return GpuExecutable(self, program)


class GpuExecutable(Executable):
    def __init__(self, device: GpuDevice, program: Program) -> None:
        self.device, self.rendered = device, render(program)
        buffers = {each.buffer for each in self.rendered.accesses}
        if not device.has_float64 and any(each.dtype == "float64" for each in buffers):
            raise DeviceError(f"{device.name} has no float64. Use float32, or another device.")
        with device.guarded():
            self.module = device.build(self.rendered.source(device.dialect))
        self.constants = {each: device.upload(each.data) for each in buffers if each.data is not None}
        self.next = {name: device.empty(span.stop, "int32") for name, span in self.rendered.twins.items()}
        self.names = sorted({*self.next, *(each.name for each in buffers if each.name)})
        self.table = np.zeros(len(self.rendered.symbols) + len(self.rendered.accesses), np.int64)
        self.sizes = cast(GpuArray, device.empty(self.table.size, "int64"))
        self.flags = cast(GpuArray, device.empty(2, "int32"))
        self.scratch = device.empty(1, "uint8")
        self.bound_for: Any = None

    def run(self, arrays: Mapping[str, Array], batches: range = range(1), **sizes: int) -> int:
        wanted = (batches.step, sizes, [weakref.ref(arrays[name]) for name in self.names])
        if wanted != self.bound_for:
            self.bound_for = None
            self._bind(arrays, self.rendered.sizes({**sizes, "rows": batches.step}))
            self.bound_for = wanted
        first = min(batches.step, batches.stop - batches.start), batches.start, batches.start // batches.step
        self.table[:5] = *first, batches.step, batches.stop
        try:
            with self.device.guarded():
                _sent = self.sizes.send(self.table), self.flags.send(_NO_FLAGS)
                self._prepare(1)
                self._step(len(batches))
        finally:  # the one wait: after an interrupt too, the device must be finished with the arrays
            skipped = int(self.flags.read()[1])
        return skipped

    def _bind(self, arrays: Mapping[str, Array], sizes: dict[str, int]) -> None:
        rendered = self.rendered
        self._lay_out(sizes)

        def array_of(buffer: Buffer | None) -> Array:
            if buffer is None:
                return self.scratch
            return self.constants.get(buffer) or (self.next if buffer.kind == "next" else arrays)[buffer.name]

        def launch(call: KernelCall, groups: int, step: int) -> Launch:
            arguments: list[Array | int] = [
                self.sizes,
                self.flags,
                len(rendered.symbols) + call.at,
                *map(array_of, call.arrays),
            ]
            return Launch(call, call.name, groups, step, arguments)

        def commit(site: str, source: Mapping[str, Array], target: Mapping[str, Array]) -> list[Launch]:
            pairs = [each[name] for name in rendered.twins for each in (source, target)]
            return [Launch(site, "commit", evaluate(rendered.commit_groups, {}), 0, [self.flags, *pairs])]

        launches = [launch(*each) for each in rendered.launches(sizes)]
        launches += [*commit("commit", self.next, arrays), Launch("advance", "advance", 1, 0, [self.sizes, self.flags])]
        with self.device.guarded():
            # A commit also copies what lies between the updated parts, so the twins must start out equal.
            self._prepare, self._step = (
                self.device.bind(self.module, [each for each in some if each.groups > 0])
                for some in (commit("prepare", arrays, self.next), launches)
            )

    def _lay_out(self, sizes: dict[str, int]) -> None:
        rendered = self.rendered
        places, needed = arrange(rendered.plan.shared, sizes)
        self.device.require_batch(needed, sizes["rows"])
        largest = max((evaluate(product(shape), sizes) for shape in rendered.shapes), default=0)
        if largest > MOST_ELEMENTS:
            raise TooLargeError(
                f"A tensor on a GPU has at most {MOST_ELEMENTS:,} numbers, not {largest:,}. Lower batch_size."
            )
        if needed > self.scratch.size:
            self.scratch = self.device.empty(1, "uint8")  # frees the old before the new is asked for
            self.scratch = self.device.empty(needed, "uint8")
        fixed = [
            each.offset * ITEM_BYTES[each.buffer.dtype] if isinstance(each.offset, int) else 0
            for each in rendered.accesses
        ]
        offsets = [places.get(each.buffer, 0) + more for each, more in zip(rendered.accesses, fixed, strict=True)]
        self.table[5:] = [sizes[name] for name in rendered.symbols[5:]] + offsets
