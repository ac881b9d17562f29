"""How a window's last state depends on its first, J, and directly on the weights, F.

Both come from differentiating the steps once for each number of the state. For that the steps are traced again on a
batch with a copy of each stream for each of those numbers, of which only the backward pass is run.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from netkiln.graph import Tensor, ops
from netkiln.graph import primitives as p
from netkiln.graph.differentiate import propagate, summed
from netkiln.graph.scan import rewritten
from netkiln.graph.sizes import ROWS, evaluate, has_rows, symbols
from netkiln.graph.tensor import depending_on, in_order
from netkiln.layers.base import Context
from netkiln.network.network import Network
from netkiln.training.online.stepping import States, Steps, advanced, changed, parts
from netkiln.training.online.uses import Use, keeps_units, uses_in


@dataclass
class _Copies(Context):
    """Gives every copy of a stream that stream's own dropout masks."""

    streams: int = 1
    copied: Callable[[Tensor], Tensor] = Tensor.copy

    def _drawn(self, like: Tensor) -> Tensor:
        return self.copied(super()._drawn(p.constant(0, like.dtype, (self.streams, *like.shape[1:]))))


class Jacobians:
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
        self._owners = owners
        context = _Copies(original.training, original.key, streams=self.streams, copied=partial(p.gather, owners))
        given, first = steps.changed(context.copied), changed(states, context.copied)
        last = first
        for step in given.one_by_one():
            last = advanced(network, step, last, context)[1]

        self.first, self.last = parts(first), parts(last)
        order = in_order(self.last)
        varying = depending_on([owners], order)
        basis = ops.split(ops.one_hot(numbers, self.size).astype(network.dtype), self.bounds[1:-1], axis=1)
        self._basis = set(basis)
        differentiated = varying - set(self.first)
        inner = [node for node in order if node in differentiated]
        terms = propagate(inner, zip(self.last, basis, strict=True))
        self._order, self._once = order, self._for_each_stream(order, varying)
        self.wrt_state = [self.by_stream(summed(each, terms[each])) for each in self.first]
        self.uses = uses_in(terms, varying, weights)

    def _for_each_stream(self, forward: Sequence[Tensor], varying: set[Tensor]) -> dict[Tensor, Tensor]:
        """All copies of a stream have the same forward pass. This gives its values with one row for each stream."""
        small: dict[Tensor, Tensor] = {}
        for node in forward:
            if node.op == "gather" and node.inputs[0] is self._owners:
                small[node] = node.inputs[1]
            elif "rows" in symbols(*node.shape):
                shape = [evaluate(dim, {"rows": self.streams}) for dim in node.shape]
                inputs = [small.get(each, each) for each in node.inputs]
                small[node] = Tensor.make(node.op, inputs, shape, node.dtype, node.setting)
        return {node: small[node] for node in varying - {self._owners} if has_rows(node.shape)}

    def by_stream(self, rows: Tensor) -> Tensor:
        def copied(old: Tensor, node: Tensor) -> Tensor:
            if (once := self._once.get(old)) is None:
                return node
            return p.broadcast_to(once, old.shape) if self.streams == 1 else p.gather(self._owners, once)

        (rows,) = rewritten([rows], copied)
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

    def rows_of(self, values: Tensor, chosen: Sequence[int], axis: int = 0) -> Tensor:
        """An axis of the state's numbers, cut down to some parts of the state."""
        if len(chosen) == len(self.first):
            return values
        spans = ((self.bounds[i], self.bounds[i + 1] - self.bounds[i]) for i in chosen)
        return ops.concatenate([p.narrow(values, axis, *span) for span in spans], axis)

    def _units_of(self, slopes: Tensor, chosen: Sequence[int]) -> int:
        """The cell's units, if each column of D reaches only its own unit's numbers of the state. Otherwise 1."""
        units, *others = {self.bounds[i + 1] - self.bounds[i] for i in chosen}
        order = in_order([slopes], lambda node: node not in self._basis)
        path = depending_on(self._basis, order) - self._basis
        return units if not others and all(keeps_units(node, units) for node in path) else 1

    def terms_of(self, use: Use, chosen: Sequence[int]) -> tuple[Tensor, Tensor]:
        """u (streams, terms, inputs) and D, whose products add up to F for the chosen parts of the state.

        D is (streams, state / units, terms, outputs / units, units): just its diagonals, which is all that most cells
        have in one step. With 1 for the units, it is the whole matrix.
        """
        slopes = ops.concatenate([slope for _, slope in use.terms], 1)
        if given := [u for u, _ in use.terms if u is not None]:
            u = self.by_stream(ops.concatenate(given, 1))[:, 0]
        else:
            u, slopes = p.constant(1, slopes.dtype, (self.streams, 1, 1)), slopes.sum(1, keepdims=True)
        units, (terms, outputs) = self._units_of(slopes, chosen), slopes.shape[1:]
        by_unit = self.rows_of(self.by_stream(slopes), chosen, 1).reshape(self.streams, -1, units, terms * outputs)
        return u, by_unit.sum(2).reshape(self.streams, -1, terms, outputs // units, units)
