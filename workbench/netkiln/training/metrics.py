"""Metrics. The device records a few numbers for each row, and the score is made from them in float64."""

import functools
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from netkiln.errors import OptionError
from netkiln.graph import Tensor
from netkiln.options import Registry
from netkiln.training import ranking

Values = NDArray[Any]
_MOST_IN_TRAINING = 1_000_000  # rows that a metric of the user's own is given


class Classes(Protocol):
    @property
    def classes(self) -> int: ...

    @property
    def positive(self) -> int: ...

    @property
    def horizon(self) -> int: ...

    def answers(self, actual: Values, outputs: Values) -> tuple[Values, Values]: ...


@dataclass(frozen=True)
class Metric:
    """`record(actual, predicted)` gives tensors with rows. `tally(task, *arrays)` sums those up for some rows, `merged`
    joins the tallies of two sets of rows, and `score(task, tally)` is the result.

    A metric of classes is given class indices. Any other is given numbers, in original units but for an offset.
    One that `takes_outputs` is given what `task.answers` needs. In training, `thinned` keeps a tally from growing.
    """

    of_classes: bool | None  # None if it suits both
    higher_is_better: bool
    record: Callable[[Tensor, Tensor], tuple[Tensor, ...]]
    tally: Callable[..., Values]
    score: Callable[[Classes, Values], Any]
    merged: Callable[[Values, Values], Values] = np.add
    takes_outputs: bool = False
    thinned: Callable[[Values], Values] = np.asarray

    def suits(self, classes: object) -> bool:
        return self.of_classes in (None, bool(classes))


def row_means(values: Tensor) -> Tensor:
    return values.mean(range(1, values.ndim))


def mean(values: Values) -> float:
    return float(values.sum(dtype=np.float64) / values.size)


def _sum(task: Classes | None, values: Values) -> Values:
    return np.array([values.sum(dtype=np.float64), values.size])


def _mean(task: Classes | None, tally: Values) -> float:
    return float(tally[0] / tally[1])


def _both(actual: Tensor, predicted: Tensor) -> tuple[Tensor, ...]:
    return actual, predicted


def _confusion(task: Classes, actual: Values, predicted: Values) -> Values:
    """Rows are the actual classes, and columns the predicted."""
    classes = task.classes
    pairs = actual.astype(np.int64).ravel() * classes + predicted.ravel()
    return np.bincount(pairs, minlength=classes * classes).reshape(classes, classes)


def _hits(task: Classes, actual: Values, predicted: Values) -> Values:
    counted = (actual[actual == predicted], actual, predicted)
    return np.stack([np.bincount(each.ravel(), minlength=task.classes) for each in counted])


def _hit_rate(of_actual: float, of_predicted: float) -> Metric:
    """Hits over a blend of the actual and the predicted count: of the positive class of two, else averaged."""

    def score(task: Classes, tally: Values) -> float:
        hits, present, claimed = tally
        counts = of_actual * present + of_predicted * claimed
        rates = np.divide(hits, counts, out=np.zeros(task.classes), where=counts > 0)
        return float(rates[task.positive] if task.classes == 2 else rates[present + claimed > 0].mean())

    return Metric(True, True, _both, _hits, score)


def _moments(task: Classes, actual: Values, errors: Values) -> Values:
    """For each target, over all of its steps ahead: the count, the mean, the variance, and the mean squared error."""
    targets = actual.shape[-1] // task.horizon if actual.ndim > 1 else 1
    actual, errors = (each.reshape(-1, targets).astype(float) for each in (actual, errors))
    count = np.full(actual.shape[1], len(actual))
    return np.stack([count, actual.mean(axis=0), actual.var(axis=0), np.square(errors).mean(axis=0)])


def _merged_moments(a: Values, b: Values) -> Values:
    share = b[0] / (a[0] + b[0])
    merged = a + share * (b - a)
    merged[0] = a[0] + b[0]
    merged[2] += share * (1 - share) * np.square(b[1] - a[1])
    return merged


def _r2(task: Classes, moments: Values) -> float:
    """The mean over the targets. A constant target scores 1 if it is met exactly, and otherwise 0."""
    spread, missed = moments[2:]
    return float(np.mean(1 - np.divide(missed, spread, out=(missed > 0) * 1.0, where=spread > 0)))


def _ranks(task: Classes, actual: Values, outputs: Values) -> Values:
    return ranking.tally(*task.answers(actual, outputs), task.positive)


