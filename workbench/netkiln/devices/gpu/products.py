"""Matrix products and convolutions, all as one tiled product that differs only in how it finds its terms."""

from typing import NamedTuple, cast

from netkiln.devices.expressions import C_TYPES
from netkiln.devices.gpu.sums import Split, Terms, most_shares
from netkiln.devices.gpu.writer import ENOUGH_GROUPS, Body, KernelWriter, pieces, typical
from netkiln.graph import windows
from netkiln.graph.access import Access, collapse
from netkiln.graph.fuse import matrices, matrix
from netkiln.graph.primitives import BATCHED, matrix_rows
from netkiln.graph.sizes import Dim, evaluate, product, quotient
from netkiln.graph.tensor import Tensor


class Product(NamedTuple):
    """Products (m, n), `parts` × `groups` of them, whose results lie as (parts, m, groups, n)."""

    m: Dim
    n: Dim
    k: Dim
    load_a: str  # sets `a` from z, m and k, unless it is 0
    load_b: str  # sets `b` from z, k and n
    a_along_k: bool
    b_along_k: bool = False
    parts: Dim = 1
    groups: Dim = 1
    bounds: tuple[str, str] | None = None  # of the terms, where they depend on z; `k` is then about their number
    setup: tuple[str, ...] = ()


def tiled(writer: KernelWriter, p: Product) -> list[Body]:
    core = cast(Tensor, writer.kernel.core)
    down, across, depth = _tile(writer, core, p)
    tiles = _tiles(p, down, across)
    split = Split.of(writer, p.k, tiles, _least_share(down, across))
    start, end = split.bounds(p.bounds or ("0", writer.number(p.k)))
    lines = writer.filled(
        "product.cl",
        real=C_TYPES[core.dtype],
        m=writer.number(p.m),
        n=writer.number(p.n),
        z=writer.number(p.parts * p.groups),
        shares=writer.number(split.shares),
        k_start=start,
        k_end=end,
        down=down,
        across=across,
        depth=depth,
        a_run=min(down, 4),
        b_run=min(across, 4),
        a_line=16 * down + min(down, 4),
        b_line=16 * across + min(across, 4),
        load_a=p.load_a,
        load_b=p.load_b,
        a_along_k=int(p.a_along_k),
        b_along_k=int(p.b_along_k),
        item="((z / {0} * M + m) * {0} + z % {0}) * N + n".format(writer.number(p.groups)),
        finish=split.finish(),
    )
    return [writer.body([*p.setup, *lines], tiles * split.shares), *split.total()]


def _tiles(p: Product, down: int, across: int) -> Dim:
    return pieces(p.m, 16 * down) * pieces(p.n, 16 * across) * p.parts * p.groups


def _least_share(down: int, across: int) -> int:
    """The terms that make it worth writing a tile out and reading it again."""
    return 32 * max(down, across, 2)


