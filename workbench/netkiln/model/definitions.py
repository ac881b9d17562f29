"""Runs a file of the user's own definitions, so that a command can load a model that needs them."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path

from netkiln.errors import FileError


def run_definitions(files: Iterable[str]) -> list[str]:
    """Imports each, so that a part under `if __name__ == "__main__":` is left out. Returns their absolute paths."""
    paths = [Path(each).expanduser().absolute() for each in files]
    for number, path in enumerate(paths):
        spec = importlib.util.spec_from_file_location(f"own_definitions_{number}", path)
        if not (spec and spec.loader and path.is_file()):
            raise FileError(f"--definitions takes a Python file whose name ends in .py, and {path} is not one.")
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        sys.path.append(str(path.parent))  # it may import the files beside it
        with contextlib.redirect_stdout(sys.stderr):  # the standard output may be a table of predictions
            spec.loader.exec_module(module)
    return [*map(str, paths)]
