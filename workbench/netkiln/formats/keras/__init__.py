"""Opens Keras's .h5 and .keras files, without Keras. docs/guide/keras.md is the manual."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from netkiln.errors import FormatError

if TYPE_CHECKING:
    from netkiln.formats.model_file import Contents

_ZIP = b"PK\x03\x04"
_EARLY_HDF5 = tuple(b"\x89HDF\r\n\x1a\n%c" % version for version in range(3))  # netkiln's own files have 3


def read(path: str | os.PathLike[str]) -> "Contents | None":
    """None if the file is not Keras's. For one of netkiln's own, its first bytes tell."""
    path = Path(path).expanduser()
    if os.path.isfile(path / "saved_model.pb"):
        raise FormatError(f'{path} is a TensorFlow SavedModel. In Keras, save it again with model.save("model.keras").')
    start = _ZIP if os.path.isfile(path / "config.json") else b""
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with path.open("rb") as stream:
            start = stream.read(9)
    if not start.startswith((_ZIP, *_EARLY_HDF5)):
        return None
    from netkiln.formats.keras.importing import contents

    return contents(path, is_hdf5=not start.startswith(_ZIP))
