"""Remakes the pictures of the screen, by working `netkiln lab` in Chromium. It needs the `test` extra.

python docs/site/record.py             # docs/pictures/workbench.gif and docs/pictures/workbench.png
python docs/site/record.py gallery     # the picture of each example's result
"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageOps
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parents[1]
sys.path.insert(0, str(DOCS.parent / "tests"))

from browser.lab_driver import Page, expect, launch, serve  # noqa: E402
from netkiln_widgets.panes.gallery import JOBS, PICTURES  # noqa: E402

MOST_BYTES = 1_500_000
SETTLING_MS, PATIENCE_MS = 2500, 600_000
EPOCHS = (10, 40, 70, 100, 130, 170, 220, 300, 450, 1000)  # of the runs between the animation's frames
# For a template, the tab and the plot that show its result best. The others have the one beside the loss.
PLOTS = {"Table": ("Predictions", "Boundary in a slice"), "Transformer": ("Inside", "Attention"), "Online": ("Online",)}


def picture(lab, of=None):
    lab.page.mouse.move(0, 0)
    lab.page.evaluate("document.activeElement.blur()")
    lab.page.wait_for_timeout(SETTLING_MS)
    return Image.open(io.BytesIO((of or lab.screen).screenshot())).convert("RGB")


def go_to(lab, tab):
    lab.screen.locator(".nk-view").filter(has_text=tab).click()


def open_example(lab, title):
    go_to(lab, "Examples")
    lab.button(title, lab.screen.locator(".nk-jobs")).click()
    expect(lab.status).to_be_visible()
    expect(lab.status).to_have_text("Ready to train.")


def train(lab, button="Train", ending="Finished"):
    lab.button(button, lab.screen.locator(".nk-controls")).click()
    expect(lab.status).to_contain_text(ending, timeout=PATIENCE_MS)


def record_result(lab, job):
    open_example(lab, job.title)
    train(lab, "Online" if job.template == "Online" else "Train")
    for name in PLOTS.get(job.template, ("Loss",)):
        lab.screen.locator(".nk-plots").get_by_role("tab", name=name, exact=True).click()
    lab.page.wait_for_timeout(SETTLING_MS)
    figure = lab.screen.locator(".nk-open-plot .nk-figure" if job.template in PLOTS else ".nk-beside .nk-figure")
    part = figure.nth(2 if job.template == "Transformer" else 0).locator(".nk-canvas, .nk-gallery")
    if job.template in ("Text", "Image"):  # whose data says more than any plot
        figure = part = lab.screen.locator(".nk-glance")
    if job.template in ("Text", "Image", "Table", "Online"):  # which have another shape than the card
        figure.first.evaluate("(each) => (each.style.cssText = 'flex: none; width: 296px; height: 222px')")
    made = picture(lab, part)
    figure.first.evaluate("(each) => (each.style.cssText = '')")
    ImageOps.pad(made, (296, 222), color="white").save(PICTURES / f"{job.template.lower()}.webp", quality=80)


def record_animation(lab):
    """A frame follows each of several short runs, so the animation is the same however fast the computer is."""
    frames, done = [(picture(lab), 1200)], 0
    for epochs in EPOCHS:
        lab.type("Epochs", epochs)
        train(lab, ending=f"Finished after {(done := done + epochs):,} epochs")
        frames.append((picture(lab), 400 if epochs != EPOCHS[-1] else 1500))
    frames[-1][0].save(DOCS / "pictures" / "workbench.png", optimize=True)
    go_to(lab, "Examples")
    frames.append((picture(lab), 2000))
    open_example(lab, "U-Net")
    frames.append((picture(lab), 1000))
    for done in (4, 8, 12, 16):
        lab.type("Epochs", 4)
        train(lab, ending=f"Finished after {done} epochs")
        frames.append((picture(lab), 700 if done < 16 else 2500))
    first, *others = (each.quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE) for each, _ in frames)
    path = DOCS / "pictures" / "workbench.gif"
    first.save(path, save_all=True, append_images=others, duration=[ms for _, ms in frames], loop=0, optimize=True)
    assert path.stat().st_size < MOST_BYTES, f"{path} has grown to {path.stat().st_size:,} bytes."


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, serve(Path(home)) as server, sync_playwright() as playwright:
        lab = Page(launch(playwright), server)
        lab.page.set_viewport_size({"width": 1240, "height": 800})
        lab.page.evaluate("jupyterapp.shell.collapseLeft()")
        expect(lab.status).to_have_text("Ready to train.")
        if sys.argv[1:] == ["gallery"]:
            for each in JOBS:
                record_result(lab, each)
        else:
            record_animation(lab)
