"""The machine that Python runs on: its memory and processors, and the arrays of devices that use them."""

import functools
import itertools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.devices.base import Array, Device, storage_type
from netkiln.graph.plan import ALIGNMENT
from netkiln.options import Option

_THREADS = Option("count", "integer", optional=True, minimum=1, maximum=1023)
_HUGE_PAGE = 2**21
_STAGGER = itertools.cycle(range(0, 2**16, 69 * ALIGNMENT))  # arrays that start alike compete for places in the cache
_threads: int | None = None


@advising
def set_threads(count: int | None) -> None:
    """Sets the most threads that the `cpu` device may use.

    A small model takes fewer where that is faster. Results are the same with any number of threads.

    Args:
        count: From 1 to 1,023. None returns to the default, which is `$NETKILN_THREADS` if that is set, and otherwise
            the number of processors that this process, or its container, may use.

    Example:
        >>> nk.set_threads(2)  # leaves the other processors free
        >>> nk.set_threads(None)
    """
    global _threads
    _threads = _THREADS.check(count, "set_threads")


def threads() -> int:
    """The set count; else $NETKILN_THREADS, by which a shared server sets it for all; else the usable processors."""
    global _threads
    if _threads is None:
        given = os.environ.get("NETKILN_THREADS", "")
        _threads = _THREADS.check(int(given) if given.isdigit() else given or _processors(), "NETKILN_THREADS")
    return _threads


def _container_limit(name: str) -> list[int]:
    path = Path("/sys/fs/cgroup", name)
    words = path.read_text().split() if os.access(path, os.R_OK) else []
    return [] if "max" in words else [int(word) for word in words]


def _processors() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _container_limit("cpu.max")
    return min(count, -(-quota[0] // quota[1])) if quota else count


@functools.cache
def memory() -> int:
    """The bytes that this machine has, or that its container may use."""
    import psutil

    return min([psutil.virtual_memory().total, *_container_limit("memory.max")])


def aligned(size: int, dtype: Any) -> NDArray[Any]:
    length = size * np.dtype(dtype).itemsize
    if length < _HUGE_PAGE // 2:
        raw = np.empty(length + ALIGNMENT, np.uint8)
        return raw[-raw.ctypes.data % ALIGNMENT :][:length].view(dtype)
    # NumPy asks for huge pages for so much, and what is never touched takes no memory.
    raw = np.empty(length + 2 * _HUGE_PAGE, np.uint8)
    return raw[-raw.ctypes.data % _HUGE_PAGE + next(_STAGGER) :][:length].view(dtype)


class HostArray(Array):
    def __init__(self, values: NDArray[Any]) -> None:
        self.values, self.size, self.dtype = values, values.size, values.dtype
        self.address: int = values.ctypes.data
        self.stamp = object()  # a new one whenever it is written to

    def read(self, start: int = 0, count: int | None = None) -> NDArray[Any]:
        return self.values[start:][:count].copy()

    def write(self, values: NDArray[Any], start: int = 0) -> None:
        self.stamp = object()
        self.values[start : start + values.size] = values.ravel()


def mark_written(arrays: Mapping[str, Any], names: Iterable[str]) -> None:
    for name in names:
        arrays[name].stamp = object()


class HostDevice(Device):
    def __init__(self) -> None:
        self.memory = memory()

    def allocate(self, size: int, dtype: np.dtype[Any]) -> Array:
        return HostArray(aligned(size, dtype))

    def upload(self, values: NDArray[Any]) -> Array:
        return HostArray(np.require(values, storage_type(values.dtype), ["C", "A"]).ravel())
