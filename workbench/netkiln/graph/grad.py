"""`nk.ops.grad`: a gradient as a value in a model. It sees to it that y cannot reach x by a way that is not counted."""

from collections.abc import Sequence
from typing import Any, overload

from netkiln.errors import OptionError, StateError
from netkiln.graph import ops, windows
from netkiln.graph.differentiate import gradients
from netkiln.graph.tensor import FLOATS, TRACED, VIEWS, Tensor, in_order
from netkiln.graph.tracing import author, is_sketching


@overload
def grad(y: Tensor, x: Tensor) -> Tensor: ...
@overload
def grad(y: Tensor, x: Sequence[Tensor]) -> Sequence[Tensor]: ...
def grad(y: Tensor, x: Tensor | Sequence[Tensor]) -> Tensor | Sequence[Tensor]:
    """The gradient of sum(y) with respect to x, as a value inside a layer.

    Where each row of y comes from its own row of x, each row of the result is that row's derivative. The result can be
    differentiated again, and training does so. That lets a loss hold a differential equation, or a penalty on slopes.

    It works only inside a model, and in the step of a scan, x must come from that step's state or input. Equal
    expressions are one tensor, so if x is `tanh(a)`, every `tanh(a)` that y uses counts. The model still exports to
    ONNX, unless the gradient passes through pooling or a lookup by index, or is that of a convolution's kernel.

    Args:
        y: A tensor of floats that was computed from x. If it does not depend on x, that is an error.
        x: A tensor of floats that comes from the layer's input or weights, or a list or tuple of them. It may be a
            part of what y was computed from, such as `x[:, :1]`.

    Returns:
        A tensor with the shape of x, or a list or tuple with one for each.

    Example:
        >>> class SlopeOfCube(nk.Layer):
        ...     def forward(self, x, context):
        ...         return nk.ops.grad(x**3, x)
        >>> nk.Sequential([SlopeOfCube()]).predict([[1.0, 2.0]]).tolist()
        [[3.0, 12.0]]
    """
    given: list[Any] = list(x) if isinstance(x, list | tuple) else [x]
    for name, each in (("y", y), *(("x", each) for each in given)):
        if not isinstance(each, Tensor):
            raise OptionError(f"{_title()} needs a tensor for {name}, not {each!r:.80}.")
        if each.dtype not in FLOATS:
            raise OptionError(
                f"{_title()} needs floats, but its {name} holds {each.dtype}, which has no slope. "
                'Convert x with x.astype("float32") first, and compute y from that.'
            )
    bases, order = [_base(each) for each in given], in_order([y])
    for base in bases:
        _check(base, order)
    slopes = dict(zip(bases, gradients(y, bases), strict=True)) if y.home == TRACED else {}
    found = [_viewed_as(each, slopes.get(base, ops.zeros_like(base))) for each, base in zip(given, bases, strict=True)]
    return found[0] if isinstance(x, Tensor) else tuple(found) if isinstance(x, tuple) else found


def _title() -> str:
    return f"nk.ops.grad, in {name}," if (name := author()) else "nk.ops.grad"


def _is_view(x: Tensor) -> bool:
    """Whether each of its elements is a different element of its input."""
    return x.op in VIEWS and x.op != "broadcast"


def _base(x: Tensor) -> Tensor:
    """Views of views are folded, so y may read the numbers of x without passing through that very node."""
    return _base(x.inputs[0]) if _is_view(x) else x


def _viewed_as(x: Tensor, slope: Tensor) -> Tensor:
    return x.with_inputs([_viewed_as(x.inputs[0], slope)]) if _is_view(x) else slope


def _is_in_step(order: Sequence[Tensor]) -> bool:
    return any(node.op == "placeholder" for node in order)


def _check(x: Tensor, order: Sequence[Tensor]) -> None:
    """`order` is all that y comes from."""
    if x.home != TRACED or x.op == "constant":  # maths on these is done at once, and leaves no trail
        raise StateError(
            f"{_title()} works inside a model, on an x that comes from a layer's input or weights, but this x has "
            "fixed numbers. In a layer, tie them to its input first, as in t = fixed + 0 * x[:, :1]."
        )
    if is_sketching():
        return
    if _is_in_step(order) and not _is_in_step(in_order([x])):
        raise StateError(
            f"{_title()} is inside the step of a scan, and its x is from outside, so the earlier steps would be left "
            "out. Take the gradient after the scan, or with respect to the step's own state or input."
        )
    pooled, inner = {node.inputs[0] for node in order if node.op == "max_pool"}, x
    while windows.waits_for_pooling(inner):
        if (inner := inner.inputs[0]) in pooled:
            raise StateError(
                f"{_title()} cannot follow x into max pooling, which is done before the ReLU or the bias that x ends "
                "in. Write x = x + 0 before you compute y from it."
            )
    if x not in set(order):
        raise StateError(
            f"{_title()} gets a y that does not depend on its x, so the gradient would be 0 everywhere. "
            "Compute y from that same x, and give y first: nk.ops.grad(y, x)."
        )
