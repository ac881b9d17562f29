"""Compiles C for this processor into shared libraries, which are cached for each user."""

import contextlib
import ctypes
import functools
import hashlib
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from netkiln.devices import forks
from netkiln.errors import DeviceError
from netkiln.version import __version__

# None of these changes a result: there is no fast-math, and products are fused with sums only where a caller asks.
OPTIMISING = ("-O3", "-w", "-fwrapv", "-fno-math-errno", "-fno-trapping-math")
# For some processors gcc leaves a lone chain of sums unfused, and a row would then round by its place in the batch.
_FUSED = ("-ffp-contract=fast", "--param=avoid-fma-max-bits=0")


def cache_folder() -> Path:
    """Where compiled programs are kept. Deleting it costs only time."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "netkiln")
    return Path(os.environ.get("NETKILN_CACHE") or default)


@functools.cache
def _processor_facts() -> dict[str, str]:
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return {"model name": platform.processor() or platform.machine(), "host": platform.node()}
    lines = (line.partition(":") for line in info.read_text("utf-8").split("\n\n")[0].splitlines())
    lasting = ("model name", "flags", "Features", "CPU implementer", "CPU part")
    return {key.strip(): value.strip() for key, _, value in lines if key.strip() in lasting}


def processor() -> str:
    return _processor_facts().get("model name", platform.machine())


class Compiler:
    """One C compiler, which may turn out not to work. `program` is the file that changes with its version."""

    suffix = ".so"

    def __init__(self, name: str, command: list[str], program: str) -> None:
        self.name, self.command = name, command
        self.flags = self._flags()
        stamp = os.stat(program)
        self._identity = repr((self.command, self.flags, stamp.st_size, stamp.st_mtime, _processor_facts()))

    def _flags(self) -> list[str]:
        # For "arm64", which is Apple's name, the default is the M1, and the compiler may not know a later processor.
        native = {"x86_64": ["-march=native"], "amd64": ["-march=native"], "arm64": []}
        named = [word for word in self.command if word.startswith(("-march=", "-mcpu="))]  # in $CC
        target = named or native.get(platform.machine(), ["-mcpu=native"])
        return [*OPTIMISING, "-fPIC", "-shared", "-pthread", *target]

    def _cached(self, what: str, suffix: str) -> Path:
        return cache_folder() / (hashlib.sha256(f"{self._identity}{what}".encode()).hexdigest()[:40] + suffix)

    @property
    def has_failed(self) -> bool:
        """Whether this version of netkiln has found it broken, here, where another compiler worked."""
        return os.path.exists(self._cached(__version__, ".failed"))

    def note_failure(self) -> None:
        with contextlib.suppress(OSError):
            self._cached(__version__, ".failed").touch()

    def load(self, source: str, *, fuse_products: bool = False, is_plain: bool = False) -> ctypes.CDLL:
        """A source `is_plain` if its loops are long or in vectors already, and so gain nothing from the last passes."""
        options = (*(_FUSED if fuse_products else ["-ffp-contract=off"]), *["-O2", "-ftree-vectorize"] * is_plain)
        library = self._cached(f"{options}{source}", self.suffix)
        try:
            if not _is_whole(library):
                # A fork waits while this lock lives. Its child would hold the pipes open, and delete the folder.
                building = forks.Lock(forks.Rank.BUILD)
                with building.turn():
                    self._build(source, options, library)
            return ctypes.CDLL(str(library))
        except OSError as error:
            raise DeviceError(
                f"Compiled programs cannot be kept in {library.parent} ({error}). Delete that folder, or set "
                "NETKILN_CACHE to one where programs may be written and run."
            ) from error

    def _build(self, source: str, options: tuple[str, ...], library: Path) -> None:
        """Each file arrives whole. If two processes' files end up mixed, the next process only builds again."""
        library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent, ignore_cleanup_errors=True) as folder:
            text, built = Path(folder, "program.c"), Path(folder, library.name)
            text.write_text(source, encoding="utf-8")
            self._compile(text, [*self.flags, *options], built)
            _checksum_file(built).write_bytes(_checksum(built))
            _put(built, library)
            _put(_checksum_file(built), _checksum_file(library))

    def _compile(self, text: Path, flags: list[str], built: Path) -> None:
        self._run([*self.command, *flags, str(text), "-o", str(built), "-lm"], built)

    def _run(self, command: list[str], built: Path) -> None:
        try:
            done = subprocess.run(
                command,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                stdin=subprocess.DEVNULL,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise DeviceError(f"The C compiler ({self.name}) cannot be started: {error.strerror}.") from None
        if done.returncode or not built.exists():
            said = (done.stderr or done.stdout).strip()[:2000] or "It made no library, and did not say why."
            raise DeviceError(f"The C compiler ({self.name}) failed:\n{said}")


def _put(new: Path, path: Path) -> None:
    try:
        new.replace(path)
    except PermissionError:  # on Windows, where another process has built the same meanwhile, and has it open
        if path.read_bytes() != new.read_bytes():
            raise


def _checksum(library: Path) -> bytes:
    return hashlib.sha256(library.read_bytes()).hexdigest().encode()


def _checksum_file(library: Path) -> Path:
    return library.with_suffix(".sha256")


def _is_whole(library: Path) -> bool:
    """The system loads a damaged library without a look, and the process then dies or computes wrongly."""
    try:
        return _checksum_file(library).read_bytes() == _checksum(library)
    except OSError:
        return False


def named_compiler() -> Compiler | None:
    """The one in $CC."""
    try:
        given = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise DeviceError(f"$CC is {os.environ['CC']!r}, which cannot be read as a command: {error}.") from None
    if not given:
        return None
    if not (program := shutil.which(given[0])):
        raise DeviceError(f"$CC names {given[0]!r}, which is not a program on the PATH.")
    return Compiler(Path(program).name, [program, *given[1:]], program)


def _installed() -> Iterator[Compiler]:
    seen = set()
    for name in ("cc", "gcc", "clang"):
        if (program := shutil.which(name)) and (real := os.path.realpath(program)) not in seen:
            seen.add(real)
            yield Compiler(name, [program], program)
    if (zig := importlib.util.find_spec("ziglang")) and zig.origin:
        yield Compiler("zig cc", [sys.executable, "-m", "ziglang", "cc"], zig.origin)


def installed_compilers() -> Iterator[Compiler]:
    """In the order to try them. One that has failed comes last: on a Mac, each try of it opens a dialog."""
    last = []
    for each in _installed():
        if each.has_failed:
            last.append(each)
        else:
            yield each
    yield from last