def _tile(writer: KernelWriter, core: Tensor, p: Product) -> tuple[int, int, int]:
    """A thread's rows and columns, as many as leave the GPU enough groups, and the sixteens of terms in a round."""
    m, n, k = typical(p.m), typical(p.n), typical(p.k, rows=32)
    down, across, depth = (min(4, 1 << max((size - 1) // 16, 0).bit_length()) for size in (m, n, k))
    if core.dtype == "float32" and core.op not in BATCHED:  # 64 sums in float64 would leave no registers
        down, across = (8 if size > 512 or (size - 1) % 128 >= 64 else x for size, x in ((m, down), (n, across)))

    def groups() -> int:
        return typical(_tiles(p, down, across)) * most_shares(writer, p.k, _least_share(down, across))

    while down * across > 1 and groups() < ENOUGH_GROUPS:
        down, across = (down // 2, across) if down >= across else (down, across // 2)
    # A small tile would do little but wait for each round of loads.
    return down, across, min(depth, max(4 // max(down, across), 1))


def as_terms(writer: KernelWriter, p: Product) -> Terms:
    """Each result as a sum of its own, for where a tile would be nearly empty."""
    lines, _ = writer.indices("item", (p.parts, p.m, p.groups, p.n), "at")
    lines += [*p.setup, f"const int z = at0 * {writer.number(p.groups)} + at2, m = at1, n = at3;"]
    real = C_TYPES[cast(Tensor, writer.kernel.core).dtype]
    add = ["const int k = term;", f"{real} a = 0, b = 0;", f"{{ {p.load_a} }}", f"{{ {p.load_b} }}", "value += a * b;"]
    return Terms(p.k, add, p.a_along_k if p.n in range(4) else p.b_along_k, lines, p.bounds)


def matrix_product(writer: KernelWriter, core: Tensor, operands: list[Access]) -> Product:
    a, b = (cast(Access, matrix(each)) for each in operands)
    (m, k), a_strides = (a.shape, a.strides) if core.op == "matmul" else (a.shape[::-1], a.strides[::-1])
    load_a, load_b = f"a = {writer.element(a, 'mk', a_strides)};", f"b = {writer.element(b, 'kn', b.strides)};"
    return Product(m, b.shape[1], k, load_a, load_b, a_strides[1] == 1, b.strides[0] == 1)


def batched_product(writer: KernelWriter, core: Tensor, operands: list[Access]) -> Product | Terms:
    rows, is_sum = matrix_rows(core), core.op == "batched_outer_sum"
    a, b = cast(Access, matrices(operands[0], rows)), operands[1]
    b = cast(Access, matrices(b, rows)) if is_sum else b
    stack, (a_steps, b_steps) = collapse(b.shape[:-2], a.strides[:-2], b.strides[:-2])
    lines, at = writer.indices("z", stack, "z")
    a_axes, (k, n) = "km" if is_sum else "mk", b.shape[-2:]
    load_a = " ".join([*lines, f"a = {writer.element(a, [*at, *a_axes], (*a_steps, *a.strides[-2:]))};"])
    load_b = " ".join([*lines, f"b = {writer.element(b, [*at, *'kn'], (*b_steps, *b.strides[-2:]))};"])
    m, a_k = (a.shape[-1], a.strides[-2]) if is_sum else (a.shape[-2], a.strides[-1])
    before = b.shape[: -2 if is_sum else rows.start]
    p = Product(m, n, k, load_a, load_b, a_k == 1, b.strides[-2] == 1)
    p = p._replace(parts=product(before), groups=product(b.shape[len(before) : -2]))
    return as_terms(writer, p) if m in range(4) or n in range(4) else p


def geometry(writer: KernelWriter, core: Tensor) -> str:
    (image, output), window = windows.shapes(core), core.setting
    sizes = *image[1:3], *output[1:3], window.size[1], *window.stride, *window.dilation, *window.before
    return f"const nk_geometry g = {{{', '.join(map(writer.number, sizes))}}};"


def convolution(writer: KernelWriter, core: Tensor, operands: list[Access]) -> Product | Terms:
    (image, output), window = windows.shapes(core), core.setting
    first, second = map(writer.pointer, operands)
    groups, taps, channels, filters = window.groups, product(window.size), image[3], output[3]
    ins, outs, group = channels // groups, filters // groups, f"z % {groups}"

    def from_x(pixel: str, position: str) -> str:
        found = f"const int pixel = nk_source(g, {pixel}, {position} / {ins});"
        return f"{found} if (pixel >= 0) a = {first}[pixel * {channels} + {group} * {ins} + {position} % {ins}];"

    by_filter = f"b = {second}[k * {filters} + {group} * {outs} + n];"
    if core.op == "conv":
        p = Product(product(output[:3]), outs, taps * ins, from_x("m", "k"), by_filter, True)
    elif core.op == "conv_input":
        found = f"const int pixel = nk_target(g, m, k / {outs});"
        load_a = f"{found} if (pixel >= 0) a = {first}[pixel * {filters} + z * {outs} + k % {outs}];"
        load_b = f"b = {second}[((z * {outs} + k % {outs}) * {taps} + k / {outs}) * {ins} + n];"
        p = Product(product(image[:3]), ins, taps * outs, load_a, load_b, True)
    else:
        parts, pixels = core.shape[0], writer.number(product(output[:3]))
        start, end = (f"(int)((long)(z / {groups} + {i}) * {pixels} / {writer.number(parts)})" for i in (0, 1))
        k = quotient(product(output[:3]), parts) or product(output[:3]) // cast(int, parts)
        p = Product(taps * ins, outs, k, from_x("k", "m"), by_filter, False, parts=parts, bounds=(start, end))
    p = p._replace(groups=groups, setup=(geometry(writer, core),))
    return as_terms(writer, p)._replace(are_adjacent=False) if groups > 1 and evaluate(p.n, {}) < 4 else p
