"""The start of a network that gives the same for a row in every epoch, so that its features need computing only once.

It is found in the traced graph: the layers' outputs that come from the inputs and frozen weights alone.
"""

import functools
import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netkiln.errors import NetkilnError
from netkiln.graph import Tensor
from netkiln.graph.sizes import ROWS, Shape, Size, evaluate, symbols
from netkiln.graph.tensor import FLOATS, in_order
from netkiln.inference.outputs import prediction, shown_for
from netkiln.layers.base import Layer
from netkiln.layers.context import Context, Values, entries, shaped_like
from netkiln.network.network import Network
from netkiln.network.outline import _count
from netkiln.network.ports import length_array
from netkiln.network.sites import WEIGHTS
from netkiln.running.compiled import Compiled, Traced, batch_for, batch_of, inference_batch
from netkiln.running.inputs import Arrays, Inputs
from netkiln.running.state import State

LEAST_WORK = 10**6  # multiply-adds for a row. Less is done again as quickly as it is looked up.
KEPT_BYTES, _ROW_OVERHEAD = 2**28, 400
_USUAL_LENGTH, _FEWEST_ROWS = 32, 10
Source = Callable[[str, Shape, str], Tensor]  # of a batch of the array with that name
Trace = Callable[[Callable[..., Context]], Traced]  # of a program, with a context that it makes by that call
Place = tuple[str, int]  # a layer's name, and which of its outputs


class Stamp(NamedTuple):
    digest: bytes  # of the weights that features come from
    rewrites: int  # the state's, when those were read


class _Kept(dict[Any, list[NDArray[Any]]]):
    """Features by their program, its weights and the row, for any model in this process."""

    def __init__(self) -> None:
        self.size, self.starts = 0, set[tuple[Tensor, ...]]()

    def add(self, key: Any, features: list[NDArray[Any]]) -> None:
        size = sum(each.nbytes for each in features) + _ROW_OVERHEAD
        if self.size + size > KEPT_BYTES:
            self.clear()
            self.size, self.starts = 0, set()
        self.starts.add(key[0])
        self[key], self.size = features, self.size + size


_kept = _Kept()


@dataclass
class _Substituting(Context):
    """The layers before a stand-in are traced all the same, for their masks and checks, but nothing uses them."""

    stand_ins: dict[Place, Tensor] = field(default_factory=dict)

    def through(self, layer: Layer, x: Values) -> Values:
        outputs = entries(output := layer.forward(x, self))
        for i, each in enumerate(outputs):
            outputs[i] = self.same_steps(each, self.stand_ins.get((layer._built.name, i), each))
        return shaped_like(output, outputs)


class FrozenStart:
    """`rest` is a program that reads the arrays of `features` in place of running the layers that make them."""

    def __init__(self, network: Network, places: Sequence[Place], padded: Sequence[Size], rest: Compiled) -> None:
        def trace() -> Traced:
            network.trace(batch_for(network.inputs, padded, context := Context()), context)
            return Traced.showing({_array(i): entries(context.outputs[name])[n] for i, (name, n) in enumerate(places)})

        self.rest, self.made = rest, Compiled(trace)
        self.tensors = tuple(self.made.traced.records.values())
        read = {each.setting.array for each in _nodes(rest.traced) if each.op == "stored"}
        self.needs_inputs = not read.isdisjoint([*(each.array for each in network.inputs), *map(length_array, padded)])
        self.row_bytes = sum(evaluate(x.size, {"rows": 1}) * np.dtype(x.dtype).itemsize for x in self.tensors)
        used = set(in_order(self.tensors))
        self._weights = [each.tensor in used for each in network.weights]
        self._digest: tuple[object, bytes] = None, b""  # after which write to the weights it was made

    @classmethod
    def of(cls, network: Network, padded: Sequence[Size], trace: Trace, source: Source) -> Self | None:
        """None if the program has no such start, or only a cheap one."""
        contexts: list[Context] = []

        def watched(*arguments: Any) -> Context:
            contexts.append(Context(*arguments))
            return contexts[0]

        whole = Compiled(lambda: trace(watched)).traced
        inputs = [*batch_for(network.inputs, padded, Context(), source)]
        places = _fixed_outputs(network, contexts[0], inputs + [source(length_array(x), (), "int32") for x in padded])
        later = _nodes(whole, places)
        cut = [each for each in later if each in places]
        work = _count(set(in_order(cut)).difference(later).union(cut))
        if evaluate(work, defaultdict(lambda: _USUAL_LENGTH, rows=1)) < LEAST_WORK or not cut:
            return None
        stand_ins = {places[each]: source(_array(i), each.shape[1:], each.dtype) for i, each in enumerate(cut)}
        try:
            rest = Compiled(lambda: trace(functools.partial(_Substituting, stand_ins=stand_ins)))
        except NetkilnError:
            return None
        # A later layer may reach behind the cut, as one does that takes a gradient through the frozen layers.
        if _kinds(whole, cut) != _kinds(rest.traced, [*stand_ins.values()]):
            return None
        return cls(network, [*stand_ins], padded, rest)

    def stamp(self, state: State) -> Stamp:
        rewrites, written = state.rewrites, getattr(state.arrays[WEIGHTS], "stamp", object())
        if self._digest[0] is not written:
            made = hashlib.sha256()
            for values, is_used in zip(state.weights(), self._weights, strict=True):
                made.update(values.data if is_used else b"")
            self._digest = written, made.digest()
        return Stamp(self._digest[1], rewrites)

    def features(self, state: State, given: Inputs, stamp: Stamp) -> Arrays:
        """Only on `cpu` are they kept for other calls: there a row's bits do not depend on the rest of its batch."""
        keys = [(self.tensors, stamp.digest, _row_digest(given, row)) for row in range(len(given))]
        is_kept = state.device.name == "cpu"
        rows = [_kept.get(key) if is_kept else None for key in keys]
        if missing := [row for row, each in enumerate(rows) if each is None]:
            batch = inference_batch(state.network, given.sizes(state.network))
            found = shown_for(state, self.made, given.taken(np.array(missing)), batch)
            for place, row in enumerate(missing):
                rows[row] = own = [each[place].copy() for each in found.values()]
                if is_kept and state.rewrites == stamp.rewrites:  # or another thread has set other weights
                    _kept.add(keys[row], own)
        return {_array(i): np.stack(each) for i, each in enumerate(zip(*rows, strict=True))}


