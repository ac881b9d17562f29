"""Layers that rearrange their input and have no weights."""

from dataclasses import KW_ONLY
from typing import Any

from netkiln.errors import OptionError, ShapeError
from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import replaced
from netkiln.layers import geometry
from netkiln.layers.base import LAYERS, Context, Layer, Misfit
from netkiln.layers.resampling import FILTERS, image_size, resized
from netkiln.options import Option, option

_DIM = Option("size", "integer", minimum=-1)


def axis_option(help: str) -> Any:
    return option(-1, f"{help}: 1 is the first after the rows, and −1 the last")


def row_axis(axis: int, x: Tensor) -> int:
    """An axis of `x` that is not its rows."""
    if axis == 0 or not -x.ndim < axis < x.ndim:
        raise Misfit(f"an input that has an axis {axis} beside its rows (axis 0),")
    return axis % x.ndim


def _rank(x: Tensor) -> int:
    """How many axes lie between the rows and the channels."""
    if x.ndim not in (3, 4):
        raise Misfit("a sequence (time, features) or an image (height, width, channels)")
    return x.ndim - 2


def _target_shape(value: Any) -> tuple[int, ...]:
    dims = tuple(map(_DIM.normal_form, value if isinstance(value, list | tuple) else [value]))
    if not 1 <= len(dims) <= 8 or 0 in dims or dims.count(-1) > 1:
        raise OptionError(f"it must be up to 8 sizes above 0, of which one may be -1, but is {value!r}.")
    return dims


@LAYERS.add
class Flatten(Layer):
    """Lays all of a row's numbers out as one vector.

    Put it between convolutions and an `nk.Dense` layer. The last axis changes fastest, as in NumPy.

    Equation:
        y = x.reshape(-1), for each row

    Shapes:
        Any shape to a vector, such as (height, width, channels) to (height × width × channels,).

    Example:
        >>> print(nk.Sequential([nk.Flatten()]).predict([[[1, 2], [3, 4]]]))
        [[1. 2. 3. 4.]]
    """

    family, keeps_whole_numbers = "Shape", True

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return x.reshape(x.shape[0], -1)


@LAYERS.add
class Reshape(Layer):
    """Gives each row's numbers another shape.

    The numbers keep their order. To swap axes, use `nk.Permute`.

    Equation:
        y = x.reshape(target_shape), for each row

    Shapes:
        Any shape to `target_shape`, which must hold as many numbers.

    Example:
        >>> nk.Sequential([nk.Reshape((8, -1, 1))], input_shape=(64,)).output_shape  # 64 pixels become an image
        (8, 8, 1)
    """

    family, keeps_whole_numbers = "Shape", True
    target_shape: Any = option(
        help="The new shape of a row. One size may be -1, which stands for what is left",
        convert=_target_shape,
        suggested=(-1, 1),
    )

    def forward(self, x: Tensor, context: Context) -> Tensor:
        try:
            return x.reshape(x.shape[0], *self.target_shape)
        except ShapeError:
            raise Misfit(f"as many numbers as fill {self.target_shape}", "Change target_shape.") from None


def _order(value: Any) -> tuple[int, ...]:
    dims = tuple(map(_DIM.normal_form, value if isinstance(value, list | tuple) else [value]))
    if not dims or sorted(dims) != list(range(1, len(dims) + 1)):
        raise OptionError(f"it must have each axis once, counted from 1, such as (2, 1), but is {value!r}.")
    return dims


@LAYERS.add
class Permute(Layer):
    """Puts a row's axes in another order.

    Use it, for example, for images that have their channels first.

    Equation:
        y = x.transpose(0, dims[0], dims[1], ...), where axis 0 is the rows

    Shapes:
        The input's sizes, in the order of `dims`.

    Example:
        >>> nk.Sequential([nk.Permute((2, 3, 1))], input_shape=(3, 32, 48)).output_shape
        (32, 48, 3)
    """

    family, keeps_whole_numbers = "Shape", True
    dims: Any = option(help="The axes in their new order, counted from 1", convert=_order, suggested=(2, 1))

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if x.ndim != len(self.dims) + 1:
            raise Misfit(f"an input of {len(self.dims)} axes", "Change dims.")
        return x.transpose(0, *self.dims)


@LAYERS.add
class Reverse(Layer):
    """Turns one axis round, such as the time steps of a sequence.

    Equation:
        y[i] = x[length − 1 − i], along the axis

    Shapes:
        Any shape, which stays.

    Example:
        >>> print(nk.Sequential([nk.Reverse()]).predict([[1, 2, 3]]))
        [[3. 2. 1.]]
    """

    family, keeps_whole_numbers = "Shape", True
    _: KW_ONLY
    axis: int = option(1, "The axis to turn round: 1 is the first after the rows, and −1 the last")

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return ops.flip(x, row_axis(self.axis, x))


