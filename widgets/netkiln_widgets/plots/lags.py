"""How far back in time the gradient reaches, for each recurrent layer."""

from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, DataRange1d, HoverTool
from bokeh.models import Plot as Figure
from numpy.typing import NDArray

from netkiln_widgets.plots.loss import MOST_POINTS, thin
from netkiln_widgets.plots.plot import BLUE, Frame, Plot, Subject, blank_figure
from netkiln_widgets.recurrence import is_recurrent


class LagsPlot(Plot):
    title = "Gradient by lag"
    interval, opens = 1.0, False

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._sizes: dict[str, NDArray[Any]] = {}

    @classmethod
    def offered(cls, subject: Subject) -> bool:
        return subject.data is not None and is_recurrent(subject.model.layers)

    def figures(self) -> dict[str, Figure]:
        return {f"Size of the gradient at the input of {name}": _figure(name) for name in self._sizes}

    def frame(self) -> Frame:
        self._sizes, frame = self.model.gradient_by_lag(self.subject.data), {}
        for name, sizes in self._sizes.items():
            curve = np.where(sizes > 0, sizes, np.nan)  # a logarithmic axis has no place for 0
            kept = thin(curve, MOST_POINTS)
            frame[f"lags of {name}"] = {"data": {"lag": kept, "value": curve[kept]}}
        return frame


def _figure(name: str) -> Any:
    figure = blank_figure(
        tools="box_zoom,reset",
        x_axis_label="Steps before the last",
        x_range=DataRange1d(range_padding=0.02),
        y_axis_type="log",
    )
    figure.xaxis.ticker.min_interval = 1
    source = ColumnDataSource({"lag": [], "value": []}, name=f"lags of {name}")
    figure.line("lag", "value", source=source, color=BLUE, line_width=2)
    figure.add_tools(HoverTool(tooltips=[("steps back", "@lag{0,0}"), ("size", "@value")], visible=False))
    return figure
