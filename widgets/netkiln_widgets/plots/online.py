"""A stream as it passes: the forecasts beside what came, and their running error beside the baseline's."""

from typing import Any

import numpy as np
import pandas as pd
from bokeh.models import ColumnDataSource, DataRange1d, HoverTool
from bokeh.models import Plot as Figure

from netkiln_widgets.plots.loss import MOST_POINTS, thin
from netkiln_widgets.plots.plot import BLUE, GREY, ORANGE, Frame, Plot, Subject, blank_figure

LATEST, AVERAGED = 200, 100  # steps


class OnlinePlot(Plot):
    title = "Online"

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        assert subject.online is not None
        self._online = subject.online

    @classmethod
    def offered(cls, subject: Subject) -> bool:
        return subject.online is not None

    def figures(self) -> dict[str, Figure]:
        series = self._online.data.preprocessing
        ahead = f", forecast {series.horizon:,} steps ahead" * (series.horizon > 1)
        values = {"target": ("target", GREY), "prediction": ("prediction", BLUE)}
        errors = {"error": ("network", BLUE), "baseline_error": ("last value" if series.horizon else "mean", ORANGE)}
        return {
            f"{series.table.target_names[0]}{ahead}": _figure(values),
            f"RMSE over the latest {AVERAGED} steps": _figure(errors),
        }

    def frame(self) -> Frame:
        online, frame = self._online, {}
        steps = np.arange(max(online.first, online.reached - LATEST), online.reached)
        for name, curve in (("target", online.target), ("prediction", online.prediction)):
            frame[name] = {"data": {"step": steps + 1, "value": curve[steps]}}
        for name, squares in zip(("error", "baseline_error"), online.squared_errors(), strict=True):
            curve = np.sqrt(pd.Series(squares).rolling(AVERAGED, min_periods=1).mean().to_numpy())
            kept = thin(curve, MOST_POINTS)
            frame[name] = {"data": {"step": kept + online.first + 1, "value": curve[kept]}}
        return frame

    def placeholder(self) -> str:
        return "" if self._online.reached > self._online.first else "No forecast has come due yet."


def _figure(lines: dict[str, tuple[str, str]]) -> Any:
    figure = blank_figure(tools="box_zoom,reset", x_axis_label="Step", x_range=DataRange1d(range_padding=0.02))
    figure.xaxis.ticker.update(min_interval=1, desired_num_ticks=4)
    for name, (label, colour) in lines.items():
        source = ColumnDataSource({"step": [], "value": []}, name=name)
        figure.line("step", "value", source=source, color=colour, line_width=1.5, legend_label=label)
    figure.add_tools(HoverTool(tooltips=[("step", "@step{0,0}"), ("value", "@value")], visible=False))
    figure.legend.update(orientation="horizontal", padding=0, margin=0, spacing=12, label_text_font_size="12px")
    figure.add_layout(figure.legend[0], "above")
    return figure
