"""Code that runs between the steps and the epochs of `fit`."""

import math
import os
from dataclasses import dataclass
from typing import Any

from netkiln.errors import OptionError, unknown
from netkiln.options import Option
from netkiln.training.metrics import METRICS

Logs = dict[str, Any]


@dataclass(frozen=True)
class Progress:
    """How far one call of `fit` has come."""

    epochs: int
    epoch: float = 0.0  # done, with the share of the current one
    loss: float = math.nan  # of the latest steps
    samples_per_second: float = 0.0
    seconds_left: float = math.nan
    steps: int = 0  # batches


class Callback:
    """Subclass it, and override what you need. Set `self.model.stop_training = True` to end the fit."""

    model: Any

    def on_train_begin(self, logs: Logs) -> None: ...

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None: ...

    def on_progress(self, progress: Progress) -> None:
        """Called between compiled calls: about twenty times a second, and at least once an epoch."""

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        """`epoch` counts from 0 in this fit, and `logs` has its loss and metrics."""

    def on_train_end(self, logs: Logs) -> None:
        """Called unless the fit ends with an error or an interrupt."""


def checked_callbacks(given: Any) -> list[Callback]:
    callbacks = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    hooks = [name for name in vars(Callback) if name.startswith("on_")]
    for each in callbacks:
        if not isinstance(each, Callback):
            raise OptionError(f"{each!r:.80} is not a callback. Pass objects of a subclass of nk.Callback.")
        for name in dir(type(each)):
            if name.startswith("on_") and name not in hooks:
                raise OptionError(
                    f"{type(each).__name__}.{name} would never be called. A callback's methods are {', '.join(hooks)}."
                )
    return callbacks


class _Monitor(Callback):
    def __init__(self, monitor: str) -> None:
        self.monitor = Option("monitor", "text").check(monitor, type(self).__name__)
        metric = monitor.removeprefix("val_")
        self.sign = -1 if metric in METRICS and METRICS[metric].higher_is_better else 1

    def badness(self, logs: Logs) -> float:
        """The watched score, turned so that lower is better."""
        if self.monitor not in logs:
            hint = " For a val_ score, give fit some validation data." * self.monitor.startswith("val_")
            raise OptionError(f"{type(self).__name__}: {unknown('score', self.monitor, logs)}{hint}")
        if not isinstance(logs[self.monitor], float):
            raise OptionError(f"{type(self).__name__} cannot watch {self.monitor}, which is not a single number.")
        return self.sign * logs[self.monitor]


class EarlyStopping(_Monitor):
    """Stops after `patience` epochs without a gain of more than `min_delta`, and goes back to the best weights."""

    def __init__(
        self, *, monitor: str = "val_loss", patience: int = 0, min_delta: float = 0, restore_best_weights: bool = True
    ) -> None:
        super().__init__(monitor)
        self.patience = Option("patience", "integer", minimum=0).check(patience, "EarlyStopping")
        self.min_delta = Option("min_delta", "number", minimum=0).check(min_delta, "EarlyStopping")
        self.restore_best_weights = restore_best_weights
        self.on_train_begin({})

    def on_train_begin(self, logs: Logs) -> None:
        self.best_epoch, self._best, self._weights = 0, math.inf, None

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if (badness := self.badness(logs)) < self._best - self.min_delta:
            self.best_epoch, self._best = epoch, badness
            self._weights = self.model.get_weights() if self.restore_best_weights else None
        elif epoch - self.best_epoch >= self.patience:
            self.model.stop_training = True

    def on_train_end(self, logs: Logs) -> None:
        if self._weights is not None:
            self.model.set_weights(self._weights)


class StopAt(_Monitor):
    """Stops once a score is as good as `target`, as in StopAt("val_accuracy", 0.95)."""

    def __init__(self, monitor: str, target: float) -> None:
        super().__init__(monitor)
        self.target = Option("target", "number").check(target, "StopAt")

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.badness(logs) <= self.sign * self.target:
            self.model.stop_training = True


class ModelCheckpoint(_Monitor):
    """Saves the model after each epoch, or only when the score is its best. `{epoch}` in the path counts from 1."""

    def __init__(
        self, filepath: str | os.PathLike[str], *, monitor: str = "val_loss", save_best_only: bool = False
    ) -> None:
        super().__init__(monitor)
        self.filepath, self.save_best_only, self._best = os.fspath(filepath), save_best_only, math.inf

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.save_best_only:
            if not (badness := self.badness(logs)) < self._best:
                return
            self._best = badness
        try:
            path = self.filepath.format(epoch=epoch + 1, **logs)
        except (LookupError, ValueError):
            raise OptionError(f"The braces in {self.filepath!r} may hold only epoch, {', '.join(logs)}.") from None
        self.model.save(path)
