"""Finds the examples in a folder or an archive, and tells their parts and classes from the folders' names."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from netkiln.data.archives import is_archive, is_hidden, unpacked
from netkiln.data.files import cannot_open
from netkiln.data.report import Report, count, quoted
from netkiln.errors import DataError, OptionError

_PART_WORDS = {
    "train": "train|training",
    "validation": "val|valid|validate|validation|dev",
    "test": "test|testing",
    "holdout": "eval|evaluation|holdout",  # the test part, or the validation part beside a test folder
}
_PARTS = {part: re.compile(f"({words})(s|sets?|data|images|imgs)?") for part, words in _PART_WORDS.items()}
_WORD = re.compile(r"\d+|[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+")


class FileKind(NamedTuple):
    """What a loader looks for."""

    noun: str
    formats: str  # in words
    suffixes: Collection[str]
    unsupported: Collection[str]  # of files that hold such examples, but are not read
    other_way: str = ""  # to give classes, than by folders


class Entry(NamedTuple):
    """A file, and where it lies below the folder that it was found in."""

    path: Path
    steps: tuple[str, ...]  # its folders, and then its own name

    @property
    def name(self) -> str:
        return "/".join(self.steps)


def words_of(name: str) -> list[str]:
    """`TrainingSet_01` has training, set and 01."""
    return [word.lower() for word in _WORD.findall(name)]


def part_named(name: str) -> str | None:
    """The one part that a name such as `training_set` or `seg_test` speaks of."""
    found = {part for word in words_of(name) for part, pattern in _PARTS.items() if pattern.fullmatch(word)}
    return found.pop() if len(found) == 1 else None


def open_folder(path: Any, loader: str) -> Path:
    """The folder itself, or the one that an archive is unpacked into."""
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"{loader} needs the path of a folder, but got {path!r:.60}. For arrays use data.arrays.")
    if is_archive(path):
        return unpacked(path)
    try:
        os.listdir(folder := Path(path).expanduser())
    except (OSError, ValueError) as error:
        raise cannot_open(path, error) from None
    return folder


def all_files(folder: Path) -> list[Entry]:
    """The files in `folder` and below it that are not hidden, in order."""
    files: list[Entry] = []
    seen = set()

    def refuse(error: OSError) -> None:
        raise cannot_open(error.filename, error)

    for root, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        if (real := os.path.realpath(root)) in seen:  # a link that leads back
            folders.clear()
            continue
        seen.add(real)
        above = (here := Path(root)).relative_to(folder).parts
        files += [Entry(here / name, (*above, name)) for name in sorted(names) if not is_hidden(name)]
    return files


def of_kind(files: list[Entry], kind: FileKind, report: Report) -> list[Entry]:
    if stray := [each for each in files if each.path.suffix.lower() not in kind.suffixes]:
        say = report.doubt if any(each.path.suffix.lower() in kind.unsupported for each in stray) else report.note
        names = quoted((each.name for each in stray), 5)
        say(f"Skipped {count(len(stray), 'file')} of a type other than {kind.formats}: {names}.")
    return [each for each in files if each.path.suffix.lower() in kind.suffixes]


def files_in(source: Any, kind: FileKind, report: Report) -> tuple[list[Entry], bool] | None:
    """Those of a folder, an archive, a file or a list of files; and whether each was asked for by name."""
    if isinstance(source, str | os.PathLike):
        if (folder := unpacked(source) if is_archive(source) else Path(source).expanduser()).is_dir():
            return of_kind(all_files(folder), kind, report), False
        source = [source]
    if hasattr(source, "iloc") and source.ndim == 1:  # a table's column of files
        source = list(source)
    if isinstance(source, list | tuple) and source and all(isinstance(each, str | os.PathLike) for each in source):
        return [Entry(Path(each).expanduser(), (os.fspath(each),)) for each in source], True
    return None


def by_folder(files: Iterable[Entry]) -> dict[str, list[Entry]]:
    """The files of each top folder, as they lie below it. Those in no folder are left out."""
    folders = defaultdict(list)
    for each in files:
        if len(each.steps) > 1:
            folders[each.steps[0]].append(Entry(each.path, each.steps[1:]))
    return dict(folders)


def parts_by_name(names: Iterable[str]) -> dict[str, str]:
    """Which of these folders is each part. Empty unless one of them is for training."""
    found = defaultdict(list)
    for name in names:
        if part := part_named(name):
            found[part].append(name)
    if "holdout" in found:
        found.setdefault("validation" if "test" in found else "test", found.pop("holdout"))
    parts = {}
    for part, several in found.items() if "train" in found else ():
        plain = [name for name in several if re.fullmatch(_PART_WORDS[part], name.lower())] or several
        if len(plain) > 1:
            raise DataError(
                f"Each of the folders {quoted(plain)} could be the {part} part. Pass the training folder itself, "
                "and another as test=."
            )
        parts[part] = plain[0]
    return parts


def parts_of_classes(folder: Path, files: list[Entry], kind: FileKind, report: Report) -> dict[str, list[Entry]]:
    """The files of each part, "train" at least. The first of a file's steps is its class."""
    files = _unwrapped(files, kind, report)
    folders = by_folder(files)
    classed = {name: inside for name, inside in folders.items() if by_folder(inside)}
    named = parts_by_name(classed)
    if len(named) == 1 and len(classed) == len(folders) > 1 and len(words_of(named["train"])) > 1:
        # Such as freight_train beside bus, unless the others repeat its folders or are a part without labels.
        own = by_folder(_unwrapped(classed[named["train"]], kind, Report())).keys()
        alike = [name for name, inside in classed.items() if by_folder(inside).keys() == own]
        named = named if set(alike) - {named["train"]} else {}
    if not named:
        return {"train": _in_classes(folder, files, kind, report)}
    parts = {"train": _in_classes(folder, _unwrapped(folders[named["train"]], kind, report), kind, report)}
    classes = {each.steps[0].casefold() for each in parts["train"]}
    for part, name in list(named.items()):
        if part == "train":
            continue
        if inside := _in_known_classes(folders[name], classes, kind, report):
            parts[part] = inside
        else:
            del named[part]
    report.note(f"The folders {quoted(named.values())} are taken as parts of the split.")
    if others := [name for name in folders if name not in named.values()]:
        say = report.doubt if classed.keys() & others else report.note
        say(f"Skipped the folders {quoted(others)}, which are no part with the classes of {named['train']!r}.")
    return parts


