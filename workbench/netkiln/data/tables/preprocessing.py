"""The fitted way from a table's raw rows to a network's arrays."""

import os
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from netkiln.data.encoding.free_text import FreeText
from netkiln.data.encoding.indexed import Indexed
from netkiln.data.encoding.inputs import MEASURED_KINDS, Categorical, Input, Measured, numbers_in
from netkiln.data.encoding.labels import Labels
from netkiln.data.encoding.ranked import Ranked
from netkiln.data.encoding.saved import Saved
from netkiln.data.encoding.targets import Targets, WithTargets
from netkiln.data.limits import MAX_COLUMNS, check_fits
from netkiln.data.parallel import in_parallel
from netkiln.data.reading.options import Precedent, Reading, stored
from netkiln.data.report import Report, count, listed, quoted, short
from netkiln.errors import FileError, FormatError, OptionError, ShapeError

if TYPE_CHECKING:
    from pandas import DataFrame

_BLOCK_ROWS = 8192


class TablePreprocessing(WithTargets):
    def __init__(self, inputs: list[Input], targets: Targets, reading: Reading, precedent: Precedent) -> None:
        super().__init__(targets)
        self.inputs = inputs
        self.columns = [each.name for each in inputs]
        self.reading = reading
        kinds = {each.name: "category" if each.kind == "period" else each.kind for each in inputs}
        if self.task == "numbers":
            kinds |= dict.fromkeys(targets.names, "number")
        elif all(isinstance(label, str) for label in targets.classes):
            kinds[targets.names[0]] = "category"
        self.precedent = precedent.replace(kinds=kinds, targets=targets.names)
        self.input_names = [name for each in inputs for name in each.feature_names]
        self.input_shape = (len(self.input_names),)
        starts = np.cumsum([0, *(len(each.feature_names) for each in inputs)]).tolist()
        self.features = [slice(start, stop) for start, stop in pairwise(starts)]  # those of each input

    def _rescales(self) -> tuple[str, ...]:
        return ("x", *self.targets.rescales())

    @property
    def _format(self) -> int:
        is_plain = all(type(each) in (Measured, Categorical) for each in self.inputs) and not self.targets.from_zero
        return 1 if is_plain and "text" not in (self.reading.kinds or {}).values() else 2

    @property
    def _indexed(self) -> list[str]:
        return [each.name for each in self.inputs if isinstance(each, Indexed)]

    def with_inputs(self, inputs: list[Input], targets: Targets | None = None) -> "TablePreprocessing":
        """The same way of reading, with other encodings."""
        changed = TablePreprocessing(inputs, targets or self.targets, self.reading, self.precedent)
        return changed.with_positive(self.positive)

    def expect(self, name: str, kind: str) -> None:
        """Has a column that is neither an input nor a target read as this kind."""
        self.precedent = self.precedent.replace(kinds={**(self.precedent.kinds or {}), name: kind})

    def read(self, source: Any, needed: list[str] | None = None) -> Any:
        if needed is None and hasattr(source, "iloc") and source.ndim == 1:
            return self._of_series(source)
        if not isinstance(source, str | os.PathLike):
            return source
        if (
            isinstance(source, str)
            and self.inputs[-1].kind == "text"
            and not os.path.exists(os.path.expanduser(source))
        ):
            raise FileError(f"There is no file {short(source)}. If that is a text to predict, put it in a list.")
        report = Report()
        frame = self.columns_of(source, needed or self.columns, report)
        report.warn(advice=False)
        return frame

    def _of_series(self, series: Any) -> Any:
        """A pandas Series is one row if its index has the columns' names, and otherwise the model's only column."""
        if series.name not in self.columns and not set(self.columns).isdisjoint(series.index):
            return series.to_frame().T.infer_objects()
        if len(self.columns) > 1:
            return series
        # It keeps its index, so that the predictions line up with the table that it came from.
        return series.to_frame(self.columns[0])

    def columns_of(self, source: Any, needed: list[str], report: Report) -> "DataFrame":
        """The table in `source`, with the `needed` columns under their names and of their kinds in training."""
        from netkiln.data.reading.reader import read_like

        return read_like(source, self.reading, self.precedent, needed, report)

    def encode_inputs(self, raw: Any) -> NDArray[Any]:
        report = Report()
        rows = raw if has_names(raw) else self.by_position(raw)
        plain = rows is not raw and all(
            rows[each.name].dtype.kind in "biuf" and each.kind != "date" for each in self.inputs
        )
        x = self.encode_columns(rows if plain else self.columns_of(rows, self.columns, report), report)
        report.warn(advice=False)
        return x

    def encode_columns(self, columns: Any, report: Report, *, expect_gaps: bool = False) -> NDArray[np.float32]:
        """Network inputs from columns that already have their names and kinds."""
        rows, features = len(columns[self.columns[0]]), self.input_shape[0]
        check_fits(
            8 * rows * features,
            f"Encoding {rows:,} rows of {features:,} features",
            "Use fewer rows, or leave out columns with many categories.",
        )
        by_feature, x = np.empty((features, rows), np.float32), np.empty((rows, features), np.float32)
        work = [(i, columns[name], Report()) for i, name in enumerate(self.columns)]

        def encode(job: tuple[int, Any, Report]) -> int:
            i, column, own = job
            by_feature[self.features[i]].T[:], filled = self.inputs[i].encode(column, own)
            return filled

        def transpose(start: int) -> None:  # a block at a time, which stays in the cache
            x[start : start + _BLOCK_ROWS] = by_feature[:, start : start + _BLOCK_ROWS].T

        filled = in_parallel(encode, work, rows)
        in_parallel(transpose, range(0, rows, _BLOCK_ROWS), rows)
        for _, _, own in work:
            report.include(own)
        gaps = [f"{name!r} ({number:,})" for name, number in zip(self.columns, filled, strict=True) if number]
        if gaps and not expect_gaps:
            report.doubt(f"Gaps are filled from the training rows in {listed(gaps, len(gaps))}.")
        return x

    def encode_with_gaps(self, frame: "DataFrame", report: Report) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Network inputs, and which of them stand for a gap, which the caller fills from earlier steps."""
        if counts := [f"{name!r} ({n:,})" for name in self.columns if (n := frame[name].isna().sum())]:
            report.doubt(f"Gaps take the last earlier value in {listed(counts, len(counts), 20)}.")
        widths = [len(each.feature_names) for each in self.inputs]
        gaps = np.repeat(frame[self.columns].isna().to_numpy(), widths, axis=1)
        return self.encode_columns(frame, report, expect_gaps=True), gaps

    def by_position(self, raw: Any) -> dict[str, NDArray[Any]]:
        wanted = f"The model takes rows of {count(len(self.columns), 'value')} ({quoted(self.columns, 30)})"
        try:
            # As NumPy's own strings, every text would take the room of the longest.
            array = np.asarray(raw, object if any(each.kind == "text" for each in self.inputs) else None)
        except ValueError:
            raise ShapeError(f"{wanted}, but the rows differ in length.") from None
        if array.ndim == 1 and len(self.columns) == 1:
            array = array[:, None]
        if array.shape[1:] != (len(self.columns),):
            raise ShapeError(
                f"{wanted}, but got the shape {array.shape}. Pass an array (rows, {len(self.columns)}) of raw values "
                "in that order, or a DataFrame or a file with those column names."
            )
        columns = dict(zip(self.columns, array.T, strict=True))
        if array.dtype.kind in "iuf":
            for name, column in columns.items():
                if marks := [mark for mark in self.reading.marks(name) if not isinstance(mark, str)]:
                    columns[name] = np.where(np.isin(column, marks), np.nan, column)
        return columns

    def encode_targets(self, raw: Any) -> NDArray[Any]:
        if not has_names(raw):
            return self.targets.encode(raw)
        report = Report()
        frame = self.columns_of(raw, self.target_names, report)
        report.warn(advice=False)
        return self.targets_in(frame)

    def targets_in(self, frame: "DataFrame") -> NDArray[Any]:
        if self.task == "classes":
            return self.targets.encode_labels(Labels.of(frame[self.target_names[0]]))
        return self.targets.encode(np.column_stack([numbers_in(frame[name]) for name in self.target_names]))

    def _beside(self, raw: Any) -> "DataFrame":
        from netkiln.data.reading.reader import as_frame

        return as_frame(self.read(raw) if has_names(raw) else self.by_position(raw))

    def _described(self) -> list[str]:
        return [*(f"Input {each.name}: {each.describe()}" for each in self.inputs), self.targets.describe()]

    def _config(self) -> dict[str, Any]:
        return {
            "type": "table",
            "inputs": [each.to_config() for each in self.inputs],
            "targets": self.targets.to_config(),
            "reading": stored(self.reading),
            "precedent": stored(self.precedent),
        }

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        inputs = [_restored(Saved(each)) for each in saved.items("inputs", dict, most=MAX_COLUMNS)]
        if len({each.name for each in inputs}) < len(inputs):
            saved.refuse("inputs", "different columns")
        try:
            reading, precedent = Reading(**saved.child("reading").config), Precedent(**saved.child("precedent").config)
        except OptionError as error:
            raise FormatError(f"The saved preprocessing is damaged. {error}") from None
        return cls(inputs, Targets.restore(saved.child("targets")), reading, precedent)


def _restored(saved: Saved) -> Input:
    kind = saved.text("kind", ["category", "text", *MEASURED_KINDS])
    if kind == "text":
        return FreeText.restore(saved)
    if kind == "category":
        return (Indexed if "indexed" in saved.config else Categorical).restore(saved)
    return (Ranked if "knots" in saved.config else Measured).restore(saved)


def has_names(raw: Any) -> bool:
    """Whether `raw` is a path, a DataFrame, or a dictionary or a list of them, rather than bare values."""
    records = isinstance(raw, list) and bool(raw) and isinstance(raw[0], dict)
    # A lazy polars frame warns when it is asked for its columns, so its class is asked.
    framed = hasattr(type(raw), "columns") or hasattr(raw, "columns")
    return records or isinstance(raw, str | os.PathLike | dict) or framed or hasattr(raw, "data_vars")
