"""The folded training settings, and the devices."""

import threading
from pathlib import Path

import numpy as np
import pytest

import netkiln as nk
from widgets.screen_driver import field, sent, start, text, train, type_into, visible, wait_for_status


@pytest.fixture
def penguins(show):
    return show(data=nk.data.sample("penguins"))


def test_the_folded_settings_train_exactly_as_fit_does(penguins):
    bench, screen = penguins
    settings = screen.settings
    twin = nk.Sequential([layer.replace() for layer in bench.model.layers], seed=0)
    type_into(settings.schedule_form, "schedule", "exponential_decay")
    type_into(settings.schedule_form.subforms["schedule"], "decay_steps", "10")
    type_into(settings.optimizer_form, "learning_rate", "0.02")
    type_into(settings.optimizer_form, "clipvalue", "0.01")
    type_into(settings.loss_form, "loss", "mse")
    type_into(settings.balance_form, "balance_classes", True)
    assert text(settings.in_force) == "Also set: schedule, loss, balance classes, clipvalue 0.01."
    train(screen, 4)
    optimizer = nk.Adam(nk.ExponentialDecay(0.02, 10, 0.5), clipvalue=0.01)
    options = {"loss": "mse", "class_weight": "balanced", "callbacks": [nk.EarlyStopping(patience=50)]}
    twin.fit(bench.data, epochs=4, optimizer=optimizer, progress=False, **options)
    np.testing.assert_equal(bench.model.get_weights(), twin.get_weights())


def test_a_loss_and_a_metric_can_be_taken_back(penguins):
    bench, screen = penguins
    type_into(screen.settings.loss_form, "loss", "mae")
    screen.settings.metrics["recall"].value = True
    train(screen, 1)
    field(screen.settings.loss_form, "loss").label = "auto"
    screen.settings.metrics["recall"].value = False
    train(screen, 1)
    assert bench.model.loss == "cross_entropy"
    assert np.isnan(bench.model.history["recall"]).tolist() == [False, True]


def test_a_models_own_settings_are_shown(show):
    data = nk.data.sample("penguins")
    model = nk.Sequential([nk.Dense(3, activation="softmax")])
    model.fit(data, loss="mse", metrics=["f1"], optimizer=nk.SGD(nk.CosineDecay(0.3, 70)), progress=False)
    _, screen = show(data=data, model=model)
    settings = screen.settings
    assert field(settings.optimizer_form, "learning_rate").value == "0.3"
    assert field(settings.schedule_form.subforms["schedule"], "decay_steps").value == "70"
    assert (field(settings.loss_form, "loss").value, settings.metrics["f1"].value) == ("mse", True)
    model.fit(data, loss="cross_entropy", progress=False)
    assert field(show(model=model)[1].settings.loss_form, "loss").label == "auto"


def test_chosen_metrics_are_plotted_and_the_confusion_matrix_opens_at_the_end(penguins):
    bench, screen = penguins
    panel = screen.plots.panel
    for name in ("f1", "confusion_matrix"):
        screen.settings.metrics[name].value = True
    train(screen, 1)
    assert panel.page == "Test part"
    assert text(screen.notices.error) == ""

    cells = {**panel.frame["confusion_matrix"]["data"], "count": sent(screen, "confusion_matrix", "count")}
    rows = bench.data.test.raw
    pairs = list(zip(rows["species"], bench.model.predict(rows).iloc[:, 0], strict=True))
    assert dict(zip(zip(cells["actual"], cells["predicted"], strict=True), cells["count"], strict=True)) == {
        pair: pairs.count(pair) for pair in pairs
    }
    assert f"F1 {bench.model.evaluate(bench.data)['f1']:.3g}." in text(screen.status.words)
    panel.tab = 0
    np.testing.assert_allclose(sent(screen, "val_f1", "value"), bench.model.history["val_f1"], rtol=1e-6)


def test_settings_for_classes_do_not_reach_a_run_on_numbers(show):
    bench, screen = show(data=nk.data.sample("penguins").frame[["bill_length_mm", "flipper_length_mm", "species"]])
    settings = screen.settings
    settings.metrics["f1"].value = True
    type_into(settings.balance_form, "balance_classes", True)
    type_into(settings.stopping_form, "watch", "accuracy")
    type_into(settings.stopping_form, "stop_at", "5")
    screen.data.target.value = "bill_length_mm"
    assert list(settings.metrics) == ["mae", "r2"]
    train(screen, 3)
    assert set(bench.model.history) == {"loss", "rmse", "val_loss", "val_rmse"}
    assert len(bench.model.history["loss"]) == 3


