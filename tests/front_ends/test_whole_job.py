"""In each front end, behind a base URL: from an upload to a saved model on the screen, a `fit`, and an `nk.plot`."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import netkiln as nk
from browser.lab_driver import NOTEBOOK, Page, expect, launch, wait_until
from front_ends.serving import BASE_URL, NEWEST, environment_named, serve

CELLS = [
    "import netkiln as nk\nnk.set_threads(1)\nnk.Workbench()",
    "nk.plot({'line': [3, 1, 2, 5], 'map': [[1, -2], [0, 3]]})",
    """import os, time
class Leash(nk.Callback):
    def on_epoch_end(self, epoch, logs):
        time.sleep(0.3)
        self.model.stop_training = epoch > 1 and os.path.exists("enough")
model = nk.Sequential([nk.Dense(3, activation="softmax")], device="numpy", seed=0)
model.fit(nk.data.sample("penguins"), epochs=10**6, callbacks=[Leash()]);""",
]
BEHIND_BASE_URL = ["--allow-root", f"--ServerApp.base_url={BASE_URL}", "--ServerApp.ip=127.0.0.1"]
HAS_INK = """(canvases) => canvases.some((each) => {
    const pixels = each.width && each.height && each.getContext("2d").getImageData(0, 0, each.width, each.height).data;
    return pixels && pixels.some((value, at) => at % 4 === 2 && value > pixels[at - 2] + 100); // blue, like a curve
})"""
# ipywidgets' own style sheet defines a few, which the page that is meant here has not.
REMOVE_VARIABLES = """() => {
    for (const rule of [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules])) {
        if (rule.selectorText !== ":root") continue;
        for (const name of [...rule.style]) if (/^--jp-(?!widgets)/.test(name)) rule.style.removeProperty(name);
    }
}"""
# anywidget drops a widget's messages if the page is busy for two seconds, and only an idle kernel can send them again.
# That is the machine's load and not the front end: tests/browser/test_plots.py is about it.
UNHURRIED = "{ const usual = AbortSignal.timeout; AbortSignal.timeout = (ms) => usual.call(AbortSignal, 100 * ms); }"
BLANK_ICONS = """(icons) => icons
    .filter((each) => /fa-/.test(each.className) && getComputedStyle(each, "::before").content === "none")
    .map((each) => each.className)"""


class Front(Page):
    def go_to(self, place):
        self.page.add_init_script(UNHURRIED)
        self.page.goto(self.server.url)

    def expect_no_complaints_but(self, pattern):
        for found in (self.console_errors, self.outside_requests):
            found[:] = [each for each in found if not re.search(pattern, each)]
        self.expect_no_complaints()

    def type(self, label, text):
        """Key by key, since in Firefox Playwright's `fill` sets the value by a script, and no change event follows."""
        self.field(label).select_text()
        self.field(label).press_sequentially(str(text))
        self.field(label).press("Enter")

    def go_to_cell(self, number):
        """JupyterLab draws only the cells that are in view."""
        notebook = "globalThis.jupyterapp?.shell.currentWidget?.content"  # which Voilà and the classic Notebook lack
        self.page.evaluate(f"() => {{ {notebook}?.scrollToItem?.({number}); }}")

    def run_all(self):
        self.page.wait_for_function("globalThis.jupyterapp?.shell.currentWidget?.sessionContext?.isReady")
        self.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells'); }")


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def chromium(playwright):
    return launch(playwright)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "notebooks").mkdir()
    cells = [{**NOTEBOOK["cells"][0], "id": f"cell{number}", "source": each} for number, each in enumerate(CELLS)]
    (tmp_path / "notebooks/job.ipynb").write_text(json.dumps({**NOTEBOOK, "cells": cells}))
    return tmp_path


def is_drawn(panel):
    panel.scroll_into_view_if_needed()
    return wait_until(lambda: panel.locator("canvas.bk-layer").evaluate_all(HAS_INK), "a curve on the canvas")


def upload_train_and_save(front):
    random = np.random.default_rng(0)
    width, height = random.normal(50, 10, 400).round(1), random.normal(0.5, 0.1, 400).round(3)
    frame = pd.DataFrame({"shape": np.where(width > 100 * height, "wide", "tall"), "<b>w</b>": width, "h": height})
    frame.to_csv(table := front.folder.parent / "boxes.csv", index=False)

    front.go_to_cell(0)
    expect(front.status).to_contain_text("Ready to train")
    expect(front.screen.get_by_role("tab", name="Loss")).to_be_visible()
    front.screen.locator("input[type=file]").first.set_input_files(table)
    expect(front.field("Target")).to_have_value("h")
    front.choose("Target", "shape")
    expect(front.field("Task")).to_have_value("classes")
    front.choose("Device", "numpy")
    front.type("Epochs", 20)
    front.button("Train").click()
    expect(front.status).to_contain_text("after 20 epochs. Test accuracy")
    assert is_drawn(front.screen.locator(".nk-plots").first)
    expect(front.field("Model file")).to_have_value("boxes.nk.h5")
    front.button("Save").click()
    expect(front.screen).to_contain_text("Saved.")
    assert (
        np.mean(nk.load(front.folder / "boxes.nk.h5", device="numpy").predict(frame).iloc[:, 0] == frame["shape"]) > 0.9
    )


