"""Keras's values of options as netkiln's: activations, initializers and regularizers."""

import contextlib
from typing import Any

import numpy as np

from netkiln.errors import OptionError
from netkiln.formats.keras.chain import Link
from netkiln.layers import ACTIVATIONS
from netkiln.layers.initializers import INITIALIZERS
from netkiln.layers.regularizers import L1, L1L2, L2
from netkiln.options import Option, options_of

_ACTIVATIONS = {"silu": "swish", "hard_silu": "hard_swish", "softmax_v2": "softmax", None: "linear"}
_SIZES = ("kernel_size", "strides", "dilation_rate", "pool_size", "size")
_SCALED = {(1, "fan_avg"): "glorot", (2, "fan_in"): "he", (1, "fan_in"): "lecun"}


def converted(link: Link, option: Option, value: Any) -> Any:
    if option.choices is ACTIVATIONS:
        return _activation(link, option.name, value)
    if option.choices is INITIALIZERS:
        return _initializer(value) or option.default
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
    if name == "hard_sigmoid" and link.version < (3,):
        return "hard_sigmoid_keras2"
    # The spelling must be exact: "LeakyReLU" is the layer, whose slope is not that of leaky_relu.
    if isinstance(name, dict) or (name := _ACTIVATIONS.get(name, name)) not in list(ACTIVATIONS):
        raise link.unsupported(option, name)
    return name


def _initializer(value: Any) -> Any:
    """None where netkiln lacks it. It has no effect on weights that are loaded."""
    kind, given = (value["class_name"], value["config"]) if isinstance(value, dict) else (value, {})
    if kind == "VarianceScaling":
        family = _SCALED.get((given["scale"], given["mode"]))
        return family and f"{family}_{'uniform' if given['distribution'] == 'uniform' else 'normal'}"
    with contextlib.suppress(OptionError):
        cls = INITIALIZERS[kind]
        made = cls(**{each.name: given[each.name] for each in options_of(cls) if each.name in given})
        return INITIALIZERS.spelling(kind) if made.options() == cls().options() else made
    return None


def _regularizer(link: Link, option: str, value: Any) -> Any:
    if value["class_name"] not in ("L1", "L2", "L1L2"):
        raise link.unsupported(option, value)
    l1, l2 = (value["config"].get(name) or 0.0 for name in ("l1", "l2"))
    return L1L2(l1=l1, l2=l2) if l1 and l2 else L1(l1) if l1 else L2(l2)
