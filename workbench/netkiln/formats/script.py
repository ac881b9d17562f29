"""Writes layers, settings and calls as Python that a person would have typed."""

import inspect
import os
import sys
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from netkiln.options import REQUIRED, Declared, options_of
from netkiln.registry import OWN, Registry
from netkiln.registry import is_built_in as is_built_in

WIDTH = 96
_INDENT = "    "


class Raw(NamedTuple):
    """Code that stands as it is. Any other text is quoted, so nothing from a user's files can become code."""

    text: str


class Call:
    def __init__(self, function: str, /, *arguments: Any, **options: Any) -> None:
        self.function, self.arguments, self.options = function, arguments, options


class _Brackets(NamedTuple):
    opening: str
    items: list[tuple[str, Any]]  # each after its `name=` or `key: `
    closing: str
    broken: bool = False  # an item a line, even if they would fit on one


def statement(value: Any, start: str = "") -> str:
    """`start`, such as "model = ", followed by the code of `value`."""
    return _lines(start, value, "")


def comment(words: str) -> str:
    printable = "".join(each if each.isprintable() else " " for each in words)
    return textwrap.fill(printable, WIDTH, initial_indent="# ", subsequent_indent="# ", break_long_words=False)


def own_definitions(value: Any) -> Iterator[str]:
    """The names of the user's own classes and functions that the code of `value` needs."""
    if isinstance(value, Declared):
        if not is_built_in(type(value)):
            yield type(value).__name__
        for each in options_of(type(value)):
            chosen = getattr(value, each.name)
            if isinstance(each.choices, Registry) and each.choices.is_own(chosen):
                yield chosen.removeprefix(OWN)
            yield from own_definitions(chosen)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from own_definitions(each)


def _lines(start: str, value: Any, indent: str) -> str:
    form, flat = _form(value), _flat(value)
    if isinstance(form, str) or not form.items or (flat and len(indent + start + flat) < WIDTH):
        return f"{indent}{start}{flat}"
    inner = [_lines(label, item, indent + _INDENT) + "," for label, item in form.items]
    return "\n".join([f"{indent}{start}{form.opening}", *inner, indent + form.closing.lstrip(",")])


def _flat(value: Any) -> str | None:
    """On one line, unless a part of it asks for several."""
    form = _form(value)
    if isinstance(form, str):
        return form
    items = [(label, _flat(item)) for label, item in form.items]
    if form.broken or any(item is None for _, item in items):
        return None
    return form.opening + ", ".join(f"{label}{item}" for label, item in items) + form.closing


def _form(value: Any) -> str | _Brackets:
    if isinstance(value, Raw):
        return value.text
    if isinstance(value, Call):
        items = [("", each) for each in value.arguments] + [(f"{name}=", each) for name, each in value.options.items()]
        return _Brackets(f"{value.function}(", items, ")")
    if isinstance(value, os.PathLike):
        path = Path(value).expanduser().absolute()
        value = (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()
    if isinstance(value, str):
        text = repr(str(value))
        return text if '"' in value or "'" in value else f'"{text[1:-1]}"'
    if value is None or isinstance(value, bool | int | float):
        return repr(value)
    if isinstance(value, Mapping):
        return _Brackets("{", [(f"{_flat(key)}: ", each) for key, each in value.items()], "}")
    if isinstance(value, list | tuple):
        items, layers = [("", each) for each in value], sum(isinstance(each, Declared) for each in value)
        if isinstance(value, tuple) and value and all(isinstance(each, int | float | None) for each in value):
            return _Brackets("(", items, ",)" if len(value) == 1 else ")")
        return _Brackets("[", items, "]", broken=layers > 1)
    return _form(_constructor(value))


def _constructor(value: Any) -> Any:
    """The call that makes an object, with the options that differ from their defaults."""
    cls = type(value)
    name = f"nk.{cls.__name__}" if is_built_in(cls) else cls.__name__
    if not isinstance(value, Declared):  # a callback, which keeps each argument under its own name
        parameters = inspect.signature(cls).parameters.values()
        declared = [
            (each.name, REQUIRED if each.default is each.empty else each.default, each.kind != each.KEYWORD_ONLY)
            for each in parameters
        ]
    elif is_built_in(cls) and cls.__name__ not in sys.modules["netkiln"].__all__:
        return value.to_config()
    else:
        declared = [(each.name, each.default, each.positional) for each in options_of(cls)]
    arguments, options = [], {}
    for option, default, positional in declared:
        if default is REQUIRED and positional:
            arguments.append(_typed(value, option))
        elif getattr(value, option) != default:
            options[option] = _typed(value, option)
    return Call(name, *arguments, **options)


def _typed(owner: Any, option: str) -> Any:
    value = getattr(owner, option)
    choices = {each.name: each.choices for each in options_of(type(owner))} if isinstance(owner, Declared) else {}
    registry = choices.get(option)
    return registry.typed(value) if isinstance(registry, Registry) and isinstance(value, str) else value
