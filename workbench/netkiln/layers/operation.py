"""One function of plain maths as a layer, for what `keras.ops` and its like leave in an imported graph."""

import operator
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from netkiln.errors import OptionError
from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import as_tensor
from netkiln.layers.base import LAYERS, Context, Layer, Misfit
from netkiln.layers.context import Values, entries
from netkiln.layers.shaping import row_axis
from netkiln.options import option

OF_ONE: dict[str, Callable[[Tensor], Tensor]] = {
    name: getattr(ops, name)
    for name in (
        "abs",
        "cos",
        "erf",
        "expm1",
        "floor",
        "log",
        "log1p",
        "sign",
        "sin",
        "sqrt",
        "square",
        "stop_gradient",
    )
}
OF_TWO: dict[str, Callable[[Any, Any], Tensor]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "power": operator.pow, "maximum": ops.maximum, "minimum": ops.minimum,
}  # fmt: skip
ALONG_AXES: dict[str, Callable[..., Tensor]] = {
    name: getattr(ops, name) for name in ("sum", "mean", "max", "min", "squeeze")
}


def _numbers(value: Any) -> Any:
    try:
        array = np.asarray(value, float)
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    if not np.isfinite(array).all() or not array.size:
        raise OptionError(f"it must be finite numbers, but is {value!r:.80}.")
    return tuple(map(_numbers, array)) if array.ndim else array.item()


def _axes(value: Any) -> tuple[int, ...]:
    axes = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(type(each) is int for each in axes):
        raise OptionError(f"it must be an axis or several, but is {value!r:.80}.")
    return axes


def _fits_a_row(constant: Any, x: Tensor) -> bool:
    shape = np.shape(constant)
    return len(shape) < x.ndim or (len(shape) == x.ndim and shape[0] == 1)


@LAYERS.add
class Operation(Layer):
    """Applies one function of NumPy's, with NumPy's broadcasting, to each row."""

    family, joins = "", True
    function: str = option(
        help="Which function of nk.ops it applies", choices=(*OF_ONE, *OF_TWO, *ALONG_AXES, "expand_dims")
    )
    _: KW_ONLY
    left: Any = option(None, "Fixed numbers for the first of two operands", convert=_numbers, optional=True)
    right: Any = option(None, "Fixed numbers for the second", convert=_numbers, optional=True)
    axes: Any = option((), "The axes that it works along: 1 is the first after the rows", convert=_axes)
    keepdims: bool = option(False, "Keep those axes, with the size 1")

    def forward(self, x: Values, context: Context) -> Tensor:
        values, constants = entries(x), [each for each in (self.left, self.right) if each is not None]
        if len(values) + len(constants) != (wanted := 1 + (self.function in OF_TWO)):
            raise Misfit(f"{wanted} operands")
        x = values[0]
        if self.function in OF_ONE:
            return OF_ONE[self.function](x)
        if self.function in OF_TWO:
            if values[-1].ndim != x.ndim or not all(_fits_a_row(each, x) for each in constants):
                raise Misfit("operands whose rows line up")
            return OF_TWO[self.function](self._operand(self.left, x), self._operand(self.right, values[-1]))
        if self.function == "expand_dims":
            for axis in self.axes:
                x = ops.expand_dims(x, row_axis(axis, x[..., None]))
            return x
        kept = {"keepdims": True} if self.keepdims and self.function != "squeeze" else {}
        return ALONG_AXES[self.function](x, tuple(row_axis(axis, x) for axis in self.axes), **kept)

    def _operand(self, constant: Any, x: Tensor) -> Any:
        if isinstance(constant, float):  # a small whole power becomes a product
            return int(constant) if self.function == "power" and constant in (1, 2, 3, 4) else constant
        return x if constant is None else as_tensor(np.array(constant, x.dtype))
