"""The steps of docs/tutorial.md, in its order. Each checks what the text says that the reader will see."""

import contextlib
import io
import re

from camera import blocks, expect, scene

STEPS = ("start", "trained", "underfitting", "overfitting", "table", "predict", "saved")


def accuracy(status):
    return float(re.search(r"Test accuracy ([\d.]+)%", status)[1])


def set_units(lab, units):
    lab.type("Units", units, lab.cards.first)
    expect(lab.cards.first).to_contain_text(f"features {units}")


def spirals(lab):
    results = lab.part(".nk-results")
    expect(lab.screen).to_contain_text("700 rows to train on, 150 to validate, 150 to test")
    expect(lab.screen).to_contain_text("114 weights")
    lab.keep("tutorial-start")

    assert accuracy(lab.train(ending="Finished after 3,000 epochs")) > 98
    lab.keep("workbench")
    lab.resize(1220, 740)  # so that the right-hand side fills a page's column
    lab.keep("tutorial-trained", results)

    set_units(lab, 2)
    lab.button("Reset", lab.part(".nk-controls")).click()
    expect(lab.screen).not_to_contain_text("weights are kept")
    assert 68 < accuracy(lab.train()) < 82
    lab.keep("tutorial-underfitting", results)
    lab.resize(1040, 740)

    set_units(lab, 32)
    lab.type("Learning rate", 0.01)
    lab.open_tab("Data details")
    lab.type("Test", 0.8)
    expect(lab.screen).to_contain_text("50 rows to train on")
    lab.open_tab("Network")
    assert 75 < accuracy(lab.train()) < 90
    assert lab.evaluate("bench.model.history['accuracy'][-1]") == 1
    expect(lab.part(".nk-messages")).to_contain_text("The network is overfitting")
    lab.keep("tutorial-overfitting")


def penguins(lab):
    lab.use_sample("penguins")
    expect(lab.field("Target")).to_have_value("species")
    expect(lab.screen).to_contain_text("The data has 3 classes, but the last layer gives 2 outputs")
    lab.open_tab("Data details")
    lab.keep("tutorial-table")

    lab.open_tab("Network")
    assert accuracy(lab.train("Auto")) == 100
    expect(lab.part(".nk-messages")).to_contain_text("What Auto did")

    lab.open_tab("Results")
    document = lab.part(".nk-document")
    expect(document).to_contain_text("on 52 test rows")
    expect(document.locator("tr", has_text="Accuracy").first).to_have_text(re.compile(r"93\.2% to.*44\.2%\s*100\.0%"))
    lab.keep("job-table", lab.part(".nk-sections .nk-section").first, document.get_by_text("An interval is where"))
    lab.button("What matters").click()
    expect(document).to_contain_text("The columns that matter")
    assert lab.evaluate("bench.model.explain(bench.data).importance.index[0]") == "bill_length_mm"

    lab.open_tab("Predict")
    for name, value in {"bill_length_mm": 48, "bill_depth_mm": 15, "flipper_length_mm": 220}.items():
        lab.type(name, value)
    expect(lab.part(".nk-verdict b")).to_have_text("Gentoo")
    expect(lab.part(".nk-answering")).to_contain_text("probability of Gentoo")
    lab.keep("tutorial-predict", lab.part(".nk-modes"), lab.part(".nk-answering .nk-blocks").last)

    lab.open_tab("Network")
    lab.button("Save").click()
    lines = lab.part(".nk-success pre:visible")
    (script,), (rows, printed) = blocks("tutorial.md", "py"), blocks("tutorial.md", "text")
    assert script.replace("\n\n", "\n").startswith(lines.inner_text().strip())
    lab.keep("tutorial-saved", lab.part(".nk-success:visible"))
    (lab.folder / "new-rows.csv").write_text(rows)
    with contextlib.chdir(lab.folder), contextlib.redirect_stdout(io.StringIO()) as output:
        exec(script, {})
    assert output.getvalue() == printed, output.getvalue()


@scene(*(f"tutorial-{each}" for each in STEPS), "job-table", "workbench")
def tutorial(lab):
    lab.begin()
    spirals(lab)
    penguins(lab)
