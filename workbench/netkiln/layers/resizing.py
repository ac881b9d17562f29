"""Layers that give images another height and width."""

from dataclasses import KW_ONLY
from typing import Literal

from netkiln.graph import Tensor
from netkiln.layers.base import LAYERS, Context, Layer, Misfit
from netkiln.layers.resampling import FILTERS, cropped_like, image_size, middle, padded_like, resized
from netkiln.options import option


class ToSize(Layer):
    """A layer whose output has a given height and width."""

    family = "Image size"
    height: int = option(help="The output's height, in pixels", minimum=1, maximum=2**20, suggested=8)
    width: int = option(help="The output's width, in pixels", minimum=1, maximum=2**20, suggested=8)

    def fits_in(self, x: Tensor) -> bool:
        height, width = image_size(x.shape[1:])
        return self.height <= height and self.width <= width

    def middle_resized(self, x: Tensor) -> Tensor:
        return resized(cropped_like(x, self.height, self.width), self.height, self.width)


@LAYERS.add
class Resizing(ToSize):
    """Stretches or shrinks an image to a given size.

    The interpolation `"nearest"` copies the closest pixel, which suits masks and labels. `"bilinear"` blends the two
    closest along each axis. `"bicubic"`, `"lanczos3"` and `"lanczos5"` blend 4, 6 and 10, and are sharper.

    Equation:
        y[i] = x at the place (i + 0.5) × old size / new size − 0.5, along each axis

    Shapes:
        An image of any fixed size, (old height, old width, channels), to (height, width, channels).

    Example:
        >>> image = np.array([0, 8]).reshape(1, 1, 2, 1)  # one image of 1 × 2 pixels
        >>> print(nk.Sequential([nk.Resizing(1, 4)]).predict(image).ravel())
        [0. 2. 6. 8.]
    """

    _: KW_ONLY
    interpolation: str = option("bilinear", "How values between pixels are found", choices=("nearest", *FILTERS))
    crop_to_aspect_ratio: bool = option(False, "Cut two sides off first, so that nothing is distorted")
    pad_to_aspect_ratio: bool = option(False, "Add bars on two sides first, so that nothing is distorted")
    fill_mode: Literal["constant"] = option("constant", "How the bars are filled", advanced=True)
    fill_value: float = option(0.0, "The value of the bars", advanced=True)
    antialias: bool = option(
        False,
        "When shrinking, blend all the pixels that a new one covers. It has no effect with nearest",
        advanced=True,
    )

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if self.crop_to_aspect_ratio and self.pad_to_aspect_ratio:
            raise Misfit("crop_to_aspect_ratio or pad_to_aspect_ratio, not both,", "Turn one of them off.")
        if self.crop_to_aspect_ratio:
            x = cropped_like(x, self.height, self.width)
        if self.pad_to_aspect_ratio:
            x = padded_like(x, self.height, self.width, self.fill_value)
        return resized(x, self.height, self.width, self.interpolation, self.antialias)


@LAYERS.add
class CenterCrop(ToSize):
    """Keeps the middle of an image.

    If the image is too small for that, its largest middle part with the same proportions is resized.

    Equation:
        y[i, j] = x[i + (old height − height) // 2, j + (old width − width) // 2]

    Shapes:
        An image of any fixed size, (old height, old width, channels), to (height, width, channels).

    Example:
        >>> image = np.arange(16).reshape(1, 4, 4, 1)
        >>> print(nk.Sequential([nk.CenterCrop(2, 2)]).predict(image)[0, :, :, 0])
        [[ 5.  6.]
         [ 9. 10.]]
    """

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return middle(x, self.height, self.width) if self.fits_in(x) else self.middle_resized(x)
