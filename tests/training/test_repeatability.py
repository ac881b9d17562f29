"""However a run is cut up, stored or spread over threads, it gives the same bits."""

import h5py
import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, assert_same_weights, normal
from netkiln.inference import outputs
from netkiln.running.inputs import Inputs
from netkiln.training import feed
from training.small_problems import LABELS, X, classifier

QUIET = {"validation_split": 0.2, "progress": False}


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_two_epochs_and_three_are_five_also_across_a_file(device, tmp_path):
    whole, halves = classifier(device), classifier(device)
    for model, epochs in ((whole, 5), (halves, 2)):
        optimizer = nk.Adam(nk.CosineDecay(0.05, 20, warmup_steps=3), amsgrad=True)
        model.fit(X, LABELS, epochs=epochs, batch_size=7, optimizer=optimizer, metrics=["f1"], **QUIET)
    halves.save(tmp_path / "m.h5")
    for model in (halves, nk.load(tmp_path / "m.h5", device=device)):
        assert model.fit(X, LABELS, epochs=3, **QUIET)["loss"] == whole.history["loss"][2:]
        assert model.history == whole.history
        assert_same_weights(model, whole)


def test_a_schedule_that_ended_in_an_earlier_fit_is_warned_of():
    model = classifier("numpy")
    model.fit(X, LABELS, epochs=2, optimizer=nk.SGD(nk.CosineDecay(0.05, 2)), **QUIET)
    with pytest.warns(nk.NetkilnWarning, match="learning rate to 0"):
        model.fit(X, LABELS, **QUIET)


def test_one_thread_and_three_give_the_same_bits():
    def trained(threads):
        layers = [nk.Conv2D(16, 3, activation="relu"), nk.BatchNorm(), nk.MaxPool2D(), nk.Flatten(), nk.Dropout(0.2)]
        model = nk.Sequential([*layers, nk.Dense(130, activation="tanh"), nk.Dense(3)], device="cpu", seed=0)
        nk.set_threads(threads)
        try:
            model.fit(normal(300, 16, 16, 3), np.arange(300) % 3, epochs=2, batch_size=100, **QUIET)
        finally:
            nk.set_threads(None)
        return model

    one, three = trained(1), trained(3)
    assert one.history == three.history
    assert_same_weights(one, three)


@pytest.mark.parametrize("kind", ["memory map", "HDF5"])
@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_arrays_on_disk_stream_in_chunks_with_the_same_bits(device, kind, tmp_path, monkeypatch):
    options = {"epochs": 2, "batch_size": 4, "class_weight": {1: 2.0}, **QUIET}
    in_memory, streamed = classifier(device), classifier(device)
    in_memory.fit(X, LABELS, **options)
    expected = in_memory.predict(X, batch_size=4)

    read, check = [], Inputs.checked
    monkeypatch.setattr(Inputs, "checked", lambda x, *rest, **more: read.append(len(x)) or check(x, *rest, **more))
    for module in (feed, outputs):
        monkeypatch.setattr(module, "CHUNK_BYTES", 256)
    np.save(tmp_path / "x.npy", X)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file.update(x=X, y=LABELS)
        x, y = (file["x"], file["y"]) if kind == "HDF5" else (np.load(tmp_path / "x.npy", mmap_mode="r"), LABELS)
        streamed.fit(x, y, **options)
        assert max(read) == 12
        np.testing.assert_array_equal(streamed.predict(x, batch_size=4), expected)
    assert max(read) == 16  # there are no targets to read
    assert streamed.history == in_memory.history
    assert_same_weights(streamed, in_memory)


def test_a_model_moves_with_its_optimizer_state(device):
    moved, stayed = classifier(), classifier()
    stayed.fit(X, LABELS, optimizer=nk.SGD(0.1, momentum=0.9), epochs=3, progress=False)
    moved.fit(X, LABELS, optimizer=nk.SGD(0.1, momentum=0.9), progress=False)
    assert moved.to(device).device.startswith(device)
    moved.fit(X, LABELS, progress=False)
    moved.to("numpy").fit(X, LABELS, progress=False)
    assert_close(moved.get_weights(), stayed.get_weights())


def test_a_closed_model_can_be_saved_and_opened_again(tmp_path):
    model = classifier()
    expected = model.predict(X)
    model.close()
    with pytest.raises(nk.NetkilnError, match="closed"):
        model.predict(X)
    model.save(tmp_path / "m.h5")
    for each in (nk.load(tmp_path / "m.h5", device="numpy"), model.to("numpy")):
        np.testing.assert_array_equal(each.predict(X), expected)


def test_looking_at_a_model_does_not_change_its_training():
    watched, alone = classifier(), classifier()
    for _ in range(2):
        watched.gradients(X, LABELS), watched.evaluate(X, LABELS), watched.predict(X)
        for model in (watched, alone):
            model.fit(X, LABELS, progress=False)
    assert_same_weights(watched, alone)
