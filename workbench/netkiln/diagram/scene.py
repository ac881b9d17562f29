"""Which blocks and arrows stand for a network, and what is folded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from netkiln.data.dataset import Preprocessing
from netkiln.layers.base import Layer
from netkiln.layers.paths import Address, Place, every_path
from netkiln.layers.pretrained import Pretrained
from netkiln.layers.submodel import Submodel
from netkiln.layers.wiring import ValueRef, Wiring
from netkiln.network.architecture import Architecture
from netkiln.network.network import Network
from netkiln.network.outline import Outline, outline_built
from netkiln.network.ports import InputShape

MOST_BLOCKS = 40  # beyond which blocks are folded, and then stretches of layers
_SMALL_MODEL = 6  # an inner model of so many layers starts unfolded
_ENDS, _MOST_STRETCHES = 4, 16
_UNBUILT = Outline("", None, 0)


@dataclass(frozen=True, eq=False)
class Sketch:
    """A network to be drawn. It may have a mistake, from which on its shapes are unknown."""

    plan: Architecture
    outlines: Sequence[Outline]  # of each call
    outputs: Sequence[str] = ("output",)
    preprocessing: Preprocessing | None = None  # for the names of features and classes
    mismatch: str = ""  # why its ends do not suit the data

    @classmethod
    def of(cls, network: Network, preprocessing: Preprocessing | None, mismatch: str = "") -> Self:
        outputs = ["output"] if network.has_one_way and not network.wiring.names else [x.name for x in network.outputs]
        return cls(Architecture.of(network), outline_built(network), outputs, preprocessing, mismatch)


class Spot(NamedTuple):
    """Where a layer can be put: in a block's path, before an index; or else before one source of a call.

    The outputs count on from the calls.
    """

    address: Address
    position: int
    source: int = 0


@dataclass(eq=False)
class Tile:
    """An input, an output, a layer, a stretch of layers, or the end of an unfolded block."""

    key: str
    kind: Literal["input", "output", "layer", "stretch", "end"]
    name: str
    layer: Layer | None = None
    outline: Outline = _UNBUILT
    place: Place | None = None  # of the layer whose card stands for it
    has_card: bool = False  # of its own, unlike a layer in an inner model
    number: int | None = None  # of an input, an output, or a call that is in no block
    inside: Sequence[Outline] = ()  # all that is folded into it
    fold: str = ""  # the key of what a click folds or unfolds
    frozen: bool = False
    off: bool = False
    error: str = ""


class Arrow(NamedTuple):
    key: str
    source: Tile
    target: Tile
    shape: InputShape | None
    spot: Spot | None


class _Value(NamedTuple):
    box: Tile
    shapes: Mapping[int | str | None, InputShape | None]

    def part(self, key: int | str | None) -> "_Value":
        return _Value(self.box, {None: self.shapes.get(key)})


class _Level(NamedTuple):
    """Where some layers are."""

    prefix: str = ""
    address: Address = ()
    card: Place | None = None  # of the inner model around them, whose layers have no cards
    frozen: bool = False
    off: bool = False


@dataclass(eq=False)
class Scene:
    """`opened` says by its key whether something is unfolded. The rest follows `unfold`, or else its size."""

    sketch: Sketch
    opened: Mapping[str, bool] = field(default_factory=dict)
    unfold: bool | None = None

    def __post_init__(self) -> None:
        sketch, plan, wiring = self.sketch, self.sketch.plan, self.sketch.plan.whole_wiring
        self.boxes: list[Tile] = []  # each after those that it takes
        self.arrows: dict[str, Arrow] = {}
        self._is_roomy = sum(map(_unfolded_count, plan.layers)) <= MOST_BLOCKS
        starts: list[tuple[str, InputShape | None]] = [(each.name, each.shape) for each in plan.inputs]
        inputs = [
            _Value(self._add(Tile(f"in{i}", "input", name, outline=Outline(name, shape, 0), number=i)), {None: shape})
            for i, (name, shape) in enumerate(starts or [("input", None)])
        ]
        ends = self._walk(plan.layers, wiring, sketch.outlines, inputs, _Level())
        for i, (name, value) in enumerate(zip(sketch.outputs, ends, strict=True)):
            outline = Outline(name, value.shapes[None], 0)
            box = self._add(Tile(f"out{i}", "output", name, outline=outline, number=i, error=sketch.mismatch))
            self._link([value], box, [Spot((), len(wiring.calls) + i)])

    def _add(self, box: Tile) -> Tile:
        self.boxes.append(box)
        return box

    def _link(self, values: Sequence[_Value], target: Tile, spots: Sequence[Spot | None]) -> None:
        for i, (value, spot) in enumerate(zip(values, spots, strict=True)):
            key = f"{value.box.key}>{target.key}" + f":{i}" * (i > 0 and target.kind != "stretch")
            if value.box is not target:
                self.arrows[key] = Arrow(key, value.box, target, value.shapes[None], spot)

    def _is_open(self, key: str, outlines: Sequence[Outline], usually: bool) -> bool:
        usually = usually if self.unfold is None else self.unfold
        return self.opened.get(key, usually or any(each.error for each in _family(outlines)))

    def _walk(
        self,
        layers: Sequence[Layer],
        wiring: Wiring,
        outlines: Sequence[Outline],
        inputs: Sequence[_Value],
        level: _Level,
        entries: Sequence[Spot | None] = (),
    ) -> list[_Value]:
        """The outputs. `entries` are the spots before an inner model, which its first arrows stand for."""
        values, count = list(inputs), len(wiring.calls)
        outlines = [*outlines, *[_UNBUILT] * count][:count]

        def spot(number: int, i: int, source: ValueRef) -> Spot | None:
            if not level.card:
                return Spot(level.address, number, i)
            return entries[source.value] if source.value < len(entries) else None

        for stretch in _stretches(count):
            fold, within = f"{level.prefix}from{stretch.start}" * (len(stretch) > 1), [outlines[i] for i in stretch]
            folded = None
            if fold and not self._is_open(fold, within, False):
                folded = self._add(Tile(fold, "stretch", f"Layers {stretch.start + 1:,}–{stretch.stop:,}", fold=fold))
                folded.outline, folded.inside = within[-1], [*_family(within)]
                folded.error = next((each.error for each in folded.inside if each.error), "")
                folded.frozen = level.frozen or not any(layers[wiring.calls[i].layer].trainable for i in stretch)
            for number in stretch:
                sources, position = wiring.sources_of(number), wiring.calls[number].layer
                given = [values[each.value].part(each.key) for each in sources]
                spots, outline = [spot(number, i, each) for i, each in enumerate(sources)], outlines[number]
                if folded:
                    self._link(given, folded, spots)
                box = folded or self._call(layers[position], outline, given, spots, level, number, position)
                box.fold = box.fold or fold
                values.append(_Value(box, {None: outline.output_shape} | dict(outline.several)))
        return [values[each.value].part(each.key) for each in wiring.outputs]

    def _call(
        self,
        layer: Layer,
        outline: Outline,
        given: list[_Value],
        spots: list[Spot | None],
        level: _Level,
        number: int,
        position: int,
    ) -> Tile:
        key, place, paths = f"{level.prefix}{number}", level.card or (level.address, position), every_path(layer)
        level = level._replace(frozen=level.frozen or not layer.trainable, off=level.off or not layer.enabled)
        box = Tile(
            key, "layer", outline.name, layer, outline, place, level.card is None, None if level.prefix else number
        )
        box.frozen, box.off, box.error = level.frozen or is_frozen(layer), level.off, outline.error or ""
        box.fold = key * (bool(paths) and (isinstance(layer, Submodel) or level.card is None or any(paths.values())))
        if not (box.fold and self._is_open(key, [outline], self._is_roomy and _unfolded_count(layer) > 1)):
            box.inside = [*_family(outline.inner)]
            box.error = box.error or next((each.error for each in box.inside if each.error), "")
        elif isinstance(layer, Submodel):
            inner = level._replace(prefix=f"{key}.", card=place)
            given = self._walk(layer.layers, layer.wiring, outline.inner, given, inner, spots)
            box.kind, spots = "end", [None] * len(given)
        else:
            box.kind, start, entry, done = "end", given[0], spots[:1], 0
            given, spots = given[1:], spots[1:]  # such as a first state
            for i, (path, layers) in enumerate(paths.items()):
                inner = level._replace(prefix=f"{key}.{i}.", address=(*level.address, (position, path)))
                given += self._walk(layers, Wiring.chain(len(layers)), outline.inner[done:], [start], inner, entry)
                spots.append(None if level.card else Spot(inner.address, len(layers)))
                done += len(layers)
        self._link(given, self._add(box), spots)
        return box


def _stretches(count: int) -> list[range]:
    """Of a long list, only the first and the last layers stand alone."""
    if count <= MOST_BLOCKS:
        return [range(i, i + 1) for i in range(count)]
    size = max(-(-count // _MOST_STRETCHES), MOST_BLOCKS // 2)
    starts = [*range(_ENDS), *range(_ENDS, count - _ENDS, size), *range(count - _ENDS, count)]
    return [*map(range, starts, [*starts[1:], count])]


def _unfolded_count(layer: Layer) -> int:
    """How many boxes it makes where there is room."""
    paths = every_path(layer)
    count = 1 + sum(_unfolded_count(each) for path in paths.values() for each in path)
    if isinstance(layer, Pretrained) or (isinstance(layer, Submodel) and count > _SMALL_MODEL + 1):
        return 1
    return max(count, 2 * bool(paths))


def is_frozen(layer: Layer) -> bool:
    """An inner model is also if all its layers are, as after `base.trainable = False`."""
    return not layer.trainable or (isinstance(layer, Submodel) and all(map(is_frozen, layer.layers)))


def _family(outlines: Sequence[Outline]) -> Iterator[Outline]:
    for each in outlines:
        yield each
        yield from _family(each.inner)
