"""The decision boundary: the class that the network gives each point of a plane, under the rows' own classes."""

from typing import Any, NamedTuple

import numpy as np
from bokeh.models import ColumnDataSource, HoverTool, LinearColorMapper, PlainText
from bokeh.models.annotations.legends import Legend, LegendItem
from bokeh.palettes import interp_palette
from numpy.typing import NDArray

from netkiln.data.encoding.indexed import Indexed
from netkiln.data.encoding.inputs import Measured
from netkiln.data.encoding.ranked import Ranked
from netkiln.data.numeric.dataset import ArrayPreprocessing
from netkiln.data.report import Report
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.network.ports import open_shape
from netkiln.training.watching.outcomes import decided, targets
from netkiln.training.watching.probe import Probe
from netkiln.training.watching.twin import row_work
from netkiln_widgets.plots.maps import image_source, placed
from netkiln_widgets.plots.page import Page, Precise
from netkiln_widgets.plots.pictures import COLOURS
from netkiln_widgets.plots.plot import Plot, blank_figure
from netkiln_widgets.plots.rows import class_names
from netkiln_widgets.state.subject import Subject

MOST_SIDE, MOST_WORK, MOST_INPUTS, MOST_DOTS = 128, 1e8, 50, 500
LIVE_SIDE = 64  # a coarser picture comes more often
LEVELS = 8  # of confidence, in the colour of each class
MARKERS = ("circle", "triangle", "square", "diamond", "inverted_triangle")  # for those who cannot tell the colours


class PlotAxis(NamedTuple):
    name: str
    feature: int
    mean: float = 0.0
    scale: float = 1.0
    ranked: Ranked | None = None  # its encoding, if that is not a straight line

    def encoded(self, raw: NDArray[Any]) -> NDArray[Any]:
        return self.ranked.encode(raw, Report())[0][:, 0] if self.ranked else (raw - self.mean) / self.scale

    def raw(self, encoded: NDArray[Any]) -> NDArray[Any]:
        if not self.ranked:
            return encoded.astype(float) * self.scale + self.mean
        values = np.union1d(self.ranked.knots, self.mean + self.scale * np.sinh(np.linspace(-6, 6, 1001)))
        return np.interp(encoded, self.encoded(values), values)


class BoundaryPlot(Plot):
    tab, title = "Predictions", "Decision boundary"

    @classmethod
    def offered(cls, subject: Subject) -> bool:
        return len(_inputs(subject.probe)) == 2 and subject.network.input_shape == (2,)

    def draw(self, page: Page) -> None:
        _draw(page, page.output(_outputs(page.probe)), *_inputs(page.probe))
        page.note = f"Dots: {page.probe.shown}"


class SlicePlot(Plot):
    """The same for more than two inputs."""

    tab, title, order = "Predictions", "Boundary in a slice", 2

    @classmethod
    def offered(cls, subject: Subject) -> bool:
        return len(_inputs(subject.probe)) >= 2 and subject.network.input_shape != (2,)

    def draw(self, page: Page) -> None:
        output, inputs = page.output(_outputs(page.probe)), _inputs(page.probe)
        across = inputs.pop(page.choose("Across", "The input along the bottom", [each.name for each in inputs]))
        up = inputs[page.choose("Up", "The input up the side", [each.name for each in inputs])]
        _draw(page, output, across, up)


def _outputs(probe: Probe) -> list[int]:
    """Those that give each row one class, of a few."""
    return [
        each.output
        for each in probe.objectives
        if 2 <= each.classes <= len(COLOURS)
        and open_shape(probe.network.outputs[each.output].shape) == ((each.classes,) if each.exclusive else (1,))
    ]


def _inputs(probe: Probe | None) -> list[PlotAxis]:
    """Those that can be an axis, if the model takes one vector of real numbers and some output suits."""
    if probe is None or not _outputs(probe):
        return []
    (first, *others), shape = probe.network.inputs, probe.network.input_shape
    if others or first.dtype == "int32" or probe.network.checks or len(shape) != 1 or None in shape:
        return []
    known, features = probe.preprocessing, range(min(probe.network.input_shape[0] or 0, MOST_INPUTS))
    if isinstance(known, TablePreprocessing):
        numbers = [(x, at) for x, at in zip(known.inputs, known.features, strict=True) if isinstance(x, Measured)]
        found = [
            PlotAxis(x.name, at.start, x.scaling.mean[0], x.scaling.scale[0], x if isinstance(x, Ranked) else None)
            for x, at in numbers
            if x.kind == "number"
        ]
        return found[:MOST_INPUTS]
    if isinstance(known, ArrayPreprocessing):
        return [PlotAxis(f"x{i}", i, known.scaling.mean[i], known.scaling.scale[i]) for i in features]
    return [] if known else [PlotAxis(f"x{i}", i) for i in features]


