"""Dropped pictures, each with its predicted mask drawn over it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor
from scipy import ndimage

import netkiln as nk
from netkiln.data.pictures.masks import MaskPreprocessing
from netkiln.drawing.blocks import Block, Figures, Prose
from netkiln.drawing.images import is_picture
from netkiln.drawing.svg import GREY
from netkiln.inference.predictions import as_probabilities, outputs_for
from netkiln.model.sampling import sampler_of
from netkiln_widgets.panes.predict.pictures import PicturesMode, figure_of
from netkiln_widgets.panes.predict.pixels import PixelIntake
from netkiln_widgets.panes.predict.verdicts import Chances, Panels
from netkiln_widgets.plots.pictures import COLOURS

_SIDE, _COVER, _MOST_CLASSES = 200, 0.45, 8


class MasksMode(PicturesMode):
    title, tooltip = "Masks", "Drop pictures, and see the predicted mask over each"

    @staticmethod
    def suits(model: nk.Model) -> bool:
        if model.preprocessing:
            return model.preprocessing.predicts_masks
        network, intake = model._network, PixelIntake.of(model)
        if not (intake and network.has_one_way and len(intake.row_shape) == 3):
            return False
        if (shape := network.outputs[0].shape)[:-1] != intake.shape[:2] or sampler_of(network, None):
            return False
        ends = network.activation, model.loss
        return bool(
            {"sigmoid", "binary_cross_entropy"} & {*ends} if shape[-1] == 1 else {"softmax", "cross_entropy"} & {*ends}
        )

    def cards(self, rows: Any, *settings: Any) -> list[Block]:
        model, known = self.model, self.model.preprocessing
        # Before they are stretched to each picture's size and given the colours of the training masks.
        outputs = outputs_for(model._state, known, self.given(rows, *settings), None)
        chances = as_probabilities(outputs, model._network.activation, model.loss)
        classes = known.classes if isinstance(known, MaskPreprocessing) else range(chances.shape[-1])
        colours = [GREY, *(COLOURS[(i + 1) % (len(COLOURS) - 1)] for i in range(len(classes) - 1))]
        cards: list[Block] = []
        for (name, pixels), mask in zip(self.originals(rows, _SIDE), chances.argmax(-1), strict=True):
            shares = np.bincount(mask.ravel(), minlength=len(classes)) / mask.size
            top = sorted(np.argsort(-shares, kind="stable")[:_MOST_CLASSES])
            key = Chances([f"class {classes[i]}" for i in top], shares[top].tolist(), [colours[i] for i in top])
            both = [figure_of(name, pixels, _SIDE), figure_of("With its mask", _covered(pixels, mask, colours), _SIDE)]
            cards.append(Panels([[Figures(both)], [Prose("Share of the picture", "quiet"), key]]))
        return cards


def _covered(pixels: NDArray[Any], mask: NDArray[Any], colours: list[str]) -> NDArray[Any]:
    """The first class is the background, and stays clear. The others are tinted, and outlined in their colours."""
    pixels = pixels if is_picture(pixels.shape) else pixels.mean(-1, keepdims=True)
    low, high = min(pixels.min(), 0), max(pixels.max(), 1)
    zoom = max(_SIDE // max(pixels.shape[:2]), 1)
    pixels = ((pixels - low) / (high - low)).repeat(zoom, 0).repeat(zoom, 1)
    mask = np.asarray(Image.fromarray(mask.astype(np.int32)).resize(pixels.shape[1::-1], Image.Resampling.NEAREST))
    is_edge = ndimage.minimum_filter(mask, 1 + 2 * max(max(mask.shape) // _SIDE, 1)) != mask
    cover = np.where(is_edge, 1, _COVER * (mask > 0))[..., None]
    return pixels * (1 - cover) + cover * np.array([*map(ImageColor.getrgb, colours)])[mask] / 255
