"""The widget that shows Bokeh figures, with BokehJS taken from the installed package so that it works offline.

The figures and their latest frame are widget state rather than messages. A frame is whole and of bounded size, so
a reloaded page or a second view is complete at once, and a slow browser simply skips frames.
"""

import time
from pathlib import Path
from typing import Any

import anywidget
import bokeh
import numpy as np
import traitlets
from bokeh.embed import json_item
from bokeh.models import Plot as Figure
from bokeh.util.paths import static_path

from netkiln_widgets.plots import PLOTS
from netkiln_widgets.plots.plot import Plot, Subject

_HERE = Path(__file__).parent


def _module() -> str:
    # anywidget loads one module from a blob, where imports do not resolve. BokehJS attaches itself to `this`.
    bokeh_js = (static_path() / "js" / "bokeh.min.js").read_text(encoding="utf-8")
    panel_js = (_HERE / "panel.js").read_text(encoding="utf-8")
    return f'const BOKEH_VERSION = "{bokeh.__version__}";\nfunction defineBokeh() {{\n{bokeh_js}\n}}\n{panel_js}'


class FigurePanel(anywidget.AnyWidget):
    """Captioned figures in a grid, in the colours of JupyterLab's theme."""

    _esm = _module()
    _css = (_HERE / "panel.css").read_text(encoding="utf-8")

    tabs = traitlets.List(traitlets.Unicode()).tag(sync=True)
    tab = traitlets.Int(0).tag(sync=True)
    figures = traitlets.List(traitlets.Dict()).tag(sync=True)
    frame = traitlets.Dict().tag(sync=True)
    placeholder = traitlets.Unicode().tag(sync=True)

    def set_figures(self, figures: dict[str, Figure]) -> None:
        self.figures = [{"caption": text, "item": json_item(each)} for text, each in figures.items()]


class PlotPanel(FigurePanel):
    """Tabs of live plots. Only the open one is computed and sent."""

    def __init__(self) -> None:
        super().__init__()
        self._plot: Plot | None = None
        self._drawn_at = 0.0

    def show(self, subject: Subject | None, *, live: bool) -> None:
        """Draws the model as it is now. While it is `live`, a costly plot skips frames."""
        cls = self._open_tab(subject)
        if subject is None:
            self._plot = None
            self.figures, self.frame = [], {}
            self.placeholder = "The plots appear once there is data and a network that can be built."
            return
        plot = self._plot
        if plot is None or type(plot) is not cls or not _same(plot.subject, subject):
            plot = cls(subject)
        elif live and time.monotonic() - self._drawn_at < plot.interval:
            return
        frame = plot.frame()
        with self.hold_sync():
            if plot is not self._plot or frame.keys() != self.frame.keys():
                self.set_figures(plot.figures())
            self.frame = _pack(frame)
            self.placeholder = plot.placeholder()
        self._plot, self._drawn_at = plot, time.monotonic()

    def _open_tab(self, subject: Subject | None) -> type[Plot]:
        offered = [each for each in PLOTS if each.offered(subject)] if subject else [*PLOTS[:2]]
        titles = [each.title for each in offered]
        if self.tabs and (new := [each.title for each in offered if each.opens and each.title not in self.tabs]):
            self.tab = titles.index(new[0])
        else:
            title = self.tabs[self.tab] if 0 <= self.tab < len(self.tabs) else ""
            self.tab = titles.index(title) if title in titles else 0
        self.tabs = titles
        return offered[self.tab]


def _same(old: Subject, new: Subject) -> bool:
    return old.model is new.model and old.data is new.data and old.online is new.online


def _pack(value: Any) -> Any:
    """Arrays become bytes, which ipywidgets sends as binary buffers."""
    if isinstance(value, np.ndarray):
        return {"shape": list(value.shape), "float32": value.astype("<f4").tobytes()}
    if isinstance(value, dict):
        return {name: _pack(each) for name, each in value.items()}
    return [_pack(each) for each in value] if isinstance(value, list) else value
