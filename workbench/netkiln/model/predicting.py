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
    """One prediction for each row, in order: an array for an array, and a DataFrame for a DataFrame or a file.

    A model that was fitted on data from `nk.data` takes raw rows, and answers in the original units.
    Several inputs are given as a dict by name, or as a list. Several outputs come as a dict.
    For numbers, `intervals=[0.9]` adds columns such as price_low_90 and price_high_90, between which 90% of the
    actual values should lie. They need errors on held-out rows, which `report` and `nk.auto` measure.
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
    """A DataFrame of the steps after the end of each series, with their dates.

    Args:
        x: The series so far: a file, a DataFrame, or data from `nk.data.series`.
        steps: How far ahead. By default it is the number of future rows, or else one horizon.
        future: A table of the times to come and the inputs that are known for them. Rows at the end of `x` that
            have no target serve as well.
        intervals: `[0.8]` adds columns such as sales_low_80 and sales_high_80, between which 80% of the values
            should come to lie. They are fitted to the model's errors on its validation part.

    Example:
        model.forecast("sales.csv", intervals=[0.8, 0.95])
    """
    levels = conformal.checked_levels(intervals, "forecast")
    made = forecasting.forecast(self._ready, self._preprocessing, x, steps, future)
    return forecast_intervals.forecast_table(self._opened, made, levels, self._calibration.misses if levels else None)


def quantiles(self: "Model", x: Any) -> dict[float, Any]:
    """For a model that ends with `nk.Quantiles`: an array (rows, outputs) for each level, in the targets' units.

    The levels rise, and 0.5 is the prediction itself.

    Args:
        x: Rows, as for `predict`.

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
    """The prompt and `length` more characters. At a `temperature` of 0 each is the likeliest."""
    return generation.generate(self._ready, self._preprocessing, self.loss, prompt, length, temperature, seed)


def sample(self: "Model", count: int | None = None, *, codes: Any = None, seed: int | None = None) -> NDArray[Any]:
    """New rows from a VAE or a GAN: what its decoder or its generator makes of random codes.

    They have the shape and the scale of the arrays that the network has learned from.

    Args:
        count: How many to make. By default it is one.
        codes: Codes of your own, (rows, ...), in place of random ones.
        seed: Decides the random codes. None draws others each time.

    Example:
        pictures = vae.sample(16, seed=0)
    """
    return sampling.sample(self._opened, self._settings.step, count, codes, seed)
