"""The networks and settings that the screen starts from. A new template is one entry of `TEMPLATES`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from netkiln.data import Dataset
from netkiln.data.audio.preprocessing import SoundPreprocessing
from netkiln.data.autoencoding_dataset import AutoencodingDataset
from netkiln.data.numeric.dataset import ArrayPreprocessing
from netkiln.data.pictures.dataset import MaskDataset
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.data.texts.dataset import TextDataset
from netkiln.data.time_series.series_dataset import SeriesDataset
from netkiln.layers import Layer
from netkiln.layers.cells import LSTM, SimpleRNN
from netkiln.layers.core import Dense
from netkiln.layers.embedding import Embedding
from netkiln.layers.ntm import NTM
from netkiln.layers.pondering import ACT
from netkiln.layers.pretrained import suited
from netkiln.layers.shaping import Flatten, Slice
from netkiln.layers.unitary import UnitaryRNN
from netkiln.recipes import forecasters, generative
from netkiln.recipes.recipe import Recipe
from netkiln.recipes.starters import (
    autoencoder_layers,
    convolutional_layers,
    dense_layers,
    output_layer,
    sound_layers,
    u_net_layers,
    until_no_gain,
)
from netkiln.recipes.transformers import suits_transformer, transformer_layers, transformer_settings
from netkiln.training.optimizers import Adam, Optimizer

FIRST_SAMPLE = "two-spirals"


@dataclass(frozen=True, kw_only=True)
class Template:
    name: str
    about: str
    layers: Callable[[Dataset], list[Layer]]
    sample: str | None = None  # the data that it brings where the present data does not suit it
    suits: Callable[[Dataset], bool] | None = None  # without this, it is made for its sample alone
    task: Literal["autoencode", "forecast"] | None = None  # that makes other data suit it
    every_step: bool = False  # the screen gives a text a target at every step for it
    optimizer: Optimizer = field(default_factory=lambda: Adam(learning_rate=0.003))
    settings: Callable[[Dataset], dict[str, Any]] = until_no_gain  # fields of Recipe

    def fits(self, data: Dataset, sample: str | None) -> bool:
        return self.suits(data) if self.suits else sample == self.sample

    def recipe(self, data: Dataset) -> Recipe:
        layers, data = suited(self.layers(data), data)
        settings: dict[str, Any] = {"optimizer": self.optimizer.replace()} | self.settings(data)
        return Recipe(name=self.name, data=data, layers=[*layers], **settings)


def _lstm(units: int) -> Callable[[Dataset], list[Layer]]:
    return lambda data: [LSTM(units), output_layer(data)]


# New data gets the template that is made for it, or else the first that suits.
TEMPLATES = [
    Template(
        name="Autoencoder",
        about="squeezes each row through a narrow code and rebuilds it",
        layers=autoencoder_layers,
        sample="digits",
        suits=lambda data: isinstance(data, AutoencodingDataset),
        task="autoencode",
    ),
    Template(
        name="VAE",
        about="an autoencoder whose code is a random draw, so that it can also make new rows",
        layers=generative.vae_layers,
        sample="digits",
        suits=lambda data: isinstance(data, AutoencodingDataset),
        task="autoencode",
    ),
    Template(
        name="Forecast",
        about="smoothing and a network for a series with a season or a trend, and otherwise an LSTM",
        layers=forecasters.template_layers,
        settings=forecasters.template_settings,
        sample="sunspots",
        suits=lambda data: isinstance(data, SeriesDataset),
        task="forecast",
        optimizer=Adam(learning_rate=0.01),
    ),
    Template(
        name="Online",
        about="a small LSTM that learns by RTRL as the rows pass. Press Online",
        layers=_lstm(12),
        sample="mackey-glass",
        suits=lambda data: isinstance(data, SeriesDataset) and not data.preprocessing.padded,
        task="forecast",
        # Neighbouring steps are alike, so an update on each chases the latest values. A long series can spare some.
        settings=lambda data: {
            "epochs": 5,
            "options": {"method": "rtrl", "update_every": min(1 + len(data.train) // 350, 8)},
        },
    ),
    Template(
        name="U-Net",
        about="gives each pixel of an image its class, as in the masks",
        layers=u_net_layers,
        sample="shapes",
        suits=lambda data: isinstance(data, MaskDataset),
        settings=lambda data: {"epochs": 100, "patience": 15, "batch_size": 8},
    ),
    Template(
        name="Sound",
        about="convolutions along a spectrogram",
        layers=sound_layers,
        suits=lambda data: isinstance(data.preprocessing, SoundPreprocessing),
    ),
    Template(
        name="Image",
        about="convolutions and pooling, as many as the images' size calls for",
        layers=convolutional_layers,
        sample="digits",
        suits=lambda data: len(data.input_shape) == 3 and not isinstance(data, MaskDataset),
    ),
    Template(
        name="Sequence",
        about="an LSTM that reads a whole recording and then answers",
        layers=_lstm(32),
        sample="adding",
        suits=lambda data: len(data.input_shape) == 2,
        optimizer=Adam(learning_rate=0.01),
    ),
    Template(
        name="Text",
        about="an embedding and an LSTM that guess the next character",
        layers=lambda data: [
            Embedding(data.preprocessing.outputs, 16),
            LSTM(64, return_sequences=len(data.preprocessing.output_shape) > 1),
            output_layer(data),
        ],
        sample="alice",
        suits=lambda data: isinstance(data, TextDataset),
    ),
    Template(
        name="Transformer",
        about="two blocks of attention over characters, steps or an image's patches. Look Inside, at the Attention",
        layers=transformer_layers,
        sample="adding",
        suits=suits_transformer,
        every_step=True,
        settings=transformer_settings,
    ),
    Template(
        name="Table",
        about="two dense layers",
        layers=lambda data: dense_layers(data, 32, 32),
        sample="penguins",
        suits=lambda data: None not in data.input_shape and not isinstance(data, TextDataset | MaskDataset),
    ),
    Template(
        name="GAN",
        about="a generator learns to draw small pictures that a critic cannot tell from real ones",
        layers=generative.gan_layers,
        sample="digits",
        suits=generative.suits_gan,
        optimizer=Adam(learning_rate=0.0005, beta_1=0.5),
        settings=generative.gan_settings,
    ),
    # The usual network solves the spirals between two frames. A smaller one struggles for long enough to be watched.
    Template(
        name="Spirals",
        about="a network so small that its learning can be watched",
        layers=lambda data: dense_layers(data, 8, 8, activation="tanh"),
        sample=FIRST_SAMPLE,
        optimizer=Adam(),
        settings=lambda _: {"epochs": 3000},
    ),
    Template(
        name="Unitary RNN",
        about="recalls ten symbols after a long wait, with a state that only turns",
        layers=lambda _: [
            UnitaryRNN(64, return_sequences=True),
            Slice(-10, axis=1),
            Dense(8),
            Flatten(),
        ],
        sample="copy-memory",
        optimizer=Adam(global_clipnorm=1.0),
        settings=lambda _: {"epochs": 15, "batch_size": 20},
    ),
    Template(
        name="Neural Turing Machine",
        about="learns to write vectors to a memory and read them back. Look Inside, at the States",
        layers=lambda _: [NTM(32, memory=(16, 12), return_sequences=True), Dense(8), Flatten()],
        sample="copy-bits",
        optimizer=Adam(learning_rate=0.003, global_clipnorm=1.0),
        settings=lambda _: {"epochs": 20, "batch_size": 16},
    ),
    Template(
        name="Adaptive computation",
        about="repeats its step on an input until it knows the parity",
        layers=lambda data: [ACT(SimpleRNN(64), max_steps=6), output_layer(data)],
        sample="parity",
        optimizer=Adam(learning_rate=0.003, global_clipnorm=1.0),
        settings=lambda _: {"epochs": 60, "batch_size": 64},
    ),
]


def sample_of(data: Dataset) -> str | None:
    """The name that it has if it is a sample. A folder of images or sounds might have the same."""
    return data.name if isinstance(data.preprocessing, ArrayPreprocessing | TablePreprocessing) else None


def template_for(data: Dataset, sample: str | None) -> Template:
    fitting = [each for each in TEMPLATES if each.fits(data, sample)]
    return next((each for each in fitting if not each.suits), fitting[0] if fitting else TEMPLATES[0])
