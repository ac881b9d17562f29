"""A heat map of each layer's weights."""

from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, HoverTool, LinearColorMapper, PlainText
from bokeh.models import Plot as Figure
from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import interp_palette
from numpy.typing import NDArray

from netkiln_widgets.plots.plot import Frame, Plot, blank_figure

MOST_CELLS = 96  # along each side; a larger matrix shows evenly spaced rows and columns
PALETTE = interp_palette(("#0b4f8a", "#5aa7de", "#f4f4f4", "#f0a23c", "#8f4300"), 127)
MATRIX_HEIGHT, VECTOR_HEIGHT, GAP = 10.0, 1.0, 0.5


class WeightsPlot(Plot):
    title = "Weights"
    interval = 0.3

    def figures(self) -> dict[str, Figure]:
        return {_caption(layer, weights): _figure(layer, weights) for layer, weights in self._by_layer().items()}

    def frame(self) -> Frame:
        frame: Frame = {}
        for layer, weights in self._by_layer().items():
            images = {name: _image(array) for name, array in weights.items()}
            # Zero stays in the middle of the scale, so that the colour tells the sign.
            reach = max(float(np.abs(image[np.isfinite(image)]).max(initial=0)) for image in images.values()) or 1.0
            frame[f"scale of {layer}"] = {"low": -reach, "high": reach}
            frame.update({f"{layer}/{name}": {"data": {"image": [image]}} for name, image in images.items()})
        return frame

    def placeholder(self) -> str:
        return "" if self._by_layer() else "There are no weights yet."

    def _by_layer(self) -> dict[str, dict[str, NDArray[Any]]]:
        layers: dict[str, dict[str, NDArray[Any]]] = {}
        for path, array in (self.model.named_weights() if self.model.input_shape else {}).items():
            layer, _, name = path.rpartition("/")
            layers.setdefault(layer, {})[name] = array
        return layers


def _matrix(array: NDArray[Any]) -> NDArray[Any]:
    """A column for each unit, whatever the number of axes."""
    return array.reshape(-1, array.shape[-1] if array.ndim else 1)


def _image(array: NDArray[Any]) -> NDArray[Any]:
    matrix = _matrix(array)
    down, across = (-(-size // MOST_CELLS) for size in matrix.shape)
    return matrix[::down, ::across]


def _caption(layer: str, weights: dict[str, NDArray[Any]]) -> str:
    largest = max(weights.values(), key=np.size)
    sampled = ", sampled" if _image(largest).size < largest.size else ""
    return f"{layer} ({' × '.join(map(str, largest.shape))}{sampled})"


def _figure(layer: str, weights: dict[str, NDArray[Any]]) -> Any:
    figure = blank_figure(tools=[HoverTool(tooltips=[("weight", "@image")])], toolbar_location=None)
    scale = LinearColorMapper(palette=PALETTE, low=-1, high=1, name=f"scale of {layer}")
    top, labels = 0.0, {}
    for name, array in weights.items():
        height = MATRIX_HEIGHT if array.ndim > 1 else VECTOR_HEIGHT
        source = ColumnDataSource({"image": []}, name=f"{layer}/{name}")
        figure.image(
            "image", x=0, y=top - height, dw=1, dh=height, origin="top_left", source=source, color_mapper=scale
        )
        labels[top - height / 2] = PlainText(text=name)
        top -= height + GAP
    figure.x_range.range_padding = figure.y_range.range_padding = 0
    figure.xaxis.visible = figure.grid.visible = False
    figure.yaxis.update(ticker=list(labels), major_label_overrides=labels, axis_line_alpha=0, major_tick_line_alpha=0)
    figure.outline_line_alpha = 0
    figure.add_layout(ColorBar(color_mapper=scale, width=8, padding=4, major_tick_line_alpha=0), "right")
    return figure
