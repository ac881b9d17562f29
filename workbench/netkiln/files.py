"""Writes a file so that a crash or a full disk leaves the earlier one whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from netkiln.errors import FileError


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream to a temporary file, which takes the place of `path` once it is complete and on the disk."""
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
        if target.is_file():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        why = error.strerror if target.parent.is_dir() else f"there is no folder {target.parent}"
        raise FileError(f"{path} cannot be written: {why}.") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
