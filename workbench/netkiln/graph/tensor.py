"""`Tensor`: one node of the graph, with the operators of an array."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from netkiln.errors import OptionError, StateError
from netkiln.graph.sizes import Dim, Shape, product, symbols

Axes: TypeAlias = int | Sequence[int] | None
F = TypeVar("F", bound=Callable[..., Any])
FLOATS = ("float32", "float64")
VIEWS = frozenset({"reshape", "transpose", "broadcast", "slice", "flip"})
REDUCTIONS = frozenset({"sum", "max", "min"})
TRACED = "traced"


def _operator(op: str, *, swap: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def apply(self: Tensor, other: Any) -> Tensor:
        return primitives.elementwise(op, *((other, self) if swap else (self, other)))

    return apply


def reducing(function: F) -> F:
    """Gives a reduction's docstring the Args and Returns that all of them share."""
    shared = [
        "Args:",
        *["    x: A tensor."] * ("x" in inspect.signature(function).parameters),
        "    axis: An axis, a tuple of axes, or None for all of them. Inside a layer, axis 0 is the rows.",
        "    keepdims: Keep those axes with size 1, so that the result broadcasts against the input.",
        "\nReturns:\n    A tensor without those axes, unless they are kept.\n\nExample:",
    ]
    function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("Example:", "\n".join(shared))
    return function


