"""Learning rates that change with the step, with Keras 3's definitions. Steps count from the schedule's first use."""

import math
from dataclasses import KW_ONLY
from typing import Any

from netkiln.graph import Tensor, ops
from netkiln.options import Declared, Option, Registry, instance, option, snake_case

SCHEDULES: Registry[type["Schedule"]] = Registry("schedule")
_RATE = Option("learning_rate", "number", minimum=0)


class Schedule(Declared):
    initial_learning_rate: float = option(help="The rate before any decay", minimum=0, suggested=0.001)
    decay_steps: int = option(help="The steps that the decay is measured in", minimum=1, suggested=1000)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        SCHEDULES.add(cls, snake_case(cls.__name__))

    def factor(self, step: Tensor) -> Tensor:
        """The rate after `step` steps, as a share of the initial one."""
        raise NotImplementedError


def _staircase_option() -> Any:
    return option(False, "Fall at the end of each decay_steps, not smoothly")


def _periods(step: Tensor, length: int, whole: bool) -> Tensor:
    # The half step keeps a GPU's inexact division from landing just below a whole number.
    return ops.floor((step + 0.5) / length) if whole else step / length


class ExponentialDecay(Schedule):
    """decay_rate ^ (step / decay_steps)"""

    decay_rate: float = option(help="The factor for each decay_steps", above=0, suggested=0.5)
    _: KW_ONLY
    staircase: bool = _staircase_option()

    def factor(self, step: Tensor) -> Tensor:
        return ops.exp(_periods(step, self.decay_steps, self.staircase) * math.log(self.decay_rate))


class InverseTimeDecay(Schedule):
    """1 / (1 + decay_rate × step / decay_steps)"""

    decay_rate: float = option(help="How fast the rate falls", minimum=0, suggested=1.0)
    _: KW_ONLY
    staircase: bool = _staircase_option()

    def factor(self, step: Tensor) -> Tensor:
        return 1 / (1 + self.decay_rate * _periods(step, self.decay_steps, self.staircase))


class CosineDecay(Schedule):
    """Half a cosine from 1 down to alpha, after a straight rise from 0 over warmup_steps."""

    _: KW_ONLY
    alpha: float = option(0.0, "The last rate, as a share of the initial one", minimum=0)
    warmup_steps: int = option(0, "Steps of rising before the decay", minimum=0)

    def factor(self, step: Tensor) -> Tensor:
        done = ops.clip((step - self.warmup_steps) / self.decay_steps, 0, 1)
        decayed = self.alpha + (1 - self.alpha) * 0.5 * (1 + ops.cos(math.pi * done))
        return ops.where(step < self.warmup_steps, step / max(self.warmup_steps, 1), decayed)


def _rate_or_schedule(value: Any) -> Any:
    return instance(value, SCHEDULES) if isinstance(value, Declared | dict) else _RATE.normal_form(value)


def rate_option(default: float) -> Any:
    about = "How far each update moves the weights. Too low is slow, and too high makes the loss jump"
    return option(default, about, kind="number", minimum=0, convert=_rate_or_schedule)
