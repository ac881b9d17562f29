"""The layer that says how far a prediction may be off, as quantiles around it."""

import math
from dataclasses import KW_ONLY
from statistics import NormalDist
from typing import Any

from netkiln.errors import OptionError
from netkiln.graph import Tensor, ops
from netkiln.graph.sizes import Shape, product
from netkiln.layers.base import LAYERS, Context, Layer, features
from netkiln.layers.blocks import as_stack
from netkiln.options import Option, option

_LEVEL = Option("level", "number", above=0, below=1)
_MOST_LEVELS = 99
_FIRST_WIDTH = 0.5  # they start as those of a normal distribution with this deviation
_BIAS_GAIN = 10.0  # Adam moves all weights at one speed, and the first width may be far off


def _levels(value: Any) -> tuple[float, ...]:
    levels = {*map(_LEVEL.normal_form, value)} - {0.5} if isinstance(value, list | tuple) else set()
    if not 0 < len(levels) < _MOST_LEVELS:
        raise OptionError(f"it must list up to {_MOST_LEVELS} shares, such as [0.1, 0.9], but is {value!r:.80}.")
    return tuple(sorted(levels))


@LAYERS.add
class Quantiles(Layer):
    """Predicts quantiles around what its layers give, so that an interval is wide where the input is hard.

    Put it last, around the output layer or around the whole network. Its output is that of its layers, which its
    default loss, `"mae"`, makes the median. Each further quantile lies a learned, positive distance beyond the one
    before, so they never cross. They learn by the pinball loss, which is added to the model's.

    `model.quantiles` gives them as they were learned, which tends to be too close together on new rows. For a series,
    `model.forecast` stretches them to fit the errors on the validation part. An ONNX export has only the median.

    Equation:
        y = layers(x)
        e = target − quantile
        added to the loss: 2 × the mean over the levels of max(level × e, (level − 1) × e)

    Shapes:
        As those of its layers. Each quantile has the shape of the output.

    Example:
        >>> model = nk.Sequential([nk.Quantiles([nk.Dense(1)], levels=[0.1, 0.9])], input_shape=(3,))
        >>> found = model.quantiles(np.ones((1, 3)))
        >>> list(found), bool(found[0.1] < found[0.5] < found[0.9])
        ([0.1, 0.5, 0.9], True)
    """

    family, nests = "Blocks", True
    layers: Any = option(help="The layers that give the prediction", kind="stack", convert=as_stack, suggested=())
    _: KW_ONLY
    levels: Any = option(
        (0.025, 0.1, 0.9, 0.975),
        "For each quantile, the share of the targets that should lie below it",
        convert=_levels,
    )
    spread: Any = option(
        (),
        "Layers that the quantiles' distances are learned from. Without any, they come from its input",
        kind="stack",
        convert=as_stack,
    )

    def build(self, shape: Shape) -> None:
        (layers, made), (spread, seen) = self._built.attach([self.layers, self.spread], shape)
        vars(self).update(layers=layers, spread=spread)
        self._flattens = seen[:-1] != made[:-1]
        # The logarithm of a distance is a term for its output plus one for its level, which takes few weights.
        terms = features(made) + len(self.levels)
        self.kernel = self.weight((features((product(seen),) if self._flattens else seen), terms), "zeros")
        self.bias = self.weight((terms,), "zeros")

    def forward(self, x: Tensor, context: Context) -> Tensor:
        middle, seen = context.chain(self.layers, x), context.chain(self.spread, x)
        if self._flattens:
            seen = seen.reshape(seen.shape[0], *[1] * (middle.ndim - 2), product(seen.shape[1:]))
        terms, count = seen @ self.kernel / math.sqrt(self.kernel.shape[0]) + _BIAS_GAIN * self.bias, middle.shape[-1]
        factors, found = ops.exp(ops.clip(terms, -15, 15)), {}
        for side in ([a for a in self.levels if a > 0.5], [a for a in reversed(self.levels) if a < 0.5]):
            quantile, before = middle, 0.5
            for level in side:
                usual = _FIRST_WIDTH * (NormalDist().inv_cdf(level) - NormalDist().inv_cdf(before))
                gap = usual * factors[..., :count] * factors[..., count + self.levels.index(level), None]
                found[level] = quantile = quantile + gap
                before = level
        context.quantiles[middle] = dict(sorted(found.items()))
        return middle
