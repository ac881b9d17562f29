"""A traced program, the arrays that it writes, and its runs in calls short enough for Ctrl-C to be felt at once."""

import math
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from netkiln.devices.base import Array, Executable
from netkiln.graph import Tensor
from netkiln.graph.primitives import stored
from netkiln.graph.program import Program
from netkiln.graph.sizes import CURSOR, ROWS, Shape, Size, evaluate, product
from netkiln.graph.tracing import Bounds, check_bounds, collecting
from netkiln.layers.base import Context
from netkiln.network.network import Network, Sizes
from netkiln.network.ports import Port, length_array
from netkiln.running.state import State

CALL_SECONDS = 0.05
CHUNK_BYTES = 2**24
_INFERENCE_ROWS, _INFERENCE_NUMBERS = 256, 2**25

Chunk = tuple[dict[str, Array], range, dict[str, int]]  # the arrays, batches and sizes to run a program with
Updates = list[tuple[Tensor, Tensor]]


class Result(NamedTuple):
    """Something that is made from a program's records."""

    records: Sequence[str]
    metric: str | None = None  # None for a loss, which is the mean of its record
    goal: int = 0  # whose metric it is
    counted: str | None = None  # the record of which steps count, unless all do


@dataclass
class Traced:
    program: Program
    records: dict[str, Tensor] = field(default_factory=dict)  # the arrays with an entry for each row
    results: dict[Any, Result] = field(default_factory=dict)

    @classmethod
    def showing(cls, values: Mapping[Any, Tensor]) -> "Traced":
        """A program that only writes these down."""
        records = {f"shown{i}": each for i, each in enumerate(values.values())}
        results = {name: Result([record]) for name, record in zip(values, records, strict=True)}
        return cls(Program(written(records)), records, results)


def batch_of(array: str, row: Shape, dtype: str) -> Tensor:
    return stored(array, (ROWS, *row), dtype, CURSOR * product(row))


def written(records: Mapping[str, Tensor]) -> Updates:
    return [(batch_of(name, each.shape[1:], each.dtype), each) for name, each in records.items()]


def batch_for(
    ports: Sequence[Port],
    padded: Sequence[Size],
    context: Context,
    source: Callable[[str, Shape, str], Tensor] = batch_of,
) -> list[Tensor]:
    """A batch of each input. The context learns the lengths along the axes that are `padded`."""
    context.lengths = {each: source(length_array(each), (), "int32") for each in padded}
    return [source(each.array, each.shape, each.dtype) for each in ports]


def inference_batch(network: Network, sizes: Sizes) -> int:
    """Rows to score or predict at a time: fewer where a row is so large that the usual number might not fit."""
    return min(max(_INFERENCE_NUMBERS // network.row_numbers(sizes), 1), _INFERENCE_ROWS)


class Compiled:
    """A traced program. Tracing finds its faults; the slow compiling waits until the program is needed."""

    def __init__(self, trace: Callable[[], Traced]) -> None:
        self.bounds: Bounds = {}
        with collecting(self.bounds):
            self.traced, self.row_seconds = trace(), math.inf
        self._executable: Executable | None = None

    @classmethod
    def of(cls, state: State, key: Hashable, trace: Callable[[], Traced]) -> "Compiled":
        return state.compiled((key, state.network.version), lambda: cls(trace))

    def executable(self, state: State) -> Executable:
        """It compiles without the model's lock, so training goes on meanwhile."""
        self._executable = self._executable or state.device.compile(self.traced.program)
        return self._executable

    def check(self, batches: range, sizes: Mapping[str, int]) -> None:
        """Refuses batches that a slice or an index in the program would not fit."""
        for first in (batches[0], batches[-1]) if self.bounds and batches else ():
            check_bounds(self.bounds, {**sizes, "rows": min(batches.step, batches.stop - first)})

    def calls(self, state: State, chunk: Chunk) -> Iterator[tuple[range, int]]:
        """Runs the chunk, and yields the batches of each call with how many of them were skipped."""
        arrays, left, sizes = chunk
        self.check(left, sizes)
        executable = self.executable(state)
        while left:
            steps = int(CALL_SECONDS / (self.row_seconds * left.step))
            steps = max(steps + steps % 2, 1)  # after an odd number, the state must be copied back from its second copy
            now = range(left.start, min(left.start + steps * left.step, left.stop), left.step)
            began = time.perf_counter()
            skipped = state.run(executable, arrays, now, **sizes)
            self.row_seconds = max(time.perf_counter() - began, 1e-7) / (now.stop - now.start)
            left = range(now.stop, left.stop, left.step)
            yield now, skipped


class Records:
    """The arrays that a program writes an entry to for each row."""

    def __init__(self, state: State, traced: Traced, rows: int, sizes: Sizes) -> None:
        self.traced = traced
        sizes = {"rows": rows, **sizes}
        self.shapes = {name: [evaluate(dim, sizes) for dim in each.shape] for name, each in traced.records.items()}
        self.arrays: dict[str, Array] = {
            name: state.device.empty(math.prod(self.shapes[name]), each.dtype) for name, each in traced.records.items()
        }

    def read(self, name: str) -> NDArray[Any]:
        return self.arrays[name].read().reshape(self.shapes[name])

    def shown(self) -> dict[Any, NDArray[Any]]:
        """Of a program that `Traced.showing` made."""
        return {name: self.read(each.records[0]) for name, each in self.traced.results.items()}
