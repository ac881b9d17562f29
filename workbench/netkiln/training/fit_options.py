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

    epochs: int = option(1, "How many passes over the training rows this call makes", minimum=0)
    batch_size: int | None = option(
        None,
        "How many rows each update of the weights learns from. A short last batch runs as it is. If it is left out, it "
        "stays as it was, and is 32 at first",
        minimum=1,
    )
    loss: GivenLoss = _with_the_data(
        'What training makes smaller: a name such as `"mae"`, or a registered function. If it is left out, it stays as '
        'it was. At first it is `"cross_entropy"` after a softmax, or after several linear outputs for class labels; '
        '`"binary_cross_entropy"` after a sigmoid with whole numbers as targets, or after one linear output for a '
        'dataset of classes; and otherwise `"mse"`'
    )
    optimizer: Optimizer | str | Mapping[str, Any] | None = _with_the_data(
        'How the weights follow the gradient: an optimizer such as `nk.Adam(0.01)`, a name such as `"sgd"`, or a dict '
        'of them by the names of layers, with `"*"` for the rest. If it is left out, it stays as it was, and is '
        "`nk.Adam()` at first"
    )
    metrics: GivenMetrics = _with_the_data(
        'The scores to record beside the loss, as a list such as `["accuracy", "f1"]`. If they are left out, they stay '
        "as they were. At first they are accuracy for classes, and RMSE for a dataset of numbers"
    )
    validation_split: float = option(
        0.0,
        "For arrays, the share of the rows that is held out and scored after each epoch. The model's seed draws them, "
        "so they are the same in every call; with `shuffle=False` they are the last rows",
        minimum=0,
        below=1,
    )
    validation_data: tuple[Any, ...] | None = _with_the_data(
        "For arrays, other rows to score after each epoch, as `(x, y)` or `(x, y, sample_weight)`. With neither this "
        "nor `validation_split`, arrays get no validation scores"
    )
    sample_weight: Any = _with_the_data(
        "An array with a factor for the loss of each row, or of each step of each sequence. The weighted sum is "
        "divided by their number. If it is left out, all count alike"
    )
    class_weight: Mapping[Any, Any] | str | None = _with_the_data(
        'A dict from each label to a factor for the loss of its rows, or `"balanced"` to make a rare class count as '
        "much as a common one. Validation is not weighted by it. If it is left out, all rows count alike"
    )
    shuffle: bool = option(True, "Whether each epoch takes the rows in a new order")
    method: Literal["bptt", "rtrl", "trace"] = option(
        "bptt",
        "How a recurrent network finds its gradient. BPTT goes back through the steps. RTRL carries the exact gradient "
        "forwards, and traces carry a cheap approximation of it",
    )
    truncate: int | None = option(
        None,
        "With BPTT, update after so many time steps, and look no further back. If it is left out, BPTT goes through "
        "whole sequences",
        minimum=1,
        maximum=100_000,
    )
    update_every: int | None = option(
        None,
        "With RTRL or traces, how many time steps pass between two updates. It is 1 unless you set it",
        minimum=1,
        maximum=128,  # those steps are unrolled
    )
    loss_weights: GivenWeights = _with_the_data(
        "With several outputs, a dict or a list with a factor for the loss of each. If it is left out, they stay as "
        "they were, and are 1 at first"
    )
    step: TrainingStep | Mapping[str, Any] | None = _with_the_data(
        "An `nk.TrainingStep` such as `nk.GANStep()`, which computes the losses itself. The model keeps it until a fit "
        "is given a `loss`"
    )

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
