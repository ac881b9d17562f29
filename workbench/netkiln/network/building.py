"""Builds layers for their inputs: names them, has them declare their weights, and says why one does not fit."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from netkiln.errors import CallError, OptionError, ShapeError, TooLargeError
from netkiln.graph import Tensor
from netkiln.graph.primitives import stored
from netkiln.graph.sizes import ROWS, Size, has_rows
from netkiln.graph.tracing import collecting, sketching
from netkiln.layers.base import MOST_LAYERS, Layer, Misfit, in_words
from netkiln.layers.context import Context, Values, entries, shaped_like
from netkiln.layers.submodel import Submodel
from netkiln.layers.wiring import ValueRef, Wiring
from netkiln.network.ports import numbered, time_axes
from netkiln.network.sites import Site, parts_of
from netkiln.network.ties import Tie
from netkiln.options import snake_case
from netkiln.registry import is_built_in

if TYPE_CHECKING:
    from netkiln.network.network import Network

MOST_NESTING = 16

# What Python and NumPy say of the usual slips in a first layer of one's own, and the way out.
_SLIPS = {
    "'Tensor' does not support ufuncs": "gives a tensor to NumPy. Use nk.ops, as in nk.ops.tanh(x) for np.tanh(x).",
    ".forward() takes 2 positional arguments but 3": "needs forward(self, x, context), even if it uses no context.",
}


class LengthsDiffer(Exception):
    """A layer has failed on sequences from several inputs. It may take them if they have one length."""

    def __init__(self, times: Sequence[Size]) -> None:
        self.times = times


class BuiltGraph(NamedTuple):
    layers: tuple[Layer, ...]
    calls: list[Layer]
    outputs: list[Tensor]
    activations: list[str]


class Builder:
    def __init__(self, network: "Network") -> None:
        self.network = network
        self.source = "the input"  # of the layer that is built next
        self.needs_survey = False  # some layer has checks or a mask, which only a pass through all of them can follow
        self._top: list[Site] = []
        self._kinds: Counter[str] = Counter()
        self._named: dict[str, Site] = {}
        self._firsts: dict[Tie, Site] = {}
        self._calls: Counter[Site] = Counter()
        self._twins: Counter[Site] = Counter()
        self._squashes: dict[Site, list[str]] = {}

    def chain(
        self, layers: Sequence[Layer], x: Tensor, parent: Site | None, source: str
    ) -> tuple[tuple[Layer, ...], Tensor]:
        """Builds copies of `layers`, one after another, and returns them with their output."""
        built, self.source, siblings = [], source, parent.children if parent else self._top
        for given in layers:
            site = self._site_for(given, parent, len(siblings))
            x = self._built(site, x, single=not (parent and parent.layer.takes_state))
            built.append(site.layer)
        return tuple(built), x

    def graph(
        self,
        layers: Sequence[Layer],
        wiring: Wiring,
        inputs: Sequence[Tensor],
        named: Sequence[tuple[str, str]],
        parent: Site | None,
    ) -> BuiltGraph:
        """`named` has the name of each input, and what an error calls it."""
        wiring.check([each.name or type(each).__name__ for each in layers], len(inputs))
        self.tie_up(wiring, parent)
        sites: list[Site] = []

        def origin(source: ValueRef) -> tuple[str, str]:
            site = None if source.value < len(inputs) else sites[source.value - len(inputs)]
            return (site.name, site.title) if site else named[source.value]

        def call(number: int, x: Values) -> Values:
            position, sources = wiring.calls[number].layer, [*map(origin, wiring.sources_of(number))]
            sites.append(site := self._site_for(layers[position], parent, position))
            site.sources, self.source = [name for name, _ in sources], " and ".join(title for _, title in sources)
            try:
                return self._built(site, x)
            except ShapeError:
                for joined in (entries(x)[site.layer.attends :], entries(x)):  # a query may keep a length of its own
                    if len(times := time_axes(dim for each in joined for dim in each.shape)) > 1:
                        raise LengthsDiffer(times) from None
                raise

        outputs = wiring.walk(inputs, call)
        firsts = {site.key: site.layer for site in reversed(sites)}
        calls = [site.layer for site in sites]
        activations = [self.activation(wiring, calls, each) for each in wiring.outputs]
        return BuiltGraph(tuple(firsts[i] for i in range(len(layers))), calls, outputs, activations)

    def alone(self, layer: Layer, x: Values, source: str) -> Values:
        """The outputs of one layer, which has no place in a model yet."""
        self.source, self.network.is_chain = source, False
        site = self._site_for(layer, None, 0)
        site.name = layer.name or ""
        return self._built(site, x)

    def tie_up(self, wiring: Wiring, parent: Site | None) -> None:
        root = parent.tie if parent else self.network.tie
        for later, first in wiring.shared:
            root.at(later[:-1]).inner[later[-1]] = root.at(first)

    def activation(self, wiring: Wiring, calls: Sequence[Layer], source: ValueRef) -> str:
        """The last activation function before a value, if no layer with weights comes after it."""
        while source.value >= wiring.inputs:
            number = source.value - wiring.inputs
            layer, site = calls[number], calls[number]._built
            if layer.enabled:
                keys = list(site.outputs) if isinstance(site.outputs, dict) else range(len(entries(site.outputs)))
                which = 0 if source.key is None else keys.index(source.key)  # type: ignore[arg-type]
                own = layer._activations[which] if isinstance(layer, Submodel) else layer.options().get("activation")
                if site.member_layers:  # an ensemble ends as its members do
                    members = Wiring.chain(site.member_layers)
                    own = self.activation(members, [x.layer for x in site.children], members.outputs[0])
                named = self._squashes[site][which] or own or "linear"
                if named != "linear" or layer.nests or len(site.inputs) > 1 or site.first.weight_count:
                    return named
            source = wiring.sources_of(number)[0]
        return "linear"

    def part(self, layer: Layer, x: Values, owner: Site, attribute: str) -> Site:
        """Builds a layer that `owner` holds. It is not copied, so that the owner can read its weights."""
        if owner.outputs is not None:
            raise ShapeError(f"{owner.title} calls its {attribute} only in some passes. Call it in prediction too.")
        outer, self.source = self.source, owner.title
        self._built(site := self._site_for(layer, owner, attribute), x)
        self.source = outer
        return site

    def again(self, first: Site, x: Values) -> Site:
        """A further call, on rows of another shape, that is no part of the network's list."""
        outer, self.source = self.source, "a later call"
        self._built(site := self._site_for(first.layer, first.parent, first.key, is_listed=False), x)
        self.source = outer
        return site

    def name_for(self, layer: Layer, parent: Site | None = None) -> str:
        """The name of the next layer: its own, or its kind with a count."""
        scope = next((each for each in (parent, *parent.ancestors()) if each.has_scope), None) if parent else None
        kind, kinds = snake_case(type(layer).__name__), scope.kinds if scope else self._kinds
        kinds[kind] += 1
        return (f"{scope.name}/" if scope else "") + (layer.name or f"{kind}_{kinds[kind]}")

    def _site_for(self, given: Layer, parent: Site | None, key: int | str, is_listed: bool = True) -> Site:
        network, siblings = self.network, parent.children if parent else self._top
        if len(network.sites) >= MOST_LAYERS and is_listed:
            raise TooLargeError(f"There are more than {MOST_LAYERS:,} layers, which is the limit.")
        number = (f"{parent.number}." if parent else "") + str(len(siblings) + 1)
        if number.count(".") > MOST_NESTING:
            raise TooLargeError(f"Blocks are nested more than {MOST_NESTING} deep, which is the limit.")
        around = parent.tie if parent else network.tie
        if isinstance(given, Submodel) and "_tie" in vars(given) and "_site" not in vars(given):
            around.inner[key] = vars(given)["_tie"]  # a model shares its weights even where it is listed
        tie, adopted = around.at([key]), isinstance(key, str) and is_listed
        first = self._firsts.get(tie)
        # Unlike with replace(), a block's layers still bring their weights.
        layer = given if adopted else type(given)(**given.options())
        site = Site(network, layer, given, parent, key, tie, number, repeats=first, origin=_origin(given, parent, key))
        site.is_part = isinstance(key, str) or bool(parent and parent.is_part)
        site.is_listed = is_listed and (parent is None or parent.is_listed)
        site.twin = parent.twin_of_next_child() if parent and is_listed else None
        if first:
            self._calls[first] += site.is_listed
            site.name = f"{first.name} ({self._calls[first] + 1})" if site.is_listed else first.name
        elif site.twin:
            self._twins[site.twin] += 1
            self._firsts[tie], site.name = site, f"{site.twin.name} (member {self._twins[site.twin] + 1})"
        else:
            self._firsts[tie] = site
            site.name = f"{parent.name}/{key}" if parent and isinstance(key, str) else self.name_for(given, parent)
        for other in list(tie.sites)[:1]:  # it may have been frozen since `given` was made
            vars(layer)["trainable"] = other.layer.trainable
        vars(layer).update(_site=site, _in_use=True, _tie=tie)
        if is_listed:
            siblings.append(site)
        if site.is_listed:
            network.sites.append(site)
            if (twin := self._named.setdefault(site.name, site)) is not site:
                raise OptionError(f"Layers {twin.number} and {number} are both named {site.name!r}. Rename one.")
        return site

    def _built(self, site: Site, x: Values, single: bool = False) -> Values:
        """The site's outputs, as stand-ins. They are called that because only their shapes and types count."""
        site.inputs = _stand_ins(x)
        x, source = shaped_like(x, site.inputs), self.source
        if not site.layer.enabled:
            if len(site.inputs) > 1:
                raise ShapeError(f"{_capital(site.title)} joins several values, so it cannot be switched off.")
            site.outputs = site.inputs[0]
            return site.outputs
        title, gets = _capital(site.title), " and ".join(in_words(each.shape[1:]) for each in site.inputs)
        try:
            output = self._sketched(site, x, single)
        except Misfit as misfit:
            needs = f"{misfit.needs[:-1]}. It gets" if misfit.needs.endswith(",") else f"{misfit.needs} but gets"
            raise ShapeError(f"{title} needs {needs} {gets} from {source}. {misfit.advice}".strip()) from None
        except ShapeError as error:
            if any(each.outputs is None for each in site.children):
                raise  # a layer inside this one has named itself
            raise ShapeError(f"{title}, given {gets} by {source}: {error}") from None
        except TypeError as error:
            if advice := next((each for words, each in _SLIPS.items() if words in str(error)), None):
                raise CallError(f"{title} {advice}") from error
            raise
        outputs = entries(output)
        if any(isinstance(dim, int) and dim < 1 for each in outputs for dim in each.shape):
            raise ShapeError(f"{title} leaves nothing of {gets} from {source}. Make it take less away.")
        self._squashes[site] = ["softmax" if x.logits is not None else "sigmoid" * (x.op == "sigmoid") for x in outputs]
        site.name_weights()
        site.outputs, self.source = shaped_like(output, _stand_ins(output)), site.title
        return site.outputs

    def _sketched(self, site: Site, x: Values, single: bool) -> Values:
        layer, context = site.layer, Context(dtype=self.network.dtype)
        takes_list = layer.joins or layer.takes_state or layer.attends
        if isinstance(x, list) and not takes_list and is_built_in(type(layer).forward):
            raise Misfit("one value", "Join them first, with nk.Concatenate() or nk.Add().")
        x = context.typed_for(layer, x)
        with sketching(), collecting({}):
            with context.inside(layer, x):
                site.building = True
                layer._prepare(shaped_like(x, [each.shape[1:] for each in site.inputs]))
                site.building = False
                output = layer.forward(x, context)
            if any("_site" not in vars(each) for _, each in parts_of(layer)):  # some may serve only in training
                with (training := Context(True, stored("key", (), "int32"), dtype=context.dtype)).inside(layer, x):
                    layer.forward(x, training)
        if single and isinstance(output, list | tuple | dict) and len(output) > 1 and isinstance(layer, Submodel):
            raise ShapeError(f"It gives {len(output)} outputs, and a chain takes one. Call it in an nk.Model.")
        output = entries(output)[0] if single and isinstance(layer, Submodel) else output
        outputs = [output] if single else entries(output)
        if not outputs or not all(isinstance(each, Tensor) and has_rows(each.shape) for each in outputs):
            raise ShapeError(f"forward must return a tensor with the rows on its first axis, but gives {output!r}.")
        self.needs_survey |= bool(context.checks or context.masks)
        return output


def _stand_ins(values: Values) -> list[Tensor]:
    return [stored(numbered("x", i), (ROWS, *each.shape[1:]), each.dtype) for i, each in enumerate(entries(values))]


def _origin(given: Layer, parent: Site | None, key: int | str) -> Site | None:
    site: Site | None = vars(given).get("_site")
    if site is None and "_tie" in vars(given):
        site = next(iter(vars(given)["_tie"].sites), None)
    if site is None and parent and parent.origin:
        site = next((each for each in parent.origin.children if each.key == key), None)
    return site.first if site and site.network.holder else None


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
