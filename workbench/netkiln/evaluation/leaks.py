"""Two ways in which a score can be too good: rows that were learned by heart, and an input that holds the answer."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netkiln.data.dataset import Dataset, Part
from netkiln.data.encoding.inputs import numbers_in
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.data.time_series.series_preprocessing import SeriesPreprocessing
from netkiln.evaluation.features import columns_of, targets_of
from netkiln.evaluation.held_out import some_rows
from netkiln.evaluation.seen_rows import hashes_of

_SAMPLE, _MOST_CELLS, _MOST_COLUMNS = 20_000, 5_000_000, 64
_UNEXPLAINED, _FEWEST_CHANGES, _FEWEST_ROWS, _MOST_TARGETS = 0.02, 8, 15, 5


def times_in(seen: NDArray[np.uint64], asked: NDArray[np.uint64]) -> NDArray[np.intp]:
    seen = np.sort(seen)
    return np.searchsorted(seen, asked, "right") - np.searchsorted(seen, asked)


def repeats_by_chance(data: Dataset, part: Part, earlier: int) -> float:
    """The share of rows that would equal one of so many `earlier` ones if the columns were unrelated.

    With a few columns of a few values each, different people give equal rows.
    """
    known, width = data.preprocessing, math.prod(data.train.x.shape[1:])
    is_table = isinstance(known, TablePreprocessing)
    if not is_table and (width > _MOST_COLUMNS or part.lengths is not None):
        return 0
    columns = known.features if isinstance(known, TablePreprocessing) else [slice(i, i + 1) for i in range(width)]

    def cells(rows: Part) -> list[NDArray[np.uint64]]:
        chosen = some_rows(len(rows), min(_SAMPLE, max(_MOST_CELLS // width, 100)))
        x = np.asarray(rows.x[chosen]).reshape(len(chosen), width)
        return [*(hashes_of(x[:, each]) for each in columns), hashes_of(np.asarray(rows.y[chosen]))]

    expected: Any = float(earlier)
    for seen, asked in zip(cells(data.train), cells(part), strict=True):
        # The repeat itself is no sign that its values are common.
        expected = expected * (times_in(seen, asked) - 1).clip(0) / len(seen)
    return float(np.mean(-np.expm1(-expected)))


class Giveaway(NamedTuple):
    column: str
    target: str


def giveaways(data: Dataset, hashes: NDArray[np.uint64]) -> list[Giveaway] | None:
    """Inputs by which the training rows can be sorted so that neighbours nearly always have the same target.

    It is None for data that has no columns. `hashes` are of the training rows.
    """
    known, part = data.preprocessing, data.train
    if not known.input_names:
        return None
    random, distinct = np.random.default_rng(0), np.sort(np.unique(hashes, return_index=True)[1])
    size = len(known.columns) if isinstance(known, TablePreprocessing) else math.prod(part.x.shape[1:])
    rows = distinct[some_rows(len(distinct), min(_SAMPLE, max(_MOST_CELLS // size, 200)))]
    y, order, found = targets_of(data, part, rows), random.permutation(len(rows)), []
    groups = data.groups["train"][rows] if data.groups else rows
    targets = {known.target_names[0]: y} if y.ndim == 1 else dict(zip(known.target_names, y.T, strict=True))
    columns = dict(_columns(data, rows))
    for name, target in [*targets.items()][:_MOST_TARGETS]:
        usable = order[~np.isnan(target[order])]
        values = target[usable] if y.ndim == 1 else _ranks(target[usable])

        def unexplained(column: NDArray[Any], usable: Any = usable, values: Any = values) -> float:
            by_column = np.argsort(column[usable], kind="stable")
            return _unexplained(column[usable][by_column], values[by_column], groups[usable][by_column], y.ndim == 1)

        most = _UNEXPLAINED
        if isinstance(known, SeriesPreprocessing) and known.horizon:  # a smooth series follows from its own past
            latest = data.baseline("train")[rows, known.target_names.index(name)]
            most = min(most, unexplained(latest) / 10)
        found += [Giveaway(column, name) for column, each in columns.items() if unexplained(each) < most]
    return found


def _columns(data: Dataset, rows: NDArray[np.intp]) -> Iterator[tuple[str, NDArray[Any]]]:
    """Categories as whole numbers. Of a window it is the last step, and of a recording the mean."""
    known, part = data.preprocessing, data.train
    if isinstance(known, TablePreprocessing):
        frame = columns_of(known, part, rows)
        for each in known.inputs:
            column = frame[each.name]
            yield each.name, numbers_in(column) if each.kind in ("number", "date") else column.factorize()[0]
        return
    x = np.asarray(part.x[rows])
    if x.ndim > 2:
        x = x[:, -1] if part.lengths is None else x.sum(1, dtype=float) / part.lengths[rows, None]
    yield from zip(known.input_names, x.T, strict=False)


def _ranks(values: NDArray[Any]) -> NDArray[Any]:
    """So that one far value does not decide."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[level]


def _unexplained(column: NDArray[Any], targets: NDArray[Any], groups: NDArray[Any], are_classes: bool) -> float:
    """How much neighbours differ, as a share of what they would in a random order."""
    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    # The order of two categories means nothing, and rows of one group may share their target for the group's sake.
    are_categories = (column.dtype.kind == "i") | (np.minimum(counts[level[1:]], counts[level[:-1]]) > 2)
    is_border = (np.diff(level) != 0) & are_categories
    steps = np.diff(targets)[~is_border & (np.diff(groups) != 0)]
    if len(steps) < max(_FEWEST_ROWS, len(targets) / 2):
        return 1
    if not are_classes:
        return float(np.mean(np.square(steps)) / (2 * spread)) if (spread := targets.var()) else 1
    shares = np.bincount(targets) / len(targets)
    borders = max(np.count_nonzero(shares) - 1 - is_border.sum(), 0)  # which even a perfect order has
    by_chance = len(steps) * (1 - shares @ shares) - borders
    return float((np.count_nonzero(steps) - borders) / by_chance) if by_chance >= _FEWEST_CHANGES else 1
