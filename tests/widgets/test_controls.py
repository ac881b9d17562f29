"""Step, Reset, the rate in mid-run, timing the devices and exports."""

import numpy as np
import pytest

import netkiln as nk
from netkiln.devices import DeviceInfo
from widgets.data_driver import view
from widgets.screen_driver import (
    at_stake,
    field,
    step,
    text,
    train,
    type_into,
    wait_for_end,
    wait_for_redraw,
    wait_for_status,
    wait_until,
)


def test_each_step_is_one_update_at_the_rate_that_is_shown(plain):
    bench, screen = plain()
    screen.settings.optimizer.value = "SGD"
    type_into(screen.settings.run_form, "batch_size", "700")
    for rate in (0.5, 0.125):
        type_into(screen.settings.optimizer_form, "learning_rate", str(rate))
        before, (_, gradients) = bench.model.get_weights(), bench.model.gradients(bench.data)
        step(screen)
        for was, now, gradient in zip(before, bench.model.get_weights(), gradients, strict=True):
            np.testing.assert_allclose(now, was - rate * gradient, atol=1e-6)
        assert not field(screen.settings.optimizer_form, "learning_rate").disabled


def test_reset_goes_back_to_the_first_weights_and_can_be_undone(plain):
    bench, screen = plain()
    first = bench.model.get_weights()
    assert screen.controls.reset.disabled
    train(screen, 1)
    model = bench.model
    screen.controls.reset.click()
    np.testing.assert_equal(bench.model.get_weights(), first)
    assert at_stake(bench) == "The trained model has not been saved."
    screen.stack.template.undo.click()
    assert bench.model is model


def test_timing_reports_each_device_and_leaves_the_model_alone(plain, monkeypatch):
    monkeypatch.setattr("netkiln_widgets.state.timing.SECONDS", 0.05)
    devices = [DeviceInfo(name, "", name != "cuda") for name in ("numpy", "cpu", "cuda")]
    monkeypatch.setattr(nk, "devices", lambda: devices)
    bench, screen = plain()
    before, speeds = bench.model.get_weights(), screen.settings.devices.speeds
    speeds.start.click()
    wait_until(lambda: not any("Timing" in getattr(each, "value", "") for each in speeds.widget.children))
    wait_for_redraw(screen)
    assert [text(line.children[0]) for line in speeds.widget.children] == ["numpy", "cpu"]
    words, use = speeds.widget.children[1].children[1].children
    assert text(words).startswith(f"{speeds.timing.speeds['cpu'] * 700:,.0f} rows a second")
    use.click()
    assert (bench.model.device, bench.model.history) == ("cpu", {})
    np.testing.assert_equal(bench.model.get_weights(), before)


@pytest.mark.filterwarnings("ignore:Gaps are filled")
def test_the_three_lines_after_save_run(plain):
    nk.data.sample("penguins").frame.head(5).to_csv("new-rows.csv", index=False)
    bench, screen = plain(data=nk.data.sample("penguins"))
    train(screen, 1)
    screen.save.path.value = 'it\'s "mine".h5'
    screen.save.save.click()
    assert len(screen.save.code.text.splitlines()) == 3
    exec(screen.save.code.text.replace(")", ', device="numpy")', 1), script := {})
    assert script["predictions"].equals(bench.model.predict("new-rows.csv"))
    assert at_stake(bench) == ""


def test_onnx_and_the_small_model_predict_as_the_screens_does(plain):
    runtime = pytest.importorskip("onnxruntime")
    x = np.random.default_rng(0).normal(3, 2, (40, 2)).astype("float32")
    bench, screen = plain(data=(x, x.sum(axis=1)))
    writers = view(screen, "Export").writers
    assert writers["ONNX"].save.disabled
    train(screen, 1)
    for name in ("ONNX", "Small model"):
        writers[name].save.click()
    session, expected = runtime.InferenceSession("arrays.onnx"), bench.model.predict(x)
    np.testing.assert_allclose(session.run(None, {session.get_inputs()[0].name: x})[0], expected, rtol=1e-5)
    np.testing.assert_array_equal(nk.load("arrays-small.nk.h5", device="numpy").predict(x), expected)


def test_the_online_copy_is_saved_with_what_it_has_learned(plain):
    bench, screen = plain(data=nk.data.sample("sunspots"))
    screen.controls.online.click()
    wait_for_status(screen, "RMSE")
    screen.controls.stop.click()
    wait_for_end(screen)
    view(screen, "Export").writers["Online copy"].save.click()
    saved, kept = (nk.load_stream(each, device="numpy") for each in ("sunspots-online.nk.h5", *bench.runs["file"]))
    np.testing.assert_equal(saved.model.get_weights(), kept.model.get_weights())
    assert not np.array_equal(saved.model.get_weights()[0], bench.model.get_weights()[0])
