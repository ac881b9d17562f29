"""`sounds`: a folder of sound files for each class, split and encoded for training."""

import os
from collections import Counter
from collections.abc import Sequence

import numpy as np

from netkiln.arguments import advising
from netkiln.data.audio.preprocessing import SOUND_FILES, Clip, Sound, SoundFiles, SoundPreprocessing, sounds_of
from netkiln.data.dataset import Dataset, Part
from netkiln.data.encoding.labels import Label
from netkiln.data.encoding.scaling import Scaling
from netkiln.data.folders import Entry, all_files, held_out_part, of_kind, open_folder, parts_of_classes
from netkiln.data.labelled import Labelled, split_labelled
from netkiln.data.limits import MAX_SOUND_BANDS, MAX_SOUND_SECONDS
from netkiln.data.numeric.dataset import ArrayDataset
from netkiln.data.report import Report
from netkiln.data.splits import DEFAULT_SPLIT, Splitter
from netkiln.errors import DataError
from netkiln.options import Option

_LONGEST_DEFAULT = 30.0
_SECONDS = Option("seconds", "number", minimum=0.001, maximum=MAX_SOUND_SECONDS)
_BANDS = Option("bands", "integer", minimum=0, maximum=MAX_SOUND_BANDS)


@advising
def sounds(
    path: str | os.PathLike[str],
    *,
    seconds: float | None = None,
    bands: int = 40,
    positive: Label | None = None,
    split: Sequence[float] = DEFAULT_SPLIT,
    seed: int | None = 0,
    test: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Makes a dataset from sound files, to predict their classes.

    The network gets standardised log-mel spectrograms (rows, steps, bands), with a step every 10 ms. A file's
    channels are mixed into one, and every sound is resampled to the commonest rate of the training files.

    Args:
        path: A folder, or a zip or tar archive of one. It holds a folder for each class, or train and test folders
            that do. The files are WAV, FLAC, AIFF, AU, OGG or MP3.
        seconds: The length that each sound is cut to, or padded to with silence. By default it holds 95% of the
            training sounds whole, and is at most 30.
        bands: How many bands of pitch the log-mel spectrogram has. With 0 the network gets the samples themselves.
        positive: With two classes, the one that precision, recall and F1 are of, such as `"cancer"`.
        split: The shares of the files for training, validation and test.
        seed: Decides which files go to which part. `None` draws a seed and reports it.
        test: A separate folder for the test part.

    Returns:
        A `Dataset`.

    Example:
        >>> import pathlib, soundfile
        >>> for name, hertz in [("low", 200), ("high", 2000)]:
        ...     pathlib.Path("tones", name).mkdir(parents=True, exist_ok=True)
        ...     for i in range(10):
        ...         soundfile.write(f"tones/{name}/{i}.wav", np.sin(np.arange(4000) * (hertz + i) / 1273), 8000)
        >>> nk.data.sounds("tones").input_shape
        (50, 40)
    """
    report, bands = Report(), _BANDS.check(bands, "sounds")
    seconds = None if seconds is None else _SECONDS.check(seconds, "sounds")
    folder = open_folder(path, "sounds")
    files = parts_of_classes(folder, of_kind(all_files(folder), SOUND_FILES, report), SOUND_FILES, report)
    if test is not None:
        classes = {each.steps[0] for each in files["train"]}
        files["test"] = held_out_part(open_folder(test, "sounds"), classes, SOUND_FILES, report)
    splitter = Splitter(split, seed, report, separate_test="test" in files, separate_validation="validation" in files)
    targets, parts = split_labelled({part: _readable(each, report) for part, each in files.items()}, splitter)
    clip = _clip(parts[0].examples, seconds, bands, report)
    features = [clip.of_files(each.examples, report) for each in parts]
    scaling = Scaling.fit(features[:1], "The training part")
    train, validation, held_out = (
        Part(scaling.apply(x), part.labels, SoundFiles(part.examples)) for x, part in zip(features, parts, strict=True)
    )
    preprocessing = SoundPreprocessing(clip, scaling, targets).with_positive(positive)
    report.warn()
    name = folder.resolve().name
    return ArrayDataset(name, train, validation, held_out, preprocessing, report.lines, doubts=report.doubts)


def _readable(files: list[Entry], report: Report) -> Labelled:
    if not any(found := sounds_of(files, report)):
        raise DataError(f"There is no readable sound. {report.lines[-1]}")
    return Labelled(found, Labelled.by_folder(files).labels).take(np.flatnonzero([each is not None for each in found]))


def _clip(training: list[Sound], seconds: float | None, bands: int, report: Report) -> Clip:
    rates, lengths = Counter(each.rate for each in training), [each.seconds for each in training]
    rate = rates.most_common(1)[0][0]
    if len(rates) > 1:
        report.note(f"The sounds come at {len(rates)} sample rates, and are resampled to {rate:,} Hz.")
    if seconds is None:
        seconds = min(float(np.quantile(lengths, 0.95, method="higher")), _LONGEST_DEFAULT)
        if set(lengths) != {seconds}:
            report.note(
                f"The sounds last {min(lengths):.3g} to {max(lengths):.3g} s, and are cut or padded to "
                f"{seconds:.3g} s. Pass seconds= to change that."
            )
    return Clip(rate, max(round(seconds * rate), 1), bands)
