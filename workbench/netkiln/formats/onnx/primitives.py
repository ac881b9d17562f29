"""The graph's primitives in ONNX. Every layer is made of them, so none needs an export of its own."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from netkiln.devices.meanings import SHAPED
from netkiln.formats.onnx.writer import GraphWriter, declared
from netkiln.graph import Tensor, ops
from netkiln.graph.attention import ATTENTION, spelled
from netkiln.graph.elementwise import TABLE
from netkiln.graph.primitives import (
    BATCHED,
    ELEMENTWISE,
    common_shape,
    matrix_rows,
    stacked_matrices,
    transposed,
    unstacked_matrices,
)
from netkiln.graph.scan import Loop
from netkiln.graph.sizes import Shape, Size, symbols
from netkiln.graph.tensor import in_order

_REDUCTIONS = {"sum": "ReduceSum", "max": "ReduceMax", "min": "ReduceMin"}


def _log1p(x: Tensor) -> Tensor:
    rounded = 1 + x
    return ops.where(abs(x) < 0.5, ops.log(rounded) - (rounded - 1 - x) / rounded, ops.log(rounded))


def _expm1(x: Tensor) -> Tensor:
    grown = ops.exp(x)
    return ops.where(abs(x) < 0.5, grown - 1 - (ops.log(grown) - x) * grown, grown - 1)


# ONNX lacks these. Near 0, the first two take back the rounding error of a number near 1.
_COMPOSED: dict[str, Callable[..., Tensor]] = {
    "log1p": _log1p,
    "expm1": _expm1,
    "not_equal": lambda a, b: ~(a == b),
    "stop_gradient": lambda x: x,
    "outer_sum": lambda a, b: a.reshape(-1, a.shape[-1]).T @ b.reshape(-1, b.shape[-1]),
}


def _with_stacks(node: Tensor) -> Tensor:
    """A batched product by way of MatMul, which takes stacks of matrices as NumPy's `@` does."""
    (a, b), rows = node.inputs, matrix_rows(node)
    a = stacked_matrices(a, rows)
    if node.op == "batched_outer_sum":
        return Tensor.make("matmul", [transposed(a), stacked_matrices(b, rows)], node.shape, node.dtype)
    result = Tensor.make("matmul", [a, b], (*a.shape[:-1], b.shape[-1]), node.dtype)
    return unstacked_matrices(result, rows.start, node.shape)


class Untranslatable(Exception):
    def __init__(self, node: Tensor) -> None:
        self.node = node


class Value(NamedTuple):
    name: str
    shape: Shape  # smaller than its node's where a broadcast has not been needed yet


