"""From a messy file to another file's predictions, with the widgets alone."""

import pandas as pd

from browser.lab_driver import expect


def open_tab(lab, name):
    lab.screen.locator(".nk-view").filter(has_text=name).click()


def test_a_messy_file_is_mended_and_trained_on_and_another_is_predicted_to_csv(lab):
    rows = (f"{i % 10},5;{-999 if i == 1 else i % 7};{i % 3};{('small', 'big')[i % 10 > 4]}\n" for i in range(120))
    (lab.folder / "messy.csv").write_text("Survey of 2024\nlength;depth;site;size\n" + "".join(rows))
    lab.type("File", "messy.csv")
    open_tab(lab, "Data details: 1 warning")
    cells = lab.screen.locator(".nk-grid tbody tr").nth(1).locator("td")
    expect(cells).to_have_text(["1.5", "-999", "1", "small"])
    expect(lab.screen.locator(".nk-report .nk-notice")).to_contain_text("Set Missing to -999")
    expect(lab.screen.locator(".nk-sheet .nk-scatter svg")).to_be_in_viewport(ratio=1)

    lab.type("Missing", "-999")
    expect(cells).to_have_text(["1.5", "gap", "1", "small"])
    lab.field("Role of site").focus()
    lab.choose("Role of site", "left out")
    expect(lab.screen.locator(".nk-grid th").nth(2)).to_contain_text("not among the inputs")
    expect(lab.field("Role of site")).to_be_focused()

    open_tab(lab, "Network")
    lab.button("Train").click()
    expect(lab.status).to_contain_text("Finished")

    (lab.folder / "later.csv").write_text("tag,depth,length\nfirst,2,9.5\nsecond,,0.5\n")
    (lab.folder / "later-predictions.csv").write_text("precious")
    open_tab(lab, "Predict")
    lab.button("File", lab.screen.locator(".nk-modes")).click()
    lab.screen.locator(".nk-predicting input[type=file]").set_input_files(lab.folder / "later.csv")
    expect(lab.screen.locator(".nk-predicting")).to_contain_text("Warning: Gaps are filled")
    lab.choose("Columns to keep", "tag")
    lab.field("Probabilities").check()
    expect(lab.screen.locator(".nk-grid th")).to_have_text(["tag", "size", "probability_big", "probability_small"])
    lab.button("Write").click()
    lab.button("Replace", lab.screen.locator(".nk-predicting")).click()
    expect(lab.screen).to_contain_text("Wrote 2 rows")
    written = pd.read_csv(lab.folder / "later-predictions.csv")
    assert written[["tag", "size"]].to_numpy().tolist() == [["first", "big"], ["second", "small"]]
    assert written["probability_big"][0] > 0.5 > written["probability_big"][1]


def test_hostile_names_and_cells_stay_text_in_the_details(lab):
    name = '"><img src=x onerror=alert(1)> $$x^2$$'
    frame = {f"{name} in": [i % 7 for i in range(60)], f"{name} same": 1, name: [f"<b>{i % 2}" for i in range(60)]}
    pd.DataFrame(frame).to_csv(lab.folder / "hostile.csv", index=False)
    (lab.folder / f"hostile{name}.csv").touch()
    lab.field("File").fill("hostile")
    expect(lab.screen.locator("datalist option")).to_have_count(2)
    assert lab.screen.locator("datalist option").first.get_attribute("value") == f"hostile{name}.csv"
    lab.type("File", "hostile.csv")
    open_tab(lab, "Data details")
    expect(lab.screen.locator(".nk-column-name").last).to_have_text(name)
    expect(lab.screen.locator(".nk-grid td").nth(2)).to_have_text("<b>0")
    for part, words in ((".nk-report", name), (".nk-sheet .nk-scatter", name), (".nk-parts", "<b>1")):
        expect(lab.screen.locator(part)).to_contain_text(words)
    expect(lab.screen.locator("img, b, mjx-container")).to_have_count(0)
