"""The layers of a plain feed-forward network."""

import math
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

    def finish(self, linear: Tensor, context: Context) -> Tensor:
        return context.activated(self.activation, linear + self.bias if self.use_bias else linear)


@LAYERS.add
class Dense(Affine):
    """Connects every input to every output.

    It works on the last axis, so it treats each step of a sequence, or each pixel of an image, alike.

    Equation:
        y = activation(x @ kernel + bias)

    Shapes:
        (..., features) to (..., units). The kernel is (features, units) and the bias is (units,).

    Example:
        >>> model = nk.Sequential([nk.Dense(8, activation="relu")], input_shape=(3,))
        >>> model.output_shape
        (8,)
    """

    family, knows_padding = "Basic", True
    units: int = option(
        help="How many outputs it has. More can learn more, and overfit sooner", minimum=1, suggested=32
    )

    def build(self, shape: Shape) -> None:
        self.declare((features(shape), self.units), self.units)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return self.finish(x @ self.kernel, context)


@LAYERS.add
class Dropout(Layer):
    """Zeroes a random share of its inputs in training, against overfitting.

    Try it after a hidden layer if the validation loss rises while the training loss falls. The inputs that stay are
    made larger, so that the mean does not change. Outside training it does nothing.

    Equation:
        y = 0 with probability rate, else x / (1 − rate)

    Shapes:
        Any shape, which stays.

    Example:
        >>> print(nk.Sequential([nk.Dropout(0.5)]).predict([[1, 2, 3, 4]]))  # predictions keep every input
        [[1. 2. 3. 4.]]
    """

    family = "Basic"
    rate: float = option(help="The share of inputs to zero", minimum=0, below=1, suggested=0.2)
    _: KW_ONLY
    spatial: bool = option(False, "Zero whole channels, at every step or pixel alike", advanced=True)
    whole_rows: bool = option(
        False, "Zero all of a row or none of it, which is known as stochastic depth", advanced=True, added=True
    )

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return dropped(x, self.rate, context, self.spatial, self.whole_rows)


def dropped(x: Tensor, rate: float, context: Context, spatial: bool = False, whole_rows: bool = False) -> Tensor:
    if not context.training or rate == 0:
        return x
    like = x[(slice(None), *[slice(1)] * (x.ndim - 2 + whole_rows))] if spatial or whole_rows else x
    return ops.where(context.uniform(like) >= rate, x * (1 / (1 - rate)), 0)


@LAYERS.add
class GaussianNoise(Layer):
    """Adds normal noise to its inputs in training, against overfitting.

    Outside training it does nothing.

    Equation:
        y = x + stddev × standard normal noise

    Shapes:
        Any shape, which stays.

    Example:
        >>> model = nk.Sequential([nk.Dense(1), nk.GaussianNoise(2)], seed=0)
        >>> zeros = np.zeros((1000, 1))
        >>> history = model.fit(zeros, zeros, loss="mse", batch_size=1000, progress=False)
        >>> round(history["loss"][0]), round(model.evaluate(zeros, zeros)["loss"])  # with the noise, and without
        (4, 0)
    """

    family = "Basic"
    stddev: float = option(help="The noise's standard deviation", minimum=0, suggested=0.1)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if not context.training:
            return x
        radius, turn = ops.sqrt(-2 * ops.log1p(-context.uniform(x))), context.uniform(x)  # Box and Muller's method
        return x + self.stddev * radius * ops.cos(2 * math.pi * turn)


@LAYERS.add
class Rescaling(Layer):
    """Multiplies by a fixed number, and adds another.

    Use it to bring raw arrays to a size of about 1. Datasets from `nk.data` are scaled already.

    Equation:
        y = x × scale + offset

    Shapes:
        Any shape, which stays.

    Example:
        >>> print(nk.Sequential([nk.Rescaling(1 / 128, offset=-1)]).predict([[0, 128, 256]]))
        [[-1.  0.  1.]]
    """

    family = "Normalisation"
    scale: float = option(help="What every input is multiplied by", suggested=1.0)
    _: KW_ONLY
    offset: float = option(0.0, "What is added after the factor")

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return x * self.scale + self.offset


@LAYERS.add
class Activation(Layer):
    """Applies an activation function on its own.

    Most layers have an `activation` option. Use this layer when something, such as `nk.BatchNorm`, must come between.

    Equation:
        y = activation(x)

    Shapes:
        Any shape, which stays. `"softmax"` and `"log_softmax"` work along the last axis.

    Example:
        >>> print(nk.Sequential([nk.Activation("softmax")]).predict([[3, 3, 3, 3]]))
        [[0.25 0.25 0.25 0.25]]
    """

    family, knows_padding = "Basic", True
    activation: str = option(
        help="The function that is applied to each input", choices=ACTIVATIONS, none_means="linear", suggested="relu"
    )

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return context.activated(self.activation, x)


@LAYERS.add
class ReLU(Layer):
    """A ReLU with a leak, a ceiling or a threshold.

    For the plain ReLU, `activation="relu"` on the layer before is enough.

    Equation:
        y = min(x, max_value) where x > threshold, else negative_slope × (x − threshold)

    Shapes:
        Any shape, which stays.

    Example:
        >>> print(nk.Sequential([nk.ReLU(negative_slope=0.5, max_value=6)]).predict([[-2, 3, 10]]))
        [[-1.  3.  6.]]
    """

    family = "Basic"
    _: KW_ONLY
    negative_slope: float = option(
        0.0, "The slope below the threshold. Above 0, it lets a little of those inputs through", minimum=0
    )
    max_value: float | None = option(None, "The ceiling above which no output goes", minimum=0)
    threshold: float = option(0.0, "The input above which it passes on its input", minimum=0, advanced=True)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        below = self.negative_slope * (x - self.threshold)
        return ops.where(x > self.threshold, ops.clip(x, None, self.max_value), below)


@LAYERS.add
class PReLU(Layer):
    """A ReLU whose slope below zero is learned.

    Equation:
        y = x where x > 0, else alpha × x

    Shapes:
        Any shape, which stays. There is one alpha for each input, or with `shared` one for each channel.

    Example:
        >>> print(nk.Sequential([nk.PReLU(alpha_initializer=nk.Constant(0.25))]).predict([[-4, 4]]))
        [[-1.  4.]]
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
