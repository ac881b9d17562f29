"""The way from sound files to a network's inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netkiln.data.audio.spectrogram import log_mel, steps_of
from netkiln.data.encoding.saved import Saved
from netkiln.data.encoding.scaling import Scaling
from netkiln.data.encoding.targets import Targets, WithTargets
from netkiln.data.folders import Entry, FileKind, files_in
from netkiln.data.limits import MAX_SOUND_BANDS, MAX_SOUND_RATE, MAX_SOUND_SECONDS, check_fits
from netkiln.data.report import Report, count, listed, quoted
from netkiln.errors import DataError, ShapeError

SOUND_FILES = FileKind(
    "sound",
    "WAV, FLAC, AIFF, AU, OGG, MP3",
    {".wav", ".wave", ".flac", ".aif", ".aiff", ".au", ".ogg", ".mp3"},
    {".m4a", ".aac", ".wma", ".webm", ".amr", ".3gp"},
)


class Sound(NamedTuple):
    path: Path
    name: str
    rate: int
    seconds: float


@dataclass(frozen=True, repr=False)
class SoundFiles:
    sounds: list[Sound]

    def __len__(self) -> int:
        return len(self.sounds)

    def __getitem__(self, which: Any) -> "SoundFiles":
        return SoundFiles([self.sounds[i] for i in np.atleast_1d(np.arange(len(self))[which])])

    def __repr__(self) -> str:
        return f"<{len(self):,} sound files>"


def sounds_of(files: Sequence[Entry], report: Report | None) -> list[Sound | None]:
    """From the files' headers, with None for one that is unreadable. With no `report`, that is an error."""
    import soundfile

    found: list[Sound | None] = []
    failures = []
    for each in files:
        try:
            with each.path.open("rb") as stream, soundfile.SoundFile(stream) as file:
                if not file.frames or file.samplerate > MAX_SOUND_RATE:
                    raise ValueError(f"it has {file.frames:,} samples at {file.samplerate:,} Hz")
                found.append(Sound(each.path, each.name, file.samplerate, file.frames / file.samplerate))
        except (OSError, ValueError, soundfile.SoundFileError) as error:
            failures.append(f"{each.path} ({_cause(error)})")
            found.append(None)
    if failures and report is None:
        raise DataError(f"Cannot read the sound {failures[0]}.")
    if failures and report is not None:
        report.doubt(f"Left out {count(len(failures), 'unreadable sound')}: {listed(failures, len(failures), 20)}.")
    return found


def _cause(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or getattr(error, "error_string", error)).rstrip(".")


@dataclass(frozen=True)
class Clip:
    """What every sound is made into: one channel of one length and rate, and then its spectrogram."""

    rate: int
    samples: int
    bands: int  # 0 for the samples themselves

    @property
    def shape(self) -> tuple[int, int]:
        return (steps_of(self.samples, self.rate), self.bands) if self.bands else (self.samples, 1)

    def of_files(self, sounds: Sequence[Sound], report: Report) -> NDArray[np.float32]:
        seconds = self.samples / self.rate
        if cut := [each.name for each in sounds if each.seconds > 2 * seconds]:
            report.doubt(
                f"Only the first {seconds:.3g} s are used of {count(len(cut), 'sound')} over twice as long: "
                f"{quoted(cut, 5)}. Choose the length with seconds=."
            )
        return self.of_waves(map(self._wave, sounds), len(sounds))

    def of_waves(self, waves: Any, rows: int) -> NDArray[np.float32]:
        check_fits(8 * rows * math.prod(self.shape), f"{rows:,} sounds", "Pass fewer seconds=, or use fewer sounds.")
        features = np.empty((rows, *self.shape), np.float32)
        for i, wave in enumerate(waves):
            if not np.isfinite(wave).all():
                raise DataError(f"Sound {i} has samples that are NaN or infinite.")
            wave = np.pad(wave[: self.samples], (0, max(self.samples - len(wave), 0)))
            features[i] = log_mel(wave, self.rate, self.bands) if self.bands else wave[:, None]
        return features

    def _wave(self, sound: Sound) -> NDArray[Any]:
        import soundfile

        wanted = math.ceil(self.samples / self.rate * sound.rate)
        try:
            with sound.path.open("rb") as stream:
                wave = soundfile.read(stream, wanted, always_2d=True)[0].mean(axis=1)
        except (OSError, soundfile.SoundFileError) as error:
            raise DataError(f"Cannot read the sound {sound.path} ({_cause(error)}).") from None
        if not np.isfinite(wave).all():
            raise DataError(f"The sound {sound.path} has samples that are NaN or infinite.")
        if sound.rate == self.rate:
            return wave
        from scipy.signal import resample_poly

        return resample_poly(wave, self.rate, sound.rate)


