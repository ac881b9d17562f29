"""The live plots in a browser."""

import json

import pytest

from browser.lab_driver import FIGURE, expect, wait_until

PAINTED = """(all) => all.map((each) => {
    return each.getContext("2d").getImageData(0, 0, each.width, each.height).data.some(Boolean);
})"""
FIT = """model = nk.Sequential([nk.LSTM(4), nk.Dense(1)], device="numpy", seed=0)
class Leash(nk.Callback):
    def on_progress(self, progress):
        self.model.stop_training = __import__("os").path.exists("enough")
model.fit(nk.data.sample("sunspots"), epochs=10**7, callbacks=[Leash()]);"""


def test_in_a_run_the_legend_does_not_flicker_and_a_zoom_outlasts_updates(lab):
    lab.type("Epochs", 10_000_000)
    lab.button("Train").click()
    wait_until(lambda: lab.plotted("val_accuracy", "epoch")[-1] > 50, "the curves")
    swatches = lab.screen.locator(".nk-open-plot canvas.bk-glyph:visible")
    wait_until(lambda: swatches.evaluate_all(PAINTED) == [True] * 4, "the first swatches")
    for _ in range(10):
        lab.page.wait_for_timeout(70)
        assert all(swatches.evaluate_all(PAINTED))

    box = lab.screen.locator(".nk-canvas").first.bounding_box()

    def zoomed():
        lab.page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 0.3 * box["height"])
        lab.page.mouse.down()
        lab.page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 0.7 * box["height"], steps=3)
        lab.page.mouse.up()
        return lab.page.evaluate(f"{FIGURE}.x_range.start") > 1

    wait_until(zoomed, "the zoom")
    zoom = f"[{FIGURE}.x_range.start, {FIGURE}.x_range.end, {FIGURE}.y_range.end]"
    before, reached = lab.page.evaluate(zoom), lab.plotted("loss", "epoch")[-1]
    lab.choose("Smoothing", "light")
    wait_until(lambda: lab.plotted("smooth loss", "epoch")[-1] > reached + 200, "the curve to grow")
    assert lab.page.evaluate(zoom) == before


def test_the_slider_goes_back_through_training_and_every_plot_is_drawn(lab):
    kernel = "bench.model.get_weights()[0].ravel().tolist()"
    first = lab.evaluate(kernel)
    lab.type("Epochs", 200)
    lab.button("Train").click()
    expect(lab.status).to_contain_text("Finished")
    last = lab.evaluate(kernel)
    lab.button("Weights").click()
    assert lab.plotted("dense_1/kernel", "image") == last != first
    lab.field("Epoch").press("Home")
    wait_until(lambda: lab.plotted("dense_1/kernel", "image") == first, "the first weights")
    expect(lab.screen.locator(".nk-past")).to_have_text("0")
    lab.field("Epoch").press("End")
    wait_until(lambda: lab.plotted("dense_1/kernel", "image") == last, "the latest weights")

    lab.button("Histograms").click()
    assert lab.plotted("ranks of histograms of dense_1/kernel", "epoch")[-1] == 200
    lab.button("Gradients").click()
    assert min(lab.plotted("update of dense_3")) > 0
    lab.button("Predictions").click()
    assert {int(each) for each in lab.plotted("boundary", "image")} == {0, 1}
    lab.screen.get_by_role("tab", name="Confusion matrix").click()
    assert sum(lab.plotted("confusion_matrix", "count")) == 150
    expect(lab.screen.locator(".nk-entry").first).to_contain_text("predicted")
    lab.button("Inside").click()
    lab.type("Row", 5)
    outputs = pytest.approx(lab.evaluate("bench.model.layer_output(-1, bench.data.validation)[4].tolist()"), abs=1e-5)
    wait_until(lambda: lab.plotted("output of dense_3") == outputs, "the fifth row's outputs")


def test_fit_shows_every_tab_while_it_blocks_the_kernel_and_the_notebook_keeps_a_picture(lab):
    lab.command("notebook:insert-cell-below")
    try:
        lab.command("notebook:replace-selection", text=FIT)
        lab.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-cell'); }")
        panel = lab.page.locator(".nk-fitting")
        expect(panel.locator(".nk-run-status")).to_contain_text("left · validation RMSE")
        lab.button("Predictions", panel).click()
        early = lab.plotted("forecast")
        wait_until(lambda: lab.plotted("forecast") != early, "a later forecast")
        lab.button("Inside", panel).click()
        lab.button("States", panel).click()
        assert len(lab.plotted("c of lstm_1", "image")) == 12 * 4
        expect(lab.field("Epoch", panel)).to_be_disabled()
        (lab.folder / "enough").touch()
        expect(lab.field("Epoch", panel)).to_be_enabled()
        expect(lab.page.locator(".nk-still img")).to_be_attached()
        expect(lab.page.locator(".nk-still img")).to_be_hidden()

        saved = json.dumps(lab.page.evaluate("jupyterapp.shell.currentWidget.model.toJSON()"))
        assert f"Finished after {lab.evaluate('''len(model.history['loss'])'''):,} epoch" in saved
        assert len(saved) < 200_000
    finally:
        (lab.folder / "enough").touch()
        lab.command("notebook:delete-cell")


def test_the_plots_go_on_when_the_page_was_too_slow_for_anywidget(lab):
    hurry = "window.usual = AbortSignal.timeout; AbortSignal.timeout = () => usual.call(AbortSignal, 0); null"
    lab.page.evaluate(hurry)
    try:
        lab.rerun_cell()
    finally:
        lab.page.evaluate("AbortSignal.timeout = usual; null")
    lab.button("Weights").click()
    assert len(lab.plotted("dense_1/kernel", "image")) == 16
    given_up = [each for each in lab.console_errors if "Failed to initialize model" in each]
    assert given_up
    lab.console_errors[:] = [each for each in lab.console_errors if each not in given_up]


def test_a_plot_that_is_left_is_freed(lab):
    wait_until(lambda: lab.page.evaluate(f"!!{FIGURE}"), "the loss's figure")
    lab.page.evaluate(f"window.left = new WeakRef({FIGURE}); null")
    lab.button("Weights").click()
    lab.plotted("dense_1/kernel", "image")
    wait_until(lambda: lab.page.request_gc() or lab.page.evaluate("!left.deref()"), "the figure to be freed")
