"""The forecast past the end of a series: a chart, and a table to write."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import netkiln as nk
from netkiln.data import Dataset, write_csv
from netkiln.data.time_series.futures import Futures
from netkiln.data.time_series.simple_forecasts import is_forecast
from netkiln.drawing.blocks import Block, Figure, Listing, Prose
from netkiln.drawing.svg import BLUE, GREY
from netkiln.drawing.time_charts import spelled_times, time_axes
from netkiln.errors import OptionError, StateError
from netkiln.evaluation.forecast_intervals import forecast_table
from netkiln.inference.forecasting import forecast
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import button, column, counted, on_change, row, set_choices, set_visible, styled
from netkiln_widgets.controls.file_writer import Written
from netkiln_widgets.controls.files import Files
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.panes.results.section import Sheet
from netkiln_widgets.panes.save import file_stem
from netkiln_widgets.state.analyses import Analyses, Computed
from netkiln_widgets.state.experiment import Experiment, Setup

MOST_STEPS, _MOST_ROWS, _FEWEST_PAST = 10_000, 200, 48
_INTERVALS = {"80% and 95%": (0.8, 0.95), "50%": (0.5,), "80%": (0.8,), "90%": (0.9,), "95%": (0.95,), "none": ()}


class _Made(NamedTuple):
    futures: Futures
    table: pd.DataFrame  # as `model.forecast` gives it
    levels: tuple[float, ...]


class ForecastPane(Pane):
    def __init__(self, experiment: Experiment, files: Files, analyses: Analyses) -> None:
        super().__init__(experiment)
        self.analyses = analyses
        self.series = lazy_widgets.Dropdown(description="Series", tooltip="Which series to show. The file has all.")
        self.target = lazy_widgets.Dropdown(description="Target", tooltip="Which target to show. The file has all.")
        self.steps = lazy_widgets.Text(
            description="Steps", continuous_update=False, tooltip="How far ahead to forecast"
        )
        tooltip = "The range that should hold this share of the values to come"
        self.interval = lazy_widgets.Dropdown(description="Interval", options=_INTERVALS, tooltip=tooltip)
        self.rows = files.opener("Other rows", functools.partial(self._open, "rows"), "the series so far")
        self.plans = files.opener("Plans", functools.partial(self._open, "plans"), "a file of the inputs to come")
        self.back = button("Close files", "Forecast from the data on the screen again", self.handler(self._close_files))
        self.writer = files.csv_writer("Write the forecast of every series to this file", self._write)
        self.chart, self.table = styled(Sheet(), "chart"), styled(Sheet(), "values")
        for each in (self.series, self.target, self.interval):
            on_change(each, self.handler(lambda _: None))
        on_change(self.steps, self.handler(self._type_steps))

        choices = [styled(each, "field", "inline") for each in (self.series, self.target, self.steps, self.interval)]
        styled(self.steps, "short")
        self._plans, self._choices = (
            row(self.plans.widgets, "save", "drop-zone"),
            row([*choices, self.writer.widget], "form"),
        )
        self._files = row([row(self.rows.widgets, "save"), self._plans, self.back], "form")
        shown = row([self.chart, self.table], "outlook")
        self.widget = column([self._choices, self.writer.question, shown, self._files], "body", "forecasting")
        self._paths, self._openings = dict[str, Path](), 0
        self._steps: int | None = None
        self._made: _Made | None = None
        self._drawn: tuple[object, ...] = ()
        self._loaded = experiment.setup.loaded

    @staticmethod
    def offered(setup: Setup) -> bool:
        return is_forecast(setup.data) or bool(setup.model and getattr(setup.model.preprocessing, "horizon", 0))

    def refresh(self) -> None:
        setup = self.experiment.setup
        if setup.loaded is not self._loaded:
            self._loaded, self._steps, self.steps.value = setup.loaded, None, ""
            self._close_files()
        known = setup.predictor and setup.predictor.preprocessing
        found = Computed() if (obstacle := self._obstacle()) else self._computed()
        if found.value is not self._made:
            self._made, self._drawn = found.value, ()
            self.writer.forget()
        if made := self._made:
            self._show(made, found.warnings)
        else:
            self.chart.show_pending(found, obstacle or "Forecasting…")
            self.table.show([])
        set_visible(self._choices, not obstacle)
        set_visible(self.series, len(self.series.options) > 1)
        set_visible(self.target, len(self.target.options) > 1)
        set_visible(self._files, setup.online_copy or setup.trained_numbers)
        set_visible(self._plans, getattr(known, "outside", ()))
        set_visible(self.back, self._paths)
        stem = self._paths["rows"].name.partition(".")[0] if "rows" in self._paths else file_stem(setup)
        self.writer.show(f"{stem}-forecast.csv", made is not None)

    def _obstacle(self) -> str:
        setup = self.experiment.setup
        if self.experiment.training or self.experiment.auto or (setup.trained and not setup.trained_numbers):
            return "The weights are changing. Their forecast comes when the run ends."
        if not setup.predictor:
            return "Train the network, or open a saved model. This then shows what comes after the end of the series."
        if not (is_forecast(setup.data) or "rows" in self._paths):
            return "Open the rows to forecast from."
        return ""

    def _computed(self) -> Computed:
        paths, steps, levels = dict(self._paths), self._steps, self.interval.value
        copy = self.experiment.setup.online_copy

        def work(model: nk.Model, data: Dataset | None) -> _Made:
            made = forecast(model._ready, model.preprocessing, paths.get("rows", data), steps, paths.get("plans"))
            if levels and is_forecast(data) and "rows" not in paths and not copy:
                model._calibrate(data)  # a file from an earlier release has no held-out errors
            return _Made(made.futures, forecast_table(model._opened, made, levels, model._calibration.misses), levels)

        return self.analyses.of("forecast", work, (self._openings, steps, levels), needs_data=False, copy=copy)

    def _show(self, made: _Made, warnings: tuple[str, ...]) -> None:
        futures, series = made.futures, made.futures.series
        if not self._drawn:
            self.steps.placeholder = str(futures.counts.max()) if self._steps is None else ""
            ids = [str(futures.line.ids[i]) for i in futures.chosen]
            for box, labels in ((self.series, ids), (self.target, series.table.target_names)):
                set_choices(box, [(x, x) for x in labels], box.value if box.value in labels else labels[0])
        if self._drawn == (chosen := (self.series.index, self.target.index)):
            return
        self._drawn, (number, target) = chosen, chosen
        name, steps = series.table.target_names[target], int(futures.counts[number])
        rows = made.table.iloc[futures.counts[:number].sum() :][:steps]
        bounds = {x: [rows[f"{name}_{side}_{100 * x:g}"].to_numpy() for side in ("low", "high")] for x in made.levels}
        origin, values = futures.origins[number], rows[name].to_numpy()
        past = futures.pasts()[number][-max(4 * steps, _FEWEST_PAST) :, target]
        times = series.clock.on_the_wall(futures.steps.times[origin + 1 - len(past) : origin + 1 + steps])
        times, label = (times, series.clock.name) if futures.is_dated else (np.arange(1 - len(past), steps + 1), "Step")
        what = name + f" of {self.series.value}" * bool(series.id)
        source = f" in {self._paths['rows'].name}" if "rows" in self._paths else ""
        source += ", by the copy that has learned online" * bool(self.experiment.setup.online_copy)
        caption = f"{what}: {counted(steps, 'step')} after the last value{source}."
        blocks: list[Block] = [Prose(each, "warning") for each in warnings]
        blocks.append(Figure(caption, _chart(times, past, values, bounds, label, name)))
        if steps > series.horizon:
            words = f"Past its Horizon of {series.horizon:,}, the model goes on from its own forecasts"
            blocks.append(Prose(words + ", and the bands may be too narrow" * bool(bounds) + ".", "quiet"))
        self.chart.show(blocks)
        form = number_form(np.array([values, *(each for pair in bounds.values() for each in pair)]))
        cells = [spelled_times(times[len(past) :][:_MOST_ROWS]), [f"{x:{form}}" for x in values[:_MOST_ROWS]]]
        cells += [[f"{a:{form}} to {b:{form}}" for a, b in np.transpose(x)[:_MOST_ROWS]] for x in bounds.values()]
        listing = Listing([label, name, *(f"{x:.0%} interval" for x in bounds)], [*zip(*cells, strict=True)], ())
        self.table.show([listing, *[Prose(f"The CSV file has all {steps:,} steps.", "quiet")] * (steps > _MOST_ROWS)])

    def _type_steps(self, text: str) -> None:
        digits = text.strip().replace(",", "")
        if digits and not (digits.isdecimal() and len(digits) < 9 and 1 <= int(digits) <= MOST_STEPS):
            self.steps.value = str(self._steps or "")
            raise OptionError(f"Steps is a whole number from 1 to {MOST_STEPS:,}, not {text!r:.40}.")
        self._steps = int(digits) if digits else None

    def _open(self, role: str, path: Path) -> None:
        self._paths[role] = path.expanduser().absolute()
        self._openings += 1  # so that a file that has grown is read again

    def _close_files(self) -> None:
        self._paths, self._openings = {}, self._openings + 1
        self.rows.clear()
        self.plans.clear()

    def _write(self, path: Path) -> Written:
        if self._obstacle() or (made := self._computed().value) is None:
            raise StateError("There is no forecast to write yet. Wait for it, and then write it.")
        series, table = made.futures.series, made.table
        first = [name for name in (series.id, series.clock.name) if name in table]
        table = table[[*first, *table.columns.drop(first)]]
        write_csv(table.reset_index(drop=True) if series.clock.name in table else table, path.expanduser())
        return Written(f"Wrote {counted(len(table), 'row')} to {path}.")


def number_form(values: Any) -> str:
    """The same decimals for all: four digits of the largest, or two of their range if that takes more."""
    largest = np.abs(values).max()
    if not 1e-4 < largest < 1e12:
        return ".4g"
    decimals = max(3 - np.floor(np.log10(largest)), 1 - np.floor(np.log10(np.ptp(values) or largest)))
    return f",.{np.clip(decimals, 0, 8):.0f}f"


def _chart(times: Any, past: Any, values: Any, bounds: dict[float, list[Any]], x_label: str, y_label: str) -> str:
    """The forecast and its bands start from the last value, so that even one step has a width."""
    chart = time_axes(
        times, [past, values, *(x for pair in bounds.values() for x in pair)], x_label, y_label, (760, 320)
    )
    ahead = np.arange(len(past) - 1, len(times))
    for low, high in bounds.values():
        chart.band(ahead, np.append(past[-1], low), np.append(past[-1], high))
    chart.line(np.arange(len(past)), past, GREY).key("history", GREY)
    chart.line(ahead, np.append(past[-1], values), BLUE).key("forecast", BLUE)
    if len(values) <= 36:
        chart.dots(ahead[1:], values, BLUE, size=5, opacity=1)
    if bounds:
        chart.key(" and ".join(f"{level:.0%}" for level in bounds) + f" interval{'s' * (len(bounds) > 1)}", f"{BLUE}55")
    return chart.address
