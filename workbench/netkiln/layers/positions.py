"""Layers that make a transformer's input: patches of an image as steps, and a code for each step's position."""

import math
from dataclasses import KW_ONLY
from typing import Any

from netkiln.errors import ShapeError
from netkiln.graph import Tensor, ops, windows
from netkiln.graph.primitives import arange
from netkiln.graph.sizes import Shape
from netkiln.layers import geometry
from netkiln.layers.base import LAYERS, Context, Layer, Misfit, features
from netkiln.layers.core import Affine
from netkiln.layers.initializers import initializer_option
from netkiln.layers.resampling import image_size
from netkiln.options import option


@LAYERS.add
class PositionEncoding(Layer):
    """Adds to each step a vector that tells its position.

    Put it before the first attention layer, which cannot otherwise know the order of the steps. The fixed waves serve
    sequences of any length, and a learned table serves up to `max_length` steps. Steps count from 0, and masked ones
    count too.

    Equation:
        angle = t / max_wavelength^(2i / features)
        y[t, 2i] = x[t, 2i] + sin(angle)
        y[t, 2i + 1] = x[t, 2i + 1] + cos(angle)

        with learned=True:
        y[t] = x[t] + embeddings[t]

    Shapes:
        (time, features), which stays. The learned table is (max_length, features).

    Example:
        >>> print(nk.Sequential([nk.PositionEncoding()]).predict(np.zeros((1, 3, 2)))[0].round(2))  # sin t and cos t
        [[ 0.    1.  ]
         [ 0.84  0.54]
         [ 0.91 -0.42]]
    """

    family, knows_padding = "Attention", True
    _: KW_ONLY
    learned: bool = option(False, "Learn a vector for each position, in place of fixed waves")
    max_length: int | None = option(
        None,
        "The most steps that a learned table serves. By default it is the input's length, which must then be fixed",
        minimum=1,
        maximum=2**24,
    )
    max_wavelength: float = option(
        10000.0, "The slowest of the fixed waves takes about 2π times this many steps", minimum=1, advanced=True
    )
    embeddings_initializer: Any = initializer_option("random_uniform", "the table")

    def build(self, shape: Shape) -> None:
        if len(shape) != 2:
            before = "a PatchEmbedding" if len(shape) == 3 else "an Embedding"
            raise Misfit("a sequence (time, features)", f"Put {before} before it.")
        steps, width = shape[0], features(shape)
        if not self.learned:
            return
        if not isinstance(steps, int) and self.max_length is None:
            raise Misfit("a fixed length for its learned table", "Set max_length to the most steps that it will get.")
        if isinstance(steps, int) and steps > (self.max_length or steps):
            raise Misfit(f"at most max_length={self.max_length:,} steps", "Raise max_length, or leave it empty.")
        self.embeddings = self.weight((self.max_length or steps, width), self.embeddings_initializer)

    def _check_length(self, steps: int) -> None:
        if self.learned and steps > (self.max_length or steps):
            raise ShapeError(
                f"Sequences of {steps:,} steps are too long for {self._built.title}, which has learned "
                f"max_length={self.max_length:,} positions. Cut them, or use fixed positions with learned=False."
            )

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if self.learned:
            return x + self.embeddings[: x.shape[1]]
        feature = arange(x.shape[2]).astype(x.dtype)
        pair = ops.floor(feature / 2) * 2
        speed = ops.exp(pair * (-math.log(self.max_wavelength) / features(x.shape)))
        return x + ops.sin(arange(x.shape[1]).astype(x.dtype)[:, None] * speed + (feature - pair) * (math.pi / 2))


@LAYERS.add
class PatchEmbedding(Affine):
    """Cuts an image into patches, and makes a step of each, for a transformer.

    The patches come row after row. Pixels at the right and the bottom that fill no patch are left out. To answer from
    the `class_token`, put `nk.Slice(0, 1, axis=1)` and `nk.Flatten()` after the last block.

    Equation:
        y[p] = activation(Σ over a, b of patch p[a, b] @ kernel[a, b] + bias)

    Shapes:
        (height, width, channels) to (patches, units), with one more step for a `class_token`. The kernel is
        (patch height, patch width, channels, units), like that of a convolution.

    Example:
        >>> nk.Sequential([nk.PatchEmbedding(32, patch_size=7)], input_shape=(28, 28, 1)).output_shape  # 4 × 4 patches
        (16, 32)
    """

    family = "Attention"
    units: int = option(help="The size of each patch's vector", minimum=1, suggested=32)
    patch_size: Any = geometry.sizes_option(help="The side of a patch in pixels, or its height and width", suggested=4)
    _: KW_ONLY
    class_token: bool = option(
        False, "Put one more step first, a learned vector, in which later blocks can sum the image up"
    )

    def build(self, shape: Shape) -> None:
        size, patch = image_size(shape), geometry.for_each_axis(self.patch_size, 2, "patch_size")
        if size[0] < patch[0] or size[1] < patch[1]:
            raise Misfit(f"room for a patch of {patch[0]} × {patch[1]}", "Use a smaller patch_size.")
        self.window = geometry.window_for(shape, patch, patch, 1, "valid")
        inputs = math.prod(patch) * features(shape)
        self.declare((*patch, features(shape), self.units), self.units, fans=(inputs, self.units))
        if self.class_token:
            self.token = self.weight((self.units,), "random_uniform")

    def forward(self, x: Tensor, context: Context) -> Tensor:
        steps = self.finish(windows.conv(x, self.kernel, self.window), context).reshape(x.shape[0], -1, self.units)
        if not self.class_token:
            return steps
        return ops.concatenate([ops.broadcast_to(self.token, (x.shape[0], 1, self.units)), steps], 1)
