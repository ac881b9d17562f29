"""Makes the graph's primitives: checks their operands, infers their shapes, and folds the trivial cases."""

import functools
import itertools
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from netkiln.errors import OptionError, ShapeError
from netkiln.graph.elementwise import TABLE
from netkiln.graph.formulas import Formula
from netkiln.graph.sizes import Dim, Shape, Size, product, quotient, symbols
from netkiln.graph.tensor import FLOATS, Axes, Tensor
from netkiln.graph.tracing import rely_on

DTYPES = ("bool", "int32", *FLOATS)  # in order of promotion
ELEMENTWISE = frozenset(TABLE)
BATCHED = frozenset({"batched_matmul", "batched_outer_sum"})
PRODUCTS = BATCHED | {"matmul", "outer_sum"}
_AT_LEAST = {"floats": "float32", "numbers": "int32"}


class Slot(NamedTuple):
    """Where a tensor lies: a flat array that is bound by name when a program runs, and an offset into it."""

    array: str
    offset: Dim
    strides: Shape | None = None  # if it is not dense


def stored(array: str, shape: Iterable[Dim], dtype: str, offset: Dim = 0, strides: Shape | None = None) -> Tensor:
    return Tensor.make("stored", (), shape, dtype, Slot(array, offset, strides))


def constant(value: Any, dtype: str, shape: Iterable[Dim] = ()) -> Tensor:
    with np.errstate(over="ignore"):
        return Tensor.make("constant", (), shape, dtype, np.asarray(value).astype(dtype).item())


def arange(count: Dim, start: Dim = 0) -> Tensor:
    return Tensor.make("arange", (), (count,), "int32", start)


def dtype_name(dtype: Any) -> str:
    """The graph's type for a NumPy one. Every integer type becomes int32."""
    try:
        given = np.dtype(dtype)
        return {"b": "bool", "i": "int32", "u": "int32", "f": FLOATS[given.itemsize >= 8]}[given.kind]
    except (TypeError, ValueError, KeyError, SyntaxError):
        raise OptionError(f"A tensor holds {', '.join(DTYPES)}, but not {dtype}.") from None


def as_array(value: Any) -> np.ndarray[Any, Any]:
    """A copy of `value` with one of the graph's types."""
    try:
        given = np.asarray(value)
    except ValueError:
        raise ShapeError("The rows differ in length, so they do not make a tensor.") from None
    array = np.array(given, dtype_name(given.dtype), order="C")
    if array.dtype == "int32" and not np.array_equal(array, given):
        raise OptionError("A tensor's whole numbers have 32 bits, and these do not fit. Convert them to floats.")
    return array


