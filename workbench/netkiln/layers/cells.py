"""The built-in recurrent cells, with Keras's weight layout. Each takes (time, features) to (units) or (time, units)."""

import copy
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from netkiln.errors import OptionError
from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import constant
from netkiln.graph.scan import State
from netkiln.layers.activations import ACTIVATIONS, activation_option
from netkiln.layers.base import LAYERS, Context, Misfit
from netkiln.layers.context import Values, entries
from netkiln.layers.core import dropped
from netkiln.layers.initializers import INITIALIZERS, Draw, initializer_option
from netkiln.layers.recurrent import Cell
from netkiln.layers.regularizers import regularizer_option
from netkiln.options import instance, option

Stepped = tuple[Sequence[Tensor], Tensor]


def _dropout_option(of: str) -> Any:
    return option(0.0, f"The share of {of} to zero in training, at every step alike", minimum=0, below=1, advanced=True)


class _Sized(Cell):
    family = "Recurrent"
    units: int = option(help="How many numbers the layer remembers and gives at each step", minimum=1, suggested=32)


class _Dense(_Sized):
    """A cell that starts from x @ kernel + bias and h @ recurrent_kernel."""

    state_names: ClassVar[tuple[str, ...]] = ("h",)
    _: KW_ONLY
    activation: str = activation_option("tanh")
    use_bias: bool = option(True, "Add a learned constant to each output", advanced=True)
    kernel_initializer: Any = initializer_option("glorot_uniform", "the kernel")
    recurrent_initializer: Any = initializer_option("orthogonal", "the recurrent kernel")
    bias_initializer: Any = initializer_option("zeros", "the bias")
    kernel_regularizer: Any = regularizer_option("the kernel")
    recurrent_regularizer: Any = regularizer_option("the recurrent kernel")
    bias_regularizer: Any = regularizer_option("the bias")
    dropout: float = _dropout_option("inputs")
    recurrent_dropout: float = _dropout_option("the previous output")
    return_state: bool = option(
        False,
        "In an nk.Model, also give the parts of the last state, for another layer to start from",
        advanced=True,
        added=True,
    )

    @property
    def _gives_state(self) -> bool:
        return self.return_state

    def forward(self, x: Values, context: Context) -> Values:
        x, *state = entries(x)
        cell, x = self, dropped(x, self.dropout, context, spatial=True)
        if context.training and self.recurrent_dropout:
            if context.carry:
                raise OptionError(
                    f"The recurrent_dropout of {self._built.title} needs whole sequences. Set it to 0, or train with "
                    "plain BPTT."
                )
            cell = copy.copy(self)  # the mask belongs to this pass, and another thread may be tracing the layer
            ones = constant(1, x.dtype, (x.shape[0], self.units))
            vars(cell)["_kept"] = dropped(ones, self.recurrent_dropout, context)
        return Cell.forward(cell, [x, *state], context)

    def seen(self, h: Tensor) -> Tensor:
        """What the recurrent kernel gets of the last output."""
        return h * vars(self).get("_kept", 1)

    def declare(self, features: int, gates: int, biases: tuple[int, ...] = ()) -> None:
        width = gates * self.units
        self.kernel = self.weight((features, width), self.kernel_initializer, regularizer=self.kernel_regularizer)
        self.recurrent_kernel = self.weight(
            (self.units, width), self.recurrent_initializer, regularizer=self.recurrent_regularizer
        )
        if self.use_bias:
            self.bias = self.weight((*biases, width), self.first_bias, regularizer=self.bias_regularizer)

    def first_bias(self, draw: Draw) -> NDArray[Any]:
        return instance(self.bias_initializer, INITIALIZERS).values(draw)

    def biased(self, linear: Tensor, *which: int) -> Tensor:
        return linear + self.bias[which] if self.use_bias else linear


class _Gated(_Dense):
    _: KW_ONLY
    recurrent_activation: str = option(
        "sigmoid", "The activation of the gates, which should lie between 0 and 1", choices=ACTIVATIONS, advanced=True
    )


