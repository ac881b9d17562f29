"""Forms drawn from the options that a class declares."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import ipywidgets as ipw

from netkiln.errors import NetkilnError
from netkiln.options import REQUIRED, Declared, Option, options_of
from netkiln_widgets.elements import on_change, row, set_choices, set_visible, styled

D = TypeVar("D", bound=Declared)


def starting_values(cls: type) -> dict[str, Any]:
    """The suggested value of each option that has no default."""
    return {each.name: each.suggested for each in options_of(cls) if each.default is REQUIRED}


def edited(declared: D, name: str, value: Any) -> tuple[D, str]:
    """`declared` with the new value; or as it was, with the reason."""
    try:
        return declared.replace(**{name: value}), ""
    except NetkilnError as error:
        return declared, f"{error} The earlier value is kept."


class Form:
    """A field for each option of `cls`. It only reports edits: the class checks them, and `show` has the last word."""

    def __init__(self, cls: type[Declared], on_edit: Callable[[str, Any], Any]) -> None:
        self.cls = cls
        self._on_edit = on_edit
        self._fields = {option: _field(option) for option in options_of(cls)}
        for option, field in self._fields.items():
            on_change(field, partial(self._edited, option))
        self.basic = row([field for option, field in self._fields.items() if not option.advanced], "form")
        self.advanced = row([field for option, field in self._fields.items() if option.advanced], "form", "advanced")
        set_visible(self.advanced, False)

    def fold_or_unfold(self) -> None:
        set_visible(self.advanced, self.advanced.layout.display == "none")

    def show(self, declared: Declared, *, disabled: bool = False) -> None:
        for option, field in self._fields.items():
            value = getattr(declared, option.name)
            field.disabled = disabled
            if isinstance(field, ipw.Dropdown):
                choices: list[tuple[str, Any]] = [("none", None)] * option.optional
                choices += [(name, name) for name in option.choices]
                if isinstance(value, Declared):  # a choice that was given options of its own in code
                    choices.append((repr(value), value))
                set_choices(field, choices, value)
            elif isinstance(field, ipw.Checkbox):
                field.value = bool(value)
            else:
                field.value = "" if value is None else str(value)

    def _edited(self, option: Option, value: Any) -> None:
        self._on_edit(option.name, value if option.kind in ("flag", "choice") else _parse(option, value))


def _field(option: Option) -> ipw.ValueWidget:
    label = option.name.replace("_", " ").capitalize()
    common = {"description": label, "tooltip": option.help or label}
    if option.kind == "flag":
        return styled(ipw.Checkbox(indent=False, **common), "flag")
    if option.kind == "choice":
        return styled(ipw.Dropdown(**common), "field")
    # Numbers are typed as text too: a browser's number box cannot be empty, and turns a slip into another number.
    box = ipw.Text(continuous_update=False, placeholder="none" if option.optional else "", **common)
    return styled(box, "field", option.kind)


def _parse(option: Option, text: str) -> Any:
    text = text.strip()
    if not text and option.optional:
        return None
    if option.kind == "text":
        return text
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text  # a bare word such as `same`, or a slip that the option's own check puts into words
