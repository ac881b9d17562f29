"""What the front end can show, and what a widget needs there. Colab and VS Code bring the least."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as ipw

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
THEME = Path(__file__).with_name("theme.css").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Request:
    """What the kernel has been asked to run. The ids are empty where the front end gives none."""

    cell: str
    execution: str
    is_unattended: bool  # as under nbconvert
    is_from_console: bool  # such as Spyder's, which shows no HTML and never updates an output

    @classmethod
    def of(cls, shell: Any) -> "Request":
        message = getattr(shell, "parent_header", {})
        header, metadata = message.get("header", {}), message.get("metadata", {})
        cell, execution = (
            metadata.get("cellId") or metadata.get("colab", {}).get("cell_id", ""),
            header.get("msg_id", ""),
        )
        takes_input = message.get("content", {}).get("allow_stdin", True)
        is_from_python = execution.startswith(f"{header.get('session')}_")  # jupyter_client's ids, and no browser's
        is_voila = "VOILA_BASE_URL" in os.environ  # it runs a notebook as nbconvert does, and then shows the widgets
        return cls(cell, execution, not (takes_input or is_voila), takes_input and is_from_python and not cell)

    @property
    def shows_widgets(self) -> bool:
        return not (self.is_unattended or self.is_from_console)


def view_of(widget: ipw.Widget, custom: anywidget.AnyWidget, text: str = "") -> tuple[dict[str, Any], dict[str, Any]]:
    """The data and the metadata of an output that shows `widget`, or `text` where widgets are not shown.

    `custom` is any anywidget in it. Its metadata tell Colab to load the manager that can draw those.
    """
    widget.model_id  # noqa: B018 - a lazy widget is sent now
    return {WIDGET_VIEW: widget.get_view_spec(), "text/plain": text}, custom._repr_mimebundle_()[1]  # type: ignore[index]
