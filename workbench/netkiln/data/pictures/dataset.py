"""`images`: pictures with their classes, labels or masks, split and encoded for training."""

import dataclasses
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.data.dataset import Dataset, Part, Preprocessing, Task
from netkiln.data.encoding.labels import Label
from netkiln.data.encoding.targets import check_task
from netkiln.data.labelled import Labelled, drawn_parts, split_labelled
from netkiln.data.limits import MAX_IMAGE_SIDE
from netkiln.data.numeric.dataset import ArrayDataset
from netkiln.data.pictures.augmentation import Augmentation
from netkiln.data.pictures.decoding import Decoder, Shape, default_size
from netkiln.data.pictures.masks import MaskCoding, MaskPreprocessing, mask_of, pages_of
from netkiln.data.pictures.preprocessing import ImagePreprocessing
from netkiln.data.pictures.sources import ImageSources, find_sources, find_test_source
from netkiln.data.pictures.store import ImageFiles
from netkiln.data.pictures.survey import Picture, picture_of, surveyed
from netkiln.data.report import Report, count, quoted
from netkiln.data.splits import DEFAULT_SPLIT, PARTS, Splitter
from netkiln.errors import DataError, OptionError, TooLargeError
from netkiln.options import Option


@dataclasses.dataclass(frozen=True, repr=False)
class ImageDataset(ArrayDataset):
    augmentation: Augmentation
    _last: list[Dataset] = dataclasses.field(default_factory=list, init=False, compare=False)

    def encoded_with(self, preprocessing: Preprocessing) -> Dataset:
        """The last answer is kept, since a pretrained base has every file decoded again at its own size."""
        if self._has(preprocessing):
            return self
        for last in self._last:
            if last.preprocessing.to_config() == preprocessing.to_config():
                return last
        self._last[:] = [encoded := super().encoded_with(preprocessing)]
        return encoded

    @property
    def augments(self) -> bool:
        return bool(self.augmentation)

    def augmented(self, x: NDArray[Any], seed: int) -> NDArray[Any]:
        return self.augmentation.apply(x, seed) if self.augments else x


@dataclasses.dataclass(frozen=True, repr=False)
class MaskDataset(ImageDataset):
    masks: list[list[Picture]]  # of each part

    @property
    def baseline_name(self) -> str:
        return "giving every pixel the commonest class"

    def encoded_with(self, preprocessing: Preprocessing) -> Dataset:
        if self._has(preprocessing):
            return self
        if not isinstance(preprocessing, MaskPreprocessing):
            raise DataError(f"{self.name} has masks, but the model was fitted on other data. Build a new model.")
        parts: dict[str, Any] = {
            name: Part(preprocessing.encode_inputs(raw := getattr(self, name).raw), preprocessing.masks_in(masks), raw)
            for name, masks in zip(PARTS, self.masks, strict=True)
        }
        return dataclasses.replace(self, preprocessing=preprocessing, **parts)


