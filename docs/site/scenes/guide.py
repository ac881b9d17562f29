"""The pictures of the pages in docs/guide/."""

import contextlib
import json
import shutil

from browser.lab_driver import NOTEBOOK
from camera import PATIENCE_MS, PICTURES, blocks, expect, scene
from widgets.pen import DIGITS

FITTING = """import netkiln as nk

data = nk.data.sample("two-spirals")
model = nk.Sequential([
    nk.Dense(16, activation="tanh"),
    nk.Dense(16, activation="tanh"),
    nk.Dense(2, activation="softmax"),
], seed=0)"""


def diagram_part(lab, key):
    return lab.part(f'.nk-diagram [data-key="{key}"]')


@scene("diagram")
def diagram(lab):
    with contextlib.chdir(lab.server.folder):
        exec(blocks("guide/diagram.md", "python")[0], {})
        shutil.copy("network.svg", PICTURES / "diagram.svg")


@scene("diagram-skip")
def skip(lab):
    lab.begin(width=1300, height=800)
    diagram_part(lab, "1").click()
    lab.button("Join").click()
    diagram_part(lab, "0").click()
    lab.page.keyboard.type("add\n")
    expect(lab.cards).to_have_count(4)
    lab.train()
    lab.keep("diagram-skip", lab.part(".nk-diagram"))


@scene("workbench-mistake")
def mistake(lab):
    lab.begin()
    lab.use_sample("digits")
    lab.type("Units", 8, lab.cards.last)
    expect(lab.part(".nk-output .nk-fix")).to_be_visible()
    expect(lab.cards.last).to_be_in_viewport(ratio=0.9)
    lab.keep("workbench-mistake")


@scene("diagram-in-time")
def in_time(lab):
    lab.begin(width=1300, height=900)
    lab.use_sample("sunspots")
    lab.train()
    lab.button("In time").click()
    expect(lab.part(".nk-d-chosen")).to_be_visible()
    lab.keep("diagram-in-time", lab.part(".nk-diagram"))


@scene("plots-confusion", "plots-inside", "predict-draw")
def digits(lab):
    lab.begin(width=1200, height=900)
    lab.use_sample("digits")
    lab.train()
    lab.open_plot("Predictions")
    lab.keep("plots-confusion", lab.part(".nk-plots"))
    lab.resize(1200, 1000)
    lab.open_plot("Inside")
    lab.keep("plots-inside", lab.part(".nk-plots"))

    lab.resize(900, 700)
    lab.open_tab("Predict")
    expect(lab.part(".nk-predict")).to_contain_text("Draw a digit", timeout=PATIENCE_MS)
    pad = lab.field("Drawing pad").bounding_box()
    for stroke in DIGITS[2]:
        for number, (x, y) in enumerate(stroke):
            lab.page.mouse.move(pad["x"] + x, pad["y"] + y)
            if number == 0:
                lab.page.mouse.down()
        lab.page.mouse.up()
    expect(lab.part(".nk-verdict b")).to_have_text("2")
    lab.keep("predict-draw", lab.part(".nk-modes"), lab.button("Clear"), lab.part(".nk-answering .nk-blocks").last)


@scene("attention")
def attention(lab):
    lab.begin(width=1200, height=1000)
    lab.open_example("Attention")
    lab.train()
    lab.open_plot("Inside", "Attention")
    for _ in range(7):
        lab.part('[role=separator][data-name="plots"]').press("ArrowUp")
    lab.keep("attention", lab.part(".nk-plots"))


@scene("jupyterlab-docked")
def docked(lab):
    lab.begin(width=1000, height=660, workbench=False)
    sources = FITTING, "history = model.fit(data, epochs=800)"
    cells = [{**NOTEBOOK["cells"][0], "id": f"cell-{i}", "source": each} for i, each in enumerate(sources)]
    (lab.folder / "spirals.ipynb").write_text(json.dumps({**NOTEBOOK, "cells": cells}))
    lab.command("docmanager:open", path=f"{lab.folder.name}/spirals.ipynb")
    lab.page.wait_for_function("jupyterapp.shell.currentWidget?.sessionContext?.isReady")
    lab.command("netkiln:dock-plots")
    expect(plots := lab.page.locator(".nk-docked")).to_be_visible()
    lab.page.locator(".jp-Cell .cm-content").first.click()
    lab.command("notebook:run-all-cells")
    expect(plots).to_contain_text("800 epochs")
    lab.page.locator(".jp-Cell").first.scroll_into_view_if_needed()
    lab.keep("jupyterlab-docked", lab.page.locator("#jp-main-dock-panel"))
