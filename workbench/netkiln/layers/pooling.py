"""Pooling. Padding takes no part in it, a NaN comes through, and the first of equal extremes gets the gradient."""

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from netkiln.graph import Tensor, ops, windows
from netkiln.graph.primitives import constant
from netkiln.graph.sizes import Shape
from netkiln.layers import geometry
from netkiln.layers.base import LAYERS, Context, Layer, Misfit
from netkiln.layers.geometry import padding_option, sizes_option
from netkiln.options import option


class _Pool(Layer):
    family = "Pooling"
    rank: ClassVar[int]
    takes: ClassVar[str]
    pool_size: Any = sizes_option(2, help="The size of the window: one number, or one for each axis")
    _: KW_ONLY
    strides: Any = sizes_option(
        None, help="How far the window moves at a time. By default it is the window's size", optional=True
    )
    padding: Any = padding_option("valid", "valid", "same")
    ceil_mode: bool = option(False, "Keep a last window that reaches past the edge", advanced=True)

    def build(self, shape: Shape) -> None:
        geometry.require_rank(shape, self.rank)
        window = geometry.window_for(shape, self.pool_size, self.strides or self.pool_size, 1, self.padding)
        if self.padding != "same":
            sides: Any = list(zip(window.before, window.after, window.size, window.stride, strict=True))
            if any(max(before, after) >= size for before, after, size, _ in sides):
                raise Misfit(f"less padding than its window's size, not {self.padding},")
            if self.ceil_mode:  # more padding, but never so much that a window would start in it
                down, across = (min(after + stride - 1, size - 1) for _, after, size, stride in sides)
                window = window._replace(after=(down, across))
        geometry.require_fit(shape, window)
        self.window = window

    def forward(self, x: Tensor, context: Context) -> Tensor:
        image, window = geometry.as_image(x), self.window
        if self.takes == "mean":
            counts = windows.pool("sum_pool", constant(1, x.dtype, (1, *image.shape[1:3], 1)), window)
            pooled = windows.pool("sum_pool", image, window) / counts
        elif self.takes == "max":
            pooled = windows.pool("max_pool", image, window)
        else:
            pooled = -windows.pool("max_pool", -image, window)
        return geometry.like_input(pooled, x)


class _GlobalPool(Layer):
    family, knows_padding = "Pooling", True
    rank: ClassVar[int]
    takes: ClassVar[str]

    def build(self, shape: Shape) -> None:
        geometry.require_rank(shape, self.rank)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        real = context.real_steps(x)
        x = context.without_padding(x, {"mean": 0, "max": -math.inf, "min": math.inf}[self.takes])
        places = x.reshape(x.shape[0], -1, x.shape[-1]) if self.rank == 2 else x
        if self.takes == "mean":
            return places.mean(1) if real is None else places.mean(1) / real.astype(x.dtype).mean(1, keepdims=True)
        winners = ops.argmax(places, 1) if self.takes == "max" else ops.argmin(places, 1)
        return ops.where(ops.one_hot(winners, places.shape[1]).transpose(0, 2, 1), places, 0).sum(1)


@LAYERS.add
class MaxPool1D(_Pool):
    """Keeps the largest value in each window along a sequence.

    It shortens the sequence, and keeps the strongest response of each filter. Padding never wins. A NaN comes through,
    and among equal values the first gets the gradient.

    Equation:
        y[t] = max over k < pool_size of x[t × strides + k], for each channel

    Shapes:
        (time, channels) to (new time, channels). With the defaults, the time is halved and rounded down.

    Example:
        >>> print(nk.Sequential([nk.MaxPool1D(2)]).predict([[[1], [3], [8], [2]]]).ravel())
        [3. 8.]
    """

    rank, takes = 1, "max"


@LAYERS.add
class MaxPool2D(_Pool):
    """Keeps the largest value in each window of an image.

    It shrinks the image after a convolution, and keeps the strongest response of each filter. Padding never wins. A NaN
    comes through, and among equal values the first gets the gradient.

    Equation:
        y[i, j] = max over a, b < pool_size of x[i × strides + a, j × strides + b], for each channel

    Shapes:
        (height, width, channels) to (new height, new width, channels). With the defaults, each size is halved and
        rounded down.

    Example:
        >>> image = np.arange(16).reshape(1, 4, 4, 1)
        >>> print(nk.Sequential([nk.MaxPool2D(2)]).predict(image)[0, :, :, 0])
        [[ 5.  7.]
         [13. 15.]]
    """

    rank, takes = 2, "max"


@LAYERS.add
class AvgPool1D(_Pool):
    """Keeps the mean in each window along a sequence.

    It shortens and smooths the sequence. Padding is not counted in the mean.

    Equation:
        y[t] = mean over k < pool_size of x[t × strides + k], for each channel

    Shapes:
        (time, channels) to (new time, channels). With the defaults, the time is halved and rounded down.

    Example:
        >>> print(nk.Sequential([nk.AvgPool1D(2)]).predict([[[1], [3], [8], [2]]]).ravel())
        [2. 5.]
    """

    rank, takes = 1, "mean"


