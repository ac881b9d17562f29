"""The Neural Turing Machine (Graves, Wayne and Danihelka 2014)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from itertools import accumulate
from typing import Any

import numpy as np

from netkiln.errors import OptionError
from netkiln.graph import Tensor, ops
from netkiln.graph.scan import State
from netkiln.layers.base import LAYERS
from netkiln.layers.recurrent import Cell, Sizes, Stepped
from netkiln.options import Option, option

_FIRST_MEMORY = 1e-6
_CLIP = 20  # on what the controller tells the heads
_EMPTY = 1e-6  # added to |key|² |row|², so that an unwritten row is like no key
_FLOOR = 1e-12  # added to a weighting before its logarithm is taken
_SIZE = Option("memory", "integer", minimum=1, maximum=2**16)


def _rows_and_width(value: Any) -> tuple[int, ...]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise OptionError(f"it must be the memory's rows and width, such as (128, 20), but is {value!r:.80}.")
    return tuple(map(_SIZE.normal_form, value))


@LAYERS.add
class NTM(Cell):
    """Neural Turing Machine: an LSTM that reads and writes a memory, by content and by position.

    It follows Graves, Wayne and Danihelka (2014), with one read head and one write head. Each head has a weighting w
    over the rows of the memory, which it moves by the first three lines below. The key, strength, gate, shifts and
    sharpness, and what to erase and add, all come from h through `head_kernel`, clipped to ±20.

    The memory starts at 10⁻⁶, and both heads start on its first row, so no weight depends on the number of rows. The
    cosine has 10⁻⁶ under its root, so that an unwritten row resembles no key. Train it with `global_clipnorm`.

    Equation:
        w = gate × softmax(strength × cosine(key, each row)) + (1 − gate) × w
        w = a blend of w shifted by −1, 0 and +1 rows, round the ends
        w = w^sharpness / Σ w^sharpness, where sharpness ≥ 1

        h = LSTM([x, read])
        read = Σ over the rows of w_read × row
        row = row × (1 − w_write × erase) + w_write × add
        y = [h, read]

    Shapes:
        (time, features) to (units + width,), or with `return_sequences` to (time, units + width), where `memory` is
        (rows, width).

    Example:
        >>> model = nk.Sequential([nk.NTM(8, memory=(16, 4))], input_shape=(None, 3))
        >>> model.output_shape
        (12,)
        >>> list(model.layer_states(0, np.ones((1, 2, 3))))
        ['write weighting', 'read weighting', 'memory', 'read vector']
    """

    family = "Recurrent"
    units: int = option(help="How many units its controller, an LSTM, has", minimum=1, suggested=32)
    _: KW_ONLY
    memory: Any = option(
        (128, 20), "A pair: how many rows the memory has, and how many numbers are in each", convert=_rows_and_width
    )

    def build(self, features: int) -> Sizes:  # type: ignore[override]
        (rows, width), n = self.memory, self.units
        self.kernel = self.weight((features + width, 4 * n))
        self.recurrent_kernel = self.weight((n, 4 * n), "orthogonal")
        self.bias = self.weight((4 * n,), lambda draw: np.repeat([0.0, 1.0, 0.0, 0.0], n))
        # Its columns: the read head's key, strength, gate, shifts and sharpness; the write head's; erase; add.
        self.head_kernel = self.weight((n, 4 * width + 12))
        self.head_bias = self.weight((4 * width + 12,), "zeros")
        # The memory lies on its side, so that the innermost loops run along its long axis.
        return (n, n, width, rows, rows, (width, rows))

    def start(self) -> Sequence[Any]:
        first_row = np.arange(self.memory[0]) == 0
        return 0, 0, 0, first_row, first_row, _FIRST_MEMORY

    def step(self, state: State, x: Tensor) -> Stepped:
        (h, c, read, reading, writing, memory), width = state, self.memory[1]
        linear = ops.concatenate([x, read], axis=-1) @ self.kernel + self.bias + h @ self.recurrent_kernel
        i, f, candidate, o = ops.split(linear, 4, axis=-1)
        c = ops.sigmoid(f) * c + ops.sigmoid(i) * ops.tanh(candidate)
        h = ops.sigmoid(o) * ops.tanh(c)

        orders = ops.clip(h @ self.head_kernel + self.head_bias, -_CLIP, _CLIP)
        to_read, to_write, erase, add = ops.split(orders, [*accumulate([width + 6, width + 6, width])], axis=-1)
        reading, writing = _moved(reading, to_read, memory), _moved(writing, to_write, memory)
        read = (memory * reading[:, None]).sum(2)
        memory = memory + writing[:, None] * (ops.tanh(add)[..., None] - ops.sigmoid(erase)[..., None] * memory)
        return (h, c, read, reading, writing, memory), ops.concatenate([h, read], axis=-1)

    def show(self, state: State, x: Tensor) -> dict[str, Tensor]:
        (_, _, read, reading, writing, memory), _ = self.step(state, x)
        upright = memory.transpose(0, 2, 1)
        return {"write weighting": writing, "read weighting": reading, "memory": upright, "read vector": read}


def _moved(weighting: Tensor, orders: Tensor, memory: Tensor) -> Tensor:
    """A head's next weighting: found by content or kept, then shifted by up to a row, then sharpened."""
    key, strength, gate, shifts, sharpness = ops.split(orders, [-6, -5, -4, -1], axis=-1)
    key, (back, stay, on) = ops.tanh(key), ops.split(ops.softmax(shifts), 3, axis=-1)
    squares = ops.square(key).sum(1, keepdims=True) * ops.square(memory).sum(1)
    likeness = (memory * key[..., None]).sum(1) / ops.sqrt(squares + _EMPTY)
    found, gate = ops.softmax(ops.softplus(strength) * likeness), ops.sigmoid(gate)
    chosen = gate * found + (1 - gate) * weighting
    ring = ops.concatenate([chosen[:, -1:], chosen, chosen[:, :1]], axis=-1)
    shifted = back * ring[:, 2:] + stay * chosen + on * ring[:, :-2]
    return ops.softmax((1 + ops.softplus(sharpness)) * ops.log(shifted + _FLOOR))
