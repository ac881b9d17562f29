"""`Sequential`: a model whose layers are one chain."""

from collections.abc import Sequence
from typing import Any

from netkiln.arguments import advising
from netkiln.errors import OptionError
from netkiln.layers.base import Layer, checked_layers
from netkiln.layers.pretrained import Pretrained
from netkiln.model.model import Model, checked_dtype
from netkiln.network.architecture import Architecture, InputSpec
from netkiln.network.nodes import Input
from netkiln.network.ports import checked_shape
from netkiln.network.ties import Tie


@advising
class Sequential(Model):
    """A model whose layers form a stack, each taking the output of the one before.

    It has all the methods and attributes of `nk.Model`, such as `fit`, `predict` and `save`.

    The model builds its own copies of the layers, so a layer that is listed twice has two sets of weights. Layers taken
    from another model's `layers` bring a copy of their weights. A whole model in the list shares its own.

    Args:
        layers: The layers, in order. The first entry may be an `nk.Input`.
        input_shape: The shape of one row, such as `(7,)`, or `(None, 3)` for sequences of any length. If it is left
            out, it is taken from the first data.
        device: Where it computes: a name from `nk.devices()`, such as `"cpu"`. `"auto"` chooses one that suits it.
        seed: Decides the first weights, the order of the rows and dropout. None draws one, which `model.seed` shows.
        dtype: `"float32"`, or `"float64"` for more digits, as in a check of gradients.
        name: What the model is called where it is a layer of another.

    Example:
        >>> model = nk.Sequential([nk.Dense(16, activation="relu"), nk.Dense(1)], input_shape=(7,), seed=0)
        >>> model.predict(np.ones((5, 7))).shape
        (5, 1)
    """

    def __init__(
        self,
        layers: Sequence[Layer | Model | Input],
        *,
        input_shape: Sequence[int | None] | None = None,
        device: str = "auto",
        seed: int | None = None,
        dtype: Any = "float32",
        name: str | None = None,
    ) -> None:
        inputs: tuple[InputSpec, ...] = () if input_shape is None else (InputSpec(checked_shape(input_shape)),)
        first = layers[0] if isinstance(layers, list | tuple) and layers else None
        if isinstance(first, Input):
            if inputs:
                raise OptionError("Give Sequential an nk.Input or an input_shape, not both.")
            inputs, layers = (first._spec(first.name or "input"),), layers[1:]
        elif isinstance(first, Model):
            inputs = inputs or first._architecture.inputs[:1]
        elif isinstance(first, Pretrained) and first.enabled and first._input_shape:
            inputs = inputs or (InputSpec(first._input_shape),)
        plan = Architecture(inputs, tuple(checked_layers(layers)), checked_dtype(dtype, "Sequential"))
        self._set_up(plan, Tie(), name, device, seed)

    def __repr__(self) -> str:
        return f"Sequential({list(self.layers)}, input_shape={self.input_shape}, device={self.device!r})"
