"""The confusion matrix of the test part."""

from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, HoverTool, LinearColorMapper, PlainText
from bokeh.models import Plot as Figure
from bokeh.palettes import interp_palette

from netkiln_widgets.plots.plot import Frame, Plot, Subject, blank_figure
from netkiln_widgets.run_options import CONFUSION

MOST_NUMBERED = 16  # with more classes than this, the counts and most names would not fit
LONGEST_NAME = 18


class ConfusionPlot(Plot):
    title = "Confusion matrix"

    @classmethod
    def offered(cls, subject: Subject) -> bool:
        return CONFUSION in subject.scores

    def figures(self) -> dict[str, Figure]:
        counts = np.asarray(self.scores[CONFUSION])
        size = len(counts)
        names = [str(each) for each in self.model.preprocessing.classes] if self.model.preprocessing else []
        actual, predicted = np.nonzero(counts)
        found = counts[actual, predicted]
        share = found / counts.sum(axis=1)[actual]  # so that a rare class shows as clearly as a common one
        cells: dict[str, Any] = {"x": predicted, "y": actual, "count": found, "share": share}
        cells |= {"actual": [names[i] for i in actual], "predicted": [names[i] for i in predicted]}
        cells |= {"text": [f"{each:,}" for each in found], "ink": ["white" if x > 0.55 else "black" for x in share]}
        source = ColumnDataSource(cells, name=CONFUSION)

        ranges = {"x_range": (-0.5, size - 0.5), "y_range": (size - 0.5, -0.5)}
        figure = blank_figure(
            tools=[], toolbar_location=None, x_axis_label="Predicted", y_axis_label="Actual", **ranges
        )
        scale = LinearColorMapper(palette=interp_palette(("#d6e9f8", "#5aa7de", "#0b4f8a"), 64), low=0, high=1)
        squares = figure.rect(
            "x", "y", 1, 1, source=source, line_color=None, color={"field": "share", "transform": scale}
        )
        tooltips = [("actual", "@actual"), ("predicted", "@predicted"), ("rows", "@count (@share{0%} of the class)")]
        figure.add_tools(HoverTool(renderers=[squares], tooltips=tooltips))
        if size <= MOST_NUMBERED:
            figure.text("x", "y", "text", source=source, text_color="ink", text_font_size="12px", anchor="center")
        ticks = list(range(0, size, -(-size // MOST_NUMBERED)))
        labels = {i: PlainText(text=_shortened(names[i])) for i in ticks}
        for axis in figure.axis:
            axis.update(ticker=ticks, major_label_overrides=labels, major_tick_line_alpha=0)
        if sum(len(names[i]) for i in ticks) > 50:
            figure.xaxis.major_label_orientation = 0.6
        figure.grid.visible = False
        return {f"The {counts.sum():,} test rows, by class": figure}

    def frame(self) -> Frame:
        return {}


def _shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"
