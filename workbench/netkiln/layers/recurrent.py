"""`Cell`, the base of recurrent layers: a subclass writes one time step, and this runs it along a sequence."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

from netkiln.errors import OptionError, ShapeError
from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import constant, stored
from netkiln.graph.scan import State
from netkiln.graph.sizes import ROWS, Shape
from netkiln.layers.base import LAYERS, Context, Layer, Misfit, features, in_words
from netkiln.layers.blocks import as_stack
from netkiln.layers.network import apply
from netkiln.options import option


class Cell(Layer):
    """Declare the weights in `build`, and one time step in `step`. The state starts at zero."""

    knows_padding = True
    state_names: ClassVar[tuple[str, ...]] = ()  # of the state's parts, for `show`
    _: KW_ONLY
    return_sequences: bool = option(False, "Give the output of every step, not only of the last")

    def build(self, features: int) -> Sequence[int]:  # type: ignore[override]
        """Declares the weights for so many inputs a step, and returns the size of each part of the state."""
        raise NotImplementedError(f"{type(self).__name__} needs a method build(self, features).")

    def step(self, state: State, x: Tensor) -> tuple[Sequence[Tensor], Tensor]:
        """From the state's parts (rows, size) and an input (rows, features) to the new state and the output."""
        raise NotImplementedError(f"{type(self).__name__} needs a method step(self, state, x).")

    def show(self, state: State, x: Tensor) -> dict[str, Tensor]:
        """What `model.layer_states` gives of the step from this state and input. By default, the new state's parts."""
        parts, _ = self.step(state, x)
        numbered = ["state"] if len(parts) == 1 else [f"state {i + 1}" for i in range(len(parts))]
        return dict(zip(self.state_names if len(self.state_names) == len(parts) else numbered, parts, strict=True))

    def _shown_over_time(self, x: Tensor, context: Context) -> dict[str, Tensor]:
        names: list[str] = []

        def advance(state: State, given: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
            shown = self.show(state, given[0])
            names.extend(shown)
            return self._advance(state, given)[0], list(shown.values())

        zeros, real = [constant(0, x.dtype, (x.shape[0], size)) for size in self._sizes], context.real_steps(x)
        _, steps = ops.scan(advance, zeros, (x,) if real is None else (x, real), reverse=context.backwards)
        return dict(zip(names, steps, strict=True))

    def _prepare(self, shape: Shape) -> None:
        if len(shape) != 2:
            raise Misfit("a sequence (time, features)", self._advice(shape))
        sizes = self.build(features(shape))
        if not isinstance(sizes, list | tuple) or not all(isinstance(each, int) and each > 0 for each in sizes):
            raise ShapeError(f"build must return the sizes of the state's parts, such as (self.units,), not {sizes!r}.")
        dtype = self._built.network.dtype
        state = tuple(stored(f"state{i}", (ROWS, size), dtype) for i, size in enumerate(sizes))
        result = self.step(state, stored("x", (ROWS, shape[-1]), dtype))
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], list | tuple)):
            raise ShapeError("step must return the parts of the new state and the output, as in `return (h,), h`.")
        # The last output is read from the state. If it is no part of that already, it is carried along as one more.
        self._sizes = tuple(sizes)
        self._output_part = next((i for i, each in enumerate(result[0]) if each is result[1]), len(sizes))
        self._shapes = [(size,) for size in sizes] + [result[1].shape[1:]] * (self._output_part == len(sizes))

    def _advice(self, shape: Shape) -> str:
        earlier = [site for site in self._built.network.sites[:-1] if site.layer.enabled]
        if ends := [
            each.number for each in earlier if isinstance(each.layer, Cell) and not each.layer.return_sequences
        ]:
            return f"Set return_sequences=True on layer {' and '.join(ends)}."
        return "If these are the steps of one feature, add that axis with a Reshape layer." * (len(shape) == 1)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if carry := context.carry:
            first, given = carry.states[self], (x, carry.real, carry.fresh)
            if x.shape[1] == 1:
                last, y = self._advance(first, [each[:, 0] for each in given])
                carry.states[self], carry.inputs[self] = tuple(last), x[:, 0]
                return y[:, None]
            carry.states[self], steps = ops.scan(self._advance, first, given)
            return steps
        shapes = self._shapes[: len(self._sizes)] if self.return_sequences else self._shapes
        zeros, real = [constant(0, x.dtype, (x.shape[0], *shape)) for shape in shapes], context.real_steps(x)
        state, steps = ops.scan(self._advance, zeros, (x,) if real is None else (x, real), reverse=context.backwards)
        return steps if self.return_sequences else state[self._output_part]

    def _advance(self, state: State, given: Sequence[Tensor]) -> tuple[Sequence[Tensor], Tensor]:
        """`given` is the input; then perhaps whether the step is real; then perhaps whether it starts afresh."""
        if len(given) == 3:
            state = tuple(_chosen(given[2], 0, each) for each in state)
        parts, y = self.step(state[: len(self._sizes)], given[0])
        new = [*parts, *[y] * (len(state) - len(self._sizes))]
        if len(given) == 1 or len(new) != len(state):
            return new, y
        return [_chosen(given[1], a, b) for a, b in zip(new, state, strict=True)], _chosen(given[1], y, 0)