def test_early_stopping_goes_back_to_the_best_epoch_and_says_so(penguins):
    bench, screen = penguins
    type_into(screen.settings.stopping_form, "watch", "f1")
    type_into(screen.settings.run_form, "patience", "4")
    train(screen, 500)
    curve = bench.model.history["val_f1"]
    best = int(np.argmax(curve)) + 1
    assert len(curve) == best + 4
    assert f"No gain in 4 epochs. The weights are those of epoch {best}," in text(screen.status.words)
    assert screen.status.bar.value == 1


def test_a_run_ends_at_its_target(penguins):
    bench, screen = penguins
    type_into(screen.settings.stopping_form, "stop_at", "0.3")
    train(screen, 500)
    *earlier, last = bench.model.history["val_loss"]
    assert last <= 0.3 < min(earlier)
    assert "The target was reached." in text(screen.status.words)


@pytest.mark.parametrize(("typed", "written"), [("run[1].h5", "run[1].h5"), ("run-{epoch}.h5", "run-2.h5")])
def test_checkpoints_replace_only_the_same_models_own(penguins, typed, written):
    bench, screen = penguins
    type_into(screen.settings.stopping_form, "checkpoint_file", typed)
    train(screen, 2)
    train(screen, 2)
    np.testing.assert_equal(nk.load(written).get_weights(), bench.model.get_weights())
    kept = Path(written).read_bytes()
    type_into(screen.stack.cards[0].form, "units", "3")
    start(screen, 2)
    assert "A checkpoint would replace run" in text(screen.notices.error)
    assert Path(written).read_bytes() == kept
    assert visible(screen.notices.offer)


def test_a_refused_setting_is_named_as_on_the_screen(penguins):
    _, screen = penguins
    type_into(screen.settings.stopping_form, "stop_at", "soon")
    assert text(screen.settings.refusal).startswith("Stop at: it must be a number")


def test_devices_are_listed_only_when_asked_for_and_without_holding_up_the_screen(show, monkeypatch):
    from netkiln.devices import DeviceInfo

    asked, answer = threading.Event(), threading.Event()

    def slow_devices():
        asked.set()
        answer.wait(60)
        return [DeviceInfo("opencl:1", "A card; 8 GB of memory", True), DeviceInfo("cuda", "", False, "Get a driver.")]

    def report():
        return {text(name): text(words) for name, words in (row.children for row in pane.report.children)}

    monkeypatch.setattr(nk, "devices", slow_devices)
    _, screen = show()
    pane = screen.settings.devices
    assert not asked.is_set()
    pane.more.click()
    assert report() == {"": "Testing the devices…"}
    (survey,) = [each for each in threading.enumerate() if each.name == "netkiln-devices"]
    answer.set()
    survey.join(60)
    assert (report()["opencl:1"], report()["cuda"]) == ("A card; 8 GB of memory", "unavailable. Get a driver.")
    assert {("opencl:1", "opencl:1"), ("cuda (unavailable)", "cuda")} <= set(pane.picker.options)


def test_an_unavailable_device_is_refused_with_its_reason(show):
    missing = [each for each in nk.devices() if not each.available and ":" not in each.name]
    if not missing:
        pytest.skip("Every kind of device is available here.")
    _, screen = show()
    screen.settings.device.value = missing[0].name
    assert missing[0].reason in text(screen.notices.error)
    assert screen.settings.device.value == "auto"


def test_the_screen_trains_on_opencl_as_numpy_does(show):
    if not any(each.name == "opencl" and each.available for each in nk.devices()):
        pytest.skip("There is no OpenCL device.")
    model = nk.Sequential([nk.Dense(2, activation="softmax")], seed=0)
    twin = nk.Sequential([nk.Dense(2, activation="softmax")], seed=0, device="numpy")
    bench, screen = show(data=nk.data.sample("two-spirals"), model=model)
    screen.settings.device.value = "opencl"
    start(screen, 2)
    wait_for_status(screen, "Finished", seconds=600)  # compiling may take long
    assert model.device == "opencl"
    twin.fit(bench.data, epochs=2, progress=False)
    np.testing.assert_allclose(model.get_weights()[0], twin.get_weights()[0], atol=1e-4)
