"""The shapes and sizes of a network that is still being edited, and so may be wrong."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from netkiln.errors import NetkilnError
from netkiln.graph import Tensor, windows
from netkiln.graph.sizes import Dim, evaluate, product
from netkiln.graph.tensor import in_order
from netkiln.layers.base import Layer
from netkiln.layers.context import Context, entries
from netkiln.network.architecture import Architecture
from netkiln.network.network import Network
from netkiln.network.ports import InputShape, open_shape
from netkiln.network.sites import Site


@dataclass(frozen=True)
class Outline:
    """What a layer will be in a stack. From an error on, shapes are unknown."""

    name: str
    output_shape: InputShape | None
    weights: int
    error: str | None = None
    inner: tuple["Outline", ...] = ()  # a block's layers, path after path, as far as they could be built
    several: Mapping[int | str, InputShape] = field(default_factory=dict)  # the shapes, if it gives several values
    shares: str = ""  # the name of an earlier call, whose weights it has
    given: tuple[InputShape, ...] = ()  # the shapes that it gets


def outline(layers: Sequence[Layer], input_shape: InputShape | None) -> list[Outline]:
    """It never raises: an error stands at the layer that causes it."""
    network = Network(input_shape or (), "float32")
    result: list[Outline] = []
    for layer in layers:
        if input_shape is None or (result and result[-1].output_shape is None):
            result.append(Outline(network.builder.name_for(layer), None, 0))
            continue
        first, error = len(network.sites), None
        try:
            network.extend([layer])
        except Exception as fault:  # a user's own layer may raise anything, and its card should show it
            error = _in_words(fault)
        sites = network.sites[first:]
        result.append(_outline(sites[0], error) if sites else Outline(network.builder.name_for(layer), None, 0, error))
    return result


def outline_calls(plan: Architecture) -> list[Outline]:
    """The same for each call of a graph."""
    calls = plan.whole_wiring.calls
    network, fault = plan.built_as_far_as_possible() if plan.inputs else (Network((), "float32"), None)
    found = outline_built(network, _in_words(fault) if fault else None)
    return found + [Outline(network.builder.name_for(plan.layers[x.layer]), None, 0) for x in calls[len(found) :]]


def outline_built(network: Network, error: str | None = None) -> list[Outline]:
    return [_outline(x, error if x.outputs is None else None) for x in network.sites if x.parent is None]


def _in_words(fault: Exception) -> str:
    return str(fault) if isinstance(fault, NetkilnError) else f"{type(fault).__name__}: {fault}"


def _outline(site: Site, error: str | None) -> Outline:
    children = [each for each in site.children if not each.is_part]
    inner = tuple(_outline(each, error if each.output_shape is None else None) for each in children)
    given, outputs = tuple(open_shape(each.shape[1:]) for each in site.inputs), entries(site.outputs)
    if error or site.output_shape is None:
        error = None if any(each.output_shape is None for each in inner) else error
        return Outline(site.name, None, 0, error, inner, given=given)
    keys = site.outputs if isinstance(site.outputs, dict) else range(len(outputs))
    several = {key: open_shape(each.shape[1:]) for key, each in zip(keys, outputs, strict=True)}
    shares = site.first.name if site.repeats and site.first.weight_count else ""
    return Outline(site.name, open_shape(site.output_shape), site.weight_count, None, inner, several, shares, given)


def multiply_adds(layers: Sequence[Layer], input_shape: InputShape, length: int) -> dict[str, int]:
    """By name, what each layer's matrix products and convolutions take to predict one row, as far as it can be built.

    They are counted in the traced graph, so a user's own layer needs no formula. `length` fills an open axis,
    and a text is as long as it may be.
    """
    network, context = Network(input_shape, "float32"), _Counting(trims=False)
    sound = sum(each.output_shape is not None for each in outline(layers, input_shape))
    network.extend(layers[:sound]).forward(network.inputs[0].whole(), context)
    return {name: evaluate(each, {"rows": 1, "time": length}) for name, each in context.counts.items()}


@dataclass
class _Counting(Context):
    counts: dict[str, Dim] = field(default_factory=dict)

    def through(self, layer: Layer, x: Tensor) -> Tensor:
        # Not only x itself: a layer may reach behind it, as a pooling does that goes before the activation.
        y, earlier = layer.forward(x, self), set(in_order(entries(x)))
        own = in_order(entries(y), lambda node: node not in earlier)
        self.counts[layer._built.name] = _count(each for each in own if each not in earlier)
        return y


def _count(nodes: Iterable[Tensor]) -> Dim:
    count: Dim = 0
    for node in nodes:
        if node.op in ("matmul", "batched_matmul"):
            count += node.size * node.inputs[0].shape[-1]
        elif node.op in windows.CONVOLUTIONS:
            image, output = windows.shapes(node)
            count += product((*output, *node.setting.size, image[3] // node.setting.groups))
        elif node.op == "attention":
            count += (node.inputs[0].size + node.size) * node.inputs[1].shape[1]
        elif node.op == "scan":
            count += node.setting.length * _count(node.setting.body)
    return count
