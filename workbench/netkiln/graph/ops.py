"""Functions over tensors, with NumPy's names and meanings. `nk.ops` has them all."""

import builtins
import itertools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from netkiln.errors import ShapeError
from netkiln.graph import primitives as p
from netkiln.graph.indexing import take
from netkiln.graph.primitives import concatenate, matmul
from netkiln.graph.scan import scan
from netkiln.graph.tensor import Axes, Tensor

__all__ = [
    "abs", "argmax", "argmin", "broadcast_to", "clip", "concatenate", "cos", "erf", "exp", "expand_dims", "expm1",
    "flip", "floor", "full_like", "log", "log1p", "log_softmax", "logsumexp", "matmul", "max", "maximum", "mean", "min",
    "minimum", "one_hot", "ones_like", "pad", "relu", "reshape", "scan", "sigmoid", "sign", "sin", "softmax",
    "softplus", "split", "sqrt", "square", "squeeze", "stack", "std", "stop_gradient", "sum", "take", "tanh",
    "transpose", "var", "where", "zeros_like",
]  # fmt: skip


def _unary(op: str, meaning: str) -> Callable[[Any], Tensor]:
    def function(x: Any) -> Tensor:
        return p.elementwise(op, x)

    function.__name__ = function.__qualname__ = op
    function.__doc__ = f"{meaning}, for each element."
    return function


abs = _unary("abs", "|x|")
sqrt = _unary("sqrt", "The square root")
exp = _unary("exp", "eˣ")
expm1 = _unary("expm1", "eˣ − 1, accurate near 0")
log = _unary("log", "The natural logarithm")
log1p = _unary("log1p", "log(1 + x), accurate near 0")
tanh = _unary("tanh", "The hyperbolic tangent")
sigmoid = _unary("sigmoid", "1 / (1 + e⁻ˣ)")
relu = _unary("relu", "max(x, 0), with slope 0 at 0")
sin = _unary("sin", "The sine")
cos = _unary("cos", "The cosine")
erf = _unary("erf", "The error function")
floor = _unary("floor", "The largest whole number that is not above x")
stop_gradient = _unary("stop_gradient", "x itself, but with no gradient flowing back")


def where(condition: Any, x: Any, y: Any) -> Tensor:
    return p.elementwise("where", condition, x, y)


def maximum(x: Any, y: Any) -> Tensor:
    return p.elementwise("maximum", x, y)


def minimum(x: Any, y: Any) -> Tensor:
    return p.elementwise("minimum", x, y)


def clip(x: Tensor, low: Any, high: Any) -> Tensor:
    """x within [low, high]; None leaves a side open. The gradient passes at the bounds themselves."""
    x = x if low is None else where(x < low, low, x)
    return x if high is None else where(x > high, high, x)


def square(x: Tensor) -> Tensor:
    return x * x


def sign(x: Tensor) -> Tensor:
    return where(x > 0, 1, where(x < 0, -1, stop_gradient(x)))


def softplus(x: Tensor) -> Tensor:
    """log(1 + eˣ), without overflow."""
    # Both branches are smooth and equal at 0, so the slope there is right, which max(x, 0) and |x| would not give.
    return where(x > 0, x, 0) + log1p(exp(where(x > 0, -x, x)))


def sum(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return x.sum(axis, keepdims=keepdims)


def mean(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return x.mean(axis, keepdims=keepdims)


def max(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return x.max(axis, keepdims=keepdims)


def min(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return x.min(axis, keepdims=keepdims)


def var(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return square(x - x.mean(axis, keepdims=True)).mean(axis, keepdims=keepdims)


def std(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return sqrt(var(x, axis, keepdims=keepdims))


def argmax(x: Tensor, axis: int | None = None) -> Tensor:
    """The position of the first largest element, or of the first NaN."""
    if axis is None:
        return argmax(x.reshape(-1), 0)
    axis = p.axis_of(x.ndim, axis)
    positions = p.arange(x.shape[axis]).reshape(p.replaced((1,) * x.ndim, axis, x.shape[axis]))
    return where((x == x.max(axis, keepdims=True)) | (x != x), positions, x.shape[axis]).min(axis)


def argmin(x: Tensor, axis: int | None = None) -> Tensor:
    return argmax(-x, axis)


def logsumexp(x: Tensor, axis: int = -1) -> Tensor:
    top = stop_gradient(x.max(axis))
    return log(exp(x - expand_dims(top, axis)).sum(axis)) + top


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    shifted = x - expand_dims(stop_gradient(x.max(axis)), axis)
    return shifted - expand_dims(log(exp(shifted).sum(axis)), axis)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    powers = exp(x - expand_dims(stop_gradient(x.max(axis)), axis))
    result = powers / powers.sum(axis, keepdims=True)
    if p.axis_of(x.ndim, axis) == x.ndim - 1:
        result.logits = x
    return result


def one_hot(indices: Tensor, count: Any) -> Tensor:
    """(...) to (..., count): true at each index."""
    return indices[..., None] == p.arange(count)


def full_like(x: Tensor, value: float) -> Tensor:
    return (
        x.home.hold(np.full(cast(Any, x.shape), value, x.dtype))
        if x.has_values
        else p.constant(value, x.dtype, x.shape)
    )


def zeros_like(x: Tensor) -> Tensor:
    return full_like(x, 0)


def ones_like(x: Tensor) -> Tensor:
    return full_like(x, 1)


def reshape(x: Tensor, shape: Any) -> Tensor:
    return x.reshape(shape)


def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    return x.transpose(axes or ())


def broadcast_to(x: Any, shape: Sequence[Any]) -> Tensor:
    return p.broadcast_to(p.as_tensor(x), shape)


def flip(x: Tensor, axis: Axes = None) -> Tensor:
    for each in p.axes_of(x, axis):
        x = p.flip(x, each)
    return x


def expand_dims(x: Tensor, axis: int) -> Tensor:
    axis = p.axis_of(x.ndim + 1, axis)
    return x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))


def squeeze(x: Tensor, axis: Axes = None) -> Tensor:
    axes = [i for i in p.axes_of(x, axis) if axis is not None or x.shape[i] == 1]
    return x.reshape([dim for i, dim in enumerate(x.shape) if i not in axes])


def stack(pieces: Sequence[Any], axis: int = 0) -> Tensor:
    return concatenate([expand_dims(each, axis) for each in p.promoted(pieces)], axis)


def split(x: Tensor, sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """`sections` equal parts, or the parts between the given positions."""
    axis = p.axis_of(x.ndim, axis)
    size = p.fixed(x.shape[axis], "split")
    if isinstance(sections, int):
        if sections < 1 or size % sections:
            raise ShapeError(f"An axis of size {size} cannot be split into {sections} equal parts.")
        sections = [size // sections * i for i in range(1, sections)]
    return [x[(slice(None),) * axis + (slice(a, b),)] for a, b in itertools.pairwise([0, *sections, size])]


def pad(x: Tensor, widths: Sequence[tuple[int, int]], *, constant_values: float = 0) -> Tensor:
    """Adds (before, after) elements along each axis."""
    if len(widths) != x.ndim or builtins.min(itertools.chain(*widths), default=0) < 0:
        raise ShapeError(f"pad needs a pair of widths, 0 or more, for each axis of {x.shape}, but got {widths}.")
    for axis, pair in enumerate(widths):
        before, after = (p.constant(constant_values, x.dtype, p.replaced(x.shape, axis, each)) for each in pair)
        x = concatenate([before, x, after], axis)
    return x
