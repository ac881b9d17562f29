"""The sizes, strides and padding of layers that slide a window along a sequence or over an image."""

import functools
from collections.abc import Sequence
from typing import Any

from netkiln.errors import OptionError
from netkiln.graph import Tensor
from netkiln.graph.sizes import Dim, Shape, Size
from netkiln.graph.windows import Window
from netkiln.layers.base import Misfit, features
from netkiln.options import REQUIRED, Option, option

_SIZE = Option("size", "integer", minimum=1, maximum=2**20)
_WIDTH = Option("width", "integer", minimum=0, maximum=2**20)
PADDING_HELP = "The padding around the input: valid (none), same (keeps the size at stride 1), or numbers"


def _numbers(check: Option, depth: int, value: Any) -> Any:
    if isinstance(value, list | tuple) and depth and 1 <= len(value) <= 2:
        return tuple(_numbers(check, depth - 1, each) for each in value)
    return check.normal_form(value)


def sizes_option(default: Any = REQUIRED, *, help: str, **details: Any) -> Any:
    """One number for all axes, or one for each."""
    return option(default, help, convert=functools.partial(_numbers, _SIZE, 1), **details)


def padding_option(default: Any, *words: str, help: str = PADDING_HELP, **details: Any) -> Any:
    def convert(value: Any) -> Any:
        if isinstance(value, str) and value.lower() not in words:
            raise OptionError(
                f"it must be {''.join(f'{word!r}, ' for word in words)}or whole numbers, but is {value!r}."
            )
        return value.lower() if isinstance(value, str) else _numbers(_WIDTH, 2, value)

    return option(default, help, convert=convert, **details)


def for_each_axis(value: Any, rank: int, name: str) -> tuple[Any, ...]:
    if isinstance(value, tuple) and len(value) != rank:
        raise Misfit(f"{rank} number{'s' * (rank > 1)} for its {name}, not {value},")
    return value if isinstance(value, tuple) else (value,) * rank


def widths(padding: Any, rank: int) -> list[tuple[int, int]]:
    """Explicit padding as (before, after) for each axis. Along a sequence, a pair is that already."""
    if rank == 1 and isinstance(padding, tuple) and len(padding) == 2:
        padding = (padding,)
    pairs = [for_each_axis(each, 2, "padding of an axis") for each in for_each_axis(padding, rank, "padding")]
    if not all(isinstance(each, int) for pair in pairs for each in pair):
        raise Misfit(f"one pair of numbers for its padding, not {padding},")
    return [(before, after) for before, after in pairs]


def require_rank(shape: Shape, rank: int) -> int:
    """Checks for `rank` axes to slide along, and returns the number of channels."""
    if len(shape) != rank + 1:
        needs = "a sequence (time, features)" if rank == 1 else "an image (height, width, channels)"
        advice = []
        if len(shape) == rank:
            advice.append("If there is just one channel, add that axis with a Reshape layer.")
        if len(shape) == 1:
            advice.append("Put it before any Flatten or global pooling, or use a Dense layer.")
        if len(shape) == 4 - rank:
            advice.append(f"For what it gets, use the {3 - rank}D kind of this layer.")
        raise Misfit(needs, " ".join(advice))
    return features(shape)


def same_padding(length: Dim, reach: int, stride: int) -> tuple[Dim, Dim]:
    """As much as gives ceil(length / stride) places, with the odd one after."""
    total = ((length + (stride - 1)) // stride - 1) * stride + reach - length
    if reach == 1 or (isinstance(total, int) and total < 0):
        return 0, 0
    if isinstance(total, Size) and reach < stride:
        raise Misfit('a fixed length for "same" padding with a stride beyond its window,')
    return total // 2, total - total // 2


def window_for(shape: Shape, size: Any, strides: Any, dilation: Any, padding: Any, groups: int = 1) -> Window:
    """The window of a layer over one row of `shape`, as a window over images."""
    rank = len(shape) - 1
    named = {"window": size, "strides": strides, "dilation_rate": dilation}
    sizes, steps, gaps = (for_each_axis(value, rank, name) for name, value in named.items())
    reaches = [(each - 1) * gap + 1 for each, gap in zip(sizes, gaps, strict=True)]
    pairs: Sequence[tuple[Dim, Dim]]
    if padding == "same":
        pairs = [same_padding(*axis) for axis in zip(shape[:-1], reaches, steps, strict=True)]
    else:
        pairs = [(reaches[0] - 1, 0)] if padding == "causal" else widths(0 if padding == "valid" else padding, rank)
    before, after = zip(*[(0, 0)] * (2 - rank), *pairs, strict=True)
    sizes, steps, gaps = ((1,) * (2 - rank) + each for each in (sizes, steps, gaps))
    return Window(sizes, steps, gaps, before, after, groups)


def require_fit(shape: Shape, window: Window) -> None:
    image = (1, 1, *shape) if len(shape) == 2 else (1, *shape)
    if any(isinstance(size, int) and size < window.reach(axis) for axis, size in enumerate(window.padded(image))):
        reach = " × ".join(str(window.reach(axis)) for axis in range(3 - len(shape), 2))
        raise Misfit(
            f"room for its window of {reach}", 'Use a smaller window or padding="same", or shrink less before it.'
        )


def as_image(x: Tensor) -> Tensor:
    return x if x.ndim == 4 else x[:, None]


def like_input(image: Tensor, x: Tensor) -> Tensor:
    return image if x.ndim == 4 else image[:, 0]
