"""In a browser: the plots of the manual's graphs, and what a saved notebook shows without its kernel."""

import json
import re

import pytest

from browser.lab_driver import NOTEBOOK, Page, expect, wait_until
from manual import blocks
from widgets.plot_driver import listed

MANUAL = blocks("guide/graphs.md")
ODD = "<img src=x onerror=alert(1)>$$a^2$$"
ODD_NAMES = f"""odd = {ODD!r}
x = nk.Input((3,), name=odd + "in")
h = nk.Dense(3, name=odd)(x)
model = nk.Model([x, z := nk.Input((3,))], {{odd + "1": nk.Dense(1)(h + z), odd + "2": nk.Dense(1)(h)}}, device="numpy")
model.fit([facts, facts], [facts[:, 0], facts[:, 1]], epochs=2);"""
DEEP = """h = x = nk.Input((3,))
for _ in range(100):
    h = h + nk.Dense(3, activation="tanh")(h)
nk.Model(x, nk.Dense(1)(h), device="numpy", seed=0).fit(facts[:64], facts[:64, 0], epochs=3);"""
ALWAYS = ["Loss", "Heat maps", "Histograms", "Gradients"]
DRAWN = """(panel) => [...panel.querySelectorAll(".nk-figure > :last-child")].map((each) => each.children.length > 0)"""


class Notebook(Page):
    def __init__(self, served, name):
        (served[1].folder / f"{name}.ipynb").write_text(json.dumps({**NOTEBOOK, "cells": []}))
        super().__init__(*served, f"/workspaces/{name}/tree/{name}.ipynb")
        self.page.wait_for_function("jupyterapp.shell.currentWidget?.sessionContext?.isReady")
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def run(self, code):
        """In its only cell."""
        self.page.evaluate(
            "(code) => jupyterapp.shell.currentWidget.model.cells.get(0).sharedModel.setSource(code)", code
        )
        self.command("notebook:hide-cell-code")
        self.command("notebook:run-cell")

    def each_plot(self):
        """Opens them in turn, and gives each listed title once its figures are drawn. A lone plot has its tab's."""
        panel = self.page.locator(".nk-fitting").last
        expect(panel.locator(".nk-run-status")).to_contain_text("Finished")
        for tab in panel.locator(".nk-tabs button").all():
            tab.click()
            self.expect_drawn(panel, tab)
            views = panel.locator(".nk-plot-views button")
            titles = listed(views.all_text_contents())
            for view in views.all() or [tab]:
                view.click()
                self.expect_drawn(panel, view)
                if view is tab or view.text_content() in titles:
                    yield (view if len(titles) > 1 else tab).text_content()

    def expect_drawn(self, panel, button):
        expect(button).to_have_attribute("aria-selected", "true")
        expect(panel.locator(".nk-placeholder")).to_be_empty()
        wait_until(lambda: set(panel.evaluate(DRAWN)) == {True}, "the figures")


@pytest.fixture(scope="module")
def notebook(served):
    page = Notebook(served, "graphs")
    page.execute(MANUAL[0].partition("table, series =")[0])
    yield page
    page.page.context.close()


@pytest.mark.parametrize(
    ("marks", "titles"),
    [
        (["houses ="], ["Gradient by lag", "Against actual", "Confusion matrix", "Activations", "States"]),
        (["unet ="], ["Images", "Confusion matrix", "Inside"]),
        (["twins ="], ["Predictions", "Inside"]),
        (["discs =", "vae ="], ["Images", "Confusion matrix", "Inside"]),
        (["spring ="], ["Inside"]),
        (["gan ="], ["Predictions", "Inside"]),
    ],
    ids=["houses", "unet", "twins", "vae", "spring", "gan"],
)
def test_every_plot_of_the_manuals_graphs_is_drawn(notebook, marks, titles):
    *earlier, code = (next(each for each in MANUAL if mark in each) for mark in marks)
    for each in earlier:
        notebook.execute(each.partition("def ")[0])
    notebook.run(re.sub(r"(?m)^(print|houses.summary)\(.*", "", code) + "\nNone")
    assert [*notebook.each_plot()] == [*ALWAYS, *titles]
    notebook.expect_no_complaints()


def test_names_stay_text_in_every_plot(notebook):
    notebook.run(ODD_NAMES)
    panel, seen = notebook.page.locator(".nk-fitting"), {}
    for title in notebook.each_plot():
        seen[title] = panel.locator(".nk-sheet-of-figures").get_by_text(ODD[-16:]).count()
        assert notebook.page.locator(".jp-OutputArea :is(img[src=x], mjx-container)").count() == 0
    assert len(seen) == 6
    assert all(seen.values()), seen
    notebook.expect_no_complaints()


def test_a_network_of_200_layers_shows_every_plot_and_its_last_layer(notebook):
    notebook.run(DEEP)
    assert [*notebook.each_plot()] == [*ALWAYS, "Predictions", "Inside"]
    panel = notebook.page.locator(".nk-fitting")
    notebook.choose("Layers", "199 to 202 of 202: add_99…", panel)
    expect(panel.locator("figcaption").last).to_have_text("dense_101 (1)")
    notebook.expect_no_complaints()


def test_a_saved_plot_shows_its_picture_when_it_is_opened_with_a_new_kernel(served):
    page = Notebook(served, "saved")
    page.run("import netkiln as nk\nnk.plot([3, 1, 2, 5])\nnk.plot({'a': [[1, -2], [0, 3]], 'b': [1, 0, 4]})")
    pictures = page.page.locator(".nk-still img")
    expect(page.page.locator(".nk-alone .nk-figure")).to_have_count(3)
    expect(pictures.filter(visible=True)).to_have_count(0)
    page.command("docmanager:save")
    page.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    page.reload()
    expect(page.page.get_by_text("model not found")).to_have_count(2)
    expect(page.page.get_by_text("model not found").filter(visible=True)).to_have_count(0)
    expect(pictures.filter(visible=True)).to_have_count(2)
    assert pictures.evaluate_all("(all) => all.map((each) => each.naturalWidth)") == [560, 1120]
    page.page.context.close()
