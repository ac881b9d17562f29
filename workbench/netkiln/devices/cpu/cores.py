"""A task's share of each kind of core. Each function writes the calls that fill `result`."""

import itertools
from collections.abc import Callable
from typing import cast

from netkiln.devices.cpu import scattering, sliding
from netkiln.devices.cpu.library import Routine, defined
from netkiln.devices.cpu.loops import reduce_function
from netkiln.devices.cpu.task import COUNT, FIRST, Operands, Task
from netkiln.devices.expressions import block
from netkiln.graph import windows
from netkiln.graph.access import Access, collapse
from netkiln.graph.attention import ATTENTION
from netkiln.graph.fuse import matrices, matrix
from netkiln.graph.plan import ITEM_BYTES
from netkiln.graph.primitives import BATCHED, matrix_rows, replaced
from netkiln.graph.sizes import Dim, product
from netkiln.graph.tensor import Tensor

_QUERIES = defined("attention.c", "QUERIES")


def _reduce(task: Task, core: Tensor, operands: Operands, result: Access) -> list[str]:
    shape = core.inputs[0].shape
    kept = sorted(set(range(len(shape))) - set(core.setting))
    for cut, axis in enumerate(kept[: len(task.axes)]):
        operands = {node: task.share(access, axis, cut) for node, access in operands.items()}
        shape = replaced(shape, axis, result.shape[cut])
    return task.call(reduce_function(core, operands, shape, result))


def _matrix(access: Access) -> Access:
    return cast(Access, matrix(access))


def _multiply(task: Task, dtype: str, a: Access, b: Access, result: Access) -> list[str]:
    c = _matrix(result)
    head: list[Access | Dim] = [*c.shape, a.shape[1], a, *a.strides]
    depth, width, _ = task.unit.library.packing(dtype)
    if len(b.shape) == 3:
        panels = task.columns(b, b.shape[1]), width, b.shape[1] * width
        return task.call_routine(Routine("gemm.c", "multiply_panels", dtype), *head, *panels, c, c.strides[0], 0)
    b = task.columns(b, b.strides[1])
    work = task.temporary((depth, c.shape[1] + width), dtype)
    return task.call_routine(Routine("gemm.c", "multiply", dtype), *head, b, *b.strides, c, c.strides[0], work)


def _matmul(task: Task, core: Tensor, operands: Operands, result: Access) -> list[str]:
    a, b = (operands[each] for each in core.inputs)
    a = task.share(task.share(a), 1, 1) if task.way == "lines" else task.share(a)
    return _multiply(task, core.dtype, _matrix(a), b, result)


def _outer_sum(task: Task, core: Tensor, operands: Operands, result: Access) -> list[str]:
    a, b = (_matrix(operands[each]) for each in core.inputs)
    transposed = Access(a.buffer, a.offset, a.shape[::-1], a.strides[::-1])
    return _multiply(task, core.dtype, task.share(transposed), b, result)


def _batched(task: Task, core: Tensor, operands: Operands, result: Access) -> list[str]:
    """A plain product for each matrix of the stack."""
    (a, b), rows = (operands[each] for each in core.inputs), matrix_rows(core)
    for cut in range(len(task.axes)):
        if core.op == "batched_matmul":
            a = task.share(a, cut, cut)
            b = b if cut in rows else task.share(b, cut - len(rows) * (cut >= rows.stop), cut)
        else:
            axis = cut + len(rows) * (cut >= rows.start)
            a, b = task.share(a, axis, cut), b if cut == core.ndim - 2 else task.share(b, axis, cut)
    a = cast(Access, matrices(a, rows))
    if core.op == "batched_matmul":
        c, (a_m, a_k) = cast(Access, matrices(result, rows)), a.strides[-2:]
    else:
        b, c, (a_k, a_m) = cast(Access, matrices(b, rows)), result, a.strides[-2:]
    stack, strides = collapse(c.shape[:-2], *(each.strides[:-2] for each in (a, b, c)))
    a_at, b_at, c_at = (
        task.address(each) + "".join(f" + z{axis} * ({task.number(step)})" for axis, step in enumerate(steps))
        for each, steps in zip((a, b, c), strides, strict=True)
    )
    (k, n), (depth, width, _) = b.shape[-2:], task.unit.library.packing(core.dtype)
    work = task.temporary((min(k, depth) if isinstance(k, int) else depth, n + width), core.dtype)
    values = c.shape[-2], n, k, a_at, a_m, a_k, b_at, *b.strides[-2:], c_at, c.strides[-2], work
    lines = task.call_routine(Routine("gemm.c", "multiply", core.dtype), *values)
    for axis, count in reversed(list(enumerate(stack))):
        lines = block(f"for (long z{axis} = 0; z{axis} < {task.number(count)}; z{axis}++)", lines)
    return lines


