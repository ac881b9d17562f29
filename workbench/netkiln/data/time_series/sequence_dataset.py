"""`sequences`: labelled recordings of unequal length, from a table with a row for each step."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from netkiln.arguments import advising
from netkiln.data.dataset import Dataset, Part, Preprocessing, Task
from netkiln.data.encoding.labels import Label, Labels
from netkiln.data.encoding.targets import check_task
from netkiln.data.reading.options import Reading
from netkiln.data.report import Report, quoted
from netkiln.data.splits import DEFAULT_SPLIT, PARTS, Splitter, group_ids, groups_by_part
from netkiln.data.tables.dataset import OpenTable, choose_task, fit_targets
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.data.tables.roles import Column, assign_roles, find_columns, fit_inputs, kind_of, report_left_out
from netkiln.data.time_series.clock import ROW_ORDER, Clock
from netkiln.data.time_series.sequence_preprocessing import Recordings, SequencePreprocessing
from netkiln.errors import DataError, OptionError
from netkiln.options import documenting


@dataclasses.dataclass(frozen=True, repr=False)
class SequenceDataset(Dataset):
    frame: pd.DataFrame  # every row and column of the source, as read
    columns: list[Column]

    def encoded_with(self, preprocessing: Preprocessing) -> Dataset:
        if self._has(preprocessing):
            return self
        if not isinstance(preprocessing, SequencePreprocessing):
            raise DataError(f"{self.name} is recordings, but the model was fitted on other data. Build a new model.")
        parts: dict[str, Any] = {name: getattr(self, name) for name in PARTS}
        parts = {name: preprocessing.as_part(part.raw, None) for name, part in parts.items() if len(part)}
        return dataclasses.replace(self, preprocessing=preprocessing, **parts)


@advising
@documenting(Reading)
def sequences(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    id: str,
    target: str | Sequence[str],
    time: str | None = None,
    inputs: Sequence[str] | None = None,
    task: Task | None = None,
    positive: Label | None = None,
    split: Sequence[float] = DEFAULT_SPLIT,
    seed: int | None = 0,
    group: str | None = None,
    **reading: Any,
) -> SequenceDataset:
    """Makes a dataset from recordings of unequal length, to predict one label or number for each.

    The table has a row for each step, and the rows that share an `id` are one recording. A recording lies whole in one
    part. A gap takes the last earlier value of its own recording.

    Args:
        source: A DataFrame, or the path of a file that `nk.data.read_table` reads.
        id: The column that says which recording a row belongs to.
        target: The column to predict, or several columns of numbers. A recording has one value of it, which may stand
            in any or all of its rows.
        time: The column that puts a recording's steps in order. By default they keep the order of the rows.
        inputs: The columns that the network sees at each step. By default they are all the other usable ones.
        task: `"classes"` or `"numbers"`. By default it follows the target, as in `nk.data.table`.
        positive: With two classes, the one that precision, recall and F1 are of, such as `"cancer"`.
        split: The shares of the recordings for training, validation and test.
        seed: Decides which recordings go to which part. `None` draws a seed and reports it.
        group: A column, such as a patient's id. Recordings with the same value in it stay in one part.
        **reading: The options below, which say how to read the file. What you leave out is guessed.

    Returns:
        A `Dataset`, with `frame` and `columns` as from `nk.data.table`. Each part's `x` is (recordings, steps,
        features), padded at the end, and its `lengths` keep the padding out of every result.

    Example:
        >>> steps = [{"walk": i, "height": t * t, "way": "ab"[i % 2]} for i in range(20) for t in range(2 + i % 3)]
        >>> data = nk.data.sequences(steps, id="walk", target="way")
        >>> data.train.x.shape, sorted(set(data.train.lengths.tolist()))
        ((14, 4, 1), [2, 3, 4])
    """
    options, report = Reading.given_to(sequences, reading), Report()
    check_task(task)
    splitter = Splitter(split, seed, report)
    opened = OpenTable.of(source, options, [target] if isinstance(target, str) and task != "numbers" else [])
    report.include(opened.report)
    frame = opened.frame
    names, id = find_columns(target, frame, "target"), find_columns([id], frame, "id")[0]
    chosen = None if inputs is None else find_columns(inputs, frame, "inputs")
    groups = [] if group is None else find_columns([group], frame, "group")
    clock = ROW_ORDER
    if time is not None:
        time = find_columns([time], frame, "time")[0]
        clock = Clock.fit(time, kind_of(time, frame[time], options.kinds or {}), frame[time], regular=False)
    else:
        report.note("Each recording's steps are in the order of its rows. Choose a column to sort them by with time=.")
    if both := [name for name in names if name in [id, time, *(chosen or [])]]:
        raise OptionError(f"The target {quoted(both)} cannot also be the id, the time or an input. Choose another.")

    recordings = Recordings.of(frame, id, clock, report).labelled(names, report)
    answers = recordings.answers(names)
    task = choose_task(answers, names, task, options, report)
    ids = group_ids(Labels.of(recordings.answers(groups)[groups[0]]).codes) if groups else None
    drawn = splitter.divide(
        len(answers),
        classes=Labels.of(answers[names[0]]).codes if task == "classes" else None,
        groups=ids,
    )
    training, targets = recordings.take(drawn[0]).frame, fit_targets(answers.iloc[drawn[0]], names, task, report)
    aside = dict.fromkeys(groups, "it holds the groups") | {id: "it names the recordings"}
    aside |= {clock.name: "it holds the times"}
    columns = assign_roles(frame, training, names, chosen, aside, options, opened.precedent)
    report_left_out([each for each in columns if each.name not in aside], chosen is None, report)
    fitted = fit_inputs(training, [each for each in columns if each.role == "input"], report)
    table = TablePreprocessing([fitted[name] for name in chosen or fitted], targets, options, opened.precedent)
    preprocessing = SequencePreprocessing(table, id, clock).with_positive(positive)

    titles = ("Training", "Validation", "Test")
    for i, name in enumerate(titles if task == "classes" else ()):
        drawn[i] = drawn[i][targets.known(Labels.of(answers[names[0]].iloc[drawn[i]]), name, report)]

    def part(rows: Any, name: str) -> Part:
        made = preprocessing.part(recordings.take(rows), own := Report())
        report.include(own, f"{name} part: ")
        return made

    train, validation, test = map(part, drawn, titles)
    by_part = None if ids is None else groups_by_part(ids[rows] for rows in drawn)
    lengths = recordings.lengths
    report.note(
        f"The recordings have {lengths.min():,} to {lengths.max():,} steps, {np.mean(lengths):,.0f} on average."
    )
    report.warn()
    return SequenceDataset(
        opened.name,
        train,
        validation,
        test,
        preprocessing,
        report.lines,
        frame,
        columns,
        doubts=report.doubts,
        groups=by_part,
    )