def held_out_part(folder: Path, classes: Iterable[Any], kind: FileKind, report: Report) -> list[Entry]:
    """The files of a folder that was given as the test part, or of that part within it."""
    files = of_kind(all_files(folder), kind, report)
    if known := _in_known_classes(files, {str(each).casefold() for each in classes}, kind, report):
        return known
    parts = parts_of_classes(folder, files, kind, report)
    return parts.get("test") or parts["train"]


def _in_known_classes(files: list[Entry], classes: set[str], kind: FileKind, report: Report) -> list[Entry]:
    """The files of a held-out part, from the depth at which its folders have names among `classes`, in lower case."""
    while len(folders := by_folder(files)) == 1 and not classes & {name.casefold() for name in folders}:
        (files,) = folders.values()
    return _in_folders(files, kind, report) if classes & {name.casefold() for name in folders} else []


def _unwrapped(files: list[Entry], kind: FileKind, report: Report) -> list[Entry]:
    """Without the folders that an archive wraps around all the others."""
    while len(folders := by_folder(files)) == 1 and by_folder(inside := next(iter(folders.values()))):
        _in_folders(files, kind, report)
        files = inside
    return files


def _in_folders(files: list[Entry], kind: FileKind, report: Report) -> list[Entry]:
    if loose := [each.name for each in files if len(each.steps) == 1]:
        report.doubt(f"Left out {count(len(loose), kind.noun)} outside any class's folder: {quoted(loose, 5)}.")
    return [each for each in files if len(each.steps) > 1]


def _in_classes(folder: Path, files: list[Entry], kind: FileKind, report: Report) -> list[Entry]:
    inner = {name: set(by_folder(inside)) for name, inside in by_folder(files).items()}
    all_parts = len(inner) > 1 and all(map(part_named, inner)) and len(set(map(part_named, inner))) > 1
    if not inner or all_parts:
        where = f"in {quoted(inner)}, which name parts and not classes" if inner else "and none in a folder"
        raise DataError(
            f"{folder} has {count(len(files), kind.noun)} {where}. Put the {kind.noun}s of each class in a folder "
            f"with its name, such as cats/ and dogs/{kind.other_way}."
        )
    for name in [name for name, own in inner.items() if len(own) > 1 and own == inner.keys() - {name}]:
        report.doubt(f"Skipped the folder {name!r}, which repeats the folders beside it.")
        files = [each for each in files if each.steps[0] != name]
        del inner[name]
    shared = sorted(set.intersection(*inner.values()))
    if len(inner) > 1 and len(shared) > 1 and not all(map(part_named, shared)):
        report.doubt(
            f"The classes are taken to be {quoted(inner)}, though each holds the folders {quoted(shared)}. If those "
            "are the classes, pass the training folder itself, and another as test=."
        )
    return _in_folders(files, kind, report)
