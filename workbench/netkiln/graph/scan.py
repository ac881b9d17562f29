"""`scan`: the one loop in the graph. Its body is an ordinary graph over placeholders for the state and the inputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from netkiln.errors import ShapeError
from netkiln.graph import primitives as p
from netkiln.graph.sizes import Dim, Shape, has_rows, symbols
from netkiln.graph.tensor import REDUCTIONS, Tensor, depending_on, in_order
from netkiln.graph.tracing import rely_on
from netkiln.graph.windows import CONVOLUTIONS

State = tuple[Tensor, ...]


def placeholder(shape: Shape, dtype: str) -> Tensor:
    return Tensor.make("placeholder", (), shape, dtype, object())


def step_of(sequence: Tensor) -> Tensor:
    """A placeholder for one time step of (rows, time, ...)."""
    return placeholder(p.replaced(sequence.shape, 1), sequence.dtype)


class Loop:
    """A scan's body. Any of its values can be had for all steps with `stacked`, and only those asked for are kept."""

    def __init__(
        self,
        states: Mapping[Tensor, Tensor],
        steps: Mapping[Tensor, Tensor],
        updated: Sequence[Tensor],
        results: Sequence[Tensor],
        length: Dim,
        reverse: bool,
    ) -> None:
        self.states = dict(states)  # placeholder: its first value
        self.steps = dict(steps)  # placeholder: its sequence
        self.updated, self.length, self.reverse = list(updated), length, reverse
        order = in_order([*updated, *results])
        self.varying = depending_on([*states, *steps], order)
        self.body = [node for node in order if node in self.varying]
        used = [*updated, *(each for node in self.body for each in node.inputs)]
        self.captured = list(dict.fromkeys(each for each in used if each not in self.varying))

    @property
    def node(self) -> Tensor:
        inputs = [*self.states.values(), *self.steps.values(), *self.captured]
        return Tensor.make("scan", inputs, (), "float32", self)

    def final(self, index: int) -> Tensor:
        state = self.updated[index]
        return Tensor.make("final", [self.node], state.shape, state.dtype, index)

    def stacked(self, value: Tensor) -> Tensor:
        """(rows, ...) at each step to (rows, time, ...)."""
        if value in self.steps:
            return self.steps[value]
        if value not in self.varying:
            return _repeated(value, self.length)
        return Tensor.make("stacked", [self.node], _with_time(value.shape, self.length), value.dtype, value)


