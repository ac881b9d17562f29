"""Padding that is marked by a value, wherever in a sequence it stands."""

from dataclasses import KW_ONLY
from typing import Any

from netkiln.graph import Tensor, ops
from netkiln.graph.sizes import Shape
from netkiln.layers.base import LAYERS, Context, Layer, Misfit
from netkiln.layers.blocks import as_stack
from netkiln.layers.embedding import marked_steps
from netkiln.layers.padded_steps import by_step
from netkiln.layers.recurrent import Bidirectional, Cell
from netkiln.options import option


def _stack_or_none(value: Any) -> Any:
    return None if value is None else as_stack(value)


@LAYERS.add
class Masking(Layer):
    """Has layers skip the steps that hold only `mask_value`.

    Use it for sequences that you have padded yourself. The masked steps become 0, and count as padding wherever they
    stand: a recurrent layer keeps its state over them and gives 0, and attention and global pooling leave them out.

    Without `layers`, the mask follows the output through all later layers, and the loss leaves those steps out too.
    With `layers`, it holds only inside the block.

    Equation:
        mask = whether any feature of the step differs from mask_value
        y = layers(x where mask, else 0)

    Shapes:
        It takes (time, features), or (time,) ids for an `nk.Embedding`. Without `layers` the shape stays.

    Example:
        >>> model = nk.Sequential([nk.Masking(), nk.GlobalAvgPool1D()])
        >>> print(model.predict([[[2], [4], [0], [0]]]))  # the mean of 2 and 4 alone
        [[3.]]
    """

    family, nests, knows_padding, keeps_whole_numbers = "Blocks", True, True, True
    layers: Any = option(
        None,
        "The layers that skip those steps. Without any, all later layers do",
        kind="stack",
        convert=_stack_or_none,
        suggested=(),
    )
    _: KW_ONLY
    mask_value: float = option(0.0, "The value that marks a step as padding")
    repeat: bool = option(False, "At a masked step, repeat the output of the step before", advanced=True)

    def build(self, shape: Shape) -> None:
        if self.layers is not None:
            vars(self).update(layers=self._built.attach([self.layers], shape)[0][0])

    def forward(self, x: Tensor, context: Context) -> Tensor:
        kept = marked_steps(x, self.mask_value, context)
        output, outer = ops.where(by_step(kept, x), x, 0), (context.marked, context.shows_masked)
        if self.layers is None:
            context.masks[output] = kept
        context.marked = kept
        for at, layer in enumerate(self.layers or ()):
            context.shows_masked = not any(map(_drops_masked, self.layers[at:]))
            output = context.call(layer, output)
        context.marked, context.shows_masked = outer
        return repeated(output, kept) if self.repeat else output


def _drops_masked(layer: Layer) -> bool:
    return layer.enabled and (isinstance(layer, Cell | Bidirectional) or len(layer._built.output_shape or ()) < 2)


def repeated(output: Tensor, kept: Tensor) -> Tensor:
    """At each step that is not `kept`, the output of the step before."""
    if output.ndim != 3 or output.shape[:2] != kept.shape:
        raise Misfit("layers that give an output for every step, or repeat=False,")

    def step(state: Any, given: Any) -> tuple[Any, Tensor]:
        last = ops.where(given[1][:, None], given[0], state[0])
        return (last,), last

    return ops.scan(step, [output[:, 0]], (output, kept))[1]
