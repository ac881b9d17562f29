"""How to read a table: the options that the user gave, and what the training file turned out to be like."""

import codecs
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import numpy as np

from netkiln.errors import OptionError, unknown
from netkiln.keras_hints import no_option
from netkiln.options import Declared, option, options_of

KINDS = ("number", "category", "date", "text")


def _separator(value: Any) -> str:
    if not isinstance(value, str) or len(value) != 1 or value in '"\r\n\0':
        raise OptionError(f"it must be one character, or ' ' for any run of blanks, but is {value!r}.")
    return value


def _encoding(value: Any) -> str:
    try:
        "".encode(value)
        return codecs.lookup(value).name
    except (LookupError, TypeError, ValueError):
        raise OptionError(f"it must name a text encoding such as 'utf-8' or 'cp1252', but is {value!r}.") from None


def _names(value: Any) -> list[str]:
    names = list(value) if np.iterable(value) and not isinstance(value, str) else []
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise OptionError(f"it must be a list of different column names, but is {value!r:.200}.")
    return [str(name) for name in names]


def _lines(value: Any) -> list[int]:
    lines = list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]
    whole = all(isinstance(line, int | np.integer) and not isinstance(line, bool) for line in lines)
    if not lines or not whole or not all(0 < line < 2**62 for line in lines):
        raise OptionError(f"it must be a line's number, counted from 1, or a list of them, but is {value!r:.200}.")
    return sorted({int(line) for line in lines})


def _marks(value: Any) -> list[Any]:
    given = list(value) if isinstance(value, list | tuple | set | np.ndarray) else [value]
    marks = [mark.item() if isinstance(mark, np.generic) else mark for mark in given]
    if not all(isinstance(mark, str) or (type(mark) in (int, float) and not abs(mark) > 1e308) for mark in marks):
        raise OptionError(f"it must be a finite number or text, or a list of them, but is {value!r:.200}.")
    return [mark for mark in marks if isinstance(mark, str) or not math.isnan(mark)]


def _missing(value: Any) -> Any:
    return {str(name): _marks(marks) for name, marks in value.items()} if isinstance(value, Mapping) else _marks(value)


def _text_by_column(value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping) or not all(isinstance(each, str) for each in value.values()):
        raise OptionError(f"it must be a dictionary from column names to text, but is {value!r:.200}.")
    return {str(name): each for name, each in value.items()}


def _year_by_column(value: Any) -> dict[str, int]:
    if not isinstance(value, Mapping) or not all(type(each) is int and 1800 <= each <= 2200 for each in value.values()):
        raise OptionError(f"it must be a dictionary from column names to years, but is {value!r:.200}.")
    return dict(value)


def _kinds(value: Any) -> dict[str, str]:
    kinds = _text_by_column(value)
    for kind in kinds.values():
        if kind not in KINDS:
            raise OptionError(unknown("kind of column", kind, KINDS))
    return kinds


def stored(options: Declared) -> dict[str, Any]:
    """The options as a model file holds them. One that the first release lacked is there only if it is in use."""
    unused = [each.name for each in options_of(type(options)) if each.added and getattr(options, each.name) is None]
    return {name: value for name, value in options.options().items() if name not in unused}