@LAYERS.add
class RepeatVector(Layer):
    """Makes a sequence whose every step is the input.

    It lets a recurrent decoder unfold one vector into several steps.

    Equation:
        y[t] = x, for each of the n steps

    Shapes:
        (features,) to (n, features).

    Example:
        >>> nk.Sequential([nk.RepeatVector(3)]).predict([[1, 2]])[0].tolist()
        [[1.0, 2.0], [1.0, 2.0], [1.0, 2.0]]
    """

    family, keeps_whole_numbers = "Shape", True
    n: int = option(help="How many steps the vector is repeated for", minimum=1, maximum=2**20, suggested=8)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if x.ndim != 2:
            raise Misfit("a vector")
        return ops.broadcast_to(x[:, None], (x.shape[0], self.n, x.shape[1]))


@LAYERS.add
class UpSampling(Layer):
    """Makes a sequence longer or an image larger, by repeating or blending its steps or pixels.

    It has no weights, and undoes the shrinking of a pooling layer, as in a U-Net. `"nearest"` repeats. The other
    interpolations blend as those of `nk.Resizing` do, and need an input of fixed size.

    Equation:
        y[i] = x[i // size], along each axis, with "nearest"

    Shapes:
        (time, features) to (time × size, features), or (height, width, channels) to
        (height × size, width × size, channels).

    Example:
        >>> print(nk.Sequential([nk.UpSampling(2)]).predict([[[1], [5]]]).ravel())
        [1. 1. 5. 5.]
    """

    family, keeps_whole_numbers = "Shape", True
    size: Any = geometry.sizes_option(2, help="How many times longer each axis becomes: one number, or one for each")
    _: KW_ONLY
    interpolation: str = option(
        "nearest", "How values between pixels are found", choices=("nearest", *FILTERS), added=True
    )

    def forward(self, x: Tensor, context: Context) -> Tensor:
        sizes = geometry.for_each_axis(self.size, _rank(x), "size")
        if self.interpolation != "nearest":
            if not all(isinstance(dim, int) for dim in x.shape[1:]):
                raise Misfit(f'a fixed length for "{self.interpolation}"', 'Use interpolation="nearest".')
            image, (down, across) = geometry.as_image(x.astype(context.dtype)), (1, *sizes)[-2:]
            height, width = image_size(image.shape[1:])
            return geometry.like_input(resized(image, height * down, width * across, self.interpolation), x)
        for axis, times in enumerate(sizes, 1):
            size = x.shape[axis]
            repeated = ops.broadcast_to(ops.expand_dims(x, axis + 1), replaced(x.shape, axis, size, times))
            x = repeated.reshape(replaced(x.shape, axis, size * times))
        return x


@LAYERS.add
class Slice(Layer):
    """Keeps a part of one axis, like start:stop:step in Python.

    Unlike Python, it refuses a `start` or a `stop` that lies beyond the axis.

    Equation:
        y = x[start:stop:step], along the axis

    Shapes:
        The axis gets shorter, and the others stay.

    Example:
        >>> print(nk.Sequential([nk.Slice(1, 3)]).predict([[10, 20, 30, 40]]))
        [[20. 30.]]
    """

    family, keeps_whole_numbers = "Shape", True
    start: int | None = option(None, "The first position to keep, from 0; a negative one counts from the end")
    stop: int | None = option(None, "The position to stop before")
    _: KW_ONLY
    step: int = option(
        1, "The distance between the positions to keep: 2 keeps every other one", minimum=1, advanced=True
    )
    axis: int = axis_option("The axis to cut")

    def forward(self, x: Tensor, context: Context) -> Tensor:
        axis = row_axis(self.axis, x)
        size = x.shape[axis]
        if isinstance(size, int) and (needed := max(abs(self.start or 0), abs(self.stop or 0))) > size:
            raise Misfit(f"{needed} positions along axis {self.axis}", "Change its start or stop.")
        return x[(slice(None),) * axis + (slice(self.start, self.stop, self.step),)]


@LAYERS.add
class ZeroPadding(Layer):
    """Adds zeros at the ends of a sequence, or around an image.

    For a sequence, `(1, 2)` adds one step before and two after. For an image it adds one row above and below and two
    columns left and right, and `((1, 0), (0, 2))` gives (before, after) for each axis.

    Equation:
        y = [zeros, x, zeros], along each axis but the channels

    Shapes:
        (time, features) or (height, width, channels). Each size but the last grows by its padding.

    Example:
        >>> print(nk.Sequential([nk.ZeroPadding((1, 2))]).predict([[[5], [6]]]).ravel())
        [0. 5. 6. 0. 0.]
    """

    family, keeps_whole_numbers = "Shape", True
    padding: Any = geometry.padding_option(
        1, help="How many zeros on each side: a number, or for each axis a number or a pair (before, after)"
    )

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return ops.pad(x, [(0, 0), *geometry.widths(self.padding, _rank(x)), (0, 0)])
