"""Activation functions, with Keras 3's definitions."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from netkiln.devices import choose
from netkiln.devices.eager import store
from netkiln.graph import Tensor, ops
from netkiln.options import Registry, option
from netkiln.registry import Exact

ACTIVATIONS: Registry[Callable[[Tensor], Tensor]] = Registry(
    "activation", {"swish": ["silu"], "hard_swish": ["hard_silu"], "linear": ["identity", "none"]}
)


@ACTIVATIONS.add
def linear(x: Tensor) -> Tensor:
    """Leaves its input as it is: y = x."""
    return x


for _function in (ops.relu, ops.tanh, ops.sigmoid, ops.softmax, ops.log_softmax, ops.softplus, ops.sin):
    ACTIVATIONS.add(_function)


@ACTIVATIONS.add
def leaky_relu(x: Tensor) -> Tensor:
    """A ReLU with a small slope below zero: y = x where x ≥ 0, else 0.2 × x."""
    return ops.where(x < 0, 0.2 * x, x)


@ACTIVATIONS.add
def elu(x: Tensor) -> Tensor:
    # The branch that is not taken must stay finite too, or its gradient would be 0 × ∞.
    """A ReLU that levels off smoothly at −1: y = x where x > 0, else exp(x) − 1."""
    return ops.where(x > 0, x, ops.expm1(ops.clip(x, None, 0)))


@ACTIVATIONS.add
def gelu(x: Tensor) -> Tensor:
    """The smooth ReLU of transformers, in its exact form: y = x × (1 + erf(x / √2)) / 2."""
    return 0.5 * x * (1 + ops.erf(x * math.sqrt(0.5)))


@ACTIVATIONS.add
def swish(x: Tensor) -> Tensor:
    """A smooth ReLU, also called SiLU: y = x × sigmoid(x)."""
    return x * ops.sigmoid(x)


@ACTIVATIONS.add
def softsign(x: Tensor) -> Tensor:
    """Like tanh, but it nears −1 and 1 more slowly: y = x / (1 + abs(x))."""
    return x / (1 + abs(x))


@ACTIVATIONS.add
def hard_sigmoid(x: Tensor) -> Tensor:
    """A sigmoid made of straight lines: y = x / 6 + 0.5, kept between 0 and 1."""
    return ops.clip(x / 6 + 0.5, 0, 1)


@ACTIVATIONS.add
def hard_sigmoid_keras2(x: Tensor) -> Tensor:
    """The steeper hard sigmoid of Keras 2: y = x / 5 + 0.5, kept between 0 and 1."""
    return ops.clip(0.2 * x + 0.5, 0, 1)


@ACTIVATIONS.add
def hard_swish(x: Tensor) -> Tensor:
    """A swish that is cheaper to compute: y = x × hard_sigmoid(x)."""
    return x * hard_sigmoid(x)


@ACTIVATIONS.add
def relu6(x: Tensor) -> Tensor:
    """A ReLU with a ceiling: y = min(max(x, 0), 6)."""
    return ops.where(x >= 6, 6, ops.relu(x))


@ACTIVATIONS.add
def selu(x: Tensor) -> Tensor:
    """An elu that keeps a variance near 1: y ≈ 1.0507 × x where x > 0, else 1.0507 × 1.6733 × (exp(x) − 1)."""
    return 1.0507009873554805 * ops.where(x > 0, x, 1.6732632423543772 * elu(x))


@ACTIVATIONS.add
def mish(x: Tensor) -> Tensor:
    """A smooth ReLU that dips a little below zero: y = x × tanh(softplus(x))."""
    return x * ops.tanh(ops.softplus(x))


@ACTIVATIONS.add
def exponential(x: Tensor) -> Tensor:
    """Always positive, which suits counts and amounts: y = exp(x)."""
    return ops.exp(x)


def reach(name: str) -> tuple[float, float]:
    """The lowest and the highest that a built-in activation gives. Any other is trusted to give every number."""
    is_known = Exact(name) in ACTIVATIONS and not ACTIVATIONS.is_own(Exact(name))
    return _reach(ACTIVATIONS[Exact(name)]) if is_known else (-math.inf, math.inf)


@functools.cache
def _reach(function: Callable[[Tensor], Tensor]) -> tuple[float, float]:
    """Found by trying it, so that a new activation needs no entry in a list. What passes 20 is taken to go on."""
    sizes = np.logspace(-2, 30, 65)
    y = function(store(choose("numpy")).hold(np.concatenate([-sizes, sizes])[None])).numpy()
    return float(y.min()) if y.min() > -20 else -math.inf, float(y.max()) if y.max() < 20 else math.inf


def activation_option(default: str = "linear") -> Any:
    about = "The function applied to each output. Without one that bends, layers can learn only straight lines"
    return option(default, about, choices=ACTIVATIONS, none_means="linear")
