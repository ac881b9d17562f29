"""Between the units of a series and those of one of its windows."""

from dataclasses import dataclass

from netkiln.errors import ShapeError
from netkiln.graph import Tensor
from netkiln.graph.sizes import product


@dataclass(frozen=True)
class WindowUnits:
    """For values (rows, ..., steps × targets)."""

    center: Tensor  # (rows, 1, targets)
    scale: Tensor
    weight: Tensor  # of a window's errors, which is 1 unless its scale is a guess

    def undo(self, values: Tensor) -> Tensor:
        return (self._by_target(values) * self.scale + self.center).reshape(values.shape)

    def apply(self, values: Tensor) -> Tensor:
        return ((self._by_target(values) - self.center) / self.scale).reshape(values.shape)

    def weighed(self, values: Tensor) -> Tensor:
        return (self._by_target(values) * self.weight).reshape(values.shape)

    def _by_target(self, values: Tensor) -> Tensor:
        targets, last = int(self.scale.shape[-1]), values.shape[-1]
        if not isinstance(last, int) or last % targets:
            raise ShapeError(
                f"After WindowScaling, a network must end with an output for each of {targets} targets at each step "
                f"ahead, but gives the shape {values.shape[1:]}. End with nk.Dense(data.preprocessing.outputs)."
            )
        return values.reshape(values.shape[0], product(values.shape[1:-1]) * (last // targets), targets)
