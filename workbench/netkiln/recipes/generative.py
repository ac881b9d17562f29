"""The templates that make new pictures: a variational autoencoder and a generative adversarial network."""

import math
from typing import Any

from netkiln.data import Dataset
from netkiln.data.pictures.dataset import ImageDataset, MaskDataset
from netkiln.layers import Layer
from netkiln.layers.core import Dense
from netkiln.layers.latent import LatentSampling
from netkiln.layers.shaping import Flatten, Reshape
from netkiln.layers.submodel import Submodel
from netkiln.layers.wiring import Wiring
from netkiln.recipes.starters import dense_layers
from netkiln.training.adversarial import GANStep

NOISE = 16  # numbers that a generator starts from
MOST_VALUES = 32 * 32 * 3  # of a picture that dense layers can still learn to draw
_UPDATES = 20_000


def vae_layers(data: Dataset) -> list[Layer]:
    """The loss is a mean over a row's numbers, so the code's weight in it falls as they grow in number."""
    size, layers = data.preprocessing.outputs, dense_layers(data, 128, 64, 64, 128, activation="leaky_relu")
    code = LatentSampling(2 if size <= 100 else 8, kl_weight=float(f"{0.06 / size:.1g}"), name="code")
    return [*layers[:-3], code, *layers[-3:]]


def suits_gan(data: Dataset) -> bool:
    is_small = isinstance(data, ImageDataset) and math.prod(data.input_shape) <= MOST_VALUES
    return is_small and not isinstance(data, MaskDataset)


def gan_layers(data: Dataset) -> list[Layer]:
    def part(name: str, *layers: Layer) -> Layer:
        return Submodel(layers, wiring=Wiring.chain(len(layers)), name=name)

    def hidden() -> list[Layer]:
        return [Dense(128, activation="leaky_relu") for _ in range(2)]

    pixels = Dense(math.prod(data.input_shape), activation="sigmoid")
    return [
        part("generator", *hidden(), pixels, Reshape(data.input_shape)),
        part("critic", Flatten(), *hidden(), Dense(1)),
    ]


def gan_settings(data: Dataset) -> dict[str, Any]:
    """No loss says when a GAN is done, so it gets a fixed number of updates."""
    epochs = math.ceil(_UPDATES / math.ceil(len(data.train) / 64))
    return {"epochs": epochs, "batch_size": 64, "input_shape": (NOISE,), "options": {"step": GANStep()}}
