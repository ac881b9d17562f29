"""Getting data in without typing, the examples, and the room that the plots have."""

import numpy as np
import pytest
from PIL import Image

from browser.lab_driver import expect, wait_until

DROP = """(target, [name, content]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([content], name));
    for (const type of ["dragover", "drop"]) {
        target.dispatchEvent(new DragEvent(type, { dataTransfer, bubbles: true, cancelable: true }));
    }
}"""
CUT_OFF = """(screen) => [...screen.querySelectorAll("button, select, input")].filter((each) => {
    const { right } = screen.closest(".jp-OutputArea-output").getBoundingClientRect();
    return !each.closest(".nk-diagram") && each.getBoundingClientRect().right > right + 1;
}).map((each) => each.outerHTML)"""
STREAM = """import numpy as np
x = np.sin(np.arange(41, dtype="float32") / 3)[:, None]
stream = nk.Sequential([nk.SimpleRNN(2), nk.Dense(1)], input_shape=(None, 1), device="numpy").stream()
made = stream.run(x[:-1], x[1:])"""


def table(target):
    return f"a,{target}\n" + "".join(f"{i % 7},{i % 2}\n" for i in range(60))


def test_data_is_dropped_picked_or_uploaded_as_a_folder_and_an_example_opens(lab, tmp_path):
    lab.cards.first.evaluate(DROP, ["dropped.csv", table("dropped")])
    expect(lab.field("Target")).to_have_value("dropped")

    (lab.folder / "<b>shelf").mkdir()
    (lab.folder / "<b>shelf/picked.csv").write_text(table("picked"))
    lab.button("Browse…").click()
    for name in ("<b>shelf", "picked.csv"):
        lab.screen.locator(".nk-browse-list").get_by_text(name).click()
    expect(lab.field("Target")).to_have_value("picked")

    for number in range(20):
        (folder := tmp_path / "pets" / ("cat", "dog")[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((8, 8), 10 * number, np.uint8)).save(folder / f"{number}.png")
    with lab.page.expect_file_chooser() as chooser:
        lab.button("Upload a folder").click()
    chooser.value.set_files(tmp_path / "pets")
    expect(lab.screen.locator(".nk-glance")).to_contain_text("catdog")

    lab.button("Examples").click()
    lab.button("Classify a table").click()
    expect(lab.field("Target")).to_have_value("species")
    lab.field("Batch size").click()
    expect(lab.screen.get_by_role("tooltip")).to_contain_text("How many rows")


def test_the_plots_keep_their_room_and_can_be_resized_enlarged_and_saved(lab):
    lab.type("Epochs", 5)
    lab.button("Train").click()
    assert len(lab.plotted("loss")) * len(lab.plotted("boundary", "image"))
    expect(lab.status).to_contain_text("Finished")
    figure = lab.screen.locator(".nk-beside .nk-figure")
    before = figure.bounding_box()
    lab.button("More training settings").click()
    lab.type("Model file", "model.xlsx")
    expect(lab.screen.locator(".nk-error:visible")).to_be_in_viewport()
    assert figure.bounding_box()["height"] == before["height"] > 180

    before, bar = figure.bounding_box(), lab.screen.locator("[data-name=plots]")
    bar.hover()
    lab.page.mouse.down()
    lab.page.mouse.move(bar.bounding_box()["x"] + 50, bar.bounding_box()["y"] + 3.5 - 40)
    lab.page.mouse.up()
    assert figure.bounding_box()["height"] == pytest.approx(before["height"] + 40, abs=2)
    bar.dblclick()
    lab.screen.locator("[data-name=making]").press("ArrowRight")
    assert figure.bounding_box()["width"] < before["width"]
    assert figure.bounding_box()["height"] == before["height"]

    lab.button("Enlarge", figure).click()
    wait_until(lambda: figure.locator("canvas").first.bounding_box()["width"] > 1000, "a large canvas")
    with lab.page.expect_download() as download:
        lab.button("Save as a picture", figure).click()
    assert download.value.suggested_filename == "Predicted-class.png"
    red, _, blue = np.asarray(Image.open(download.value.path()).convert("RGB"), int).T
    assert min(np.mean(red > blue + 10), np.mean(blue > red + 10)) > 0.01  # both classes
    lab.page.keyboard.press("Escape")
    wait_until(lambda: figure.bounding_box()["height"] == before["height"], "the figure to shrink")


def test_a_narrow_picture_of_the_data_keeps_the_numbers_at_the_ends_of_its_axes(lab):
    lab.choose("Data", "penguins (sample)")
    expect(lab.screen.locator(".nk-glance")).to_contain_text("flipper_length_mm")
    for _ in range(12):
        lab.screen.locator("[data-name=glance]").press("ArrowLeft")
    cut = "(spans) => spans.map((each) => each.scrollWidth > each.clientWidth)"
    assert lab.screen.locator(".nk-glance .nk-axis").last.locator("span").evaluate_all(cut) == [False, True, False]

    lab.choose("Data", "co2 (sample)")
    expect(lab.screen.locator(".nk-glance")).to_contain_text("in time")
    assert lab.screen.locator(".nk-glance .nk-axis").last.evaluate("(axis) => axis.scrollWidth <= axis.clientWidth")


def test_beside_docked_plots_the_screen_is_stacked_with_nothing_cut_off_and_a_stream_shows(lab):
    lab.command("netkiln:dock-plots")
    try:
        expect(lab.page.locator(".nk-docked")).to_be_visible()
        assert lab.screen.bounding_box()["width"] < 700
        assert lab.screen.evaluate(CUT_OFF) == []
        plots, card = lab.screen.locator(".nk-plots").bounding_box(), lab.cards.first.bounding_box()
        assert card["y"] > plots["y"] + plots["height"]
        lab.execute(STREAM)
        wait_until(lambda: len(lab.plotted("prediction")) == 40, "the stream's predictions")
        assert lab.plotted("prediction") == pytest.approx(lab.evaluate("made.ravel().tolist()"))
    finally:
        lab.page.locator(".lm-TabBar-tab", has_text="Plots: ").locator(".lm-TabBar-tabCloseIcon").click()
        lab.page.locator(".lm-TabBar-tab", has_text="workbench.ipynb").click()
