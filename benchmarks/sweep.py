"""Times one sweep on two workers beside the same on one, with one thread each.

    python benchmarks/sweep.py [--epochs 12] [--repeats 3]

It does so in local processes, whose start is timed too, and on a Dask cluster on loopback that is already running.
Programs are compiled beforehand. Each figure is the median of the repeats, which take turns.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from distributed import Client

import netkiln as nk

LEAST_GAIN = 1.6
SPACE = {"learning_rate": [1e-3, 1e-2], "layers.0.units": [32, 64]}


@contextlib.contextmanager
def local(workers: int) -> Iterator[dict[str, Any]]:
    nk.set_threads(workers)  # which the sweep shares out among its workers
    yield {"workers": workers}


@contextlib.contextmanager
def dask(workers: int) -> Iterator[dict[str, Any]]:
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", **quiet) as client:
        yield {"client": client}


def timed(data: nk.data.Dataset, **options: Any) -> tuple[float, list[float]]:
    model = nk.Sequential([nk.LSTM(32), nk.Dense(1)])
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        table = nk.sweep(model, data, SPACE, seeds=3, device="cpu", folder=folder, progress=False, **options).table
        seconds = time.perf_counter() - began
    if set(table["status"]) != {"finished"}:
        sys.exit(f"Not every trial finished:\n{table}")
    return seconds, table["val_loss"].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    x = np.random.default_rng(0).normal(size=(4000, 50, 8)).astype("float32")
    data = nk.data.arrays(x, x[:, -10:, 0].sum(axis=1))
    timed(data, epochs=1)

    met, scores = True, set()
    print(f"12 trials of {arguments.epochs} epochs\n{'':6}{'1 worker':>10}{'2 workers':>11}{'gain':>8}")
    for place in (local, dask):
        times: dict[int, list[float]] = {1: [], 2: []}
        for workers in (1, 2) * arguments.repeats:
            with place(workers) as where:
                seconds, losses = timed(data, epochs=arguments.epochs, **where)
            times[workers].append(seconds)
            scores.add(tuple(losses))
        one, two = map(statistics.median, times.values())
        print(f"{place.__name__:6}{one:8.1f} s{two:9.1f} s{one / two:7.2f}×")
        met &= one / two >= LEAST_GAIN
    print(f"\nThe same scores everywhere: {'yes' if len(scores) == 1 else 'NO'}")
    print(f"Two workers at least {LEAST_GAIN}× as fast as one: {'met' if met else 'NOT MET'}")
    sys.exit(not met or len(scores) != 1)


if __name__ == "__main__":
    main()
