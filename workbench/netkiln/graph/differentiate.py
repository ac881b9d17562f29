"""Reverse-mode differentiation: makes the graph of a gradient from the graph of a value."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from netkiln.graph import ops
from netkiln.graph import primitives as p
from netkiln.graph.attention import spelled
from netkiln.graph.derivatives import RULES, Piece, Rules
from netkiln.graph.scan import Loop, placeholder, step_of, with_leaves
from netkiln.graph.sizes import Dim, has_rows
from netkiln.graph.tensor import FLOATS, VIEWS, Tensor, depending_on, in_order

Terms = defaultdict[Tensor, list[Tensor | Piece]]


def gradients(value: Tensor, sources: Sequence[Tensor], upstream: Tensor | None = None) -> list[Tensor]:
    """The gradient of sum(value × upstream) with respect to each source."""
    order = in_order([value])
    active = depending_on(sources, order)
    seed = ops.ones_like(value) if upstream is None else upstream
    terms = propagate([node for node in order if node in active], [(value, seed)])
    return [summed(source, terms[source]) for source in sources]


def propagate(order: Sequence[Tensor], seeds: Iterable[tuple[Tensor, Tensor]], rules: Rules = RULES) -> Terms:
    """Walks `order` backwards, and returns the terms of the gradient of each node in it or feeding it."""
    terms: Terms = defaultdict(list)
    for node, seed in seeds:
        terms[node].append(seed)
    leaving: defaultdict[Tensor, dict[Tensor, Tensor]] = defaultdict(dict)  # a scan: the gradients of its results
    for node in reversed(order):
        flows: Iterable[tuple[Tensor, Tensor | Piece | None]] = ()
        if node in leaving:
            flows = _reverse_scan(node.setting, leaving[node])
        elif terms[node] and node.op in ("stacked", "final"):
            leaving[node.inputs[0]][node] = summed(node, terms[node])
        elif terms[node] and node.op == "attention_gradient":
            flows = _through_spelling(node, summed(node, terms[node]))
        elif terms[node] and node.inputs:
            flows = zip(node.inputs, rules[node.op](summed(node, terms[node]), node, *node.inputs), strict=True)
        for source, term in flows:
            if term is not None and source.dtype in FLOATS:
                terms[source].append(term)
    return terms


def _through_spelling(node: Tensor, gradient: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
    """By way of stand-ins, since one of its inputs may come from another."""
    stand_ins = {placeholder(each.shape, each.dtype): each for each in node.inputs}
    floats = [each for each in stand_ins if each.dtype in FLOATS]
    found = gradients(spelled(node.with_inputs(list(stand_ins))), floats, gradient)
    return zip((stand_ins[each] for each in floats), with_leaves(found, stand_ins), strict=True)


def summed(node: Tensor, terms: Sequence[Tensor | Piece]) -> Tensor:
    whole = [each for each in terms if isinstance(each, Tensor)]
    pieces = [each for each in terms if isinstance(each, Piece)]
    while pieces:
        pieces.sort(key=lambda piece: piece.start if isinstance(piece.start, int) else float("inf"))
        axis, rest = pieces[0].axis, []
        joined: list[Tensor] = []
        end: Dim = 0
        for piece in pieces:
            gap = piece.start - end
            if joined and not (piece.axis == axis and isinstance(gap, int) and gap >= 0):
                rest.append(piece)
                continue
            joined += [p.constant(0, node.dtype, p.replaced(node.shape, axis, gap)), piece.gradient]
            end = piece.start + piece.gradient.shape[axis]
        tail = p.constant(0, node.dtype, p.replaced(node.shape, axis, node.shape[axis] - end))
        whole.append(p.concatenate([*joined, tail], axis))
        pieces = rest
    return p.total(whole) if whole else ops.zeros_like(node)


def _reverse_scan(loop: Loop, given: dict[Tensor, Tensor]) -> list[tuple[Tensor, Tensor]]:
    """A scan the other way, over the saved values of `loop`. Sums over time, as for weights, come after it."""
    finals = {node.setting: gradient for node, gradient in given.items() if node.op == "final"}
    carried = [(i, state) for i, state in enumerate(loop.states) if state.dtype in FLOATS]
    states = {placeholder(state.shape, state.dtype): finals.get(i, ops.zeros_like(state)) for i, state in carried}
    seeds = [(loop.updated[i], stand_in) for (i, _), stand_in in zip(carried, states, strict=True)]
    steps = {}
    for node, gradient in given.items():
        if node.op == "stacked":
            seeds.append((node.setting, step_of(gradient)))
            steps[seeds[-1][1]] = gradient
    terms = propagate(loop.body, seeds)

    updated = [summed(state, terms[state]) for _, state in carried]
    per_step = {each: summed(each, terms[each]) for each in loop.steps if terms[each]}
    shared = [(each, term) for each in loop.captured for term in terms[each] if isinstance(term, Tensor)]
    # A term without rows is a sum across them, such as a weight's gradient: its operands are kept instead.
    kept = [each for _, term in shared for each in ([term] if has_rows(term.shape) else term.inputs)]
    outputs = [*updated, *per_step.values(), *kept]

    def saved(node: Tensor) -> bool:
        return node in loop.varying and (not node.inputs or (node.op not in VIEWS and node.dtype != "bool"))

    stand_ins = {
        node: placeholder(node.shape, node.dtype) for node in in_order(outputs, lambda n: not saved(n)) if saved(node)
    }
    steps.update({stand_in: loop.stacked(node) for node, stand_in in stand_ins.items()})
    new = dict(zip(outputs, with_leaves(outputs, stand_ins), strict=True))
    back = Loop(states, steps, [new[each] for each in updated], list(new.values()), loop.length, not loop.reverse)

    def over_time(term: Tensor) -> Tensor:
        if has_rows(term.shape):
            return back.stacked(new[term]).sum(1)
        return term.with_inputs([back.stacked(new[each]) for each in term.inputs])

    return [
        *((loop.states[state], back.final(i)) for i, (_, state) in enumerate(carried)),
        *((loop.steps[each], back.stacked(new[gradient])) for each, gradient in per_step.items()),
        *((each, over_time(term)) for each, term in shared),
    ]
