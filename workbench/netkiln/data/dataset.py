"""What the rest of netkiln knows of any data: three parts, and the preprocessing that made arrays of them."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from netkiln.data.encoded import Known, remember
from netkiln.data.encoding.labels import LABEL_TYPES, UNSEEN, Label, positions
from netkiln.data.numeric.stored import chunks
from netkiln.data.report import count, quoted, short
from netkiln.errors import OptionError, unknown

if TYPE_CHECKING:
    from pandas import DataFrame

Task = Literal["classes", "numbers"]


class Preprocessing(ABC):
    """How raw values become a network's inputs, and how its outputs become predictions.

    A loader fits it to the training part. A model keeps it and saves it, which is why `model.predict` takes raw values
    and answers in labels or in the original units. Get it as `data.preprocessing` or `model.preprocessing`.

    Attributes:
        task: `"classes"` or `"numbers"`.
        input_shape: The shape of one encoded row. It starts with `None` if rows differ in length.
        input_names: A name for each encoded feature, such as `"island=Dream"`. Images have none.
        target_names: The names of what is predicted.
        classes: The label of each class, in the order of the network's outputs. It is empty for numbers.

    Example:
        >>> known = nk.data.sample("penguins").preprocessing
        >>> known.target_names, known.classes, known.outputs
        (['species'], ['Adelie', 'Chinstrap', 'Gentoo'], 3)
    """

    task: Task
    input_shape: tuple[Any, ...]  # of one encoded row; it starts with None if rows differ in length
    input_names: list[str]  # a label for each encoded feature; empty where there are none, as for images
    target_names: list[str]
    classes: list[Any]  # the label of each class index; empty for numbers
    predicts_masks = False  # whether each pixel of an image has a class of its own
    _positive: Label | None = None
    _from_zero = False  # whether the encoded targets are never negative
    _predicts_pixels = False  # whether the targets are an image's own pixels, from 0 to 1
    # A model's own, which only a copy from `deciding` has.
    _threshold: float | None = None
    _margins: Mapping[float, NDArray[Any]] = {}  # by the interval's level, its reach below and above the scaled outputs
    _known: dict[str, Known] | None = None  # the rows that it has encoded for a loader

    @property
    def positive(self) -> Label | None:
        """The class that precision, recall and F1 are of, if one was chosen with `positive=`, or else `None`."""
        return self._positive

    @property
    def scored(self) -> int:
        """The index of the class that precision, recall and F1 are of, if there are two."""
        return 1 if self._positive is None else self.classes.index(self._positive)

    def with_positive(self, label: Any) -> Self:
        """A copy that scores this class; itself for None. The classes keep their order, so weights stay valid."""
        if label is None:
            return self
        label = label.item() if isinstance(label, np.generic) else label
        if not isinstance(label, LABEL_TYPES):
            raise OptionError(f'positive is the label of one class, such as "cancer" or 1, not {label!r:.80}.')
        if len(self.classes) != 2:
            has = f"has {len(self.classes):,}: {quoted(self.classes)}" if self.classes else "is numbers"
            raise OptionError(
                f"positive chooses one of two classes, but the target {quoted(self.target_names)} {has}. Leave it out."
            )
        if (index := positions([label], self.classes)[0]) == UNSEEN:
            raise OptionError(f"Option positive: {unknown('class', label, self.classes)}")
        chosen = copy.copy(self)
        chosen._positive = self.classes[index]
        return chosen

    def deciding(self, threshold: float | None, margins: Mapping[float, NDArray[Any]] | None = None) -> Self:
        """A copy whose `predictions` follow this threshold, or have these intervals."""
        if threshold is None and not margins:
            return self
        chosen = copy.copy(self)
        chosen._threshold, chosen._margins = threshold, margins or {}
        return chosen

    def chosen(self, probabilities: NDArray[Any]) -> NDArray[np.intp]:
        """The index of the class that each row is given."""
        if self._threshold is None:
            return probabilities.argmax(axis=-1)
        return np.where(probabilities[..., self.scored] >= np.float64(self._threshold), self.scored, 1 - self.scored)

    def _rescales(self) -> tuple[str, ...]:
        """Which of a part's "x" and "y" it would take for raw values, and scale again."""
        return ()

    @property
    def _format(self) -> int:
        """The earliest version of the model file that can hold it."""
        return self._inner._format if self._inner else 1

    @property
    def _inner(self) -> "Preprocessing | None":
        return getattr(self, "inner", None) or getattr(self, "table", None)

    @property
    def _indexed(self) -> list[str]:
        """The columns whose categories are encoded as indices, which only an embedding can take."""
        return self._inner._indexed if self._inner else []

    @property
    def outputs(self) -> int:
        """How many units the last layer needs: one for each class, or for each number to predict."""
        return len(self.classes if self.task == "classes" else self.target_names)

    @property
    def output_shape(self) -> tuple[int, ...]:
        """Of one row of a network's outputs."""
        return (*self.input_shape[:2], self.outputs) if self.predicts_masks else (self.outputs,)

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

    def describe(self) -> list[str]:
        """Says in words which inputs are expected, and what is predicted.

        Returns:
            A list of lines.

        Example:
            >>> print(*nk.data.sample("digits").preprocessing.describe(), sep="\\n")
            Input: images, resized to 8 × 8 in grey
            Predicts label, one of 10 classes: 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
        """
        lines = self._described() + [f"The positive class is {short(self._positive)}"] * (self._positive is not None)
        if self._threshold is not None:
            lines.append(f"Answers {short(self.classes[self.scored])} from a probability of {self._threshold:g}")
        return lines

    @abstractmethod
    def _described(self) -> list[str]:
        """`describe`, without the positive class."""

    def to_config(self) -> dict[str, Any]:
        """Everything, as data that JSON can hold. `data.preprocessing_from_config` is the reverse."""
        return self._config() | ({} if self._positive is None else {"positive": self._positive})

    @abstractmethod
    def _config(self) -> dict[str, Any]:
        """All that decides the encoding, which the positive class does not."""


