"""Each library's way to train a workload with Adam in float32, to predict one row, and to give features.

A contender takes the workload, the first weights in Keras's order and layout, and the device. It returns
`epoch(x, y, shuffle)`, which trains for one epoch and gives its mean loss. netkiln and Keras go through their public
`fit`. The hand-written loops are spared the shuffling and the metrics that `fit` pays for.
"""

import importlib
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "workbench"))  # so that a bare checkout will do
os.environ["KERAS_BACKEND"] = "jax"

TRAINING = {
    "netkiln": "with_netkiln.fit",
    "PyTorch": "with_pytorch.loop",
    "Keras": "with_keras.fit",
    "jax.jit": "with_jax.steps",
    "torch.compile": "with_pytorch.compiled_loop",
    "JAX scan": "with_jax.scanned",
}
ONLINE = {"netkiln": "with_netkiln.stream", "PyTorch": "with_pytorch.rtrl", "jax.jit": "with_jax.rtrl"}
PREDICTING = {"netkiln": "with_netkiln.predict", "PyTorch": "with_pytorch.predict"}
EXTRACTING = {each: f"with_{each.lower()}.features" for each in ("netkiln", "onnxruntime", "PyTorch")}


def contender(place):
    """A library is imported only by the process that times it."""
    module, name = place.split(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)


def batches_on_device(convert):
    """Converts each set of data once, outside the timing."""
    kept = {}

    def batches(x, y):
        if len(x) not in kept:
            kept[len(x)] = convert(x, y)
        return kept[len(x)]

    return batches


def cut(x, y, size):
    return [(x[i : i + size], y[i : i + size]) for i in range(0, len(x), size)]
