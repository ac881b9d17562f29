"""The `opencl` devices, through PyOpenCL: every device of every platform, GPUs first."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from netkiln.devices.base import Array, amount
from netkiln.devices.gpu import GpuArray, GpuDevice, Launch
from netkiln.devices.gpu.writer import THREADS
from netkiln.errors import DeviceError, TooLargeError

try:
    import pyopencl as cl
except ImportError as error:
    raise DeviceError(f"PyOpenCL cannot be imported ({error}). Install it with: pip install pyopencl") from None

_OUT_OF_MEMORY = (cl.status_code.OUT_OF_RESOURCES, cl.status_code.OUT_OF_HOST_MEMORY)
_building = threading.Lock()  # all threads share the filter that hides a driver's chatter


def find() -> list["OpenclDevice"]:
    found: list[Any] = []
    with contextlib.suppress(cl.Error):  # having no platform is reported as an error
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):  # and so is a platform with no device
                found += platform.get_devices()
    if not found:
        raise DeviceError(
            "No OpenCL driver was found. Install your GPU maker's, or PoCL to run OpenCL on the processor "
            "(pocl-opencl-icd on Debian, pocl on conda-forge)."
        )
    found.sort(key=lambda each: not each.type & cl.device_type.GPU)
    return [OpenclDevice(f"opencl:{i}" if i else "opencl", each) for i, each in enumerate(found)]


class OpenclDevice(GpuDevice):
    dialect = "opencl"

    def __init__(self, name: str, device: Any) -> None:
        super().__init__()
        self.name, self.device, self.memory = name, device, device.global_mem_size
        self.description = f"{device.name.strip()} ({device.platform.name.strip()})"
        self.has_float64 = "cl_khr_fp64" in device.extensions

    @functools.cached_property
    def context(self) -> Any:
        """Kept here, since a queue does not keep its context alive in Intel's runtime."""
        return cl.Context([self.device])

    @functools.cached_property
    def queue(self) -> Any:
        return cl.CommandQueue(self.context)

    @contextlib.contextmanager
    def in_driver(self) -> Iterator[None]:
        try:
            yield
        except cl.Error as error:
            if isinstance(error, cl.MemoryError) or error.code in _OUT_OF_MEMORY:
                raise self.out_of_memory() from error
            raise DeviceError(f"The driver of {self.name} reports: {str(error)[:2000]}") from error

    def allocate(self, size: int, dtype: np.dtype[Any]) -> Array:
        length, most = size * dtype.itemsize, self.device.max_mem_alloc_size
        if length > most:
            raise TooLargeError(
                f"{self.name} gives at most {amount(most)} in one piece, but {amount(length)} are needed. "
                "Lower batch_size, or make the layers smaller."
            )
        with self.guarded():
            return _OpenclArray(self, cl.Buffer(self.context, cl.mem_flags.READ_WRITE, max(length, 1)), size, dtype)

    def build(self, source: str) -> Any:
        exact = self.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        with _building, warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            options = ["-w", "-cl-fp32-correctly-rounded-divide-sqrt"] if exact else ["-w"]
            return cl.Program(self.context, source).build(options), {}

    def bind(self, module: Any, launches: Sequence[Launch]) -> Callable[[int], None]:
        program, kernels = module  # a kernel object holds its arguments, so each site has its own
        for site, launch in {each.site: each for each in launches}.items():
            if site not in kernels:
                kernels[site] = cl.Kernel(program, launch.name)
            for i, value in enumerate([0, *launch.arguments]):
                kernels[site].set_arg(
                    i, np.int32(value) if isinstance(value, int) else cast(_OpenclArray, value).buffer
                )
        repeated = {each.site for each in launches if each.step}
        queued = [
            (kernels[each.site], (each.groups * THREADS,), np.int32(each.step) if each.site in repeated else None)
            for each in launches
        ]

        def replay(times: int) -> None:
            for _ in range(times):
                for kernel, threads, step in queued:
                    if step is not None:
                        kernel.set_arg(0, step)
                    cl.enqueue_nd_range_kernel(self.queue, kernel, threads, (THREADS,))

        return replay


class _OpenclArray(GpuArray):
    def __init__(self, device: OpenclDevice, buffer: Any, size: int, dtype: np.dtype[Any]) -> None:
        self.device, self.buffer, self.size, self.dtype = device, buffer, size, dtype

    def read(self, start: int = 0, count: int | None = None) -> NDArray[Any]:
        values = np.empty(self.size - start if count is None else count, self.dtype)
        if values.size:
            with self.device.guarded():
                cl.enqueue_copy(self.device.queue, values, self.buffer, src_offset=start * self.dtype.itemsize)
        return values

    def write(self, values: NDArray[Any], start: int = 0) -> None:
        if values.size:
            with self.device.guarded():
                source = np.ascontiguousarray(values, self.dtype)
                cl.enqueue_copy(self.device.queue, self.buffer, source, dst_offset=start * self.dtype.itemsize)

    def send(self, values: NDArray[Any]) -> object:
        """PyOpenCL waits for the copy when the event that this returns is dropped."""
        return cl.enqueue_copy(self.device.queue, self.buffer, values, is_blocking=False)
