"""Building with blocks, and plotting arrays."""

import numpy as np

import netkiln as nk
from browser.lab_driver import expect, wait_until

SET_SOURCE = "(code) => jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource(code)"


def test_a_residual_convolutional_network_is_built_trained_saved_and_loaded(lab):
    lab.choose("Data", "digits (sample)")
    expect(lab.cards).to_have_count(4)
    lab.button("Add layer").click()
    lab.button("Residual").click()
    expect(lab.cards).to_have_count(5)
    block, inner = lab.cards.nth(2), lab.cards.nth(3)
    expect(block).to_contain_text("Shortcut")
    lab.button("Add a layer to this path", block).first.click()
    lab.button("Conv2D").click()
    expect(block.get_by_text("needs two paths that end in one shape")).to_be_in_viewport()
    lab.type("Padding", "same", inner)
    expect(block).to_contain_text("2,320 weights")

    lab.type("Epochs", 12)
    lab.button("More training settings").click()
    lab.field("Confusion matrix").check()
    lab.button("Train").click()
    expect(lab.status).to_contain_text("Finished after 12 epochs")
    expect(lab.screen.locator("figcaption")).to_contain_text(["test rows, by class"])  # not those beside the loss
    counts = lab.plotted("confusion_matrix", "count")
    lab.type("Model file", "residual.h5")
    expect(lab.screen).to_contain_text("Saved.")

    model = nk.load(lab.folder / "residual.h5")
    assert model.layers[2].to_config() == nk.Residual([nk.Conv2D(16, 3, padding="same")]).to_config()
    matrix = model.evaluate(nk.data.sample("digits"), metrics=["confusion_matrix"])["confusion_matrix"]
    assert counts == matrix[matrix > 0].tolist()
    assert np.trace(matrix) > 0.9 * matrix.sum()


def test_plot_draws_a_line_and_a_heat_map_in_a_cell(lab):
    figures = lab.page.locator(".nk-alone .nk-figure")
    lab.command("notebook:insert-cell-below")
    try:
        for code, column in (
            ("nk.plot(nk.tensor([3.0, 1.0, 2.0, 5.0]))", "value"),
            ("nk.plot([[3, 1], [2, 5]])", "image"),
        ):
            lab.page.evaluate(SET_SOURCE, code)
            lab.command("notebook:run-cell")
            assert lab.plotted("array", column) == [3, 1, 2, 5]
            wait_until(
                lambda: (figures.locator("canvas").first.bounding_box() or {}).get("height", 0) > 200, "a canvas"
            )
        expect(figures.locator("figcaption")).to_have_text("2 × 2 values")
    finally:
        lab.command("notebook:delete-cell")
