"""Arrays that are matched by name to the inputs and the outputs of a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from netkiln.data.numeric.stored import ArrayFile
from netkiln.data.report import Report, quoted
from netkiln.data.splits import Splitter
from netkiln.errors import DataError
from netkiln.formats.script import Call, Raw, statement
from netkiln_widgets.sources.kinds import ArraySource, Source, from_notebook, in_script, uploaded

Arrays = dict[str, NDArray[Any]]


class PortNames(NamedTuple):
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    needs_targets: bool = True  # not if the model computes a loss of its own

    def wanted(self) -> str:
        """What to give such a model, as a sentence."""
        targets = f", and {quoted(self.outputs, 12)} as the targets" * self.needs_targets
        return (
            f"This model needs arrays named {quoted(self.inputs, 12)} as its inputs{targets}. Open an .npz or HDF5 "
            "file that has them, or choose a dict of arrays from the notebook under Data."
        )


@dataclass(frozen=True)
class NamedPart:
    x: Arrays
    y: Arrays

    def __len__(self) -> int:
        return len(next(iter(self.x.values())))

    def taken(self, rows: Any) -> "NamedPart":
        return NamedPart(*({name: each[rows] for name, each in arrays.items()} for arrays in (self.x, self.y)))


@dataclass(frozen=True, repr=False)
class NamedArrays:
    """The counterpart of a dataset. The values are used as they are."""

    name: str
    train: NamedPart
    validation: NamedPart
    test: NamedPart
    report: list[str]
    doubts: list[str]


@dataclass(frozen=True, eq=False)
class NamedSource(Source):
    origin: Any  # a file's path, a dict of arrays, or a pair (x, y) of which one at least is such a dict
    ports: PortNames = PortNames()  # noqa: RUF009 (it cannot change)
    variable: str = ""

    def load(self) -> NamedArrays:  # type: ignore[override]
        if not self.ports.inputs:
            raise DataError(
                f"{self.name} holds named arrays, which are for an nk.Model with inputs and outputs of those names. "
                "Open such a model, add an input or an output in the diagram, or give the workbench a pair (x, y)."
            )
        whole, report = NamedPart(*self._arrays()), Report()
        report.note("The arrays are used as they are, without scaling. Their rows are split at random.")
        if absent := [name for name in self.ports.outputs if name not in whole.y] * self.ports.needs_targets:
            report.doubt(f"There are no targets for {quoted(absent)}, which training therefore leaves out of the loss.")
        order = np.random.default_rng(self.splitting.split_seed).permutation(len(whole))
        train, validation, test = map(whole.taken, np.split(order, self._cuts(len(whole))))
        return NamedArrays(self.name, train, validation, test, report.lines, report.doubts)

    def call(self) -> Call | Raw:
        if not isinstance(self.origin, Path):
            return Raw(self.variable or "your_arrays")
        return Call("np.load" if self.origin.suffix.lower() == ".npz" else "h5py.File", in_script(self.origin))

    def statement(self) -> str:
        """It makes `train`, `validation` and `test`, each a pair (x, y)."""
        call, (inputs, targets) = self.call(), self._holders
        modules = ["h5py"] * (isinstance(call, Call) and call.function == "h5py.File") + ["numpy as np"]
        lines = [*(f"import {each}" for each in modules), "", statement(call, "arrays = ")]
        for side, (name, holder, ports) in enumerate((("x", inputs, self.ports.inputs), ("y", targets, self._given()))):
            whole = f"arrays[{side}]" if isinstance(self.origin, tuple) else "arrays"
            is_named = not isinstance(self.origin, tuple) or isinstance(self.origin[side], Mapping)
            taken = {x: Call("np.asarray", Raw(whole + f"[{statement(x)}]" * is_named)) for x in ports if x in holder}
            lines.append(statement(taken, f"{name} = "))
        rows = self._row_count()
        return "\n".join(
            [
                *lines,
                f"order = np.random.default_rng({self.splitting.split_seed}).permutation({rows})",
                "train, validation, test = (",
                "    [{name: each[rows] for name, each in side.items()} or None for side in (x, y)]",
                f"    for rows in np.split(order, {self._cuts(rows)})",
                ")",
            ]
        )

    def needs(self) -> list[str]:
        call = self.call()
        return [from_notebook(call, "the arrays")] if isinstance(call, Raw) else uploaded(self.origin)

    def tasks(self, data: Any) -> list[str]:
        return []

    def _cuts(self, rows: int) -> list[int]:
        return Splitter(self.splitting.arguments()["split"], 0, Report()).cuts(rows)[1:3]

    @cached_property
    def _holders(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """Where the inputs and the targets are looked up. Of a file, they hold only the shapes."""
        if isinstance(self.origin, Path):
            return (shapes := ArrayFile(self.origin).shapes), shapes
        if not isinstance(self.origin, tuple):
            return (arrays := dict(self.origin)), arrays
        x, y = (
            dict(each) if isinstance(each, Mapping) else {} if each is None or not names else {names[0]: each}
            for each, names in zip(self.origin, self.ports[:2], strict=True)
        )
        return x, y

    def _given(self) -> list[str]:
        """The outputs that have targets."""
        targets = self._holders[1]
        return [name for name in self.ports.outputs if name in targets]

    def _row_count(self) -> int:
        first = self._holders[0][self.ports.inputs[0]]
        return int(first[0]) if isinstance(self.origin, Path) else len(first)

    def _arrays(self) -> tuple[Arrays, Arrays]:
        inputs, targets = self._holders
        absent = [name for name in self.ports.inputs if name not in inputs]
        if absent := absent or [*self.ports.outputs] * (self.ports.needs_targets and not self._given()):
            held = quoted([*map(str, {**inputs, **targets})], 12) or "no arrays"
            raise DataError(f"{self.name} has no array named {absent[0]!r}: it holds {held}. {self.ports.wanted()}")
        fetch = ArrayFile(self.origin).load if isinstance(self.origin, Path) else None
        x, y = (
            {name: _rows_of_numbers(name, fetch(name) if fetch else holder[name]) for name in names}
            for holder, names in ((inputs, self.ports.inputs), (targets, self._given()))
        )
        (first, rows), *others = ((name, len(each)) for name, each in (*x.items(), *y.items()))
        for name, count in (each for each in others if each[1] != rows):
            raise DataError(f"Every array needs as many rows, but {first!r} has {rows:,} and {name!r} has {count:,}.")
        return x, y


def arrays_on_offer(source: Source | None) -> dict[str, tuple[int, ...]]:
    """The shape of a row of each array that an input or an output could be named after."""
    if isinstance(source, NamedSource):
        held = {**source._holders[0], **source._holders[1]}
        shapes = (
            held if isinstance(source.origin, Path) else {x: getattr(each, "shape", ()) for x, each in held.items()}
        )
    else:
        shapes = dict(ArrayFile(path).shapes) if (path := _file_of_several(source)) else {}
    return {name: tuple(shape[1:]) or (1,) for name, shape in shapes.items() if shape and isinstance(name, str)}


def array_on_offer(source: Source | None, name: str) -> NDArray[Any]:
    if isinstance(source, NamedSource) and not isinstance(source.origin, Path):
        return _rows_of_numbers(name, {**source._holders[0], **source._holders[1]}[name])
    return _rows_of_numbers(name, ArrayFile(_file_of_several(source)).load(name))


def usual_arrays(source: Source | None) -> tuple[str, str] | None:
    """Of those on offer, the two that a stack takes, or else would most likely take, as its input and its target."""
    if len(names := list(arrays_on_offer(source))) < 2:
        return None
    first = ArrayFile(path).find("inputs") if (path := _file_of_several(source)) else None
    last = source.target if isinstance(source, ArraySource) else None
    last = last or (ArrayFile(path).find("target") if path else None) or next(x for x in names[::-1] if x != first)
    return first or next(each for each in names if each != last), last


def _file_of_several(source: Source | None) -> Path | None:
    path = source.origin if isinstance(source, NamedSource) else source.x if isinstance(source, ArraySource) else None
    return path if isinstance(path, Path) and path.suffix.lower() != ".npy" else None


def inputs_in(path: Path, names: Sequence[str]) -> Arrays:
    """The arrays of a file for a model with these inputs. A single input also takes the one that is there."""
    if len(names) == 1:
        file = ArrayFile(path)
        return {names[0]: np.asarray(file.load(names[0] if names[0] in file.shapes else file.choose("inputs")))}
    if path.suffix.lower() not in (".npz", ".h5", ".hdf5", ".hdf"):
        raise DataError(f"This model takes arrays named {quoted(names, 12)}, from an .npz or HDF5 file.")
    return NamedSource(path.name, path, PortNames(tuple(names), (), False))._arrays()[0]


def as_columns(arrays: Mapping[str, NDArray[Any]], most: int | None = None) -> pd.DataFrame:
    """A column for each number of a row, such as price, or code_1 and code_2; at `most` so many for one array."""
    frames = []
    for name, each in arrays.items():
        flat = each.reshape(len(each), -1)[:, :most]
        names = [name] if flat.shape[1] == 1 else [f"{name}_{i + 1}" for i in range(flat.shape[1])]
        frames.append(pd.DataFrame(flat, columns=names))
    return pd.concat(frames, axis=1)


def _rows_of_numbers(name: str, values: Any) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        raise DataError(f"The rows of {name!r} differ in shape. Pad them to one length, and use nk.Masking.") from None
    if array.dtype.kind not in "biuf" or not array.ndim or not len(array):
        raise DataError(
            f"{name!r} must be rows of numbers, but is {array.dtype} of shape {array.shape}. Number classes from 0."
        )
    return array
