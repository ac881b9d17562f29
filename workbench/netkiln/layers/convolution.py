"""Convolutions, channels last, with Keras's kernel layout."""

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from netkiln.graph import Tensor, windows
from netkiln.graph.sizes import Shape
from netkiln.layers import geometry
from netkiln.layers.base import LAYERS, Context, Misfit
from netkiln.layers.core import Affine
from netkiln.layers.geometry import padding_option, sizes_option
from netkiln.options import option


class _Sliding(Affine):
    family = "Convolution"
    filters: int = option(
        help="How many patterns it looks for. Each gives one channel of the output", minimum=1, suggested=16
    )
    kernel_size: Any = sizes_option(
        help="The size of the window that each filter sees: one number, or one for each axis", suggested=3
    )
    _: KW_ONLY
    strides: Any = sizes_option(
        1, help="How far the window moves at a time. 2 about halves the size, or in a transpose doubles it"
    )
    padding: Any = padding_option("valid", "valid", "same")
    dilation_rate: Any = sizes_option(
        1,
        help="The distance between the points of the window. Above 1, it sees further with as few weights",
        advanced=True,
    )


class _Convolution(_Sliding):
    rank: ClassVar[int]
    _: KW_ONLY
    groups: int = option(
        1,
        "Channels connect only within a group. As many groups as channels make it depthwise",
        minimum=1,
        advanced=True,
    )

    def build(self, shape: Shape) -> None:
        channels = geometry.require_rank(shape, self.rank)
        if channels % self.groups or self.filters % self.groups:
            raise Misfit(f"channels and filters ({self.filters}) that divide into {self.groups} groups,")
        self.window = geometry.window_for(
            shape, self.kernel_size, self.strides, self.dilation_rate, self.padding, self.groups
        )
        geometry.require_fit(shape, self.window)
        taps, inputs = math.prod(self.window.size), channels // self.groups
        kernel = (*self.window.size[-self.rank :], inputs, self.filters)
        self.declare(kernel, self.filters, fans=(taps * inputs, taps * self.filters))

    def forward(self, x: Tensor, context: Context) -> Tensor:
        seen = context.without_padding(x)  # zeros, just as beyond the end of a sequence that is not padded
        kernel = self.kernel.reshape(*self.window.size, *self.kernel.shape[-2:])
        return self.finish(geometry.like_input(windows.conv(geometry.as_image(seen), kernel, self.window), x), context)


@LAYERS.add
class Conv1D(_Convolution):
    """Slides learned filters along a sequence.

    Each filter finds one short pattern, wherever in the sequence it occurs. `padding="same"` adds as many zeros as give
    time / strides outputs, rounded up, and puts an odd zero at the end. `"causal"` puts all the zeros at the start, so
    that no output sees a later step.

    Equation:
        y[t] = activation(Σ over k of x[t × strides + k × dilation_rate] @ kernel[k] + bias)

    Shapes:
        (time, channels) to (new time, filters). With the defaults, the new time is time − kernel_size + 1. The kernel
        is (kernel_size, channels / groups, filters) and the bias is (filters,).

    Example:
        >>> model = nk.Sequential([nk.Conv1D(1, 2, use_bias=False)], input_shape=(4, 1))
        >>> model.set_weights([[[[-1]], [[1]]]])  # each step minus the one before
        >>> print(model.predict([[[1], [4], [9], [16]]]).ravel())
        [3. 5. 7.]
    """

    rank, knows_padding = 1, True
    _: KW_ONLY
    padding: Any = padding_option(
        "valid",
        "valid",
        "same",
        "causal",
        help="The zeros at the ends: valid (none), same, causal (sees only the past), a number, or (before, after)",
    )


@LAYERS.add
class Conv2D(_Convolution):
    """Slides learned filters over an image.

    Each filter finds one small pattern, such as an edge, wherever in the image it occurs. The window, the strides and
    the dilation are each one number, or a pair (down, across). `padding` adds zeros around the image:

    - `"valid"` adds none.
    - `"same"` adds as many as give size / strides outputs, rounded up. An odd one goes at the bottom or on the right.
    - `2` adds two on every side, and `(1, 2)` adds one above and below and two left and right.
    - `((1, 0), (0, 2))` gives (before, after) for each axis.

    Equation:
        y[i, j] = activation(Σ over a, b of x[i × s + a × d, j × s + b × d] @ kernel[a, b] + bias)
        where s is strides and d is dilation_rate

    Shapes:
        (height, width, channels) to (new height, new width, filters). With the defaults, each size shrinks by
        kernel_size − 1. The kernel is (window height, window width, channels / groups, filters) and the bias is
        (filters,).

    Example:
        >>> nk.Sequential([nk.Conv2D(16, 3)], input_shape=(28, 28, 1)).output_shape
        (26, 26, 16)
        >>> nk.Sequential([nk.Conv2D(16, 3, strides=2, padding="same")], input_shape=(28, 28, 1)).output_shape
        (14, 14, 16)
    """

    rank = 2


@LAYERS.add
class Conv2DTranspose(_Sliding):
    """The transpose of a convolution: with strides, it makes an image larger.

    Each pixel of the input paints a small patch of the output, and the patches add up where they overlap. Decoders use
    it to grow a small image back. A `padding` given in numbers is cut off the output.

    Equation:
        z[i × s + a × d, j × s + b × d] += kernel[a, b] @ x[i, j], for each i, j, a and b
        y = activation(z + bias), where s is strides and d is dilation_rate

    Shapes:
        (height, width, channels) to (new height, new width, filters). With `padding="same"`, each size is multiplied
        by the stride. The kernel is (window height, window width, filters, channels) and the bias is (filters,).

    Example:
        >>> nk.Sequential([nk.Conv2DTranspose(8, 3, strides=2, padding="same")], input_shape=(7, 7, 16)).output_shape
        (14, 14, 8)
    """

    _: KW_ONLY
    output_padding: Any = padding_option(
        None, help="Rows and columns to add to the output, fewer than the stride", advanced=True, optional=True
    )

    def build(self, shape: Shape) -> None:
        channels = geometry.require_rank(shape, 2)
        explicit = 0 if isinstance(self.padding, str) else self.padding
        window = geometry.window_for(shape, self.kernel_size, self.strides, self.dilation_rate, explicit)
        before, after, sizes = list(window.before), list(window.after), []
        for axis, extra in enumerate(geometry.for_each_axis(self.output_padding, 2, "output_padding")):
            reach, stride = window.reach(axis), window.stride[axis]
            if extra is not None and not (isinstance(extra, int) and extra < stride):
                raise Misfit(f"an output_padding below its stride of {stride}, not {extra},")
            if self.padding == "same":
                cut = max(reach - stride, 0) if extra is None else reach // 2 * 2
                before[axis] = max(cut - (extra or 0), 0) // 2  # as in Keras, the extra is shared between the sides
                after[axis] = cut - before[axis]
            if extra is None:
                extra = max(stride - reach, 0) if isinstance(self.padding, str) else 0
            sizes.append((shape[axis] - 1) * stride + reach + extra - before[axis] - after[axis])
        if any(isinstance(size, int) and size < 1 for size in sizes):
            raise Misfit(f"less padding than {self.padding}, which cuts off all of its output,")
        self.window = window._replace(before=(before[0], before[1]), after=(after[0], after[1]))
        self.image = (*sizes, self.filters)
        taps = math.prod(window.size)
        self.declare((*window.size, self.filters, channels), self.filters, fans=(taps * channels, taps * self.filters))

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return self.finish(windows.conv_input(x, self.kernel, self.window, (x.shape[0], *self.image)), context)
