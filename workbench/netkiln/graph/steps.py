"""Tells whether a computation treats each row, or each time step of a sequence, on its own."""

from collections.abc import Sequence

from netkiln.graph.attention import ATTENTION
from netkiln.graph.primitives import BATCHED, ELEMENTWISE, matrix_rows
from netkiln.graph.sizes import Dim, Shape, product, symbols
from netkiln.graph.tensor import REDUCTIONS, Tensor, depending_on, in_order
from netkiln.graph.windows import waits_for_pooling


def opaque(x: Tensor) -> Tensor:
    """`x` as a node that nothing reaches behind, as a reshape of a reshape does, or max pooling of a ReLU."""
    is_bypassed = x.op in ("reshape", "transpose") or waits_for_pooling(x)
    return Tensor.make("cast", [x], x.shape, x.dtype) if is_bypassed else x


def _between(output: Tensor, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The nodes from `inputs` to `output`, and all else that those use. A random draw counts as given."""
    given = set(inputs)
    order = in_order([output], lambda node: node not in given and node.op != "top_bits")
    return [node for node in order if node not in given and node.op != "top_bits"]


def mixes(output: Tensor, inputs: Sequence[Tensor], axes: int, others: Sequence[Tensor] = ()) -> bool:
    """Whether anything between `inputs` and `output` reads across their first `axes` axes, or moves those."""
    order, leading = _between(output, [*inputs, *others]), inputs[0].shape[:axes]
    varying = depending_on(inputs, order)
    return not all(_keeps(node, leading, varying) for node in order if node in varying)


def _keeps(node: Tensor, leading: Shape, varying: set[Tensor]) -> bool:
    axes = len(leading)
    if node.shape[:axes] != leading:
        return False
    if node.op in ATTENTION:
        return axes == 1
    if node.op == "transpose":
        return node.setting[:axes] == tuple(range(axes))
    if node.op in ("matmul", "gather"):
        return node.inputs[0].ndim >= axes + (node.op == "matmul") and node.inputs[1] not in varying
    if node.op in BATCHED:
        by_weights = node.op == "batched_matmul" and node.ndim > axes and node.inputs[1] not in varying
        return by_weights or matrix_rows(node).start >= axes
    if node.op in REDUCTIONS or node.op in ("slice", "flip", "concatenate"):
        return min(_axes(node)) >= axes
    return node.op in ELEMENTWISE or node.op in ("reshape", "broadcast")


def _axes(node: Tensor) -> tuple[int, ...]:
    """Those of its input that a reduction, a slice, a flip or a concatenation works along."""
    return node.setting if node.op in REDUCTIONS else (node.setting[0] if node.op == "slice" else node.setting,)


def uses_length(output: Tensor, inputs: Sequence[Tensor]) -> bool:
    """Whether the result at a step could change if the sequences were made longer after it."""
    return any(map(_sees_the_end, _between(output, inputs)))


def _sees_the_end(node: Tensor) -> bool:
    if node.op == "arange":
        return _timed(node.setting)
    if node.op in REDUCTIONS or node.op in ("slice", "flip", "concatenate"):
        along = (each.shape[axis] for each in node.inputs for axis in _axes(node))
        return _timed(*along, *[node.setting[1]] if node.op == "slice" else ())
    if node.op in ("matmul", "gather"):
        return _timed(node.inputs[1].shape[0])
    if node.op in ATTENTION:
        return _timed(node.inputs[1].shape[1])
    if node.op in BATCHED:
        summed = [-1] if node.op == "batched_matmul" else matrix_rows(node)
        return _timed(*(node.inputs[0].shape[axis] for axis in summed))
    if node.op == "reshape":
        return _time_axes(node.shape) != _time_axes(node.inputs[0].shape)
    return node.op == "scan" and _timed(node.setting.length)


def uses_positions(output: Tensor, inputs: Sequence[Tensor]) -> bool:
    """Whether the result at a step depends on how many came before it, as with a position code."""
    return any(node.op in ("arange", "slice") and _counts_steps(node) for node in _between(output, inputs))


def _counts_steps(node: Tensor) -> bool:
    return _timed(node.shape[0 if node.op == "arange" else node.setting[0]])


def _timed(*dims: Dim) -> bool:
    return any(name.startswith("time") for name in symbols(*dims))


def _time_axes(shape: Shape) -> list[tuple[Dim, Dim]]:
    return [(product(shape[:axis]), dim) for axis, dim in enumerate(shape) if _timed(dim)]