def _pack(task: Task, core: Tensor, operands: Operands, result: Access) -> list[str]:
    (b,), width = operands.values(), core.shape[2]
    columns = f"nk_min({task.number(COUNT[0] * width)}, {task.number(b.shape[1] - FIRST[0] * width)})"
    part = b.narrow(1, FIRST[0] * width, 0)
    return task.call_routine(Routine("gemm.c", "pack", core.dtype), b.shape[0], columns, part, *b.strides, result)


def _gather(task: Task, core: Tensor, operands: Operands, result: Access) -> list[str]:
    indices, table = (operands[each] for each in core.inputs)
    entry = product(table.shape[1:])
    if indices.shape:
        indices = task.share(indices)
        taken = entry
    else:
        table = task.share(table, 1) if core.shape else table
        taken = product(result.shape)
    size = ITEM_BYTES[core.dtype]
    values = product(indices.shape), indices, table, table.shape[0], entry * size, result, taken * size
    return [f"nk_gather({task.arguments(values)});"]


def _attention(task: Task, core: Tensor, operands: Operands, result: Access) -> list[str]:
    heads, (q, k, v) = core.setting, core.inputs[:3]
    size, value_size, reach = q.shape[2] // heads.number, v.shape[2] // heads.number, (heads.window or 2**30) - 1
    sizes = heads.number, q.shape[1], k.shape[1], size, value_size, reach, 0 if heads.causal else reach
    head = task.products(core.dtype), f"&(nk_attending){{{task.arguments(sizes)}, {float(heads.dropout)}}}", COUNT[0]
    given: list[Access | str] = [
        "NULL" if x is None else task.share(operands[x]) for x in (q, k, v, *heads.extras(core.inputs))
    ]
    # Room for a head's keys and values in panels, and for the scores of a block of queries and their gradient.
    width = task.unit.library.packing(core.dtype).panel_width
    room = k.shape[1] + _QUERIES + 2 * width, 2 * (size + value_size + _QUERIES) + 6 * width
    work = task.temporary(room, core.dtype)
    routine, step = Routine("attention.c", core.op, core.dtype), _matrix(result).strides[0]
    if core.op == "attention":
        taken = (FIRST[1] // value_size, COUNT[1] // value_size) if task.way == "heads" else (0, heads.number)
        return task.call_routine(routine, *head, *taken, *given, result, step, work)
    starts = itertools.accumulate((core.inputs[side].shape[2] for side in heads.sides), initial=0)
    places: dict[int, Access | str] = dict.fromkeys(range(3), "NULL")
    places |= {side: result.narrow(2, start, 0) for side, start in zip(heads.sides, starts, strict=False)}
    gradient = task.share(operands[core.inputs[-1]])
    return task.call_routine(routine, *head, *given, gradient, *places.values(), step, work)


CORES: dict[str, Callable[[Task, Tensor, Operands, Access], list[str]]] = {
    "sum": _reduce,
    "max": _reduce,
    "min": _reduce,
    "matmul": _matmul,
    "outer_sum": _outer_sum,
    **dict.fromkeys(BATCHED, _batched),
    "pack": _pack,
    "gather": _gather,
    "scatter": scattering.scatter,
    "first_places": scattering.first_places,
    **dict.fromkeys(ATTENTION, _attention),
    **dict.fromkeys(windows.CONVOLUTIONS, sliding.convolution),
    "winograd_pack": sliding.winograd_pack,
    **dict.fromkeys(windows.POOLS, sliding.pool),
}
