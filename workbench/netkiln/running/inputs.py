"""The rows for each of a network's inputs: finds them by name, checks them, and names them as programs do."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from netkiln.devices import choose
from netkiln.errors import DataError, NetkilnError, ShapeError, unknown
from netkiln.graph import Tensor
from netkiln.graph.primitives import stored
from netkiln.graph.program import Program
from netkiln.graph.sizes import Size, evaluate
from netkiln.graph.tensor import in_order
from netkiln.layers.spans import TOKENS
from netkiln.network.network import Network, Sizes
from netkiln.network.ports import InputShape, Port, length_array, open_shape
from netkiln.running.arrays import check_input_shape, finite, row_shape, take_rows, whole_numbers
from netkiln.running.padding import Padded, padded

Arrays = dict[str, NDArray[Any]]  # by the names that programs read them under
Rows = NDArray[Any] | range | None  # the numbers of some of the user's rows, or None for all


class Intake(Protocol):
    """What takes the inputs: a network, or a training step of the user's own."""

    @property
    def inputs(self) -> Sequence[Port]: ...

    @property
    def checks(self) -> Sequence[tuple[Tensor, Tensor, str]]: ...

    def check_lengths(self, sizes: Sizes) -> None: ...


def by_position(
    given: Any, ports: Sequence[Port], what: str, kind: str, error: type[NetkilnError] = DataError
) -> dict[int, Any]:
    """From a dict or a DataFrame by the ports' names, or a list in their order. A single port takes anything else."""
    names = [each.name for each in ports]
    if isinstance(given, Mapping):
        for name in (each for each in given if each not in names):
            raise error(f"In {what}: {unknown(kind, name, names)}")
        return {i: given[name] for i, name in enumerate(names) if name in given}
    if len(names) == 1:
        return {0: given}
    if set(names) <= set(getattr(given, "columns", ())):
        return {i: given[name] for i, name in enumerate(names)}
    if isinstance(given, list | tuple) and len(given) == len(names):
        return dict(enumerate(given))
    got = f"a list of {len(given):,}" if isinstance(given, list | tuple) else f"a single {type(given).__name__}"
    raise error(
        f"The model has {len(names)} {kind}s, but {what} is {got}. Give a dict with the keys "
        f"{', '.join(map(repr, names))}, or a list in that order."
    )


def is_list_of_one(given: Any) -> bool:
    """Which may be one row, or the rows for the only input or output."""
    return isinstance(given, list | tuple) and len(given) == 1 and isinstance(given[0], np.ndarray)


def check_row_counts(labelled: Mapping[str, Any]) -> None:
    (first, values), *others = labelled.items()
    for label, other in others:
        if len(other) != len(values):
            need = "Each row needs one target." if label.startswith("y") else "Every input needs the same rows."
            raise ShapeError(f"{first} has {len(values):,} rows, but {label} has {len(other):,}. {need}")


def sizes_of(ports: Sequence[Port], arrays: Mapping[str, Any]) -> dict[str, int]:
    """The length of each axis of any length, and the most tokens that a row needs."""
    timed = (each for each in ports if each.shape and isinstance(each.shape[0], Size))
    sizes = {str(each.shape[0]): row_shape(arrays.get(each.array, arrays["x"]))[0] for each in timed}
    needs = tokens_needed(ports, arrays)
    return sizes if needs is None else sizes | {str(TOKENS): int(needs.max(initial=1))}


def tokens_needed(ports: Sequence[Port], arrays: Mapping[str, Any]) -> NDArray[Any] | None:
    """By each row, if the network reads token ids. Rows on disk are taken to need all."""
    for port in ports:
        if port.spans:
            x = arrays.get(port.array, arrays["x"])
            return port.spans.needs(x) if isinstance(x, np.ndarray) else np.broadcast_to(port.spans.length, len(x))
    return None


def padded_axes(ports: Sequence[Port], arrays: Mapping[str, Any]) -> tuple[Size, ...]:
    firsts = dict.fromkeys(dim for each in ports for dim in each.shape[:1] if isinstance(dim, Size))
    return tuple(time for time in firsts if length_array(time) in arrays)


