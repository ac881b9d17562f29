"""What a model keeps beside its weights: its answers to rows that it had not learned from, and its threshold."""

import math
import zlib
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from netkiln.data.dataset import Dataset, Preprocessing
from netkiln.data.time_series.simple_forecasts import is_forecast
from netkiln.evaluation.forecast_intervals import Misses, misses_on
from netkiln.evaluation.seen_steps import Seen, first_unseen
from netkiln.inference.outputs import predict
from netkiln.inference.predictions import as_probabilities
from netkiln.running.state import State
from netkiln.training.examples import Examples, Recipient, part_examples, plan_of
from netkiln.training.feed import Feed

MOST_KEPT = 100_000  # numbers, so that a model's file stays small
_NUMBERS_AT_ONCE = 1 << 24
LEARNED = (
    "The model has learned from the validation rows, as nk.auto does in its last fit, so scores on them flatter it. "
    "Judge it on the test part."
)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Answers to validation rows. There are none of a kind of target that has neither a threshold nor intervals."""

    part: int  # the checksum of the rows
    values: NDArray[np.float32]  # (rows, 2) probabilities; or (rows, targets) scaled errors, NaN where y has a gap
    labels: NDArray[np.int32]  # the actual classes; empty for numbers
    misses: Misses | None = None  # of a forecast


@dataclass(frozen=True, eq=False)
class Calibration:
    """`threshold` and `held_out` hold only for the `weights` with this checksum. What was learned stays learned."""

    weights: int = 0
    threshold: float | None = None
    held_out: HeldOut | None = None
    learned: int | None = None  # the checksum of validation rows that the model has been trained on
    seen: Seen = field(default_factory=dict)  # of a forecast
    sampled: tuple[int, ...] = ()  # of other data, the hashes of some training rows

    def current(self, state: State, preprocessing: Preprocessing | None) -> Self:
        """What still holds."""
        is_empty = self.threshold is None and self.held_out is None
        holds = is_empty or self.weights == _checksum(state, preprocessing)
        return self if holds else replace(self, threshold=None, held_out=None)

    def having(self, state: State, preprocessing: Preprocessing | None, **new: Any) -> Self:
        """With something that holds for the present weights."""
        with state.locked():
            return replace(self.current(state, preprocessing), weights=_checksum(state, preprocessing), **new)

    @property
    def misses(self) -> Misses | None:
        return self.held_out.misses if self.held_out else None

    def has_learned(self, validation: Examples) -> bool:
        return self.learned is not None and self.learned == plan_of(None, validation)

    def warnings_of_fit(self, validation: Feed | None, epochs: int) -> list[str]:
        learned = [LEARNED] * bool(validation and self.has_learned(validation.examples))
        if not (self.threshold and epochs):
            return learned
        return [*learned, f"Training drops the threshold of {self.threshold:g}, which was chosen for other weights."]


def _checksum(state: State, preprocessing: Preprocessing | None) -> int:
    """It starts from the positive class, since a threshold is of that one."""
    checksum = preprocessing.scored if preprocessing else 1
    for each in state.weights():
        checksum = zlib.crc32(np.ascontiguousarray(each).data, checksum)
    return checksum


def has_threshold(preprocessing: Preprocessing) -> bool:
    return len(preprocessing.classes) == 2 and len(preprocessing.output_shape) == 1


def has_intervals(preprocessing: Preprocessing) -> bool:
    return preprocessing.task == "numbers" and preprocessing.to_config()["type"] != "autoencoding"


def some_rows(count: int, most: int) -> NDArray[np.intp]:
    """All, or a fixed draw, in rising order."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def answers(
    state: State, preprocessing: Preprocessing, loss: Any, examples: Examples, rows: NDArray[np.intp]
) -> NDArray[Any]:
    """Probabilities (rows, classes), or scaled numbers (rows, targets). Rows on disk are read a few at a time.

    Of a text with a target at every step, they are those of each window's last step.
    """
    step, found = max(_NUMBERS_AT_ONCE // (examples.inputs.row_numbers + math.prod(preprocessing.output_shape)), 1), []
    for start in range(0, len(rows), step):
        outputs: Any = predict(state, examples.inputs.taken(rows[start : start + step]), None)
        outputs, is_classes = outputs[:, -1] if outputs.ndim == 3 else outputs, preprocessing.task == "classes"
        found.append(as_probabilities(outputs, state.network.activation, loss) if is_classes else outputs)
    return np.concatenate(found)


def held_out_on(state: State, data: Dataset, loss: Any, seen: Seen) -> HeldOut:
    """`data` is encoded for the model."""
    known, part = data.preprocessing, data.validation
    examples = part_examples(data, "validation", Recipient(state.network))
    values, labels = np.zeros((0, known.outputs)), np.zeros(0)
    if has_threshold(known) or has_intervals(known):
        rows = some_rows(len(part), max(MOST_KEPT // known.outputs, 100))
        values, actual = answers(state, known, loss, examples, rows), np.asarray(part.y[rows])
        if known.task == "classes":
            labels = actual
        else:
            values = np.where(True if part.known is None else part.known[rows], actual - values, np.nan)
    most = max(MOST_KEPT // known.outputs, 100)
    misses = misses_on(state, data, first_unseen(seen, data, "validation"), most) if is_forecast(data) else None
    return HeldOut(plan_of(None, examples), values.astype(np.float32), labels.astype(np.int32), misses)
