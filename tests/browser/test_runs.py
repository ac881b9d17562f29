"""The Runs tab as a page: sorting, choosing, curves, and names that stay text."""

import pytest

from browser.lab_driver import expect, wait_until

KEEP = """
import dataclasses
runs = nk.Runs()
runs.delete(*runs.table.index)
data = dataclasses.replace(bench.data, name="<img src=x onerror=alert(1)>")
for name, epochs in (("ten", 10), ("two", 2), ("nine", 9)):
    model = nk.Sequential([nk.Dense(data.preprocessing.outputs)], device="numpy", seed=0)
    model.fit(data, epochs=epochs, batch_size=1000, progress=False)
    runs.keep(model, data, name=name)
"""


def test_runs_are_sorted_compared_and_put_in_the_builder(lab):
    lab.execute(KEEP)
    lab.screen.locator(".nk-view").filter(has_text="Runs").click()
    table = lab.screen.get_by_role("table", name="Runs")
    names = table.locator("tbody td:nth-child(2)")
    name = lab.field("Name", lab.screen.locator(".nk-runs"))
    expect(names).to_have_text(["nine", "two", "ten"])
    expect(table.locator("tbody td:nth-child(3)").first).to_have_text("<img src=x onerror=alert(1)>")
    table.get_by_role("button", name="Epochs").click()
    expect(names).to_have_text(["two", "nine", "ten"])

    names.last.click()
    expect(name).to_have_value("ten")
    table.get_by_label("Choose two").press("Space")
    expect(lab.screen.get_by_role("table", name="Differences").locator("td")).to_have_text(["epochs", "10", "2"])
    wait_until(lambda: len(lab.plotted("curve of run 1")) == 2, "the second curve")
    assert lab.plotted("curve of run 0") == pytest.approx(lab.evaluate("runs.history('ten')['val_loss'].tolist()"))
    expect(lab.screen.locator(".nk-compared")).to_be_in_viewport(ratio=1)

    names.nth(1).click()
    expect(name).to_have_value("nine")
    lab.button("Put in builder").click()
    expect(lab.cards).to_have_count(1)
    expect(lab.cards).to_be_visible()
    assert lab.evaluate("len(bench.model.history['loss'])") == 9
