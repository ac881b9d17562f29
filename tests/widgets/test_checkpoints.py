"""Runs that outlive their workbench or their kernel."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import netkiln as nk
from netkiln.formats.model_file import describe
from widgets.data_driver import view
from widgets.screen_driver import (
    Notebook,
    field,
    sent,
    step,
    stop,
    text,
    train,
    type_into,
    visible,
    wait_for_end,
    wait_for_status,
    wait_until,
)

LEVELS = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=60), "level": np.sin(np.arange(60) / 3).round(3)})


@pytest.fixture
def series(plain, monkeypatch):
    """Opens a workbench on a small series, with a small network that carries its state and updates every third step."""
    monkeypatch.setattr("netkiln_widgets.state.online.UPDATE_SECONDS", 0.01)
    monkeypatch.setattr("netkiln_widgets.state.online.FEWEST_PIECES", 4)
    LEVELS.to_csv("levels.csv", index=False)

    def series(data="levels.csv", learner="bptt"):
        bench, screen = plain(data=data)
        screen.data.task.value = "forecast"
        type_into(view(screen).forms["forecasting"], "window", "4")
        screen.stack.template.picker.label = "Sequence"
        type_into(screen.stack.cards[0].form, "units", "2")
        type_into(screen.settings.start_form, "seed", "1")
        type_into(screen.settings.learner.form, "learner", learner)
        type_into(screen.settings.learner.form, "truncate" if learner == "bptt" else "update_every", "3")
        return bench, screen

    return series


@pytest.fixture
def lose_kernel(monkeypatch, tmp_path_factory):
    """Later workbenches find the checkpoints as they are at this moment. A kernel that `ends` has its last word."""
    last_words = []
    hooks = SimpleNamespace(register=last_words.append, unregister=last_words.remove)
    monkeypatch.setattr("netkiln_widgets.state.background.atexit", hooks)

    def lose_kernel(*, ends):
        for each in [*last_words] * ends:
            each()
        left = tmp_path_factory.mktemp("later")
        for each in checkpoints():
            folder = left / each.parent.relative_to(os.environ["JUPYTER_DATA_DIR"])
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(each, folder / each.name)
        monkeypatch.setenv("JUPYTER_DATA_DIR", str(left))

    return lose_kernel


def checkpoints():
    return [*Path(os.environ["JUPYTER_DATA_DIR"]).rglob("*.nk.h5")]


def checkpoint_all_the_time(monkeypatch):
    monkeypatch.setattr("netkiln_widgets.state.milestones.SHORTEST_SECONDS", -1)
    monkeypatch.setattr("netkiln_widgets.state.milestones.SHARE", np.inf)


def checkpoint_seldom(monkeypatch):
    monkeypatch.setattr("netkiln_widgets.state.milestones.SHORTEST_SECONDS", 60)


def pause_online_after_7_rows(screen):
    """The run rests after each piece, and on a clock that stands still those have 1, 2 and 4 rows."""
    rests = []

    def rest(seconds):
        rests.append(seconds)
        if len(rests) == 3:
            screen.controls.pause.click()

    with mock.patch("netkiln_widgets.state.online.time", SimpleNamespace(monotonic=lambda: 0, sleep=rest)):
        screen.controls.online.click()
        wait_for_status(screen, "Paused online")


def finish_online(screen, button, name):
    """The status, the forecasts that are plotted, and the copy that has learned."""
    button.click()
    wait_for_status(screen, "Finished online")
    writer = view(screen, "Export").writers["Online copy"]
    writer.path.value = name
    writer.save.click()
    return text(screen.status.words), sent(screen, "prediction", "value"), nk.load_stream(name, device="numpy").model


def test_a_run_that_is_cut_off_is_offered_back_and_goes_on_as_if_it_had_not_been(plain, lose_kernel, monkeypatch):
    checkpoint_all_the_time(monkeypatch)
    first, screen = plain()
    type_into(screen.settings.run_form, "epochs", "2")
    step(screen, 4)
    checkpoint_seldom(monkeypatch)
    assert not visible(plain()[1].notices.recovery)  # its workbench is still open
    lose_kernel(ends=False)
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
    (path,) = checkpoints()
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


def test_running_the_cell_again_offers_the_run_that_it_stops(plain, monkeypatch):
    from netkiln_widgets.state import training

    shell, score = Notebook(), training.held_out_scores
    monkeypatch.setattr("netkiln_widgets.workbench.get_ipython", lambda: shell)
    monkeypatch.setattr(training, "held_out_scores", lambda *x: time.sleep(0.5) or score(*x))  # as on a large test part

    def run_cell(execution):
        shell.parent_header = {"metadata": {"cellId": "cell"}, "header": {"msg_id": execution}}
        return plain()

    step(run_cell("first")[1])
    _, screen = run_cell("second")
    assert "A run on two-spirals was left unsaved" in text(screen.notices.left)


def test_a_run_is_kept_at_its_step_and_its_rate_as_the_kernel_ends(plain, lose_kernel):
    data = nk.data.sample("two-spirals")
    first, screen = plain(data=data)
    step(screen, 2)
    type_into(screen.settings.optimizer_form, "learning_rate", "0.25")
    step(screen)
    lose_kernel(ends=True)

    bench, screen = plain(data=data)
    screen.notices.restore.click()
    np.testing.assert_equal(bench.model.get_weights(), first.model.get_weights())
    assert field(screen.settings.optimizer_form, "learning_rate").value == "0.25"
    assert bench.data is data  # which is in no file


@pytest.mark.parametrize(("trained", "crashes"), [(False, True), (True, False)])
def test_an_online_run_that_is_cut_off_goes_on_as_if_it_had_not_been(
    series, plain, lose_kernel, monkeypatch, trained, crashes
):
    if not trained:  # RTRL is slow on the numpy device
        LEVELS[:24].to_csv("levels.csv", index=False)

    def prepared():
        bench, screen = series(learner="bptt" if trained else "rtrl")
        if trained:
            train(screen, 1)
        return bench, screen

    _, screen = prepared()
    status, forecasts, copy = finish_online(screen, screen.controls.online, "whole.nk.h5")
    first, screen = prepared()
    for each in checkpoints():  # of the networks that were trained
        each.unlink()
    if crashes:
        checkpoint_all_the_time(monkeypatch)
    pause_online_after_7_rows(screen)
    if crashes:  # the page may hear of the pause before the checkpoint is written
        wait_until(lambda: [describe(each).notes["netkiln_workbench"]["rows"] for each in checkpoints()] == [7])
    lose_kernel(ends=not crashes)
    checkpoint_seldom(monkeypatch)

    bench, again = plain()
    assert "An online run on levels.csv was left unsaved after 7 rows" in text(again.notices.left)
    again.notices.restore.click()
    wait_for_status(again, "Paused online")
    *shown, restored = finish_online(again, again.controls.pause, "restored.nk.h5")
    np.testing.assert_equal(restored.get_weights(), copy.get_weights())
    np.testing.assert_equal(shown, [status, forecasts])
    np.testing.assert_equal(bench.model.get_weights(), first.model.get_weights())
    assert view(again, "Export").writers["Small model"].save.disabled != trained
    assert restored.notes == {}
    assert bool(checkpoints()) == trained  # whose network is still not saved


def test_an_online_run_stays_in_runs_and_goes_on_with_rows_that_came_later(series):
    LEVELS[:40].to_csv("levels.csv", index=False)
    bench, screen = series()
    pause_online_after_7_rows(screen)
    errors = sent(screen, "prediction", "value") - sent(screen, "target", "value")
    screen.data.source.value = "penguins"
    (run,) = bench.runs.itertuples()
    assert (run.Index, run.status) == ("levels-online-1", "stopped")
    assert run.online_rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)

    LEVELS.to_csv("levels.csv", index=False)
    pane = view(screen, "Runs")
    pane.train.click()
    wait_for_status(screen, "Finished online")
    expected = nk.load_stream(run.file, device="numpy").observe("levels.csv")["level"]
    # The plot begins at the sixth row, and the last forecast is of a row that has not come.
    np.testing.assert_allclose(sent(screen, "prediction", "value")[3:], expected[:-1], rtol=1e-6)
    np.testing.assert_allclose(sent(screen, "target", "value"), LEVELS["level"][5:], atol=1e-6)

    view(screen, "Runs").table.chosen = ["levels-online-2"]
    pane.train.click()
    assert "has passed all the rows" in text(screen.notices.error)
    wait_for_end(screen)
    assert len(bench.runs) == 2
    LEVELS.assign(level=LEVELS["level"].shift(1, fill_value=0)).to_csv("levels.csv", index=False)
    view(screen, "Runs").open.click()
    assert "have changed, so it cannot go on here" in text(screen.notices.error)


def test_an_online_run_on_a_variable_waits_for_that_variable(series, plain):
    plain()[1].notebook.run_cell(levels=LEVELS)
    first, screen = series(LEVELS)
    pause_online_after_7_rows(screen)
    paused = text(screen.status.words), screen.status.bar.value
    first.close()
    _, screen = plain()
    screen.notices.restore.click()
    assert "needs its series, levels" in text(screen.notices.error)
    screen.data.source.label = "levels (notebook)"
    screen.notices.restore.click()
    wait_for_status(screen, "Paused online")
    assert (text(screen.status.words), screen.status.bar.value) == paused
    stop(screen)
    assert len(first.runs) == 1


def test_an_online_run_of_version_1_opens(plain):
    Path("runs").mkdir()
    Path("runs/old.nk.h5").write_bytes(Path(__file__).with_name("version_1_online.nk.h5").read_bytes())
    bench, screen = plain(runs="runs")
    view(screen, "Runs").open.click()
    wait_for_status(screen, "Paused online")
    assert f"RMSE {bench.runs['online_rmse'].item():.4g} over" in text(screen.status.words)