@advising
def images(
    path: str | os.PathLike[str],
    *,
    size: int | Sequence[int] | None = None,
    channels: int | None = None,
    positive: Label | None = None,
    split: Sequence[float] = DEFAULT_SPLIT,
    seed: int | None = 0,
    test: str | os.PathLike[str] | None = None,
    flip: bool = False,
    shift: float = 0.0,
    rotate: float = 0.0,
    labels: Any = None,
    target: str | Sequence[str] | None = None,
    task: Task | None = None,
    masks: str | os.PathLike[str] | bool | None = None,
) -> Dataset:
    """Makes a dataset from images, to predict their classes, their labels in a table, or their masks.

    The network gets (rows, height, width, channels) from 0 to 1. JPEG, PNG, BMP, GIF, TIFF, WebP and PPM files may
    differ in size and mode. EXIF rotation is applied, and transparency becomes white. Other files are skipped, and an
    unreadable image is left out with a warning that names it.

    An image and its mask have the same name, apart from words such as image, mask, label and gt, so `train/07.jpg` goes
    with `train_masks/07_mask.gif`. Two TIFF stacks give an example for each page. The classes are the values or colours
    in the training masks, such as `255` or `"#800000"`. Black-and-white masks that JPEG has blurred are rounded to two
    classes, with a warning.

    Args:
        path: A folder, or a zip or tar archive of one. It holds a folder for each class, or images with a table of
            their labels, or images with their masks, or IDX files. Folders such as train and test are the parts.
        size: The (height, width) that images are stretched to, or one number for both. By default it is the median
            size, scaled down to 128 at most.
        channels: 1 for grey or 3 for colour. By default it is colour, unless all the images are grey.
        positive: With two classes, the one that precision, recall and F1 are of, such as `"cancer"`. For masks
            it is the brighter one by default.
        split: The shares of the rows for training, validation and test, which add up to 1. Each class is divided in
            these shares, and training gets every class.
        seed: Decides which rows go to which part. `None` draws a seed and reports it.
        test: A separate folder for the test part, or a table of its labels. That table's images lie in its own folder
            or below.
        flip: Whether to mirror half of the training images from left to right, chosen anew in each epoch.
        shift: Shifts the training images at random by whole pixels, up to this share of their size, rounded up.
        rotate: Turns the training images at random by up to this many degrees.
        labels: A table with a column of file names, as a path or a DataFrame. It may lie in the folder or the archive.
        target: The column of `labels` to predict, or several columns of numbers. By default it is the only other
            column, or the one named like `label`. Columns with a single 1 in each row are classes.
        task: `"classes"` or `"numbers"`. By default it follows the target, as in `nk.data.table`.
        masks: The folder with a mask for each image, or `False` if none of the files is a mask. By default masks are
            found by names such as `masks/`.

    Returns:
        A `Dataset`.

    Example:
        >>> import pathlib, PIL.Image
        >>> for colour in ["red", "blue"]:
        ...     pathlib.Path("cards", colour).mkdir(parents=True)
        ...     for i in range(10):
        ...         PIL.Image.new("RGB", (20 + i, 30), colour).save(f"cards/{colour}/{i}.png")
        >>> data = nk.data.images("cards", size=8)
        >>> data.train.x.shape, data.preprocessing.classes
        ((14, 8, 8, 3), ['blue', 'red'])
    """
    report, augmentation = Report(), Augmentation(flip=flip, shift=shift, rotate=rotate)
    sides = checked_size(size)
    check_task(task)
    if channels is not None and Option("channels", "integer").check(channels, "images") not in (1, 3):
        raise OptionError(f"images, option channels: it must be 1 for grey or 3 for colour, but is {channels!r}.")
    channels = channels and int(channels)
    found = find_sources(path, labels, target, masks, report)
    if test is not None:
        found.parts["test"] = find_test_source(test, found, target, report)
    given = {"separate_test": "test" in found.parts, "separate_validation": "validation" in found.parts}
    name, splitter = Path(path).expanduser().resolve().name, Splitter(split, seed, report, **given)
    if not found.has_masks:
        return of_labelled(name, found, splitter, augmentation, sides, channels, task).with_positive(positive)
    if task == "numbers":
        raise OptionError("A mask's values are classes. Leave task out.")
    return _of_masked(name, found, splitter, augmentation, sides, channels).with_positive(positive)


def of_labelled(
    name: str,
    found: ImageSources,
    splitter: Splitter,
    augmentation: Augmentation,
    sides: Shape | None = None,
    channels: int | None = None,
    task: Task | None = None,
) -> Dataset:
    report = splitter.report
    sources = {part: _readable(each, name, report) for part, each in found.parts.items()}
    task = task or (None if found.targets else "classes")
    targets, parts = split_labelled(sources, splitter, found.targets or ["label"], task)
    if isinstance(source := sources["train"].examples, list):
        decoder = Decoder.fit(source, parts[0].examples, sides, channels, report)
    else:
        height, width, depth = (*source.shape[1:], 1)[:3]
        decoder = Decoder((*(sides or default_size(Counter([(height, width)]), report)), channels or depth))
    preprocessing = ImagePreprocessing(decoder, targets)
    raws = _decoded([each.examples for each in parts], decoder, report)
    train, validation, test = (
        Part(preprocessing.encode_inputs(raw), part.labels, raw) for raw, part in zip(raws, parts, strict=True)
    )
    report.warn()
    return ImageDataset(name, train, validation, test, preprocessing, report.lines, augmentation, doubts=report.doubts)


