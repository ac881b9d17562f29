"""A network's numbers on a device: weights, optimizer state and counters, with the programs compiled for them."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from netkiln.devices.base import Array, Device, Executable
from netkiln.errors import DataError, ShapeError
from netkiln.layers.network import WEIGHTS, Network, generator
from netkiln.training.optimizers import Optimizer
from netkiln.training.schedules import Schedule

T = TypeVar("T")
Snapshot = dict[str, NDArray[Any]]

COUNTERS = "counters"
KEY, STEP, OPTIMIZER_STEP, SCHEDULE_STEP = range(4)  # positions in the counters
RATE = "rate"
SLOT = "slot:"  # before the name of each of the optimizer's arrays, which are laid out like the weights
_KEPT_PROGRAMS = 12


class State:
    """Every method takes the lock, so another thread may predict or save between two calls of the training loop."""

    def __init__(self, network: Network, device: Device, seed: int, values: Sequence[Any] | None = None) -> None:
        self.network, self.device, self.seed = network, device, seed
        self.optimizer: Optimizer | None = None
        self._schedule: Any = None
        self._programs: dict[Hashable, Any] = {}
        self._queue, self._lock, self._holder = threading.Lock(), threading.RLock(), 0
        self._require(device, 1)
        counters = np.array([generator(seed, "masks").integers(2**31), 0, 0, 0], "int32")
        weights = self.flattened(list(network.initial_values(seed)) if values is None else values)
        self.arrays: dict[str, Array] = {}
        self.restore({WEIGHTS: weights, COUNTERS: counters, RATE: np.zeros(1, network.dtype)})

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Re-entrant and fair: without the queue, training would take the lock again before a waiter had woken."""
        with contextlib.ExitStack() as held:
            if self._holder != threading.get_ident():
                with self._queue:
                    held.enter_context(self._lock)
                held.callback(setattr, self, "_holder", 0)
                self._holder = threading.get_ident()
            yield

    def _require(self, device: Device, copies: int) -> None:
        size = self.network.size * np.dtype(self.network.dtype).itemsize
        doing = "Training" if copies > 1 else "Holding"
        device.require(size * copies, f"{doing} {self.network.size:,} weights", "Make the layers smaller.")

    def flattened(self, values: Sequence[Any]) -> NDArray[Any]:
        """One checked array for each weight, as one flat array."""
        weights = self.network.weights
        if len(values) != len(weights):
            listed = ", ".join(f"{each.name} {each.shape}" for each in weights)
            raise ShapeError(f"The model has {len(weights)} weight arrays ({listed}), but got {len(values)}.")
        flat = np.zeros(self.network.size, self.network.dtype)
        for weight, value in zip(weights, map(np.asarray, values), strict=True):
            if value.shape != weight.shape:
                raise ShapeError(f"{weight.name} has the shape {weight.shape}, but its new value has {value.shape}.")
            if value.dtype.kind not in "biuf" or not (np.abs(value) <= np.finfo(flat.dtype).max).all():
                raise DataError(f"The value for {weight.name} is not all finite {flat.dtype} numbers.")
            weight.within(flat)[...] = value
        return flat

    def weights(self) -> list[NDArray[Any]]:
        with self.locked():
            flat = self.arrays[WEIGHTS].read()
        return [each.within(flat) for each in self.network.weights]

    def set_weights(self, values: Sequence[Any]) -> None:
        self.restore({WEIGHTS: self.flattened(values)})

    def snapshot(self) -> Snapshot:
        with self.locked():
            return {name: array.read() for name, array in self.arrays.items()}

    def restore(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        with self.locked():
            for name, values in snapshot.items():
                if name not in self.arrays:
                    self.arrays[name] = self.device.empty(values.size, values.dtype)
                self.arrays[name].write(values)

    def move(self, device: Device) -> None:
        """If the other device cannot take the arrays, they stay where they are."""
        with self.locked():
            self._require(device, len(self.arrays) - 2)
            moved = {name: device.empty(array.size, array.dtype) for name, array in self.arrays.items()}
            for name, array in moved.items():
                array.write(self.arrays[name].read())
            self.device, self.arrays, self._programs = device, moved, {}

    def use(self, optimizer: Optimizer) -> None:
        """An optimizer of the same kind as the last goes on with its state; another starts afresh."""
        slots = {SLOT + name: first for name, first in optimizer.slots().items()}
        self._require(self.device, 2 * (1 + len(slots)))  # a step writes a second copy of all that it updates
        rate = optimizer.learning_rate
        schedule = rate.to_config() if isinstance(rate, Schedule) else None
        with self.locked():
            counters = self.arrays[COUNTERS].read()
            had = {name for name in self.arrays if name.startswith(SLOT)}
            if type(optimizer).__name__ != type(self.optimizer).__name__ or had != set(slots):
                self.arrays = {name: array for name, array in self.arrays.items() if name not in had}
                self.restore({name: np.full(self.network.size, x, self.network.dtype) for name, x in slots.items()})
                counters[OPTIMIZER_STEP] = 0
            if schedule != self._schedule:
                counters[SCHEDULE_STEP] = 0
            self.restore({COUNTERS: counters})
            self.optimizer, self._schedule = optimizer, schedule

    def compiled(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, kept for next time. It compiles without the lock, so training goes on meanwhile."""
        programs = self._programs
        if (found := programs.pop(key, None)) is None:
            found = make()
        programs[key] = found
        for stale in list(programs)[:-_KEPT_PROGRAMS]:
            programs.pop(stale, None)
        return found

    def run(self, executable: Executable, arrays: Mapping[str, Array], batches: range, **sizes: int) -> int:
        with self.locked():
            return executable.run({**self.arrays, **arrays}, batches, **sizes)
