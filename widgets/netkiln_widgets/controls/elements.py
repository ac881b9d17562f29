"""Small pieces that every pane is made of. Their looks are in screen.css."""

import html
from collections.abc import Callable
from typing import Any, TypeVar

import ipywidgets as ipw

from netkiln.data.report import count
from netkiln_widgets.controls import lazy_widgets

W = TypeVar("W", bound=ipw.DOMWidget)
_NONE = object()  # stands for None among a dropdown's choices, where None itself means that nothing is selected
counted = count  # under a name that no variable of the panes has


def styled(widget: W, *classes: str) -> W:
    for name in classes:
        set_class(widget, name, True)
    return widget


def _classes(widget: ipw.DOMWidget) -> set[str]:
    """Those that `set_class` has given it. ipywidgets keeps its own list private."""
    return vars(widget).setdefault("_nk_classes", set())


def row(children: list[ipw.Widget], *classes: str) -> lazy_widgets.Box:
    return styled(lazy_widgets.Box(children), "row", *classes)


def column(children: list[ipw.Widget], *classes: str) -> lazy_widgets.Box:
    return styled(lazy_widgets.Box(children), "column", *classes)


def button(label: str, tooltip: str, action: Callable[[], Any], *classes: str, icon: str = "") -> lazy_widgets.Button:
    widget = lazy_widgets.Button(description=label, tooltip=tooltip, icon=icon)
    widget.on_click(lambda _: action())
    return styled(widget, *classes)


def on_change(widget: ipw.ValueWidget, action: Callable[[Any], Any]) -> None:
    widget.observe(lambda change: action(None if change["new"] is _NONE else change["new"]), "value")


def set_visible(widget: ipw.DOMWidget, visible: object) -> None:
    set_class(widget, "gone", not visible)


def is_visible(widget: ipw.DOMWidget) -> bool:
    return "gone" not in _classes(widget)


def set_choices(dropdown: lazy_widgets.Dropdown, choices: list[tuple[str, Any]], chosen: Any) -> None:
    """Leaves an unchanged list alone, because replacing it closes the menu under the user's pointer.

    Put last the choices that come and go: the browser sends a position, perhaps in a list that is out of date.
    """
    choices = [(label, _NONE if value is None else value) for label, value in choices]
    if list(dropdown.options) != choices:
        dropdown.options = choices
    dropdown.value = _NONE if chosen is None else chosen


def close_tree(widget: ipw.Widget) -> None:
    """Closes a widget and all that it holds: ipywidgets keeps each one alive until then."""
    for part in (*getattr(widget, "children", ()), getattr(widget, "layout", None), getattr(widget, "style", None)):
        if part is not None:
            close_tree(part)
    widget.close()


class Words(lazy_widgets.HTML):
    """Plain text, hidden while empty. A Label would not do: it typesets whatever stands between dollar signs."""

    def __init__(self, text: str = "", *classes: str) -> None:
        super().__init__()
        styled(self, "words", *classes)
        self.show(text)

    def show(self, text: str) -> None:
        self.value = html.escape(text)
        set_visible(self, text)


def after_epochs(whole: int) -> str:
    return f"after {counted(whole, 'epoch')}" if whole else "before the end of the first epoch"


def shape_words(shape: tuple[int | None, ...]) -> str:
    return " × ".join("any" if size is None else f"{size:,}" for size in shape)


def set_class(widget: ipw.DOMWidget, name: str, present: object) -> None:
    if bool(present) != (name in _classes(widget)):
        _classes(widget).symmetric_difference_update([name])
        (widget.add_class if present else widget.remove_class)(f"nk-{name}")


def set_children(box: lazy_widgets.Box, children: list[ipw.Widget]) -> None:
    """Closes the children that are left out."""
    old, box.children = box.children, children
    for each in old:
        if each not in children:
            close_tree(each)