def _draw(page: Page, output: int, across: PlotAxis, up: PlotAxis) -> None:
    probe = page.probe.of_output(output)
    names, arrays = class_names(probe), probe.shown.some(MOST_DOTS)
    assert probe.objective
    seen = np.concatenate([probe.training.arrays["x"], arrays["x"]])
    side = int(
        np.clip(np.sqrt(MOST_WORK / row_work(probe.network, {})), 32, LIVE_SIDE if page.subject.live else MOST_SIDE)
    )
    (left, right), (bottom, top) = (_span(each.raw(seen[:, each.feature])) for each in (across, up))
    centres = (np.arange(side) + 0.5) / side
    grid = np.tile(probe.training.arrays["x"].mean(0), (side, side, 1))
    if isinstance(known := probe.preprocessing, TablePreprocessing):  # the unknown category stands for the average
        grid[..., [at.start for x, at in zip(known.inputs, known.features, strict=True) if isinstance(x, Indexed)]] = 0
    grid[..., across.feature], grid[..., up.feature] = (
        across.encoded(left + centres * (right - left)),
        up.encoded(bottom + centres * (top - bottom))[:, None],
    )
    outputs = probe.outputs(page.moment(), {"x": grid.reshape(side * side, -1)})
    classes, confidence = decided(outputs, probe.objective, probe.network.outputs[output].activation)
    sureness = ((confidence - 1 / len(names)) / (1 - 1 / len(names))).clip(0.01, 0.99)

    caption = (
        "Predicted class"
        if seen.shape[1] == 2
        else f"Predicted class with the other inputs at their mean, and {probe.shown}"
    )
    page.figure(probe.about(output, caption), _figure, tuple(names), across.name, up.name, (left, right), (bottom, top))
    page.frame["boundary"] = placed((classes + sureness).reshape(side, side), left, bottom, right - left, top - bottom)
    actual = targets(arrays, probe.objective)[1].ravel()
    for number in range(len(names)):
        x, y = (each.raw(arrays["x"][actual == number, each.feature]) for each in (across, up))
        page.frame[f"rows of class {number}"] = {"data": {"x": Precise(x), "y": Precise(y)}}


def _span(values: NDArray[Any]) -> tuple[float, float]:
    margin = 0.06 * float(np.ptp(values)) or 1
    return float(values.min()) - margin, float(values.max()) + margin


def _figure(names: tuple[str, ...], across: str, up: str, x_range: Any, y_range: Any) -> Any:
    labels = {"x_axis_label": PlainText(text=across), "y_axis_label": PlainText(text=up)}
    figure = blank_figure(tools="box_zoom,reset", x_range=x_range, y_range=y_range, **labels)
    shades = [
        each for colour in COLOURS[: len(names)] for each in interp_palette((f"{colour}18", f"{colour}88"), LEVELS)
    ]
    scale = LinearColorMapper(palette=shades, low=0, high=len(names), nan_color="#00000000")
    figure.image("image", "x", "y", "dw", "dh", source=image_source("boundary"), color_mapper=scale)
    keys: list[Any] = []
    for number, (name, colour) in enumerate(zip(names, COLOURS, strict=False)):
        source = ColumnDataSource({"x": [], "y": []}, name=f"rows of class {number}")
        style = {"marker": MARKERS[number % len(MARKERS)], "size": 7, "line_color": "#222222", "line_width": 0.6}
        keys.append(
            LegendItem(
                label={"value": name[:24]},
                renderers=[figure.scatter("x", "y", source=source, fill_color=colour, **style)],
            )
        )
    figure.add_layout(Legend(items=keys, click_policy="hide", spacing=0, label_text_font_size="12px"), "right")
    dots = [each.renderers[0] for each in keys]
    figure.add_tools(HoverTool(renderers=dots, tooltips=[("across", "@x"), ("up", "@y")], visible=False))
    figure.grid.visible = False
    return figure
