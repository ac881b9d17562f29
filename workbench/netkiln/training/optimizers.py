"""Optimizers, with Keras 3's options and maths. An optimizer is only settings: the model keeps its state."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, TypeAlias

from netkiln.errors import OptionError
from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import total
from netkiln.options import Declared, Registry, instance, option
from netkiln.training.schedules import Schedule, rate_option

OPTIMIZERS: Registry[type["Optimizer"]] = Registry("optimizer")
Slots = dict[str, Tensor]
OTHERS = "*"  # in place of a name, for the layers that have no optimizer of their own
_SHRINKING = "Each step shrinks the weights by the share that is this times the learning rate"


def _decay_option(default: float, of: str) -> Any:
    return option(default, f"How much of the running mean of {of} each step keeps", minimum=0, below=1, advanced=True)


def _epsilon_option() -> Any:
    return option(1e-7, "Keeps a divisor away from zero", above=0, advanced=True)


class Optimizer(Declared):
    """The base of every optimizer, and of one of your own.

    An optimizer holds only settings, and the model keeps its state. A later `fit` with an optimizer of the same kind
    goes on with that state, and one of another kind starts afresh.

    Gradients are clipped first: by `clipnorm`, then `global_clipnorm`, then `clipvalue`. With `use_ema`, validation
    scores, predictions, plots and files all use the running mean of the weights. Only the training loss comes from the
    weights that learn.

    For your own, declare its options as fields, write `change` and perhaps `slots`, and put `@nk.register` above the
    class. Clipping, weight decay, schedules and saving then work with it.

    Example:
        >>> @nk.register
        ... class Sign(nk.Optimizer):
        ...     def change(self, gradient, slots, rate, step):
        ...         return rate * nk.ops.sign(gradient)
        >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")])
        >>> history = model.fit([[1.0]], [100.0], optimizer=Sign(0.5), epochs=3, progress=False)
        >>> print(model.get_weights()[0])
        [[1.5]]
    """

    learning_rate: Any = rate_option(0.001)
    _: KW_ONLY
    weight_decay: float | None = option(None, _SHRINKING, minimum=0, advanced=True)
    clipnorm: float | None = option(
        None, "Scale each weight array's gradient down to this norm if it is larger", above=0, advanced=True
    )
    global_clipnorm: float | None = option(
        None, "Scale all gradients down together if their joint norm is larger than this", above=0, advanced=True
    )
    clipvalue: float | None = option(
        None, "Cut each element of a gradient off at plus or minus this", above=0, advanced=True
    )
    use_ema: bool = option(
        False,
        "Score, predict and save with a running mean of the weights, which often predicts better",
        advanced=True,
        added=True,
    )
    ema_momentum: float = option(
        0.99,
        "How much of that mean each step keeps. 0.99 averages over about 100 steps",
        minimum=0,
        below=1,
        advanced=True,
        added=True,
    )

    def slots(self) -> dict[str, float]:
        """Names the arrays that the optimizer keeps for each weight, such as a running mean.

        Returns:
            A dict from each name to the number that the array is filled with at first. By default it is empty.

        Example:
            >>> nk.Adam().slots()
            {'momentum': 0, 'velocity': 0}
        """
        return {}

    def change(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        """Computes the update of one weight, with `nk.ops` and the operators of tensors.

        Args:
            gradient: The gradient of the loss by that weight, after any clipping.
            slots: The weight's arrays that `slots` names. Assign new values to the entries to keep them for the next
                step.
            rate: The learning rate at this step.
            step: The step's number, from 1.

        Returns:
            What to subtract from the weight.

        Example:
            >>> nk.SGD().change(nk.tensor([2.0, -4.0]), {}, nk.tensor(0.5), nk.tensor(1.0)).numpy().tolist()
            [1.0, -2.0]
        """
        raise NotImplementedError


class ByLayer(Mapping[str, Optimizer]):
    """Several optimizers, by the names of the layers or inner models that they update."""

    __slots__ = ("_members",)

    def __init__(self, named: Mapping[str, Optimizer]) -> None:
        self._members = dict(named)

    def __getitem__(self, name: str) -> Optimizer:
        return self._members[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        return repr(self._members)

    @property
    def learning_rate(self) -> Any:
        raise AttributeError(f"Each optimizer has its own rate, such as optimizer[{next(iter(self))!r}].learning_rate.")

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        for each in self.values():
            each.learning_rate = rate

    def to_config(self) -> dict[str, Any]:
        return {name: each.to_config() for name, each in self.items()}


AnyOptimizer: TypeAlias = Optimizer | ByLayer


def members(optimizer: AnyOptimizer) -> Mapping[str, Optimizer]:
    return optimizer if isinstance(optimizer, ByLayer) else {OTHERS: optimizer}


def checked_optimizer(given: Any) -> AnyOptimizer:
    """From an optimizer, its name or its configuration; or from a dict of those."""
    if not isinstance(given, Mapping) or not given or isinstance(given.get("type"), str):
        return instance(given, OPTIMIZERS)
    try:
        return ByLayer({str(name): instance(each, OPTIMIZERS) for name, each in given.items()})
    except OptionError as error:
        raise OptionError(f"As a dict, optimizer has an optimizer for the name of each layer. {error}") from None


def without_rate(optimizer: AnyOptimizer) -> AnyOptimizer:
    """What a program is traced for. The rate itself is read when it runs."""

    def fixed(each: Optimizer) -> Optimizer:
        rate = each.learning_rate
        return each.replace(learning_rate=rate.replace(initial_learning_rate=0) if isinstance(rate, Schedule) else 0)

    if isinstance(optimizer, ByLayer):
        return ByLayer({name: fixed(each) for name, each in optimizer.items()})
    return fixed(optimizer)


def identity(optimizer: AnyOptimizer) -> Any:
    """For the key of a program. It holds the classes themselves, which a user may redefine."""
    return *map(type, members(optimizer).values()), repr(optimizer)


def clipped(optimizer: Optimizer, gradients: Sequence[Tensor]) -> list[Tensor]:
    def shrink(parts: Sequence[Tensor], most: float) -> list[Tensor]:
        norm = ops.sqrt(total(ops.square(each).sum() for each in parts))
        # A norm that overflows would scale the gradient to 0 and hide the divergence; ∞ − ∞ makes it show.
        factor = most / ops.maximum(norm, most) + (norm - norm)
        return [each * factor for each in parts]

    result = list(gradients)
    if optimizer.clipnorm:
        result = [shrink([each], optimizer.clipnorm)[0] for each in result]
    if optimizer.global_clipnorm:
        result = shrink(result, optimizer.global_clipnorm)
    if most := optimizer.clipvalue:
        result = [ops.clip(each, -most, most) for each in result]
    return result


def _blend(mean: Tensor, value: Tensor, decay: float) -> Tensor:
    return mean + (value - mean) * (1 - decay)


def _unbiased(decay: float, step: Tensor) -> Any:
    """1 − decay ^ step, without the cancellation."""
    return -ops.expm1(step * math.log(decay)) if decay else ops.ones_like(step)


@OPTIMIZERS.add
class Adam(Optimizer):
    """Steps by the mean gradient over its root mean square. A good first choice.

    Each weight gets a step of its own size, so one learning rate suits many networks.

    Equation:
        m = beta_1 × m + (1 − beta_1) × gradient
        v = beta_2 × v + (1 − beta_2) × gradient²
        weight −= learning_rate × √(1 − beta_2^t) / (1 − beta_1^t) × m / (√v + epsilon), at step t from 1

    Example:
        >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")])
        >>> history = model.fit([[1.0]], [100.0], optimizer=nk.Adam(0.1), progress=False)
        >>> print(model.get_weights()[0].round(3))  # the first step is as long as the rate, however steep the loss
        [[0.1]]
    """

    _: KW_ONLY
    beta_1: float = _decay_option(0.9, "the gradient")
    beta_2: float = _decay_option(0.999, "its square")
    epsilon: float = _epsilon_option()
    amsgrad: bool = option(False, "Divide by the largest mean square so far", advanced=True)

    def slots(self) -> dict[str, float]:
        return {"momentum": 0, "velocity": 0} | ({"peak_velocity": 0} if self.amsgrad else {})

    def change(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        size = rate * ops.sqrt(_unbiased(self.beta_2, step)) / _unbiased(self.beta_1, step)
        slots["momentum"] = _blend(slots["momentum"], gradient, self.beta_1)
        square = slots["velocity"] = _blend(slots["velocity"], gradient * gradient, self.beta_2)
        if self.amsgrad:
            square = slots["peak_velocity"] = ops.maximum(slots["peak_velocity"], square)
        return slots["momentum"] * size / (ops.sqrt(square) + self.epsilon)


@OPTIMIZERS.add
class AdamW(Adam):
    """Adam with weight decay, which keeps the weights small and so works against overfitting.

    Equation:
        weight −= learning_rate × weight_decay × weight, and then Adam's step

    Example:
        >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="ones")])
        >>> history = model.fit([[1.0]], [1.0], optimizer=nk.AdamW(0.1, weight_decay=0.5), progress=False)
        >>> print(model.get_weights()[0].round(3))  # the gradient was 0, but the weight has shrunk
        [[0.95]]
    """

    _: KW_ONLY
    weight_decay: float | None = option(0.004, _SHRINKING, minimum=0)


@OPTIMIZERS.add
class SGD(Optimizer):
    """Plain gradient descent, with momentum if asked.

    Equation:
        m = momentum × m + learning_rate × gradient
        weight −= m
        With nesterov: weight −= momentum × m + learning_rate × gradient

    Example:
        >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")])
        >>> history = model.fit([[1.0]], [3.0], optimizer=nk.SGD(0.1), progress=False)
        >>> print(model.get_weights()[0].round(3))  # the gradient of (w − 3)² was −6
        [[0.6]]
    """

    learning_rate: Any = rate_option(0.01)
    _: KW_ONLY
    momentum: float = option(0.0, "How much of the last step each step repeats", minimum=0, maximum=1)
    nesterov: bool = option(False, "Look ahead along the momentum", advanced=True)

    def slots(self) -> dict[str, float]:
        return {"momentum": 0} if self.momentum else {}

    def change(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        if not self.momentum:
            return gradient * rate
        slots["momentum"] = slots["momentum"] * self.momentum + gradient * rate
        return slots["momentum"] * self.momentum + gradient * rate if self.nesterov else slots["momentum"]


@OPTIMIZERS.add
class RMSprop(Optimizer):
    """Divides the gradient by its recent root mean square.

    Equation:
        v = rho × v + (1 − rho) × gradient²
        m = momentum × m + learning_rate × gradient / √(v + epsilon)
        weight −= m
        With centered, the square of the gradient's running mean is taken from v under the root.

    Example:
        >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")])
        >>> history = model.fit([[1.0]], [100.0], optimizer=nk.RMSprop(0.1, rho=0.75), progress=False)
        >>> print(model.get_weights()[0].round(3))  # the first step is 0.1 / √(1 − 0.75)
        [[0.2]]
    """

    _: KW_ONLY
    rho: float = _decay_option(0.9, "the squared gradient")
    momentum: float = option(0.0, "How much of the last step each step repeats", minimum=0, maximum=1)
    epsilon: float = _epsilon_option()
    centered: bool = option(False, "Divide by the standard deviation instead", advanced=True)

    def slots(self) -> dict[str, float]:
        return dict.fromkeys(["velocity"] + ["mean"] * self.centered + ["momentum"] * bool(self.momentum), 0)

    def change(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        square = slots["velocity"] = _blend(slots["velocity"], gradient * gradient, self.rho)
        if self.centered:
            slots["mean"] = _blend(slots["mean"], gradient, self.rho)
            square = ops.relu(square - ops.square(slots["mean"]))  # rounding can take it below 0
        change = gradient * rate / ops.sqrt(square + self.epsilon)
        if self.momentum:
            change = slots["momentum"] = slots["momentum"] * self.momentum + change
        return change


@OPTIMIZERS.add
class Adagrad(Optimizer):
    """Divides the gradient by the root of all its squares so far.

    A weight's rate falls only as it gets gradients, which suits the embeddings of rare words.

    Equation:
        v = v + gradient², from initial_accumulator_value
        weight −= learning_rate × gradient / √(v + epsilon)

    Example:
        >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")])
        >>> history = model.fit([[1.0]], [1000.0], optimizer=nk.Adagrad(1.0), epochs=2, progress=False)
        >>> print(model.get_weights()[0].round(1))  # steps of about 1 and 1 / √2
        [[1.7]]
    """

    _: KW_ONLY
    initial_accumulator_value: float = option(0.1, "Where the sum of squares starts", minimum=0, advanced=True)
    epsilon: float = _epsilon_option()

    def slots(self) -> dict[str, float]:
        return {"accumulator": self.initial_accumulator_value}

    def change(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        slots["accumulator"] = slots["accumulator"] + gradient * gradient
        return gradient * rate / ops.sqrt(slots["accumulator"] + self.epsilon)


@OPTIMIZERS.add
class Adadelta(Optimizer):
    """Scales the gradient by the size of recent steps over that of recent gradients.

    The original method has a learning rate of 1. The default here is Keras's, which learns far more slowly.

    Equation:
        v = rho × v + (1 − rho) × gradient²
        d = gradient × √((u + epsilon) / (v + epsilon))
        u = rho × u + (1 − rho) × d²
        weight −= learning_rate × d

    Example:
        >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="zeros")])
        >>> history = model.fit([[1.0]], [100.0], optimizer=nk.Adadelta(1.0), progress=False)
        >>> print(model.get_weights()[0].round(4))  # it starts with a tiny step, of √(epsilon / (1 − rho))
        [[0.0014]]
    """

    _: KW_ONLY
    rho: float = _decay_option(0.95, "each square")
    epsilon: float = _epsilon_option()

    def slots(self) -> dict[str, float]:
        return {"gradient_square": 0, "step_square": 0}

    def change(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        slots["gradient_square"] = _blend(slots["gradient_square"], gradient * gradient, self.rho)
        change = gradient * ops.sqrt((slots["step_square"] + self.epsilon) / (slots["gradient_square"] + self.epsilon))
        slots["step_square"] = _blend(slots["step_square"], change * change, self.rho)
        return change * rate
