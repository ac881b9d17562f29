"""Takes files and folders that are uploaded or dropped, in pieces: Jupyter drops the connection above 10 MB."""

import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from netkiln.data.report import short
from netkiln.errors import FileError, NetkilnError, OptionError, TooLargeError
from netkiln.files import fault_of_name
from netkiln_widgets.controls.listening import module_of
from netkiln_widgets.sources.kinds import UPLOADS

SEVERAL = "uploads"  # the folder that holds files which came together


class Upload(anywidget.AnyWidget):
    """Calls `on_path`, inside `attempt`, with each file or folder that arrives. Several files come as one folder.

    It takes what is dropped on the nearest box around it that has the class nk-drop-zone. With `words`, it is
    drawn as an area to drop on.
    """

    _esm = module_of(Path(__file__).with_suffix(".js"))
    _css = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")

    words = traitlets.Unicode().tag(sync=True)

    def __init__(self, on_path: Callable[[Path], Any], attempt: Callable[..., Any], words: str = "") -> None:
        super().__init__(words=words)
        self._on_path, self._attempt = on_path, attempt
        self._folder = tempfile.TemporaryDirectory(prefix=UPLOADS, ignore_cleanup_errors=True)  # a file may be open
        self._arriving: dict[str, Path] = {}  # the folder of each upload that is under way, since two pages may send
        self.on_msg(lambda _, message, buffers: self._hear(message, buffers))

    def close(self) -> None:
        self._folder.cleanup()
        super().close()

    def _hear(self, message: dict[str, Any], buffers: Sequence[memoryview]) -> None:
        if "paths" in message:
            self._attempt(self._use_dragged, message["paths"])
            return
        upload = message["upload"]
        try:
            self._store(message, buffers)
        except NetkilnError as error:
            if folder := self._arriving.pop(upload, None):
                shutil.rmtree(folder.parent, ignore_errors=True)
            self.send({"upload": upload, "taken": False})
            self._attempt(_fail, error)
            return
        self.send({"upload": upload, "taken": True})
        if message["last"]:
            self._attempt(self._use, self._arriving.pop(upload))

    def _store(self, message: dict[str, Any], buffers: Sequence[memoryview]) -> None:
        if "unreadable" in message:
            raise FileError(f"The browser could not read the upload: {message['unreadable']} Choose it again.")
        name = SEVERAL
        try:
            folder = self._arriving.get(message["upload"]) or self._begin(message["upload"], message["size"])
            for (name, start), content in zip(message["parts"], buffers, strict=True):
                path = _below(folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("ab" if start else "xb") as file:
                    file.write(content)
        except NetkilnError:
            raise
        except FileExistsError:
            raise FileError(f"The upload has two files named {short(name)}. Rename one of them.") from None
        except OSError as error:
            raise FileError(f"Cannot store the uploaded {short(name)}: {error.strerror}.") from None

    def _begin(self, upload: str, size: int) -> Path:
        """A folder each, since an earlier upload of the same name may still be in use."""
        if size > (free := shutil.disk_usage(self._folder.name).free):
            raise TooLargeError(
                f"The upload has {size / 1e9:,.1f} GB, but {tempfile.gettempdir()} has {free / 1e9:,.1f} GB free. "
                "Copy it to another disk of that computer, and open it there."
            )
        self._arriving[upload] = folder = Path(tempfile.mkdtemp(dir=self._folder.name), SEVERAL)
        folder.mkdir()
        return folder

    def _use(self, folder: Path) -> None:
        if not (found := [*folder.iterdir()]):
            raise FileError("The upload has no files in it. Choose a file, or a folder that has some.")
        self._on_path(found[0] if len(found) == 1 else folder)

    def _use_dragged(self, paths: list[str]) -> None:
        """From JupyterLab's file browser, so it is here already."""
        if len(paths) > 1:
            raise OptionError(f"Drag one file or one folder, not {len(paths):,}. A folder can hold them all.")
        self._on_path(Path(paths[0]).expanduser())


def _below(folder: Path, name: str) -> Path:
    parts = re.split(r"[/\\]", name)
    if any(not each.strip(". ") or "\0" in each or re.match("[A-Za-z]:", each) for each in parts):
        raise FileError(f"The upload names a path outside itself, {short(name)}, so it is not taken. Rename that file.")
    if fault := next(filter(None, map(fault_of_name, parts)), ""):
        raise FileError(f"Cannot store the uploaded {short(name)}: {fault}. Rename that file.")
    return folder.joinpath(*parts)


def _fail(error: NetkilnError) -> None:
    raise error
