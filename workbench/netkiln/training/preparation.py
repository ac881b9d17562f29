"""Checks all that `fit` is given, and makes it ready to run, without changing anything in the model."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from netkiln.data.dataset import Dataset, Preprocessing
from netkiln.errors import DataError, OptionError, ShapeError
from netkiln.network.network import Network, Sizes
from netkiln.network.ports import InputShape
from netkiln.running.compiled import Compiled
from netkiln.running.inputs import by_position
from netkiln.running.state import State
from netkiln.training import goals, optimizer_state, programs
from netkiln.training.examples import (
    Examples,
    Recipient,
    as_encoded_for,
    examples_from,
    part_examples,
    split,
    with_class_weights,
)
from netkiln.training.feature_feed import with_features
from netkiln.training.feed import Feed
from netkiln.training.fit_options import FitOptions
from netkiln.training.looking_ahead import require_causal
from netkiln.training.objective import TargetForm, suits
from netkiln.training.online.learner import Learner
from netkiln.training.online.sequences import learner_for, sequence_method
from netkiln.training.optimizers import Adam, AnyOptimizer, checked_optimizer, identity, without_rate
from netkiln.training.settings import Settings


@dataclass(frozen=True)
class Prepared:
    state: State
    training: Feed
    validation: Feed | None
    optimizer: AnyOptimizer
    epochs: int
    batch: int
    shuffle: bool
    learner: Learner | None  # unless it is plain BPTT
    settings: Settings  # these two are the model's from now on
    preprocessing: Preprocessing | None
    data: Dataset | None  # as that encodes it


def prepare(
    x: Any,
    y: Any,
    options: FitOptions,
    old: Settings,
    recipient: Recipient,
    seed: int,
    state_for: Callable[[InputShape], State],
    place: Callable[[State, int, Sizes], None] | None = None,
) -> Prepared:
    """`place` may move the state, once the sizes of a batch are known."""
    optimizer = (old.optimizer or Adam()) if options.optimizer is None else checked_optimizer(options.optimizer)
    batch = options.checked("batch_size") or old.batch_size or 32
    epochs, shuffle = options.checked("epochs"), options.checked("shuffle")
    asked = old.asking(loss=options.loss, metrics=options.metrics, loss_weights=options.loss_weights, step=options.step)
    recipient, preprocessing = recipient._replace(step=asked.step), recipient.preprocessing
    if data := as_encoded_for(x, y, preprocessing) if isinstance(x, Dataset) else None:
        (examples, held_out), preprocessing = _from_data(data, options, recipient), data.preprocessing
    else:
        examples, held_out = _from_rows(x, y, options, recipient, seed)

    state = state_for(examples.inputs.input_shape)
    network = state.network
    if not asked.step:
        examples.inputs.check_against(network)
    elif preprocessing and not suits(preprocessing, network):  # as for a GAN, whose input is noise
        preprocessing = None
    if place:
        place(state, min(batch, len(examples)), {} if asked.step else examples.inputs.sizes(network))
    optimizer_state.require_room(state, optimizer)
    objectives = goals.choose_objectives(network, examples.targets, asked, preprocessing)
    require_causal(state, None if asked.step else preprocessing)
    if options.class_weight is not None:
        examples = _with_class_weights(examples, network, objectives, options.class_weight, preprocessing)

    training = Feed(state, examples, objectives)
    with _naming_validation_data(options):
        if held_out:
            goals.require_targets(network, held_out.targets, [each.output for each in objectives])
        validation = Feed(state, held_out, objectives) if held_out else None
    training_program(state, training, optimizer)[1].check(range(0, len(examples), batch), training.sizes)
    chosen = options.method, options.truncate, options.update_every
    method = sequence_method("fit", training, *chosen, min(batch, len(examples)))
    learner = learner_for(state, training, method) if method else None
    settings = replace(goals.chosen(network, objectives, asked), optimizer=optimizer, batch_size=batch)
    return Prepared(
        state, training, validation, optimizer, epochs, batch, shuffle, learner, settings, preprocessing, data
    )


def training_program(state: State, feed: Feed, optimizer: AnyOptimizer) -> tuple[Feed, Compiled]:
    rest = without_rate(optimizer)
    trace = functools.partial(programs.training_step, state.network, feed.aim, rest)
    return with_features(state, feed, ("train", feed.aim, identity(rest)), trace)


def _with_class_weights(
    examples: Examples, network: Network, objectives: goals.Objectives, given: Any, preprocessing: Preprocessing | None
) -> Examples:
    scored = {each.output: each for each in objectives}
    is_named = len(network.outputs) > 1 or (
        isinstance(given, Mapping) and isinstance(given.get(network.outputs[0].name), Mapping | str)
    )
    by_output = by_position(given, network.outputs, "class_weight", "output", OptionError) if is_named else {0: given}
    for i, weights in by_output.items():
        with goals.naming(network, output := network.outputs[i]):
            if i not in scored:
                raise OptionError("class_weight weights a loss against targets, and there is none.")
            y = examples.targets[i]
            labels = TargetForm(scored[i], output, y, examples.inputs.sizes(network)).checked(y[:])
            names = preprocessing.classes if preprocessing else []
            examples = with_class_weights(examples, labels, weights, scored[i], names)
    return examples


def _from_data(data: Dataset, options: FitOptions, recipient: Recipient) -> tuple[Examples, Examples | None]:
    if options.validation_split or options.validation_data is not None:
        raise OptionError("This data has its own validation part. Choose it with split= when you load the data.")
    training = part_examples(data, "train", recipient, options.sample_weight)
    validation = part_examples(data, "validation", recipient) if len(data.validation) else None
    augment = data.augmented if data.augments else None
    return replace(training, augment=augment, has_masks=data.preprocessing.predicts_masks), validation


def _from_rows(
    x: Any, y: Any, options: FitOptions, recipient: Recipient, seed: int
) -> tuple[Examples, Examples | None]:
    training, given = examples_from(x, y, options.sample_weight, recipient), options.validation_data
    if given is None:
        return split(training, options.checked("validation_split"), seed, options.shuffle)
    if options.validation_split:
        raise OptionError("Give validation_split or validation_data, not both.")
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise OptionError("validation_data must be a pair (x, y), or (x, y, sample_weight).")
    with _naming_validation_data(options):
        return training, examples_from(given[0], given[1], given[2] if len(given) == 3 else None, recipient)


@contextlib.contextmanager
def _naming_validation_data(options: FitOptions) -> Iterator[None]:
    """Its arrays are called x and y too, so an error has to say which are meant."""
    try:
        yield
    except (DataError, ShapeError) as error:
        if options.validation_data is None:
            raise
        raise type(error)(f"In validation_data: {error}") from None
