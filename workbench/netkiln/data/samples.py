"""Small data sets that come with netkiln. docs/data.md gives their sources."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.data import tasks
from netkiln.data.array_dataset import arrays
from netkiln.data.augmentation import Augmentation
from netkiln.data.dataset import Dataset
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


def _adding(split: Sequence[float], seed: int | None) -> Dataset:
    return arrays(*tasks.adding(rows=4000, steps=30), target="sum", split=split, seed=seed)


def _series(make: Callable[[], Any], target: str, **options: Any) -> Callable[[Sequence[float], int | None], Dataset]:
    def load(split: Sequence[float], seed: int | None) -> Dataset:
        from netkiln.data.series_dataset import series

        with warnings.catch_warnings(action="ignore", category=NetkilnWarning):  # its gaps are known, and reported
            return series(make(), target=target, split=split, **options)

    return load


def _timed(values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {"t": np.arange(len(values)), "value": values[:, 0]}


SAMPLES: Mapping[str, Sample] = {
    "two-spirals": Sample("1,000 points on two interleaved spirals: two classes that no line separates", _two_spirals),
    "penguins": Sample("344 Antarctic penguins of three species, with measurements, categories and gaps", _penguins),
    "digits": Sample("1,797 handwritten digits, as grey images of 8 × 8 pixels", _digits),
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
}


def sample(name: str, *, split: Sequence[float] = DEFAULT_SPLIT, seed: int | None = 0) -> Dataset:
    """A built-in data set by name. `seed` decides the split; the rows are always the same."""
    if not isinstance(name, str) or name not in SAMPLES:
        raise OptionError(unknown("sample", name, SAMPLES))
    return dataclasses.replace(SAMPLES[name].load(split, seed), name=name)