def as_tensor(value: Any, beside: str = "bool") -> Tensor:
    """`value` as a tensor. Numbers and arrays take the type `beside` them if it can hold their kind."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, Size):
        return cast(reshape(arange(1, value), ()), _widest("int32", beside))
    if isinstance(value, Formula):
        return elementwise(value.op, *(as_tensor(each, beside) for each in value.operands))
    array = as_array(float(value) if beside in FLOATS and isinstance(value, int) else value)
    own = "float32" if array.dtype.kind == "f" and (beside in FLOATS or type(value) is float) else array.dtype.name
    dtype = _widest(own, beside)
    if array.ndim == 0:
        return constant(array, dtype)
    return Tensor.make("array", (), array.shape, dtype, array.astype(dtype))


def _widest(*dtypes: str) -> str:
    return max(dtypes, key=DTYPES.index)


def promoted(values: Sequence[Any], at_least: str = "bool") -> list[Tensor]:
    """The values as tensors of one type."""
    given = [each.dtype for each in values if isinstance(each, Tensor)]
    beside = _widest(at_least, *given) if given else "bool"
    tensors = [as_tensor(each, beside) for each in values]
    dtype = _widest(at_least, *[each.dtype for each in tensors])
    return [each if each.dtype == dtype else cast(each, dtype) for each in tensors]


def floating(x: Any) -> Tensor:
    return promoted([x], "float32")[0]


def cast(x: Tensor, dtype: Any) -> Tensor:
    dtype = dtype_name(dtype)
    if x.op == "constant":
        return constant(x.setting, dtype, x.shape)
    if x.dtype == dtype:
        return x
    return x != 0 if dtype == "bool" else Tensor.make("cast", [x], x.shape, dtype)


def elementwise(op: str, *values: Any) -> Tensor:
    kind = TABLE[op].kind
    if op == "where":
        operands = [cast(as_tensor(values[0]), "bool"), *promoted(values[1:])]
    elif kind == "logic":
        operands = [cast(as_tensor(each), "bool") for each in values]
    else:
        operands = promoted(values, _AT_LEAST.get(kind, "bool"))
    shape = common_shape(*(each.shape for each in operands))
    operands = [_spread(each, shape) for each in operands]
    if op == "multiply":
        for one, other in itertools.permutations(operands):
            if one.op == "constant" and one.setting == 1:
                return other.copy()
    return Tensor.make(op, operands, shape, "bool" if kind == "test" else operands[-1].dtype)


def bitwise(op: str, a: Any, b: Any) -> Tensor:
    """`op` is "and" or "or": of the bits of whole numbers, and otherwise of truth."""
    a, b = promoted([a, b])
    return elementwise(f"{'bitwise' if a.dtype == 'int32' else 'logical'}_{op}", a, b)


def common_shape(*shapes: Shape) -> Shape:
    if len(differing := set(shapes) - {()}) == 1:
        return differing.pop()
    result: list[Dim] = []
    for dims in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        sizes = set(dims) - {1}
        if len(sizes) > 1:
            raise ShapeError(f"The shapes {' and '.join(map(str, shapes))} cannot be broadcast together.")
        result.append(sizes.pop() if sizes else 1)
    return tuple(result[::-1])


def fixed(dim: Dim, purpose: str) -> int:
    if isinstance(dim, Size):
        raise ShapeError(f"{purpose} needs an axis of fixed size, but this one ({dim}) is known only at run time.")
    return dim


def axis_of(ndim: int, axis: int) -> int:
    if not isinstance(axis, numbers.Integral) or not -ndim <= axis < ndim:
        raise ShapeError(f"There is no axis {axis!r} in a tensor with {ndim} axes.")
    return int(axis) % ndim


def axes_of(x: Tensor, axis: Axes) -> tuple[int, ...]:
    given = range(x.ndim) if axis is None else listed(axis)
    return tuple(sorted({axis_of(x.ndim, each) for each in given}))


def listed(values: Any) -> Sequence[Any]:
    """Sizes or axes as NumPy takes them: one, or a sequence or an array of them."""
    values = values.tolist() if isinstance(values, np.ndarray) else values
    return values if isinstance(values, Sequence) and not isinstance(values, str) else [values]


def shape_of(dims: Any) -> Shape:
    given = listed(dims)
    if not all(isinstance(dim, int | Size | np.integer) for dim in given):
        raise ShapeError(f"A shape is made of whole numbers, unlike {dims!r:.80}.")
    return tuple(dim if isinstance(dim, Size) else int(dim) for dim in given)


def replaced(shape: Shape, axis: int, *dims: Dim) -> Shape:
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def _view(op: str, x: Tensor, shape: Shape, setting: Any = None) -> Tensor:
    if x.op == "constant":
        return constant(x.setting, x.dtype, shape)
    return Tensor.make(op, [x], shape, x.dtype, setting)


def reshape(x: Tensor, shape: Any) -> Tensor:
    wanted = dims = shape_of(shape)
    if dims.count(-1) == 1:
        rest = quotient(x.size, product(dim for dim in dims if dim != -1))
        dims = dims if rest is None else replaced(dims, dims.index(-1), rest)
    if product(dims) != x.size or any(isinstance(dim, int) and dim < 0 for dim in dims):
        raise ShapeError(f"A tensor of shape {x.shape} cannot take the shape {wanted}.")
    source = x.inputs[0] if x.op == "reshape" else x
    return source if source.shape == dims else _view("reshape", source, dims)


def broadcast_to(x: Tensor, shape: Any) -> Tensor:
    shape = shape_of(shape)
    if common_shape(x.shape, shape) != shape or any(isinstance(dim, int) and dim < 0 for dim in shape):
        raise ShapeError(f"A tensor of shape {x.shape} cannot be broadcast to {shape}.")
    return _spread(x, shape)


def _spread(x: Tensor, shape: Shape) -> Tensor:
    if x.shape == shape:
        return x
    if x.op != "constant":
        x = reshape(x, (1,) * (len(shape) - x.ndim) + x.shape)
    return x if x.shape == shape else _view("broadcast", x, shape)


def transpose(x: Tensor, order: Iterable[int]) -> Tensor:
    order = tuple(axis_of(x.ndim, axis) for axis in order)
    if sorted(order) != list(range(x.ndim)):
        raise ShapeError(f"{order} is not an order of the {x.ndim} axes of a tensor of shape {x.shape}.")
    if x.op == "transpose":
        return transpose(x.inputs[0], [x.setting[axis] for axis in order])
    return x if order == tuple(range(x.ndim)) else _view("transpose", x, tuple(x.shape[a] for a in order), order)


def narrow(x: Tensor, axis: int, start: Dim, count: Dim, step: int = 1) -> Tensor:
    """`count` elements, `step` apart, from `start` along one axis. The caller keeps them within bounds."""
    return x if count == x.shape[axis] else _view("slice", x, replaced(x.shape, axis, count), (axis, start, step))


def flip(x: Tensor, axis: int) -> Tensor:
    return _view("flip", x, x.shape, axis_of(x.ndim, axis))


def joinable(pieces: Any) -> list[Tensor]:
    if not isinstance(pieces, Sequence | np.ndarray | Tensor) or getattr(pieces, "ndim", 1) == 0 or len(pieces) == 0:
        raise ShapeError(f"A list of one or more tensors is needed to join, not {pieces!r:.80}.")
    return promoted(list(pieces))


def concatenate(pieces: Sequence[Any], axis: int = 0) -> Tensor:
    """Joins tensors along an axis that they already have.

    Args:
        pieces: A list of tensors whose shapes differ only along `axis`.
        axis: The axis to join along. Inside a layer, 0 is the rows and -1 is the features.

    Returns:
        A tensor with as many axes as each piece.

    Example:
        >>> nk.ops.concatenate([nk.ops.zeros((5, 2)), nk.ops.ones((5, 3))], axis=-1).shape
        (5, 5)
    """
    tensors = joinable(pieces)
    first = tensors[0]
    axis = axis_of(first.ndim, axis)
    if any(each.ndim != first.ndim or replaced(each.shape, axis) != replaced(first.shape, axis) for each in tensors):
        shapes = " and ".join(str(each.shape) for each in tensors)
        raise ShapeError(f"The shapes {shapes} differ off axis {axis}, so they cannot be joined along it.")
    tensors = [each for each in tensors if each.shape[axis] != 0] or [first]
    if len(tensors) == 1:
        return tensors[0].copy()
    shape = replaced(first.shape, axis, sum(each.shape[axis] for each in tensors))
    return Tensor.make("concatenate", tensors, shape, first.dtype, axis)


def reduce(op: str, x: Tensor, axis: Axes, keepdims: bool = False) -> Tensor:
    axes = axes_of(x, axis)
    x = promoted([x], "int32")[0]
    kept = [dim for i, dim in enumerate(x.shape) if i not in axes]
    is_long = isinstance(x.size, Size) or x.size > 4096
    if op != "sum" and any(x.shape[i] == 0 for i in axes):
        raise ShapeError(f"A tensor of shape {x.shape} is empty along the axis, so it has no {op}.")
    if op != "sum":
        rely_on(*(x.shape[i] - 1 for i in axes))
    if all(x.shape[i] == 1 for i in axes):
        result = reshape(x, kept).copy()
    elif axes[0] == 0 and is_long and any(x.shape[i] != 1 for i in axes[1:]):
        # Within each row first: that part runs in parallel, and two short sums round less than a long one.
        result = reduce(op, reduce(op, x, axes[1:]), 0)
    else:
        result = Tensor.make(op, [x], kept, x.dtype, axes)
    return reshape(result, [1 if i in axes else dim for i, dim in enumerate(x.shape)]) if keepdims else result


def matmul(a: Any, b: Any) -> Tensor:
    """The matrix product, which `a @ b` also gives.

    As in NumPy, either side may be a vector, or a stack of matrices whose leading axes broadcast.

    Args:
        a: A tensor of shape (..., m, k).
        b: A tensor of shape (..., k, n).

    Returns:
        A tensor of floats, of shape (..., m, n).

    Example:
        >>> nk.ops.matmul(nk.ops.ones((10, 2, 3)), nk.ops.ones((3, 4))).shape
        (10, 2, 4)
    """
    a, b = promoted([a, b], "float32")
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ShapeError(
            f"The shapes {a.shape} and {b.shape} cannot be multiplied as matrices: the inner sizes differ."
        )
    if b.ndim == 1:
        return reshape(matmul(a, b[:, None]), a.shape[:-1])
    if a.ndim == 1:
        return matmul(a[None], b)[..., 0, :]
    if b.ndim > 2:
        return _stacks_multiplied(a, b)
    return Tensor.make("matmul", [a, b], (*a.shape[:-1], b.shape[1]), a.dtype)


def _stacks_multiplied(a: Tensor, b: Tensor) -> Tensor:
    """All of `a` that meets one matrix of `b` becomes one matrix, so that no gradient of `b` is kept for each part.

    A batch's rows go to the front, where a thread can take some of them through a chain of kernels.
    """
    stack = common_shape(a.shape[:-2], b.shape[:-2])
    if "rows" in symbols(*b.shape[:-2]) - symbols(*a.shape):
        return transposed(matmul(transposed(b), transposed(a)))
    a, sizes = broadcast_to(a, (*stack, *a.shape[-2:])), (1,) * (len(stack) + 2 - b.ndim) + b.shape[:-2]
    shared = [axis for axis, dim in enumerate(sizes) if dim != 1]
    own = sorted(set(range(a.ndim - 1)) - set(shared), key=lambda axis: ("rows" not in symbols(a.shape[axis]), axis))
    leads = "rows" in symbols(a.shape[own[0]]) - symbols(*b.shape)
    before = 0 if leads else sum(axis < own[0] for axis in shared)
    order = [*shared[:before], *own, *shared[before:], a.ndim - 1]
    a, b = transpose(a, order), reshape(b, (*(sizes[axis] for axis in shared), *b.shape[-2:]))
    result = batched_matmul(a, b, len(shared) - before) if shared else matmul(a, b)
    return transpose(result, [order.index(axis) for axis in range(a.ndim)])


def transposed(x: Tensor) -> Tensor:
    """Each matrix of a stack."""
    return transpose(x, [*range(x.ndim - 2), -1, -2])


def batched_matmul(a: Tensor, b: Tensor, after: int) -> Tensor:
    """(P..., M..., Q..., k) and (P..., Q..., k, n) to (P..., M..., Q..., n), where Q has `after` axes.

    There is one product for each position of P and Q, and the axes M together count the rows of its left matrix.
    """
    return Tensor.make("batched_matmul", [a, b], (*a.shape[:-1], b.shape[-1]), a.dtype, after)


def batched_outer_sum(a: Tensor, b: Tensor, before: int, after: int) -> Tensor:
    """(P..., M..., Q..., k) and (P..., M..., Q..., n) to (P..., Q..., k, n): an `outer_sum` over M for each P and Q."""
    shape = (*a.shape[:before], *a.shape[-1 - after :], b.shape[-1])
    return Tensor.make("batched_outer_sum", [a, b], shape, a.dtype, after)


def matrix_rows(core: Tensor) -> range:
    """The axes M of a batched product's first input."""
    stack = core.inputs[1] if core.op == "batched_matmul" else core
    return range(stack.ndim - 2 - core.setting, core.inputs[0].ndim - 1 - core.setting)


