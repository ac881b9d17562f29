"""Times a whole script that imports a library, loads a model and predicts one row. Run it on a quiet machine.

    python benchmarks/startup.py [--rounds 7]

Each script is a new process, timed from its start to its exit, and they take turns. A first, untimed run fills the
caches of bytecode and of compiled programs, and shows that netkiln and Keras predict the same.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

import netkiln as nk

TARGET_SECONDS = 0.5
ROW = [round(0.1 * number, 1) for number in range(16)]
COLUMNS = [f"x{number}" for number in range(16)]
PLAIN, KERAS = "netkiln", "Keras"
SCRIPTS = {
    PLAIN: f"import netkiln as nk; print(nk.load('plain.h5').predict([{ROW}]).tolist())",
    KERAS: "import keras, numpy as np; model = keras.saving.load_model('peer.keras', compile=False); "
    f"print(model.predict(np.array([{ROW}]), verbose=0).tolist())",
    "netkiln, fitted on a table: a list in, an array out": (
        f"import netkiln as nk; print(nk.load('table.h5').predict([{ROW}]).tolist())"
    ),
    "netkiln, fitted on a table: a CSV file in, a DataFrame out": (
        "import netkiln as nk; print(nk.load('table.h5').predict('row.csv'))"
    ),
    "only importing NumPy and h5py": "import numpy, h5py",
    "only importing NumPy, h5py and pandas": "import numpy, h5py, pandas",
}
KERAS_MODEL = """
import keras, numpy as np
layers = [keras.layers.Dense(64, activation="relu") for _ in range(2)] + [keras.layers.Dense(3, activation="softmax")]
model = keras.Sequential([keras.Input((16,)), *layers])
model.set_weights(list(np.load("weights.npz").values()))
model.save("peer.keras")
"""


def make_files(folder):
    x = np.random.default_rng(0).normal(size=(300, 16))
    y = x[:, :3].argmax(1)
    table = nk.data.table(pd.DataFrame(x, columns=COLUMNS).assign(kind=np.array(list("abc"))[y]), target="kind")
    for name, data in {"table": (table,), "plain": (x, y)}.items():
        layers = [nk.Dense(64, activation="relu"), nk.Dense(64, activation="relu"), nk.Dense(3, activation="softmax")]
        model = nk.Sequential(layers, device="numpy", seed=0)
        model.fit(*data, epochs=5, progress=False)
        model.save(f"{folder}/{name}.h5")
    np.savez(f"{folder}/weights.npz", *model.get_weights())
    pd.DataFrame([ROW], columns=COLUMNS).to_csv(f"{folder}/row.csv", index=False)
    run(KERAS_MODEL, folder)


def run(script, folder):
    """What it prints, its seconds, and its seconds of processor time."""
    # An installed package has its bytecode, whatever this shell says about writing it.
    environment = {"KERAS_BACKEND": "jax", **os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    environment.setdefault("PYTHONPYCACHEPREFIX", f"{folder}/bytecode")
    used, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout, time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        make_files(folder)
        printed = {name: run(script, folder)[0] for name, script in SCRIPTS.items()}
        np.testing.assert_allclose(json.loads(printed[PLAIN]), json.loads(printed[KERAS]), atol=1e-5)
        times = [{name: run(script, folder)[1:] for name, script in SCRIPTS.items()} for _ in range(rounds)]
    seconds = {name: [each[name][0] for each in times] for name in SCRIPTS}
    medians = {name: statistics.median(values) for name, values in seconds.items()}
    print("| script | s (range) | processor, s | share of Keras's time |\n|---|---|---|---|")
    for name, values in seconds.items():
        processor = statistics.median(each[name][1] for each in times)
        spread = f"{medians[name]:.2f} ({min(values):.2f} to {max(values):.2f})"
        print(f"| {name} | {spread} | {processor:.2f} | {medians[name] / medians[KERAS]:.2f} |")
    if medians[PLAIN] >= TARGET_SECONDS:
        raise SystemExit(f"netkiln took {medians[PLAIN]:.2f} s, and the target is under {TARGET_SECONDS} s.")


if __name__ == "__main__":
    main()
