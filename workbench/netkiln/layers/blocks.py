"""Layers that hold other layers."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

from netkiln.errors import OptionError
from netkiln.graph import Tensor, ops
from netkiln.graph.sizes import Shape
from netkiln.layers.activations import activation_option
from netkiln.layers.base import LAYERS, Context, Layer, Misfit, checked_layers, in_words
from netkiln.layers.shaping import axis_option, row_axis
from netkiln.options import from_config, option


def as_stack(value: Any) -> tuple[Layer, ...]:
    if isinstance(value, list | tuple):
        value = [from_config(each, LAYERS) if isinstance(each, Mapping) else each for each in value]
    return tuple(checked_layers(value))


def _stacks(value: Any) -> tuple[tuple[Layer, ...], ...]:
    if not isinstance(value, list | tuple) or not value or not all(isinstance(each, list | tuple) for each in value):
        raise OptionError(f"it must be lists of layers, such as [[nk.Dense(4)], []], but is {value!r:.80}.")
    return tuple(map(as_stack, value))


@LAYERS.add
class Residual(Layer):
    """Adds its input to what its layers make of it.

    This skip connection lets the gradient pass straight through, so a deep network is easier to train. If the layers
    change the shape, give it a `shortcut` that changes the input's shape in the same way.

    Equation:
        y = activation(layers(x) + shortcut(x))

    Shapes:
        Any shape, to the shape that both paths end in.

    Example:
        >>> print(nk.Sequential([nk.Residual([nk.Rescaling(10)])]).predict([[1, 2]]))  # 10 × x + x
        [[11. 22.]]
    """

    family, nests, knows_padding, keeps_whole_numbers = "Blocks", True, True, True
    layers: Any = option(help="The layers on the main path", kind="stack", convert=as_stack, suggested=())
    _: KW_ONLY
    shortcut: Any = option((), "Layers that give the input the main path's shape", kind="stack", convert=as_stack)
    activation: str = activation_option()

    def build(self, shape: Shape) -> None:
        (main, made), (shortcut, passed) = self._built.attach([self.layers, self.shortcut], shape)
        vars(self).update(layers=main, shortcut=shortcut)
        if made != passed:
            raise Misfit(
                f"two paths that end in one shape, not {in_words(made)} and {in_words(passed)},",
                'Make its layers keep the shape (padding="same"), or give it a shortcut that changes it likewise.',
            )

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return context.activated(self.activation, context.chain(self.layers, x) + context.chain(self.shortcut, x))


@LAYERS.add
class Concat(Layer):
    """Runs several branches on its input, and joins their outputs.

    An empty branch passes the input through. To join values in an `nk.Model`, use `nk.Concatenate`.

    Equation:
        y = [branch₁(x), branch₂(x), ...]

    Shapes:
        The branches' sizes along `axis` are added up. Their other sizes must agree.

    Example:
        >>> print(nk.Sequential([nk.Concat([[], [nk.Rescaling(10)]])]).predict([[1, 2]]))
        [[ 1.  2. 10. 20.]]
    """

    family, nests, knows_padding, keeps_whole_numbers = "Blocks", True, True, True
    branches: Any = option(help="The layers of each branch", kind="stacks", convert=_stacks, suggested=((), ()))
    _: KW_ONLY
    axis: int = axis_option("The axis to join along")

    def build(self, shape: Shape) -> None:
        vars(self).update(branches=tuple(layers for layers, _ in self._built.attach(self.branches, shape)))

    def forward(self, x: Tensor, context: Context) -> Tensor:
        outputs = [context.chain(branch, x) for branch in self.branches]
        axis = row_axis(self.axis, outputs[0])
        if len({(each.ndim, each.shape[:axis], each.shape[axis + 1 :]) for each in outputs}) > 1:
            shapes = " and ".join(in_words(each.shape[1:]) for each in outputs)
            raise Misfit(f"branches whose outputs differ only along axis {self.axis}, not {shapes},")
        return ops.concatenate(outputs, axis)
