"""What a tab of the plot panel has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from bokeh.models import Plot as Figure
from bokeh.palettes import interp_palette
from bokeh.plotting import figure

from netkiln import Sequential
from netkiln.data import Dataset
from netkiln_widgets.online import Online

# From the name of a Bokeh model to new values of its properties. Arrays may stand anywhere among them.
Frame = dict[str, dict[str, Any]]
Scores = Mapping[str, Any]  # of the test part, once a run has ended

# Blue and orange stay apart for colour-blind readers, on light and on dark.
BLUE, ORANGE, GREY = "#2b8cd6", "#e68a00", "#999999"
SIGNED = interp_palette(("#0b4f8a", "#5aa7de", "#f4f4f4", "#f0a23c", "#8f4300"), 127)


class Subject(NamedTuple):
    """What there is to plot."""

    model: Sequential
    scores: Scores
    data: Dataset | None  # only if it suits the model
    online: Online | None


class Plot(ABC):
    """One tab for one model. Its figures are built once, and frames then fill them."""

    title: ClassVar[str]
    interval: ClassVar[float] = 0.0  # the least time between two frames during training, in seconds
    opens: ClassVar[bool] = True  # when its tab appears

    def __init__(self, subject: Subject) -> None:
        self.subject, self.model, self.scores = subject, subject.model, subject.scores

    @classmethod
    def offered(cls, subject: Subject) -> bool:
        """Whether it has a tab now."""
        return True

    @abstractmethod
    def figures(self) -> dict[str, Figure]:
        """Empty figures, by caption. The panel writes captions itself, since Bokeh reads TeX in a title."""

    @abstractmethod
    def frame(self) -> Frame:
        """All that the figures show now, at a size that does not grow with the run or the model."""

    def placeholder(self) -> str:
        """Words to lay over the figures while they have nothing to show."""
        return ""


def blank_figure(**options: Any) -> Any:
    """A figure that fills its cell. The panel gives it the colours of JupyterLab's theme."""
    made = figure(sizing_mode="stretch_both", **options)
    made.toolbar.logo = None
    made.toolbar.autohide = True
    made.axis.minor_tick_line_color = None
    made.axis.axis_label_text_font_style = "normal"
    return made
