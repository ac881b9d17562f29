"""The figures of docs/guide/attention.md: batched products, a transformer on text, and RTRL beside truncated BPTT.

The text is the start of Python's own help pages, which come with every Python. Times are processor time on one thread.
"""

import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import netkiln as nk

CHARACTERS = 200_000


def text(every_step):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "help.txt")
        path.write_text(" ".join(" ".join(topics.values()).split())[:CHARACTERS], "utf-8")
        return nk.data.text(path, window=64, every_step=every_step)


def products():
    """One forward pass, of a stack of products and of one product with as many multiplications."""
    random = np.random.default_rng(0)
    for stack, m, k, n in ((8, 256, 128, 128), (48, 257, 64, 257), (48, 257, 257, 64)):
        speeds = []
        for shapes in (((stack, m, k), (stack, k, n)), ((stack * m, k), (k, n))):
            a, b = (nk.tensor(random.normal(size=each).astype("float32"), device="cpu") for each in shapes)
            times = []
            for _ in range(20):
                began = time.process_time()
                a @ b
                times.append(time.process_time() - began)
            speeds.append(2 * stack * m * k * n / min(times) / 1e9)
        print(f"{stack} of ({m}, {k}) @ ({k}, {n}): {speeds[0]:.0f} GFLOP/s; as one product {speeds[1]:.0f}")


def targets():
    """The same network for as many updates, scored on the same characters, each after a full window."""
    scored = text(every_step=False).test
    x, y = scored.x[::10], scored.y[::10]
    for every_step in (False, True):
        data = text(every_step)
        recipe = nk.template(data, "Transformer")
        model = nk.Sequential(recipe.layers, seed=0, device="cpu")
        rows = np.random.default_rng(0).integers(len(data.train), size=1500 * recipe.batch_size)
        began = time.process_time()
        model.fit(data.train.x[rows], data.train.y[rows], optimizer=recipe.optimizer, batch_size=16, progress=False)
        seconds, last = time.process_time() - began, model.predict(x).reshape(len(x), -1, data.preprocessing.outputs)
        loss = -np.log(last[np.arange(len(y)), -1, y]).mean()
        accuracy = np.mean(last[:, -1].argmax(1) == y)
        print(f"every_step={every_step}: test loss {loss:.2f}, accuracy {accuracy:.1%}, {seconds:.0f} s")


def learners():
    """An update after each 4 steps, from a gradient that reaches back to the window's start or only 4 steps."""
    data = text(every_step=True)
    size = data.preprocessing.outputs
    methods = {
        "RTRL": {"method": "rtrl", "update_every": 4},
        "truncate=4": {"truncate": 4},
        "truncate=1": {"truncate": 1},
    }
    methods["RTRL at each step"] = {"method": "rtrl", "update_every": 1}
    for name, method in methods.items():
        layers = [nk.Embedding(size, 8), nk.GRU(24, return_sequences=True), nk.Dense(size, activation="softmax")]
        model, began = nk.Sequential(layers, seed=0, device="cpu"), time.process_time()
        model.fit(data, epochs=2, batch_size=8, optimizer=nk.Adam(0.003), progress=False, **method)
        print(f"{name}: test loss {model.evaluate(data)['loss']:.3f}, {time.process_time() - began:.0f} s")


if __name__ == "__main__":
    nk.set_threads(1)
    for each in sys.argv[1:] or ("products", "targets", "learners"):
        {"products": products, "targets": targets, "learners": learners}[each]()
