"""What convolution and pooling mean, in NumPy: a loop over the positions in the window."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]
Sizes = tuple[int, ...]


def _padded(x: Values, window: Any, value: float = 0) -> Values:
    return np.pad(x, [(0, 0), *zip(window.before, window.after, strict=True), (0, 0)], constant_values=value)


def _unpadded(padded: Values, window: Any, shape: Sizes) -> Values:
    return padded[:, window.before[0] :, window.before[1] :][:, : shape[1], : shape[2]]


def _taps(padded: Values, window: Any, output: Sizes) -> Iterator[tuple[tuple[int, ...], Values]]:
    """Each position in the window, with a view of what lies under it at every place of the output."""
    for i, j in np.ndindex(window.size):
        under = padded[:, i * window.dilation[0] :: window.stride[0], j * window.dilation[1] :: window.stride[1]]
        yield (i, j), under[:, : output[1], : output[2]]


def _by_group(values: Values, groups: int) -> Values:
    """(..., groups × n) as (groups, everything else, n)."""
    return values.reshape(-1, groups, values.shape[-1] // groups).transpose(1, 0, 2)


def _conv(shape: Sizes, window: Any, x: Values, kernel: Values) -> Values:
    taps, groups = _taps(_padded(x, window), window, shape), window.groups
    total: Any = sum(_by_group(under, groups) @ _by_group(kernel[at], groups) for at, under in taps)
    return total.transpose(1, 0, 2).reshape(shape)


def _conv_input(shape: Sizes, window: Any, gradient: Values, filters_first: Values) -> Values:
    padded, groups = _padded(np.zeros(shape, gradient.dtype), window), window.groups
    for (i, j), under in _taps(padded, window, gradient.shape):
        kernel = filters_first[:, i, j].reshape(groups, -1, shape[3] // groups)
        under += (_by_group(gradient, groups) @ kernel).transpose(1, 0, 2).reshape(under.shape)
    return _unpadded(padded, window, shape)


def _conv_kernel(shape: Sizes, window: Any, x: Values, gradient: Values) -> Values:
    parts, groups = np.zeros(shape, x.dtype), window.groups  # only the sum of the parts is defined
    for at, under in _taps(_padded(x, window), window, gradient.shape):
        products = _by_group(under, groups).transpose(0, 2, 1) @ _by_group(gradient, groups)
        parts[0][at] = products.transpose(1, 0, 2).reshape(shape[3:])
    return parts


def _windows(shape: Sizes, window: Any, x: Values, padding: float) -> Values:
    return np.stack([under for _, under in _taps(_padded(x, window, padding), window, shape)])


def _pool_winner(shape: Sizes, window: Any, x: Values) -> Values:
    values, real = _windows(shape, window, x, -np.inf), _windows(shape, window, np.ones_like(x), 0) > 0
    return np.argmax(real & ((values == values.max(0)) | np.isnan(values)), axis=0)


def _unpool(shape: Sizes, window: Any, gradient: Values, winners: Values | None = None) -> Values:
    padded = _padded(np.zeros(shape, gradient.dtype), window)
    for position, (_, under) in enumerate(_taps(padded, window, gradient.shape)):
        under += gradient if winners is None else np.where(winners == position, gradient, 0)
    return _unpadded(padded, window, shape)


MEANINGS: dict[str, Callable[..., Values]] = {
    "conv": _conv,
    "conv_input": _conv_input,
    "conv_kernel": _conv_kernel,
    "sum_pool": lambda shape, window, x: _windows(shape, window, x, 0).sum(0),
    "max_pool": lambda shape, window, x: _windows(shape, window, x, -np.inf).max(0),
    "pool_winner": _pool_winner,
    "sum_unpool": _unpool,
    "max_unpool": _unpool,
}
