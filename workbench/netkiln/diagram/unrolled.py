"""A recurrent layer unrolled in time, with how far back each way of learning reaches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.diagram import marks
from netkiln.diagram.marks import path, rect, text
from netkiln.diagram.scene import Scene, Tile
from netkiln.diagram.view import Staging, View
from netkiln.layers.recurrent import Bidirectional, Cell
from netkiln.training.watching.readings import Readings

_LEFT, _RIGHT, _PITCH, _CELLS, _ROWS = 150, 62, 30, 38, 88
_ANY_LENGTH = 20  # steps that stand for a sequence of any length


def _cells(scene: Scene) -> list[tuple[Tile, int | None]]:
    """With the length of their sequences. One that runs both ways learns only by plain BPTT."""
    both_ways = tuple(f"{each.key}." for each in scene.boxes if isinstance(each.layer, Bidirectional))
    given = {each.target: each.shape for each in reversed(scene.arrows.values())}
    return [
        (box, (given[box] or (None,))[0])
        for box in scene.boxes
        if isinstance(box.layer, Cell) and not (box.off or box.key.startswith(both_ways))
        if box.outline.output_shape is not None and len(given[box] or ()) == 2
    ]


class UnrolledView(View):
    name = "unrolled"

    @classmethod
    def suits(cls, scene: Scene) -> bool:
        return bool(_cells(scene))

    def __init__(self, scene: Scene, staging: Staging) -> None:
        super().__init__(scene, staging)
        cells = _cells(scene)
        self._box, length = next((each for each in cells if each[0].name == staging.chosen), cells[0])
        self.cell, self._steps = self._box.name, length or staging.steps or _ANY_LENGTH
        rows = 3 + (staging.method == "trace")
        least = _ROWS + 35 * rows + 14
        scale = min(staging.width / 470, max(staging.height / least, 0.78), max(staging.height / 400, 1))
        width, height = staging.width / scale, max(staging.height / scale, least)
        self._row = min((height - _ROWS - 14) / rows, 72)
        self.size, room = (width, _ROWS + rows * self._row + 14, scale), width - _LEFT - _RIGHT
        count, steps = int(room // _PITCH), self._steps
        # Of a long sequence, the first two steps and the last are drawn. None stands for those between.
        self._shown: list[int | None] = (
            [*range(steps)] if steps <= count else [0, 1, None, *range(steps - count + 3, steps)]
        )
        self._pitch = min(room / len(self._shown), 64)

    @property
    def names(self) -> set[str]:
        return set()

    def _x(self, step: int) -> float:
        return _LEFT + (self._shown.index(step if step in self._shown else None) + 0.5) * self._pitch

    def parts(self, readings: Readings) -> Iterator[str]:
        steps, staging, box = self._steps, self.staging, self._box
        yield marks.item(box.key, marks.label_of(box, []), self._chain(readings.states), "layer green")
        window = min(staging.truncate or max(min(5, steps // 2), 1), steps)
        start = (steps - 1) // window * window
        chosen = "truncated" if staging.method == "bptt" and staging.truncate else staging.method
        rows = [
            ("bptt", "BPTT", f"back through all {_counted(steps)}", 0, -1),
            ("truncated", f"Truncated at {window:,}", f"back {_counted(steps - start)}, to the last cut", start, -1),
            ("rtrl", "RTRL", f"forwards over all {_counted(steps)}", 0, 1),
            *[("trace", "Traces", "forwards, but not exactly", 0, 1)] * (chosen == "trace"),
        ]
        sizes = readings.lags.get(box.name)
        for i, (name, title, words, first, way) in enumerate(rows):
            top, (width, _, _) = _ROWS + i * self._row, self.size
            y, left, right = (
                top + self._row - 10,
                self._x(first) - self._pitch / 3,
                self._x(steps - 1) + self._pitch / 3,
            )
            parts = [rect(4, top, width - 8, self._row - 3, "lane", 6), text(12, y - 11, title, "bold start")]
            parts += [
                text(12, y + 1, words, "quiet start"),
                *self._bars(sizes if name != "trace" else None, first, y - 4),
            ]
            if name == "truncated":
                cuts = (self._x(x) - self._pitch / 2 for x in self._shown if x and x % window == 0)
                parts.append(path("".join(f"M{x:.1f},{top + 5:.1f}v{self._row - 13:.1f}" for x in cuts), "cut"))
            style = "back" if way < 0 else "ahead"
            parts.append(
                path(f"M{left + 4:.1f},{y:.1f}H{right - 4:.1f}", f"sweep {style}" + " rough" * (name == "trace"))
            )
            parts.append(marks.tip(right + 2 if way > 0 else left - 2, y, way, style))
            parts.append(text(width - 12, y - 7, "in use" * (name == chosen), "bold finish"))
            yield marks.group(parts, "learner" + " chosen" * (name == chosen))
        if sizes is not None:
            yield text(
                12, self.size[1] - 4, "Bars: how much each step's input matters to the last step's loss", "quiet start"
            )

    def _chain(self, states: NDArray[Any] | None) -> Iterator[str]:
        box, side, end = self._box, min(self._pitch - 11, 30), self._x(self._steps - 1)
        assert box.layer
        yield rect(4, 2, self.size[0] - 8, _ROWS - 5, "zone", 6)
        yield text(12, _CELLS - 5, box.name, "bold start", _LEFT - 16)
        yield text(
            12, _CELLS + 8, f"{marks.kind_of(box.layer)} {marks.settings_of(box.layer)}", "quiet start", _LEFT - 16
        )
        yield text(_LEFT - 4, _CELLS + 42, "step", "quiet finish")
        limit = None if states is None else float(np.abs(np.nan_to_num(states)).max()) or 1.0
        for step in self._shown:
            x = self._x(-1 if step is None else step)
            right = x + self._pitch - side / 2 if step != self._steps - 1 else end + side / 2 + 16
            yield path(f"M{x + side / 2:.1f},{_CELLS}H{right - 4:.1f}", "wire") + marks.tip(right, _CELLS, 1)
            if step is None:
                yield text(x, _CELLS + 1, "…", "sign")
                continue
            yield rect(x - side / 2, _CELLS - 20, side, 40, "frame", 4)
            if states is not None and step < len(states):
                yield marks.heat(x - side / 2 + 3, _CELLS - 17, side - 6, 34, states[step].reshape(-1, 1), limit)
            gives = box.layer.options().get("return_sequences")
            yield path(
                f"M{x:.1f},{_CELLS + 31}v-10m-3,4l3,-4l3,4" + f"M{x:.1f},{_CELLS - 20}v-12m-3,4l3,-4l3,4" * bool(gives),
                "wire",
            )
            yield text(x, _CELLS + 42, f"{step + 1}", "quiet")
        yield text(end + side / 2 + 20, _CELLS + 4, "loss", "bold start")

    def _bars(self, sizes: NDArray[Any] | None, first: int, y: float) -> Iterator[str]:
        if sizes is not None:
            heights = np.nan_to_num(sizes / (np.nanmax(sizes) or 1)) * (self._row - 18)
            lags = [(x, self._steps - 1 - x) for x in self._shown if x is not None and x >= first]
            bars = (f"M{self._x(step):.1f},{y:.1f}v{-heights[lag]:.1f}" for step, lag in lags if lag < len(heights))
            yield path("".join(bars), "bars", f' stroke-width="{min(self._pitch / 2, 18):.1f}"')


def _counted(steps: int) -> str:
    return f"{steps:,} step{'s' * (steps > 1)}"
