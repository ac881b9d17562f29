"""The primitives that slide a window over images (rows, height, width, channels). A sequence is one pixel high."""

import math
from typing import NamedTuple

from netkiln.graph import primitives as p
from netkiln.graph.sizes import Dim, Shape, product
from netkiln.graph.tensor import Tensor

Pair = tuple[int, int]
CONVOLUTIONS = frozenset({"conv", "conv_input", "conv_kernel"})
POOLS = frozenset({"sum_pool", "max_pool", "pool_winner", "sum_unpool", "max_unpool"})


class Window(NamedTuple):
    """One geometry for a convolution and its two gradients, or for a pooling and its one. Pairs are (down, across)."""

    size: Pair
    stride: Pair
    dilation: Pair
    before: tuple[Dim, Dim]  # padding
    after: tuple[Dim, Dim]
    groups: int = 1
    winograd: bool = False  # a device's own note that it runs the convolution by that method

    def reach(self, axis: int) -> int:
        return (self.size[axis] - 1) * self.dilation[axis] + 1

    def padded(self, image: Shape) -> tuple[Dim, Dim]:
        return self.before[0] + image[1] + self.after[0], self.before[1] + image[2] + self.after[1]

    def output(self, image: Shape, channels: Dim) -> Shape:
        places = ((size - self.reach(axis)) // self.stride[axis] + 1 for axis, size in enumerate(self.padded(image)))
        return (image[0], *places, channels)


def shapes(node: Tensor) -> tuple[Shape, Shape]:
    """The shapes of the image that the window slides over and of the sliding's output, for any of these nodes."""
    if node.op == "conv_kernel":
        return node.inputs[0].shape, node.inputs[1].shape
    backwards = node.op in ("conv_input", "sum_unpool", "max_unpool")
    return (node.shape, node.inputs[0].shape) if backwards else (node.inputs[0].shape, node.shape)


def conv(x: Tensor, kernel: Tensor, window: Window) -> Tensor:
    """The kernel is (height, width, channels / groups, filters)."""
    return Tensor.make("conv", [x, kernel], window.output(x.shape, kernel.shape[3]), x.dtype, window)


def conv_input(gradient: Tensor, kernel: Tensor, window: Window, shape: Shape) -> Tensor:
    """The transpose of `conv`, to an image of `shape`. The node holds the kernel with its filters first."""
    (down, across), pixels = (window.reach(axis) - 1 for axis in range(2)), gradient.shape[1:3]
    is_depthwise = window.groups == shape[3] == gradient.shape[3]
    if window.stride == (1, 1) and (window.groups == 1 or is_depthwise) and pixels == shape[1:3] and _is_fixed(window):
        # With as many pixels on both sides a convolution wastes nothing, and its longer sums run faster.
        before, after = ((down - pad[0], across - pad[1]) for pad in (window.before, window.after))
        turned = p.flip(p.flip(kernel if is_depthwise else p.transpose(kernel, (0, 1, 3, 2)), 0), 1)
        return conv(gradient, turned, window._replace(before=before, after=after))
    return Tensor.make("conv_input", [gradient, p.transpose(kernel, (3, 0, 1, 2))], shape, gradient.dtype, window)


def _is_fixed(window: Window) -> bool:
    return all(isinstance(pad, int) and pad >= 0 for pad in (*window.before, *window.after))


def conv_kernel(x: Tensor, gradient: Tensor, window: Window) -> Tensor:
    """The gradient of `conv`'s kernel.

    It is a small result of a very long sum, so the node gives partial sums, over shares of the rows, that can be
    made in parallel. Their number follows from the shapes alone, and so does the order of the additions. A kernel
    that is small beside a row's gradient has a part for each row, which is made while that row is in the cache.
    """
    kernel = (*window.size, x.shape[3] // window.groups, gradient.shape[3])
    size = math.prod(p.fixed(dim, "A convolution's kernel") for dim in kernel)
    row = product(gradient.shape[1:])
    is_small = isinstance(row, int) and 4 * size <= row
    parts = x.shape[0] if is_small else min(max(2**19 // size, 8 if size <= 2**20 else 2), 128)
    return Tensor.make("conv_kernel", [x, gradient], (parts, *kernel), x.dtype, window).sum(0)


def waits_for_pooling(x: Tensor) -> bool:
    """A ReLU or a bias keeps the order within a channel, so it is done after max pooling, on fewer numbers."""
    is_bias = x.op == "add" and x.inputs[1].op == "broadcast" and x.inputs[1].inputs[0].shape[:3] == (1, 1, 1)
    return x.ndim == 4 and (x.op == "relu" or is_bias)


def pool(op: str, x: Tensor, window: Window) -> Tensor:
    """Padding takes no part. "pool_winner" is the position in each window of its first NaN, or first largest number."""
    if op == "max_pool" and waits_for_pooling(x):
        pooled = pool(op, x.inputs[0], window)
        return p.elementwise("relu", pooled) if x.op == "relu" else pooled + x.inputs[1].inputs[0]
    return Tensor.make(op, [x], window.output(x.shape, x.shape[3]), "int32" if op == "pool_winner" else x.dtype, window)


def unpool(gradient: Tensor, winners: Tensor | None, window: Window, shape: Shape) -> Tensor:
    """Adds each number to all of its window, or only to the winner in it."""
    if winners is None:
        return Tensor.make("sum_unpool", [gradient], shape, gradient.dtype, window)
    return Tensor.make("max_unpool", [gradient, winners], shape, gradient.dtype, window)
