"""A picture for each page in docs/jobs/. That of the table comes from the tutorial, which has the same steps."""

import contextlib
import os
import re
import subprocess
import sys

from camera import PATIENCE_MS, SOURCES, blocks, expect, photograph, save, scene, wait_until

REVIEW = "It looked nice, but it broke after two days. A complete waste of money."


@scene("job-forecast")
def forecast(lab):
    lab.begin(width=1300)
    lab.use_sample("co2")
    lab.open_tab("Data details")
    lab.type("Horizon", 52, lab.part(".nk-sheet"))
    wait_until(lambda: lab.evaluate("bench.data.preprocessing.horizon") == 52, "the new horizon")
    lab.open_tab("Network")
    lab.train()
    lab.open_tab("Forecast")
    expect(lab.part(".nk-outlook")).to_contain_text("52 steps")
    lab.keep("job-forecast", lab.field("Steps").locator(".."), lab.part(".nk-outlook figure"))


@scene("job-photos")
def photos(lab):
    lab.begin("flowers.zip", width=900, height=900)
    lab.type("File", "flowers.zip")
    expect(lab.button("Pretrained network…")).to_be_visible()
    lab.train("Auto")
    lab.open_tab("Predict")
    cards = lab.part(".nk-predict .nk-panels")
    expect(cards.nth(1)).to_be_visible(timeout=PATIENCE_MS)
    kinds = cards.locator(".nk-verdict b").all_inner_texts()
    second = next(i for i in range(1, len(kinds)) if kinds[i] != kinds[i - 1])
    cards.nth(second).scroll_into_view_if_needed()
    lab.keep("job-photos", cards.nth(second - 1), cards.nth(second))


@scene("job-text")
def text(lab):
    lab.begin("reviews.csv", width=900)
    lab.type("File", "reviews.csv")
    expect(lab.field("Target")).to_have_value("liked")
    lab.train("Auto")
    lab.open_tab("Predict")
    lab.field("review", lab.part(".nk-predict")).fill(REVIEW)
    expect(lab.part(".nk-answering")).to_contain_text("waste", timeout=PATIENCE_MS)
    expect(lab.part(".nk-verdict b")).to_have_text("no")
    lab.keep(
        "job-text", lab.part(".nk-modes"), lab.part(".nk-asking .nk-form"), lab.part(".nk-answering .nk-blocks").last
    )


@scene("job-online")
def online(lab):
    lab.begin(width=1200)
    lab.open_example("Learn online")
    lab.train("Online")
    lab.keep("job-online", lab.part(".nk-results"))


@scene("job-own-layer")
def own_layer(lab):
    lab.begin()
    lab.execute(blocks("jobs/own-layer.md", "python")[0])
    lab.button("Add layer").click()
    lab.button("Bumps").click()
    expect(lab.cards).to_have_count(4)
    for left in (3, 2):
        lab.button("Remove this layer", lab.cards.filter(has_text="Dense").first).click()
        expect(lab.cards).to_have_count(left)
    lab.train()
    lab.keep("job-own-layer")


@scene("job-elsewhere")
def elsewhere(lab):
    lab.begin(workbench=False)
    with contextlib.chdir(lab.folder):
        exec(blocks("jobs/elsewhere.md", "python")[0], {})
    command = [sys.executable, "-m", "netkiln", "app", "penguins.nk.h5", "--no-browser"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, SOURCES))}
    with (log := lab.folder / "app.log").open("w") as output:
        app = subprocess.Popen(command, cwd=lab.folder, env=environment, stdout=output, stderr=output)
    try:
        address = wait_until(lambda: re.search(r"http://127\S+token=\w+(?=\s)", log.read_text()), "the app")[0]
        page = lab.browser.new_page(viewport={"width": 900, "height": 700})
        page.goto(address, timeout=PATIENCE_MS)
        for name, value in {"bill_length_mm": "39", "bill_depth_mm": "19", "flipper_length_mm": "186"}.items():
            page.get_by_label(f"{name} slider").fill(value, timeout=PATIENCE_MS)
        expect(page.locator(".nk-answering")).to_contain_text("probability of Adelie")
        parts = page.locator(".nk-app .nk-heading"), page.locator(".nk-answering .nk-blocks").last
        save(photograph(page, parts), "job-elsewhere")
        page.close()
    finally:
        app.terminate()
        app.wait()
