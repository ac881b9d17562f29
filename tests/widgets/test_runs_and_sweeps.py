"""The Runs and Sweep tabs, worked from the kernel's side."""

from pathlib import Path

import numpy as np
import pytest

import netkiln as nk
from sweep_cases import curve, network, until
from widgets.data_driver import open_path
from widgets.screen_driver import (
    at_stake,
    field,
    is_running,
    start,
    text,
    train,
    type_into,
    visible,
    wait_for_end,
    wait_for_redraw,
    wait_for_status,
)


def tab(screen, name):
    screen.views.tabs[name].click()
    return screen.views.panes.get(name)


def cells(table):
    contents = table.contents
    return [dict(zip(contents["headings"], (cell[0] for cell in row), strict=True)) for row in contents["rows"]]


@pytest.fixture
def table_file(tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 2)).round(3)
    (tmp_path / "my table.csv").write_text("a,b,y\n" + "".join(f"{a},{b},{a - b:.3f}\n" for a, b in x))
    return "my table.csv"


def test_each_press_of_train_is_kept_compared_renamed_and_deleted(show):
    bench, screen = show(data=curve(), model=network(seed=5))
    pane = tab(screen, "Runs")
    assert "No runs yet" in text(pane.empty)
    train(screen, 2)
    type_into(screen.settings.run_form, "batch_size", "8")
    train(screen, 1)
    first, second = bench.runs.index
    assert bench.runs[["epochs", "batch_size", "seed", "device"]].values.tolist() == [
        [2, 32, 5, "numpy"],
        [3, 8, 5, "numpy"],
    ]
    assert bench.runs["val_loss"].tolist() == bench.model.history["val_loss"][1:]
    assert pane.table.chosen == [second, first]
    assert [list(row.values()) for row in cells(pane.differences)] == [
        ["batch_size", "8", "32"],
        ["epochs", "3", "2"],
        ["began_from", first, "a model from code"],
    ]
    assert text(pane.usage).startswith(f"2 runs, {bench.runs['bytes'].sum() / 1000:.1f} kB in")

    pane.table.chosen = [first]
    pane.name.value = second
    assert "already" in text(screen.notices.error)
    pane.name.value = "the short one"
    assert (pane.table.chosen, list(bench.runs.index)) == (["the short one"], ["the short one", second])
    pane.delete.click()
    pane.cancel.click()
    assert (visible(pane.question), len(bench.runs)) == (False, 2)
    pane.delete.click()
    pane.confirm.click()
    assert [row["Name"] for row in cells(pane.table)] == list(bench.runs.index) == [second]


def test_another_workbench_sees_a_run_and_trains_on_it_with_its_data_and_settings(plain, table_file):
    other, far = plain()
    pane = tab(far, "Runs")
    bench, screen = plain(data=table_file)
    type_into(screen.settings.run_form, "batch_size", "16")
    train(screen, 2)
    until(lambda: pane.table.chosen == ["my-table-1"])
    pane.open.click()
    assert (text(far.notices.error), other.data.name, visible(far.views.sheet)) == ("", table_file, False)
    np.testing.assert_array_equal(other.model.get_weights()[0], bench.model.get_weights()[0])

    tab(far, "Runs").train.click()
    wait_for_status(far, "Finished")
    bench.model.fit(bench.data, epochs=2, progress=False)
    assert other.model.history == bench.model.history
    assert other.runs["epochs"].to_dict() == {"my-table-1": 2, "my-table-2": 4}


def test_a_run_whose_data_has_changed_is_not_trained_on_unasked(plain, table_file):
    _, screen = plain(data=table_file)
    train(screen, 1)
    Path(table_file).write_text(Path(table_file).read_text() + "1,2,-1\n")
    other, far = plain()
    tab(far, "Runs").train.click()
    assert "may have seen the test rows" in text(far.notices.error)
    assert (is_running(far), len(other.model.history["loss"])) == (False, 1)


