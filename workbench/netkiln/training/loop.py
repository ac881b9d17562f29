"""The fit loop: epochs, validation, history and callbacks."""

import math
import time
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from netkiln.layers.network import generator
from netkiln.training import programs
from netkiln.training.callbacks import Callback, Logs, Progress
from netkiln.training.divergence import Guard
from netkiln.training.feed import Feed
from netkiln.training.optimizers import Optimizer
from netkiln.training.passes import INFERENCE_BATCH, Compiled, Pass
from netkiln.training.schedules import Schedule
from netkiln.training.state import RATE, State

History = dict[str, list[Any]]


class Trained(Protocol):
    """What the loop needs of a model."""

    history: History
    stop_training: bool


def record(history: History, logs: Logs) -> None:
    """Adds an epoch. A score that some epochs lack is NaN for them, so that all lists stay aligned."""
    done = len(history.get("loss", ()))
    # Other threads read while this one writes: by the time that they see a loss, its epoch is whole.
    for name in [*(each for each in history | logs if each != "loss"), "loss"]:
        if name not in history:
            history.setdefault("loss", [])
            history.setdefault(name, [math.nan] * done)
        history[name].append(logs.get(name, math.nan))


class Session:
    """One call of `fit`, checked and ready to run on any thread."""

    def __init__(
        self,
        model: Trained,
        state: State,
        feeds: tuple[Feed, Feed | None],
        optimizer: Optimizer,
        *,
        epochs: int,
        batch: int,
        shuffle: bool,
    ) -> None:
        self.model, self.state, self.optimizer = model, state, optimizer
        self.feed, self.validation_feed = feeds
        self.epochs, self.batch, self.shuffle = epochs, batch, shuffle
        self.history: History = {"loss": []}
        self.warnings: list[str] = []
        self._rate = math.nan
        self._rows_done, self._busy_seconds = 0, 0.0

    def run(self, callbacks: Sequence[Callback]) -> History:
        training = Pass(self.state, self.feed, self._compiled_step())
        validation = self.validation_feed and Pass.scoring(self.state, self.validation_feed)
        guard = Guard(self.state)
        logs: Logs = {}
        for callback in callbacks:
            callback.model = self.model
            callback.on_train_begin(logs)
        for epoch in range(self.epochs):
            if self.model.stop_training or not self._train(training, epoch, guard, callbacks):
                break
            logs = training.scores()
            if validation:
                began = time.perf_counter()
                logs |= {f"val_{name}": x for name, x in validation.complete(max(self.batch, INFERENCE_BATCH)).items()}
                self._busy_seconds += time.perf_counter() - began
            guard.after_epoch(logs["loss"], logs.get("val_loss", 0), -(-len(self.feed.examples) // self.batch))
            with self.state.locked():
                record(self.history, logs)
                record(self.model.history, logs)
            for callback in callbacks:
                callback.on_epoch_end(epoch, dict(logs))
        self.warnings = guard.warnings()
        for callback in callbacks:
            callback.on_train_end(dict(logs))
        return self.history

    def _compiled_step(self) -> Compiled:
        optimizer, network, aim = self.optimizer, self.state.network, self.feed.aim
        rate = optimizer.learning_rate
        # The rate itself is read when the program runs.
        shape = optimizer.replace(
            learning_rate=rate.replace(initial_learning_rate=0) if isinstance(rate, Schedule) else 0
        )
        key: Any = ("train", aim, type(optimizer), repr(shape))
        return Compiled.of(self.state, key, lambda: programs.training_step(network, aim, optimizer))

    def _set_rate(self) -> None:
        given = self.optimizer.learning_rate
        rate = given.initial_learning_rate if isinstance(given, Schedule) else given
        if rate != self._rate:
            with np.errstate(over="ignore"):
                self.state.restore({RATE: np.array([rate], self.state.network.dtype)})
            self._rate = rate

    def _train(self, training: Pass, epoch: int, guard: Guard, callbacks: Sequence[Callback]) -> bool:
        """Returns whether the epoch was finished."""
        count = len(self.feed.examples)
        random = generator(self.state.seed, "epoch", len(self.model.history.get("loss", ())))
        seed = int(random.integers(2**62))
        self._set_rate()
        began = time.perf_counter()
        for batches, skipped in training.calls(self.batch, random.permutation(count) if self.shuffle else None, seed):
            loss = training.records.loss(batches)
            first = loss if guard.steps else training.records.loss(range(min(self.batch, count)))
            guard.after_call(len(batches), skipped, loss, first)
            self._rows_done += batches.stop - batches.start
            self._busy_seconds += time.perf_counter() - began
            speed = self._rows_done / self._busy_seconds
            left = (self.epochs * count - self._rows_done) / speed
            progress = Progress(self.epochs, epoch + batches.stop / count, loss, speed, left)
            for callback in callbacks:
                callback.on_progress(progress)
            if self.model.stop_training and batches.stop < count:
                return False
            self._set_rate()
            began = time.perf_counter()
        return True