class SoundPreprocessing(WithTargets):
    def __init__(self, clip: Clip, scaling: Scaling, targets: Targets) -> None:
        super().__init__(targets)
        self.clip, self.scaling, self.input_shape, self.input_names = clip, scaling, clip.shape, []

    def _rescales(self) -> tuple[str, ...]:
        return ("x",) * (not self.clip.bands)

    def read(self, source: Any) -> Any:
        """A folder, an archive, a sound file, or a list of those files."""
        if (found := files_in(source, SOUND_FILES, report := Report())) is None:
            return source
        sounds = [each for each in sounds_of(found[0], None if found[1] else report) if each]
        if not sounds:
            raise DataError(" ".join([f"There is no readable sound in {source}.", *report.lines[-1:]]))
        report.warn()
        return SoundFiles(sounds)

    def encode_inputs(self, raw: Any) -> NDArray[Any]:
        if isinstance(raw := self.read(raw), SoundFiles):
            features = self.clip.of_files(raw.sounds, report := Report())
            report.warn(advice=False)
            return self.scaling.apply(features)
        if isinstance(raw, np.ndarray) and raw.ndim == 2 and raw.shape[1] <= 2 < self.clip.samples:
            raise ShapeError(
                f"The model takes a row of samples for each sound, but the shape {raw.shape} is that of one sound "
                "with its channels. Pass [sound.mean(axis=1)]."
            )
        waves = [np.asarray(each) for each in raw] if np.iterable(raw) else [np.asarray(raw)]
        if any(each.dtype.kind != "f" or each.shape[1:] not in ((), (1,)) or not each.ndim for each in waves):
            raise ShapeError(
                f"The model takes sound files, or rows of samples at {self.clip.rate:,} Hz as floats from -1 to 1."
            )
        return self.scaling.apply(self.clip.of_waves(map(np.ravel, waves), len(waves)))

    def _beside(self, raw: Any) -> Any:
        import pandas as pd

        names = [each.name for each in files.sounds] if isinstance(files := self.read(raw), SoundFiles) else None
        return names and pd.DataFrame({"file": names}, index=pd.Index(names, name="file"))

    def _described(self) -> list[str]:
        rate, (steps, bands) = self.clip.rate, self.input_shape
        form = f"a spectrogram of {steps:,} steps and {bands} bands" if self.clip.bands else "samples"
        return [f"Input: {self.clip.samples / rate:.3g} s of sound at {rate:,} Hz, as {form}", self.targets.describe()]

    def _config(self) -> dict[str, Any]:
        return {"type": "sounds", **vars(self.clip), **self.scaling.to_config(), "targets": self.targets.to_config()}

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        rate, bands = saved.whole("rate", least=1, most=MAX_SOUND_RATE), saved.whole("bands", most=MAX_SOUND_BANDS)
        clip = Clip(rate, saved.whole("samples", least=1, most=MAX_SOUND_SECONDS * rate), bands)
        return cls(clip, Scaling.restore(saved, clip.shape[1]), Targets.restore(saved.child("targets")))
