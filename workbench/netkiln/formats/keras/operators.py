"""What `a + b`, `x[:, 0]`, `keras.ops.mean(x, 1)` and TensorFlow's functions leave in a model's description."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from netkiln.formats.keras.calls import decoded, leaves
from netkiln.formats.keras.links import Link, snake_case
from netkiln.formats.keras.translating import MERGES, plain, registered
from netkiln.formats.keras.values import KERAS_OWN
from netkiln.layers import ACTIVATIONS, Layer
from netkiln.layers.operation import ALONG_AXES, OF_ONE, OF_TWO
from netkiln.network.nodes import Symbolic
from netkiln.registry import Exact

_TENSORFLOWS = ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")
_SYNONYMS = {
    **dict.fromkeys(("true_divide", "truediv", "real_div"), "divide"), **dict.fromkeys(("add_v2", "bias_add"), "add"),
    **{f"reduce_{name}": name for name in ("sum", "mean", "max", "min")},
    "sub": "subtract", "mul": "multiply", "pow": "power", "neg": "negative", "absolute": "abs", "amax": "max",
    "amin": "min", "concat": "concatenate", "getitem": "get_item", "clip_by_value": "clip", "exp": "exponential",
    "silu": "swish", "hard_silu": "hard_swish",
}  # fmt: skip
_ACTIVATIONS = sorted(name for name in KERAS_OWN - {"linear", "leaky_relu"} if Exact(name) in ACTIVATIONS)
_NO_EFFECT = ("name", "dtype", "autocast", "function")
_USUAL = {"approximate": False, "alpha": 1, "data_format": "NHWC", "conjugate": False}


@dataclass
class _Applied:
    link: Link
    name: str
    operands: list[Any]
    options: dict[str, Any]
    use: Callable[[Layer], Layer]  # gives a layer its name

    def take(self, *names: str, default: Any = None) -> Any:
        """Keras and TensorFlow have different names for most."""
        found = [value for name in names if (value := self.options.pop(name, None)) is not None]
        if any(isinstance(each, Symbolic) for each in leaves(found)):
            raise self.link.refusal(f"computes its {names[0]} from other values, which netkiln cannot")
        return found[0] if found else default

    @property
    def x(self) -> Symbolic:
        if len(self.operands) != 1 or not isinstance(self.operands[0], Symbolic):
            raise self.link.refusal("is not called on one tensor")
        return self.operands[0]

    def layer(self, x: Any, kind: str, *values: Any, **options: Any) -> Any:
        return self.use(plain(kind, *values, **options))(x)


_Translator = Callable[[_Applied], Any]
_TRANSLATORS: dict[str, _Translator] = {}


def _translates(*names: str) -> Callable[[_Translator], _Translator]:
    return functools.partial(registered, _TRANSLATORS, names)


def _function(link: Link) -> str:
    if link.kind == "TensorFlowOpLayer":
        return str(link.given("node_def")["op"])
    return str(link.given("function")) if link.kind in _TENSORFLOWS else link.kind


def _our_name(link: Link) -> str:
    name = snake_case(_function(link).rsplit(".", 1)[-1])
    return _SYNONYMS.get(name, name)


def is_operator(link: Link) -> bool:
    """Keras 3 has layers and operators of one name, and in an .h5 file only a layer's `trainable` tells them apart."""
    if link.version < (3,) or "inbound_nodes" not in link.described or link.kind in ("Model", "Softmax"):
        return link.kind in _TENSORFLOWS
    return link.given("trainable") is None and (link.kind in MERGES or _our_name(link) in _TRANSLATORS)


def applied(link: Link, args: list[Any], kwargs: dict[str, Any], use: Callable[[Layer], Layer]) -> list[Symbolic]:
    """The operator's outputs, where `args` and `kwargs` hold its tensors."""
    name, options = _our_name(link), decoded(link.options) | kwargs
    if link.kind == "TensorFlowOpLayer":  # its settings are in TensorFlow's own form, so those with any are left out
        settings, args = options.pop("node_def").get("attr", {}), leaves(args)
        for place, value in sorted(options.pop("constants", {}).items()):
            args.insert(int(place), value)
        if settings.get("data_format") == {"s": "TkhXQw=="}:  # NHWC
            del settings["data_format"]
        name = name if settings.keys() <= {"T"} else ""
    if name not in _TRANSLATORS:
        raise link.refusal(f"applies {_function(link):.80}, which netkiln does not have")
    call = _Applied(link, name, args, options, use)
    outputs = _TRANSLATORS[name](call)
    for key, value in options.items():
        if value is not None and key not in _NO_EFFECT and _USUAL.get(key) != value:
            raise link.unsupported(key, value)
    return leaves(outputs)


@_translates(*OF_ONE)
def _of_one(call: _Applied) -> Any:
    return call.layer(call.x, "Operation", call.name)


@_translates(*_ACTIVATIONS)
def _activation(call: _Applied) -> Any:
    if (axis := call.take("axis", default=-1)) not in (-1, len(call.x.shape) - 1):
        raise call.link.unsupported("axis", axis)
    return call.layer(call.x, "Activation", Exact(call.name))


@_translates("leaky_relu")
def _leaky_relu(call: _Applied) -> Any:
    return call.layer(call.x, "ReLU", negative_slope=call.take("negative_slope", "alpha", default=0.2))


@_translates("negative")
def _negative(call: _Applied) -> Any:
    return call.layer(call.x, "Rescaling", -1)


