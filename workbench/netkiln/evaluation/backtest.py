"""`model.backtest`: forecasts from several past origins, beside what came and the baselines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from netkiln.data.report import count
from netkiln.data.splits import Rows
from netkiln.data.time_series.series_dataset import SeriesDataset
from netkiln.data.time_series.simple_forecasts import Pasts, simple_forecasts
from netkiln.drawing.blocks import Document, Prose, Section
from netkiln.errors import DataError
from netkiln.evaluation import backtest_sections
from netkiln.evaluation.forecast_intervals import UNMEASURED, Misses, Outlook, actual_at, earliest_origins
from netkiln.evaluation.forecast_scores import errors_of, usual_changes
from netkiln.running.state import State


def rolling_origins(data: SeriesDataset, firsts: Rows, number: int) -> Rows:
    """Up to `number` in each series, whose forecasts are of its steps from that in `firsts` on.

    They are a horizon apart and end with the series; or closer, if that is too short; or else the later ones reach past
    its end, and are scored on fewer steps.
    """
    horizon, found = data.preprocessing.horizon, [np.zeros(0, np.intp)]
    for first, stop in zip(earliest_origins(data, firsts), data.spans[:, 3], strict=True):
        last = stop - 1 - horizon
        if apart := max(min((last - first) // max(number - 1, 1), horizon), 0):
            found.append(np.arange(last - apart * (number - 1), last + 1, apart))
        else:
            found.append(np.arange(first, min(first + number, stop - 1)))
    origins = np.concatenate(found)
    return origins[np.isfinite(actual_at(data, origins, data.spans[:, 3])).any((1, 2))]


class Backtest(Document):
    """How well a model would have forecast from several past times, beside the baselines.

    `model.backtest` gives it. Print it, show it in a notebook, or save it as a web page. Each time that a forecast is
    made from is an origin. The origins are up to a horizon apart, at the end of the test part. No value after an
    origin can change the forecast made there, apart from the inputs that are known in advance.

    Lower scores are better. MASE is the mean absolute error, divided by how much the series usually changed over one
    season before the origin, or over one step if it has no season. A series that has never changed has no MASE. sMAPE
    is the error as a percentage of the mean of the forecast and the actual value. It runs from 0 to 200, and says
    little of values near 0. Neither depends on the size of a series, so a small shop counts as much as a large one.

    Attributes:
        scores: A DataFrame of `mase`, `smape` and `mae`. It has a row for the `model` and for each baseline:
            `last_value`, `last_season` if there is a season, and `smoothing`.
        by_step: A DataFrame with a row for each step ahead. It has the model's `mase` and `smape`, each baseline's, as
            in `mase_smoothing`, and the share of the values that each interval held, as in `coverage_80`.
        by_series: The same with a row for each series, or for each target of each if there are several.
        coverage: A DataFrame with a row for each level of interval. It has the `coverage`, which is the share of the
            actual values that lay within the interval, and the mean `width`.
        forecasts: A DataFrame with a row for each forecast value. It has the `series` if there are several, the
            `target`, `origin`, `steps_ahead` and `time`, the `actual` value, the forecasts of the `model` and of each
            baseline, and the bounds, as in `low_80`.
        retrained: Whether these are the forecasts of a copy, because the model itself had learned from the rows. The
            copy has the same layers, settings and number of epochs.
        warnings: A list of reasons why the scores may mislead.

    Example:
        >>> data = nk.data.series({"sales": np.arange(60) % 4}, target="sales", window=4, horizon=2)
        >>> model = nk.Sequential([nk.Flatten(), nk.Dense(2)], seed=0)
        >>> history = model.fit(data, epochs=1, progress=False)
        >>> model.backtest(data, origins=2).scores["mae"][["last_value", "last_season"]].to_dict()
        {'last_value': 2.0, 'last_season': 0.0}
    """

    def __init__(
        self,
        state: State,
        misses: Misses | None,
        data: SeriesDataset,
        origins: Rows,
        levels: Sequence[float],
        *,
        retraining: str = "",
        doubts: Sequence[str] = (),
    ) -> None:
        series, smoothed = data.preprocessing, Pasts.of(data).smoothed(origins, data.preprocessing.horizon)
        outlook, actual = Outlook.at(state, data, origins, smoothed), actual_at(data, origins, data.spans[:, 3])
        if not np.isfinite(outlook.values).all():
            raise DataError(
                "Some of the model's forecasts are not finite, so they cannot be judged. Look for extreme values in "
                "the series, or train again with a lower learning rate."
            )
        made = {"model": outlook.values} | simple_forecasts(data, origins, smoothed)
        bounds = {level: outlook.bounds(level, misses, series.horizon) for level in levels}
        row, step, target = cells = np.nonzero(np.isfinite(actual))
        columns = {"series": np.array(data.ids, object)[data.series_of(origins)[row]]} if series.id else {}
        columns["target"] = np.array(series.table.target_names, object)[target]
        made_at, due = (series.clock.shown(data.steps.times[origins[row] + ahead]) for ahead in (0, step + 1))
        columns |= {"origin": made_at, "steps_ahead": step + 1, "time": due, "actual": actual[cells]}
        columns["model"], held = outlook.values[cells], {}
        for level, (low, high) in bounds.items():
            columns |= {f"low_{100 * level:g}": low[cells], f"high_{100 * level:g}": high[cells]}
            held[f"coverage_{100 * level:g}"] = ((low <= actual) & (actual <= high))[cells]
        self.forecasts = table = pd.DataFrame(columns | {name: each[cells] for name, each in made.items()})

        unit = usual_changes(data, origins)[row, 0, target]
        errors = {name: pd.DataFrame(errors_of(actual[cells], each[cells], unit)) for name, each in made.items()}
        self.scores = pd.DataFrame({name: each.mean() for name, each in errors.items()}).T
        each_value: dict[str, Any] = {
            score + f"_{name}" * (name != "model"): each[score]
            for name, each in errors.items()
            for score in ("mase", "smape")
        }
        parts, keys = pd.DataFrame(each_value | held), ["series"] * bool(series.id)
        keys += ["target"] * (len(series.table.target_names) > 1 or not keys)
        self.by_step = parts.groupby(table["steps_ahead"]).mean()
        self.by_series = parts.groupby([table[each] for each in keys], sort=False).mean()
        widths = [(high - low)[cells].mean() for low, high in bounds.values()]
        shares = {"coverage": [each.mean() for each in held.values()], "width": widths}
        self.coverage = pd.DataFrame(shares, pd.Index(levels, name="level"))
        self.retrained = bool(retraining)
        self.warnings = [*doubts, *[UNMEASURED] * bool(levels and not misses)]

        sizes = np.bincount(data.series_of(origins), minlength=len(data.ids))
        each_has = count(sizes.max(), "origin")
        if series.id:
            has_all = sizes[sizes > 0].min() == sizes.max()
            each_has = f"{'up to ' * (not has_all)}{each_has} in each of {np.count_nonzero(sizes):,} series"
        sections = [
            Section("", [Prose(each, "warning") for each in self.warnings]),
            backtest_sections.score_section(self.scores, self.by_series, table, data.season, retraining),
            backtest_sections.course_section(data, origins, outlook.values, next(iter(bounds.items()), None)),
            backtest_sections.coverage_section(self.coverage, table),
            backtest_sections.step_section(self.scores, self.by_step),
            backtest_sections.series_section(self.scores, self.by_series, int((sizes == 0).sum())),
        ]
        super().__init__(f"{data.name}: backtest of {count(series.horizon, 'step')} ahead, from {each_has}", sections)
