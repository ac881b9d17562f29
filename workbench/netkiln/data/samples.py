"""Small data sets that come with netkiln. docs/data.md gives their sources."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from netkiln.data.augmentation import Augmentation
from netkiln.data.dataset import Dataset
from netkiln.data.report import Report
from netkiln.data.splits import DEFAULT_SPLIT, Splitter
from netkiln.errors import OptionError, unknown

_FILES = Path(__file__).with_name("sample_files")


@dataclasses.dataclass(frozen=True)
class Sample:
    description: str
    load: Callable[[Sequence[float], int | None], Dataset]


def _two_spirals(split: Sequence[float], seed: int | None) -> Dataset:
    import pandas as pd

    from netkiln.data.table_dataset import table

    random = np.random.default_rng(0)
    arm = np.arange(1000) % 2
    radius = np.sqrt(random.uniform(0.01, 1, len(arm)))  # the root spreads the points evenly along each arm
    angle = 3 * np.pi * radius + np.pi * arm
    x, y = radius * np.array([np.cos(angle), np.sin(angle)]) + random.normal(0, 0.025, (2, len(arm)))
    frame = pd.DataFrame({"x": x.round(4), "y": y.round(4), "spiral": np.array(["a", "b"])[arm]})
    return table(frame, target="spiral", split=split, seed=seed)


def _penguins(split: Sequence[float], seed: int | None) -> Dataset:
    from netkiln.data.table_dataset import table

    return table(_FILES / "penguins.csv", target="species", split=split, seed=seed)


def _digits(split: Sequence[float], seed: int | None) -> Dataset:
    from netkiln.data.image_dataset import assemble

    with np.load(_FILES / "digits.npz") as file:
        pixels, labels = np.round(file["counts"] * (255 / 16)).astype(np.uint8), file["labels"]
    report = Report()
    return assemble(
        "digits", {"train": (pixels, labels)}, (8, 8, 1), Splitter(split, seed, report), Augmentation(), report
    )


SAMPLES: Mapping[str, Sample] = {
    "two-spirals": Sample("1,000 points on two interleaved spirals: two classes that no line separates", _two_spirals),
    "penguins": Sample("344 Antarctic penguins of three species, with measurements, categories and gaps", _penguins),
    "digits": Sample("1,797 handwritten digits, as grey images of 8 × 8 pixels", _digits),
}


def sample(name: str, *, split: Sequence[float] = DEFAULT_SPLIT, seed: int | None = 0) -> Dataset:
    """A built-in data set by name. `seed` decides the split; the rows are always the same."""
    if not isinstance(name, str) or name not in SAMPLES:
        raise OptionError(unknown("sample", name, SAMPLES))
    return dataclasses.replace(SAMPLES[name].load(split, seed), name=name)
