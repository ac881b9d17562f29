"""The writing of one GPU kernel: its pointers, its indices, and the element-wise maths that ends it."""

import functools
import re
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from netkiln.devices.expressions import C_TYPES, block, not_finite, statements, text
from netkiln.graph.access import Access, Buffer, collapse
from netkiln.graph.kernels import Kernel
from netkiln.graph.sizes import Dim, Shape, Size, evaluate, product, symbol, symbols

THREADS = 256  # in every group, so that no driver compiles a kernel again for a new batch size
ENOUGH_GROUPS = 128  # to occupy a large GPU

Decisions = dict[tuple[Callable[..., int], Shape], Size]  # a function of some sizes: the symbol for what it gives


class Body(NamedTuple):
    """A kernel's text. It is launched `repeats` times in a row, with `step` counting them."""

    kind: str
    writer: "KernelWriter"
    lines: list[str]
    groups: Dim
    repeats: Dim = 1


@functools.cache
def source_file(name: str) -> str:
    return text("netkiln.devices.gpu", f"text/{name}")


def pieces(count: Dim, piece: int) -> Dim:
    return (count + (piece - 1)) // piece


def typical(dim: Dim, rows: int = 64) -> int:
    """A guess at a size, for the choices that are made once for all batches. An extent is that of a tensor."""
    return evaluate(dim, {name: 2048 if name.startswith("extent") else 64 for name in symbols(dim)} | {"rows": rows})


@dataclass
class KernelWriter:
    kernel: Kernel
    decisions: Decisions  # of the whole program
    accesses: list[Access] = field(default_factory=list)  # the kernel has the pointer p0 to the first, and so on
    symbols: set[str] = field(default_factory=set)
    first: int = 0  # of its own accesses, where it writes one stage of a kernel

    def another(self) -> "KernelWriter":
        """For a further kernel that the same work needs."""
        return KernelWriter(self.kernel, self.decisions)

    def decided(self, rule: Callable[..., int], *dims: Dim) -> Dim:
        """What `rule` gives for these sizes: a number now, or a symbol that gets its value with the batch size."""
        if not symbols(*dims):
            return rule(*dims)
        return self.decisions.setdefault((rule, dims), symbol(f"decided{len(self.decisions)}"))

    def number(self, dim: Dim) -> str:
        """As an int: indices within a batch's tensors fit, and 64-bit division is slow on a GPU."""
        self.symbols |= symbols(dim)
        return str(dim) if isinstance(dim, int) else f"(int)({dim})"

    def pointer(self, access: Access) -> str:
        if access not in self.accesses[self.first :]:
            self.accesses.append(access)
            self.symbols |= symbols(access.offset)
        return f"p{self.accesses.index(access, self.first)}"

    def element(self, access: Access, indices: Sequence[str], strides: Shape) -> str:
        terms = [f"{i} * {self.number(stride)}" for i, stride in zip(indices, strides, strict=True) if stride != 0]
        pointer, index = self.pointer(access), " + ".join(terms) or "0"
        return f"(int)({pointer} + {index})" if access.buffer.kind == "counter" else f"{pointer}[{index}]"

    def indices(self, position: str, shape: Shape, prefix: str) -> tuple[list[str], list[str]]:
        """Statements that split a position into an index for each axis, and the names of those."""
        names, lines = [f"{prefix}{axis}" for axis in range(len(shape))], []
        for axis, name in enumerate(names):
            wrap = f" % {self.number(shape[axis])}" if axis else ""
            lines.append(f"const int {name} = {position} / {self.number(product(shape[axis + 1 :]))}{wrap};")
        return lines, names

    def finish(self) -> list[str]:
        """From the core's `value` at the position `item` to the stores."""
        kernel = self.kernel
        accesses = [*kernel.loads.values(), *kernel.writes]
        shape, strides = collapse(kernel.shape, *(each.strides for each in accesses))
        lines, names = self.indices("item", shape, "i")
        elements = [self.element(each, names, steps) for each, steps in zip(accesses, strides, strict=True)]
        given = dict(zip(kernel.loads, elements, strict=False)) | (
            {} if kernel.core is None else {kernel.core: "value"}
        )
        maths, values = statements([node for node, _ in kernel.stores], given)
        lines += maths
        for access, element, value in zip(kernel.writes, elements[len(kernel.loads) :], values, strict=True):
            lines.append(f"{element} = {value};")
            if access.buffer.kind == "next":
                lines.append(f"if ({not_finite(value)}) NK_ATOMIC_OR(flags, 1);")
        return lines

    def body(self, lines: Sequence[str], groups: Dim, kind: str = "") -> Body:
        core = self.kernel.core
        return Body(kind or ("map" if core is None else core.op), self, [*self.declarations(), *lines], groups)

    def each_item(self, lines: Sequence[str], count: Dim | None = None, kind: str = "") -> Body:
        """A thread runs `lines` for each `item` of the kernel's shape, or of `count`."""
        count = product(self.kernel.shape) if count is None else count
        guarded = block(f"if (item < {self.number(count)})", lines)
        return self.body(
            ["const int item = NK_GROUP * NK_THREADS + NK_THREAD;", *guarded], pieces(count, THREADS), kind
        )

    def filled(self, template: str, **values: Any) -> list[str]:
        """A template's lines. A list of statements keeps the indentation of its placeholder."""
        source = source_file(template)
        for name, value in values.items():
            if isinstance(value, list):
                indent = re.findall(rf"^( *)\${name}$", source, re.MULTILINE)[0]
                values[name] = f"\n{indent}".join(value)
        return string.Template(source).substitute(values).splitlines()

    @property
    def arrays(self) -> list[Buffer | None]:
        """Those that the kernel is given. None is the scratch memory."""
        return list(dict.fromkeys(map(_home, self.accesses)))

    def declarations(self) -> list[str]:
        """Of the pointers. The table of sizes has the offset of each in its array, in bytes."""
        lines, arrays = [], self.arrays
        for i, access in enumerate(self.accesses[self.first :], self.first):
            if access.buffer.kind == "counter":
                lines.append(f"const long p{i} = {access.offset};")
                continue
            pointer = f"NK_GLOBAL {C_TYPES[access.buffer.dtype]} *"
            moving = "" if isinstance(access.offset, int) else f" + ({access.offset})"
            lines.append(f"{pointer}p{i} = ({pointer})(array{arrays.index(_home(access))} + size[at + {i}]){moving};")
        return lines


def _home(access: Access) -> Buffer | None:
    return None if access.buffer.kind in ("scratch", "counter") else access.buffer
