"""Rewrites a program's convolutions into those that this device runs: folded, packed, or by Winograd's method.

Every choice follows from the shape of one row, so a row's result does not depend on its batch.
"""

from collections import defaultdict
from collections.abc import Container, Sequence

from netkiln.devices.cpu.library import Library, defined
from netkiln.graph import primitives as p
from netkiln.graph import windows
from netkiln.graph.program import Program
from netkiln.graph.scan import rewritten
from netkiln.graph.sizes import Dim, Shape, evaluate, product, symbols
from netkiln.graph.tensor import Tensor, in_order
from netkiln.graph.windows import Window

POINTS, GROUP = defined("winograd.c", "POINTS"), defined("winograd.c", "GROUP")
WIDEST_VECTOR = 16  # with fewer channels, vectors along them would be partly empty
LARGE_WEIGHTS = 2**18  # so many fall out of the cache between two blocks of rows
FEW_ROWS = 96  # a product over fewer rows than this waits for such weights


def lowered(program: Program, library: Library) -> Program:
    if not any(node.op in windows.CONVOLUTIONS for node in in_order(program.values)):
        return program
    program = program.with_values(_folded(program.values, steady_nodes(program)))
    steady = steady_nodes(program)

    def replace(old: Tensor, node: Tensor) -> Tensor:
        if node.op in ("conv", "conv_input"):
            return _convolution(node, old.inputs[1] in steady, library)
        is_gradient = node.op == "sum" and node.inputs[0].op == "conv_kernel" and node.setting == (0,)
        return _kernel_gradient(node) if is_gradient else node

    return program.with_values(rewritten(program.values, replace))


def steady_nodes(program: Program) -> set[Tensor]:
    """Those that are the same at every step, such as a prediction's weights and all that is made of them alone."""
    updated, steady = {place for place, _ in program.updates}, set[Tensor]()
    outputs = {place.setting.array for place, _ in program.outputs}
    for node in in_order(program.values):
        changes = node in updated or (node.op == "stored" and node.setting.array in outputs)
        start = node.setting.offset if node.op == "stored" else node.setting if node.op == "arange" else 0
        if steady.issuperset(node.inputs) and not changes and not symbols(*node.shape, start):
            steady.add(node)
    return steady


def _folded(values: Sequence[Tensor], steady: Container[Tensor]) -> list[Tensor]:
    """Moves a steady factor for each filter, such as BatchNorm's, into the kernel before it, and merges the shifts."""
    users: defaultdict[Tensor, list[Tensor]] = defaultdict(list)
    for node in (order := in_order(values)):
        for each in node.inputs:
            users[each].append(node)
    factors, shifts, absorbed, wanted = {}, {}, set[Tensor](), set(values)
    for conv in (node for node in order if node.op == "conv" and node.inputs[1] in steady):
        end, steps, factor = conv, [], p.constant(1, conv.dtype, conv.shape[-1:])
        shift = p.constant(0, conv.dtype, factor.shape)
        while len(users[end]) == 1 and end not in wanted and (user := users[end][0]).shape[-1:] == factor.shape:
            if user.op != "reshape":
                if user.inputs[0] is not end or (by := _by_filter(user, steady)) is None:
                    break
                shift = p.elementwise(user.op, shift, by)
                factor = factor * by if user.op == "multiply" else factor
                steps.append(user)
            end = user
        if factor.op != "constant":
            factors[conv], shifts[steps[-1]] = factor, shift
            absorbed.update(steps)

    def replace(old: Tensor, node: Tensor) -> Tensor:
        if old in factors:
            return node.with_inputs([node.inputs[0], node.inputs[1] * factors[old]])
        if old in absorbed:
            return node.inputs[0] + shifts[old] if old in shifts else node.inputs[0]
        return windows.pool(node.op, node.inputs[0], node.setting) if node.op == "max_pool" else node

    return rewritten(values, replace) if factors else list(values)


