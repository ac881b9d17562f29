"""The units of work that a graph is fused into, and that a compiled device renders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from netkiln.graph import windows
from netkiln.graph.access import Access
from netkiln.graph.attention import ATTENTION
from netkiln.graph.primitives import PRODUCTS
from netkiln.graph.sizes import ROWS, Dim, Shape, has_rows, product, symbols
from netkiln.graph.tensor import Tensor

Work: TypeAlias = "Kernel | Repeat"


@dataclass(eq=False)
class Kernel:
    """An optional core, such as a product or a reduction, and then element-wise maths on its result.

    The value of each store is an expression: follow the tensor's inputs as far as the core, a load or a constant.
    A reduction's input is such an expression too, over the operands. Every other core has its inputs as operands.
    """

    shape: Shape
    core: Tensor | None = None
    operands: dict[Tensor, Access] = field(default_factory=dict)
    loads: dict[Tensor, Access] = field(default_factory=dict)
    stores: list[tuple[Tensor, Access]] = field(default_factory=list)
    after: list[Work] = field(default_factory=list)

    @property
    def reads(self) -> list[Access]:
        return [*self.operands.values(), *self.loads.values()]

    @property
    def writes(self) -> list[Access]:
        return [access for _, access in self.stores]

    @property
    def by_rows(self) -> bool:
        """Whether any block of a batch's rows can be computed from the same block of the inputs."""
        if self.core is not None and self.core.op == "gather" and "rows" in symbols(*self.core.inputs[1].shape):
            return False
        if self.core is not None and self.core.op == "scatter":  # any row may add to any entry
            return False
        whole_or_rows = (has_rows(each.shape) or "rows" not in symbols(*each.shape) for each in self.reads)
        return has_rows(self.shape) and all(whole_or_rows)


@dataclass(eq=False)
class Repeat:
    """Runs its kernels `length` times, with the symbol `step` counting from 0."""

    kernels: list[Kernel]
    length: Dim
    after: list[Work] = field(default_factory=list)
    shape: Shape = (ROWS,)
    by_rows = True

    @property
    def reads(self) -> list[Access]:
        return [access for kernel in self.kernels for access in kernel.reads]

    @property
    def writes(self) -> list[Access]:
        return [access for kernel in self.kernels for access in kernel.writes]


def flattened(works: Sequence[Work]) -> Iterator[Kernel]:
    for work in works:
        yield from work.kernels if isinstance(work, Repeat) else [work]


def dependencies_first(works: Sequence[Work]) -> list[Work]:
    """`works` and all that they come after, each behind those that it needs."""
    done: dict[Work, None] = {}
    stack = [(work, False) for work in reversed(works)]
    while stack:
        work, expanded = stack.pop()
        if expanded:
            done[work] = None
        elif work not in done:
            stack += [(work, True), *((each, False) for each in reversed(work.after))]
    return list(done)


def cost(work: Work) -> Dim:
    """A rough size of the work, counted in the multiply-adds of a product."""
    if isinstance(work, Repeat):
        return work.length * sum(cost(kernel) for kernel in work.kernels)
    moved = product(work.shape) * (len(work.loads) + len(work.stores)) * 6
    if work.core is None:
        return moved
    first = work.core.inputs[0]
    if work.core.op in ATTENTION:
        return moved + 3 * product(work.shape) * work.core.inputs[1].shape[1]
    if work.core.op in windows.CONVOLUTIONS:
        (image, output), window = windows.shapes(work.core), work.core.setting
        return moved + product((*output, *window.size, image[3] // window.groups))
    return moved + (first.size * work.shape[-1] if work.core.op in PRODUCTS else first.size * 6)
