"""What each kind of core computes for one element, and the kernels that do it for all."""

from collections.abc import Callable

from netkiln.devices.expressions import C_TYPES, FORMULAS, block, combine, literal, statements
from netkiln.devices.gpu import products
from netkiln.devices.gpu.products import Product
from netkiln.devices.gpu.scatter import scattered
from netkiln.devices.gpu.sums import Terms, summed
from netkiln.devices.gpu.writer import Body, KernelWriter
from netkiln.graph import windows
from netkiln.graph.access import Access, collapse
from netkiln.graph.primitives import BATCHED
from netkiln.graph.sizes import Dim, product
from netkiln.graph.tensor import REDUCTIONS, Tensor

Formulation = list[str] | Terms | Product  # the list has statements that compute `value` for `item`


def formulation(writer: KernelWriter) -> Formulation:
    kernel, core = writer.kernel, writer.kernel.core
    if core is None:
        return []
    return CORES[core.op](writer, core, [] if core.op in REDUCTIONS else [kernel.operands[x] for x in core.inputs])


def bodies(writer: KernelWriter) -> list[Body]:
    """The GPU kernels for one kernel of a plan, in order."""
    if (core := writer.kernel.core) is not None and core.op == "scatter":
        return scattered(writer, core)
    found = formulation(writer)
    if isinstance(found, Product):
        return products.tiled(writer, found)
    return summed(writer, found) if isinstance(found, Terms) else [writer.each_item([*found, *writer.finish()])]


def _reduce(writer: KernelWriter, core: Tensor, _: list[Access]) -> Terms:
    operands, whole = writer.kernel.operands, core.inputs[0].shape
    kept = [axis for axis in range(len(whole)) if axis not in core.setting]
    lines: list[str] = []
    names: list[str] = []
    strides: list[list[Dim]] = [[] for _ in operands]
    for position, axes in (("item", kept), ("term", core.setting)):
        shape, steps = collapse(
            tuple(whole[axis] for axis in axes),
            *(tuple(each.strides[axis] for axis in axes) for each in operands.values()),
        )
        more_lines, more_names = writer.indices(position, shape, position)
        lines, names = lines + more_lines, names + more_names
        strides = [[*old, *new] for old, new in zip(strides, steps, strict=True)]
    given = {node: writer.element(a, names, tuple(s)) for (node, a), s in zip(operands.items(), strides, strict=True)}
    maths, (term,) = statements(core.inputs, given, "t")
    add = [*lines, *maths, f"value = {combine(core, 'value', term)};"]
    are_adjacent = all(whole[axis] == 1 for axis in kept if axis > max(core.setting))
    return Terms(product(whole[axis] for axis in core.setting), add, are_adjacent)


def _gather(writer: KernelWriter, core: Tensor, operands: list[Access]) -> list[str]:
    indices, table = map(writer.pointer, operands)
    entries, width = writer.number(operands[1].shape[0]), writer.number(product(operands[1].shape[1:]))
    place = f"nk_within({indices}[item / {width}], {entries}) * {width} + item % {width}"
    return [f"const {C_TYPES[core.dtype]} value = {table}[{place}];"]


def _pool(writer: KernelWriter, core: Tensor, operands: list[Access]) -> list[str]:
    pointers, real = [writer.pointer(each) for each in operands], C_TYPES[core.inputs[0].dtype]
    start, use = {
        "sum_pool": (f"{real} value = 0;", "value += x;"),
        "sum_unpool": (f"{real} value = 0;", "value += x;"),
        "max_unpool": (f"{real} value = 0;", f"if ({pointers[-1]}[place] == tap) value += x;"),
        "max_pool": (
            f"{real} value = {literal(float('-inf'), core.inputs[0].dtype)};",
            f"value = {FORMULAS['maximum'].format('value', 'x')};",
        ),
        "pool_winner": (
            f"int value = -1; {real} best = 0;",
            "if (value < 0 || (!(x <= best) && best == best)) value = tap, best = x;",
        ),
    }[core.op]
    channels, find = writer.number(core.shape[3]), "nk_target" if core.op.endswith("unpool") else "nk_source"
    tap = [
        f"const int pixel = {find}(g, item / {channels}, tap), place = pixel * {channels} + item % {channels};",
        *block("if (pixel >= 0)", [f"const {real} x = {pointers[0]}[place];", use]),
    ]
    loop = block(f"for (int tap = 0; tap < {product(core.setting.size)}; tap++)", tap)
    return [products.geometry(writer, core), start, *loop]


CORES: dict[str, Callable[[KernelWriter, Tensor, list[Access]], Formulation]] = {
    "sum": _reduce,
    "max": _reduce,
    "min": _reduce,
    "matmul": products.matrix_product,
    "outer_sum": products.matrix_product,
    **dict.fromkeys(BATCHED, products.batched_product),
    "gather": _gather,
    **dict.fromkeys(windows.CONVOLUTIONS, products.convolution),
    **dict.fromkeys(windows.POOLS, _pool),
}
