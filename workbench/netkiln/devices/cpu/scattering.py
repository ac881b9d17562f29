"""An embedding's gradient, which for a large table never reaches main memory.

The optimizer's update joins the scatter's kernel, so a task adds up the gradient of a block of entries in its cache,
and updates those. The rewrites here keep anything else from needing the whole gradient.
"""

from netkiln.devices.cpu.library import Routine
from netkiln.devices.cpu.task import COUNT, FIRST, Operands, Task
from netkiln.graph import ops
from netkiln.graph.access import Access
from netkiln.graph.primitives import replaced
from netkiln.graph.program import Program
from netkiln.graph.scan import rewritten
from netkiln.graph.sizes import product
from netkiln.graph.tensor import Tensor, in_order

LARGE_TABLE = 2**18  # numbers; the gradient of a smaller one stays in the cache as it is


def without_dense_gradients(program: Program) -> Program:
    if not any(map(_is_large_scatter, in_order(program.values))):
        return program

    def replace(old: Tensor, node: Tensor) -> Tensor:
        if _is_large_scatter(node):
            return _without_repeats(node)
        if not node.shape and (gradient := _normed(node)) is not None and _is_large_scatter(gradient):
            return ops.square(_used_entries(gradient)).sum()
        return node

    return program.with_values(rewritten(program.values, replace))


def _is_large_scatter(node: Tensor) -> bool:
    is_large = node.op == "scatter" and isinstance(node.size, int) and node.size >= LARGE_TABLE
    return is_large and node.inputs[0].ndim > 0


def _normed(node: Tensor) -> Tensor | None:
    """What the node is the sum of the squares of, as in clipping by norm."""
    terms = node
    while terms.op == "sum":
        (terms,) = terms.inputs
    is_square = terms.op == "multiply" and terms.inputs[0] is terms.inputs[1]
    return terms.inputs[0] if is_square else None


def _without_repeats(node: Tensor) -> Tensor:
    """After a mean over the steps, all of a row's ids have one gradient, and that is kept once."""
    indices, values = node.inputs
    once = replaced(values.shape, indices.ndim - 1, 1)
    if values.op != "broadcast" or values.inputs[0].shape != once:
        return node
    return Tensor.make("scatter", [indices, values.inputs[0]], node.shape, node.dtype)


def _used_entries(node: Tensor) -> Tensor:
    """Each entry that has an index, at the place where that first comes; and zeros."""
    indices, values = node.inputs
    places = Tensor.make("first_places", [indices], (1, *indices.shape), "int32", node.shape[0])
    return Tensor.make("scatter", [places.reshape(indices.shape), values], (indices.size, *node.shape[1:]), node.dtype)


def scatter(task: Task, core: Tensor, operands: Operands, result: Access) -> list[str]:
    indices, values = (operands[each] for each in core.inputs)
    repeats = 1 if values.shape[: len(indices.shape)] == indices.shape else indices.shape[-1]
    table = core.shape[0], product(core.shape[1:]), FIRST[0], COUNT[0]
    routine = Routine("scatter.c", "scatter", core.dtype)
    return task.call_routine(routine, product(indices.shape), indices, values, repeats, *table, result)


def first_places(task: Task, core: Tensor, operands: Operands, result: Access) -> list[str]:
    """Its first axis has one position, so one task does all of it."""
    (indices,), entries = operands.values(), core.setting
    values = product(indices.shape), indices, entries, result, task.temporary((entries,), "int32")
    return task.call_routine(Routine("scatter.c", "first_places", "float32"), *values)
