"""A small problem on the numpy device, and callbacks through which a test can steer a trial in another process."""

import os
import time
from pathlib import Path

import numpy as np

import netkiln as nk

SCORES = ["seed", "status", "val_loss", "val_rmse", "loss", "rmse", "epochs"]


def curve(seed=0, **options):
    x = np.random.default_rng(seed).normal(size=(80, 3))
    return nk.data.arrays(x, np.sin(x[:, 0]) + x[:, 1] - x[:, 2], **options)


def network(units=4, seed=None, **options):
    return nk.Sequential([nk.Dense(units, activation="tanh", **options), nk.Dense(1)], device="numpy", seed=seed)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


class Hold(nk.Callback):
    """A trial with this seed and learning rate writes its process id, and waits in mid-training until `go` exists."""

    def __init__(self, folder, seed, rate):
        self.folder, self.which = Path(folder), (seed, rate)

    def on_epoch_end(self, epoch, logs):
        if (self.model.seed, self.model.optimizer.learning_rate) == self.which and not (self.folder / "go").exists():
            (self.folder / f"held-{os.getpid()}").touch()
            until((self.folder / "go").exists)

    def held(self):
        until(lambda: any(self.folder.glob("held-*")))
        return int(next(self.folder.glob("held-*")).name.removeprefix("held-"))

    def release(self):
        (self.folder / "go").touch()
