"""A small cell's whole sequence in one kernel. A group takes one row through every step, with barriers for launches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from netkiln.devices.expressions import C_TYPES, block
from netkiln.devices.gpu.cores import formulation
from netkiln.devices.gpu.products import Product, as_terms
from netkiln.devices.gpu.sums import WARP, Terms, beginning, in_turn, joined
from netkiln.devices.gpu.writer import THREADS, Body, Decisions, KernelWriter, pieces, typical
from netkiln.graph.kernels import Kernel, cost
from netkiln.graph.sizes import ROWS, Dim, product
from netkiln.graph.tensor import Tensor

# In one step of one row: an LSTM of 160 units. Each group reads all the weights, which a tiled product shares out.
_MOST_WORK = 2**17
_MOST_STEPS = 128  # in one launch, since a driver ends a kernel that holds up the screen for two seconds
_TOTALS_BYTES = 8192  # of local memory for each type; OpenCL promises 32,768 in all


def is_small(kernels: Sequence[Kernel]) -> bool:
    return sum(typical(cost(each), rows=1) for each in kernels) <= _MOST_WORK


def whole_sequence(kernels: Sequence[Kernel], length: Dim, decisions: Decisions) -> Body:
    writer, stages = KernelWriter(kernels[0], decisions), list[str]()
    totals: dict[str, int] = {}  # how many of each type
    for kernel in kernels:
        stage = replace(writer, kernel=kernel, first=len(writer.accesses))
        lines = _stage(stage, totals)
        stages += [*block("", [*stage.declarations(), *lines]), "NK_GLOBAL_BARRIER;"]
    lines = [f"NK_LOCAL {real} {real}_totals[{count}];" for real, count in totals.items()]
    lines += writer.filled(
        "sequence.cl", rows=writer.number(ROWS), length=writer.number(length), most=_MOST_STEPS, stages=stages
    )
    return Body("sequence", writer, lines, ROWS, pieces(length, _MOST_STEPS))


def _stage(writer: KernelWriter, totals: dict[str, int]) -> list[str]:
    found, items = formulation(writer), product(writer.kernel.shape[1:])
    count = writer.number(items)

    def each_item(lines: list[str]) -> list[str]:
        item = f"const int item = NK_GROUP * {count} + slot;"
        return _each_slot(count, [item, *lines, *writer.finish()])

    if isinstance(found, list):
        return each_item(found)
    terms, core = as_terms(writer, found) if isinstance(found, Product) else found, cast(Tensor, writer.kernel.core)
    if (lanes := _lanes(terms, items, core.dtype)) == 1:
        return each_item(in_turn(writer, terms))
    real, slots = C_TYPES[core.dtype], cast(int, items) * lanes
    totals[real] = max(totals.get(real, 0), slots)
    lane, result = (
        (f"slot % {lanes}", f"slot / {lanes}") if terms.are_adjacent else (f"slot / {count}", f"slot % {count}")
    )
    share = [
        f"const int lane = {lane}, item = NK_GROUP * {count} + {result};",
        *in_turn(writer, terms, "lane", lanes),
        f"{real}_totals[lane * {count} + {result}] = value;",
    ]
    add = block(f"for (int lane = 0; lane < {lanes}; lane++)", joined(core, f"{real}_totals[lane * {count} + slot]"))
    return [*_each_slot(str(slots), share), "NK_BARRIER;", *each_item([beginning(core), *add])]


def _each_slot(count: str, lines: list[str]) -> list[str]:
    return block(f"for (int slot = NK_THREAD; slot < has_row * {count}; slot += NK_THREADS)", lines)


def _lanes(terms: Terms, items: Dim, dtype: str) -> int:
    """How many threads share each result: enough to leave none idle, and to read adjacent terms eight at a time."""
    if not isinstance(items, int):
        return 1
    wanted = max(THREADS // items, 8 if terms.are_adjacent else 1)
    room = _TOTALS_BYTES // (items * (8 if dtype == "float64" else 4))
    return 1 << max(min(wanted, room, WARP, typical(terms.length) // 8), 1).bit_length() - 1
