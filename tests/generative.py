"""A tiny VAE and a tiny GAN, written as a user would."""

import numpy as np

import netkiln as nk


class Coding(nk.Layer):
    def build(self, shape):
        self.mean, self.log_variance = nk.Dense(2), nk.Dense(2)

    def forward(self, x, context):
        mean, log_variance = self.mean(x), self.log_variance(x)
        context.add_loss(0.5 * (mean**2 + nk.ops.exp(log_variance) - log_variance - 1).sum(-1))
        return mean + nk.ops.exp(log_variance / 2) * context.normal(mean) if context.training else mean


class Contest(nk.TrainingStep):
    uniform: bool = False

    def losses(self, model, x, y, context):
        shape = (x.shape[0], 3)
        made = model["generator"](2 * context.uniform(shape) - 1 if self.uniform else context.normal(shape))
        real, fake = model["critic"](x), model["critic"](made)
        return {"generator": nk.ops.softplus(-fake), "critic": nk.ops.softplus(fake) + nk.ops.softplus(-real)}


def vae(device):
    """With its decoder."""
    nk.register(Coding)
    encoder = nk.Sequential([nk.Flatten(), nk.Dense(16, activation="relu"), Coding()])
    decoder = nk.Sequential([nk.Dense(16, activation="relu"), nk.Dense(64, activation="sigmoid")], device=device)
    picture = nk.Input((8, 8, 1))
    return nk.Model(picture, decoder(encoder(picture)), seed=0, device=device), decoder


def gan(step):
    """With its generator."""
    nk.register(Contest)
    layers = [nk.Dense(4, activation="tanh"), nk.Dense(2)]
    generator = nk.Sequential(layers, input_shape=(3,), name="generator", device="numpy")
    model = nk.Sequential([generator, nk.Sequential([nk.Dense(1)], name="critic")], seed=0, device="numpy")
    model.fit(np.random.default_rng(0).normal(size=(8, 2)), step=step, progress=False)
    return model, generator
