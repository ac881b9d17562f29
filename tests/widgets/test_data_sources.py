"""Arrays, images and the notebook's variables as data."""

import base64
import io
import re
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import netkiln as nk
from widgets.data_driver import columns, open_path, predict, upload, view
from widgets.screen_driver import text, train, type_into, visible

X = np.random.default_rng(0).normal(size=(40, 3))
Y = X @ [1, 2, 3]


@pytest.fixture
def notebook(show):
    """A workbench in a kernel, and a function that runs a cell's assignments."""
    bench, screen = show()
    return bench, screen, screen.notebook.run_cell


@pytest.fixture
def photos(show):
    for label, colour in (("dark", 40), ("light", 200)):
        Path("photos", label).mkdir(parents=True)
        for i in range(10):
            Image.new("L", (8, 6), colour + i).save(f"photos/{label}/{i}.png")
    bench, screen = show()
    open_path(screen, "photos")
    return bench, screen


def assert_is_x_and_y(data):
    twin = nk.data.arrays(X, Y)
    np.testing.assert_array_equal(data.train.x, twin.train.x)
    np.testing.assert_array_equal(data.train.y, twin.train.y)


def test_a_dataframe_is_listed_after_its_cell_and_is_safe_from_later_cells(notebook):
    bench, screen, run_cell = notebook
    frame = pd.DataFrame({"a": X[:, 0], "b": Y})
    run_cell(sales=frame, _hidden=frame, count=3, single=np.array(1))
    assert [label for label, _ in screen.data.source.options if "notebook" in label] == ["sales (notebook)"]
    screen.data.source.label = "sales (notebook)"
    frame["a"] = 0.0
    screen.data.target.value = "a"
    np.testing.assert_array_equal(bench.data.frame["a"], X[:, 0])
    assert screen.data.source.label == "sales"


def test_an_array_takes_its_target_from_another_variable(notebook):
    bench, screen, run_cell = notebook
    run_cell(features=X, price=pd.Series(Y), short=Y[:5])
    screen.data.source.label = "features (notebook)"
    assert "Choose their Target" in text(screen.data.problem)
    assert [label for label, _ in screen.data.target.options] == ["price", ""]
    screen.data.target.value = "price"
    assert_is_x_and_y(bench.data)
    assert columns(view(screen))["x1"]["cells"][0] == f"{bench.data.train.raw[0, 1]:.10g}"


def test_a_dataset_from_the_notebook_is_used_as_it_is(notebook):
    bench, screen, run_cell = notebook
    run_cell(made=(made := nk.data.sample("penguins", seed=5)))
    screen.data.source.label = "made (notebook)"
    details = view(screen)
    assert bench.data is made
    assert columns(details)["species"]["role"] == "target"
    assert not details.grid.cells.editable
    assert screen.data.target.disabled


def test_a_pair_of_arrays_or_one_matrix_can_be_passed_in(show):
    assert_is_x_and_y(show(data=(X, Y))[0].data)
    assert show(data=np.column_stack([X, Y]))[0].data.preprocessing.target_names == ["column_4"]


@pytest.mark.parametrize("name", ["both.npz", "both.h5", "x.npy"])
def test_arrays_with_the_usual_names_open_from_a_file_and_train(show, name):
    np.savez("both.npz", x=X, y=Y)
    with h5py.File("both.h5", "w") as file:
        file.update(features=X, labels=Y)
    np.save("x.npy", X)
    np.save("y.npy", Y)
    bench, screen = show(data=name)
    assert_is_x_and_y(bench.data)
    train(screen)
    writer = predict(screen, name).writer
    writer.save.click()
    np.testing.assert_allclose(pd.read_csv(writer.path.value), bench.model.predict(X), rtol=1e-5)


def test_arrays_with_other_names_are_chosen_on_the_screen(show):
    np.savez("run.npz", signal=X, level=Y, other=-Y)
    bench, screen = show(data="run.npz")
    assert "with Target" in text(screen.data.problem)
    screen.data.target.value = "level"
    type_into(view(screen).forms["options"], "inputs", "signal")
    assert_is_x_and_y(bench.data)


def test_inputs_and_targets_can_be_uploaded_one_after_the_other(show):
    bench, screen = show()
    for name, array in (("signal.npy", X), ("level.npy", Y)):
        np.save(content := io.BytesIO(), array)
        upload(screen.data.upload, name, content.getvalue())
    assert_is_x_and_y(bench.data)


def test_thumbnails_are_the_training_images_with_their_labels(photos):
    details = view(photos[1])
    found = re.findall(r'base64,([^"]+)">(\w+)', details.thumbnails.value)
    assert len(found) == 14
    for source, label in found:
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(source))))
        assert (pixels.shape, label) == ((6, 8), "dark" if pixels.max() < 100 else "light")
    assert not visible(details.grid.widget)


def test_images_take_a_size_and_then_variations_without_being_read_again(photos):
    bench, screen = photos
    details = view(screen)
    type_into(details.forms["sizing"], "size", "4, 5")
    Path("photos").rename("moved")
    for name, value in (("flip", True), ("shift", "0.1"), ("rotate", "15")):
        type_into(details.forms["augmentation"], name, value)
    assert bench.data.input_shape == (4, 5, 1)
    assert bench.data.augmentation.options() == {"flip": True, "shift": 0.1, "rotate": 15}


def test_predictions_for_a_folder_of_images_carry_the_file_names(photos):
    _, screen = photos
    train(screen, 60)
    pane = predict(screen, "photos/light")
    assert columns(pane)["file"]["cells"][:2] == ["0.png", "1.png"]
    assert set(columns(pane)["label"]["cells"]) == {"light"}
