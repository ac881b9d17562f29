"""With a GPU, `auto` chooses by the work in a step, and says why."""

import re

import numpy as np
import pytest

import netkiln as nk
from netkiln.devices import auto_reason

pytestmark = pytest.mark.usefixtures("pretend_gpu")
X = np.random.default_rng(0).normal(size=(2048, 100)).astype("float32")


def dense(*units, **options):
    return nk.Sequential([*map(nk.Dense, units), nk.Dense(1)], seed=0, **options)


def test_a_small_model_never_opens_the_gpu(pretend_gpu, tmp_path):
    model = dense(64, 64)
    model.fit(X[:64], X[:64, 0], progress=False)
    model.save(tmp_path / "model.h5")
    assert model.device == nk.load(tmp_path / "model.h5").device == model.to("auto").device == "cpu"
    assert "cuda" not in pretend_gpu
    assert model.device_reason.startswith("auto is cpu, since the model has too little work for a GPU.")


@pytest.mark.parametrize(
    ("layers", "shape", "device"),
    [
        (lambda: [nk.Dense(512), nk.Dense(512), nk.Dense(10)], (784,), "cuda"),
        (lambda: [nk.Conv2D(32, 3), nk.MaxPool2D(), nk.Conv2D(64, 3)], (28, 28, 1), "cuda"),
        (lambda: [nk.LSTM(256)], (None, 8), "cuda"),
        (
            lambda: [nk.LSTM(16)],
            (5000, 8),
            "cpu",
        ),  # more work than the first has, but in steps that wait for each other
    ],
)
def test_the_work_is_counted_when_the_model_gets_its_weights(layers, shape, device):
    assert nk.Sequential(layers(), input_shape=shape).device == device


def test_each_fit_chooses_for_its_batch_size_and_training_goes_on_alike(tmp_path):
    model, named = dense(100), dense(100, device="cuda")
    assert "until the model has weights" in model.device_reason
    for batch, rows, device in ((16, 64, "cpu"), (2048, 20, "cpu"), (2048, 2048, "cuda")):
        for each in (model, named):
            each.fit(X[:rows], X[:rows, 0], batch_size=batch, progress=False)
        assert (model.device, named.device) == (device, "cuda")
        assert re.match(f"auto is {device}, .* on a batch of {min(batch, rows):,} has", model.device_reason)
    np.testing.assert_equal(model.get_weights(), named.get_weights())
    assert named.device_reason == "cuda was asked for by name."
    model.save(tmp_path / "model.h5")
    assert nk.load(tmp_path / "model.h5").device == "cuda"


def test_the_trials_of_a_model_without_weights_choose_for_themselves(orders, tmp_path):
    data = nk.data.arrays(X[:80], X[:80, 0])
    found = nk.sweep(dense(8, 8), data, {"layers.0.units": [8, 9000]}, folder=tmp_path, epochs=1, progress=False)
    assert sorted(found.table["device"]) == ["cpu", "cuda"]


def test_tensors_take_the_gpu():
    assert nk.ops.ones(3).device == "cuda"
    assert auto_reason().startswith("auto is cuda for tensors and for a model with enough work")