@dataclass(frozen=True)
class Inputs:
    parts: tuple[Padded, ...]

    @classmethod
    def of(cls, x: Any, network: Network | None) -> Self:
        """`network` is None for a chain that will be built for these."""
        if network is None:
            return cls((padded(x, "x"),))
        found = by_position(x, network.inputs, "x", "input")
        if len(network.inputs) == 1 and is_list_of_one(x) and x[0].ndim > len(network.row_shape):
            found = {0: x[0]}  # it has one axis too many to be a row
        for port in (each for i, each in enumerate(network.inputs) if i not in found):
            raise DataError(f"x has nothing for the input {port.name!r}. Give it an array for each input.")
        parts = {port.label: padded(found[i], port.label) for i, port in enumerate(network.inputs)}
        check_row_counts({label: each.values for label, each in parts.items()})
        return cls(tuple(parts.values()))

    def __len__(self) -> int:
        return len(self.parts[0].values)

    @property
    def input_shape(self) -> InputShape:
        """For a chain."""
        return self.parts[0].input_shape

    @property
    def row_numbers(self) -> int:
        return sum(math.prod(each.values.shape[1:]) for each in self.parts)

    def taken(self, rows: NDArray[Any] | range) -> Self:
        parts = ((each if each is None else take_rows(each, rows) for each in part) for part in self.parts)
        return type(self)(tuple(Padded(*each) for each in parts))

    def named(self, intake: Intake) -> dict[str, Any]:
        """The arrays as they were given, with the lengths of those that are padded."""
        pairs = list(zip(intake.inputs, self.parts, strict=True))
        lengths = {length_array(port.shape[0]): x.lengths for port, x in pairs if x.lengths is not None}
        return {port.array: x.values for port, x in pairs} | lengths

    def sizes(self, intake: Intake) -> dict[str, int]:
        return sizes_of(intake.inputs, self.named(intake))

    def padded_axes(self, intake: Intake) -> tuple[Size, ...]:
        return padded_axes(intake.inputs, self.named(intake))

    def check_against(self, intake: Intake) -> None:
        firsts: dict[Any, tuple[Port, Padded]] = {}
        for port, part in zip(intake.inputs, self.parts, strict=True):
            if not port.shape:
                continue
            if part.lengths is not None and not isinstance(port.shape[0], Size):
                shape = (None, *open_shape(port.shape)[1:])
                how = f"input_shape={shape}" if getattr(intake, "is_chain", False) else f"nk.Input({shape})"
                raise ShapeError(
                    f"The rows of {port.label} differ in length. For such sequences, build the model with {how}."
                )
            check_input_shape(part.values, port)
            other, theirs = firsts.setdefault(port.shape[0], (port, part))
            if other is not port and isinstance(port.shape[0], Size):
                for row in np.flatnonzero(part.each_length != theirs.each_length)[:1]:
                    raise ShapeError(
                        f"Sequence {row} has {theirs.each_length[row]} steps in {other.label}, but "
                        f"{part.each_length[row]} in {port.label}. The model joins them step by step."
                    )
        intake.check_lengths(self.sizes(intake))

    def checked(self, intake: Intake, rows: Rows, lasts: bool = True) -> Arrays:
        """In memory, in the types of the inputs, and as the layers require. An error gives a row's number in `rows`."""
        arrays = self.named(intake)
        for port in intake.inputs:
            given = arrays[port.array]
            is_whole = port.dtype == "int32"
            values = whole_numbers(given, port.label, rows) if is_whole else finite(given, port.dtype, port.label, rows)
            # What was checked must not change under a run in the background.
            arrays[port.array] = values.copy() if intake.checks and lasts else values
        for holds, seen, wanted in intake.checks:
            for place in map(tuple, np.argwhere(computing(holds, intake, arrays)() == 0)[:1]):
                used = {each.setting.array for each in in_order([seen]) if each.op == "stored"}
                labels = " and ".join(each.label for each in intake.inputs if each.array in used)
                row, value = place[0] if rows is None else rows[place[0]], computing(seen, intake, arrays)()[place]
                raise DataError(f"{wanted}, but row {row} of {labels} has {value:g}.")
        return arrays


def computing(tensor: Tensor, intake: Intake, arrays: Arrays) -> Callable[[], NDArray[Any]]:
    """A function for the value of a tensor that depends on the inputs alone. It does not copy arrays that are dense."""
    device, rows, sizes = choose("numpy"), len(arrays[intake.inputs[0].array]), sizes_of(intake.inputs, arrays)
    shape = [evaluate(dim, {"rows": rows, **sizes}) for dim in tensor.shape]
    result = device.empty(math.prod(shape), tensor.dtype)
    program = device.compile(Program([(stored("result", tensor.shape, tensor.dtype), tensor)]))
    given = {name: device.upload(values) for name, values in arrays.items()} | {"result": result}

    def compute() -> NDArray[Any]:
        program.run(given, range(0, rows, rows), **sizes)
        return result.read().reshape(shape)

    return compute