def scan(
    step: Callable[[State, Any], tuple[Sequence[Tensor], Any]],
    state: Sequence[Tensor],
    xs: Tensor | Sequence[Tensor],
    *,
    reverse: bool = False,
) -> tuple[State, Any]:
    """Runs a function over the time steps of a sequence, and carries a state from each step to the next.

    In a layer it is compiled as one loop, for sequences of any length, and gradients flow back through all its steps.
    A step must treat each row on its own, and cannot hold a convolution or another scan. For an ordinary recurrent
    layer, subclassing `nk.Cell` is shorter.

    Args:
        step: A function `step(state, x)` that returns `(new_state, y)` for one time step. The new state has the shapes
            and dtypes of the old one, and `y` is a tensor of shape (rows, ...) or a tuple of them.
        state: The first state, as a tuple of tensors of shape (rows, ...).
        xs: A tensor of shape (rows, time, ...), or a tuple of them.
        reverse: Run from the last step to the first. The outputs still come in the order of `xs`.

    Returns:
        The last state, and the `y` of all the steps, of shape (rows, time, ...).

    Example:
        >>> def running_sum(state, x):
        ...     total = state[0] + x
        ...     return (total,), total
        >>> last, totals = nk.ops.scan(running_sum, (nk.ops.zeros(1),), nk.tensor([[1.0, 2.0, 3.0]]))
        >>> totals.numpy().tolist()
        [[1.0, 3.0, 6.0]]
    """
    sequences: list[Any] = list(xs) if isinstance(xs, list | tuple) else [xs]
    given = [*sequences, *state] if isinstance(state, list | tuple) else [state, None]
    if not callable(step) or not all(isinstance(each, Tensor) for each in given):
        raise ShapeError("scan takes a function, a tuple of tensors for the state, and a tensor or a tuple of them.")
    if any(each.ndim < 2 for each in sequences) or len({each.shape[:2] for each in sequences}) != 1:
        raise ShapeError(f"scan needs sequences (rows, time, ...) of one length, but gets {_shapes(sequences)}.")
    length = sequences[0].shape[1]
    if length == 0:
        raise ShapeError(f"scan needs at least one step, but gets {_shapes(sequences)}.")
    rely_on(length - 1)
    if sequences[0].has_values:
        return _unrolled(step, tuple(state), xs, range(len(sequences[0][0]))[:: -1 if reverse else 1])
    states = {placeholder(each.shape, each.dtype): each for each in state}
    steps = {step_of(each): each for each in sequences}
    updated, y = step(tuple(states), next(iter(steps)) if isinstance(xs, Tensor) else tuple(steps))
    if _shapes(updated) != _shapes(state):
        raise ShapeError(f"A step must return a state like its own, {_shapes(state)}, but gives {_shapes(updated)}.")
    outputs = [*updated, *([y] if isinstance(y, Tensor) else y)]
    _check_rows(outputs, [*states, *steps])
    outputs = _hoist(split_products(outputs, [*states]), [*states], steps, length)
    updated, ys = outputs[: len(states)], outputs[len(states) :]
    loop = Loop(states, steps, updated, ys, length, reverse)
    stacks = tuple(loop.stacked(each) for each in ys)
    return tuple(loop.final(i) for i in range(len(states))), stacks[0] if isinstance(y, Tensor) else stacks


def _unrolled(step: Callable[[State, Any], Any], state: State, xs: Any, times: range) -> tuple[State, Any]:
    """Outside a model, a scan is a plain loop."""
    ys = {}
    for t in times:
        updated, ys[t] = step(state, xs[:, t] if isinstance(xs, Tensor) else tuple(each[:, t] for each in xs))
        state = tuple(updated)
    single = isinstance(ys[0], Tensor)
    series = zip(*([ys[t]] if single else ys[t] for t in sorted(ys)), strict=True)
    stacks = tuple(p.concatenate([y[:, None] for y in each], 1) for each in series)
    return state, stacks[0] if single else stacks


