"""Decides which of a table's columns are inputs, and how each is encoded."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from netkiln.data.encoding.free_text import FreeText
from netkiln.data.encoding.indexed import Indexed
from netkiln.data.encoding.inputs import PERIOD, Categorical, Input, Measured, numbers_in
from netkiln.data.encoding.labels import UNSEEN, Labels, loose, positions
from netkiln.data.limits import MAX_CATEGORIES
from netkiln.data.parallel import in_parallel
from netkiln.data.reading.options import Precedent, Reading
from netkiln.data.report import Report, listed, quoted
from netkiln.errors import DataError, OptionError, TooLargeError, unknown

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^id[\W_]|^unnamed: \d+$)|[a-z](Id|ID)$")
_UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{2}"  # about a word of Chinese, say
ROW_NUMBER, FREE_TEXT = "it numbers the rows", "it is free text"
_IDENTIFIER, _MANY = "it is an identifier: its values hardly repeat", "categories, which only an embedding can take"


@dataclass(frozen=True)
class Column:
    """What a table's column is, and what became of it."""

    name: str
    role: Literal["input", "target", "left out"]
    kind: str  # number, category, date, period or text
    gaps: int
    reason: str = ""  # why it is left out


def find_columns(wanted: Any, frame: pd.DataFrame, option: str) -> list[str]:
    names = [str(name) for name in (wanted if pd.api.types.is_list_like(wanted) else [wanted])]
    if not names:
        raise OptionError(f"{option} needs at least one column name. The choices are: {quoted(frame.columns, 30)}.")
    found = positions(names, list(frame.columns))
    if UNSEEN in found:
        raise OptionError(f"{option}: {unknown('column', names[found.index(UNSEEN)], frame.columns)}")
    return list(frame.columns[list(dict.fromkeys(found))])


def assign_roles(
    frame: pd.DataFrame,
    training: pd.DataFrame,
    targets: list[str],
    chosen: list[str] | None,
    aside: dict[str, str],
    reading: Reading,
    precedent: Precedent,
    targets_suffice: bool = False,
) -> list[Column]:
    """What becomes of each column. `aside` has the reasons of those that serve another purpose."""
    kinds = {name: kind_of(name, frame[name], reading.kinds or {}) for name in frame.columns}
    others = [name for name in kinds if name not in targets]
    free = [name for name in others if name not in (chosen or ())]
    reasons = dict(aside)
    reasons |= {time: f"its times are part of {date!r}" for date, time in (precedent.times or {}).items()}
    reasons |= unusable(frame, training, {name: kinds[name] for name in free if name not in reasons})
    texts = [name for name in free if reasons.get(name) == FREE_TEXT and name not in (reading.kinds or {})]
    kinds |= dict.fromkeys(texts, "text")
    # Text is an input unasked only where the first release, which could not use it, refused the table.
    if chosen is not None:
        reasons = {name: _when_not_chosen("" if name in texts else reasons.get(name, "")) for name in free}
        for name in (name for name in chosen if kinds[name] == "category" and name not in (reading.kinds or {})):
            if is_free_text(training[name]) and training[name].nunique() > MAX_CATEGORIES:
                kinds[name] = "text"
    elif not targets_suffice and all(name in reasons for name in others):
        reasons = {name: reason for name, reason in reasons.items() if name not in texts and _MANY not in reason}
    if not targets_suffice and all(name in reasons for name in others):
        why = listed((f"{name!r} is left out, as {reasons[name]}" for name in others), len(others))
        way_out = "Name the columns to use with inputs=" if others else "If it has more, pass separator="
        if short := [name for name in others if "identifier" in reasons[name] and frame[name].dtype.kind == "O"]:
            way_out += f", or pass kinds={{{short[0]!r}: 'text'}} if it holds words"
        raise DataError(f"No column is left as an input: {why or 'the table has only the target'}. {way_out}.")
    gaps = {name: np.count_nonzero(column.isna()) for name, column in frame.items()}
    return [
        Column(name, "target", kind, int(gaps[name]))
        if name in targets
        else Column(name, "left out" if name in reasons else "input", kind, int(gaps[name]), reasons.get(name, ""))
        for name, kind in kinds.items()
    ]


def _is_many(reason: str) -> bool:
    return reason == _IDENTIFIER or reason.endswith(_MANY)


def _when_not_chosen(reason: str) -> str:
    """It differs from the loader's own reason wherever a layer could otherwise take the column in."""
    unchosen = "it is not among the inputs"
    return f"{reason}, and {unchosen}" if _is_many(reason) else reason or unchosen


def has_many_categories(column: Column) -> bool:
    """Whether it is left out only for the number of its values."""
    return _is_many(column.reason)


def mostly_repeats(labels: Labels) -> bool:
    """Whether most rows share their value with another, so that there is something to learn of each."""
    counts = np.bincount(labels.codes[labels.codes >= 0])
    return bool(counts[counts > 1].sum() > counts.sum() / 2)


def report_left_out(columns: list[Column], guessed: bool, report: Report) -> None:
    for reason in dict.fromkeys(each.reason for each in columns if guessed and each.reason):
        names = [each.name for each in columns if each.reason == reason]
        way = f"Pass kinds={{{names[0]!r}: 'text'}} to use it; nk.auto does so by itself" * (reason == FREE_TEXT)
        way = (
            "nk.auto learns from it, as does any network that has nk.TableEmbedding" if reason.endswith(_MANY) else way
        )
        report.note(f"Left out {quoted(names)}, as {reason}. {way or 'Choose the columns with inputs='}.")


