"""What Colab and VS Code are known to need. tests/front_ends works the screen in real pages."""

import os
import re
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

ROOT = Path(__file__).parents[2]
WIDGETS = ROOT / "widgets/netkiln_widgets"


def defined(sheet):
    return dict(re.findall(r"(--jp-[\w-]+): ([^;]+);", sheet))


def test_every_variable_of_the_theme_has_a_light_and_a_dark_fallback():
    light, dark = map(defined, (WIDGETS / "controls/theme.css").read_text("utf-8").split("color-scheme: dark"))
    files = [each for folder in (WIDGETS, ROOT / "workbench") for each in folder.rglob("*.*")]
    texts = [
        x.read_text("utf-8") for x in files if x.suffix in (".css", ".js", ".py") and "labextensions" not in x.parts
    ]
    bare = {name for text in texts for name in re.findall(r"""(--jp-[\w-]+)\s*[)"']""", text)}
    sizes_of_our_own = {name for text in texts for name in defined(text) if name.startswith("--jp-widgets-")}
    assert len(bare) > 20
    assert bare - sizes_of_our_own - light.keys() == set(), "Add these to controls/theme.css."
    assert {name for name, value in light.items() if value.startswith("#")} == dark.keys()


def test_each_widget_that_stands_alone_brings_the_fallbacks(plain):
    from netkiln_widgets.controls.front_end import THEME
    from netkiln_widgets.plots.panel import FigurePanel

    assert THEME in plain()[1].page.get_state()["_css"]
    assert THEME in FigurePanel().get_state()["_css"]


@pytest.mark.parametrize("kind", ["Text", "Checkbox", "Dropdown"])
def test_a_label_stays_text_and_has_its_tooltip_in_each_version_of_ipywidgets(kind):
    ipywidgets = pytest.importorskip("ipywidgets")
    from netkiln_widgets.controls import lazy_widgets

    label = "<b>a</b> &amp; b"
    state = getattr(lazy_widgets, kind)(description=label, tooltip="Help").get_state()
    assert state["tooltip"] == "Help"
    assert state["description"].replace("\u200b", "") == label
    if ipywidgets.__version__.startswith("7."):
        assert state["description_tooltip"] == "Help"
        assert not re.search(r"<[\w/]|&\w", state["description"])
    else:
        assert not state["description_allow_html"]


@pytest.mark.parametrize(("kernel", "page", "warns"), [("7.7.1", "3.0.17", True), ("8.1.9", "3.0.17", False)])
def test_netkiln_lab_says_when_its_page_cannot_draw_this_ipywidgets(monkeypatch, capsys, kernel, page, warns):
    pytest.importorskip("ipykernel")
    from netkiln_widgets import lab

    monkeypatch.setitem(sys.modules, "jupyterlab.labapp", Mock())
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(lab, "version", {"ipywidgets": kernel, "jupyterlab_widgets": page}.get)
    lab.launch([])
    assert ("--upgrade ipywidgets" in capsys.readouterr().err) == warns
