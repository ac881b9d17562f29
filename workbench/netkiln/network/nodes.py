"""`nk.Input`, and the values that come of calling layers on one. A model is made of the way to its outputs."""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from netkiln.arguments import advising
from netkiln.errors import OptionError, ShapeError, StateError
from netkiln.graph.primitives import dtype_name, stored
from netkiln.graph.sizes import ROWS, TIME, Shape
from netkiln.layers import merges
from netkiln.layers.base import Layer, checked_layers
from netkiln.layers.context import Values, entries, shaped_like
from netkiln.layers.core import Rescaling
from netkiln.layers.wiring import LayerCall, ValueRef, Wiring
from netkiln.network.architecture import Architecture, InputSpec, check_names
from netkiln.network.network import Network
from netkiln.network.ports import InputShape, checked_shape, open_shape
from netkiln.network.ties import Tie, tie_of
from netkiln.options import Option

_NAME = Option("name", "text", optional=True)
_clock = itertools.count()


@dataclass(eq=False)
class _Making:
    """One call of a layer."""

    layer: Layer
    given: Values
    order: int = field(default_factory=lambda: next(_clock))


class Symbolic:
    """A value in a model that is being put together. It has a shape, but no numbers."""

    __array_priority__ = 1000  # so that a NumPy number on the left of * comes to __rmul__

    def __init__(self, row: Shape, dtype: str, making: _Making | None = None, key: int | str | None = None) -> None:
        self._row, self._dtype, self._making, self._key = row, dtype, making, key

    @property
    def shape(self) -> InputShape:
        """The sizes of its axes, with None first for the rows, and None for an axis of any length."""
        return (None, *open_shape(self._row))

    def __repr__(self) -> str:
        return f"<{self._title}, of shape {self.shape}>"

    @property
    def _title(self) -> str:
        assert self._making
        return f"the output of {self._making.layer.name or type(self._making.layer).__name__}"

    def _through(self, layer: Layer, given: Values) -> Values:
        """What `layer(given)` returns. The layer is tried at once, so that an error points at that line."""
        nodes, tie = entries(given), Tie()
        tie.inner[0] = tie_of(layer)
        stand_ins = [stored("x", (ROWS, *each._row), each._dtype) for each in nodes]
        outputs = Network((1,), "float32", tie).builder.alone(
            layer, shaped_like(given, stand_ins), " and ".join(each._title for each in nodes)
        )
        vars(layer)["_in_use"] = True  # so its options stay those that gave these shapes
        tie_of(layer).layers.add(layer)
        making = _Making(layer, shaped_like(given, nodes))
        keys = (
            list(outputs) if isinstance(outputs, dict) else range(len(outputs)) if isinstance(outputs, list) else [None]
        )
        made = [Symbolic(x.shape[1:], x.dtype, making, key) for x, key in zip(entries(outputs), keys, strict=True)]
        return shaped_like(outputs, made)

    def _joined(self, merge: type[Layer], other: Any, rescaling: Any) -> "Symbolic":
        if isinstance(other, numbers.Real):
            return rescaling(float(other))(self)
        return merge()([self, other]) if isinstance(other, Symbolic) else self.__array__()

    def __add__(self, other: Any) -> "Symbolic":
        return self._joined(merges.Add, other, lambda number: Rescaling(1, offset=number))

    def __sub__(self, other: Any) -> "Symbolic":
        return self._joined(merges.Subtract, other, lambda number: Rescaling(1, offset=-number))

    def __rsub__(self, other: Any) -> "Symbolic":
        return self._joined(merges.Subtract, other, lambda number: Rescaling(-1, offset=number))

    def __mul__(self, other: Any) -> "Symbolic":
        return self._joined(merges.Multiply, other, Rescaling)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> "Symbolic":
        return self * (1 / float(other)) if isinstance(other, numbers.Real) and other else self.__array__()

    def __neg__(self) -> "Symbolic":
        return self * -1

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise StateError(
            f"{self._title[0].upper()}{self._title[1:]} has no numbers: it only stands for a value in a model. It can "
            "be given to layers, and to +, - and *. To cut it, use nk.Slice; for other maths, write a layer."
        )

    __getitem__ = __pow__ = __matmul__ = __rtruediv__ = __abs__ = __lt__ = __le__ = __gt__ = __ge__ = __array__


