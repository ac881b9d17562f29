"""Imports point one way, and the screen's tests keep to its surface."""

import ast
import functools
import graphlib
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
ENGINE = ROOT / "workbench" / "netkiln"
# Each part may import those in its own row and in earlier rows. docs/architecture.md has the same tables.
ROWS = {
    "netkiln": [
        "arguments captured_warnings console docstrings errors files keras_hints keras_names options registry version",
        "drawing graph",
        "devices",
        "layers",
        "network",
        "data",
        "running",
        "inference",
        "training",
        "training.watching",
        "diagram evaluation formats",
        "explanations formats.keras formats.onnx",
        "model notebook ops registration tensors",
        "pretrained",
        "recipes",
        "estimators experiments",
        "__init__ __main__ cli device_check overview",
    ],
    "netkiln_widgets": ["sources", "state", "storage", "controls", "plots", "panes", "__init__ workbench", "app lab"],
}
LEVELS = {
    f"{package}.{part}".removesuffix(".__init__"): (height, i)
    for height, (package, rows) in enumerate(ROWS.items())
    for i, row in enumerate(rows)
    for part in row.split()
}
MODULES = {
    ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for package in (ENGINE, ROOT / "widgets" / "netkiln_widgets")
    for path in package.rglob("*.py")
}
# Each of these makes objects of a module that imports it.
KNOTS = {
    ("netkiln.graph.tensor", "netkiln.graph.primitives"),
    ("netkiln.graph.tensor", "netkiln.graph.indexing"),
    ("netkiln.model.model", "netkiln.model.loading"),
    ("netkiln.model.judging", "netkiln.model.backtesting"),
    ("netkiln_widgets.sources.kinds", "netkiln_widgets.sources.table"),
}


@functools.cache
def imports(module):
    """Each module of ours that it imports, also inside a function, and whether that is only for annotations."""
    found = set()

    def look(node, for_types):
        if isinstance(node, ast.Import):
            found.update((each.name, for_types) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{each.name}" for each in node.names)
            found.update((name if name in MODULES else node.module, for_types) for name in names)
        for_types |= isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
        for child in ast.iter_child_nodes(node):
            look(child, for_types)

    look(ast.parse(MODULES[module].read_text("utf-8")), False)
    return {each for each in found if each[0] in MODULES}


def level(module):
    while module not in LEVELS:
        module = module.rpartition(".")[0]
        assert "." in module, "A new part needs its place in ROWS."
    return LEVELS[module]


def test_no_part_imports_one_above_it():
    found = {(each, name) for each in MODULES for name, _ in imports(each)}
    found.remove(("netkiln.layers.base", "netkiln.network.sites"))  # only for the type of a built layer's site
    assert len(found) > 500
    assert [(each, name) for each, name in found if level(name) > level(each)] == []


def test_no_module_comes_round_to_importing_itself():
    needs = {
        each: {name for name, for_types in imports(each) if not for_types and (each, name) not in KNOTS}
        for each in MODULES
    }
    assert set(graphlib.TopologicalSorter(needs).static_order()) == set(MODULES)


def test_no_two_classes_have_one_name():
    trees = (ast.parse(path.read_text("utf-8")) for path in MODULES.values())
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert len(names) > 200
    assert [name for name, count in names.items() if count > 1] == []


def test_the_engine_reaches_the_widgets_in_one_place():
    assert [path.name for path in ENGINE.rglob("*.py") if "netkiln_widgets" in path.read_text("utf-8")] == [
        "notebook.py"
    ]


def test_the_screens_tests_reach_for_nothing_private():
    """A pane's `experiment` is the state behind the screen. Only the drivers stand in for a page and a kernel."""
    allowed = {
        "screen_driver.py": {"_screen", "_dom_classes", "_handle_custom_msg"},
        "conftest.py": {"_outputs"},
        "test_graph_models.py": {"_built"},  # this and the next are the engine's
        "test_auto_on_text.py": {"_encoder_for", "_network"},
    }
    slow = [path for path in ROOT.glob("tests/slow/*.py") if "widgets.screen_driver" in path.read_text("utf-8")]
    found = {
        (path.name, name)
        for path in (*ROOT.glob("tests/widgets/*.py"), *ROOT.glob("tests/browser/*.py"), *slow)
        for name in re.findall(r"[\w)\]](?<!self)\.(_[a-z]\w*[a-z]|experiment(?! import))\b", path.read_text("utf-8"))
    }
    assert found == {(file, name) for file, names in allowed.items() for name in names}
