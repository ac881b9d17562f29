"""What each call of a layer gives for some rows, in the network or in a training step of the user's own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netkiln.graph import Tensor
from netkiln.graph.primitives import stored
from netkiln.graph.sizes import ROWS, Shape
from netkiln.graph.tensor import depending_on, in_order
from netkiln.layers.base import Layer
from netkiln.layers.context import Context, Values, entries
from netkiln.layers.submodel import Submodel
from netkiln.network.ports import Port
from netkiln.network.sites import Site
from netkiln.running.compiled import Traced, batch_for
from netkiln.training.watching.sample import RowSample
from netkiln.training.watching.trail import Moment
from netkiln.training.watching.twin import Arrays, Twin


class Stage(NamedTuple):
    name: str  # its layer's, with a count if that is called again and a key if it gives several values
    shape: Shape  # of a row
    site: Site
    output: int | None  # its position among the model's outputs, if it is one

    @property
    def is_copy(self) -> bool:
        """What an inner model gives, one of its layers has just given."""
        return isinstance(self.site.layer, Submodel)


@dataclass
class _Watching(Context):
    calls: list[tuple[Site, Values]] = field(default_factory=list)

    def call(self, layer: Layer, x: Values) -> Values:
        output = super().call(layer, x)
        if layer.enabled and not layer._built.is_in_later_member:
            self.calls.append((layer._built, output))
        return output


class Stages:
    """They are in the order in which they are computed, so a block comes after the layers inside it.

    Of an ensemble, the first member stands for all.
    """

    def __init__(self, sample: RowSample, twin: Twin, batch: int) -> None:
        self._sample, self._twin, self._batch = sample, twin, batch

    @cached_property
    def listed(self) -> list[Stage]:
        return [*self._traced()]

    def shaped_like(self, ports: Sequence[Port]) -> list[Stage]:
        """Those of the outermost layers that have the shape of one of these arrays."""
        return [x for x in self.listed if not x.site.parent and any(x.shape == each.shape for each in ports)]

    def values(self, moment: Moment, rows: range, stages: Sequence[Stage], *, compiles: bool = True) -> Arrays:
        """For those rows of the sample, with their padding."""
        sample = self._sample
        given: dict[str, NDArray[Any]] = sample.taken(rows)
        if sample.feed.aim.own_step:
            # A step may need a whole batch. Its noise depends on the first row alone, so pictures can be compared.
            batch = (rows.start + np.arange(max(len(rows), self._batch))) % len(sample)
            given = sample.taken(batch) | {"key": np.array([rows.start], "int32")}
        return {name: x[: len(rows)] for name, x in self.values_for(moment, given, stages, compiles=compiles).items()}

    def values_for(self, moment: Moment, given: Arrays, stages: Sequence[Stage], *, compiles: bool = True) -> Arrays:
        """For any rows."""
        names = tuple(each.name for each in stages)

        def trace() -> Traced:
            return Traced.showing({x.name: tensor for x, tensor in self._traced().items() if x.name in names})

        return self._twin.run(("stages", names), trace, moment, given, compiles=compiles)

    def _traced(self) -> dict[Stage, Tensor]:
        feed, outputs = self._sample.feed, list[Tensor]()
        context = _Watching(key=stored("key", (), "int32") if feed.aim.own_step else None)
        batch = batch_for(feed.intake.inputs, feed.aim.padded, context)
        if feed.aim.own_step:
            feed.aim.own_step.losses(batch, context)
        else:
            outputs = feed.network.trace(batch, context)
        # A layer that is called within a scan gives one step's value, which does not exist outside it.
        order = in_order(each for _, values in context.calls for each in entries(values))
        within_scans = depending_on((each for each in order if each.op == "placeholder"), order)
        positions, calls, found = {each: i for i, each in enumerate(outputs)}, Counter[Site](), dict[Stage, Tensor]()
        for site, values in context.calls:
            calls[site.first] += 1
            layer, given = site.first.name + f", call {calls[site.first]}" * (calls[site.first] > 1), entries(values)
            keys = values if isinstance(values, dict) else range(1, len(given) + 1)
            for key, tensor in zip(keys, given, strict=True):
                if tensor.shape[:1] == (ROWS,) and tensor not in within_scans:
                    name = f"{layer}: {key}" if len(given) > 1 else layer
                    found[Stage(name, tensor.shape[1:], site, positions.pop(tensor, None))] = tensor
        return found
