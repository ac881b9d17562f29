"""What the rest of netkiln knows of any data: three parts, and the preprocessing that made arrays of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pandas import DataFrame

Task = Literal["classes", "numbers"]


class Preprocessing(ABC):
    """The fitted way from raw values to a network's arrays and back. A model keeps it and saves it."""

    task: Task
    input_shape: tuple[Any, ...]  # of one encoded row; it starts with None if rows differ in length
    input_names: list[str]  # a label for each encoded feature; empty where there are none, as for images
    target_names: list[str]
    classes: list[Any]  # the label of each class index; empty for numbers

    @property
    def outputs(self) -> int:
        """How many units a last layer needs."""
        return len(self.classes if self.task == "classes" else self.target_names)

    @abstractmethod
    def encode_inputs(self, raw: Any) -> NDArray[Any]:
        """Network inputs, one row for each raw row, from a path, a DataFrame or an array."""

    @abstractmethod
    def encode_targets(self, raw: Any) -> NDArray[Any]:
        """Class indices (rows,) or scaled numbers (rows, targets), from raw labels or values."""

    def as_part(self, source: Any, y: Any) -> "Part | None":
        """Inputs and targets together, where raw rows do not become encoded rows one for one."""
        return None

    @abstractmethod
    def decode_numbers(self, scaled: NDArray[Any]) -> NDArray[Any]:
        """Scaled numbers (rows, targets) in their original units."""

    @abstractmethod
    def read(self, source: Any) -> Any:
        """Raw rows from a path, read with the saved reading options. Rows already in memory pass through."""

    @abstractmethod
    def predictions(self, raw: Any, outputs: NDArray[Any], *, probabilities: bool, keep: Sequence[str]) -> "DataFrame":
        """The table that `predict` returns. `outputs` are probabilities (rows, classes) or scaled numbers."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Lines for a person: the inputs that are expected, and what is predicted."""

    @abstractmethod
    def to_config(self) -> dict[str, Any]:
        """Everything, as data that JSON can hold. `data.preprocessing_from_config` is the reverse."""


@dataclass(frozen=True)
class Part:
    """The encoded rows of the training, validation or test part."""

    x: Any  # an array, or rows left on disk: `shape`, `dtype`, `len`, and indexing by a slice or an index array
    y: NDArray[Any]
    raw: Any  # the same rows as they came, ready for `model.predict`
    lengths: NDArray[Any] | None = None  # int32, of each row, if x is sequences that are padded at the end
    known: NDArray[Any] | None = None  # (rows, targets), false where y has a gap, if it has any

    def __len__(self) -> int:
        return len(self.x)


@dataclass(frozen=True, repr=False)
class Dataset(ABC):
    """Data that is ready for `model.fit`."""

    name: str
    train: Part
    validation: Part
    test: Part
    preprocessing: Preprocessing
    report: list[str]  # what was guessed, skipped or filled, in words
    doubts: list[str] = field(default_factory=list, kw_only=True)  # the lines of it that were also warnings

    @property
    def task(self) -> Task:
        return self.preprocessing.task

    @property
    def input_shape(self) -> tuple[Any, ...]:
        return self.preprocessing.input_shape

    @property
    def baseline_name(self) -> str:
        """What `baseline` does, in words."""
        return f"always guessing the {'commonest class' if self.task == 'classes' else 'mean'}"

    def baseline(self, part: str) -> NDArray[Any]:
        """The encoded answers to that part's rows without a model; or one answer for all of them."""
        seen = np.asarray(self.train.y)
        if self.task == "classes":
            return np.bincount(seen).argmax(axis=0, keepdims=True)
        return np.nanmean(seen, axis=0, dtype=float, keepdims=True)

    @property
    def augments(self) -> bool:
        """Whether `augmented` changes anything."""
        return False

    def augmented(self, x: NDArray[Any], seed: int) -> NDArray[Any]:
        """Training rows `x` with random variations that depend on `seed` alone. `x` itself is not changed."""
        return x

    def _has(self, preprocessing: Preprocessing) -> bool:
        """Whether its own preprocessing is this one, or equal to it."""
        return preprocessing is self.preprocessing or preprocessing.to_config() == self.preprocessing.to_config()

    @abstractmethod
    def encoded_with(self, preprocessing: Preprocessing) -> "Dataset":
        """The same parts under a preprocessing that was fitted earlier; itself if that is the one it has."""

    def __repr__(self) -> str:
        sizes = f"{len(self.train):,} training, {len(self.validation):,} validation and {len(self.test):,} test rows"
        lines = [*self.preprocessing.describe(), *(f"- {line}" for line in self.report)]
        return "\n  ".join([f"{self.name}: {sizes}", *lines])
