"""Buffers, and the strided accesses to them that views become."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from numpy.typing import NDArray

from netkiln.graph.primitives import replaced
from netkiln.graph.sizes import Dim, Shape, has_rows, product, symbols
from netkiln.graph.tensor import Tensor


@dataclass(eq=False)
class Buffer:
    """Flat memory that kernels read or write.

    scratch   a value between two kernels; the plan gives it a place
    kept      scratch that lasts from one run to the next
    constant  an array from the graph itself
    bound     the array that is given under `name` when the program runs
    current   the part of that array that the program updates, as it is at the start of a step
    next      the same part as it will be if the step counts
    counter   no memory at all: an element's value is its own offset
    """

    kind: Literal["scratch", "kept", "constant", "bound", "current", "next", "counter"]
    dtype: str
    shape: Shape = ()
    name: str = ""
    data: NDArray[Any] | None = None


def dense_strides(shape: Shape) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def collapse(shape: Shape, *strides: Shape) -> tuple[Shape, list[Shape]]:
    """The same elements over the fewest axes: neighbours merge where every one of `strides` allows it."""
    dims: list[Dim] = []
    merged: list[list[Dim]] = [[] for _ in strides]
    for axis, dim in enumerate(shape):
        if dim == 1:
            continue
        if dims and all(kept[-1] == given[axis] * dim for kept, given in zip(merged, strides, strict=True)):
            dim = dims.pop() * dim
            merged = [kept[:-1] for kept in merged]
        dims.append(dim)
        merged = [[*kept, given[axis]] for kept, given in zip(merged, strides, strict=True)]
    return tuple(dims), [tuple(kept) for kept in merged]


@dataclass(frozen=True)
class Access:
    """Element (i, j, ...) is at `offset + i * strides[0] + j * strides[1] + ...` in the buffer."""

    buffer: Buffer
    offset: Dim
    shape: Shape
    strides: Shape

    @classmethod
    def dense(cls, buffer: Buffer, shape: Shape, offset: Dim = 0) -> Self:
        return cls(buffer, offset, shape, dense_strides(shape))

    @classmethod
    def scratch(cls, shape: Shape, dtype: str) -> Self:
        assert "turn" not in symbols(*shape), "memory is laid out once for all turns"
        return cls.dense(Buffer("scratch", dtype, shape), shape)

    @property
    def is_dense(self) -> bool:
        return collapse(self.shape, self.strides)[1][0] in ((), (1,))

    @property
    def keeps_rows(self) -> bool:
        """Whether row r of the access lies within row r of the buffer."""
        whole = self.buffer.shape
        same_rows = has_rows(self.shape) and has_rows(whole) and self.strides[0] == product(whole[1:])
        return same_rows and "rows" not in symbols(self.offset, *self.strides)

    def narrow(self, axis: int, start: Dim, count: Dim) -> Self:
        return replace(self, offset=self.offset + start * self.strides[axis], shape=replaced(self.shape, axis, count))

    def at(self, axis: int, index: Dim) -> Self:
        """One position of an axis, without the axis."""
        picked = self.narrow(axis, index, 1)
        return replace(picked, shape=replaced(self.shape, axis), strides=replaced(self.strides, axis))

    def reshaped(self, shape: Shape) -> Self | None:
        """None if no strides can say it, so that the elements must be copied first."""
        if 0 in shape:
            return replace(self, shape=shape, strides=dense_strides(shape))
        runs, (steps,) = collapse(self.shape, self.strides)
        left = list(zip(runs, steps, strict=True))
        strides: list[Dim] = []
        covered: Dim = 1
        for dim in reversed(shape):
            strides.append(left[-1][1] * covered if left else 0)
            covered = covered * dim
            if left and covered == left[-1][0]:
                left.pop()
                covered = 1
        return None if left else replace(self, shape=shape, strides=tuple(strides[::-1]))

    def viewed(self, view: Tensor) -> Self | None:
        if view.op == "reshape":
            return self.reshaped(view.shape)
        if view.op == "slice":
            axis, start, step = view.setting
            part = self.narrow(axis, start, view.shape[axis])
            return replace(part, strides=replaced(self.strides, axis, self.strides[axis] * step))
        if view.op == "transpose":
            return replace(self, shape=view.shape, strides=tuple(self.strides[axis] for axis in view.setting))
        if view.op == "flip":
            axis = view.setting
            last = self.narrow(axis, self.shape[axis] - 1, self.shape[axis])
            return replace(last, strides=replaced(self.strides, axis, -self.strides[axis]))
        pairs = zip(self.shape, view.shape, self.strides, strict=True)
        return replace(self, shape=view.shape, strides=tuple(step if old == new else 0 for old, new, step in pairs))
