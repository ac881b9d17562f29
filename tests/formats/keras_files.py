"""Small Keras files that are written without Keras."""

import json

import h5py
import numpy as np
import pytest

from netkiln.formats.keras import stored, unpack

DENSE = [np.arange(6, dtype="float32").reshape(3, 2) / 5, np.float32([0.5, -1])]


@pytest.fixture
def without_child(monkeypatch):
    """Reads in this process, which is quicker, and safe for files whose HDF5 is sound."""
    monkeypatch.setattr(unpack, "confine", lambda size: None)
    monkeypatch.setattr(stored, "_unpacked", unpack.outcome)


def layer(kind, name="it", **options):
    return {"class_name": kind, "config": {"name": name, **options}}


def write_h5(path, layers, shape=(3,), weights=None, version="2.2.4", compiled=None, backend="tensorflow"):
    """`layers` is a list, or the description of a whole model. `weights` has the arrays of each layer, by its name."""
    if isinstance(layers, list):
        first = layer("InputLayer", "input", batch_input_shape=[None, *shape])
        layers = {"class_name": "Sequential", "config": {"name": "model", "layers": [first, *layers]}}
    with h5py.File(path, "w") as file:
        file.attrs.update(keras_version=version, backend=backend, model_config=json.dumps(layers))
        file.attrs.update({"training_config": json.dumps(compiled)} if compiled else {})
        for name, arrays in (weights or {}).items():
            group = file.create_group(f"model_weights/{name}")
            group.attrs["weight_names"] = np.array([f"{name}/w{i}:0" for i in range(len(arrays))], "S")
            group.update({f"{name}/w{i}:0": each for i, each in enumerate(arrays)})
    return path


def write_dense(path, activation="linear", **options):
    return write_h5(path, [layer("Dense", units=2, activation=activation)], weights={"it": DENSE}, **options)
