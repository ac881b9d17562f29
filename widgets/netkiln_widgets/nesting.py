"""Reading and rewriting the paths inside blocks, from the options that a block declares."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from netkiln.layers import Layer, Outline
from netkiln.layers.recurrent import Bidirectional
from netkiln.options import options_of


class PathKey(NamedTuple):
    """One path of a block: the option that holds it, and its number where the option holds several."""

    option: str
    branch: int | None = None


# From the top of the stack to one path: at each level the block's index, and which of its paths. () is the stack.
Address = tuple[tuple[int, PathKey], ...]


def paths_of(layer: Layer) -> dict[PathKey, Sequence[Layer]]:
    """In the order of `Outline.inner`. Empty for a layer that is not a block."""
    paths: dict[PathKey, Sequence[Layer]] = {}
    for option in options_of(type(layer)):
        value = getattr(layer, option.name)
        if option.kind == "stack":
            paths[PathKey(option.name)] = value
        elif option.kind == "stacks":
            paths |= {PathKey(option.name, number): each for number, each in enumerate(value)}
    return paths


def layers_at(layers: Sequence[Layer], address: Address) -> list[Layer]:
    for index, key in address:
        layers = paths_of(layers[index])[key]
    return list(layers)


def with_layers_at(layers: Sequence[Layer], address: Address, new: Sequence[Layer]) -> list[Layer]:
    """A copy of `layers`, without any model's weights, in which the path at `address` is `new`."""
    if not address:
        return [layer.replace() for layer in new]
    (index, key), copies = address[0], [layer.replace() for layer in layers]
    block = copies[index]
    if isinstance(block, Bidirectional) and key.option == "layer" and _has_twin(block):
        block = block.replace(backward_layer=())  # so that the twin follows the edit
    value: list[Layer] | list[list[Layer]] = (path := with_layers_at(paths_of(block)[key], address[1:], new))
    if key.branch is not None:
        value = [path if number == key.branch else each for number, each in enumerate(getattr(block, key.option))]
    copies[index] = block.replace(**{key.option: value})
    return copies


def _has_twin(block: Bidirectional) -> bool:
    ahead, back = ([each.replace(name=None).to_config() for each in path] for path in paths_of(block).values())
    return ahead == back


def every_outline(outlines: Sequence[Outline]) -> Iterator[Outline]:
    """Each one, followed by those inside it."""
    for each in outlines:
        yield each
        yield from every_outline(each.inner)
