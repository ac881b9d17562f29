"""Subscripts, `x[...]`, in terms of the primitives."""

import math
import numbers
from collections import defaultdict
from typing import Any

import numpy as np

from netkiln.errors import ShapeError
from netkiln.graph import primitives as p
from netkiln.graph.sizes import Dim, Size, evaluate
from netkiln.graph.tensor import FLOATS, Tensor
from netkiln.graph.tracing import rely_on


class SubscriptError(ShapeError, IndexError):
    """A subscript is out of range, or is not of a kind that tensors take."""


def subscript(x: Tensor, key: Any) -> Tensor:
    """NumPy's basic indexing, and one array of whole numbers among slices."""
    keys = list(key) if isinstance(key, tuple) else [key]
    gaps = [i for i, each in enumerate(keys) if each is Ellipsis]
    spare = x.ndim - sum(each is not None for each in keys) + len(gaps)
    if spare < 0 or len(gaps) > 1:
        raise SubscriptError(f"There are too many subscripts for a tensor of shape {x.shape}.")
    if gaps:
        keys[gaps[0] : gaps[0] + 1] = [slice(None)] * spare
    picks = [each for each in keys if each is not None and not isinstance(each, slice)]
    if len(picks) > 1 and not all(isinstance(each, numbers.Integral | Size) for each in picks):
        raise SubscriptError("An array of indices can stand only beside slices. Index one axis at a time.")
    axis = 0
    for each in keys:
        before = x.ndim
        if each is None:
            x = p.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))
        elif isinstance(each, slice):
            x = _sliced(x, axis, each)
        elif isinstance(each, numbers.Integral | Size) and not isinstance(each, bool):
            x = p.reshape(p.narrow(x, axis, _position(_whole(each), x.shape[axis]), 1), p.replaced(x.shape, axis))
        else:
            x = take(x, each, axis)
        axis += x.ndim - before + (each is not None)
    return x


def take(x: Tensor, indices: Any, axis: int = 0) -> Tensor:
    """Picks entries along an axis by their positions.

    An entry that is picked several times gets the sum of those gradients. An index out of range is an error, unless a
    model computes it while it runs: then it gives NaN, or the lowest int32.

    Args:
        x: A tensor.
        indices: Whole numbers, in a list, an array or a tensor of any shape. A negative one counts from the end.
        axis: The axis to pick from.

    Returns:
        A tensor that has the axes of `indices` in place of that axis.

    Example:
        >>> nk.ops.take(nk.tensor([10, 20, 30]), [0, 0, -1]).numpy().tolist()
        [10, 10, 30]
    """
    x = p.as_tensor(x)
    axis = p.axis_of(x.ndim, axis)
    count, indices = x.shape[axis], p.as_tensor(indices)
    if indices.dtype != "int32":
        raise SubscriptError(f"Indices are whole numbers, but these are {indices.dtype}. To mask, use nk.ops.where.")
    known = indices.numpy() if indices.has_values else indices.setting if indices.op in ("array", "constant") else None
    for extreme in (np.min(known), np.max(known)) if known is not None and np.size(known) else ():
        _position(int(extreme), count)
    if known is not None and isinstance(count, int):
        indices = p.broadcast_to(p.as_tensor(np.where(known < 0, known + count, known)), indices.shape)
    else:
        rely_on(count - 1)
        indices = p.elementwise("where", indices < 0, indices + count, indices)
    taken = p.gather(indices, p.transpose(x, [axis, *(i for i in range(x.ndim) if i != axis)]))
    if known is None:
        within = ((indices >= 0) & (indices < count)).reshape(*indices.shape, *(1,) * (x.ndim - 1))
        missing = math.nan if x.dtype in FLOATS else -(2**31) if x.dtype == "int32" else False
        taken = p.elementwise("where", within, taken, missing)
    new, old = list(range(indices.ndim)), list(range(indices.ndim, taken.ndim))
    return p.transpose(taken, old[:axis] + new + old[axis:])


def _whole(index: Any) -> Dim:
    if not isinstance(index, numbers.Integral | Size) and not (isinstance(index, Tensor | np.ndarray) and _one(index)):
        raise SubscriptError(f"A slice is made of whole numbers, unlike {index!r:.80}.")
    return index if isinstance(index, Size) else int(index)


def _one(index: Any) -> bool:
    return index.ndim == 0 and np.dtype(index.dtype).kind in "iu"


def _from_start(index: Dim, count: Dim) -> Dim:
    """An index such as `-(time // 2)` counts from the end if it is negative for long sequences."""
    if evaluate(index, defaultdict(lambda: 2**30)) >= 0:
        return index
    rely_on(-index - 1)
    return count + index


def _position(index: Dim, count: Dim) -> Dim:
    position = _from_start(index, count)
    spare = position, count - position - 1
    if any(isinstance(each, int) and each < 0 for each in spare):
        raise SubscriptError(f"Index {index} is out of range for an axis of size {count}.")
    rely_on(*spare)
    return position


def _sliced(x: Tensor, axis: int, key: slice) -> Tensor:
    size = x.shape[axis]
    start, stop, step = (None if each is None else _whole(each) for each in (key.start, key.stop, key.step))
    if step == 0 or isinstance(step, Size):
        raise SubscriptError(f"A slice's step is a fixed whole number other than 0, not {step}.")
    if isinstance(size, int) and not isinstance(start, Size) and not isinstance(stop, Size):
        picked = range(size)[start:stop:step]
        rising = picked if picked.step > 0 else picked[::-1]
        part = p.narrow(x, axis, rising.start if rising else 0, len(rising), rising.step if len(rising) > 1 else 1)
        return part if picked.step > 0 else p.flip(part, axis)
    if step and step < 0:
        start, stop = (None if each is None else -1 - each for each in (start, stop))
        return _sliced(p.flip(x, axis), axis, slice(start, stop, -step))
    # NumPy would shorten a slice that does not fit. Shapes here are formulas, so such a length is refused instead.
    first, end = 0 if start is None else _from_start(start, size), size if stop is None else _from_start(stop, size)
    step, span = step or 1, end - first
    spare = first, size - end, span - (step > 1)
    if any(isinstance(each, int) and each < 0 for each in spare):
        raise SubscriptError(f"The slice {start}:{stop} never fits an axis of size {size}.")
    rely_on(*spare)
    return p.narrow(x, axis, first, (span + (step - 1)) // step, step)