def frozen_start(
    state: State, key: Hashable, padded: Sequence[Size], trace: Trace, source: Source
) -> FrozenStart | None:
    """Of the program that has that key, kept for next time."""
    network = state.network
    if all(each.site.trainable for each in network.weights):
        return None
    return state.compiled((key, "start", network.version), lambda: [FrozenStart.of(network, padded, trace, source)])[0]


def predict(state: State, given: Inputs, batch: int | None) -> NDArray[Any] | None:
    """The only output, by way of kept features. None where training has kept none, or for too few rows to look up."""
    network = state.network
    if state.device.name != "cpu" or len(given) < _FEWEST_ROWS or len(network.outputs) > 1:
        return None
    given.check_against(network)
    padded = given.padded_axes(network)
    trace = functools.partial(prediction, network, None, padded)
    if (start := frozen_start(state, ("predict", padded), padded, trace, batch_of)) is None:
        return None
    if start.tensors not in _kept.starts:
        return None
    features = functools.partial(start.features, state, stamp=start.stamp(state))
    return shown_for(state, start.rest, given, batch or inference_batch(network, given.sizes(network)), features)[0]


def _array(number: int) -> str:
    return f"features{number}"


def _row_digest(given: Inputs, row: int) -> bytes:
    made = hashlib.sha256()
    for values in (each[row : row + 1] for part in given.parts for each in part if each is not None):
        made.update(f"{values.dtype}{values.shape}".encode())
        made.update(np.ascontiguousarray(values).data)
    return made.digest()


def _nodes(traced: Traced, ends: Any = ()) -> list[Tensor]:
    """Of a program, back to its `ends`."""
    values = [value for _, value in (*traced.program.outputs, *traced.program.updates)]
    return in_order(values, lambda node: node not in ends)


def _kinds(traced: Traced, ends: Sequence[Tensor]) -> Counter[Any]:
    known = set(ends)
    return Counter((each.op, each.shape) for each in _nodes(traced, known) if each not in known)


def _fixed_outputs(network: Network, context: Context, inputs: Sequence[Tensor]) -> dict[Tensor, Place]:
    """Each with the first layer that gives it."""
    places: dict[Tensor, Place] = {}
    for name, output in context.outputs.items():
        for i, each in enumerate(entries(output)):
            places.setdefault(each, (name, i))
    # The user's own code may look at other rows, or change a frozen weight.
    own = [each for each in network.sites if each.has_own_code]
    varying = {x for site in own for x in entries(context.outputs.get(site.name, ()))}
    frozen = {x.tensor for x in network.weights if not x.site.trainable and not x.site.has_own_code}
    given, of_rows, of_weights = set(inputs), set(inputs), set(frozen)
    for node in in_order(places, lambda node: node not in given):
        if node in given or node in frozen:
            continue
        for found in (varying, of_rows, of_weights):
            found.update([node] * (not found.isdisjoint(node.inputs)))
        mixes_rows = node in of_rows and node.op != "scan" and "rows" not in symbols(*node.shape)
        varying.update([node] * (mixes_rows or node.op == "stored"))
    # A loss looks behind a softmax or a sigmoid, and an ensemble's behind its output.
    last = {x for each in network.wiring.outputs for x in _given_by(network, context, each.value)}
    return {
        x: place
        for x, place in places.items()
        if x in of_weights and x in of_rows and x not in varying and x not in last
        if x.dtype in FLOATS and x.shape[0] == ROWS and not symbols(*x.shape[1:])
        if x.logits is None and x.op != "sigmoid"
    }


def _given_by(network: Network, context: Context, value: int) -> list[Tensor]:
    call = value - network.wiring.inputs
    return entries(context.outputs[network.calls[call]._built.name]) if call >= 0 else []
