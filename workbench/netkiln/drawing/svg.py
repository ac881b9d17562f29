"""Small charts as SVG, which a saved notebook shows without a kernel or a script."""

import base64
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

INK = "#808080"  # reads on light and on dark
# Blue and orange stay apart for colour-blind readers, on light and on dark.
BLUE, ORANGE, GREY = "#2b8cd6", "#e68a00", "#999999"
# Okabe and Ito's colours for colour-blind readers, and two more of Paul Tol's.
CLASS_COLOURS = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#d6c800", "#aa4499", "#999933", GREY)
LEFT, TOP, BOTTOM = 56, 22, 20
MOST_WIDTH, LETTER_WIDTH = 1120, 6


def shortened(words: str, most: int) -> str:
    return words if len(words) <= most else f"{words[: most - 1]}…"


def escaped(words: str) -> str:
    return escape("".join(filter(str.isprintable, words)))  # XML cannot hold a control character


class Canvas:
    """A drawing with a clear background. Places are in pixels from the top left."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size, self.parts = size, list[str]()

    def text(self, x: float, y: float, anchor: str, words: str, colour: str = INK, *, turn: int = 0) -> None:
        words = escaped(words)
        turned = f' transform="rotate({turn} {x:g} {y:g})"' * bool(turn)
        self.parts.append(f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{colour}"{turned}>{words}</text>')

    def rule(self, x: float, y: float, to_x: float, to_y: float, colour: str = INK, *, faint: bool = False) -> None:
        if np.isfinite([x, y, to_x, to_y]).all():
            style = f'stroke="{colour}"' + ' stroke-opacity="0.2"' * faint
            self.parts.append(f'<path d="M{x:.1f},{y:.1f}L{to_x:.1f},{to_y:.1f}" {style}/>')

    def box(self, x: float, y: float, width: float, height: float, colour: str, opacity: float = 0.85) -> None:
        if np.isfinite([x, y, width, height]).all():
            place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
            self.parts.append(f'<rect {place} fill="{colour}" fill-opacity="{opacity:.2g}"/>')

    @property
    def address(self) -> str:
        """Holds the whole drawing, for the `src` of an image."""
        return sheet_of([self])


class Chart(Canvas):
    """`first` and `last` label the ends of the bottom axis. `spare` is the room to its right."""

    def __init__(
        self, caption: str, first: str, last: str, size: tuple[int, int] = (320, 170), spare: int = 10
    ) -> None:
        super().__init__(size)
        self.right, self.bottom = size[0] - spare, size[1] - BOTTOM
        self.text(LEFT, 13, "start", shortened(caption, (self.right - LEFT) // LETTER_WIDTH))
        self.text(LEFT, size[1] - 6, "start", first)
        self.text(self.right, size[1] - 6, "end", last)

    def side(self, top: str, bottom: str) -> None:
        """Labels the ends of the left axis."""
        self.text(LEFT - 4, TOP + 6, "end", top)
        self.text(LEFT - 4, self.bottom, "end", bottom)

    def lines(self, curves: Sequence[tuple[str, NDArray[Any], NDArray[np.intp]]], along: Any = None) -> None:
        """Each is a colour, the values, and the indices of those to draw. One that is not finite leaves a gap.

        The values are evenly spaced, unless `along` has the place of each, from 0 to 1.
        """
        known = np.concatenate([values[kept] for _, values, kept in curves]).astype(float)
        known = known[np.isfinite(known)]
        low, high = (known.min(), known.max()) if len(known) else (0, 1)
        self.side(f"{high:.3g}", f"{low:.3g}")
        axes = f"M{LEFT},{TOP}V{self.bottom}H{self.right}"
        self.parts.append(f'<path d="{axes}" fill="none" stroke="{INK}" stroke-width="0.5"/>')
        for colour, values, kept in curves:
            x = LEFT + (kept / max(len(values) - 1, 1) if along is None else along[kept]) * (self.right - LEFT)
            y = self.bottom - shares(values[kept], low, high) * (self.bottom - TOP)
            # "h0" makes a dot of a point that has no neighbour.
            starts = np.append(True, ~np.isfinite(y[:-1]))
            points = ((f"{a:.1f},{b:.1f}", new) for a, b, new in zip(x, y, starts, strict=True) if np.isfinite(b))
            path = "".join(f"M{point}h0" if new else f"L{point}" for point, new in points)
            style = f'stroke="{colour}" stroke-width="{1.5 if len(values) > 1 else 5}" stroke-linecap="round"'
            self.parts.append(f'<path d="{path}" fill="none" stroke-linejoin="round" {style}/>')

    def image(self, address: str, left: int, width: int) -> None:
        """As high as the chart, with sharp pixels."""
        place = f'x="{left}" y="{TOP}" width="{width}" height="{self.bottom - TOP}" preserveAspectRatio="none"'
        self.parts.append(f'<image {place} style="image-rendering:pixelated" href="{address}"/>')

    def legend(self, keys: Sequence[tuple[str, str]]) -> None:
        """Each is a label and a colour."""
        for number, (label, colour) in enumerate(reversed(keys)):
            self.text(self.right - 64 * number, 13, "end", label, colour)


def shares(values: NDArray[Any], low: float, high: float) -> NDArray[Any]:
    """From 0 at `low` to 1 at `high`. All is halved first, or the span of the largest floats would overflow."""
    return (values.astype(float) / 2 - low / 2) / (high / 2 - low / 2 or 1)


def sheet_of(charts: Sequence[Canvas]) -> str:
    """An address that holds charts of one size, side by side."""
    width, height = charts[0].size
    across = min(len(charts), MOST_WIDTH // width)
    placed = "".join(
        f'<g transform="translate({i % across * width},{i // across * height})">{"".join(each.parts)}</g>'
        for i, each in enumerate(charts)
    )
    size = f'width="{across * width}" height="{-(-len(charts) // across) * height}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">{placed}</svg>'
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
