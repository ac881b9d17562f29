"""The `cuda` devices, through CuPy. A step is captured as a CUDA graph and replayed."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from netkiln.devices.base import Array
from netkiln.devices.gpu import GpuArray, GpuDevice, Launch
from netkiln.devices.gpu.writer import THREADS
from netkiln.errors import DeviceError, NetkilnError

_EXTRA = "netkiln's cuda13 extra, or its cuda12 extra for a driver older than 580 or a compute capability below 7.5"
_ALLOCATION_FAILED = 2  # the same number in CUDA's runtime and in its driver

try:
    import cupy
except ImportError:
    raise DeviceError(f"CuPy cannot be imported. With an NVIDIA GPU, install {_EXTRA}.") from None


def find() -> list["CudaDevice"]:
    try:
        devices = [CudaDevice(index) for index in range(cupy.cuda.runtime.getDeviceCount())]
    except RuntimeError as error:
        raise DeviceError(f"No NVIDIA GPU can be used ({error}). It needs NVIDIA's driver, and {_EXTRA}.") from None
    if not devices:
        raise DeviceError("The NVIDIA driver shows no GPU.")
    return devices


class CudaDevice(GpuDevice):
    dialect = "cuda"

    def __init__(self, index: int) -> None:
        super().__init__()
        facts = cupy.cuda.runtime.getDeviceProperties(index)
        self.index, self.name = index, f"cuda:{index}" if index else "cuda"
        self.description, self.memory = facts["name"].decode(), facts["totalGlobalMem"]
        self.capability = facts["major"], facts["minor"]

    def self_test(self) -> None:
        # A new driver lists an old card, but NVRTC 13 cannot compile for it.
        if self.capability < (7, 5) and cupy.cuda.runtime.runtimeGetVersion() >= 13000:
            raise DeviceError(
                f"{self.description} has compute capability {self.capability[0]}.{self.capability[1]}, and CUDA 13 "
                "needs 7.5. Uninstall cupy-cuda13x, and install netkiln's cuda12 extra, whatever the driver's version."
            )
        super().self_test()

    @functools.cached_property
    def stream(self) -> Any:
        return cupy.cuda.Stream(non_blocking=True)

    @contextlib.contextmanager
    def in_driver(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self.index), self.stream:  # a new thread inherits neither
                yield
        except NetkilnError:
            raise
        except Exception as error:  # CuPy's errors have no common base, and a missing NVRTC raises a built-in one
            if isinstance(error, MemoryError) or getattr(error, "status", None) == _ALLOCATION_FAILED:
                raise self.out_of_memory() from error
            raise DeviceError(f"CuPy reports, for {self.name}: {str(error)[:2000]}") from error

    def allocate(self, size: int, dtype: np.dtype[Any]) -> Array:
        # Not from CuPy's pool, which would keep the memory of a closed model from other programs.
        with self.guarded():
            memory = cupy.cuda.MemoryPointer(cupy.cuda.Memory(max(size * dtype.itemsize, 1)), 0)
            return _CudaArray(self, cupy.ndarray((size,), dtype, memory))

    def build(self, source: str) -> Any:
        return functools.cache(cupy.RawModule(code=source).get_function)

    def bind(self, module: Any, launches: Sequence[Launch]) -> Callable[[int], None]:
        def argument(value: Array | int) -> Any:
            return np.int32(value) if isinstance(value, int) else np.uint64(cast(_CudaArray, value).values.data.ptr)

        queued = [(module(x.name), (x.groups,), tuple(map(argument, [x.step, *x.arguments]))) for x in launches]
        graph, has_run = None, False

        def launch_all() -> None:
            for kernel, groups, arguments in queued:
                kernel(groups, (THREADS,), arguments)

        def replay(times: int) -> None:
            nonlocal graph, has_run
            for _ in range(times if queued else 0):
                if not has_run:  # this loads the kernels, which a capture may not do, and spares one-off work a capture
                    launch_all()
                    has_run = True
                    continue
                if graph is None:
                    graph = _captured(launch_all)
                graph.launch(self.stream)

        return replay


def _captured(launch_all: Callable[[], None]) -> Any:
    """On a stream of its own, so that no other thread's work is caught in the graph."""
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            launch_all()
        finally:
            graph = stream.end_capture()
    return graph


class _CudaArray(GpuArray):
    def __init__(self, device: CudaDevice, values: Any) -> None:
        self.device, self.values, self.size, self.dtype = device, values, values.size, values.dtype

    def read(self, start: int = 0, count: int | None = None) -> NDArray[Any]:
        with self.device.guarded():
            return cast(NDArray[Any], self.values[start:][:count].get())  # which waits for the current stream

    def send(self, values: NDArray[Any]) -> object:
        self.values.set(values)
        return values

    def write(self, values: NDArray[Any], start: int = 0) -> None:
        source = np.ascontiguousarray(values, self.dtype).ravel()
        with self.device.guarded():
            self.values[start : start + source.size].set(source)
            self.device.stream.synchronize()
