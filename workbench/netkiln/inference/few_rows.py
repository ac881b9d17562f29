"""Predicting a row or two at a time, as a script in a loop does: all that the last call prepared is used again."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.inference.outputs import compiled_for, prediction
from netkiln.running.compiled import Records
from netkiln.running.inputs import Inputs, computing
from netkiln.running.padding import Padded
from netkiln.running.state import State

_MOST_ROWS, _MOST_NUMBERS = 8, 2**18


class _Ready:
    """The program, with arrays for inputs of one shape."""

    def __init__(self, state: State, x: NDArray[Any]) -> None:
        network, given = state.network, Inputs((Padded(x),))
        compiled = compiled_for(state, given, ("predict", None), lambda padded: prediction(network, None, padded))
        self.batches, self.sizes = range(0, len(x), len(x)), given.sizes(network)
        compiled.check(self.batches, self.sizes)
        self.shape, self.executable = x.shape, compiled.executable(state)
        self.records, (self.output,) = Records(state, compiled.traced, len(x), self.sizes), compiled.traced.records
        self.arrays = {"x": state.device.empty(x.size, network.dtype), **self.records.arrays}
        self.checked = np.empty(x.shape if network.checks else 0, network.dtype)
        self.checks = [computing(holds, network, {"x": self.checked}) for holds, _, _ in network.checks]

    def accepts(self, x: NDArray[Any]) -> bool:
        self.checked[...] = x
        return all(holds().all() for holds in self.checks)


def predict(state: State, x: Any) -> NDArray[Any] | None:
    """None if `x` is anything but a small array of acceptable floats, which leaves the rest to the general way."""
    network = state.network
    if type(x) is not np.ndarray or x.dtype.char not in "fd" or not 0 < x.size <= _MOST_NUMBERS:
        return None
    if not network.has_one_way or network.inputs[0].dtype == "int32":
        return None
    if x.ndim == 0 or len(x) > _MOST_ROWS or not math.sqrt(np.vdot(x, x)) < 1e30:
        return None
    kept: list[_Ready] = state.compiled(("few rows", network.version), list)
    if not kept or (ready := kept[0]).shape != x.shape:
        kept[:] = [ready := _Ready(state, x)]
    with state.locked():
        if ready.checks and not ready.accepts(x):
            return None
        ready.arrays["x"].write(x)
        ready.executable.run(state.arrays | ready.arrays, ready.batches, **ready.sizes)
        return ready.records.read(ready.output)
