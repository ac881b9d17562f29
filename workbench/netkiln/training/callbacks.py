"""Code that runs between the steps and the epochs of `fit`."""

import math
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from netkiln.arguments import advising
from netkiln.errors import OptionError, unknown
from netkiln.options import Option
from netkiln.running.bookmark import Best
from netkiln.training.metrics import METRICS, metric_of
from netkiln.training.optimizers import members
from netkiln.training.schedules import Schedule

Logs = dict[str, Any]


@dataclass(frozen=True)
class Progress:
    """How far one call of `fit` or `start` has come.

    Attributes:
        epochs: How many epochs were asked for.
        epoch: How many are done, with the share of the present one, such as 2.5.
        steps: How many steps the optimizer has taken.
        loss: The training loss of the latest steps.
        samples_per_second: How many rows it trains on in a second.
        seconds_left: An estimate of the time that is left, or NaN before there is one.

    Example:
        >>> run = nk.Sequential([nk.Dense(1)]).start(np.ones((8, 2)), np.ones(8), epochs=3, batch_size=4)
        >>> run.wait(), run.progress.epoch, run.progress.steps
        (True, 3.0, 6)
    """

    epochs: int
    epoch: float = 0.0
    loss: float = math.nan
    samples_per_second: float = 0.0
    seconds_left: float = math.nan
    steps: int = 0


class Callback:
    """The base of a callback of your own: code that runs during `fit`.

    Subclass it, and write the methods that you need. There is no method for each batch, because many batches run in one
    compiled call; `on_progress` comes between those calls. What your callback remembers is not saved with the model.

    Attributes:
        model: The model that is being trained. Set `self.model.stop_training = True` to end the fit.

    Example:
        >>> class Halve(nk.Callback):
        ...     def on_epoch_end(self, epoch, logs):
        ...         self.model.optimizer.learning_rate /= 2
        >>> model = nk.Sequential([nk.Dense(1)])
        >>> history = model.fit([[1.0]], [2.0], optimizer=nk.SGD(0.1), epochs=2, callbacks=[Halve()], progress=False)
        >>> model.optimizer.learning_rate
        0.025
    """

    model: Any

    def on_train_begin(self, logs: Logs) -> None:
        """Is called once, before the first epoch.

        Args:
            logs: An empty dict.

        Example:
            >>> class Announce(nk.Callback):
            ...     def on_train_begin(self, logs):
            ...         print("Training with", self.model.loss)
            >>> history = nk.Sequential([nk.Dense(1)]).fit([[1.0]], [2.5], callbacks=[Announce()], progress=False)
            Training with mse
        """

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        """Is called before each epoch.

        Args:
            epoch: The epoch's number, from 0 in this fit.
            logs: An empty dict.

        Example:
            >>> class Count(nk.Callback):
            ...     def on_epoch_begin(self, epoch, logs):
            ...         print("Epoch", epoch)
            >>> history = nk.Sequential([nk.Dense(1)]).fit([[1]], [2], epochs=2, callbacks=[Count()], progress=False)
            Epoch 0
            Epoch 1
        """

    def on_progress(self, progress: Progress) -> None:
        """Is called about twenty times a second, and at least once an epoch.

        Args:
            progress: A `Progress`, which says how far the fit has come.

        Example:
            >>> class Follow(nk.Callback):
            ...     def on_progress(self, progress):
            ...         self.steps = progress.steps
            >>> follow = Follow()
            >>> history = nk.Sequential([nk.Dense(1)]).fit([[1]], [2], epochs=3, callbacks=[follow], progress=False)
            >>> follow.steps
            3
        """

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        """Is called after each epoch, once the validation rows have been scored.

        Args:
            epoch: The epoch's number, from 0 in this fit.
            logs: A dict of the epoch's scores, such as `"loss"` and `"val_loss"`.

        Example:
            >>> class Show(nk.Callback):
            ...     def on_epoch_end(self, epoch, logs):
            ...         print(epoch, list(logs))
            >>> model = nk.Sequential([nk.Dense(1)])
            >>> history = model.fit([[1]], [2], validation_data=([[2]], [4]), callbacks=[Show()], progress=False)
            0 ['loss', 'val_loss']
        """

    def on_train_end(self, logs: Logs) -> None:
        """Is called once at the end, unless the fit ends with an error or Ctrl-C.

        Args:
            logs: A dict of the last epoch's scores.

        Example:
            >>> class Finish(nk.Callback):
            ...     def on_train_end(self, logs):
            ...         print(len(self.model.history["loss"]), "epochs done")
            >>> history = nk.Sequential([nk.Dense(1)]).fit([[1]], [2], epochs=3, callbacks=[Finish()], progress=False)
            3 epochs done
        """

    def _before_call(self, steps: int) -> float:
        """Comes when the fit has taken `steps`. Returns the most that it may take before this is asked again."""
        return math.inf

    def _on_features(self, done: int, rows: int) -> None:
        """Comes now and then while the features of the network's frozen start are computed, for so many rows."""

    def _bests(self) -> dict[str, Best]:
        """What a later fit needs, to act as this one would have gone on."""
        return {}

    def _recall(self, bests: Mapping[str, Best]) -> None: ...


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


