"""`nk.ops`: functions over tensors, with NumPy's names. Inside a layer they are traced; outside they run at once."""

import math
import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from netkiln.data.numeric.stored import ArrayFile
from netkiln.devices import choose
from netkiln.errors import OptionError, ShapeError, StateError
from netkiln.graph import Tensor
from netkiln.graph import ops as _maths
from netkiln.graph import primitives as p
from netkiln.graph.formulas import Unknown
from netkiln.graph.grad import grad as grad
from netkiln.graph.ops import *  # noqa: F403
from netkiln.graph.sizes import Size, symbols
from netkiln.graph.tensor import TRACED
from netkiln.graph.tracing import author, rely_on
from netkiln.options import Option
from netkiln.tensors import tensor

__all__ = [
    *_maths.__all__,
    *("arange", "eye", "full", "grad", "linspace", "load", "normal", "ones", "save", "shuffle", "uniform", "zeros"),
]

_Shape = int | Sequence[int]


def _dims(shape: _Shape) -> Any:
    size = Option("shape", "integer", minimum=0, maximum=2**40)
    return tuple(dim if isinstance(dim, Size) else size.check(dim, "A tensor") for dim in p.listed(shape))


def _fitting(shape: Any) -> Any:
    """The shape of an array that NumPy is about to make."""
    dims = tuple(map(operator.index, _dims(shape)))
    choose("numpy").require(4 * math.prod(filter(None, dims)), f"A tensor of shape {dims}", "Make it smaller.")
    return dims


def _numbers(**given: Any) -> list[Any]:
    return [x if isinstance(x, Unknown) else Option(name, "number").check(x, "A tensor") for name, x in given.items()]


def _random(seed: int | None) -> np.random.Generator:
    """NumPy draws the numbers, so a seed gives the same ones on every device."""
    if seed is None and (name := author()):
        raise StateError(
            f"Random numbers from nk.ops would be drawn once in {name}, and be others after loading. For fresh ones at "
            "each step use context.uniform(x) or context.normal(x). For fixed ones give a seed, or declare "
            'self.weight(shape, "random_normal", trainable=False).'
        )
    return np.random.default_rng(Option("seed", "integer", optional=True, minimum=0).check(seed, "A random tensor"))


def full(shape: _Shape, value: float, *, device: str = "auto", dtype: Any = "float32") -> Tensor:
    """A new tensor, filled with one number.

    Args:
        shape: A size, or a tuple of sizes. Inside a layer, they may come from `x.shape`.
        value: The number.
        device: The device that holds it, such as `"cpu"`. Inside a layer it moves to the model's.
        dtype: `"float32"`, `"float64"`, `"int32"` or `"bool"`.

    Returns:
        A tensor of that shape.

    Example:
        >>> nk.ops.full((1, 2), 0.5).numpy().tolist()
        [[0.5, 0.5]]
    """
    filled = p.broadcast_to(p.as_tensor(value, p.dtype_name(dtype) if dtype else "bool"), _dims(shape))
    if filled.home == TRACED:
        return p.cast(filled, dtype or filled.dtype)
    return tensor(np.broadcast_to(value, _fitting(shape)), device=device, dtype=dtype)


def zeros(shape: _Shape, *, device: str = "auto", dtype: Any = "float32") -> Tensor:
    """A new tensor, filled with zeros.

    Args:
        shape: A size, or a tuple of sizes. Inside a layer, they may come from `x.shape`.
        device: The device that holds it, such as `"cpu"`. Inside a layer it moves to the model's.
        dtype: `"float32"`, `"float64"`, `"int32"` or `"bool"`.

    Returns:
        A tensor of that shape.

    Example:
        >>> nk.ops.zeros((1, 2)).numpy().tolist()
        [[0.0, 0.0]]
    """
    return full(shape, 0, device=device, dtype=dtype)


def ones(shape: _Shape, *, device: str = "auto", dtype: Any = "float32") -> Tensor:
    """A new tensor, filled with ones.

    Args:
        shape: A size, or a tuple of sizes. Inside a layer, they may come from `x.shape`.
        device: The device that holds it, such as `"cpu"`. Inside a layer it moves to the model's.
        dtype: `"float32"`, `"float64"`, `"int32"` or `"bool"`.

    Returns:
        A tensor of that shape.

    Example:
        >>> nk.ops.ones((1, 2)).numpy().tolist()
        [[1.0, 1.0]]
    """
    return full(shape, 1, device=device, dtype=dtype)


