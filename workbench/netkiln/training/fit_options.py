"""The options of `fit`, declared once. Its signature, the checks, a sweep's settings and the screen's form follow."""
# ruff: noqa: RUF009 (each call makes a field)

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from netkiln.arguments import advising
from netkiln.keras_hints import no_option
from netkiln.options import documenting, option, options_of
from netkiln.training.optimizers import Optimizer
from netkiln.training.own_steps import TrainingStep

F = TypeVar("F", bound=Callable[..., Any])
# A name or a registered function; or one for each output.
GivenLoss = str | Callable[..., Any] | Mapping[str, Any] | Sequence[Any] | None
GivenMetrics = Sequence[str] | Mapping[str, Any] | None
GivenWeights = float | Mapping[str, float] | Sequence[float] | None


def _with_the_data(help: str) -> Any:
    """An option that only the model and its data can check."""
    return option(None, help, convert=lambda value: value)


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """As they were given."""

    epochs: int = option(1, "How many passes over the training rows to make", minimum=0)
    batch_size: int | None = option(None, "How many rows each update of the weights learns from", minimum=1)
    loss: GivenLoss = _with_the_data("What training makes smaller")
    optimizer: Optimizer | str | Mapping[str, Any] | None = _with_the_data("How the weights follow the gradient")
    metrics: GivenMetrics = _with_the_data("The scores to record beside the loss")
    validation_split: float = option(0.0, "The share of the rows that is only scored", minimum=0, below=1)
    validation_data: tuple[Any, ...] | None = _with_the_data("Other rows to score, as (x, y) or (x, y, sample_weight)")
    sample_weight: Any = _with_the_data("How much each row counts, or each step of each")
    class_weight: Mapping[Any, Any] | str | None = _with_the_data('How much each class counts, or "balanced"')
    shuffle: bool = option(True, "Take the rows in a new order in each epoch")
    method: Literal["bptt", "rtrl", "trace"] = option(
        "bptt", "BPTT goes back through the steps. RTRL carries the exact gradient forwards, and traces a cheap one"
    )
    truncate: int | None = option(
        None, "Update after so many steps, and look no further back", minimum=1, maximum=100_000
    )
    # The steps between two updates are unrolled.
    update_every: int | None = option(None, "How many steps pass between two updates", minimum=1, maximum=128)
    loss_weights: GivenWeights = _with_the_data("How much the loss of each output counts")
    step: TrainingStep | Mapping[str, Any] | None = _with_the_data("A step of your own, in place of a loss")

    @classmethod
    def of(cls, owner: str, given: Mapping[str, Any], others: Iterable[str]) -> "FitOptions":
        """`others` are the options that `owner` has beside these."""
        for name in given.keys() - FIT.keys():
            raise no_option(owner, name, [*FIT, *others])
        return cls(**given)

    def checked(self, name: str) -> Any:
        return FIT[name].check(getattr(self, name), "fit")


FIT = {each.name: each for each in options_of(FitOptions)}


def showing_fit_options(method: F) -> F:
    """For a method that takes them as `**options`: help and completion list them, before its own."""
    signature, hints = inspect.signature(method), inspect.get_annotations(FitOptions)
    own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    listed = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=each.default, annotation=hints[name])
        for name, each in FIT.items()
    ]
    first = method.__code__.co_argcount
    vars(method)["__signature__"] = signature.replace(parameters=[*own[:first], *listed, *own[first:]])
    return advising(documenting(FitOptions)(method), options_of=FitOptions)
