"""What a seed decides: the first values of the weights, and each other stream of random numbers."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.errors import ShapeError
from netkiln.layers.core import Dense
from netkiln.layers.initializers import Draw
from netkiln.layers.pretrained import Pretrained
from netkiln.network.network import Network
from netkiln.network.sites import Site, Weight
from netkiln.options import Option

SEED = Option("seed", "integer", minimum=0, below=2**63)


def generator(seed: int, purpose: str, number: int = 0) -> np.random.Generator:
    """A stream of its own for each use of a model's seed."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int.from_bytes(purpose.encode()), number)))


class Fetched(dict[Weight, NDArray[Any]]):
    """The values of other models' weights. Each model is read once."""

    def __missing__(self, weight: Weight) -> NDArray[Any]:
        network = weight.site.network
        assert network.holder
        self.update(zip(network.weights, network.holder.weights(), strict=True))
        return self[weight]


def initial_values(network: Network, seed: int) -> Iterator[NDArray[Any]]:
    """Fresh weights; but a layer that is shared with another model, or was taken from one, brings its own.

    A pretrained base starts from its checkpoint.
    """
    theirs, published = Fetched(), functools.cache(lambda base: base._first_values())
    for number, weight in enumerate(network.weights):
        site, tie = weight.site, weight.site.tie
        origin = tie.newest if tie.settled else None if tie.newest else site.origin and newest(site.origin)
        if origin is None or not origin.weights:
            if base := next((each.given for each in site.ancestors() if isinstance(each.given, Pretrained)), None):
                yield pretrained_value(weight, published(base))
            else:
                drawn = weight.initializer(Draw(weight.shape, *weight.fans, generator(seed, "weights", number)))
                yield drawn if (scale := _head_scale(weight)) == 1 else drawn * scale
            continue
        if _shapes(origin.weights) != _shapes(site.weights):
            raise ShapeError(
                f"The weights that {site.title} brings from its model do not fit its input here. "
                "For a layer like it with fresh weights, use layer.replace()."
            )
        yield theirs[origin.weights[site.weights.index(weight)]]


def _head_scale(weight: Weight) -> float:
    """Glorot's rule expects inputs of about 1. The first Dense after a base makes up for its larger features."""
    site, layers = weight.site, weight.site.network.layers
    if site.parent or not site.network.is_chain or not isinstance(site.layer, Dense):
        return 1
    before = next((x for x in reversed(layers[: layers.index(site.layer)]) if x._built.weight_count), None)
    is_usual = site.layer.kernel_initializer == "glorot_uniform" and weight.attribute == "kernel"
    return before._head_scale if is_usual and isinstance(before, Pretrained) else 1


def pretrained_value(weight: Weight, values: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    named = next((each for each in (weight.site, *weight.site.ancestors()) if each.layer.name), weight.site)
    name = f"{named.layer.name}{weight.name.removeprefix(named.name)}"
    if name not in values or values[name].shape != weight.shape:
        has = f"one of the shape {values[name].shape}" if name in values else "none"
        raise ShapeError(f"The weight {name} needs an array of the shape {weight.shape}, but the checkpoint has {has}.")
    return values[name]


def newest(site: Site) -> Site:
    return site.tie.newest or site


def _shapes(weights: Sequence[Weight]) -> list[tuple[int, ...]]:
    return [each.shape for each in weights]
