"""A table that names image files, and has a label for each."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netkiln.data.encoding.targets import is_one_hot
from netkiln.data.folders import Entry, part_named
from netkiln.data.pictures.pairing import part_folder
from netkiln.data.report import Report, count, quoted
from netkiln.errors import DataError, OptionError

if TYPE_CHECKING:
    from pandas import DataFrame

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_LABEL_NAME = re.compile(r"(?i)(labels?|class(es)?|category|target|y)([\W_]?(name|id))?")


def table_among(files: list[Entry]) -> Path | None:
    """The only table, or the only one that is named as that of the training part or of labels."""
    tables = [each.path for each in files if each.path.suffix.lower() in TABLE_SUFFIXES]
    training = [path for path in tables if part_named(path.stem) == "train"]
    labels = [path for path in tables if "label" in path.stem.lower()]
    return next((found[0] for found in (tables, training, labels) if len(found) == 1), None)


class FileIndex:
    """Finds a file by its name, with or without its suffix and some of its folders."""

    def __init__(self, files: list[Entry], part: str) -> None:
        self._part, self._by_name = part, defaultdict(list)
        for each in files:
            for name in {_plain(each.path.name), _plain(each.path.stem)}:
                self._by_name[name].append(each)

    def find(self, cell: Any) -> list[Entry]:
        """The files that it suits best."""
        text = f"{cell:.0f}" if isinstance(cell, float) and cell.is_integer() else str(cell)
        *folders, name = PurePosixPath(text.strip().replace("\\", "/")).parts or ("",)

        def fit(entry: Entry) -> tuple[int, bool]:
            same = [a == b for a, b in zip(folders[::-1], entry.path.parts[-2::-1], strict=False)]
            return [*same, False].index(False), part_named(part_folder(entry)) == self._part

        found = self._by_name.get(_plain(name), [])
        best = max(map(fit, found)) if len(found) > 1 else None
        return [each for each in found if best is None or fit(each) == best]


def _plain(name: str) -> str:
    """A spreadsheet drops the zeros of 007, and macOS may store ó as o and an accent."""
    return name.lstrip("0") if name.isdecimal() else unicodedata.normalize("NFC", name).casefold()


def labelled(
    source: Any, files: list[Entry], target: Any, part: str, report: Report
) -> tuple[list[Entry], list[str], NDArray[Any], list[str]]:
    """The files that the table names, the targets' names, their values (rows, targets), and each file's part."""
    from netkiln.data.reading.options import Reading
    from netkiln.data.tables.dataset import OpenTable

    opened, index = OpenTable.of(source, Reading()), FileIndex(files, part)
    if not opened.frame.empty and any(index.find(name) for name in opened.frame.columns):  # a first row, not a header
        opened = OpenTable.of(source, Reading(header=False))
    report.include(opened.report, "Labels: ")
    frame = opened.frame
    hits = {name: len({x.path for cell in frame[name][:1000] for x in index.find(cell)[:1]}) for name in frame}
    if not hits[column := max(hits, key=lambda name: (hits[name], frame[name].dtype.kind not in "iuf"))]:
        raise DataError(
            f"No column of {opened.name} names the images, which are {quoted((each.name for each in files), 3)}. "
            f"Its columns are {quoted(frame.columns)}."
        )
    others = frame.drop(columns=column)
    splits = [name for name in others if _holds_parts(others[name].unique())]
    names, values = _targets(others.drop(columns=splits), target, opened.name)
    report.note(
        f"In {opened.name}, {column!r} names the images and the target is {quoted(names)}. Choose with target=."
    )
    found = [index.find(cell) for cell in frame[column]]
    for cell, several in ((cell, each) for cell, each in zip(frame[column], found, strict=True) if len(each) > 1):
        raise DataError(f"{cell!r} in {opened.name} could be any of {quoted(each.name for each in several)}.")
    if absent := [cell for cell, each in zip(frame[column], found, strict=True) if not each]:
        report.doubt(f"Left out {count(len(absent), 'row')} of {opened.name} with no such image: {quoted(absent, 5)}.")
    gaps = values.isna().any(axis=1).to_numpy()
    rows = [i for i, each in enumerate(found) if each and not gaps[i]]
    chosen = [found[i][0] for i in rows]
    if not chosen:
        raise DataError(f"No image in {opened.name} has a value for the target {quoted(names)}.")
    if repeats := len(chosen) - len(set(chosen)):
        report.doubt(f"{opened.name} names an image again in {count(repeats, 'row')}. It may be in two parts.")
    if unlisted := len(files) - len(set(chosen)):
        report.note(f"Left out {count(unlisted, 'image')} with no label in {opened.name}.")
    parts = others[splits[0]].iloc[rows].tolist() if splits else [part_folder(each) for each in chosen]
    return chosen, names, values.iloc[rows].to_numpy(), parts


def _holds_parts(values: Any) -> bool:
    return 1 < len(values) < 4 and all(isinstance(each, str) and part_named(each) for each in values)


def _targets(columns: "DataFrame", target: Any, table: str) -> tuple[list[str], "DataFrame"]:
    from netkiln.data.tables.roles import find_columns

    if target is not None:
        names = find_columns(target, columns, "target")
    else:
        names = [name for name in columns if _LABEL_NAME.fullmatch(name)] or list(columns)
    if len(names) > 1 and is_one_hot(columns[names].to_numpy()):
        return ["label"], columns[names].idxmax(axis=1).to_frame()
    if target is None and len(names) != 1:
        raise OptionError(f"Say which column of {table} is the label with target=. It has {quoted(columns, 30)}.")
    if any(columns[name].dtype.kind in "mM" for name in names):
        raise DataError(f"The target {quoted(names)} holds dates or times, but must be classes or numbers.")
    return names, columns[names].astype(
        {name: object for name in names if not isinstance(columns[name].dtype, np.dtype)}
    )
