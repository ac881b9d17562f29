"""Training and validation curves: the loss, and beside it each metric."""

from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, DataRange1d, HoverTool
from bokeh.models import Plot as Figure
from numpy.typing import NDArray

from netkiln.training import METRICS
from netkiln_widgets.plots.plot import BLUE, ORANGE, Frame, Plot, Subject, blank_figure
from netkiln_widgets.run_options import CONFUSION, metric_label

MOST_POINTS = 1000
PARTS = (("", "training", BLUE), ("val_", "validation", ORANGE))


class LossPlot(Plot):
    title = "Loss"

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._curves: dict[str, NDArray[np.float32]] = {}

    def figures(self) -> dict[str, Figure]:
        return {_caption(metric): self._figure(metric) for metric in self._metrics()}

    def frame(self) -> Frame:
        frame: Frame = {}
        history = self.model.history
        for name in (prefix + metric for metric in self._metrics() for prefix, _, _ in PARTS):
            # Only new epochs are converted: a long list would hold the GIL against the training thread.
            known = self._curves.get(name, np.empty(0, np.float32))
            new = np.array(history.get(name, [])[len(known) :], np.float32)
            curve = self._curves[name] = np.append(known, new)
            kept = thin(curve, MOST_POINTS)
            frame[name] = {"data": {"epoch": kept + 1, "value": curve[kept]}}
        return frame

    def placeholder(self) -> str:
        return "" if self.model.history.get("loss") else "Press Train to see the network learn."

    def _metrics(self) -> list[str]:
        return ["loss", *(name for name in METRICS if name in self.model.history and name != CONFUSION)]

    def _figure(self, metric: str) -> Any:
        figure = blank_figure(
            tools="box_zoom,reset",
            x_axis_label="Epoch",
            x_range=DataRange1d(range_padding=0.02),
            y_range=DataRange1d(range_padding=0.08),
        )
        figure.xaxis.ticker.min_interval = 1
        figure.xaxis.ticker.desired_num_ticks = 4
        for prefix, part, colour in PARTS:
            source = ColumnDataSource({"epoch": [], "value": []}, name=prefix + metric)
            figure.line("epoch", "value", source=source, color=colour, line_width=2, legend_label=part, name=part)
        figure.add_tools(HoverTool(tooltips=[("epoch", "@epoch{0,0}"), ("value", "@value")], visible=False))
        figure.legend.visible = metric == "loss"  # the colours are the same in every figure
        figure.legend.update(click_policy="hide", padding=4, spacing=0, margin=4, label_text_font_size="12px")
        return figure


def _caption(metric: str) -> str:
    return metric_label(metric) + ", in the target's units" * (metric in ("rmse", "mae"))


def thin(curve: NDArray[Any], most: int) -> NDArray[np.intp]:
    """At most `most` indices: both ends, and the lowest and highest point of each stretch, so that spikes survive."""
    if len(curve) <= most:
        return np.arange(len(curve))
    width = -(-len(curve) // (most // 2 - 1))
    stretches = np.pad(curve, (0, -len(curve) % width), mode="edge").reshape(-1, width)
    starts = np.arange(len(stretches)) * width
    finite = np.isfinite(stretches)  # or a single NaN would win its stretch
    lows, highs = (
        np.where(finite, stretches, np.inf).argmin(axis=1),
        np.where(finite, stretches, -np.inf).argmax(axis=1),
    )
    return np.unique(np.concatenate([[0, len(curve) - 1], starts + lows, starts + highs]))
