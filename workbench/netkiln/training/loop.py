"""The fit loop: epochs, validation, history and callbacks."""

import math
import time
from collections.abc import Sequence
from typing import Any, Protocol

from netkiln.layers.network import generator
from netkiln.training.callbacks import Callback, Logs, Progress
from netkiln.training.divergence import Guard
from netkiln.training.online.learner import Learner, blow_up_warning
from netkiln.training.online.sequences import OnlinePass
from netkiln.training.passes import Pass
from netkiln.training.preparation import Prepared, training_program
from netkiln.training.schedules import Schedule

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
        history[name][done:] = [logs.get(name, math.nan)]  # Ctrl-C may have left a part of an epoch here


class Session:
    """One call of `fit`, checked and ready to run on any thread."""

    def __init__(self, model: Trained, prepared: Prepared) -> None:
        self.model, self.state, self.optimizer = model, prepared.state, prepared.optimizer
        self.feed, self.validation_feed = prepared.training, prepared.validation
        self.epochs, self.batch, self.shuffle = prepared.epochs, prepared.batch, prepared.shuffle
        self.history: History = {"loss": []}
        self.warnings: list[str] = []
        self.learner, self._traced_for = prepared.learner, self._settings()
        self.singly = False  # each call takes one batch
        self.ends_epoch = False  # the latest call did
        self._rows_done, self._busy_seconds = 0, 0.0

    def run(self, callbacks: Sequence[Callback]) -> History:
        training = self._training_pass()
        validation = self.validation_feed and Pass.scoring(self.state, self.validation_feed)
        if validation:
            validation.compiled.executable(self.state)  # now, or compiling would count against the speed that is shown
        guard = Guard(self.state)
        logs: Logs = {}
        for callback in callbacks:
            callback.model = self.model
            callback.on_train_begin(logs)
        for epoch in range(self.epochs):
            if self.model.stop_training:
                break
            for callback in callbacks:
                callback.on_epoch_begin(epoch, {})
            if (settings := self._settings()) != self._traced_for:
                training, self._traced_for = self._training_pass(), settings
            if self.model.stop_training or not self._train(training, epoch, guard, callbacks):
                break
            logs = training.scores()
            if validation:
                began = time.perf_counter()
                logs |= {f"val_{name}": x for name, x in validation.complete().items()}
                self._busy_seconds += time.perf_counter() - began
            guard.after_epoch(logs["loss"], logs.get("val_loss", 0), -(-len(self.feed.examples) // self.batch))
            with self.state.locked():
                record(self.history, logs)
                record(self.model.history, logs)
            for callback in callbacks:
                callback.on_epoch_end(epoch, dict(logs))
        self.warnings = guard.warnings()
        if self.learner and self.learner.blow_ups:
            self.warnings.append(blow_up_warning(self.learner.blow_ups))
        for callback in callbacks:
            callback.on_train_end(dict(logs))
        return self.history

    def _settings(self) -> Any:
        """What the step is traced for, and a callback or another thread may change."""
        rate = self.optimizer.learning_rate
        options = self.optimizer.options() | {"learning_rate": isinstance(rate, Schedule) and repr(rate)}
        return options, [site.layer.trainable for site in self.state.network.sites]

    def _training_pass(self) -> Pass:
        if self.learner:
            self.learner = Learner(self.state, self.learner.objective, self.learner.method)  # for what is frozen now
            self.state.use(self.optimizer)
            return OnlinePass(self.learner, self.feed, self.optimizer)
        compiled = training_program(self.state, self.feed.aim, self.optimizer)
        compiled.executable(self.state)
        self.state.use(self.optimizer)
        return Pass(self.state, self.feed, compiled)

    def _train(self, training: Pass, epoch: int, guard: Guard, callbacks: Sequence[Callback]) -> bool:
        """Returns whether the epoch was finished."""
        count = len(self.feed.examples)
        random = generator(self.state.seed, "epoch", len(self.model.history.get("loss", ())))
        seed = int(random.integers(2**62))
        training.singly = lambda: self.singly
        self.state.set_rate(self.optimizer)
        began = time.perf_counter()
        for batches, skipped in training.calls(self.batch, random.permutation(count) if self.shuffle else None, seed):
            loss = training.records.loss(batches)
            first = loss if guard.steps else training.records.loss(range(min(self.batch, count)))
            guard.after_call(len(batches), skipped, loss, first)
            self._rows_done += batches.stop - batches.start
            self._busy_seconds += time.perf_counter() - began
            speed = self._rows_done / self._busy_seconds
            left = (self.epochs * count - self._rows_done) / speed
            progress = Progress(self.epochs, epoch + batches.stop / count, loss, speed, left, guard.steps)
            self.ends_epoch = batches.stop == count
            for callback in callbacks:
                callback.on_progress(progress)
            if self.model.stop_training and batches.stop < count:
                return False
            self.state.set_rate(self.optimizer)
            began = time.perf_counter()
        return True