@dataclass(frozen=True)
class Part:
    """The training, validation or test rows of a dataset.

    `len(part)` counts its rows.

    Attributes:
        x: The inputs as the network gets them, scaled and encoded. Windows of a series and rows that stay on disk are
            made only as you index them, so take a slice such as `part.x[:100]`.
        y: The targets as the network learns them: the index of each row's class, or scaled numbers (rows, targets).
        raw: The same rows as they came, such as a DataFrame. Give these, and not `x`, to `model.predict`.
        lengths: Each row's number of steps, if the rows are recordings that are padded at the end, or else `None`.

    Example:
        >>> part = nk.data.sample("two-spirals").test
        >>> part.x.shape, part.y.shape, list(part.raw.columns)
        ((150, 2), (150,), ['x', 'y', 'spiral'])
    """

    x: Any  # an array, or rows left on disk: `shape`, `dtype`, `len`, and indexing by a slice or an index array
    y: NDArray[Any]
    raw: Any  # the same rows as they came, ready for `model.predict`
    lengths: NDArray[Any] | None = None  # int32, of each row, if x is sequences that are padded at the end
    known: NDArray[Any] | None = None  # (rows, targets), false where y has a gap, if it has any
    weights: NDArray[Any] | None = None  # how much each row counts in a loss, unless all count alike

    def __len__(self) -> int:
        return len(self.x)


