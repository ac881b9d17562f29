"""A task's share of a convolution or a pooling."""

from netkiln.devices.cpu.library import Routine, defined
from netkiln.devices.cpu.lowering import GROUP, POINTS, WIDEST_VECTOR, patches
from netkiln.devices.cpu.task import COUNT, FIRST, Operands, Task
from netkiln.graph import windows
from netkiln.graph.access import Access
from netkiln.graph.sizes import Dim, evaluate, product, symbols
from netkiln.graph.tensor import Tensor

_WIDEST_TILE = 4  # in panels
_APART = defined("winograd.c", "APART")
_PATCHES = 32  # whose points are in the cache together
_MANY_PATCHES = 128  # where a block of the kernel is spread or collected for each such set


def _padded(task: Task, core: Tensor) -> tuple[Dim, Dim]:
    """The height and the width of what the task's windows lie in."""
    window = core.setting
    height, width = window.padded(windows.shapes(core)[0])
    return (COUNT[1] - 1) * window.stride[0] + window.reach(0) if task.way == "lines" else height, width


def _geometry(task: Task, core: Tensor) -> str:
    """Some lines of the result, or some of its filters, are a smaller convolution."""
    (image, (_, height, width, filters)), window = windows.shapes(core), core.setting
    top, left = window.before
    if task.way == "lines":
        height, top = COUNT[1], top - FIRST[1] * window.stride[0]
    filters = COUNT[1] if task.way == "columns" else filters
    sizes = *image[1:], height, width, filters, *window.size, *window.stride, *window.dilation, top, left
    return f"&(nk_geometry){{{task.arguments([*sizes, *_padded(task, core), window.groups])}}}"


def _pixel_step(result: Access) -> Dim:
    return next((result.strides[axis] for axis in (2, 1, 0) if result.shape[axis] != 1), result.shape[3])


def convolution(task: Task, core: Tensor, operands: Operands, result: Access) -> list[str]:
    (image, output), window = windows.shapes(core), core.setting
    first, second = (operands[each] for each in core.inputs)
    if window.winograd:
        return (_winograd if core.op == "conv" else _winograd_kernel)(task, core, first, second, result)
    depth, width, _ = task.unit.library.packing(core.dtype)
    is_depthwise = WIDEST_VECTOR <= window.groups == image[3] == output[3]
    taps, pixels = product(window.size), product(output[1:3])
    rows: list[Dim] = [COUNT[0]]
    held: Dim = COUNT[0]
    if core.op == "conv_kernel":  # it goes through the rows of its parts a few images at a time
        held = max(depth // pixels, 1) if isinstance(pixels, int) else 1
        rows = [image[0], core.shape[0], FIRST[0], COUNT[0], held]
        if core.shape[0] == image[0]:
            first, second, held = task.share(first), task.share(second), 1
            rows = [COUNT[0], COUNT[0], 0, COUNT[0], held]
    else:
        first, second = task.share(first), task.columns(second, second.shape[1])
    is_padded, terms = window.padded(image) != image[1:3], taps * image[3] + output[3] + depth + output[2]
    packs = core.op != "conv" or window.groups > 1
    work = [
        task.temporary((1 if is_depthwise else held, *_padded(task, core), image[3] * is_padded), core.dtype),
        task.temporary((terms, 1 if is_depthwise else packs * _WIDEST_TILE * width), core.dtype),
        task.temporary((terms,), "float64"),
    ]
    routine = Routine("depthwise.c" if is_depthwise else "conv.c", core.op, core.dtype)
    steps = [_pixel_step(result)] * (core.op == "conv")
    head = task.products(core.dtype), _geometry(task, core)
    return task.call_routine(routine, *head, *rows, first, second, result, *steps, *work)


def _strides(task: Task, kernel: Access) -> str:
    return f"(long[]){{{task.arguments(kernel.strides)}}}"


def _in_vectors(count: Dim) -> int:
    return -(-evaluate(count, {}) // WIDEST_VECTOR) * WIDEST_VECTOR


def winograd_pack(task: Task, core: Tensor, operands: Operands, result: Access) -> list[str]:
    (kernel,) = operands.values()
    filters = f"nk_min({task.number(COUNT[0] * GROUP)}, {task.number(kernel.shape[3] - FIRST[0] * GROUP)})"
    values = kernel.shape[2], filters, kernel.narrow(3, FIRST[0] * GROUP, 0), _strides(task, kernel), result
    return task.call_routine(Routine("winograd.c", core.op, core.dtype), task.products(core.dtype), *values)


def _winograd(task: Task, core: Tensor, x: Access, kernel: Access, result: Access) -> list[str]:
    is_spread = core.inputs[1].op == "winograd_pack"
    held, strides = (_PATCHES, "NULL") if is_spread else (_MANY_PATCHES, _strides(task, kernel))
    kernel = task.columns(kernel, POINTS * x.shape[3] if is_spread else kernel.strides[3])
    room = held * (_in_vectors(x.shape[3]) + GROUP) + (not is_spread) * GROUP * GROUP + 3 * _APART
    values = COUNT[0], task.share(x), kernel, strides, result, _pixel_step(result), held
    routine, work = Routine("winograd.c", "winograd", core.dtype), task.temporary((POINTS, room), core.dtype)
    return task.call_routine(routine, task.products(core.dtype), _geometry(task, core), *values, work)


def _winograd_kernel(task: Task, core: Tensor, x: Access, gradient: Access, result: Access) -> list[str]:
    """One part at a time. A task has only one, unless each row is a part."""
    channels, images = x.shape[3], task.number(x.shape[0])
    held = _PATCHES if evaluate(channels * gradient.shape[3], {}) <= GROUP * GROUP else _MANY_PATCHES
    first, end, lines = "0", images, []
    if core.ndim == 5 and symbols(core.shape[0]):
        x, gradient, first, end = task.share(x), task.share(gradient), "part", "(part + 1)"
        held = min(held, evaluate(patches(gradient.shape), {}))
    elif core.ndim == 5:
        first, end = (f"(({FIRST[0]} + {i}) * ({images}) / {core.shape[0]})" for i in (0, 1))
    if task.way == "channels":
        x = task.share(x, 3, len(task.axes) - 1)
    groups = (x.shape[3] + (GROUP - 1)) // GROUP
    work = task.temporary((POINTS, GROUP * GROUP + held * GROUP * (1 + groups) + _APART * (2 + groups)), core.dtype)
    starts = [f"{task.address(each)} + {first} * ({task.number(each.strides[0])})" for each in (x, gradient)]
    place = task.address(result) + f" + part * ({task.number(result.strides[0])})" * (first == "part")
    values = _geometry(task, core), f"{end} - {first}", x.shape[3], *starts, place, result.strides[-3], held, work
    lines = task.call_routine(Routine("winograd.c", "winograd_kernel", core.dtype), task.products(core.dtype), *values)
    return [f"for (long part = 0; part < {COUNT[0]}; part++)", *lines] if first == "part" else lines


def pool(task: Task, core: Tensor, operands: Operands, result: Access) -> list[str]:
    inputs = [task.share(operands[each]) for each in core.inputs]
    values = COUNT[0], inputs[0], inputs[1] if len(inputs) > 1 else 0, result
    return task.call_routine(Routine("pool.c", core.op, core.inputs[0].dtype), _geometry(task, core), *values)