def watch_the_fit(front):
    front.go_to_cell(1)
    expect(front.page.locator(".nk-alone .nk-figure")).to_have_count(2)
    assert is_drawn(front.page.locator(".nk-alone"))
    front.go_to_cell(2)
    panel = front.page.locator(".nk-fitting")
    if not (front.folder / "enough").exists():
        expect(panel).to_contain_text("Training: epoch")
        assert is_drawn(panel)
        expect(line := front.page.locator(".nk-still", has_text="Training: epoch")).to_be_hidden()
        panel.evaluate("(panel) => panel.classList.remove('nk-plots')")  # as if the page could not draw it
        expect(line).to_be_visible()
        panel.evaluate("(panel) => panel.classList.add('nk-plots')")
        (front.folder / "enough").touch()
    expect(panel).to_contain_text("Finished after")
    front.button("Weights", panel).click()
    expect(panel.locator("figcaption").first).to_contain_text("dense_1")
    expect(front.page.locator(".nk-still img").filter(visible=True)).to_have_count(0)


def test_jupyterlab_4_4_in_firefox_works_the_screen_while_a_cell_runs(playwright, home):
    command = [environment_named("OLDEST") / "bin/jupyter-lab", *BEHIND_BASE_URL, "--expose-app-in-browser"]
    firefox = playwright.firefox.launch(channel="moz-firefox", executable_path=shutil.which("firefox-esr"))
    command += ["--LabApp.extension_manager=readonly"]
    with serve(
        home, command, "lab/tree/job.ipynb", kernel=NEWEST, kernel_path=[environment_named("THREADED")]
    ) as server:
        front = Front(firefox, server)
        front.run_all()
        assert front.page.evaluate("jupyterapp.version").startswith("4.4.")
        expect(front.page.locator(".nk-fitting")).to_contain_text("Training: epoch")
        upload_train_and_save(front)  # so the callbacks come on another thread than the cell's
        watch_the_fit(front)
        front.command("netkiln:open", path="boxes.nk.h5")
        expect(front.page.locator(".nk-fill .nk-card").last).to_contain_text("Dense")
        front.expect_no_complaints()
        firefox.close()


def test_notebook_7(chromium, home):
    command = [environment_named("NOTEBOOK") / "bin/jupyter-notebook", *BEHIND_BASE_URL, "--expose-app-in-browser"]
    with serve(home, command, "notebooks/job.ipynb", kernel=NEWEST) as server:
        front = Front(chromium, server)
        front.run_all()
        watch_the_fit(front)
        upload_train_and_save(front)
        front.expect_no_complaints_but("reading 'schema'")  # its own, about its settings
        front.page.context.close()


def test_voila(chromium, home):
    (home / "notebooks/enough").touch()  # it shows nothing until every cell has run
    command = [NEWEST / "bin/voila", "job.ipynb", f"--base_url={BASE_URL}", "--Voila.ip=127.0.0.1"]
    with serve(home, command, "", kernel=NEWEST) as server:
        front = Front(chromium, server)
        watch_the_fit(front)
        upload_train_and_save(front)
        # Voilà asks the web for icons that it also has, and tries our extension, which needs all of JupyterLab.
        front.expect_no_complaints_but("fontawesome|ERR_NAME_NOT_RESOLVED|Shared module @jupyterlab/")
        front.page.context.close()


def test_colabs_versions_on_a_page_without_jupyterlabs_theme(chromium, home):
    oldest = environment_named("OLDEST")
    with serve(
        home, [oldest / "bin/jupyter-nbclassic", *BEHIND_BASE_URL], "notebooks/job.ipynb", kernel=oldest
    ) as server:
        front = Front(chromium, server)
        front.page.wait_for_function("globalThis.Jupyter?.notebook?.kernel?.widget_manager")
        # Its widget manager begins by asking the kernel for widgets, and clears the outputs when the answer comes.
        for _ in range(2):
            front.page.wait_for_function("Jupyter.notebook.kernel.is_connected()")
            front.page.evaluate(
                "new Promise((done) => Jupyter.notebook.kernel.kernel_info(() => setTimeout(done, 500)))"
            )
        front.console_errors.clear()  # it has looked for extensions of its own that are not there
        front.page.evaluate(REMOVE_VARIABLES)
        assert not front.page.evaluate("getComputedStyle(document.body).getPropertyValue('--jp-layout-color0')")
        front.page.evaluate("Jupyter.notebook.execute_all_cells()")
        watch_the_fit(front)
        upload_train_and_save(front)
        assert front.screen.locator(".fa").evaluate_all(BLANK_ICONS) == []  # this page too has Font Awesome 4.7
        expect(front.screen).to_have_css("background-color", "rgb(255, 255, 255)")
        front.page.evaluate("document.documentElement.setAttribute('theme', 'dark')")
        expect(front.screen).to_have_css("background-color", "rgb(27, 27, 27)")
        expect(front.field("Epochs")).to_have_css("color", "rgb(226, 226, 226)")
        front.expect_no_complaints()
        front.page.context.close()
