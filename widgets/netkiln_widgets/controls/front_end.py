"""What a widget needs to be shown by any front end, of which Colab and VS Code bring the least."""

from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as ipw

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
THEME = Path(__file__).with_name("theme.css").read_text(encoding="utf-8")


def view_of(widget: ipw.Widget, custom: anywidget.AnyWidget, text: str = "") -> tuple[dict[str, Any], dict[str, Any]]:
    """The data and the metadata of an output that shows `widget`, or `text` where widgets are not shown.

    `custom` is any anywidget in it. Its metadata tell Colab to load the manager that can draw those.
    """
    widget.model_id  # noqa: B018 - a lazy widget is sent now
    return {WIDGET_VIEW: widget.get_view_spec(), "text/plain": text}, custom._repr_mimebundle_()[1]  # type: ignore[index]
