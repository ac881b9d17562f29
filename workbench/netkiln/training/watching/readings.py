"""The numbers that a diagram shows: what the layers give, and where learning is stuck."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netkiln.network.ports import length_array
from netkiln.training.watching.hints import vanished
from netkiln.training.watching.outcomes import decided, targets
from netkiln.training.watching.probe import Probe
from netkiln.training.watching.trail import Moment
from netkiln.training.watching.twin import Arrays, row_work

_SIDE, _MOST_DOTS, _MOST_THUMBNAILS, _FEW_LAYERS = 40, 300, 64, 100
_MOST_PLANE_WORK, _LIGHT_WORK = 2e8, 1e7  # in products: for the whole plane, and for one row


class Plane(NamedTuple):
    """The square that two inputs span, with the top row first."""

    grid: NDArray[Any]  # (side, side, 2), encoded
    dots: NDArray[Any]  # some training rows, from 0 to 1 across and down
    targets: NDArray[Any]  # their classes, or their encoded numbers
    classes: int


class Ruling(NamedTuple):
    """For the row, or for each point of the plane."""

    classes: NDArray[Any]
    confidence: NDArray[Any]


@dataclass(frozen=True)
class Readings:
    """Values are those for one row. With a `plane`, they have its two axes before their own."""

    weights: NDArray[Any] | None = None
    plane: Plane | None = None
    inputs: list[NDArray[Any]] = field(default_factory=list)
    values: Arrays = field(default_factory=dict)  # by the layer's name
    outputs: Mapping[int, NDArray[Any]] = field(default_factory=dict)
    rulings: Mapping[int, Ruling] = field(default_factory=dict)  # of the outputs that give each row one class
    states: NDArray[Any] | None = None  # (steps, ...) of the recurrent layer that was asked for
    # These take more work, and so are found less often.
    dead: Arrays = field(default_factory=dict)  # whether each unit is
    faint: Mapping[str, float] = field(default_factory=dict)  # the share of the last layer's gradient that arrives
    lags: Arrays = field(default_factory=dict)


class Gauge:
    """It works on the probe's copy of the weights."""

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self._work = row_work(probe.network, probe.training.sizes)
        self.is_slow = self._work > _LIGHT_WORK or len(probe.network.sites) > _FEW_LAYERS

    @cached_property
    def plane(self) -> Plane | None:
        probe, network = self.probe, self.probe.network
        takes_two = len(network.inputs) == 1 and network.input_shape == (2,) and network.inputs[0].dtype != "int32"
        if not (takes_two and probe.runs_network and probe.objective) or network.checks:
            return None
        if self._work * _SIDE**2 > _MOST_PLANE_WORK or len(network.outputs[probe.objective.output].shape) != 1:
            return None
        seen, some = probe.training.arrays["x"], probe.training.some(_MOST_DOTS)
        margin = np.where(spread := np.ptp(seen, axis=0), 0.06 * spread, 1)
        low, size = seen.min(0) - margin, spread + 2 * margin
        centres = (np.arange(_SIDE) + 0.5) / _SIDE
        grid = low + size * np.stack(np.meshgrid(centres, centres[::-1]), -1)
        dots, wanted = (some["x"] - low) / size, targets(some, probe.objective)[1].reshape(len(some["x"]), -1)[:, 0]
        classes = probe.objective.classes * self._decides(probe.objective.output)
        return Plane(grid.astype(seen.dtype), np.stack([dots[:, 0], 1 - dots[:, 1]], 1), wanted, classes)

    def _decides(self, output: int) -> bool:
        each, shape = self.probe.objective_of(output), self.probe.network.outputs[output].shape
        return bool(each and each.classes and shape == ((each.classes,) if each.exclusive else (1,)))

    @np.errstate(all="ignore")  # a diverged model is drawn too
    def read(self, earlier: Readings, moment: Moment, names: Collection[str], cell: str = "") -> Readings:
        """With what the layers of these names give. Nothing is compiled for it, since every edit leads here."""
        probe, plane = self.probe, self.plane
        firsts = {each.site.name: each for each in reversed(probe.stages.listed) if each.site.name in names}
        ends = {each.output: each for each in probe.stages.listed if each.output is not None}
        stages = [*{x.name: x for x in [*[*firsts.values()][-_MOST_THUMBNAILS:], *ends.values()]}.values()]
        if plane:
            given = {"x": plane.grid.reshape(-1, 2)}
            found = probe.stages.values_for(moment, given, stages, compiles=False) if stages else {}
            found = {name: each.reshape(_SIDE, _SIDE, -1) for name, each in found.items()}
        else:
            found, row = (
                probe.stages.values(moment, range(1), stages, compiles=False) if stages else {},
                probe.shown.taken([0]),
            )
            lengths = {x.name: row.get(length_array(x.shape[0])) if x.shape else None for x in stages}
            found = {name: x[0] if (n := lengths[name]) is None else x[0, : n[0]] for name, x in found.items()}
        outputs, rulings = {i: found[each.name] for i, each in ends.items()}, {}
        for each in (x for x in probe.objectives if x.output in outputs and self._decides(x.output)):
            pair = decided(outputs[each.output], each, probe.network.outputs[each.output].activation)
            rulings[each.output] = Ruling(*(x.reshape(outputs[each.output].shape[:-1]) for x in pair))
        states = probe.states(moment, 0, probe.network.site(cell)) if cell and probe.runs_network else {}
        return replace(
            earlier,
            weights=moment.weights,
            plane=plane,
            inputs=[plane.grid] if plane else probe.given(0) * probe.runs_network,
            values={name: found[each.name] for name, each in firsts.items() if each.name in found},
            outputs=outputs,
            rulings=rulings,
            states=next(iter(states.values()), None),
        )

    @np.errstate(all="ignore")
    def check(self, earlier: Readings, moment: Moment, *, lags: bool = False) -> Readings:
        """With the dead units and the gradients. A large network is spared that until it has begun to train."""
        probe = self.probe
        if not probe.runs_network or (self.is_slow and not moment.epoch):
            return earlier
        faint = (
            {name: share for name, (_, share) in vanished(probe, moment).items()} if probe.network.trainable() else {}
        )
        found = probe.lags(moment) if lags and probe.objectives else {}
        return replace(earlier, dead=probe.dead_units(moment), faint=faint, lags=found)
