"""Brings examples to a device: once if they fit there, and otherwise chunk by chunk while the last chunk trains."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from netkiln.data.numeric.row_file import RowFile, RunOrder
from netkiln.devices.base import Array
from netkiln.errors import DataError, ShapeError
from netkiln.graph.sizes import evaluate
from netkiln.layers.spans import TOKENS
from netkiln.network.ports import Port, length_array, numbered
from netkiln.running.arrays import is_on_disk, take_rows
from netkiln.running.compiled import CHUNK_BYTES, Chunk
from netkiln.running.inputs import Arrays, Inputs, Intake, Rows, computing, sizes_of, tokens_needed
from netkiln.running.padding import real_steps
from netkiln.running.state import State
from netkiln.training.examples import Examples
from netkiln.training.goals import naming
from netkiln.training.objective import Objective, TargetForm
from netkiln.training.programs import SAMPLE_WEIGHT, Aim, Goal

_RESIDENT_SHARE = 0.25  # of the device's memory
Order: TypeAlias = NDArray[Any] | RunOrder


class Feed:
    """Either way the batches hold the same rows, so the results are the same."""

    def __init__(self, state: State, examples: Examples, objectives: Sequence[Objective]) -> None:
        self.network, self.device, self.examples = state.network, state.device, examples
        own_step = examples.own_step and replace(examples.own_step, network=self.network)
        self.intake: Intake = own_step or self.network
        examples.inputs.check_against(self.intake)
        # A step of one's own has arrays of fixed sizes, and there these only tell roughly how much work a row is.
        self.sizes = sizes_of(self.network.inputs, examples.inputs.named(self.intake))
        first = examples.inputs.parts[0].values
        self._file = first if isinstance(first, RowFile) and examples.rows is None else None
        self._forms: dict[int, TargetForm] = {}
        self._weights: dict[int, NDArray[Any]] = {}
        self.aim = Aim(tuple(map(self._goal, objectives)), examples.inputs.padded_axes(self.intake), own_step)
        arrays = [*(each.values for each in examples.inputs.parts), *(examples.targets[i] for i in self._forms)]
        self.row_bytes = sum(math.prod(each.shape[1:]) for each in arrays) * np.dtype(self.network.dtype).itemsize
        self.order = self.device.empty(1 if self._file is not None else len(examples), "int32")
        self.resident: dict[str, Array] | None = None
        too_large = len(examples) * self.row_bytes > _RESIDENT_SHARE * self.device.memory
        if not (too_large or examples.augment or any(map(is_on_disk, arrays))):
            self.resident = self._uploaded(loaded := self.load(examples.rows, 0))
            self._needs = tokens_needed(self.network.inputs, loaded)
        elif not any(is_on_disk(examples.targets[i]) for i in self._forms):
            self._targets(None)  # a bad label should not wait for its chunk

    @cached_property
    def rows(self) -> NDArray[Any]:
        """Those of the arrays that count."""
        return np.arange(len(self.examples), dtype=np.int32) if self.examples.rows is None else self.examples.rows

    def _goal(self, objective: Objective) -> Goal:
        i, output = objective.output, self.network.outputs[objective.output]
        with naming(self.network, output):
            form = self._forms[i] = TargetForm(objective, output, self.examples.targets[i], self.sizes)
            weights = self._factors(output, self.examples.weights.get(i))
        if weights is None:
            return Goal(objective, form.labels, 0, False)
        self._weights[i] = weights
        return Goal(objective, form.labels, weights.ndim, weights.ndim == 2 and not np.all(weights))

    def _factors(self, output: Port, weights: NDArray[Any] | None) -> NDArray[Any] | None:
        """Of an output's losses: for each row, or for each step if some steps count for more or less than others."""
        steps = tuple(evaluate(each, self.sizes) for each in output.shape[:1])
        if weights is not None and weights.shape[1:] not in ((), steps):
            raise ShapeError(
                "sample_weight has a number for each step, but the model does not give an output for each."
            )
        if (real := self._real_steps(output)) is not None:
            if not real[self.rows].any():
                raise DataError("Every step is masked, so there is nothing to score.")
            # The loss is then a mean over the real steps, so each counts the same in a short sequence as in a long one.
            factors = real * (steps[0] / real[self.rows].sum(1).mean())
            weights = factors if weights is None else factors * weights.reshape(len(factors), -1)
        if weights is not None and weights.ndim == 2 and not weights[self.rows].any():
            raise DataError("sample_weight is 0 at every step, so there is nothing to score.")
        return weights

    def _real_steps(self, output: Port) -> NDArray[Any] | None:
        """(rows, time), false where a step of the output is padding or is masked; or None if none can be."""
        inputs, real = self.examples.inputs, None
        for time in set(output.shape[:1]) & set(inputs.padded_axes(self.intake)):
            real = real_steps(inputs.named(self.intake)[length_array(time)], self.sizes[str(time)])
        if output.mask is None:
            return real
        size = max(CHUNK_BYTES // (8 * inputs.row_numbers), 1)
        chunks = (range(len(inputs))[at : at + size] for at in range(0, len(inputs), size))
        parts = (inputs.taken(rows).checked(self.intake, rows) for rows in chunks)
        mask = np.concatenate([computing(output.mask, self.intake, each)() > 0 for each in parts])
        return mask if real is None else mask & real

    def load(self, rows: Rows, seed: int) -> Arrays:
        examples = self.examples
        inputs = examples.inputs if rows is None else examples.inputs.taken(rows)
        if examples.augment:
            first, *others = inputs.parts
            if examples.has_masks:  # a step of one's own takes them as an input
                others = [each._replace(values=examples.augment(each.values, seed)) for each in others]
            inputs = Inputs((first._replace(values=examples.augment(first.values, seed)), *others))
        targets = self._targets(rows)
        if examples.augment and examples.has_masks and self._forms:
            masks = targets[name := self.network.outputs[0].array]
            targets[name] = examples.augment(masks.reshape(masks.shape[:3]), seed).reshape(masks.shape)
        return inputs.checked(self.intake, rows) | targets

    def _targets(self, rows: Rows) -> Arrays:
        def picked(values: Any) -> Any:
            return values if rows is None else take_rows(values, rows)

        loaded = {}
        for i, form in self._forms.items():
            output, by_step = self.network.outputs[i], None
            if i in self._weights:
                weights = loaded[numbered(SAMPLE_WEIGHT, i)] = picked(self._weights[i]).astype(self.network.dtype)
                by_step = weights if weights.ndim == 2 else None
            with naming(self.network, output):
                loaded[output.array] = form.checked(picked(self.examples.targets[i]), rows, by_step)
        return loaded

    def _uploaded(self, loaded: Arrays) -> dict[str, Array]:
        return {"order": self.order} | {name: self.device.upload(values) for name, values in loaded.items()}

    def shuffled(self, random: np.random.Generator) -> Order:
        """The positions in a random order. Rows in a file choose one that they can be read in quickly."""
        return random.permutation(len(self.examples)) if self._file is None else self._file.shuffled(random)

    def _chunk_rows(self, batch: int) -> int:
        return max(CHUNK_BYTES // (self.row_bytes * batch), 1) * batch

    def span(self, batch: int) -> int:
        """How many rows a program counts before it starts again from 0. A file may have too many to score at once."""
        return len(self.examples) if self._file is None else min(self._chunk_rows(batch), len(self.examples))

    def chunks(self, batch: int, order: Order | None = None, seed: int = 0, first: int = 0) -> Iterator[Chunk]:
        """One pass over the examples, in the given order of their positions. `seed` varies the augmentation.

        Chunks that end before the position `first` are left out.
        """
        count = len(self.examples)
        batch = min(batch, count)
        if self.resident is not None:
            self.order.write(np.arange(count) if order is None else order[:])
            needs = self._needs if order is None or self._needs is None else self._needs[order[:]]
            yield from _by_tokens((self.resident, range(0, count, batch), {"source_rows": count, **self.sizes}), needs)
            return
        size, span = self._chunk_rows(batch), self.span(batch)
        rows: Any = range(count) if order is None else order
        rows = rows if self.examples.rows is None else self.rows[rows]
        self.order = self.order if self.order.size == span else self.device.empty(span, "int32")
        self.order.write(np.resize(np.arange(min(size, count), dtype=np.int32), span))
        with ThreadPoolExecutor(1, "netkiln feed") as reader:
            first = first // size * size
            coming = reader.submit(self.load, rows[first : first + size], seed + first)
            for start in range(first, count, size):
                loaded, end = coming.result(), min(start + size, count)
                if end < count:
                    coming = reader.submit(self.load, rows[end : end + size], seed + end)
                chunk = self._uploaded(loaded), range(start, end, batch), {"source_rows": end - start, **self.sizes}
                yield from _by_tokens(chunk, tokens_needed(self.network.inputs, loaded))


def _by_tokens(chunk: Chunk, needs: NDArray[Any] | None) -> Iterator[Chunk]:
    """Each batch of texts runs for as many tokens as its own longest has."""
    arrays, batches, sizes = chunk
    if needs is None:
        yield chunk
        return
    for start in batches:
        longest = int(needs[start - batches.start :][: batches.step].max())
        yield (
            arrays,
            range(start, min(start + batches.step, batches.stop), batches.step),
            sizes | {str(TOKENS): longest},
        )