def kind_of(name: str, column: pd.Series, declared: dict[str, str]) -> str:
    if name in declared:
        return declared[name]
    if column.dtype.kind == "M":
        return "date"
    if column.dtype.kind in "iufm":
        return "category" if _IDENTIFIER_NAME.search(name) and not (numbers_in(column) % 1 > 0).any() else "number"
    head = column.head(1000).dropna().astype(str)
    if len(head) > 3 and head.nunique() > len(head) / 2 and head.str.match(PERIOD).all():
        return "period"
    return "category"


def unusable(frame: pd.DataFrame, training: pd.DataFrame, kinds: dict[str, str]) -> dict[str, str]:
    """Those of the columns in `kinds` that a network cannot learn from, each with the reason."""
    work = [(training[name], kind) for name, kind in kinds.items()]
    reasons = dict(zip(kinds, in_parallel(lambda job: _flaw(*job), work, len(training)), strict=True))
    counters = [name for name in kinds if not reasons[name] and counts_rows(frame[name])]
    if len(counters) < sum(not reason for reason in reasons.values()):  # alone, it is the x of a curve
        reasons |= dict.fromkeys(counters, ROW_NUMBER)
    return {name: reason for name, reason in reasons.items() if reason}


def _flaw(column: pd.Series, kind: str) -> str:
    if kind != "category" and column.head(100).nunique() > 1:
        return ""
    filled = column.dropna() if column.hasnans else column
    if filled.empty:
        return "it is empty in the training rows"
    if kind not in ("category", "text"):
        return "it is constant in the training rows" if filled.min() == filled.max() else ""
    distinct = filled.nunique()
    if distinct == 1 and len(filled) == len(column):
        return "it is constant in the training rows"
    if kind == "text":
        return ""
    if is_free_text(filled):
        return FREE_TEXT
    if _hardly_repeats(distinct, len(filled)):
        return _IDENTIFIER
    if distinct > MAX_CATEGORIES:
        return f"it has {distinct:,} {_MANY}"
    return ""


def _hardly_repeats(distinct: int, rows: int) -> bool:
    return (distinct == rows > 4) or (distinct > 20 and distinct > rows / 2)


def is_free_text(column: pd.Series) -> bool:
    """Whether its values have more than three words, and are too many to be categories."""
    if not _is_wordy(column):
        return False
    return (distinct := column.nunique()) > MAX_CATEGORIES or _hardly_repeats(distinct, column.count())


def _is_wordy(column: pd.Series) -> bool:
    head = column.dropna().head(200).astype(str)
    return not head.empty and head.str.count(rf"\s+|{_UNSPACED}").mean() + 1 > 3


def counts_rows(column: pd.Series) -> bool:
    if column.dtype.kind not in "iuf" or len(column) < 5 or column.hasnans or column.iloc[0] not in (0, 1):
        return False
    return bool((np.diff(column.to_numpy()) == 1).all())


def fit_inputs(
    training: pd.DataFrame, columns: list[Column], report: Report, *, may_index: bool = False
) -> dict[str, Input]:
    """The encoding of each of the `columns`. With `may_index`, one of very many categories becomes indices."""
    work = [(each.name, each.kind, training[each.name], Report()) for each in columns]
    fitted = in_parallel(lambda job: _fit(*job, may_index), work, len(training))
    for *_, own in work:
        report.include(own)
    return {each.name: each for each in fitted}


def _fit(name: str, kind: str, column: pd.Series, report: Report, may_index: bool) -> Input:
    if column.isna().all():
        raise DataError(f"Column {name!r} is empty in the training rows, so it cannot be an input. Leave it out.")
    if kind == "text":
        return FreeText.fit(name, column)
    if kind != "category":
        return Measured.fit(name, kind, column)
    labels = Labels.of(column)
    if (distinct := len(labels.values)) > MAX_CATEGORIES:
        if distinct <= (most := Indexed.most if may_index and mostly_repeats(labels) else MAX_CATEGORIES):
            return Indexed.fit(name, labels)
        raise TooLargeError(
            f"Column {name!r} has {distinct:,} categories, but the limit is {most:,}. "
            "Leave it out of inputs, or merge its rare categories."
        )
    # The share of values that occur once is about the share of new rows whose category will be unknown.
    once = np.count_nonzero(np.bincount(labels.codes[labels.codes >= 0]) == 1)
    if is_free_text(column) or (once > max(20, len(column) / 5) and _is_wordy(column)):
        report.doubt(
            f"Column {name!r} looks like free text, but each of its values is taken as a category of its own. "
            f"Pass kinds={{{name!r}: 'text'}} to learn from its words."
        )
    doubt_spellings(name, labels, report)
    return Categorical.fit(name, labels)


def doubt_spellings(name: str, labels: Labels, report: Report) -> None:
    """Says so if labels differ only as "Male" and "male" do. Single letters are often meant to."""
    spellings: dict[object, list[str]] = {}
    for value in labels.values:
        if isinstance(value, str) and len(value) > 1:
            spellings.setdefault(loose(value), []).append(value)
    if alike := [value for values in spellings.values() if len(values) > 1 for value in values]:
        report.doubt(f"Column {name!r} has values that look alike and are kept apart: {quoted(alike)}.")
