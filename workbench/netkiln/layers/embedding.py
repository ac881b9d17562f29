"""A table of learned vectors."""

from dataclasses import KW_ONLY
from typing import Any

from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import gather
from netkiln.graph.sizes import Shape
from netkiln.layers.base import LAYERS, Context, Layer, Misfit
from netkiln.layers.initializers import initializer_option
from netkiln.layers.regularizers import regularizer_option
from netkiln.options import option


@LAYERS.add
class Embedding(Layer):
    """Replaces each id with a learned vector.

    Put it first in a network that reads characters, words or other categories as ids. Ids are whole numbers from 0 to
    `input_dim` − 1, and any other input is refused. It cannot follow a layer with weights or dropout.

    Equation:
        y = embeddings[x]

    Shapes:
        (...) to (..., output_dim), such as (time,) to (time, output_dim). The table is (input_dim, output_dim).

    Example:
        >>> model = nk.Sequential([nk.Embedding(3, 2)], input_shape=(None,))
        >>> model.set_weights([[[0, 1], [10, 11], [20, 21]]])
        >>> model.predict([[2, 0, 2]])[0].tolist()
        [[20.0, 21.0], [0.0, 1.0], [20.0, 21.0]]
    """

    family, keeps_whole_numbers = "Basic", True
    # Ids travel as floats, and float32 counts exactly only this far.
    input_dim: int = option(
        help="How many different ids there are, such as the size of the vocabulary",
        minimum=1,
        maximum=2**24,
        suggested=100,
    )
    output_dim: int = option(help="The size of each vector", minimum=1, suggested=16)
    _: KW_ONLY
    embeddings_initializer: Any = initializer_option("random_uniform", "the table")
    embeddings_regularizer: Any = regularizer_option("the table")
    mask_zero: bool = option(False, "Id 0 is padding, which later layers and the loss skip", advanced=True, added=True)

    def build(self, shape: Shape) -> None:
        self.embeddings = self.weight(
            (self.input_dim, self.output_dim), self.embeddings_initializer, regularizer=self.embeddings_regularizer
        )

    def forward(self, x: Tensor, context: Context) -> Tensor:
        is_id = (x >= 0) & (x < self.input_dim)
        is_id = is_id if x.dtype == "int32" else is_id & (x == ops.floor(x))
        context.require(is_id, x, f"An Embedding takes ids, which are whole numbers from 0 to {self.input_dim - 1}")
        vectors = gather(x.astype("int32"), self.embeddings)
        if self.mask_zero:
            context.masks[vectors] = marked_steps(x, 0, context)
        return vectors


def marked_steps(x: Tensor, padding: float, context: Context) -> Tensor:
    """(rows, time): false where a step holds only `padding`, or is padding already."""
    if context.carry or x.ndim < 2:
        raise Misfit("whole sequences")
    steps = x if x.ndim > 2 else x[..., None]
    mask, real = (steps != padding).astype("int32").max(range(2, steps.ndim)) > 0, context.real_steps(steps)
    return mask if real is None else mask & real
