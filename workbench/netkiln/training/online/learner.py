"""Runs windows of steps on a device, and keeps there what is carried between them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netkiln.devices.base import Array, amount
from netkiln.errors import OptionError, TooLargeError
from netkiln.graph.fuse import fuse
from netkiln.graph.kernels import cost
from netkiln.graph.plan import arrange, plan
from netkiln.graph.program import Program
from netkiln.graph.sizes import evaluate
from netkiln.network.network import Network
from netkiln.running.compiled import CHUNK_BYTES, Compiled, Traced
from netkiln.running.state import Snapshot, State
from netkiln.training import optimizer_state
from netkiln.training.fit_options import FIT
from netkiln.training.objective import Objective
from netkiln.training.online.window import (
    BLOW_UPS,
    COUNTS,
    FILLED,
    INFLUENCE,
    LOG,
    STATES,
    WINDOWS,
    Method,
    OnlineWindow,
)
from netkiln.training.optimizers import AnyOptimizer, identity, without_rate

MOST_EXACT_STREAMS = 64  # each has kernels of its own
_MULTIPLY_ADDS_A_SECOND = 4e10  # roughly, on a laptop's processor


def method_for(owner: str, name: Any, truncate: Any, update_every: Any, streams: int, carries: bool) -> Method:
    name, truncate = FIT["method"].check(name, owner), FIT["truncate"].check(truncate, owner)
    update_every = FIT["update_every"].check(update_every, owner)
    if truncate and name != "bptt":
        raise OptionError(f'The method "{name}" has no horizon to truncate. To update less often, use update_every.')
    if name == "bptt" and carries and (not truncate or update_every not in (None, truncate)):
        raise OptionError('The method "bptt" updates after every `truncate` steps. Give just that, as in truncate=20.')
    if name == "rtrl" and streams > MOST_EXACT_STREAMS:
        raise TooLargeError(
            f"Exact RTRL takes up to {MOST_EXACT_STREAMS} streams, or rows in a batch, not {streams:,}. "
            'Use fewer, or the method "trace" or "bptt".'
        )
    return Method(name, streams, (truncate if carries else None) or update_every or 1, carries)


def blow_up_warning(times: int) -> str:
    return (
        f"The influence of the weights on the state blew up {times:,} time{'s' * (times > 1)}, and began again from 0. "
        "The network's dynamics are unstable: lower the learning rate, or use a gated cell or an LRU."
    )


@dataclass(frozen=True)
class Cost:
    """What a stream's way of learning takes, estimated before it runs.

    Attributes:
        bytes: The memory for the state and the gradient that is carried with it, or for the steps that BPTT keeps.
        seconds: The time for one step on a typical processor. It is good to a factor of three or so.
        exact: Whether the gradient is that of the whole history, at fixed weights.

    Example:
        >>> model = nk.Sequential([nk.GRU(4), nk.Dense(1)], input_shape=(None, 1))
        >>> model.stream(method="rtrl").cost.exact, model.stream(method="trace").cost.exact
        (True, False)
    """

    bytes: int
    seconds: float
    exact: bool

    @classmethod
    def of(cls, window: OnlineWindow) -> Self:
        def work_of(program: Program) -> int:
            sizes = {"rows": window.rows, "turn": window.entries // 2}
            return sum(evaluate(cost(each), sizes) for each in fuse(program))

        work = work_of(window.summing()) + (work_of(window.folding()) / window.entries if window.entries else 0)
        held = window.held_bytes
        if window.method.name == "bptt":
            held += arrange(plan(fuse(window.summing()), lambda work: False).shared, {"rows": window.rows})[1]
        return cls(held, work / window.method.window / _MULTIPLY_ADDS_A_SECOND, window.learned.exact)

    def __str__(self) -> str:
        time = f"{self.seconds * 1e3:,.2g} ms" if self.seconds < 0.1 else f"{self.seconds:,.1f} s"
        return f"{'exact' if self.exact else 'approximate'} gradient, {amount(self.bytes)}, about {time} a step"


class Passage(NamedTuple):
    """Some steps, each array (steps, streams, ...), with the fields of `Steps`."""

    x: NDArray[Any]
    y: NDArray[Any]
    weight: NDArray[Any]
    real: NDArray[Any]
    fresh: NDArray[Any]

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.x)

    def part(self, start: int, stop: int | None = None) -> "Passage":
        return Passage(*(each[start:stop] for each in self))

    def then(self, other: "Passage") -> "Passage":
        return Passage(*map(np.concatenate, zip(self, other, strict=True))) if self.count else other


class Learner:
    def __init__(self, state: State, objective: Objective, method: Method) -> None:
        self.state, self.objective, self.method = state, objective, method
        window, self.device = self.window, state.device
        advice = 'Use fewer units or streams, method="trace", or method="bptt" with truncate.'
        self.device.require(window.held_bytes, "The influence of the weights on the state", advice)
        self.arrays: dict[str, Array] = {}
        self.skipped = 0
        self.restore({name: np.zeros(size, dtype) for name, (size, dtype) in self.layout(window).items()})

    @property
    def window(self) -> OnlineWindow:
        network: Network = self.state.network
        key = "window", self.objective, self.method, network.version
        return self.state.compiled(key, lambda: OnlineWindow(network, self.objective, self.method))

    @staticmethod
    def layout(window: OnlineWindow) -> dict[str, tuple[int, str]]:
        dtype = window.network.dtype
        memories = {STATES: window.states, INFLUENCE: window.influence, LOG: window.log}
        return {name: (each.size, dtype) for name, each in memories.items()} | {COUNTS: (3, "int32")}

    def snapshot(self) -> Snapshot:
        return {name: array.read() for name, array in self.arrays.items()}

    def restore(self, snapshot: Snapshot) -> None:
        self.device = self.state.device
        self.arrays = {name: self.device.empty(values.size, values.dtype) for name, values in snapshot.items()}
        for name, values in snapshot.items():
            self.arrays[name].write(values)

    @property
    def blow_ups(self) -> int:
        return int(self.arrays[COUNTS].read()[BLOW_UPS])

    def begin_batch(self) -> None:
        """Before fresh sequences. Dropout's masks and the folds of the log must not depend on where a fit began."""
        self.arrays[COUNTS].write(np.zeros(2, "int32"), WINDOWS)

    def empty(self, steps: int) -> Passage:
        window, grid = self.window, (steps, self.method.streams)
        shapes: Any = (window.x_shape, window.y_shape, ())
        numbers = (np.zeros((*grid, *shape), window.network.dtype) for shape in shapes)
        return Passage(*numbers, *(np.zeros(grid, bool) for _ in range(2)))

    def learn(self, passage: Passage, optimizer: AnyOptimizer) -> NDArray[Any]:
        """The outputs of the steps, each from before its own update. A short last window is padded."""
        optimizer_state.use(self.state, optimizer)
        self.state.restore(optimizer_state.rates(optimizer, self.state.network.dtype))
        fixed = without_rate(optimizer)
        return self._run(("learn", identity(fixed)), lambda window: window.learning(fixed), passage, {})

    def preview(self, passage: Passage) -> NDArray[Any]:
        """The outputs of the steps, with nothing changed."""
        states = self.arrays[STATES].read()
        spare = self.state.device.empty(states.size, states.dtype)
        spare.write(states)
        return self._run("preview", OnlineWindow.previewing, passage, {STATES: spare})

    def gradients(self, passage: Passage) -> NDArray[Any]:
        """Laid out like the weights, and followed by the loss."""
        total = self.device.empty(self.state.network.size + 1, self.state.network.dtype)
        total.write(np.zeros(total.size, total.dtype))
        self._run("sum", OnlineWindow.summing, passage, {"gradients": total})
        return total.read()

    def _run(self, kind: Any, trace: Any, passage: Passage, more: dict[str, Array]) -> NDArray[Any]:
        window, state, (streams, length) = self.window, self.state, (self.method.streams, self.method.window)
        if self.device is not state.device:  # the model has moved
            self.restore(self.snapshot())
        if {name: array.size for name, array in self.arrays.items()} != {
            k: v[0] for k, v in self.layout(window).items()
        }:
            raise OptionError(
                "Layers were frozen or unfrozen after this stream began. Undo that, or start a new stream."
            )
        compiled = Compiled.of(state, (kind, self.objective, self.method), lambda: Traced(trace(window)))
        size = max(CHUNK_BYTES // (8 * window.numbers_a_window), 1) * length
        outputs = [passage.y[:0]]
        for start in range(0, passage.count, size):
            part = passage.part(start, start + size)
            # A window's turn says where it goes in the log, so the arrays begin with the turns that are over.
            entries = window.entries if kind != "preview" else 0
            first = int(np.clip(self.arrays[COUNTS].read()[FILLED], 0, entries)) if entries else 0
            padded = part.then(self.empty(-part.count % length)) if part.count % length else part
            padded = self._checked(padded, kind != "preview")
            padded = self.empty(first * length).then(padded) if first else padded
            count = padded.count // length
            arrays = {
                name: self.device.upload(values.reshape(count, length, *values.shape[1:]).swapaxes(1, 2))
                for name, values in padded._asdict().items()
            }
            arrays["outputs"] = self.device.empty(padded.y.size, padded.y.dtype)
            self._take(compiled, self.arrays | arrays | more, range(first, count), entries)
            found = arrays["outputs"].read().reshape(count, streams, length, *padded.y.shape[2:])
            outputs.append(found.swapaxes(1, 2).reshape(padded.y.shape)[first * length :][: part.count])
        return np.concatenate(outputs)

    def _checked(self, passage: Passage, learns: bool) -> Passage:
        """With a real input in place of the padding, which a user's own layer might turn into NaN."""
        if learns and self.window.compares_rows:
            taught = passage.weight.reshape(-1, self.method.window * self.method.streams) > 0
            if (taught.any(1) != taught.all(1)).any():
                raise OptionError(
                    f"The loss {self.objective.loss} looks at other rows, and some of those that are learned from "
                    "together have no target. Use a loss that takes each row on its own, or plain BPTT."
                )
        if passage.real.all():
            return passage
        x = passage.x.copy()
        x[~passage.real] = x[np.unravel_index(passage.real.argmax(), passage.real.shape)]
        return passage._replace(x=x)

    def _take(self, compiled: Compiled, arrays: dict[str, Array], turns: range, entries: int) -> None:
        """Runs these windows, and folds the log, if it has `entries`, each time that it is full."""
        window, state, fold = self.window, self.state, None
        while turns:
            if entries and turns.start and turns.start % entries == 0:
                fold = fold or state.compiled(("fold", window), lambda: Compiled(lambda: Traced(window.folding())))
                state.run(fold.executable(state), arrays, range(1))
            now = turns[: entries - turns.start % entries] if entries else turns
            batches = range(now.start * window.rows, now.stop * window.rows, window.rows)
            for _, skipped in compiled.calls(state, (arrays, batches, {})):
                self.skipped += skipped
            turns = turns[len(now) :]
