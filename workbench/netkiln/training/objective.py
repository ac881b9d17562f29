"""What training aims at: chooses the loss, and checks that the network's outputs, the loss and the targets agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.data.dataset import Preprocessing
from netkiln.errors import DataError, OptionError, ShapeError
from netkiln.graph import Tensor, ops
from netkiln.graph.sizes import evaluate
from netkiln.inference.predictions import as_probabilities
from netkiln.layers.activations import reach
from netkiln.network.network import Network, Sizes
from netkiln.network.ports import Port, open_shape
from netkiln.options import Option
from netkiln.registry import Exact
from netkiln.running.arrays import finite
from netkiln.training.hit_rates import scope_of
from netkiln.training.losses import LOSSES
from netkiln.training.metrics import METRICS, row_means

_LOSS = Option("loss", "choice", choices=LOSSES)
_NEEDS = {"cross_entropy": "softmax", "binary_cross_entropy": "sigmoid"}


@dataclass(frozen=True)
class Objective:
    """It is also the key of a compiled program, so it holds the loss function itself, which a user may redefine."""

    loss: str
    function: Callable[[Tensor, Tensor], Tensor]
    classes: int  # 0 if the targets are numbers
    exclusive: bool  # a row is of one class among the outputs; otherwise each output is a yes or no of its own
    threshold: float  # above which such an output says yes
    metrics: tuple[str, ...]
    scale: tuple[float, ...]  # from the network's numbers to original units, if they differ
    output: int = 0  # its position among the model's
    weight: float = 1.0  # of its loss in the whole
    # No program depends on these two.
    positive: int = field(default=1, compare=False)  # the one of two classes that precision, recall and F1 are of
    scope: str = field(default="", compare=False)  # that in words
    activation: str = field(default="linear", repr=False)  # of the output
    offset: tuple[float, ...] = field(default=(), repr=False)  # that is added after the scale
    horizon: int = field(default=1, repr=False)  # how many steps of each target a row has

    def compared(self, targets: Tensor, outputs: Tensor, of_classes: bool) -> tuple[Tensor, Tensor]:
        """The actual and the predicted values, as a metric takes them."""
        if not of_classes:
            return (
                (targets * np.array(self.scale), outputs * np.array(self.scale)) if self.scale else (targets, outputs)
            )
        if self.exclusive:
            return ops.argmax(targets, -1), ops.argmax(outputs if outputs.logits is None else outputs.logits, -1)
        return (targets > 0.5).astype("int32"), (outputs > self.threshold).astype("int32")

    def beside_outputs(self, targets: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The actual classes and the outputs as they are; or both numbers in their original units."""
        if self.classes:
            return self.compared(targets, outputs, True)[0], outputs
        actual, predicted = self.compared(targets, outputs, False)
        return (
            (actual + np.array(self.offset), predicted + np.array(self.offset)) if self.offset else (actual, predicted)
        )

    def answers(self, actual: NDArray[Any], outputs: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """From those, with a row for each step, pixel or yes-or-no: classes and probabilities, or numbers twice."""
        width = self.classes if self.exclusive else 1 if self.classes or outputs.ndim < 2 else outputs.shape[-1]
        if not self.classes:
            return actual.reshape(-1, width), outputs.reshape(-1, width)
        return actual.ravel(), as_probabilities(outputs.reshape(-1, width), self.activation, self.loss)


def choose_objective(
    output: Port, y: Any, loss: Any, metrics: Sequence[str] | None, preprocessing: Preprocessing | None
) -> Objective:
    if preprocessing:
        check_outputs(output, preprocessing)
    task = preprocessing.task if preprocessing else None
    loss = Exact(_default_loss(output, y, task)) if loss is None else _LOSS.normal_form(loss)
    # A pixel is a number, also when a cross-entropy measures its error.
    of_pixels = bool(preprocessing and preprocessing._predicts_pixels and loss == "binary_cross_entropy")
    if of_pixels and output.activation != "sigmoid":
        raise OptionError(f'On pixels, the loss {loss} needs a last layer with activation="sigmoid". Or use mse.')
    if not of_pixels:
        _check_loss(output, loss, task)
    outputs = output.shape[-1] if output.shape else 1
    classifies = task == "classes" if task else loss in _NEEDS or output.activation == "softmax"
    yes_or_no = outputs == 1 or (task is None and loss == "binary_cross_entropy" and not _are_labels(output, y))
    if metrics is None:
        metrics = ["accuracy"] if classifies else ["rmse"] if task else []
        if preprocessing and preprocessing.predicts_masks:  # most pixels are background, which flatters accuracy
            metrics.append("f1")
    names = tuple(dict.fromkeys(map(METRICS.spelling, metrics if isinstance(metrics, list | tuple) else [metrics])))
    if not classifies and (wrong := [name for name in names if METRICS[name].of_classes]):
        if task or output.activation != "sigmoid":
            raise OptionError(f"The metric {wrong[0]} needs classes, but with the loss {loss} the targets are numbers.")
        classifies = yes_or_no = True
    scale = offset = tuple[float, ...]()
    if preprocessing and task == "numbers":
        ends = preprocessing.decode_numbers(np.array([[0.0], [1.0]]).repeat(preprocessing.outputs, axis=1))
        scale, offset = tuple((ends[1] - ends[0]).tolist()), tuple(ends[0].tolist())
    classes = 0 if not classifies else 2 if yes_or_no else int(outputs)
    threshold = 0.0 if (loss, output.activation) == ("binary_cross_entropy", "linear") else 0.5
    exclusive, positive = classifies and not yes_or_no, preprocessing.scored if preprocessing else 1
    scope = scope_of(preprocessing, outputs, exclusive)
    return Objective(
        loss,
        LOSSES[loss],
        classes,
        exclusive,
        threshold,
        names,
        scale,
        0,
        1.0,
        positive,
        scope,
        output.activation,
        offset,
        getattr(preprocessing, "horizon", 0) or 1,
    )


def check_outputs(output: Port, preprocessing: Preprocessing) -> None:
    """Refuses a last layer that could not give what the data asks for."""
    count, shape = preprocessing.outputs, open_shape(output.shape)
    if preprocessing.predicts_masks:
        *size, _ = preprocessing.output_shape
        ending = f'nk.Conv2D({count}, 1, activation="softmax")'
        if shape != (*size, count) and (count, shape) != (2, (*size, 1)):
            raise ShapeError(
                f"The data has masks of {size[0]} × {size[1]} with {count} classes, but the last layer gives outputs "
                f"of shape {shape}. Keep the images' size, or restore it with nk.UpSampling, and end with {ending}."
            )
        fits, wanted = True, ""
    elif steps := preprocessing.output_shape[:-1]:
        ending = f'nk.Dense({count}, activation="softmax")'
        if shape[:-1] not in (steps, (None,)) or shape[-1] not in (count, *[1] * (count == 2)):
            raise ShapeError(
                f"The data has one of {count} classes at each of {steps[0]} steps, but the last layer gives outputs of "
                f"shape {shape}. Keep every step, as with return_sequences=True, and end with {ending}."
            )
        fits, wanted = True, ""
    elif preprocessing.task == "classes":
        fits = shape == (count,) or (count == 2 and shape == (1,))
        wanted, ending = f"{count} classes", f'nk.Dense({count}, activation="softmax")'
    else:
        fits = shape == (count,)
        wanted, ending = f"{count} number{'s' * (count > 1)} to predict", f"nk.Dense({count})"
    if not fits:
        flatten = "nk.Flatten() and " * (len(shape) > 1)
        gives = f"{shape[0]} output{'s' * (shape[0] != 1)}" if len(shape) == 1 else f"outputs of shape {shape}"
        is_the_image = preprocessing._predicts_pixels and shape == preprocessing.input_shape
        ending = "nk.Flatten()" if is_the_image else flatten + ending
        raise ShapeError(f"The data has {wanted}, but the last layer gives {gives}. End with {ending}.")
    low, high = reach(output.activation)
    can = high == np.inf and (low == -np.inf or (low >= 0 and preprocessing._from_zero))
    why = "reach every standardised target"
    if preprocessing._predicts_pixels:  # every other activation reaches from 0 to 1
        can, why = output.activation not in ("softmax", "log_softmax"), "give each pixel its own value from 0 to 1"
    elif preprocessing.task != "numbers":
        can, why = can or output.activation in _NEEDS.values(), "give probabilities"
    if not can:
        raise OptionError(f"The last layer's activation, {output.activation}, cannot {why}. End with {ending}.")


def suits(preprocessing: Preprocessing, network: Network) -> bool:
    given, wanted = preprocessing.input_shape, network.input_shape
    takes = len(given) == len(wanted) and all(None in x or x[0] == x[1] for x in zip(given, wanted, strict=True))
    last = network.output_shape[-1] if network.output_shape else 1
    gives = last == preprocessing.outputs or (last == 1 and len(preprocessing.classes) == 2)
    if preprocessing.predicts_masks:
        gives = gives and network.output_shape[:-1] == preprocessing.output_shape[:-1]
    return network.has_one_way and takes and gives


def _are_labels(output: Port, y: Any) -> bool:
    shape = output.shape
    given = len(y.shape) - 1
    return bool(shape) and shape[-1] != 1 and (given == len(shape) - 1 or (given == len(shape) and y.shape[-1] == 1))


def _default_loss(output: Port, y: Any, task: str | None) -> str:
    if output.activation == "softmax":
        return "cross_entropy"
    if output.activation == "sigmoid" and task != "numbers":
        classes = task or _are_labels(output, y) or (np.nan_to_num(np.asarray(y[:10_000], float)) % 1 == 0).all()
        return "binary_cross_entropy" if classes else "mse"
    if task == "classes":
        return "binary_cross_entropy" if output.shape[-1:] == (1,) else "cross_entropy"
    return "cross_entropy" if not task and y.dtype.kind in "biu" and _are_labels(output, y) else "mse"


def _check_loss(output: Port, loss: str, task: str | None) -> None:
    single = output.shape[-1:] in ((), (1,))
    if single and (loss == "cross_entropy" or output.activation == "softmax"):
        raise OptionError(
            "A softmax over one output is always 1, so nothing can be learned. For two classes use two units, "
            'or one with activation="sigmoid" and the loss binary_cross_entropy.'
        )
    if loss == "poisson" and reach(output.activation)[0] < 0:
        raise OptionError('The loss poisson needs outputs that are never negative. End with activation="exponential".')
    if loss in _NEEDS and task == "numbers":
        raise OptionError(f"The loss {loss} is for classes, but the data's target is numbers. Use mse, mae or huber.")
    if loss in _NEEDS and output.activation not in (_NEEDS[loss], "linear"):
        raise OptionError(
            f"The loss {loss} needs a last layer that is {_NEEDS[loss]} or linear, but it is {output.activation}."
        )


def check_traced(objective: Objective, output: Port, outputs: Tensor) -> None:
    """A cross-entropy would take probabilities for logits if it could not see where they came from."""
    from_logits = outputs.logits is not None or outputs.op == "sigmoid"
    if objective.loss in _NEEDS and output.activation != "linear" and not from_logits:
        raise OptionError(
            f"The loss {objective.loss} needs the {output.activation} to be the last step, but a layer after it "
            "changes its output. Move that layer before it."
        )


def paid(penalties: Sequence[Tensor], outputs: Tensor, weights: Tensor | None) -> list[Tensor]:
    """What each cell's penalties (rows, time) add to a row's loss. A step's counts as much as the next target does."""

    def of_next_target(later: Sequence[Tensor], weight: Tensor) -> tuple[Sequence[Tensor], Tensor]:
        weight = ops.where(weight > 0, weight, later[0])
        return (weight,), weight

    found = []
    for each in penalties:
        by_step = outputs.ndim > 2 and outputs.shape[:2] == each.shape
        if weights is not None and by_step and weights.ndim == 2:
            each = each * ops.scan(of_next_target, [ops.zeros_like(weights[:, 0])], weights, reverse=True)[1]
        elif weights is not None:
            each = each * row_means(weights)[:, None]
        found.append(each.mean(1) if by_step else each.sum(1))
    return found


class TargetForm:
    """Checks targets against the network's outputs, and gives them the form that the programs read."""

    def __init__(self, objective: Objective, output: Port, y: Any, sizes: Sizes) -> None:
        self.objective = objective
        self.labels = objective.exclusive and _are_labels(output, y)
        self.dtype = "int32" if self.labels else output.dtype
        full = tuple(evaluate(dim, sizes) for dim in output.shape)
        self.shape = full[:-1] if self.labels else full
        given = tuple(y.shape[1:])
        if given not in (self.shape, (*self.shape, 1)) and (*given, 1) != self.shape:
            advice = "Give the last layer one unit for each target."
            if _are_labels(output, y) and not self.labels:
                advice += ' If y holds class labels, use loss="cross_entropy".'
            raise ShapeError(
                f"The model gives outputs of shape {(len(y), *full)}, but y has the shape {tuple(y.shape)}. {advice}"
            )

    def checked(self, y: Any, rows: Any = None, weights: NDArray[Any] | None = None) -> NDArray[Any]:
        """`weights` are for each step. One that has none needs no target, so whatever stands there is replaced."""
        if weights is not None:
            y = np.asarray(y).reshape(len(y), *self.shape)
            harmless = 1 / self.objective.classes if self.objective.exclusive and not self.labels else 0
            y = np.where(weights.reshape(*weights.shape, *(1,) * (y.ndim - 2)) > 0, y, harmless)
        values = finite(y, "float64" if self.labels else self.dtype, "y", rows).reshape(len(y), *self.shape)

        def refuse(wrong: NDArray[Any], message: str) -> None:
            if wrong.any():
                place = tuple(np.argwhere(wrong)[0])
                row = place[0] if rows is None else rows[place[0]]
                raise DataError(message.format(row=row, value=values[place]))

        if self.labels:
            count = self.objective.classes
            refuse(values != np.rint(values), "Class labels are whole numbers, but y has {value:g} at row {row}.")
            refuse(
                (values < 0) | (values >= count),
                f"y has the label {{value:g}} at row {{row}}, which is out of range: the last layer has {count} units, "
                f"so labels run from 0 to {count - 1}. Number the classes from 0, or give it one unit for each.",
            )
            return values.astype("int32")
        if self.objective.loss in _NEEDS:
            refuse(
                (values < 0) | (values > 1),
                f"y has {{value:g}} at row {{row}}, which is out of range: "
                f"{self.objective.loss} needs targets from 0 to 1. Number two classes 0 and 1; for more, end with "
                "a softmax that has a unit for each.",
            )
        if self.objective.loss == "poisson":
            refuse(
                values < 0,
                "y has {value:g} at row {row}, but the loss poisson needs targets that are never negative. For a "
                "table, begin with nk.RobustScaling(from_zero=True), which does not centre them.",
            )
        if self.objective.loss == "cross_entropy":
            refuse(
                abs(values.sum(-1) - 1) > 1e-3,
                "Row {row} of y does not sum to 1, as a one-hot label does. For several labels a row, end with a "
                "sigmoid and use binary_cross_entropy.",
            )
        return values
