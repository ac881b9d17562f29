"""The methods of `Model` that say how good it is."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from netkiln.data import Dataset, Preprocessing
from netkiln.errors import DataError, OptionError, warn
from netkiln.evaluation import conformal, held_out, thresholds
from netkiln.evaluation.baselines import baseline_scores
from netkiln.training import goals, passes
from netkiln.training.examples import class_doubts, examples_to_score
from netkiln.training.feed import Feed
from netkiln.training.fit_options import GivenLoss, GivenMetrics, GivenWeights
from netkiln.training.hit_rates import with_scope
from netkiln.training.metrics import own_function
from netkiln.training.settings import BATCH_SIZE, PART, Settings

if TYPE_CHECKING:
    from netkiln.evaluation.backtest import Backtest
    from netkiln.evaluation.findings import Findings
    from netkiln.evaluation.report import ModelReport
    from netkiln.model.model import Model


def evaluate(
    self: "Model",
    x: Any,
    y: Any = None,
    *,
    part: str | None = None,
    loss: GivenLoss = None,
    metrics: GivenMetrics = None,
    sample_weight: Any = None,
    batch_size: int | None = None,
    loss_weights: GivenWeights = None,
) -> dict[str, Any]:
    """The loss and the metrics.

    Data from `nk.data` is scored beside the naive baseline, on its test part unless `part` names another.
    The result is a dict. When it is printed, it also says which class precision, recall and F1 are of.
    """
    scores, doubts = self._evaluate(x, y, part, loss, metrics, sample_weight, batch_size, loss_weights)
    for doubt in doubts:
        warn(doubt)
    return scores


def _evaluate(
    self: "Model",
    x: Any,
    y: Any = None,
    part: Any = None,
    loss: GivenLoss = None,
    metrics: Any = None,
    sample_weight: Any = None,
    batch_size: Any = None,
    loss_weights: Any = None,
) -> tuple[dict[str, Any], list[str]]:
    """The scores, and the doubts about them."""
    if PART.check(part, "evaluate") and not isinstance(x, Dataset):
        raise OptionError("Only data from nk.data has parts. Leave the option part out.")
    asked = self._settings.asking(loss=loss, metrics=metrics, loss_weights=loss_weights)
    feed, preprocessing, data = self._feed(x, y, sample_weight, asked, part or "test")
    scores = passes.Pass.scoring(self._state, feed, BATCH_SIZE.check(batch_size, "evaluate")).complete()
    objectives, deciding = feed.aim.objectives, self._deciding()
    scores |= thresholds.scores_at_threshold(self._state, feed, deciding) if deciding and objectives else {}
    scores |= baseline_scores(data, part or "test") if data and objectives else {}
    scope = goals.scope_of_all(feed.network, objectives)
    learned = [held_out.LEARNED] * self._kept.has_learned(feed.examples)
    return with_scope(scores, scope), class_doubts(feed.examples, objectives, preprocessing) + learned


def report(self: "Model", data: Dataset, *, part: str = "test") -> "ModelReport":
    """How good the model is: scores with intervals beside two baselines, curves, the worst mistakes and leaks.

    For numbers, it also measures the errors on the validation part that `predict(intervals=...)` needs.

    Args:
        data: From `nk.data`. The baselines are fitted on it, without the test part.
        part: The rows to judge by: "test", "validation" or "train".

    Returns:
        A report that prints, shows in a notebook, has `scores` as a DataFrame, and has `save("report.html")`.

    Example:
        report = model.report(data)
    """
    from netkiln.evaluation.report import ModelReport

    report = ModelReport(findings_of(self, data, part))
    for doubt in report.warnings:
        warn(doubt)
    return report


def backtest(
    self: "Model", data: Dataset, *, origins: int = 5, intervals: Sequence[float] | float | None = 0.8
) -> "Backtest":
    """Forecasts from several past times, and scores that beside the last value, the last season and smoothing.

    It scores only test rows that the model has not seen. If there are none, it holds the newest rows out and
    trains a copy of the model on the others, which takes as long as training did, or twice that.

    Args:
        data: From `nk.data.series`.
        origins: How many times to forecast from, in each series.
        intervals: The levels whose coverage is measured, or None.

    Returns:
        A result that prints, shows in a notebook, and has `scores`, `by_step` and `by_series` as DataFrames.

    Example:
        print(model.backtest(data, origins=5))
    """
    from netkiln.model import backtesting

    result = backtesting.backtest(self, data, origins, conformal.checked_levels(intervals, "backtest"))
    for doubt in result.warnings:
        warn(doubt)
    return result


def hints(self: "Model", x: Any, y: Any = None) -> list[str]:
    """What seems to have gone wrong in training on this data, in plain words. It never looks at the test part."""
    from netkiln.training.watching.hints import present_hints

    return present_hints(self, x, y)


def _feed(
    self: "Model", x: Any, y: Any, weights: Any, asked: Settings, part: str
) -> tuple[Feed, Preprocessing | None, Dataset | None]:
    """With the preprocessing of the rows, and the data as it is now encoded."""
    examples, preprocessing, data = examples_to_score(self._suited(x), y, weights, self._recipient(asked), part)
    if asked.metrics is None and preprocessing and preprocessing.task == "numbers":
        asked = dataclasses.replace(asked, metrics=("rmse", "mae", "r2"))
    state = self._state_for(examples.inputs.input_shape)
    feed = Feed(state, examples, goals.choose_objectives(state.network, examples.targets, asked, preprocessing))
    self._adopt(state)
    return feed, preprocessing, data


def findings_of(model: "Model", data: Any, part: str = "test", metrics: Sequence[str] = ()) -> "Findings":
    """It also measures the errors that the model's prediction intervals need, if it has none yet.

    Those of the model's metrics, and of `metrics`, that are the user's own are scored too.
    """
    from netkiln.evaluation.findings import Findings, check_judged

    part = PART.check(part, "report") or "test"
    if not isinstance(data, Dataset):
        raise DataError(
            f"report needs data from nk.data, to fit its baselines on, but got {type(data).__name__}. "
            "For arrays, use nk.data.arrays(x, y) both to fit and to report."
        )
    if model._settings.step:
        raise OptionError("A report is not for a model that is trained by a step of your own. Use evaluate.")
    check_judged(data.preprocessing)
    feed, _, encoded = model._feed(data, None, None, model._settings, part)
    assert encoded
    model._calibrate(encoded)
    own = {name.removeprefix("own:"): own_function(name) for name in (*feed.aim.objectives[0].metrics, *metrics)}
    functions = {name: each for name, each in own.items() if each}
    deciding = model._deciding() or encoded.preprocessing
    return Findings(model._state, encoded, part, model.loss, deciding, model._calibration, functions)
