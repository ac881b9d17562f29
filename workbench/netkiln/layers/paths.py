"""The paths of layers inside a block, found from the options that it declares."""

from collections.abc import Sequence
from typing import NamedTuple

from netkiln.layers.base import Layer
from netkiln.options import options_of


class PathKey(NamedTuple):
    """One path of a block: the option that holds it, and its number where the option holds several."""

    option: str
    branch: int | None = None


# From the top of the stack to one path: at each level the block's index, and which of its paths. () is the stack.
Address = tuple[tuple[int, PathKey], ...]
Place = tuple[Address, int]  # of one layer


def every_path(layer: Layer) -> dict[PathKey, Sequence[Layer]]:
    paths: dict[PathKey, Sequence[Layer]] = {}
    for option in options_of(type(layer)):
        value = getattr(layer, option.name)
        if option.kind == "stack" and value is not None:  # as in Masking(), which then holds no layers
            paths[PathKey(option.name)] = value
        elif option.kind == "stacks":
            paths |= {PathKey(option.name, number): each for number, each in enumerate(value)}
    return paths
