"""Turns what a user passes to `fit` or `evaluate` into rows of inputs, targets and weights."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netkiln.data.dataset import Dataset, Part, Preprocessing
from netkiln.data.encoded import doubt_if_encoded
from netkiln.errors import DataError, OptionError, ShapeError, unknown
from netkiln.network.first_values import generator
from netkiln.network.network import Network
from netkiln.network.ports import length_array
from netkiln.options import Option
from netkiln.running.arrays import finite, is_bare, row_shape, take_rows
from netkiln.running.inputs import Inputs, by_position, check_row_counts, is_list_of_one
from netkiln.running.padding import Padded, padded_like
from netkiln.training.hit_rates import commoner_class_doubts
from netkiln.training.objective import Objective
from netkiln.training.own_steps import StepInputs, TrainingStep, unequal_lengths

_CLASS_WEIGHT = Option("class_weight", "number", minimum=0)
_SAMPLED_ROWS = 32


class Recipient(NamedTuple):
    """Whom the examples are for."""

    network: Network | None  # None for a chain that will be built for them
    preprocessing: Preprocessing | None = None
    step: TrainingStep | None = None


@dataclass(frozen=True)
class Examples:
    """Targets and weights are by the positions of the outputs that have any."""

    inputs: Inputs
    targets: Mapping[int, Any] = field(default_factory=dict)
    weights: Mapping[int, NDArray[Any]] = field(default_factory=dict)  # for each row, or for each step of each
    rows: NDArray[Any] | None = None  # those of the arrays that count, if not all
    augment: Callable[[NDArray[Any], int], NDArray[Any]] | None = None
    own_step: StepInputs | None = None  # which takes x and y alike as its inputs
    has_masks: bool = False  # as its targets, which `augment` moves with their images

    def __len__(self) -> int:
        return len(self.inputs if self.rows is None else self.rows)

    @property
    def time(self) -> int:
        """The first axis of a row of the first input."""
        return row_shape(self.inputs.parts[0].values)[0]

    def taken(self, rows: NDArray[Any]) -> Self:
        """A copy of those rows of the arrays."""
        targets, weights = ({i: take_rows(x, rows) for i, x in each.items()} for each in (self.targets, self.weights))
        return type(self)(self.inputs.taken(rows), targets, weights, own_step=self.own_step)


def examples_from(x: Any, y: Any, weights: Any, recipient: Recipient) -> Examples:
    """From raw rows if there is preprocessing, and otherwise from plain arrays."""
    network, preprocessing, step = recipient
    if isinstance(x, Part | Dataset):
        # A part does not say how it was encoded, and the model's own preprocessing may differ.
        raise DataError(
            'Pass the whole data, as in model.fit(data) or model.evaluate(data, part="validation"), '
            "so that its preprocessing comes with it."
        )
    if preprocessing and (part := preprocessing.as_part(x, y)) is not None:
        return _of_part(part, weights, recipient)
    if preprocessing:
        doubt_if_encoded(preprocessing, x=x, y=y)
        raw = preprocessing.read(x)
        if y is None and is_bare(raw):
            raise DataError("The targets are missing: pass y, or a table that has the target's column.")
        if y is None and raw is not x and not hasattr(raw, "columns"):  # files of images or sounds
            raise DataError(
                "The targets are missing: pass y, with one for each file. To use a folder for each class, load it "
                "with nk.data first, or give it to the loader as test=."
            )
        x, y = preprocessing.encode_inputs(raw), preprocessing.encode_targets(x if y is None else y)
    if step and weights is not None:
        raise OptionError(f"The step {type(step).__name__} computes the losses. Give it the weights as a part of y.")
    own_step, inputs = StepInputs.of(step, x, y, network) if step else (None, Inputs.of(x, network))
    examples = Examples(inputs, own_step=own_step) if step or y is None else _with_targets(inputs, y, weights, network)
    if weights is not None and y is None:
        raise OptionError("sample_weight weights the targets, and there are none. Pass y, or leave it out.")
    if not len(inputs):
        raise DataError("There are no rows.")
    return examples


def _with_targets(inputs: Inputs, y: Any, weights: Any, network: Network | None) -> Examples:
    first, label = inputs.parts[0], network.inputs[0].label if network else "x"
    y = y[0] if is_list_of_one(y) and len(inputs) > 1 and not (network and len(network.outputs) > 1) else y
    given = by_position(y, network.outputs, "y", "output") if network else {0: y}
    if network and isinstance(weights, Mapping):
        factors = by_position(weights, network.outputs, "sample_weight", "output")
    else:
        factors = dict.fromkeys(given, weights)
    targets, checked = {}, {}
    for i, each in given.items():
        name, lengths = network.outputs[i].label if network else "y", first.lengths
        if network and len(inputs.parts) > 1:
            lengths = inputs.named(network).get(length_array((*network.outputs[i].shape, 0)[0]))
        targets[i] = padded_like(each, name, lengths)
        check_row_counts({label: first.values, name: targets[i]})
        if factors.get(i) is not None and len(inputs):
            steps = [x.shape[1] for x in (*(part.values for part in inputs.parts), targets[i]) if len(x.shape) > 1]
            checked[i] = _checked_weights(padded_like(factors[i], "sample_weight", lengths), len(inputs), steps)
    return Examples(inputs, targets, checked)


def _checked_weights(given: Any, rows: int, steps: Sequence[int]) -> NDArray[Any]:
    weights = finite(given, "float64", "sample_weight")
    if weights.shape not in ((rows,), (rows, 1), *((rows, each) for each in steps)):
        raise ShapeError(
            f"sample_weight needs one number for each of {rows:,} rows, or for each step of each, "
            f"not the shape {weights.shape}."
        )
    if weights.min() < 0:
        row = np.argwhere(weights == weights.min())[0, 0]
        raise DataError(f"sample_weight has {weights.min():g} at row {row}, but cannot be negative.")
    return weights.ravel() if weights.size == rows else weights


def as_encoded_for(data: Dataset, y: Any, preprocessing: Preprocessing | None) -> Dataset:
    """The data as a model with this preprocessing, or with none yet, takes it. Its own positive class comes first."""
    if y is not None:
        raise OptionError("This data has its own targets. Leave y out.")
    if not preprocessing:
        return data
    chosen = data.preprocessing.positive
    return data.encoded_with(preprocessing).with_positive(preprocessing.positive if chosen is None else chosen)


def part_examples(data: Dataset, part: str, recipient: Recipient, weights: Any = None) -> Examples:
    rows: Part = getattr(data, part)
    if not len(rows):
        raise DataError(f"The data has no {part} part. Give it one with split=, or score another with part=.")
    return _of_part(rows, weights, recipient)


def _of_part(rows: Part, weights: Any, recipient: Recipient) -> Examples:
    network, _, step = recipient
    if step and (rows.lengths is not None or rows.known is not None):
        raise unequal_lengths(step)
    if network and not step:
        network.require_one_way("Data from nk.data")
    if rows.weights is not None:
        weights = rows.weights if weights is None else rows.weights * weights
    examples = examples_from(rows.x, rows.y, weights, Recipient(network, None, step))
    if rows.lengths is not None:
        examples = replace(examples, inputs=Inputs((Padded(examples.inputs.parts[0].values, rows.lengths),)))
    if rows.known is None:
        return examples
    # The loss is then a mean over the targets that are known.
    factors = rows.known / rows.known.mean()
    return replace(examples, weights={0: factors * examples.weights[0][:, None] if examples.weights else factors})


def examples_to_score(
    x: Any, y: Any, weights: Any, recipient: Recipient, part: str
) -> tuple[Examples, Preprocessing | None, Dataset | None]:
    """From rows, or from that part of some data; with their preprocessing, and the data as it is now encoded."""
    if not isinstance(x, Dataset):
        return examples_from(x, y, weights, recipient), recipient.preprocessing, None
    data = as_encoded_for(x, y, recipient.preprocessing)
    return part_examples(data, part, recipient, weights), data.preprocessing, data


def class_doubts(examples: Examples, objectives: Sequence[Objective], preprocessing: Preprocessing | None) -> list[str]:
    """Only where a row has one of two classes: with several labels a row, each is a yes or a no."""
    found = []
    for each in objectives:
        y = examples.targets[each.output]
        if each.classes == 2 and y.shape[1:] in ((), (1,), (2,) * each.exclusive):
            found += commoner_class_doubts(y, each.metrics, preprocessing)
    return found


def plan_of(options: Any, *parts: Examples) -> int:
    """A checksum that tells one fit's data and options from another's. It reads only a few rows."""
    checksum = zlib.crc32(repr(options).encode())
    for examples in parts:
        count = len(examples)
        places = np.linspace(0, count - 1, min(count, _SAMPLED_ROWS)).astype(int)
        few = examples.taken(places if examples.rows is None else examples.rows[places])
        checksum = zlib.crc32(repr((count, examples.augment is None)).encode(), checksum)
        inputs, lengths = zip(*few.inputs.parts, strict=True)
        for values in (*inputs, *few.targets.values(), *few.weights.values(), *lengths):
            if values is not None:
                with np.errstate(over="ignore"):
                    checksum = zlib.crc32(values.astype("<f4").tobytes(), checksum)
    return checksum


def split(examples: Examples, share: float, seed: int, shuffle: bool) -> tuple[Examples, Examples | None]:
    """Holds out a seeded draw, the same in every call, or the last rows."""
    if not share:
        return examples, None
    count = len(examples)
    kept = count - round(count * share)
    if not 0 < kept < count:
        raise DataError(
            f"A validation_split of {share} leaves {kept} of {count} rows for training "
            f"and {count - kept} for validation. Each needs at least one."
        )
    order = generator(seed, "split").permutation(count) if shuffle else np.arange(count)
    return replace(examples, rows=np.sort(order[:kept])), replace(examples, rows=np.sort(order[kept:]))


def with_class_weights(
    examples: Examples, y: NDArray[Any], given: Any, objective: Objective, names: list[Any]
) -> Examples:
    """`given` maps labels to weights, with 1 for any left out; "balanced" gives each class the same total.

    `y` is the targets of the objective's output, checked.
    """
    one_hot = objective.exclusive and y.dtype.kind == "f"
    labels, classes = (y.argmax(-1) if one_hot else np.rint(y)).ravel().astype(int), objective.classes
    weights: Any = examples.weights.get(objective.output, 1)
    if not classes or len(labels) != len(y) or np.ndim(weights) > 1:
        raise OptionError("class_weight needs one class for each row. For other targets use sample_weight.")
    if isinstance(given, Mapping):
        names, table = names or list(range(classes)), np.ones(classes)
        for label, weight in given.items():
            if label not in names:
                raise OptionError(unknown("class", label, names))
            table[names.index(label)] = _CLASS_WEIGHT.check(weight, "fit")
    elif isinstance(given, str) and given == "balanced":
        counts = np.bincount(labels if examples.rows is None else labels[examples.rows], minlength=classes)
        table = len(examples) / (np.count_nonzero(counts) * np.maximum(counts, 1))
    else:
        raise OptionError(f'class_weight is a dict from label to weight, or "balanced", not {given!r:.80}.')
    return replace(examples, weights={**examples.weights, objective.output: table[labels] * weights})
