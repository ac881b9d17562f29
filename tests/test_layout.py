"""Imports point one way."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
ENGINE = ROOT / "workbench" / "netkiln"
HELPERS = {"errors", "options", "files", "version"}
LEVELS = {"graph": 1, "devices": 2, "layers": 3, "data": 4, "training": 5, "formats": 6} | dict.fromkeys(HELPERS, 0)
FRONT = 7


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)


def level(name):
    return LEVELS.get(name.removesuffix(".py"), FRONT)


def test_no_package_imports_one_above_it():
    found = [
        (path.relative_to(ENGINE), name.split("."))
        for path in ENGINE.rglob("*.py")
        for name in imports(path)
        if name.split(".")[0] == "netkiln"
    ]
    assert len(found) > 100
    assert [(path, name) for path, name in found if level([*name, ""][1]) > level(path.parts[0])] == []


def test_the_engine_reaches_the_widgets_in_one_place():
    assert [path.name for path in ENGINE.rglob("*.py") if "netkiln_widgets" in path.read_text("utf-8")] == [
        "notebook.py"
    ]
