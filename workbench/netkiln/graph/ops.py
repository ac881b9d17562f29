"""Functions over tensors, with NumPy's names and meanings. `nk.ops` has them all."""

import builtins
import functools
import itertools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

from netkiln.errors import ShapeError
from netkiln.graph import primitives as p
from netkiln.graph.indexing import take
from netkiln.graph.primitives import concatenate, matmul
from netkiln.graph.scan import scan
from netkiln.graph.sizes import Size
from netkiln.graph.tensor import Axes, Tensor, reducing
from netkiln.graph.tracing import rely_on

__all__ = [
    "abs", "argmax", "argmin", "broadcast_to", "clip", "concatenate", "cos", "erf", "exp", "expand_dims", "expm1",
    "flip", "floor", "full_like", "log", "log1p", "log_softmax", "logsumexp", "matmul", "max", "maximum", "mean", "min",
    "minimum", "one_hot", "ones_like", "pad", "relu", "reshape", "scan", "sigmoid", "sign", "sin", "softmax",
    "softplus", "split", "sqrt", "square", "squeeze", "stack", "std", "stop_gradient", "sum", "take", "tanh",
    "transpose", "var", "where", "zeros_like",
]  # fmt: skip


P = ParamSpec("P")
T = TypeVar("T")


def _of_any(function: Callable[Concatenate[Tensor, P], T]) -> Callable[Concatenate[Any, P], T]:
    """Lets the first operand be a number, a size or a list too. A NumPy array has the methods that these call."""

    @functools.wraps(function)
    def converting(x: Any, *args: P.args, **kwargs: P.kwargs) -> T:
        return function(x if isinstance(x, np.ndarray) else p.as_tensor(x), *args, **kwargs)  # type: ignore[arg-type]

    return cast(Callable[Concatenate[Any, P], T], converting)


def _unary(op: str, about: str, given: str, result: str) -> Callable[[Any], Tensor]:
    """The function of an element-wise primitive. Its docstring's example shows the `result` for the `given` numbers."""

    def function(x: Any) -> Tensor:
        return p.elementwise(op, x)

    function.__name__ = function.__qualname__ = op
    function.__doc__ = (
        about.replace(". ", ".\n\n", 1)
        + "\n\nArgs:\n    x: A tensor. Each element is treated on its own."
        + "\n\nReturns:\n    A tensor with the shape of `x`."
        + f"\n\nExample:\n    >>> print(nk.ops.{op}(nk.tensor({given})).numpy().round(3))\n    {result}"
    )
    return function


abs = _unary("abs", "The absolute value, |x|. Its gradient at 0 is 0.", "[-2.0, 3.0]", "[2. 3.]")
sqrt = _unary("sqrt", "The square root. Its gradient at 0 is infinite, so add a small number first.", "[9.0]", "[3.]")
exp = _unary("exp", "The exponential, eˣ.", "[0.0, 1.0]", "[1. 2.718]")
expm1 = _unary("expm1", "The exponential less one, eˣ − 1. Near 0 it keeps all its digits.", "[0.0, 1.0]", "[0. 1.718]")
log = _unary("log", "The natural logarithm. It is −∞ at 0, and NaN below 0.", "[1.0, 10.0]", "[0. 2.303]")
log1p = _unary("log1p", "The logarithm log(1 + x). Near 0 it keeps all its digits.", "[0.0, 1.0]", "[0. 0.693]")
tanh = _unary("tanh", "(eˣ − e⁻ˣ) / (eˣ + e⁻ˣ), an S-shaped curve from −1 to 1.", "[0.0, 1.0, 9.0]", "[0. 0.762 1. ]")
sigmoid = _unary("sigmoid", "1 / (1 + e⁻ˣ), an S-shaped curve from 0 to 1.", "[-9.0, 0.0, 9.0]", "[0. 0.5 1. ]")
relu = _unary("relu", "max(x, 0), which turns negative numbers into 0. Its gradient at 0 is 0.", "[-2.0, 3]", "[0. 3.]")
sin = _unary("sin", "sin(x), the sine of an angle in radians.", "[0, np.pi / 2]", "[0. 1.]")
cos = _unary("cos", "cos(x), the cosine of an angle in radians.", "[0, np.pi]", "[ 1. -1.]")
erf = _unary("erf", "The error function, an S-shaped curve from −1 to 1.", "[0.0, 1.0]", "[0. 0.843]")
floor = _unary("floor", "Rounds down to a whole number. Its gradient is 0 everywhere.", "[-0.5, 2.7]", "[-1. 2.]")
stop_gradient = _unary("stop_gradient", "x unchanged, but no gradient flows back through it.", "[1.0, 2.0]", "[1. 2.]")


