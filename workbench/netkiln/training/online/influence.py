"""Exact real-time recurrent learning, for any cells, a window of steps at a time.

M = ∂state/∂weights is carried along. A window's gradient is that of BPTT inside it, plus qᵀM, where q is the loss's
gradient at the window's first state. Then M ← J M + F takes M across the window. With windows of one step this is
plain RTRL, and with longer ones its block form, which pays for the large product once a window.

J and F come from differentiating the steps once for each number of the state. For that the steps are traced again on
a batch with a copy of each stream for each of those numbers.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from netkiln.graph import Tensor, ops
from netkiln.graph import primitives as p
from netkiln.graph.differentiate import gradients, propagate, summed
from netkiln.graph.sizes import ROWS, evaluate
from netkiln.graph.tensor import depending_on, in_order
from netkiln.layers.base import Context
from netkiln.layers.network import Network
from netkiln.training.online.stepping import Memory, States, Steps, advanced, changed, parts
from netkiln.training.online.uses import Use, uses_in, with_indirect

BLOWN_UP = 1e6  # an influence beyond this is dropped, before it can swamp the optimizer's moments
CEILING = 1e18  # what is stored stays finite, so that the next step can see the blow-up


class Learned(NamedTuple):
    slopes: list[Tensor]
    blown_up: Tensor  # how many streams' influences were dropped
    exact: bool


@dataclass
class _Copies(Context):
    """Gives every copy of a stream that stream's own dropout masks."""

    streams: int = 1
    copied: Callable[[Tensor], Tensor] = Tensor.copy

    def uniform(self, like: Tensor) -> Tensor:
        return self.copied(super().uniform(p.constant(0, like.dtype, (self.streams, *like.shape[1:]))))


class _Jacobians:
    """`wrt_state[j]` is (streams, state, size of part j), and each use's terms have (streams, state) for their rows."""

    def __init__(
        self, network: Network, steps: Steps, states: States, weights: Sequence[Tensor], original: Context
    ) -> None:
        self.streams, sizes = len(steps.x), [len(each[0]) for each in parts(states)]
        self.bounds, self.size = list(itertools.accumulate(sizes, initial=0)), sum(sizes)
        grid = (self.streams, self.size)
        owners, numbers = (
            p.narrow(ops.stop_gradient(p.broadcast_to(each, grid)).reshape(-1), 0, 0, ROWS)
            for each in (p.arange(self.streams)[:, None], p.arange(self.size))
        )
        context = _Copies(
            original.training, original.key, streams=self.streams, copied=lambda each: p.gather(owners, each)
        )
        given, first = steps.changed(context.copied), changed(states, context.copied)
        last = first
        for step in given.one_by_one():
            last = advanced(network, step, last, context)[1]

        self.first, self.last = parts(first), parts(last)
        order = in_order(self.last)
        varying = depending_on([owners], order)
        basis = ops.split(ops.one_hot(numbers, self.size).astype(network.dtype), self.bounds[1:-1], axis=1)
        differentiated = varying - set(self.first)
        inner = [node for node in order if node in differentiated]
        terms = propagate(inner, zip(self.last, basis, strict=True))
        self.wrt_state = [self.by_stream(summed(each, terms[each])) for each in self.first]
        self.uses = uses_in(terms, varying, weights)
        self._order = order

    def by_stream(self, rows: Tensor) -> Tensor:
        return p.narrow(rows, 0, 0, self.streams * self.size).reshape(self.streams, self.size, *rows.shape[1:])

    def reached_by(self, use: Use) -> list[int]:
        """The parts of the state that it ever influences: those of its own cell and the cells above."""
        root, nodes = use.source, set(self._order)
        while root not in nodes:  # it is a view of what the step uses
            root = root.inputs[0]
        found: list[int] = []
        while True:
            touched = depending_on([root, *(self.first[i] for i in found)], self._order)
            if (now := [i for i, each in enumerate(self.last) if each in touched or i in found]) == found:
                return found
            found = now

    def diagonal_tail(self, chosen: Sequence[int]) -> int:
        """The size of the last of these parts if each of its numbers moves only its own unit, as in an LSTM's cell."""
        tail = self.first[chosen[-1]]
        users = depending_on([tail], self._order) - {tail}
        by_unit = all(each.op in p.ELEMENTWISE and each.shape == tail.shape for each in users)
        alike = all(self.first[i].shape == tail.shape for i in chosen)
        return evaluate(tail.shape[1], {}) if by_unit and alike and len(chosen) > 1 else 0

    def rows_of(self, values: Tensor, chosen: Sequence[int]) -> Tensor:
        """(streams, state, ...), cut down to some parts of the state."""
        if len(chosen) == len(self.first):
            return values
        return ops.concatenate([values[:, self.bounds[i] : self.bounds[i + 1]] for i in chosen], 1)


