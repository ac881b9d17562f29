"""Opens data files."""

import gzip
import os
import zlib
from pathlib import Path

from netkiln.data.limits import check_fits, memory_allowance
from netkiln.errors import DataError, FileError

_GROWTH = 4  # the bytes, their text, the cells and the values exist side by side


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """All of a file, unpacked if it is gzipped."""
    way_out = "Use a part of it, or save it as .npy or HDF5, which data.arrays reads a batch at a time."
    try:
        with Path(path).expanduser().open("rb") as stream:
            check_fits(_GROWTH * os.fstat(stream.fileno()).st_size, f"Reading {os.fspath(path)}", way_out)
            source = gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
            size = os.fstat(stream.fileno()).st_size if source is stream else 0
            blocks = [source.read(size)]
            while size <= memory_allowance() // _GROWTH and (block := source.read(1 << 22)):
                blocks.append(block)
                size += len(block)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{os.fspath(path)} is a damaged or cut-off gzip file ({error}). Fetch it again.") from None
    except (OSError, ValueError) as error:
        raise cannot_open(path, error) from None
    check_fits(_GROWTH * size, f"Reading even a part of {os.fspath(path)}", way_out)
    return b"".join(blocks)


def cannot_open(path: str | os.PathLike[str], error: Exception) -> FileError:
    where = "" if Path(path).expanduser().is_absolute() else f" The working folder is {Path.cwd()}."
    return FileError(f"Cannot open {os.fspath(path)}: {getattr(error, 'strerror', None) or error}.{where}")
