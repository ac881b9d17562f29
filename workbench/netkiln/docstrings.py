"""Writes declared options into docstrings, so that help never disagrees with a declaration."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from netkiln.registry import Registry

if TYPE_CHECKING:
    from netkiln.options import Option

_WIDTH = 100
_AFTER_ARGS = re.compile(r"\n\n(?=(?:Returns|Yields|Raises|Attributes|Example):\n)")
_BOUNDS = {"minimum": "at least", "above": "above", "maximum": "at most", "below": "below"}


def _number(value: float) -> str:
    return f"{value:,}" if abs(value) >= 10_000 else str(value)  # it may be a year


def _entry(option: "Option", listed: dict[int, str]) -> str:
    """`listed` has the first option that named the choices of each registry, which the later ones point to."""
    sentences = [option.help.rstrip(".")] if option.help else []
    bounds = [(words, getattr(option, name)) for name, words in _BOUNDS.items()]
    # A bound that only keeps a number within 64 bits tells a reader nothing.
    if limits := [f"{words} {_number(bound)}" for words, bound in bounds if bound is not None and bound < 2**62]:
        sentences.append(" and ".join(limits).capitalize())
    if isinstance(option.choices, Registry) and listed.setdefault(id(option.choices), option.name) != option.name:
        sentences.append(f"The choices are those of `{listed[id(option.choices)]}`")
    elif names := [f'`"{name}"`' for name in option.choices]:
        sentences.append(f"One of {', '.join(names)}")
    text = f"{option.name}: {'. '.join(sentences)}." if sentences else f"{option.name}:"
    return textwrap.fill(text, _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False)


def with_options(docstring: str | None, options: Iterable["Option"], order: Sequence[str] = ()) -> str:
    """The docstring with an entry under `Args:` for each option that has none. The names in `order` come first."""
    head, *tail = _AFTER_ARGS.split(inspect.cleandoc(docstring or ""), maxsplit=1)
    head, _, written = head.partition("\n\nArgs:\n")
    entries = {each.partition(":")[0].strip(): each for each in re.split(r"\n(?=    \S)", written) if each}
    listed: dict[int, str] = {}
    entries |= {each.name: _entry(each, listed) for each in options if each.name not in entries}
    names = sorted(entries, key=lambda name: order.index(name) if name in order else len(order))
    section = ["\n".join(["Args:", *map(entries.__getitem__, names)])] * bool(names)
    return "\n\n".join([head, *section, *tail])


class OptionsDoc:
    """A class's `__doc__`. It is made when it is read, since choices are registered later and few programs read it."""

    def __init__(self, docstring: str | None, options_of: Callable[[type], Iterable["Option"]]) -> None:
        self.docstring, self.options_of = docstring, options_of

    def __get__(self, instance: Any, owner: type) -> str:
        return with_options(self.docstring or f"{owner.__name__}.", self.options_of(owner))
