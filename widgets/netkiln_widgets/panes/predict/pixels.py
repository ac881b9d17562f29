"""How a model takes pictures: as files, as arrays with a scale of their own, or as rows of pixels."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import netkiln as nk
from netkiln.data.encoding.targets import Targets
from netkiln.data.numeric.dataset import ArrayPreprocessing
from netkiln.data.pictures.decoding import Decoder
from netkiln.data.pictures.preprocessing import ImagePreprocessing
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.drawing.images import is_picture
from netkiln.network.ports import open_shape
from netkiln_widgets.panes.predict.mode import inputs_of

Levels = tuple[float, float]  # of black and of white
USUAL_LEVELS: tuple[Levels, ...] = ((0, 1), (0, 255), (-1, 1))


def picture_shape(shape: Sequence[Any]) -> tuple[int, ...] | None:
    """(height, width, channels), also of a grey square of at least 8 × 8 that has no channels or is laid flat."""
    if not shape or None in shape:
        return None
    if is_picture(shape):
        return tuple(shape)
    side = math.isqrt(math.prod(shape))
    return (side, side, 1) if side >= 8 and tuple(shape) in ((side, side), (side * side,)) else None


def within_range(model: nk.Model, made: NDArray[Any]) -> NDArray[Any]:
    """Pixels from image files run from 0 to 1, which a last layer may overshoot."""
    return made.clip(0, 1) if isinstance(inputs_of(model), ImagePreprocessing) else made


class PixelIntake(NamedTuple):
    shape: tuple[int, ...]  # of a picture
    row_shape: tuple[Any, ...]
    levels: tuple[Levels, ...]  # those that are possible, the likeliest first
    reader: ImagePreprocessing
    used: list[int] | None = None  # the pixels that are columns of a table

    @classmethod
    def of(cls, model: nk.Model) -> "PixelIntake | None":
        known, ports = inputs_of(model), model._network.inputs
        if isinstance(known, ImagePreprocessing):
            return cls(known.input_shape, known.input_shape, (known.decoder.levels or (0, 1),), known)
        row_shape, used = open_shape(ports[0].shape), None
        if isinstance(known, TablePreprocessing):  # which leaves out the pixels that are always blank
            pixels = {
                name: i for i, name in enumerate(x for x in known.precedent.columns if x not in known.target_names)
            }
            row_shape, used = (len(pixels),), [pixels.get(name, 0) for name in known.columns]
        if len(ports) > 1 or (shape := picture_shape(row_shape)) is None:
            return None
        inputs: Any = getattr(known, "inputs", ())
        levels: tuple[Levels, ...]
        if used and all(each.kind == "number" for each in inputs):
            levels = ((min(each.low[0] for each in inputs), max(each.high[0] for each in inputs)),)
        elif isinstance(known, ArrayPreprocessing):  # by the mean brightness; scikit-learn's digits run to 16
            mean = 255 if (known.scaling.scale == 255).all() else known.fill.max()  # bytes are only divided
            levels = (
                (-1 if known.fill.min() < 0 else 0, 1 if mean <= 1 else 16 if mean <= 16 and shape[0] == 8 else 255),
            )
        elif known is None and ports[0].dtype != "int32":
            rescales = any(isinstance(each, nk.Rescaling) and np.max(each.scale) < 0.1 for each in model.layers[:3])
            levels = (*USUAL_LEVELS[rescales:], *USUAL_LEVELS[:rescales], *[(0, 16)] * (shape[0] == 8))
        else:
            return None
        return cls(shape, row_shape, levels, ImagePreprocessing(Decoder(shape), Targets([""], [], None)), used)

    def rows(self, pictures: NDArray[Any], levels: Levels) -> NDArray[Any]:
        """As `predict` takes them, from pictures whose values run from 0 to 1."""
        black, white = levels
        rows = (black + (white - black) * np.asarray(pictures, np.float32)).reshape(len(pictures), *self.row_shape)
        return rows[:, self.used] if self.used else rows
