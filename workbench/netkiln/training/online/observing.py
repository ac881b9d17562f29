"""A stream over a series' raw rows. A forecast is learned from only once its time has come."""

from typing import Any

import numpy as np

from netkiln.errors import OptionError
from netkiln.training.online.flow import Flow, is_series


def observe(flow: Flow, series: Any, rows: Any) -> Any:
    if not is_series(series):
        raise OptionError("observe is for a model that was fitted on nk.data.series. For arrays, use step or run.")
    times, new_x, new_y, seen = series.steps(rows, flow.seen)
    x, y = (
        np.concatenate(pair, dtype=flow.recent_x.dtype) for pair in ((flow.recent_x, new_x), (flow.recent_y, new_y))
    )
    horizon, carries = series.horizon, flow.learner.method.carries
    needed = 1 if carries else series.window  # steps that a forecast needs

    def inputs(first: int, last: int) -> Any:
        """The steps from `first` to `last`; or else the window that ends at `last`, as one step."""
        return x[max(first, 0) : last + 1, None] if carries else x[None, None, last + 1 - needed : last + 1]

    def learn(made: int) -> None:
        if made + 1 >= needed:
            target = y[made + min(horizon, 1) : made + horizon + 1].reshape(1, 1, -1)
            flow.feed(inputs(made, made), np.nan_to_num(target), ~np.isnan(target).any(-1))

    made_at, outputs = [], []
    for number, now in enumerate(range(len(flow.recent_x), len(x))):
        if horizon:
            learn(now - horizon)
        if now + 1 >= needed:
            made_at.append(number)
            outputs.append(flow.look_ahead(inputs(now - max(horizon, 1) + 1, now)).ravel())
        if not horizon:
            learn(now)
    kept = max(len(x) - (needed + horizon - 1), 0)
    flow.recent_x, flow.recent_y, flow.seen = x[kept:].copy(), y[kept:].copy(), seen
    return series.forecasts(np.asarray(times)[made_at], np.reshape(outputs, (len(outputs), series.outputs)))