class AtStep(Callback):
    """Sets the learning rate, or stops the fit, after an exact number of steps.

    Args:
        step: How many steps of the optimizer this fit takes before it acts. A step is one batch.
        learning_rate: The new rate. With a schedule, it becomes the schedule's initial rate.
        stop: Whether to stop there. A later `fit` goes on from the same step.

    Example:
        >>> model = nk.Sequential([nk.Dense(1)])
        >>> history = model.fit([[1.0]], [2.0], epochs=10, callbacks=[nk.AtStep(3, stop=True)], progress=False)
        >>> len(history["loss"])  # with one row, an epoch is one step
        3
    """

    @advising
    def __init__(self, step: int, *, learning_rate: float | None = None, stop: bool = False) -> None:
        self.step = Option("step", "integer", minimum=0).check(step, "AtStep")
        self.learning_rate = Option("learning_rate", "number", optional=True, minimum=0).check(learning_rate, "AtStep")
        self.stop = Option("stop", "flag").check(stop, "AtStep")

    def _before_call(self, steps: int) -> float:
        if steps == self.step:
            for each in members(self.model.optimizer).values() if self.learning_rate is not None else ():
                rate, new = each.learning_rate, self.learning_rate
                each.learning_rate = rate.replace(initial_learning_rate=new) if isinstance(rate, Schedule) else new
            self.model.stop_training |= self.stop
        return self.step - steps if steps < self.step else math.inf


class _Monitor(Callback):
    def __init__(self, monitor: str) -> None:
        self.monitor = Option("monitor", "text").check(monitor, type(self).__name__)
        metric = metric_of(monitor)
        self._sign = -1 if metric in METRICS and METRICS[metric].higher_is_better else 1

    def _badness(self, logs: Logs) -> float:
        """The watched score, turned so that lower is better."""
        if self.monitor not in logs:
            hint = " For a val_ score, give fit some validation data." * self.monitor.startswith("val_")
            raise OptionError(f"{type(self).__name__}: {unknown('score', self.monitor, logs)}{hint}")
        if not isinstance(logs[self.monitor], float):
            raise OptionError(f"{type(self).__name__} cannot watch {self.monitor}, which is not a single number.")
        return self._sign * logs[self.monitor]

    def _epochs_done(self) -> int:
        return len(self.model.history.get("loss", ()))

    def _last_logs(self) -> Logs:
        return {name: values[self._epochs_done() - 1] for name, values in self.model.history.items()}


