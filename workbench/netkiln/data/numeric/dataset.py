"""`arrays`: inputs and targets that are already arrays, in memory or on disk."""

import dataclasses
import math
import os
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.data.dataset import Dataset, Part, Preprocessing, Task
from netkiln.data.encoding.labels import GAP, Label, Labels
from netkiln.data.encoding.saved import Saved
from netkiln.data.encoding.scaling import Scaling
from netkiln.data.encoding.targets import Targets, WithTargets, check_task, is_one_hot, task_of_numbers
from netkiln.data.limits import check_fits
from netkiln.data.numeric.scientific import is_xarray, packing_of, with_gaps
from netkiln.data.numeric.stored import SMALL_BYTES, ArrayFile, StoredRows, chunks, is_stored
from netkiln.data.report import Report, count, quoted
from netkiln.data.splits import DEFAULT_SPLIT, Rows, Splitter, group_ids, groups_by_part
from netkiln.errors import DataError, OptionError, ShapeError, warn
from netkiln.options import Option

_PATH = (str, os.PathLike)
_TABLE_NAME = re.compile(r"\.(csv|tsv|txt|xlsx|parquet|gz)$", re.IGNORECASE)


class ArrayPreprocessing(WithTargets):
    """Scales the last axis, and fills each NaN with the training mean.

    `key` names the inputs within a file, and `decoded` says that this was a MATLAB or NetCDF file, read as such.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        scaling: Scaling,
        fill: NDArray[Any],
        targets: Targets,
        key: str,
        decoded: bool = False,
    ) -> None:
        super().__init__(targets)
        self.decoded = decoded
        self.input_shape, self.scaling, self.fill, self.key = shape, scaling, fill, key
        self.input_names = [f"x{i}" for i in range(shape[0])] if len(shape) == 1 else []

    def _rescales(self) -> tuple[str, ...]:
        return ("x",) * self.scaling.changes_values + self.targets.rescales()

    def read(self, source: Any) -> Any:
        if not _holds_arrays(source):
            return source
        if isinstance(source, _PATH) and len(self.input_shape) == 1 and _TABLE_NAME.search(os.fspath(source)):
            from netkiln.data.reading.reader import read_table

            return read_table(source)  # its columns are taken in order
        file = ArrayFile(source)
        if file.is_packed and self.key and not self.decoded:  # it may have learned the values as they are stored
            warn(
                f"The scale, offset and fill value of {file.path} are not applied, as the model's training file had "
                "none applied. To apply them, pass an array from xarray."
            )
            file = ArrayFile(source, as_stored=True)
        x = file.load(self.key if self.key in file.shapes else file.choose("inputs"))
        if file.kind != "matlab" or (x.shape[1:] or (1,)) == self.input_shape:
            return x
        if x.shape == self.input_shape:  # MATLAB keeps no axis for a single example
            return x[None]
        layouts = (np.moveaxis(x, -1, 0), x.T)[:: 1 if self.decoded else -1]  # the second is as HDF5 stores it
        return next((each for each in layouts if each.shape[1:] == self.input_shape), x)

    def encode_targets(self, raw: Any) -> NDArray[Any]:
        return super().encode_targets(with_gaps(raw) if isinstance(raw, np.ndarray) else raw)

    def encode_inputs(self, raw: Any) -> Any:
        """Rows that are on disk stay there, and are encoded as they are indexed."""
        x = _numeric(self.read(raw), "The inputs")
        if (x.shape[1:] or (1,)) != self.input_shape:
            raise ShapeError(f"The model takes rows of shape {self.input_shape}, but got an array of shape {x.shape}.")
        rows = StoredRows(x, np.arange(len(x)), self._encode)
        if is_stored(x):
            return rows
        if gaps := sum(int(np.isnan(chunk).sum()) for chunk in chunks(x)):
            report = Report()
            report.doubt(f"The inputs have {count(gaps, 'NaN value')}, filled from the training rows.")
            report.warn()
        return np.asarray(rows)

    def _encode(self, x: NDArray[Any]) -> NDArray[np.float32]:
        x = x.reshape(len(x), *self.input_shape)
        if x.dtype.kind == "f" and not np.isfinite(x).all():
            if np.isinf(x).any():
                raise DataError("The inputs hold an infinite value. Replace it, with NaN if it is unknown.")
            x = np.where(np.isnan(x), self.fill, x)
        return self.scaling.apply(x)

    def part(self, x: Any, rows: Rows, y: NDArray[Any]) -> Part:
        raw = StoredRows(x, rows)
        encoded = StoredRows(x, rows, self._encode)
        return Part(encoded, y, raw) if is_stored(x) else Part(np.asarray(encoded), y, np.asarray(raw))

    def _beside(self, raw: Any) -> Any:
        return raw.rename(columns=str) if hasattr(raw, "iloc") and raw.ndim == 2 else None

    def _described(self) -> list[str]:
        return [f"Input: rows of numbers, each of shape {self.input_shape}", self.targets.describe()]

    def _config(self) -> dict[str, Any]:
        fitted = {"fill": self.fill.tolist(), **self.scaling.to_config(), "targets": self.targets.to_config()}
        decoded = {"decoded": True} if self.decoded else {}
        return {"type": "arrays", "shape": list(self.input_shape), "key": self.key, **fitted} | decoded

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        shape = saved.shape("shape", most=32)
        scaling, fill = Scaling.restore(saved, shape[-1]), saved.numbers("fill", shape[-1])
        targets = Targets.restore(saved.child("targets"))
        return cls(shape, scaling, fill, targets, saved.text("key"), saved.config.get("decoded") is True)


@dataclasses.dataclass(frozen=True, repr=False)
class ArrayDataset(Dataset):
    """Data whose raw targets can be had back from the encoded ones."""

    def encoded_with(self, preprocessing: Preprocessing) -> Dataset:
        own = self.preprocessing
        if self._has(preprocessing):
            return self
        parts = []
        for part in (self.train, self.validation, self.test):
            y = np.array(own.classes, object)[part.y] if own.task == "classes" else own.decode_numbers(part.y)
            parts.append(Part(preprocessing.encode_inputs(part.raw), preprocessing.encode_targets(y), part.raw))
        return dataclasses.replace(
            self, train=parts[0], validation=parts[1], test=parts[2], preprocessing=preprocessing
        )


@advising
def arrays(
    x: Any,
    y: Any = None,
    *,
    inputs: str | None = None,
    target: str | None = None,
    task: Task | None = None,
    positive: Label | None = None,
    split: Sequence[float] = DEFAULT_SPLIT,
    seed: int | None = 0,
    test: Any = None,
    group: Any = None,
    scale: bool = True,
) -> Dataset:
    """Makes a dataset from arrays of inputs and targets, in memory or in a file.

    A NaN among the inputs is filled with the training mean, with a warning, and a row with no target is left out.
    Masked entries and NetCDF's fill values count as NaN. Memory maps, HDF5 datasets and large arrays in .npy, HDF5 or
    NetCDF files stay on disk, and are read a batch at a time. Targets and the other formats are loaded whole.

    - In a MATLAB file, of versions 5 to 7.3, the examples may lie along the first axis or the last.
    - In a NetCDF 3 or 4 file, the scale and the offset are applied, as they are in an HDF5 file that declares them.
    - A .ts file of the time series classification archives gives (rows, steps, channels), and its time stamps are not
      read. Pass its `_TEST.ts` file as `test`. For series of unequal length, use
      `nk.data.sequences(path, id="series", target="label")`.

    Args:
        x: The inputs (rows, ...), as an array, an xarray object, or the path of a .npy, .npz, HDF5, MATLAB, NetCDF or
            .ts file.
        y: The targets (rows,) or (rows, targets), in any of those forms. One-hot rows are classes. Leave it out if
            the file `x` holds both.
        inputs: The name of the inputs within a file. By default usual names such as `x` and `features` are found. An
            array in an HDF5 group is named `group/array`, and a field of a MATLAB struct `struct/field`.
        target: The name of the targets within a file, where `y`, `labels` and the like are found by default. For an
            array in memory, it is what predictions call the target.
        task: `"classes"` or `"numbers"`. By default it follows the target, as in `nk.data.table`.
        positive: With two classes, the one that precision, recall and F1 are of, such as `"cancer"`.
        split: The shares of the rows for training, validation and test, which add up to 1. Each class is divided in
            these shares, and training gets every class.
        seed: Decides which rows go to which part. `None` draws a seed and reports it.
        test: A separate test part, as a pair `(x, y)` or a file. A file's own `x_test` and `y_test` are found.
        group: A label for each row. Rows with the same label stay in one part.
        scale: Whether to standardise the last axis. Images of `uint8` are divided by 255 instead. `False` keeps the
            values, as the ids for an `nk.Embedding` need.

    Returns:
        A `Dataset`.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(100, 3))
        >>> data = nk.data.arrays(x, np.where(x[:, 0] > 0, "up", "down"))
        >>> data.train.x.shape, data.preprocessing.classes
        ((70, 3), ['down', 'up'])
    """
    report = Report()
    check_task(task)
    Option("scale", "flag").check(scale, "arrays")
    name = os.path.basename(x) if isinstance(x, _PATH) else "arrays"
    x = _opened(x)
    decoded = isinstance(x, ArrayFile) and x.kind in ("matlab", "netcdf", "xarray")
    if test is None and y is None and isinstance(x, ArrayFile) and not (inputs or target):
        test = x if all(x.find(role, part="test") for role in ("inputs", "target")) else None
    splitter = Splitter(split, seed, report, separate_test=test is not None)
    x, y, key, label = _pair(x, y, inputs, target, "train", report)
    if task != "numbers" and is_one_hot(y):
        report.note(f"The target has one 1 in each row, and is taken as {y.shape[1]} classes.")
        y, task = y.argmax(axis=1)[:, None], "classes"
    rows = _with_target(y, report)
    task = task or _task(label, y[rows], report)
    if task == "classes" and y.shape[1] > 1:
        raise ShapeError(f"Classes need one label a row, or one-hot rows, but the target has shape {y.shape}.")
    group = None if group is None else _array(group, "group")
    if group is not None and np.shape(group) != (len(x),):
        raise ShapeError(f"group needs a label for each of the {len(x):,} rows, but has shape {np.shape(group)}.")
    groups = None if group is None else group_ids(Labels.of(group).codes[rows])
    classes = Labels.of(y[rows, 0]).codes if task == "classes" else None
    parts = [(x, y, rows[chosen]) for chosen in splitter.divide(len(rows), classes=classes, groups=groups)]
    training = parts[0][2]
    targets = _fit_targets(label, y[training], task)
    preprocessing = ArrayPreprocessing(
        x.shape[1:] or (1,), *fit_scaling(x, training, scale, report), targets, key, decoded
    )
    preprocessing = preprocessing.with_positive(positive)
    if test is not None:
        parts[2] = _test_part(test, inputs, target, x, preprocessing, report)
    made, ids = [], []
    for (source, values, chosen), part in zip(parts, ("Training", "Validation", "Test"), strict=True):
        if task == "classes":
            chosen = chosen[targets.known(Labels.of(values[chosen, 0]), part, report)]
        made.append(preprocessing.part(source, chosen, targets.encode(values[chosen])))
        is_separate = test is not None and part == "Test"
        ids.append(chosen if groups is None or is_separate else groups[np.searchsorted(rows, chosen)])
    report.warn()
    by_part = None if groups is None else groups_by_part(ids)
    return ArrayDataset(
        name, made[0], made[1], made[2], preprocessing, report.lines, doubts=report.doubts, groups=by_part
    )


def _pair(
    x: Any, y: Any, inputs: str | None, target: str | None, part: str, report: Report
) -> tuple[Any, Any, str, str]:
    """The inputs, the targets as (rows, columns), and their names."""
    key, label = "", str(target or getattr(y, "name", None) or "y").rpartition("/")[2]
    x, y = _opened(x), _opened(y)
    from_matlab = any(isinstance(each, ArrayFile) and each.kind == "matlab" for each in (x, y))
    if y is None and not isinstance(x, ArrayFile):
        raise OptionError("arrays needs the targets too: arrays(x, y).")
    if y is None or isinstance(y, ArrayFile):
        file = x if y is None else y
        if y is None and len(file.shapes) == 1:
            raise OptionError(f"{file.path} holds only one array. Pass the targets too: arrays(x, y).")
        label = file.choose("target", target, part)
        y = file.load(label)
    if isinstance(x, ArrayFile):
        file = x
        key = file.choose("inputs", inputs, part)
        x = file.load(key)
        if len(file.shapes) > 1 and not (inputs and target):
            use = "" if part == "train" else " of the test part"
            report.note(f"The inputs{use} are {key!r} and the target is {label!r}. Choose with inputs= and target=.")
    if is_xarray(x) and is_xarray(y) and y.dims and y.dims[0] in x.dims:  # xarray names the axis of the rows
        x = x.transpose(y.dims[0], ...)
    for what, attributes in (("inputs", packing_of(x)), ("targets", packing_of(y))):
        if attributes:
            report.doubt(f"The {what} have {quoted(attributes)}, which is not applied. Pass their file's path instead.")
    x = _numeric(x, "The inputs")
    if is_stored(y):
        check_fits(8 * math.prod(y.shape), "The targets", "Use fewer rows.")
    y = _array(y, "The targets")
    if from_matlab and isinstance(x, np.ndarray) and y.ndim in (1, 2):
        x, y = _rows_first(x, y, report)
    if y.ndim not in (1, 2) or len(y) != len(x) or not y.size or 0 in x.shape:
        raise ShapeError(
            f"The inputs have shape {x.shape} and the targets {y.shape}. They need the same number of rows, at least "
            "one, with targets of shape (rows,) or (rows, targets)."
        )
    return x, y.reshape(len(y), -1), key, label


def _holds_arrays(source: Any) -> bool:
    return isinstance(source, _PATH) or (is_xarray(source) and hasattr(source, "data_vars"))


def _opened(source: Any) -> Any:
    return ArrayFile(source) if _holds_arrays(source) else source


def _rows_first(x: NDArray[Any], y: NDArray[Any], report: Report) -> tuple[NDArray[Any], NDArray[Any]]:
    """In MATLAB the examples often lie along the last axis."""
    if len(x) == len(y) and not (y.ndim == 2 and x.shape[-1] == y.shape[1] > len(y)):
        return x, y
    if len(x) == y.shape[-1]:
        return x, y.T
    if x.shape[-1] not in y.shape:
        return x, y
    say = report.doubt if len(x) == len(y) else report.note
    say(f"The inputs have the shape {x.shape}, and their last axis is taken as the examples.")
    return np.moveaxis(x, -1, 0), y.T if x.shape[-1] == y.shape[-1] else y


def _array(values: Any, what: str) -> NDArray[Any]:
    try:
        return with_gaps(values)
    except (TypeError, ValueError) as error:
        raise ShapeError(f"{what} must be an array, with rows of one shape: {error}") from None


def _numeric(values: Any, what: str) -> Any:
    stays = is_stored(values) and not (is_xarray(values) and values.nbytes <= SMALL_BYTES)
    array = values if stays else _array(values, what)
    if array.dtype.kind not in "biuf" or not array.shape:
        raise DataError(
            f"{what} must be rows of numbers, but are {array.dtype} of shape {array.shape}. "
            "For text, dates or categories use data.table."
        )
    return array


def _with_target(y: NDArray[Any], report: Report) -> Rows:
    numeric = y.dtype.kind in "biuf"
    known = np.isfinite(y).all(axis=1) if numeric else Labels.of(y[:, 0]).codes != GAP
    if not known.any():
        raise DataError("No row has a value for the target.")
    if not known.all():
        report.note(f"Left out {count(int((~known).sum()), 'row')} with no value for the target.")
    return np.flatnonzero(known)


def _task(name: str, y: NDArray[Any], report: Report) -> Task:
    if y.shape[1] > 1:
        return "numbers"
    return task_of_numbers(name, y[:, 0], report) if y.dtype.kind in "iuf" else "classes"


def _fit_targets(name: str, y: NDArray[Any], task: Task) -> Targets:
    if task == "classes":
        return Targets.of_classes(name, Labels.of(y[:, 0]))
    names = [name] if y.shape[1] == 1 else [f"{name}{i}" for i in range(y.shape[1])]
    return Targets.of_numbers(names, _numeric(y, "With task='numbers' the targets"))


def fit_scaling(x: Any, rows: Rows, scale: bool, report: Report) -> tuple[Scaling, NDArray[Any]]:
    width = x.shape[-1] if len(x.shape) > 1 else 1
    if x.dtype == np.uint8 and len(x.shape) > 2 and scale:
        report.note("The inputs are taken as pixels, and divided by 255. Pass scale=False to keep their values.")
        return Scaling(np.zeros(width), np.full(width, 255.0)), np.zeros(width)
    gaps = 0

    def counted(chunk: NDArray[Any]) -> NDArray[Any]:
        nonlocal gaps
        gaps += int(np.isnan(chunk).sum())
        return chunk.reshape(-1, width)

    fitted = Scaling.fit(map(counted, chunks(StoredRows(x, rows))), "The input array")
    if gaps:
        report.doubt(f"The training rows have {count(gaps, 'NaN value')}. Every NaN is filled with the training mean.")
    return fitted if scale else Scaling(np.zeros(width), np.ones(width)), fitted.mean


def _test_part(
    test: Any, inputs: str | None, target: str | None, like: Any, preprocessing: ArrayPreprocessing, report: Report
) -> tuple[Any, NDArray[Any], Rows]:
    test = _opened(test)
    if not isinstance(test, ArrayFile) and not (isinstance(test, tuple | list) and len(test) == 2):
        raise OptionError(f"test must be a pair (x, y) or a file that holds both, but is {test!r:.80}.")
    first, second = (test, None) if isinstance(test, ArrayFile) else test
    x, y, _, _ = _pair(first, second, inputs, target, "test", report)
    if x.shape[1:] != like.shape[1:]:
        raise ShapeError(f"The test rows have shape {x.shape[1:]}, but the training rows {like.shape[1:]}.")
    if preprocessing.task == "classes" and is_one_hot(y):
        y = y.argmax(axis=1)[:, None]
    return x, y, _with_target(y, report)