class Tensor:
    """An array of numbers on a device, or a value inside a layer.

    One that `nk.tensor` makes holds numbers, and maths on it runs at once. One that a layer's `forward` gets has a
    shape but no numbers yet: netkiln records the maths, and compiles it. So `if` and NumPy cannot look at that one.

    Both follow NumPy's rules for `+ - * / ** @`, comparisons, `& | ~` and broadcasting. A subscript takes whole
    numbers, slices, `None`, `...`, and one array of indices. Unlike in NumPy, bools count as 0 and 1 in arithmetic, so
    `True + True` is 2. A view, such as a slice, shares its memory, but only `nk.gemm` writes into a tensor.

    Attributes:
        shape: The size of each axis. Inside a layer, the number of rows and the length of a sequence of any length
            are symbols, which work in arithmetic and in the functions of `nk.ops`.
        dtype: `"bool"`, `"int32"`, `"float32"` or `"float64"`.

    Example:
        >>> a = nk.tensor([[1.0, 2.0], [3.0, 4.0]])
        >>> b = a @ a.T - a[:, :1]
        >>> isinstance(b, nk.Tensor), b.numpy().tolist()
        (True, [[4.0, 10.0], [8.0, 22.0]])
    """

    __slots__ = ("__weakref__", "dtype", "home", "inputs", "logits", "op", "setting", "shape")
    __array_ufunc__ = None  # makes `array * tensor` come here
    _made: ClassVar[weakref.WeakValueDictionary[Any, Tensor]] = weakref.WeakValueDictionary()

    op: str
    inputs: tuple[Tensor, ...]
    shape: Shape
    dtype: str
    setting: Any  # what the primitive needs beside its inputs, such as axes
    home: Any  # TRACED in a model; the store of its numbers outside one; None if it is made of constants alone
    logits: Tensor | None  # on a softmax, its input, from which a cross-entropy is computed

    @classmethod
    def make(cls, op: str, inputs: Sequence[Tensor], shape: Iterable[Dim], dtype: str, setting: Any = None) -> Tensor:
        """The one node with these parts: a repeated subexpression is the same object, and is computed once."""
        shape = tuple(shape)
        homes = {each.home for each in inputs} - {None}
        if op in ("stored", "placeholder") or TRACED in homes or symbols(*shape):
            # Inside a model, a tensor that has numbers of its own is a constant.
            inputs = [primitives.as_tensor(each.numpy(), each.dtype) if each.has_values else each for each in inputs]
            homes = {TRACED}
        if len(homes) > 1:
            names = " and ".join(sorted(each.name for each in homes))
            raise OptionError(f"These tensors are on {names}. Move one with nk.tensor(a, device=...).")
        home: Any = setting.store if op == "held" else homes.pop() if homes else None
        # A number goes by its text because 0.0 == -0.0 and NaN != NaN.
        mark = id(setting) if isinstance(setting, Tensor | np.ndarray) else setting
        key = (op, tuple(map(id, inputs)), shape, dtype, repr(mark) if op == "constant" else mark)
        node = cls._made.get(key)
        if node is None:
            node = object.__new__(cls)
            node.op, node.inputs, node.shape, node.dtype = op, tuple(inputs), shape, dtype
            node.setting, node.home, node.logits = setting, home, None
            cls._made[key] = node
        return home.compute(node) if node.has_values and inputs and op not in VIEWS else node

    @property
    def has_values(self) -> bool:
        """Whether it was made by `nk.tensor`, or from such tensors. Maths on those is done at once."""
        return self.home not in (None, TRACED)

    @property
    def device(self) -> str | None:
        """The name of the device that holds its numbers, or None inside a layer."""
        return self.home.name if self.has_values else None

    def numpy(self) -> NDArray[Any]:
        """Copies its numbers from the device.

        Inside a layer there are none yet, so this is an error there.

        Returns:
            A NumPy array with the same shape and dtype.

        Example:
            >>> nk.tensor([1, 2]).numpy()
            array([1, 2], dtype=int32)
        """
        if not self.has_values:
            raise StateError(
                "A tensor has no numbers while a model is traced, so neither NumPy nor `if` can look at it. "
                "Use the functions in nk.ops, such as nk.ops.where."
                + " Outside a model, give them a tensor from nk.tensor, not a list or an array."
                * (self.home is None)
            )
        return self.home.read(self)

    def copy(self) -> Tensor:
        """Copies it, so that `nk.gemm` can write into one and leave the other as it is.

        Returns:
            A tensor with the same numbers, on the same device.

        Example:
            >>> a = nk.tensor([[3.0]])
            >>> float(nk.gemm(a, a, a.copy())), float(a)
            (9.0, 3.0)
        """
        return Tensor.make("cast", [self], self.shape, self.dtype) if self.has_values else self

    def with_inputs(self, inputs: Sequence[Tensor]) -> Tensor:
        return Tensor.make(self.op, inputs, self.shape, self.dtype, self.setting)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return product(self.shape)

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swap=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swap=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swap=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swap=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swap=True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __rpow__ = _operator("power", swap=True)

    # No two live tensors share a hash, so a dict or a set never calls the element-wise `==`. A list would.
    __hash__ = object.__hash__

    def __pow__(self, exponent: Any) -> Tensor:
        if type(exponent) is int and 1 <= exponent <= 4:
            return self.copy() if exponent == 1 else functools.reduce(Tensor.__mul__, [self] * exponent)
        return primitives.elementwise("power", self, exponent)

    def __neg__(self) -> Tensor:
        return primitives.elementwise("negative", self)

    def __abs__(self) -> Tensor:
        return primitives.elementwise("abs", self)

    def __and__(self, other: Any) -> Tensor:
        return primitives.bitwise("and", self, other)

    def __or__(self, other: Any) -> Tensor:
        return primitives.bitwise("or", self, other)

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Tensor:
        return -1 - self if self.dtype == "int32" else primitives.elementwise("equal", self, False)

    def __matmul__(self, other: Any) -> Tensor:
        return primitives.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return primitives.matmul(other, self)

    def __getitem__(self, key: Any) -> Tensor:
        return indexing.subscript(self, key)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy().item())

    def __int__(self) -> int:
        return int(self.numpy().item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def __len__(self) -> int:
        return primitives.fixed(self.shape[primitives.axis_of(self.ndim, 0)], "len()")

    def __repr__(self) -> str:
        if self.has_values:
            values = np.array2string(self.numpy(), separator=", ", prefix="tensor(")
            return f"tensor({values}, dtype={self.dtype}, device={self.device!r})"
        return f"Tensor(shape={self.shape}, dtype={self.dtype})"

    def astype(self, dtype: Any) -> Tensor:
        """Converts its elements to another type.

        Floats become whole numbers by dropping their fraction. The gradient passes only from floats to floats.

        Args:
            dtype: `"bool"`, `"int32"`, `"float32"` or `"float64"`, or a type of NumPy's. Any integer type means int32.

        Returns:
            A tensor with the same shape.

        Example:
            >>> nk.tensor([-1.7, 2.9]).astype("int32").numpy().tolist()
            [-1, 2]
        """
        result = primitives.cast(self, dtype)
        return result.copy() if result is self else result

    def reshape(self, *shape: Any) -> Tensor:
        """The same elements, in the same order, in another shape.

        Args:
            *shape: The new sizes, one by one or as a tuple. One may be -1, and is then worked out from the others.

        Returns:
            A tensor of that shape.

        Example:
            >>> nk.ops.arange(6).reshape(2, -1).numpy().tolist()
            [[0, 1, 2], [3, 4, 5]]
        """
        return primitives.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Tensor:
        """Puts the axes in another order.

        Args:
            *axes: The old axes in their new order, one by one or as a tuple. Without any, the order is reversed.

        Returns:
            A view of the tensor.

        Example:
            >>> nk.ops.zeros((2, 3, 4)).transpose(0, 2, 1).shape
            (2, 4, 3)
        """
        order = axes if len(axes) != 1 else () if axes[0] is None else primitives.listed(axes[0])
        return primitives.transpose(self, order or range(self.ndim)[::-1])

    @property
    def T(self) -> Tensor:
        """A view with the axes in reverse order, which is the transpose of a matrix."""
        return self.transpose()

    @reducing
    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """Adds up the elements along some axes.

        Example:
            >>> nk.tensor([[1, 2], [3, 6]]).sum(axis=0).numpy().tolist()
            [4, 8]
        """
        return primitives.reduce("sum", self, axis, keepdims)

    @reducing
    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The largest element along some axes.

        Elements that tie share the gradient equally. If any is NaN, so is the result.

        Example:
            >>> nk.tensor([[1, 2], [3, 6]]).max(axis=0).numpy().tolist()
            [3, 6]
        """
        return primitives.reduce("max", self, axis, keepdims)

    @reducing
    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The smallest element along some axes.

        Elements that tie share the gradient equally. If any is NaN, so is the result.

        Example:
            >>> nk.tensor([[1, 2], [3, 6]]).min(axis=0).numpy().tolist()
            [1, 2]
        """
        return primitives.reduce("min", self, axis, keepdims)

    @reducing
    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The average along some axes.

        Example:
            >>> nk.tensor([[1, 2], [3, 6]]).mean(axis=0).numpy().tolist()
            [2.0, 4.0]
        """
        count = product(self.shape[each] for each in primitives.axes_of(self, axis))
        return primitives.floating(self).sum(axis, keepdims=keepdims) / count


def in_order(outputs: Iterable[Tensor], enter: Callable[[Tensor], bool] = lambda node: True) -> list[Tensor]:
    """`outputs` and all that they come from, inputs first. A node that `enter` rejects is listed, its inputs not."""
    done: dict[Tensor, None] = {}
    path: list[Tensor] = []
    left = [iter(outputs)]  # of the outputs, and then of the inputs of each node on the path
    while left:
        for node in left[-1]:
            if node not in done:
                if enter(node) and node.inputs:
                    path.append(node)
                    left.append(iter(node.inputs))
                    break
                done[node] = None
        else:
            left.pop()
            if path:
                done[path.pop()] = None
    return list(done)


def depending_on(sources: Iterable[Tensor], order: Iterable[Tensor]) -> set[Tensor]:
    """`sources`, and the nodes of `order` that are computed from any of them."""
    found = set(sources)
    for node in order:
        if not found.isdisjoint(node.inputs):
            found.add(node)
    return found


# The primitives make tensors and the operators call the primitives, so this import waits for the class.
from netkiln.graph import indexing, primitives  # noqa: E402
