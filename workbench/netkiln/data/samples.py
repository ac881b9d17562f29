"""Small datasets that come with netkiln. docs/guide/data.md gives their sources."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.data import tasks
from netkiln.data.dataset import Dataset
from netkiln.data.encoding.labels import Label
from netkiln.data.encoding.scaling import Scaling
from netkiln.data.encoding.targets import Targets
from netkiln.data.labelled import Labelled
from netkiln.data.numeric.dataset import ArrayPreprocessing, arrays
from netkiln.data.pictures.augmentation import Augmentation
from netkiln.data.report import Report
from netkiln.data.splits import DEFAULT_SPLIT, Splitter
from netkiln.errors import NetkilnWarning, OptionError, unknown

_FILES = Path(__file__).with_name("sample_files")


@dataclasses.dataclass(frozen=True)
class Sample:
    description: str
    load: Callable[[Sequence[float], int | None], Dataset]


def _two_spirals(split: Sequence[float], seed: int | None) -> Dataset:
    import pandas as pd

    from netkiln.data.tables.loader import table

    random = np.random.default_rng(0)
    arm = np.arange(1000) % 2
    radius = np.sqrt(random.uniform(0.01, 1, len(arm)))  # the root spreads the points evenly along each arm
    angle = 3 * np.pi * radius + np.pi * arm
    x, y = radius * np.array([np.cos(angle), np.sin(angle)]) + random.normal(0, 0.025, (2, len(arm)))
    frame = pd.DataFrame({"x": x.round(4), "y": y.round(4), "spiral": np.array(["a", "b"])[arm]})
    return table(frame, target="spiral", split=split, seed=seed)


def _penguins(split: Sequence[float], seed: int | None) -> Dataset:
    from netkiln.data.tables.loader import table

    return table(_FILES / "penguins.csv", target="species", split=split, seed=seed)


def _digits(split: Sequence[float], seed: int | None) -> Dataset:
    from netkiln.data.pictures.dataset import of_labelled
    from netkiln.data.pictures.sources import ImageSources

    with np.load(_FILES / "digits.npz") as file:
        pixels, labels = np.round(file["counts"] * (255 / 16)).astype(np.uint8), file["labels"]
    sources = ImageSources({"train": Labelled(pixels, labels[:, None])})
    return of_labelled("digits", sources, Splitter(split, seed, Report()), Augmentation())


def _flowers(split: Sequence[float], seed: int | None) -> Dataset:
    """The file has a row of photos for each kind."""
    from PIL import Image

    from netkiln.data.pictures.dataset import of_labelled
    from netkiln.data.pictures.sources import ImageSources

    kinds = np.array(["daisy", "dandelion", "rose", "sunflower", "tulip"])
    with Image.open(_FILES / "flowers.jpg") as sheet:
        side = sheet.height // len(kinds)
        pixels = np.asarray(sheet).reshape(len(kinds), side, -1, side, 3).swapaxes(1, 2).reshape(-1, side, side, 3)
    sources = ImageSources({"train": Labelled(pixels, kinds.repeat(len(pixels) // len(kinds))[:, None])})
    return of_labelled("flowers", sources, Splitter(split, seed, Report()), Augmentation(flip=True, shift=0.1))


def _shapes(split: Sequence[float], seed: int | None) -> Dataset:
    from netkiln.data.pictures.dataset import images
    from netkiln.data.pictures.drawn_shapes import drawn_shapes

    folder = drawn_shapes().path
    return images(folder / "images", masks=folder / "masks", split=split, seed=seed)


def _alice(split: Sequence[float], seed: int | None) -> Dataset:
    from netkiln.data.texts.dataset import text

    return text(_FILES / "alice.txt", window=32, split=split, every_step=True)


def _adding(split: Sequence[float], seed: int | None) -> Dataset:
    return arrays(*tasks.adding(rows=4000, steps=30), target="sum", split=split, seed=seed)


def _recall(x: NDArray[Any], y: NDArray[Any], split: Sequence[float], seed: int | None) -> Dataset:
    """The targets are the bits of all steps in one row. They stay 0 and 1, so that one Dense layer serves each step."""
    data = arrays(x, y.reshape(len(y), -1), target="bit", task="numbers", split=split, seed=seed, scale=False)
    own = cast(ArrayPreprocessing, data.preprocessing)
    plain = Targets(own.target_names, [], Scaling(np.zeros(own.outputs), np.ones(own.outputs)))
    unscaled = ArrayPreprocessing(own.input_shape, own.scaling, own.fill, plain, own.key)
    parts = [data.train, data.validation, data.test]
    parts = [dataclasses.replace(each, y=(own.decode_numbers(each.y) > 0.5).astype(np.float32)) for each in parts]
    return dataclasses.replace(data, train=parts[0], validation=parts[1], test=parts[2], preprocessing=unscaled)


def _copy_memory(split: Sequence[float], seed: int | None) -> Dataset:
    x, y = tasks.copy_memory(rows=3000, delay=30)
    return _recall(x, np.eye(8)[y[:, -10:]], split, seed)


def _copy_bits(split: Sequence[float], seed: int | None) -> Dataset:
    return _recall(*tasks.copy_bits(rows=4000, longest=10)[:2], split, seed)


def _parity(split: Sequence[float], seed: int | None) -> Dataset:
    x, y = tasks.parity(rows=20_000, bits=8)
    return arrays(x, np.array(["even", "odd"])[y], target="parity", split=split, seed=seed, scale=False)


def _series(make: Callable[[], Any], target: str, **options: Any) -> Callable[[Sequence[float], int | None], Dataset]:
    def load(split: Sequence[float], seed: int | None) -> Dataset:
        from netkiln.data.time_series.series_dataset import series

        with warnings.catch_warnings(action="ignore", category=NetkilnWarning):  # its gaps are known, and reported
            return series(make(), target=target, split=split, **options)

    return load


def _timed(values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {"t": np.arange(len(values)), "value": values[:, 0]}


SAMPLES: Mapping[str, Sample] = {
    "two-spirals": Sample("1,000 points on two interleaved spirals: two classes that no line separates", _two_spirals),
    "penguins": Sample("344 Antarctic penguins of three species, with measurements, categories and gaps", _penguins),
    "digits": Sample("1,797 handwritten digits, as grey images of 8 × 8 pixels", _digits),
    "flowers": Sample("350 colour photos of five kinds of flower, 48 × 48 pixels each", _flowers),
    "shapes": Sample("300 grainy pictures of discs and squares, each with a mask that says which is where", _shapes),
    "alice": Sample("The text of Alice's Adventures in Wonderland, to predict each next character", _alice),
    "sunspots": Sample(
        "The yearly number of sunspots from 1700 to 2008",
        _series(lambda: _FILES / "sunspots.csv", "sunspots", window=12),
    ),
    "co2": Sample(
        "Weekly CO₂ in the air at Mauna Loa from 1958 to 2001, with gaps",
        _series(lambda: _FILES / "co2.csv", "co2", window=52),
    ),
    "sine": Sample("2,000 steps of a noisy sine wave", _series(lambda: _timed(tasks.sine()), "value", window=25)),
    "mackey-glass": Sample(
        "4,000 steps of a chaotic series whose delay changes half way, to forecast 12 steps ahead",
        _series(lambda: _timed(tasks.mackey_glass()), "value", window=40, horizon=12),
    ),
    "adding": Sample("4,000 sequences of 30 values, of which two are marked and must be added", _adding),
    "copy-memory": Sample("3,000 sequences of ten symbols, to be recalled after a wait of 30 steps", _copy_memory),
    "copy-bits": Sample("4,000 sequences of 1 to 10 vectors of 8 bits, to be recalled after a delimiter", _copy_bits),
    "parity": Sample("20,000 single steps with 1 to 8 entries of +1 or −1: is the count of +1 odd?", _parity),
}


@advising
def sample(
    name: str, *, split: Sequence[float] = DEFAULT_SPLIT, seed: int | None = 0, positive: Label | None = None
) -> Dataset:
    """Loads one of the small datasets that come with netkiln.

    The manual's page on data gives each one's source and licence.

    - Tables: `"penguins"` and `"two-spirals"`.
    - Images: `"digits"`, `"flowers"`, and `"shapes"`, which has masks.
    - Series: `"co2"`, `"sunspots"`, `"sine"` and `"mackey-glass"`.
    - A text: `"alice"`.
    - Tasks for recurrent networks: `"adding"`, `"copy-memory"`, `"copy-bits"` and `"parity"`.

    Args:
        name: One of the names above.
        split: The shares of the rows for training, validation and test.
        seed: Decides which rows go to which part. The rows themselves are always the same. A series or a text is split
            in its order, whatever the seed.
        positive: With two classes, the one that precision, recall and F1 are of.

    Returns:
        A `Dataset`. That of a table or a series has the rows as a DataFrame in `frame`.

    Example:
        >>> data = nk.data.sample("penguins")
        >>> data.frame.shape, data.preprocessing.classes
        ((344, 8), ['Adelie', 'Chinstrap', 'Gentoo'])
    """
    if not isinstance(name, str) or name not in SAMPLES:
        raise OptionError(unknown("sample", name, SAMPLES))
    return dataclasses.replace(SAMPLES[name].load(split, seed), name=name).with_positive(positive)
