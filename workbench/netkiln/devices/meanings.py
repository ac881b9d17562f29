"""What each primitive means, in NumPy. Every compiled kernel is tested against this."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.devices import sliding
from netkiln.graph.random import BITS

Values = NDArray[Any]


def _mix(bits: Values) -> Values:
    """MurmurHash3's finaliser."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def _hash(key: Values, counter: Values) -> Values:
    return _mix(key.astype(np.uint32) ^ _mix(counter.astype(np.uint32) + np.uint32(0x9E3779B9))).astype(np.int32)


def _scatter(indices: Values, values: Values, shape: tuple[int, ...]) -> Values:
    table = np.zeros(shape, values.dtype)
    np.add.at(table, np.clip(indices, 0, shape[0] - 1), values)
    return table


def _slice(x: Values, count: int, axis: int, start: int, step: int) -> Values:
    return x[(slice(None),) * axis + (slice(start, start + count * step, step),)]


def _matrix(values: Values) -> Values:
    return values.reshape(math.prod(values.shape[:-1]), values.shape[-1])


_SAME_NAME = (
    "add subtract multiply divide negative power maximum minimum abs sqrt exp expm1 log log1p tanh sin cos floor "
    "less less_equal equal not_equal logical_and logical_or where"
)

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split(" ")},
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.where(x < 0, 0, x),
    "erf": np.vectorize(math.erf, otypes=[float]),
    "hash": _hash,
    "top_bits": lambda x: x.astype(np.uint32) >> (32 - BITS),
    "cast": lambda x: x,
    "stop_gradient": lambda x: x,
}

# Each takes the result's shape, the node's setting with its sizes worked out, and the inputs.
SHAPED: dict[str, Callable[..., Any]] = {
    "constant": lambda shape, value: np.broadcast_to(value, shape),
    "array": lambda shape, values: values,
    "arange": lambda shape, start: np.arange(start, start + shape[0]),
    "reshape": lambda shape, _, x: x.reshape(shape),
    "transpose": lambda shape, order, x: x.transpose(order),
    "broadcast": lambda shape, _, x: np.broadcast_to(x, shape),
    "slice": lambda shape, cut, x: _slice(x, shape[cut[0]], *cut),
    "flip": lambda shape, axis, x: np.flip(x, axis),
    "concatenate": lambda shape, axis, *pieces: np.concatenate(pieces, axis),
    "sum": lambda shape, axes, x: x.sum(axes),
    "max": lambda shape, axes, x: x.max(axes),
    "min": lambda shape, axes, x: x.min(axes),
    "matmul": lambda shape, _, a, b: (_matrix(a) @ b).reshape(shape),
    "outer_sum": lambda shape, _, a, b: _matrix(a).T @ _matrix(b),
    "gather": lambda shape, _, indices, table: np.take(table, indices, axis=0, mode="clip"),
    "scatter": lambda shape, _, indices, values: _scatter(indices, values, shape),
    **sliding.MEANINGS,
}
