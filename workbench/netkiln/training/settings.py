"""The training settings that a model remembers from one `fit` to the next, and saves."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from netkiln.errors import OptionError
from netkiln.options import Option
from netkiln.registry import OWN, saved_name
from netkiln.training.fit_options import FIT
from netkiln.training.losses import LOSSES
from netkiln.training.metrics import METRICS
from netkiln.training.optimizers import AnyOptimizer, checked_optimizer
from netkiln.training.own_steps import TrainingStep, checked_step

BATCH_SIZE = FIT["batch_size"]
PART = Option("part", "choice", optional=True, choices=("train", "validation", "test"))
LOSS_WEIGHT = Option("loss_weights", "number", minimum=0)


def waited(wait: Callable[[float], bool], timeout: Any) -> bool:
    """Whether `wait` succeeded within `timeout`. It waits a little at a time: on Windows, Ctrl-C ends no wait."""
    if timeout is None or timeout >= threading.TIMEOUT_MAX:
        end = math.inf
    else:
        end = time.monotonic() + Option("timeout", "number").check(timeout + 0, "wait")
    while not wait(min(max(end - time.monotonic(), 0), 0.1)):
        if time.monotonic() >= end:
            return False
    return True


@dataclass(frozen=True)
class Settings:
    """None is a setting that has not been given yet. With several outputs, the loss and the metrics are dicts."""

    loss: Any = None
    optimizer: AnyOptimizer | None = None
    batch_size: int | None = None
    metrics: Any = None
    loss_weights: Any = None
    step: TrainingStep | None = None

    def asking(self, *, loss: Any = None, metrics: Any = None, loss_weights: Any = None, step: Any = None) -> Self:
        """With what one call gives, still unchecked. What it leaves out stays, also within a dict by outputs."""
        given = {"loss": loss, "metrics": metrics, "loss_weights": loss_weights}
        given = {name: each for name, each in given.items() if each is not None}
        if step is not None or (self.step and loss is None):
            own = self.step if step is None else checked_step(step)
            for name in (name for name, each in given.items() if not isinstance(each, list | tuple) or each):
                raise OptionError(f"The step {type(own).__name__} computes the losses, so leave the option {name} out.")
            return replace(self, loss=None, metrics=None, loss_weights=None, step=own)
        for name, each in given.items():
            if isinstance(each, Mapping) and isinstance(old := getattr(self, name), Mapping):
                given[name] = {**old, **each}
        return replace(self, **given, step=None)

    def to_config(self) -> dict[str, Any]:
        optimizer, step = (each and each.to_config() for each in (self.optimizer, self.step))
        config = {**vars(self), "loss": _for_each(saved_name, self.loss), "optimizer": optimizer, "step": step}
        config["metrics"] = _for_each(_saved_metrics, self.metrics)
        return {name: each for name, each in config.items() if each or name not in ("loss_weights", "step")}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        optimizer, step = config["optimizer"], config.get("step")
        return cls(
            _for_each(LOSSES.spelling, config["loss"]),
            None if optimizer is None else checked_optimizer(optimizer),
            BATCH_SIZE.check(config["batch_size"], "The training"),
            _for_each(_known_metrics, config["metrics"]),
            _for_each(lambda weight: LOSS_WEIGHT.check(weight, "The training"), config.get("loss_weights")),
            None if step is None else checked_step(step),
        )


def _saved_metrics(names: Any) -> tuple[str, ...]:
    return tuple(saved_name(name) if METRICS.is_own(name) else name for name in names)


def _known_metrics(names: Any) -> tuple[str, ...]:
    """One of the user's own that is not registered is left out, since a model predicts and trains without it."""
    return tuple(METRICS.spelling(name) for name in names if name in METRICS or not str(name).startswith(OWN))


def _for_each(change: Callable[[Any], Any], setting: Any) -> Any:
    if isinstance(setting, Mapping):
        return {str(name): None if each is None else change(each) for name, each in setting.items()}
    return None if setting is None else change(setting)
