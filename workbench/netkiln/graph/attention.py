"""Attention as one primitive, and its gradient as another, so that a device need not keep every score in memory.

Both can be spelled out in other primitives. That is their meaning, and what runs where they have no kernel.
"""

from collections.abc import Sequence
from typing import NamedTuple

from netkiln.graph import ops, random
from netkiln.graph import primitives as p
from netkiln.graph.program import Program
from netkiln.graph.scan import rewritten
from netkiln.graph.sizes import has_rows
from netkiln.graph.tensor import TRACED, Tensor, in_order

ATTENTION = frozenset({"attention", "attention_gradient"})
_HIDDEN = -1e30  # the score of a key that may not be seen


class Heads(NamedTuple):
    """A node's inputs are q, k and v; then the real keys and the rows' draws, if it has them; then any gradient."""

    number: int
    causal: bool = False
    window: int | None = None  # a query sees only keys that are nearer than this
    dropout: float = 0.0
    is_masked: bool = False
    sides: tuple[int, ...] = ()  # of a gradient: which of q, k and v lie side by side in it

    def extras(self, inputs: Sequence[Tensor]) -> tuple[Tensor | None, Tensor | None]:
        """The real keys and the draws."""
        return inputs[3] if self.is_masked else None, inputs[3 + self.is_masked] if self.dropout else None

    def apart(self, x: Tensor) -> Tensor:
        """(..., steps, heads × size) to (..., heads, steps, size)."""
        return _swapped(x.reshape(*x.shape[:-1], self.number, -1))

    def powers(
        self, q: Tensor, k: Tensor, real_queries: Tensor | None, real_keys: Tensor | None, evenly: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The softmax's numerators (..., heads, queries, keys), and what to multiply each line by.

        The flags are (..., steps). A query that may see nothing gets 0, or attends `evenly` to the keys true in that.
        """
        scores = self.apart(q) @ p.transposed(self.apart(k))
        behind = p.arange(scores.shape[-2])[:, None] - p.arange(scores.shape[-1])
        limits = [] if real_queries is None else [real_queries[..., None, :, None]]
        limits += [] if real_keys is None else [real_keys[..., None, None, :]]
        limits += [behind >= 0] * self.causal + ([abs(behind) < self.window] if self.window else [])
        seen = None
        for each in limits:
            seen = each if seen is None else seen & each
        scores = scores if seen is None else ops.where(seen, scores, _HIDDEN)
        powers = ops.exp(scores - ops.stop_gradient(scores.max(-1, keepdims=True)))
        if seen is not None:
            powers = ops.where(seen if evenly is None else evenly[..., None, None, :], powers, 0)
        total = powers.sum(-1, keepdims=True)
        return powers, 1 / (total if seen is None else ops.where(total == 0, 1, total))

    def dropped(self, x: Tensor, noise: Tensor | None) -> Tensor:
        return x if noise is None else ops.where(noise >= self.dropout, x * (1 / (1 - self.dropout)), 0)

    def mixed(self, powers: Tensor, share: Tensor, v: Tensor, noise: Tensor | None) -> Tensor:
        """The softmax's division comes after the product, where there are fewer numbers."""
        return _together((self.dropped(powers, noise) @ self.apart(v)) * share)


def _swapped(x: Tensor) -> Tensor:
    return x.transpose(*range(x.ndim - 3), -2, -3, -1)


def _together(x: Tensor) -> Tensor:
    return _swapped(x).reshape(*x.shape[:-3], x.shape[-2], -1)


def attend(q: Tensor, k: Tensor, v: Tensor, heads: Heads, real_keys: Tensor | None, noise: Tensor | None) -> Tensor:
    """softmax(q kᵀ) v for each head. All are (..., steps, heads × size), and `noise` is uniform, one for each score."""
    draws = None if noise is None else random.row_keys(noise)
    is_plain = q.ndim == 3 and q.home == TRACED and all(has_rows(each.shape) for each in (q, k, v))
    if not is_plain or (noise is not None and draws is None) or any(x.op == "placeholder" for x in in_order([q, k, v])):
        return heads.mixed(*heads.powers(q, k, None, real_keys), v, noise)
    setting = heads._replace(is_masked=real_keys is not None, dropout=0.0 if noise is None else heads.dropout)
    inputs = [each for each in (q, k, v, real_keys, draws) if each is not None]
    return Tensor.make("attention", inputs, (*q.shape[:2], v.shape[2]), q.dtype, setting)


def slopes(gradient: Tensor, node: Tensor, *inputs: Tensor) -> Sequence[Tensor | None]:
    """The derivative of `attention`. Those of its inputs that have the same steps get theirs from one kernel."""
    found: list[Tensor | None] = []
    for sides in [(0, 1, 2)] if inputs[0].shape[1] == inputs[1].shape[1] else [(0,), (1, 2)]:
        widths = [inputs[side].shape[2] for side in sides]
        shape, setting = (*inputs[sides[0]].shape[:2], sum(widths)), node.setting._replace(sides=sides)
        joined = Tensor.make("attention_gradient", [*inputs, gradient], shape, node.dtype, setting)
        found += [p.narrow(joined, 2, sum(widths[:i]), width) for i, width in enumerate(widths)]
    return [*found, *[None] * (len(inputs) - 3)]


def spelled(node: Tensor) -> Tensor:
    heads: Heads = node.setting
    (q, k, v), (real_keys, draws) = node.inputs[:3], heads.extras(node.inputs)
    powers, share = heads.powers(q, k, None, real_keys)
    noise = None if draws is None else random.by_rows(draws, powers.shape, node.dtype)
    if node.op == "attention":
        return heads.mixed(powers, share, v, noise)
    weights, back = powers * share, heads.apart(node.inputs[-1])
    weighted = weights * heads.dropped(back @ p.transposed(heads.apart(v)), noise)
    to_scores = weighted - weights * weighted.sum(-1, keepdims=True)
    sides = (
        to_scores @ heads.apart(k),
        p.transposed(to_scores) @ heads.apart(q),
        p.transposed(heads.dropped(weights, noise)) @ back,
    )
    return p.concatenate([_together(sides[each]) for each in heads.sides], 2)


def spelled_out(program: Program) -> Program:
    if not any(node.op in ATTENTION for node in in_order(program.values)):
        return program
    return program.with_values(rewritten(program.values, lambda _, x: spelled(x) if x.op in ATTENTION else x))
