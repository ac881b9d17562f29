"""Compiles for Windows with the clang and the linker inside zig, which need no Visual Studio.

`zig cc` would first build a C library, for two minutes. So these programs include no header, have no start-up code, and
call the libraries that Python itself runs on.
"""

import importlib.util
import sysconfig
from pathlib import Path

from netkiln.devices.cpu.compiler import OPTIMISING, Compiler
from netkiln.errors import DeviceError


class WindowsCompiler(Compiler):
    suffix = ".dll"

    def __init__(self) -> None:
        if not ((package := importlib.util.find_spec("ziglang")) and package.origin):
            raise DeviceError("The C compiler that comes with netkiln is missing. Install netkiln again, with pip.")
        zig = Path(package.origin).with_name(f"zig{sysconfig.get_config_var('EXE')}")
        super().__init__("zig's clang", [str(zig)], package.origin)
        self._imports: dict[str, bytes] = {}  # made once, since Windows is slow to start a program

    def _flags(self) -> list[str]:
        # Python's platform, not the processor's: on Arm, Windows may run a Python for x86-64.
        is_arm = sysconfig.get_platform().endswith(("arm64", "aarch64"))
        self._machine = "-machine:arm64" if is_arm else "-machine:x64"
        target, native = ("aarch64", "-mcpu=native") if is_arm else ("x86_64", "-march=native")
        return [f"--target={target}-pc-windows-msvc", native, "-nostdinc", "-fstrict-aliasing", *OPTIMISING]

    def _compile(self, text: Path, flags: list[str], built: Path) -> None:
        link = [*self.command, "lld-link", "-lldignoreenv", self._machine]
        parts = [text.with_suffix(".obj")]
        self._run([*self.command, "clang", *flags, "-c", str(text), "-o", str(parts[0])], parts[0])
        for name in ("kernel32", "ucrtbase"):
            parts.append(imports := text.with_name(f"{name}.lib"))
            if name in self._imports:
                imports.write_bytes(self._imports[name])
            else:
                self._run([*link, f"-def:{Path(__file__).parent / 'c' / name}.def", f"-out:{imports}"], imports)
                self._imports[name] = imports.read_bytes()
        # As for MinGW, all that is not static is exported. With -Brepro the same source gives the same bytes.
        self._run([*link, "-lldmingw", "-dll", "-noentry", "-Brepro", f"-out:{built}", *map(str, parts)], built)
