"""What a backtest says and draws."""

from typing import Any

import numpy as np
import pandas as pd

from netkiln.data.report import count, short
from netkiln.data.splits import Rows
from netkiln.data.time_series.series_dataset import SeriesDataset
from netkiln.data.time_series.simple_forecasts import METHODS
from netkiln.data.time_series.smoothing import Floats
from netkiln.drawing.blocks import Block, Figure, Figures, Listing, Prose, Section
from netkiln.drawing.charts import Axes, figures
from netkiln.drawing.svg import BLUE, ORANGE
from netkiln.drawing.time_charts import time_axes

_MOST_STEPS, _MOST_SERIES, _MOST_ORIGINS, _FEW_VALUES = 12, 10, 10, 100
_SHORTFALL = 0.2  # of an interval's coverage, from which the backtest says that it is too narrow
_LABELS = {"mase": "MASE", "smape": "sMAPE", "mae": "MAE"}


def _shown(column: str, value: float) -> str:
    if np.isnan(value):
        return "–"
    forms = {"mase": "{:,.3f}", "smape": "{:.2f}%", "coverage": "{:.0%}"}
    return forms[kind].format(value) if (kind := column.partition("_")[0]) in forms else figures(value)


def _best(scores: pd.DataFrame) -> tuple[str, str]:
    """The score that the verdict goes by, and the baseline that does best by it."""
    score = "mase" if scores["mase"].notna().all() else "smape"
    return score, str(scores[score].drop("model").idxmin())


def _values(table: pd.DataFrame) -> int:
    """How many different ones were forecast."""
    return len(table[[each for each in ("series", "target", "time") if each in table]].drop_duplicates())


def score_section(
    scores: pd.DataFrame, by_series: pd.DataFrame, table: pd.DataFrame, season: int, retraining: str
) -> Section:
    names = {"model": "Model"} | {name: heading for name, (heading, _) in METHODS.items()}
    rows = [[names[name], *(_shown(*each) for each in row.items())] for name, row in scores.iterrows()]
    score, best = _best(scores)
    own, theirs = scores.loc[["model", best], score]
    side = "better than" if own < theirs else "worse than" if own > theirs else "the same as"
    verdict = f"The model's {_LABELS[score]} is {side} that of the best baseline, {METHODS[best][1]}"
    verdict += f": {_shown(score, own)} against {_shown(score, theirs)}."
    if len(by_series) > 1:
        wins = int((by_series[score] < by_series[f"{score}_{best}"]).sum())
        verdict += f" It beats that baseline on {wins:,} of the {len(by_series):,} series."
    if (values := _values(table)) < _FEW_VALUES:
        verdict += f" With only {count(values, 'value')} to judge by, a small difference may be chance."
    lag = f"one season of {season:,} steps" if season > 1 else "one step"
    method = (
        f"Lower is better. MASE is the error over the series' usual change in {lag}, and sMAPE is the error as a "
        "percentage of the value. Each forecast uses only the targets up to its origin."
    )
    told = [Prose(verdict), Prose(retraining or "The model has not learned from the rows that it is scored on.")]
    return Section("Scores", [Listing(["", *map(_LABELS.__getitem__, scores)], rows), *told, Prose(method, "quiet")])


def coverage_section(coverage: pd.DataFrame, table: pd.DataFrame) -> Section:
    blocks: list[Block] = [
        Prose(
            f"The {100 * level:g}% interval held {share:.1%} of the actual values. Its mean width was {figures(width)}."
            + " It was far too narrow here, so do not rely on it." * (share < level - _SHORTFALL)
        )
        for level, share, width in coverage.itertuples()
    ]
    if blocks and _values(table) < _FEW_VALUES:
        blocks.append(Prose("Neighbouring values miss together, so with this few the share is rough.", "quiet"))
    return Section("Intervals" * bool(blocks), blocks)


