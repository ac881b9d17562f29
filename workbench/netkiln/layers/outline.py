"""The shapes and sizes of a stack that is still being edited, and so may be wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

from netkiln.errors import NetkilnError
from netkiln.layers.base import Layer
from netkiln.layers.network import InputShape, Network, Site, open_shape


@dataclass(frozen=True)
class Outline:
    """What a layer will be in a stack. From an error on, shapes are unknown."""

    name: str
    output_shape: InputShape | None
    weights: int
    error: str | None = None
    inner: tuple["Outline", ...] = ()  # a block's layers, path after path, as far as they could be built


def outline(layers: Sequence[Layer], input_shape: InputShape | None) -> list[Outline]:
    """It never raises: an error stands at the layer that causes it."""
    network = Network(input_shape or (), "float32")
    result: list[Outline] = []
    for layer in layers:
        if input_shape is None or (result and result[-1].output_shape is None):
            result.append(Outline(network.name_for(layer), None, 0))
            continue
        first, error = len(network.sites), None
        try:
            network.extend([layer])
        except Exception as fault:  # a user's own layer may raise anything, and its card should show it
            error = str(fault) if isinstance(fault, NetkilnError) else f"{type(fault).__name__}: {fault}"
        sites = network.sites[first:]
        result.append(_outline(sites[0], error) if sites else Outline(network.name_for(layer), None, 0, error))
    return result


def _outline(site: Site, error: str | None) -> Outline:
    children = [each for each in site.network.sites if each.parent is site]
    inner = tuple(_outline(each, error if each.output_shape is None else None) for each in children)
    if error or site.output_shape is None:
        return Outline(site.name, None, 0, None if any(each.output_shape is None for each in inner) else error, inner)
    return Outline(site.name, open_shape(site.output_shape), site.weight_count, None, inner)
