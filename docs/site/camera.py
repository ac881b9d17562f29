"""A page on `netkiln lab` that opens fresh workbenches, works them, and takes their pictures."""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[2]
PICTURES = ROOT / "docs/pictures"
sys.path.insert(0, str(ROOT / "tests"))

from browser.lab_driver import SOURCES, Page, expect, launch, serve, wait_until  # noqa: E402
from manual import blocks  # noqa: E402

__all__ = ["SOURCES", "Page", "blocks", "expect", "launch", "serve", "wait_until"]  # so no other script finds tests/

SETTLING_MS, PATIENCE_MS = 1500, 300_000
MARGIN = 6

SCENES = {}  # for each picture's name, the function that makes it


def scene(*names):
    """Marks a function of a `Camera` as making these pictures."""

    def note(function):
        SCENES.update(dict.fromkeys(names, function))
        return function

    return note


class Camera(Page):
    def begin(self, *files, width=1040, height=740, workbench=True):
        """Closes all tabs, and goes to a new folder that has these of the notebooks' data files."""
        self.folder = Path(tempfile.mkdtemp(dir=self.server.folder))
        for each in files:
            shutil.copy(ROOT / "notebooks/data" / each, self.folder)
        self.page.evaluate("async () => { await jupyterapp.serviceManager.sessions.shutdownAll(); }")
        self.page.evaluate("[...jupyterapp.shell.widgets('main')].forEach((each) => each.dispose())")
        self.resize(width, height)
        self.page.evaluate("jupyterapp.shell.collapseLeft()")
        if workbench:
            self.command("netkiln:open", cwd=self.folder.name)
            expect(self.status).to_have_text("Ready to train.")

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def part(self, selector):
        return self.screen.locator(selector)

    def open_tab(self, name):
        self.part(".nk-view").filter(has_text=name).click()

    def open_plot(self, *names):
        for each in names:
            self.part(".nk-plots").get_by_role("tab", name=each, exact=True).click()

    def open_example(self, title):
        self.open_tab("Examples")
        self.button(title, self.part(".nk-jobs")).click()
        expect(self.status).to_be_visible()
        expect(self.status).to_have_text("Ready to train.")

    def use_sample(self, name):
        self.choose("Data", f"{name} (sample)")
        wait_until(lambda: self.evaluate("bench.data.name") == name, f"the sample {name}")

    def train(self, button="Train", ending="Finished"):
        """Returns the status line. If Auto asks whether to download a network, the answer is yes."""
        self.button(button, self.part(".nk-controls")).click()
        finished, question = self.status.filter(has_text=ending), self.button("Download").filter(visible=True)
        expect(finished.or_(question)).to_be_visible(timeout=PATIENCE_MS)
        if question.count():
            question.click()
        expect(finished).to_be_visible(timeout=PATIENCE_MS)
        return self.status.inner_text()

    def picture(self, *parts, margin=0):
        """Of the least rectangle around these locators, or of the whole workbench."""
        self.page.mouse.move(0, 0)
        self.execute("pass")  # which waits until the kernel has drawn the plots
        return photograph(self.page, parts or [self.screen], margin)

    def keep(self, name, *parts):
        self.page.evaluate("document.activeElement.blur()")
        picture = self.picture(*parts, margin=MARGIN if parts else 0)
        assert not any(self.folder.name in each.inner_text() for each in parts or [self.screen]), "A path shows."
        save(picture, name)


def at_rest(page, shot):
    """What `shot` gives once two of its screenshots in a row are the same."""
    shots = [shot()]

    def is_still():
        page.wait_for_timeout(SETTLING_MS)
        shots.append(shot())
        return shots[-1] == shots[-2]

    wait_until(is_still, "the page to come to rest")
    return Image.open(io.BytesIO(shots[-1])).convert("RGB")


def photograph(page, parts, margin=MARGIN):
    """Of the box around these parts of the page."""

    def shot():
        boxes = [each.bounding_box() for each in parts]
        left, top = (min(box[side] for box in boxes) - margin for side in "xy")
        right = max(box["x"] + box["width"] for box in boxes) + margin
        bottom = max(box["y"] + box["height"] for box in boxes) + margin
        return page.screenshot(clip={"x": left, "y": top, "width": right - left, "height": bottom - top})

    page.wait_for_timeout(SETTLING_MS)
    return at_rest(page, shot)


def save(picture, name):
    """With a palette, a PNG file is a third of the size."""
    few = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE)
    few.save(PICTURES / f"{name}.png", optimize=True)
