"""`Context`: one pass through a network. It calls the layers, and carries masks and lengths along with the values."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from netkiln.errors import ShapeError, StateError
from netkiln.graph import Tensor, ops, random
from netkiln.graph.primitives import arange, constant, floating, shape_of
from netkiln.graph.sizes import ROWS, Dim, Shape
from netkiln.graph.steps import opaque
from netkiln.graph.tensor import FLOATS, depending_on, in_order
from netkiln.graph.tracing import author, written_by
from netkiln.layers.activations import ACTIVATIONS
from netkiln.layers.padded_steps import by_step, check_steps_apart, with_real_steps
from netkiln.layers.spans import Spans
from netkiln.layers.window_units import WindowUnits
from netkiln.registry import is_built_in

if TYPE_CHECKING:
    from netkiln.layers.base import Layer

Values: TypeAlias = Any  # what a layer takes or gives: one thing, or a list, a tuple or a dict of them


def entries(values: Values) -> list[Any]:
    if isinstance(values, Mapping):
        return list(values.values())
    return list(values) if isinstance(values, list | tuple) else [values]


def shaped_like(values: Values, new: Sequence[Any]) -> Values:
    """The reverse of `entries`."""
    if isinstance(values, Mapping):
        return dict(zip(values, new, strict=True))
    return list(new) if isinstance(values, list | tuple) else new[0]


@dataclass
class Carry:
    """In a stream, what the cells start from. They give an output at every step, and leave their new states here."""

    states: dict["Layer", tuple[Tensor, ...]]
    real: Tensor  # (rows, time): false where a step is padding
    fresh: Tensor  # (rows, time): true where the state is reset before a step
    taught: Tensor  # (rows, time): true where a step has a target
    inputs: dict["Layer", Tensor] = field(default_factory=dict)  # of each cell that took a single step


@dataclass
class _Call:
    """A call of a layer that is under way."""

    context: "Context"
    layer: "Layer"
    masks: dict[Tensor, Tensor | None]  # of its inputs
    given: list[Tensor] = field(default_factory=list)  # to the layers that it calls, and to `add_loss`
    taken: list[Tensor] = field(default_factory=list)  # from those layers
    reads_mask: bool = False


_frame: ContextVar[_Call | None] = ContextVar("frame", default=None)


def call_inside(part: "Layer", x: Values) -> Values:
    """For a layer that another holds as an attribute, and calls on its tensors."""
    if (frame := _frame.get()) is None:
        raise StateError(
            "A layer can be called on tensors only inside the forward of another. To build a model, call it on an "
            "nk.Input; to get numbers, use model.predict."
        )
    x = shaped_like(x, [frame.context.same_steps(each, opaque(each)) for each in entries(x)])
    return frame.context.call(frame.layer._built.part(part, x).layer, x)


@dataclass
class Context:
    """What a layer's `forward` is given beside its input.

    It tells the layer whether the model is training. Through it, the layer can draw random numbers, add to the loss,
    update a statistic, and learn which steps of a sequence are padding.

    Attributes:
        training: True while the model learns, and False while it predicts or is scored.

    Example:
        >>> class LoudInTraining(nk.Layer):
        ...     def forward(self, x, context):
        ...         return 10 * x if context.training else x
        >>> print(nk.Sequential([LoudInTraining()]).predict([[1, 2]]))
        [[1. 2.]]
    """

    training: bool = False
    key: Tensor | None = None  # differs from step to step
    updates: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    outputs: dict[str, Values] = field(default_factory=dict)  # of each layer, by name
    attention: dict[str, Tensor] = field(default_factory=dict)  # (rows, ..., heads, queries, keys), by layer
    checks: list[tuple[Tensor, Tensor, str]] = field(default_factory=list)
    penalties: list[Tensor] = field(default_factory=list)  # (rows, time), of each cell that adds to the loss
    losses: list[Tensor] = field(default_factory=list)  # from `add_loss`: a number, or one for each row
    lengths: dict[Dim, Tensor] = field(default_factory=dict)  # of the sequences, for each axis that is padded
    masks: dict[Tensor, Tensor] = field(default_factory=dict)  # (rows, time) for a value: false at the steps to skip
    members: dict[Tensor, list[Tensor]] = field(default_factory=dict)  # the outputs that an ensemble's is the mean of
    quantiles: dict[Tensor, dict[float, Tensor]] = field(default_factory=dict)  # around an output, by level
    rescaling: WindowUnits | None = None  # that a WindowScaling has done, and the end of its model will undo
    rescaled: dict[Tensor, tuple[WindowUnits, Tensor]] = field(default_factory=dict)  # of an output, and it before
    marked: Tensor | None = None  # the mask of all the sequences inside a Masking block, or inside one layer
    shows_masked: bool = False  # what becomes of those steps is a part of the block's output
    backwards: bool = False  # cells run from the last step to the first
    carry: Carry | None = None
    dtype: str = "float32"  # the model's
    spans: tuple[Tensor, Spans] | None = None  # the token ids that TOKENS counts
    trims: bool = True  # whether TOKENS will have a value
    _draws: int = 0

    def uniform(self, like: Tensor | Shape) -> Tensor:
        """Draws random numbers from 0 up to 1, which are new at each training step.

        Call it only under `if context.training:`. The model's `seed` decides the numbers.

        Args:
            like: A tensor whose shape and type they take; or a shape, such as `(x.shape[0], 8)`.

        Returns:
            A tensor of that shape.

        Example:
            >>> class Jitter(nk.Layer):
            ...     def forward(self, x, context):
            ...         return x + context.uniform(x) if context.training else x
            >>> model = nk.Sequential([nk.Dense(1), Jitter()], seed=0)
            >>> zeros = np.zeros((1000, 1))
            >>> history = model.fit(zeros, zeros, loss="mae", batch_size=1000, progress=False)
            >>> round(history["loss"][0], 1)  # the mean of the noise
            0.5
        """
        if self.key is None:
            raise StateError("Random numbers are drawn only in training. Ask for them under `if context.training:`.")
        return self._drawn(floating(like) if isinstance(like, Tensor) else constant(0, self.dtype, shape_of(like)))

    def _drawn(self, like: Tensor) -> Tensor:
        assert self.key is not None
        self._draws += 1
        return random.uniform(random.derive(self.key, self._draws), like.shape, like.dtype)

    def normal(self, like: Tensor | Shape) -> Tensor:
        """Draws standard normal numbers, which are new at each training step.

        Call it only under `if context.training:`. The model's `seed` decides the numbers.

        Args:
            like: A tensor whose shape and type they take; or a shape, such as `(x.shape[0], 8)`.

        Returns:
            A tensor of that shape.

        Example:
            >>> class Noise(nk.Layer):
            ...     def forward(self, x, context):
            ...         return x + 2 * context.normal(x) if context.training else x
            >>> model = nk.Sequential([nk.Dense(1), Noise()], seed=0)
            >>> zeros = np.zeros((1000, 1))
            >>> history = model.fit(zeros, zeros, loss="mse", batch_size=1000, progress=False)
            >>> round(history["loss"][0])  # the variance of the noise
            4
        """
        radius = ops.sqrt(-2 * ops.log1p(-self.uniform(like)))  # Box and Muller's method
        return radius * ops.cos(2 * math.pi * self.uniform(like))

    def add_loss(self, value: Tensor) -> None:
        """Adds the mean of a tensor to the model's loss, in training and in scoring.

        A model whose layers add losses can be trained without targets.

        Args:
            value: A tensor of any shape. The padding of sequences is left out of its mean.

        Example:
            >>> class Sparse(nk.Layer):
            ...     def forward(self, x, context):
            ...         context.add_loss(abs(x))
            ...         return x
            >>> nk.Sequential([Sparse()]).evaluate([[1.0, -3.0]], [[1.0, -3.0]])["loss"]  # no error, plus (1 + 3) / 2
            2.0
        """
        if not isinstance(value, Tensor) or any(each.op == "placeholder" for each in in_order([value])):
            raise ShapeError(f"add_loss takes a tensor, from outside any scan's step, but gets {value!r:.80}.")
        if frame := _frame.get():
            frame.given.append(value)
        value, kept = floating(value), int(value.shape[:1] == (ROWS,))
        if (real := self.real_steps(value)) is not None and kept:
            share = ops.maximum(real.astype(value.dtype).sum(1), 1) / value.shape[1]
            self.losses.append(self.without_padding(value).mean(range(1, value.ndim)) / share)
        else:
            self.losses.append(value.mean(range(kept, value.ndim)))

    def mask(self, x: Tensor) -> Tensor:
        """Tells which steps of some sequences are real, and which are padding or masked.

        A layer that asks for the mask is trusted to leave those steps out, and so may look along time.

        Args:
            x: A batch of sequences (rows, time, ...), such as the layer's input.

        Returns:
            A tensor of bools (rows, time), which is true at the real steps.

        Example:
            >>> class Total(nk.Layer):
            ...     def forward(self, x, context):
            ...         return nk.ops.where(context.mask(x)[..., None], x, 0).sum(1)
            >>> model = nk.Sequential([Total()], input_shape=(None, 1))
            >>> print(model.predict([[[1], [2], [3]], [[5]]]).ravel())  # a long sequence and a short one
            [6. 5.]
        """
        if not isinstance(x, Tensor) or x.ndim < 2:
            raise ShapeError(f"Only sequences (rows, time, ...) have a mask, unlike {x!r:.80}.")
        if frame := _frame.get():
            frame.reads_mask = True
        return constant(True, "bool", x.shape[:2]) if (real := self.real_steps(x)) is None else real

    def members_of(self, output: Tensor) -> list[Tensor]:
        """The outputs of the networks that `output` is the average of, if it comes from an ensemble."""
        return [x for each in self.members.get(output, ()) for x in self.members_of(each) or [each]]

    def mapped(self, output: Tensor, rising: Callable[[Tensor], Tensor]) -> Tensor:
        """`rising(output)`, whose members and quantiles are those of `output` through the same function."""
        new = rising(output)
        if output in self.members:
            self.members[new] = [self.mapped(each, rising) for each in self.members[output]]
        if output in self.quantiles:
            self.quantiles[new] = {level: rising(each) for level, each in self.quantiles[output].items()}
        return new

    def scaled_back(self, output: Tensor) -> Tensor:
        """A model's output in the units of its inputs, if a WindowScaling has changed those."""
        if (units := self.rescaling) is None:
            return output

        def undone(value: Tensor) -> Tensor:
            whole = self.same_steps(value, units.undo(value))
            self.rescaled[whole] = units, value
            return whole

        return self.mapped(output, undone)

    def as_learned(self, targets: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
        """Both in the units that a loss takes them in."""
        rescaling, before = self.rescaled.get(output, (None, output))
        if rescaling is None:
            return targets, output
        return rescaling.weighed(rescaling.apply(targets)), rescaling.weighed(before)

    def update(self, weight: Tensor, value: Tensor) -> None:
        """Gives a weight that is not trainable a new value at the end of this training step.

        Use it for a running statistic, such as the moving averages of `nk.BatchNorm`.

        Args:
            weight: What `self.weight(..., trainable=False)` returned.
            value: The new value, a tensor of the same shape.

        Example:
            >>> class Counter(nk.Layer):
            ...     def build(self, shape):
            ...         self.steps = self.weight((1,), "zeros", trainable=False)
            ...     def forward(self, x, context):
            ...         if context.training:
            ...             context.update(self.steps, self.steps + 1)
            ...         return x
            >>> model = nk.Sequential([Counter(), nk.Dense(1)])
            >>> history = model.fit(np.ones((6, 1)), np.ones(6), batch_size=2, progress=False)
            >>> print(model.named_weights()["counter_1/steps"])
            [3.]
        """
        updates = dict(self.updates)
        if weight in updates and (frame := _frame.get()):  # a layer that is called twice goes on from its first call
            order = [each for each in in_order([value], lambda node: node not in frame.masks) if each is not weight]
            new, changed = {weight: updates[weight]}, depending_on([weight], order)
            for node in (each for each in order if each in changed and each not in frame.masks):
                new[node] = node.with_inputs([new.get(each, each) for each in node.inputs])
            value = new.get(value, value)
        self.updates[:] = (updates | {weight: value}).items()

    def require(self, holds: Tensor, values: Tensor, wanted: str) -> None:
        """Has the data checked before it is used: `holds` must be true for each of `values`."""
        self.checks.append((holds, values, wanted))

    def real_steps(self, x: Tensor) -> Tensor | None:
        """(rows, time), false at the steps of `x` that are padding; or None if it has none."""
        return self._within_lengths(x) if (mask := self._mask_of(x)) is None else mask

    def _mask_of(self, x: Tensor) -> Tensor | None:
        if (frame := _frame.get()) and frame.context is self and x in frame.masks:
            return frame.masks[x]
        fits = self.marked is not None and x.ndim > 2 and x.shape[:2] == self.marked.shape
        return self.masks.get(x, self.marked if fits else None)

    def _within_lengths(self, x: Tensor) -> Tensor | None:
        lengths = self.lengths.get(x.shape[1]) if x.ndim > 1 else None
        return None if lengths is None else arange(x.shape[1]) < lengths[:, None]

    def without_padding(self, x: Tensor, fill: float = 0) -> Tensor:
        """`x` with `fill` at the steps that are padding."""
        real = self.real_steps(x)
        return x if real is None else ops.where(by_step(real, x), x, fill)

    def same_steps(self, x: Tensor, new: Tensor) -> Tensor:
        """`new`, which from now on has the mask of `x`."""
        if x in self.masks:
            self.masks[new] = self.masks[x]
        if (frame := _frame.get()) and x in frame.masks:
            frame.masks[new] = frame.masks[x]
        return new

    def _for_own_code(self, x: Tensor) -> Tensor:
        """`x` with real values at the steps whose results nobody will see."""
        unseen = self._within_lengths(x) if self.shows_masked else self.real_steps(x)
        return self.same_steps(x, with_real_steps(x, unseen))

    def activated(self, name: str, x: Tensor) -> Tensor:
        """`x` through the activation of that name. A user's own is kept from the padding."""
        if self.real_steps(x) is None:
            return ACTIVATIONS[name](x)
        x = opaque(self._for_own_code(x) if ACTIVATIONS.is_own(name) else x)
        output = ACTIVATIONS[name](x)
        check_steps_apart(f"the activation {name} in {author()}", [x], [output], [output], [])
        return output

    def chain(self, layers: Sequence["Layer"], x: Values) -> Values:
        for layer in layers:
            x = self.call(layer, x)
        return x

    def call(self, layer: "Layer", x: Values) -> Values:
        site, output = layer._built, x
        if layer.enabled:
            with self.inside(layer, x) as frame:
                output = self._called(frame, x)
            if outer := _frame.get():
                outer.given += entries(x)
                outer.taken += entries(output)
        if not site.is_part:
            self.outputs[site.name] = output
        return output

    def through(self, layer: "Layer", x: Values) -> Values:
        """Where a subclass can watch the layers."""
        return layer.forward(x, self)

    @contextlib.contextmanager
    def inside(self, layer: "Layer", x: Values) -> Iterator[_Call]:
        frame, marked = _Call(self, layer, {each: self._mask_of(each) for each in entries(x)}), self.marked
        if not layer.keeps_masks_apart:
            self.marked = next((self.masks[each] for each in frame.masks if each in self.masks), marked)
        token = _frame.set(frame)
        try:
            with written_by(layer._built.title):
                yield frame
        finally:
            _frame.reset(token)
            self.marked = marked

    def typed_for(self, layer: "Layer", x: Values) -> Values:
        if layer.keeps_whole_numbers or not is_built_in(type(layer).forward):
            return x
        given = entries(x)
        return shaped_like(x, [a if a.dtype in FLOATS else self.same_steps(a, a.astype(self.dtype)) for a in given])

    def _called(self, frame: _Call, x: Values) -> Values:
        layer, inputs = frame.layer, entries(x := self.typed_for(frame.layer, x))
        if any(self.real_steps(each) is not None for each in inputs):
            if not is_built_in(type(layer).forward):
                inputs = [self._for_own_code(each) for each in inputs]
            if not layer.knows_padding:
                inputs = [self.same_steps(each, opaque(each)) for each in inputs]
            x = shaped_like(x, inputs)
        output = layer.forward(x, self) if layer._built.is_part else self.through(layer, x)
        outputs = [each for each in entries(output) if isinstance(each, Tensor)]
        if padded := [each for each in (*inputs, *frame.taken) if self.real_steps(each) is not None]:
            ends = [] if layer.knows_padding or frame.reads_mask else [*outputs, *frame.given]
            check_steps_apart(layer._built.title, padded, outputs, ends, [*inputs, *frame.taken])
        if self.masks and not layer.keeps_masks_apart:
            self._pass_masks_on(inputs[:1] if layer.attends else [*inputs, *frame.taken], outputs)
        return output

    def _pass_masks_on(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Where masks meet, a step is real if it is in any of them, as in Keras."""
        masks = dict.fromkeys(self.masks[each] for each in inputs if each in self.masks)
        for output in outputs:
            for mask in (each for each in masks if output.ndim > 2 and output.shape[:2] == each.shape):
                known = self.masks.setdefault(output, mask)
                self.masks[output] = known if known is mask or output in set(inputs) else known | mask
