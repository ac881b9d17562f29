"""The methods of `Model` that answer for new rows, or make some."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from netkiln.data import Preprocessing
from netkiln.data.time_series.series_preprocessing import SeriesPreprocessing
from netkiln.evaluation import conformal, forecast_intervals
from netkiln.inference import forecasting, generation, predictions
from netkiln.inference.quantiles import quantiles_for
from netkiln.model import sampling
from netkiln.training.settings import BATCH_SIZE

if TYPE_CHECKING:
    from netkiln.model.model import Model


def predict(
    self: "Model",
    x: Any,
    *,
    probabilities: bool = False,
    keep: Sequence[str] | str | None = (),
    batch_size: int | None = None,
    intervals: Sequence[float] | float | None = None,
) -> Any:
    """Gives one prediction for each row, in order.

    A model that was fitted on a dataset from `nk.data` takes raw rows, matches a table's columns by name, and answers
    in the original units. Do not give it the encoded `data.test.x`, which it would scale a second time. A model that
    was fitted on plain arrays takes columns by position.

    Args:
        x: An array, a DataFrame, the path of a file, or a part of a dataset such as `data.test`. One row of a table
            may be a dict, or `frame.iloc[0]`. Several inputs are given as a dict by name, or as a list.
        probabilities: Whether to add a column `probability_LABEL` for each class. It is for a model that was fitted on
            a dataset.
        keep: The names of columns of `x` to copy into the result, such as an id.
        batch_size: How many rows to compute at a time. By default netkiln chooses.
        intervals: For numbers, `[0.9]` adds columns such as `price_low_90` and `price_high_90`, between which 90% of
            the actual values should lie. They need the errors on the validation rows, which `model.report` and
            `nk.auto` measure.

    Returns:
        For a model that was fitted on a dataset, a DataFrame of labels or numbers; but for a bare array, an array of
        each class's probability, or of numbers. For a model that was fitted on plain arrays, the last layer's outputs
        as an array, or as a DataFrame if you give a file or `keep`. Several outputs come as a dict.

    Example:
        >>> data = nk.data.sample("penguins")
        >>> model = nk.Sequential([nk.Dense(3, activation="softmax")], seed=0)
        >>> history = model.fit(data, progress=False)
        >>> list(model.predict(data.test, probabilities=True).columns)
        ['species', 'probability_Adelie', 'probability_Chinstrap', 'probability_Gentoo']
    """
    keep = [keep] if isinstance(keep, str) else [] if keep is None else list(keep)
    x, batch = predictions.rows_of(x, self._preprocessing), BATCH_SIZE.check(batch_size, "predict")
    levels, known = conformal.checked_levels(intervals), self._preprocessing
    if levels and isinstance(known, SeriesPreprocessing) and known.horizon:
        x, misses = known.read(x), self._calibration.misses
        margins = forecast_intervals.margins_by_row(self._ready(x), known, x, levels, misses)
        deciding: Preprocessing | None = known.deciding(None, margins)
    else:
        deciding = self._deciding(levels)
    return predictions.predictions(self._ready(x), deciding, self.loss, x, batch, probabilities, keep)


def forecast(
    self: "Model",
    x: Any,
    *,
    steps: int | None = None,
    future: Any = None,
    intervals: Sequence[float] | float | None = None,
) -> Any:
    """Forecasts the steps after the end of each series, for a model that was fitted on `nk.data.series`.

    Args:
        x: The series so far: a file, a DataFrame, or the dataset itself.
        steps: How far ahead to forecast. By default it is the number of future rows, or else the horizon. Beyond the
            horizon the model takes its own forecasts as inputs, and needs the future of every other input that changes.
        future: A table of the times to come, and of the inputs that are known for them. Without an id column it holds
            for every series. Rows at the end of `x` that have no target serve as well.
        intervals: `[0.8]` adds columns such as `sales_low_80` and `sales_high_80`, between which 80% of the values
            should come to lie. They are fitted to the model's errors on its validation part.

    Returns:
        A DataFrame with a row for each step ahead, which has the targets and the time, and the id if there are several
        series.

    Example:
        >>> data = nk.data.sample("sunspots")  # which ends in 2008
        >>> model = nk.Sequential([nk.Flatten(), nk.Dense(1)], seed=0)
        >>> history = model.fit(data, progress=False)
        >>> model.forecast(data, steps=3)["year"].tolist()
        [2009, 2010, 2011]
    """
    levels = conformal.checked_levels(intervals, "forecast")
    made = forecasting.forecast(self._ready, self._preprocessing, x, steps, future)
    return forecast_intervals.forecast_table(self._opened, made, levels, self._calibration.misses if levels else None)


def quantiles(self: "Model", x: Any) -> dict[float, Any]:
    """Predicts each quantile of the targets, for a model that ends with `nk.Quantiles`.

    Args:
        x: Rows, as for `predict`.

    Returns:
        A dict with an array (rows, outputs) for each level, in the targets' units. The levels rise, and 0.5 is the
        prediction itself.

    Example:
        >>> model = nk.Sequential([nk.Quantiles([nk.Dense(1)], levels=[0.1, 0.9])], input_shape=(3,))
        >>> list(model.quantiles(np.ones((2, 3))))
        [0.1, 0.5, 0.9]
    """
    x = predictions.rows_of(x, self._preprocessing)
    return quantiles_for(self._ready(x), self._preprocessing, x)


def generate(
    self: "Model", prompt: str, *, length: int = 200, temperature: float = 0.8, seed: int | None = None
) -> str:
    """Continues a text, one character at a time, for a model that was fitted on `nk.data.text`.

    Args:
        prompt: The beginning. It may have only characters that the training text had. If it is shorter than the model's
            window, the model reads it after one window of the training text.
        length: How many characters to add.
        temperature: Lower values favour the likelier characters, and 0 always takes the likeliest. At 1, each is drawn
            with the model's own probability.
        seed: Decides the draws. None gives another text each time.

    Returns:
        The prompt, followed by the new characters.

    Example:
        >>> _ = open("abc.txt", "w").write("abc" * 50)
        >>> model = nk.Sequential([nk.Embedding(3, 4), nk.Flatten(), nk.Dense(3, activation="softmax")], seed=0)
        >>> history = model.fit(nk.data.text("abc.txt", window=2), optimizer=nk.Adam(0.1), epochs=5, progress=False)
        >>> model.generate("ab", length=7, temperature=0)
        'abcabcabc'
    """
    return generation.generate(self._ready, self._preprocessing, self.loss, prompt, length, temperature, seed)


def sample(self: "Model", count: int | None = None, *, codes: Any = None, seed: int | None = None) -> NDArray[Any]:
    """Makes new rows with a VAE or a GAN, by passing random codes through its decoder or its generator.

    A VAE is recognised as a model that adds a loss, gives as many numbers as it takes, and passes them all through a
    layer that calls `context.normal`. A GAN is recognised by a training step that shows one inner model both the real
    rows and rows that are made of a single random draw. A conditional GAN also needs a label, so call its generator's
    `predict` instead.

    Args:
        count: How many rows to make. By default it is one.
        codes: Codes of your own, with a row for each, in place of `count` random ones.
        seed: Decides the random codes. None draws others each time.

    Returns:
        An array of rows, with the shape and the scale of the arrays that the network has learned from.

    Example:
        >>> generator = nk.Sequential([nk.Dense(2)], name="generator")
        >>> gan = nk.Sequential([generator, nk.Sequential([nk.Dense(1)], name="critic")], input_shape=(4,))
        >>> history = gan.fit(np.ones((8, 2)), step=nk.GANStep(), progress=False)
        >>> gan.sample(5, seed=0).shape
        (5, 2)
    """
    return sampling.sample(self._opened, self._settings.step, count, codes, seed)
