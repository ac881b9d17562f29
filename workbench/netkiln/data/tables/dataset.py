"""A table in memory, split and encoded for training."""

import dataclasses
import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from netkiln.data.dataset import Dataset, Part, Preprocessing, Task
from netkiln.data.encoding.inputs import numbers_in
from netkiln.data.encoding.labels import GAP, Labels
from netkiln.data.encoding.targets import Targets, task_of_numbers
from netkiln.data.parallel import in_parallel
from netkiln.data.reading.options import Precedent, Reading
from netkiln.data.reading.reader import read, read_like
from netkiln.data.report import Report, count, listed, quoted
from netkiln.data.splits import PARTS, Rows, Splitter, group_ids, groups_by_part
from netkiln.data.tables import recoding
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.data.tables.roles import (
    FREE_TEXT,
    Column,
    assign_roles,
    doubt_spellings,
    find_columns,
    fit_inputs,
    report_left_out,
)
from netkiln.errors import DataError, OptionError


@dataclasses.dataclass(frozen=True, repr=False)
class TableDataset(Dataset):
    frame: pd.DataFrame  # every row and column of the source, as read
    columns: list[Column]

    def encoded_with(self, preprocessing: Preprocessing) -> Dataset:
        if self._has(preprocessing):
            return self
        if not isinstance(preprocessing, TablePreprocessing):
            raise DataError(f"{self.name} is a table, but the model was fitted on other data. Build a new model.")
        encoded = self._recoded(preprocessing, report := Report())
        report.doubts = [x for x in report.doubts if not any(said.endswith(x) for said in self.doubts)]
        report.warn(advice=False)
        return encoded

    def _recoded(self, preprocessing: TablePreprocessing, report: Report, /, **changes: Any) -> Self:
        if not self._has(preprocessing):
            changes |= {name: self._recoded_part(name, preprocessing, report) for name in PARTS}
            changes["preprocessing"] = preprocessing
        return dataclasses.replace(self, **changes) if changes else self

    def _recoded_part(self, name: str, preprocessing: TablePreprocessing, report: Report) -> Part:
        part, needed = getattr(self, name), preprocessing.columns + preprocessing.target_names
        rows = preprocessing.columns_of(part.raw, needed, report)
        # The loader has noted the gaps of its own inputs, and a text has none to fill.
        noted = {x.name for x in self.columns if x.role == "input" or x.reason == FREE_TEXT or not x.gaps}
        x = preprocessing.encode_columns(rows, report, expect_gaps=noted >= set(preprocessing.columns))
        return dataclasses.replace(part, x=x, y=preprocessing.targets_in(rows))

    # The loader has reported its doubts about these rows, so these two drop theirs.
    def _robustly_scaled(self, from_zero: bool) -> Dataset:
        return self._recoded(recoding.robust(self, from_zero), Report())

    def _for_embedding(self, may_add: bool) -> tuple[Dataset, dict[str, Any]]:
        known, columns = recoding.indexed(self, may_add)
        added = [repr(name) for name in known.columns if name not in getattr(self.preprocessing, "columns", ())]
        report = [x for x in self.report if not (x.startswith("Left out") and any(name in x for name in added))]
        changes = {"columns": columns, "report": report} if added else {}
        return self._recoded(known, Report(), **changes), recoding.layout(known)

    def training_column(self, name: str) -> pd.Series:
        return self.train.raw[name]

    def training_sample(self) -> pd.DataFrame:
        """The training rows; or enough of them to fit an encoding on, if they are on disk."""
        return self.train.raw


@dataclasses.dataclass(frozen=True)
class OpenTable:
    """A table that has been read, and can be prepared in several ways without being read again."""

    name: str
    frame: pd.DataFrame
    reading: Reading
    precedent: Precedent
    report: Report

    @classmethod
    def of(cls, source: Any, reading: Reading, labels: Sequence[str] = ()) -> Self:
        frame, precedent = read(source, reading, report := Report(), labels)
        name = Path(source).name if isinstance(source, str | os.PathLike) else "table"
        return cls(name, frame, reading, precedent, report)

    def prepare(
        self,
        *,
        target: str | Sequence[str],
        inputs: Sequence[str] | None,
        task: Task | None,
        split: Sequence[float],
        seed: int | None,
        group: str | None,
        test: Any = None,
    ) -> TableDataset:
        """The second half of `table`, with its options."""
        frame, options, precedent, report = self.frame, self.reading, self.precedent, Report()
        splitter = Splitter(split, seed, report, separate_test=test is not None)
        report.include(self.report)
        names = find_columns(target, frame, "target")
        chosen = None if inputs is None else find_columns(inputs, frame, "inputs")
        groups = [] if group is None else find_columns(group, frame, "group")
        if both := [name for name in names if name in (chosen or [])]:
            raise OptionError(f"{quoted(both)} cannot be both a target and an input. Take it out of inputs.")

        labelled = with_target(frame, names, report)
        task = choose_task(labelled, names, task, options, report)
        classes = Labels.of(labelled[names[0]]).codes if task == "classes" else None
        drawn = splitter.divide(len(labelled), classes=classes, groups=ids_of_groups(labelled, groups))
        parts = _take(labelled, drawn)
        targets = fit_targets(parts[0], names, task, report)
        aside = dict.fromkeys(groups, "it holds the groups")
        columns = assign_roles(frame, parts[0], names, chosen, aside, options, precedent)
        fitted = fit_inputs(parts[0], [each for each in columns if each.role == "input"], report, may_index=True)
        preprocessing = TablePreprocessing([fitted[name] for name in chosen or fitted], targets, options, precedent)
        report_left_out(columns, chosen is None, report)
        if gaps := [f"{each.name!r} ({each.gaps:,})" for each in columns if each.role == "input" and each.gaps]:
            report.note(f"Gaps are filled from the training rows in {listed(gaps, len(gaps), 20)}.")

        if test is not None:
            own = Report()
            rows = read_like(test, options, preprocessing.precedent, [*fitted, *names], own)
            parts[2] = with_target(rows, names, own)
            report.include(own, "Test source: ")
        train, validation, held_out = (
            encode_part(rows, name, preprocessing, report)
            for rows, name in zip(parts, ("Training", "Validation", "Test"), strict=True)
        )
        report.warn()
        ids = groups_by_part(_ids_in(each.raw, groups) for each in (train, validation, held_out)) if groups else None
        return TableDataset(
            self.name,
            train,
            validation,
            held_out,
            preprocessing,
            report.lines,
            frame,
            columns,
            doubts=report.doubts,
            groups=ids,
        )