def _readable(source: Labelled, name: str, report: Report) -> Labelled:
    if not isinstance(source.examples, list):
        return source
    pictures = surveyed(source.examples, picture_of, report)
    if not any(pictures):
        raise DataError(" ".join([f"There is no readable image in {name}.", *report.lines[-1:]]))
    return Labelled(pictures, source.labels).take(np.flatnonzero([each is not None for each in pictures]))


def _decoded(parts: Sequence[Any], decoder: Decoder, report: Report) -> list[Any]:
    """Each part's raw rows. Arrays are those already."""
    decoder.doubt([each for part in parts if isinstance(part, list) for each in part], report)
    total = sum(map(len, parts))
    return [ImageFiles.of(part, decoder, total) if isinstance(part, list) else part for part in parts]


def _of_masked(
    name: str,
    found: ImageSources,
    splitter: Splitter,
    augmentation: Augmentation,
    sides: Shape | None,
    channels: int | None,
) -> Dataset:
    report = splitter.report
    sources = {part: _with_readable_masks(each, name, report) for part, each in found.parts.items()}
    parts = [each.examples for each in drawn_parts(sources, splitter)]
    every = [image for image, _, _ in sources["train"].examples]
    decoder = Decoder.fit(every, [image for image, _, _ in parts[0]], sides, channels, report)
    pixel_counts: Counter[int] = Counter()
    for _, _, counts in parts[0]:
        pixel_counts.update(counts)
    coding = MaskCoding.fit(decoder.shape[:2], pixel_counts, report)
    if unseen := [mask.name for part in parts for _, mask, counts in part if not coding.knows(counts)]:
        report.doubt(f"Left out {count(len(unseen), 'mask')} with a class that training lacks: {quoted(unseen, 5)}.")
        parts = [[each for each in part if coding.knows(each[2])] for part in parts]
    preprocessing = MaskPreprocessing(decoder, coding)
    if len(preprocessing.classes) == 2:  # objects are drawn on black
        preprocessing = preprocessing.with_positive(preprocessing.classes[1])
    raws = _decoded([[image for image, _, _ in part] for part in parts], decoder, report)
    masks = [[mask for _, mask, _ in part] for part in parts]
    train, validation, test = (
        Part(raw.pixels, preprocessing.masks_in(own, sum(map(len, masks))), raw)
        for raw, own in zip(raws, masks, strict=True)
    )
    report.warn()
    return MaskDataset(
        name, train, validation, test, preprocessing, report.lines, augmentation, masks, doubts=report.doubts
    )


def _with_readable_masks(source: Labelled, name: str, report: Report) -> Labelled:
    """Each example is an image, its mask, and that mask's count of each value. Two stacks give one for each page."""
    pictures = surveyed([image for image, _ in source.examples], picture_of, report)
    masks = surveyed([mask for _, mask in source.examples], mask_of, report)
    examples: list[tuple[Picture, Picture, Counter[int]]] = []
    for image, (mask, counts) in ((a, b) for a, b in zip(pictures, masks, strict=True) if a and b):
        if mask.pages not in (1, image.pages):
            raise DataError(f"The mask {mask.name!r} has {mask.pages} pages, but its image has {image.pages}.")
        examples += zip(pages_of(image) if mask.pages > 1 else [image], pages_of(mask), counts, strict=True)
    if not examples:
        raise DataError(" ".join([f"There is no readable image with a readable mask in {name}.", *report.lines[-1:]]))
    if unlike := [mask.name for image, mask, _ in examples if image.size != mask.size]:
        report.doubt(f"Stretched {count(len(unlike), 'mask')} of another size than the image: {quoted(unlike, 5)}.")
    return Labelled(examples, np.empty((len(examples), 0)))


def checked_size(size: Any) -> tuple[int, ...] | None:
    if size is None:
        return None
    given = list(size) if isinstance(size, tuple | list) else [size, size]
    if len(given) != 2:
        raise OptionError(f"images, option size: it must be a number or (height, width), but is {size!r}.")
    sides = tuple(Option("size", "integer", minimum=1).check(side, "images") for side in given)
    if max(sides) > MAX_IMAGE_SIDE:
        raise TooLargeError(f"The size is {sides}, but the limit is {MAX_IMAGE_SIDE:,} a side. Pass a smaller size=.")
    return sides
