"""The random code of a variational autoencoder."""

from netkiln.graph import Tensor, ops
from netkiln.graph.sizes import Shape
from netkiln.layers.base import LAYERS, Context, Layer, features
from netkiln.options import option


@LAYERS.add
class LatentSampling(Layer):
    """The middle of a variational autoencoder: describes its input by a cloud of codes, and in training draws one.

    The cloud is a normal distribution. The loss gains its Kullback–Leibler divergence from a standard normal, which
    keeps all the clouds together, so that `model.sample` can later make new rows from random codes.

    Equation:
        mean = x @ mean_kernel + mean_bias
        variance = exp(x @ log_variance_kernel + log_variance_bias)
        y = mean + √variance × standard normal noise in training, else mean
        added to the loss: kl_weight × Σ (mean² + variance − log(variance) − 1) / 2

    Shapes:
        (..., features) to (..., units).

    Example:
        >>> vae = nk.Sequential([nk.LatentSampling(2), nk.Dense(5)], input_shape=(5,))
        >>> vae.sample(3).shape  # three new rows, each from a random code of 2 numbers
        (3, 5)
    """

    family = "Basic"
    units: int = option(help="How many numbers a code has", minimum=1, suggested=2)
    kl_weight: float = option(0.001, "How strongly the codes are pulled towards a standard normal", minimum=0)

    def build(self, shape: Shape) -> None:
        self.mean_kernel = self.weight((features(shape), self.units), "glorot_uniform")
        self.mean_bias = self.weight((self.units,), "zeros")
        self.log_variance_kernel = self.weight((features(shape), self.units), "glorot_uniform")
        self.log_variance_bias = self.weight((self.units,), "zeros")

    def forward(self, x: Tensor, context: Context) -> Tensor:
        mean = x @ self.mean_kernel + self.mean_bias
        log_variance = x @ self.log_variance_kernel + self.log_variance_bias
        context.add_loss(0.5 * self.kl_weight * (mean * mean + ops.exp(log_variance) - log_variance - 1).sum(-1))
        return mean + ops.exp(log_variance / 2) * context.normal(mean) if context.training else mean
