"""The way from image files or pixel arrays to a network's inputs. Arrays of the right size need no Pillow."""

import math
import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from netkiln.data.encoding.saved import Saved
from netkiln.data.encoding.targets import Targets, WithTargets
from netkiln.data.folders import files_in
from netkiln.data.limits import MAX_CHANNELS, MAX_IMAGE_SIDE, check_fits
from netkiln.data.pictures.decoding import FILTERS, Decoder, Framing, as_floats
from netkiln.data.pictures.idx import IMAGES_NAME, read_idx
from netkiln.data.pictures.store import FLOAT_BYTES, ImageFiles, PixelRows, as_float_rows
from netkiln.data.pictures.survey import IMAGE_FILES, Picture, depth_of, picture_of, surveyed
from netkiln.data.report import Report, quoted
from netkiln.errors import DataError, ShapeError


class ImagePreprocessing(WithTargets):
    def __init__(self, decoder: Decoder, targets: Targets) -> None:
        super().__init__(targets)
        self.decoder, self.input_shape, self.input_names = decoder, decoder.shape, []

    def _rescales(self) -> tuple[str, ...]:
        return ("x",) * bool(self.decoder.levels) + self.targets.rescales()

    def read(self, source: Any) -> Any:
        """A folder, an archive, an image file, a list of those files, or an IDX file."""
        if isinstance(source, str | os.PathLike):
            if IMAGES_NAME.search((path := Path(source).expanduser()).name):
                return read_idx(path)
            if path.is_dir() and (packed := sorted(filter(IMAGES_NAME.search, os.listdir(path)))):
                raise DataError(f"{path} holds IDX files. Name the one to predict: {quoted(packed)}.")
        if (found := files_in(source, IMAGE_FILES, report := Report())) is None:
            return source
        files, by_name = found
        pictures = [each for each in surveyed(files, picture_of, None if by_name else report) if each]
        if not pictures:
            raise DataError(" ".join([f"There is no readable image in {source}.", *report.lines[-1:]]))
        return self._decoded(self._examples(pictures), report)

    def _examples(self, pictures: list[Picture]) -> list[Picture]:
        return pictures

    def _decoded(self, pictures: list[Picture], report: Report) -> ImageFiles:
        self.decoder.doubt(pictures, report)
        report.warn(advice=False)
        return ImageFiles.of(pictures, self.decoder)

    def encode_inputs(self, raw: Any) -> Any:
        raw = self.read(raw)
        if isinstance(raw, ImageFiles):
            return (raw if raw.decoder == self.decoder else self._decoded(raw.pictures, Report())).pixels
        several = raw if isinstance(raw, list | tuple) else [raw]
        if several and all(hasattr(each, "getexif") for each in several):
            return np.stack([self._from_pillow(each) for each in several])
        if isinstance(raw, PixelRows) and raw.shape[1:] == self.input_shape and not self.decoder.levels:
            return raw
        return self._from_array(raw)

    def _from_pillow(self, image: Any) -> Any:
        from netkiln.data.pictures.frames import frame_of

        if self.decoder.stacks:
            raise ShapeError(f"The model takes stacks of {self.input_shape[2]} pages. Pass their files, or an array.")
        if isinstance(frame := frame_of(image), np.ndarray):
            self._refuse_far_off(frame)
        return as_floats(self.decoder.of_frame(frame))

    def _refuse_far_off(self, values: Any) -> None:
        try:
            depth = depth_of([values] if values.size else [])
        except ValueError as error:
            raise DataError(f"Cannot read the image: {error}.") from None
        if depth and self.decoder.is_far_off(depth):
            raise DataError(
                f"The pixels run from {depth.low:g} to {depth.high:g}, far outside the training images'. Rescale them."
            )

    def _from_array(self, raw: Any) -> Any:
        wanted = f"The model takes image files, or an array (rows, {', '.join(map(str, self.input_shape))})"
        try:
            array = np.asarray(raw)
        except ValueError:
            raise ShapeError(f"{wanted}, but the images differ in size.") from None
        # One picture of another size would pass for grey ones that are as wide as it has colours.
        if array.shape == self.input_shape or (array.ndim == 3 and 0 < array.shape[2] <= 4 < self.input_shape[1]):
            raise ShapeError(f"{wanted}, but got one image of shape {array.shape}. Pass image[None].")
        images = array[..., None] if array.ndim == 3 else array
        channels = self.input_shape[2:] if self.decoder.stacks else (1, 3)
        if (
            images.ndim != 4
            or images.shape[3] not in channels
            or 0 in images.shape[1:]
            or array.dtype.kind not in "biuf"
        ):
            if not array.ndim:
                raise ShapeError(f"{wanted}, but got a {type(raw).__name__}. Put several files in a list.")
            raise ShapeError(f"{wanted}, but got {array.dtype} of shape {array.shape}.")
        if images.dtype == np.uint8 and images.shape[1:] == self.input_shape:
            return as_float_rows(images, len(images))
        check_fits(4 * images.size, f"{len(images):,} images", "Use fewer or smaller images.")
        white = 255 if array.dtype.kind in "iu" else 1
        if self.decoder.levels:
            self._refuse_far_off(images)
            pixels = self.decoder.scaled(images)
        elif images.size and not 0 <= images.min() <= images.max() <= white:
            raise DataError(
                f"Pixels must be integers from 0 to 255 or floats from 0 to 1, but these {array.dtype} values run "
                f"from {images.min():g} to {images.max():g}. Rescale them."
            )
        else:
            pixels = np.divide(images, white, dtype=np.float32)
        if pixels.shape[1:] == self.input_shape:
            return pixels
        if 4 * len(pixels) * math.prod(self.input_shape) > max(FLOAT_BYTES, pixels.nbytes):  # small ones, enlarged
            return PixelRows(pixels, np.arange(len(pixels)), self._resized)
        return self._resized(pixels)

    def _resized(self, pixels: Any) -> Any:
        return np.array([*map(self.decoder.fitted, pixels)], np.float32).reshape(-1, *self.input_shape)

    def _beside(self, raw: Any) -> Any:
        import pandas as pd

        files = self.read(raw)
        if not isinstance(files, ImageFiles):
            return None
        return pd.DataFrame({"file": files.names}, index=pd.Index(files.names, name="file"))

    def _described(self) -> list[str]:
        height, width, channels = self.input_shape
        colour = f"with {channels} channels" if self.decoder.stacks else "in grey" if channels == 1 else "in colour"
        levels = ", with values from {:g} to {:g}".format(*self.decoder.levels) if self.decoder.levels else ""
        side = self.decoder.framing.shorter_side
        cut = f"a shorter side of {side} and cut to the middle " if side else ""
        return [f"Input: images, resized to {cut}{height} × {width} {colour}{levels}", self.targets.describe()]

    def _config(self) -> dict[str, Any]:
        config = {"type": "images", "shape": list(self.input_shape), "targets": self.targets.to_config()}
        unusual: dict[str, Any] = {"levels": list(self.decoder.levels or ()), "stacks": self.decoder.stacks}
        unusual["framing"] = self.decoder.framing != Framing() and self.decoder.framing._asdict()
        return config | {key: value for key, value in unusual.items() if value}

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        shape, stacks, levels = saved.shape("shape", least=3, most=3), saved.config.get("stacks") is True, None
        if max(shape) > MAX_IMAGE_SIDE or shape[2] not in (range(2, MAX_CHANNELS + 1) if stacks else (1, 3)):
            saved.refuse("shape", f"a height and width up to {MAX_IMAGE_SIDE:,}, and 1 or 3 channels")
        if "levels" in saved.config:
            black, white = levels = tuple(saved.numbers("levels", 2).tolist())
            if not 0 < white - black < math.inf:
                saved.refuse("levels", "two rising numbers")
        framing = Framing()
        if "framing" in saved.config:
            own = saved.child("framing")
            side = own.config.get("shorter_side") and own.whole(
                "shorter_side", least=max(shape[:2]), most=MAX_IMAGE_SIDE
            )
            framing = Framing(side or None, own.text("interpolation", FILTERS), own.config.get("rounds") is True)
        return cls(Decoder(shape, levels, stacks, framing), Targets.restore(saved.child("targets")))
