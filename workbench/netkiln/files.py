"""Writes a file so that a crash or a full disk leaves the earlier one whole, and knows what Windows refuses."""

import contextlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from netkiln.errors import FileError

_ON_WINDOWS = os.name == "nt"
_PAUSES = (0.01, 0.04, 0.15, 0.3, 0.5, 1)  # seconds
_FORBIDDEN = re.compile(r'[:*?"<>|\x00-\x1f]')
_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[1-9¹²³]) *(?=\.|$)", re.IGNORECASE)


def fault_of_name(name: str) -> str:
    """Why this system cannot give a file or a folder this name; or "".

    Windows itself refuses only some. What is written to `12:30.csv` or to `nul.csv` is lost without an error.
    """
    if not _ON_WINDOWS:
        return ""
    if found := _FORBIDDEN.search(name):
        return f"Windows allows no {found[0]!r} in a name"
    if found := _DEVICE.match(name):
        return f"Windows keeps the name {found[1]!r} for a device"
    return "Windows allows no dot or space at the end of a name" * name.endswith((".", " "))


def move(source: Path, target: Path) -> None:
    """Windows neither moves nor replaces a file that is open, as one is for a moment while a virus scanner reads it."""
    for pause in _PAUSES * _ON_WINDOWS:
        try:
            return os.replace(source, target)
        except PermissionError:
            time.sleep(pause)
    return os.replace(source, target)


def reason(error: OSError) -> str:
    """Why a file could not be moved, replaced or deleted. Windows says "Access is denied" of one that is open."""
    if _ON_WINDOWS and isinstance(error, PermissionError) and os.path.isfile(error.filename2 or error.filename or ""):
        return "the file is open in a program, or is read-only. Close it there, or choose another name"
    return str(error.strerror).rstrip(".")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream to a temporary file, which takes the place of `path` once it is complete and on the disk."""
    if os.fspath(path).lower() != os.devnull and (fault := fault_of_name(Path(path).name)):
        raise FileError(f"{path} cannot be written: {fault}. Choose another.")
    target = Path(path).expanduser().resolve()
    temporary = target.parent / f".netkiln-{secrets.token_hex(6)}.tmp"
    try:
        if target.is_char_device() or target.is_fifo():  # such as /dev/stdout, which must not be replaced
            with target.open("wb") as stream:
                yield stream
            return
        with temporary.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.is_file() and not _ON_WINDOWS:  # where a read-only copy could not be deleted again
            shutil.copymode(target, temporary)
        move(temporary, target)
    except OSError as error:
        why = reason(error) if target.parent.is_dir() else f"there is no folder {target.parent}"
        raise FileError(f"{path} cannot be written: {why}.") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