def stacked_matrices(x: Any, rows: range) -> Any:
    """(P..., M..., Q..., k) as (P..., Q..., m, k). `x` is a tensor or a NumPy array."""
    x = x.reshape((*x.shape[: rows.start], product(x.shape[rows.start : rows.stop]), *x.shape[rows.stop :]))
    return x.transpose((*range(rows.start), *range(rows.start + 1, x.ndim - 1), rows.start, x.ndim - 1))


def unstacked_matrices(x: Any, before: int, shape: Shape) -> Any:
    """The reverse of `stacked_matrices`, where P has `before` axes."""
    return x.transpose((*range(before), x.ndim - 2, *range(before, x.ndim - 2), x.ndim - 1)).reshape(shape)


def outer_sum(a: Tensor, b: Tensor) -> Tensor:
    """(..., k) and (..., n) to (k, n): the sum of all outer products, which is a weight's gradient."""
    return Tensor.make("outer_sum", [a, b], (a.shape[-1], b.shape[-1]), a.dtype)


def gather(indices: Tensor, table: Tensor) -> Tensor:
    """`table[indices]`. Indices are checked where they enter; a kernel clamps them, so that it stays in bounds."""
    return Tensor.make("gather", [indices, table], indices.shape + table.shape[1:], table.dtype)


def scatter(indices: Tensor, values: Tensor, count: Dim) -> Tensor:
    """A table of `count` zero entries, with each of `values` added to the entry at its index."""
    return Tensor.make("scatter", [indices, values], (count, *values.shape[indices.ndim :]), values.dtype)


def total(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(Tensor.__add__, terms)
