"""The widget that shows Bokeh figures, with BokehJS taken from the installed package so that it works offline.

The figures and their latest frame are widget state rather than messages. A frame is whole and of bounded size, so
a reloaded page or a second view is complete at once, and a slow browser simply skips frames.
"""

from pathlib import Path

import anywidget
import bokeh
import traitlets
from bokeh.embed import json_item
from bokeh.models import Plot as Figure
from bokeh.util.paths import static_path

from netkiln_widgets.controls.front_end import THEME
from netkiln_widgets.controls.listening import module_of

_HERE = Path(__file__).parent


def _module() -> str:
    # BokehJS attaches itself to `this`. It is kept from the page's `visualViewport`, to which each figure would add a
    # listener that is never removed, and so never be freed.
    bokeh_js = (static_path() / "js" / "bokeh.min.js").read_text(encoding="utf-8")
    own = module_of(*(_HERE / f"{name}.js" for name in ("figures", "controls", "panel")))
    return (
        f'const BOKEH_VERSION = "{bokeh.__version__}";\nfunction defineBokeh(visualViewport) {{\n{bokeh_js}\n}}\n{own}'
    )


class FigurePanel(anywidget.AnyWidget):
    """Captioned figures in a grid, in the colours of JupyterLab's theme."""

    _esm = _module()
    _css = THEME + "".join((_HERE / f"{name}.css").read_text(encoding="utf-8") for name in ("panel", "controls"))

    tabs = traitlets.List(traitlets.Unicode()).tag(sync=True)
    tab = traitlets.Int(0).tag(sync=True)
    figures = traitlets.List(traitlets.Dict()).tag(sync=True)
    frame = traitlets.Dict().tag(sync=True)
    placeholder = traitlets.Unicode().tag(sync=True)

    def set_figures(self, figures: dict[str, Figure]) -> None:
        self.figures = [{"caption": text, "item": json_item(each)} for text, each in figures.items()]
