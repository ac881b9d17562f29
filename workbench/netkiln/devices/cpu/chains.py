"""Which kernels a thread takes a block of rows through from end to end, and which weights are packed for them."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import cast

from netkiln.devices.cpu.library import Library
from netkiln.devices.cpu.lowering import FEW_ROWS, LARGE_WEIGHTS, POINTS, packed, patches
from netkiln.graph.access import Access
from netkiln.graph.kernels import Kernel, Work, cost, flattened
from netkiln.graph.primitives import matrix_rows
from netkiln.graph.sizes import Dim, evaluate, product, symbols
from netkiln.graph.tensor import REDUCTIONS, Tensor

CHAIN_WEIGHTS = 2**16  # larger matrices fall out of the cache between blocks of rows, so threads share their columns
_SPLIT_COST = 60_000  # of a row in one kernel: less is not worth a second thread
_SPLITTING = REDUCTIONS | {"matmul", "conv", "max_pool", "sum_pool", "pool_winner", "attention"}
_OPEN: Mapping[str, int] = defaultdict(lambda: 64, rows=1)  # a guess at any length that is not known yet


def multiplies_rows(kernel: Kernel, op: str) -> bool:
    """Whether it is such a product, with one row of each left matrix for each position along its first axis."""
    if kernel.core is None or kernel.core.op != op:
        return False
    if op == "matmul":
        return len(kernel.shape) == 2
    rows = matrix_rows(kernel.core)
    return rows.start == 0 and product(kernel.shape[1 : rows.stop]) == 1


def row_cost(works: Sequence[Work]) -> int:
    return sum(evaluate(cost(work), _OPEN) for work in works)


def weights_of(kernel: Kernel) -> int:
    """How many numbers of a matrix or a convolution's kernel each row meets."""
    core = kernel.core
    if core is None or core.op not in ("matmul", "conv", "conv_input"):
        return 0
    is_spread = core.op == "conv" and core.setting.winograd
    return evaluate(POINTS * core.inputs[0].shape[3] * core.shape[3] if is_spread else core.inputs[1].size, _OPEN)


def uses_of_weights(kernel: Kernel) -> Dim:
    """By one row. A patch counts twice, since Winograd's method takes fewer at a time."""
    core = cast(Tensor, kernel.core)
    if core.op == "conv" and core.setting.winograd:
        return 2 * patches(core.shape)
    return product((core.inputs[0] if core.op == "conv_input" else core).shape[1:-1])


def can_chain(work: Work, splits: bool) -> bool:
    """With `splits` the threads outnumber the rows, so that any large kernel is better cut within a row."""
    if not work.by_rows or not isinstance(work, Kernel):
        return work.by_rows
    if multiplies_rows(work, "matmul") or multiplies_rows(work, "batched_matmul"):
        weights = cast(Tensor, work.core).inputs[1].size
        return isinstance(weights, int) and weights <= CHAIN_WEIGHTS
    if weights_of(work) > LARGE_WEIGHTS and evaluate(uses_of_weights(work), _OPEN) < FEW_ROWS:
        return False
    can_split = len(work.shape) > 1 and (work.core is None or work.core.op in _SPLITTING)
    return not (splits and can_split and row_cost([work]) >= _SPLIT_COST)


def with_packing(works: Sequence[Work], steady: Container[Tensor], library: Library) -> list[Work]:
    """Adds kernels that pack weights once for all blocks and time steps; and, if `steady`, for all batches."""
    packers: dict[Access, Kernel] = {}
    result: list[Work] = []
    for work in works:
        for kernel in flattened([work]) if work.by_rows else ():
            if kernel.core is None or kernel.core.op != "matmul":
                continue
            weights = kernel.core.inputs[1]
            source = kernel.operands[weights]
            _, width, unpacked_size = library.packing(weights.dtype)
            is_small = not symbols(weights.size) and evaluate(weights.size, {}) <= unpacked_size
            if is_small and source.is_dense and weights.shape[1] % width == 0:
                continue
            # Outside a loop a thread packs its own copy of a small matrix sooner, and its own tile of a large one.
            if weights not in steady and ((is_small and kernel is work) or not can_chain(work, False)):
                continue
            if source not in packers:
                core = packed(weights, library)
                makers = [each for each in work.after if any(a.buffer is source.buffer for a in each.writes)]
                stores = [(core, Access.scratch(core.shape, core.dtype))]
                packers[source] = Kernel(core.shape, core, {weights: source}, stores=stores, after=makers)
                result.append(packers[source])
            kernel.operands[weights] = packers[source].writes[0]
            work.after.append(packers[source])
        result.append(work)
    return result