@LAYERS.add
class AvgPool2D(_Pool):
    """Keeps the mean in each window of an image.

    It shrinks and smooths the image. Padding is not counted in the mean.

    Equation:
        y[i, j] = mean over a, b < pool_size of x[i × strides + a, j × strides + b], for each channel

    Shapes:
        (height, width, channels) to (new height, new width, channels). With the defaults, each size is halved and
        rounded down.

    Example:
        >>> image = np.arange(16).reshape(1, 4, 4, 1)
        >>> print(nk.Sequential([nk.AvgPool2D(2)]).predict(image)[0, :, :, 0])
        [[ 2.5  4.5]
         [10.5 12.5]]
    """

    rank, takes = 2, "mean"


@LAYERS.add
class MinPool1D(_Pool):
    """Keeps the smallest value in each window along a sequence.

    It shortens the sequence, and keeps its dips. Padding never wins. A NaN comes through, and among equal values the
    first gets the gradient.

    Equation:
        y[t] = min over k < pool_size of x[t × strides + k], for each channel

    Shapes:
        (time, channels) to (new time, channels). With the defaults, the time is halved and rounded down.

    Example:
        >>> print(nk.Sequential([nk.MinPool1D(2)]).predict([[[1], [3], [8], [2]]]).ravel())
        [1. 2.]
    """

    rank, takes = 1, "min"


@LAYERS.add
class MinPool2D(_Pool):
    """Keeps the smallest value in each window of an image.

    It shrinks the image, and keeps its darkest spots. Padding never wins. A NaN comes through, and among equal values
    the first gets the gradient.

    Equation:
        y[i, j] = min over a, b < pool_size of x[i × strides + a, j × strides + b], for each channel

    Shapes:
        (height, width, channels) to (new height, new width, channels). With the defaults, each size is halved and
        rounded down.

    Example:
        >>> image = np.arange(16).reshape(1, 4, 4, 1)
        >>> print(nk.Sequential([nk.MinPool2D(2)]).predict(image)[0, :, :, 0])
        [[ 0.  2.]
         [ 8. 10.]]
    """

    rank, takes = 2, "min"


@LAYERS.add
class GlobalMaxPool1D(_GlobalPool):
    """Keeps each channel's largest value over the whole sequence.

    It turns a sequence of any length into one vector. Padding and masked steps are left out. Among equal values, the
    first gets the gradient.

    Equation:
        y = max over t of x[t], for each channel

    Shapes:
        (time, channels) to (channels,).

    Example:
        >>> print(nk.Sequential([nk.GlobalMaxPool1D()]).predict([[[1, 30], [6, 10], [2, 20]]]))
        [[ 6. 30.]]
    """

    rank, takes = 1, "max"


@LAYERS.add
class GlobalMaxPool2D(_GlobalPool):
    """Keeps each channel's largest value over the whole image.

    It turns an image into one vector, which is far shorter than that of `nk.Flatten`. Among equal values, the first
    gets the gradient.

    Equation:
        y = max over i, j of x[i, j], for each channel

    Shapes:
        (height, width, channels) to (channels,).

    Example:
        >>> print(nk.Sequential([nk.GlobalMaxPool2D()]).predict(np.arange(16).reshape(1, 4, 4, 1)))
        [[15.]]
    """

    rank, takes = 2, "max"


@LAYERS.add
class GlobalAvgPool1D(_GlobalPool):
    """Keeps each channel's mean over the whole sequence.

    It turns a sequence of any length into one vector. Padding and masked steps are left out.

    Equation:
        y = mean over t of x[t], for each channel

    Shapes:
        (time, channels) to (channels,).

    Example:
        >>> print(nk.Sequential([nk.GlobalAvgPool1D()]).predict([[[1, 30], [6, 10], [2, 20]]]))
        [[ 3. 20.]]
    """

    rank, takes = 1, "mean"


@LAYERS.add
class GlobalAvgPool2D(_GlobalPool):
    """Keeps each channel's mean over the whole image.

    It turns an image into one vector, which is far shorter than that of `nk.Flatten`.

    Equation:
        y = mean over i, j of x[i, j], for each channel

    Shapes:
        (height, width, channels) to (channels,).

    Example:
        >>> print(nk.Sequential([nk.GlobalAvgPool2D()]).predict(np.arange(16).reshape(1, 4, 4, 1)))
        [[7.5]]
    """

    rank, takes = 2, "mean"


@LAYERS.add
class GlobalMinPool1D(_GlobalPool):
    """Keeps each channel's smallest value over the whole sequence.

    It turns a sequence of any length into one vector. Padding and masked steps are left out. Among equal values, the
    first gets the gradient.

    Equation:
        y = min over t of x[t], for each channel

    Shapes:
        (time, channels) to (channels,).

    Example:
        >>> print(nk.Sequential([nk.GlobalMinPool1D()]).predict([[[1, 30], [6, 10], [2, 20]]]))
        [[ 1. 10.]]
    """

    rank, takes = 1, "min"


@LAYERS.add
class GlobalMinPool2D(_GlobalPool):
    """Keeps each channel's smallest value over the whole image.

    It turns an image into one vector, which is far shorter than that of `nk.Flatten`. Among equal values, the first
    gets the gradient.

    Equation:
        y = min over i, j of x[i, j], for each channel

    Shapes:
        (height, width, channels) to (channels,).

    Example:
        >>> print(nk.Sequential([nk.GlobalMinPool2D()]).predict(np.arange(16).reshape(1, 4, 4, 1)))
        [[0.]]
    """

    rank, takes = 2, "min"
