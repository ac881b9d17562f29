"""`Cell`, the base of recurrent layers: a subclass writes one time step, and this runs it along a sequence."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

from netkiln.arguments import advising
from netkiln.errors import OptionError, ShapeError
from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import as_tensor, constant, stored
from netkiln.graph.scan import State
from netkiln.graph.sizes import ROWS, Shape
from netkiln.layers.base import LAYERS, Context, Layer, Misfit, features, in_words
from netkiln.layers.blocks import as_stack
from netkiln.layers.context import Values, entries
from netkiln.layers.padded_steps import with_real_steps
from netkiln.options import option

Stepped = tuple[Sequence[Tensor], Tensor]
Sizes = Sequence[int | tuple[int, ...]]


class _Recurrent(Layer):
    knows_padding, takes_state = True, True

    def __call__(self, x: Any, context: Context | None = None, *, initial_state: Any = None) -> Any:
        """Connects the layer to a sequence in a graph; or, inside the `forward` of another layer, runs it.

        Args:
            x: The sequences.
            context: Inside `forward` it may be passed on, but need not be.
            initial_state: A value for each part of the state to start from, such as `[h, c]` for an LSTM.

        Returns:
            The layer's output. With `return_state`, a list of the output and the parts of the last state.
        """
        return super().__call__(x if initial_state is None else [x, *entries(initial_state)], context)


class Cell(_Recurrent):
    """The base class of recurrent layers: you write one time step, and netkiln runs it along the sequence.

    Declare the weights in `build`, and the step in `step`. `start`, `penalty` and `show` may be left out. A cell is a
    layer, so it goes straight into a model. It runs on every device, and learns by BPTT or by RTRL.

    Attributes:
        state_names: The names of the state's parts, such as `("h", "c")`, for `model.layer_states` and the Inside
            view. Without them the parts are `state 1`, `state 2` and so on, or just `state` if there is one.

    Example:
        >>> class Total(nk.Cell):
        ...     def build(self, features):
        ...         return (features,)
        ...     def step(self, state, x):
        ...         total = state[0] + x
        ...         return (total,), total
        >>> print(nk.Sequential([Total(return_sequences=True)]).predict([[[1], [2], [3]]]).ravel())
        [1. 3. 6.]
    """

    state_names: ClassVar[tuple[str, ...]] = ()  # of the state's parts, for `show`
    _: KW_ONLY
    return_sequences: bool = option(
        False, "Give the output of every step, not only of the last. A recurrent layer after it needs that"
    )

    def build(self, features: int) -> Sizes:  # type: ignore[override]
        """Declares the cell's weights, and says how large its state is.

        Args:
            features: How many inputs each step has.

        Returns:
            The size of each part of the state, or its shape. `(16, (8, 4))` means a vector and a matrix.

        Example:
            >>> class Plain(nk.Cell):
            ...     def build(self, features):
            ...         self.kernel, self.recurrent = self.weight((features, 4)), self.weight((4, 4), "orthogonal")
            ...         return (4,)
            ...     def step(self, state, x):
            ...         h = nk.ops.tanh(x @ self.kernel + state[0] @ self.recurrent)
            ...         return (h,), h
            >>> nk.Sequential([Plain()], input_shape=(None, 2)).output_shape
            (4,)
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method build(self, features).")

    def step(self, state: State, x: Tensor) -> Stepped:
        """Computes one time step, for a batch of sequences.

        It must keep the rows apart, and cannot hold a convolution or a scan.

        Args:
            state: The parts of the state before this step, each a tensor (rows, ...).
            x: This step's input, (rows, features).

        Returns:
            A pair: the parts of the new state, and this step's output.

        Example:
            >>> class Change(nk.Cell):
            ...     def build(self, features):
            ...         return (features,)
            ...     def step(self, state, x):
            ...         return (x,), x - state[0]  # remembers x, and gives how much it has changed
            >>> print(nk.Sequential([Change(return_sequences=True)]).predict([[[1], [4], [9]]]).ravel())
            [1. 3. 5.]
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method step(self, state, x).")

    def start(self) -> Sequence[Any]:
        """Gives the state before the first step, which is zeros unless you write this method.

        Returns:
            A value for each part of the state, without the rows: a number, an array, or a weight to be learned.

        Example:
            >>> class WarmRNN(nk.SimpleRNN):
            ...     def start(self):
            ...         return [5]
            >>> cell = WarmRNN(1, activation="linear", recurrent_initializer="identity")
            >>> print(nk.Sequential([cell]).predict(np.zeros((1, 3, 1))))
            [[5.]]
        """
        return [0] * len(self._shapes)

    def penalty(self, state: State, x: Tensor) -> Tensor | None:
        """Gives what one step adds to the loss, which is nothing unless you write this method.

        It may call `step`, since equal computations are done only once. A penalty counts as much as the next step that
        has a target. So the penalties are summed over a sequence with one target, and averaged like the loss where each
        step has one. That holds for BPTT and for online learning alike.

        Args:
            state: The parts of the state before this step, as in `step`.
            x: This step's input, (rows, features).

        Returns:
            A tensor with one number for each row, or None.

        Example:
            >>> class TaxedRNN(nk.SimpleRNN):
            ...     def penalty(self, state, x):
            ...         return x.sum(-1)
            >>> model = nk.Sequential([TaxedRNN(1, kernel_initializer="zeros")])
            >>> model.evaluate([[[1], [2], [3]]], [0.0], loss="mse")["loss"]  # no error, plus 1 + 2 + 3
            6.0
        """
        return None

    def show(self, state: State, x: Tensor) -> dict[str, Tensor]:
        """Chooses what `model.layer_states` and the Inside view show of one step.

        Unless you write this method, they show the parts of the new state. It may call `step`, since equal computations
        are done only once.

        Args:
            state: The parts of the state before this step, as in `step`.
            x: This step's input, (rows, features).

        Returns:
            A dict of tensors (rows, ...), by the names to show them under.

        Example:
            >>> class WatchedGRU(nk.GRU):
            ...     def show(self, state, x):
            ...         new, h = self.step(state, x)
            ...         return {"change": h - state[0]}
            >>> model = nk.Sequential([WatchedGRU(4)], input_shape=(None, 2))
            >>> model.layer_states(0, np.ones((1, 10, 2)))["change"].shape
            (1, 10, 4)
        """
        parts, _ = self.step(state, x)
        numbered = ["state"] if len(parts) == 1 else [f"state {i + 1}" for i in range(len(parts))]
        return dict(zip(self.state_names if len(self.state_names) == len(parts) else numbered, parts, strict=True))

    def _prepare(self, shape: Any) -> None:
        shape = shape[0] if isinstance(shape, list) else shape
        if self._gives_state and self._built.network.is_chain and not any(x.has_scope for x in self._built.ancestors()):
            raise Misfit("an nk.Model for its several outputs,", "In a Sequential, set return_state=False.")
        if len(shape) != 2:
            raise Misfit("a sequence (time, features)", self._advice(shape))
        self._shapes: list[tuple[int, ...]] = _checked_shapes(self.build(features(shape)))
        dtype = self._built.network.dtype
        state = tuple(stored(f"state{i}", (ROWS, *each), dtype) for i, each in enumerate(self._shapes))
        result = self.step(state, x := stored("x", (ROWS, shape[-1]), dtype))
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], list | tuple)):
            raise ShapeError("step must return the parts of the new state and the output, as in `return (h,), h`.")
        if not isinstance(first := self.start(), list | tuple) or len(first) != len(state):
            raise ShapeError(f"start must return a value for each of {len(state)} state parts, not {first!r:.80}.")
        if (penalty := self.penalty(state, x)) is not None and getattr(penalty, "shape", None) != (ROWS,):
            raise ShapeError(f"penalty must return a tensor with one number for each row, not {penalty!r:.80}.")
        self._output_shape = result[1].shape[1:]
        self._output_part = next((i for i, each in enumerate(result[0]) if each is result[1]), len(state))
        # What a stream keeps: each part flat, and then the penalty that no target has paid yet.
        self._sizes = (*map(math.prod, self._shapes), *[1] * (penalty is not None))

    def _advice(self, shape: Shape) -> str:
        earlier = [site for site in self._built.network.sites[:-1] if runs_by_itself(site.layer)]
        if ends := [each.number for each in earlier if len(each.output_shape or ()) == 1]:
            return f"Set return_sequences=True on layer {' and '.join(ends)}."
        if len(shape) == 1 and not self._built.network.is_chain:
            return "If a recurrent layer gives it, set return_sequences=True there."
        return "If these are the steps of one feature, add that axis with a Reshape layer." * (len(shape) == 1)

    @property
    def _gives_steps(self) -> bool:
        return self.return_sequences

    @property
    def _gives_state(self) -> bool:
        return False

    def forward(self, x: Values, context: Context) -> Values:
        x, *initial = entries(x)
        if carry := context.carry:
            if initial or self._gives_state:
                raise OptionError(
                    f"The initial_state or return_state of {self._built.title} needs whole sequences. Use plain BPTT."
                )
            first, given = carry.states[self], (x, carry.real, carry.fresh, carry.taught)
            if x.shape[1] == 1:
                last, found = self._carry_on(first, [each[:, 0] for each in given])
                carry.states[self], carry.inputs[self] = tuple(last), x[:, 0]
                steps: Sequence[Tensor] = [each[:, None] for each in found]
            else:
                carry.states[self], steps = ops.scan(self._carry_on, first, given)
            context.penalties += steps[1:]
            return steps[0]
        # The last output is read from the state. If it is no part of that already, it is carried along as one more.
        carries_output = not self._gives_steps and self._output_part == len(self._shapes)
        output = [constant(0, x.dtype, (x.shape[0], *self._output_shape))] * carries_output
        state, steps = self._scanned(self._advance, (*self._first(x, initial), *output), x, context)
        context.penalties += steps[1:]
        y = steps[0] if self._gives_steps else state[self._output_part]
        return [y, *state[: len(self._shapes)]] if self._gives_state else y

    def _shown_over_time(self, x: Values, context: Context) -> dict[str, Tensor]:
        x, *initial = entries(x)
        names: list[str] = []

        def advance(state: State, given: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
            shown = self.show(state, given[0])
            if not isinstance(shown, dict) or not all(isinstance(each, Tensor) for each in shown.values()):
                raise ShapeError(f'show must return a dict of tensors, such as {{"h": h}}, not {shown!r:.80}.')
            names.extend(shown)
            return self._advance(state, given)[0], list(shown.values())

        steps = self._scanned(advance, tuple(self._first(x, initial)), x, context)[1]
        return dict(zip(names, steps, strict=True))

    def _scanned(self, advance: Any, first: State, x: Tensor, context: Context) -> tuple[State, Sequence[Tensor]]:
        real = context.real_steps(x)
        x = with_real_steps(x, real) if self._built.has_own_code else x
        return ops.scan(advance, first, (x,) if real is None else (x, real), reverse=context.backwards)

    def _first(self, x: Tensor, initial: Sequence[Tensor] = ()) -> list[Tensor]:
        if initial and [each.shape[1:] for each in initial] != self._shapes:
            raise Misfit(f"a sequence, and as its initial_state {' and '.join(map(in_words, self._shapes))},")
        values = (as_tensor(each, x.dtype).astype(x.dtype) for each in initial or self.start())
        return [ops.broadcast_to(each, (x.shape[0], *shape)) for each, shape in zip(values, self._shapes, strict=True)]

    def _advance(self, state: State, given: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """From the input, and perhaps whether the step is real, to the new state, the output and perhaps a penalty."""
        own = state[: len(self._shapes)]
        (parts, y), penalty = self.step(own, given[0]), self.penalty(own, given[0])
        new, found = [*parts, *[y] * (len(state) - len(own))], [y] if penalty is None else [y, penalty]
        if len(given) == 1 or len(new) != len(state):
            return new, found
        real = given[1]
        return [_chosen(real, a, b) for a, b in zip(new, state, strict=True)], [_chosen(real, a, 0) for a in found]

    def _carry_on(self, kept: State, given: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """A step of a stream, whose penalty is all that is owed since the last target."""
        x, real, fresh, taught = given
        state = [_chosen(fresh, a, b.reshape(a.shape)) for a, b in zip(self._first(x), kept, strict=False)]
        # The output of a step that is padding stays as it is, since zeros could become NaN in a later layer.
        parts, (y, *penalty) = self._advance(tuple(state), (x,))
        parts = [_chosen(real, a, b) for a, b in zip(parts, state, strict=True)]
        owed = [_chosen(real, each, 0) + ops.where(fresh, 0, kept[-1][:, 0]) for each in penalty]
        new = [*parts, *(ops.where(taught, 0, each) for each in owed)]
        return [a.reshape(b.shape) for a, b in zip(new, kept, strict=True)], [y, *owed]


def runs_by_itself(layer: Layer) -> bool:
    """Whether it is a cell that goes along a sequence, and not one whose steps another cell takes for it."""
    parent = layer._built.parent
    return (
        isinstance(layer, Cell)
        and layer.enabled
        and not layer._built.is_part
        and not (parent and isinstance(parent.layer, Cell))
    )


def _checked_shapes(sizes: Any) -> list[tuple[int, ...]]:
    if isinstance(sizes, list | tuple):
        shapes = [each if isinstance(each, tuple) else (each,) for each in sizes]
        if all(shapes) and all(isinstance(dim, int) and dim > 0 for shape in shapes for dim in shape):
            return shapes
    raise ShapeError(f"build must return the sizes of the state's parts, such as (self.units,), not {sizes!r}.")


def _chosen(flags: Tensor, a: Any, b: Any) -> Tensor:
    """For each row, `a` or else `b`."""
    axes = (a if isinstance(a, Tensor) else b).ndim
    return ops.where(flags.reshape(flags.shape[0], *(1,) * (axes - 1)), a, b)


@advising
def RNN(cell: Cell, *, return_sequences: bool | None = None, **options: Any) -> Cell:
    """Makes a layer of a cell, as Keras spells it.

    In netkiln a cell is a layer already, so you need this only for code that comes from Keras.

    Args:
        cell: A recurrent layer, such as `nk.LSTM(8)` or a cell of your own.
        return_sequences: Whether to give the output of every step. None keeps the cell's own setting.
        **options: Other options of the cell to change, such as `name`.

    Returns:
        A copy of the cell with those options.

    Example:
        >>> nk.RNN(nk.GRU(8), return_sequences=True)
        GRU(8, return_sequences=True)
    """
    if not isinstance(cell, Cell):
        raise OptionError(f"RNN takes a cell, such as nk.LSTM(8) or one of your own, not {cell!r:.80}.")
    return cell.replace(**options, **({} if return_sequences is None else {"return_sequences": return_sequences}))


def as_path(value: Any) -> tuple[Layer, ...]:
    return as_stack([value] if isinstance(value, Layer) else value)


@LAYERS.add
class Bidirectional(_Recurrent):
    """Runs a recurrent layer forwards, and a twin of it backwards.

    Each output then knows both what came before it and what comes after. That helps to classify a whole text or
    recording, but cannot be used to predict each next step. The twin has weights of its own. Its outputs are put back
    in the order of the input, and its last output is the one at the first step. A state, given or returned, has the
    parts of the forward layer and then those of the twin.

    Equation:
        y = merge(layer(x), reverse(backward_layer(reverse(x))))

    Shapes:
        (time, features) to (2 × units,), or to (time, 2 × units) if the layer has `return_sequences`. A `merge_mode`
        other than `"concat"` gives units in place of 2 × units.

    Example:
        >>> nk.Sequential([nk.Bidirectional(nk.GRU(8, return_sequences=True))], input_shape=(10, 3)).output_shape
        (10, 16)
    """

    family, nests = "Recurrent", True
    layer: Any = option(help="The recurrent layer that runs forwards", kind="stack", convert=as_path, suggested=())
    _: KW_ONLY
    backward_layer: Any = option(
        (), "The layer that runs backwards. By default it is a twin of the other", kind="stack", convert=as_path
    )
    merge_mode: Literal["concat", "sum", "ave", "mul"] = option(
        "concat", "How the two outputs become one: joined, summed, averaged or multiplied"
    )

    def build(self, shape: Any) -> None:
        shape = shape[0] if isinstance(shape, list) else shape
        twins = tuple(each.replace(name=each.name and f"backward_{each.name}") for each in self.layer)
        (ahead, made), (back, other) = self._built.attach([self.layer, self.backward_layer or twins], shape)
        vars(self).update(layer=ahead, backward_layer=back)
        if not all(isinstance(each, Cell) for each in (*ahead, *back)):
            raise Misfit("recurrent layers inside it, and no others,")
        compared = slice(-1 if self.merge_mode == "concat" else None)
        if made[compared] != other[compared]:
            raise Misfit(f"two directions that end alike, not in {in_words(made)} and {in_words(other)},")

    def forward(self, x: Values, context: Context) -> Values:
        x, *initial = entries(x)
        if len(initial) % 2 or (initial and not self.layer):
            raise Misfit("a sequence, and an initial_state for each direction,")
        halves = initial[: len(initial) // 2], initial[len(initial) // 2 :]
        ahead, *state = entries(context.chain(self.layer, [x, *halves[0]] if initial else x))
        context.backwards = True
        back, *twins_state = entries(context.chain(self.backward_layer, [x, *halves[1]] if initial else x))
        context.backwards = False
        y = self._merged(ahead, back)
        return [y, *state, *twins_state] if state or twins_state else y

    def _merged(self, ahead: Tensor, back: Tensor) -> Tensor:
        if self.merge_mode == "concat":
            return ops.concatenate([ahead, back], -1)
        return {"sum": ahead + back, "ave": (ahead + back) * 0.5, "mul": ahead * back}[self.merge_mode]