class Reading(Declared):
    """The reading options. What is None is guessed from the file."""

    separator: str | None = option(
        default=None,
        help="The character between cells, such as ';'. A tab is '\\t', and ' ' is any run of blanks",
        convert=_separator,
    )
    decimal: Literal[".", ","] | None = option(
        default=None, help="The decimal mark. The other one then separates thousands"
    )
    encoding: str | None = option(
        default=None, help="The text encoding, such as cp1250. Name it if letters look wrong", convert=_encoding
    )
    sheet: str | None = option(
        default=None, help="The name of the workbook's sheet. By default it is the first that holds a table"
    )
    member: str | None = option(
        default=None,
        help="The table's file in an archive, such as 2024/sales.csv. By default it is the largest",
        added=True,
    )
    skip: int | None = option(
        default=None,
        help="How many lines lie above the table. In a workbook, a line is a row of the sheet",
        minimum=0,
        below=2**62,
    )
    header: bool | None = option(
        default=None,
        help="Whether the table's first row holds the column names. If it does and skip is given, the next row is "
        "data, even if it looks like a row of units",
    )
    header_lines: list[int] | None = option(
        default=None,
        help="The line or lines that hold the column names, counted from 1. Several are joined from the top down",
        convert=_lines,
        added=True,
    )
    data_line: int | None = option(
        default=None, help="The line of the first row of data, counted from 1", minimum=1, below=2**62, added=True
    )
    footer: int | None = option(
        default=None, help="How many rows at the end are not data. With 0, every row is kept", minimum=0
    )
    names: list[str] | None = option(
        default=None, help="A list with a name for each column, in place of the file's own names", convert=_names
    )
    missing: Any | None = option(
        default=None,
        help="More values that mean missing: one such as -200, a list of them, or some for each column, as in "
        "{'glucose': 0}",
        convert=_missing,
    )
    usual_missing: bool = option(
        default=True, help="Whether NA, null, ? and the like mean missing. If not, they are ordinary text"
    )
    dayfirst: bool | None = option(
        default=None, help="Whether the day comes before the month, so that 01/02/2024 is 1 February"
    )
    yearfirst: bool | None = option(
        default=None, help="Whether a two-digit year comes first, so that 24/01/02 is in 2024", added=True
    )
    last_year: int | None = option(
        default=None,
        help="The latest year that two digits can mean. With 2030, the year 31 is 1931",
        minimum=1800,
        maximum=2200,
        added=True,
    )
    join_times: bool = option(
        default=True,
        help="Whether a column of times is added to the dates on its left, and whether a series puts its times "
        "together from columns such as a year and a month",
    )
    kinds: dict[str, str] | None = option(
        default=None,
        help="What some columns hold, as in {'zip': 'category'}. The kinds are number, category, date and text",
        convert=_kinds,
    )

    @classmethod
    def given_to(cls, loader: Callable[..., Any], options: Mapping[str, Any]) -> Self:
        """From a loader's spare keywords, among which a slip in one of its own names lands too."""
        parameters = inspect.signature(loader).parameters.values()
        names = [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]
        names += [each.name for each in options_of(cls)]
        for name in options:
            if name not in names:
                raise no_option(loader.__name__, name, names)
        return cls(**options)

    def check_lines(self) -> None:
        """Refuses options that contradict each other about where the table begins."""
        marked = [*(self.header_lines or []), *filter(None, [self.data_line])]
        if self.header_lines and self.header is False:
            raise OptionError("header=False contradicts header_lines=. Leave one of them out.")
        if self.header_lines and self.data_line and self.data_line <= self.header_lines[-1]:
            raise OptionError(
                f"The data must begin below the header's line {self.header_lines[-1]}, but data_line={self.data_line}."
            )
        if marked and marked[0] <= (self.skip or 0):
            raise OptionError(f"Line {marked[0]} is marked as part of the table, but skip={self.skip}. Leave skip out.")

    def with_kinds(self, kinds: dict[str, str]) -> Self:
        return self.replace(kinds={**(self.kinds or {}), **kinds} or None)

    def marks(self, column: str) -> list[Any]:
        """The user's own marks for a missing value in `column`."""
        return self.missing.get(column, []) if isinstance(self.missing, dict) else self.missing or []


class Precedent(Declared):
    """What a file was like. The training file's settles what a later, perhaps one-row, file leaves open."""

    columns: list[str] = option(convert=_names)  # all of them, in the file's order
    header: bool = True
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    dayfirst: bool | None = None
    times: dict[str, str] | None = option(default=None, convert=_text_by_column)  # each date column's column of times
    units: dict[str, str] | None = option(default=None, convert=_text_by_column)
    kinds: dict[str, str] | None = option(default=None, convert=_kinds)  # of the columns that the model uses
    targets: list[str] | None = option(default=None, convert=_names)
    yearfirst: list[str] | None = option(default=None, convert=_names, added=True)  # the columns that are
    last_years: dict[str, int] | None = option(default=None, convert=_year_by_column, added=True)
    local: list[str] | None = option(default=None, convert=_names, added=True)  # the dates that keep their calendar
    na_labels: list[str] | None = option(default=None, convert=_names, added=True)  # the columns in which NA is one
    aligned: bool | None = option(default=None, added=True)  # some line was split by where its words stand

    @property
    def splits_at_every_blank(self) -> bool:
        return self.separator == " " and not self.aligned
