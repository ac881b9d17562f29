"""Layers that vary images at random in training, against overfitting. Each row has its own draws."""

import functools
import math
from dataclasses import KW_ONLY
from typing import Any, Literal

from netkiln.errors import OptionError
from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import arange, floating
from netkiln.layers.base import LAYERS, Context, Layer
from netkiln.layers.resampling import image_size, pixels_at, sampled
from netkiln.layers.resizing import ToSize
from netkiln.options import REQUIRED, Option, option

_NUMBER = Option("number", "number")


def _number_or_pair(check: Option, value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return check.normal_form(value)
    if len(value) != 2:
        raise OptionError(f"it must be a number or a pair of numbers, but is {value!r:.80}.")
    return tuple(map(check.normal_form, value))


def _factor_option(help: str, default: Any = REQUIRED, **bounds: Any) -> Any:
    convert = functools.partial(_number_or_pair, Option("factor", "number", **bounds))
    return option(
        default, help, convert=convert, optional=default is None, suggested=0.1 if default is REQUIRED else None
    )


def _value_range(value: Any) -> tuple[float, float]:
    pair = _number_or_pair(_NUMBER, value)
    if not isinstance(pair, tuple) or pair[0] >= pair[1]:
        raise OptionError(f"it must be a lowest and a highest value, such as (0, 1), but is {value!r}.")
    return pair


def _draw(x: Tensor, context: Context) -> Tensor:
    """(rows, 1, 1): a number in [0, 1) for each image."""
    return context.uniform(floating(x)[:, :1, :1, 0])


def _draw_within(factor: Any, x: Tensor, context: Context) -> Tensor:
    """Between the two numbers of a pair, or between −factor and factor."""
    low, high = sorted(factor if isinstance(factor, tuple) else (-factor, factor))
    return low + (high - low) * _draw(x, context)


class _Variation(Layer):
    """Outside training it passes its input on."""

    family = "Augmentation"

    def forward(self, x: Tensor, context: Context) -> Tensor:
        image_size(x.shape[1:])
        return self.varied(floating(x), context) if context.training else x

    def varied(self, x: Tensor, context: Context) -> Tensor:
        raise NotImplementedError


@LAYERS.add
class RandomFlip(_Variation):
    """Mirrors half of the images in training.

    Use it where a mirror image has the same label, as with most photos but not with digits. Outside training it does
    nothing. `"horizontal_and_vertical"` decides on each flip separately, whereas Keras 3.16 does both or neither.

    Equation:
        y[i, j] = x[i, width − 1 − j] with probability 1/2 if horizontal, and likewise for i if vertical

    Shapes:
        (height, width, channels), which stays.

    Example:
        >>> image = np.array([1, 2, 3]).reshape(1, 1, 3, 1)
        >>> print(nk.Sequential([nk.RandomFlip("horizontal")]).predict(image).ravel())  # never flipped in prediction
        [1. 2. 3.]
    """

    mode: Literal["horizontal", "vertical", "horizontal_and_vertical"] = option(
        "horizontal_and_vertical",
        "Which way to mirror: horizontal swaps left and right, and vertical swaps top and bottom",
    )

    def varied(self, x: Tensor, context: Context) -> Tensor:
        for way, axis in (("horizontal", 2), ("vertical", 1)):
            if way in self.mode:
                x = ops.where(_draw(x, context)[..., None] < 0.5, ops.flip(x, axis), x)
        return x


class _Warp(_Variation):
    """Moves the pixels."""

    _: KW_ONLY
    fill_mode: Literal["reflect", "wrap", "nearest", "constant"] = option(
        "reflect",
        "What lies beyond the edges: the image mirrored (reflect) or repeated (wrap), the pixel at the edge "
        "(nearest), or fill_value (constant)",
    )
    interpolation: Literal["nearest", "bilinear"] = option(
        "bilinear",
        "How values between pixels are found: from the closest pixel, or by blending the four closest",
        advanced=True,
    )
    fill_value: float = option(0.0, "The value beyond the edges, if fill_mode is constant", advanced=True)

    def varied(self, x: Tensor, context: Context) -> Tensor:
        height, width = image_size(x.shape[1:])
        top, left = (height - 1) / 2, (width - 1) / 2
        down, across = arange(height).astype(x.dtype)[:, None] - top, arange(width).astype(x.dtype) - left
        down, across = self.sources(down, across, x, context)
        return sampled(x, down + top, across + left, self.interpolation, self.fill_mode, self.fill_value)

    def sources(self, down: Tensor, across: Tensor, x: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        """Where in `x` the output's pixel at (down, across) comes from. Both are counted from the centre."""
        raise NotImplementedError


@LAYERS.add
class RandomRotation(_Warp):
    """Turns each image about its centre by a random angle in training.

    `factor` is a share of a full turn, so 0.1 turns by up to 36° either way. A pair gives the lowest and the highest
    angle, where positive is anticlockwise. Outside training it does nothing.

    Equation:
        y = x turned by 360° × a number drawn evenly between −factor and factor

    Shapes:
        (height, width, channels), which stays.

    Example:
        >>> image = np.arange(4).reshape(1, 2, 2, 1)
        >>> print(nk.Sequential([nk.RandomRotation(0.25)]).predict(image).ravel())  # never turned in prediction
        [0. 1. 2. 3.]
    """

    factor: Any = _factor_option("The largest angle, as a share of a full turn, or a range", minimum=-1, maximum=1)

    def sources(self, down: Tensor, across: Tensor, x: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        angle = 2 * math.pi * _draw_within(self.factor, x, context)
        cos, sin = ops.cos(angle), ops.sin(angle)
        return cos * down + sin * across, cos * across - sin * down


@LAYERS.add
class RandomZoom(_Warp):
    """Zooms each image in or out by a random amount in training.

    With a factor of 0.2, the output shows between 80% and 120% of the image's height. A pair gives the lowest and the
    highest change, so `(-0.3, 0)` only zooms in. Outside training it does nothing.

    Equation:
        y[i, j] = x[i × (1 + a), j × (1 + b)], with i and j counted from the centre
        a and b are drawn evenly within ±height_factor and ±width_factor; b = a without a width_factor

    Shapes:
        (height, width, channels), which stays.

    Example:
        >>> image = np.arange(4).reshape(1, 2, 2, 1)
        >>> print(nk.Sequential([nk.RandomZoom(0.5)]).predict(image).ravel())  # never zoomed in prediction
        [0. 1. 2. 3.]
    """

    height_factor: Any = _factor_option(
        "The largest zoom, as a share of the height, or a range; negative zooms in", above=-1, maximum=1
    )
    width_factor: Any = _factor_option(
        "The same for the width, drawn separately. By default the width zooms with the height",
        None,
        above=-1,
        maximum=1,
    )

    def sources(self, down: Tensor, across: Tensor, x: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        high = _draw_within(self.height_factor, x, context)
        wide = high if self.width_factor is None else _draw_within(self.width_factor, x, context)
        return down * (1 + high), across * (1 + wide)


@LAYERS.add
class RandomTranslation(_Warp):
    """Shifts each image by a random distance in training.

    Each factor is a share of the image's size. A pair gives the lowest and the highest shift, where positive is down or
    to the right. Outside training it does nothing.

    Equation:
        y[i, j] = x[i − a × height, j − b × width]
        a and b are drawn evenly within ±height_factor and ±width_factor

    Shapes:
        (height, width, channels), which stays.

    Example:
        >>> image = np.arange(4).reshape(1, 2, 2, 1)
        >>> print(nk.Sequential([nk.RandomTranslation(0.5, 0.5)]).predict(image).ravel())  # never moved in prediction
        [0. 1. 2. 3.]
    """

    height_factor: Any = _factor_option(
        "The largest shift, as a share of the height, or a range; positive is down", minimum=-1, maximum=1
    )
    width_factor: Any = _factor_option("The same for the width; positive is to the right", minimum=-1, maximum=1)

    def sources(self, down: Tensor, across: Tensor, x: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        return (
            down - _draw_within(self.height_factor, x, context) * x.shape[1],
            across - _draw_within(self.width_factor, x, context) * x.shape[2],
        )


@LAYERS.add
class RandomCrop(ToSize):
    """Keeps a random part of each image in training.

    Outside training, or if the image is too small, its largest middle part with the same proportions is resized. Each
    image gets its own place. Keras 3.16 differs: it has one place for a whole batch, and passes on the whole image in
    prediction.

    Equation:
        y[i, j] = x[top + i, left + j], with top and left drawn evenly from the places that fit

    Shapes:
        An image of any fixed size, (old height, old width, channels), to (height, width, channels).

    Example:
        >>> nk.Sequential([nk.RandomCrop(28, 28)], input_shape=(32, 32, 3)).output_shape
        (28, 28, 3)
    """

    family = _Variation.family

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if not (self.fits_in(x) and context.training):
            return self.middle_resized(x)
        top = ops.floor(_draw(x, context) * (x.shape[1] - self.height + 1))
        left = ops.floor(_draw(x, context) * (x.shape[2] - self.width + 1))
        return pixels_at(x, top + arange(self.height)[:, None], left + arange(self.width))


class _Lighting(_Variation):
    """Changes the pixels' values, and keeps them in their range."""

    _: KW_ONLY
    value_range: Any = option(
        (0.0, 255.0), "The lowest and highest pixel value; use (0, 1) for netkiln's image loaders", convert=_value_range
    )


@LAYERS.add
class RandomContrast(_Lighting):
    """Raises or lowers each image's contrast by a random amount in training.

    With a pair `(a, b)` as the factor, the contrast is between 1 − a and 1 + b. Keras 3.16 only raises the contrast:
    its factor of 0.2 is `(0, 0.2)` here. Images from `nk.data` need `value_range=(0, 1)`. Outside training it does
    nothing.

    Equation:
        y = mean + (x − mean) × contrast, clipped to value_range, with the mean of each channel
        contrast is drawn evenly between 1 − factor and 1 + factor

    Shapes:
        (height, width, channels), which stays.

    Example:
        >>> image = np.array([0.25, 0.75]).reshape(1, 1, 2, 1)
        >>> model = nk.Sequential([nk.RandomContrast(0.5, value_range=(0, 1))])
        >>> print(model.predict(image).ravel())  # never changed in prediction
        [0.25 0.75]
    """

    factor: Any = _factor_option("The largest change of contrast, or a pair for down and up", minimum=0)

    def varied(self, x: Tensor, context: Context) -> Tensor:
        less, more = self.factor if isinstance(self.factor, tuple) else (self.factor, self.factor)
        contrast, mean = 1 + _draw_within((-less, more), x, context), x.mean((1, 2), keepdims=True)
        return ops.clip(mean + (x - mean) * contrast[..., None], *self.value_range)


@LAYERS.add
class RandomBrightness(_Lighting):
    """Makes each image lighter or darker by a random amount in training.

    A pair as the factor gives the lowest and the highest change. Images from `nk.data` need `value_range=(0, 1)`.
    Outside training it does nothing.

    Equation:
        y = x + change × (highest − lowest of value_range), clipped to value_range
        change is drawn evenly between −factor and factor, once for the whole image

    Shapes:
        (height, width, channels), which stays.

    Example:
        >>> image = np.array([0.25, 0.75]).reshape(1, 1, 2, 1)
        >>> model = nk.Sequential([nk.RandomBrightness(0.2, value_range=(0, 1))])
        >>> print(model.predict(image).ravel())  # never changed in prediction
        [0.25 0.75]
    """

    factor: Any = _factor_option("The largest change, as a share of value_range, or a range", minimum=-1, maximum=1)

    def varied(self, x: Tensor, context: Context) -> Tensor:
        low, high = self.value_range
        return ops.clip(x + (high - low) * _draw_within(self.factor, x, context)[..., None], low, high)
