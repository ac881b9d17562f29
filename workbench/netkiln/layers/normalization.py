"""Layers that standardise their inputs along the last axis's channels, then scale and shift them."""

from dataclasses import KW_ONLY
from typing import Any

from netkiln.graph import Tensor, ops
from netkiln.graph.sizes import Shape
from netkiln.layers.base import LAYERS, Context, Layer, Misfit, features
from netkiln.layers.initializers import initializer_option
from netkiln.options import option


class _Normalization(Layer):
    family = "Normalisation"
    _: KW_ONLY
    epsilon: float = option(0.001, "Added to the variance, to keep it from 0", above=0, advanced=True)
    center: bool = option(True, "Learn a shift, beta", advanced=True)
    scale: bool = option(True, "Learn a factor, gamma", advanced=True)
    beta_initializer: Any = initializer_option("zeros", "the shift")
    gamma_initializer: Any = initializer_option("ones", "the factor")

    def build(self, shape: Shape) -> None:
        if self.scale:
            self.gamma = self.weight((features(shape),), self.gamma_initializer)
        if self.center:
            self.beta = self.weight((features(shape),), self.beta_initializer)

    def rescaled(self, centred: Tensor, variance: Tensor, excess: Tensor | None = None) -> Tensor:
        """`excess` is still to be subtracted from `centred`."""
        factor = 1 / ops.sqrt(variance + self.epsilon)
        factor = factor * self.gamma if self.scale else factor
        if excess is not None:
            return centred * factor + ((self.beta if self.center else 0) - excess * factor)
        return centred * factor + self.beta if self.center else centred * factor


@LAYERS.add
class BatchNorm(_Normalization):
    """Standardises each channel over the batch.

    It makes deep convolutional networks quicker to train. In training, the mean and the variance are those of the
    batch, over all its rows and its pixels or real steps. Outside training, and when it is frozen, it uses moving
    averages of them.

    Equation:
        y = (x − mean) / √(variance + epsilon) × gamma + beta
        moving average = momentum × moving average + (1 − momentum) × the batch's value

    Shapes:
        (..., channels), which stays. Gamma, beta and the two moving averages are each (channels,).

    Example:
        >>> model = nk.Sequential([nk.BatchNorm(momentum=0.5)])
        >>> history = model.fit([[6], [10]], [-1.0, 1.0], epochs=2, progress=False)
        >>> print(model.named_weights()["batch_norm_1/moving_mean"])  # from 0, halfway to the mean of 8, twice
        [6.]
    """

    knows_padding = True
    _: KW_ONLY
    momentum: float = option(0.99, "How much of the moving averages each step keeps", minimum=0, maximum=1)

    def build(self, shape: Shape) -> None:
        super().build(shape)
        self.moving_mean = self.weight((features(shape),), "zeros", trainable=False)
        self.moving_variance = self.weight((features(shape),), "ones", trainable=False)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if not (context.training and self._built.trainable):
            return self.rescaled(x - self.moving_mean, self.moving_variance)
        axes, real = range(x.ndim - 1), context.real_steps(x)
        share = 1 if real is None else real.astype(x.dtype).mean()
        mean = context.without_padding(x).mean(axes) / share
        # The variance does not change with the mean. With the mean's gradient kept apart, all the sums of the
        # backward pass are made in one sweep.
        centred = x - ops.stop_gradient(mean)
        variance = context.without_padding(ops.square(centred)).mean(axes) / share
        for moving, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            context.update(moving, moving * self.momentum + value * (1 - self.momentum))
        # The excess is 0, and so is the slope of its square. Second derivatives need that square.
        excess = mean - ops.stop_gradient(mean)
        return self.rescaled(centred, variance - ops.square(excess), excess)


@LAYERS.add
class LayerNorm(_Normalization):
    """Standardises the features of each row, or of each step or pixel.

    It does not depend on the other rows of the batch, and does the same in training and in prediction. That suits
    transformers and recurrent networks.

    Equation:
        y = (x − mean) / √(variance + epsilon) × gamma + beta, with the mean and variance along the last axis

    Shapes:
        (..., features), which stays. Gamma and beta are each (features,).

    Example:
        >>> nk.Sequential([nk.LayerNorm()]).predict([[1, 3], [100, 300]]).round(2).tolist()
        [[-1.0, 1.0], [-1.0, 1.0]]
    """

    def forward(self, x: Tensor, context: Context) -> Tensor:
        centred = x - x.mean(-1, keepdims=True)
        return self.rescaled(centred, ops.square(centred).mean(-1, keepdims=True))


@LAYERS.add
class GroupNorm(_Normalization):
    """Standardises groups of channels within each row, so it does not depend on the batch.

    Use it in place of `nk.BatchNorm` when batches are small. Each group of neighbouring channels has one mean and one
    variance, over all the pixels or steps of the row. Padding is left out of them.

    Equation:
        y = (x − the group's mean) / √(the group's variance + epsilon) × gamma + beta

    Shapes:
        (..., channels), which stays. Gamma and beta are each (channels,).

    Example:
        >>> print(nk.Sequential([nk.GroupNorm(2)]).predict([[1, 3, 300, 100]]).round(2))
        [[-1.  1.  1. -1.]]
    """

    knows_padding = True
    groups: int = option(
        32,
        "How many groups, which must divide the channels. −1 makes a group of each channel: instance normalisation",
        minimum=-1,
        suggested=2,
    )

    def build(self, shape: Shape) -> None:
        if not self.groups or features(shape) % self.groups:
            raise Misfit(f"channels that divide into {self.groups} groups", "Change groups.")
        super().build(shape)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        rows, channels, real = x.shape[0], features(x.shape), context.real_steps(x)
        groups = channels if self.groups == -1 else self.groups
        share = 1 if real is None else ops.maximum(real.astype(x.dtype).sum(1, keepdims=True), 1) / x.shape[1]

        def group_means(values: Tensor) -> Tensor:
            by_channel = context.without_padding(values).mean(range(1, x.ndim - 1)) / share
            means = by_channel.reshape(rows, groups, -1).mean(-1, keepdims=True)
            spread = ops.broadcast_to(means, (rows, groups, channels // groups))
            return spread.reshape(rows, *(1,) * (x.ndim - 2), channels)

        centred = x - group_means(x)
        return self.rescaled(centred, group_means(ops.square(centred)))
