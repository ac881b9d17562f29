"""Exponential smoothing of a window, with a network that learns what it leaves."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from netkiln.graph import Tensor, ops
from netkiln.graph.sizes import Shape
from netkiln.layers.base import LAYERS, Context, Layer, Misfit, features, in_words
from netkiln.layers.blocks import as_stack
from netkiln.layers.window_layout import (
    check_layout,
    padded_option,
    series_layout,
    targets_option,
    with_targets,
    zeros_option,
)
from netkiln.options import option

_RATES = np.array([0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0])  # how much of its error each smoother takes in
_LIFT = 0.1  # keeps the logarithm of 0 finite, as a share of the window's mean
_TINY = 1e-8
_GAIN = 5.0  # Adam moves all weights at one speed, and these few have further to go than a network's


@LAYERS.add
class ExponentialSmoothing(Layer):
    """Forecasts a window by its level, drift and season, and has its layers learn what that leaves.

    It measures the seasonal pattern in the window, and smooths the rest at several rates. It trusts each rate by how
    well that foresaw the window's steps, and goes on with a share of the window's slope. Its few weights only tune
    those choices, so it forecasts well before any training, and from a short series.

    Its layers get the window with each target's season and level taken out. Three more groups of features follow: the
    targets' seasonal patterns, how much the rest varies, and how far the smoothing missed from step to step.

    With `multiplicative`, all of this is done on the logarithms of the values. The forecast is then never below 0, or
    below the window's lowest value if that is less.

    Equation:
        y[k] = level + drift × (φ + φ² + ... + φᵏ) + season[k] + spread × layers(what is left)[k]
        for k steps ahead, where φ < 1 is learned, and spread is the size of what is left

    Shapes:
        (time, features) to (horizon × targets,). The time must be fixed, and its layers must end in that vector too.

    Example:
        >>> window = np.tile([10, 20, 30], 4).reshape(1, 12, 1)
        >>> model = nk.Sequential([nk.ExponentialSmoothing(season=3, horizon=4)])
        >>> print(model.predict(window).round(1))  # without any training
        [[10. 20. 30. 10.]]
    """

    family, nests = "Blocks", True
    layers: Any = option(
        (),
        "Layers that learn what the smoothing leaves. Without any, it is smoothing alone",
        kind="stack",
        convert=as_stack,
    )
    _: KW_ONLY
    season: int | None = option(
        None, "After how many steps the pattern repeats, or 1 for none. By default it is the data's season", minimum=1
    )
    multiplicative: bool = option(False, "The season and the drift grow with the level, as in sales")
    horizon: int = option(
        1, "How many steps to forecast. A series dataset sets it", minimum=1, maximum=10_000, advanced=True
    )
    targets: Any = targets_option()
    zeros: Any = zeros_option()
    padded: bool = padded_option()

    def _suited(self, data: Any) -> tuple[Self, Any]:
        layout = series_layout(self, data)
        # A built layer has weights for its season, or none.
        season = self.season if "_site" in vars(self) else self.season or data.season
        new = self.replace(season=season, horizon=data.preprocessing.horizon, **layout)
        return self if new.options() == self.options() else new, data.recut(padded=True)

    def build(self, shape: Shape) -> None:
        if len(shape) != 2 or not isinstance(shape[0], int):
            raise Misfit("windows (time, features) of one length")
        check_layout(self, shape)
        count = len(self.targets)
        self.preference = self.weight((count, len(_RATES)), "zeros")
        self.drift, self.damping = self.weight((count,), "zeros"), self.weight((count,), "zeros")
        if self._has_season(shape[0]):
            self.memory, self.doubt = self.weight((count,), "zeros"), self.weight((count,), "zeros")
        ((layers, made),) = self._built.attach([self.layers], (shape[0], features(shape) + 3 * count))
        vars(self).update(layers=layers)
        if layers and made != (self.horizon * count,):
            raise Misfit(
                f"layers that end in a vector of {self.horizon * count:,}, not in {in_words(made)},",
                f"End them with nk.Flatten() and nk.Dense({self.horizon * count}).",
            )

    def _has_season(self, steps: int) -> bool:
        return 1 < (self.season or 1) < steps

    def forward(self, x: Tensor, context: Context) -> Tensor:
        steps, ahead = int(x.shape[1]), np.arange(self.horizon)
        values = ops.stack([x[..., at] for at in self.targets], -1)
        real = (x[..., -1:] > 0.5).astype(x.dtype) if self.padded else ops.ones_like(x[..., :1])
        if self.multiplicative:
            zero = ops.zeros_like(values[:, :1]) + np.array(self.zeros)
            zero = context.rescaling.apply(zero) if context.rescaling else zero
            zero = ops.where(real > 0, ops.minimum(values, zero), zero).min(1, keepdims=True)
            values = (values - zero) * real
            unit = _sum(values) / ops.maximum(_sum(real), 1) + 1e-6
            values = ops.log(values / unit + _LIFT)
        values = values * real
        if self._has_season(steps):
            pattern = self._pattern(values, real)
            past, coming = (_repeated(pattern, *each) for each in ((-steps, 0), (0, self.horizon)))
        else:
            past, coming = ops.zeros_like(values), ops.zeros_like(values[:, :1])
        adjusted = (values - past) * real
        drift = _slope(adjusted, real) * ops.sigmoid(1 + _GAIN * self.drift)
        level, missed = self._smoothed(adjusted, real, drift)
        kept = -ops.softplus(-4.5 - _GAIN * self.damping)  # the logarithm of the share of the drift that lasts a step
        reach = (1 - ops.exp(kept * (ahead[:, None] + 1.0))) / ops.expm1(-kept)
        forecast = level + drift[:, None] * reach + coming

        def finished(change: Any) -> Tensor:
            made = forecast + change
            made = zero + unit * ops.relu(ops.exp(ops.minimum(made, 20)) - _LIFT) if self.multiplicative else made
            return made.reshape(x.shape[0], self.horizon * len(self.targets))

        if not self.layers:
            return finished(0)
        left = (adjusted - level) * real
        spread = ops.sqrt(_sum(ops.square(left)) / ops.maximum(_sum(real), 1) + 1e-6)
        seen = with_targets(x, self.targets, left / spread)
        sizes = ops.log(spread) / 2 + 1, ops.log(missed / spread) + 0.5
        more = [2 * ops.tanh(past / spread / 2) * real, *(ops.broadcast_to(each, left.shape) for each in sizes)]
        output = context.chain(self.layers, ops.concatenate([seen, *more], -1))
        return context.mapped(output, lambda each: finished(each.reshape(forecast.shape) * spread))

    def _pattern(self, values: Tensor, real: Tensor) -> Tensor:
        """(rows, season, targets), from the step after the window on: how far each step lies from the trend."""
        season = self.season or 1
        cover = _moving_average(real, season)
        apart = values - _moving_average(values, season) / ops.maximum(cover, _TINY)
        apart, counted = (_by_cycle(each, season) for each in (apart, real * (cover > 0.5)))
        ages = np.arange(int(apart.shape[1]))[::-1, None, None] * 1.0
        weights = counted * ops.exp(-ops.softplus(-1.2 - _GAIN * self.memory) * ages)
        total = weights.sum(1) + 1e-6
        pattern, squares = (weights * apart).sum(1) / total, ops.square(weights).sum(1) / total
        # It shrinks towards none by as much as noise alone would explain of it (James and Stein).
        freedom = _sum(total - squares)
        noise = _sum((weights * ops.square(apart - pattern[:, None])).sum(1)) / ops.maximum(freedom, 0.1)
        pattern = pattern - _sum(pattern) / season
        chance = noise * _sum(squares / total) / (_sum(ops.square(pattern)) + _TINY)
        return pattern * ops.relu(1 - 1.2 * ops.exp(self.doubt) * chance) * (freedom > 0.1)

    def _smoothed(self, values: Tensor, real: Tensor, drift: Tensor) -> tuple[Tensor, Tensor]:
        """The last level and the usual error (rows, 1, targets), from each smoother by how well it did."""

        def step(state: Sequence[Tensor], given: Sequence[Tensor]) -> tuple[Sequence[Tensor], Tensor]:
            (level, seen, squares), (value, is_real) = state, (each[..., None] for each in given)
            error, now = (value - level) * is_real, seen * (1 - _RATES) + is_real
            new = level + error / ops.maximum(now, 1), now, squares + ops.where(seen > 0, error * error, 0)
            return new, value

        times = np.arange(1 - int(values.shape[1]), 1)[:, None] * 1.0
        start = ops.zeros_like(values[:, 0, :, None] * _RATES)
        (level, _, squares), _ = ops.scan(step, [start] * 3, [values - drift[:, None] * times, real])
        fit = -_sum(real) / 4 * ops.log(squares + _TINY)
        trust = ops.softmax(fit + _GAIN * self.preference)
        variance = (trust * squares).sum(-1)[:, None] / ops.maximum(_sum(real), 1)
        return (trust * level).sum(-1)[:, None], ops.sqrt(variance + 1e-6)


def _sum(x: Tensor) -> Tensor:
    return x.sum(1)[:, None]


def _slope(values: Tensor, real: Tensor) -> Tensor:
    """(rows, targets), of the straight line that fits the real steps best."""
    times = np.arange(int(values.shape[1]))[:, None] * 1.0
    centred = (times - _sum(real * times) / ops.maximum(_sum(real), 1)) * real
    return (centred * values).sum(1) / (ops.square(centred).sum(1) + 10)  # two or three steps make no trend


def _moving_average(x: Tensor, length: int) -> Tensor:
    """Centred on each step. Near either end it is that of the nearest step that has a whole one."""
    sums = ops.scan(lambda state, value: ((state[0] + value,), state[0] + value), [ops.zeros_like(x[:, 0])], x)[1]
    sums = ops.concatenate([ops.zeros_like(x[:, :1]), sums], 1)
    means = (sums[:, length:] - sums[:, :-length]) / length
    means = means if length % 2 else (means[:, 1:] + means[:, :-1]) / 2
    first, last = (ops.broadcast_to(y, (x.shape[0], length // 2, x.shape[2])) for y in (means[:, :1], means[:, -1:]))
    return ops.concatenate([first, means, last], 1)


def _by_cycle(x: Tensor, season: int) -> Tensor:
    """(rows, cycles, season, features), with zeros before the first step."""
    rows, steps, width = x.shape
    if short := -int(steps) % season:
        x = ops.concatenate([ops.zeros_like(x[:, :short]), x], 1)
    return x.reshape(rows, (int(steps) + short) // season, season, width)


def _repeated(pattern: Tensor, start: int, stop: int) -> Tensor:
    """Its values at those steps, where 0 is its first."""
    rows, season, width = pattern.shape
    first = start % int(season)
    cycles = -(-(first + stop - start) // int(season))
    whole = ops.broadcast_to(pattern[:, None], (rows, cycles, season, width)).reshape(rows, cycles * season, width)
    return whole[:, first : first + stop - start]
