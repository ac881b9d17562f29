"""The gradient of a lookup. Atomic additions would come in no fixed order, so the terms are sorted by their entry."""

from netkiln.devices.expressions import C_TYPES
from netkiln.devices.gpu.writer import Body, KernelWriter
from netkiln.graph.access import Access
from netkiln.graph.sizes import product
from netkiln.graph.tensor import Tensor

_FEW = 64  # terms, which each element can look through sooner than they could be sorted
_WAYS = 16  # a pass merges so many sorted runs into one
_BLOCK = 128  # sorted terms. Those of one entry are added beforehand, or a common word would keep one thread busy.


def _passes(count: int) -> int:
    return 0 if count <= _FEW else next(passes for passes in range(32) if _WAYS**passes >= count)


def scattered(last: KernelWriter, core: Tensor) -> list[Body]:
    indices, values = (last.kernel.operands[each] for each in core.inputs)
    count, width = product(indices.shape), product(core.shape[1:])
    passes = last.decided(_passes, count)
    # Two halves take turns as a pass's input and its output. Each has the entries, and the terms that they came from.
    halves = Access.scratch((2, 2, count), "int32")
    block_sums = Access.scratch((count // _BLOCK, width), core.dtype)

    def lines(writer: KernelWriter, template: str) -> list[str]:
        pointers = {"indices": indices, "values": values, "halves": halves, "block_sums": block_sums}
        sizes = {"count": count, "width": width, "entries": core.shape[0], "passes": passes}
        names = {key: writer.pointer(x) for key, x in pointers.items()} | {
            k: writer.number(x) for k, x in sizes.items()
        }
        return writer.filled(template, real=C_TYPES[core.dtype], ways=_WAYS, block=_BLOCK, **names)

    merging, adding = last.another(), last.another()
    before = [
        merging.each_item(lines(merging, "merge.cl"), count, "merge")._replace(repeats=passes),
        adding.each_item(lines(adding, "blocks.cl"), count // _BLOCK * width, "blocks"),
    ]
    return [*(before if passes != 0 else []), last.each_item([*lines(last, "scatter.cl"), *last.finish()])]
