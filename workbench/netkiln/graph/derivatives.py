"""The derivative of each primitive: `rule(g, y, *inputs)` turns the gradient g of its result y into its inputs'."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from netkiln.graph import attention, ops, windows
from netkiln.graph import primitives as p
from netkiln.graph.sizes import Dim
from netkiln.graph.tensor import Tensor


class Piece(NamedTuple):
    """The gradient of a slice. Pieces are kept apart so that those which tile a tensor can be joined, not added."""

    axis: int
    start: Dim
    gradient: Tensor


def _power(g: Tensor, y: Tensor, x: Tensor, n: Tensor) -> Sequence[Tensor]:
    # No branch is infinite where the slope is 0, because the next derivative would make 0 × ∞ of it.
    base = ops.where((n != 0) | (abs(x) > 1e-9), x, 1)
    return g * n * base ** (n - 1), ops.where(x == 0, 0, g * ops.where(x == 0, 0, y) * ops.log(ops.where(x == 0, 1, x)))


def _chosen(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Sequence[Tensor]:
    share = ops.where(a == b, g * 0.5, g)
    return ops.where(a == y, share, 0), ops.where(b == y, share, 0)


def _spread(reduced: Tensor, axes: Sequence[int], x: Tensor) -> Tensor:
    return p.broadcast_to(reduced.reshape([1 if i in axes else dim for i, dim in enumerate(x.shape)]), x.shape)


def _extreme(g: Tensor, y: Tensor, x: Tensor) -> Sequence[Tensor]:
    """Ties share the gradient equally."""
    wins = x == _spread(y, y.setting, x)
    return (ops.where(wins, _spread(g / wins.astype(g.dtype).sum(y.setting), y.setting, x), 0),)


def _broadcast(g: Tensor, y: Tensor, x: Tensor) -> Sequence[Tensor]:
    return (g.sum([i for i in range(x.ndim) if x.shape[i] != y.shape[i]]).reshape(x.shape),)


def _slice(g: Tensor, y: Tensor, x: Tensor) -> Sequence[Piece]:
    axis, start, step = y.setting
    if step > 1:  # zeros go between its elements
        count = g.shape[axis]
        gaps = p.constant(0, g.dtype, p.replaced(g.shape, axis, count, step - 1))
        spaced = p.concatenate([ops.expand_dims(g, axis + 1), gaps], axis + 1)
        g = p.narrow(spaced.reshape(p.replaced(g.shape, axis, count * step)), axis, 0, (count - 1) * step + 1)
    return (Piece(axis, start, g),)


def _concatenate(g: Tensor, y: Tensor, *pieces: Tensor) -> Sequence[Tensor]:
    sizes = [each.shape[y.setting] for each in pieces]
    return [p.narrow(g, y.setting, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


def _conv_input(g: Tensor, y: Tensor, x: Tensor, filters_first: Tensor) -> Sequence[Tensor]:
    kernel = filters_first.transpose(1, 2, 3, 0)
    return windows.conv(g, kernel, y.setting), windows.conv_kernel(g, x, y.setting).transpose(3, 0, 1, 2)


def _conv_kernel(g: Tensor, y: Tensor, x: Tensor, gradient: Tensor) -> Sequence[Tensor]:
    """Its parts are only ever added up, so all have the same gradient."""
    kernel = (g.inputs[0] if g.op == "broadcast" else g)[0]
    return windows.conv_input(gradient, kernel, y.setting, x.shape), windows.conv(x, kernel, y.setting)


def _max_unpool(g: Tensor, y: Tensor, gradient: Tensor, winners: Tensor) -> Sequence[Tensor | None]:
    """What lies under each window's winner."""
    window, terms = y.setting, []
    padded = ops.pad(g, [(0, 0), *zip(window.before, window.after, strict=True), (0, 0)])
    for position, tap in enumerate(itertools.product(*map(range, window.size))):
        under = padded
        for axis, at in enumerate(tap):
            under = p.narrow(under, axis + 1, at * window.dilation[axis], winners.shape[axis + 1], window.stride[axis])
        terms.append(ops.where(winners == position, under, 0))
    return p.total(terms), None


Rules = dict[str, Callable[..., Sequence[Any]]]
RULES: Rules = {
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g / b, -(g / b) * y),
    "negative": lambda g, y, x: (-g,),
    "power": _power,
    "maximum": _chosen,
    "minimum": _chosen,
    "abs": lambda g, y, x: (g * ops.sign(x),),
    "relu": lambda g, y, x: (ops.where(y > 0, g, 0),),
    "sqrt": lambda g, y, x: (g * 0.5 / y,),
    "exp": lambda g, y, x: (g * y,),
    "expm1": lambda g, y, x: (g * (y + 1),),
    "log": lambda g, y, x: (g / x,),
    "log1p": lambda g, y, x: (g / (x + 1),),
    "tanh": lambda g, y, x: (g * (1 - y * y),),
    "sigmoid": lambda g, y, x: (g * (y * (1 - y)),),
    "sin": lambda g, y, x: (g * ops.cos(x),),
    "cos": lambda g, y, x: (-g * ops.sin(x),),
    "erf": lambda g, y, x: (g * (2 / math.sqrt(math.pi)) * ops.exp(-x * x),),
    "floor": lambda g, y, x: (None,),
    "stop_gradient": lambda g, y, x: (None,),
    "cast": lambda g, y, x: (g.astype(x.dtype),),
    "where": lambda g, y, test, a, b: (None, ops.where(test, g, 0), ops.where(test, 0, g)),
    "sum": lambda g, y, x: (_spread(g, y.setting, x),),
    "max": _extreme,
    "min": _extreme,
    "reshape": lambda g, y, x: (g.reshape(x.shape),),
    "transpose": lambda g, y, x: (g.transpose([y.setting.index(axis) for axis in range(x.ndim)]),),
    "broadcast": _broadcast,
    "slice": _slice,
    "flip": lambda g, y, x: (p.flip(g, y.setting),),
    "concatenate": _concatenate,
    "matmul": lambda g, y, a, b: (g @ b.T, p.outer_sum(a, g)),
    "outer_sum": lambda g, y, a, b: (b @ g.T, a @ g),
    "batched_matmul": lambda g, y, a, b: (
        p.batched_matmul(g, p.transposed(b), y.setting),
        p.batched_outer_sum(a, g, p.matrix_rows(y).start, y.setting),
    ),
    "batched_outer_sum": lambda g, y, a, b: (
        p.batched_matmul(b, p.transposed(g), y.setting),
        p.batched_matmul(a, g, y.setting),
    ),
    "attention": attention.slopes,
    "gather": lambda g, y, indices, table: (None, p.scatter(indices, g, table.shape[0])),
    "scatter": lambda g, y, indices, values: (None, p.gather(indices, g)),
    "conv": lambda g, y, x, w: (windows.conv_input(g, w, y.setting, x.shape), windows.conv_kernel(x, g, y.setting)),
    "conv_input": _conv_input,
    "conv_kernel": _conv_kernel,
    "sum_unpool": lambda g, y, x: (windows.pool("sum_pool", g, y.setting),),
    "max_unpool": _max_unpool,
    "sum_pool": lambda g, y, x: (windows.unpool(g, None, y.setting, x.shape),),
    "max_pool": lambda g, y, x: (windows.unpool(g, windows.pool("pool_winner", x, y.setting), y.setting, x.shape),),
}
