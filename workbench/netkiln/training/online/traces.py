"""Eligibility traces: RTRL that keeps only each unit's influence on itself, at the cost of a forward step.

A cell's state has a few parts with one number a unit, and column j of each of its weights belongs to unit j mod units.
"""

from collections.abc import Sequence

from netkiln.errors import OptionError
from netkiln.graph import Tensor, ops
from netkiln.graph import primitives as p
from netkiln.graph.derivatives import RULES
from netkiln.graph.differentiate import propagate, summed
from netkiln.graph.scan import split_products
from netkiln.graph.tensor import depending_on, in_order
from netkiln.layers.base import Layer
from netkiln.training.online.influence import BLOWN_UP, CEILING
from netkiln.training.online.uses import Use, uses_in


class CellStep:
    """One step of one cell, differentiated only along the paths that stay within a unit."""

    def __init__(
        self,
        cell: Layer,
        old: Sequence[Tensor],
        new: Sequence[Tensor],
        rowwise: Sequence[Tensor],
        weights: Sequence[Tensor],
    ) -> None:
        self.units = len(old[0][0])
        new = split_products(new, old)
        below = {each for each in rowwise if each not in set(old)}
        order = in_order(new, lambda node: node not in below and node not in set(old))
        varying, self._recurrent = depending_on(rowwise, order), depending_on(old, order)
        floats = [node for node in order if node in varying and node.dtype == old[0].dtype]
        inner = [node for node in floats if node not in below and node not in set(old) and self._is_local(node)]
        if len({each.shape for each in old}) > 1 or (self._recurrent & set(floats)) - {*inner, *old}:
            raise OptionError(
                f"There is no trace for {cell._built.title}, because its units have no states of their own. "
                'Use method="rtrl" or "bptt".'
            )
        passes = [propagate(inner, [(each, ops.ones_like(each))], RULES | {"matmul": self._product}) for each in new]
        self.decay = [[summed(each, terms[each]) for each in old] for terms in passes]  # [new part][old part]
        self._found = [uses_in(terms, varying, weights) for terms in passes]
        self.uses = list({_name(use): use for found in self._found for use in found}.values())

        # What is left out: paths between units, and the influence of weights that come before a product or the cell.
        products = [node.inputs[0] for node in inner if node.op == "matmul"]
        dropped = [*products, *(node for node in floats if node not in {*inner, *old})]
        self.exact = depending_on([*weights, *old], in_order(dropped)).isdisjoint(dropped)

    def _is_local(self, node: Tensor) -> bool:
        """Whether each element stays with its unit."""
        units, width = self.units, node.shape[-1]
        if node.ndim != 2 or not isinstance(width, int) or width % units:
            return False
        if node.op == "matmul":
            return node.inputs[0] not in self._recurrent or node.inputs[0].shape[-1] == units
        if node.op == "slice":
            return node.setting[0] == 1 and node.setting[1] % units == 0 and node.setting[2] == 1
        if node.op == "concatenate":
            return node.setting == 1 and all(each.shape[1] % units == 0 for each in node.inputs)
        return node.op in p.ELEMENTWISE

    def _product(self, g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Sequence[Tensor | None]:
        if a not in self._recurrent:
            return None, p.outer_sum(a, g)
        own = ops.one_hot(p.arange(self.units), self.units)[:, None]
        diagonals = ops.where(own, b.reshape(self.units, -1, self.units), 0).sum(0)
        return (g.reshape(len(g), -1, self.units) * diagonals).sum(1), p.outer_sum(a, g)

    def by_unit(self, values: Tensor) -> Tensor:
        return values.reshape(*values.shape[:-1], -1, self.units)

    def advanced(self, use: Use, traces: Sequence[Tensor], sound: Tensor) -> list[Tensor]:
        """Each part's trace is (streams, inputs, gates, units)."""
        result = []
        for decays, found in zip(self.decay, self._found, strict=True):
            terms = [ops.where(sound[:, None], d, 0)[:, None, None] * e for d, e in zip(decays, traces, strict=True)]
            for u, slope in (term for each in found if _name(each) == _name(use) for term in each.terms):
                terms.append(self.by_unit(slope) if u is None else u[:, 0, :, None, None] * self.by_unit(slope))
            new = p.total(terms)
            result.append(ops.where(abs(new) < CEILING, new, CEILING))
        return result


def _name(use: Use) -> tuple[int, bool]:
    return id(use.source), use.terms[0][0] is None


def is_sound(traces: Sequence[Tensor]) -> Tensor:
    """For each stream."""
    return p.total(abs(each).max((1, 2, 3)) for each in traces) < BLOWN_UP


def indirect(traces: Sequence[Tensor], at_start: Sequence[Tensor], sound: Tensor) -> Tensor:
    terms = (ops.where(sound[:, None], q, 0)[:, None, None] * e for q, e in zip(at_start, traces, strict=True))
    return p.total(terms).sum(0)
