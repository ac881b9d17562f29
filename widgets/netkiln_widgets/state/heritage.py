"""The trained weights that an edited network keeps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import netkiln as nk
from netkiln.layers import Layer
from netkiln.network.sites import Site
from netkiln_widgets.state.journal import Journal
from netkiln_widgets.state.nesting import Origins, every_layer, paths_of
from netkiln_widgets.state.weights import Numbers, Origin, Weights


class Heritage(NamedTuple):
    donor: Weights
    origins: Origins

    @classmethod
    def of(cls, donor: Weights) -> Self:
        return cls(donor, {place: layer._built.name for place, layer in every_layer(donor.model.layers)})

    def only(self, wanted: Callable[[str], object]) -> Self | None:
        """For some layers, by their names in the donor. None if that leaves none."""
        origins = {place: name for place, name in self.origins.items() if wanted(name)}
        return self._replace(origins=origins) if origins else None


def first_weights(model: nk.Model, heritage: Heritage | None) -> Weights:
    """Of a new model, which is given those of the donor that fit. A layer keeps all its weights or none."""
    saved = heritage and heritage.donor.numbers and heritage.donor.numbers.contents
    kept: dict[str, str] = {}
    pairs: list[tuple[Site, Site]] = []
    for place, layer in every_layer(model.layers) if heritage and saved else ():
        assert heritage
        assert saved
        if name := heritage.origins.get(place):
            ours, theirs = ([*_own_sites(each)] for each in (layer, saved.network.site(name).first.layer))
            if ours and [*map(_shapes, ours)] == [*map(_shapes, theirs)]:
                kept[layer._built.name] = name
                pairs += zip(ours, theirs, strict=True)
    if not (heritage and saved and kept):
        return Weights(model, Numbers.of(model), Origin("new"), Journal.of_new(model))

    values, earlier, donor = model.named_weights(), saved.named_weights(), heritage.donor
    for first, first_old in pairs:
        for site, old in zip(first.in_each_member(), first_old.in_each_member(), strict=False):
            values |= {x.name: earlier[y.name] for x, y in zip(site.weights, old.weights, strict=True)}
    model.set_weights([*values.values()])
    model._kept = replace(donor.model._kept, threshold=None, held_out=None)
    journal = donor.journal.succeeded_by(model, {site.name: old.name for site, old in pairs})
    imported = frozenset(name for name, old in kept.items() if old in donor.imported)
    return Weights(model, Numbers.of(model), Origin("kept", kept=kept), journal, imported=imported, lesson=donor.lesson)


def has_own_weights(layer: Layer) -> bool:
    return any(_own_sites(layer))


def _own_sites(layer: Layer) -> Iterator[Site]:
    """Those with weights. An inner model is one card, while the layers in a block have cards of their own."""
    sites = [layer._built] if paths_of(layer) else layer._built.family()
    return (each for each in sites if each.weights)


def _shapes(site: Site) -> list[tuple[str, tuple[int, ...]]]:
    return [(each.attribute, each.shape) for each in site.weights]
