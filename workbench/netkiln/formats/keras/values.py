"""Keras's values of options as netkiln's: activations, initializers and regularizers."""

import contextlib
from typing import Any

import numpy as np

from netkiln.errors import OptionError
from netkiln.formats.keras.links import Link
from netkiln.layers import ACTIVATIONS
from netkiln.layers.initializers import INITIALIZERS
from netkiln.layers.regularizers import L1, L1L2, L2
from netkiln.options import Option, options_of
from netkiln.registry import OWN, Exact, exact

_ACTIVATIONS = {"silu": "swish", "hard_silu": "hard_swish", "softmax_v2": "softmax", None: "linear"}
# Any other name is a function of the author's, even if netkiln has one that is called so.
KERAS_OWN = frozenset({
    "celu", "elu", "exponential", "gelu", "glu", "hard_shrink", "hard_sigmoid", "hard_swish", "hard_tanh", "leaky_relu",
    "linear", "log_sigmoid", "log_softmax", "mish", "relu", "relu6", "selu", "sigmoid", "soft_shrink", "softmax",
    "softplus", "softsign", "sparse_plus", "sparse_sigmoid", "sparsemax", "squareplus", "swish", "tanh", "tanh_shrink",
    "threshold",
})  # fmt: skip
_SIZES = ("kernel_size", "strides", "dilation_rate", "pool_size", "size")
_SCALED = {(1, "fan_avg"): "glorot", (2, "fan_in"): "he", (1, "fan_in"): "lecun"}


def converted(link: Link, option: Option, value: Any) -> Any:
    if option.choices is ACTIVATIONS:
        return _activation(link, option.name, value)
    if option.choices is INITIALIZERS:
        if (found := exact(_initializer(value))) is None and value is not None:
            link.lacking.append(str(value["class_name"] if isinstance(value, dict) else value))
        return found or option.default
    if option.name.endswith("_regularizer") and value is not None:
        return _regularizer(link, option.name, value)
    if option.name in _SIZES and isinstance(value, list) and all(each == value[0] for each in value):
        return value[0]  # as a person would write it
    return short(value)


def short(value: Any) -> Any:
    """0.001, where Keras has written the nearest float32 in full."""
    is_rounded = isinstance(value, float) and abs(value) < 1e38 and float(np.float32(value)) == value
    return float(str(np.float32(value))) if is_rounded else value


def _activation(link: Link, option: str, value: Any) -> str:
    name = value["config"] if isinstance(value, dict) and value["class_name"] == "function" else value
    if isinstance(name, dict):
        raise link.unsupported(option, name)
    ours, own = _ACTIVATIONS.get(name, name), f"{OWN}{name}"
    # The spelling must be exact: "LeakyReLU" is the layer, whose slope is not that of leaky_relu.
    is_registered = own in ACTIVATIONS and ACTIVATIONS[own].__name__ == name
    if ours in KERAS_OWN and Exact(ours) in ACTIVATIONS and not (is_registered and isinstance(value, dict)):
        return Exact("hard_sigmoid_keras2" if ours == "hard_sigmoid" and link.version < (3,) else ours)
    if not is_registered:
        raise link.unsupported(option, name)
    return own


def initializer_notes(model: Link) -> list[str]:
    layers: dict[str, dict[str, None]] = {}
    for link in model.all():
        for kind in link.lacking:
            layers.setdefault(kind, {})[link.name] = None
    return [
        f"Its initializer {kind:.80}, in {_some([*names]):.200}, is not taken over. The saved weights are, but a "
        "layer that is built afresh starts from the default one."
        for kind, names in layers.items()
    ]


def _some(names: list[str]) -> str:
    return ", ".join(names) if len(names) < 5 else f"{', '.join(names[:3])} and {len(names) - 3} more layers"


def _initializer(value: Any) -> Any:
    """None where netkiln lacks it. It has no effect on weights that are loaded."""
    kind, given = (value["class_name"], value["config"]) if isinstance(value, dict) else (value, {})
    kind = "Orthogonal" if kind == "OrthogonalInitializer" else kind  # its name in early Keras 3
    if kind == "VarianceScaling":
        family = _SCALED.get((given["scale"], given["mode"]))
        return family and f"{family}_{'uniform' if given['distribution'] == 'uniform' else 'normal'}"
    with contextlib.suppress(OptionError):
        cls = INITIALIZERS[exact(kind)]
        made = cls(**{each.name: given[each.name] for each in options_of(cls) if each.name in given})
        return INITIALIZERS.spelling(exact(kind)) if made.options() == cls().options() else made
    return None


def _regularizer(link: Link, option: str, value: Any) -> Any:
    if value["class_name"] not in ("L1", "L2", "L1L2"):
        raise link.unsupported(option, value)
    l1, l2 = (value["config"].get(name) or 0.0 for name in ("l1", "l2"))
    return L1L2(l1=l1, l2=l2) if l1 and l2 else L1(l1) if l1 else L2(l2)