def _side_by_side(task: Classes, actual: Values, outputs: Values) -> Values:
    return np.column_stack(task.answers(actual, outputs)).astype(float)


def _stacked(*tallies: Values) -> Values:
    return np.concatenate(tallies)


def _latest(tally: Values) -> Values:
    return tally[-_MOST_IN_TRAINING:]


def _own_score(function: Callable[[Values, Values], Any], task: Classes, tally: Values) -> float:
    if task.classes:
        return own_value(function, tally[:, 0].astype(int), tally[:, 1:])
    return own_value(function, *np.split(tally, 2, axis=1))


def own_value(function: Callable[[Values, Values], Any], actual: Values, predicted: Values) -> float:
    """It gets copies, which it may change; and a single target as vectors."""
    value = function(*(np.array(each[:, 0] if each.shape[1:] == (1,) else each) for each in (actual, predicted)))
    if not isinstance(number := value[()] if isinstance(value, np.ndarray) else value, numbers.Real | np.bool_):
        got = f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else f"{value!r:.80}"
        raise OptionError(f"The metric {function.__name__} must return one number for all the rows, but gives {got}.")
    return float(number)


def own_metric(function: Callable[[Values, Values], Any], higher_is_better: bool) -> Metric:
    score = functools.partial(_own_score, function)
    return Metric(None, higher_is_better, _both, _side_by_side, score, _stacked, True, _latest)


def own_function(name: str) -> Callable[[Values, Values], Any] | None:
    score = METRICS[name].score
    return score.args[0] if isinstance(score, functools.partial) else None


MEAN = Metric(False, False, _both, _sum, _mean)  # of one record, such as a loss
METRICS: Registry[Metric] = Registry(
    "metric",
    {
        "accuracy": ["acc", "binary_accuracy", "categorical_accuracy", "sparse_categorical_accuracy"],
        "f1": ["f1_score"],
        "auc": ["roc_auc", "roc_auc_score", "auroc"],
        "mae": ["mean_absolute_error"],
        "rmse": ["mse", "mean_squared_error", "root_mean_squared_error"],
        "r2": ["r2_score"],
    },
)


def label_of(name: str) -> str:
    """A metric's name as a person reads it."""
    short = {"auc": "AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
    return short.get(name) or name.replace("_", " ").capitalize()


def metric_of(score: str) -> str:
    """What a score such as val_sold_accuracy measures: a metric's name, or "loss"."""
    return max((name for name in METRICS if f"_{score}".endswith(f"_{name}")), key=len, default="loss")


def _add(name: str, about: str, metric: Metric) -> None:
    vars(metric)["__doc__"] = about  # as a loss or an activation has its docstring
    METRICS.add(metric, name)


_WHOSE = "for the positive one of two classes, or else averaged over the classes that occur or are predicted."
_add(
    "accuracy",
    "The share of the rows whose class is right, or of the outputs where a row has several labels.",
    Metric(True, True, _both, lambda _, actual, predicted: _sum(None, actual == predicted), _mean),
)
_add("precision", f"The rows rightly given a class / all rows given it, {_WHOSE}", _hit_rate(0, 1))
_add("recall", f"The rows rightly given a class / all rows that have it, {_WHOSE}", _hit_rate(1, 0))
_add("f1", f"2 × precision × recall / (precision + recall), {_WHOSE}", _hit_rate(0.5, 0.5))
_add(
    "auc",
    "The chance that a row of a class gets a higher probability of it than another row does, where 0.5 is guessing; "
    "averaged over the classes that occur, and NaN if only one does.",
    Metric(True, True, _both, _ranks, lambda _, x: ranking.auc(x), ranking.merged, True, ranking.thinned),
)
_add(
    "confusion_matrix",
    "A table of counts, with a row for each actual class and a column for each predicted one.",
    Metric(True, True, _both, _confusion, lambda _, counts: counts),
)
_add(
    "mae",
    "The mean of |prediction − target|, in the targets' original units.",
    Metric(False, False, lambda a, p: (row_means(abs(p - a)),), _sum, _mean),
)
_add(
    "rmse",
    "The root of the mean of (prediction − target)², in the targets' original units.",
    Metric(False, False, lambda a, p: (row_means((p - a) ** 2),), _sum, lambda _, x: math.sqrt(_mean(None, x))),
)
_add(
    "r2",
    "1 − mean squared error / the target's variance, averaged over the targets, with a forecast's steps ahead taken "
    "together.",
    Metric(False, True, lambda a, p: (a, p - a), _moments, _r2, _merged_moments),
)
