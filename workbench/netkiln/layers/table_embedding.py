"""A learned vector for each number and each category in a row."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from netkiln.errors import OptionError, ShapeError
from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import gather
from netkiln.graph.sizes import Shape
from netkiln.layers.base import LAYERS, Context, Layer, Misfit, features
from netkiln.layers.initializers import RandomNormal
from netkiln.layers.regularizers import regularizer_option
from netkiln.options import Option, option

_REACH = 3.0  # the bins span this many standard deviations on either side of the mean
# Adam moves all weights at one speed, so these factors say how fast each part learns beside the layers after it.
_BEND_GAIN, _SCALE_GAIN, _CATEGORY_GAIN = 2.0, 6.0, 0.3
_FORGOTTEN = 0.005  # the share of the categories that training takes as unknown, to learn what that means
_POSITION, _COUNT = Option("position", "integer", minimum=0), Option("count", "integer", minimum=1, below=2**24)


def _categories(value: Any) -> tuple[tuple[int, int], ...]:
    pairs = list(value.items()) if isinstance(value, Mapping) else value
    if not isinstance(pairs, list | tuple) or not all(isinstance(x, list | tuple) and len(x) == 2 for x in pairs):
        raise OptionError(f"it must give how many categories each position has, as in {{2: 12}}, not {value!r:.80}.")
    return tuple(sorted({_POSITION.normal_form(at): _COUNT.normal_form(count) for at, count in pairs}.items()))


@LAYERS.add
class TableEmbedding(Layer):
    """Replaces each number and each category in a table's row with a learned vector.

    Put it before the dense layers of a network for a table. A number's vector follows a line that can bend at the edge
    of each bin, so the network learns thresholds as easily as trends. Numbers should be standardised, as `nk.data`
    gives them.

    A table from `nk.data.table` hands it each column of categories as one feature, even a column with very many, and
    fills in `categories`. Such a feature counts from 1, and any other value is an unknown category. For such a table,
    leave out the model's `input_shape`.

    Equation:
        for a number: v = x × slope + a learned function of x that is straight within each bin
        for a category: v = the learned vector of that category
        y = [factor₁ × v₁, factor₂ × v₂, ...], with a learned factor for each feature

    Shapes:
        (features,) to (features × size,). With `leading`, the features after those pass through as they are.

    Example:
        >>> nk.Sequential([nk.TableEmbedding(size=4, categories={2: 12})], input_shape=(3,)).output_shape
        (12,)
    """

    family, takes_indices = "Basic", True
    size: int = option(4, "The length of each feature's vector", minimum=1)
    _: KW_ONLY
    bins: int = option(24, "How many straight pieces a number's line has, from −3 to 3", minimum=1, maximum=1000)
    categories: Any = option(
        (),
        "For each feature that is a category, its position and how many categories it has. A table sets it",
        convert=_categories,
        advanced=True,
    )
    leading: int | None = option(
        None,
        "Embed only this many features at the start, and pass on the rest. By default, all are embedded",
        minimum=0,
        advanced=True,
    )
    embeddings_regularizer: Any = regularizer_option("the vectors of the categories")

    def _suited(self, data: Any) -> tuple[Self, Any]:
        is_built = "_site" in vars(self)
        if is_built and not self.categories and not data.preprocessing._indexed:
            return self, data
        indexed, layout = data._for_embedding(may_add=not (is_built and data.preprocessing._indexed))
        if not is_built:
            changes = {name: value for name, value in layout.items() if value != getattr(self, name)}
            return self.replace(**changes) if changes else self, indexed
        own, found = dict(self.categories), dict(layout.get("categories", self.categories))
        if own.keys() != found.keys() or any(found[at] > own[at] for at in own):
            raise ShapeError(
                f"The TableEmbedding was built for the categories {own}, but this table has {found}. "
                "Leave out the model's input_shape, so that it is built for the table."
            )
        return self, indexed

    def build(self, shape: Shape) -> None:
        count = features(shape) if self.leading is None else self.leading
        if not max((at + 1 for at, _ in self.categories), default=0) <= count <= features(shape):
            raise Misfit("a feature at each position that its options name", "Change categories or leading.")
        self._counts = np.zeros(count, np.int32)
        for at, categories in self.categories:
            self._counts[at] = categories
        if not count:
            return
        self.scale = self.weight((count,), "zeros")
        if numbers := count - len(self.categories):
            self.slope = self.weight((count, self.size), RandomNormal(stddev=self.size**-0.5))
            self.bends = self.weight((self.bins + 1, numbers * self.size), "zeros")
        if self.categories:
            rows = int(self._counts.sum()) + len(self.categories)
            first = RandomNormal(stddev=0.1)
            self.embeddings = self.weight((rows, self.size), first, regularizer=self.embeddings_regularizer)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if not (count := len(self._counts)):
            return x
        own, parts = x[..., :count], []
        if count > len(self.categories):
            parts.append(self._of_numbers(own))
        if self.categories:
            parts.append(self._of_categories(own, context))
        vectors = parts[0] if len(parts) == 1 else ops.where(self._counts[:, None] == 0, *parts)
        vectors = (vectors * (1 + _SCALE_GAIN * self.scale)[:, None]).reshape(*x.shape[:-1], count * self.size)
        return vectors if count == x.shape[-1] else ops.concatenate([vectors, x[..., count:]], -1)

    def _of_numbers(self, x: Tensor) -> Tensor:
        """Each weight moves all the edges above its own against those below, so what is learned at one is shared."""
        edges, numbers = np.arange(self.bins + 1), int((self._counts == 0).sum())
        sides = np.where(edges[:, None] >= edges, _BEND_GAIN / 2, -_BEND_GAIN / 2).astype(x.dtype)
        table = ops.matmul(sides, self.bends).reshape(-1, self.size)
        place = ops.clip((x + _REACH) * (self.bins / (2 * _REACH)), 0, self.bins)
        bin = ops.minimum(ops.floor(place), self.bins - 1)
        rows = bin.astype("int32") * numbers + np.maximum(np.cumsum(self._counts == 0) - 1, 0).astype(np.int32)
        low, high = gather(rows, table), gather(rows + numbers, table)
        return low + (high - low) * (place - bin)[..., None] + x[..., None] * self.slope

    def _of_categories(self, x: Tensor, context: Context) -> Tensor:
        is_known = (x > 0) & (x <= self._counts.astype(x.dtype)) & (x == ops.floor(x))
        if context.training:
            is_known = is_known & (context.uniform(x) >= _FORGOTTEN)
        rows = np.where(self._counts > 0, self._counts + 1, 0)
        starts = np.where(rows > 0, np.cumsum(rows) - rows, 0).astype(np.int32)
        return gather(ops.where(is_known, x, 0).astype("int32") + starts, self.embeddings) * _CATEGORY_GAIN


@LAYERS.add
class RobustScaling(Layer):
    """Has a table's numbers scaled so that outliers and long tails do no harm.

    Put it first. It has no weights: it changes how a dataset from `nk.data.table` encodes the rows, and the model keeps
    that encoding. Ranks, means and deviations are those of the training rows. Leave out the model's `input_shape`,
    since the number of features may change. On plain arrays it does nothing.

    Equation:
        m = (standardised rank + standardised value) / 2
        y = m / √(1 + (m / 8)²), which stays within ±8

    Shapes:
        (features,). A column that has gaps in the training rows gets a second feature, which is 1 for a gap.

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"income": [*range(39), 1e6], "score": np.arange(40) % 7 / 2})
        >>> model = nk.Sequential([nk.RobustScaling(), nk.Dense(1)])
        >>> history = model.fit(nk.data.table(table, target="score", split=(1, 0, 0)), progress=False)
        >>> print(model.layer_output(0, table.iloc[[0, 38, 39]]).ravel().round(1))  # 0 and 38 still differ
        [-0.9  0.7  3.6]
    """

    family = "Basic"
    _: KW_ONLY
    from_zero: bool = option(
        False,
        "Divide the targets by their mean and do not centre them, so that a last layer with the activation "
        "exponential can predict an amount that is never negative",
        advanced=True,
    )

    def _suited(self, data: Any) -> tuple[Self, Any]:
        return self, data._robustly_scaled(self.from_zero)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return x
