"""The screen under an impatient user."""

import re

import numpy as np
import pytest

from browser.lab_driver import DOCUMENTS, FIGURE, expect, wait_until

EPOCHS_DONE = "len(bench.model.history['loss'])"
# For one load of the page, ipywidgets oversleeps its wait for a widget, as it does on a busy page or in a hidden tab.
OVERSLEEP = """if (!sessionStorage.overslept) {
    sessionStorage.overslept = true;
    const later = setTimeout;
    globalThis.setTimeout = (act, ms, ...rest) => later(act, /get_model/.test(new Error().stack) ? 5000 : ms, ...rest);
}"""


def test_the_first_click_on_train_learns_in_plain_view(lab):
    lab.button("Train").click()
    expect(lab.status).to_contain_text("Finished")
    wait_until(lambda: lab.plotted("val_accuracy")[-1] > 0.95, "the validation accuracy to be plotted high")
    for part in (lab.cards.first, lab.cards.last, lab.button("Train"), lab.screen.locator(".nk-figure").first):
        expect(part).to_be_in_viewport(ratio=1)


def test_a_run_and_the_plots_controls_outlive_a_reload_and_it_can_be_paused_and_stopped(lab):
    lab.type("Epochs", 10_000_000)
    lab.button("Train").dblclick()
    reached = lab.plotted("loss", "epoch")[-1]
    model = lab.evaluate("id(bench.model)")
    lab.choose("Smoothing", "light")
    lab.field("Log scale").check()

    lab.reload()
    expect(lab.status).to_contain_text("Training")
    wait_until(lambda: lab.plotted("loss", "epoch")[-1] > reached, "the curve to grow")
    assert lab.plotted("loss", "epoch")[0] == 1
    assert lab.evaluate("id(bench.model)") == model
    expect(lab.field("Log scale")).to_be_checked()
    wait_until(lambda: lab.page.evaluate(f"{FIGURE}?.y_scale.type") == "LogScale", "the logarithmic axis")
    ticks = f"([low, high]) => {FIGURE}.left[0].ticker.get_ticks(low, high, {FIGURE}.y_range, 0).major"
    assert lab.page.evaluate(ticks, [0.07, 3]) == pytest.approx([0.1, 0.2, 0.5, 1, 2])

    lab.button("Pause").click()
    expect(lab.status).to_contain_text("Paused")
    paused_at = lab.evaluate(EPOCHS_DONE)
    wait_until(lambda: lab.plotted("loss", "epoch")[-1] == paused_at, "the curve to end where the run paused")
    assert lab.evaluate(EPOCHS_DONE) == paused_at

    lab.button("Resume").click()
    wait_until(lambda: lab.plotted("loss", "epoch")[-1] > paused_at, "the curve to grow again")
    lab.button("Stop").click()
    expect(lab.status).to_contain_text("Stopped")
    expect(lab.status).to_contain_text(f"after {lab.evaluate(EPOCHS_DONE):,} epochs. Test accuracy")
    expect(lab.button("Train")).to_be_enabled()
    wait_until(lambda: lab.plotted("smooth loss", "epoch")[-1] == lab.evaluate(EPOCHS_DONE), "the smooth curve's end")


def test_the_screen_comes_back_after_a_reload_although_the_pages_timers_run_late(lab):
    lab.type("Epochs", 123)
    lab.page.add_init_script(OVERSLEEP)
    lab.reload()
    expect(lab.field("Epochs")).to_have_value("123")


def test_divergence_is_explained_and_the_weights_stay_finite(lab):
    lab.choose("Data", "penguins (sample)")
    lab.choose("Optimizer", "SGD")
    expect(lab.field("Momentum")).to_be_attached()
    lab.type("Learning rate", "1e30")
    lab.button("Train").click()
    expect(lab.screen.locator(".nk-notices .nk-error")).to_contain_text(re.compile("diverged.*learning rate"))
    expect(lab.screen).not_to_contain_text("Traceback")
    assert np.isfinite(lab.evaluate("[float(abs(each).max()) for each in bench.model.get_weights()]")).all()


def test_a_double_click_counts_once_except_on_a_button_that_is_meant_to_repeat(lab):
    lab.button("Duplicate this layer", lab.cards.first).dblclick()
    lab.type("Units", 5, lab.cards.first)
    wait_until(lambda: lab.evaluate("bench.model.layers[0].units") == 5, "the edit after the clicks")
    assert lab.evaluate("len(bench.model.layers)") == 4
    lab.button("Undo (Ctrl+Z)").dblclick()
    expect(lab.cards).to_have_count(3)


def test_keys_work_the_controls_and_not_the_notebook(lab):
    lab.field("Activation", lab.cards.first).press("r")  # the notebook's own r turns a cell into raw text
    wait_until(lambda: lab.evaluate("bench.model.layers[0].activation").startswith("relu"), "the typed choice")
    lab.button("Add layer").press("Enter")
    lab.button("Dropout").press("Space")
    expect(lab.cards).to_have_count(4)


def test_names_from_files_stay_text(lab):
    name = "<img src=x onerror=alert(1)> $$x^2$$"
    (lab.folder / "odd.csv").write_text(f"a,{name} 1,{name}\n" + "".join(f"{i % 7},1,{i % 2}\n" for i in range(60)))
    lab.type("File", "odd.csv")
    expect(lab.field("Target")).to_have_value(name)
    lab.button("More options", lab.cards.first).click()
    lab.type("Name", "<b>$$x$$", lab.cards.first)
    lab.button("Weights").click()
    expect(lab.screen.locator("figcaption").first).to_contain_text("<b>$$x$$")
    expect(lab.screen.locator("img, b, mjx-container")).to_have_count(0)


def test_an_upload_beyond_jupyters_message_limit_arrives_whole(lab, tmp_path):
    rows = 12_000
    lines = (f"{i % 13},{i:05}{'x' * 1000},{i % 2}\n" for i in range(rows))
    (tmp_path / "large.csv").write_text("a,note,b\n" + "".join(lines))
    lab.screen.locator("input[type=file]").set_input_files(tmp_path / "large.csv")
    expect(lab.field("Target")).to_have_value("b")
    assert lab.evaluate("len(bench.data.frame)") == rows


def test_the_plots_follow_the_theme(lab):
    background = f"() => {DOCUMENTS}[0]?.roots()[0].background_fill_color"
    for theme, colour in (("JupyterLab Dark", "#111"), ("JupyterLab Light", "white")):
        lab.command("apputils:change-theme", theme=theme)
        wait_until(lambda colour=colour: lab.page.evaluate(background) == colour, f"the colours of {theme}")


def test_running_the_cell_again_leaves_nothing_behind(lab):
    lab.execute("import threading; from ipywidgets.widgets.widget import _instances")
    census = "[len(_instances), [each.name for each in threading.enumerate() if 'netkiln' in each.name]]"
    before = lab.evaluate(census)
    lab.type("Epochs", 10_000_000)
    lab.button("Train").click()
    lab.plotted("loss")
    assert lab.evaluate(census)[1]
    lab.rerun_cell()
    wait_until(lambda: lab.evaluate(census) == before, "the earlier widgets and threads to go")
    figures = lab.screen.locator(".nk-figure")
    wait_until(lambda: lab.page.evaluate(f"{DOCUMENTS}.length") == figures.count() > 0, "the earlier plots to go")
