"""Step, Reset, the rate in mid-run, timing the devices, checkpoints and exports."""

import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import netkiln as nk
from netkiln.devices import DeviceInfo
from widgets.data_driver import view
from widgets.screen_driver import field, step, text, train, type_into, visible, wait_for_status, wait_until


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
    assert bench._at_stake() == "The trained model has not been saved."
    screen.stack.template.undo.click()
    assert bench.model is model


def test_timing_reports_each_device_and_leaves_the_model_alone(plain, monkeypatch):
    monkeypatch.setattr("netkiln_widgets.timing.SECONDS", 0.05)
    devices = [DeviceInfo(name, "", name != "cuda") for name in ("numpy", "cpu", "cuda")]
    monkeypatch.setattr(nk, "devices", lambda: devices)
    bench, screen = plain()
    before, speeds = bench.model.get_weights(), screen.settings.devices.speeds
    speeds.start.click()
    wait_until(lambda: not speeds.timing.active)
    screen._experiment.publish()
    assert [text(line.children[0]) for line in speeds.widget.children] == ["numpy", "cpu"]
    words, use = speeds.widget.children[1].children[1].children
    assert text(words).startswith(f"{speeds.timing.speeds['cpu'] * 700:,.0f} rows a second")
    use.click()
    assert (bench.model.device, bench.model.history) == ("cpu", {})
    np.testing.assert_equal(bench.model.get_weights(), before)


def test_a_run_that_is_cut_off_is_offered_back_and_goes_on_as_if_it_had_not_been(plain):
    first, screen = plain()
    type_into(screen.settings.run_form, "epochs", "2")
    step(screen, 3)
    first._experiment.setup.training._milestone_due = 0
    step(screen)
    assert not visible(plain()[1].notices.recovery)  # its workbench is still open
    first._experiment.on_milestone.clear()
    screen.recovery.close()
    screen.controls.pause.click()
    wait_for_status(screen, "Finished")

    bench, screen = plain(data=nk.data.sample("penguins"))
    assert "A run on two-spirals was left unsaved before the end of the first epoch" in text(screen.notices.left)
    screen.notices.restore.click()
    screen.controls.train.click()
    wait_for_status(screen, "Finished")
    np.testing.assert_equal(bench.model.get_weights(), first.model.get_weights())
    exec(bench.code(), script := {})
    np.testing.assert_equal(script["model"].get_weights(), first.model.get_weights())
    assert bench.model.notes == {}


@pytest.mark.parametrize("ending", ["saved", "discarded", "damaged", "in another kernel", "kernel gone"])
def test_only_a_checkpoint_that_was_left_behind_is_offered(plain, ending):
    import psutil

    bench, screen = plain()
    train(screen, 1)
    path = screen.recovery._path
    if ending == "saved":
        screen.save.save.click()
    bench.close()
    if ending == "discarded":
        plain()[1].notices.discard.click()
    if ending == "damaged":
        path.write_bytes(path.read_bytes()[:500])
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as kernel:
        if "kernel" in ending:
            wait_until(lambda: path.touch() or psutil.Process(kernel.pid).create_time() < path.stat().st_mtime)
            path.rename(path.with_name(f"{kernel.pid}-0.nk.h5"))
        if ending == "kernel gone":
            kernel.communicate(b"\n")
        assert visible(plain()[1].notices.recovery) == (ending == "kernel gone")
        kernel.kill()


def test_a_checkpoint_that_cannot_be_written_is_said_and_costs_no_run(plain, monkeypatch):
    Path("full").touch()
    monkeypatch.setenv("JUPYTER_DATA_DIR", "full")
    _, screen = plain()
    train(screen, 1)
    assert "No checkpoint could be kept" in text(screen.notices.warnings)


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
    assert bench._at_stake() == ""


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
    wait_until(lambda: not screen._experiment.busy)
    view(screen, "Export").writers["Online copy"].save.click()
    saved, online = nk.load_stream("sunspots-online.nk.h5", device="numpy"), bench._experiment.setup.online
    np.testing.assert_equal(saved.model.get_weights(), online.stream.model.get_weights())
    assert not np.array_equal(saved.model.get_weights()[0], bench.model.get_weights()[0])


def test_running_the_cell_again_offers_the_run_that_it_stops(plain, monkeypatch):
    shell = SimpleNamespace(user_ns={}, events=SimpleNamespace(register=lambda *_: None, unregister=lambda *_: None))
    monkeypatch.setattr("netkiln_widgets.workbench.get_ipython", lambda: shell)

    def run_cell(execution):
        shell.parent_header = {"metadata": {"cellId": "cell"}, "header": {"msg_id": execution}}
        return plain()

    first, screen = run_cell("first")
    first._experiment.on_milestone.insert(0, lambda *_: time.sleep(0.5))  # as scoring a large test part would
    step(screen)
    _, screen = run_cell("second")
    assert "A run on two-spirals was left unsaved" in text(screen.notices.left)
