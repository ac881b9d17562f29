"""The devices that run programs: which there are, why one is unavailable, and which `auto` means."""

import ctypes
import functools
import importlib
import os
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from netkiln.devices import forks
from netkiln.devices.base import Device, amount
from netkiln.errors import DeviceError, NetkilnWarning, OptionError, unknown

# A kind's module is imported only when it is asked for. Its `find()` lists the devices of that kind.
KINDS = ("numpy", "cpu", "opencl", "cuda")
_PREFERRED = ("cuda", "cpu", "numpy")
# A GPU takes about 5 µs over the smallest kernel, in which a few cores do so many multiply-adds. It is no function of
# the threads, since results may not depend on those.
_WORTH_A_STAGE = 500_000
_opening = {kind: forks.Lock(forks.Rank.DEVICE) for kind in KINDS}  # a slow driver holds up no other kind
_slow_unsaid = threading.Lock()  # taken for good by the first warning


@dataclass(frozen=True)
class DeviceInfo:
    """One entry of `nk.devices()`.

    Attributes:
        name: What to give as `device=`, such as `"cpu"` or `"opencl:1"`.
        description: What the device is, and how much memory it has.
        available: Whether it was found and passed its self-test.
        reason: Why it is unavailable and how to get it, or `""` if it is available.

    Example:
        >>> first = nk.devices()[0]
        >>> first.name, first.available, first.reason
        ('numpy', True, '')
    """

    name: str
    description: str
    available: bool
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.name}: {self.description if self.available else 'unavailable. ' + self.reason}"


class StepWork(NamedTuple):
    """An estimate for one step of training. Its stages, which are kernels and time steps, wait for one another."""

    rows: int
    multiply_adds: int
    stages: int

    @property
    def fills_a_gpu(self) -> bool:
        return self.multiply_adds >= _WORTH_A_STAGE * self.stages


@functools.cache
def _found(kind: str) -> "list[Device] | str":
    try:
        return importlib.import_module(f"netkiln.devices.{kind}").find()
    except DeviceError as error:
        return str(error)


def _open(name: str) -> "Device | str":
    """The device, tested; or the reason that there is none."""
    kind, colon, number = name.partition(":") if isinstance(name, str) else ("", "", "")
    if kind not in KINDS or (colon and not number.isdecimal()):
        if kind.lower() == "gpu":
            raise OptionError("There is no device named 'gpu'. Use 'cuda' for NVIDIA's, or 'opencl' for any maker's.")
        raise OptionError(unknown("device", name, ("auto", *KINDS)))
    with _opening[kind].turn():
        found = _found(kind)
        if isinstance(found, str):
            return found
        if int(number or 0) >= len(found):
            return f"This machine has only {', '.join(each.name for each in found)}."
        return found[int(number or 0)].fault() or found[int(number or 0)]


@functools.cache
def _has_nvidia_driver() -> bool:
    """Importing CuPy takes a second, which a script should not wait for where it cannot help."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def choose(name: str) -> Device:
    """The device of that name, which never falls back to another; or for "auto" the fastest on large work."""
    if name == "auto":
        kinds = (kind for kind in _PREFERRED if kind != "cuda" or _has_nvidia_driver())
        return next(device for device in map(_open, kinds) if isinstance(device, Device))
    device = _open(name)
    if isinstance(device, str):
        raise DeviceError(f"The device {name} is unavailable. {device}")
    return device


def choose_for(count: Callable[[], StepWork]) -> tuple[Device, StepWork | None]:
    """What "auto" is for a model. Its work is counted, and returned, only where there may be a GPU to choose."""
    if not _has_nvidia_driver() or not isinstance(cpu := _open("cpu"), Device):
        return choose("auto"), None
    work = count()
    return choose("auto") if work.fills_a_gpu else cpu, work


def auto_reason(work: StepWork | None = None) -> str:
    """Which device "auto" is, and why: in general, or for a model with this work in a step."""
    chosen = choose("auto").name
    if chosen != "cuda" or not isinstance(_open("cpu"), Device):
        passed_over = _PREFERRED[: _PREFERRED.index(chosen)]
        reasons = "".join(f" {kind} is unavailable: {_open(kind)}" for kind in passed_over)
        return f"auto is {chosen}, the fastest device that passed its self-test.{reasons}"
    if work is None:
        return "auto is cuda for tensors and for a model with enough work in each step, and cpu for a smaller model."
    if not work.rows:
        return "auto is cpu until the model has weights, and then it chooses by the work in a step."
    choice = "cuda, since the model has enough" if work.fills_a_gpu else "cpu, since the model has too little"
    each = float(f"{work.multiply_adds / work.stages:.2g}")
    return (
        f"auto is {choice} work for a GPU. A step on a batch of {work.rows:,} has {work.stages:,} stages of about "
        f"{each:,.0f} multiply-adds, and a GPU needs stages of about {_WORTH_A_STAGE:,} to be the faster."
    )


def warn_if_slow(device: Device, stacklevel: int) -> None:
    """For training on the device that "auto" gave. It warns once in a process."""
    if device.name == "numpy" and _slow_unsaid.acquire(blocking=False):
        warnings.warn(
            f"Training runs on the numpy device, which is many times slower than cpu. {_open('cpu')} "
            'Or give device="numpy" to go on without this warning.',
            NetkilnWarning,
            stacklevel=stacklevel + 1,
        )


def devices() -> list[DeviceInfo]:
    """Lists every device, and says why any is unavailable.

    The first call opens each device and runs a tiny program on it, which can take a few seconds. `netkiln devices`
    shows the same list in a terminal.

    Returns:
        A list of `DeviceInfo`. Print one to read it as a line of text.

    Example:
        >>> "numpy" in [each.name for each in nk.devices() if each.available]
        True
    """
    infos = []
    for kind in KINDS:
        with _opening[kind].turn():
            found = _found(kind)
            if isinstance(found, str):
                infos.append(DeviceInfo(kind, "", False, found))
                continue
            for each in found:
                description = f"{each.description}; {amount(each.memory)} of memory"
                infos.append(DeviceInfo(each.name, description, not each.fault(), each.fault()))
    return infos
