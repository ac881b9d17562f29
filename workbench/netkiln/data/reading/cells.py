"""Decides what kind of values each column of text holds, and reads them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from netkiln.data.parallel import in_parallel
from netkiln.data.reading.calendars import are_compact_dates, are_months
from netkiln.data.reading.date_columns import DateChoices
from netkiln.data.reading.dates import Dates, parse_times
from netkiln.data.reading.grid import TEXT, Text, flags, take
from netkiln.data.reading.na_labels import find_na_labels
from netkiln.data.reading.numerals import Numerals, cast_plainly, with_gaps
from netkiln.data.reading.options import Precedent, Reading
from netkiln.data.reading.spelling import DATE, GAPS, NUMERIC_GAPS, SHORT_MONTH, TIME
from netkiln.data.reading.suffixes import Suffixes
from netkiln.data.report import Report, count, listed, quoted, short

Choice = TypeVar("Choice")
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|datum|datetime|timestamp)($|[\W_])|^day$")
_DATE_NUMBER = r"^([2-5]\d{4}(\.\d+)?|(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d)$"  # a spreadsheet's days, or YYYYMMDD
_ORDERS = {True: "day first", False: "month first"}


class CellReader:
    """Reads all of a table's text columns together, since one often settles what another leaves open.

    With an `earlier` file to go by, the options came from that one, so they yield to what this one proves.
    """

    def __init__(
        self,
        reading: Reading,
        earlier: Precedent | None,
        separator: str | None,
        place: Callable[[int], str],
        report: Report,
        idle: set[str],
    ) -> None:
        self.reading, self.earlier, self.separator, self.place = reading, earlier, separator, place
        self.report = report
        self.idle = idle  # columns that the model does not use, whose flaws do not matter
        self.decimal: str | None = None
        self.dayfirst: bool | None = None
        self.assumed_dayfirst: bool | None = None
        self.units: dict[str, str] = {}
        self.dates = DateChoices(reading, earlier)
        self.na_labels: list[str] = []
        self._reports: dict[str, Report] = {}
        self._suffixes: dict[str, Suffixes] = {}

    def read(self, columns: Mapping[str, Text], kinds: Mapping[str, str]) -> dict[str, Any]:
        """An array of values for each column. `kinds` holds those that are not to be guessed."""
        rows = max(map(len, columns.values()), default=0)
        self._reports = {name: Report() for name in columns}
        if self.earlier:
            self.na_labels = self.earlier.na_labels or []
        else:
            self.na_labels = find_na_labels(columns, kinds, self.reading, self.report)
        found = in_parallel(lambda name: self._recognise(name, columns[name], kinds.get(name)), columns, rows)
        self.decimal = _winner(Counter(mark for _, values in found for mark in _proven_marks(values)))
        orders = (values.votes for _, values in found if isinstance(values, Dates))
        self.dayfirst = _winner(Counter(order for votes in orders for order in votes if votes[order]))
        if self.decimal == "," and not self.reading.decimal:
            self.report.note("The decimal mark is a comma. Pass decimal= to change that.")
        if self.dayfirst is not None and self.reading.dayfirst is None:
            self.report.note(f"Dates are {_ORDERS[self.dayfirst]}. Pass dayfirst= to change that.")
        read = {}
        for name, (text, values) in zip(columns, found, strict=True):
            if isinstance(values, Numerals):
                values = self._numbers(name, text, values)
            elif isinstance(values, Dates):
                values = self._dates(name, text, values)
            read[name] = values
            if name not in self.idle:
                self.report.include(self._reports[name])
        return read

    def _recognise(self, name: str, raw: Text, kind: str | None) -> tuple[Text, Any]:
        """The column's cleaned text, and its values, or their `Numerals` or `Dates` if a choice remains."""
        kind = "category" if kind == "text" else kind
        if not kind and _DATE_NAME.search(name) and _share(raw.filter(pc.not_equal(raw, "")), _DATE_NUMBER) == 1:
            kind = "date"
        if kind in (None, "number") and (plain := self._plain(raw, kind)) is not None:
            if kind or not are_compact_dates(name, plain):
                return None, plain
            kind = "date"
        usual = [mark for mark in GAPS if self.reading.usual_missing and (mark != "NA" or name not in self.na_labels)]
        marks = [*usual, *map(_spelled, self.reading.marks(name))]
        if kind in (None, "category") and _is_tidy_words(raw, marks):
            return None, raw.to_pandas().array
        words = pc.utf8_trim_whitespace(raw)
        words = _without(words, pc.is_in(words, pa.array(["", *([] if name in self.idle else marks)], TEXT)))
        if kind == "category":
            return None, _as_strings(words)
        if kind in (None, "number") and (plain := self._plain(words, kind)) is not None:
            if kind or not are_compact_dates(name, plain):
                return None, plain
            kind = "date"
        text = _without(words, pc.match_substring_regex(words, NUMERIC_GAPS)) if self.reading.usual_missing else words
        filled, sample = text.drop_null(), _sample(text)
        if not len(filled) and (kind or words.null_count == len(words)):
            return None, np.full(len(text), None, {"date": "M8[us]", "time": "m8[us]"}.get(kind or "", float))
        if kind in (None, "number") and all(_share(each, "(?i)^(true|false)$") == 1 for each in (sample, filled)):
            return None, with_gaps(flags(pc.equal(pc.utf8_lower(text), "true")), flags(pc.is_null(text)))
        months = not kind and _share(sample, SHORT_MONTH) > 0.5 and are_months(text)
        if kind == "date" or months or (not kind and _share(sample, DATE) > 0.5):
            dates = self.dates.parse(name, text, own := Report(), numbers_too=kind == "date" or months)
            if kind or _mostly(text, np.isnat(dates.by_order[True]) & np.isnat(dates.by_order[False])):
                if months and _share(sample, r"^\d") > 0.5:
                    own.doubt(f"In column {name!r}, the number in {filled[0].as_py()!r} is taken as a year, not a day.")
                self._reports[name].include(own)
                return text, dates
        if kind == "time" or _share(sample, TIME) > 0.5:
            times = parse_times(text)
            if kind or _mostly(text, np.isnat(times)):
                self._report_bad(name, text, np.isnat(times), "times")
                return None, times
        return self._recognise_numbers(name, words, text, sample, kind)

    def _recognise_numbers(
        self, name: str, words: Text, text: Text, sample: Text, kind: str | None
    ) -> tuple[Text, Any]:
        if not kind and _share(sample, r"^0\d{2,}$") > 0 and _share(sample, r"^\d+$") == 1:
            self._reports[name].note(
                f"Column {name!r} is kept as text for its leading zeros. Pass kinds= to change that."
            )
            return None, _as_strings(words)
        if (plain := self._plain(text, kind)) is not None:
            return None, plain
        if not kind and (
            not len(sample)
            or np.isnan(Numerals.parse(Suffixes.of(sample, numbers=False).bare).values).mean() > 0.7
            or _share(sample, r"^\d{17,}$") > 0.5
        ):
            return None, _as_strings(words)
        unit = ((self.earlier and self.earlier.units) or {}).get(name)
        self._suffixes[name] = Suffixes.of(text, numbers=bool(kind), unit=unit)
        numerals = Numerals.parse(self._suffixes[name].bare)
        if kind or _mostly(text, np.isnan(numerals.values)):
            return text, numerals
        others = text.filter(np.isnan(numerals.values)).drop_null()
        if 2 * len(others) <= len(text) - text.null_count:
            self._reports[name].doubt(
                f"Column {name!r} mixes numbers with text such as {quoted(pc.unique(others)[:3].to_pylist())}, and is "
                f"taken as categories. Pass kinds={{{name!r}: 'number'}} to take that text as missing."
            )
        return None, _as_strings(words)

    def _plain(self, text: Text, kind: str | None) -> Any:
        if not kind and _share(text.slice(0, 1000), r"^0\d{2,}$") > 0:
            return None
        numbers = cast_plainly(text)
        return None if numbers is None or (numbers.dtype.kind == "f" and self.reading.decimal == ",") else numbers

    def _numbers(self, name: str, text: Text, numerals: Numerals) -> Any:
        strictly = self.earlier is None and self.reading.decimal is not None
        decimal = self.reading.decimal if strictly else _winner(numerals.votes) or self.decimal
        if decimal is None:
            decimal = self._assume_decimal(name, text, numerals) if numerals.either.any() else "."
        if min(numerals.votes.values()) and not strictly:
            self._reports[name].doubt(
                f"Column {name!r} has both decimal points and decimal commas. Each is taken as written."
            )
        values, whole = numerals.read_with(decimal, strictly=strictly)
        self._report_bad(name, text, np.isnan(values), "numbers")
        values = self._suffixes[name].apply(name, values, self._reports[name])
        if numerals.unit:
            self.units[name] = numerals.unit
            before = ((self.earlier and self.earlier.units) or {}).get(name, numerals.unit)
            if before != numerals.unit:
                self._reports[name].doubt(f"Column {name!r} is in {numerals.unit}, but was in {before} for training.")
            self._reports[name].note(f"Column {name!r} is read as numbers, without the {numerals.unit!r} in its cells.")
        return with_gaps(np.nan_to_num(values).astype(np.int64), np.isnan(values)) if whole else values

    def _assume_decimal(self, name: str, text: Text, numerals: Numerals) -> str:
        """The decimal mark for a column such as 1,234 and 5,678, in a file that does not show it anywhere."""
        cell = text[int(numerals.either.argmax())].as_py()
        same_style = self.earlier is not None and self.earlier.separator == self.separator
        if self.reading.decimal and (same_style or "," in cell):
            return self.reading.decimal
        before = self.earlier.decimal if self.earlier and same_style else None
        decimal = before or ("," if self.separator == ";" and "," in cell else ".")
        if "," in cell or decimal == "," or (self.separator == ";" and not before) or self.reading.decimal == ",":
            meaning = "a fraction" if decimal in cell else "thousands"
            way_out = (
                "If that is wrong, write it as 1234 or 1.234" if self.earlier else "Pass decimal='.' or decimal=','"
            )
            self._reports[name].doubt(
                f"In column {name!r}, {cell!r} may be a fraction or thousands, and is taken as {meaning}. {way_out}."
            )
        return decimal

    def _dates(self, name: str, text: Text, dates: Dates) -> Any:
        proven = next((order for order in (_winner(dates.votes), self.dayfirst) if order is not None), None)
        given = self.reading.dayfirst
        dayfirst = given if given is not None and (self.earlier is None or proven is None) else proven
        if dates.either.any():
            cell = text[int(dates.either.argmax())].as_py()
            if dayfirst is None:
                hints = (
                    self.earlier and self.earlier.dayfirst,
                    dates.likelier_order(),
                    "." in cell[:3] or self.decimal == ",",
                )
                self.assumed_dayfirst = dayfirst = next(bool(hint) for hint in hints if hint is not None)
                way_out = "Write it as YYYY-MM-DD if that is wrong" if self.earlier else "Pass dayfirst=True or False"
                self._reports[name].doubt(
                    f"In column {name!r}, {cell!r} may be day first or month first, and is taken as "
                    f"{_ORDERS[dayfirst]}. {way_out}."
                )
            elif given is None and min(dates.votes.values()):
                self._reports[name].doubt(f"Column {name!r} has dates in both orders, and is read {_ORDERS[dayfirst]}.")
        if dates.serial:
            self._reports[name].doubt(f"The numbers in column {name!r} are taken as a spreadsheet's days since 1900.")
        self._report_bad(name, text, np.isnat(dates.by_order[bool(dayfirst)]), "dates")
        local = dates.by_order[bool(dayfirst)]
        return self.dates.without_zone(name, local, dates.ahead, self._reports[name], dates.unknown_zones)

    def _report_bad(self, name: str, text: Text, unread: NDArray[np.bool_], wanted: str) -> None:
        rows = np.flatnonzero(unread & flags(pc.is_valid(text)))
        if len(rows):
            guessed = self.earlier is None and name not in (self.reading.kinds or {})
            cells = (f"{self.place(row)} ({short(text[row].as_py())})" for row in map(int, rows))
            self._reports[name].doubt(
                f"Column {name!r} holds {wanted}, but for {count(len(rows), 'cell')} taken as missing: "
                f"{listed(cells, len(rows), 10)}." + " Pass kinds= to change that." * (guessed and wanted == "numbers")
            )


