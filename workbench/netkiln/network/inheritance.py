"""Starts a model from the weights of another, where their names and shapes match."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Protocol

from numpy.typing import NDArray

from netkiln.errors import OptionError, unknown
from netkiln.network.network import Network


class Weighted(Protocol):
    network: Network

    def named_weights(self) -> dict[str, NDArray[Any]]: ...


@dataclass(frozen=True, repr=False)
class Inherited:
    """What `model.inherit` did with each weight.

    Attributes:
        copied: The names of the model's weights that were copied, such as `"dense_1/kernel"`.
        skipped: A dict from the name of each of its other weights to the reason.
        unused: The names of the source's weights that none of the model's stands for.

    Example:
        >>> old = nk.Sequential([nk.Dense(3, use_bias=False)], input_shape=(4,))
        >>> nk.Sequential([nk.Dense(3)]).inherit(old)
        Copied 1 of 2 weight arrays: dense_1/kernel.
        Skipped dense_1/bias: the source has no dense_1/bias.
    """

    copied: list[str]
    skipped: dict[str, str]
    unused: list[str]

    def __repr__(self) -> str:
        total = len(self.copied) + len(self.skipped)
        lines = [
            f"Copied {len(self.copied)} of {total} weight arrays"
            + (f": {', '.join(self.copied)}." if self.copied else ".")
        ]
        lines += [f"Skipped {name}: {why}." for name, why in self.skipped.items()]
        return "\n".join(lines + [f"Only the source has {', '.join(self.unused)}."] * bool(self.unused))


def inherited(model: Weighted, source: Weighted, pattern: Any, layers: Any) -> tuple[list[NDArray[Any]], Inherited]:
    """The model's new weights, in order."""
    ours, theirs, origins = model.named_weights(), source.named_weights(), _origins(model, source, layers)
    chosen, copied, skipped, used = _chosen(list(ours), pattern), [], {}, set()
    for weight in model.network.weights:
        name, layer = weight.name, origins.get(weight.site.name)
        origin = f"{layer}/{weight.attribute}"
        if name not in chosen or layer is None:
            skipped[name] = "it was not chosen"
        elif origin not in theirs:
            skipped[name] = f"the source has no {origin}"
        elif theirs[origin].shape != weight.shape:
            skipped[name] = f"its shape is {weight.shape} here, and {theirs[origin].shape} in the source"
        else:
            copied.append(name)
            ours[name] = theirs[origin]
        used |= {origin} if layer else set()
    return list(ours.values()), Inherited(copied, skipped, [name for name in theirs if name not in used])


def _origins(model: Weighted, source: Weighted, layers: Any) -> Mapping[str, str]:
    """For each layer that may inherit, the source's layer. A name in an ensemble stands for all its members."""
    if layers is None:
        return {site.name: site.name for site in model.network.sites}
    if not isinstance(layers, Mapping):
        raise OptionError(
            f"inherit, option layers: it must be a dict from the model's layer names to the source's, such as "
            f'{{"dense_2": "dense_1"}}, but is {layers!r:.80}. To choose layers by name alone, use pattern.'
        )
    for whose, holder, names in (("model", model, layers), ("source", source, layers.values())):
        known = [site.name for site in holder.network.sites]
        for name in names:
            if name not in known:
                raise OptionError(unknown(f"layer of the {whose}", name, known))
    members = (
        zip(model.network.site(name).in_each_member(), source.network.site(origin).in_each_member(), strict=False)
        for name, origin in layers.items()
    )
    return {ours.name: theirs.name for pairs in members for ours, theirs in pairs} | dict(layers)


def _chosen(names: list[str], given: Any) -> set[str]:
    patterns = given if isinstance(given, list | tuple) else [given]
    chosen = set()
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise OptionError(f'inherit, option pattern: it must be text such as "conv*", but is {pattern!r:.80}.')
        found = {
            name
            for name in names
            if any(each == pattern or fnmatchcase(each, pattern) for each in (name, name.rpartition("/")[0]))
        }
        if names and not found:
            raise OptionError(f"The pattern {pattern!r} matches none of the model's weights: {', '.join(names):.600}.")
        chosen |= found
    return chosen