@LAYERS.add
class SimpleRNN(_Dense):
    """The plainest recurrent layer: each step sees the output of the step before.

    It soon forgets, because the gradient fades from step to step. For longer memory, use `nk.GRU` or `nk.LSTM`.

    Equation:
        h = activation(x @ kernel + h @ recurrent_kernel + bias)

    Shapes:
        (time, features) to the last h, (units,), or with `return_sequences` to (time, units). The kernel is
        (features, units), the recurrent kernel is (units, units), and the bias is (units,).

    Example:
        >>> layer = nk.SimpleRNN(1, activation="linear", return_sequences=True)
        >>> model = nk.Sequential([layer], input_shape=(None, 1))
        >>> model.set_weights([[[1]], [[0.5]], [0]])  # h = x + 0.5 × h
        >>> print(model.predict([[[8], [0], [0], [0]]]).ravel())
        [8. 4. 2. 1.]
    """

    def build(self, features: int) -> Sequence[int]:  # type: ignore[override]
        self.declare(features, 1)
        return (self.units,)

    def step(self, state: State, x: Tensor) -> Stepped:
        h = ACTIVATIONS[self.activation](self.biased(x @ self.kernel) + self.seen(state[0]) @ self.recurrent_kernel)
        return (h,), h


@LAYERS.add
class LSTM(_Gated):
    """Long short-term memory: gates decide what a memory keeps, takes in and shows.

    Use it for sequences in which something must be remembered for many steps. The state is the output h and the
    memory c. Below, σ is `recurrent_activation`, and i, f and o are the input, forget and output gates. With
    `peepholes`, a learned multiple of the old c is added to i and to f, and one of the new c to o.

    Equation:
        [i, f, candidate, o] = x @ kernel + h @ recurrent_kernel + bias
        c = σ(f) × c + σ(i) × activation(candidate)
        h = σ(o) × activation(c)

    Shapes:
        (time, features) to the last h, (units,), or with `return_sequences` to (time, units). The kernel is
        (features, 4 × units), the recurrent kernel is (units, 4 × units), and the bias is (4 × units,). The peephole
        weights are (3, units), for i, f and o.

    Example:
        >>> nk.Sequential([nk.LSTM(8)], input_shape=(10, 3)).output_shape
        (8,)
        >>> nk.Sequential([nk.LSTM(8, return_sequences=True)], input_shape=(10, 3)).output_shape
        (10, 8)
    """

    state_names = ("h", "c")
    _: KW_ONLY
    unit_forget_bias: bool = option(True, "Start the forget gate's bias at 1, so that memory lasts", advanced=True)
    peepholes: bool = option(False, "Let the gates see the memory", advanced=True)

    def build(self, features: int) -> Sequence[int]:  # type: ignore[override]
        self.declare(features, 4)
        if self.peepholes:
            self.peephole = self.weight((3, self.units), "zeros")
        return (self.units, self.units)

    def first_bias(self, draw: Draw) -> NDArray[Any]:
        values = super().first_bias(draw)
        if self.unit_forget_bias:
            values[self.units : 2 * self.units] = 1
        return values

    def step(self, state: State, x: Tensor) -> Stepped:
        def gate(linear: Tensor, which: int, memory: Tensor) -> Tensor:
            seen = linear + self.peephole[which] * memory if self.peepholes else linear
            return ACTIVATIONS[self.recurrent_activation](seen)

        (h, c), activation = state, ACTIVATIONS[self.activation]
        i, f, candidate, o = ops.split(self.biased(x @ self.kernel) + self.seen(h) @ self.recurrent_kernel, 4, axis=-1)
        c = gate(f, 1, c) * c + gate(i, 0, c) * activation(candidate)
        h = gate(o, 2, c) * activation(c)
        return (h, c), h


@LAYERS.add
class GRU(_Gated):
    """Gated recurrent unit: like an LSTM, with fewer weights.

    The update gate z decides how much of the old output stays. The reset gate r decides how much of it the new
    candidate sees. Below, σ is `recurrent_activation`. With `reset_after=False` there is no second bias, and r is
    applied before the product: r × hc becomes (r × h) @ the last third of the recurrent kernel.

    Equation:
        [xz, xr, xc] = x @ kernel + bias[0]
        [hz, hr, hc] = h @ recurrent_kernel + bias[1]
        z = σ(xz + hz)
        r = σ(xr + hr)
        h = z × h + (1 − z) × activation(xc + r × hc)

    Shapes:
        (time, features) to the last h, (units,), or with `return_sequences` to (time, units). The kernel is
        (features, 3 × units) and the recurrent kernel is (units, 3 × units). The bias is (2, 3 × units), or
        (3 × units,) with `reset_after=False`.

    Example:
        >>> model = nk.Sequential([nk.GRU(8)], input_shape=(None, 3))
        >>> model.predict([np.ones((5, 3)), np.ones((20, 3))]).shape  # two sequences of different lengths
        (2, 8)
    """

    _: KW_ONLY
    reset_after: bool = option(True, "Apply the reset gate after the product, with a second bias", advanced=True)

    def build(self, features: int) -> Sequence[int]:  # type: ignore[override]
        self.declare(features, 3, (2,) * self.reset_after)
        return (self.units,)

    def step(self, state: State, x: Tensor) -> Stepped:
        (h,), gate, gates = state, ACTIVATIONS[self.recurrent_activation], 2 * self.units
        z, r, candidate = ops.split(self.biased(x @ self.kernel, *(0,) * self.reset_after), 3, axis=-1)
        if self.reset_after:
            from_z, from_r, recalled = ops.split(self.biased(self.seen(h) @ self.recurrent_kernel, 1), 3, axis=-1)
            recalled = gate(r + from_r) * recalled
        else:
            from_z, from_r = ops.split(self.seen(h) @ self.recurrent_kernel[:, :gates], 2, axis=-1)
            recalled = (gate(r + from_r) * self.seen(h)) @ self.recurrent_kernel[:, gates:]
        z = gate(z + from_z)
        h = z * h + (1 - z) * ACTIVATIONS[self.activation](candidate + recalled)
        return (h,), h


