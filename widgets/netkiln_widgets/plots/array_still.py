"""What a saved notebook keeps of `nk.plot`: the same line or heat map, as a small picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from netkiln.drawing.images import address_of
from netkiln.drawing.svg import CLASS_COLOURS, LEFT, TOP, Chart, shares, shortened
from netkiln_widgets.plots.array_lines import Lines
from netkiln_widgets.plots.curves import thin

SIZE, MOST_POINTS, MOST_CELLS, BAR_ROOM = (560, 260), 600, 200, 64


def line_chart(caption: str, lines: Lines) -> Chart:
    chart, coloured = Chart(caption, *lines.ends(), SIZE), [*zip(lines.curves, CLASS_COLOURS, strict=False)]
    chart.lines([(colour, values, thin(values, MOST_POINTS)) for (_, values), colour in coloured], lines.shares())
    for number, ((label, _), colour) in enumerate(coloured):
        if label:
            chart.text(LEFT + 8, TOP + 12 + 13 * number, "start", shortened(label, 40), colour)
    return chart


def map_chart(caption: str, values: NDArray[Any], palette: Sequence[str], low: float, high: float) -> Chart:
    rows, columns = values.shape
    chart = Chart(caption, "0", f"column {columns - 1:,}", SIZE, BAR_ROOM)
    chart.side("row 0", f"{rows - 1:,}")
    colours = np.array([ImageColor.getrgb(each) for each in (*palette, "gray")], np.uint8)
    cells = values[:: -(-rows // MOST_CELLS), :: -(-columns // MOST_CELLS)]
    levels = (shares(cells, low, high) * len(palette)).clip(0, len(palette) - 1)
    pixels = colours[np.where(np.isfinite(cells), levels, len(palette)).astype(int)]
    for picture, left, width in ((pixels, LEFT, chart.right - LEFT), (colours[-2::-1, None], chart.right + 6, 10)):
        chart.image(address_of(Image.fromarray(picture), 6), left, width)
    for y, value in ((TOP + 8, high), (chart.bottom, low)):
        chart.text(chart.right + 19, y, "start", f"{value:.3g}")
    return chart
