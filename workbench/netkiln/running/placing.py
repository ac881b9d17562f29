"""Where `auto` puts a model: it counts the work in a step of training, so that a small one stays off the GPU."""

import weakref

from netkiln.devices import StepWork, choose_for
from netkiln.devices.base import Device
from netkiln.graph.fuse import fuse
from netkiln.graph.kernels import Repeat, cost
from netkiln.graph.primitives import stored
from netkiln.graph.program import Program
from netkiln.graph.sizes import Dim, evaluate, symbols
from netkiln.layers.context import Context
from netkiln.network.network import Network, Sizes

_USUAL_ROWS, _USUAL_LENGTH = 32, 64  # until a fit says otherwise
_PASSES = 3  # one forward, and about two for the gradients
_UPDATE = 40  # the multiply-adds that take as long as updating one weight
_FIXED_STAGES = 15  # for the batch, the loss and the counters
_forward: "weakref.WeakKeyDictionary[Network, tuple[Dim, Dim]]" = weakref.WeakKeyDictionary()


def placed(
    network: Network | None, rows: int | None = None, sizes: Sizes | None = None
) -> tuple[Device, StepWork | None]:
    """The device, and the work that decided it if there was a choice."""
    return choose_for(
        lambda: StepWork(0, 0, 1) if network is None else _work(network, rows or _USUAL_ROWS, sizes or {})
    )


def _work(network: Network, rows: int, sizes: Sizes) -> StepWork:
    if network not in _forward:
        outputs = network.trace([each.whole() for each in network.inputs], Context(training=False))
        works = fuse(Program([(stored(f"output{i}", x.shape, x.dtype), x) for i, x in enumerate(outputs)]))
        _forward[network] = sum(map(cost, works)), sum(x.length if isinstance(x, Repeat) else 1 for x in works)
    known = dict.fromkeys(symbols(*_forward[network]), _USUAL_LENGTH) | {**sizes, "rows": rows}
    work, stages = (_PASSES * evaluate(each, known) for each in _forward[network])
    return StepWork(rows, work + _UPDATE * sum(each.size for each in network.trainable()), stages + _FIXED_STAGES)
