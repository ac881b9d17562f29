"""From a file to a saved model that another process loads, with the widgets alone."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from browser.lab_driver import expect, wait_until

WINE = Path(__file__).resolve().parents[3] / "shared/data/winequality-red.csv"


def build_network(lab, units):
    """Clears the stack, adds one hidden layer, and takes the offered last layer."""
    expect(lab.cards).to_have_count(3)
    for left in (2, 1, 0):
        lab.button("Remove this layer", lab.cards.last).click()
        expect(lab.cards).to_have_count(left)
    lab.button("Add layer").click()
    lab.button("Dense").click()
    lab.type("Units", units, lab.cards.first)
    expect(lab.cards.first).to_contain_text(f"features {units}")
    lab.choose("Activation", "tanh", lab.cards.first)
    expect(lab.button("Train")).to_be_disabled()
    lab.screen.locator(".nk-output .nk-fix").click()
    expect(lab.cards).to_have_count(2)


def train_and_watch(lab, epochs):
    lab.choose("Device", "cpu")
    lab.type("Epochs", epochs)
    lab.type("Patience", "")
    lab.type("Learning rate", 0.001)
    lab.button("Weights").click()
    before = lab.plotted("dense_1/kernel", "image")
    lab.button("Train").click()
    expect(lab.status).to_contain_text(f"Finished after {epochs} epochs. Test")
    assert lab.evaluate("bench.model.device") == "cpu"
    after = lab.evaluate("bench.model.get_weights()[0].ravel().tolist()")
    assert np.abs(np.subtract(after, before)).max() > 0.02
    wait_until(lambda: lab.plotted("dense_1/kernel", "image") == after, "the trained weights in the plot")

    lab.button("Loss").click()
    for name in ("loss", "val_loss"):
        curve = lab.plotted(name)
        np.testing.assert_allclose(curve, lab.evaluate(f"bench.model.history[{name!r}]"), rtol=1e-6)
        assert curve[-1] < 0.8 * curve[0]


def save_and_compare(lab, table, model_file, options=""):
    expect(lab.field("Model file")).to_have_value(model_file)
    lab.button("Save").click()
    expect(lab.screen).to_contain_text("Saved.")
    predictions = f"predict({table!r}{options}).to_dict('list')"
    script = f"import json, netkiln as nk; print(json.dumps(nk.load({model_file!r}).{predictions}))"
    fresh = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=lab.folder))
    assert fresh == lab.evaluate(f"bench.model.{predictions}")
    return pd.DataFrame(fresh)


def test_an_uploaded_table_of_classes_trains_and_loads_in_another_process(lab):
    random = np.random.default_rng(0)
    width, height = random.normal(50, 10, 400).round(1), random.normal(0.5, 0.1, 400).round(3)
    shape = np.where(width > 100 * height, "wide", "tall")
    frame = pd.DataFrame(
        {"shape": shape, "width": width, "height": height, "paint": random.choice(["red", "tan"], 400)}
    )
    frame.to_csv(lab.folder / "boxes.csv", index=False)

    with lab.page.expect_file_chooser() as chooser:
        lab.button("Upload…").click()
    chooser.value.set_files(lab.folder / "boxes.csv")
    expect(lab.field("Target")).to_have_value("paint")
    lab.choose("Target", "shape")
    wait_until(lambda: lab.evaluate("bench.data.preprocessing.target_names") == ["shape"], "the new target")
    build_network(lab, 12)
    train_and_watch(lab, 150)
    predicted = save_and_compare(lab, "boxes.csv", "boxes.nk.h5", ", probabilities=True")
    assert np.mean(predicted.iloc[:, 0] == shape) > 0.95


@pytest.mark.skipif(not WINE.exists(), reason="The wine-quality table is not beside this checkout.")
def test_wine_quality_is_predicted_about_as_well_as_by_linear_regression(lab):
    shutil.copyfile(WINE, lab.folder / "wine.csv")
    lab.type("File", "wine.csv")
    expect(lab.field("Target")).to_have_value("quality")
    lab.choose("Task", "numbers")
    expect(lab.cards.last).to_contain_text("targets 1")
    build_network(lab, 24)
    train_and_watch(lab, 60)
    predicted = save_and_compare(lab, "wine.csv", "wine.nk.h5").iloc[:, 0].to_numpy()

    table = pd.read_csv(WINE, sep=";").to_numpy()
    x, y = np.column_stack([table[:, :-1], np.ones(len(table))]), table[:, -1]
    train, test = lab.evaluate("[part.raw.index.tolist() for part in (bench.data.train, bench.data.test)]")
    linear = x @ np.linalg.lstsq(x[train], y[train])[0]
    rmse, linear_rmse = (np.sqrt(np.mean((each[test] - y[test]) ** 2)) for each in (predicted, linear))
    print(f"test RMSE {rmse:.4f}, linear regression {linear_rmse:.4f}")
    assert rmse <= 1.05 * linear_rmse
    assert float(re.search(r"Test RMSE ([\d.]+)", lab.status.inner_text())[1]) == pytest.approx(rmse, rel=1e-3)