def _chosen(flags: Tensor, a: Any, b: Any) -> Tensor:
    """For each row, `a` or else `b`."""
    axes = (a if isinstance(a, Tensor) else b).ndim
    return ops.where(flags.reshape(flags.shape[0], *(1,) * (axes - 1)), a, b)


def RNN(cell: Cell, *, return_sequences: bool | None = None, **options: Any) -> Cell:
    """Keras's spelling. Here a cell is a layer already, so this is the cell with the given options."""
    if not isinstance(cell, Cell):
        raise OptionError(f"RNN takes a cell, such as nk.LSTM(8) or one of your own, not {cell!r:.80}.")
    return cell.replace(**options, **({} if return_sequences is None else {"return_sequences": return_sequences}))


def _path(value: Any) -> tuple[Layer, ...]:
    return as_stack([value] if isinstance(value, Layer) else value)


@LAYERS.add
class Bidirectional(Layer):
    """Runs a recurrent layer forwards, and a twin of it backwards.

    The twin has weights of its own. Its outputs are in the order of the input, and its last is that of the first step.
    """

    family, nests, knows_padding = "Recurrent", True, True
    layer: Any = option(help="The recurrent layer that runs forwards", kind="stack", convert=_path, suggested=())
    _: KW_ONLY
    backward_layer: Any = option((), "The one that runs backwards; a twin if empty", kind="stack", convert=_path)
    merge_mode: Literal["concat", "sum", "ave", "mul"] = option("concat", "How the two outputs become one")

    def build(self, shape: Shape) -> None:
        twins = tuple(each.replace(name=each.name and f"backward_{each.name}") for each in self.layer)
        (ahead, made), (back, other) = self._built.attach([self.layer, self.backward_layer or twins], shape)
        vars(self).update(layer=ahead, backward_layer=back)
        if not all(isinstance(each, Cell) for each in (*ahead, *back)):
            raise Misfit("recurrent layers inside it, and no others,")
        compared = slice(-1 if self.merge_mode == "concat" else None)
        if made[compared] != other[compared]:
            raise Misfit(f"two directions that end alike, not in {in_words(made)} and {in_words(other)},")

    def forward(self, x: Tensor, context: Context) -> Tensor:
        ahead = apply(self.layer, x, context)
        context.backwards = True
        back = apply(self.backward_layer, x, context)
        context.backwards = False
        if self.merge_mode == "concat":
            return ops.concatenate([ahead, back], -1)
        return {"sum": ahead + back, "ave": (ahead + back) * 0.5, "mul": ahead * back}[self.merge_mode]
