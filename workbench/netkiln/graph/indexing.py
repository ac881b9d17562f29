"""Subscripts, `x[...]`, in terms of the primitives."""

import numbers
from typing import Any

import numpy as np

from netkiln.errors import ShapeError
from netkiln.graph import primitives as p
from netkiln.graph.sizes import Dim, Size
from netkiln.graph.tensor import Tensor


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
    if len(picks) > 1 and not all(isinstance(each, numbers.Integral) for each in picks):
        raise SubscriptError("An array of indices can stand only beside slices. Index one axis at a time.")
    axis = 0
    for each in keys:
        before = x.ndim
        if each is None:
            x = p.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))
        elif isinstance(each, slice):
            x = _sliced(x, axis, each)
        elif isinstance(each, numbers.Integral) and not isinstance(each, bool):
            x = p.reshape(p.narrow(x, axis, _position(int(each), x.shape[axis]), 1), p.replaced(x.shape, axis))
        else:
            x = take(x, each, axis)
        axis += x.ndim - before + (each is not None)
    return x


def take(x: Tensor, indices: Any, axis: int = 0) -> Tensor:
    """The entries of `x` at `indices` along an axis."""
    axis = p.axis_of(x.ndim, axis)
    if isinstance(indices, Tensor) and indices.has_values:
        indices = indices.numpy()  # to check them
    if not isinstance(indices, Tensor) and np.asarray(indices).dtype.kind in "iu":
        count = p.fixed(x.shape[axis], "Indexing with an array")
        indices = np.asarray(indices, np.int64)
        for extreme in (indices.min(), indices.max()) if indices.size else ():
            _position(int(extreme), count)
        indices = np.where(indices < 0, indices + count, indices)
    indices = p.as_tensor(indices)
    if indices.dtype != "int32":
        raise SubscriptError(f"Indices are whole numbers, but these are {indices.dtype}. To mask, use nk.ops.where.")
    others = [i for i in range(x.ndim) if i != axis]
    taken = p.gather(indices, p.transpose(x, [axis, *others]))
    new = list(range(indices.ndim))
    old = list(range(indices.ndim, taken.ndim))
    return p.transpose(taken, old[:axis] + new + old[axis:])


def _position(index: int, count: Dim) -> Dim:
    # An axis of run-time size is never empty, and that is all that is known of it.
    known = 1 if isinstance(count, Size) else count
    if not -known <= index < known:
        raise SubscriptError(f"Index {index} is out of range for an axis of size {count}.")
    return count + index if index < 0 else index


def _sliced(x: Tensor, axis: int, key: slice) -> Tensor:
    size = x.shape[axis]
    if isinstance(size, Size):
        if key == slice(None, None, -1):
            return p.flip(x, axis)
        if key.step not in (None, 1) or key.start not in (None, 0, 1, -1) or key.stop not in (None, 1, -1):
            raise SubscriptError(f"An axis of run-time size ({size}) can only be flipped, or cut one from its ends.")
        start, stop = ({-1: size - 1, None: end}.get(at, at) for at, end in ((key.start, 0), (key.stop, size)))
        return p.narrow(x, axis, start, stop - start)
    picked = range(size)[key]
    rising = picked if picked.step > 0 else picked[::-1]
    part = p.narrow(x, axis, rising.start if rising else 0, len(rising), rising.step if len(rising) > 1 else 1)
    return part if picked.step > 0 else p.flip(part, axis)