def with_target(frame: pd.DataFrame, names: list[str], report: Report) -> pd.DataFrame:
    gaps = frame[names].isna().any(axis=1).to_numpy()
    if gaps.all():
        raise DataError(f"No row has a value for the target {quoted(names)}. Choose another target.")
    if not gaps.any():
        return frame
    report.note(f"Left out {count(int(gaps.sum()), 'row')} with no value for the target {quoted(names)}.")
    return frame[~gaps]


def _hardly_repeats(column: "pd.Series[Any]") -> bool:
    head = column.head(100_000)
    return len(head) > 20 and head.nunique() > 0.9 * len(head)


def could_be_target(column: "pd.Series[Any]") -> bool:
    """Whether it holds numbers or classes, as against dates, free text, names or nothing."""
    values = column.dropna()
    return len(values) > 0 and (
        values.dtype.kind in "biuf" or not (values.dtype.kind in "mM" or _hardly_repeats(values))
    )


def choose_task(frame: pd.DataFrame, names: list[str], task: Task | None, reading: Reading, report: Report) -> Task:
    if len(names) > 1 and task == "classes":
        raise OptionError(f"A model predicts one column of classes, but target names {len(names)}. Choose one.")
    for name in names:
        column = frame[name]
        if column.dtype.kind in "mM":
            raise DataError(f"The target {name!r} holds dates or times, but must be classes or numbers.")
        if column.dtype.kind in "biuf":
            continue
        if task == "numbers" or len(names) > 1:
            raise DataError(
                f"The target {name!r} must be numbers, but holds text such as {column.iloc[0]!r:.60}. Predict it alone "
                f"as classes, or pass kinds={{{name!r}: 'number'}} to take what is not a number as missing."
            )
        if task is None and _hardly_repeats(column):
            raise DataError(
                f"The target {name!r} holds text that hardly repeats, such as {column.iloc[0]!r:.60}, so there are no "
                "classes to learn. Choose another target."
            )
    if task or len(names) > 1:
        return task or "numbers"
    column = frame[names[0]]
    if declared := (reading.kinds or {}).get(names[0]):
        return "numbers" if declared == "number" else "classes"
    return task_of_numbers(names[0], numbers_in(column), report) if column.dtype.kind in "iuf" else "classes"


def ids_of_groups(frame: pd.DataFrame, groups: list[str]) -> Rows | None:
    if not groups:
        return None
    return group_ids(frame.groupby(groups, sort=False, observed=True).ngroup().fillna(GAP).to_numpy(np.intp))


def _ids_in(rows: pd.DataFrame, groups: list[str]) -> Rows:
    """A separate test source need not have the groups."""
    ids = ids_of_groups(rows, groups) if len(rows) and set(groups) <= set(rows.columns) else None
    return np.arange(len(rows)) if ids is None else ids


def _take(frame: pd.DataFrame, parts: list[Rows]) -> list[pd.DataFrame]:
    rows = np.concatenate(parts)
    taken = in_parallel(lambda values: values.take(rows), [column.array for _, column in frame.items()], len(rows))
    ordered = pd.DataFrame(dict(zip(frame.columns, taken, strict=True)), index=frame.index[rows], copy=False)
    return [ordered.iloc[start:stop] for start, stop in pairwise(np.cumsum([0, *map(len, parts)]))]


def fit_targets(training: pd.DataFrame, names: list[str], task: Task, report: Report) -> Targets:
    if task == "numbers":
        return Targets.of_numbers(names, np.column_stack([numbers_in(training[name]) for name in names]))
    labels = Labels.of(training[names[0]])
    doubt_spellings(names[0], labels, report)
    return Targets.of_classes(names[0], labels)


def encode_part(rows: pd.DataFrame, part: str, preprocessing: TablePreprocessing, report: Report) -> Part:
    if preprocessing.task == "classes":
        labels = Labels.of(rows[preprocessing.target_names[0]])
        if not (known := preprocessing.targets.known(labels, part, report)).all():
            rows, labels = rows[known], labels[known]
        y = preprocessing.targets.encode_labels(labels)
    else:
        y = preprocessing.targets_in(rows)
    x = preprocessing.encode_columns(rows, own := Report(), expect_gaps=True)
    report.include(own, f"{part} part: ")
    return Part(x, y, rows)
