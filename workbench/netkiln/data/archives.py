"""Opens zip and tar archives. Their names and sizes are checked before anything is unpacked."""

import functools
import io
import lzma
import os
import posixpath
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self

from netkiln.data.files import cannot_open
from netkiln.data.limits import MAX_ARCHIVE_FILES, MAX_FILE_BYTES, check_fits, unpacking_allowance
from netkiln.data.report import short
from netkiln.data.scratch import Scratch
from netkiln.errors import DataError, FileError, NetkilnError, TooLargeError
from netkiln.files import fault_of_name

_NAME = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
)
_BY_HAND = "If you trust it, unpack it yourself."
_OTHER_NAMES = "Unpack it yourself, with other names."


def is_archive(path: str | os.PathLike[str]) -> bool:
    """Whether a file is named as an archive. Its first bytes do not tell: a workbook is a zip too."""
    return bool(_NAME.search(os.fspath(path))) and not Path(path).expanduser().is_dir()


def is_hidden(name: str) -> bool:
    """Whether a file or folder is one that a system leaves beside the user's own."""
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


class Archive:
    """A zip or tar archive, from a path or from bytes. Use it in a `with` block.

    `sizes` has the unpacked size of each file that is not hidden, by its name with "/" between folders.
    """

    def __init__(self, source: str | os.PathLike[str] | bytes, name: str = "The archive") -> None:
        self.name = name if isinstance(source, bytes) else os.fspath(source)
        self.sizes: dict[str, int] = {}
        self._members: dict[str, Any] = {}
        try:
            self._stream: IO[bytes] = (
                io.BytesIO(source) if isinstance(source, bytes) else Path(source).expanduser().open("rb")
            )
        except (OSError, ValueError) as error:
            raise cannot_open(self.name, error) from None
        try:
            with self._explained():
                self._list()
        except BaseException:
            self._stream.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def read(self, name: str) -> bytes:
        """All of one file."""
        size = self.sizes[name]
        if size > MAX_FILE_BYTES:
            raise TooLargeError(
                f"{short(name)} in {self.name} unpacks to {size / 1e6:,.0f} MB, but the limit for one file is "
                f"{MAX_FILE_BYTES / 1e6:,.0f} MB. {_BY_HAND}"
            )
        check_fits(size, f"Unpacking {short(name)} of {self.name}", _BY_HAND)
        with self.open(name) as stream:
            return stream.read(size + 1)  # with no size, zipfile unpacks a gigabyte before it cuts to the stated one

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """One file, as a stream that ends at its stated size."""
        with self._explained(), self._open(self._members[name]) as stream:
            yield stream

    def unpack(self, folder: Path) -> None:
        """Writes every file below `folder`. No link is made, so no file can be led outside it."""
        if (size := sum(self.sizes.values())) > (free := shutil.disk_usage(folder).free):
            raise TooLargeError(
                f"{self.name} unpacks to {size / 1e9:,.1f} GB, but {folder.parent} has {free / 1e9:,.1f} GB free. "
                "Unpack it on another disk, and pass that folder."
            )
        made = set()
        for name in self.sizes:
            if fault := next(filter(None, map(fault_of_name, steps := name.split("/"))), ""):
                raise FileError(f"Cannot unpack {short(name)} of {self.name}: {fault}. {_OTHER_NAMES}")
            try:
                for above in ("/".join(steps[:count]) for count in range(1, len(steps))):
                    if above not in made:
                        (folder / above).mkdir()
                        made.add(above)
                with (folder / name).open("xb") as target:
                    for block in self._blocks(name):
                        target.write(block)
            except FileExistsError as error:  # or the classes "A" and "a" would become one, on Windows and macOS
                raise FileError(
                    f"Cannot unpack {short(name)} of {self.name}: it has another name that this disk cannot tell "
                    f"from {short(Path(error.filename).name)}, such as one in other capitals. {_OTHER_NAMES}"
                ) from None
            except OSError as error:
                raise FileError(f"Cannot unpack {short(name)} of {self.name}: {error.strerror}.") from None

    def _blocks(self, name: str) -> Iterator[bytes]:
        with self.open(name) as stream:
            while block := stream.read(1 << 20):
                yield block

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except NetkilnError:
            raise
        except _DAMAGE as error:
            why = str(error).partition("\n")[0].rstrip(":")
            raise DataError(f"{self.name} is not a sound zip or tar archive ({why}). Fetch it again.") from None

    def _list(self) -> None:
        limit = unpacking_allowance(self._stream.seek(0, os.SEEK_END))
        self._stream.seek(0)
        zipped = self._stream.read(4) in (b"PK\3\4", b"PK\5\6")
        self._stream.seek(0)
        total = 0
        for number, (name, size, member) in enumerate(self._zipped() if zipped else self._tarred(), 1):
            if (total := total + size) > limit:
                raise TooLargeError(
                    f"{self.name} unpacks to {total / 1e9:,.1f} GB or more, but the limit for an archive of its size "
                    f"is {limit / 1e9:,.1f} GB. {_BY_HAND}"
                )
            if number > MAX_ARCHIVE_FILES:
                raise TooLargeError(f"{self.name} has more files than the limit of {MAX_ARCHIVE_FILES:,}. {_BY_HAND}")
            if member is not None and not any(map(is_hidden, name.split("/"))):
                self.sizes[name], self._members[name] = size, member

    def _zipped(self) -> Iterator[tuple[str, int, Any]]:
        archive = zipfile.ZipFile(self._stream)
        self._open: Any = archive.open
        for each in archive.infolist():
            name = self._inside(each.filename)
            if each.flag_bits & 1:
                raise DataError(f"{self.name} is protected by a password. Unpack it yourself.")
            if each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack unbounded
                method = zipfile.compressor_names.get(each.compress_type, "an unknown method")  # type: ignore[attr-defined]
                raise DataError(f"{self.name} is packed with {method}, but only deflate is read. Unpack it yourself.")
            is_file = not each.filename.endswith(("/", "\\")) and not stat.S_ISLNK(each.external_attr >> 16)
            yield name, each.file_size, each if is_file else None

    def _tarred(self) -> Iterator[tuple[str, int, Any]]:
        archive = tarfile.open(fileobj=self._stream)  # noqa: SIM115
        self._open = archive.extractfile
        for each in archive:  # one header at a time, so a file that is too large is never read through
            name = self._inside(each.name)
            if each.islnk() or each.issym():
                target = self._inside(posixpath.join(posixpath.dirname(name) * each.issym(), each.linkname))
                yield name, self.sizes.get(target, 0), self._members.get(target)
            else:
                yield name, each.size, each if each.isfile() else None

    def _inside(self, given: str) -> str:
        name = posixpath.normpath(given.replace("\\", "/"))
        if re.match(r"/|\.\.(/|$)", name) or re.search(r"(^|/)[A-Za-z]:", name):
            raise DataError(f"{self.name} names a path outside itself, {short(given)}, so it is not opened.")
        return name


def unpacked(path: str | os.PathLike[str]) -> Path:
    """A temporary folder with the archive's files. It is made once, and removed when Python ends."""
    try:
        found = Path(path).expanduser().resolve()
        status = found.stat()
    except (OSError, ValueError) as error:
        raise cannot_open(path, error) from None
    return _unpacked(found, status.st_size, status.st_mtime_ns).path / found.name


@functools.cache
def _unpacked(path: Path, size: int, changed: int) -> Scratch:
    with Archive(path) as archive:
        scratch = Scratch()
        (folder := scratch.path / path.name).mkdir()  # so that messages name the archive
        archive.unpack(folder)
    return scratch
