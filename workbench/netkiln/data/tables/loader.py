"""`table`: a file or a DataFrame made ready for training, in memory or on disk."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from netkiln.arguments import advising
from netkiln.data.dataset import Task
from netkiln.data.encoding.labels import Label
from netkiln.data.encoding.targets import check_task
from netkiln.data.reading.options import Reading
from netkiln.data.report import Report
from netkiln.data.splits import DEFAULT_SPLIT, Splitter
from netkiln.data.tables.dataset import OpenTable, TableDataset
from netkiln.data.tables.large import large_table
from netkiln.data.tables.pieces import is_too_large
from netkiln.options import Option, documenting


@advising
@documenting(Reading)
def table(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    target: str | Sequence[str],
    inputs: Sequence[str] | None = None,
    task: Task | None = None,
    positive: Label | None = None,
    split: Sequence[float] = DEFAULT_SPLIT,
    seed: int | None = 0,
    test: str | os.PathLike[str] | pd.DataFrame | None = None,
    group: str | None = None,
    on_disk: bool | None = None,
    **reading: Any,
) -> TableDataset:
    """Makes a dataset from a table, to predict one of its columns from the others.

    Numbers are standardised, categories and dates are encoded, and gaps are filled, all from the training part alone.
    Rows without a target are left out. Print the result to see what was guessed, skipped or filled.

    Args:
        source: A pandas or polars DataFrame, or the path of a file that `nk.data.read_table` reads.
        target: The column to predict, or a list of several columns of numbers.
        inputs: The columns to predict it from. By default they are all the others, except identifiers, row numbers,
            constant and empty columns, the `group` column, and free text if any other column is left.
        task: `"classes"` or `"numbers"`. By default, text, booleans and two whole values are classes. So are up to ten
            codes counted from 0 or 1, and whole numbers in a column named like `class` or `label`, unless the column
            is named like `rating`, `score`, `quality` or `count`. Any other numbers are numbers.
        positive: With two classes, the one that precision, recall and F1 are of, such as `"cancer"`.
        split: The shares of the rows for training, validation and test, which add up to 1. Each class is divided in
            these shares, and training gets every class.
        seed: Decides which rows go to which part. `None` draws a seed and reports it.
        test: A separate table for the test part. The test's share of `split` then goes to the other two parts.
        group: A column, such as a patient's id. Rows with the same value in it stay in one part. With `group` or
            `test`, rows of a class that training lacks are left out with a warning.
        on_disk: Whether to read a CSV or Parquet file in pieces, and keep its encoded rows on disk. By default that is
            done if the file is too large to read whole. A large gzipped file needs `True`.
        **reading: The options below, which say how to read the file. What you leave out is guessed.

    Returns:
        A `Dataset`. It also has `frame`, the whole table as it was read, and `columns`, a list with each column's
        `name`, `role`, `kind`, `gaps` and the `reason` why it was left out.

    Example:
        >>> rows = nk.data.sample("penguins").frame
        >>> data = nk.data.table(rows, target="species", inputs=["island", "body_mass_g"])
        >>> data.task, data.preprocessing.input_names
        ('classes', ['island=Biscoe', 'island=Dream', 'island=Torgersen', 'body_mass_g'])
    """
    options = Reading.given_to(table, reading)
    check_task(task)
    Splitter(split, seed, Report())  # a slip should not wait for a large file to be read
    labels = [target] if isinstance(target, str) and task != "numbers" else []
    choices: dict[str, Any] = {"target": target, "inputs": inputs, "task": task, "test": test, "group": group}
    if is_too_large(source) if on_disk is None else Option("on_disk", "flag").check(on_disk, "table"):
        return large_table(source, options, labels, split=split, seed=seed, **choices).with_positive(positive)
    return OpenTable.of(source, options, labels).prepare(split=split, seed=seed, **choices).with_positive(positive)
