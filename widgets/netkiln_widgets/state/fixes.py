"""Finds a one-click fix for a layer that cannot be built: the first of some likely edits that works."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from netkiln import Concatenate, Conv1D, Conv2D, Dense, Flatten, GlobalAvgPool1D, Reshape, Residual, Resizing
from netkiln.data import Dataset
from netkiln.errors import NetkilnError
from netkiln.layers import LAYERS, Layer
from netkiln.network.outline import Outline, outline
from netkiln.network.ports import InputShape
from netkiln.recipes.starters import output_layer
from netkiln.registry import Exact
from netkiln_widgets.state.nesting import Address, Node, Place, Tree, every_layer, every_outline
from netkiln_widgets.state.recurrence import sequence_ender, with_every_step
from netkiln_widgets.state.setup import Setup

Edit = Callable[[Tree, list[Node]], object]  # of the tree, and of the path that has the fault


class Fix(NamedTuple):
    label: str
    tree: Tree


def fix_for(setup: Setup, outlines: Sequence[Outline]) -> Fix | None:
    """For the layer that has an error; or else for a network that does not end as its data needs."""
    for (place, _), each in zip(every_layer(setup.design.layers), every_outline(outlines), strict=False):
        if each.error:
            return _layer_fix(setup, place, each.given)
    design, data = setup.design, setup.data
    if data is None or design.step or design.several_ports or (design.layers and not setup.faults.mismatch):
        return None
    if design.is_graph and setup.input_shape != design.suited_to(data)[1].input_shape:  # type: ignore[union-attr]
        return None
    return Fix(
        f"End with {output_layer(data)!r}" + " instead" * _replaces_last_layer(setup), _with_output_layer(setup, data)
    )


def _layer_fix(setup: Setup, place: Place, given: Sequence[InputShape]) -> Fix | None:
    address, index = place
    for label, edit in _candidates(setup.tree(), address, index, given):
        tree = setup.tree()
        faulty = tree.at(address)[index]
        try:
            edit(tree, tree.at(address))
            outlines = setup.design.with_tree(tree).outlines(setup.input_shape)
        except NetkilnError:
            continue
        nodes = (each for node in tree.nodes for each in node.every_node())
        is_gone = tree.links and not address and faulty not in tree.nodes
        if (
            is_gone
            or dict(zip(nodes, every_outline(outlines), strict=False)).get(faulty, _UNBUILT).output_shape is not None
        ):
            return Fix(label, tree)
    return None


_UNBUILT = Outline("", None, 0)


def _replaces_last_layer(setup: Setup) -> bool:
    last = setup.design.layers[-1] if setup.design.layers else None
    endings = ("softmax", "sigmoid", *["linear"] * setup.design.ends_in_output)
    return isinstance(last, Dense | Conv2D) and last.activation in endings[: None if isinstance(last, Dense) else 2]


def _with_output_layer(setup: Setup, data: Dataset) -> Tree:
    """Ending as `data` needs. A last layer that was meant as the output is replaced; any other is kept."""
    tree = setup.tree()
    origin = tree.remove((), len(tree.nodes) - 1).origin if _replaces_last_layer(setup) else None
    nodes = tree.before((), len(tree.nodes))
    layers = [each.layer for each in nodes]
    is_by_step = len(data.preprocessing.output_shape) > 1  # or by pixel
    if is_by_step and (ender := sequence_ender(layers)) is not None:
        nodes[ender].give(with_every_step(layers[ender]))
    shape = setup.design.with_tree(tree).outlines(data.input_shape)[-1].output_shape if layers else data.input_shape
    if shape and len(shape) > 1 and not is_by_step:
        tree.insert((), len(tree.nodes), Node.of(Flatten()))
    tree.insert((), len(tree.nodes), Node(output_layer(data), origin, {}))
    return tree


def _candidates(tree: Tree, address: Address, index: int, given: Sequence[InputShape]) -> Iterator[tuple[str, Edit]]:
    layers = [node.layer for node in tree.at(address)]
    layer = layers[index]

    def changed(at: int, new: Layer) -> Edit:
        return lambda _, nodes: nodes[at].give(new)

    def inserted(new: Layer) -> Edit:
        return lambda tree, _: tree.insert(address, index, Node.of(new))

    if not given:  # its name was refused before its input was looked at
        yield "Give it a name of its own", changed(index, layer.replace(name=None))
        return
    if layer.joins and not layer.nests and tree.links and not address:
        yield from _join_candidates(index, layer, given)
        return
    shape = given[0]
    # A fault inside a Bidirectional may come from a layer before the block.
    for outer, at in [(address, index), *([(address[:-1], address[-1][0])] if address and not index else [])]:
        before = [node.layer for node in tree.before(outer, at)]
        if len(shape) == 1 and (ender := sequence_ender(before)) is not None:
            yield "Turn on Return sequences above", partial(_give_every_step, outer, at, ender)
    yield 'Set Padding to "same"' + " inside" * layer.nests, lambda _, nodes: _pad_same(nodes[index])
    if isinstance(layer, Residual) and not layer.shortcut and (made := _shortcut(layer, shape)):
        yield f"Put {made!r} on the shortcut", lambda _, nodes: nodes[index].paths["shortcut"][0].append(Node.of(made))
    if sibling := _other_rank(layer):
        yield f"Change it to {type(sibling).__name__}", changed(index, sibling)
    flattens = [i for i, each in enumerate(layers[:index]) if isinstance(each, Flatten) and each.enabled]
    if flattens and (address or not tree.links):
        yield "Move it before Flatten", lambda _, nodes: nodes.insert(flattens[-1], nodes.pop(index))
    for target in _other_shapes(shape):
        yield f"Put {Reshape(target)!r} before it", inserted(Reshape(target))
    yield "Switch it off", changed(index, layer.replace(enabled=False))


def _join_candidates(index: int, layer: Layer, given: Sequence[InputShape]) -> Iterator[tuple[str, Edit]]:
    def putting(new: dict[int, Layer | None]) -> Iterator[tuple[str, Edit]]:
        layers = {source: each for source, each in new.items() if each}

        def edit(tree: Tree, nodes: list[Node]) -> None:
            join = nodes[index]
            for source, each in layers.items():
                tree.insert((), tree.nodes.index(join), Node.of(each), source)

        if layers:
            yield f"Put {' and '.join(dict.fromkeys(map(repr, layers.values())))} before it", edit

    first: Any = given[0]
    if not isinstance(layer, Concatenate):
        yield from putting({i: _projection(each, first) for i, each in enumerate(given) if each != first})
    elif all(len(each) == 3 and None not in each for each in given):
        yield from putting({i: Resizing(*first[:2]) for i, each in enumerate(given) if each[:2] != first[:2]})
    yield from putting({i: GlobalAvgPool1D() if None in x else Flatten() for i, x in enumerate(given) if len(x) > 1})
    yield "Change it to Concatenate", lambda _, nodes: nodes[index].give(Concatenate(name=layer.name))
    yield "Remove the join", lambda tree, _: tree.remove((), index)


def _give_every_step(address: Address, index: int, ender: int, tree: Tree, _: list[Node]) -> None:
    node = tree.before(address, index)[ender]
    node.give(with_every_step(node.layer))


def _pad_same(node: Node) -> None:
    for each in node.every_node():
        if each.layer.options().get("padding") == "valid":
            each.give(each.layer.replace(padding="same"))


def _shortcut(block: Residual, shape: InputShape) -> Layer | None:
    return _projection(shape, outline(block.layers, shape)[-1].output_shape if block.layers else None)


def _projection(shape: InputShape, made: Any) -> Layer | None:
    """A layer that makes the second shape of the first."""
    if not made or len(made) != len(shape):
        return None
    if made[:-1] == shape[:-1] or not shape[0] or not made[0]:
        return Conv2D(made[-1], 1) if len(shape) == 3 else Dense(made[-1])
    return (Conv2D if len(shape) == 3 else Conv1D)(made[-1], 1, strides=max(round(shape[0] / made[0]), 1))


def _other_rank(layer: Layer) -> Layer | None:
    """Conv1D for Conv2D, and the like."""
    name = type(layer).__name__
    other = name.replace("1D", "2D") if "1D" in name else name.replace("2D", "1D")
    try:
        return LAYERS[Exact(other)](**layer.options()) if other != name else None
    except NetkilnError:
        return None


def _other_shapes(shape: Any) -> list[tuple[int, ...]]:
    """The same numbers as a sequence or an image."""
    if None in shape or not shape:
        return []
    if len(shape) == 3:
        return [(shape[0], shape[1] * shape[2])]
    side = math.isqrt(shape[0])
    square = len(shape) == 1 and side > 2 and side * side == shape[0]
    return [(*shape, 1), *[(side, side, 1)] * square]
