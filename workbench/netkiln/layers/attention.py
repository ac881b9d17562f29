"""Multi-head attention with Keras's maths and weights, and the transformer block that is built on it."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

from netkiln.errors import OptionError
from netkiln.graph import Tensor, ops
from netkiln.graph.attention import Heads, attend
from netkiln.graph.primitives import constant
from netkiln.graph.sizes import Shape, product
from netkiln.layers.activations import ACTIVATIONS
from netkiln.layers.base import LAYERS, Context, Layer, Misfit, features
from netkiln.layers.context import Values, entries
from netkiln.layers.core import dropped
from netkiln.layers.initializers import Constant, initializer_option
from netkiln.layers.padded_steps import by_step
from netkiln.layers.regularizers import regularizer_option
from netkiln.options import Option, option

_SIZE, _AXIS = Option("size", "integer", minimum=1), Option("axis", "integer")


def _numbers_option(check: Option, help: str) -> Any:
    """One whole number or several, or None."""

    def convert(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return check.normal_form(value)
        if not 1 <= len(value) <= 4:
            raise OptionError(f"it must be a whole number, or up to four of them, but is {value!r:.80}.")
        return tuple(map(check.normal_form, value))

    return option(None, help, convert=convert, optional=True, advanced=True)


def _as_tuple(value: Any) -> tuple[int, ...]:
    return value if isinstance(value, tuple) else (value,)


class Attending(Layer):
    """What the layers with attention share. A projection such as "query" has the weights query_kernel, query_bias."""

    family, knows_padding = "Attention", True
    num_heads: int = option(help="How many heads it has. Each can look for something else", minimum=1, suggested=4)
    _: KW_ONLY
    causal: bool = option(False, "A step sees only itself and the steps before it, as in a model that writes text")
    sliding_window: int | None = option(
        None, "A step sees only the steps that are fewer than this many away", minimum=1, advanced=True
    )
    use_bias: bool = option(True, "Add a learned constant to each output", advanced=True)
    kernel_initializer: Any = initializer_option("glorot_uniform", "the kernel")
    bias_initializer: Any = initializer_option("zeros", "the bias")
    kernel_regularizer: Any = regularizer_option("the kernel")
    bias_regularizer: Any = regularizer_option("the bias")

    def _declare(self, name: str, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> None:
        fans = math.prod(inputs), math.prod(outputs)
        kernel = self.weight(inputs + outputs, self.kernel_initializer, fans=fans, regularizer=self.kernel_regularizer)
        setattr(self, f"{name}_kernel", kernel)
        if self.use_bias:
            setattr(
                self, f"{name}_bias", self.weight(outputs, self.bias_initializer, regularizer=self.bias_regularizer)
            )

    def _projected(self, name: str, x: Tensor) -> Tensor:
        """With all of a step's outputs along one axis, so that the bias joins the product's kernel."""
        y = x @ getattr(self, f"{name}_kernel").reshape(x.shape[-1], -1)
        return y + getattr(self, f"{name}_bias").reshape(-1) if self.use_bias else y

    def _attended(
        self,
        given: Sequence[Tensor],
        real: Sequence[Tensor | None],
        dropout: float,
        context: Context,
        evenly: Tensor | None = None,
    ) -> Tensor:
        """The heads' results side by side. `given` are the query, value and key, each (rows, ..., steps, features).

        `real` has (rows, ..., steps, 1) for each of them that has padding. A step that is padding, or that may see
        nothing, gives 0; or else it attends `evenly` to the steps that are true in that.
        """
        kept = real if evenly is None else [None] * 3
        query, value, key = (x if at is None else ops.where(at, x, 0) for x, at in zip(given, kept, strict=True))
        scale = 1 / math.sqrt(getattr(self, "query_kernel").shape[-1])  # noqa: B009
        q, k, v = self._projected("query", query) * scale, self._projected("key", key), self._projected("value", value)
        heads = Heads(self.num_heads, self.causal, self.sliding_window and min(self.sliding_window, 2**30), dropout)
        queries, values, keys, alike = (None if each is None else each[..., 0] for each in (*real, evenly))
        keys = keys if values is None or values is keys else values if keys is None else values & keys
        powers, share = heads.powers(q, k, queries, keys, alike)
        context.attention[self._built.name] = powers * share
        noise = context.uniform(powers) if context.training and dropout else None
        if evenly is not None:
            return heads.mixed(powers, share, v, noise)
        mixed = attend(q, k, v, heads, keys, noise)
        return mixed if real[0] is None else ops.where(real[0], mixed, 0)


def _require_steps(shape: Shape) -> int:
    if len(shape) < 2:
        raise Misfit("a sequence (time, features)", "Put it after an Embedding, or before any pooling or Flatten.")
    return features(shape)


@LAYERS.add
class MultiHeadAttention(Attending):
    """Lets each step gather from the steps that it finds relevant.

    In a stack, the query, the key and the value are all the layer's input, which is self-attention. In a graph, call
    it on `[query, value]` or `[query, value, key]`; the key is the value unless you give one. Padding and masked steps
    are never looked at. The pixels of an image count as steps. `model.attention_maps` shows where each head looks.

    Equation:
        for each head:
            Q = query @ query_kernel + query_bias, and K and V likewise from the key and the value
            head = softmax(Q Kᵀ / √key_dim) V
        y = [head₁, head₂, ...] @ output_kernel + output_bias

    Shapes:
        The output has the query's shape, (time, features), unless `output_shape` is given. The value and the key may
        have another length and other features. The query and key kernels are (features, num_heads, key_dim), the value
        kernel is (features, num_heads, value_dim), and the output kernel is (num_heads, value_dim, features).

    Example:
        >>> model = nk.Sequential([nk.MultiHeadAttention(num_heads=1, key_dim=4, causal=True)], input_shape=(3, 2))
        >>> print(model.attention_maps(0, np.ones((1, 3, 2)))[0, 0].round(2))  # equal steps get equal shares
        [[1.   0.   0.  ]
         [0.5  0.5  0.  ]
         [0.33 0.33 0.33]]
    """

    attends = True
    key_dim: int = option(help="The size of each head's queries and keys", minimum=1, suggested=16)
    _: KW_ONLY
    value_dim: int | None = option(
        None, "The size of each head's values. By default it is key_dim", minimum=1, advanced=True
    )
    dropout: float = option(0.0, "The share of the attention weights to zero in training", minimum=0, below=1)
    output_shape: Any = _numbers_option(
        _SIZE, "The size or the shape of each step of the output. By default it is the query's"
    )
    attention_axes: Any = _numbers_option(
        _AXIS, "The axes to attend along. By default, all between the rows and the features"
    )
    use_gate: bool = option(False, "Multiply each head's result by a sigmoid of the query", advanced=True)
    masked_attend_evenly: bool = option(
        False,
        "A step that is masked or may see nothing attends to all steps alike, and not to none. Keras mostly does "
        "that, so its files open with this on",
        advanced=True,
    )

    def build(self, shape: Any) -> None:
        query, value, key = _three(shape if isinstance(shape, list) else [shape])
        keys, values = (self.num_heads, self.key_dim), (self.num_heads, self.value_dim or self.key_dim)
        self._declare("query", (_require_steps(query),), keys)
        self._declare("key", (_require_steps(key),), keys)
        if self.use_gate:
            self._declare("gate", (features(query),), values)
        self._declare("value", (_require_steps(value),), values)
        self._declare("output", values, _as_tuple(self.output_shape or features(query)))

    def forward(self, x: Values, context: Context) -> Tensor:
        given = query, value, key = _three(entries(x))
        along = self._axes(query.ndim)
        apart = [axis for axis in range(query.ndim - 1) if axis not in along]
        if value.shape[:-1] != key.shape[:-1]:
            raise Misfit("a value and a key with the same steps")
        if value.ndim != query.ndim or any(value.shape[axis] != query.shape[axis] for axis in apart):
            raise Misfit("a query and a value that differ only in their features and the axes to attend along")
        order = [*apart, *along, query.ndim - 1]

        def as_steps(each: Tensor) -> Tensor:
            moved = each.transpose(order)
            return moved.reshape(*moved.shape[: len(apart)], product(moved.shape[len(apart) : -1]), moved.shape[-1])

        def flags(real: Tensor, each: Tensor) -> Tensor:
            return as_steps(ops.broadcast_to(by_step(real, each), (*each.shape[:-1], 1)))

        real = [None if (steps := context.real_steps(each)) is None else flags(steps, each) for each in given]
        evenly = None
        if self.masked_attend_evenly:
            within = context._within_lengths(value)
            evenly = flags(constant(True, "bool") if within is None else within, value)
        mixed = self._attended([*map(as_steps, given)], real, self.dropout, context, evenly)
        mixed = mixed.reshape(*(query.shape[axis] for axis in order[:-1]), -1)
        mixed = mixed.transpose([order.index(axis) for axis in range(query.ndim)])
        if self.use_gate:
            mixed = mixed * ops.sigmoid(self._projected("gate", query))
        output = self._projected("output", mixed)
        return output.reshape(*query.shape[:-1], *_as_tuple(self.output_shape or -1))

    def _axes(self, ndim: int) -> list[int]:
        given = range(1, ndim - 1) if self.attention_axes is None else _as_tuple(self.attention_axes)
        axes = [axis + ndim * (axis < 0) for axis in given]
        if len(set(axes)) != len(axes) or not set(axes) <= set(range(1, ndim - 1)):
            raise Misfit(f"attention_axes that differ and lie between the rows and the features, unlike {given},")
        if len(axes) > 1 and (self.causal or self.sliding_window):
            raise Misfit("one axis of steps for causal or sliding_window")
        return axes


def _three(given: Sequence[Any]) -> list[Any]:
    """The query, the value and the key."""
    if len(given) > 3:
        raise Misfit("one sequence, [query, value] or [query, value, key]")
    return [*given, *[given[-1]] * (3 - len(given))]


@LAYERS.add
class TransformerBlock(Attending):
    """Self-attention and then a small dense network at each step, each added to its input.

    A transformer is a stack of these. Attention does not know the order of the steps, so put an `nk.PositionEncoding`
    before the first. By default each half normalises its input, as in GPT and ViT. BERT's block has
    `norm_first=False`, and DINOv2's has a `layer_scale`.

    Equation:
        h = x + attention(LayerNorm(x))
        y = h + Dense(ff_activation(Dense(LayerNorm(h))))

        with norm_first=False:
        h = LayerNorm(x + attention(x))
        y = LayerNorm(h + Dense(ff_activation(Dense(h))))

    Shapes:
        (time, features), which stays. The inner dense layer has `ff_dim` units.

    Example:
        >>> model = nk.Sequential([nk.TransformerBlock(num_heads=2, ff_dim=32)], input_shape=(10, 8))
        >>> model.output_shape
        (10, 8)
        >>> model.attention_maps(0, np.ones((1, 10, 8))).shape  # a map of 10 × 10 steps for each head
        (1, 2, 10, 10)
    """

    ff_dim: int = option(
        help="The size of the dense network's hidden layer, often four times the features", minimum=1, suggested=128
    )
    _: KW_ONLY
    key_dim: int | None = option(
        None, "The size of each head. By default the features are divided among the heads", minimum=1, advanced=True
    )
    ff_activation: str = option(
        "gelu", "The activation of the dense network's hidden layer", choices=ACTIVATIONS, none_means="linear"
    )
    dropout: float = option(
        0.0, "The share to zero in training, of the attention weights and of what each half adds", minimum=0, below=1
    )
    norm_first: bool = option(
        True, "Normalise the input of each half, which is easier to train, and not the sum after it", advanced=True
    )
    epsilon: float = option(1e-5, "Added to the variance, to keep it from 0", above=0, advanced=True)
    layer_scale: float | None = option(
        None, "If given, what each half adds is multiplied by a learned vector that starts at this value", advanced=True
    )

    def build(self, shape: Shape) -> None:
        if len(shape) > 2:
            raise Misfit("a sequence (time, features)", "Put a PatchEmbedding before it, to make one of an image.")
        width = _require_steps(shape)
        heads = self.num_heads, self.key_dim or max(width // self.num_heads, 1)
        for name in ("query", "key", "value"):
            self._declare(name, (width,), heads)
        self._declare("output", heads, (width,))
        self._declare_around("attention", width)
        self._declare("ff_hidden", (width,), (self.ff_dim,))
        self._declare("ff_output", (self.ff_dim,), (width,))
        self._declare_around("ff", width)

    def _declare_around(self, half: str, width: int) -> None:
        setattr(self, f"{half}_gamma", self.weight((width,), "ones"))
        setattr(self, f"{half}_beta", self.weight((width,), "zeros"))
        if self.layer_scale is not None:
            setattr(self, f"{half}_scale", self.weight((width,), Constant(self.layer_scale)))

    def forward(self, x: Tensor, context: Context) -> Tensor:
        real = None if (steps := context.real_steps(x)) is None else steps[..., None]

        def attention(h: Tensor) -> Tensor:
            return self._projected("output", self._attended([h] * 3, [real] * 3, self.dropout, context))

        def dense(h: Tensor) -> Tensor:
            return self._projected("ff_output", context.activated(self.ff_activation, self._projected("ff_hidden", h)))

        for half, branch in (("attention", attention), ("ff", dense)):
            change = dropped(branch(self._normalized(half, x) if self.norm_first else x), self.dropout, context)
            x = x + (change if self.layer_scale is None else change * getattr(self, f"{half}_scale"))
            x = x if self.norm_first else self._normalized(half, x)
        return x

    def _normalized(self, half: str, x: Tensor) -> Tensor:
        centred = x - x.mean(-1, keepdims=True)
        factor = 1 / ops.sqrt(ops.square(centred).mean(-1, keepdims=True) + self.epsilon)
        return centred * factor * getattr(self, f"{half}_gamma") + getattr(self, f"{half}_beta")