def eye(rows: int, columns: int | None = None, *, device: str = "auto", dtype: Any = "float32") -> Tensor:
    """An identity matrix: ones on the diagonal, and zeros elsewhere.

    Args:
        rows: The number of rows.
        columns: The number of columns. None makes the matrix square.
        device: The device that holds it, such as `"cpu"`. Inside a layer it moves to the model's.
        dtype: `"float32"`, `"float64"`, `"int32"` or `"bool"`.

    Returns:
        A tensor of shape (rows, columns).

    Example:
        >>> nk.ops.eye(2).numpy().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
    """
    m, n = dims = _dims([rows, rows if columns is None else columns])
    if symbols(m, n):
        return p.cast(p.arange(m)[:, None] == p.arange(n), dtype or "float32")
    return tensor(np.eye(*_fitting(dims)), device=device, dtype=dtype)


def arange(*bounds: float, device: str = "auto", dtype: Any = None) -> Tensor:
    """Numbers a fixed step apart, as from Python's `range`.

    Args:
        *bounds: `stop`, or `start, stop`, or `start, stop, step`. The stop itself is left out. Inside a layer, the
            start and the stop may be sizes such as `x.shape[1]`.
        device: The device that holds it, such as `"cpu"`. Inside a layer it moves to the model's.
        dtype: None gives int32 if the bounds are whole numbers, and otherwise float32.

    Returns:
        A tensor with one axis.

    Example:
        >>> nk.ops.arange(1, 7, 2).numpy().tolist()
        [1, 3, 5]
    """
    if not 1 <= len(bounds) <= 3:
        raise OptionError("arange takes (stop), (start, stop) or (start, stop, step).")
    given: Any = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    start, stop, step = _numbers(start=given[0], stop=given[1], step=given[2])
    if isinstance(step, Unknown) or step == 0:
        raise OptionError("The step of arange is a fixed number other than 0.")
    if isinstance(start, Unknown) or isinstance(stop, Unknown):
        start, stop, step = p.shape_of(given)
        count = ((stop - start) * (1 if step > 0 else -1) + operator.abs(step) - 1) // operator.abs(step)
        rely_on(count)
        return p.cast(p.arange(count, start) if step == 1 else p.arange(count) * step + start, dtype or "int32")
    _fitting(int(np.clip((stop - start) / step, 0, 2**40)))
    values = np.arange(*bounds)
    return tensor(values, device=device, dtype=dtype or ("float32" if values.dtype.kind == "f" else None))


def linspace(start: float, stop: float, num: int = 50, *, device: str = "auto", dtype: Any = "float32") -> Tensor:
    """Evenly spaced numbers, from a first one to a last one.

    Args:
        start: The first number.
        stop: The last number.
        num: How many numbers there are. Inside a layer, it may be a size such as `x.shape[1]`.
        device: The device that holds it, such as `"cpu"`. Inside a layer it moves to the model's.
        dtype: `"float32"`, `"float64"`, `"int32"` or `"bool"`.

    Returns:
        A tensor of shape (num,).

    Example:
        >>> nk.ops.linspace(0, 1, 3).numpy().tolist()
        [0.0, 0.5, 1.0]
    """
    (count,), ends = _dims([num]), [p.as_tensor(each, "float64") for each in (start, stop)]
    if isinstance(count, Size) or any(each.home == TRACED for each in ends):
        shares = p.floating(p.cast(p.arange(count), dtype)) / _maths.maximum(count - 1, 1)
        return p.cast(start + shares * (stop - start), dtype)
    _fitting([count, *p.common_shape(*(each.shape for each in ends))])
    return tensor(np.linspace(np.asarray(start, float), np.asarray(stop, float), count), device=device, dtype=dtype)


def _arrays(draws: Any, *given: Any) -> list[Any]:
    """Numbers, or arrays that broadcast with the draws."""
    arrays = [p.as_array(each).astype(float) for each in given]
    p.common_shape(draws.shape, *(each.shape for each in arrays))
    return arrays


