"""The `numpy` device. It walks the graph itself, not a plan, so it is an independent check on fusion and planning."""

import math
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from time import perf_counter, sleep
from typing import Any, cast

import numpy as np

from netkiln.devices.base import Array, Executable
from netkiln.devices.host import HostArray, HostDevice, mark_written
from netkiln.devices.meanings import ELEMENTWISE, SHAPED, Values
from netkiln.graph.attention import spelled_out
from netkiln.graph.program import Program
from netkiln.graph.scan import Loop
from netkiln.graph.sizes import Size, evaluate
from netkiln.graph.tensor import VIEWS, Tensor, in_order


class NumpyDevice(HostDevice):
    name = "numpy"
    description = f"NumPy {np.__version__}, interpreted: slow, but it needs no set-up"

    def compile(self, program: Program) -> Executable:
        return _Interpreter(self, spelled_out(program))


def find() -> list[NumpyDevice]:
    return [NumpyDevice()]


class _Interpreter(Executable):
    def __init__(self, device: NumpyDevice, program: Program) -> None:
        self.device, self.program = device, program
        self.order = in_order(program.values)
        self.stacked: defaultdict[Tensor, list[Tensor]] = defaultdict(list)
        for node in self.order:
            if node.op == "stacked":
                self.stacked[node.inputs[0]].append(node.setting)
        self.arrays: Mapping[str, Array] = {}
        self.sizes: dict[str, int] = {}
        self._next_pause = 0.0

    def run(self, arrays: Mapping[str, Array], batches: range = range(1), **sizes: int) -> int:
        self.arrays, skipped = arrays, 0
        mark_written(arrays, self.program.written)
        try:
            for cursor in batches:
                rows = min(batches.step, batches.stop - cursor)
                self.sizes = {**sizes, "rows": rows, "cursor": cursor, "turn": cursor // batches.step}
                if cursor == batches.start:
                    self._require_memory()
                with np.errstate(all="ignore"):
                    skipped += not self._step()
                self._let_others_run()
        finally:
            self.arrays = {}
        return skipped

    def _let_others_run(self) -> None:
        """NumPy drops the GIL too briefly for a waiting thread to wake, and each time its wait starts anew."""
        if threading.active_count() > 1 and perf_counter() > self._next_pause:
            sleep(1e-4)
            self._next_pause = perf_counter() + sys.getswitchinterval()

    def _require_memory(self) -> None:
        held = [node for node in self.order if node.inputs and node.op not in VIEWS]
        needed = sum(evaluate(node.size, self.sizes) * np.dtype(node.dtype).itemsize for node in held)
        self.device.require_batch(needed, self.sizes["rows"])

    def _step(self) -> bool:
        values = self._compute(self.order, {})
        for place, value in self.program.outputs:
            self._slot(place)[...] = values[value]
        # A copy, because a new value may be a view of an old one.
        updates = [(self._slot(place), np.array(values[value])) for place, value in self.program.updates]
        if not all(np.isfinite(new).all() for _, new in updates):
            return False
        try:
            _commit(updates)
        except KeyboardInterrupt:
            _commit(updates)
            raise
        return True

    def _slot(self, node: Tensor) -> Values:
        name, offset, strides = self._known(node.setting)
        shape, flat = self._known(node.shape), cast(HostArray, self.arrays[name]).values
        if strides:
            return np.ndarray(shape, flat.dtype, flat, offset * flat.itemsize, [s * flat.itemsize for s in strides])
        return flat[offset : offset + math.prod(shape)].reshape(shape)

    def _known(self, setting: Any) -> Any:
        if isinstance(setting, tuple):
            return getattr(setting, "_make", tuple)(map(self._known, setting))
        return evaluate(setting, self.sizes) if isinstance(setting, Size) else setting

    def _compute(self, order: Iterable[Tensor], values: dict[Tensor, Any]) -> dict[Tensor, Any]:
        for node in order:
            inputs = [values[each] for each in node.inputs]
            if node.op == "scan":
                values[node] = self._scan(node.setting, self.stacked[node], values)
            elif node.op in ("final", "stacked"):
                values[node] = inputs[0][node.setting]
            elif node.op == "stored":
                values[node] = self._slot(node).astype(node.dtype, copy=False)
            elif node.op in ELEMENTWISE:
                values[node] = np.asarray(ELEMENTWISE[node.op](*inputs), node.dtype)
            elif node.op != "placeholder":
                result = SHAPED[node.op](self._known(node.shape), self._known(node.setting), *inputs)
                values[node] = np.asarray(result, node.dtype)
        return values

    def _scan(self, loop: Loop, kept: list[Tensor], outer: Mapping[Tensor, Any]) -> dict[Any, Values]:
        """The last states by their position, and each of `kept` over all steps."""
        state = [outer[first] for first in loop.states.values()]
        history = []
        for time in range(self._known(loop.length))[:: -1 if loop.reverse else 1]:
            given = {each: outer[each] for each in loop.captured} | dict(zip(loop.states, state, strict=True))
            given |= {stand_in: outer[sequence][:, time] for stand_in, sequence in loop.steps.items()}
            values = self._compute(loop.body, given)
            state = [values[each] for each in loop.updated]
            history.append({each: values[each] for each in kept})
        history = history[::-1] if loop.reverse else history
        stacks = {each: np.stack([step[each] for step in history], axis=1) for each in kept}
        return {**dict(enumerate(state)), **stacks}


def _commit(updates: Iterable[tuple[Values, Values]]) -> None:
    for old, new in updates:
        old[...] = new
