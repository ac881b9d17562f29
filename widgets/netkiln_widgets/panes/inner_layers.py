"""The layers of an inner model, as a list in its card that is only read."""

from html import escape

from netkiln.layers import Layer
from netkiln.layers.context import entries
from netkiln.layers.submodel import Submodel
from netkiln.network.ports import open_shape
from netkiln.network.sites import Site
from netkiln_widgets.controls.elements import counted
from netkiln_widgets.panes.facts import labelled, size_words
from netkiln_widgets.state.nesting import is_frozen


def folded_layers(layer: Layer) -> str:
    """Of an inner model or a block, as HTML that unfolds on a click."""
    if "_site" in vars(layer):
        lines = [_layer(each) for each in layer._built.children if each.is_listed]
    else:
        lines = [_node(escape(_kind(each))) for each in getattr(layer, "layers", ())]
    return f"<details><summary>{counted(len(lines), 'layer')} inside</summary>{''.join(lines)}</details>" * bool(lines)


def _layer(site: Site) -> str:
    shapes = " and ".join(labelled(open_shape(each.shape[1:])) for each in entries(site.outputs))
    weights = size_words(site.weight_count, 0, frozen=not site.trainable or is_frozen(site.layer))
    scope = f"{site.parent.name}/" if site.parent else ""  # which the entry around it has said already
    if site.repeats and site.first.used_weights():
        weights = f"shares the weights of {site.first.name.removeprefix(scope)}"
    sources = ", ".join(each.removeprefix(scope) or "its input" for each in site.sources)
    takes = f"{escape(sources)} " * bool(sources)
    heading = f"<div><b>{escape(site.name.removeprefix(scope))}</b> {_quiet(_kind(site.layer))}</div>"
    return _node(f"{heading}<div>{takes}→ {shapes}{_aside(weights)}</div>{folded_layers(site.layer)}")


def _kind(layer: Layer) -> str:
    if layer.nests:
        return "Model" if isinstance(layer, Submodel) else type(layer).__name__
    return repr(layer.replace(name=None, trainable=True))


def _node(content: str) -> str:
    return f'<div class="nk-node">{content}</div>'


def _aside(words: str) -> str:
    return _quiet(f" · {words}") * bool(words)


def _quiet(words: str) -> str:
    return f'<span class="nk-quiet">{escape(words)}</span>'
