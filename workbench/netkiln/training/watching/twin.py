"""Runs programs on a copy of a model's numbers, so that looking at it can neither change it nor hold it up."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from netkiln.devices import choose
from netkiln.devices.host import HostDevice
from netkiln.graph.sizes import evaluate, product
from netkiln.layers.recurrent import Cell
from netkiln.network.network import Network, Sizes
from netkiln.network.sites import Site
from netkiln.running.compiled import Compiled, Records, Traced, inference_batch
from netkiln.running.inputs import Arrays as Arrays
from netkiln.running.inputs import sizes_of
from netkiln.running.state import State
from netkiln.training.watching.trail import Moment

# Compiling takes about a second for a few layers. A small job is interpreted until that has cost a good part of it.
_SMALL_JOB, _INTERPRETED_SECONDS, _FEW_LAYERS = 2e8, 0.4, 10
_STEP_WORK = 1e6  # what interpreting one time step costs, in products


def _steps(network: Network, sizes: Sizes) -> dict[Site, int]:
    """Of each cell. One inside another takes that one's steps."""
    found: dict[Site, int] = {}
    for site in (each for each in network.sites if isinstance(each.layer, Cell) and each.inputs[0].ndim > 2):
        found[site] = found[site.parent] if site.parent in found else evaluate(site.inputs[0].shape[1], sizes)
    return found


def row_work(network: Network, sizes: Sizes) -> int:
    """Roughly how many products one row takes."""
    work, steps = network.row_numbers(sizes), _steps(network, sizes)
    for site in network.sites:
        uses = steps.get(site) or evaluate(product((site.output_shape or ())[:-1]), sizes)
        work += sum(each.size for each in site.first.weights) * uses
    return work


class Twin:
    """For one thread at a time."""

    def __init__(self, original: State) -> None:
        self.original, self.network = original, original.network
        self.waited = 0.0  # seconds that a GPU worked for it, which a thread's own clock does not show
        self._states: dict[bool, State] = {}
        self._interpreted: defaultdict[Hashable, float] = defaultdict(float)

    def run(
        self,
        key: Hashable,
        trace: Callable[[], Traced],
        moment: Moment,
        given: Mapping[str, Any],
        flat: str = "",
        *,
        compiles: bool = True,
    ) -> dict[Any, Any]:
        """The program's results for the rows of `given`; and, with all rows as one batch, the array `flat`."""
        network, rows = self.network, len(given["x"])
        sizes = sizes_of(network.inputs, given)
        with self.at(moment, key, rows, sizes, compiles) as state:
            compiled, upload = Compiled.of(state, key, trace), state.device.upload
            records = Records(state, compiled.traced, rows, sizes)
            arrays = {name: upload(each) for name, each in {**given, "order": np.arange(rows, dtype="int32")}.items()}
            whole = {flat: upload(np.zeros(network.size, network.dtype))} if flat else {}
            batches = range(0, rows, rows if flat else min(inference_batch(network, sizes), rows))
            chunk = (arrays | whole | records.arrays, batches, {**sizes, "source_rows": rows})
            for _ in compiled.calls(state, chunk):
                pass
            return records.shown() | {name: x.read() for name, x in whole.items()}

    @contextlib.contextmanager
    def at(self, moment: Moment, job: Hashable, rows: int, sizes: Sizes, compiles: bool = True) -> Iterator[State]:
        """A state with that moment's numbers, on the device that suits the job."""
        work = rows * row_work(self.network, sizes) + sum(_steps(self.network, sizes).values()) * _STEP_WORK
        patience = _INTERPRETED_SECONDS * max(len(self.network.sites) / _FEW_LAYERS, 1)
        state = self.state(compiled=compiles and (work > _SMALL_JOB or self._interpreted[job] > patience))
        began, working = time.perf_counter(), time.thread_time()
        state.restore(moment.arrays)
        yield state
        worked = time.thread_time() - working
        if not isinstance(state.device, HostDevice):
            self.waited += time.perf_counter() - began - worked
        self._interpreted[job] += worked

    def state(self, *, compiled: bool) -> State:
        device = self.original.device if compiled else choose("numpy")
        if compiled not in self._states or self._states[compiled].device is not device:
            zeros = [np.zeros(each.shape, self.network.dtype) for each in self.network.weights]
            self._states[compiled] = State(self.network, device, self.original.seed, zeros)
        return self._states[compiled]