class Translation:
    def __init__(
        self, writer: GraphWriter, inputs: Mapping[str, Tensor], weights: Mapping[Tensor, tuple[str, NDArray[Any]]]
    ) -> None:
        self.writer, self.node, self._cast = writer, writer.node, writer.cast
        self.values = {x: Value(name, x.shape) for name, x in inputs.items()}
        self.known = dict(weights)  # and views of them, with their names, until they are needed
        self.kept: dict[Tensor, list[Tensor]] = {}  # for each scan, the values that are wanted of all its steps
        self.results: dict[tuple[Tensor, Any], str] = {}

    def outputs(self, nodes: Sequence[Tensor]) -> list[str]:
        order = in_order(nodes)
        for each in order:
            if each.op == "stacked":
                self.kept.setdefault(each.inputs[0], []).append(each.setting)
        self._add(order)
        return [*map(self.whole, nodes)]

    def _add(self, order: Iterable[Tensor]) -> None:
        for node in order:
            if node in self.values or node in self.known:
                continue
            if node.op in ("array", "constant"):
                self.known[node] = "constant", np.asarray(node.setting, node.dtype)
            elif node.op in ("reshape", "transpose", "slice") and self._is_fixed_view(node):
                stem, values = self.known[node.inputs[0]]
                self.known[node] = stem, SHAPED[node.op](node.shape, node.setting, values)
            else:
                self.values[node] = self._translated(node)

    def _is_fixed_view(self, node: Tensor) -> bool:
        """Whether it shows a constant that needs no broadcast, and is the same for sequences of any length."""
        (source,), sizes = node.inputs, (*node.shape, *(node.setting or ()))
        return source in self.known and self.known[source][1].shape == source.shape and not symbols(*sizes)

    def value(self, node: Tensor) -> Value:
        if node not in self.values:
            stem, values = self.known[node]
            self.values[node] = Value(self.writer.constant(values, node.dtype, stem), values.shape)
        return self.values[node]

    def whole(self, node: Tensor) -> str:
        name, shape = self.value(node)
        return name if shape == node.shape else self.node("Expand", name, self.writer.sizes(node.shape))

    def _derived(self, node: Tensor) -> Value:
        """Of a node that is made here, from ones that are translated already."""
        self._add(in_order([node], lambda each: each not in self.values and each not in self.known))
        return self.value(node)

    def _translated(self, node: Tensor) -> Value:
        if node.op in _COMPOSED:
            return self._derived(_COMPOSED[node.op](*node.inputs))
        if node.op in ATTENTION:
            return self._derived(spelled(node))
        if node.op in BATCHED:
            return self._derived(_with_stacks(node))
        if node.op == "broadcast":
            return self.value(node.inputs[0])
        if node.op in ELEMENTWISE:
            return self._elementwise(node)
        if node.op in _REDUCTIONS:
            axes = self.writer.constant(node.setting)
            return Value(self.node(_REDUCTIONS[node.op], self.whole(node.inputs[0]), axes, keepdims=0), node.shape)
        if not hasattr(self, f"on_{node.op}"):
            raise Untranslatable(node)
        return Value(getattr(self, f"on_{node.op}")(node, *node.inputs), node.shape)

    def _elementwise(self, node: Tensor) -> Value:
        names, shapes = zip(*map(self.value, node.inputs), strict=True)
        shape, flags = common_shape(*shapes), node.inputs[-1].dtype == "bool"
        if node.op == "cast":
            return Value(self._cast(names[0], node.dtype), shape)
        if (op := TABLE[node.op].onnx) is None:
            raise Untranslatable(node)
        if flags and node.op == "where":  # which runtimes do only for numbers
            chosen = self.node("Where", names[0], *(self._cast(each, "int32") for each in names[1:]))
            return Value(self._cast(chosen, "bool"), shape)
        if flags and node.op in ("less", "less_equal"):
            names = tuple(self._cast(each, "int32") for each in names)
        return Value(self.writer.typed_node(op, node.dtype, *names), shape)

    def on_arange(self, node: Tensor) -> str:
        ends = (self.node("Squeeze", self.writer.sizes([node.setting + each])) for each in (0, node.shape[0]))
        return self._cast(self.node("Range", *ends, self.writer.constant(1)), "int32")

    def on_reshape(self, node: Tensor, x: Tensor) -> str:
        open_axes = sum(isinstance(dim, Size) for dim in node.shape)
        dims = [-1 if isinstance(dim, Size) and open_axes == 1 else dim for dim in node.shape]
        return self.node("Reshape", self.whole(x), self.writer.sizes(dims), allowzero=int(-1 not in dims))

    def on_transpose(self, node: Tensor, x: Tensor) -> str:
        return self.node("Transpose", self.whole(x), perm=node.setting)

    def on_slice(self, node: Tensor, x: Tensor) -> str:
        axis, start, step = node.setting
        cut = (start, start + node.shape[axis] * step, axis, step)
        return self.node("Slice", self.whole(x), *(self.writer.sizes([each]) for each in cut))

    def on_flip(self, node: Tensor, x: Tensor) -> str:
        cut = (-1, -(2**62), node.setting, -1)
        return self.node("Slice", self.whole(x), *(self.writer.sizes([each]) for each in cut))

    def on_concatenate(self, node: Tensor, *pieces: Tensor) -> str:
        return self.node("Concat", *map(self.whole, pieces), axis=node.setting)

    def on_matmul(self, node: Tensor, a: Tensor, b: Tensor) -> str:
        return self.node("MatMul", self.whole(a), self.whole(b))

    def on_gather(self, node: Tensor, indices: Tensor, table: Tensor) -> str:
        bounds = (self.node("Squeeze", self.writer.sizes([each])) for each in (0, table.shape[0] - 1))
        return self.node(
            "Gather", self.whole(table), self.node("Clip", self._cast(self.whole(indices), "int64"), *bounds)
        )

    def _slid(self, op: str, node: Tensor, fill: float, *more: str, **attributes: Any) -> str:
        """ONNX's windows have channels first, and padding that is fixed."""
        window, image = node.setting, self.node("Transpose", self.whole(node.inputs[0]), perm=(0, 3, 1, 2))
        pads = [*window.before, *window.after]
        if symbols(*pads):
            image, pads = self._padded(image, pads, fill, node.dtype), [0] * 4
        attributes |= {"kernel_shape": window.size, "strides": window.stride, "pads": pads}
        result = self.writer.typed_node(op, node.dtype, image, *more, **attributes)
        return self.node("Transpose", result, perm=(0, 2, 3, 1))

    def _padded(self, image: str, pads: list[Any], fill: float, dtype: str) -> str:
        widths = self.writer.sizes([0, 0, *pads[:2], 0, 0, *pads[2:]])
        return self.node("Pad", image, widths, self.writer.constant(fill, dtype))

    def _reordered(self, kernel: Tensor, *order: int) -> str:
        self._derived(kernel := kernel.transpose(order))
        return self.whole(kernel)

    def on_conv(self, node: Tensor, x: Tensor, kernel: Tensor) -> str:
        window = node.setting
        return self._slid(
            "Conv", node, 0, self._reordered(kernel, 3, 2, 0, 1), dilations=window.dilation, group=window.groups
        )

    def on_max_pool(self, node: Tensor, x: Tensor) -> str:
        return self._slid("MaxPool", node, -math.inf)

    def on_sum_pool(self, node: Tensor, x: Tensor) -> str:
        taps = self.writer.constant(math.prod(node.setting.size), node.dtype)
        return self.node("Mul", self._slid("AveragePool", node, 0, count_include_pad=1), taps)

    def on_conv_input(self, node: Tensor, x: Tensor, kernel: Tensor) -> str:
        window, image = node.setting, self.node("Transpose", self.whole(x), perm=(0, 3, 1, 2))
        geometry = {"strides": window.stride, "dilations": window.dilation, "group": window.groups}
        spread = self.writer.typed_node(
            "ConvTranspose", node.dtype, image, self._reordered(kernel, 0, 3, 1, 2), **geometry
        )
        # Negative padding cuts.
        made = [(x.shape[axis + 1] - 1) * window.stride[axis] + window.reach(axis) for axis in (0, 1)]
        after = [window.before[axis] + node.shape[axis + 1] - made[axis] for axis in (0, 1)]
        fitted = self._padded(spread, [-window.before[0], -window.before[1], *after], 0, node.dtype)
        return self.node("Transpose", fitted, perm=(0, 2, 3, 1))

    def on_scan(self, node: Tensor, *inputs: Tensor) -> str:
        loop: Loop = node.setting
        kept, fresh = self.kept.get(node, []), self.writer.fresh
        given = [self.whole(each) for each in (*loop.states.values(), *loop.steps.values())]
        outer, stand_ins = self.values, {each: Value(fresh("step"), each.shape) for each in (*loop.states, *loop.steps)}
        for each in loop.captured:
            self.value(each)
        self.values = outer | stand_ins
        with self.writer.body() as nodes:
            self._add(loop.body)
            ends = [(fresh("stepped"), each, self.whole(each)) for each in (*loop.updated, *kept)]
            nodes += [helper.make_node("Identity", [value], [name]) for name, _, value in ends]
        self.values = outer
        body = helper.make_graph(
            nodes,
            fresh("loop"),
            [declared(value.name, each.dtype, each.shape) for each, value in stand_ins.items()],
            [declared(name, each.dtype, each.shape) for name, each, _ in ends],
        )
        along: dict[str, Any] = {}
        for side, count in (("input", len(loop.steps)), ("output", len(kept))):
            if count:
                along |= {f"scan_{side}_axes": [1] * count, f"scan_{side}_directions": [int(loop.reverse)] * count}
        results = {(node, which): fresh("scan") for which in (*range(len(loop.states)), *kept)}
        self.results |= results
        scan = helper.make_node("Scan", given, [*results.values()], body=body, num_scan_inputs=len(loop.steps), **along)
        self.writer.nodes.append(scan)
        return ""

    def on_final(self, node: Tensor, scan: Tensor) -> str:
        return self.results[scan, node.setting]

    on_stacked = on_final
