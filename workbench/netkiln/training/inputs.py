"""Checks that inputs hold what the layers require of them, such as ids within an embedding's table."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.devices import choose
from netkiln.errors import DataError
from netkiln.graph.primitives import stored
from netkiln.graph.program import Program
from netkiln.graph.sizes import evaluate
from netkiln.layers.network import Network
from netkiln.training.arrays import finite


def checked_inputs(network: Network, x: Any, rows: NDArray[Any] | range | None = None) -> NDArray[Any]:
    """`x` in memory, in the network's type. `rows` are its row numbers, if it is only some of the user's."""
    values = finite(x, network.dtype, "x", rows)
    for holds, seen, wanted in network.checks:
        device, sizes = choose("numpy"), {"rows": len(values), "time": values.shape[1] if values.ndim > 1 else 1}
        shape = tuple(evaluate(dim, sizes) for dim in seen.shape)
        arrays = {name: device.empty(math.prod(shape), each.dtype) for name, each in (("holds", holds), ("seen", seen))}
        program = Program(
            [(stored(name, each.shape, each.dtype), each) for name, each in zip(arrays, (holds, seen), strict=True)]
        )
        device.compile(program).run(
            {"x": device.upload(values), **arrays}, range(0, len(values), len(values)), time=sizes["time"]
        )
        wrong = np.argwhere(arrays["holds"].read().reshape(shape) == 0)
        if len(wrong):
            row, value = wrong[0][0], arrays["seen"].read().reshape(shape)[tuple(wrong[0])]
            raise DataError(f"{wanted}, but row {row if rows is None else rows[row]} of x has {value:g}.")
    return values
