"""Running, undoing, plotting and saving."""

from pathlib import Path

import numpy as np
import pytest

import netkiln as nk
from widgets.screen_driver import add_layer, field, send, sent, start, text, train, type_into, visible, wait_for_status


def assert_same_weights(model, other):
    for ours, theirs in zip(model.get_weights(), other.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_the_screen_trains_exactly_as_fit_does(show):
    bench, screen = show()
    twin = nk.Sequential([layer.replace() for layer in bench.model.layers], seed=0)
    screen.settings.optimizer.value = "SGD"
    type_into(screen.settings.optimizer_form, "learning_rate", "0.05")
    type_into(screen.settings.run_form, "batch_size", "50")
    train(screen, 4)
    twin.fit(bench.data, epochs=4, batch_size=50, optimizer=nk.SGD(learning_rate=0.05), progress=False)
    assert_same_weights(bench.model, twin)
    scores = twin.evaluate(bench.data)
    assert f"Test accuracy {scores['accuracy']:.1%}" in text(screen.status.words)
    assert f"{scores['baseline_accuracy']:.1%}" in text(screen.status.words)


def test_the_open_tab_alone_is_sent_and_holds_the_models_values(show):
    bench, screen = show()
    train(screen)
    np.testing.assert_allclose(sent(screen, "val_loss", "value"), bench.model.history["val_loss"], rtol=1e-6)
    screen.plots.panel.tab = 1
    np.testing.assert_array_equal(sent(screen, "dense_2/kernel", "image"), bench.model.get_weights()[2])
    assert "loss" not in screen.plots.panel.frame


def test_a_large_layer_is_sampled_and_says_so(show):
    bench, screen = show()
    type_into(screen.stack.cards[0].form, "units", "960")
    screen.plots.panel.tab = 1
    np.testing.assert_array_equal(sent(screen, "dense_2/kernel", "image"), bench.model.get_weights()[2][::10])
    assert screen.plots.panel.figures[1]["caption"] == "dense_2 (960 × 8, sampled)"


@pytest.mark.parametrize("length", [1001, 1997, 123_457])
def test_thinning_keeps_the_ends_and_the_spikes(show, length):
    from netkiln_widgets.plots.curves import thin

    curve = np.random.default_rng(0).random(length)
    curve[[333, 777]] = 9, -9
    kept = thin(curve, 1000)
    assert len(kept) <= 1000
    assert {0, 333, 777, length - 1} <= set(kept)
    assert kept.max() == length - 1


def test_undo_brings_back_the_trained_network_and_its_data_after_several_edits(show):
    bench, screen = show()
    add_layer(screen, "Dropout")
    assert not visible(screen.notices.offer)
    train(screen)
    model, data = bench.model, bench.data
    screen.stack.cards[0].remove.click()
    screen.data.source.value = "penguins"
    assert visible(screen.notices.offer)
    screen.notices.undo.click()
    assert bench.model is model
    assert bench.data is data
    assert (len(screen.stack.cards), screen.data.source.value) == (4, "two-spirals")
    assert len(sent(screen, "loss", "value")) == 3
    assert not visible(screen.notices.offer)


def test_an_edit_during_training_stops_the_run_and_offers_undo(show):
    bench, screen = show()
    model = bench.model
    start(screen, 10_000_000)
    wait_for_status(screen, "Training")
    assert field(screen.settings.run_form, "epochs").disabled
    type_into(screen.stack.cards[0].form, "units", "3")
    assert text(screen.status.words) == "Ready to train."
    screen.notices.undo.click()
    wait_for_status(screen, "Stopped")
    assert bench.model is model


def test_a_refused_setting_is_still_explained_after_the_click_on_train(show):
    bench, screen = show()
    type_into(screen.settings.optimizer_form, "learning_rate", "fast")
    screen.controls.train.click()
    assert "'fast'" in text(screen.settings.refusal)
    assert bench.model.optimizer.learning_rate == 0.001


def test_changing_the_device_keeps_the_weights(show):
    bench, screen = show()
    train(screen)
    trained = bench.model.get_weights()[0]
    screen.settings.device.value = "numpy"
    assert bench.model.device == "numpy"
    np.testing.assert_array_equal(bench.model.get_weights()[0], trained)


def test_save_asks_before_it_replaces_a_file(show):
    bench, screen = show()
    train(screen)
    path = Path("two-spirals.nk.h5")
    path.write_text("precious")
    screen.save.save.click()
    assert text(screen.save.asking) == "two-spirals.nk.h5 already exists."
    screen.save.cancel.click()
    screen.save.replace.click()  # a click that was already on its way
    assert path.read_text() == "precious"
    screen.save.save.click()
    screen.save.replace.click()
    assert_same_weights(nk.load(path), bench.model)


def test_a_failed_save_is_explained(show):
    _, screen = show()
    train(screen)
    screen.save.path.value = "absent/model.h5"
    screen.save.save.click()
    assert "absent" in text(screen.notices.error)
    assert not visible(screen.save.result)


def test_closing_frees_every_widget_and_keeps_the_model(show):
    from ipywidgets.widgets.widget import _instances

    before = set(_instances)
    bench, screen = show()
    add_layer(screen, "Dropout")
    screen.settings.optimizer.value = "SGD"
    train(screen)
    bench.close()
    assert set(_instances) == before
    assert len(bench.model.predict(bench.data.test.raw)) == len(bench.data.test)


def test_saving_under_the_name_of_another_format_is_refused(plain):
    _, screen = plain()
    train(screen, 1)
    screen.save.path.value = "model.onnx"
    screen.save.save.click()
    assert "model.onnx is a name for ONNX" in text(screen.notices.error)
    assert not Path("model.onnx").exists()
    screen.save.path.value = "model.h5"
    send(screen.save.path, {"event": "submit"})  # Enter
    assert nk.load("model.h5").history["loss"]
