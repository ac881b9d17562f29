"""Goes on beyond the end of each series, by feeding a network its own outputs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netkiln.data.dataset import Dataset, Preprocessing
from netkiln.data.numeric.windows import Windows
from netkiln.data.report import count
from netkiln.data.time_series.futures import Futures
from netkiln.data.time_series.series_preprocessing import SeriesPreprocessing
from netkiln.errors import DivergenceError, OptionError, StateError, warn
from netkiln.inference.outputs import predict
from netkiln.inference.predictions import rows_of
from netkiln.keras_hints import NO_PAST
from netkiln.options import Option
from netkiln.running.inputs import Inputs
from netkiln.running.padding import Padded
from netkiln.running.state import State

_STEPS = Option("steps", "integer", optional=True, minimum=1, maximum=100_000)
_SHORT_PAST = 12  # steps, too few to show a season of months


class Forecast(NamedTuple):
    futures: Futures
    values: NDArray[np.float64]  # (series, steps, targets), in whole horizons


def forecast(
    ready: Callable[[Any], State], series: Preprocessing | None, source: Any, steps: int | None, future: Any = None
) -> Forecast:
    if not isinstance(series, SeriesPreprocessing):
        raise StateError("Only a model that was fitted on nk.data.series can forecast. Use predict.")
    steps = _STEPS.check(steps, "forecast")
    if not series.horizon:
        raise OptionError(
            "This model has horizon=0: it estimates the target from the other columns at the same time, and cannot "
            "look ahead. Use predict, or train with a horizon of 1 or more."
        )
    if isinstance(source, int):
        raise OptionError(NO_PAST)
    raw = rows_of(getattr(source, "frame", source) if isinstance(source, Dataset) else source, series)
    futures, names, made = Futures.of(series, raw, future, steps), series.table.target_names, []
    past = int((futures.origins - futures.line.starts[futures.chosen]).max()) + 1
    if not series.id and past < series.window and past <= _SHORT_PAST:  # among many series, short ones are expected
        warn(
            f"This forecast rests on only {count(past, 'step')}, and the model looks at up to {series.window:,}. "
            "It does not remember its training rows, so pass the earlier rows too if you have them."
        )
    for start in range(0, futures.counts.max(), series.horizon):
        windows = Windows(futures.steps.x, series.window, futures.origins + start)[:]
        outputs = predict(ready(windows), Inputs((Padded(windows),)), None)
        if not np.isfinite(outputs).all():
            raise DivergenceError(
                f"The forecast grows without bound, and overflows at step {start + 1:,}. Ask for fewer."
            )
        made.append(series.decode_numbers(outputs).reshape(len(outputs), series.horizon, len(names)))
        futures.take_as_past(start, made[-1])
    return Forecast(futures, np.concatenate(made, axis=1))