def where(condition: Any, x: Any, y: Any) -> Tensor:
    """Chooses each element from `x` where a condition holds, and from `y` elsewhere.

    Use it in place of `if` inside a layer. The gradient goes to the chosen side only. Both sides are computed, so keep
    the other side's slope finite too, or 0 × ∞ makes the gradient NaN: write `log(where(x > 0, x, 1))`, and not
    `where(x > 0, log(x), 0)`.

    Args:
        condition: A tensor of bools, such as `x > 0`.
        x: A tensor or a number, taken where the condition is true.
        y: A tensor or a number, taken where it is false.

    Returns:
        A tensor with the shape that the three broadcast to.

    Example:
        >>> x = nk.tensor([-2, 0, 3])
        >>> nk.ops.where(x > 0, x, -1).numpy().tolist()
        [-1, -1, 3]
    """
    return p.elementwise("where", condition, x, y)


def maximum(x: Any, y: Any) -> Tensor:
    """The larger of two numbers, element by element.

    At a tie, each side gets half of the gradient. If either is NaN, so is the result.

    Args:
        x: A tensor or a number.
        y: A tensor or a number that broadcasts with `x`.

    Returns:
        A tensor with the shape that the two broadcast to.

    Example:
        >>> nk.ops.maximum(nk.tensor([1, 5]), 2).numpy().tolist()
        [2, 5]
    """
    return p.elementwise("maximum", x, y)


def minimum(x: Any, y: Any) -> Tensor:
    """The smaller of two numbers, element by element.

    At a tie, each side gets half of the gradient. If either is NaN, so is the result.

    Args:
        x: A tensor or a number.
        y: A tensor or a number that broadcasts with `x`.

    Returns:
        A tensor with the shape that the two broadcast to.

    Example:
        >>> nk.ops.minimum(nk.tensor([1, 5]), 2).numpy().tolist()
        [1, 2]
    """
    return p.elementwise("minimum", x, y)


@_of_any
def clip(x: Tensor, low: Any, high: Any) -> Tensor:
    """Keeps each element between two bounds.

    An element within the bounds, or exactly on one, gets the whole gradient. For one outside, it goes to the bound.

    Args:
        x: A tensor.
        low: The lower bound, as a number or a tensor, or None for no bound.
        high: The upper bound, in the same way.

    Returns:
        A tensor with the shape that the three broadcast to.

    Example:
        >>> nk.ops.clip(nk.tensor([-3, 1, 9]), 0, 6).numpy().tolist()
        [0, 1, 6]
    """
    x = x if low is None else where(x < low, low, x)
    return x if high is None else where(x > high, high, x)


def square(x: Any) -> Tensor:
    """The square of each element, x × x.

    Args:
        x: A tensor.

    Returns:
        A tensor with the shape of `x`.

    Example:
        >>> nk.ops.square(nk.tensor([-2, 3])).numpy().tolist()
        [4, 9]
    """
    return cast(Tensor, x * x) if isinstance(x, numbers.Real | np.ndarray) else p.elementwise("multiply", x, x)


@_of_any
def sign(x: Tensor) -> Tensor:
    """The sign of each element: −1, 0 or 1.

    Its gradient is 0 everywhere, also at 0.

    Args:
        x: A tensor.

    Returns:
        A tensor with the shape of `x`.

    Example:
        >>> nk.ops.sign(nk.tensor([-7, 0, 3])).numpy().tolist()
        [-1, 0, 1]
    """
    return where(x > 0, 1, where(x < 0, -1, stop_gradient(x)))


@_of_any
def softplus(x: Tensor) -> Tensor:
    """log(1 + eˣ), a smooth ReLU that is never negative.

    It does not overflow for a large x. Use it for a number that must stay positive, such as a standard deviation.

    Args:
        x: A tensor.

    Returns:
        A tensor with the shape of `x`.

    Example:
        >>> print(nk.ops.softplus(nk.tensor([-20.0, 0.0, 2.0])).numpy().round(3))
        [0. 0.693 2.127]
    """
    # Both branches are smooth and equal at 0, so the slope there is right, which max(x, 0) and |x| would not give.
    return where(x > 0, x, 0) + log1p(exp(where(x > 0, -x, x)))


