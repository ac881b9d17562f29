"""A sample of the rows that a model has trained on, so that no later split can pass them off as test rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.data.dataset import Dataset, Part
from netkiln.data.numeric.stored import chunks
from netkiln.data.time_series.simple_forecasts import is_forecast

MOST_SAMPLED = 1024  # over all fits
_OF_A_FIT, _OF_LARGE_ROWS, _LARGE_ROW = 256, 64, 10_000
_FEWEST_FOUND = 3  # one or two equal rows may be chance
SPLIT_ANEW = (
    "The model has been trained on some of these test rows, so the scores flatter it. "
    "Load the data with the same split and seed as for training."
)


def hashes_of(values: NDArray[Any]) -> NDArray[np.uint64]:
    """Of each row. Zeros add nothing, so padding of any length is passed over."""
    bits = (values.reshape(len(values), math.prod(values.shape[1:])).astype(np.float32) + 0).view(np.uint32)
    mixers = np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64) | np.uint64(1)
    return (bits ^ (bits >> 15)) @ mixers


def row_hashes(part: Part, rows: NDArray[np.intp] | None = None) -> NDArray[np.uint64]:
    """(2, rows): of the inputs, and of those with the target."""
    if not len(part):
        return np.zeros((2, 0), np.uint64)
    arrays = (whole if rows is None else whole[rows] for whole in (part.x, part.y))
    x, y = (np.concatenate([hashes_of(np.asarray(each)) for each in chunks(whole)]) for whole in arrays)
    return np.stack([x, x * np.uint64(0x9E3779B97F4A7C15) + y])


def _keys(part: Part, rows: NDArray[np.intp] | None = None) -> list[int]:
    """Short enough for any reader of JSON to hold exactly."""
    return (row_hashes(part, rows)[1] >> np.uint64(11)).tolist()


def _sample(data: Dataset) -> list[int]:
    most = _OF_LARGE_ROWS if math.prod(data.train.x.shape[1:]) > _LARGE_ROW else _OF_A_FIT
    return _keys(data.train, np.linspace(0, len(data.train) - 1, min(most, len(data.train))).astype(np.intp))


def after_fit(sampled: tuple[int, ...], data: Dataset | None) -> tuple[int, ...]:
    """`data` is the dataset as the model encodes it. A forecast's rows are followed by their times instead."""
    if data is None or is_forecast(data):
        return sampled
    return tuple(dict.fromkeys([*_sample(data), *sampled]))[:MOST_SAMPLED]


def is_split_anew(sampled: tuple[int, ...], data: Dataset | None) -> bool:
    """Whether rows that it trained on are now test rows and nothing else, which copies of a row are not."""
    if not sampled or data is None or is_forecast(data):
        return False
    if set(sampled) == set(_sample(data)):  # the usual case, which so costs no pass over the data
        return False
    found = set(sampled).intersection(_keys(data.test))
    for part in (data.validation, data.train):
        if len(found) >= _FEWEST_FOUND:
            found = found.difference(_keys(part))
    return len(found) >= _FEWEST_FOUND
