import contextlib
import time
from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def runs_elsewhere(tmp_path_factory, monkeypatch):
    monkeypatch.setattr("netkiln.experiments.folder.DEFAULT", tmp_path_factory.mktemp("runs"))


@pytest.fixture
def show(tmp_path, tmp_path_factory, monkeypatch):
    """Opens a workbench in an empty folder and returns it with its screen, as displaying it would."""
    pytest.importorskip("anywidget")
    from netkiln_widgets import Workbench

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path_factory.mktemp("jupyter")))  # where checkpoints go
    benches = []

    def show(**sources):
        benches.append(bench := Workbench(**sources))
        bench._repr_mimebundle_()
        return bench, bench._screen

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
    """A context that acts as one run of a notebook's cell, and gives its outputs as they would be saved."""
    pytest.importorskip("anywidget")
    from IPython.core.interactiveshell import InteractiveShell

    from netkiln_widgets.plots import fitting

    shell, outputs = InteractiveShell.instance(), {}

    def publish(data, transient=None, update=False, **_):
        outputs[(transient or {}).get("display_id", len(outputs))] = data

    monkeypatch.setattr(shell, "kernel", SimpleNamespace(), raising=False)
    monkeypatch.setattr(shell.display_pub, "publish", publish)
    monkeypatch.setattr(fitting, "_outputs", [])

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
            own += [data for key, data in outputs.items() if key not in before]

    yield cell
    for each in fitting._outputs:
        each.panel and each.panel.close()
    InteractiveShell.clear_instance()