def with_leaves(outputs: Sequence[Tensor], leaves: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """The same maths with each node in `leaves` exchanged for another, also inside its loops."""
    return rewritten(outputs, lambda _, node: node, leaves)


def rewritten(
    outputs: Sequence[Tensor], replace: Callable[[Tensor, Tensor], Tensor], leaves: Mapping[Tensor, Tensor] = {}
) -> list[Tensor]:
    """Rebuilds a graph. `replace(old, rebuilt)` gives each node's successor, but is not shown the bodies of loops."""
    new = dict(leaves)

    def rebuilt(node: Tensor) -> Tensor:
        setting = new.get(node.setting, node.setting) if node.op == "stacked" else node.setting
        return Tensor.make(node.op, [new[each] for each in node.inputs], node.shape, node.dtype, setting)

    for node in (each for each in in_order(outputs) if each not in leaves):
        if node.op != "scan":
            new[node] = replace(node, rebuilt(node)) if node.inputs else node
            continue
        if all(new[each] is each for each in node.inputs):  # a new loop would run beside the old one
            new[node] = node
            continue
        loop: Loop = node.setting
        for each in loop.body:
            new[each] = rebuilt(each) if each.inputs else each
        states, steps = ({held: new[given] for held, given in each.items()} for each in (loop.states, loop.steps))
        updated, body = ([new[x] for x in each] for each in (loop.updated, loop.body))
        new[node] = Loop(states, steps, updated, body, loop.length, loop.reverse).node
    return [new[each] for each in outputs]


def _shapes(tensors: Sequence[Tensor]) -> str:
    return ", ".join(f"{each.dtype} {each.shape}" for each in tensors)


def _with_time(shape: Shape, length: Dim) -> Shape:
    return (shape[0], length, *shape[1:])


def _repeated(value: Tensor, length: Dim) -> Tensor:
    return p.broadcast_to(value[:, None], _with_time(value.shape, length))


def _check_rows(outputs: Sequence[Tensor], placeholders: Sequence[Tensor]) -> None:
    """A thread runs a few rows through the whole loop, so no step may look at another row."""
    order = in_order(outputs)
    varying = depending_on(placeholders, order)
    for node in [*outputs, *placeholders, *(each for each in order if each in varying)]:
        if node.op == "scan":
            raise ShapeError("A scan cannot run inside the step of another. Write the inner loop with `for`.")
        if node.op in CONVOLUTIONS:
            raise ShapeError("A convolution cannot run inside a scan. Apply it before, to all steps at once.")
        reads_others = node.op == "gather" and "rows" in symbols(*node.inputs[1].shape)
        if not has_rows(node.shape) or reads_others or (node.op == "flip" and node.setting == 0):
            raise ShapeError(
                f"Inside a scan each value keeps a batch's rows apart on its first axis, but a {node.op} of "
                f"shape {node.shape} does not."
            )


def split_products(outputs: Sequence[Tensor], states: Sequence[Tensor]) -> list[Tensor]:
    """Turns `concatenate([x, h]) @ w` into a sum of products, so that the one with x can leave the loop."""
    recurrent = depending_on(states, in_order(outputs))

    def split(old: Tensor, node: Tensor) -> Tensor:
        if old.op != "matmul" or old.inputs[0].op != "concatenate" or old.inputs[0].setting != old.ndim - 1:
            return node
        if len({each in recurrent for each in old.inputs[0].inputs}) == 1:
            return node
        joined, weights = node.inputs
        terms, start = [], 0
        for piece in joined.inputs:
            terms.append(piece @ p.narrow(weights, 0, start, piece.shape[-1]))
            start += p.fixed(piece.shape[-1], "A matrix product")
        return p.total(terms)

    return rewritten(outputs, split)


def _hoist(
    outputs: Sequence[Tensor], states: Sequence[Tensor], steps: dict[Tensor, Tensor], length: Dim
) -> list[Tensor]:
    """Moves products that need no state before the loop, as one for all steps. Their results join `steps`."""
    order = in_order(outputs)
    varying = depending_on([*states, *steps], order)
    whole = dict(steps)  # a value of one step: that value for all steps
    for node in order:
        movable = node.inputs and all(each in whole or each not in varying for each in node.inputs)
        if movable and node in varying and (setting := _setting_with_time(node)) is not NotImplemented:
            inputs = [whole.get(x, _repeated(x, length) if has_rows(x.shape) else x) for x in node.inputs]
            whole[node] = Tensor.make(node.op, inputs, _with_time(node.shape, length), node.dtype, setting)
    # What follows a product stays: in the loop it joins other maths, and outside it would be one more pass.
    moved = {node: step_of(whole[node]) for node in whole if node.op == "matmul"}
    outputs = with_leaves(outputs, moved)
    used = set(in_order(outputs))
    steps.update({stand_in: whole[node] for node, stand_in in moved.items() if stand_in in used})
    return outputs


def _setting_with_time(node: Tensor) -> Any:
    """The node's setting once a time axis follows the rows, or NotImplemented if it cannot take one."""
    if node.op in p.ELEMENTWISE or node.op in ("matmul", "reshape", "broadcast"):
        return None
    if node.op in REDUCTIONS:
        return tuple(axis + 1 for axis in node.setting)
    if node.op == "slice":
        return (node.setting[0] + 1, *node.setting[1:])
    return node.setting + 1 if node.op == "concatenate" else NotImplemented
