"""The layers of a plain feed-forward network."""

from dataclasses import KW_ONLY
from typing import Any

from netkiln.graph import Tensor, ops
from netkiln.graph.sizes import Shape
from netkiln.layers.activations import ACTIVATIONS, activation_option
from netkiln.layers.base import LAYERS, Context, Layer, features
from netkiln.layers.initializers import initializer_option
from netkiln.layers.regularizers import regularizer_option
from netkiln.options import option


class Affine(Layer):
    """The options of every layer that computes activation(something linear in x + bias)."""

    _: KW_ONLY
    activation: str = activation_option()
    use_bias: bool = option(True, "Add a learned constant to each output", advanced=True)
    kernel_initializer: Any = initializer_option("glorot_uniform", "the kernel")
    bias_initializer: Any = initializer_option("zeros", "the bias")
    kernel_regularizer: Any = regularizer_option("the kernel")
    bias_regularizer: Any = regularizer_option("the bias")

    def declare(self, kernel: Shape, outputs: int, fans: tuple[int, int] | None = None) -> None:
        self.kernel = self.weight(kernel, self.kernel_initializer, fans=fans, regularizer=self.kernel_regularizer)
        if self.use_bias:
            self.bias = self.weight((outputs,), self.bias_initializer, regularizer=self.bias_regularizer)

    def finish(self, linear: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation](linear + self.bias if self.use_bias else linear)


@LAYERS.add
class Dense(Affine):
    """Connects every input to every output.

    y = activation(x @ kernel + bias), on the last axis: (..., features) to (..., units).
    """

    family = "Basic"
    units: int = option(help="How many outputs", minimum=1, suggested=32)

    def build(self, shape: Shape) -> None:
        self.declare((features(shape), self.units), self.units)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return self.finish(x @ self.kernel)


@LAYERS.add
class Dropout(Layer):
    """Zeroes a random share of its inputs in training, against overfitting.

    The rest are divided by 1 − rate, so that the mean stays. Outside training it does nothing.
    """

    family = "Basic"
    rate: float = option(help="The share of inputs to zero", minimum=0, below=1, suggested=0.2)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if not context.training or self.rate == 0:
            return x
        return ops.where(context.uniform(x) >= self.rate, x * (1 / (1 - self.rate)), 0)


@LAYERS.add
class Activation(Layer):
    """Applies an activation function on its own."""

    family = "Basic"
    activation: str = option(help="The function", choices=ACTIVATIONS, none_means="linear", suggested="relu")

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return ACTIVATIONS[self.activation](x)


@LAYERS.add
class PReLU(Layer):
    """A ReLU whose slope below zero is learned.

    y = x where x > 0, else alpha × x. There is one alpha for each input, or for each channel if `shared`.
    """

    family = "Basic"
    _: KW_ONLY
    shared: bool = option(False, "One slope for each channel, shared across positions")
    alpha_initializer: Any = initializer_option("zeros", "the slope")

    def build(self, shape: Shape) -> None:
        slopes = (1,) * (len(shape) - 1) + (features(shape),) if self.shared else shape
        self.alpha = self.weight(slopes, self.alpha_initializer)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return ops.relu(x) - self.alpha * ops.relu(-x)
