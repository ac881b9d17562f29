"""What `fit` and the workbench leave in a notebook's cell."""

import json
import time

import numpy as np
import pytest

import netkiln as nk

pytest.importorskip("anywidget")

from netkiln_widgets.plots import docked, fitting, live
from widgets.plot_driver import listed
from widgets.screen_driver import start, train

WIDGET = "application/vnd.jupyter.widget-view+json"


def network(device="numpy"):
    layers = [nk.Dense(8, activation="relu"), nk.BatchNorm(), nk.Dropout(0.3), nk.Dense(3, activation="softmax")]
    return nk.Sequential(layers, device=device, seed=0)


class Holding(nk.Callback):
    """Keeps the fit in an epoch until the panel has pushed every plot."""

    def __init__(self, cell):
        self.cell = cell

    def on_epoch_end(self, epoch, logs):
        if epoch == 2:
            panel, deadline = self.cell.panels[-1], time.monotonic() + 120
            while len(listed(panel.spares)) < 6 or "of 6" not in panel.status:
                assert time.monotonic() < deadline, panel.spares.keys()
                time.sleep(0.01)
            self.pushed = {title: each["placeholder"] for title, each in panel.spares.items()}, panel.blocked


@pytest.mark.parametrize("device", ["numpy", "cpu"], indirect=True)
def test_the_weights_are_the_same_bits_with_every_plot_drawn_as_with_none(cell, device, monkeypatch):
    for name, value in {"PUSH_SECONDS": 0.01, "HINTS_SECONDS": 0.01, "SPARE_SHARE": 5, "HINTS_SHARE": 1}.items():
        monkeypatch.setattr(live, name, value)
    monkeypatch.setattr(fitting, "STATUS_SECONDS", -1)
    data, watched, unwatched = nk.data.sample("penguins"), network(device), network(device)
    with cell():
        holding = Holding(cell)
        watched.fit(data, epochs=6, callbacks=[holding])
    unwatched.fit(data, epochs=6, progress=False)
    titles = ["Heat maps", "Histograms", "Gradients", "Confusion matrix", "Boundary in a slice", "Activations"]
    assert holding.pushed[1]
    assert sorted(listed(holding.pushed[0])) == sorted(titles)
    assert not any("could not" in each for each in holding.pushed[0].values())
    assert [x.tobytes() for x in watched.get_weights()] == [x.tobytes() for x in unwatched.get_weights()]
    assert watched.history == unwatched.history


def test_a_saved_notebook_keeps_a_small_picture_and_a_summary_with_names_as_text(cell):
    model, data = network(), nk.data.sample("penguins")
    object.__setattr__(data, "name", "<b>birds")
    with cell() as outputs:
        model.fit(data, epochs=2)
    still, widget = outputs
    assert WIDGET in widget
    assert f"validation accuracy {model.history['val_accuracy'][-1]:.1%} (baseline 45.1%)" in still["text/plain"]
    assert "&lt;b&gt;birds" in still["text/html"]
    assert "data:image/svg+xml" in still["text/html"]
    model.history = {name: np.random.default_rng(0).random(100_000).tolist() for name in model.history}
    with cell() as outputs:
        model.fit(data)
    assert len(json.dumps(outputs)) < 15_000


def test_a_loop_of_fits_has_one_panel_and_ends_up_to_date(cell):
    data, models = nk.data.sample("penguins"), [network(), network()]
    with cell() as outputs:
        for model in models:
            for _ in range(4):
                model.fit(data, batch_size=300)
    assert [WIDGET in each for each in outputs] == [False, False, False, True]
    assert all("Finished after 4 epochs" in each["text/plain"] for each in outputs[::2])
    (panel,) = set(cell.panels)
    assert panel.frame["loss"]["data"]["value"]["shape"] == [4]
    assert not panel.blocked


def test_earlier_panels_are_closed_when_their_cell_is_run_again_or_they_grow_many(cell):
    x = np.eye(3)
    for name in "aabcde":
        with cell(name):
            nk.Sequential([nk.Dense(3)], device="numpy").fit(x, x)
    assert [each.comm is not None for each in cell.panels] == [False, False, True, True, True, True]


def test_a_notebook_that_no_one_watches_gets_a_line_and_the_picture(cell, capsys):
    with cell(watched=False) as outputs:
        network().fit(nk.data.sample("penguins"), optimizer=nk.SGD(0))
    (still,) = outputs
    assert "better than always guessing the commonest class" in still["text/plain"]
    assert "epoch 1/1" in capsys.readouterr().out


def test_a_console_gets_a_line_for_each_fit_and_one_picture_at_the_end(cell, capsys):
    from jupyter_client.session import Session

    model = network()
    with cell(header=Session().msg_header("execute_request"), metadata={}) as outputs:
        for _ in range(2):
            model.fit(nk.data.sample("penguins"), epochs=2)
        nk.plot([3, 1, 2])
    assert capsys.readouterr().out.count("epoch 2/2") == 2
    plot, curves = (each["image/svg+xml"] for each in outputs)
    assert "3 values" in plot
    assert "epoch 4" in curves
    assert outputs[1]["text/plain"].count("*") == 4


def test_colab_names_its_cells_otherwise_and_each_run_still_closes_the_last_ones_widgets(cell):
    for _ in range(2):
        with cell(metadata={"colab": {"cell_id": "a"}}):
            nk.Sequential([nk.Dense(3)], device="numpy").fit(np.eye(3), np.eye(3))
    assert [each.comm is not None for each in cell.panels] == [False, True]


def test_a_failed_fit_raises_as_ever_and_says_so(cell):
    model = nk.Sequential([nk.Dense(3)], device="numpy")
    with cell() as outputs, pytest.raises(nk.errors.DivergenceError):
        model.fit(np.eye(3), np.eye(3), epochs=50, optimizer=nk.SGD(1e30))
    assert "Failed after" in outputs[0]["text/plain"]


def test_the_docked_panel_follows_the_latest_to_train_and_the_workbench_keeps_a_picture(cell, show):
    with cell():
        bench, screen = show()
    panel, (still,) = docked.panel(), cell.outputs
    assert panel.subject.model is bench.model
    with cell("b"):
        (model := network()).fit(nk.data.sample("penguins"))
    assert panel.subject.model is model
    train(screen, 3)
    assert panel.subject.model is bench.model
    assert panel.status.startswith("Finished after 3 epochs. Test accuracy")
    assert panel.status in cell.outputs[still]["text/plain"]
    start(screen, 10**7)
    assert panel.subject.live
    bench.close()
    assert not panel.subject.live
    panel.close()
