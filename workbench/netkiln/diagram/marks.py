"""The pieces of SVG that all views are made of. Their looks are in diagram.css."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.diagram.scene import Sketch, Tile
from netkiln.drawing.images import address_of, is_picture, thumbnail
from netkiln.drawing.svg import BLUE, CLASS_COLOURS, ORANGE, escaped, shortened
from netkiln.layers.base import Layer
from netkiln.layers.pretrained import Pretrained
from netkiln.layers.submodel import Submodel
from netkiln.network.ports import InputShape
from netkiln.options import REQUIRED, options_of
from netkiln.training.watching.readings import Readings

_LEVELS, _MOST_PIXELS, _MOST_BARS = 24, 48, 32
_FLAKE = "M0,-5V5M-4.3,-2.5L4.3,2.5M-4.3,2.5L4.3,-2.5M-1.6,-4.6L0,-3L1.6,-4.6M-1.6,4.6L0,3L1.6,4.6"


def text(x: float, y: float, words: str, style: str = "", room: float = math.inf) -> str:
    """Centred, unless the `style` says otherwise, and cut to about `room` pixels."""
    fitted = ""
    if room != math.inf:
        most = max(int(room / (6.6 if "bold" in style else 5.3)), 2)
        if "bold" in style and len(words) >= most > 8:  # in a wide font, the letters would cross the frame
            most, fitted = most + 2, f' textLength="{room - 6:.0f}" lengthAdjust="spacingAndGlyphs"'
        words = shortened(words, most)
    return f'<text x="{x:.1f}" y="{y:.1f}" class="{_classes(style)}"{fitted}>{escaped(words)}</text>'


def rect(x: float, y: float, width: float, height: float, style: str, radius: float = 3, more: str = "") -> str:
    return f'<rect {_place(x, y, width, height)} rx="{radius:.3g}" class="{_classes(style)}"{more}/>'


def path(points: str, style: str, more: str = "") -> str:
    return f'<path d="{points}" class="{_classes(style)}"{more}/>'


def tip(x: float, y: float, way: int, style: str = "") -> str:
    """Of an arrow that points to the right for 1, and to the left for -1."""
    return path(f"M{x:.1f},{y:.1f}l{-7 * way},-3.5v7z", f"tip {style}")


def group(parts: Iterable[str], style: str = "") -> str:
    return f'<g class="{_classes(style)}">{"".join(parts)}</g>'


def item(key: str, label: str, parts: Iterable[str], style: str) -> str:
    """What the screen lets one select. `label` is its tooltip, and what a screen reader says."""
    start = f'<g class="nk-d-item {_classes(style)}" data-key="{escaped(key)}">'
    return f"{start}<title>{escaped(label)}</title>{''.join(parts)}</g>"


def snowflake(x: float, y: float) -> str:
    return f'<g transform="translate({x:.1f},{y:.1f})"><circle r="8" class="nk-d-ice"/>{path(_FLAKE, "flake")}</g>'


def badges(x: float, y: float, notes: Sequence[tuple[str, str]], step: float = -14) -> str:
    """Each is some words and their style."""
    return group(
        rect(x - len(words) * 2.7 - 5, y + i * step - 6.5, len(words) * 5.4 + 10, 13, f"badge {style}", 6.5)
        + text(x, y + i * step + 3.2, words, f"on-badge {style}")
        for i, (words, style) in enumerate(notes)
    )


def troubles(box: Tile, readings: Readings) -> list[tuple[str, str]]:
    """The badges of a box, which speak for all that is folded into it."""
    names = [box.outline.shares or box.name, *(each.name for each in box.inside)] * (
        box.kind not in ("input", "output")
    )
    units = np.concatenate([np.zeros(0, bool), *(readings.dead[x] for x in names if x in readings.dead)])
    share = min((readings.faint[x] for x in names if x in readings.faint), default=None)
    notes = [("mistake", "wrong")] * bool(box.error)
    notes += [(f"{units.sum():,} of {len(units):,} dead", "warning")] * bool(units.any() and units.mean() >= 0.1)
    if share is not None:
        notes.append((f"gradient ÷ {float(f'{1 / share:.1g}'):,.0f}" if share > 1e-6 else "no gradient", "warning"))
    return notes


def kind_of(layer: Layer) -> str:
    return (
        "Pretrained"
        if isinstance(layer, Pretrained)
        else "Model"
        if isinstance(layer, Submodel)
        else type(layer).__name__
    )


def settings_of(layer: Layer) -> str:
    """Those that tell most, such as "32 · 3×3 · relu"."""
    if isinstance(layer, Pretrained):
        return layer.source.replace("\\", "/").rpartition("/")[2]
    wanted = [x.name for x in options_of(type(layer)) if x.default is REQUIRED or x.name in ("activation", "pool_size")]
    values = [getattr(layer, name) for name in wanted]
    if "2D" in type(layer).__name__:
        values = [
            (x, x) if name.endswith("_size") and type(x) is int else x for name, x in zip(wanted, values, strict=True)
        ]
    sizes = ("×".join(map(str, x)) if isinstance(x, tuple) and all(type(n) is int for n in x) else x for x in values)
    return " · ".join(str(x) for x in sizes if isinstance(x, int | float | str) and x not in ("linear", ""))


def shape_words(shape: InputShape | None) -> str:
    return "?" if shape is None else "×".join("any" if size is None else str(size) for size in shape) or "1"


def label_of(box: Tile, notes: Sequence[tuple[str, str]]) -> str:
    what = f"{kind_of(box.layer)} {settings_of(box.layer)}".strip() if box.layer else box.kind * (box.kind != "stretch")
    facts = [box.name, what, f"gives {shape_words(box.outline.output_shape)}"]
    facts += [f"{box.outline.weights:,} weights"] * bool(box.outline.weights and box.kind != "stretch")
    facts += [f"shares the weights of {box.outline.shares}"] * bool(box.outline.shares)
    facts += ["frozen"] * box.frozen + ["switched off"] * box.off + [words for words, _ in notes]
    return ", ".join(filter(None, dict.fromkeys(facts))) + f". {box.error}" * bool(box.error)


def class_names(sketch: Sketch) -> list[str]:
    known = sketch.preprocessing.classes if sketch.preprocessing else []
    return [repr(each) if str(each).isspace() else str(each) for each in known]


def heat(
    x: float, y: float, width: float, height: float, values: NDArray[Any], limit: Any = None, most: int = 128
) -> str:
    """A matrix: blue below 0, clear at 0 and orange above. `limit` is the size that gets the full colour.

    One of more than `most` rows or columns is thinned out.
    """
    values = np.nan_to_num(values[:: -(-len(values) // most), :: -(-values.shape[1] // most)].astype(float))
    shares = values / (limit or np.abs(values).max() or 1)
    return _shaded(_place(x, y, width, height), shares > 0, np.abs(shares), (BLUE, ORANGE), 255, limit is None)


def preview(x: float, y: float, width: float, height: float, values: NDArray[Any], is_port: bool = False) -> str:
    """What a layer gives for a row: the first channels of a picture, a sequence along time, or a bar for each unit."""
    if is_port and is_picture(values.shape):
        return f'<image {_place(x, y, width, height)} class="nk-d-sharp" href="{thumbnail(values)}"/>'
    if values.ndim >= 3:
        step = -(-max(values.shape[:2]) // _MOST_PIXELS)
        maps = np.moveaxis(values[::step, ::step].reshape(*values[::step, ::step].shape[:2], -1)[..., :6], -1, 0)
        across, down = (3, 2) if len(maps) > 2 else (len(maps), 1)
        side = min(width / across, height / down)
        left, top = x + (width - across * side) / 2 + 0.5, y + (height - down * side) / 2 + 0.5
        places = [(left + i % across * side, top + i // across * side, side - 1, side - 1) for i in range(len(maps))]
        return "".join(rect(*at, "well", 1) + heat(*at, each) for at, each in zip(places, maps, strict=True))
    well = rect(x, y, width, height, "well")
    if values.ndim == 2 and values.shape[1] == 1 and len(values) > 1:
        line = np.nan_to_num(values[:: -(-len(values) // 128), 0].astype(float))
        heights = y + height - 3 - (line - line.min()) / (np.ptp(line) or 1) * (height - 6)
        points = zip(np.linspace(x + 2, x + width - 2, len(line)), heights, strict=True)
        return well + path("M" + "L".join(f"{a:.1f},{b:.1f}" for a, b in points), "curve")
    if values.ndim == 2:
        return well + heat(x, y, width, height, values.T)
    flat = np.nan_to_num(values.astype(float).ravel())
    if len(flat) == 1:
        return well + text(x + width / 2, y + height / 2 + 5, f"{flat[0]:.3g}", "sign")
    if len(flat) > _MOST_BARS:
        rows = 2 ** int(math.log2(len(flat)) // 2)
        return well + heat(x, y, width, height, np.pad(flat, (0, -len(flat) % rows)).reshape(rows, -1))
    low, high = min(flat.min(), 0), max(flat.max(), 0)
    unit, pitch = (height - 6) / (high - low or 1), min((width - 4) / len(flat), 14)
    left, zero = x + (width - pitch * (len(flat) - 1)) / 2, y + height - 3 + low * unit
    bars = [(f"M{left + i * pitch:.1f},{zero:.1f}v{-each * unit:.1f}", each > 0) for i, each in enumerate(flat)]
    return well + "".join(
        path("".join(bar for bar, sign in bars if sign == up), style, f' stroke-width="{0.75 * pitch:.1f}"')
        for up, style in ((True, "above"), (False, "below"))
    )


def boundary(x: float, y: float, side: float, readings: Readings, output: int) -> str:
    """What the network answers all over the plane, under the training rows in the colours of their own answers."""
    plane, place = readings.plane, _place(x, y, side, side)
    assert plane
    if (ruling := readings.rulings.get(output)) and plane.classes:
        colours, even = CLASS_COLOURS[: plane.classes], 1 / plane.classes
        sureness = 0.15 + 0.85 * (ruling.confidence - even) / (1 - even)
        shade = _shaded(place, ruling.classes % len(colours), sureness, colours, 125, False)
        kinds, strengths = plane.targets % len(colours), np.ones(len(plane.targets))
    else:
        middle, colours = np.nanmean(plane.targets), (BLUE, ORANGE)
        reach = 2 * np.nanstd(plane.targets) or 1
        answers = (readings.outputs[output][..., 0] - middle) / reach
        shade = _shaded(place, answers > 0, np.abs(answers), colours, 190, False)
        kinds, strengths = plane.targets > middle, np.ceil(3 * np.abs(plane.targets - middle) / reach).clip(1, 3) / 3
    size, dots = min(max(side / 55, 2), 4.5), []
    for kind, strength in sorted({*zip(kinds.tolist(), strengths.tolist(), strict=True)}):
        if math.isfinite(kind + strength):
            spots = plane.dots[(kinds == kind) & (strengths == strength)] * side + (x, y)
            points = ("M%.1f,%.1fh0" * len(spots)) % tuple(spots.ravel().tolist())
            dots.append(path(points, "dots halo", f' stroke-width="{size + 1.4:.1f}"'))
            ink = f' stroke="{colours[int(kind)]}" stroke-opacity="{strength:.2f}" stroke-width="{size:.1f}"'
            dots.append(path(points, "dots", ink))
    return rect(x, y, side, side, "well", 0) + shade + "".join(dots) + rect(x, y, side, side, "rim", 0)


def _shaded(
    place: str, kinds: NDArray[Any], strengths: NDArray[Any], colours: tuple[str, ...], most: int, sharp: bool
) -> str:
    """A picture that is clear where it is weak, so that it suits a light and a dark page."""
    from PIL import Image

    levels = (kinds * _LEVELS + np.nan_to_num(strengths).clip(0, 1) * (_LEVELS - 1) + 0.5).astype(np.uint8)
    image = Image.frombytes("P", levels.shape[::-1], levels.tobytes())
    image.putpalette(_palette(colours, most), "RGBA")
    style = ' class="nk-d-sharp"' * sharp
    return f'<image {place} preserveAspectRatio="none"{style} href="{address_of(image)}"/>'


@functools.cache
def _palette(colours: tuple[str, ...], most: int) -> bytes:
    return b"".join(bytes.fromhex(f"{x[1:]}{most * i // (_LEVELS - 1):02x}") for x in colours for i in range(_LEVELS))


def _place(x: float, y: float, width: float, height: float) -> str:
    return f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'


@functools.cache
def _classes(style: str) -> str:
    return " ".join(f"nk-d-{each}" for each in style.split())
