"""A small picture of the data, beside the network."""

import math
from html import escape

import numpy as np
import pandas as pd

from netkiln.data.tables.dataset import TableDataset
from netkiln.data.texts.dataset import TextDataset
from netkiln.data.time_series.series_dataset import SeriesDataset
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import shape_words, styled
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.plots import pictures
from netkiln_widgets.sources.named import NamedArrays
from netkiln_widgets.state.experiment import Experiment
from netkiln_widgets.state.loaded_data import LoadedData

ROWS, COLUMNS, CHARACTERS = 30, 6, 1500
NO_DATA = "Drop a file or a folder here, or choose one above."


class GlancePane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.widget = styled(lazy_widgets.HTML(), "picture", "glance")
        self._drawn: LoadedData | None = None

    def refresh(self) -> None:
        if (loaded := self.experiment.setup.loaded) is not self._drawn:
            self._drawn, self.widget.value = loaded, ""  # in case the next line fails
            self.widget.value = _picture(loaded)


def _picture(loaded: LoadedData) -> str:
    if isinstance(rows := loaded.rows, NamedArrays):
        shapes = {name: shape_words(each.shape[1:]) or "1" for name, each in (rows.train.x | rows.train.y).items()}
        return _table("Arrays", pd.DataFrame(shapes.items(), columns=["name", "each row"]))
    if (data := loaded.plain) is None:
        return pictures.figure("Data", NO_DATA, "no-data")
    if isinstance(data, SeriesDataset):
        return pictures.series_picture(data)
    if isinstance(data, TextDataset):
        return pictures.figure("Training text", escape(data.train.raw.text[:CHARACTERS]), "excerpt")
    if len(data.input_shape) in (2, 3):
        return pictures.figure("Training rows", pictures.thumbnails(data, ROWS), "thumbnails")
    # The diagram itself has the dots of two inputs, and a text has no axis.
    is_plotted = data.input_shape != (2,) and all(x.kind != "text" for x in getattr(data, "columns", ()))
    if dots := is_plotted and pictures.scatter(data):
        return dots
    if isinstance(data, TableDataset):
        targets = [x.name for x in data.columns if x.role == "target"][:1]
        inputs = [x.name for x in data.columns if x.role == "input"]
        return _table("First rows", data.frame.head(ROWS)[targets + inputs[: COLUMNS - 1]])
    x = np.asarray(data.train.x[:ROWS])
    return _table("Training rows", pd.DataFrame(x.reshape(len(x), math.prod(x.shape[1:]))[:, :COLUMNS]).add_prefix("x"))


def _table(caption: str, frame: pd.DataFrame) -> str:
    def line(tag: str, cells: pd.Index | tuple[object, ...]) -> str:
        words = (f"{x:.4g}" if isinstance(x, float) else str(x)[:80] for x in cells)
        return f"<tr>{''.join(f'<{tag}>{escape(each)}</{tag}>' for each in words)}</tr>"

    lines = [line("th", frame.columns), *(line("td", each) for each in frame.itertuples(index=False))]
    return pictures.figure(caption, f"<table>{''.join(lines)}</table>", "first-rows")
