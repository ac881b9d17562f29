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
    decay_steps: int = option(
        help="The number of steps, or batches, that the decay is measured in", minimum=1, suggested=1000
    )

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
    """A learning rate that is multiplied by the same factor in every so many steps.

    Give it to an optimizer in place of the rate. It counts steps, which are batches and not epochs, from 0 at its first
    use.

    Equation:
        rate = initial_learning_rate × decay_rate ^ (step / decay_steps)

    Example:
        >>> optimizer = nk.SGD(nk.ExponentialDecay(1.0, decay_steps=1, decay_rate=0.5))
        >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")])
        >>> history = model.fit([[1.0]], [100.0], loss="mae", optimizer=optimizer, epochs=3, progress=False)
        >>> print(model.get_weights()[0].round(2))  # steps of 1, 1/2 and 1/4
        [[1.75]]
    """

    decay_rate: float = option(help="What the rate is multiplied by in each decay_steps steps", above=0, suggested=0.5)
    _: KW_ONLY
    staircase: bool = _staircase_option()

    def factor(self, step: Tensor) -> Tensor:
        return ops.exp(_periods(step, self.decay_steps, self.staircase) * math.log(self.decay_rate))


class InverseTimeDecay(Schedule):
    """A learning rate that falls quickly at first, and then ever more slowly.

    Give it to an optimizer in place of the rate. It counts steps, which are batches and not epochs, from 0 at its first
    use.

    Equation:
        rate = initial_learning_rate / (1 + decay_rate × step / decay_steps)

    Example:
        >>> optimizer = nk.SGD(nk.InverseTimeDecay(1.0, decay_steps=1, decay_rate=1.0))
        >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")])
        >>> history = model.fit([[1.0]], [100.0], loss="mae", optimizer=optimizer, epochs=3, progress=False)
        >>> print(model.get_weights()[0].round(2))  # steps of 1, 1/2 and 1/3
        [[1.83]]
    """

    decay_rate: float = option(help="How fast the rate falls", minimum=0, suggested=1.0)
    _: KW_ONLY
    staircase: bool = _staircase_option()

    def factor(self, step: Tensor) -> Tensor:
        return 1 / (1 + self.decay_rate * _periods(step, self.decay_steps, self.staircase))


class CosineDecay(Schedule):
    """A learning rate that falls along half a cosine, after an optional warm-up.

    Give it to an optimizer in place of the rate. It counts steps, which are batches and not epochs, from 0 at its first
    use. During the warm-up, the rate rises in a straight line from 0 to the initial rate.

    Equation:
        done = min((step − warmup_steps) / decay_steps, 1)
        rate = initial_learning_rate × (alpha + (1 − alpha) × (1 + cos(π × done)) / 2)

    Example:
        >>> optimizer = nk.SGD(nk.CosineDecay(1.0, decay_steps=2))
        >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")])
        >>> history = model.fit([[1.0]], [100.0], loss="mae", optimizer=optimizer, epochs=5, progress=False)
        >>> print(model.get_weights()[0].round(2))  # steps of 1 and 1/2, and then of 0
        [[1.5]]
    """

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
    about = (
        "How far each update moves the weights. Too low is slow, and too high makes the loss jump. In code it may also "
        "be a schedule, such as nk.CosineDecay"
    )
    return option(default, about, kind="number", minimum=0, convert=_rate_or_schedule)
