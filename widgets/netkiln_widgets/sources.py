"""Where data comes from, with all that was chosen for it on the screen. An edit makes a new source."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import netkiln as nk
from netkiln.data import Dataset
from netkiln.data.augmentation import Augmentation
from netkiln.data.dataset import Task
from netkiln.data.image_dataset import ImageDataset, checked_size
from netkiln.data.series_dataset import SeriesDataset
from netkiln.data.series_preprocessing import SeriesPreprocessing
from netkiln.data.splits import DEFAULT_SPLIT
from netkiln.data.table_dataset import TableDataset
from netkiln.errors import DataError, OptionError
from netkiln.options import Declared, option


class Splitting(Declared):
    """The shares that are held out. Training gets the rest."""

    validation: float = option(default=DEFAULT_SPLIT[1], help="The share that checks each epoch", minimum=0, below=1)
    test: float = option(default=DEFAULT_SPLIT[2], help="The share for the final score", minimum=0, below=1)
    split_seed: int = option(default=0, help="Decides which rows go to which part", minimum=0)

    def __post_init__(self) -> None:
        if self.validation + self.test >= 1:
            raise OptionError("Validation and Test must add up to less than 1, to leave rows for training.")

    def arguments(self) -> dict[str, Any]:
        return {
            "split": (round(1 - self.validation - self.test, 12), self.validation, self.test),
            "seed": self.split_seed,
        }


class Forecasting(Declared):
    """How a table is taken as a series."""

    window: int | None = option(default=None, help="How many past steps the network sees", minimum=1)
    horizon: int = option(default=1, help="How many steps ahead it forecasts; 0 is the present step", minimum=0)
    time: str | None = option(default=None, help="The name of the column of times")

    @classmethod
    def of(cls, series: SeriesPreprocessing) -> Self:
        return cls(window=series.window, horizon=series.horizon, time=series.clock.name or None)


class Sizing(Declared):
    size: Any | None = option(default=None, help="Height and width to stretch to, as in 64, 48", convert=checked_size)
    channels: int | None = option(default=None, help="1 for grey, 3 for colour", minimum=1, maximum=3)


class ArrayOptions(Declared):
    inputs: str | None = option(default=None, help="The name of the file's array of inputs")
    scale: bool = option(default=True, help="Whether the inputs are standardised, or pixels divided by 255")


@dataclass(frozen=True, eq=False)
class Source(ABC):
    name: str
    _: dataclasses.KW_ONLY
    splitting: Splitting = field(default_factory=Splitting)
    task: Task | None = None

    @abstractmethod
    def load(self) -> Dataset:
        """One call of a loader in `nk.data`."""

    def forms(self) -> dict[str, Declared]:
        """The fields that hold options for the user to edit."""
        return {name: each for name, each in vars(self).items() if isinstance(each, Declared)}

    def target_choices(self, data: Dataset | None) -> list[str]:
        return []

    def with_target(self, name: str) -> "Source":
        raise OptionError(f"The target of {self.name} cannot be changed here.")

    def with_task(self, task: str) -> "Source":
        return self.replace(task=task)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


@dataclass(frozen=True, eq=False)
class Ready(Source):
    """A dataset that was made in code."""

    data: Dataset

    def load(self) -> Dataset:
        return self.data

    def forms(self) -> dict[str, Declared]:
        return {}


class Sample(Source):
    def load(self) -> Dataset:
        return nk.data.sample(self.name, **self.splitting.arguments())

    def target_choices(self, data: Dataset | None) -> list[str]:
        return list(data.frame.columns) if isinstance(data, TableDataset | SeriesDataset) else []


@dataclass(frozen=True, eq=False)
class Images(Source):
    folder: Path
    sizing: Sizing = field(default_factory=Sizing)
    augmentation: Augmentation = field(default_factory=Augmentation)
    _latest: dict[str, Any] = field(default_factory=dict)  # shared with its edits, so that Flip decodes nothing again

    def load(self) -> Dataset:
        arguments = {**self.sizing.options(), **self.splitting.arguments()}
        if self._latest.get("arguments") != arguments:
            self._latest.update(data=nk.data.images(self.folder, **arguments), arguments=arguments)
        data: ImageDataset = self._latest["data"]
        return dataclasses.replace(data, augmentation=self.augmentation)


@dataclass(frozen=True, eq=False)
class Arrays(Source):
    x: Any  # an array or a file's path
    candidates: Mapping[str, Any]  # for the target: arrays, paths, or None for an array in the file of `x`
    target: str | None = None
    options: ArrayOptions = field(default_factory=ArrayOptions)

    @property
    def lacks_targets(self) -> bool:
        return self.target is None and all(each is not None for each in self.candidates.values())

    def load(self) -> Dataset:
        if self.lacks_targets:
            raise DataError(f"{self.name} holds only inputs. Choose their Target, or open or upload its .npy file.")
        y = self.candidates[self.target] if self.target else None
        options = {"task": self.task, **self.options.options(), **self.splitting.arguments()}
        data = nk.data.arrays(self.x, y, target=None if isinstance(y, Path) else self.target, **options)
        return dataclasses.replace(data, name=self.name)

    def target_choices(self, data: Dataset | None) -> list[str]:
        return list(self.candidates)

    def with_target(self, name: str) -> Self:
        return self.replace(target=name, task=None)