@_of_any
@reducing
def sum(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Adds up the elements along some axes.

    Example:
        >>> nk.ops.sum(nk.tensor([[1, 2], [3, 6]]), axis=0).numpy().tolist()
        [4, 8]
    """
    return x.sum(axis, keepdims=keepdims)


@_of_any
@reducing
def mean(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The average along some axes.

    Example:
        >>> nk.ops.mean(nk.tensor([[1, 2], [3, 6]]), axis=0).numpy().tolist()
        [2.0, 4.0]
    """
    return x.mean(axis, keepdims=keepdims)


@_of_any
@reducing
def max(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element along some axes.

    Elements that tie share the gradient equally. If any is NaN, so is the result.

    Example:
        >>> nk.ops.max(nk.tensor([[1, 2], [3, 6]]), axis=0).numpy().tolist()
        [3, 6]
    """
    return x.max(axis, keepdims=keepdims)


@_of_any
@reducing
def min(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element along some axes.

    Elements that tie share the gradient equally. If any is NaN, so is the result.

    Example:
        >>> nk.ops.min(nk.tensor([[1, 2], [3, 6]]), axis=0).numpy().tolist()
        [1, 2]
    """
    return x.min(axis, keepdims=keepdims)


@_of_any
@reducing
def var(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The variance along some axes.

    It is the mean squared distance from the mean, so it divides by n, and not by n − 1.

    Example:
        >>> nk.ops.var(nk.tensor([[1, 2], [3, 6]]), axis=0).numpy().tolist()
        [1.0, 4.0]
    """
    return square(x - x.mean(axis, keepdims=True)).mean(axis, keepdims=keepdims)


@_of_any
@reducing
def std(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The standard deviation along some axes, which is the square root of `var`.

    Where all the elements are equal, its gradient is NaN. If that can happen, use `sqrt(var(x) + 1e-6)`.

    Example:
        >>> nk.ops.std(nk.tensor([[1, 2], [3, 6]]), axis=0).numpy().tolist()
        [1.0, 2.0]
    """
    return sqrt(var(x, axis, keepdims=keepdims))


@_of_any
def argmax(x: Tensor, axis: int | None = None) -> Tensor:
    """The position of the largest element along an axis.

    At a tie it is the first, and a NaN comes before any number. It has no gradient.

    Args:
        x: A tensor.
        axis: The axis to search. None counts through all the elements, as if `x` were flat.

    Returns:
        A tensor of int32, without that axis.

    Example:
        >>> nk.ops.argmax(nk.tensor([[1, 7, 7], [9, 5, 2]]), axis=1).numpy().tolist()
        [1, 0]
    """
    if axis is None:
        return argmax(x.reshape(-1), 0)
    axis = p.axis_of(x.ndim, axis)
    positions = p.arange(x.shape[axis]).reshape(p.replaced((1,) * x.ndim, axis, x.shape[axis]))
    return where((x == x.max(axis, keepdims=True)) | (x != x), positions, x.shape[axis]).min(axis)


@_of_any
def argmin(x: Tensor, axis: int | None = None) -> Tensor:
    """The position of the smallest element along an axis.

    At a tie it is the first, and a NaN comes before any number. It has no gradient.

    Args:
        x: A tensor.
        axis: The axis to search. None counts through all the elements, as if `x` were flat.

    Returns:
        A tensor of int32, without that axis.

    Example:
        >>> nk.ops.argmin(nk.tensor([[1, 7, 7], [9, 5, 2]]), axis=1).numpy().tolist()
        [0, 2]
    """
    return argmax(-x, axis)


@_of_any
def logsumexp(x: Tensor, axis: Axes = -1) -> Tensor:
    """log Σ eˣ along some axes, without overflow.

    It is a smooth maximum. If every term is −∞, the result is −∞ and the gradient is 0.

    Args:
        x: A tensor.
        axis: An axis, a tuple of axes, or None for all of them.

    Returns:
        A tensor without those axes.

    Example:
        >>> round(float(nk.ops.logsumexp(nk.tensor([1000.0, 1000.0]))), 2)
        1000.69
    """
    top = stop_gradient(p.floating(x).max(axis, keepdims=True))
    top = where(abs(top) < math.inf, top, 0)
    total = exp(x - top).sum(axis)
    return where(total == 0, -math.inf, log(where(total == 0, 1, total)) + top.reshape(total.shape))


@_of_any
def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    """x − log Σ eˣ, the logarithm of softmax.

    It stays finite where a probability is so small that `log(softmax(x))` would be −∞.

    Args:
        x: A tensor of scores.
        axis: The axis of the classes.

    Returns:
        A tensor with the shape of `x`.

    Example:
        >>> nk.ops.log_softmax(nk.tensor([0.0, 1000.0])).numpy().tolist()
        [-1000.0, 0.0]
    """
    shifted = x - expand_dims(stop_gradient(x.max(axis)), axis)
    return shifted - expand_dims(log(exp(shifted).sum(axis)), axis)


@_of_any
def softmax(x: Tensor, axis: int = -1) -> Tensor:
    """eˣ / Σ eˣ, which turns scores into probabilities that add up to 1.

    Args:
        x: A tensor of scores. Large ones do not overflow.
        axis: The axis of the classes.

    Returns:
        A tensor with the shape of `x`.

    Example:
        >>> print(nk.ops.softmax(nk.tensor([1.0, 1.0, 2.0])).numpy().round(2))
        [0.21 0.21 0.58]
    """
    powers = exp(x - expand_dims(stop_gradient(x.max(axis)), axis))
    result = powers / powers.sum(axis, keepdims=True)
    if p.axis_of(x.ndim, axis) == x.ndim - 1:
        result.logits = x
    return result


def one_hot(indices: Tensor, count: Any) -> Tensor:
    """Turns each class number into a row that is true at that position only.

    Args:
        indices: A tensor of whole numbers. One outside 0 to `count - 1` gives a row that is all false.
        count: The number of classes.

    Returns:
        A tensor of bools with a new last axis of size `count`. In arithmetic they count as 0 and 1.

    Example:
        >>> nk.ops.one_hot(nk.tensor([2, 0]), 3).numpy().tolist()
        [[False, False, True], [True, False, False]]
    """
    sizes = p.shape_of(count)
    if len(sizes) != 1 or (isinstance(sizes[0], int) and not 0 <= sizes[0] < 2**31):
        raise ShapeError(f"one_hot needs the number of classes, not {count!r:.80}.")
    return p.as_tensor(indices)[..., None] == p.arange(sizes[0])


def full_like(x: Tensor, value: float) -> Tensor:
    """A tensor like another, filled with one number.

    Args:
        x: The tensor whose shape, dtype and device are taken.
        value: The number. It is converted to the dtype of `x`.

    Returns:
        A tensor with the shape of `x`.

    Example:
        >>> nk.ops.full_like(nk.tensor([1.0, 2.0]), 7).numpy().tolist()
        [7.0, 7.0]
    """
    x = p.as_tensor(x)
    filled = p.broadcast_to(p.cast(p.as_tensor(value, x.dtype), x.dtype), x.shape)
    return x.home.hold(np.full(cast(Any, x.shape), value, x.dtype)) if x.has_values else filled


def zeros_like(x: Tensor) -> Tensor:
    """A tensor like another, filled with zeros.

    Args:
        x: The tensor whose shape, dtype and device are taken.

    Returns:
        A tensor with the shape of `x`.

    Example:
        >>> nk.ops.zeros_like(nk.tensor([5.0, 6.0])).numpy().tolist()
        [0.0, 0.0]
    """
    return full_like(x, 0)


def ones_like(x: Tensor) -> Tensor:
    """A tensor like another, filled with ones.

    Args:
        x: The tensor whose shape, dtype and device are taken.

    Returns:
        A tensor with the shape of `x`.

    Example:
        >>> nk.ops.ones_like(nk.tensor([5.0, 6.0])).numpy().tolist()
        [1.0, 1.0]
    """
    return full_like(x, 1)


@_of_any
def reshape(x: Tensor, shape: Any) -> Tensor:
    """The same elements, in the same order, in another shape.

    Args:
        x: A tensor.
        shape: The new sizes. One of them may be -1, and is then worked out from the others.

    Returns:
        A tensor of that shape.

    Example:
        >>> nk.ops.reshape(nk.ops.zeros((4, 6)), (-1, 2, 3)).shape
        (4, 2, 3)
    """
    return x.reshape(shape)


@_of_any
def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """Puts the axes in another order.

    Args:
        x: A tensor.
        axes: The old axes, in their new order. None reverses them.

    Returns:
        A view of `x`.

    Example:
        >>> nk.ops.transpose(nk.ops.zeros((2, 3, 4)), (0, 2, 1)).shape
        (2, 4, 3)
    """
    return x.transpose(axes)


def broadcast_to(x: Any, shape: Sequence[Any]) -> Tensor:
    """Repeats a tensor to fill a larger shape, without copying it.

    Args:
        x: A tensor.
        shape: The new shape. It may add axes in front, and enlarge those of size 1.

    Returns:
        A view of `x` with that shape.

    Example:
        >>> nk.ops.broadcast_to(nk.tensor([1, 2]), (2, 2)).numpy().tolist()
        [[1, 2], [1, 2]]
    """
    return p.broadcast_to(p.as_tensor(x), shape)


@_of_any
def flip(x: Tensor, axis: Axes = None) -> Tensor:
    """Reverses the order of the elements along some axes.

    Args:
        x: A tensor.
        axis: An axis, a tuple of axes, or None for all of them.

    Returns:
        A view of `x`.

    Example:
        >>> nk.ops.flip(nk.tensor([[1, 2], [3, 4]]), axis=1).numpy().tolist()
        [[2, 1], [4, 3]]
    """
    for each in p.axes_of(x, axis):
        x = p.flip(p.as_tensor(x), each)
    return x


@_of_any
def expand_dims(x: Tensor, axis: int) -> Tensor:
    """Adds an axis of size 1.

    Args:
        x: A tensor.
        axis: The position of the new axis in the result.

    Returns:
        A view of `x` with one more axis.

    Example:
        >>> nk.ops.expand_dims(nk.ops.zeros((2, 3)), -1).shape
        (2, 3, 1)
    """
    axis = p.axis_of(x.ndim + 1, axis)
    return x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))


@_of_any
def squeeze(x: Tensor, axis: Axes = None) -> Tensor:
    """Removes axes of size 1.

    Args:
        x: A tensor.
        axis: An axis or a tuple of axes, each of size 1. None removes all that have that size.

    Returns:
        A view of `x` without those axes.

    Example:
        >>> nk.ops.squeeze(nk.ops.zeros((2, 1, 3))).shape
        (2, 3)
    """
    axes = [i for i in p.axes_of(x, axis) if axis is not None or x.shape[i] == 1]
    return x.reshape([dim for i, dim in enumerate(x.shape) if i not in axes])


def stack(pieces: Sequence[Any], axis: int = 0) -> Tensor:
    """Joins tensors along a new axis.

    Args:
        pieces: A list of tensors that have the same shape.
        axis: The position of the new axis in the result.

    Returns:
        A tensor with one more axis than each piece.

    Example:
        >>> nk.ops.stack([nk.tensor([1, 2]), nk.tensor([3, 4])], axis=1).numpy().tolist()
        [[1, 3], [2, 4]]
    """
    return concatenate([expand_dims(each, axis) for each in p.joinable(pieces)], axis)


@_of_any
def split(x: Tensor, sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Cuts a tensor into parts along an axis.

    Args:
        x: A tensor.
        sections: The number of equal parts, or a list of the positions to cut at.
        axis: The axis to cut. Inside a layer it must have a fixed size, which the rows, on axis 0, do not.

    Returns:
        A list of views of `x`.

    Example:
        >>> [part.shape for part in nk.ops.split(nk.ops.zeros((5, 6)), [2], axis=1)]
        [(5, 2), (5, 4)]
    """
    axis = p.axis_of(x.ndim, axis)
    size = p.fixed(x.shape[axis], "split")
    if isinstance(sections, int | np.integer):
        if not 1 <= sections <= builtins.max(size, 1) or size % sections:
            raise ShapeError(f"An axis of size {size} cannot be split into {sections} equal parts.")
        sections = [size // sections * i for i in range(1, sections)]
    cuts = [0, *p.shape_of(sections), size]
    return [x[(slice(None),) * axis + (slice(a, b),)] for a, b in itertools.pairwise(cuts)]


def pad(x: Tensor, widths: Any, *, constant_values: float = 0) -> Tensor:
    """Adds elements before and after each axis.

    Args:
        x: A tensor.
        widths: How many to add: one number for all sides, one (before, after) pair, or a pair for each axis.
            Inside a layer, give a pair for each axis, with (0, 0) for the rows.
        constant_values: The number that the new elements hold.

    Returns:
        A larger tensor with `x` inside it.

    Example:
        >>> nk.ops.pad(nk.tensor([[1, 2]]), [(0, 0), (2, 1)]).numpy().tolist()
        [[0, 0, 1, 2, 0]]
    """
    x = p.as_tensor(x)
    try:
        pairs = np.broadcast_to(np.array(widths, object), (x.ndim, 2))
    except ValueError:
        pairs = np.array([[-1]])
    if not all(isinstance(each, Size) or (isinstance(each, int | np.integer) and each >= 0) for each in pairs.flat):
        raise ShapeError(f"pad needs a pair of widths, 0 or more, for each axis of {x.shape}, but got {widths!r:.80}.")
    fill = p.cast(p.as_tensor(constant_values, x.dtype), x.dtype)
    for axis, pair in enumerate(map(p.shape_of, pairs)):
        rely_on(*pair)
        before, after = (p.broadcast_to(fill, p.replaced(x.shape, axis, each)) for each in pair)
        x = concatenate([before, x, after], axis)
    return x
