"""A stream that a cell drives: its latest predictions beside what came, and its score beside a simple rule's."""

from netkiln_widgets.plots.curves import Line, lines_figure
from netkiln_widgets.plots.page import Page
from netkiln_widgets.plots.plot import BLUE, GREY, ORANGE, Plot
from netkiln_widgets.state.subject import Subject

VALUES = (Line("prediction", "prediction", BLUE), Line("target", "target", GREY))
SCORES = (Line("score", "network", BLUE), Line("baseline_score", "last target", ORANGE))


class StreamPlot(Plot):
    tab, title, opens = "Online", "Stream", True

    @classmethod
    def offered(cls, subject: Subject) -> bool:
        return subject.stream is not None

    def draw(self, page: Page) -> None:
        record = page.subject.stream
        assert record is not None
        captions = ("Latest classes", "Accuracy") if record.of_classes else ("Latest predictions", "RMSE")
        for caption, lines, curves in zip(captions, (VALUES, SCORES), record.curves(), strict=True):
            page.figure(caption, lines_figure, "step", "Step with a target", lines)
            for column, line in enumerate(lines, 1):
                page.frame[line.name] = {"data": {"step": curves[:, 0], "value": curves[:, column]}}
        page.placeholder = "" if record.steps else "No prediction has had its target yet."
