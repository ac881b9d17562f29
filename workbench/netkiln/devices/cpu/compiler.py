"""Compiles C for this processor into shared libraries, which are cached for each user."""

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
from pathlib import Path

from netkiln.errors import DeviceError

# None of these changes a result: there is no fast-math, and products are fused with sums only where a caller asks.
_FLAGS = ("-O3", "-fPIC", "-shared", "-pthread", "-w", "-fwrapv", "-fno-math-errno", "-fno-trapping-math")
# For some processors gcc leaves a lone chain of sums unfused, and a row would then round by its place in the batch.
_FUSED = ("-ffp-contract=fast", "--param=avoid-fma-max-bits=0")
_NO_COMPILER = "No C compiler was found. Install gcc or clang, or netkiln's `compiler` extra (pip install ziglang)."


def cache_folder() -> Path:
    """Where compiled programs are kept. Deleting it costs only time."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "netkiln")
    return Path(os.environ.get("NETKILN_CACHE") or default)


@functools.cache
def _processor_facts() -> dict[str, str]:
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return {"model name": platform.processor() or platform.machine(), "host": platform.node()}
    lines = (line.partition(":") for line in info.read_text().split("\n\n")[0].splitlines())
    lasting = ("model name", "flags", "Features", "CPU implementer", "CPU part")
    return {key.strip(): value.strip() for key, _, value in lines if key.strip() in lasting}


def processor() -> str:
    return _processor_facts().get("model name", platform.machine())


class Compiler:
    """$CC, else `cc`, else the one in the ziglang package."""

    def __init__(self) -> None:
        if os.name != "posix":
            raise DeviceError("It needs Linux or macOS. On Windows, run netkiln in WSL.")
        given = shlex.split(os.environ.get("CC", ""))
        if given and not shutil.which(given[0]):
            raise DeviceError(f"$CC names {given[0]!r}, which is not a program on the PATH.")
        if program := shutil.which((given or ["cc"])[0]):
            self.name, self.command = Path(program).name, [program, *given[1:]]
        elif (zig := importlib.util.find_spec("ziglang")) and (program := zig.origin):
            self.name, self.command = "zig cc", [sys.executable, "-m", "ziglang", "cc"]
        else:
            raise DeviceError(_NO_COMPILER)
        native = "-march=native" if platform.machine() in ("x86_64", "amd64") else "-mcpu=native"
        # Flags in $CC come last, so that they can name another processor.
        self.flags = [*_FLAGS, native, *(word for word in given if word.startswith(("-march=", "-mcpu=")))]
        stamp = os.stat(program)
        self._identity = repr((self.command, self.flags, stamp.st_size, stamp.st_mtime, _processor_facts()))

    def load(self, source: str, *, fuse_products: bool = False) -> ctypes.CDLL:
        contraction = _FUSED if fuse_products else ("-ffp-contract=off",)
        name = hashlib.sha256(f"{self._identity}{contraction}{source}".encode()).hexdigest()[:40]
        library = cache_folder() / f"{name}.so"
        try:
            if not library.exists():
                self._build(source, contraction, library)
            return ctypes.CDLL(str(library))
        except OSError as error:
            raise DeviceError(
                f"Compiled programs cannot be kept in {library.parent} ({error}). Delete that folder, or set "
                "NETKILN_CACHE to one where programs may be written and run."
            ) from error

    def _build(self, source: str, contraction: tuple[str, ...], library: Path) -> None:
        library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            text, built = Path(folder, "program.c"), Path(folder, library.name)
            text.write_text(source, encoding="utf-8")
            command = [*self.command, *self.flags, *contraction, str(text), "-o", str(built), "-lm"]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
            if done.returncode or not built.exists():
                raise DeviceError(f"The C compiler ({self.name}) failed:\n{done.stderr[:2000]}")
            with built.open("rb") as file:
                os.fsync(file.fileno())
            built.replace(library)