def _winner(votes: Mapping[Choice, int]) -> Choice | None:
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _proven_marks(values: Any) -> list[str]:
    """The decimal marks that a column shows beyond doubt."""
    if isinstance(values, Numerals):
        return [mark for mark, votes in values.votes.items() if votes]
    return ["."] if not isinstance(values, Dates) and values.dtype.kind == "f" and not np.isnan(values).all() else []


def _spelled(mark: str | float) -> str:
    return mark.strip() if isinstance(mark, str) else repr(mark).removesuffix(".0")


def _without(text: Text, gaps: Any) -> Text:
    return pc.if_else(gaps, None, text) if pc.any(gaps).as_py() else text


def _is_tidy_words(text: Text, marks: list[str]) -> bool:
    """Whether this is a few plain words that recur, which need no reading at all."""
    for cells in (text.slice(0, 1000), text):
        distinct = pc.unique(cells)
        if not 0 < len(distinct) < 500 or _share(distinct, r"^[A-Za-z][ -~]*\b$") < 1:
            return False
    if any(_share(distinct, pattern) for pattern in (DATE, SHORT_MONTH, NUMERIC_GAPS, "(?i)^(true|false|inf)")):
        return False
    return not set(distinct.to_pylist()) & set(marks)


def _sample(text: Text) -> Text:
    """Filled cells from all over the column."""
    rows = np.flatnonzero(flags(pc.is_valid(text)))
    return take(text, rows[:: max(1, len(rows) // 500)])


def _share(text: Text, pattern: str) -> float:
    return float(flags(pc.match_substring_regex(text, pattern)).mean()) if len(text) else 0.0


def _mostly(text: Text, unread: NDArray[np.bool_]) -> bool:
    """Whether the cells that could not be read are slips, rather than a sign that the column is categories."""
    bad = text.filter(unread).drop_null()
    filled = len(text) - text.null_count
    if not len(bad):
        return True
    if len(bad) > max(2, filled / 20) and pc.count_distinct(text).as_py() <= min(12, filled / 3):
        return False  # such as 1, 2, 3 and "4+"
    return len(bad) <= filled / 5 or (2 * len(bad) < filled and pc.count_distinct(bad).as_py() <= 3)


def _as_strings(text: Text) -> Any:
    if pc.all(pc.string_is_ascii(text)).as_py() is False:
        distinct = pc.unique(text)
        text = pa.array(_composed(distinct.to_pylist()), TEXT).take(pc.index_in(text, distinct))
    return text.to_pandas().array


def _composed(cells: Iterable[str | None]) -> list[str | None]:
    """Accents as one character, and no-break spaces as plain ones, so that what looks the same is the same."""
    return [cell and re.sub("[\u00a0\u202f]", " ", unicodedata.normalize("NFC", cell)) for cell in cells]