@dataclass(frozen=True, repr=False)
class Dataset(ABC):
    """Data that is split into three parts and encoded, ready for `model.fit`.

    A loader such as `nk.data.table` makes it. Print it to see its inputs, its target and its report.

    Attributes:
        name: The name of the file, the folder or the sample that it came from.
        train: The `Part` that the network learns from. Scaling, fill values, categories and classes come from it alone.
        validation: The `Part` that is scored after each epoch, to tell when to stop and which settings are better.
        test: The `Part` that is kept for the final score.
        preprocessing: The `Preprocessing` that made the parts' arrays from the raw values.
        report: A list of sentences that say what was guessed, skipped or filled.
        doubts: The sentences of the report that could make a result wrong. Each was also a `NetkilnWarning`.

    Example:
        >>> data = nk.data.sample("two-spirals")
        >>> isinstance(data, nk.data.Dataset), len(data.train), len(data.validation), len(data.test)
        (True, 700, 150, 150)
    """

    name: str
    train: Part
    validation: Part
    test: Part
    preprocessing: Preprocessing
    report: list[str]  # what was guessed, skipped or filled, in words
    doubts: list[str] = field(default_factory=list, kw_only=True)  # the lines of it that were also warnings
    # If it was split by groups: for each part, a number from 0 for each row's group. No group is in two parts.
    groups: dict[str, NDArray[np.intp]] | None = field(default=None, kw_only=True)
    _example = "row"  # what `print` calls a row of `x`

    def __post_init__(self) -> None:
        remember(self)

    def with_positive(self, label: Any) -> Self:
        """The same rows, with this class as the one that precision, recall and F1 are of."""
        return self if label is None else replace(self, preprocessing=self.preprocessing.with_positive(label))

    @property
    def task(self) -> Task:
        """What is predicted: `"classes"` or `"numbers"`."""
        return self.preprocessing.task

    @property
    def input_shape(self) -> tuple[Any, ...]:
        """The shape of one row as the network gets it. It starts with `None` if rows differ in length."""
        return self.preprocessing.input_shape

    @property
    def baseline_name(self) -> str:
        """What `baseline` does, in words."""
        return f"always guessing the {'commonest class' if self.task == 'classes' else 'mean'}"

    def baseline(self, part: str) -> NDArray[Any]:
        """The encoded answers to that part's rows without a model; or one answer for all of them."""
        if self.task == "classes":
            counts = [np.bincount(each.ravel(), minlength=self.preprocessing.outputs) for each in chunks(self.train.y)]
            return np.sum(counts, axis=0).argmax(axis=0, keepdims=True)
        return np.nanmean(np.asarray(self.train.y), axis=0, dtype=float, keepdims=True)

    @property
    def augments(self) -> bool:
        """Whether `augmented` changes anything."""
        return False

    def augmented(self, x: NDArray[Any], seed: int) -> NDArray[Any]:
        """Training rows `x` with random variations that depend on `seed` alone. `x` itself is not changed.

        Masks that are given with the same seed are varied as their images are.
        """
        return x

    def _robustly_scaled(self, from_zero: bool) -> "Dataset":
        """As the layer `RobustScaling` asks for it."""
        raise OptionError(f"RobustScaling is for data from nk.data.table, unlike {self.name}. Leave that layer out.")

    def _for_embedding(self, may_add: bool) -> tuple["Dataset", dict[str, Any]]:
        """As a `TableEmbedding` takes it, with the options that tell that layer where the categories are.

        With `may_add` it takes in the columns that were left out for having too many.
        """
        if names := self.preprocessing._indexed:
            raise OptionError(f"{quoted(names)} has too many categories for this kind of data. Leave it out.")
        return self, {}

    def _has(self, preprocessing: Preprocessing) -> bool:
        """Whether its own preprocessing is this one, or encodes alike."""
        return preprocessing is self.preprocessing or preprocessing._config() == self.preprocessing._config()

    @abstractmethod
    def encoded_with(self, preprocessing: Preprocessing) -> "Dataset":
        """The same parts under a preprocessing that was fitted earlier; itself if that is the one it has."""

    def __repr__(self) -> str:
        sizes = f"{len(self.train):,} training, {len(self.validation):,} validation and "
        sizes += count(len(self.test), f"test {self._example}")
        lines = [*self.preprocessing.describe(), *(f"- {line}" for line in self.report)]
        return "\n  ".join([f"{self.name}: {sizes}", *lines])
