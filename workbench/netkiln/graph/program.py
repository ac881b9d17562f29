"""`Program`: what a device runs, once for each batch."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from netkiln.graph.tensor import Tensor


@dataclass(frozen=True, eq=False)
class Program:
    """Pairs of a `stored` tensor and the value to write there.

    Outputs go to places that the same step does not use, though a later one may, as with RTRL's log. Updates replace
    state that it does read, such as weights: all of them take effect together at the end of a step, or none does if
    any number in them is not finite.
    """

    outputs: Sequence[tuple[Tensor, Tensor]]
    updates: Sequence[tuple[Tensor, Tensor]] = ()

    def __post_init__(self) -> None:
        for place, value in (*self.outputs, *self.updates):
            assert (place.op, place.shape, place.dtype) == ("stored", value.shape, value.dtype), (place, value)

    @property
    def values(self) -> list[Tensor]:
        return [value for _, value in (*self.outputs, *self.updates)]

    @functools.cached_property
    def written(self) -> frozenset[str]:
        """The names of the arrays that it writes to."""
        return frozenset(place.setting.array for place, _ in (*self.outputs, *self.updates))

    def with_values(self, values: Sequence[Tensor]) -> "Program":
        pairs = [(place, value) for (place, _), value in zip((*self.outputs, *self.updates), values, strict=True)]
        return Program(pairs[: len(self.outputs)], pairs[len(self.outputs) :])
