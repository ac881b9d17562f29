"""A run that is cut anywhere, and goes on in this process or from a file in another, is the same run."""

import contextlib
import json
import queue
from pathlib import Path

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, normal
from netkiln.training import feed
from processes import in_a_fresh_process
from training.small_problems import LABELS, X, classifier, passing_through
from training.test_callbacks import bias, walk

EPOCHS = 3


def dense(device="numpy"):
    optimizer = nk.AdamW(nk.CosineDecay(0.05, 20, warmup_steps=3), amsgrad=True)
    return classifier(device), (X, LABELS), {"optimizer": optimizer, "metrics": ["f1"], "validation_split": 0.2}


def compiled():
    return dense("cpu")


def augmented():
    from PIL import Image

    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(40, 6, 6), dtype="uint8")):
        (folder := Path("pictures", str(number % 2))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    data = nk.data.images("pictures", size=(6, 6), flip=True, shift=0.2, rotate=20)
    block = nk.Residual([nk.Conv2D(2, 1, trainable=False), nk.BatchNorm()])
    layers = [nk.Conv2D(2, 3), block, nk.Flatten(), nk.Dense(2, activation="softmax")]
    return nk.Sequential(layers, device="numpy", seed=0), (data,), {"optimizer": nk.RMSprop(momentum=0.5)}


def recurrent(**method):
    layers = [nk.Dropout(0.3), nk.GRU(2, return_sequences=True), nk.Dense(1)]
    x = [each[: 3 + number % 3] for number, each in enumerate(normal(9, 5, 2))]
    options = {"optimizer": nk.Adam(nk.ExponentialDecay(0.05, 5, 0.5)), "metrics": ["r2"], **method}
    return nk.Sequential(layers, device="numpy", seed=0), (x, [each[:, :1].cumsum(0) for each in x]), options


def trace():
    return recurrent(method="trace", update_every=2)


def truncated():
    return recurrent(truncate=2)


def rtrl():
    model, data, options = recurrent(method="rtrl", update_every=2)
    return model, [each[:3] for each in data], options | {"batch_size": 2}


PROBLEMS = {each.__name__: each for each in (dense, compiled, augmented, recurrent, trace, truncated, rtrl)}


def go_on(model, name, *callbacks, epochs=EPOCHS):
    """Until the model has `epochs` in all. With no model, it starts one."""
    fresh, data, options = PROBLEMS[name]()
    options |= (
        {"epochs": epochs - len(model.history.get("loss", ())), "optimizer": None} if model else {"epochs": epochs}
    )
    model = model or fresh
    model.fit(*data, callbacks=callbacks, progress=False, **{"batch_size": 6} | options)
    return model


def outcome(model):
    return [model.history, [each.tobytes().hex() for each in model.get_weights()]]


@pytest.fixture(autouse=True)
def in_a_folder_with_small_chunks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(feed, "CHUNK_BYTES", 2000)


def test_a_run_goes_on_with_the_same_bits_here_and_in_a_new_process(tmp_path):
    expected = {}
    for name in PROBLEMS:
        whole = outcome(go_on(None, name))
        cuts = {
            "epochs": go_on(None, name, epochs=1),
            "steps": go_on(None, name, nk.AtStep(3 if name == "recurrent" else 8, stop=True)),
        }
        for cut, model in cuts.items():
            model.save(f"{name} {cut}")
            assert outcome(model) != whole
            assert outcome(go_on(model, name)) == whole, (name, cut)
            expected[f"{name} {cut}"] = whole
    code = f"""
import json, netkiln as nk
from training.test_resuming import feed, go_on, outcome
feed.CHUNK_BYTES = 2000
load = lambda path: nk.load(path, device="cpu" if "compiled" in path else "numpy")
print(json.dumps({{path: outcome(go_on(load(path), path.split()[0])) for path in {list(expected)}}}))
"""
    assert json.loads(in_a_fresh_process(code, tmp_path)) == expected


@pytest.mark.parametrize("name", ["dense", "truncated"])
def test_a_run_may_be_cut_after_every_step(name):
    whole, model, cuts = go_on(None, name, epochs=2), go_on(None, name, epochs=0), 0
    while len(model.history.get("loss", ())) < 2:
        go_on(model, name, nk.AtStep(1, stop=True), epochs=2).save("m.h5")
        model, cuts = nk.load("m.h5", device="numpy"), cuts + 1
    assert cuts == {"dense": 2 * 7, "truncated": 2 * 2 * 3}[name]
    assert outcome(model) == outcome(whole)


@pytest.mark.parametrize("name", ["dense", "truncated"])
@pytest.mark.parametrize("interrupted", [False, True], ids=["a save", "Ctrl-C"])
def test_a_cut_right_after_any_compiled_call_loses_nothing(name, interrupted, monkeypatch):
    """That is when another thread gets the lock, and when Python sees Ctrl-C. Validation makes such calls too."""
    whole, model = outcome(go_on(None, name, epochs=2)), go_on(None, name, epochs=0)
    run, paths = model._state.run, []

    def cut(*arguments, **sizes):
        skipped = run(*arguments, **sizes)
        paths.append(f"{len(paths)}.h5")
        if interrupted and len(paths) % 2:
            raise KeyboardInterrupt
        model.save(paths[-1])
        return skipped

    monkeypatch.setattr(model._state, "run", cut)
    while len(model.history.get("loss", ())) < 2:
        with contextlib.suppress(KeyboardInterrupt):
            go_on(model, name, nk.AtStep(2), epochs=2)
    assert len(paths) > 4
    assert outcome(model) == whole
    for path in [] if interrupted else paths:
        assert outcome(go_on(nk.load(path, device="numpy"), name, epochs=2)) == whole


def test_files_saved_during_a_run_all_lead_to_its_end():
    model, data, options = compiled()
    moved, paths = queue.Queue(), []
    run = model.start(*data, epochs=40, batch_size=6, paused=True, listener=moved.put, **options)
    for number in range(6):
        for _ in range(30):
            run.step()
        moved.get(timeout=60)
        paths.append(f"{number}.h5")
        model.save(paths[-1])
    run.resume()
    assert run.wait(60)
    for path in paths:
        assert outcome(go_on(nk.load(path, device="cpu"), "compiled", epochs=40)) == outcome(model)


def test_a_stopped_run_goes_on_from_its_file_on_any_device(device):
    go_on(None, "compiled", nk.AtStep(10, stop=True)).save("m.h5")
    whole, moved = go_on(None, "compiled"), go_on(nk.load("m.h5", device=device), "compiled")
    moved.save("back.h5")
    assert_close(nk.load("back.h5", device="numpy").get_weights(), whole.get_weights())
    assert_close(np.array(moved.history["loss"]), whole.history["loss"])


@pytest.mark.parametrize("change", ["data", "batch_size", "weights"])
def test_after_a_change_the_unfinished_epoch_starts_again(change, recwarn):
    class Count(nk.Callback):
        def on_progress(self, progress):
            self.steps = progress.steps

    model, count = classifier(), Count()
    model.fit(X, LABELS, batch_size=10, callbacks=[nk.AtStep(2, stop=True)], progress=False)
    if change == "weights":
        model.set_weights(classifier().get_weights())
    x, batch = X + (change == "data"), 5 if change == "batch_size" else 10
    model.fit(x, LABELS, batch_size=batch, callbacks=[count], progress=False)
    assert count.steps == 50 // batch
    assert ["stopped 20 rows into epoch 1" in str(each.message) for each in recwarn] == [True] * (change != "weights")


@pytest.mark.filterwarnings("error")
def test_a_bookmark_is_reported_only_where_a_part_of_an_epoch_is_passed_over():
    model, watch = classifier(), nk.ModelCheckpoint("best.h5", monitor="loss", save_best_only=True)
    model.fit(X, LABELS, batch_size=10, callbacks=[nk.AtStep(2, stop=True)], progress=False)
    model.fit(X, LABELS, callbacks=[watch], progress=False)
    assert model._state.marked().bests
    model.fit(X + 1, LABELS, callbacks=[nk.AtStep(2, stop=True)], progress=False)
    run = model.start(X, LABELS)
    assert run.wait(60)
    assert ["stopped 20 rows into epoch 2" in each for each in run.warnings] == [True]


def test_the_rate_changes_at_an_exact_step():
    model = passing_through(1)  # each step adds the rate to its bias
    steps = [nk.AtStep(0, learning_rate=2), nk.AtStep(3, learning_rate=10), nk.AtStep(7, stop=True)]
    options = {"loss": "mae", "optimizer": nk.SGD(1), "batch_size": 1, "epochs": 9, "progress": False}
    assert len(model.fit([0] * 5, [100] * 5, callbacks=steps, **options)["loss"]) == 1
    assert bias(model) == 3 * 2 + 4 * 10


@pytest.mark.parametrize("order", [1, -1])
def test_early_stopping_goes_on_from_any_checkpoint(order):
    stopper = lambda: nk.EarlyStopping(patience=3)  # noqa: E731
    whole = passing_through(1)
    walk(whole, *[stopper(), nk.ModelCheckpoint("{epoch}.h5")][::order])
    for epoch in range(1, 6):
        model = nk.load(f"{epoch}.h5", device="numpy")
        walk(model, stopper())
        assert (model.history, bias(model)) == (whole.history, 3)


def test_early_stopping_starts_afresh_once_it_has_stopped_a_fit():
    model, stopper = passing_through(1), nk.EarlyStopping(patience=2, restore_best_weights=False)
    assert [len(walk(model, stopper, epochs=epochs)["loss"]) for epochs in (4, 9, 9)] == [4, 1, 3]


def test_a_resumed_run_does_not_write_over_its_best_checkpoint():
    keeper = lambda: nk.ModelCheckpoint("best.h5", save_best_only=True)  # noqa: E731
    walk(passing_through(1), keeper(), nk.ModelCheckpoint("last.h5"), epochs=4)
    walk(nk.load("last.h5", device="numpy"), keeper(), epochs=2)
    assert bias(nk.load("best.h5", device="numpy")) == 3
