"""The script under Code gives the screen's own weights, and says so when it cannot."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import netkiln as nk
from netkiln.formats.script import statement
from netkiln.layers import LAYERS
from netkiln.layers.initializers import INITIALIZERS
from netkiln.layers.regularizers import REGULARIZERS
from netkiln.options import Declared
from netkiln.training import OPTIMIZERS
from netkiln.training.schedules import SCHEDULES
from widgets.data_driver import open_path, set_column, upload, view
from widgets.screen_driver import add_layer, start, step, stop, text, train, type_into, wait_for_status

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore::netkiln.NetkilnWarning")
ODD = "a'\"\nraise SystemExit #"


def assert_reproduced(bench, **variables):
    code = bench.code()
    assert "will not give" not in code
    exec(code, variables)
    np.testing.assert_equal(variables["model"].get_weights(), bench.model.get_weights())
    np.testing.assert_equal(variables["model"].history, bench.model.history)


def rows(count=90):
    a, b = np.random.default_rng(0).normal(size=(2, count)).round(3)
    walk = np.arange(count) // 3
    return pd.DataFrame({"walk": walk, ODD: a, "b": b, "kind": np.where(walk % 2, "down", "up")})


def test_a_whole_afternoon_is_reproduced_in_a_new_process(show):
    bench, screen = show()
    start(screen, 10**7)
    wait_for_status(screen, " left")
    screen.settings.rate.value = 0.01  # wherever the run happens to be
    screen.controls.pause.click()
    wait_for_status(screen, "Paused")
    step(screen, 2)
    stop(screen)
    train(screen, 2)
    pane = view(screen, "Code")
    assert "bit for bit" in text(pane.verdict)
    pane.writer.save.click()
    with open("train-two-spirals.py", "a") as script:
        script.write("model.save('again.h5')\n")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "train-two-spirals.py"], check=True, capture_output=True, env=environment)
    np.testing.assert_equal(nk.load("again.h5").get_weights(), bench.model.get_weights())


def test_steps_rates_stops_freezing_and_kept_weights_are_reproduced(plain):
    bench, screen = plain(data=rows())
    add_layer(screen, "Residual")
    add_layer(screen, "Dense", next(iter(screen.stack.cards[2].paths.values())))
    type_into(screen.settings.schedule_form, "schedule", "exponential_decay")
    step(screen, 3)
    type_into(screen.settings.optimizer_form, "learning_rate", "0.1")
    step(screen, 4)
    stop(screen)
    next(iter(screen.stack.cards[2].paths.values())).list.cards[0].freeze.click()
    train(screen, 2)
    add_layer(screen, "Dropout")
    screen.stack.cards[0].duplicate.click()
    screen.settings.optimizer.value = "SGD"
    step(screen)
    screen.stack.cards[1].remove.click()  # in the middle of a run
    train(screen, 2)
    assert_reproduced(bench, frame=rows())


def test_a_first_run_reads_like_the_manual(plain):
    rows()[["b", "kind"]].to_csv("rows.csv", index=False)
    bench, screen = plain(data="rows.csv")
    promised = bench.code()
    assert promised == (
        'import netkiln as nk\n\ndata = nk.data.table("rows.csv", target="kind")\n\n'
        "model = nk.Sequential(\n    [\n"
        + '        nk.Dense(32, activation="relu"),\n'
        * 2
        + '        nk.Dense(2, activation="softmax"),\n    ],\n'
        '    input_shape=(1,),\n    seed=0,\n    device="numpy",\n)\n\n'
        "model.fit(\n    data,\n    epochs=500,\n    batch_size=32,\n    optimizer=nk.Adam(learning_rate=0.003),\n"
        "    callbacks=[nk.EarlyStopping(patience=50)],\n)\n\nprint(model.evaluate(data))\n"
    )
    train(screen, 500)
    assert bench.code() == promised
    assert_reproduced(bench)


def a_table(screen):
    rows().to_csv("rows.csv", index=False, sep=";")
    open_path(screen, "rows.csv")
    set_column(details := view(screen), "walk", role="group")
    type_into(details.forms["reading"], "footer", "2")
    type_into(details.forms["splitting"], "test", "0.3")


def a_series(screen):
    screen.data.source.value = "sunspots"
    type_into(view(screen).forms["forecasting"], "horizon", "2")
    type_into(view(screen).forms["forecasting"], "window", "3")
    type_into(screen.settings.learner.form, "truncate", "2")


def recordings(screen):
    rows().to_csv("rows.csv", index=False)
    open_path(screen, "rows.csv")
    screen.data.task.value = "recordings"
    assert screen.bench.data.input_shape == (None, 2)


def a_text(screen):
    Path("book.txt").write_text("the cat, and the dog, sat\non a mat\n" * 4)
    open_path(screen, "book.txt")
    screen.data.task.value = "text"
    type_into(view(screen).forms["text"], "window", "4")
    assert screen.bench.data.input_shape == (4,)


def two_array_files(screen):
    np.save("x.npy", rows()[[ODD, "b"]].to_numpy())
    np.save("y.npy", np.arange(90) % 3)
    open_path(screen, "x.npy")
    screen.data.task.value = "numbers"


def one_array_file(screen):
    np.savez("all.npz", x=rows()[[ODD, "b"]].to_numpy(), y=np.arange(90) % 3, other=np.arange(90) / 9)
    open_path(screen, "all.npz")
    screen.data.target.value = "other"


def images(screen):
    from PIL import Image

    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(14, 6, 6), dtype="uint8")):
        Path(f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"photos/{number % 2}/{number}.png")
    open_path(screen, "photos")
    type_into(view(screen).forms["augmentation"], "flip", True)


def an_autoencoder(screen):
    screen.data.source.value = "penguins"
    screen.stack.template.picker.value = "Autoencoder"


@pytest.mark.parametrize(
    "choose", [a_table, a_series, recordings, a_text, two_array_files, one_array_file, images, an_autoencoder]
)
def test_each_kind_of_data_is_reproduced_by_its_script_and_by_its_set_up(plain, choose, tmp_path, monkeypatch):
    bench, screen = plain()
    choose(screen)
    type_into(screen.settings.start_form, "seed", "7")
    type_into(screen.settings.run_form, "batch_size", "100")
    train(screen, 1)
    assert_reproduced(bench)

    Path("sent/inner").mkdir(parents=True)
    bench.save_setup("sent/mine.nk.json")
    assert str(tmp_path) not in Path("sent/mine.nk.json").read_text()
    monkeypatch.chdir("sent/inner")
    again, screen = plain(data="../mine.nk.json")
    screen.controls.train.click()
    wait_for_status(screen, "Finished")
    np.testing.assert_equal(again.model.get_weights(), bench.model.get_weights())


def test_a_model_from_a_file_is_reproduced_until_the_file_is_replaced(plain):
    nk.Sequential([nk.Dense(3), nk.Dense(2)], input_shape=(2,)).save("m.h5")
    bench, screen = plain()
    open_path(screen, "m.h5")
    train(screen, 1)
    assert_reproduced(bench)
    bench.model.save("m.h5")
    assert "m.h5 has been replaced" in text(view(screen, "Code").verdict)


def test_a_new_model_from_code_is_reproduced_but_not_what_a_cell_does_to_it(plain):
    @nk.register
    def cube(x):
        return x * x * x

    model = nk.Sequential([nk.Dense(3, activation="cube"), nk.Dense(2)], dtype="float64", device="numpy")
    bench, screen = plain(data=(data := nk.data.sample("two-spirals")), model=model)
    train(screen, 1)
    assert_reproduced(bench, your_data=data)
    assert "It needs your own cube" in bench.code()
    model.fit(data, progress=False)
    assert "changed outside the screen" in " ".join(bench.code().split())
    assert "came from code" in plain(data=data, model=model)[0].code()


def test_an_upload_is_named_as_what_the_script_needs(plain):
    bench, screen = plain()
    upload(screen.data.upload, "mine.csv", rows().to_csv(index=False).encode())
    assert "# It needs mine.csv, which was uploaded" in bench.code()
    assert 'nk.data.table("mine.csv"' in bench.code()


def test_the_code_of_every_layer_and_setting_makes_it_again():
    from netkiln_widgets.controls.forms import starting_values

    registries = (LAYERS, OPTIMIZERS, SCHEDULES, INITIALIZERS, REGULARIZERS)
    classes = [each[name] for each in registries for name in each if not getattr(each[name], "keeps_masks_apart", 0)]
    made = [cls(**starting_values(cls)) for cls in classes if isinstance(cls, type) and issubclass(cls, Declared)]
    inner = nk.Conv2D(2, (1, 3), padding=((0, 1), (2, 3)), name=ODD, kernel_regularizer=nk.L2(0.5))
    for each in [*made, nk.Concat([[nk.Residual([inner, inner], shortcut=[inner])], []]), nk.Reshape((4,))]:
        again = eval(statement(each), {"nk": nk})
        assert (again if isinstance(again, dict) else again.to_config()) == each.to_config()


def test_what_is_done_in_mid_run_behind_the_journals_back_is_owned_up_to(plain):
    bench, screen = plain()
    step(screen)
    bench.model.optimizer.learning_rate = 0.5
    screen.stack.cards[0].freeze.click()
    stop(screen)
    verdict = text(view(screen, "Code").verdict)
    assert "changed the learning rate" in verdict
    assert "frozen or unfrozen" in verdict
