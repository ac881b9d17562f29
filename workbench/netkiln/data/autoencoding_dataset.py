"""`autoencoding`: data whose targets are its own inputs."""

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.data.dataset import Dataset, Part, Preprocessing
from netkiln.data.encoding.scaling import Scaling
from netkiln.data.encoding.targets import Targets, WithTargets
from netkiln.data.limits import MAX_COLUMNS, check_fits
from netkiln.data.numeric.dataset import ArrayPreprocessing
from netkiln.data.pictures.preprocessing import ImagePreprocessing
from netkiln.data.report import quoted
from netkiln.data.splits import PARTS
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.errors import DataError, OptionError, TooLargeError

if TYPE_CHECKING:
    from pandas import DataFrame

ERROR = "reconstruction_error"


def can_be_autoencoded(preprocessing: Preprocessing) -> bool:
    kinds = TablePreprocessing | ImagePreprocessing | ArrayPreprocessing
    return isinstance(preprocessing, kinds) and not preprocessing.predicts_masks


class AutoencodingPreprocessing(WithTargets):
    """The inputs are those of `inner`. The targets are the same numbers in one row, in the network's own scale."""

    def __init__(self, inner: Preprocessing) -> None:
        if not can_be_autoencoded(inner):
            raise DataError(
                "An autoencoder takes a table, images or arrays, not a series, recordings, masks, sounds or text."
            )
        if (size := math.prod(inner.input_shape)) > MAX_COLUMNS:
            raise TooLargeError(
                f"A row has {size:,} numbers, but an autoencoder's limit is {MAX_COLUMNS:,}. Make the images smaller."
            )
        names = inner.input_names or [f"x{i}" for i in range(size)]
        super().__init__(Targets(names, [], Scaling(np.zeros(size), np.ones(size))))
        self.inner, self.input_shape, self.input_names = inner, inner.input_shape, inner.input_names
        self._predicts_pixels = isinstance(inner, ImagePreprocessing)

    def read(self, source: Any) -> Any:
        return self.inner.read(source)

    def encode_inputs(self, raw: Any) -> NDArray[Any]:
        return self.inner.encode_inputs(raw)

    def as_part(self, source: Any, y: Any) -> Part:
        if y is not None:
            raise OptionError("An autoencoder's targets are its own inputs. Leave y out.")
        raw = self.read(source)
        return self.part(self.encode_inputs(raw), raw)

    def part(self, x: Any, raw: Any) -> Part:
        check_fits(4 * math.prod(x.shape), "An autoencoder's targets", "Use fewer rows.")
        y = np.asarray(x).reshape(len(x), self.outputs)
        return Part(x, y, raw)

    def _beside(self, raw: Any) -> "DataFrame | None":
        return self.inner._beside(raw) if isinstance(self.inner, WithTargets) else None

    def predictions(self, raw: Any, outputs: NDArray[Any], *, probabilities: bool, keep: Sequence[str]) -> "DataFrame":
        """Each row's root mean square error comes first: a large one marks an unusual row."""
        frame = super().predictions(raw, outputs, probabilities=probabilities, keep=keep)
        errors = np.sqrt(np.mean((self.as_part(raw, None).y - outputs) ** 2, axis=1))
        frame.insert(frame.shape[1] - self.outputs, ERROR, errors, allow_duplicates=True)
        return frame

    def _described(self) -> list[str]:
        return [*self.inner._described()[:-1], f"Predicts its own {self.outputs:,} encoded inputs"]

    def _config(self) -> dict[str, Any]:
        return {"type": "autoencoding", "of": self.inner._config()}


@dataclasses.dataclass(frozen=True, repr=False)
class AutoencodingDataset(Dataset):
    source: Dataset

    def encoded_with(self, preprocessing: Preprocessing) -> Dataset:
        if self._has(preprocessing):
            return self
        if not isinstance(preprocessing, AutoencodingPreprocessing):
            raise DataError(f"{self.name} is for an autoencoder, but the model is not one. Build a new model.")
        parts: dict[str, Any] = {name: preprocessing.as_part(getattr(self, name).raw, None) for name in PARTS}
        return dataclasses.replace(self, preprocessing=preprocessing, **parts)


@advising
def autoencoding(data: Dataset) -> Dataset:
    """Makes a dataset in which each row is its own target, for an autoencoder.

    A network for it ends with one linear unit for each encoded input, up to 20,000. For images, it may end with a
    sigmoid instead.

    Scores and predictions are in the network's own scale: standardised numbers, 0 or 1 for a category, and pixels from
    0 to 1. For a table or a folder, `model.predict` gives each row's `reconstruction_error`, which is an RMSE, and then
    the rebuilt inputs.

    Args:
        data: A dataset of a table, images or arrays. The target that it had is not used, and its images are not
            flipped, shifted or turned in training.

    Returns:
        A `Dataset` with the same parts.

    Example:
        >>> data = nk.data.autoencoding(nk.data.sample("digits"))
        >>> data.input_shape, data.preprocessing.outputs
        ((8, 8, 1), 64)
    """
    if not isinstance(data, Dataset):
        raise OptionError(f"autoencoding takes data from nk.data, such as nk.data.table(...), not {data!r:.80}.")
    own = AutoencodingPreprocessing(data.preprocessing)
    train, validation, test = (own.part(each.x, each.raw) for each in (data.train, data.validation, data.test))
    report = [*data.report, f"Each row is its own target, so {quoted(data.preprocessing.target_names)} is not used."]
    if data.augments:
        report.append("The images are not varied in training, since their targets would have to follow.")
    return AutoencodingDataset(
        data.name, train, validation, test, own, report, data, doubts=data.doubts, groups=data.groups
    )
