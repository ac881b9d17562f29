"""A graph as a list that is only read: its inputs, each layer with what it takes, and its outputs."""

from html import escape

from netkiln.layers import Layer
from netkiln.layers.context import entries
from netkiln.layers.submodel import Submodel
from netkiln.network.network import Network
from netkiln.network.ports import open_shape
from netkiln.network.sites import Site
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import counted, set_visible, styled
from netkiln_widgets.panes.facts import labelled, size_words
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.state.experiment import Experiment
from netkiln_widgets.state.nesting import is_frozen

EDITED_IN_PYTHON = "This model is a graph, so its layers and their connections are edited in Python."


class GraphPane(Pane):
    """One widget for all, since a graph may have hundreds of layers. screen.js works the snowflakes."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.widget = styled(lazy_widgets.HTML(), "graph")
        self._drawn: tuple[object, ...] = ()

    def refresh(self) -> None:
        design, model = self.experiment.setup.design, self.experiment.setup.model
        set_visible(self.widget, design.is_graph)
        if self._drawn != (design, model):
            self._drawn = design, model
            self.widget.value = _listed(model._network) if model and design.is_graph else ""


def folded_layers(layer: Layer) -> str:
    """Of an inner model or a block, as HTML that unfolds on a click."""
    if "_site" in vars(layer):
        lines = [_layer(each) for each in layer._built.children if each.is_listed]
    else:
        lines = [_node(escape(_kind(each))) for each in getattr(layer, "layers", ())]
    return f"<details><summary>{counted(len(lines), 'layer')} inside</summary>{''.join(lines)}</details>" * bool(lines)


def _listed(network: Network) -> str:
    makers = [each.name for each in network.inputs] + [each._built.name for each in network.calls]
    inputs = [
        _port(each.name, open_shape(each.shape), "whole numbers" * (each.dtype == "int32")) for each in network.inputs
    ]
    layers = [
        _layer(each._built, _snowflake(call.layer, network.layers[call.layer]))
        for each, call in zip(network.calls, network.wiring.calls, strict=True)
    ]
    outputs = [
        _port(each.name, open_shape(each.shape), f"from {makers[source.value]}")
        for each, source in zip(network.outputs, network.wiring.outputs, strict=True)
    ]
    sections = {"Input": inputs, "Layer": layers, "Output": outputs}
    listed = (f"<h4>{title}{'s' * (len(each) > 1)}</h4>{''.join(each)}" for title, each in sections.items())
    return f'<p class="nk-quiet">{EDITED_IN_PYTHON}</p>{"".join(listed)}'


def _port(name: str, shape: tuple[int | None, ...], note: str) -> str:
    return _node(f"<b>{escape(name)}</b> {labelled(shape)}{_aside(note)}", "nk-port")


def _layer(site: Site, button: str = "") -> str:
    shapes = " and ".join(labelled(open_shape(each.shape[1:])) for each in entries(site.outputs))
    weights = size_words(site.weight_count, 0, frozen=not site.trainable or is_frozen(site.layer))
    scope = f"{site.parent.name}/" if site.parent else ""  # which the entry around it has said already
    if site.repeats and site.first.used_weights():
        weights = f"shares the weights of {site.first.name.removeprefix(scope)}"
    sources = ", ".join(each.removeprefix(scope) or "its input" for each in site.sources)
    takes = f"{escape(sources)} " * bool(sources)
    heading = f"<div><b>{escape(site.name.removeprefix(scope))}</b> {_quiet(_kind(site.layer))}</div>"
    return _node(f"{button}{heading}<div>{takes}→ {shapes}{_aside(weights)}</div>{folded_layers(site.layer)}")


def _snowflake(index: int, layer: Layer) -> str:
    if not layer._built.used_weights():
        return ""
    state, verb = (" nk-pressed", "Unfreeze") if is_frozen(layer) else ("", "Freeze")
    attributes = f'class="jupyter-button nk-icon{state}" title="{verb} the weights" data-freeze="{index}"'
    return f'<button {attributes}><i class="fa fa-snowflake-o"></i></button>'


def _kind(layer: Layer) -> str:
    if layer.nests:
        return "Model" if isinstance(layer, Submodel) else type(layer).__name__
    return repr(layer.replace(name=None, trainable=True))


def _node(content: str, kind: str = "") -> str:
    return f'<div class="nk-node {kind}">{content}</div>'


def _aside(words: str) -> str:
    return _quiet(f" · {words}") * bool(words)


def _quiet(words: str) -> str:
    return f'<span class="nk-quiet">{escape(words)}</span>'
