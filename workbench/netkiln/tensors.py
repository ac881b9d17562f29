"""`nk.tensor` and `nk.gemm`: arrays on a device, outside any model."""

import copyreg
from typing import Any

import numpy as np

from netkiln.devices import choose
from netkiln.devices.eager import store
from netkiln.errors import OptionError, ShapeError
from netkiln.graph import Tensor
from netkiln.graph.primitives import as_array, dtype_name
from netkiln.options import Option


def tensor(values: Any, *, device: str = "auto", dtype: Any = None) -> Tensor:
    """Copies numbers to a device, as a tensor.

    Maths on it runs at once, with NumPy's operators and the functions in `nk.ops`. The first use of each kind of
    operation compiles a kernel, which then serves all shapes. Models take NumPy arrays, so they need no tensors.

    Args:
        values: A number, nested lists, a NumPy array, or another tensor.
        device: The device that holds it, such as `"cpu"`. `nk.devices()` lists them.
        dtype: `"float32"`, `"float64"`, `"int32"` or `"bool"`. With None, a float64 array stays float64, other floats
            become float32, and whole numbers become int32.

    Returns:
        A `Tensor` with its own copy of the numbers.

    Example:
        >>> a = nk.tensor([[1.0, 2.0], [3.0, 4.0]])
        >>> a.dtype, (2 * a).sum(axis=1).numpy().tolist()
        ('float32', [6.0, 14.0])
    """
    try:
        given = np.asarray(values)
    except ValueError:
        raise ShapeError("The rows differ in length, so they do not make a tensor.") from None
    if dtype is None and given.dtype.kind == "f" and not hasattr(values, "dtype"):
        dtype = "float32"
    dtype_name(given.dtype)  # refuses text, which a cast might read as numbers
    whole = dtype is not None and dtype_name(dtype) == "int32"
    return store(choose(device)).hold(as_array(given if dtype is None else given.astype("int64" if whole else dtype)))


def _restored(values: Any, device: str) -> Tensor:
    return tensor(values, device=device)


def _reduced(given: Tensor) -> Any:
    """For `copy.deepcopy` and for sending to another process: a tensor travels as its numbers and its device's name."""
    return (_restored, (given.numpy(), given.device)) if given.has_values else given.__reduce_ex__(2)


copyreg.pickle(Tensor, _reduced)


def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
    device: str | None = None,
) -> Any:
    """Sets the matrix c to alpha × a @ b + beta × c, in place.

    This is the general matrix product of BLAS. Each matrix is a tensor or a NumPy array, or any slice of one.

    Args:
        a: A matrix of shape (m, k), after any transposing.
        b: A matrix of shape (k, n), after any transposing.
        c: A matrix of floats of shape (m, n), which gets the result. None makes a new tensor.
        alpha: The factor of the product. With 0, the numbers of `a` and `b` are not used, even if they are NaN.
        beta: The factor of the old `c`. With 0, its numbers are not used.
        transpose_a: Use the transpose of `a`.
        transpose_b: Use the transpose of `b`.
        device: Where NumPy arrays are multiplied. None means the device of the tensors that are given, or `"auto"`.

    Returns:
        `c`, or the new tensor.

    Example:
        >>> a, c = nk.tensor([[1.0, 2.0]]), nk.ops.ones((2, 2))
        >>> corner = nk.gemm(a, a, c[:1, :1], beta=10, transpose_b=True)
        >>> c.numpy().tolist()
        [[15.0, 1.0], [1.0, 1.0]]
    """
    alpha, beta = (Option(name, "number").check(x, "gemm") for name, x in (("alpha", alpha), ("beta", beta)))
    if c is None and beta:
        raise OptionError("gemm needs c when beta is not 0.")
    device = device or next((each.device for each in (c, a, b) if isinstance(each, Tensor)), None) or "auto"
    left, right = (each if isinstance(each, Tensor) else tensor(each, device=device) for each in (a, b))
    left, right = left.T if transpose_a else left, right.T if transpose_b else right
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != right.shape[0]:
        raise ShapeError(
            f"gemm needs matrices (m, k) and (k, n) after transposing, but gets {left.shape} and {right.shape}."
        )
    shape: Any = (left.shape[0], right.shape[1])
    if c is not None:
        _check_result(c, shape)

    terms = [left @ right if alpha == 1 else alpha * (left @ right)] if alpha else []
    if beta:
        terms.append(beta * (c if isinstance(c, Tensor) else tensor(c, device=device)))
    if not terms:
        terms.append(tensor(np.zeros(shape), device=device, dtype="float64" if left.dtype == "float64" else "float32"))
    result = sum(terms[1:], terms[0])
    if c is None:
        return result
    if isinstance(c, Tensor):
        same = result.home is c.home and result.dtype == c.dtype
        c.home.write(result if same else tensor(result, device=c.home.name, dtype=c.dtype), c)
    else:
        c[...] = result.numpy()
    return c


def _check_result(c: Any, shape: tuple[int, int]) -> None:
    if isinstance(c, Tensor):
        writable = c.has_values and c.home.can_write(c)
    else:
        writable = isinstance(c, np.ndarray) and c.flags.writeable
    if not writable or np.dtype(c.dtype).kind != "f":
        raise OptionError("gemm writes into c, so c must be a tensor or an array of floats, or a slice of one.")
    if c.shape != shape:
        raise ShapeError(f"The product has the shape {shape}, but c has {c.shape}.")