def exact(
    network: Network,
    steps: Steps,
    states: States,
    loss: Tensor,
    weights: Sequence[Tensor],
    original: Context,
    memory: Memory,
) -> Learned:
    found = gradients(loss, [*weights, *parts(states)])
    slopes, at_start = found[: len(weights)], found[len(weights) :]
    jacobians = _Jacobians(network, steps, states, weights, original)
    reach = [jacobians.reached_by(use) for use in jacobians.uses]
    indirect, blown_up = [], []
    for stream in range(jacobians.streams):
        influences, probes = [], []
        for use, chosen in zip(jacobians.uses, reach, strict=True):
            q = ops.concatenate([at_start[i][stream] for i in chosen])
            influences.append(memory.place((use.inputs, use.outputs, len(q))))
            # A second column costs nothing here, and its sums show how large the influence is.
            probes.append(influences[-1] @ ops.stack([q, ops.ones_like(q)], 1))
        sound = p.total([abs(each[..., 1]).max() for each in probes] or [ops.zeros_like(loss)]) < BLOWN_UP
        blown_up.append((~sound).astype("int32"))
        indirect.append([ops.where(sound, each[..., 0], 0) for each in probes])
        for use, chosen, old in zip(jacobians.uses, reach, influences, strict=True):
            across = jacobians.rows_of(ops.concatenate([jacobians.wrt_state[i] for i in chosen], 2), chosen)[stream]
            direct = functools.partial(_direct, jacobians, use, chosen, stream)
            new = _carried(old, ops.where(sound, across, 0), direct, jacobians.diagonal_tail(chosen))
            memory.updates.append((old, new))
    totals = [p.total(each) for each in zip(*indirect, strict=True)]
    return Learned(with_indirect(slopes, weights, zip(jacobians.uses, totals, strict=True)), p.total(blown_up), True)


def _carried(old: Tensor, across: Tensor, direct: Callable[[slice], Tensor], tail: int) -> Tensor:
    """J M + F. J's last `tail` columns are diagonal blocks, which scale and need no product."""

    def bounded(new: Tensor) -> Tensor:
        return ops.where(abs(new) < CEILING, new, CEILING)

    if not tail:
        return bounded(old @ across.T + direct(slice(None)))
    bands = [slice(start, start + tail) for start in range(0, len(across), tail)]
    full, scaled = old[..., :-tail], old[..., -tail:]
    new = [full @ across[rows, :-tail].T + scaled * across[rows, -tail:].sum(1) + direct(rows) for rows in bands]
    return ops.concatenate([bounded(each) for each in new], 2)


def _direct(jacobians: _Jacobians, use: Use, chosen: Sequence[int], stream: int, rows: slice) -> Tensor:
    """F for some rows of the state, as (inputs, outputs, rows)."""
    slopes = jacobians.rows_of(jacobians.by_stream(ops.concatenate([d for _, d in use.terms], 1)), chosen)[stream]
    turned = ops.stop_gradient(slopes.transpose(1, 2, 0))[..., rows]  # a copy, so that the state's axis is adjacent
    given = [u for u, _ in use.terms if u is not None]
    if not given:
        return turned.sum(0, keepdims=True)
    inputs = jacobians.by_stream(ops.concatenate(given, 1))[stream, 0]
    if evaluate(inputs.shape[0], {}) == 1:  # it joins the product's kernel, so F is never built
        return inputs.T[:, :, None] * turned
    return (inputs.T @ turned.reshape(len(turned), -1)).reshape(use.inputs, *turned.shape[1:])
