"""A small dense network, unit by unit."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.diagram import marks
from netkiln.diagram.marks import path, rect, text
from netkiln.diagram.scene import Scene, Tile
from netkiln.diagram.view import Staging, View
from netkiln.drawing.svg import CLASS_COLOURS
from netkiln.layers.core import Activation, Dense, Dropout
from netkiln.layers.normalization import BatchNorm
from netkiln.training.watching.readings import Readings

MOST_UNITS, MOST_LINES, MOST_COLUMNS = 32, 1500, 9
_PAD, _LEAST_PITCH, _LOW_PITCH, _LEAST_COLUMN = 8, 8, 5, 60


class UnitView(View):
    name = "units"

    @classmethod
    def suits(cls, scene: Scene) -> bool:
        plan, shapes = scene.sketch.plan, [each.outline.output_shape or () for each in scene.boxes[:-1]]
        if plan.wiring or plan.shared or not 1 < len(shapes) <= MOST_COLUMNS or any(len(x) != 1 for x in shapes):
            return False
        sizes = [each[0] or math.inf for each in shapes]
        lines = sum(a * b for a, b, x in zip(sizes, sizes[1:], plan.layers, strict=False) if type(x) is Dense)
        is_plain = all(type(each) in (Dense, Dropout, Activation, BatchNorm) for each in plan.layers)
        return is_plain and max(sizes) <= MOST_UNITS and 0 < lines <= MOST_LINES

    def __init__(self, scene: Scene, staging: Staging) -> None:
        super().__init__(scene, staging)
        self._columns, known = scene.boxes[:-1], scene.sketch.preprocessing
        counts = [(each.outline.output_shape or (1,))[0] or 1 for each in self._columns]
        names = known.input_names if known and len(known.input_names) == counts[0] else []
        self._inputs = names or [f"x{i}" for i in range(counts[0])]
        names = marks.class_names(scene.sketch) or (known.target_names if known else [])
        self._outputs = names if len(names) == counts[-1] else names[1:] if len(names) == 2 * counts[-1] == 2 else []
        before, after = (min(5.3 * max(map(len, x), default=0), 100) + 8 for x in (self._inputs, self._outputs))

        self._top, foot = top, _ = (22, 4) if staging.is_low else (44, 34)
        is_below = not staging.is_low and staging.has_plane and staging.height > 0.9 * staging.width
        after = 8 if staging.has_plane else after
        least_width = before + after + _LEAST_COLUMN * len(counts) + 150 * (staging.has_plane and not is_below)
        pitch = _LOW_PITCH if staging.is_low else _LEAST_PITCH
        least_height = max(top + foot + pitch * max(counts), 150) + 180 * is_below
        scale = min(staging.width / least_width, max(staging.height / least_height, 0.75), max(staging.height / 420, 1))
        width, height = staging.width / scale, max(staging.height / scale, least_height)
        self.size, self._map = (width, height, scale), (0.0, 0.0, 0.0)
        right, self._bottom = width - _PAD - after, height - foot
        if is_below:
            side = min(0.42 * height - 30, width - 60)
            self._map, self._bottom = ((width - side) / 2, height - foot - side - 6, side), self._bottom - side - 44
        elif staging.has_plane:
            side = min(self._bottom - top - 14, 0.36 * width, width - least_width + 150)
            self._map = width - _PAD - side, top + (self._bottom - top - side) / 2 - 7, side
            right -= side + 14

        room, largest = self._bottom - top, 42 if staging.has_plane else 24
        pitches = [min(room / each, 1.5 * largest) for each in counts]
        self._sides = [min(0.86 * each, largest, (right - before) / len(counts) / 2) for each in pitches]
        self._pitches = pitches
        self._xs = np.linspace(_PAD + before + self._sides[0] / 2, right - max(self._sides[-1] / 2, 34), len(counts))
        self._ys = [top + room / 2 + (np.arange(n) - (n - 1) / 2) * x for n, x in zip(counts, pitches, strict=True)]
        self._lines = [self._lines_to(i) for i in range(1, len(counts))]

    def _lines_to(self, i: int) -> list[str]:
        x, to_x = self._xs[i - 1] + self._sides[i - 1] / 2, self._xs[i] - self._sides[i] / 2
        ends, middle = (self._ys[i - 1], self._ys[i]), (x + to_x) / 2
        pairs = itertools.product(*ends) if _is_weighted(self._columns[i]) else zip(*ends, strict=True)
        return [f"M{x:.1f},{a:.1f}C{middle:.1f},{a:.1f} {middle:.1f},{b:.1f} {to_x:.1f},{b:.1f}" for a, b in pairs]

    def parts(self, readings: Readings) -> Iterator[str]:
        xs, (width, height, _), foot = self._xs, self.size, self._bottom + (-5 if self.staging.is_low else 9)
        for i, arrow in enumerate(self.scene.arrows.values(), 1):
            left = xs[i - 1] + self._sides[i - 1] / 2 + 6
            right = xs[i] - self._sides[i] / 2 - 6 if i < len(xs) else min(left + 20, width)
            parts = [rect(left, self._top - 2, right - left, self._bottom - self._top + 4, "zone", 6)]
            parts += [self._weights(i, readings)] if i < len(xs) else []
            yield marks.item(arrow.key, f"The arrow from {arrow.source.name} to {arrow.target.name}", parts, "arrow")
        for i, box in enumerate(self._columns):
            notes = marks.troubles(box, readings)
            parts = [*self._column(i, box, readings), marks.badges(xs[i], foot, notes)]
            yield marks.item(
                box.key, marks.label_of(box, notes), parts, "column" + " frozen" * box.frozen + " off" * box.off
            )
        output, (x, y, side) = self.scene.boxes[-1], self._map
        if readings.plane and side and 0 in readings.outputs:
            title = "Decision boundary" if readings.plane.classes else "Prediction"
            parts = [rect(x - 5, y - 22, side + 10, side + 41, "zone", 6), text(x + side / 2, y - 8, title, "bold")]
            parts += [
                marks.boundary(x, y, side, readings, 0),
                self._key(x, y + side + 13, side, readings.plane.classes),
            ]
            yield marks.item(output.key, marks.label_of(output, []), parts, "column")
        elif output.error:
            badge = marks.badges(xs[-1], foot, [("mistake", "wrong")])
            yield marks.item(output.key, marks.label_of(output, []), [badge], "column")
        for i, (words, style) in enumerate((("positive", "above"), ("negative", "below")) * (not self.staging.is_low)):
            yield path(f"M{_PAD + 74 * i},{height - 10:.1f}h14", style, ' stroke-width="3"')
            yield text(_PAD + 74 * i + 18, height - 7, words, "quiet start")

    def _weights(self, i: int, readings: Readings) -> str:
        box, lines = self._columns[i], self._lines[i - 1]
        if not (box.layer and _is_weighted(box)) or readings.weights is None:
            return path("".join(lines), "wire faint")
        kernel = np.nan_to_num(box.layer._built.weights[0].within(readings.weights)).ravel()
        # On a fixed scale, so that weights can be seen to grow. The more lines there are, the finer each is.
        sizes, fine = np.tanh(np.abs(kernel) / 2), min(max(9 / math.sqrt(len(lines)), 0.4), 1.1, self.size[1] / 240)
        numbers = zip(lines, (kernel > 0).tolist(), (0.3 + 3.6 * fine * sizes).tolist(), sizes.tolist(), strict=True)
        return marks.group(
            (
                f'<path d="{line}" class="nk-d-{"above" if up else "below"}" stroke-width="{width:.1f}" '
                f'stroke-opacity="{0.2 + 0.7 * size:.2f}"/>'
                for line, up, width, size in numbers
            ),
            "weights" + " frozen" * box.frozen,
        )

    def _column(self, i: int, box: Tile, readings: Readings) -> Iterator[str]:
        x, side, room = self._xs[i], self._sides[i], self._xs[1] - self._xs[0] - 4
        half = max(min(room / 2, 34), side / 2 + 4)
        chin, neck, count = self._top - 4, side / 2 + 4, len(self._inputs)
        head = f"M{x - half:.1f},{chin}V3h{2 * half:.1f}V{chin}"
        yield path(f"{head}H{x + neck:.1f}V{self._bottom + 2:.1f}h{-2 * neck:.1f}V{chin}z", "zone")
        title = box.layer.name or marks.kind_of(box.layer) if box.layer else "Input"
        detail = marks.settings_of(box.layer) if box.layer else f"{count} feature{'s' * (count > 1)}"
        if self.staging.is_low:
            yield text(x, 14, detail if _is_weighted(box) else title, "", room + 8)
        else:
            yield text(x, 19, title, "bold", room) + text(x, 32, "switched off" if box.off else detail, "quiet", room)
        yield marks.snowflake(x + half + 4, 11) if box.frozen and box.outline.weights else ""
        values = readings.values.get(box.name) if i else next(iter(readings.inputs), None)
        dead: NDArray[Any] = readings.dead.get(box.name, np.zeros(len(self._ys[i]), bool))
        limit = 1.0 if values is None else float(np.abs(np.nan_to_num(values)).max()) or 1.0
        names = self._inputs if not i else self._outputs if box is self._columns[-1] and not self._map[2] else []
        ys, radius, arm = self._ys[i], 1 if self.staging.has_plane else side / 2, side / 1.5
        places = [(x - side / 2, y - side / 2, side, side) for y in ys.tolist()]
        yield marks.group(rect(*each, "well unit", radius) for each in places)
        if values is not None and readings.plane:
            # One picture for the column, with clear gaps, costs a fraction of one for each unit.
            maps = np.nan_to_num(np.moveaxis(values[::2, ::2], -1, 0))
            maps = maps / np.maximum(np.abs(maps).max((1, 2), keepdims=True), 0.2 * limit)
            gap = round(maps.shape[1] * (self._pitches[i] / side - 1))
            strip = np.concatenate([maps, np.zeros((len(maps), gap, maps.shape[2]))], 1).reshape(-1, maps.shape[2])
            yield marks.heat(*places[0][:3], ys[-1] - ys[0] + side, strip[: len(strip) - gap], 1, len(strip))
        elif values is not None:
            shares = zip(places, np.nan_to_num(values) / limit, strict=True)
            yield marks.group(
                rect(*at, "high" if v > 0 else "low", radius, f' fill-opacity="{abs(v):.2f}"') for at, v in shares
            )
        cross = f"l{arm:.1f},{arm:.1f}m0,{-arm:.1f}l{-arm:.1f},{arm:.1f}"
        yield path("".join(f"M{x - arm / 2:.1f},{y - arm / 2:.1f}{cross}" for y in ys[dead]), "dead")
        for y, name in zip(ys, names, strict=False):
            style = ("start" if i else "finish") + " tiny" * (side < 9)
            yield text(x + (side / 2 + 5) * (1 if i else -1), y + 3, name, style, 100)

    def _key(self, x: float, y: float, side: float, classes: int) -> str:
        """Under the map: the classes' colours if they fit, and else what its axes are."""
        names = (marks.class_names(self.scene.sketch) or [*map(str, range(classes))])[:classes]
        if not 0 < classes <= side // 44:
            return text(x + side / 2, y, f"{self._inputs[0]} across, {self._inputs[1]} up", "quiet", side)
        pitch = min(side / classes, 5.3 * max(map(len, names)) + 24)
        left = x + (side - pitch * classes) / 2 + 6
        return marks.group(
            path(f"M{left + i * pitch:.1f},{y - 3:.1f}h0", "dots", f' stroke="{colour}" stroke-width="7"')
            + text(left + i * pitch + 7, y, name, "quiet start", pitch - 16)
            for i, (name, colour) in enumerate(zip(names, CLASS_COLOURS, strict=False))
        )


def _is_weighted(box: Tile) -> bool:
    return type(box.layer) is Dense and not box.off
