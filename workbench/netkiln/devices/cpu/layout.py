"""The order in which a task keeps the values that it saves at each step of a sequence.

With the rows first, a step touches a little of each row, and the processor cannot foresee that many streams. With the
steps first, each buffer is one stream.
"""

from collections import defaultdict
from dataclasses import replace

from netkiln.graph.access import Access, Buffer
from netkiln.graph.plan import Job
from netkiln.graph.sizes import Dim, evaluate, product, quotient


def kept_by_steps(job: Job) -> set[Buffer]:
    """The job's private buffers (rows, steps, ...) of which no kernel touches more than one step at a time."""
    found = {buffer for buffer in job.private if len(buffer.shape) > 2}
    for work in job.works:
        found -= {each.buffer for each in (*work.reads, *work.writes) if each.buffer in found and not _in_a_step(each)}
    return found


def by_steps(access: Access, rows: Dim) -> Access:
    """The same elements, where the buffer is (steps, rows, ...)."""
    width, start = _place(access)
    return replace(access, offset=(access.offset - start) * rows + start, strides=(width, *access.strides[1:]))


def _place(access: Access) -> tuple[int, int]:
    """The numbers that a row has at one step, and where among them the access starts."""
    width = evaluate(product(access.buffer.shape[2:]), {})
    return width, evaluate(access.offset, defaultdict(int)) % width


def _in_a_step(access: Access) -> bool:
    sizes = (*access.buffer.shape[2:], *access.shape[1:], *access.strides[1:])
    if not access.keeps_rows or 0 in access.buffer.shape or not all(isinstance(n, int) and n >= 0 for n in sizes):
        return False
    width, start = _place(access)
    reach = sum((dim - 1) * stride for dim, stride in zip(access.shape[1:], access.strides[1:], strict=True))
    return quotient(access.offset - start, width) is not None and start + evaluate(reach, {}) < width
