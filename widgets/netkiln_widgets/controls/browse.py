"""A button that opens a dialog for picking a file or a folder of the kernel's computer."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import psutil

from netkiln.data.archives import is_hidden
from netkiln_widgets.controls.listening import module_of

MOST_ENTRIES = 300


class Browse(anywidget.AnyWidget):
    """Calls `on_path`, inside `attempt`, with each path that is picked."""

    _esm = module_of(Path(__file__).with_suffix(".js"))
    _css = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")

    def __init__(self, on_path: Callable[[Path], Any], attempt: Callable[..., Any]) -> None:
        super().__init__()
        self._on_path, self._attempt = on_path, attempt
        self.on_msg(lambda _, message, __: self._hear(**message))

    def _hear(self, path: str = "", folder: str = "", words: str = "") -> None:
        if not path:
            self.send(listing(Path(folder).absolute(), words))
            return
        chosen = Path(path)
        is_below = Path.cwd() in chosen.parents and not chosen.relative_to(Path.cwd()).parts[0].startswith("~")
        self._attempt(self._on_path, chosen.relative_to(Path.cwd()) if is_below else chosen)


def listing(folder: Path, words: str = "") -> dict[str, Any]:
    """What the dialog shows of the folders and files whose names hold `words`."""
    crumbs = [(each.name or str(each), str(each)) for each in (*reversed(folder.parents), folder)]
    found: list[Path] = []
    try:
        with os.scandir(folder) as entries:
            fitting = [x for x in entries if not is_hidden(x.name) and words.casefold() in x.name.casefold()]
        found = [Path(x) for x in sorted(fitting, key=lambda x: (not x.is_dir(), x.name.casefold()))[:MOST_ENTRIES]]
        remark = f"{len(fitting) - len(found):,} more. Search to find them." * (len(fitting) > len(found))
        remark = remark if fitting else "No name has that in it." if words else "This folder is empty."
    except OSError as error:
        remark = f"This folder cannot be read: {error.strerror}."
    shown = [(x.name, str(x), None if x.is_dir() else x.stat().st_size) for x in found if os.path.exists(x)]
    if folder.drive and folder == folder.parent:  # Windows has no folder above its drives
        drives = [each.mountpoint for each in psutil.disk_partitions(all=True) if Path(each.mountpoint) != folder]
        shown = [*((each, each, None) for each in drives if words.casefold() in each.casefold()), *shown]
    return {"folder": str(folder), "crumbs": crumbs, "entries": shown, "remark": remark}