def uniform(
    shape: _Shape,
    *,
    low: float = 0.0,
    high: float = 1.0,
    seed: int | None = None,
    device: str = "auto",
    dtype: Any = "float32",
) -> Tensor:
    """Random numbers, spread evenly between two bounds.

    Inside a layer it needs a seed, and is a constant. For new numbers at each step, use `context.uniform` there.

    Args:
        shape: A size, or a tuple of sizes.
        low: The lower bound.
        high: The upper bound.
        seed: The same seed gives the same numbers on every device. None draws new ones.
        device: The device that holds it, such as `"cpu"`. Inside a layer it moves to the model's.
        dtype: `"float32"`, `"float64"`, `"int32"` or `"bool"`.

    Returns:
        A tensor of that shape.

    Example:
        >>> x = nk.ops.uniform(1000, low=2, high=4, seed=0)
        >>> round(float(x.min()), 1), round(float(x.max()), 1)
        (2.0, 4.0)
    """
    draws = _random(seed).random(_fitting(shape))
    low, high = _arrays(draws, low, high)
    return tensor(low + (high - low) * draws, device=device, dtype=dtype)


def normal(
    shape: _Shape,
    *,
    mean: float = 0.0,
    stddev: float = 1.0,
    seed: int | None = None,
    device: str = "auto",
    dtype: Any = "float32",
) -> Tensor:
    """Random numbers from a normal distribution.

    Inside a layer it needs a seed, and is a constant. For new numbers at each step, use `context.normal` there.

    Args:
        shape: A size, or a tuple of sizes.
        mean: The mean of the distribution.
        stddev: Its standard deviation.
        seed: The same seed gives the same numbers on every device. None draws new ones.
        device: The device that holds it, such as `"cpu"`. Inside a layer it moves to the model's.
        dtype: `"float32"`, `"float64"`, `"int32"` or `"bool"`.

    Returns:
        A tensor of that shape.

    Example:
        >>> x = nk.ops.normal(1000, mean=5, stddev=2, seed=0)
        >>> round(float(x.mean())), round(float(nk.ops.std(x)))
        (5, 2)
    """
    draws = _random(seed).standard_normal(_fitting(shape))
    mean, stddev = _arrays(draws, mean, stddev)
    return tensor(mean + stddev * draws, device=device, dtype=dtype)


def shuffle(*tensors: Tensor, seed: int | None = None) -> tuple[Tensor, ...]:
    """Shuffles the rows of several tensors in the same way, so that inputs keep their targets.

    Args:
        *tensors: Tensors that have the same number of rows.
        seed: The same seed gives the same order on every device. None draws a new one, but not inside a layer.

    Returns:
        A tuple with each tensor, shuffled.

    Example:
        >>> x, y = nk.ops.shuffle(nk.tensor([1, 2, 3]), nk.tensor([10, 20, 30]), seed=0)
        >>> x.numpy().tolist(), y.numpy().tolist()
        ([3, 1, 2], [30, 10, 20])
    """
    counts = [len(p.as_tensor(each)) for each in tensors]
    if len(set(counts)) != 1:
        raise ShapeError(f"shuffle needs tensors with the same number of rows, but these have {counts}.")
    order = _random(seed).permutation(counts[0])
    return tuple((each if hasattr(each, "shape") else tensor(each))[order] for each in tensors)


def save(path: str | os.PathLike[str], /, **tensors: Any) -> None:
    """Writes tensors to an HDF5 file.

    Args:
        path: The file to write. An earlier file of that name is replaced.
        **tensors: Tensors or arrays. Each keyword is the name of a dataset in the file.

    Example:
        >>> nk.ops.save("tensors.h5", x=nk.ops.ones((2, 3)), y=nk.ops.arange(2))
        >>> nk.ops.load("tensors.h5", "x").shape
        (2, 3)
    """
    from netkiln.formats import hdf5

    for name in tensors:
        if not name.isidentifier():
            raise OptionError(f"A tensor's name is made of letters, digits and underscores, unlike {name!r}.")
    hdf5.write(path, {}, {name: np.asarray(each) for name, each in tensors.items()})


def load(path: str | os.PathLike[str], name: str, *, device: str = "auto") -> Tensor:
    """Reads one array of an HDF5 or .npz file.

    Args:
        path: The file, from `nk.ops.save` or from any other program.
        name: The name of the array in the file.
        device: The device that holds it, such as `"cpu"`. Inside a layer it moves to the model's.

    Returns:
        A tensor with the array's numbers.

    Example:
        >>> np.savez("arrays.npz", counts=[4, 5])
        >>> nk.ops.load("arrays.npz", "counts").numpy().tolist()
        [4, 5]
    """
    file = ArrayFile(path, scalars=True, as_stored=True)
    return tensor(file.load(file.choose("array", name)), device=device)