class EarlyStopping(_Monitor):
    """Stops training when a score no longer improves, and goes back to the best weights.

    It knows whether the score should rise or fall. After Ctrl-C, or from a file that was saved during the fit, a later
    fit goes on with the same best score, weights and patience. It starts afresh once it has stopped a fit or gone back
    to earlier weights.

    Args:
        monitor: The score to watch, such as `"val_loss"` or `"val_accuracy"`.
        patience: How many epochs in a row may bring no gain before it stops. 0 acts as 1.
        min_delta: An improvement counts as a gain only if it is larger than this.
        restore_best_weights: Whether the model gets the best epoch's weights when the fit ends, also if all its epochs
            ran. That does not happen after Ctrl-C or an error.

    Example:
        >>> model, stopping = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")]), nk.EarlyStopping(patience=3)
        >>> other = [[1.0]], [-1.0]  # a validation row that disagrees with the training row
        >>> history = model.fit([[1.0]], [1.0], validation_data=other, epochs=50, callbacks=[stopping], progress=False)
        >>> len(history["loss"]), stopping.best_epoch
        (4, 0)
    """

    @advising
    def __init__(
        self, *, monitor: str = "val_loss", patience: int = 0, min_delta: float = 0, restore_best_weights: bool = True
    ) -> None:
        super().__init__(monitor)
        self.patience = Option("patience", "integer", minimum=0).check(patience, "EarlyStopping")
        self.min_delta = Option("min_delta", "number", minimum=0).check(min_delta, "EarlyStopping")
        self.restore_best_weights = bool(restore_best_weights)
        self._first, self._best, self._fired = 0, Best(None, 0), False

    @property
    def best_epoch(self) -> int:
        """The epoch with the best score, counted from 0 in the latest fit.

        It is negative if that epoch belongs to an earlier fit, which this one went on with.
        """
        return self._best.epoch - self._first

    def on_train_begin(self, logs: Logs) -> None:
        self._first = self._epochs_done()
        self._best, self._fired = Best(None, self._first), False

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self._has_run_out(epoch, logs):
            self._fired = self.model.stop_training = True

    def _has_run_out(self, epoch: int, logs: Logs) -> bool:
        best = math.inf if self._best.badness is None else self._best.badness
        if (badness := self._badness(logs)) < best - self.min_delta:
            weights = self.model.get_weights() if self.restore_best_weights else None
            self._best = Best(badness, self._first + epoch, weights)
            return False
        return epoch - self.best_epoch >= max(self.patience, 1)

    def on_train_end(self, logs: Logs) -> None:
        if self._best.weights is not None:
            self.model.set_weights(self._best.weights)

    @property
    def _key(self) -> str:
        return f"early stopping on {self.monitor}{', with weights' * bool(self.restore_best_weights)}"

    def _bests(self) -> dict[str, Best]:
        return {} if self._fired else {self._key: self._best}

    def _recall(self, bests: Mapping[str, Best]) -> None:
        self._best = bests.get(self._key, self._best)
        # The model may have been saved between its last epoch's end and this callback's look at it.
        if self.best_epoch < 0 and self._has_run_out(-1, self._last_logs()):
            self.on_train_begin({})


class StopAt(_Monitor):
    """Stops training once a score is good enough.

    Args:
        monitor: The score to watch, such as `"val_accuracy"`. It knows whether the score should rise or fall.
        target: The fit ends after the first epoch whose score is at least this good.

    Example:
        >>> model, enough = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")]), nk.StopAt("loss", 1.0)
        >>> model.fit([[1.0]], [4.0], optimizer=nk.SGD(0.125), epochs=50, callbacks=[enough], progress=False)["loss"]
        [16.0, 4.0, 1.0]
    """

    @advising
    def __init__(self, monitor: str, target: float) -> None:
        super().__init__(monitor)
        self.target = Option("target", "number").check(target, "StopAt")

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self._badness(logs) <= self._sign * self.target:
            self.model.stop_training = True


class ModelCheckpoint(_Monitor):
    """Saves the model after each epoch, so that a long run survives a crash.

    A fit that goes on from a checkpoint remembers the best score so far.

    Args:
        filepath: Where to save. It may hold `{epoch}`, counted from 1 in this fit, or a score such as `{val_loss:.2f}`.
            Without those, each save replaces the last.
        monitor: The score that `save_best_only` goes by. It knows whether the score should rise or fall.
        save_best_only: Whether to save only when that score is the best so far.

    Example:
        >>> model, saving = nk.Sequential([nk.Dense(1)]), nk.ModelCheckpoint("epoch-{epoch}.nk.h5")
        >>> history = model.fit([[1.0]], [2.0], epochs=3, callbacks=[saving], progress=False)
        >>> len(nk.load("epoch-2.nk.h5").history["loss"])
        2
    """

    @advising
    def __init__(
        self, filepath: str | os.PathLike[str], *, monitor: str = "val_loss", save_best_only: bool = False
    ) -> None:
        super().__init__(monitor)
        self.filepath, self.save_best_only, self._best = os.fsdecode(filepath), bool(save_best_only), math.inf

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.save_best_only:
            if not (badness := self._badness(logs)) < self._best:
                return
            self._best = badness
        try:
            path = self.filepath.format(epoch=epoch + 1, **logs)
        except (LookupError, ValueError):
            raise OptionError(f"The braces in {self.filepath!r} may hold only epoch, {', '.join(logs)}.") from None
        self.model.save(path)

    @property
    def _key(self) -> str:
        return f"checkpoint {zlib.crc32(os.fsencode(self.filepath))} on {self.monitor}"  # a path is private

    def _bests(self) -> dict[str, Best]:
        return {self._key: Best(self._best, 0)} if math.isfinite(self._best) else {}

    def _recall(self, bests: Mapping[str, Best]) -> None:
        if self._key in bests and (badness := bests[self._key].badness) is not None:
            self._best = min(self._best, badness)
