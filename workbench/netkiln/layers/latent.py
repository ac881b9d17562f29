"""The random code of a variational autoencoder."""

from netkiln.graph import Tensor, ops
from netkiln.graph.sizes import Shape
from netkiln.layers.base import LAYERS, Context, Layer, features
from netkiln.options import option


@LAYERS.add
class LatentSampling(Layer):
    """Describes its input by a cloud of codes, and in training draws one: the middle of a variational autoencoder.

    Two linear maps give each code's mean and log variance: (..., features) to (..., units). In training the output is
    mean + deviation × noise, and otherwise the mean. The loss gains `kl_weight` times the cloud's Kullback–Leibler
    divergence from a standard normal, so new rows can later be made from random codes.

    Example:
        nk.Sequential([nk.Dense(64, activation="relu"), nk.LatentSampling(2, kl_weight=0.001), nk.Dense(64)])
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
