"""`netkiln app`: what its command refuses, and what a visitor's page can reach. tests/browser serves it."""

import io
import socket
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import netkiln as nk
from every_kind import KINDS
from netkiln.cli import main
from widgets.data_driver import columns, upload, way
from widgets.screen_driver import send, text, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::netkiln.NetkilnWarning")


@pytest.fixture
def visit(tmp_path, monkeypatch):
    pytest.importorskip("anywidget")
    from netkiln_widgets.app.page import AppPage

    monkeypatch.chdir(tmp_path)
    pages = []

    def visit(kind, *layers):
        model = nk.Sequential(layers, device="numpy")
        model.fit(KINDS[kind](), progress=False)
        model.save("model.h5")
        pages.append(AppPage("model.h5", "model.h5", "numpy"))
        return model, pages[-1]

    yield visit
    for each in pages:
        each.pane.close()


def downloaded(writer, monkeypatch):
    sent = []
    monkeypatch.setattr(writer.widget, "send", lambda message, buffers: sent.append((message["name"], *buffers)))
    send(writer.widget, {})
    return sent[0][0], io.BytesIO(sent[0][1])


def test_a_visitor_predicts_uploads_but_no_file_of_the_servers(visit, monkeypatch):
    model, page = visit("arrays", nk.Dense(1))
    pane, rows = way(page.pane, "File"), np.array([[1.0, 2], [3, 4]])
    np.save("private.npy", rows)
    send(pane.box, {"paths": ["private.npy"]})
    assert ("only files that are uploaded" in text(page.error), columns(pane)) == (True, {})
    with h5py.File("pointer.h5", "w") as file:
        file.create_dataset("x", (2, 2), float, external=[(str(Path("private.npy").absolute()), 128, 32)])
    upload(pane.box, "pointer.npy", Path("pointer.h5").read_bytes())
    assert ("is an HDF5 file" in text(page.error), columns(pane)) == (True, {})
    upload(pane.box, "broken.npy", b"\x93NUMPY")
    assert text(page.error).startswith("broken.npy is not a sound")

    upload(pane.box, "mine.npy", Path("private.npy").read_bytes())
    name, content = downloaded(pane.writer, monkeypatch)
    assert (name, Path(name).exists()) == ("mine-predictions.csv", False)
    np.testing.assert_allclose(pd.read_csv(content), model.predict(rows), rtol=1e-6)


def test_masks_are_downloaded_in_a_zip_beside_their_table(visit, monkeypatch):
    pane = way(visit("masks", nk.Conv2D(2, 1, activation="softmax"))[1].pane, "File")
    upload(pane.box, "cell.png", Path("pictures/images/0.png").read_bytes())
    with zipfile.ZipFile(downloaded(pane.writer, monkeypatch)[1]) as archive:
        assert archive.read(pd.read_csv(archive.open("cell-predictions.csv"))["mask"][0]).startswith(b"\x89PNG")


def test_a_series_is_forecast_from_an_upload(visit, monkeypatch):
    model, page = visit("series", nk.Flatten(), nk.Dense(1))
    pane, rows = way(page.pane, "Forecast").pane, pd.DataFrame({"a": np.arange(9.0), "y": np.arange(9.0)})
    upload(pane.rows, "so-far.csv", rows.to_csv(index=False).encode())
    wait_until(lambda: pane.writer.widget.ready)
    found = pd.read_csv(downloaded(pane.writer, monkeypatch)[1])
    assert found["y"].item() == pytest.approx(model.forecast(rows)["y"].item(), rel=1e-5)


@pytest.mark.slow
def test_the_command_names_a_bad_file_or_port_and_serves_nothing(tmp_path, monkeypatch, capsys):
    pytest.importorskip("voila")
    monkeypatch.chdir(tmp_path)
    nk.Sequential([nk.Dense(1)], input_shape=(1,), device="numpy").save("model.h5")
    Path("rows.h5").write_text("a,b")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        refusals = {"absent.h5": "absent.h5", "rows.h5": "rows.h5", "model.h5": f"Port {port} is taken"}
        for name, words in refusals.items():
            assert (main(["app", name, "--port", port]), words in capsys.readouterr().err) == (1, True)
    assert (main(["app", "model.h5", "--port", "70000"]), "1 to 65535" in capsys.readouterr().err) == (1, True)
