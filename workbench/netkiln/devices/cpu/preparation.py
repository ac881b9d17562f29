"""Sets apart the kernels whose results stay the same from step to step, such as the packing of a prediction's weights.

They run again only when an array that they read has been written to.
"""

from collections.abc import Container, Sequence

from netkiln.graph.kernels import Kernel, Work
from netkiln.graph.sizes import symbols


def set_apart(works: Sequence[Work]) -> tuple[list[Work], list[Work]]:
    """Those kernels, and the rest. The buffers that go from the one to the other are marked as kept."""
    steady: dict[Work, None] = {}
    outputs = {each.buffer.name for work in works for each in work.writes if each.buffer.kind == "bound"}
    for work in works if any(each.by_rows for each in works) else ():
        if isinstance(work, Kernel) and all(each in steady for each in work.after) and _is_steady(work, outputs):
            steady[work] = None
    rest = [work for work in works if work not in steady]
    made = {access.buffer for work in steady for access in work.writes}
    for work in rest:
        work.after = [each for each in work.after if each not in steady]
        for buffer in made.intersection(access.buffer for access in (*work.reads, *work.writes)):
            buffer.kind = "kept"
    return list(steady), rest


def _is_steady(kernel: Kernel, outputs: Container[str]) -> bool:
    changing = (each.buffer.kind == "current" or each.buffer.name in outputs for each in kernel.reads)
    if any(changing) or any(each.buffer.kind != "scratch" for each in kernel.writes):
        return False
    return not any(symbols(a.offset, *a.shape, *a.strides, *a.buffer.shape) for a in (*kernel.reads, *kernel.writes))