@_translates("cast")
def _cast(call: _Applied) -> Any:
    """Whole numbers become floats wherever a layer needs that."""
    harmless = ("float32", "float64", *("int32", "int64") * (call.x._dtype == "int32"))
    if (dtype := call.take("dtype")) not in harmless:
        raise call.link.unsupported("dtype", dtype)
    return call.x


@_translates(*OF_TWO)
def _of_two(call: _Applied) -> Any:
    a, b = call.operands + [call.options.pop(name) for name in ("y", "bias") if name in call.options]
    if isinstance(a, Symbolic) and isinstance(b, Symbolic):
        if call.name.title() in MERGES and len(a.shape) == len(b.shape):  # with fewer axes, a merge lines up otherwise
            return call.layer([a, b], call.name.title())
        return call.layer([a, b], "Operation", call.name)
    x, constant = (a, b) if isinstance(a, Symbolic) else (b, a)
    if isinstance(constant, int | float):
        forms = {
            "add": (1, constant),
            "multiply": (constant, 0),
            "subtract": (1, -constant) if x is a else (-1, constant),
        }
        forms |= {"divide": (1 / constant, 0)} if x is a and constant else {}
        if call.name in forms:
            return call.layer(x, "Rescaling", forms[call.name][0], offset=forms[call.name][1])
    return call.layer(x, "Operation", call.name, **{"right" if x is a else "left": constant})


@_translates("clip")
def _clip(call: _Applied) -> Any:
    x = call.layer(call.x, "Operation", "maximum", right=call.take("x_min", "clip_value_min"))
    return call.layer(x, "Operation", "minimum", right=call.take("x_max", "clip_value_max"))


@_translates(*ALONG_AXES, "expand_dims")
def _along_axes(call: _Applied) -> Any:
    ones = [axis for axis, size in enumerate(call.x.shape) if size == 1]
    if (axes := call.take("axis", default=ones if call.name == "squeeze" else None)) is None:
        raise call.link.refusal("works across the rows of a batch, which netkiln keeps apart")
    if call.name == "expand_dims" and len(leaves(axes)) > 1:
        raise call.link.unsupported("axis", axes)
    return call.layer(call.x, "Operation", call.name, axes=axes, keepdims=call.take("keepdims", default=False))


@_translates("reshape")
def _reshape(call: _Applied) -> Any:
    rows, *sizes = shape = leaves(call.take("newshape", "shape"))
    if rows != -1 or -1 in sizes:
        raise call.link.unsupported("shape", shape)
    return call.layer(call.x, "Reshape", sizes)


@_translates("transpose")
def _transpose(call: _Applied) -> Any:
    order = call.take("axes", "perm")
    if not order or order[0] != 0:
        raise call.link.unsupported("axes", order)
    return call.layer(call.x, "Permute", [each % len(order) for each in order[1:]])


@_translates("concatenate", "stack")
def _joined(call: _Applied) -> Any:
    axis, pieces = call.take("axis", default=0), leaves(call.operands)
    if not all(isinstance(each, Symbolic) for each in pieces):
        raise call.link.refusal("joins fixed numbers to a tensor, which netkiln cannot")
    if call.name == "stack":
        pieces = [call.layer(each, "Operation", "expand_dims", axes=axis) for each in pieces]
    return call.layer(pieces, "Concatenate", axis)


@_translates("split")
def _split(call: _Applied) -> Any:
    axis, are_sizes = call.take("axis", default=0), "num_or_size_splits" in call.options
    size, cuts = call.x.shape[axis], call.take("indices_or_sections", "num_or_size_splits")
    if size is None or (isinstance(cuts, int) and not 0 < cuts <= min(size, 100)):
        raise call.link.refusal("cuts an axis of open size, or into more than 100 parts, which netkiln cannot")
    if isinstance(cuts, int):
        cuts = [size // cuts * each for each in range(1, cuts)]
    elif are_sizes:
        cuts = [*itertools.accumulate(size - sum(cuts) - 1 if each == -1 else each for each in cuts[:-1])]
    return [call.layer(call.x, "Slice", *ends, axis=axis) for ends in itertools.pairwise([None, *cuts, None])]


@_translates("get_item")
def _subscript(call: _Applied) -> Any:
    x, key = call.operands + [call.options.pop(name) for name in ("slice_spec", "key") if name in call.options]
    keys, whole = list(key) if isinstance(key, list) else [key], slice(None)
    if ... in keys:
        spare = len(x.shape) - sum(each is not None for each in keys) + 1
        keys[keys.index(...) : keys.index(...) + 1] = [whole] * spare
    if keys[0] != whole:
        raise call.link.refusal("picks among the rows of a batch, which netkiln keeps apart")
    axis = 1
    for each in keys[1:]:
        if each is None:
            x = call.layer(x, "Operation", "expand_dims", axes=axis)
        elif type(each) is int:
            x = call.layer(call.layer(x, "Slice", each, each + 1 or None, axis=axis), "Operation", "squeeze", axes=axis)
            continue
        elif each == slice(None, None, -1):
            x = call.layer(x, "Reverse", axis=axis)
        elif not isinstance(each, slice) or not all(isinstance(n, int | None) for n in (each.start, each.stop)):
            raise call.link.refusal("takes a subscript other than fixed numbers and slices, which netkiln cannot")
        elif each != whole:
            size = x.shape[axis]
            start, stop, step = each.indices(size) if size else (each.start, each.stop, each.step or 1)
            x = call.layer(x, "Slice", start, stop, step=step, axis=axis)
        axis += 1
    return x
