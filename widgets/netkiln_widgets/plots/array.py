"""`nk.plot`: a line for a vector, a heat map for a matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, HoverTool, LinearColorMapper, PlainText
from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import Viridis256
from IPython.core.getipython import get_ipython
from IPython.display import display
from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.drawing.svg import CLASS_COLOURS, Chart, sheet_of
from netkiln.errors import DataError, ShapeError
from netkiln_widgets.controls.elements import close_tree, counted, shape_words, styled
from netkiln_widgets.controls.front_end import Request, view_of
from netkiln_widgets.plots.array_lines import Lines, lines_of
from netkiln_widgets.plots.array_still import line_chart, map_chart
from netkiln_widgets.plots.curves import lift_legend, thin
from netkiln_widgets.plots.page import MOST_FIGURES
from netkiln_widgets.plots.panel import FigurePanel
from netkiln_widgets.plots.plot import SIGNED, blank_figure
from netkiln_widgets.plots.still import Still, image, show_in_console, still_bundle
from netkiln_widgets.plots.text import text_picture

MOST_POINTS = 4000
MOST_CELLS = 400  # along each side
ROW_HEIGHT = 220
Drawn = Lines | NDArray[Any]  # or the cells of a heat map

# For each cell, its latest execution and the panels that it showed. Each holds BokehJS until it is closed.
_shown: dict[str, tuple[str, list[FigurePanel]]] = {}


@advising
def plot(a: Any) -> None:
    """Shows a vector as a line, or a matrix as a heat map.

    A pandas Series is drawn along its index, if that holds rising numbers or dates. A DataFrame gives a line for each
    of up to ten named columns if its index holds rising dates, or has a name and holds rising numbers.

    Values that are not finite are gaps in a line, and grey in a map, whose row 0 is at the top. Beyond 4,000 points a
    line keeps the lowest and highest of each stretch, and beyond 400 rows or columns a map shows evenly spaced ones.
    A saved notebook keeps a picture of the plot. Outside a notebook, the picture is printed in characters.

    Args:
        a: A tensor, an array, nested lists, a Series or a DataFrame. A dict of up to nine of those, such as a model's
            outputs or its history, gives a figure for each.

    Example:
        >>> nk.plot([[0, 4], [2, 8]])
        2 × 2 values
        ..++
        --@@
        0 .:-=+*#%@ 8
    """
    arrays = _captioned(a)
    text, shell = "\n\n".join(f"{caption}\n{_in_text(x)}" for caption, x in arrays.items()), get_ipython()
    if not hasattr(shell, "kernel"):
        print(text)
        return
    with np.errstate(all="ignore"):
        charts = [_chart(caption, x) for caption, x in arrays.items()]
    address, request = sheet_of(charts), Request.of(shell)
    still = still_bundle(image("; ".join(arrays), address), text)
    if request.is_from_console:
        show_in_console(address, text)
    elif request.is_unattended:  # a widget would be saved with BokehJS in it
        display(still, raw=True)  # type: ignore[no-untyped-call]
    else:
        drawn = {caption: _lines(x) if isinstance(x, Lines) else _heat_map(x) for caption, x in arrays.items()}
        panel = styled(FigurePanel(), "alone")
        panel.set_figures({caption + note: figure for caption, (figure, note) in drawn.items()})
        if len(drawn) > 2:
            panel.layout.height = f"{ROW_HEIGHT * -(-len(drawn) // 2)}px"
        _close_with_its_cell(panel, request)
        Still(panel, still)
        view, metadata = view_of(panel, panel)
        display(view, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]


def _captioned(a: Any) -> dict[str, Drawn]:
    if isinstance(a, Mapping) and not 0 < len(a) <= MOST_FIGURES:
        raise ShapeError(f"plot takes a dict of 1 to {MOST_FIGURES} arrays, but this one has {len(a):,}.")
    found: dict[str, Drawn] = {}
    for name, each in {f"{key}: ": x for key, x in a.items()}.items() if isinstance(a, Mapping) else [("", a)]:
        try:
            values = _numbers(each)
        except (DataError, ShapeError) as error:
            raise type(error)(f"For {name}{error}" if name else str(error)) from None
        lines = lines_of(each, values)
        if lines and values.ndim == 2:  # its legend and its axis say the rest
            found[name.removesuffix(": ") or counted(len(values), "row")] = lines
            continue
        caption = counted(len(values), "value") if lines else f"{shape_words(values.shape)} values"
        blank = np.count_nonzero(~np.isfinite(values))
        found[name + caption + f", {blank:,} not finite" * bool(blank)] = lines or values
    return found


def _numbers(a: Any) -> NDArray[Any]:
    try:
        values = np.asanyarray(a)
    except ValueError:
        raise ShapeError("plot needs a vector or a matrix, but gets rows of unequal length.") from None
    if values.dtype.kind not in "biuf":
        raise DataError(f"plot needs real numbers, but gets a {type(a).__name__} of {values.dtype}.")
    if values.ndim not in (1, 2) or not values.size:
        advice = " Pick a part, as in a[0], or reshape it." * (values.ndim > 2)
        raise ShapeError(f"plot needs a vector or a matrix of numbers, but gets the shape {values.shape}.{advice}")
    return np.asarray(np.ma.filled(values if values.dtype.kind == "f" else values.astype(float), np.nan))


def _blanked(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.where(np.isfinite(values), values, np.nan).astype(np.float64)


def _in_text(drawn: Drawn) -> str:
    curves = drawn.curves if isinstance(drawn, Lines) else [("", drawn)]
    return "\n".join(f"{label}\n" * bool(label) + text_picture(values) for label, values in curves)


def _chart(caption: str, drawn: Drawn) -> Chart:
    return (
        line_chart(caption, drawn) if isinstance(drawn, Lines) else map_chart(caption, drawn, *_scale(_sampled(drawn)))
    )


def _lines(lines: Lines) -> tuple[Any, str]:
    kind, at = ("datetime", "$snap_x{%F %T}") if lines.has_dates else ("linear", "$snap_x{0,0.[000]}")
    figure = blank_figure(tools="box_zoom,reset", x_axis_label=PlainText(text=lines.label), x_axis_type=kind)
    for (label, values), colour in zip(lines.curves, CLASS_COLOURS, strict=False):
        kept = thin(values, MOST_POINTS)
        places, shown = lines.places(kept), _blanked(values[kept])
        source = ColumnDataSource({"index": places, "value": shown}, name="array")
        legend = {"legend_label": label} if label else {}
        figure.line("index", "value", source=source, color=colour, line_width=2, **legend)
        gap = np.pad(np.isnan(shown), 1, constant_values=True)
        alone = ~gap[1:-1] & gap[:-2] & gap[2:]  # a line needs two points
        figure.scatter(places[alone], shown[alone], color=colour, size=5)
    formatters: Any = {"$snap_x": "datetime"} if lines.has_dates else {}
    figure.add_tools(HoverTool(tooltips=[("at", at), ("value", "$snap_y")], formatters=formatters, visible=False))
    lift_legend(figure)
    if lines.along.dtype.kind in "iu":
        figure.xaxis.ticker.min_interval = 1
    return figure, ", thinned to the lows and highs" * (len(lines.along) > MOST_POINTS)


def _strides(values: NDArray[Any]) -> list[int]:
    return [-(-size // MOST_CELLS) for size in values.shape]


def _sampled(values: NDArray[Any]) -> NDArray[np.float64]:
    down, across = _strides(values)
    return _blanked(values[::down, ::across])


def _scale(cells: NDArray[Any]) -> tuple[Sequence[str], float, float]:
    """The colours, and the values at their ends."""
    finite = cells[~np.isnan(cells)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    if low < 0 < high:  # zero in the middle, so that the colour tells the sign
        return SIGNED, -max(-low, high), max(-low, high)
    return (Viridis256, low, high) if low < high else (Viridis256, low - 0.5, high + 0.5)


def _heat_map(values: NDArray[Any]) -> tuple[Any, str]:
    (rows, columns), (down, across), cells = values.shape, _strides(values), _sampled(values)
    palette, low, high = _scale(cells)
    scale = LinearColorMapper(palette=palette, low=low, high=high, nan_color="gray")
    ranges = {"x_range": (-0.5, columns - 0.5), "y_range": (rows - 0.5, -0.5)}
    figure = blank_figure(tools="box_zoom,reset", x_axis_label="Column", y_axis_label="Row", **ranges)
    source = ColumnDataSource({"image": [cells]}, name="array")
    size = {"dw": cells.shape[1] * across, "dh": cells.shape[0] * down}
    figure.image("image", x=-0.5, y=-0.5, source=source, color_mapper=scale, **size)
    tooltips = [("row", "$y{0,0}"), ("column", "$x{0,0}"), ("value", "@image")]
    figure.add_tools(HoverTool(tooltips=tooltips, visible=False))
    figure.add_layout(ColorBar(color_mapper=scale, width=10, major_tick_line_alpha=0), "right")
    figure.grid.visible = False
    figure.xaxis.ticker.min_interval = figure.yaxis.ticker.min_interval = 1
    return figure, f", sampled to {shape_words(cells.shape)}" * (cells.size < values.size)


def _close_with_its_cell(panel: FigurePanel, request: Request) -> None:
    if request.cell:
        execution, panels = _shown.get(request.cell, ("", []))
        while panels and execution != request.execution:
            close_tree(panels.pop())
        _shown[request.cell] = (request.execution, [*panels, panel])
