"""Adaptive computation time (Graves 2016)."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import total
from netkiln.graph.scan import State
from netkiln.graph.sizes import TIME
from netkiln.layers.base import LAYERS, Misfit
from netkiln.layers.cells import SimpleRNN
from netkiln.layers.recurrent import Cell, Sizes, Stepped, as_path
from netkiln.options import option


class _Thought(NamedTuple):
    """One of the inner cell's steps."""

    given: tuple[State, Tensor]
    parts: Sequence[Tensor]
    output: Tensor
    taken: Tensor  # (rows,): 1, or 0 once the row has halted
    remainder: Tensor  # the share, in the step that halts; otherwise 0
    share: Tensor  # of this step in the result


@LAYERS.add
class ACT(Cell):
    """Adaptive computation time: repeats a cell's step on each input, until a learned halting unit has had enough.

    It follows Graves (2016). The cell may be any recurrent layer without dropout, including one of your own. It gets
    one more feature, which is 1 the first time and then 0. The repeats end when their shares reach 1 − `epsilon`, or
    after `max_steps`, and the last one's share is the remainder up to 1. All `max_steps` repeats are computed, and
    those after the halt are masked. So the time to run and to compile depends on `max_steps` alone.

    Equation:
        share = sigmoid(the repeat's output @ halting_kernel + halting_bias)
        y = Σ share × the repeat's output, and the state likewise
        added to the loss: time_penalty × (repeats + remainder)

    Shapes:
        As its cell's. It gives every step if either it or the cell has `return_sequences`.

    Example:
        >>> model = nk.Sequential([nk.ACT(nk.SimpleRNN(4), max_steps=3)], input_shape=(None, 1))
        >>> print(model.layer_states(0, np.zeros((1, 4, 1)))["ponder steps"])  # the repeats for each of 4 inputs
        [[2. 2. 2. 2.]]
    """

    family, nests = "Recurrent", True
    cell: Any = option(help="The recurrent layer to repeat", kind="stack", convert=as_path, suggested=(SimpleRNN(32),))
    _: KW_ONLY
    max_steps: int = option(
        10, "The most repeats on one input. The time to compute grows with it", minimum=1, maximum=100
    )
    time_penalty: float = option(0.001, "What each repeat adds to the loss. More makes it halt sooner", minimum=0)
    epsilon: float = option(
        0.01, "How near to 1 the sum of the shares must come for it to halt", minimum=0, below=1, advanced=True
    )

    def build(self, features: int) -> Sizes:  # type: ignore[override]
        if [isinstance(each, Cell) and each.enabled for each in self.cell] != [True]:
            raise Misfit("one recurrent layer inside it, switched on, as in nk.ACT(nk.LSTM(32)),")
        if dropping := [name for name, value in self._inner.options().items() if name.endswith("dropout") and value]:
            raise Misfit(f"a cell without {dropping[0]},", "Set that to 0, and put a Dropout layer before this one.")
        ((built, _),) = self._built.attach([self.cell], (TIME, features + 1))
        vars(self).update(cell=built)
        self.halting_kernel = self.weight((math.prod(self._inner._output_shape), 1))
        self.halting_bias = self.weight((1,), "ones")
        return self._inner._shapes

    @property
    def _inner(self) -> Cell:
        return self.cell[0]

    @property
    def _gives_steps(self) -> bool:
        return self.return_sequences or self._inner._gives_steps

    def start(self) -> Sequence[Any]:
        return self._inner.start()

    def _thoughts(self, state: State, x: Tensor) -> list[_Thought]:
        """All `max_steps` of them. Those after a row has halted have no share."""
        thoughts, spent, running = [], ops.zeros_like(x[:, 0]), ops.ones_like(x[:, 0]) > 0
        for count in range(1, self.max_steps + 1):
            given = state, ops.concatenate([x, ops.full_like(x[:, :1], count == 1)], axis=-1)
            parts, y = self._inner.step(*given)
            halting = ops.sigmoid((y.reshape(y.shape[0], -1) * self.halting_kernel[:, 0]).sum(1) + self.halting_bias)
            goes_on = running & (spent + halting < 1 - self.epsilon) & (count < self.max_steps)
            remainder = ops.where(running & ~goes_on, 1 - spent, 0)
            share = ops.where(goes_on, halting, remainder)
            thoughts.append(_Thought(given, parts, y, running.astype(x.dtype), remainder, share))
            state, spent, running = tuple(parts), spent + share, goes_on
        return thoughts

    def step(self, state: State, x: Tensor) -> Stepped:
        thoughts = self._thoughts(state, x)
        parts = [_mean(thoughts, values) for values in zip(*(each.parts for each in thoughts), strict=True)]
        return parts, _mean(thoughts, [each.output for each in thoughts])

    def penalty(self, state: State, x: Tensor) -> Tensor:
        thoughts = self._thoughts(state, x)
        inner = [each.taken * own for each in thoughts if (own := self._inner.penalty(*each.given)) is not None]
        return total([self.time_penalty * total(each.taken + each.remainder for each in thoughts), *inner])

    def show(self, state: State, x: Tensor) -> dict[str, Tensor]:
        thoughts = self._thoughts(state, x)
        shown = [self._inner.show(*each.given) for each in thoughts]
        found = {"ponder steps": total(each.taken for each in thoughts)}
        for name in shown[0]:
            found[f"inner {name}" if name in found else name] = _mean(thoughts, [each[name] for each in shown])
        return found


def _mean(thoughts: Sequence[_Thought], values: Sequence[Tensor]) -> Tensor:
    shares = (each.share.reshape(each.share.shape[0], *(1,) * (values[0].ndim - 1)) for each in thoughts)
    return total(map(Tensor.__mul__, shares, values))