def _by_filter(node: Tensor, steady: Container[Tensor]) -> Tensor | None:
    """The steady vector that the node adds to its first input, subtracts from it, or multiplies it by."""
    if node.op not in ("add", "subtract", "multiply") or node.inputs[1].op != "broadcast":
        return None
    (vector,) = node.inputs[1].inputs
    return vector.reshape(-1) if vector in steady and vector.size == vector.shape[-1] == node.shape[-1] else None


def packed(matrix: Tensor, library: Library) -> Tensor:
    width = library.packing(matrix.dtype).panel_width
    return Tensor.make(
        "pack", [matrix], ((matrix.shape[1] + (width - 1)) // width, matrix.shape[0], width), matrix.dtype
    )


def patches(output: Shape) -> Dim:
    """Of 4 × 4 pixels, in one row."""
    return ((output[1] + 3) // 4) * ((output[2] + 3) // 4)


def _suits_winograd(window: Window, image: Shape, output: Shape, pixels: Dim, idle: float) -> bool:
    """`pixels` are what the direct way computes. Spreading or fetching the kernel costs as much as `idle` patches."""
    sizes = (*image[1:], *output[1:], *window.before)
    if window[:3] != ((3, 3), (1, 1), (1, 1)) or window.groups > 1 or symbols(*sizes):
        return False
    is_wide = min(evaluate(image[3], {}), evaluate(output[3], {})) >= WIDEST_VECTOR
    return is_wide and 1.3 * POINTS * (evaluate(patches(output), {}) + idle) < 9 * evaluate(pixels, {})


def _convolution(node: Tensor, is_steady: bool, library: Library) -> Tensor:
    (x, kernel), window, pixels = node.inputs, node.setting, product(windows.shapes(node)[1][1:3])
    if _suits_winograd(window, x.shape, node.shape, pixels, 6 if is_steady else 0.5):
        if node.op == "conv_input":
            kernel = p.flip(p.flip(kernel.transpose(1, 2, 0, 3), 0), 1)
            window = window._replace(before=(2 - window.before[0], 2 - window.before[1]))
        shape = ((node.shape[3] + (GROUP - 1)) // GROUP, POINTS, x.shape[3], GROUP)
        # Large weights that change at every step are spread as they are used, and never reach main memory.
        is_large = evaluate(POINTS * x.shape[3] * node.shape[3], {}) > LARGE_WEIGHTS
        if is_steady or not is_large or 2 * evaluate(patches(node.shape), {}) >= FEW_ROWS:
            kernel = Tensor.make("winograd_pack", [kernel], shape, node.dtype)
        return Tensor.make("conv", [x, kernel], node.shape, node.dtype, window._replace(winograd=True))
    if node.op == "conv" and window.groups == 1:
        return node.with_inputs([x, packed(kernel.reshape(product(kernel.shape[:3]), kernel.shape[3]), library)])
    return node


def _kernel_gradient(total: Tensor) -> Tensor:
    (node,) = total.inputs
    (image, output), window = windows.shapes(node), node.setting
    if not _suits_winograd(window, image, output, product(output[1:3]), 0.5):
        return total
    # Tasks also share the channels, so fewer parts will do, and each part has more patches to its sums.
    parts = node.shape[0] if symbols(node.shape[0]) else 2 ** min((2**19 // evaluate(total.size, {})).bit_length(), 4)
    shape = total.shape if parts == 1 else (parts, *total.shape)
    node = Tensor.make("conv_kernel", node.inputs, shape, node.dtype, window._replace(winograd=True))
    return node if parts == 1 else node.sum(0)


def takes_strides(core: Tensor, operand: Tensor) -> bool:
    """Whatever packs a kernel reads it as it lies."""
    is_kernel = core.op == "conv" and core.setting.winograd and operand is core.inputs[1]
    return is_kernel or core.op in ("pack", "winograd_pack")
