"""`nk.ops`: functions over tensors, with NumPy's names. Inside a layer they are traced; outside they run at once."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from netkiln.data.stored import ArrayFile
from netkiln.errors import OptionError, ShapeError
from netkiln.graph import Tensor
from netkiln.graph import ops as _maths
from netkiln.graph.ops import *  # noqa: F403
from netkiln.options import Option
from netkiln.tensors import tensor

__all__ = [
    *_maths.__all__,
    *("arange", "eye", "full", "linspace", "load", "normal", "ones", "save", "shuffle", "uniform", "zeros"),
]

_Shape = int | Sequence[int]


def _dims(shape: _Shape) -> tuple[int, ...]:
    size = Option("shape", "integer", minimum=0)
    return tuple(size.check(dim, "A tensor") for dim in (shape if isinstance(shape, Sequence) else [shape]))


def _random(seed: int | None) -> np.random.Generator:
    """NumPy draws the numbers, so a seed gives the same ones on every device."""
    return np.random.default_rng(Option("seed", "integer", optional=True, minimum=0).check(seed, "A random tensor"))


def full(shape: _Shape, value: float, *, device: str = "auto", dtype: Any = "float32") -> Tensor:
    return tensor(np.broadcast_to(value, _dims(shape)), device=device, dtype=dtype)


def zeros(shape: _Shape, *, device: str = "auto", dtype: Any = "float32") -> Tensor:
    return full(shape, 0, device=device, dtype=dtype)


def ones(shape: _Shape, *, device: str = "auto", dtype: Any = "float32") -> Tensor:
    return full(shape, 1, device=device, dtype=dtype)


def eye(rows: int, columns: int | None = None, *, device: str = "auto", dtype: Any = "float32") -> Tensor:
    m, n = _dims([rows, rows if columns is None else columns])
    return tensor(np.eye(m, n), device=device, dtype=dtype)


def arange(*bounds: float, device: str = "auto", dtype: Any = None) -> Tensor:
    """arange(stop), arange(start, stop) or arange(start, stop, step)."""
    values = np.arange(*bounds)
    return tensor(values, device=device, dtype=dtype or ("float32" if values.dtype.kind == "f" else None))


def linspace(start: float, stop: float, num: int = 50, *, device: str = "auto", dtype: Any = "float32") -> Tensor:
    return tensor(np.linspace(start, stop, _dims(num)[0]), device=device, dtype=dtype)


def uniform(
    shape: _Shape,
    *,
    low: float = 0.0,
    high: float = 1.0,
    seed: int | None = None,
    device: str = "auto",
    dtype: Any = "float32",
) -> Tensor:
    return tensor(low + (high - low) * _random(seed).random(_dims(shape)), device=device, dtype=dtype)


def normal(
    shape: _Shape,
    *,
    mean: float = 0.0,
    stddev: float = 1.0,
    seed: int | None = None,
    device: str = "auto",
    dtype: Any = "float32",
) -> Tensor:
    return tensor(mean + stddev * _random(seed).standard_normal(_dims(shape)), device=device, dtype=dtype)


def shuffle(*tensors: Tensor, seed: int | None = None) -> tuple[Tensor, ...]:
    """Each tensor with its rows in one and the same random order, so that inputs keep their targets."""
    counts = [len(each) for each in tensors]
    if len(set(counts)) != 1:
        raise ShapeError(f"shuffle needs tensors with the same number of rows, but these have {counts}.")
    order = _random(seed).permutation(counts[0])
    return tuple(each[order] for each in tensors)


def save(path: str | os.PathLike[str], /, **tensors: Any) -> None:
    """Writes an HDF5 file with one dataset for each keyword, in place of any earlier file."""
    from netkiln.formats import hdf5

    for name in tensors:
        if not name.isidentifier():
            raise OptionError(f"A tensor's name is made of letters, digits and underscores, unlike {name!r}.")
    hdf5.write(path, {}, {name: np.asarray(each) for name, each in tensors.items()})


def load(path: str | os.PathLike[str], name: str, *, device: str = "auto") -> Tensor:
    """One array of any HDF5 or .npz file."""
    file = ArrayFile(path, scalars=True)
    return tensor(file.load(file.choose("array", name)), device=device)
