"""The confusion matrix: of validation rows with the worst mistakes, and of the test part once a run has ended."""

from itertools import pairwise
from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, HoverTool, LinearColorMapper, PlainText
from numpy.typing import NDArray

from netkiln.drawing.svg import shortened
from netkiln.training.watching.probe import Probe
from netkiln_widgets.plots.page import Page
from netkiln_widgets.plots.plot import BLUE, Plot, blank_figure
from netkiln_widgets.plots.rows import MOST_LISTED, class_names, row_entry, verdict, worst_images
from netkiln_widgets.state.run_options import CONFUSION
from netkiln_widgets.state.subject import Subject

MOST_NUMBERED = 16  # with more classes than this, the counts and most names would not fit
MOST_SQUARES, LONGEST_NAME = 2000, 18
_COLUMNS = ("x", "y", "count", "share", "actual", "predicted", "text")


class ConfusionPlot(Plot):
    tab, title, order = "Predictions", "Confusion matrix", 1

    @classmethod
    def offered(cls, subject: Subject) -> bool:
        return bool(subject.probe and _outputs(subject.probe))

    def draw(self, page: Page) -> None:
        probe = page.probe.of_output(output := page.output(_outputs(page.probe)))
        names, outcomes = class_names(probe), probe.outcomes(page.moment())
        pairs, counts = np.unique(outcomes.actual * len(names) + outcomes.predicted, return_counts=True)
        by_pixel, wrong = (
            len(probe.network.outputs[output].shape) == 3,
            np.flatnonzero(outcomes.actual != outcomes.predicted),
        )
        caption = probe.about(output, f"{'The pixels of ' * by_pixel}{probe.shown}, by class")
        _draw(page, caption, names, *np.divmod(pairs, len(names)), counts)
        if by_pixel:
            caption, shares = "Most mistakes", worst_images(probe, outcomes, outcomes.errors()[0])
            entries = [row_entry(probe, row, f"{share:.1%} of the pixels are wrong") for row, share in shares]
        else:
            assert outcomes.confidence is not None
            caption = "Worst mistakes: wrong, and surest"
            worst = wrong[np.argsort(-outcomes.confidence[wrong], kind="stable")[:MOST_LISTED]]
            entries = [row_entry(probe, outcomes.rows[i], verdict(probe, outcomes, i), i) for i in worst]
        page.entries(caption, "mistakes", entries or [{"text": "There are none."}])
        page.note = f"Accuracy {1 - len(wrong) / len(outcomes.actual):.1%}"


class TestConfusionPlot(Plot):
    tab, title, order, opens = "Predictions", "Test part", 9, True

    @classmethod
    def offered(cls, subject: Subject) -> bool:
        return CONFUSION in subject.scores and subject.probe is not None

    def draw(self, page: Page) -> None:
        counts = np.asarray(page.subject.scores[CONFUSION])
        cells = np.nonzero(counts)
        _draw(
            page,
            f"The {counts.sum():,} test rows, by class",
            class_names(page.probe),
            cells[0],
            cells[1],
            counts[cells],
        )


def _outputs(probe: Probe) -> list[int]:
    return [each.output for each in probe.objectives if each.classes]


def _draw(
    page: Page, caption: str, names: list[str], actual: NDArray[Any], predicted: NDArray[Any], counts: NDArray[Any]
) -> None:
    shares = counts / np.bincount(actual, counts)[actual]  # so that a rare class shows as clearly as a common one
    kept = np.sort(np.argsort(-shares)[:MOST_SQUARES])
    actual, predicted, counts, shares = actual[kept], predicted[kept], counts[kept], shares[kept]
    words = [[names[i] for i in actual], [names[i] for i in predicted], [f"{each:,}" for each in counts]]
    columns = [predicted, actual, counts, shares, *words]
    page.figure(caption, _figure, tuple(names))
    page.frame[CONFUSION] = {"data": dict(zip(_COLUMNS, columns, strict=True))}


def _figure(names: tuple[str, ...]) -> Any:
    size, source = len(names), ColumnDataSource({each: [] for each in _COLUMNS}, name=CONFUSION)
    ranges = {"x_range": (-0.5, size - 0.5), "y_range": (size - 0.5, -0.5)}
    figure = blank_figure(tools=[], toolbar_location=None, x_axis_label="Predicted", y_axis_label="Actual", **ranges)
    scale = LinearColorMapper(palette=[f"{BLUE}{alpha:02x}" for alpha in range(40, 200, 4)], low=0, high=1)
    squares = figure.rect("x", "y", 1, 1, source=source, line_color=None, color={"field": "share", "transform": scale})
    tooltips = [("actual", "@actual"), ("predicted", "@predicted"), ("count", "@count{0,0} (@share{0%} of the class)")]
    figure.add_tools(HoverTool(renderers=[squares], tooltips=tooltips))
    if size <= MOST_NUMBERED:
        figure.text("x", "y", "text", source=source, text_font_size="12px", anchor="center")
    ticks = list(range(0, size, -(-size // MOST_NUMBERED)))
    labels = {i: PlainText(text=shortened(names[i], LONGEST_NAME)) for i in ticks}
    for axis in figure.axis:
        axis.update(ticker=ticks, major_label_overrides=labels, major_tick_line_alpha=0)
    longest_pair = max((len(names[i] + names[j]) for i, j in pairwise(ticks)), default=0)
    if len(ticks) * longest_pair > 48:  # side by side they would overlap in a narrow pane
        figure.xaxis.major_label_orientation = 0.6
    figure.grid.visible = False
    return figure
