"""Plain, checksummed HDF5: writes arrays and JSON, and reads nothing else from a file that anyone may have made."""

import contextlib
import io
import json
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from netkiln.errors import FileError, FormatError, NetkilnError
from netkiln.files import replacing

MOST_TEXT_BYTES = 2**26
_CHUNK_ELEMENTS = 2**20


def text(value: Any) -> NDArray[Any]:
    """JSON as one fixed-length string. Variable-length ones have no checksum."""
    return np.array([json.dumps(value, allow_nan=False).encode("ascii")])


def write(path: str | os.PathLike[str], attributes: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    # The file is made in memory, so a full disk is an ordinary error from Python, not one deep inside the library.
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        file.attrs.update(attributes)
        for name, values in arrays.items():
            rows = max(_CHUNK_ELEMENTS // max(math.prod(values.shape[1:]), 1), 1)
            chunks = (min(rows, len(values)), *values.shape[1:]) if values.ndim and values.size else None
            file.create_dataset(name, data=values, chunks=chunks, fletcher32=chunks is not None)
    with replacing(path) as target:
        target.write(image.getbuffer())


class Reader:
    def __init__(self, file: h5py.File, path: Path) -> None:
        self.file, self.path = file, path

    def damaged(self, why: str) -> FormatError:
        return FormatError(f"{self.path} is damaged, or was not written by netkiln: {why}")

    def attribute(self, name: str) -> Any:
        """One number or fixed-length string, or None."""
        if name not in self.file.attrs:
            return None
        stored = self.file.attrs.get_id(name)
        return self.file.attrs[name].item() if stored.shape == () and stored.dtype.kind in "iS" else None

    def find(self, name: str) -> Any:
        """The object at a path of hard links, or None."""
        found = self.file
        for step in name.split("/"):
            link = found.get(step, getlink=True) if isinstance(found, h5py.Group) else None
            if link is None:
                return None
            if not isinstance(link, h5py.HardLink):
                raise self.damaged(f"{name} is a link to somewhere else.")
            found = found[step]
        return found

    def dataset(self, name: str, kinds: str, shape: tuple[int, ...] | None = None) -> h5py.Dataset:
        """Checked, but not yet read. All its bytes are in the file, so it cannot be larger than that."""
        found = self.find(name)
        if not isinstance(found, h5py.Dataset):
            raise self.damaged(f"it has no {name}.")
        if found.dtype.kind not in kinds or found.shape is None or (shape is not None and found.shape != shape):
            raise self.damaged(f"{name} is {found.dtype} {found.shape}, which its description does not allow.")
        layout = found.id.get_create_plist()
        filters = {layout.get_filter(i)[0] for i in range(layout.get_nfilters())}
        if found.is_virtual or found.external or filters - {h5py.h5z.FILTER_FLETCHER32}:
            raise self.damaged(f"{name} is compressed, or stored outside the file.")
        if not found.nbytes <= found.id.get_storage_size() <= self.file.id.get_filesize():
            raise self.damaged(f"the file does not hold all of {name}.")
        return found

    def json(self, name: str) -> Any:
        found = self.dataset(name, "S", (1,))
        if found.nbytes > MOST_TEXT_BYTES:
            raise self.damaged(f"{name} has {found.nbytes:,} bytes, and the limit is {MOST_TEXT_BYTES:,}.")
        return json.loads(found[0])


@contextlib.contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Reader]:
    """Any fault that the file's contents cause inside the block becomes a FormatError."""
    path = Path(path).expanduser()
    try:
        stream = path.open("rb")
    except OSError as error:
        raise FileError(f"{path} cannot be opened: {error.strerror}.") from None
    with stream:
        if not h5py.is_hdf5(path):
            raise FormatError(f"{path} is not an HDF5 file, so it is not a saved model.")
        try:
            with h5py.File(stream, "r") as file:
                yield Reader(file, path)
        except NetkilnError:
            raise
        except (OSError, RuntimeError, LookupError, TypeError, ValueError, OverflowError, AttributeError) as error:
            raise FormatError(f"{path} is damaged or incomplete ({error}). Use another copy of it.") from error
