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
