"""Dropped pictures, each with its likeliest classes or its numbers, and with where the model looks."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import netkiln as nk
from netkiln.data.autoencoding_dataset import AutoencodingPreprocessing
from netkiln.data.pictures.decoding import Decoder, as_floats
from netkiln.data.pictures.preprocessing import ImagePreprocessing
from netkiln.data.pictures.store import ImageFiles
from netkiln.drawing.blocks import Block, Figure, Figures
from netkiln.drawing.images import is_picture, thumbnail
from netkiln.drawing.svg import shortened
from netkiln.explanations.sections import heat_figures
from netkiln.network.ports import open_shape
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import on_change, set_visible, styled
from netkiln_widgets.panes.predict.dropped import DroppedMode
from netkiln_widgets.panes.predict.mode import inputs_of
from netkiln_widgets.panes.predict.pixels import PixelIntake, picture_shape, within_range
from netkiln_widgets.panes.predict.verdicts import Panels, copies, verdicts

SIDE = 128


def figure_of(caption: str, pixels: NDArray[Any], side: int = SIDE, like: NDArray[Any] | None = None) -> Figure:
    """With `side` as its longer one. Of a stack of pages it shows the mean."""
    pixels = pixels if is_picture(pixels.shape) else pixels.mean(-1, keepdims=True)
    width = max(round(side * pixels.shape[1] / max(pixels.shape[:2])), 1)
    return Figure(caption, thumbnail(pixels, like, 2 * side), width)


class PicturesMode(DroppedMode):
    title, tooltip, things = "Pictures", "Drop pictures, and see what the model makes of each", "pictures"

    @staticmethod
    def suits(model: nk.Model) -> bool:
        intake, outputs = PixelIntake.of(model), model._network.outputs
        if intake is None or len(intake.row_shape) != 3:
            return False
        return all(len(each.shape) == 1 for each in outputs) or _drawn_shape(model) is not None

    def build(self) -> None:
        super().build()
        intake = PixelIntake.of(self.model)
        assert intake
        self.intake = intake
        self.levels = lazy_widgets.Dropdown(
            description="Pixels",
            options=[(f"{black:g} to {white:g}", (black, white)) for black, white in intake.levels],
            tooltip="Black and white in the arrays that the model has learned from, which it does not record",
        )
        on_change(self.levels, self.redraw)
        set_visible(styled(self.levels, "field", "inline"), len(intake.levels) > 1)
        self.bar.children = [*self.bar.children, self.levels]

    def settings(self) -> tuple[Any, ...]:
        return (self.levels.value,)

    def read(self, path: Path) -> Any:
        return self.intake.reader.read(path)

    def given(self, rows: Any, levels: Any) -> Any:
        """As `predict` takes them."""
        is_foreign = isinstance(rows, ImageFiles) and not isinstance(inputs_of(self.model), ImagePreprocessing)
        return self.intake.rows(rows.pixels[:], levels) if is_foreign else rows

    def originals(self, rows: Any, side: int) -> list[tuple[str, NDArray[Any]]]:
        """The name of each, and its pixels in its own proportions and colours, at up to twice `side`."""
        if not isinstance(rows, ImageFiles):
            return [("", as_floats(np.atleast_3d(each))) for each in np.asarray(rows)]
        found = []
        for each in rows.pictures:
            sides = [max(round(x * min(2 * side / max(each.size), 1)), 1) for x in each.size]
            decoder = rows.decoder if rows.decoder.stacks else Decoder((*sides, 3), rows.decoder.levels)
            found.append((shortened(Path(each.name).name, 40), as_floats(decoder(each))))
        return found

    def cards(self, rows: Any, *settings: Any) -> list[Block]:
        given, model = self.given(rows, *settings), self.model
        originals = [figure_of(*each) for each in self.originals(rows, SIDE)]
        if shape := _drawn_shape(model):
            made = within_range(model, copies(model, given) if model.preprocessing else model.predict(given)).reshape(
                -1, *shape
            )
            beside = [[figure_of("What the model makes", each, like=made)] for each in made]
            answers = verdicts(model, given) if model.preprocessing else [[]] * len(made)
        else:
            found, answers = model.explain(given), verdicts(model, given)
            cams = [None] * len(found) if found.grad_cam is None else found.grad_cam
            beside = [heat_figures(*each, SIDE) for each in zip(found.pictures, found.saliency, cams, strict=True)]
        cards = zip(originals, beside, answers, strict=True)
        return [Panels([[Figures([first, *others])], answer]) for first, others, answer in cards]


def _drawn_shape(model: nk.Model) -> tuple[int, ...] | None:
    """Of the output, if that is a picture: as an autoencoder's is, also where it is laid flat."""
    network = model._network
    given: Any = open_shape(network.inputs[0].shape)
    made = open_shape(network.outputs[0].shape)
    if isinstance(model.preprocessing, AutoencodingPreprocessing):
        return picture_shape(given)
    if model.preprocessing or not network.has_one_way or network.activation == "softmax":
        return None
    return picture_shape(given) if made == (math.prod(given),) else picture_shape(made) if len(made) == 3 else None
