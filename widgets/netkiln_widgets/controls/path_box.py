"""The ways to give a file: picking it, uploading or dropping it, and typing its path."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from netkiln.errors import OptionError
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.browse import Browse
from netkiln_widgets.controls.elements import button, on_change, styled
from netkiln_widgets.controls.upload import Upload
from netkiln_widgets.sources.opening import ARRAY_SUFFIXES

_TABLES = ".csv .tsv .txt .dat .data .xlsx .xlsm .xlsb .xls .ods .parquet .feather .json .jsonl .arff"
SUFFIXES = (*_TABLES.split(), ".gz", ".zip", ".tar", ".tgz", ".keras", *ARRAY_SUFFIXES)
MOST_SUGGESTIONS = 50


class PathBox:
    """Calls `on_path`, inside `attempt`, with each path that is picked, uploaded, dropped or typed."""

    def __init__(self, label: str, on_path: Callable[[Path], Any], attempt: Callable[..., Any], takes: str) -> None:
        self._label, self._on_path = label, on_path
        self.path = lazy_widgets.Combobox(
            description=label,
            placeholder=takes,
            tooltip="A path, from the notebook's folder. Enter opens it.",
            options=suggest_paths(""),
        )
        self.open = button("Open", "Read what is at this path", lambda: attempt(self._open), "open")
        self.browse = Browse(self._use_picked, attempt)
        self.upload = Upload(self._use_uploaded, attempt)
        on_change(self.path, self._suggest)
        # A text box tells of Enter in a message of its own; `on_submit`, which reads that, is deprecated.
        self.path.on_msg(lambda *_: attempt(self._open))
        self.widgets = [styled(self.path, "field", "inline", "path"), self.open, self.browse, self.upload]

    def clear(self) -> None:
        self.path.value = ""

    def _suggest(self, typed: str) -> None:
        self.path.options = suggest_paths(typed)

    def _use_picked(self, path: Path) -> None:
        self.path.value = str(path)
        self._on_path(path)

    def _use_uploaded(self, path: Path) -> None:
        self.clear()
        self._on_path(path)

    def _open(self) -> None:
        if not self.path.value.strip():
            raise OptionError(f"Type a path in the {self._label} box, or upload a file.")
        self._on_path(typed_path(self.path.value))


def typed_path(text: str) -> Path:
    """Without the quotes that "Copy as path" puts around it on Windows."""
    text = text.strip()
    return Path(text[1:-1] if len(text) > 2 and text[0] == text[-1] == '"' else text)


def suggest_paths(typed: str) -> list[str]:
    """The data files and folders whose paths begin with `typed`."""
    folder, start = os.path.split(typed)
    try:
        with os.scandir(os.path.expanduser(folder) or ".") as entries:
            names = (
                entry.name + os.sep * entry.is_dir()
                for entry in entries
                if entry.name.startswith(start)
                and not entry.name.startswith(".")
                and (entry.is_dir() or entry.name.lower().endswith(SUFFIXES))
            )
            return sorted(os.path.join(folder, name) for name in itertools.islice(names, MOST_SUGGESTIONS))
    except (OSError, ValueError):  # half typed
        return []
