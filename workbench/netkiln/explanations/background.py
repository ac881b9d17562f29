"""The rows that a prediction is compared with: real ones, or stand-ins from what a saved model knows of its data."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from netkiln.data.dataset import Preprocessing
from netkiln.data.encoding.inputs import Measured
from netkiln.data.numeric.dataset import ArrayPreprocessing
from netkiln.data.report import Report
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.data.texts.dataset import TextPreprocessing
from netkiln.data.time_series.series_preprocessing import SeriesPreprocessing
from netkiln.explanations.answers import Answers
from netkiln.explanations.players import spread_over, table_of
from netkiln.running.inputs import Inputs
from netkiln.running.padding import Padded

_CANDIDATES, _CANDIDATE_NUMBERS, _WORK = 4096, 2**24, 2**35
AVERAGE = "an average of {}"


class Background(NamedTuple):
    draw: Callable[[int, int], Inputs]  # at most so many rows, for explaining the answer in this place
    about: str
    against: str = AVERAGE  # what a sentence calls the prediction for these rows


def real_rows(answers: Answers, rows: Inputs, about: str) -> Background:
    """Those that are drawn lie evenly through the order of the predictions, so that few have the average of all."""

    @functools.cache  # pictures never ask
    def candidates() -> tuple[Inputs, NDArray[Any]]:
        most = min(_CANDIDATES, _CANDIDATE_NUMBERS // rows.row_numbers, answers.affordable(rows, _WORK))
        some = rows.taken(spread_over(len(rows), max(most, 32)))
        return some, answers(some)

    def draw(count: int, place: int) -> Inputs:
        some, predicted = candidates()
        order = np.argsort(predicted[:, place], kind="stable")
        return some if count >= len(some) else some.taken(order[(_middles(count) * len(some)).astype(int)])

    return Background(draw, about)


def stand_ins(preprocessing: Preprocessing | None, like: Inputs) -> Background:
    def constant(step: Any, about: str) -> Background:
        row = Inputs(tuple(Padded(np.full((1, *each.values.shape[1:]), step, float)) for each in like.parts))
        return Background(lambda *_: row, about)

    if isinstance(preprocessing, TablePreprocessing):
        about = "rows that are made up from each column's mean, spread and categories in training"
        are_texts = [each.kind == "text" for each in preprocessing.inputs]
        about = "an empty text" if all(are_texts) else about + ", with no text" * any(are_texts)
        against = "{} for an empty text" if all(are_texts) else AVERAGE + " for rows with no text" * any(are_texts)
        made = functools.cache(functools.partial(_table_rows, preprocessing))
        return Background(lambda count, _: Inputs((Padded(made(count)),)), about, against)
    if isinstance(preprocessing, TextPreprocessing):
        ids = preprocessing.ids(preprocessing.lead)

        def shuffled(count: int, _: int) -> Inputs:
            return Inputs((Padded(np.random.default_rng(0).permuted(np.tile(ids, (count, 1)), axis=1)),))

        return Background(shuffled, "characters of the training text in random order")
    if isinstance(preprocessing, SeriesPreprocessing):
        step, roles = _table_rows(preprocessing.table, 256).mean(0), preprocessing.roles
        for each, features in zip(preprocessing.table.inputs, preprocessing.table.features, strict=True):
            if preprocessing.id and isinstance(each, Measured) and each.name in preprocessing.own_past:
                step[features] = each.scaling.apply(each.fill[None])[0]  # its scaling does not hold its mean
        ahead = np.resize(step[roles["known"]], len(roles["ahead"]))
        step = np.array([*step, *ahead, *[0] * len(roles["calendar"]), *[1] * preprocessing.padded])
        return constant(step, f"each column's {'usual value' if preprocessing.id else 'training mean'} at every step")
    if table := table_of(preprocessing):
        return constant(_table_rows(table, 256).mean(0), "each column's training mean at every step")
    if isinstance(preprocessing, ArrayPreprocessing):
        return constant(preprocessing.scaling.apply(preprocessing.fill[None])[0], "the mean of the training rows")
    return constant(0, "the mean of the training rows" if preprocessing else "a row of zeros")


def _middles(count: int) -> NDArray[np.float64]:
    return (np.arange(count) + 0.5) / count


def _table_rows(table: TablePreprocessing, count: int) -> NDArray[Any]:
    """Each column runs evenly through its values, in an order of its own."""
    random = np.random.default_rng(0)
    return np.hstack([random.permutation(_features(each, count)) for each in table.inputs])


def _features(column: Any, count: int) -> NDArray[Any]:
    values: Any
    if column.kind == "category":
        places = np.searchsorted(np.cumsum(column.shares), _middles(count) * column.shares.sum())
        values = pd.Series([column.categories[i] if i < len(column.categories) else None for i in places], dtype=object)
    elif column.kind == "text":
        values = pd.Series([""] * count)
    else:
        known = zip(column.low, column.high, column.scaling.mean, column.scaling.scale, strict=True)
        values = np.column_stack([_numbers(*each, count) for each in known])
        if column.kind == "period" or 0 not in column.used:
            return column.scaling.apply(values)
        values = values[:, 0]  # a date's cycles follow from its time
    return column.encode(values, Report())[0]


def _numbers(low: float, high: float, mean: float, deviation: float, count: int) -> NDArray[np.float64]:
    """From the beta distribution with this range, mean and deviation, which suits skewed and 0-or-1 columns too.

    Each is the mean of an equal share of it, so together they have exactly its mean.
    """
    if not low < mean < high:
        return np.full(count, mean)
    centre = (mean - low) / (high - low)
    size = max(centre * (1 - centre) * ((high - low) / deviation) ** 2 - 1, 0)
    if size < 0.02:  # only the two ends occur
        return low + (high - low) * np.clip(np.arange(1, count + 1) - count * (1 - centre), 0, 1)
    a, b = centre * size, (1 - centre) * size
    edges = special.betaincinv(a, b, np.linspace(0, 1, count + 1))
    return low + (high - low) * np.clip(count * centre * np.diff(special.betainc(a + 1, b, edges)), 0, 1)
