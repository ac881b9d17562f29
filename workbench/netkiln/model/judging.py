"""The methods of `Model` that say how good it is."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from netkiln.data import Dataset, Preprocessing
from netkiln.errors import DataError, OptionError, warn
from netkiln.evaluation import conformal, held_out, seen_rows, thresholds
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
    """Scores the model on some data, without training it.

    Args:
        x: A dataset from `nk.data`, or rows as for `fit`.
        y: The targets of those rows. Leave it out for a dataset.
        part: The part of a dataset to score: `"train"`, `"validation"` or `"test"`. By default it is the test part.
        loss: The loss to score by. By default it is the model's.
        metrics: A list of names, such as `["accuracy", "f1"]`. By default they are the model's.
        sample_weight: A factor for the loss of each row, as for `fit`.
        batch_size: How many rows to compute at a time. By default netkiln chooses.
        loss_weights: A factor for the loss of each output, as for `fit`.

    Returns:
        A dict of the loss and the metrics. For a dataset it also has a baseline's scores, such as
        `"baseline_accuracy"`. The baseline always answers with the training part's commonest class or its mean, or in a
        forecast with the last value. When the dict is printed, it also says which class precision, recall and F1 are
        of.

    Example:
        >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="ones")], input_shape=(1,))  # it predicts x
        >>> model.evaluate([[1.0], [2.0]], [1.0, 5.0], metrics=["mae"])
        {'loss': 4.5, 'mae': 1.5}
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
) -> tuple[dict[str, Any], Iterator[str]]:
    """The scores, and the doubts about them. Those may take a pass over the data, so they wait until they are read."""
    if PART.check(part, "evaluate") and not isinstance(x, Dataset):
        raise OptionError("Only data from nk.data has parts. Leave the option part out.")
    asked = self._settings.asking(loss=loss, metrics=metrics, loss_weights=loss_weights)
    feed, preprocessing, data = self._feed(x, y, sample_weight, asked, part or "test")
    scores = passes.Pass.scoring(self._state, feed, BATCH_SIZE.check(batch_size, "evaluate")).complete()
    objectives, deciding = feed.aim.objectives, self._deciding()
    scores |= thresholds.scores_at_threshold(self._state, feed, deciding) if deciding and objectives else {}
    scores |= baseline_scores(data, part or "test") if data and objectives else {}
    scope = goals.scope_of_all(feed.network, objectives)

    def doubts() -> Iterator[str]:
        yield from class_doubts(feed.examples, objectives, preprocessing)
        if self._kept.has_learned(feed.examples):
            yield held_out.LEARNED
        if part in (None, "test") and seen_rows.is_split_anew(self._kept.sampled, data):
            yield seen_rows.SPLIT_ANEW

    return with_scope(scores, scope), doubts()


def report(self: "Model", data: Dataset, *, part: str = "test") -> "ModelReport":
    """Says how good the model is, how sure each score is, and where the model goes wrong.

    The report has scores with 95% intervals beside a constant guess and a linear model, curves, the worst mistakes, and
    warnings of leaks. For numbers, it also measures the errors on the validation part that `predict` needs for
    `intervals`. It refuses masks, autoencoders, several inputs or outputs, and a training step of your own; `evaluate`
    scores those.

    Args:
        data: A dataset from `nk.data`. The baselines are fitted on it, without the test part.
        part: The rows to judge by: `"test"`, `"validation"` or `"train"`. Use the validation part while you are still
            changing the network, so that the test part stays a fair judge.

    Returns:
        A `ModelReport`, which prints, draws its charts in a notebook, and saves as a web page.

    Example:
        >>> data = nk.data.arrays(np.arange(100.0)[:, None], ["low"] * 50 + ["high"] * 50)
        >>> model = nk.Sequential([nk.Dense(2, activation="softmax")], seed=0)
        >>> history = model.fit(data, optimizer=nk.Adam(0.3), epochs=10, progress=False)
        >>> accuracy = model.report(data).scores.loc["accuracy"]
        >>> print(accuracy["low"] > accuracy["constant"])  # its whole interval lies above the constant guess
        True
    """
    from netkiln.evaluation.report import ModelReport

    report = ModelReport(findings_of(self, data, part))
    for doubt in report.warnings:
        warn(doubt)
    return report


def backtest(
    self: "Model", data: Dataset, *, origins: int = 5, intervals: Sequence[float] | float | None = 0.8
) -> "Backtest":
    """Forecasts from several times in the past, and scores those forecasts beside three simple baselines.

    The baselines are the last value, the last season and exponential smoothing. Only test rows that the model has not
    seen are scored. If there are none, the newest rows are held out and a copy of the model is trained on the others.
    That takes as long as the model's own training did, or twice that if it has also learned from its validation rows.

    Args:
        data: A dataset from `nk.data.series`.
        origins: How many times to forecast from in each series. They lie at the end of the test part, up to a horizon
            apart.
        intervals: The level, or a list of the levels, of the intervals whose coverage is measured. None leaves them
            out.

    Returns:
        A `Backtest`, which prints, draws in a notebook, and has `scores`, `by_step` and `by_series` as DataFrames.

    Example:
        >>> data = nk.data.sample("sunspots")
        >>> model = nk.Sequential([nk.Flatten(), nk.Dense(1)], seed=0)
        >>> history = model.fit(data, progress=False)
        >>> list(model.backtest(data, origins=3).scores.index)
        ['model', 'last_value', 'last_season', 'smoothing']
    """
    from netkiln.model import backtesting

    result = backtesting.backtest(self, data, origins, conformal.checked_levels(intervals, "backtest"))
    for doubt in result.warnings:
        warn(doubt)
    return result


def hints(self: "Model", x: Any, y: Any = None) -> list[str]:
    """Says in plain words what seems to have gone wrong in training, and what to try.

    It looks for divergence, overfitting, dead units, a vanishing gradient, and a model that does no better than the
    baseline. It never looks at the test part.

    Args:
        x: The dataset that the model was fitted on, or an array of rows.
        y: The targets of an array. Every check then uses those rows.

    Returns:
        A list with a text for each fault. It is empty if none is found, or if the model has not been trained.

    Example:
        >>> x = np.linspace(-1, 1, 64)[:, None]
        >>> model = nk.Sequential([nk.Dense(1)], seed=0)
        >>> history = model.fit(x, x + 5, optimizer=nk.SGD(1e-6), progress=False)  # far too low a rate
        >>> print(model.hints(x, x + 5)[0])
        The network does no better than ...
    """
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
            "For a report on new rows, load the training data again with them as test=. For arrays, use "
            "nk.data.arrays(x, y) both to fit and to report."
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