@advising
class Input(Symbolic):
    """Stands for one input of an `nk.Model`.

    Call layers on it to build the model. Each call gives a value that has a `shape` too, but no numbers.

    Args:
        shape: The sizes of one row, such as `(7,)`. For sequences of any length the first is None, as in `(None, 3)`.
        name: What the input is called in `fit` and `predict`. By default it is "input", or "input_1", "input_2"...
        dtype: `"int32"` for whole numbers such as ids. By default it holds the model's floats.

    Attributes:
        name: The name that it was given, or None.

    Example:
        >>> words = nk.Input((None,), name="words", dtype="int32")
        >>> vectors = nk.Embedding(1000, 16)(words)
        >>> vectors.shape  # any number of rows, of any length
        (None, None, 16)
        >>> nk.Model(words, nk.LSTM(8)(vectors)).output_shape
        (8,)
    """

    def __init__(self, shape: Sequence[int | None], *, name: str | None = None, dtype: Any = None) -> None:
        self._shape = checked_shape(shape, "Input")
        self.name = _NAME.check(name, "Input")
        is_whole = dtype is not None and dtype_name(dtype) == "int32"
        super().__init__(tuple(TIME if dim is None else dim for dim in self._shape), "int32" if is_whole else "float32")

    @property
    def _title(self) -> str:
        return f"the input {self.name}" if self.name else f"the input of shape {self._shape}"

    def __repr__(self) -> str:
        named = f", name={self.name!r}" * bool(self.name)
        return f"Input({self._shape}{named}{', dtype=int32' * (self._dtype == 'int32')})"

    def _spec(self, name: str) -> InputSpec:
        return InputSpec(self._shape, name, self._dtype == "int32")


def architecture_of(inputs: Any, outputs: Any, dtype: str) -> tuple[Architecture, Tie]:
    """The layers between the inputs and the outputs, in the order in which they were called, and their ties."""
    starts, ends = entries(inputs), entries(outputs)
    if not starts or not all(isinstance(each, Input) for each in starts):
        hint = " For a list of layers, use nk.Sequential." * any(isinstance(each, Layer) for each in starts)
        raise OptionError(f"A model's inputs are an nk.Input, or a list or a dict of them, not {inputs!r:.200}.{hint}")
    if not ends or not all(isinstance(each, Symbolic) for each in ends):
        hint = " Call a layer on its input, as in nk.Dense(1)(x)." * any(isinstance(each, Layer) for each in ends)
        raise OptionError(
            f"A model's outputs are what layers give, or a list or a dict of that, not {outputs!r:.200}.{hint}"
        )
    usual = ["input"] if len(starts) == 1 else [f"input_{i}" for i in range(1, len(starts) + 1)]
    names = list(inputs) if isinstance(inputs, Mapping) else [x.name or n for x, n in zip(starts, usual, strict=True)]
    check_names("inputs", names)
    check_names("outputs", list(outputs) if isinstance(outputs, Mapping) else ())
    makings = _makings(starts, names, ends)
    places: dict[Any, int] = {each: i for i, each in enumerate([*starts, *makings])}
    positions: dict[Tie, tuple[int, Layer]] = {}

    def source(node: Symbolic) -> ValueRef:
        return ValueRef(places[node._making or node], node._key)

    calls = []
    for each in makings:
        position, _ = positions.setdefault(tie_of(each.layer), (len(positions), each.layer))
        calls.append(LayerCall(position, shaped_like(each.given, [*map(source, entries(each.given))])))
    wiring = Wiring(
        len(starts), tuple(calls), tuple(map(source, ends)), tuple(outputs) if isinstance(outputs, Mapping) else None
    )
    root, layers = Tie(), checked_layers([layer for _, layer in positions.values()])
    root.inner.update(enumerate(positions))
    specs = tuple(each._spec(name) for each, name in zip(starts, names, strict=True))
    return Architecture(specs, tuple(layers), dtype, wiring), root


def _makings(starts: Sequence[Symbolic], names: Sequence[str], ends: Sequence[Symbolic]) -> list[_Making]:
    found: dict[_Making, None] = {}
    reached, waiting = set[Symbolic](), list(ends)
    while waiting:
        if (making := (node := waiting.pop())._making) is None:
            reached.add(node)
        elif making not in found:
            found[making] = None
            waiting += entries(making.given)
    for node in reached.difference(starts):
        raise ShapeError(f"The outputs need {node._title}, which is not among the model's inputs. Add it to them.")
    for i, (node, name) in enumerate(zip(starts, names, strict=True)):
        if node not in reached:
            raise ShapeError(f"The input {name} is not connected to any output. Call a layer on it, or leave it out.")
        if node in starts[:i]:
            raise ShapeError(f"The input {name} is listed twice. List it once: any number of layers can take it.")
    return sorted(found, key=lambda each: each.order)
