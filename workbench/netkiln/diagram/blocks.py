"""Any network as blocks and arrows."""

from collections.abc import Iterator

from netkiln.diagram import marks
from netkiln.diagram.layout import Shape2D, laid_out
from netkiln.diagram.marks import path, rect, text
from netkiln.diagram.scene import Scene, Tile
from netkiln.diagram.view import Staging, View
from netkiln.drawing.svg import shortened
from netkiln.layers.submodel import Submodel
from netkiln.training.watching.readings import Readings

_WIDTH, _SIGN = 92, 28
_SIGNS = {
    "Add": "+",
    "Residual": "+",
    "Subtract": "−",
    "Multiply": "×",
    "Concatenate": "||",
    "Concat": "||",
    "Dot": "•",
}
_HUES = {
    "Basic": "blue",
    "Convolution": "purple",
    "Pooling": "teal",
    "Image size": "teal",
    "Recurrent": "green",
    "Attention": "pink",
    "Normalisation": "olive",
    "Blocks": "indigo",
}


class BlockView(View):
    name = "blocks"

    def __init__(self, scene: Scene, staging: Staging) -> None:
        super().__init__(scene, staging)
        self._picture, self._map = (30, 80) if staging.is_low else (50, 124)
        arrows, places = scene.arrows.values(), {box: i for i, box in enumerate(scene.boxes)}
        gaps = dict.fromkeys(scene.boxes, 30.0)
        for each in arrows:
            gaps[each.source] = max(gaps[each.source], 5.2 * len(marks.shape_words(each.shape)) + 16)
        self._shapes = [Shape2D(*self._size_of(box), gaps[box]) for box in scene.boxes]
        edges = [(places[each.source], places[each.target]) for each in arrows]
        self._layout = layout = laid_out(self._shapes, edges, staging.width, staging.height)
        self.size = layout.width, layout.height, layout.scale
        self._arrows = "".join([*self._ties(), *self._drawn_arrows()])

    def _size_of(self, box: Tile) -> tuple[float, float]:
        if _is_junction(box):
            words = _junction_words(box)
            return _SIGN if len(words) < 3 else 5.6 * len(words) + 18, _SIGN
        if box.key == "out0" and self.staging.has_plane:
            return self._map + 12, self._map + 28
        return _WIDTH - 16 * (box.kind == "input"), 42 + self._picture * self.staging.has_data

    def _ties(self) -> Iterator[str]:
        """A dotted line from each later call of a layer to its first."""
        boxes = [x for x in zip(self.scene.boxes, self._layout.centres, strict=True) if x[0].layer]
        centres = {box.name: centre for box, centre in boxes}
        for box, (x, y) in boxes:
            if box.outline.shares in centres and box.kind == "layer":
                to_x, to_y = centres[box.outline.shares]
                bend = (y + to_y) / 2 + (self._size_of(box)[1] + 24) * (y == to_y)
                yield path(f"M{x:.1f},{y:.1f}Q{(x + to_x) / 2:.1f},{bend:.1f} {to_x:.1f},{to_y:.1f}", "tie")

    def _drawn_arrows(self) -> Iterator[str]:
        for arrow, route in zip(self.scene.arrows.values(), self._layout.routes, strict=True):
            words = marks.shape_words(arrow.shape)
            parts = [path(route.path, "reach"), path(route.path, "wire"), marks.tip(*route.tip, route.way)]
            label = f"The arrow from {arrow.source.name} to {arrow.target.name}, {words}"
            yield marks.item(arrow.key, label, [*parts, text(*route.label, words, "shape")], "arrow")

    def parts(self, readings: Readings) -> Iterator[str]:
        yield self._arrows
        for box, (x, y), (width, height, _) in zip(self.scene.boxes, self._layout.centres, self._shapes, strict=True):
            left, top, notes = x - width / 2, y - height / 2, marks.troubles(box, readings)
            if _is_junction(box):
                words = _junction_words(box)
                parts = [rect(left, top, width, height, "frame", _SIGN / 2)]
                parts.append(text(x, y + 4.5, words, "sign") if len(words) < 3 else text(x, y + 3.5, words))
            else:
                parts = [*self._block(box, left, top, width, height, readings)]
            if box.frozen and box.outline.weights + len(box.inside):
                parts.append(marks.snowflake(left + width - 2, top + 2))
            shared = [(f"shares {box.outline.shares.rpartition('/')[2][:12]}", "shared")] * bool(box.outline.shares)
            parts.append(marks.badges(x, top + height + 3, notes + shared))
            hue = (
                "indigo"
                if isinstance(box.layer, Submodel)
                else _HUES.get(box.layer.family if box.layer else "", "grey")
            )
            style = f"{box.kind} {hue}" + " frozen" * box.frozen + " off" * box.off + " faulty" * bool(box.error)
            yield marks.item(box.key, marks.label_of(box, notes), parts, style)

    def _block(self, box: Tile, x: float, y: float, width: float, height: float, readings: Readings) -> Iterator[str]:
        middle, is_port = x + width / 2, box.kind in ("input", "output")
        for shift in (6, 3) * (bool(box.inside) or box.kind == "stretch"):  # a pile of cards
            yield rect(x + shift, y - shift, width - 2 * shift, height, "pile", 7)
        yield rect(x, y, width, height, "frame", 7)
        yield "" if is_port else path(f"M{x:.1f},{y + 20:.1f}v-13q0,-7 7,-7h{width - 14}q7,0 7,7v13z", "band")
        title, detail = self._words(box, readings)
        yield text(middle, y + 14, title, "bold", width - 2)
        if box.key == "out0" and readings.plane and 0 in readings.outputs and self.staging.has_plane:
            yield marks.boundary(x + 6, y + 22, self._map, readings, 0)
            return
        yield text(middle, y + height - 7, detail, "quiet", width - 2)
        if box.kind == "input":
            values = dict(enumerate(readings.inputs)).get(box.number or 0)
        else:
            values = readings.outputs.get(box.number or 0) if is_port else readings.values.get(box.outline.name)
        if self.staging.has_data:
            place = x + 6, y + 24, width - 12, self._picture - 2
            is_drawn = values is not None and values.size and not box.off
            picture = (
                marks.preview(*place, values, is_port and not readings.plane) if is_drawn and values is not None else ""
            )
            yield marks.group([picture or rect(*place, "well")])

    def _words(self, box: Tile, readings: Readings) -> tuple[str, str]:
        if box.kind == "output" and (ruling := readings.rulings.get(box.number or 0)) and not readings.plane:
            names, found = marks.class_names(self.scene.sketch), int(ruling.classes)
            return (
                box.name,
                f"{shortened(names[found] if found < len(names) else str(found), 10)}: {ruling.confidence:.0%}",
            )
        known = self.scene.sketch.preprocessing
        if box.kind == "output" and readings.outputs and known and not known.classes:
            return box.name, "in scaled units"
        if box.layer is None:
            count = f"{len(box.inside):,} layers" if box.kind == "stretch" else box.kind * (box.name != box.kind)
            return box.name.removeprefix("Layers "), count or marks.shape_words(box.outline.output_shape)
        kind, settings = marks.kind_of(box.layer), marks.settings_of(box.layer)
        settings = "switched off" if box.off else settings or f"{len(box.inside):,} layers" * bool(box.inside)
        if box.layer.name:
            return box.layer.name, settings if box.inside else f"{kind} {settings}".strip()
        return kind.replace("Global", "Glob."), settings or box.name.rpartition("/")[2]


def _is_junction(box: Tile) -> bool:
    return box.kind == "end" or bool(box.layer and box.layer.joins and not box.layer.nests)


def _junction_words(box: Tile) -> str:
    assert box.layer
    kind = marks.kind_of(box.layer)
    if members := box.layer.options().get("members"):
        return f"mean of {members}"
    return _SIGNS.get(kind) or (
        f"end of {box.name.rpartition('/')[2][:14]}" if isinstance(box.layer, Submodel) else kind
    )
