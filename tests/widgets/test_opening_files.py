"""What a path opens as."""

import itertools
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import netkiln as nk
from widgets.data_driver import open_path
from widgets.screen_driver import add_layer, saved_setup, text, wait_for_status


@pytest.mark.parametrize("name", ["m.nk.h5", "m.h5"])
def test_a_model_file_opens_as_the_first_argument(show, name):
    model = nk.Sequential([nk.Dense(3), nk.Dense(1)], input_shape=(2,))
    model.save(name)
    bench, screen = show(data=name)
    np.testing.assert_equal(bench.model.get_weights(), model.get_weights())
    assert (bench.data, len(screen.stack.cards)) == (None, 2)


def test_an_hdf5_file_of_arrays_opens_as_data(show):
    with h5py.File("rows.h5", "w") as file:
        file["x"], file["y"] = np.arange(80.0).reshape(40, 2), np.arange(40) / 7
    bench, _ = show(data="rows.h5")
    assert bench.data.input_shape == (2,)


@pytest.fixture
def sent(tmp_path):
    """The first version's set-up in a folder of its own, with its data."""
    (tmp_path / "class/rows").mkdir(parents=True)
    rows = "".join(f"{i % 9 - 1},{i % 4},{i % 5}\n" for i in range(40))
    (tmp_path / "class/rows/größen.csv").write_text("age,size,other\n" + rows)
    return Path(shutil.copy(Path(__file__).with_name("version_1.nk.json"), tmp_path / "class/lesson.nk.json"))


def test_a_set_up_of_the_first_version_trains_as_it_says_and_is_written_back_alike(plain, sent):
    bench, screen = plain()
    open_path(screen, "class/lesson.nk.json")
    screen.controls.train.click()
    wait_for_status(screen, "Finished")
    options = {"inputs": ["age"], "task": "numbers", "split": (0.6, 0.15, 0.25), "seed": 3, "missing": -1}
    data = nk.data.table("class/rows/größen.csv", target="size", **options)
    block = nk.Residual([nk.Dense(1, activation="tanh", trainable=False)])
    layers = [block, nk.Dropout(0.5, enabled=False), nk.Dense(1, kernel_regularizer=nk.L2(0.5))]
    model = nk.Sequential(layers, seed=5, device="numpy")
    model.fit(data, epochs=3, optimizer=nk.SGD(nk.CosineDecay(0.05, 9), momentum=0.9), progress=False)
    np.testing.assert_equal(bench.model.get_weights(), model.get_weights())
    bench.save_setup("class/again.nk.json")
    assert json.loads(Path("class/again.nk.json").read_bytes()) == json.loads(sent.read_bytes())


def test_a_set_up_without_its_data_or_a_column_still_brings_its_layers(plain, sent):
    bench, screen = plain()
    table = sent.parent / "rows/größen.csv"
    for spoil, words in ((lambda: table.write_text("age,b\n1,2\n3,4\n"), "column 'size'"), (table.unlink, "größen")):
        spoil()
        open_path(screen, sent)
        assert words in text(screen.data.problem)
        assert (bench.data, len(screen.stack.cards)) == (None, 3)


def test_a_faulty_set_up_is_explained_and_changes_nothing(plain, sent):
    bench, screen = plain()
    before, good = (bench.model, bench.data, saved_setup(bench)), sent.read_text("utf-8")
    for old, new, words in [
        ('"version": 1', '"version": 3', "has version 3"),
        ("netkiln set-up", "other", "is not a set-up"),
        ('"optimizer"', '"optimiser"', "differs in 'optimi"),
        ('"Dropout"', '"Dropper"', "no layer named 'Dropper'"),
        ('"epochs": 3', '"epochs": 0', "at least 1"),
        ('"test"', '"tests"', "Did you mean 'test'"),
        ('"table"', '"images"', "takes no"),
        ('"layers": [{', '"layers": [' + '{"type": "Flatten"}, ' * 999 + "{", "more than 1,000 layers"),
        ("}\n}", "}", "not sound JSON"),
        (good, "[" * 100_000, "not sound JSON"),
        (good, " " * 10_000_001, "limit of 10 MB"),
    ]:
        sent.write_text(good.replace(old, new), "utf-8")
        open_path(screen, sent)
        assert words in text(screen.notices.error)
        assert (bench.model is before[0], bench.data is before[1], saved_setup(bench)) == (True, True, before[2])


def test_any_value_in_a_set_up_opens_or_is_refused_in_words(show, sent):
    from netkiln_widgets.state.experiment import Experiment
    from netkiln_widgets.storage import setup_file

    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from places(value[key])

    description, refused = json.loads(sent.read_bytes()), 0
    odd = itertools.cycle([None, [], "x", -1, {}, [[1]], 1e300, {"type": 3}, "\0", True, 10**30])
    for holder, key in list(places(description)):
        sound = holder[key]
        for holder[key] in itertools.islice(odd, 2):
            sent.write_text(json.dumps(description))
            try:
                setup_file.open_file(Experiment(), sent)
            except nk.NetkilnError:
                refused += 1
        holder[key] = sound
    assert refused > 50


def test_a_set_up_of_a_dataframe_says_that_it_has_no_data(plain):
    bench, _ = plain(data=nk.data.sample("penguins").frame)
    with pytest.warns(nk.NetkilnWarning, match="not in a file"):
        bench.save_setup("mine.nk.json")
    assert len(plain(data="mine.nk.json")[1].stack.cards) == 3


def test_a_keras_file_opens_in_the_builder_and_keeps_its_weights_through_an_edit(plain):
    path = Path(__file__).parents[1] / "formats/keras_2.h5"
    bench, screen = plain(data=path)
    weights, count = bench.model.get_weights(), len(bench.model.layers)
    assert len(screen.stack.cards) == count
    add_layer(screen, "Dropout")
    assert len(bench.model.layers) == count + 1
    np.testing.assert_equal(bench.model.get_weights(), weights)
