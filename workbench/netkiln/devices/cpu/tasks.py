"""How each job is cut into tasks for the threads.

A cut never divides a sum, so it may follow the number of threads without changing a single bit of a result.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple, cast

from netkiln.devices.cpu.chains import CHAIN_WEIGHTS, can_chain, multiplies_rows, uses_of_weights, weights_of
from netkiln.devices.cpu.library import Library
from netkiln.devices.cpu.lowering import FEW_ROWS, GROUP, WIDEST_VECTOR
from netkiln.graph.kernels import Kernel, Repeat, cost, flattened
from netkiln.graph.plan import ITEM_BYTES, Job, Plan, arrange
from netkiln.graph.primitives import BATCHED, matrix_rows
from netkiln.graph.sizes import ROWS, Shape, evaluate, product
from netkiln.graph.tensor import Tensor

PARALLEL_CYCLES = 8_000  # a phase below this is over before another thread could help
TASK_CYCLES = 8_000  # the least work that repays the claiming of a task
SURE_CYCLES = 200_000  # with less of a step than this for each thread, fewer threads may be faster
SPLIT_CYCLES = 1_000_000  # a row with so much work repays a second program, whose threads share each row
LONGEST_TASK_CYCLES = 200_000_000  # Ctrl-C is noticed between tasks
BLOCK_BYTES = 200_000  # a block's private buffers should stay in the second cache
SCANNED_BYTES = 16  # of a table that a task of a scatter takes, at least, for each index that it looks at
PRODUCT_ROWS = 24  # a product over fewer rows waits on its weights
TILE = (384, 512)  # the largest share of a product
NARROW = 16  # a product with fewer columns is cut only by rows, so that the maths on its result is one long loop
SHARES, PRODUCT_SHARES = 4, 2  # of a job for each thread
LONG = (96, 512)  # a share with so many rows repays its packing, and with so many columns streams well


class Cutting(NamedTuple):
    """Along which axes of its result a job is cut.

    rows      the first, if there is one
    columns   also the last: a product's columns, or a convolution's filters
    lines     one row at a time, and also the second: the steps of a sequence, or the lines of an image
    heads     one row at a time, and also the last
    stack     a batched product's first two
    channels  the parts of a kernel's gradient, if it has several, and its channels
    """

    way: Literal["rows", "columns", "lines", "heads", "stack", "channels"]
    axes: tuple[int, ...]


def cutting(job: Job) -> Cutting:
    work = job.works[0]
    if job.chained or isinstance(work, Repeat):
        return Cutting("rows", (0,))
    core, last = work.core, len(work.shape) - 1
    op = None if core is None else core.op
    if core is not None and op == "conv_kernel" and core.setting.winograd:
        return Cutting("channels", (0, 3) if last == 4 else (2,))
    if _stack_axis(work) is not None:
        return Cutting("stack", (0, 1))
    if op in ("matmul", "outer_sum") and last == 1:
        return Cutting("rows", (0,)) if work.shape[1] in range(NARROW) else Cutting("columns", (0, 1))
    if work.by_rows and last > 0 and op not in BATCHED and op != "conv_input":
        if op == "attention":
            return Cutting("heads", (0, last))
        return Cutting("columns", (0, last)) if _shares_weights(work) else Cutting("lines", (0, 1))
    return Cutting("rows", (0,)[: last + 1])


def _shares_weights(kernel: Kernel) -> bool:
    """Threads that share the columns each read the whole input, and those that share the lines all the weights."""
    if (weights := weights_of(kernel)) <= CHAIN_WEIGHTS:
        return False
    core = cast(Tensor, kernel.core)
    row = product(core.inputs[0].shape[1:])
    return (core.op == "matmul" or core.setting.groups == 1) and not (isinstance(row, int) and row > weights)


def _stack_axis(kernel: Kernel) -> int | None:
    """Of a batched product that is cut along two axes, the one to cut first: the one that divides no matrix."""
    if kernel.core is None or kernel.core.op not in BATCHED:
        return None
    rows = matrix_rows(kernel.core)
    if kernel.core.op == "batched_outer_sum" or rows.start:
        return 0
    return 1 if len(rows) == 1 else None


def extents(job: Job) -> Shape:
    """The sizes of the axes that the job is cut along."""
    return (ROWS,) if job.chained else tuple(job.works[0].shape[axis] for axis in cutting(job).axes)


def cycles(job: Job, sizes: Mapping[str, int]) -> int:
    return sum(evaluate(cost(work), sizes) for work in job.works) // 16


def is_worth_splitting(plan: Plan, sizes: Mapping[str, int], threads: int) -> bool:
    """Whether threads would have no row of their own, in chains that could be cut within one."""
    if sizes["rows"] >= threads:
        return False
    works = (work for jobs in plan.phases for job in jobs if job.chained for work in job.works)
    return sum(evaluate(cost(work), sizes) for work in works if not can_chain(work, True)) // 16 >= SPLIT_CYCLES


def teams(step_cycles: int, threads: int) -> list[int]:
    """The numbers of threads that are worth a trial."""
    counts = [threads]
    while counts[-1] > 1 and step_cycles < counts[-1] * SURE_CYCLES:
        counts.append((counts[-1] + 1) // 2)
    return counts


def cuts(job: Job, sizes: Mapping[str, int], threads: int, library: Library) -> list[int]:
    """A task's size along each of the job's extents."""
    whole = [max(evaluate(dim, sizes), 1) for dim in extents(job)]
    if not whole:
        return []
    if job.chained:
        return [_block(job, whole[0], sizes, threads)]
    kernel, work, way = cast(Kernel, job.works[0]), cycles(job, sizes), cutting(job).way
    core = cast(Tensor, kernel.core)
    is_winograd = kernel.core is not None and core.op == "conv" and core.setting.winograd
    shares = 1 if threads == 1 else threads * (SHARES if way in ("rows", "stack") else PRODUCT_SHARES)
    if sizes["rows"] < threads and kernel.by_rows and len(kernel.shape) > 2 and work < threads * SPLIT_CYCLES:
        shares = threads  # each thread then finds its part of the row where the last kernel left it
    pieces = max(min(shares, work // TASK_CYCLES), work // LONGEST_TASK_CYCLES, 1)
    size = evaluate(product(kernel.shape), sizes) * ITEM_BYTES["float32"]
    match way:
        case "columns":
            each = max(evaluate(uses_of_weights(kernel), sizes), 1)
            return _tile(whole[0], each, whole[1], pieces, library.packing(core.dtype).panel_width, is_winograd)
        case "lines":  # Winograd's method makes four lines at a time
            return [1, _even(whole[1], -(-max(pieces, size // BLOCK_BYTES) // whole[0]), 4 if is_winograd else 1)]
        case "heads":
            return [1, _even(whole[1], -(-pieces // whole[0]), whole[1] // core.setting.number)]
        case "channels":
            rest = -(-pieces // whole[0]) if len(whole) == 2 else pieces
            channels = min(_even(whole[-1], rest, min(GROUP, max(whole[-1] // 2, WIDEST_VECTOR))), 2 * GROUP)
            return [*[1] * (len(whole) - 1), channels]
        case "stack":
            # Even one thread takes the matrices a few at a time, so that the maths on them finds them in the cache.
            first = cast(int, _stack_axis(kernel))
            pieces = max(pieces, min(size // BLOCK_BYTES, whole[first]))
            rest = -(-pieces // (PRODUCT_SHARES * whole[first]))
            return [_even(count, pieces if axis == first else rest) for axis, count in enumerate(whole)]
    if kernel.core is not None and core.op == "scatter":
        # A block of the table stays in the cache for the maths on it, unless looking through the indices costs more.
        pieces = max(pieces, size // max(BLOCK_BYTES, SCANNED_BYTES * evaluate(core.inputs[0].size, sizes)))
    return [_even(whole[0], pieces, 16 if size < 64 * whole[0] else 1)]


def _even(count: int, pieces: int, multiple: int = 1) -> int:
    return min(count, -(-count // (pieces * multiple)) * multiple)


def _block(job: Job, rows: int, sizes: Mapping[str, int], threads: int) -> int:
    row_bytes = arrange(job.private, {**sizes, "rows": 1, "count0": 1})[1]
    kernels = list(flattened(job.works))
    narrow = any(multiplies_rows(each, "matmul") for each in kernels)
    loops = any(isinstance(work, Repeat) for work in job.works)  # a step touches only a little of each row
    most = max(BLOCK_BYTES // max(row_bytes, 1), PRODUCT_ROWS if narrow and (loops or row_bytes < BLOCK_BYTES) else 1)
    if any(multiplies_rows(each, "batched_matmul") for each in kernels):
        most = max(most, LONG[0])  # each block packs those weights for itself
    for each in kernels:
        if weights_of(each) > CHAIN_WEIGHTS and len(each.shape) > 2:
            most = max(most, FEW_ROWS // max(evaluate(uses_of_weights(each), sizes), 1))
    return _even(rows, -(-rows // (most * threads)) * threads)


def _tile(rows: int, each: int, n: int, pieces: int, panel: int, is_winograd: bool) -> list[int]:
    """Each of the `rows` is so many of the product's."""
    m, unit = rows * each, GROUP if is_winograd else panel
    down, across = min(-(-m // TILE[0]), rows), -(-n // TILE[1])
    while down * across < pieces:
        # Tasks that share columns each pack them again, and narrow ones read memory in pieces too short to foresee.
        has_rows, is_low = down < rows, down >= rows or m < 2 * PRODUCT_ROWS * down
        if n // (across + 1) >= LONG[1]:
            across += 1
        elif has_rows and m // (down + 1) >= LONG[0] * (1 + is_winograd):
            down += 1
        elif n // (across + 1) >= (unit if is_low or is_winograd else 4 * panel):
            across += 1
        elif not is_low:
            down += 1
        else:
            break
    return [_even(rows, down, 6 if each == 1 else 1), _even(n, across, unit)]