def _listing(scores: pd.DataFrame, table: pd.DataFrame, first: str) -> Listing:
    """The model beside the best baseline."""
    best = _best(scores)[1]
    columns = {x + y: _LABELS[x] + z for x in ("mase", "smape") for y, z in (("", ""), (f"_{best}", " of baseline"))}
    columns |= {x: f"Held by {x.partition('_')[2]}%" for x in table if x.startswith("coverage")}
    labels = (", ".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in table.index)
    cells = (
        [_shown(name, value) for name, value in zip(columns, row, strict=True)] for row in table[[*columns]].values
    )
    return Listing([first, *columns.values()], [[label, *row] for label, row in zip(labels, cells, strict=True)])


def step_section(scores: pd.DataFrame, by_step: pd.DataFrame) -> Section:
    if len(by_step) < 2:
        return Section("", [])
    (score, best), steps = _best(scores), by_step.index.to_numpy()
    some = by_step.iloc[np.unique(np.linspace(0, len(by_step) - 1, _MOST_STEPS).round().astype(int))]
    own, theirs = by_step[score].to_numpy(), by_step[f"{score}_{best}"].to_numpy()
    chart = Axes(steps, [0, own, theirs], "Steps ahead", _LABELS[score], size=(460, 220))
    chart.line(steps, own, BLUE).key("model", BLUE).line(steps, theirs, ORANGE).key(METHODS[best][0].lower(), ORANGE)
    note = f"The baseline is {METHODS[best][1]}." + " by_step has every step." * (len(some) < len(by_step))
    figure = Figure("How the error grows with the distance from the origin.", chart.address)
    return Section("By step ahead", [figure, _listing(scores, some, "Step"), Prose(note, "quiet")])


def series_section(scores: pd.DataFrame, by_series: pd.DataFrame, left_out: int) -> Section:
    blocks: list[Block] = []
    if len(by_series) > 1:
        worst = by_series.sort_values(_best(scores)[0], ascending=False, kind="stable").head(_MOST_SERIES)
        note = (
            f"These are the worst {len(worst)}. by_series has all." if len(worst) < len(by_series) else "Worst first."
        )
        blocks += [_listing(scores, worst, "Series"), Prose(note, "quiet")]
    if left_out:
        blocks.append(
            Prose(f"{left_out:,} series had no held-out value, and {'is' if left_out == 1 else 'are'} left out.")
        )
    return Section("By series" * bool(blocks), blocks)


def course_section(data: SeriesDataset, origins: Rows, values: Floats, band: tuple[float, Any] | None) -> Section:
    """Of the first series and target."""
    series, number = data.preprocessing, data.series_of(origins[:1])[0]
    rows = np.flatnonzero(data.series_of(origins) == number)[-_MOST_ORIGINS:]
    (start, *_, stop), first = data.spans[number], origins[rows[0]]
    steps = np.arange(max(start, first - max(2 * data.season, 2 * series.horizon, 12)), stop)
    name, ahead = series.table.target_names[0], origins[rows, None] + series.leads - steps[0]
    shown = [values[rows, :, 0], *(each[rows[0], :, 0] for each in (band[1] if band else ()))]
    chart = time_axes(
        series.clock.on_the_wall(data.steps.times[steps]),
        [data.values[steps, 0], *shown],
        series.clock.name or "Step",
        name,
    )
    inside = ahead < len(steps)
    if band and series.horizon > 1:
        chart.band(ahead[0, inside[0]], shown[1][inside[0]], shown[2][inside[0]])
    for places, own, kept in zip(ahead, shown[0], inside, strict=True):
        chart.line(places[kept], own[kept], BLUE).dots(places[:1], own[:1], BLUE, size=6, opacity=1)
    chart.line(np.arange(len(steps)), data.values[steps, 0], ORANGE).key("actual", ORANGE).key("forecasts", BLUE)
    caption = f"{name}{f' of {short(data.ids[number])}' * bool(series.id)}. Each forecast starts at a dot."
    caption += f" The band is the first one's {100 * band[0]:g}% interval." if band and series.horizon > 1 else ""
    return Section("", [Figures([Figure(caption, chart.address)])])