def test_a_run_that_diverges_is_kept_and_a_folder_that_cannot_be_written_costs_no_model(show):
    model = network()
    model.fit(curve(), epochs=0, optimizer=nk.SGD(1e30), progress=False)
    bench, screen = show(data=curve(), model=model)
    start(screen, 3)
    wait_for_end(screen)
    assert bench.runs["status"].tolist() == ["diverged"]

    Path("taken").touch()
    bench, screen = show(data=curve(), model=network(), runs="taken")
    train(screen, 1)
    assert "could not be kept" in text(screen.notices.warnings)


def test_a_sweep_shows_its_trials_and_gives_its_best_to_the_builder(show):
    pytest.importorskip("loky")
    bench, screen = show(data=curve(), model=network(seed=0))
    type_into(screen.settings.run_form, "epochs", "2")
    pane = tab(screen, "Sweep")
    pane.rows[0].values.value = "0.0001, 0.05"
    pane.add.click()
    pane.rows[1].option.value = "layers.0.kernel_regularizer"
    pane.rows[1].values.value = "none, L2(-1)"
    assert "at least 0" in text(pane.mistake)
    pane.rows[1].values.value = "none, L2(0.5)"
    type_into(pane.form, "seeds", "1")
    assert text(pane.plan) == "4 settings × 1 seed: 4 trials of 2 epochs."
    pane.start.click()
    until(lambda: "finished: 4 of 4" in text(pane.status) or text(screen.notices.error))
    wait_for_redraw(screen)
    best = cells(pane.summary)[0]
    assert (best["Learning rate"], best["dense_1: kernel regularizer"], len(cells(pane.trials))) == ("0.05", "none", 4)
    pane.best.click()
    rmse = bench.model.evaluate(bench.data, part="validation")["rmse"]
    assert (f"{rmse:.4g}", rmse) == (best["Mean"], bench.runs["val_rmse"].min())
    assert field(screen.settings.optimizer_form, "learning_rate").value == "0.05"

    type_into(screen.settings.run_form, "epochs", "1000000")
    tab(screen, "Sweep").start.click()
    assert at_stake(bench) == "Training is still running."
    pane.stop.click()
    until(lambda: "stopped: 0 of 4" in text(pane.status))


@pytest.mark.slow
def test_every_option_on_offer_is_a_path_of_a_sweep_with_values_that_it_takes(show):
    from netkiln.experiments.trial_config import TrialConfig
    from netkiln_widgets.state.sweep_values import parsed

    layers = [nk.Concat([[nk.Conv1D(2, 3, padding="same")], []]), nk.Bidirectional(nk.GRU(2)), nk.Dropout(0.6)]
    model = nk.Sequential([*layers, nk.BatchNorm(), nk.Dense(1)], device="numpy")
    _, screen = show(data=nk.data.sample("sunspots"), model=model)
    (row,), recipe = tab(screen, "Sweep").rows, TrialConfig.of(model, {})
    offered = [path for _, path in row.option.options]
    assert {"layers.0.branches.0.0.filters", "layers.1.layer.0.units", "beta_1", "truncate"} <= set(offered)
    for path in offered:
        row.option.value = path
        for value in parsed(row.values.value):
            recipe.varied({path: value})


def test_typed_values_are_read_but_never_run(show):
    from netkiln_widgets.state.sweep_values import parsed

    assert parsed(" 1e-3, 16, relu, no, none, (2, 3),") == [0.001, 16, "relu", False, None, (2, 3)]
    assert (parsed("1e-4 to 0.1"), parsed("0 to 0.5")) == (nk.Range(1e-4, 0.1, log=True), nk.Range(0, 0.5))
    for typed in ("", "1 2", "0,001", "5 to 1", "a to b", "open('x', 'w')", "__import__('os').getcwd()", "1] + [2"):
        with pytest.raises(nk.NetkilnError):
            parsed(typed)


def test_runs_on_other_data_are_not_compared_unasked(plain, table_file):
    bench, screen = plain()
    train(screen, 1)
    open_path(screen, table_file)
    train(screen, 1)
    assert (len(bench.runs), tab(screen, "Runs").table.chosen) == (2, [bench.runs.index[-1]])
