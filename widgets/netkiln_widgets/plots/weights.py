"""A heat map of each layer's weights."""

import math
from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, HoverTool, LinearColorMapper, PlainText
from bokeh.models import Plot as Figure
from bokeh.models.annotations.legends import ColorBar
from numpy.typing import NDArray

from netkiln.layers import outline
from netkiln_widgets.nesting import every_outline
from netkiln_widgets.plots.plot import SIGNED, Frame, Plot, blank_figure

MOST_CELLS = 96  # along each side; a larger matrix shows evenly spaced rows and columns
MOST_TILES = 16  # along each side of a convolution's kernel
MATRIX_HEIGHT, VECTOR_HEIGHT, GAP = 10.0, 1.0, 0.5

Weights = dict[str, NDArray[Any]]  # by their full names


class WeightsPlot(Plot):
    title = "Weights"
    interval = 0.3

    def figures(self) -> dict[str, Figure]:
        outlines = every_outline(outline(self.model.layers, self.model.input_shape))
        blocks = {inner.name: f" in {block.name}" for block in outlines for inner in block.inner}
        return {
            f"{group} ({_size(weights)}){blocks.get(next(iter(weights)).rpartition('/')[0], '')}": _figure(
                group, weights
            )
            for group, weights in self._groups().items()
        }

    def frame(self) -> Frame:
        frame: Frame = {}
        for group, weights in self._groups().items():
            images = {path: _image(path, array)[0] for path, array in weights.items()}
            # Zero stays in the middle of the scale, so that the colour tells the sign.
            reach = max(float(np.abs(image[np.isfinite(image)]).max(initial=0)) for image in images.values()) or 1.0
            frame[f"scale of {group}"] = {"low": -reach, "high": reach}
            frame.update({path: {"data": {"image": [image]}} for path, image in images.items()})
        return frame

    def placeholder(self) -> str:
        return "" if self._groups() else "There are no weights yet."

    def _groups(self) -> dict[str, Weights]:
        """The weights that share a figure and a scale. Moving averages have other units, and so their own."""
        groups: dict[str, Weights] = {}
        for path, array in (self.model.named_weights() if self.model.input_shape else {}).items():
            layer, _, name = path.rpartition("/")
            groups.setdefault(f"{layer} averages" if name.startswith("moving_") else layer, {})[path] = array
        return groups


def _image(path: str, array: NDArray[Any]) -> tuple[NDArray[Any], bool]:
    """A column for each unit, and whether any weights are left out."""
    if path.endswith("/kernel") and array.ndim in (3, 4):
        return _tiles(array if array.ndim == 4 else array[None])
    matrix = array.reshape(-1, array.shape[-1] if array.ndim else 1)
    down, across = (-(-size // MOST_CELLS) for size in matrix.shape)
    return matrix[::down, ::across], max(down, across) > 1


def _tiles(kernel: NDArray[Any]) -> tuple[NDArray[Any], bool]:
    """Each window as a small picture, with blanks between: a row for each input channel, a column for each filter."""
    tiles = kernel.transpose(2, 3, 0, 1)
    if len(tiles) == 1:  # one long row would stretch each window into stripes
        count = tiles.shape[1]
        across = math.ceil(math.sqrt(count))
        tiles = np.pad(tiles[0], ((0, -count % across), (0, 0), (0, 0)), constant_values=np.nan)
        tiles = tiles.reshape(-1, across, *kernel.shape[:2])
    limits = (MOST_TILES, MOST_TILES, MOST_CELLS, MOST_CELLS) if kernel[..., 0, 0].size > 1 else (MOST_CELLS,) * 4
    kept = tiles[tuple(slice(None, None, -(-size // most)) for size, most in zip(tiles.shape, limits, strict=True))]
    sampled, gap = kept.size < tiles.size, int(kernel[..., 0, 0].size > 1)
    kept = np.pad(kept, ((0, 0), (0, 0), (0, gap), (0, gap)), constant_values=np.nan)
    image = kept.transpose(0, 2, 1, 3).reshape(kept.shape[0] * kept.shape[2], -1)
    return image[: len(image) - gap, : image.shape[1] - gap], sampled


def _size(weights: Weights) -> str:
    path = max(weights, key=lambda each: weights[each].size)
    return " × ".join(map(str, weights[path].shape)) + ", sampled" * _image(path, weights[path])[1]


def _figure(group: str, weights: Weights) -> Any:
    figure = blank_figure(tools=[HoverTool(tooltips=[("weight", "@image")])], toolbar_location=None)
    scale = LinearColorMapper(palette=SIGNED, low=-1, high=1, nan_color="#00000000", name=f"scale of {group}")
    top, labels = 0.0, {}
    for path, array in weights.items():
        height = MATRIX_HEIGHT if array.ndim > 1 else VECTOR_HEIGHT
        source = ColumnDataSource({"image": []}, name=path)
        figure.image(
            "image", x=0, y=top - height, dw=1, dh=height, origin="top_left", source=source, color_mapper=scale
        )
        labels[top - height / 2] = PlainText(text=path.rpartition("/")[2].removeprefix("moving_"))
        top -= height + GAP
    figure.x_range.range_padding = figure.y_range.range_padding = 0
    figure.xaxis.visible = figure.grid.visible = False
    figure.yaxis.update(ticker=list(labels), major_label_overrides=labels, axis_line_alpha=0, major_tick_line_alpha=0)
    figure.outline_line_alpha = 0
    figure.add_layout(ColorBar(color_mapper=scale, width=8, padding=4, major_tick_line_alpha=0), "right")
    return figure
