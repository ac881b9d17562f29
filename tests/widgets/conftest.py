import contextlib
import time
from types import SimpleNamespace

import pytest

from widgets.screen_driver import Notebook, display


@pytest.fixture(autouse=True)
def runs_elsewhere(tmp_path_factory, monkeypatch):
    monkeypatch.setattr("netkiln.experiments.folder.DEFAULT", tmp_path_factory.mktemp("runs"))


@pytest.fixture
def show(tmp_path, tmp_path_factory, monkeypatch):
    """Opens a workbench in an empty folder and returns it with its screen, as displaying it would."""
    pytest.importorskip("anywidget")
    from IPython.core.getipython import get_ipython

    from netkiln_widgets import Workbench

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path_factory.mktemp("jupyter")))  # where checkpoints go
    benches, notebook = [], Notebook()
    monkeypatch.setattr("netkiln_widgets.workbench.get_ipython", lambda: get_ipython() or notebook)

    def show(**sources):
        benches.append(bench := Workbench(**sources))
        return bench, display(bench, notebook)

    yield show
    for bench in benches:
        bench.close()


@pytest.fixture
def plain(show):
    """The same on the numpy device, which has nothing to compile."""

    def plain(**sources):
        bench, screen = show(**sources)
        screen.settings.device.value = "numpy"
        return bench, screen

    return plain


@pytest.fixture
def cell(monkeypatch):
    """A context that acts as one run of a notebook's cell, and gives its outputs as they would be saved.

    Its `panels` are the widgets that were shown, and its `outputs` those of all cells as they are now.
    """
    pytest.importorskip("anywidget")
    from IPython.core.interactiveshell import InteractiveShell
    from ipywidgets import widget_serialization

    shell, outputs, panels = InteractiveShell.instance(), {}, []

    def publish(data, transient=None, update=False, **_):
        outputs[(transient or {}).get("display_id", len(outputs))] = data
        if view := data.get("application/vnd.jupyter.widget-view+json"):
            panels.append(widget_serialization["from_json"](f"IPY_MODEL_{view['model_id']}", None))

    monkeypatch.setattr(shell, "kernel", SimpleNamespace(), raising=False)
    monkeypatch.setattr(shell.display_pub, "publish", publish)
    monkeypatch.setattr("netkiln_widgets.plots.fitting._outputs", [])

    @contextlib.contextmanager
    def cell(name="a", watched=True, **message):
        before, own = set(outputs), []
        request = {"header": {"msg_id": str(time.perf_counter_ns())}, "metadata": {"cellId": name}}
        request |= {"content": {"allow_stdin": watched}, **message}
        monkeypatch.setattr(shell, "parent_header", request, raising=False)
        try:
            yield own
        finally:
            shell.events.trigger("post_execute")
            shell.events.trigger("post_run_cell", None)
            own += [data for key, data in outputs.items() if key not in before]

    cell.panels, cell.outputs = panels, outputs
    yield cell
    for each in panels:
        each.close()
    InteractiveShell.clear_instance()
