"""The layer that lets a network see each window of a series at the same level and scale."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal, Self

import numpy as np

from netkiln.errors import ShapeError
from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import arange
from netkiln.graph.sizes import Shape
from netkiln.graph.tensor import in_order
from netkiln.layers.base import LAYERS, Context, Layer, Misfit
from netkiln.layers.pretrained import with_inner
from netkiln.layers.window_layout import (
    check_layout,
    padded_option,
    series_layout,
    targets_option,
    with_targets,
    zeros_option,
)
from netkiln.layers.window_units import WindowUnits
from netkiln.options import option


def _or_else(steps: Tensor, others: Tensor) -> Tensor:
    """Those steps of each window, or the others in a window that has none of them."""
    return ops.where(steps.astype("int32").sum(1, keepdims=True) > 0, steps, others)


def _mean(values: Tensor, steps: Tensor) -> Tensor:
    number = ops.maximum(steps.astype(values.dtype).sum(1, keepdims=True), 1)
    return ops.where(steps, values, 0).sum(1, keepdims=True) / number


def _smallest(data: Any) -> float:
    """The largest scaled training value of the series in which that is least, without those that are all zeros."""
    if not data.preprocessing.id:
        return 1.0
    sizes = (np.abs(np.nan_to_num(data.steps.y[start:stop])).max(initial=0) for start, stop in data.spans[:, :2])
    return float(min([1.0, *filter(None, sizes)]))


@LAYERS.add
class WindowScaling(Layer):
    """Scales a series' past within each window, and the network's outputs back.

    Put it first in a network that forecasts. The network can then follow a trend, and learn from series of any size at
    once. It has no weights. The loss is taken before the outputs are scaled back, so small series count as much as
    large ones. It also has short series padded at their start, and adds an input that is 1 at the observed steps.

    Equation:
        the later layers get (x − center) / scale, for each target
        the last layer's output y becomes y × scale + center

    Shapes:
        (time, features), which stays. The network must end with an output for each target at each step ahead.

    Example:
        >>> model = nk.Sequential([nk.WindowScaling(), nk.Flatten(), nk.Dense(1)], seed=0)
        >>> window = np.array([1, 3, 2, 4]).reshape(1, 4, 1)
        >>> print((model.predict(window + 100) - model.predict(window)).round(2))  # the forecast follows the level
        [[100.]]
    """

    family = "Basic"
    center: Literal["mean", "last"] = option("mean", "What is subtracted from each window: its mean, or its last value")
    scale: Literal["deviation", "level"] = option(
        "deviation",
        "What each window is divided by: its standard deviation, or its level (the mean size of its values)",
    )
    _: KW_ONLY
    recent: int | None = option(
        None, "How many of the window's last steps are measured. By default, all", minimum=1, advanced=True
    )
    calendar: bool = option(True, "Add the time of the day, the week and the year as inputs")
    window: int | None = option(
        None, "How many steps the network sees, in place of the data's window", minimum=1, advanced=True
    )
    targets: Any = targets_option()
    zeros: Any = zeros_option()
    padded: bool = padded_option()
    smallest: float = option(
        1.0,
        "The scale for a window of zeros. A series dataset sets it to the size of its smallest series",
        above=0,
        advanced=True,
    )

    def _suited(self, data: Any) -> tuple[Self, Any]:
        new = self.replace(**series_layout(self, data), smallest=_smallest(data))
        data = data.recut(window=self.window, padded=True, calendar=self.calendar)
        return self if new.options() == self.options() else new, data

    def build(self, shape: Shape) -> None:
        if len(shape) != 2:
            raise Misfit("windows (time, features)")
        check_layout(self, shape)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if context.rescaling and context.rescaling.scale in in_order([x]):
            raise ShapeError("A network needs only one WindowScaling. Take the second out.")
        past = ops.concatenate([x[..., i : i + 1] for i in self.targets], -1)
        real = context.mask(x)[..., None]
        observed = real & (x[..., -1:] > 0.5) if self.padded else real
        steps = arange(x.shape[1])[:, None]
        age = ops.where(real, steps, 0).max(1, keepdims=True) - steps
        whole = _or_else(observed, real)
        recent = _or_else(whole & (age < self.recent), whole) if self.recent else whole
        center, sizes = _mean(past, recent), abs(past - np.array(self.zeros))
        scale = ops.maximum(_mean(sizes, recent), 0.1 * _mean(sizes, whole))
        if self.scale == "deviation":
            # A window that does not change says nothing of how far the next values may lie.
            variance = _mean(ops.square(past - center), recent)
            varies = variance > 1e-10 * ops.square(center)
            scale = ops.where(varies, ops.sqrt(ops.where(varies, variance, 1.0)), scale)
        center = _mean(past, age == 0) if self.center == "last" else center
        # A window of zeros may be from a series of any size. Its forecast stays as small as the smallest, and its
        # errors are measured against the usual size, or a large series that starts again would swamp the loss.
        has_scale = scale > 1e-6 * abs(center)
        scale, weight = (ops.where(has_scale, each, self.smallest) for each in (scale, ops.ones_like(scale)))
        context.rescaling = WindowUnits(center, scale, weight)
        return with_targets(x, self.targets, ops.where(observed, (past - center) / scale, 0.0))


def with_window_scaling(layers: Sequence[Layer], data: Any) -> Sequence[Layer]:
    """Several series may differ in size by any factor, so a stack for them starts with one unless it has its own."""
    series = data.preprocessing
    is_needed = hasattr(data, "recut") and series.id and series.own_past == series.table.target_names
    if not is_needed or any(isinstance(each, WindowScaling) for each in with_inner(layers)):
        return layers
    return [WindowScaling(), *layers]