@LAYERS.add
class LRU(_Sized):
    """Linear recurrent unit: each unit's state only decays and turns, so it is stable over long sequences.

    The state s has one complex number for each unit, and no unit sees another's. So the cheap way of learning online,
    `method="trace"`, gives its exact gradient if nothing trainable comes before it.

    Equation:
        λ = exp(−exp(log_decay) + i × exp(log_phase))
        s = λ × s + √(1 − abs(λ)²) × (x @ kernel)
        y = activation([Re s, Im s] @ output_kernel + x @ skip_kernel)

    Shapes:
        (time, features) to the last y, (units,), or with `return_sequences` to (time, units). The kernel is
        (features, 2 × units), with its real parts first. The output kernel is (2 × units, units), and the skip kernel
        is (features, units).

    Example:
        >>> model = nk.Sequential([nk.LRU(8)], input_shape=(None, 3))
        >>> {name: values.shape for name, values in model.layer_states(0, np.ones((1, 10, 3))).items()}
        {'real': (1, 10, 8), 'imaginary': (1, 10, 8)}
    """

    state_names = ("real", "imaginary")
    _: KW_ONLY
    activation: str = activation_option()
    r_min: float = option(
        0.5,
        "At the start, the smallest share of its state that a unit keeps at each step",
        minimum=0,
        below=1,
        advanced=True,
    )
    r_max: float = option(
        0.99,
        "At the start, the largest share of its state that a unit keeps at each step",
        above=0,
        below=1,
        advanced=True,
    )
    max_phase: float = option(
        3.14, "At the start, the largest angle by which a state turns at each step, in radians", above=0, advanced=True
    )

    def build(self, features: int) -> Sequence[int]:  # type: ignore[override]
        if self.r_min > self.r_max:
            raise Misfit(f"an r_min that is not above its r_max of {self.r_max},")

        def decays(draw: Draw) -> NDArray[Any]:  # λ is uniform over a ring
            return np.log(-0.5 * np.log(draw.random.uniform(self.r_min**2, self.r_max**2, draw.shape)))

        def phases(draw: Draw) -> NDArray[Any]:
            return np.log1p(-draw.random.random(draw.shape)) + math.log(self.max_phase)

        self.kernel = self.weight((features, 2 * self.units), "lecun_normal", fans=(2 * features, self.units))
        self.log_decay, self.log_phase = self.weight((self.units,), decays), self.weight((self.units,), phases)
        self.output_kernel = self.weight((2 * self.units, self.units), "lecun_normal")
        self.skip_kernel = self.weight((features, self.units))
        return (self.units, self.units)

    def step(self, state: State, x: Tensor) -> Stepped:
        decay, phase = ops.exp(self.log_decay), ops.exp(self.log_phase)
        a, b = ops.exp(-decay) * ops.cos(phase), ops.exp(-decay) * ops.sin(phase)
        (real, imaginary), gain = state, ops.sqrt(-ops.expm1(-2 * decay))
        to_real, to_imaginary = ops.split(x @ self.kernel, 2, axis=-1)
        new = a * real - b * imaginary + gain * to_real, b * real + a * imaginary + gain * to_imaginary
        y = ops.concatenate(new, axis=-1) @ self.output_kernel + x @ self.skip_kernel
        return new, ACTIVATIONS[self.activation](y)
